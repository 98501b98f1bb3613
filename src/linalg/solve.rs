//! What the factors of different factorizations have in common.

use super::blas::{set_identity, trsm};
use super::cost::{Cost, Sizer};
use super::lu::laswp;
use crate::backend::{Mask, MatMut, MatRef, ONE, Sweeps};
use crate::{Op, Result};

/// Solves for `x` by applying the `sweeps` to `b`, or to the identity if there is no `b`.
pub(crate) fn sweep(mut x: MatMut, sweeps: Sweeps, b: Option<MatRef>) -> Result<()> {
    if x.is_empty() || x.backend().whole_solve(x.view_mut(), sweeps, b)? {
        return Ok(());
    }
    let in_place = |mut x: MatMut| {
        sweeps.swaps.filter(|swaps| !swaps.undo).map_or(Ok(()), |swaps| laswp(x.view_mut(), swaps))?;
        trsm(x.view_mut(), ONE, sweeps.lower)?;
        trsm(x.view_mut(), ONE, sweeps.upper)?;
        sweeps.swaps.filter(|swaps| swaps.undo).map_or(Ok(()), |swaps| laswp(x, swaps))
    };
    match b {
        Some(b) => x.assign(Mask::ALL, b)?,
        None => set_identity(x.view_mut())?,
    }
    let cols = x.cols();
    x.backend().in_strips(None, x, sweeps.lower.order(), &|_, mut strip| {
        // The rows of a narrow strip lie far apart, and would compete for a few sets of the cache.
        if strip.is_column_major() || 8 * strip.cols() > cols {
            return in_place(strip);
        }
        let mut compact = strip.zero_filled(Mask::ALL, &strip)?;
        in_place(compact.view_mut())?;
        strip.assign(Mask::ALL, compact.view())
    })
}

/// Factors of a matrix `A` that can solve with it.
pub(crate) trait Solve: Copy {
    /// `x ← op(A)⁻¹ b`. For a tall `A` that is the least-squares solution, and for its adjoint the shortest.
    fn solve(self, x: MatMut, op: Op, b: MatRef) -> Result<()>;
}

/// Factors of a square matrix that can invert it.
pub(crate) trait Invert: Copy {
    fn invert(self, inverse: MatMut) -> Result<()>;
}

/// Factors that can estimate `1 / (‖A‖₁ ‖A⁻¹‖₁)`, for each matrix of their batch.
pub(crate) trait Condition: Copy {
    /// Writes one f64 to `values` for each matrix.
    fn reciprocal_conditions(self, values: MatMut) -> Result<()>;
}

/// Factors that hold a unitary `Q` as reflectors.
pub(crate) trait Unitary: Copy {
    /// `c ← op(Q) c`.
    fn apply_q(self, c: MatMut, op: Op) -> Result<()>;

    /// The cost of applying `Q` to this many `cols`.
    fn apply_q_cost(self, sizer: Sizer, cols: usize) -> Cost;

    /// The first columns of `Q`.
    fn form_q(self, mut q: MatMut) -> Result<()> {
        set_identity(q.view_mut())?;
        self.apply_q(q, Op::NoTrans)
    }
}
