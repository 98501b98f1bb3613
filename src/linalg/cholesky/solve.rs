//! Solving with a Cholesky factor.

use super::inverse::{lauum, trtri};
use crate::backend::{Mask, MatMut, MatRef, Sweeps, Triangular};
use crate::formula::{Reduction, Value};
use crate::linalg::blas::hermitian::expand_in_place;
use crate::linalg::condition::reciprocal_conditions;
use crate::linalg::determinant::{Determinant, reduce_diagonal};
use crate::linalg::entrywise::Arg::{Col, Of, Row};
use crate::linalg::entrywise::{map, update};
use crate::linalg::solve::{Condition, Invert, Solve, sweep};
use crate::{Op, Result, UnitDiag};

/// `A = L Lᴴ`.
#[derive(Clone, Copy)]
pub(crate) struct CholeskyFactors<'a> {
    /// `L`, in the lower triangle.
    pub l: MatRef<'a>,
}

impl<'a> CholeskyFactors<'a> {
    pub fn triangles(self) -> [Triangular<'a>; 2] {
        [self.l.lower(), self.l.lower().adjoint()]
    }

    /// Writes `L` to `l` as [`clear_above`] would leave it: zeros above the diagonal, and otherwise NaN after a failure.
    pub fn extract(self, mut l: MatMut) -> Result<()> {
        // Where the host can see that nothing has failed, a copy is several times faster than the formula.
        if l.backend().is_host_memory()
            && !last_pivots(self.l).to_coefficients()?.iter().any(|pivot| pivot.is_nan())
        {
            return l.assign(Mask::LOWER.zero_elsewhere(), self.l);
        }
        map(l, [Of(self.l), Of(last_pivots(self.l)), Row, Col], |[entry, last, i, j]| {
            entry_of_l(entry, [last, i, j])
        })
    }
}

/// Puts zeros above the diagonal. The remains of a failed factorization could pass for a factor, so its triangle becomes NaN.
pub(crate) fn clear_above(l: MatMut) -> Result<()> {
    if l.is_empty() {
        return Ok(());
    }
    let last = last_pivots(l.view()).to_column_major()?;
    update(l, [Of(last.view()), Row, Col], entry_of_l)
}

pub(crate) fn last_pivots(l: MatRef) -> MatRef {
    l.block(l.rows() - 1.., l.rows() - 1..)
}

fn entry_of_l<'b>(entry: Value<'b>, [last, i, j]: [Value<'b>; 3]) -> Value<'b> {
    Value::from(i.re.lt(j.re)).select(entry.constant(0.0), last.is_nan().select(last, entry))
}

impl Solve for CholeskyFactors<'_> {
    fn solve(self, x: MatMut, op: Op, b: MatRef) -> Result<()> {
        let [lower, upper] = self.triangles().map(|triangle| triangle.conj_if(op == Op::Trans));
        sweep(x, Sweeps { lower, upper, swaps: None }, Some(b))
    }
}

impl Invert for CholeskyFactors<'_> {
    fn invert(self, mut inverse: MatMut) -> Result<()> {
        inverse.assign(Mask::LOWER.zero_elsewhere(), self.l)?;
        trtri(inverse.view_mut(), UnitDiag::No)?;
        lauum(inverse.view_mut())?;
        expand_in_place(inverse)
    }
}

impl Determinant for CholeskyFactors<'_> {
    fn reduce_pivots(self, results: MatMut, reduction: Reduction, f: fn(Value) -> Value) -> Result<()> {
        reduce_diagonal(results, reduction, f, self.l.diagonal(), None)
    }
}

impl Condition for CholeskyFactors<'_> {
    fn reciprocal_conditions(self, values: MatMut) -> Result<()> {
        reciprocal_conditions(values, &self.triangles())
    }
}
