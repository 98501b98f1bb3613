//! Solving with a QR factorization.

use super::reflector::Householder;
use super::{apply_q, tree};
use crate::backend::{Mask, MatMut, MatRef, ONE, Triangular, ZERO};
use crate::linalg::blas::{scale, trsm};
use crate::linalg::condition::reciprocal_conditions;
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

/// `A = Q R`. Only one that is no wider than tall can solve.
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
}

impl Solve for QrFactors<'_> {
    fn solve(self, mut x: MatMut, op: Op, b: MatRef) -> Result<()> {
        if op == Op::NoTrans {
            let mut rotated = b.zero_filled(Mask::ALL, &self.qr)?;
            self.apply_q(rotated.view_mut(), Op::ConjTrans)?;
            x.assign(Mask::ALL, rotated.view().row_range(..x.rows()))?;
            return trsm(x, ONE, self.r());
        }
        let (mut top, bottom) = x.view_mut().split_rows(b.rows());
        top.assign(Mask::ALL, b)?;
        scale(bottom, Mask::ALL, ZERO)?;
        trsm(top, ONE, self.r().adjoint())?;
        self.apply_q(x, Op::NoTrans)
    }
}

impl Condition for QrFactors<'_> {
    /// The condition of `A` is estimated as that of `R`.
    fn reciprocal_conditions(self, values: MatMut) -> Result<()> {
        reciprocal_conditions(values, &[self.r()])
    }
}
