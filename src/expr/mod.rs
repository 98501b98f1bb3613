//! The expression type that users hold.

mod axes;
mod erased;
mod functions;
mod operators;
mod reductions;
mod sorting;

use std::fmt;
use std::marker::PhantomData;

pub use axes::Axes;
pub(crate) use erased::Erased;
use ndarray::{Axis, Dimension};
pub use operators::{Broadcast, IntoExpr, RealTerm, Term};

use crate::{Element, Kind, OperandMut, Result};

/// An elementwise formula over arrays, which is computed in one pass over memory when its result is asked for.
///
/// [`lazy`](crate::ExprExt::lazy) starts one from any operand. Operators and methods build on it, with NumPy's
/// broadcasting, and [`eval`](Self::eval) or a reduction runs it:
///
/// ```
/// # use {ndarray::{Axis, array}, ndarray_accel::prelude::*};
/// let x = array![0.0_f64, 1.0, 3.0].to_device(&Device::auto())?;
/// let gaps = x.lazy().insert_axis(Axis(1)) - &x;
/// let kernel = (-0.5 * gaps.powi(2)).exp();
/// assert_eq!(kernel.eval()?.diag_part()?.to_host()?, array![1.0, 1.0, 1.0]);
/// assert_eq!((&gaps * &gaps).sum()?, 28.0); // no 3 × 3 array is made
/// # Ok::<(), ndarray_accel::Error>(())
/// ```
///
/// - `K` is the [`Kind`] of the first array in the formula. Results are of that kind, and live where that array does.
///   The pass runs on the device of its device operands, or else on the [current](crate::Device::current) device.
/// - Both sides of an operator have one element type: nothing is promoted unless it is [`cast`](Self::cast). But a
///   scalar [may be real](Term).
/// - `+ − × ÷` and `sqrt` of f32 and f64 give ndarray's bits on every device. f16 and bf16 are computed in f32,
///   and rounded when they are stored, or cast to a 16-bit type. Integers wrap, and `x / 0` and `x % 0` are zero.
/// - An expression that is used twice within a formula is computed once.
/// - A GPU compiles a formula the first time that it meets it. Other scalars, shapes and layouts reuse that kernel.
///
/// An expression stays on the thread that made it, though its evaluation uses all the threads.
///
/// # Errors
/// Building an expression never fails. Evaluating it returns the first error, before anything is written:
/// - [`Shape`](crate::Error::Shape) for shapes that do not broadcast, or an axis that is not there;
/// - [`TooLarge`](crate::Error::TooLarge) past 64 arrays or 1000 operations. Scalars count among those.
///   A reduction takes up to 2⁴⁴ elements;
/// - [`InvalidArgument`](crate::Error::InvalidArgument) for 128-bit integers.
#[must_use = "an expression computes nothing until it is evaluated or reduced"]
pub struct Expr<'a, K, A, D> {
    erased: Erased<'a>,
    types: PhantomData<(K, A, D)>,
    /// `update` lets an expression borrow an array that it then writes. Another thread must not be reading the array by
    /// then.
    stays_on_its_thread: PhantomData<*const ()>,
}

impl<'a, K, A, D> Expr<'a, K, A, D> {
    /// The formula must have elements of type `A`, and a rank that suits `D`.
    pub(crate) fn new(erased: Erased<'a>) -> Self {
        Self { erased, types: PhantomData, stays_on_its_thread: PhantomData }
    }

    pub(crate) fn erased(&self) -> &Erased<'a> {
        &self.erased
    }
}

impl<'a, K: Kind, A: Element, D: Dimension> Expr<'a, K, A, D> {
    /// Computes the elements into a new array. It has the memory order of the first operand that has the full broadcast shape.
    ///
    /// ```
    /// # use {ndarray::array, ndarray_accel::prelude::*};
    /// assert_eq!((array![1, 2].lazy() * 2 + 1).eval()?, array![3, 5]);
    /// # Ok::<(), ndarray_accel::Error>(())
    /// ```
    pub fn eval(&self) -> Result<K::Owned<A, D>> {
        self.erased.eval()
    }

    /// Computes the elements into `out`, on the host or a device, to whose shape they must broadcast.
    ///
    /// ```
    /// # use {ndarray::{Array2, array}, ndarray_accel::prelude::*};
    /// let mut out = Array2::zeros((2, 2));
    /// (-array![1, 2].lazy()).eval_into(&mut out)?;
    /// assert_eq!(out, array![[-1, -2], [-1, -2]]);
    /// # Ok::<(), ndarray_accel::Error>(())
    /// ```
    pub fn eval_into(&self, out: &mut (impl OperandMut<Elem = A> + ?Sized)) -> Result<()> {
        self.erased.eval_into("eval_into", out.erased_mut())
    }

    /// The length of each axis, or else the error that evaluating would give for the formula.
    ///
    /// ```
    /// # use {ndarray::array, ndarray_accel::prelude::*};
    /// assert_eq!((array![[1], [2]].lazy() + &array![1, 2, 3]).shape()?, [2, 3]);
    /// # Ok::<(), ndarray_accel::Error>(())
    /// ```
    pub fn shape(&self) -> Result<&[usize]> {
        self.erased.shape()
    }

    /// Adds an axis of length one, to broadcast along.
    ///
    /// ```
    /// # use {ndarray::{Axis, array}, ndarray_accel::prelude::*};
    /// let x = array![1, 2];
    /// assert_eq!((x.lazy().insert_axis(Axis(1)) * &x).eval()?, array![[1, 2], [2, 4]]);
    /// # Ok::<(), ndarray_accel::Error>(())
    /// ```
    pub fn insert_axis(&self, Axis(axis): Axis) -> Expr<'a, K, A, D::Larger> {
        Expr::new(self.erased.insert_axis(axis))
    }

    /// Reverses the axes.
    ///
    /// ```
    /// # use {ndarray::array, ndarray_accel::prelude::*};
    /// let mut a = array![[1, 10], [100, 1000]];
    /// a.update(|a| a.t() + a)?;
    /// assert_eq!(a, array![[2, 110], [110, 2000]]);
    /// # Ok::<(), ndarray_accel::Error>(())
    /// ```
    pub fn t(&self) -> Self {
        Self::new(self.erased.reversed_axes())
    }

    /// The index of each element along `axis`. Only the shape and kind of this expression are used.
    ///
    /// ```
    /// # use {ndarray::{Axis, array}, ndarray_accel::prelude::*};
    /// let a = array![[1, 2], [3, 4]];
    /// let (i, j) = (a.lazy().indices(Axis(0)), a.lazy().indices(Axis(1)));
    /// assert_eq!(i.ge(j).if_else(&a, 0).eval()?, array![[1, 0], [3, 4]]);
    /// # Ok::<(), ndarray_accel::Error>(())
    /// ```
    #[doc(alias = "iota", alias = "arange")]
    pub fn indices(&self, Axis(axis): Axis) -> Expr<'a, K, usize, D> {
        Expr::new(self.erased.indices(axis))
    }

    /// `value` at every index of this expression. It lets generic code put a scalar on the left of an operator.
    ///
    /// ```
    /// # use {ndarray::array, ndarray_accel::prelude::*};
    /// let x = array![2.0, 4.0];
    /// assert_eq!((x.lazy().full_like(8.0) / &x).eval()?, array![4.0, 2.0]);
    /// # Ok::<(), ndarray_accel::Error>(())
    /// ```
    pub fn full_like(&self, value: A) -> Self {
        Self::new(self.erased.full_like(value.widened_bits()))
    }
}

impl<K, A, D> Clone for Expr<'_, K, A, D> {
    fn clone(&self) -> Self {
        Self::new(self.erased.clone())
    }
}

/// Describes the expression without evaluating it.
impl<K, A, D> fmt::Debug for Expr<'_, K, A, D> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Expr")
            .field("element", &format_args!("{}", std::any::type_name::<A>()))
            .field("shape", &self.erased.shape())
            .finish()
    }
}
