//! `Pᵀ A P = L Lᴴ` for a semidefinite matrix, with the largest remaining diagonal entry as each pivot.

use super::{eliminate, panels, unpermute};
use crate::backend::fused::Term;
use crate::backend::{
    HermitianPanel, Mask, MatMut, MatRef, ONE, PivotRule, Status, Symmetry, Workspace, ZERO,
};
use crate::formula::{Reduction, Value};
use crate::linalg::blas::{gemm, hermitian, product, scale, trsm};
use crate::linalg::condition::reciprocal_conditions;
use crate::linalg::determinant::{Determinant, reduce_diagonal};
use crate::linalg::entrywise::Arg::{Col, Of, Scalar};
use crate::linalg::entrywise::{
    fill_with_noise, gather_rows, holds_nowhere, map, mapped, reduce_into, reduced_to, total, update,
};
use crate::linalg::solve::{Condition, Solve};
use crate::linalg::spectrum::{fails_if, has_failed, or_nan};
use crate::linalg::svd::default_cutoff;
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
    // An indefinite remainder can have a diagonal of zeros. So a factor that claims to be exact is also tried on a vector.
    let is_exact = least < width && cutoff <= default_cutoff(l.dtype(), [n, n]);
    let misses = is_exact.then(|| misses(l.view(), order.view(), a)).transpose()?;
    let args = [
        Of(diagonal.view()),
        Of(squares.view()),
        Of(largest.view()),
        Of(rank.view()),
        Scalar(l.dtype().epsilon().sqrt().max(cutoff)),
        misses.as_ref().map_or(Scalar(0.0), |misses| Of(misses.view())),
        Scalar(width as f64),
    ];
    reduce_into(
        status.view_mut(),
        Reduction::Min,
        args,
        |[entry, squares, largest, rank, tolerance, miss, width]| {
            let miss = rank.widened().re.lt(width.re).select(miss.re, 0.0);
            let rest = (entry.widened().re - squares.re).min(-miss);
            let is_finite = Value::from(rest).is_finite().re;
            (is_finite & rest.lt(-largest.re * tolerance.re))
                .select(rank.re, fails_if(is_finite.eq(0.0), Status::NOT_FINITE).re)
                .into()
        },
    )?;
    if holds_nowhere([Of(status.view())], |[status]| has_failed(status))? {
        return Ok(());
    }
    update(l, [Of(status.view())], |entry, [status]| or_nan(entry, status))
}

/// The moduli of `(Pᵀ A P − L Lᴴ) z` for a random `z`, scaled to be below the largest entry of that matrix, as f64.
fn misses(l: MatRef, order: MatRef, a: MatRef) -> Result<Workspace> {
    let n = l.rows();
    let column = || l.column_major_workspace(n, 1);
    let [mut z, mut y, mut permuted_z, mut permuted_y] = [column()?, column()?, column()?, column()?];
    fill_with_noise(z.view_mut())?;
    // No product of `z` with a row of `A` can then overflow.
    scale(z.view_mut(), Mask::ALL, ONE / (8 * n) as f64)?;
    hermitian::multiply(y.view_mut(), ONE, (Symmetry::Hermitian, a), z.view(), ZERO)?;
    gather_rows(permuted_z.view_mut(), z.view(), order)?;
    gather_rows(permuted_y.view_mut(), y.view(), order)?;
    gemm(permuted_y.view_mut(), -ONE, l, product(l.adjoint(), permuted_z.view())?.view(), ONE)?;
    let args = [Of(permuted_y.view()), Scalar(l.dtype().least_normal()), Scalar((n as f64).sqrt())];
    mapped(args, |[miss, underflow, root]| ((miss.modulus() - underflow.re).max(0.0) * root.re).into())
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

    /// Zero for each member, or NaN for one that has failed. It is the last pivot of a factor that has too few columns.
    fn missing_pivots(self) -> Result<Workspace> {
        let mut pivots = self.l.column_major_workspace(1, 1)?;
        reduce_into(pivots.view_mut(), Reduction::Sum, [Of(self.l.diagonal())], |[pivot]| {
            pivot * pivot.constant(0.0)
        })
        .map(|()| pivots)
    }
}

impl Determinant for PivotedCholeskyFactors<'_> {
    fn reduce_pivots(self, results: MatMut, reduction: Reduction, f: fn(Value) -> Value) -> Result<()> {
        let missing = (self.l.cols() < self.l.rows()).then(|| self.missing_pivots()).transpose()?;
        reduce_diagonal(
            results,
            reduction,
            f,
            missing.as_ref().map_or(self.l.diagonal(), Workspace::view),
            None,
        )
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
            true => map(values, [Of(self.missing_pivots()?.view())], |[pivot]| pivot.modulus().into()),
            false => reciprocal_conditions(values, &[self.l.lower(), self.l.lower().adjoint()]),
        }
    }
}
