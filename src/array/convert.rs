//! Conversion among `f16`, `f32` and `f64`.

use super::DeviceArray;
use super::host::update_with;
use super::launch::{GROUP_SIZE, group_size, size};
use crate::backend::{Source, template};
use crate::scalar::Precision;
use crate::scalar::sealed::Part;
use crate::{Result, Storable};

fn source<From: Part, To: Part>(group_size: usize) -> Source {
    let name = |bytes| match bytes {
        2 => "f16",
        4 => "float",
        _ => "double",
    };
    let (from, to) = (size_of::<From>(), size_of::<To>());
    let precision = if from.max(to) == 8 {
        Precision::Double
    } else {
        Precision::Single
    };
    Source::new("convert", precision, group_size)
        .define("FROM", name(from))
        .define("TO", name(to))
        .flag("FROM_HALF", from == 2)
        .flag("TO_HALF", to == 2)
        .include(template!("array_convert.cl"))
}

impl<E: Storable> DeviceArray<E> {
    /// `self = x`, where both are real or both complex, in any of `f16`, `f32` and `f64`. Each part
    /// is rounded once, to the nearest, and one beyond the range becomes infinite.
    ///
    /// # Errors
    /// [Those of every operation](Self#operations).
    pub fn assign_converted<X: Storable<Single = E::Single>>(
        &mut self,
        x: &DeviceArray<X>,
    ) -> Result<()> {
        self.check_same("x", x)?;
        let Some(gpu) = self.device.gpu() else {
            let convert = |_, part: X::Part| E::Part::rounded(part.exact());
            update_with(self.buffer.host_mut()?, x.buffer.host()?, convert);
            return Ok(());
        };
        let kernel = gpu.named_kernel::<(X::Part, E::Part)>("convert", |gpu| {
            source::<X::Part, E::Part>(group_size(gpu, GROUP_SIZE))
        })?;
        let parts = self.len() * (size_of::<E>() / size_of::<E::Part>());
        let args = [self.pointer()?, x.pointer()?, size(parts)];
        // SAFETY: both arrays have that many parts.
        unsafe { kernel.launch(parts.div_ceil(kernel.group_size()), args) }
    }

    /// A copy in another precision, as [`Self::assign_converted`] makes it.
    ///
    /// ```
    /// use larmor::{Device, DeviceArray, half::f16, ndarray::array};
    ///
    /// let single = DeviceArray::from_host(&Device::cpu(), &array![0.1f32, 1e6])?;
    /// let half = single.converted::<f16>()?.to_host()?;
    /// assert_eq!(half, array![f16::from_f32(0.1), f16::INFINITY].into_dyn());
    /// # Ok::<(), larmor::Error>(())
    /// ```
    ///
    /// # Errors
    /// As for [`DeviceArray::zeros`].
    pub fn converted<Y: Storable<Single = E::Single>>(&self) -> Result<DeviceArray<Y>> {
        let mut copy = DeviceArray::unwritten(&self.device, &self.shape)?;
        copy.assign_converted(self)?;
        Ok(copy)
    }
}
