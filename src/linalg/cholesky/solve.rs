//! Solving with a Cholesky factor.

use super::inverse::{lauum, trtri};
use crate::backend::{Mask, MatMut, MatRef, Sweeps, Triangular};
use crate::formula::Value;
use crate::linalg::blas::hermitian::expand_in_place;
use crate::linalg::condition::reciprocal_conditions;
use crate::linalg::entrywise::Arg::{Col, Of, Row};
use crate::linalg::entrywise::map;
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

    /// Writes `L`, with zeros above its diagonal. What is left of a failed matrix could pass for a factor, so all of
    /// that becomes NaN.
    pub fn extract(self, l: MatMut) -> Result<()> {
        let order = self.l.rows();
        let last_pivots = self.l.block(order - 1.., order - 1..);
        map(l, [Of(self.l), Of(last_pivots), Row, Col], |[entry, last, i, j]| {
            Value::from(i.re.lt(j.re)).select(entry.constant(0.0), last.is_nan().select(last, entry))
        })
    }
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

impl Condition for CholeskyFactors<'_> {
    fn reciprocal_conditions(self, values: MatMut) -> Result<()> {
        reciprocal_conditions(values, &self.triangles())
    }
}
