//! The ways from an array into an expression, and the other methods that take arrays of any rank.

use ndarray::{Axis, DimMax, Dimension, Ix1, IxDyn};

use super::einsum::tensordot;
use super::indexing::{index_scatter, index_select, masked_select, take_along_axis};
use crate::array::Build;
use crate::backend::{Scatter, ViewMut};
use crate::expr::Erased;
use crate::formula::Reduction;
use crate::{Broadcast, Element, Expr, IntoExpr, Numeric, Operand, OperandMut, Result};

/// Formulas, indexing and contractions, for arrays of any rank. [`Expr`] has the operations of a formula, with its reductions and sorts.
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
        index_select("index_select", self.erased(), axis, indices.erased())
    }

    /// The elements of each line along `axis` at that line's own `places`, such as those from [`argsort_axis`](Expr::argsort_axis). As in NumPy,
    /// the other axes broadcast. The result has the memory order of the `places`.
    ///
    /// # Errors
    /// [`Shape`](crate::Error::Shape) if there is no such axis or the others do not agree, and
    /// [`InvalidArgument`](crate::Error::InvalidArgument) if a place is past the end of the axis.
    ///
    /// ```
    /// # use {ndarray::{Axis, array}, ndarray_accel::prelude::*};
    /// let a = array![[1, 2], [3, 4]];
    /// assert_eq!(a.take_along_axis(Axis(1), &array![[1], [0]])?, array![[2], [3]]);
    /// # Ok::<(), ndarray_accel::Error>(())
    /// ```
    fn take_along_axis(
        &self,
        Axis(axis): Axis,
        places: &(impl Operand<Elem = usize> + ?Sized),
    ) -> Result<Self::Owned<A, Self::Dim>> {
        take_along_axis(self.erased(), axis, places.erased())
    }

    /// The elements at which a `mask` is true, in row-major order. It is an expression or a reference to an array.
    ///
    /// # Errors
    /// [`Shape`](crate::Error::Shape) if the mask does not broadcast to the receiver's shape, and
    /// [`TooLarge`](crate::Error::TooLarge) past 2³¹ − 1 elements.
    ///
    /// ```
    /// # use {ndarray::array, ndarray_accel::prelude::*};
    /// let a = array![[1.0, f64::NAN], [3.0, 4.0]];
    /// assert_eq!(a.masked_select(a.lazy().is_finite())?, array![1.0, 3.0, 4.0]);
    /// # Ok::<(), ndarray_accel::Error>(())
    /// ```
    #[doc(alias = "compress", alias = "extract")]
    fn masked_select<'a>(&self, mask: impl IntoExpr<'a, bool>) -> Result<Self::Owned<A, Ix1>> {
        masked_select(self.erased(), &mask.into_erased())
    }

    /// Adds slice `i` of `source` along `axis` to slice `indices[i]` of the receiver. The source broadcasts to a slice for each index.
    ///
    /// Repeated indices add up, with the same bits in every run. Each sum is rounded once: floats are summed in f64, and f64 itself with
    /// compensation. Integers wrap.
    ///
    /// # Errors
    /// [`Shape`](crate::Error::Shape) if there is no such axis or the source does not broadcast,
    /// [`InvalidArgument`](crate::Error::InvalidArgument) if an index is past the end of the axis, and
    /// [`TooLarge`](crate::Error::TooLarge) past 2³¹ − 1 indices, or 2⁴⁴ elements to add.
    ///
    /// ```
    /// # use {ndarray::{Axis, arr0, array}, ndarray_accel::prelude::*};
    /// let (labels, mut sums, mut counts) = (array![1, 0, 1], array![0.0, 0.0], array![0, 0]);
    /// sums.index_add(Axis(0), &labels, &array![1.0, 2.0, 4.0])?;
    /// counts.index_add(Axis(0), &labels, &arr0(1))?;
    /// assert_eq!((sums, counts), (array![2.0, 5.0], array![1, 2]));
    /// # Ok::<(), ndarray_accel::Error>(())
    /// ```
    #[doc(alias = "scatter_add", alias = "bincount")]
    fn index_add(
        &mut self,
        Axis(axis): Axis,
        indices: &(impl Operand<Elem = usize, Dim = Ix1> + ?Sized),
        source: &(impl Operand<Elem = A> + ?Sized),
    ) -> Result<()>
    where
        Self: OperandMut,
        A: Numeric,
    {
        index_scatter("index_add", self.erased_mut(), axis, indices.erased(), source.erased(), Scatter::Add)
    }

    /// Like [`index_add`](Self::index_add), but replaces the slices. Of those for a repeated index, the last counts.
    ///
    /// ```
    /// # use {ndarray::{Axis, array}, ndarray_accel::prelude::*};
    /// let mut a = array![0, 0, 0];
    /// a.index_assign(Axis(0), &array![2, 0, 2], &array![7, 8, 9])?;
    /// assert_eq!(a, array![8, 0, 9]);
    /// # Ok::<(), ndarray_accel::Error>(())
    /// ```
    #[doc(alias = "put", alias = "scatter", alias = "index_copy")]
    fn index_assign(
        &mut self,
        Axis(axis): Axis,
        indices: &(impl Operand<Elem = usize, Dim = Ix1> + ?Sized),
        source: &(impl Operand<Elem = A> + ?Sized),
    ) -> Result<()>
    where
        Self: OperandMut,
    {
        index_scatter(
            "index_assign",
            self.erased_mut(),
            axis,
            indices.erased(),
            source.erased(),
            Scatter::Assign,
        )
    }

    /// The sum of products over pairs of axes: `axes[i]` of the receiver with `b_axes[i]` of `b`. The result has the receiver's other axes, and
    /// then those of `b`. It is computed as by [`einsum`](crate::einsum).
    ///
    /// # Errors
    /// [`Shape`](crate::Error::Shape) if an axis is missing or named twice, or the pairs do not agree in number and length.
    /// [`TooLarge`](crate::Error::TooLarge) if the two arrays have more than 128 axes together.
    ///
    /// ```
    /// # use {ndarray::array, ndarray_accel::prelude::*};
    /// let a = array![[1, 2], [3, 4]];
    /// assert_eq!(a.tensordot(&a, &[0], &[0])?, array![[10, 14], [14, 20]].into_dyn());
    /// # Ok::<(), ndarray_accel::Error>(())
    /// ```
    fn tensordot(
        &self,
        b: &(impl Operand<Elem = A> + ?Sized),
        axes: &[usize],
        b_axes: &[usize],
    ) -> Result<Self::Owned<A, IxDyn>>
    where
        A: Numeric,
    {
        tensordot(self.erased(), b.erased(), axes, b_axes)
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
