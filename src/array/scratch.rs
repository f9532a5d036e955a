//! Temporary arrays for operators that run through `&self`.

use std::sync::{Mutex, MutexGuard, PoisonError};

use super::DeviceArray;
use crate::{Device, Element, Result};

/// Arrays of one shape, lent to one caller at a time. One is made at once, and more only where a
/// lock would wait, for the reason that [`Pool`](crate::cpu::Pool) gives.
#[derive(Debug)]
pub(crate) struct Scratch<E> {
    device: Device,
    shape: Vec<usize>,
    idle: Mutex<Vec<DeviceArray<E>>>,
}

impl<E: Element> Scratch<E> {
    pub fn new(device: &Device, shape: &[usize]) -> Result<Self> {
        Ok(Self {
            idle: Mutex::new(vec![DeviceArray::zeros(device, shape)?]),
            device: device.clone(),
            shape: shape.to_vec(),
        })
    }

    fn idle(&self) -> MutexGuard<'_, Vec<DeviceArray<E>>> {
        self.idle.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Calls `borrower` with an array that holds anything.
    pub fn lend(&self, borrower: impl FnOnce(&mut DeviceArray<E>) -> Result<()>) -> Result<()> {
        let idle = self.idle().pop();
        let mut array = idle.map_or_else(|| DeviceArray::zeros(&self.device, &self.shape), Ok)?;
        let result = borrower(&mut array);
        self.idle().push(array);
        result
    }
}
