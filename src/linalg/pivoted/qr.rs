//! `A P = Q R`, with the column of which most remains as each pivot, as in LAPACK's `geqp3`, but at the speed of products.
//!
//! Those pivots are the ones of the Cholesky factorization of `Aᴴ A`. That matrix has lost half the digits, so it can be trusted only until
//! little remains of a column beside its own length. A plain QR then follows, and the next *round* goes on from the rest of its `R`. A matrix that
//! is not nearly singular takes one round, in any units, and a rank-deficient one two.

use super::cholesky::factor_in_place;
use super::hidden::reveal;
use super::unpermute;
use crate::backend::fused::{Term, Type, Var};
use crate::backend::{Mask, MatMut, MatRef, ONE, RankUpdate, Workspace, ZERO, try_collect};
use crate::formula::{Reduction, Value};
use crate::linalg::blas::hermitian::rank_update;
use crate::linalg::blas::{scale, trsm};
use crate::linalg::entrywise::Arg::{self, Col, Of, Row, Scalar};
use crate::linalg::entrywise::{
    any, gather_rows, map, mapped, one_if, reduce_into, reduced_to, total, update,
};
use crate::linalg::qr::headroom::{Depth, Headroom};
use crate::linalg::qr::{QrFactors, geqrt_in_range};
use crate::linalg::reduce::column_lengths;
use crate::linalg::solve::{Condition, Solve, Unitary};
use crate::linalg::svd::default_cutoff;
use crate::types::element::{Format, HasDType};
use crate::{Op, Result};

/// A column outside the candidates of a round may be this many times as long as the pivot.
const OUTSIDER: f64 = 2.0;
/// A column whose squared size beside the largest is below this waits for a later round, so that no key underflows.
const LEAST_WEIGHT: f64 = 1e-250;

/// How the columns of one matrix compete, if not by their lengths alone.
#[derive(Clone, Copy)]
pub(crate) struct Preference<'a> {
    /// Each column stands for one that is this many times as large. It is an f64 column, and one whose unit is zero is never a pivot.
    pub units: MatRef<'a>,
    /// However large its unit, a column is passed over if less remains of it than this `share` of the most that remains of any, or than the
    /// `rounding`.
    pub share: f64,
    pub rounding: f64,
}

/// Writes the QR of the columns of `a` in a new `order`, as `geqrt` would.
pub(crate) fn factor(
    mut qr: MatMut,
    mut t: MatMut,
    mut order: MatMut,
    a: MatRef,
    preference: Option<Preference>,
) -> Result<()> {
    if a.batch_size() > 1 && candidates(a.rows()) < a.cols() {
        return (0..a.batch_size()).try_for_each(|k| {
            factor(
                qr.view_mut().member(k),
                t.view_mut().member(k),
                order.view_mut().member(k),
                a.member(k),
                None,
            )
        });
    }
    map(order.view_mut(), [Row], |[i]| i)?;
    in_rounds(qr.view_mut(), t.view_mut(), order.view_mut(), a, 0, preference)?;
    if preference.is_none() { reveal(qr, t, order, a) } else { Ok(()) }
}

/// Chooses the pivots from the `first` on. If that is zero the `order` is the identity, and otherwise `qr` has been factored in that order.
pub(super) fn in_rounds(
    mut qr: MatMut,
    mut t: MatMut,
    mut order: MatMut,
    a: MatRef,
    mut first: usize,
    preference: Option<Preference>,
) -> Result<()> {
    let (n, count) = (a.cols(), a.rows().min(a.cols()));
    // `settled` is each member's number of pivots so far, and all have at least `first`.
    let mut settled = a.workspace_of(f64::DTYPE, 1, 1)?;
    map(settled.view_mut(), [Scalar(first as f64)], |[first]| first)?;
    while first < count {
        let rest = if first == 0 { a } else { qr.view().block(first..count, first..) };
        let has_chosen =
            choose(order.view_mut().row_range(first..), settled.view_mut(), rest, first, preference)?;
        if has_chosen || first == 0 {
            gather_rows(qr.view_mut().t(), a.t(), order.view())?;
            geqrt_in_range(qr.view_mut(), t.view_mut())?;
        }
        // The last column has no rival.
        let least = if has_chosen {
            total::<f64, 1>(Reduction::Min, [Of(settled.view())], |[count]| count)? as usize
        } else {
            n
        };
        first = if least + 1 < n { least } else { n };
    }
    Ok(())
}

/// The most columns that compete in a round. The Gram matrix of more would be far larger than the matrix itself.
fn candidates(rows: usize) -> usize {
    (2 * rows).max(256)
}

/// One round. `rest` is the matrix itself, or after that the part of `R` from row and column `first` on. Returns whether any column was left.
fn choose(
    mut order: MatMut,
    settled: MatMut,
    rest: MatRef,
    first: usize,
    preference: Option<Preference>,
) -> Result<bool> {
    let offset = Scalar(first as f64);
    let mut columns =
        mapped([Of(rest), Row, Col, Of(settled.view()), offset], |[entry, i, j, settled, first]| {
            let is_gone = (i.re + first.re).lt(settled.re) | first.re.gt(0.0) & j.re.lt(i.re);
            Value::from(is_gone).select(entry.constant(0.0), entry)
        })?;
    let lengths = column_lengths(columns.view())?.t();
    let mut criteria =
        criteria(lengths.view(), order.view(), [Of(settled.view()), offset], preference, rest)?;
    let is_left = reduced_to(
        (1, 1),
        Reduction::Max,
        [Of(criteria.view().column(0)), Of(lengths.view())],
        |[weight, length]| one_if(weight.re.eq(1.0) & length.re.gt(0.0)),
    )?;
    if !any(is_left.view())? {
        return Ok(false);
    }
    update(columns.view_mut(), [Of(lengths.view().t())], |entry, [length]| {
        entry.widened() / length.re.gt(0.0).select(length.re, 1.0).into()
    })?;
    if candidates(rest.rows()) < rest.cols() {
        (columns, criteria) = shortlist(order.view_mut(), columns.view(), criteria.view())?;
    }

    let n = columns.cols();
    let (mut gram, mut chosen, mut rank) =
        (rest.column_major_workspace(n, n)?, rest.index_workspace(n)?, rest.index_workspace(1)?);
    rank_update(gram.view_mut(), RankUpdate::gram(ONE, columns.view().adjoint()), ZERO)?;
    drop(columns);
    // The pivots that a member has already are zero columns here. They come first again, by their weights.
    update(gram.view_mut().diagonal(), [Row, Of(settled.view()), offset], |entry, [i, settled, first]| {
        Value::from((i.re + first.re).lt(settled.re)).select(entry.constant(1.0), entry)
    })?;
    factor_in_place(
        gram.view_mut(),
        n.min(rest.rows()),
        chosen.view_mut(),
        rank.view_mut(),
        criteria.view(),
    )?;
    rearrange(order.row_range(..n), chosen.view())?;
    update(settled, [Of(rank.view()), Of(is_left.view()), offset], |old, [rank, is_left, first]| {
        is_left
            .re
            .gt(0.0)
            .select((rank.widened().re + first.re).max(old.re + 1.0), f64::from(u32::MAX))
            .into()
    })
    .map(|()| true)
}

/// The weight, the floor and the bound of each column, once it has been scaled to length one. The largest weight of a column that is left is one.
fn criteria(
    lengths: MatRef,
    order: MatRef,
    [settled, first]: [Arg; 2],
    preference: Option<Preference>,
    model: MatRef,
) -> Result<Workspace> {
    // What remains of a squared length is known to a few digits while it is above this.
    let trusted = Scalar(2_f64.powi(if model.dtype().format() == Some(Format::F32) { -12 } else { -32 }));
    let (mut sizes, mut floors) =
        (lengths.to_column_major()?, mapped([Of(lengths)], |[length]| length.constant(0.0))?);
    if let Some(Preference { units, share, rounding }) = preference {
        gather_rows(sizes.view_mut(), units, order)?;
        let most = reduced_to((1, 1), Reduction::Max, [Of(lengths), Of(sizes.view())], |[length, unit]| {
            unit.re.gt(0.0).select(length.re, 0.0).into()
        })?;
        map(
            floors.view_mut(),
            [Of(lengths), Of(most.view()), Scalar(share), Scalar(rounding)],
            |[length, most, share, rounding]| {
                Value::from((most.re * share.re).max(rounding.re).min(most.re * 0.5) / length.re).powi(2)
            },
        )?;
        update(sizes.view_mut(), [Of(lengths), Of(floors.view())], |unit, [length, floor]| {
            floor.re.lt(0.99).select(unit.re * length.re, 0.0).into()
        })?;
    }
    let largest = reduced_to((1, 1), Reduction::Max, [Of(sizes.view())], |[size]| size)?;
    let mut criteria = lengths.column_major_workspace(lengths.rows(), 3)?;
    let args = [Of(sizes.view()), Of(floors.view()), Of(largest.view()), Row, Col, settled, first, trusted];
    map(criteria.view_mut(), args, |[size, floor, largest, i, j, settled, first, trusted]| {
        let weight: Var =
            (i.re + first.re).lt(settled.re).select(2.0.like(size.re), (size / largest).powi(2).re);
        let (competes, is_passed_over) = (weight.gt(LEAST_WEIGHT), floor.re.gt(trusted.re));
        let floor = competes.select(floor.re.max(trusted.re), f64::INFINITY);
        let bound =
            is_passed_over.select(0.0.like(weight), competes.select(weight, LEAST_WEIGHT) * trusted.re);
        j.re.eq(0.0).select(weight, j.re.eq(1.0).select(floor, bound)).into()
    })
    .map(|()| criteria)
}

/// Brings the candidates of a wide matrix to the front of the `order`, and returns their columns and criteria.
///
/// Half are the largest. The others are spread over the matrix, since the largest may all be alike. The last stands for the outsiders: it is the
/// largest of them, and ends the round when it is far ahead of the pivot.
fn shortlist(order: MatMut, columns: MatRef, criteria: MatRef) -> Result<(Workspace, Workspace)> {
    let ((m, n), count, weights) =
        (columns.shape(), candidates(columns.rows()), criteria.column(0).to_vec::<f64>()?);
    let mut picks = try_collect(0..n)?;
    picks.sort_by(|&i, &j| weights[j].total_cmp(&weights[i]));
    let outsider = picks.remove(count / 2);
    picks[count / 2..].sort_unstable();
    let (spread, others) = (count - count / 2 - 1, n - 1 - count / 2);
    (0..spread).for_each(|k| picks.swap(count / 2 + k, count / 2 + k * others / spread));
    picks.insert(count - 1, outsider);

    let mut indices = order.index_workspace(n)?;
    indices.set_from_slice(&picks)?;
    rearrange(order, indices.view())?;
    let (mut listed, mut theirs) =
        (columns.column_major_workspace(m, count)?, criteria.column_major_workspace(count, 3)?);
    gather_rows(listed.view_mut().t(), columns.t(), indices.view().row_range(..count))?;
    gather_rows(theirs.view_mut(), criteria, indices.view().row_range(..count))?;
    theirs.view_mut().row_range(count - 1..).set_from_slice(&[
        0.0,
        f64::INFINITY,
        weights[outsider] / OUTSIDER.powi(2),
    ])?;
    Ok((listed, theirs))
}

/// Entry `k` of the `order` becomes what entry `picks[k]` was.
pub(super) fn rearrange(order: MatMut, picks: MatRef) -> Result<()> {
    let old = mapped([Of(order.view())], |[index]| index)?;
    gather_rows(order, old.view(), picks)
}

#[derive(Clone, Copy)]
pub(crate) struct PivotedQrFactors<'a> {
    pub plain: QrFactors<'a>,
    /// The column of `A` that each column of `R` is.
    pub order: MatRef<'a>,
}

impl PivotedQrFactors<'_> {
    /// Writes the number of pivots up to the last that is above `cutoff` times the first.
    pub fn ranks(self, counts: MatMut, cutoff: f64) -> Result<()> {
        let pivots = self.plain.qr.diagonal();
        count_above(counts, pivots, pivots.row_range(..pivots.rows().min(1)), cutoff)
    }
}

/// Writes the number of `pivots` up to the last that is above `cutoff` times its entry of the `scales`.
pub(super) fn count_above(counts: MatMut, pivots: MatRef, scales: MatRef, cutoff: f64) -> Result<()> {
    // A maximum of nothing has no value, and a sum gives the zero that is wanted.
    let reduction = if pivots.rows() == 0 { Reduction::Sum } else { Reduction::Max };
    reduce_into(
        counts,
        reduction,
        [Of(pivots), Of(scales), Row, Scalar(cutoff)],
        |[pivot, scale, i, cutoff]| {
            pivot.modulus().gt(scale.modulus() * cutoff.re).select(i.re + 1.0, 0.0).convert(Type::U64).into()
        },
    )
}

impl Solve for PivotedQrFactors<'_> {
    /// The last columns get zeros, as long as nothing but rounding remains of them beside their own lengths.
    fn solve(self, x: MatMut, _: Op, b: MatRef) -> Result<()> {
        let (qr, n) = (self.plain.qr, x.rows());
        if b.is_empty() {
            return scale(x, Mask::ALL, ZERO);
        }
        let (mut r, mut rank) = (qr.row_range(..n).zero_filled(Mask::UPPER, &qr)?, qr.index_workspace(1)?);
        count_above(
            rank.view_mut(),
            qr.diagonal(),
            column_lengths(r.view())?.view().t(),
            default_cutoff(qr.dtype(), qr.shape().into()),
        )?;
        let mut rotated = b.zero_filled(Mask::ALL, &qr)?;
        Headroom::around(rotated.view_mut(), Depth::ALL, |b| self.plain.apply_q(b, Op::ConjTrans))?;
        // A multiplication by zero keeps the NaN of a member that has failed.
        update(r.view_mut(), [Row, Col, Of(rank.view())], |entry, [i, j, rank]| {
            Value::from(i.re.lt(rank.widened().re))
                .select(entry, entry.map_parts(|part| part * 0.0) + one_if(i.re.eq(j.re)).cast(entry.dtype))
        })?;
        let mut y = rotated.view_mut().row_range(..n);
        update(y.view_mut(), [Row, Of(rank.view())], |entry, [i, rank]| {
            entry.scaled(one_if(i.re.lt(rank.widened().re)).re)
        })?;
        trsm(y.view_mut(), ONE, r.view().upper())?;
        unpermute(x, y.view(), self.order)
    }
}

impl Condition for PivotedQrFactors<'_> {
    fn reciprocal_conditions(self, values: MatMut) -> Result<()> {
        self.plain.reciprocal_conditions(values)
    }
}
