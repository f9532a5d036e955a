//! The real spectrum of a convolution's kernel, as `[bundle of rows][x][row]`, with rows in the order
//! `[y][z]` and each axis in that of [`frequency`].

use fearless_simd::Level;
use half::f16;
use num_complex::Complex64;

use super::halves::{count, frequency};
use crate::array::Buffer;
use crate::cpu::simd::{Lane, Simd, Vector, with_simd};
use crate::cpu::{HostMemory, Pool};
use crate::fft::convolution::{Extent, Kernel};
use crate::fft::cpu::{Fft, Layout, as_three};
use crate::scalar::Precision;
use crate::scalar::sealed::Part;
use crate::{Device, Result};

pub(crate) fn add_to_spectrum(
    device: &Device,
    extent: &Extent,
    kernel: Kernel<'_>,
    spectrum: Option<Buffer>,
) -> Result<Buffer> {
    add_at(Level::new(), device, extent, kernel, spectrum)
}

pub(super) fn add_at(
    level: Level,
    device: &Device,
    extent: &Extent,
    kernel: Kernel<'_>,
    spectrum: Option<Buffer>,
) -> Result<Buffer> {
    with_simd!(level, simd => match (extent.precision, extent.half) {
        (Precision::Single, None) => add::<f32, f32, _>(simd, device, extent, kernel, spectrum),
        (Precision::Single, _) => add::<f32, f16, _>(simd, device, extent, kernel, spectrum),
        (Precision::Double, None) => add::<f64, f64, _>(simd, device, extent, kernel, spectrum),
        (Precision::Double, _) => add::<f64, f16, _>(simd, device, extent, kernel, spectrum),
    })
}

/// `P` is how the spectrum is stored.
fn add<T: Lane, P: Part, S: Simd>(
    simd: S,
    device: &Device,
    extent: &Extent,
    kernel: Kernel<'_>,
    spectrum: Option<Buffer>,
) -> Result<Buffer> {
    let (axes, lanes) = (extent.kernel_axes(kernel), Vector::<T, S>::LANES);
    let layout = Layout::new(&axes, 1, lanes);
    let fft = Fft::<T, S>::new(simd, device.budget(), &axes, layout)?;
    let mut grid = HostMemory::zeros(device.budget(), layout.reals() * size_of::<T>())?;
    let (grid, pool) = (
        grid.as_mut_slice(),
        Pool::new(device.budget(), fft.scratch_bytes(), 0)?,
    );
    fft.forward(
        pool.team(rayon::current_num_threads()),
        kernel.lags.host()?,
        grid,
    )?;

    // For each place along an axis: its cell in the grid, and its phase.
    let (periods, phases) = (as_three(&axes, 1, |axis| axis.cells), extent.phases(kernel));
    let modes = as_three(&extent.shape, 1, |&modes| modes);
    let [z, y, mut x] = [0, 1, 2].map(|axis| {
        let cells = phases[axis].len();
        let frequencies =
            (0..cells).map(|place| frequency(cells, count(modes[axis], cells), place));
        Vec::from_iter(frequencies.map(|at| (at % periods[axis], phases[axis][at])))
    });
    x.iter_mut()
        .for_each(|(cell, _)| *cell = layout.run_at(*cell).0);
    let reals = (z.len() * y.len()).next_multiple_of(lanes) * x.len();
    let bytes = extent.members * reals * size_of::<P>();
    let mut spectrum = spectrum.map_or_else(|| Buffer::zeros(device, bytes), Ok)?;
    let sums = &mut spectrum.host_mut::<P>()?[kernel.member * reals..];
    for row in 0..z.len() * y.len() {
        let [(plane, along_z), (line, along_y)] = [z[row % z.len()], y[row / z.len()]];
        let (cells, of_row) = (&grid[layout.row_start(plane, line)..], along_z * along_y);
        let sums = &mut sums[row / lanes * x.len() * lanes + row % lanes..];
        for (sum, &(at, along_x)) in sums.iter_mut().step_by(lanes).zip(&x) {
            let cell = Complex64::new(cells[at].exact(), cells[at + 1].exact());
            *sum = P::rounded(sum.exact() + (cell * (of_row * along_x)).re);
        }
    }
    Ok(spectrum)
}
