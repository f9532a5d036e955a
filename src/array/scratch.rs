//! Temporary arrays for operators that run through `&self`.

use std::sync::Mutex;

use super::DeviceArray;
use crate::lock::lend;
use crate::{Device, Element, Result};

/// Arrays of one shape, each [lent](lend) to one caller at a time. The first is made at once.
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

    /// Calls `borrower` with an array that holds anything.
    pub fn lend(&self, borrower: impl FnOnce(&mut DeviceArray<E>) -> Result<()>) -> Result<()> {
        let make = || DeviceArray::zeros(&self.device, &self.shape);
        lend(&self.idle, make, borrower)
    }
}
