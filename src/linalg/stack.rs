//! One operator above another.

use super::{Array, BoxedOperator, Operator, Sum, Weights, check_maps_between, check_same_ranks};
use crate::array::Scratch;
use crate::{Device, Ranks, Result};

/// `x` to `A x` followed by `B x`, as one flat array; [`set_part`](crate::DeviceArray::set_part)
/// builds such arrays. A stack of stacks holds more. For operators side by side, take the
/// [`Adjoint`](super::Adjoint) of a stack of adjoints.
///
/// ```
/// use larmor::linalg::{Identity, Operator, Scaled, Stack};
/// use larmor::{Device, DeviceArray, ndarray::array};
///
/// let device = Device::cpu();
/// let identity = Identity::<f32>::new(&device, &[2]);
/// let a = Stack::new(&identity, Scaled::new(&identity, 10.0f32))?;
/// let x = DeviceArray::from_host(&device, &array![1.0, 2.0])?;
/// let mut y = DeviceArray::zeros(&device, &a.output_shape())?;
/// a.forward_into(&x, &mut y)?;
/// assert_eq!(y.to_host()?, array![1.0, 2.0, 10.0, 20.0].into_dyn());
/// # Ok::<(), larmor::Error>(())
/// ```
#[derive(Debug)]
pub struct Stack<A: Operator, B> {
    upper: A,
    lower: B,
    /// Where the lower output begins, and where it ends.
    bounds: [usize; 2],
    input: Scratch<A::Element>,
    outputs: [Scratch<A::Element>; 2],
}

impl<A: Operator, B: Operator<Element = A::Element>> Stack<A, B> {
    /// `upper` is `A`, and `lower` is `B`. It holds an input and both outputs.
    ///
    /// # Errors
    /// As for [`Composition::new`](super::Composition::new), unless both take the same input, and have
    /// the same [ranks](Operator::ranks).
    pub fn new(upper: A, lower: B) -> Result<Self> {
        let (device, input) = (upper.device(), upper.input_shape());
        check_maps_between("lower", &lower, device, [Some(&input), None])?;
        check_same_ranks("lower", upper.ranks(), lower.ranks())?;
        let shapes = [upper.output_shape(), lower.output_shape()];
        let outputs = [
            Scratch::new(device, &shapes[0])?,
            Scratch::new(device, &shapes[1])?,
        ];
        let [above, below] = shapes.map(|shape| shape.iter().product::<usize>());
        Ok(Self {
            bounds: [above, above + below],
            input: Scratch::new(device, &input)?,
            outputs,
            upper,
            lower,
        })
    }
}

impl<A: Operator, B: Operator<Element = A::Element>> Operator for Stack<A, B> {
    type Element = A::Element;

    fn device(&self) -> &Device {
        self.upper.device()
    }

    fn input_shape(&self) -> Vec<usize> {
        self.upper.input_shape()
    }

    fn output_shape(&self) -> Vec<usize> {
        vec![self.bounds[1]]
    }

    fn ranks(&self) -> &Ranks {
        self.upper.ranks()
    }

    fn forward_into(&self, x: &Array<A>, y: &mut Array<A>) -> Result<()> {
        y.check_is("y", self.device(), &self.bounds[1..])?;
        self.outputs[0].lend(|part| {
            self.upper.forward_into(x, part)?;
            y.set_part(part, 0)
        })?;
        self.outputs[1].lend(|part| {
            self.lower.forward_into(x, part)?;
            y.set_part(part, self.bounds[0])
        })
    }

    fn adjoint_into(&self, y: &Array<A>, x: &mut Array<A>) -> Result<()> {
        y.check_is("y", self.device(), &self.bounds[1..])?;
        self.outputs[0].lend(|part| {
            part.assign_part(y, 0)?;
            self.upper.adjoint_into(part, x)
        })?;
        self.outputs[1].lend(|part| {
            part.assign_part(y, self.bounds[0])?;
            self.input.lend(|term| {
                self.lower.adjoint_into(part, term)?;
                x.add(term)
            })
        })
    }

    fn normal<'a>(&'a self, weights: Weights<'a, A>) -> Result<BoxedOperator<'a, A::Element>> {
        if weights.is_some() {
            return self.round_trip(weights);
        }
        Ok(Box::new(Sum::new(
            self.upper.normal(None)?,
            self.lower.normal(None)?,
        )?))
    }
}
