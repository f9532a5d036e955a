//! The workloads that the crate's speed is stated for, and their operands.

pub mod operands;

use std::f64::consts::{PI, TAU};

use larmor::ndarray::Array2;
use larmor::{Device, Nufft, NufftBuilder, Real, Result, Trajectory, Units, mri};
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

pub const WORKLOADS: [Workload; 12] = [
    Workload {
        name: "radial2d",
        shape: &[256, 256],
        batch: 32,
        precision: Precision::Single,
        tolerance: 1e-4,
        trajectory: RADIAL_2D,
    },
    Workload {
        name: "spiral2d",
        shape: &[320, 320],
        batch: 20,
        precision: Precision::Single,
        tolerance: 1e-3,
        trajectory: SPIRAL,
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
    coils("sparse2d", &[192, 192], 24, || mri::golden_angle(55, 384)),
    Workload {
        tolerance: 1e-3,
        ..coils("dense2d", &[256, 256], 16, || mri::spiral(500, 3200, 4.0))
    },
    Workload {
        name: "double2d",
        shape: &[1024, 1024],
        batch: 1,
        precision: Precision::Double,
        tolerance: 1e-9,
        trajectory: || uniform(1 << 22, 2),
    },
    coils("single3d", &[256, 256, 256], 1, || {
        mri::radial_3d(50_000, 256)
    }),
    Workload {
        tolerance: 1e-3,
        ..coils("array3d", &[176, 176, 144], 22, || {
            mri::radial_3d(26_000, 224)
        })
    },
];

/// A small problem, awkward sizes and batches, and ten times the samples.
pub const EXTRAS: [Workload; 8] = [
    coils("small2d", &[128, 128], 8, || mri::golden_angle(64, 256)),
    coils("round2d-16", &[256, 256], 16, RADIAL_2D),
    coils("odd2d-13", &[255, 257], 13, RADIAL_2D),
    coils("odd2d-20", &[250, 250], 20, RADIAL_2D),
    Workload {
        tolerance: 1e-3,
        ..coils("oddspiral-13", &[317, 323], 13, SPIRAL)
    },
    coils("round3d-16", &[96, 96, 96], 16, RADIAL_3D),
    coils("odd3d-13", &[95, 97, 99], 13, RADIAL_3D),
    coils("radial2d-x10", &[256, 256], 32, || {
        mri::golden_angle(4020, 512)
    }),
];

/// The workloads whose SENSE normal operator is timed too.
pub const SENSE: [&str; 2] = ["radial2d", "koosh3d"];

const RADIAL_2D: fn() -> Result<Trajectory> = || mri::golden_angle(402, 512);
const SPIRAL: fn() -> Result<Trajectory> = || mri::spiral(48, 4000, 10.0 / 3.0);
const RADIAL_3D: fn() -> Result<Trajectory> = || mri::radial_3d(5000, 192);

const fn coils(
    name: &'static str,
    shape: &'static [usize],
    batch: usize,
    trajectory: fn() -> Result<Trajectory>,
) -> Workload {
    Workload {
        name,
        shape,
        batch,
        precision: Precision::Single,
        tolerance: 1e-4,
        trajectory,
    }
}

/// The points of NumPy's `default_rng(0).uniform(-pi, pi, (samples, ndim))`.
pub fn uniform(samples: usize, ndim: usize) -> Result<Trajectory> {
    let mut rng = Pcg64::new(
        0xdb2cd7e7b0f478be_abf4641a2c71ba49,
        0x20c6ed6d9d7b8d41_2c4099de223c39d4,
    );
    let mut fraction = || (rng.next_u64() >> 11) as f64 / (1u64 << 53) as f64;
    let points = Array2::from_shape_simple_fn((samples, ndim), || TAU * fraction() - PI);
    Trajectory::new(&points, Units::RadiansPerPixel)
}

impl Workload {
    /// The points, rounded to the workload's precision because the peers take them in it.
    pub fn trajectory(&self) -> Result<Trajectory> {
        let exact = (self.trajectory)()?;
        if self.precision == Precision::Double {
            return Ok(exact);
        }
        Trajectory::new(&exact.points().mapv(|k| k as f32), Units::RadiansPerPixel)
    }

    pub fn plan<T: Real>(
        &self,
        trajectory: &Trajectory,
        device: &Device,
        reproducible: bool,
    ) -> Result<Nufft<T>> {
        let builder = self.configure(Nufft::builder(self.shape, trajectory));
        builder.reproducible(reproducible).build(device)
    }

    pub fn configure<'a, T: Real>(&self, builder: NufftBuilder<'a, T>) -> NufftBuilder<'a, T> {
        builder.tolerance(self.tolerance).batch(self.batch)
    }
}
