//! The ways from an array into an expression, and the methods that are one pass of the same engine.

use ndarray::{Axis, DimMax, Dimension, Ix1};

use crate::array::{Build, build_uninit};
use crate::backend::fused::{Binary, Shape};
use crate::backend::{Layout, View, ViewMut};
use crate::dispatch::fused::gather;
use crate::dispatch::shapes::has_axis;
use crate::expr::Erased;
use crate::formula::Reduction;
use crate::types::element::HasDType;
use crate::types::error::{Result, require};
use crate::{Broadcast, Element, Expr, Numeric, Operand, OperandMut};

/// Elementwise formulas and reductions, for arrays of any rank. [`Expr`] has the operations.
pub trait ExprExt<A: Element>: Operand<Elem = A> {
    /// The array as an expression, which borrows it.
    ///
    /// ```
    /// # use {ndarray::array, ndarray_accel::prelude::*};
    /// let (a, b) = (array![1.0, 2.0], array![3.0, 4.0]);
    /// assert_eq!((a.lazy() * &b + 1.0).eval()?, array![4.0, 9.0]);
    /// # Ok::<(), ndarray_accel::Error>(())
    /// ```
    fn lazy(&self) -> Expr<'_, Self::Kind, A, Self::Dim> {
        Expr::new(Erased::array(self.erased()))
    }

    /// Replaces the elements by a formula, which is given the old ones as an expression. It works in place, unless
    /// the formula reads them transposed: then it takes a temporary array.
    ///
    /// # Errors
    /// Those of evaluating an [`Expr`], whose shape must broadcast to the receiver's.
    ///
    /// ```
    /// # use {ndarray::array, ndarray_accel::prelude::*};
    /// let (mut w, step) = (array![10.0, 20.0], array![1.0, 2.0]);
    /// w.update(|w| w * 0.5 - &step)?;
    /// assert_eq!(w, array![4.0, 8.0]);
    /// # Ok::<(), ndarray_accel::Error>(())
    /// ```
    fn update<'a, K, E>(
        &'a mut self,
        formula: impl FnOnce(Expr<'a, Self::Kind, A, Self::Dim>) -> Expr<'a, K, A, E>,
    ) -> Result<()>
    where
        Self: OperandMut,
    {
        update("update", self.erased_mut(), |old| formula(Expr::new(old)).erased().clone())
    }

    /// Like [`update`](Self::update), for a closure that can fail, such as one that reduces the old elements. If it fails,
    /// nothing is written.
    ///
    /// ```
    /// # use {ndarray::array, ndarray_accel::prelude::*};
    /// let mut x = array![1.0, 3.0];
    /// x.try_update(|x| Ok(&x - x.mean()?))?;
    /// assert_eq!(x, array![-1.0, 1.0]);
    /// # Ok::<(), ndarray_accel::Error>(())
    /// ```
    fn try_update<'a, K, E>(
        &'a mut self,
        formula: impl FnOnce(Expr<'a, Self::Kind, A, Self::Dim>) -> Result<Expr<'a, K, A, E>>,
    ) -> Result<()>
    where
        Self: OperandMut,
    {
        update("try_update", self.erased_mut(), |old| {
            formula(Expr::new(old)).map_or_else(Erased::failed, |new| new.erased().clone())
        })
    }

    /// The number of elements of a mask that are true.
    ///
    /// ```
    /// # use {ndarray::array, ndarray_accel::prelude::*};
    /// assert_eq!(array![true, false, true].to_device(&Device::auto())?.count()?, 2);
    /// # Ok::<(), ndarray_accel::Error>(())
    /// ```
    fn count(&self) -> Result<usize>
    where
        A: Into<bool>,
    {
        Expr::<Self::Kind, bool, Self::Dim>::new(Erased::array(self.erased())).count()
    }

    /// The slices along `axis` at the `indices`, in their order, as a row-major array.
    ///
    /// # Errors
    /// [`Shape`](crate::Error::Shape) if there is no such axis, and
    /// [`InvalidArgument`](crate::Error::InvalidArgument) if an index is past its end.
    ///
    /// ```
    /// # use {ndarray::{Axis, array}, ndarray_accel::prelude::*};
    /// let a = array![[1, 2], [3, 4]];
    /// assert_eq!(a.index_select(Axis(0), &array![1, 1, 0])?, array![[3, 4], [3, 4], [1, 2]]);
    /// # Ok::<(), ndarray_accel::Error>(())
    /// ```
    #[doc(alias = "take", alias = "gather")]
    fn index_select(
        &self,
        Axis(axis): Axis,
        indices: &(impl Operand<Elem = usize, Dim = Ix1> + ?Sized),
    ) -> Result<Self::Owned<A, Self::Dim>> {
        index_select(self.erased(), axis, indices.erased())
    }

    /// `Σ conj(aᵢ) bᵢ` along the last axis. As in NumPy, the other axes broadcast.
    ///
    /// # Errors
    /// [`Shape`](crate::Error::Shape) if the last axes differ, or the others do not broadcast.
    ///
    /// ```
    /// # use {ndarray::array, ndarray_accel::prelude::*};
    /// let a = array![[1, 2], [3, 4]];
    /// assert_eq!(a.vecdot(&a)?, array![5, 25]);
    /// # Ok::<(), ndarray_accel::Error>(())
    /// ```
    fn vecdot<E: Dimension, F: Dimension>(
        &self,
        b: &(impl Operand<Elem = A, Dim = E> + ?Sized),
    ) -> Result<Self::Owned<A, F>>
    where
        A: Numeric,
        Self::Dim: DimMax<E>,
        Broadcast<Self::Dim, E>: Dimension<Smaller = F>,
    {
        let conjugates = Erased::array(self.erased()).map("vecdot", &|x| x.conj());
        dot_products("vecdot", &conjugates, &Erased::array(b.erased()))
    }
}

impl<A: Element, X: Operand<Elem = A> + ?Sized> ExprExt<A> for X {}

pub(super) fn update<'a>(
    operation: &'static str,
    array: ViewMut<'a>,
    formula: impl FnOnce(Erased<'a>) -> Erased<'a>,
) -> Result<()> {
    // SAFETY: the alias is only ever read by evaluating an expression, which stays on this thread. So it is read
    // before or after the array is written, or else by the pass that writes it, and that allows for the overlap.
    let old = unsafe { array.alias() };
    formula(Erased::array(old)).eval_into(operation, array)
}

/// Along the last axis.
pub(super) fn dot_products<X: Build>(operation: &'static str, a: &Erased, b: &Erased) -> Result<X> {
    let products = a.products(operation, b);
    products.reduce_axis(operation, Reduction::Sum, &[Axis(products.shape()?.len() - 1)])
}

fn index_select<X: Build>(a: View, axis: usize, indices: View) -> Result<X> {
    const OPERATION: &str = "index_select";
    has_axis(OPERATION, a.shape(), axis)?;
    let mut shape = Shape::from_slice(a.shape());
    let len = std::mem::replace(&mut shape[axis], indices.shape()[0]);
    let layout = Layout::row_major(&shape);
    layout.checked_bytes(OPERATION, a.dtype())?;
    if !indices.is_empty() {
        // The indices are checked where they lie.
        let indices = Erased::array(indices.view().without_repeats().into_device());
        let (mut is_past, mut largest) = ([false], [0_usize]);
        let are_past =
            indices.binary_from(OPERATION, Binary::Le, &Erased::scalar(usize::DTYPE, [len as u64, 0]));
        are_past.reduce_all(OPERATION, Reduction::Any, ViewMut::of_slice(&mut is_past, &[]))?;
        if is_past[0] {
            indices.reduce_all(OPERATION, Reduction::Max, ViewMut::of_slice(&mut largest, &[]))?;
        }
        let [largest] = largest;
        require!(
            !is_past[0],
            InvalidArgument,
            OPERATION,
            "index {largest} is past axis {axis} of shape {:?}",
            a.shape()
        );
    }
    let indices = (axis + 1..a.rank()).fold(indices, |indices, _| indices.with_new_axis(1));
    let indices = indices.broadcast(&shape).expect("they have only the result's one axis");
    // SAFETY: `gather` writes every element, and reads none of them.
    unsafe {
        build_uninit(OPERATION, a.location(), layout, |selected| match selected.is_empty() {
            true => Ok(()),
            false => gather(OPERATION, selected, a.view(), axis, indices.view()),
        })
    }
}
