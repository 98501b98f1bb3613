//! Solving with a QR factorization.

use super::factor::form_q;
use super::headroom::{Depth, Headroom};
use super::reflector::Householder;
use super::{apply_q, apply_q_cost, tree};
use crate::backend::{Mask, MatMut, MatRef, ONE, Triangular, ZERO};
use crate::linalg::blas::{scale, set_identity, trsm};
use crate::linalg::condition::reciprocal_conditions;
use crate::linalg::cost::{Cost, Sizer};
use crate::linalg::solve::{Condition, Solve, Unitary};
use crate::{Op, Result};

/// The order in which reflectors clear the entries under the diagonal.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Elimination {
    /// Whole columns, as `geqrt` does.
    Flat,
    /// By a tree of tiles of this side.
    Tree(usize),
}

/// `A = Q R`. Solving requires that `A` is no wider than tall.
#[derive(Clone, Copy)]
pub(crate) struct QrFactors<'a> {
    /// `R`, with the vectors under it.
    pub qr: MatRef<'a>,
    pub t: MatRef<'a>,
    pub elimination: Elimination,
}

impl<'a> QrFactors<'a> {
    pub fn r(self) -> Triangular<'a> {
        self.qr.row_range(..self.qr.cols()).upper()
    }
}

impl Unitary for QrFactors<'_> {
    fn apply_q(self, c: MatMut, op: Op) -> Result<()> {
        match self.elimination {
            Elimination::Flat => apply_q(None, c, op, Householder::forward(self.qr), self.t),
            Elimination::Tree(tile) => tree::apply(c, op, self.qr, self.t, tile),
        }
    }

    fn form_q(self, mut q: MatMut) -> Result<()> {
        match self.elimination {
            Elimination::Flat => form_q(q, Householder::forward(self.qr), self.t),
            Elimination::Tree(_) => set_identity(q.view_mut()).and_then(|()| self.apply_q(q, Op::NoTrans)),
        }
    }

    fn apply_q_cost(self, sizer: Sizer, cols: usize) -> Cost {
        let ib = if let Elimination::Tree(tile) = self.elimination { tile } else { self.t.rows() };
        apply_q_cost(sizer, self.qr.rows(), [ib, self.t.cols()], cols)
    }
}

impl Solve for QrFactors<'_> {
    fn solve(self, mut x: MatMut, op: Op, b: MatRef) -> Result<()> {
        if b.is_empty() {
            return scale(x, Mask::ALL, ZERO);
        }
        if op == Op::NoTrans {
            let (mut rotated, headroom) = (b.zero_filled(Mask::ALL, &self.qr)?, Headroom::of(b, Depth::ALL)?);
            headroom.shrink(rotated.view_mut(), Depth::ALL)?;
            self.apply_q(rotated.view_mut(), Op::ConjTrans)?;
            x.assign(Mask::ALL, rotated.view().row_range(..x.rows()))?;
            trsm(x.view_mut(), ONE, self.r())?;
            return headroom.restore(x, Depth::ALL);
        }
        let (mut top, bottom) = x.view_mut().split_rows(b.rows());
        top.assign(Mask::ALL, b)?;
        scale(bottom, Mask::ALL, ZERO)?;
        trsm(top.view_mut(), ONE, self.r().adjoint())?;
        let headroom = Headroom::of(top.view(), Depth::ALL)?;
        headroom.shrink(top, Depth::ALL)?;
        self.apply_q(x.view_mut(), Op::NoTrans)?;
        headroom.restore(x, Depth::ALL)
    }
}

impl Condition for QrFactors<'_> {
    /// The condition of `A` is estimated as that of `R`.
    fn reciprocal_conditions(self, values: MatMut) -> Result<()> {
        reciprocal_conditions(values, &[self.r()])
    }
}
