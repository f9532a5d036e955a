//! The seven workloads that the crate's speed is stated for.

use std::f64::consts::{PI, TAU};

use larmor::ndarray::{Array2, ArrayD};
use larmor::{Complex, Device, DeviceArray, Nufft, Real, Result, Trajectory, Units, mri};
use rand_pcg::Pcg64;
use rand_pcg::rand_core::Rng;

#[derive(Clone, Copy, PartialEq)]
pub enum Precision {
    Single,
    Double,
}

pub struct Workload {
    pub name: &'static str,
    pub shape: &'static [usize],
    pub batch: usize,
    pub precision: Precision,
    pub tolerance: f64,
    /// In radians per pixel.
    pub trajectory: fn() -> Result<Trajectory>,
}

pub const WORKLOADS: [Workload; 7] = [
    Workload {
        name: "radial2d",
        shape: &[256, 256],
        batch: 32,
        precision: Precision::Single,
        tolerance: 1e-4,
        trajectory: || mri::golden_angle(402, 512),
    },
    Workload {
        name: "spiral2d",
        shape: &[320, 320],
        batch: 20,
        precision: Precision::Single,
        tolerance: 1e-3,
        trajectory: || mri::spiral(48, 4000, 10.0 / 3.0),
    },
    Workload {
        name: "koosh3d",
        shape: &[192, 192, 192],
        batch: 8,
        precision: Precision::Single,
        tolerance: 1e-4,
        trajectory: || mri::radial_3d(20_000, 384),
    },
    Workload {
        name: "uniform1d",
        shape: &[1 << 20],
        batch: 1,
        precision: Precision::Double,
        tolerance: 1e-9,
        trajectory: || uniform(1 << 23, 1),
    },
    Workload {
        name: "uniform2d",
        shape: &[1024, 1024],
        batch: 1,
        precision: Precision::Single,
        tolerance: 1e-4,
        trajectory: || uniform(1 << 22, 2),
    },
    Workload {
        name: "uniform3d",
        shape: &[128, 128, 128],
        batch: 1,
        precision: Precision::Single,
        tolerance: 1e-5,
        trajectory: || uniform(1 << 24, 3),
    },
    Workload {
        name: "double3d",
        shape: &[128, 128, 128],
        batch: 1,
        precision: Precision::Double,
        tolerance: 1e-9,
        trajectory: || uniform(1 << 22, 3),
    },
];

/// The points of NumPy's `default_rng(0).uniform(-pi, pi, (samples, ndim))`, so that a peer driven
/// from Python gets the same ones.
fn uniform(samples: usize, ndim: usize) -> Result<Trajectory> {
    let mut rng = Pcg64::new(
        0xdb2cd7e7b0f478be_abf4641a2c71ba49,
        0x20c6ed6d9d7b8d41_2c4099de223c39d4,
    );
    let mut fraction = || (rng.next_u64() >> 11) as f64 / (1u64 << 53) as f64;
    let points = Array2::from_shape_simple_fn((samples, ndim), || TAU * fraction() - PI);
    Trajectory::new(&points, Units::RadiansPerPixel)
}

/// A workload's plan, and random operands on its device. Each direction has its own output, so
/// that running one does not change the input of the other.
pub struct Prepared<T: Real> {
    nufft: Nufft<T>,
    images: DeviceArray<Complex<T>>,
    samples: DeviceArray<Complex<T>>,
    forward_result: DeviceArray<Complex<T>>,
    adjoint_result: DeviceArray<Complex<T>>,
}

impl<T: Real> Prepared<T> {
    pub fn new(workload: &Workload, device: &Device) -> Result<Self> {
        let trajectory = (workload.trajectory)()?;
        let nufft = Nufft::builder(workload.shape, &trajectory)
            .tolerance(workload.tolerance)
            .batch(workload.batch)
            .build(device)?;
        let mut rng = fastrand::Rng::with_seed(1);
        let mut random = |shape: &[usize]| {
            let mut part = || T::from(rng.f64() - 0.5).expect("a float converts to a float");
            let shape = [&[workload.batch], shape].concat();
            let values = ArrayD::from_shape_simple_fn(shape, || Complex::new(part(), part()));
            DeviceArray::from_host(device, &values)
        };
        let (images, samples) = (random(workload.shape)?, random(&[trajectory.len()])?);
        Ok(Self {
            forward_result: DeviceArray::zeros(device, samples.shape())?,
            adjoint_result: DeviceArray::zeros(device, images.shape())?,
            nufft,
            images,
            samples,
        })
    }

    /// One forward transform, to its end.
    pub fn forward(&mut self) -> Result<()> {
        self.nufft
            .forward_into(&self.images, &mut self.forward_result)?;
        self.nufft.device().synchronize()
    }

    /// One adjoint transform, to its end.
    pub fn adjoint(&mut self) -> Result<()> {
        self.nufft
            .adjoint_into(&self.samples, &mut self.adjoint_result)?;
        self.nufft.device().synchronize()
    }
}
