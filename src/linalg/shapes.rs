//! The device and the shapes of the arrays that an operator maps between.

use crate::error::{bounded_product, check_count};
use crate::{Device, DeviceArray, Error, Result};

#[derive(Clone, Debug)]
pub(super) struct Shapes {
    pub device: Device,
    pub input: Vec<usize>,
    pub output: Vec<usize>,
    /// The leading axes of both that [`Shapes::set_batch`] has added.
    batch_axes: usize,
}

/// Refuses a shape with another number of elements.
pub(super) fn check_cells(argument: &'static str, shape: &[usize], cells: usize) -> Result<()> {
    let lengths = shape.iter().map(|&length| length.max(1));
    bounded_product("the number of elements", lengths, u32::MAX as usize)?;
    if shape.iter().product::<usize>() == cells {
        return Ok(());
    }
    let expected = format_args!("a shape with {cells} elements");
    Err(Error::invalid(
        argument,
        format_args!("{shape:?}"),
        expected,
    ))
}

impl Shapes {
    pub fn new(device: &Device, input: &[usize], output: &[usize]) -> Self {
        Self {
            device: device.clone(),
            input: input.to_vec(),
            output: output.to_vec(),
            batch_axes: 0,
        }
    }

    pub fn of_matrix(device: &Device, [rows, columns]: [usize; 2]) -> Self {
        Self::new(device, &[columns], &[rows])
    }

    /// Takes the input's and the output's shape, each with its argument's name.
    pub fn reshape(&mut self, shapes: [(&'static str, &[usize]); 2]) -> Result<()> {
        for ((argument, new), old) in shapes.into_iter().zip([&mut self.input, &mut self.output]) {
            check_cells(argument, new, old[self.batch_axes..].iter().product())?;
            old.splice(self.batch_axes.., new.iter().copied());
        }
        Ok(())
    }

    pub fn set_batch(&mut self, batch: usize) -> Result<()> {
        check_count("batch", batch)?;
        bounded_product("the batch", [batch], i32::MAX as usize)?;
        for shape in [&mut self.input, &mut self.output] {
            shape.splice(..self.batch_axes, [batch]);
        }
        self.batch_axes = 1;
        Ok(())
    }

    pub fn batch(&self) -> usize {
        self.input[..self.batch_axes].iter().product()
    }

    pub fn check<E>(&self, x: &DeviceArray<E>, y: &DeviceArray<E>) -> Result<()> {
        x.check_is("x", &self.device, &self.input)?;
        y.check_is("y", &self.device, &self.output)
    }
}

/// The methods of [`Operator`](crate::linalg::Operator) that a field `shapes` answers.
macro_rules! answered_by_shapes {
    ($($path:ident).+) => {
        fn device(&self) -> &$crate::Device {
            &self.$($path).+.device
        }

        fn input_shape(&self) -> Vec<usize> {
            self.$($path).+.input.clone()
        }

        fn output_shape(&self) -> Vec<usize> {
            self.$($path).+.output.clone()
        }
    };
}

pub(super) use answered_by_shapes;
