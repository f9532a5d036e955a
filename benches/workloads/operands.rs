//! The arrays that the workloads run on.

use larmor::ndarray::ArrayD;
use larmor::{
    Complex, Device, DeviceArray, Normal, NormalBuilder, Nufft, Real, Result, Trajectory,
};

use super::Workload;

/// One member of a batch of inputs. The values are the same in both precisions.
pub fn noise<T: Real>(shape: &[usize]) -> ArrayD<Complex<T>> {
    seeded_noise(shape, 1)
}

fn seeded_noise<T: Real>(shape: &[usize], seed: u64) -> ArrayD<Complex<T>> {
    let mut rng = fastrand::Rng::with_seed(seed);
    let mut part = || T::from(rng.f32() - 0.5).expect("a float converts to a float");
    ArrayD::from_shape_simple_fn(shape, || Complex::new(part(), part()))
}

/// A workload's arrays on a device. Each direction has its own output, so that running one does
/// not change the input of the other.
pub struct Operands<T: Real> {
    images: DeviceArray<Complex<T>>,
    samples: DeviceArray<Complex<T>>,
    pub forward_result: DeviceArray<Complex<T>>,
    pub adjoint_result: DeviceArray<Complex<T>>,
}

impl<T: Real> Operands<T> {
    pub fn new(workload: &Workload, samples: usize, device: &Device) -> Result<Self> {
        let zeros =
            |shape: &[usize]| DeviceArray::zeros(device, &[&[workload.batch], shape].concat());
        let input = |shape: &[usize]| -> Result<_> {
            let mut batch = zeros(shape)?;
            batch.assign_populated(&DeviceArray::from_host(device, &noise(shape))?)?;
            Ok(batch)
        };
        let mut operands = Self {
            images: input(workload.shape)?,
            samples: input(&[samples])?,
            forward_result: zeros(&[samples])?,
            adjoint_result: zeros(workload.shape)?,
        };
        // The host maps pages at the first write, which would count as the transform's memory.
        operands.forward_result.assign(&operands.samples)?;
        operands.adjoint_result.assign(&operands.images)?;
        Ok(operands)
    }

    /// Queues one forward transform.
    pub fn forward(&mut self, nufft: &Nufft<T>) -> Result<()> {
        nufft.forward_into(&self.images, &mut self.forward_result)
    }

    /// Queues one adjoint transform.
    pub fn adjoint(&mut self, nufft: &Nufft<T>) -> Result<()> {
        nufft.adjoint_into(&self.samples, &mut self.adjoint_result)
    }
}

/// The arrays of a workload's SENSE normal operator.
pub struct Sense<T: Real> {
    pub maps: ArrayD<Complex<T>>,
    pub image: DeviceArray<Complex<T>>,
    pub result: DeviceArray<Complex<T>>,
    tolerance: f64,
}

impl<T: Real> Sense<T> {
    pub fn new(workload: &Workload, device: &Device) -> Result<Self> {
        let image = noise(workload.shape);
        Ok(Self {
            maps: seeded_noise(&[&[workload.batch], workload.shape].concat(), 3),
            image: DeviceArray::from_host(device, &image)?,
            result: DeviceArray::from_host(device, &image)?,
            tolerance: workload.tolerance,
        })
    }

    pub fn builder<'a>(&'a self, trajectory: &'a Trajectory) -> NormalBuilder<'a, T> {
        Normal::builder(self.image.shape(), trajectory)
            .tolerance(self.tolerance)
            .maps(&self.maps)
    }

    /// Queues one application.
    pub fn apply(&mut self, normal: &Normal<T>) -> Result<()> {
        normal.apply_into(&self.image, &mut self.result)
    }
}
