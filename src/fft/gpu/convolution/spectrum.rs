//! The real spectrum of a convolution's kernel, with the first axis innermost.

use half::f16;

use super::elementwise;
use super::steps::dense_layout;
use crate::Result;
use crate::array::Buffer;
use crate::backend::{Arg, Gpu};
use crate::fft::Runs;
use crate::fft::convolution::{Extent, Kernel};
use crate::fft::gpu::Fft;
use crate::fft::gpu::schedule::Direction;
use crate::fft::gpu::tuning::Tuning;

pub(crate) fn add_to_spectrum(
    gpu: &Gpu,
    extent: &Extent,
    kernel: Kernel<'_>,
    spectrum: Option<Buffer>,
) -> Result<Buffer> {
    let (precision, axes) = (extent.precision, extent.kernel_axes(kernel));
    let layout = dense_layout(&Vec::from_iter(axes.iter().map(|axis| axis.cells)), 1);
    let (lags, bytes) = (kernel.lags.gpu()?, precision.complex_bytes());
    let members = lags.bytes() / bytes / axes.iter().map(|axis| axis.modes).product::<usize>();
    assert!(kernel.member + members <= extent.members);
    let runs = Runs::Few.of_size(precision, members * layout.group_stride);
    let (fft, tuning) = gpu.fitting(|gpu| {
        let tuning = Tuning::new(gpu.capabilities(), precision).with_runs(runs);
        let fft = Fft::tuned(gpu, &tuning, &axes, &layout, &[Direction::Forward])?;
        Ok((fft, tuning))
    })?;
    let grid = gpu.allocate(members * layout.group_stride * bytes)?;
    let scratch = gpu.allocate(members * fft.scratch_bytes_per_group())?;
    fft.forward(lags, 0..members, &grid, &scratch)?;

    let lengths = extent.cells();
    let count: usize = lengths.iter().product();
    let real_bytes = (extent.half).map_or(precision.real_bytes(), |_| size_of::<f16>());
    let zeros = || {
        gpu.zeros(extent.members * count * real_bytes)
            .map(Buffer::Gpu)
    };
    let spectrum = spectrum.map_or_else(zeros, Ok)?;
    let [from, to] = [&grid, spectrum.gpu()?].map(Arg::from);
    let value = |n: usize| Arg::value(n as u64);
    let first = value(kernel.member * count);
    if kernel.parities.is_empty() {
        let transpose = elementwise(gpu, &tuning, "fft_spectrum", extent.half.is_some())?;
        let args = [
            from,
            to,
            value(count),
            value(members),
            value(lengths[0]),
            first,
        ];
        // SAFETY: each grid and each spectrum hold `count` elements, which the length divides.
        unsafe { transpose.launch((members * count).div_ceil(transpose.group_size()), args)? };
    } else {
        // The kernel's absent axes come last.
        let mut phases = extent.phases(kernel);
        phases.rotate_left(3 - lengths.len());
        let [z, y, x] = phases.each_ref().map(|along| value(along.len()));
        let phases = gpu.upload_reals(precision, bytemuck::cast_slice(&phases.concat()))?;
        let add = elementwise(gpu, &tuning, "fft_add_to_spectrum", false)?;
        let args = [from, to, (&phases).into(), z, y, x, first];
        // SAFETY: the spectrum has these lengths, the grid half of each, and the phases their sum.
        unsafe { add.launch(count.div_ceil(add.group_size()), args)? };
    }
    Ok(spectrum)
}
