//! The results of LU by incremental pivoting, and of the reduction to band form.

use ndarray::Ix2;
use smallvec::smallvec;

use super::stored::{Arrays, Factorization};
use super::{Like, Plan, Rhs, Stored};
use crate::backend::{Mask, MatRef, ZERO};
use crate::dispatch::{Factoring, Output, run_on_batches};
use crate::linalg::blas::hermitian::expand_in_place;
use crate::linalg::blas::scale;
use crate::linalg::eigen::band::{self, BandFactors};
use crate::linalg::lu::tiled::{self, TiledLuFactors};
use crate::types::element::HasDType;
use crate::{Number, Op, Operand, OperandMut, Result, Side};

/// An LU by incremental pivoting, from [`incremental_lu_factor`](crate::TiledExt::incremental_lu_factor).
/// It has no single `P A = L U`, and so it only solves.
#[derive(Clone)]
pub struct IncrementalLuFactor<X> {
    pub(crate) stored: Stored<X, TiledLu>,
}

impl<X: Operand<Elem: Number, Dim = Ix2>> IncrementalLuFactor<X> {
    /// Solves `A x = b`, for a vector or a matrix.
    ///
    /// # Errors
    /// [`Singular`](crate::Error::Singular) if a pivot is exactly zero.
    ///
    /// ```
    /// # use {ndarray::array, ndarray_accel::prelude::*};
    /// let f = array![[0.0, 1.0], [2.0, 0.0]].incremental_lu_factor(1)?;
    /// assert_eq!(f.solve(&array![3.0, 4.0])?, array![2.0, 3.0]);
    /// # Ok::<(), ndarray_accel::Error>(())
    /// ```
    pub fn solve<B: Operand<Elem = X::Elem> + ?Sized>(&self, b: &B) -> Result<Like<B>> {
        let factor = self.stored.view();
        Rhs::of_one_matrix("solve", b.erased(), factor.shape()[0])?;
        factor.solve("solve", Op::NoTrans, b.erased())
    }
}

/// `A = Q B Qᴴ`, where `B` is a band matrix, from [`reduce_to_band`](crate::TiledExt::reduce_to_band).
#[derive(Clone)]
pub struct BandReduction<X> {
    pub(crate) stored: Stored<X, ToBand>,
}

impl<X: Operand<Elem: Number, Dim = Ix2>> BandReduction<X> {
    /// `B`, as a full matrix. [`BandExt`](crate::BandExt) can pack it.
    ///
    /// ```
    /// # use {approx::assert_abs_diff_eq, ndarray::array, ndarray_accel::prelude::*};
    /// let a = array![[1.0, 0.0, 0.0], [3.0, 2.0, 0.0], [4.0, 0.0, 2.0]];
    /// assert_abs_diff_eq!(a.reduce_to_band(1)?.band()?, array![[1.0, -5.0, 0.0], [-5.0, 2.0, 0.0], [0.0, 0.0, 2.0]], epsilon = 1e-14);
    /// # Ok::<(), ndarray_accel::Error>(())
    /// ```
    pub fn band(&self) -> Result<Like<X>> {
        let factor = self.stored.view();
        factor.make("band", factor.shape(), |factors, mut band| {
            band.assign(Mask::LOWER.zero_elsewhere(), factors.reduced)?;
            let outside = Mask::STRICTLY_LOWER.shifted(-(factors.t.rows() as isize));
            scale(band.view_mut(), outside, ZERO)?;
            expand_in_place(band)
        })
    }

    /// `C ← op(Q) C`, or `C ← C op(Q)` on the right. It turns eigenvectors of `B` into those of `A`.
    ///
    /// ```
    /// # use {approx::assert_abs_diff_eq, ndarray::array, ndarray_accel::prelude::*};
    /// let a = array![[1.0, 0.0, 0.0], [3.0, 2.0, 0.0], [4.0, 0.0, 2.0]];
    /// let mut x = array![0.0, 0.0, 1.0];
    /// a.reduce_to_band(1)?.apply_q(Side::Left, Op::NoTrans, &mut x)?;
    /// assert_abs_diff_eq!(x, array![0.0, -0.8, 0.6], epsilon = 1e-14);
    /// # Ok::<(), ndarray_accel::Error>(())
    /// ```
    pub fn apply_q(
        &self,
        side: Side,
        op: Op,
        c: &mut (impl OperandMut<Elem = X::Elem> + ?Sized),
    ) -> Result<()> {
        self.stored.view().apply_q(side, op, c.erased_mut())
    }
}

#[derive(Clone, Copy)]
pub(crate) struct TiledLu {
    pub tile: usize,
}

impl Factorization for TiledLu {
    type Factors<'a> = TiledLuFactors<'a>;
    const FACTORING: Factoring = Factoring::Lu;
    const NEEDS_SQUARE: bool = true;

    fn factor(self, plan: Plan, mut a: Output) -> Result<Arrays> {
        let (shape, tile) = (plan.shape(&a), self.tile);
        let [l1, pivots] = tiled::shapes(shape[0], tile);
        let mut l1 = plan.allocate_beside(a.get(), a.get().dtype(), l1)?;
        let mut pivots = plan.allocate_beside(a.get(), usize::DTYPE, pivots)?;
        let outputs =
            [a.part(&[]), Output::Overwritten(l1.0.view_mut()), Output::Overwritten(pivots.0.view_mut())];
        run_on_batches(
            plan.operation,
            Self::FACTORING.of(shape).products,
            outputs,
            [],
            |[a, l1, pivots], []| tiled::factor(a, l1, pivots, tile),
        )?;
        Ok(smallvec![l1, pivots])
    }

    fn factors<'a>(self, lu: MatRef<'a>, arrays: &[MatRef<'a>]) -> TiledLuFactors<'a> {
        TiledLuFactors { lu, l1: arrays[0], pivots: arrays[1], tile: self.tile }
    }
}

#[derive(Clone, Copy)]
pub(crate) struct ToBand {
    pub bandwidth: usize,
}

impl Factorization for ToBand {
    type Factors<'a> = BandFactors<'a>;
    const FACTORING: Factoring = Factoring::Qr;
    const NEEDS_SQUARE: bool = true;

    fn factor(self, plan: Plan, mut a: Output) -> Result<Arrays> {
        let (shape, bandwidth) = (plan.shape(&a), self.bandwidth);
        let mut t =
            plan.allocate_beside(a.get(), a.get().dtype(), [bandwidth, shape[0].saturating_sub(bandwidth)])?;
        let outputs = [a.part(&[]), Output::Overwritten(t.0.view_mut())];
        run_on_batches(plan.operation, Self::FACTORING.of(shape).products, outputs, [], |[mut a, t], []| {
            expand_in_place(a.view_mut())?;
            band::reduce(a, t)
        })?;
        Ok(smallvec![t])
    }

    fn factors<'a>(self, reduced: MatRef<'a>, arrays: &[MatRef<'a>]) -> BandFactors<'a> {
        BandFactors { reduced, t: arrays[0] }
    }
}
