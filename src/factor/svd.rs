//! The factor objects of the SVD and of the polar decomposition.

use std::marker::PhantomData;

use super::spectrum::{Values, spectral_factors};
use super::stored::OwnedBuffer;
use super::{Each, Like, Plan, RealVectors};
use crate::array::{Build, host_values};
use crate::backend::{Backend, Mask, MatMut, MatRef, View};
use crate::dispatch::shapes::{check_cutoff, last_two_axes, shape_of};
use crate::dispatch::{Factoring, Output, batch_shape, choose_backend, run_on_batches, with_cpu_fallback};
use crate::linalg::spectrum::{Report, apply_unit, compose, recompose};
use crate::linalg::svd;
use crate::types::error::{Result, require};
use crate::{Element, Failure, MatrixDim, Number, Op, Operand};

/// `A = U diag(σ) Vᴴ`, from [`svd_factor`](crate::SvdExt::svd_factor) or
/// [`truncated_svd_factor`](crate::SvdExt::truncated_svd_factor). What follows from a truncated one is that of its
/// approximation to `A`.
///
/// Values up to a `cutoff` times the largest count as zero. `None` stands for `(16 + min(m, n)) ε`, which suits exact
/// data; give the relative error of data that is not.
///
/// # Errors
/// [`InvalidArgument`](crate::Error::InvalidArgument) unless `0 ≤ cutoff < 1`.
#[derive(Clone)]
pub struct SvdFactor<X> {
    parts: Svd,
    kind: PhantomData<fn() -> X>,
}

impl<X: Operand<Elem: Number, Dim: MatrixDim>> SvdFactor<X> {
    /// The singular values, in descending order.
    ///
    /// ```
    /// # use {ndarray::array, ndarray_accel::prelude::*};
    /// assert_eq!(array![[2.0, 0.0], [0.0, -3.0]].svd_factor()?.values()?, array![3.0, 2.0]);
    /// # Ok::<(), ndarray_accel::Error>(())
    /// ```
    pub fn values(&self) -> Result<RealVectors<X>> {
        self.parts.values.to_array()
    }

    /// `U`, with an orthonormal column for each value.
    ///
    /// ```
    /// # use {approx::assert_abs_diff_eq, ndarray::array, ndarray_accel::prelude::*};
    /// assert_abs_diff_eq!(array![[3.0], [-4.0]].svd_factor()?.u()?, array![[0.6], [-0.8]], epsilon = 1e-14);
    /// # Ok::<(), ndarray_accel::Error>(())
    /// ```
    pub fn u(&self) -> Result<Like<X>> {
        self.parts.values.copy_of("u", self.parts.u.0.view())
    }

    /// `Vᴴ`, with an orthonormal row for each value. In each, the entry of largest modulus is real and positive. Where
    /// entries tie, rounding decides between them.
    ///
    /// ```
    /// # use {approx::assert_abs_diff_eq, ndarray::array, ndarray_accel::prelude::*};
    /// assert_abs_diff_eq!(array![[3.0, -4.0]].svd_factor()?.vh()?, array![[-0.6, 0.8]], epsilon = 1e-14);
    /// # Ok::<(), ndarray_accel::Error>(())
    /// ```
    pub fn vh(&self) -> Result<Like<X>> {
        self.parts.vh()
    }

    /// `U`, the values and `Vᴴ`.
    ///
    /// ```
    /// # use {approx::assert_abs_diff_eq, ndarray::array, ndarray_accel::prelude::*};
    /// let a = array![[1.0, 2.0, 3.0], [4.0, 5.0, 6.0]];
    /// let (u, s, vh) = a.svd_factor()?.into_parts()?;
    /// assert_abs_diff_eq!((u * s).dot(&vh), a, epsilon = 1e-13);
    /// # Ok::<(), ndarray_accel::Error>(())
    /// ```
    pub fn into_parts(self) -> Result<(Like<X>, RealVectors<X>, Like<X>)> {
        Ok((self.u()?, self.values()?, self.vh()?))
    }

    /// A unitary matrix whose first columns are `U`.
    ///
    /// ```
    /// # use {ndarray::array, ndarray_accel::prelude::*};
    /// assert_eq!(array![[3.0], [4.0]].svd_factor()?.full_u()?.dim(), (2, 2));
    /// # Ok::<(), ndarray_accel::Error>(())
    /// ```
    pub fn full_u(&self) -> Result<Like<X>> {
        self.parts.completed("full_u", &self.parts.u, Op::NoTrans)
    }

    /// A unitary matrix whose first rows are `Vᴴ`. Those past the rank are the conjugates of a basis of the null space.
    ///
    /// ```
    /// # use {approx::assert_abs_diff_eq, ndarray::array, ndarray_accel::prelude::*};
    /// let a = array![[3.0, 4.0]];
    /// assert_abs_diff_eq!(a.dot(&a.svd_factor()?.full_vh()?.row(1)), array![0.0], epsilon = 1e-14);
    /// # Ok::<(), ndarray_accel::Error>(())
    /// ```
    pub fn full_vh(&self) -> Result<Like<X>> {
        self.parts.completed("full_vh", &self.parts.v, Op::ConjTrans)
    }

    /// The number of values above the cutoff. It is zero for a matrix that has failed.
    ///
    /// ```
    /// # use {ndarray::array, ndarray_accel::prelude::*};
    /// let f = array![[1.0, 1.0], [1.0, 1.000_001]].svd_factor()?;
    /// assert_eq!((f.rank(None)?, f.rank(Some(1e-4))?), (2, 1));
    /// # Ok::<(), ndarray_accel::Error>(())
    /// ```
    pub fn rank(&self, cutoff: Option<f64>) -> Result<Each<X, usize>> {
        let cutoff = self.parts.cutoff("rank", cutoff)?;
        self.parts.each::<X::Dim, _>("rank", |counts, values| svd::ranks(counts, values, cutoff))
    }

    /// The largest value over the smallest, which is the condition in the 2-norm. It is infinite if the smallest is zero,
    /// and one if there are none.
    ///
    /// ```
    /// # use {ndarray::array, ndarray_accel::prelude::*};
    /// assert_eq!(array![[2.0, 0.0], [0.0, -8.0]].svd_factor()?.condition_number()?, 4.0);
    /// # Ok::<(), ndarray_accel::Error>(())
    /// ```
    pub fn condition_number(&self) -> Result<Each<X, f64>> {
        self.parts.each::<X::Dim, _>("condition_number", svd::condition_numbers)
    }

    /// `A⁺`, which inverts the values above the cutoff. To fit data, [`lstsq`](crate::SolveExt::lstsq) is faster, and
    /// does not mind the columns' units.
    ///
    /// ```
    /// # use {approx::assert_abs_diff_eq, ndarray::array, ndarray_accel::prelude::*};
    /// let inverse = array![[1.0, 1.0], [1.0, 1.0]].svd_factor()?.pseudo_inverse(None)?;
    /// assert_abs_diff_eq!(inverse, array![[0.25, 0.25], [0.25, 0.25]], epsilon = 1e-14);
    /// # Ok::<(), ndarray_accel::Error>(())
    /// ```
    pub fn pseudo_inverse(&self, cutoff: Option<f64>) -> Result<Like<X>> {
        self.parts.pseudo_inverse(cutoff)
    }

    /// The matrix of this `rank` that is nearest to `A`, in the 2-norm and in Frobenius's.
    ///
    /// # Errors
    /// [`InvalidArgument`](crate::Error::InvalidArgument) if there are fewer values.
    ///
    /// ```
    /// # use {ndarray::array, ndarray_accel::prelude::*};
    /// assert_eq!(array![[2.0, 0.0], [0.0, 3.0]].svd_factor()?.low_rank(1)?, array![[0.0, 0.0], [0.0, 3.0]]);
    /// # Ok::<(), ndarray_accel::Error>(())
    /// ```
    pub fn low_rank(&self, rank: usize) -> Result<Like<X>> {
        self.parts.low_rank(rank)
    }

    /// The matrices of a batch that have failed. All their results are NaN.
    ///
    /// ```
    /// # use {ndarray::array, ndarray_accel::prelude::*};
    /// assert_eq!(array![[[1.0]], [[f64::INFINITY]]].svd_factor()?.failures()?[0].matrix, 1);
    /// # Ok::<(), ndarray_accel::Error>(())
    /// ```
    pub fn failures(&self) -> Result<&[Failure]> {
        self.parts.values.failures()
    }
}

/// `A = U H`, from [`polar_factor`](crate::SvdExt::polar_factor).
#[derive(Clone)]
pub struct PolarFactor<X> {
    parts: Svd,
    kind: PhantomData<fn() -> X>,
}

impl<X: Operand<Elem: Number, Dim: MatrixDim>> PolarFactor<X> {
    /// `U`: the nearest matrix to `A` whose columns are orthonormal, or whose rows are if it is wide. It is one of many
    /// if the rank is short, and it may be a reflection.
    ///
    /// ```
    /// # use {approx::assert_abs_diff_eq, ndarray::array, ndarray_accel::prelude::*};
    /// let turn = array![[3.0, -4.0], [4.0, 3.0]].polar_factor()?.unitary()?;
    /// assert_abs_diff_eq!(turn, array![[0.6, -0.8], [0.8, 0.6]], epsilon = 1e-14);
    /// # Ok::<(), ndarray_accel::Error>(())
    /// ```
    pub fn unitary(&self) -> Result<Like<X>> {
        self.parts.unitary()
    }

    /// `H`: the square root of `Aᴴ A`, which is exactly Hermitian.
    ///
    /// ```
    /// # use {approx::assert_abs_diff_eq, ndarray::array, ndarray_accel::prelude::*};
    /// assert_abs_diff_eq!(array![[3.0], [4.0]].polar_factor()?.hermitian()?, array![[5.0]], epsilon = 1e-14);
    /// # Ok::<(), ndarray_accel::Error>(())
    /// ```
    pub fn hermitian(&self) -> Result<Like<X>> {
        self.parts.hermitian()
    }

    /// `U` and `H`.
    ///
    /// ```
    /// # use {ndarray::array, ndarray_accel::prelude::*};
    /// assert_eq!(array![[-2.0]].polar_factor()?.into_parts()?, (array![[-1.0]], array![[2.0]]));
    /// # Ok::<(), ndarray_accel::Error>(())
    /// ```
    pub fn into_parts(self) -> Result<(Like<X>, Like<X>)> {
        Ok((self.unitary()?, self.hermitian()?))
    }

    /// The matrices of a batch that have failed. All their results are NaN.
    ///
    /// ```
    /// # use {ndarray::array, ndarray_accel::prelude::*};
    /// assert_eq!(array![[[1.0]], [[f64::NAN]]].polar_factor()?.failures()?[0].matrix, 1);
    /// # Ok::<(), ndarray_accel::Error>(())
    /// ```
    pub fn failures(&self) -> Result<&[Failure]> {
        self.parts.values.failures()
    }
}

spectral_factors!(Svd: SvdFactor, PolarFactor);

/// A decomposition with its types erased.
#[derive(Clone)]
pub(crate) struct Svd {
    pub values: Values,
    u: OwnedBuffer,
    v: OwnedBuffer,
}

impl Svd {
    /// The `count` largest triplets of `a`, or all.
    pub fn of(operation: &'static str, a: View, count: Option<usize>, with_vectors: bool) -> Result<Self> {
        let [m, n] = last_two_axes(operation, &a)?;
        let count = count.unwrap_or(m.min(n));
        require!(
            count <= m.min(n),
            InvalidArgument,
            operation,
            "{count} singular values are asked of a {m}×{n} matrix"
        );
        let plan = Plan { operation, form: if m <= n { Op::Trans } else { Op::NoTrans } };
        let backend = choose_backend(operation, [a.location()].into_iter(), || Factoring::Svd.work(&a))?;
        with_cpu_fallback(backend, a.location().is_host(), |backend| {
            let mut copy = plan.copy(backend, a.view())?;
            let (copy, cols) = (copy.view_mut(), if with_vectors { count } else { 0 });
            let mut values = Values::beside(plan, &copy, count, a.location())?;
            let (mut u, mut v) = (
                plan.allocate_beside(&copy, a.dtype(), [m, cols])?,
                plan.allocate_beside(&copy, a.dtype(), [n, cols])?,
            );
            let ([s, unit, status], [left, right]) =
                (values.outputs(), [&mut u, &mut v].map(|side| Output::Overwritten(side.0.view_mut())));
            let (outputs, work) =
                ([Output::Scratch(copy), s, unit, status, left, right], Factoring::Svd.of([m, n]).products);
            run_on_batches(operation, work, outputs, [], |[a, values, unit, status, u, v], []| {
                svd::svd(Report { values, unit, status }, [u, v], a)
            })?;
            Ok(Self { values: values.checked()?, u, v })
        })
    }

    fn shape(&self) -> [usize; 2] {
        [&self.u, &self.v].map(|side| shape_of(&side.0, Op::NoTrans)[0])
    }

    fn count(&self) -> usize {
        shape_of(&self.u.0, Op::NoTrans)[1]
    }

    fn cutoff(&self, operation: &'static str, cutoff: Option<f64>) -> Result<f64> {
        check_cutoff(operation, cutoff)?;
        Ok(cutoff.unwrap_or_else(|| svd::default_cutoff(self.u.0.dtype(), self.shape())))
    }

    /// A number for each matrix, which `fill` makes of its values.
    fn each<D: MatrixDim, A: Element>(
        &self,
        operation: &'static str,
        fill: impl Fn(MatMut, MatRef) -> Result<()> + Sync,
    ) -> Result<D::Each<A>> {
        let values = self.values.columns();
        let numbers = host_values(operation, batch_shape(&values), |numbers| {
            run_on_batches(operation, 0.0, [numbers], [values.view()], |[number], [values]| {
                fill(number, values)
            })
        })?;
        Ok(D::each(batch_shape(&values), numbers))
    }

    fn make<T: Build>(
        &self,
        operation: &'static str,
        shape: [usize; 2],
        fill: &(dyn Fn(MatMut, [MatRef; 4]) -> Result<()> + Sync),
    ) -> Result<T> {
        self.values.make(
            operation,
            shape,
            [self.u.0.view(), self.values.columns(), self.values.units(), self.v.0.view()],
            fill,
        )
    }

    fn vh<T: Build>(&self) -> Result<T> {
        self.make("vh", [self.count(), self.shape()[1]], &|mut vh, [.., v]| vh.assign(Mask::ALL, v.adjoint()))
    }

    fn completed<T: Build>(&self, operation: &'static str, side: &OwnedBuffer, op: Op) -> Result<T> {
        let [order, _] = shape_of(&side.0, Op::NoTrans);
        self.values.make(operation, [order; 2], [side.0.view()], |square, [vectors]| {
            svd::complete(square.op(op), vectors)
        })
    }

    fn pseudo_inverse<T: Build>(&self, cutoff: Option<f64>) -> Result<T> {
        let ([m, n], cutoff) = (self.shape(), self.cutoff("pseudo_inverse", cutoff)?);
        self.make("pseudo_inverse", [n, m], &|inverse, parts| svd::pseudo_inverse(inverse, parts, cutoff))
    }

    fn low_rank<T: Build>(&self, rank: usize) -> Result<T> {
        require!(
            rank <= self.count(),
            InvalidArgument,
            "low_rank",
            "the rank is {rank}, but there are {} values",
            self.count()
        );
        self.make("low_rank", self.shape(), &|mut nearest, [u, values, unit, v]| {
            compose(
                nearest.view_mut(),
                u.col_range(..rank),
                Some(values.row_range(..rank)),
                v.col_range(..rank),
            )?;
            apply_unit(nearest, unit, 1)
        })
    }

    fn unitary<T: Build>(&self) -> Result<T> {
        self.make("unitary", self.shape(), &|unitary, [u, .., v]| compose(unitary, u, None, v))
    }

    fn hermitian<T: Build>(&self) -> Result<T> {
        self.make("hermitian", [self.shape()[1]; 2], &|mut hermitian, [_, values, unit, v]| {
            recompose(hermitian.view_mut(), v, values)?;
            // A matrix without rows has no unit.
            if unit.is_empty() { Ok(()) } else { apply_unit(hermitian, unit, 1) }
        })
    }

    fn copy_on(&self, backend: &'static dyn Backend) -> Result<Self> {
        Ok(Self {
            values: self.values.copy_on(backend)?,
            u: self.u.copy_on(backend)?,
            v: self.v.copy_on(backend)?,
        })
    }
}
