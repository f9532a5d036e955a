//! The padded FFT of a transform on one core, beside the same made of `rustfft`'s lines.

use std::sync::Arc;

use anyhow::{Result, ensure};
use larmor::ndarray::Array2;
use larmor::{Complex, Device, DeviceArray, Nufft, Real, Trajectory, Units};
use rustfft::{Fft, FftNum, FftPlanner};

use crate::milliseconds_in_turn;

/// The strided lines that are copied out and transformed together.
const BLOCK: usize = 16;

/// Like ours, it skips the lines that hold only padding. It leaves out the correction, and keeps the coils apart.
struct Peer<T> {
    modes: usize,
    cells: usize,
    axes: u32,
    fft: Arc<dyn Fft<T>>,
    grid: Vec<Complex<T>>,
    lines: Vec<Complex<T>>,
    scratch: Vec<Complex<T>>,
}

impl<T: FftNum> Peer<T> {
    fn new(modes: usize, cells: usize, axes: u32) -> Self {
        let fft = FftPlanner::new().plan_fft_forward(cells);
        let zeros = |length| vec![Complex::from(T::zero()); length];
        Self {
            modes,
            cells,
            axes,
            grid: zeros(cells.pow(axes)),
            lines: zeros(if axes > 1 { BLOCK * cells } else { 0 }),
            scratch: zeros(fft.get_inplace_scratch_len()),
            fft,
        }
    }

    /// Where the image's row or plane with this `index` lies among the grid's.
    fn place(&self, index: usize) -> usize {
        index / self.modes * self.cells + index % self.modes
    }

    fn run(&mut self, image: &[Complex<T>]) {
        let (modes, cells, zero) = (self.modes, self.cells, Complex::from(T::zero()));
        for (index, pixels) in image.chunks(modes).enumerate() {
            let start = self.place(index) * cells;
            let row = &mut self.grid[start..start + cells];
            row[..modes].copy_from_slice(pixels);
            row[modes..].fill(zero);
            self.fft.process_with_scratch(row, &mut self.scratch);
        }
        for inner in 1..self.axes {
            let stride = cells.pow(inner);
            for slab in self.grid.chunks_mut(stride * cells).take(modes) {
                for first in (0..stride).step_by(BLOCK) {
                    let count = BLOCK.min(stride - first);
                    let lines = &mut self.lines[..count * cells];
                    for (at, row) in slab.chunks(stride).take(modes).enumerate() {
                        for (line, &value) in lines.chunks_exact_mut(cells).zip(&row[first..]) {
                            line[at] = value;
                        }
                    }
                    lines
                        .chunks_exact_mut(cells)
                        .for_each(|line| line[modes..].fill(zero));
                    self.fft.process_with_scratch(lines, &mut self.scratch);
                    for (at, row) in slab.chunks_mut(stride).enumerate() {
                        for (line, value) in lines.chunks_exact(cells).zip(&mut row[first..]) {
                            *value = line[at];
                        }
                    }
                }
            }
        }
    }
}

/// Ours is a transform with a single sample, which is little but its FFT.
fn print_row<T: Real + FftNum>(
    modes: usize,
    cells: usize,
    axes: usize,
    coils: usize,
) -> Result<()> {
    let (device, shape) = (Device::cpu(), vec![modes; axes]);
    let origin = Trajectory::new(&Array2::<f64>::zeros((1, axes)), Units::RadiansPerPixel)?;
    let builder = Nufft::<T>::builder(&shape, &origin).batch(coils);
    let ours = builder
        .grid(&vec![cells; axes])
        .widths(&vec![4; axes])
        .build(&device)?;
    let mut images = DeviceArray::zeros(&device, &[&[coils], &shape[..]].concat())?;
    images.fill(Complex::from(T::one()))?;
    let (pixels, mut samples) = (
        Vec::from_iter(images.to_host()?),
        DeviceArray::zeros(&device, &[coils, 1])?,
    );
    let mut peer = Peer::<T>::new(modes, cells, axes as u32);

    let repeats = (20_000_000 / (coils * peer.grid.len())).max(1);
    let [own, theirs] = milliseconds_in_turn(&device, 7, repeats, |side| {
        if side == 0 {
            return ours.forward_into(&images, &mut samples);
        }
        pixels
            .chunks(pixels.len() / coils)
            .for_each(|image| peer.run(image));
        Ok(())
    })?;
    let mean = peer.grid[0].re.into() / (pixels.len() / coils) as f64;
    ensure!((mean - 1.0).abs() < 1e-4, "rustfft's mean is {mean}");
    let (power, real) = (["", "²", "³"][axes - 1], std::any::type_name::<T>());
    println!(
        "| {modes}{power} in {cells}{power} | {coils} | {real} | {own:.3} / {theirs:.3} | {:.2} |",
        theirs / own
    );
    Ok(())
}

pub fn compare() -> Result<()> {
    rayon::ThreadPoolBuilder::new()
        .num_threads(1)
        .build_global()?;
    println!("| Image in its grid | Coils | Type | larmor / rustfft, ms | Speed-up |");
    println!("| --- | --: | --- | --: | --: |");
    print_row::<f32>(1000, 2000, 1, 1)?;
    print_row::<f32>(1000, 2000, 1, 16)?;
    print_row::<f64>(1 << 20, 1 << 21, 1, 1)?;
    print_row::<f32>(256, 448, 2, 1)?;
    print_row::<f32>(256, 448, 2, 16)?;
    print_row::<f32>(257, 257, 2, 16)?;
    print_row::<f32>(1024, 1792, 2, 1)?;
    print_row::<f64>(1024, 2048, 2, 1)?;
    print_row::<f32>(192, 280, 3, 1)?;
    print_row::<f32>(192, 280, 3, 8)
}
