//! Solving with an LU factorization.

use super::laswp;
use crate::backend::{MatMut, MatRef, ONE, RowSwaps, Sweeps, Triangular, ZERO};
use crate::formula::{Reduction, Value};
use crate::linalg::blas::{gemm, set_identity, trsm};
use crate::linalg::condition::reciprocal_conditions;
use crate::linalg::determinant::{Determinant, reduce_diagonal};
use crate::linalg::halve;
use crate::linalg::solve::{Condition, Invert, Solve, sweep};
use crate::tuning::algo::DENSE_IDENTITY_ORDER;
use crate::{Op, Result};

/// `P A = L U`, as `getrf` leaves it. Solving requires a square `A`.
#[derive(Clone, Copy)]
pub(crate) struct LuFactors<'a> {
    pub lu: MatRef<'a>,
    pub pivots: MatRef<'a>,
}

impl<'a> LuFactors<'a> {
    pub fn triangles(self) -> [Triangular<'a>; 2] {
        [self.lu.unit_lower(), self.lu.upper()]
    }

    fn sweeps(self, op: Op) -> Sweeps<'a> {
        let ([l, u], swaps) =
            (self.triangles().map(|triangle| triangle.op(op)), RowSwaps::new(self.pivots, 0));
        match op {
            Op::NoTrans => Sweeps { lower: l, upper: u, swaps: Some(swaps) },
            _ => Sweeps { lower: u, upper: l, swaps: Some(swaps.undone()) },
        }
    }
}

impl Solve for LuFactors<'_> {
    fn solve(self, x: MatMut, op: Op, b: MatRef) -> Result<()> {
        sweep(x, self.sweeps(op), Some(b))
    }
}

impl Invert for LuFactors<'_> {
    /// `U⁻¹ L⁻¹ P`. With the exchanges last, the solve with `L` can skip the zeros of the identity.
    fn invert(self, mut inverse: MatMut) -> Result<()> {
        let sweeps = self.sweeps(Op::NoTrans);
        if inverse.rows() <= DENSE_IDENTITY_ORDER {
            return sweep(inverse, sweeps, None);
        }
        set_identity(inverse.view_mut())?;
        solve_for_identity(inverse.view_mut(), sweeps.lower)?;
        trsm(inverse.view_mut(), ONE, sweeps.upper)?;
        laswp(inverse.t(), RowSwaps::new(self.pivots, 0).undone())
    }
}

/// `x ← l⁻¹ x`, where `x` is the identity.
fn solve_for_identity(x: MatMut, l: Triangular) -> Result<()> {
    if l.order() <= DENSE_IDENTITY_ORDER {
        return trsm(x, ONE, l);
    }
    let at = halve(l.order(), DENSE_IDENTITY_ORDER);
    let ([mut x11, _, mut x21, x22], [l11, _, l21, l22]) = (x.quarters(at), l.matrix.quarters(at));
    solve_for_identity(x11.view_mut(), Triangular { matrix: l11, ..l })?;
    gemm(x21.view_mut(), -ONE, l21, x11.view(), ZERO)?;
    trsm(x21, ONE, Triangular { matrix: l22, ..l })?;
    solve_for_identity(x22, Triangular { matrix: l22, ..l })
}

impl Determinant for LuFactors<'_> {
    fn reduce_pivots(self, results: MatMut, reduction: Reduction, f: fn(Value) -> Value) -> Result<()> {
        reduce_diagonal(results, reduction, f, self.lu.diagonal(), Some(self.pivots))
    }
}

impl Condition for LuFactors<'_> {
    /// The condition of `A` is that of `L U`, since exchanging rows changes neither `‖A‖₁` nor `‖A⁻¹‖₁`.
    fn reciprocal_conditions(self, values: MatMut) -> Result<()> {
        reciprocal_conditions(values, &self.triangles())
    }
}
