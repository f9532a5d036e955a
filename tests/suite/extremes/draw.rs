//! Seeded arguments that are mostly ordinary, so that an extreme one gets past the other checks.

use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};

use fastrand::Rng;
use larmor::ndarray::ArrayD;
use larmor::num_complex::Complex32;
use larmor::{Device, DeviceArray, Result};

pub struct Draw {
    pub rng: Rng,
    /// The CPU, with a limit that refuses absurd sizes and sometimes ordinary ones.
    pub device: Device,
    successes: BTreeMap<&'static str, usize>,
}

impl Draw {
    /// Mostly the first.
    pub fn pick<V: Clone>(&mut self, values: &[V]) -> V {
        let unusual = self.rng.u8(..5) == 0;
        values[usize::from(unusual) * self.rng.usize(..values.len())].clone()
    }

    pub fn count(&mut self, usual: usize) -> usize {
        self.pick(&[usual, 0, 1, 2, usual + 1, 1 << 33, usize::MAX])
    }

    pub fn number(&mut self, usual: f64) -> f64 {
        self.pick(&[usual, 0.0, -usual, 1e-300, 1e300, f64::INFINITY, f64::NAN])
    }

    /// Lengths that may be too large for any array.
    pub fn shape(&mut self, usual: &[usize]) -> Vec<usize> {
        let mut shape = self.small_shape(usual);
        if let Some(length) = shape.first_mut() {
            *length = self.pick(&[*length, 1 << 33, usize::MAX]);
        }
        shape
    }

    pub fn small_shape(&mut self, usual: &[usize]) -> Vec<usize> {
        let mut shape = usual.to_vec();
        let axis = self.rng.usize(..shape.len().max(1));
        match (self.pick(&[0, 1, 2, 3]), shape.get_mut(axis)) {
            (1, Some(length)) => *length = self.rng.usize(..4),
            (2, _) => shape.truncate(axis),
            (3, _) => shape.insert(axis, 2),
            _ => {}
        }
        shape
    }

    pub fn reals(&mut self, usual: &[usize]) -> ArrayD<f32> {
        let scale = self.pick(&[1.0, 0.0, -1.0, 1e-40, 1e-25, 1e25, 3e38, f32::NAN]);
        ArrayD::from_shape_simple_fn(self.small_shape(usual), || scale * self.rng.f32())
    }

    pub fn values(&mut self, usual: &[usize]) -> ArrayD<Complex32> {
        (self.reals(usual)).mapv(|size| size * Complex32::cis(7.0 * self.rng.f32()))
    }

    pub fn device_reals(&mut self, usual: &[usize]) -> Result<DeviceArray<f32>> {
        let values = self.reals(usual);
        DeviceArray::from_host(&self.device, &values)
    }

    pub fn device_values(&mut self, usual: &[usize]) -> Result<DeviceArray<Complex32>> {
        let values = self.values(usual);
        DeviceArray::from_host(&self.device, &values)
    }

    /// Counts the call's successes. Its error must have a message.
    pub fn call<V>(
        &mut self,
        name: &'static str,
        call: impl FnOnce(&mut Self) -> Result<V>,
    ) -> Option<V> {
        let outcome = call(self);
        *self.successes.entry(name).or_default() += usize::from(outcome.is_ok());
        (outcome.inspect_err(|error| assert!(!error.to_string().is_empty()))).ok()
    }
}

/// No draw may panic, and each call must succeed in some, or its body was never tested.
pub fn sweep(draws: u64, calls: impl Fn(&mut Draw)) {
    let mut draw = Draw {
        rng: Rng::with_seed(0),
        device: Device::cpu(),
        successes: BTreeMap::new(),
    };
    let panicked = Vec::from_iter((0..draws).filter(|&seed| {
        draw.rng.seed(seed);
        let limit = draw.pick(&[1 << 28, 0, 3000, 30_000, 100_000]);
        draw.device = Device::cpu().with_memory_limit(limit);
        catch_unwind(AssertUnwindSafe(|| calls(&mut draw))).is_err()
    }));
    assert!(panicked.is_empty(), "seeds {panicked:?} panicked");
    let failed = Vec::from_iter(draw.successes.iter().filter(|(_, count)| **count == 0));
    assert!(failed.is_empty(), "never succeeded: {failed:?}");
}
