//! Transforms of host arrays. The CPU works in place, and a GPU takes the coils that fit.

use ndarray::{ArrayD, ArrayRef, Dimension};

use super::gpu::GpuEngine;
use super::plan::{AnyEngine, CheckedEngine, batch_axis};
use crate::array::{Buffer, DeviceView, Feed};
use crate::{Complex, Device, DeviceArray, Real, Result};

type Array<T> = DeviceArray<Complex<T>>;

type OfCoils = fn(&GpuEngine, usize, usize, &Buffer, &mut Buffer) -> Result<()>;

/// The result, of `shape`, of a map between arrays on `device`. A GPU must hold both of them whole.
pub(crate) fn map_host_array<T: Real>(
    device: &Device,
    input: &ArrayRef<Complex<T>, impl Dimension>,
    shape: &[usize],
    map: impl FnOnce(&Array<T>, &mut Array<T>) -> Result<()>,
) -> Result<ArrayD<Complex<T>>> {
    let input = DeviceView::of_host(device, input.view())?;
    let mut output = DeviceArray::host_zeros(shape)?;
    match device.gpu() {
        None => map(&input, &mut output)?,
        Some(_) => map_copies(device, &input, &mut output, map)?,
    }
    output.into_host()
}

fn map_copies<T: Real>(
    device: &Device,
    input: &Array<T>,
    output: &mut Array<T>,
    map: impl FnOnce(&Array<T>, &mut Array<T>) -> Result<()>,
) -> Result<()> {
    let mut result = DeviceArray::zeros(device, output.shape())?;
    map(&input.copied_to(device)?, &mut result)?;
    output.set_group(&result, 0)
}

impl<T: Real> CheckedEngine<T> {
    pub fn forward(
        &self,
        grid: &ArrayRef<Complex<T>, impl Dimension>,
    ) -> Result<ArrayD<Complex<T>>> {
        let batch = batch_axis(self.batch, self.grid_name, grid.shape(), &self.shape)?;
        let grid = DeviceView::of_host(&self.device, grid.view())?;
        let mut samples = DeviceArray::host_zeros(&[batch, &self.samples[..1]].concat())?;
        match &self.engine {
            AnyEngine::Cpu(_) => self.forward_into(0, &grid, &mut samples)?,
            AnyEngine::Gpu(engine) => {
                self.stream(engine, GpuEngine::forward_of, &grid, &mut samples)?
            }
        }
        samples.into_host()
    }

    pub fn adjoint(
        &self,
        samples: &ArrayRef<Complex<T>, impl Dimension>,
    ) -> Result<ArrayD<Complex<T>>> {
        let batch = batch_axis(self.batch, "samples", samples.shape(), &self.samples[..1])?;
        let samples = DeviceView::of_host(&self.device, samples.view())?;
        let mut grid = DeviceArray::host_zeros(&[batch, &self.shape].concat())?;
        match &self.engine {
            AnyEngine::Cpu(_) => self.adjoint_into(0, &samples, &mut grid)?,
            AnyEngine::Gpu(engine) => {
                self.stream(engine, GpuEngine::adjoint_of, &samples, &mut grid)?
            }
        }
        grid.into_host()
    }

    fn stream(
        &self,
        engine: &GpuEngine,
        run: OfCoils,
        input: &Array<T>,
        output: &mut Array<T>,
    ) -> Result<()> {
        let (device, batch) = (&self.device, self.batch);
        let (available, both) = (device.fillable_bytes()?, input.bytes() + output.bytes());
        let longest = input.bytes().max(output.bytes());
        if batch == 1 || (both <= available && longest <= device.most_bytes()) {
            return map_copies(device, input, output, |input, output| {
                run(engine, batch, 0, input.buffer(), output.buffer_mut())
            });
        }
        // A second group of inputs arrives while the first is transformed.
        let fitting = |allowance: u64, bytes: u64| allowance / (bytes / batch as u64);
        let group =
            fitting(available, both + input.bytes()).min(fitting(device.most_bytes(), longest));
        let group = group.max(1) as usize;
        let inputs = Feed::new(input, device, group)?;
        let mut results = DeviceArray::zeros(device, &[&[group], output.entry_shape()].concat())?;
        for index in 0..inputs.groups() {
            inputs.lend(index, |inputs| {
                if index > 0 {
                    output.set_group(&results, index - 1)?;
                }
                let coils = group.min(batch - index * group);
                run(engine, coils, 0, inputs.buffer(), results.buffer_mut())
            })?;
        }
        output.set_group(&results, inputs.groups() - 1)
    }
}
