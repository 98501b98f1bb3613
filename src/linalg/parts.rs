//! Factors in LAPACK's storage: checking those that come from elsewhere, and converting between `τ` and `T`.
//!
//! A failed member of a batch is NaN, and must survive export and import. So only the tests of finiteness reject a NaN.

use super::blas::scale;
use super::cholesky::last_pivots;
use super::entrywise::Arg::{Col, Of, Row, Scalar};
use super::entrywise::{holds_nowhere, reduced_to};
use super::pieces;
use super::qr::reflector::Householder;
use crate::Result;
use crate::backend::{Mask, MatMut, MatRef, ZERO};
use crate::formula::{Reduction, Value};

pub(crate) fn is_finite(a: MatRef) -> Result<bool> {
    holds_nowhere([Of(a)], |[entry]| entry.is_finite().re.eq(0.0))
}

/// Whether each lower triangle could be a Cholesky factor. It must be finite, except for an infinite pivot with zeros
/// under it, which an infinite penalty gives. If it `may_have_failed`, a triangle whose last pivot is NaN passes too.
pub(crate) fn is_cholesky_factor(l: MatRef, may_have_failed: bool) -> Result<bool> {
    if l.is_empty() {
        return Ok(true);
    }
    holds_nowhere(
        [Of(l), Of(l.diagonal().t()), Of(last_pivots(l)), Row, Col],
        |[entry, pivot, last, i, j]| {
            let is_pinned = i.re.eq(j.re) & entry.imaginary_part().is_finite().re | entry.max_part().eq(0.0);
            let is_sound = pivot.re.eq(f64::INFINITY).select(is_pinned, entry.is_finite().re);
            let is_excused = if may_have_failed { is_sound | last.real_part().is_nan().re } else { is_sound };
            j.re.lt(i.re + 1.0) & is_excused.eq(0.0)
        },
    )
}

pub(crate) fn has_positive_diagonal(l: MatRef) -> Result<bool> {
    holds_nowhere([Of(l.diagonal())], |[pivot]| {
        pivot.re.lt(0.0) | pivot.re.eq(0.0) | pivot.imaginary_part().modulus().gt(0.0)
    })
}

/// Whether each row is exchanged with itself or with a later one of these `rows`.
pub(crate) fn are_exchanges(pivots: MatRef, rows: usize) -> Result<bool> {
    holds_nowhere([Of(pivots), Row, Scalar(rows as f64)], |[partner, row, rows]| {
        partner.widened().re.lt(row.re) | partner.widened().re.gt(rows.re - 1.0)
    })
}

/// Whether each `I − τ v vᴴ` is unitary: `|τ|² ‖v‖² = 2 Re τ`. The tolerance is loose, as it only has to catch mismatched parts.
pub(crate) fn are_reflectors(qr: MatRef, tau: MatRef) -> Result<bool> {
    if tau.is_empty() {
        return Ok(true);
    }
    let vectors = [Of(qr.col_range(..tau.rows())), Row, Col];
    let below = reduced_to((1, tau.rows()), Reduction::Sum, vectors, |[entry, i, j]| {
        i.re.gt(j.re).select(entry.widened().norm_sqr().re, 0.0).into()
    })?;
    holds_nowhere(
        [Of(tau.t()), Of(below.view()), Scalar(qr.dtype().epsilon().cbrt())],
        |[tau, below, tolerance]| {
            let tau = tau.widened();
            Value::from(tau.norm_sqr().re * (below.re + 1.0) - tau.re * 2.0).modulus().gt(tolerance.re)
        },
    )
}

/// The blocked `T` of the reflectors in `qr`.
pub(crate) fn t_from_tau(mut t: MatMut, qr: MatRef, tau: MatRef) -> Result<()> {
    scale(t.view_mut(), Mask::ALL, ZERO)?;
    pieces(0..t.cols(), t.rows()).try_for_each(|k| {
        let (vectors, _) = Householder::forward(qr).run(k.clone());
        vectors.build_t(t.view_mut().block(..k.len(), k.clone()), tau.row_range(k))
    })
}

/// The diagonals of the blocks of `t`, one after another.
pub(crate) fn tau_from_t(mut tau: MatMut, t: MatRef) -> Result<()> {
    pieces(0..t.cols(), t.rows())
        .try_for_each(|k| tau.view_mut().row_range(k.clone()).assign(Mask::ALL, t.col_range(k).diagonal()))
}
