//! `Pᵀ A P = L Lᴴ` for a semidefinite matrix, with the largest remaining diagonal entry as each pivot.

use super::{eliminate, panels, unpermute};
use crate::backend::fused::Term;
use crate::backend::{HermitianPanel, Mask, MatMut, MatRef, ONE, PivotRule, Status, ZERO};
use crate::formula::{Reduction, Value};
use crate::linalg::blas::{scale, trsm};
use crate::linalg::condition::reciprocal_conditions;
use crate::linalg::entrywise::Arg::{Col, Of, Scalar};
use crate::linalg::entrywise::{gather_rows, holds_nowhere, map, reduce_into, reduced_to, total, update};
use crate::linalg::reduce::ln_determinants;
use crate::linalg::solve::{Condition, Solve};
use crate::linalg::spectrum::{fails_if, has_failed, or_nan};
use crate::types::element::HasDType;
use crate::{Op, Result};

/// The panels between two looks at whether all members have stopped. A look waits for the device.
const PANELS_PER_LOOK: usize = 4;

/// Whether `width` columns of a matrix of this `order` are found by one panel that only reads it. That takes `order · width²` operations,
/// and no copy. A wider factor is worth a copy, which blocked updates overwrite.
pub(crate) fn is_one_panel(order: usize, width: usize, widest: usize) -> bool {
    width <= HermitianPanel::WIDTH + 1 || width <= widest.min(order / 8)
}

/// Writes the columns of `l` from the lower triangle of `a`, until no pivot is above `cutoff` times the first. The others are zero.
pub(crate) fn factor(
    mut l: MatMut,
    mut order: MatMut,
    mut status: MatMut,
    a: MatRef,
    cutoff: f64,
) -> Result<()> {
    let ((n, width), mut rank) = (l.shape(), l.index_workspace(1)?);
    let largest =
        reduced_to((1, 1), Reduction::Max, [Of(a.diagonal())], |[entry]| entry.widened().re.max(0.0).into())?;
    let mut criteria = l.workspace_of(f64::DTYPE, n, 3)?;
    map(criteria.view_mut(), [Col, Of(largest.view()), Scalar(cutoff)], |[j, largest, cutoff]| {
        j.re.eq(1.0).select(largest.re * cutoff.re, j.re.eq(0.0).select(1.0.like(j.re), 0.0)).into()
    })?;
    if is_one_panel(n, width, l.backend().widest_hermitian_panel()) {
        let (mut none, rule) = (
            l.column_major_workspace(n, 0)?,
            PivotRule::Diagonal { criteria: criteria.view(), rank: rank.view_mut() },
        );
        let (update, order) = (none.view_mut().split_cols(0).into(), order.view_mut());
        l.backend().hermitian_panel(HermitianPanel {
            source: Some(a),
            l: l.view_mut(),
            columns: 0..width,
            order,
            update,
            rule,
        })?;
    } else {
        let mut copy = l.column_major_workspace(n, if width < n { n } else { 0 })?;
        let mut work = if width < n { copy.view_mut() } else { l.view_mut() };
        work.assign(Mask::LOWER, a)?;
        factor_in_place(work, width, order.view_mut(), rank.view_mut(), criteria.view())?;
        if width < n {
            l.assign(Mask::LOWER, copy.view().col_range(..width))?;
        }
    }
    scale(l.view_mut(), Mask::STRICTLY_UPPER, ZERO)?;
    let least = total::<usize, 1>(Reduction::Min, [Of(rank.view())], |[rank]| rank)?.min(width);
    update(
        l.view_mut().col_range(least..),
        [Col, Scalar(least as f64), Of(rank.view())],
        |entry, [j, least, rank]| {
            Value::from((j.re + least.re).lt(rank.widened().re)).select(entry, entry.constant(0.0))
        },
    )?;

    // What remains of the diagonal shows an entry that is not finite, and is negative beyond rounding if the matrix is indefinite.
    let (mut diagonal, squares) = (
        l.column_major_workspace(n, 1)?,
        reduced_to((n, 1), Reduction::Sum, [Of(l.view())], |[entry]| entry.widened().norm_sqr())?,
    );
    gather_rows(diagonal.view_mut(), a.diagonal(), order.view())?;
    let args = [
        Of(diagonal.view()),
        Of(squares.view()),
        Of(largest.view()),
        Of(rank.view()),
        Scalar(l.dtype().epsilon().sqrt().max(cutoff)),
    ];
    reduce_into(status.view_mut(), Reduction::Min, args, |[entry, squares, largest, rank, tolerance]| {
        let rest = entry.widened().re - squares.re;
        let is_finite = Value::from(rest).is_finite().re;
        (is_finite & rest.lt(-largest.re * tolerance.re))
            .select(rank.re, fails_if(is_finite.eq(0.0), Status::NOT_FINITE).re)
            .into()
    })?;
    if holds_nowhere([Of(status.view())], |[status]| has_failed(status))? {
        return Ok(());
    }
    update(l, [Of(status.view())], |entry, [status]| or_nan(entry, status))
}

/// Takes up to `most` pivots of the Hermitian matrix in the lower triangle of `a`, by the [`Diagonal`](PivotRule::Diagonal) rule.
pub(super) fn factor_in_place(
    mut a: MatMut,
    most: usize,
    mut order: MatMut,
    mut rank: MatMut,
    criteria: MatRef,
) -> Result<()> {
    for (index, columns) in panels(&a, most).enumerate() {
        if index % PANELS_PER_LOOK == 1
            && total::<usize, 1>(Reduction::Max, [Of(rank.view())], |[rank]| rank)? < columns.start
        {
            break;
        }
        let (is_last, rule) = (columns.end == most, PivotRule::Diagonal { criteria, rank: rank.view_mut() });
        eliminate(a.view_mut(), columns, is_last, order.view_mut(), rule)?;
    }
    Ok(())
}

#[derive(Clone, Copy)]
pub(crate) struct PivotedCholeskyFactors<'a> {
    /// Lower trapezoidal, with zeros past the rank.
    pub l: MatRef<'a>,
    /// The row of `A` that each row of `L` is.
    pub order: MatRef<'a>,
}

impl PivotedCholeskyFactors<'_> {
    /// Writes the number of pivots of each member. One that has failed has none.
    pub fn ranks(self, counts: MatMut) -> Result<()> {
        reduce_into(counts, Reduction::Count, [Of(self.l.diagonal())], |[pivot]| pivot.re.gt(0.0).into())
    }

    /// Writes this `value` for each member, or NaN for one that has failed. It is the answer for a factor that has too few columns.
    fn fill_singular(self, results: MatMut, value: f64) -> Result<()> {
        let sum =
            reduced_to((1, 1), Reduction::Sum, [Of(self.l.diagonal())], |[pivot]| pivot.max_part().into())?;
        map(results, [Of(sum.view()), Scalar(value)], |[sum, value]| sum.is_nan().select(sum, value))
    }

    pub fn ln_determinants(self, logs: MatMut) -> Result<()> {
        match self.l.cols() < self.l.rows() {
            true => self.fill_singular(logs, f64::NEG_INFINITY),
            false => ln_determinants(logs, self.l, 2.0),
        }
    }
}

impl Solve for PivotedCholeskyFactors<'_> {
    fn solve(self, x: MatMut, _: Op, b: MatRef) -> Result<()> {
        if self.l.cols() < self.l.rows() {
            return x.fill_with_nan();
        }
        let mut y = x.workspace(x.rows(), x.cols())?;
        gather_rows(y.view_mut(), b, self.order)?;
        trsm(y.view_mut(), ONE, self.l.lower())?;
        trsm(y.view_mut(), ONE, self.l.lower().adjoint())?;
        unpermute(x, y.view(), self.order)
    }
}

impl Condition for PivotedCholeskyFactors<'_> {
    fn reciprocal_conditions(self, values: MatMut) -> Result<()> {
        match self.l.cols() < self.l.rows() {
            true => self.fill_singular(values, 0.0),
            false => reciprocal_conditions(values, &[self.l.lower(), self.l.lower().adjoint()]),
        }
    }
}
