//! The factor object of a QR with column pivoting.

use std::marker::PhantomData;

use smallvec::smallvec;

use super::factorization::{Factorization, Storage};
use super::methods::methods;
use super::parts::{FROM_PARTS, checked_permutation, checked_t, tau_of, vectors_of};
use super::{Each, Factored, Like, Plan, Solutions, Vectors};
use crate::backend::{MatMut, MatRef, View};
use crate::dispatch::each_mut;
use crate::dispatch::shapes::{check_cutoff, last_two_axes};
use crate::linalg::cost::{Cost, Sizer};
use crate::linalg::pivoted::qr::{self, PivotedQrFactors};
use crate::linalg::qr::{Elimination, QrFactors, t_shape};
use crate::linalg::solve::Unitary;
use crate::linalg::spectrum::flag_not_finite;
use crate::linalg::svd::default_cutoff;
use crate::tuning::auto::COLUMN_SECONDS;
use crate::types::element::HasDType;
use crate::{MatrixDim, Number, Op, Operand, Result};

/// `A P = Q R`, from [`pivoted_qr_factor`](crate::FactorExt::pivoted_qr_factor). The moduli of `R`'s diagonal descend.
#[derive(Clone)]
pub struct PivotedQrFactor<X> {
    pub(super) stored: Factored<PivotedQr>,
    pub(super) array: PhantomData<fn() -> X>,
}

impl<X: Operand<Elem: Number, Dim: MatrixDim>> PivotedQrFactor<X> {
    pub(crate) fn new(stored: Factored<PivotedQr>) -> Result<Self> {
        stored.view().check()?;
        Ok(Self { stored, array: PhantomData })
    }

    methods!(permutation, rcond_array, failures);

    /// The number of pivots that are above `cutoff` times the first. `None` stands for `(16 + min(m, n)) ε`.
    ///
    /// # Errors
    /// [`InvalidArgument`](crate::Error::InvalidArgument) unless `0 ≤ cutoff < 1`.
    ///
    /// ```
    /// # use {ndarray::array, ndarray_accel::prelude::*};
    /// let f = array![[1.0, 4.0, 7.0], [2.0, 5.0, 8.0], [3.0, 6.0, 9.0]].pivoted_qr_factor()?;
    /// assert_eq!((f.rank(None)?, f.permutation()?), (2, array![2, 0, 1]));
    /// # Ok::<(), ndarray_accel::Error>(())
    /// ```
    pub fn rank(&self, cutoff: Option<f64>) -> Result<Each<X, usize>> {
        check_cutoff("rank", cutoff)?;
        let factor = self.stored.view();
        let cutoff = cutoff.unwrap_or(default_cutoff(factor.matrices.dtype(), factor.shape()));
        factor.each::<X::Dim, _>("rank", &|factors, counts| factors.ranks(counts, cutoff))
    }

    /// The first `min(m, n)` columns of `Q`. As many of them as the [`rank`](Self::rank) span the range of `A`.
    pub fn thin_q(&self) -> Result<Like<X>> {
        let factor = self.stored.view();
        let [m, n] = factor.shape();
        factor.make("thin_q", [m, m.min(n)], &|factors, q| factors.plain.form_q(q))
    }

    /// All of `Q`. Its columns past the [`rank`](Self::rank) span the null space of `Aᴴ`.
    pub fn full_q(&self) -> Result<Like<X>> {
        let factor = self.stored.view();
        factor.make("full_q", [factor.shape()[0]; 2], &|factors, q| factors.plain.form_q(q))
    }

    /// `R`, which has `min(m, n)` rows.
    pub fn r(&self) -> Result<Like<X>> {
        self.stored.view().upper("r")
    }

    /// An `x` that minimizes `‖A x − b‖`. The last columns of `A P` get zeros if they depend on the others to within rounding, so it is a
    /// basic solution. [`lstsq`](crate::SolveExt::lstsq) gives the shortest.
    ///
    /// # Errors
    /// [`Shape`](crate::Error::Shape) if `A` is wider than tall, or `b` does not fit.
    ///
    /// ```
    /// # use {approx::assert_abs_diff_eq, ndarray::array, ndarray_accel::prelude::*};
    /// let x = array![[1.0, 2.0], [1.0, 2.0]].pivoted_qr_factor()?.solve(&array![4.0, 4.0])?;
    /// assert_abs_diff_eq!(x, array![0.0, 2.0], epsilon = 1e-14);
    /// # Ok::<(), ndarray_accel::Error>(())
    /// ```
    pub fn solve<B: Operand<Elem = X::Elem> + ?Sized>(&self, b: &B) -> Result<Solutions<X, B>> {
        self.stored.view().solve("solve", Op::NoTrans, b.erased())
    }

    /// An estimate of `1 / (‖R‖₁ ‖R⁻¹‖₁)`.
    ///
    /// # Errors
    /// [`Shape`](crate::Error::Shape) if `A` is wider than tall.
    pub fn rcond(&self) -> Result<Each<X, f64>> {
        self.stored.view().rcond::<X::Dim>()
    }

    /// The parts of a [`QrFactor`](crate::HouseholderFactor::into_parts), and the [`permutation`](Self::permutation), as from LAPACK's `geqp3`.
    ///
    /// ```
    /// # use {ndarray::array, ndarray_accel::prelude::*};
    /// let (qr, tau, permutation) = array![[1.0, 2.0], [1.0, 2.0]].pivoted_qr_factor()?.into_parts()?;
    /// assert_eq!(PivotedQrFactor::from_parts(qr, &tau, &permutation)?.rank(None)?, 1);
    /// # Ok::<(), ndarray_accel::Error>(())
    /// ```
    #[expect(clippy::type_complexity, reason = "it is three arrays")]
    pub fn into_parts(self) -> Result<(Like<X>, Vectors<X, X::Elem>, Vectors<X, usize>)> {
        let factor = self.stored.view();
        let tau = tau_of(Elimination::Flat, factor.others[1].0.view())?;
        Ok((factor.first_array("into_parts")?, vectors_of(tau.0.view())?, self.permutation()?))
    }

    /// The factor that has these [parts](Self::into_parts). It is a copy, which lives where `qr` does.
    ///
    /// # Errors
    /// As for a [`QrFactor`](crate::HouseholderFactor::from_parts), and [`InvalidArgument`](crate::Error::InvalidArgument) unless the last is a
    /// permutation.
    pub fn from_parts(
        qr: X,
        tau: &(impl Operand<Elem = X::Elem> + ?Sized),
        permutation: &(impl Operand<Elem = usize> + ?Sized),
    ) -> Result<Self> {
        Self::new(of_parts(qr.erased().into_device(), tau.erased(), permutation.erased())?)
    }
}

fn of_parts(qr: View, tau: View, permutation: View) -> Result<Factored<PivotedQr>> {
    let (plan, [_, n]) = (Plan::new(FROM_PARTS, PivotedQr), last_two_axes(FROM_PARTS, &qr)?);
    let mut factored = plan.allocate(plan.copy(qr.backend(), qr.view())?)?;
    let [own, order, t, status] = &mut factored.arrays[..] else {
        unreachable!("the factor has these arrays")
    };
    (*order, *t) = (
        checked_permutation(&qr, n, permutation)?,
        checked_t(Op::NoTrans, own.0.view(), tau)?.swap_remove(0),
    );
    flag_not_finite(status.0.view_mut().into_matrix(), own.0.as_matrix()).map(|()| factored)
}

/// The factorization of an input.
#[derive(Clone, Copy)]
pub(crate) struct PivotedQr;

impl PivotedQr {
    pub fn of(operation: &'static str, a: View) -> Result<Factored<Self>> {
        let (plan, shape) = (Plan::new(operation, Self), last_two_axes(operation, &a)?);
        plan.with_backend(&[a.view()], |backend| plan.factor_inputs(backend, shape, &[a.view()]))
    }
}

impl Factorization for PivotedQr {
    type Factors<'a> = PivotedQrFactors<'a>;

    const NEEDS_SQUARE: bool = false;
    const WRITES_STATUSES: bool = true;

    fn cost(self, _: Sizer, shape: [usize; 2]) -> Cost {
        Cost::factoring(shape, 1.5, COLUMN_SECONDS[3])
    }

    fn storage(self, sizer: Sizer, [m, n]: [usize; 2]) -> Storage {
        smallvec![
            (usize::DTYPE, [n, 1]),
            (sizer.dtype, t_shape([m, n], sizer.tiling(m.min(n)))),
            (usize::DTYPE, [m.min(n).min(1), 1])
        ]
    }

    fn factor(self, mut a: MatMut, storage: &mut [MatMut], given: &[MatRef]) -> Result<()> {
        let [order, t, status] = each_mut(storage);
        qr::factor(a.view_mut(), t, order, given[0], None)?;
        flag_not_finite(status, a.view())
    }

    fn factors<'a>(self, arrays: &[MatRef<'a>]) -> PivotedQrFactors<'a> {
        PivotedQrFactors {
            plain: QrFactors { qr: arrays[0], t: arrays[2], elimination: Elimination::Flat },
            order: arrays[1],
        }
    }
}
