//! Products, sums, multiples and adjoints of operators. Each takes its parts by value or by reference.

use super::{Array, BoxedOperator, Operator, Weights, check_maps_between, check_same_ranks};
use crate::array::Scratch;
use crate::scalar::{narrowed, widened};
use crate::{Device, Element, Ranks, Result};

/// `A B`: first `inner`, then `outer`. Its normal operator uses that of `outer`.
///
/// ```
/// use larmor::linalg::{Adjoint, Composition, Differences, Operator};
/// use larmor::{Device, DeviceArray, ndarray::array};
///
/// let device = Device::cpu();
/// let differences = Differences::<f32>::new(&device, &[3], &[0])?;
/// let a = Composition::new(Adjoint::new(&differences), &differences)?;
/// let x = DeviceArray::from_host(&device, &array![0.0, 1.0, 0.0])?;
/// let mut y = DeviceArray::zeros(&device, &a.output_shape())?;
/// a.forward_into(&x, &mut y)?;
/// assert_eq!(y.to_host()?, array![-1.0, 2.0, -1.0].into_dyn());
/// # Ok::<(), larmor::Error>(())
/// ```
#[derive(Debug)]
pub struct Composition<A: Operator, B> {
    outer: A,
    inner: B,
    between: Scratch<A::Element>,
    ranks: Ranks,
}

impl<A: Operator, B: Operator<Element = A::Element>> Composition<A, B> {
    /// `outer` is `A`, and `inner` is `B`. It holds the array between them.
    ///
    /// # Errors
    /// [`InvalidArgument`](crate::Error::InvalidArgument) unless `outer` takes what `inner` gives;
    /// [`DeviceMismatch`](crate::Error::DeviceMismatch); [`OutOfMemory`](crate::Error::OutOfMemory).
    pub fn new(outer: A, inner: B) -> Result<Self> {
        let shape = outer.input_shape();
        check_maps_between("inner", &inner, outer.device(), [None, Some(&shape)])?;
        let between = Scratch::new(outer.device(), &shape)?;
        let ranks = match outer.ranks().count() {
            1 => inner.ranks().clone(),
            _ => outer.ranks().clone(),
        };
        Ok(Self {
            outer,
            inner,
            between,
            ranks,
        })
    }
}

impl<A: Operator, B: Operator<Element = A::Element>> Operator for Composition<A, B> {
    type Element = A::Element;

    fn device(&self) -> &Device {
        self.outer.device()
    }

    fn input_shape(&self) -> Vec<usize> {
        self.inner.input_shape()
    }

    fn output_shape(&self) -> Vec<usize> {
        self.outer.output_shape()
    }

    fn ranks(&self) -> &Ranks {
        &self.ranks
    }

    fn forward_into(&self, x: &Array<A>, y: &mut Array<A>) -> Result<()> {
        self.between.lend(|between| {
            self.inner.forward_into(x, between)?;
            self.outer.forward_into(between, y)
        })
    }

    fn adjoint_into(&self, y: &Array<A>, x: &mut Array<A>) -> Result<()> {
        self.between.lend(|between| {
            self.outer.adjoint_into(y, between)?;
            self.inner.adjoint_into(between, x)
        })
    }

    fn normal<'a>(&'a self, weights: Weights<'a, A>) -> Result<BoxedOperator<'a, A::Element>> {
        around(self.outer.normal(weights)?, &self.inner)
    }

    fn round_trip<'a>(&'a self, weights: Weights<'a, A>) -> Result<BoxedOperator<'a, A::Element>> {
        around(self.outer.round_trip(weights)?, &self.inner)
    }

    fn back_project(&self, y: &Array<A>, weights: Weights<'_, A>) -> Result<Array<A>> {
        self.inner
            .back_project(&self.outer.back_project(y, weights)?, None)
    }
}

/// `Bᴴ M B`.
fn around<'a, E: Element>(
    middle: BoxedOperator<'a, E>,
    inner: &'a dyn Operator<Element = E>,
) -> Result<BoxedOperator<'a, E>> {
    let there = boxed(Composition::new(middle, boxed(inner))?);
    let mut whole = Composition::new(boxed(Adjoint::new(inner)), there)?;
    // The adjoint ends in the ranks' sum, so each has all of the output.
    whole.ranks = Ranks::single();
    Ok(boxed(whole))
}

/// Hides a type, so that the types of normal operators do not nest without end.
fn boxed<'a, O: Operator + 'a>(operator: O) -> BoxedOperator<'a, O::Element> {
    Box::new(operator)
}

/// `A + B`.
///
/// ```
/// use larmor::linalg::{Identity, Multiply, Operator, Sum};
/// use larmor::{Device, DeviceArray, ndarray::array};
///
/// let device = Device::cpu();
/// let diagonal = Multiply::<f32>::new(DeviceArray::from_host(&device, &array![1.0, 4.0])?, &[2])?;
/// let a = Sum::new(diagonal, Identity::new(&device, &[2]))?;
/// let x = DeviceArray::from_host(&device, &array![1.0, 2.0])?;
/// let mut y = DeviceArray::zeros(&device, &a.output_shape())?;
/// a.forward_into(&x, &mut y)?;
/// assert_eq!(y.to_host()?, array![2.0, 10.0].into_dyn());
/// # Ok::<(), larmor::Error>(())
/// ```
#[derive(Debug)]
pub struct Sum<A: Operator, B> {
    first: A,
    second: B,
    input: Scratch<A::Element>,
    output: Scratch<A::Element>,
}

impl<A: Operator, B: Operator<Element = A::Element>> Sum<A, B> {
    /// It holds an input and an output for `second`.
    ///
    /// # Errors
    /// As for [`Composition::new`], unless both have the same shapes and [ranks](Operator::ranks).
    pub fn new(first: A, second: B) -> Result<Self> {
        let (device, input, output) = (first.device(), first.input_shape(), first.output_shape());
        check_maps_between("second", &second, device, [Some(&input), Some(&output)])?;
        check_same_ranks("second", first.ranks(), second.ranks())?;
        Ok(Self {
            input: Scratch::new(device, &input)?,
            output: Scratch::new(device, &output)?,
            first,
            second,
        })
    }
}

impl<A: Operator, B: Operator<Element = A::Element>> Operator for Sum<A, B> {
    type Element = A::Element;

    fn device(&self) -> &Device {
        self.first.device()
    }

    fn input_shape(&self) -> Vec<usize> {
        self.first.input_shape()
    }

    fn output_shape(&self) -> Vec<usize> {
        self.first.output_shape()
    }

    fn ranks(&self) -> &Ranks {
        self.first.ranks()
    }

    fn forward_into(&self, x: &Array<A>, y: &mut Array<A>) -> Result<()> {
        self.first.forward_into(x, y)?;
        self.output.lend(|term| {
            self.second.forward_into(x, term)?;
            y.add(term)
        })
    }

    fn adjoint_into(&self, y: &Array<A>, x: &mut Array<A>) -> Result<()> {
        self.first.adjoint_into(y, x)?;
        self.input.lend(|term| {
            self.second.adjoint_into(y, term)?;
            x.add(term)
        })
    }
}

/// `a A`, for a number `a`.
///
/// ```
/// use larmor::linalg::{Identity, Operator, Scaled};
/// use larmor::{Device, DeviceArray, ndarray::array};
///
/// let device = Device::cpu();
/// let a = Scaled::new(Identity::<f32>::new(&device, &[2]), -3.0f32);
/// let x = DeviceArray::from_host(&device, &array![1.0, 2.0])?;
/// let mut y = DeviceArray::zeros(&device, &a.output_shape())?;
/// a.forward_into(&x, &mut y)?;
/// assert_eq!(y.to_host()?, array![-3.0, -6.0].into_dyn());
/// # Ok::<(), larmor::Error>(())
/// ```
#[derive(Debug)]
pub struct Scaled<A: Operator> {
    operator: A,
    factor: A::Element,
}

impl<A: Operator> Scaled<A> {
    /// The factor is a real number or, for complex elements, a complex one too.
    pub fn new(operator: A, factor: impl Into<A::Element>) -> Self {
        let factor = factor.into();
        Self { operator, factor }
    }

    fn conjugate(&self) -> A::Element {
        narrowed(widened(self.factor).conj())
    }

    fn squared<'a>(&self, normal: BoxedOperator<'a, A::Element>) -> BoxedOperator<'a, A::Element> {
        boxed(Scaled::new(
            normal,
            narrowed::<A::Element>(widened(self.factor).norm_sqr().into()),
        ))
    }
}

impl<A: Operator> Operator for Scaled<A> {
    type Element = A::Element;

    fn device(&self) -> &Device {
        self.operator.device()
    }

    fn input_shape(&self) -> Vec<usize> {
        self.operator.input_shape()
    }

    fn output_shape(&self) -> Vec<usize> {
        self.operator.output_shape()
    }

    fn ranks(&self) -> &Ranks {
        self.operator.ranks()
    }

    fn forward_into(&self, x: &Array<A>, y: &mut Array<A>) -> Result<()> {
        self.operator.forward_into(x, y)?;
        y.scale(self.factor)
    }

    fn adjoint_into(&self, y: &Array<A>, x: &mut Array<A>) -> Result<()> {
        self.operator.adjoint_into(y, x)?;
        x.scale(self.conjugate())
    }

    fn normal<'a>(&'a self, weights: Weights<'a, A>) -> Result<BoxedOperator<'a, A::Element>> {
        Ok(self.squared(self.operator.normal(weights)?))
    }

    fn round_trip<'a>(&'a self, weights: Weights<'a, A>) -> Result<BoxedOperator<'a, A::Element>> {
        Ok(self.squared(self.operator.round_trip(weights)?))
    }

    fn back_project(&self, y: &Array<A>, weights: Weights<'_, A>) -> Result<Array<A>> {
        let mut x = self.operator.back_project(y, weights)?;
        x.scale(self.conjugate())?;
        Ok(x)
    }
}

/// `Aᴴ`. Solvers take its input to be whole, so `A` should have one [rank](Operator::ranks).
///
/// ```
/// use larmor::linalg::{Adjoint, Differences, Operator};
/// use larmor::{Device, DeviceArray, ndarray::array};
///
/// let device = Device::cpu();
/// let a = Adjoint::new(Differences::<f32>::new(&device, &[3], &[0])?);
/// let x = DeviceArray::from_host(&device, &array![[0.0, 1.0, 0.0]])?;
/// let mut y = DeviceArray::zeros(&device, &a.output_shape())?;
/// a.forward_into(&x, &mut y)?;
/// assert_eq!(y.to_host()?, array![0.0, -1.0, 1.0].into_dyn());
/// # Ok::<(), larmor::Error>(())
/// ```
#[derive(Debug)]
pub struct Adjoint<A>(A);

impl<A: Operator> Adjoint<A> {
    /// Swaps the two directions.
    pub fn new(operator: A) -> Self {
        Self(operator)
    }
}

impl<A: Operator> Operator for Adjoint<A> {
    type Element = A::Element;

    fn device(&self) -> &Device {
        self.0.device()
    }

    fn input_shape(&self) -> Vec<usize> {
        self.0.output_shape()
    }

    fn output_shape(&self) -> Vec<usize> {
        self.0.input_shape()
    }

    fn forward_into(&self, x: &Array<A>, y: &mut Array<A>) -> Result<()> {
        self.0.adjoint_into(x, y)
    }

    fn adjoint_into(&self, y: &Array<A>, x: &mut Array<A>) -> Result<()> {
        self.0.forward_into(y, x)
    }
}
