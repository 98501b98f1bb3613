//! Finds a dependent column that greedy pivots hide, as they do in Kahan's matrix, and moves it behind the others (Chan, 1987).
//!
//! Let `R₁₁` be the triangle up to the rank. If column `i` were its last, its pivot would be the reciprocal of the length of row `i` of
//! `R₁₁⁻¹`. One solve with a random vector estimates all those lengths.

use super::qr::{count_above, in_rounds, rearrange};
use crate::Result;
use crate::backend::{MatMut, MatRef, ONE};
use crate::formula::{Reduction, Value};
use crate::linalg::blas::trsm;
use crate::linalg::entrywise::Arg::{Col, Of, Row};
use crate::linalg::entrywise::{fill_with_noise, gather_rows, map, mapped, one_if, reduced_to};
use crate::linalg::qr::geqrt_in_range;
use crate::linalg::svd::default_cutoff;

/// A column is hidden if its pivot would be about this many times smaller than the last. For most matrices that factor is below ten.
const HIDDEN_GAIN: f64 = 256.0;
/// The pivots of `n` columns can hide a factor of 2ⁿ⁻¹ at most, so this many are not checked.
const LARGEST_TRUSTED: usize = 8;

/// The place of a hidden column, and the rank that the pivots show.
#[derive(Clone, Copy)]
struct Hidden {
    column: usize,
    rank: usize,
}

/// Mends the pivoted QR of each member of `a` that has hidden columns. Each of those costs another factorization.
pub(super) fn reveal(mut qr: MatMut, mut t: MatMut, mut order: MatMut, a: MatRef) -> Result<()> {
    let hidden = find(qr.view())?.into_iter().enumerate().filter_map(|(k, hidden)| Some((k, hidden?)));
    for (k, hidden) in hidden {
        mend(
            qr.view_mut().member(k),
            t.view_mut().member(k),
            order.view_mut().member(k),
            a.member(k),
            hidden,
        )?;
    }
    Ok(())
}

fn find(qr: MatRef) -> Result<Vec<Option<Hidden>>> {
    let (count, pivots) = (qr.rows().min(qr.cols()), qr.diagonal());
    if count <= LARGEST_TRUSTED {
        return Ok(Vec::new());
    }
    let mut ranks = qr.index_workspace(1)?;
    count_above(
        ranks.view_mut(),
        pivots,
        pivots.row_range(..1),
        default_cutoff(qr.dtype(), qr.shape().into()),
    )?;
    let last =
        reduced_to((1, 1), Reduction::Sum, [Of(pivots), Row, Of(ranks.view())], |[pivot, i, rank]| {
            (i.re + 1.0).eq(rank.widened().re).select(pivot.modulus(), 0.0).into()
        })?;
    // The triangle is divided by its last pivot, and the identity takes the place of what lies past the rank.
    let args = [Of(qr.block(..count, ..count)), Row, Col, Of(ranks.view()), Of(last.view())];
    let triangle = mapped(args, |[entry, i, j, rank, last]| {
        let beyond = one_if(i.re.eq(j.re)).cast(entry.dtype);
        Value::from(j.re.lt(rank.widened().re)).select(entry / last.cast(entry.dtype.part()), beyond)
    })?;
    let mut gains = qr.column_major_workspace(count, 1)?;
    fill_with_noise(gains.view_mut())?;
    trsm(gains.view_mut(), ONE, triangle.view().upper())?;

    // A gain that has overflowed may be NaN.
    let of_gains = |reduction: Reduction| {
        reduced_to((1, 1), reduction, [Of(gains.view())], |[gain]| gain.modulus().into())
    };
    let hides = Vec::from_iter(
        of_gains(Reduction::Max)?
            .to_vec::<f64>()?
            .into_iter()
            .map(|most| most.is_nan() || most > HIDDEN_GAIN),
    );
    if !hides.contains(&true) {
        return Ok(Vec::new());
    }
    let (columns, ranks) = (of_gains(Reduction::ArgMax)?.to_vec::<usize>()?, ranks.to_vec::<usize>()?);
    // A member that is not finite has failed, and no order mends that.
    let are_finite = reduced_to((1, 1), Reduction::Min, [Of(qr)], |[entry]| one_if(entry.is_finite().re))?
        .to_vec::<f64>()?;
    Ok((0..hides.len())
        .map(|k| (hides[k] && are_finite[k] == 1.0).then_some(Hidden { column: columns[k], rank: ranks[k] }))
        .collect())
}

/// Factors one matrix without its hidden columns, and then lets those compete for its last pivots.
fn mend(mut qr: MatMut, mut t: MatMut, mut order: MatMut, a: MatRef, hidden: Hidden) -> Result<()> {
    let ((m, mut kept), mut settled, mut next) = (a.shape(), usize::MAX, Some(hidden));
    while let Some(Hidden { column, rank }) = next {
        let mut picks = a.index_workspace(kept)?;
        picks.set_from_slice(&Vec::from_iter((0..kept).filter(|&other| other != column).chain([column])))?;
        rearrange(order.view_mut().row_range(..kept), picks.view())?;
        (kept, settled) = (kept - 1, settled.min(rank - 1));

        let (mut others, mut picks) = (a.column_major_workspace(m, kept)?, picks.row_range(..kept));
        gather_rows(others.view_mut().t(), a.t(), order.view().row_range(..kept))?;
        map(picks.view_mut(), [Row], |[i]| i)?;
        in_rounds(
            qr.view_mut().col_range(..kept),
            t.view_mut().col_range(..kept.min(m)),
            picks.view_mut(),
            others.view(),
            0,
            None,
        )?;
        rearrange(order.view_mut().row_range(..kept), picks.view())?;
        next = find(qr.view().col_range(..kept))?.pop().flatten();
    }
    gather_rows(qr.view_mut().t(), a.t(), order.view())?;
    geqrt_in_range(qr.view_mut(), t.view_mut())?;
    in_rounds(qr, t, order, a, settled.max(1), None)
}
