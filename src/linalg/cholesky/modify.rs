//! Changes to a Cholesky factor: by `± X Xᴴ`, and by more rows and columns.

use super::{last_pivots, potrf};
use crate::Result;
use crate::backend::fused::{Term, Type};
use crate::backend::{Mask, MatMut, MatRef, ONE, RankOneChange, RankUpdate, Workspace};
use crate::formula::{Reduction, Value};
use crate::linalg::blas::hermitian::rank_update;
use crate::linalg::blas::{triangular_workspace, trsm};
use crate::linalg::cost::{Cost, Sizer};
use crate::linalg::entrywise::Arg::{Col, Of, Row, Scalar};
use crate::linalg::entrywise::{holds_nowhere, mapped, one_if, reduce_into, reduced_to, update};
use crate::linalg::qr::{t_shape, tpqrt_in_range};
use crate::linalg::spectrum::{flag_not_finite, has_failed};
use crate::linalg::tiling;
use crate::tuning::algo::MOST_ROTATED_VECTORS;

/// The cost of [`modify`] by `count` vectors. It takes its workspace before it writes, or else works on a copy.
pub(crate) fn cost(sizer: Sizer, n: usize, count: usize) -> Cost {
    Cost::from(2.5 * (n * n) as f64 * count as f64)
        .with_workspace(sizer.words(8 * n) + triangular_workspace(sizer, n, 1))
}

/// Turns `l` into the factor of `L Lᴴ + X Xᴴ` or, unless it `adds`, of `L Lᴴ − X Xᴴ`. A member whose `status` is then a failure is as it was.
pub(crate) fn modify(mut l: MatMut, mut status: MatMut, x: MatRef, adds: bool) -> Result<()> {
    flag_not_finite(status.view_mut(), x)?;
    if x.cols() == 1 && rotate(l.view_mut(), status.view_mut(), x, adds)? {
        return Ok(());
    }
    let mut copy = l.zero_filled(Mask::LOWER, &l)?;
    let rotations = if x.cols() > 1 && (!adds || x.cols() <= MOST_ROTATED_VECTORS) { x.cols() } else { 0 };
    let mut done = 0;
    while done < rotations && rotate(copy.view_mut(), status.view_mut(), x.column(done), adds)? {
        done += 1;
    }
    if done < x.cols() {
        add_by_reflectors(copy.view_mut(), x.col_range(done..))?;
    }
    update(l, [Of(copy.view()), Of(status.view()), Row, Col], |old, [new, status, i, j]| {
        Value::from(has_failed(status) | i.re.lt(j.re)).select(old, new)
    })
}

/// Adds or takes away one vector, by plane rotations that all follow from `p = L⁻¹ x` (Gill, Golub, Murray and Saunders, 1974). A downdate
/// keeps the matrix definite exactly if `‖p‖ < 1`.
///
/// It returns false, having done nothing, for an update whose `p` is out of range.
fn rotate(l: MatMut, mut status: MatMut, x: MatRef, adds: bool) -> Result<bool> {
    let mut p = x.to_column_major()?;
    trsm(p.view_mut(), ONE, l.view().lower())?;
    let (length, last) = (
        reduced_to((1, 1), Reduction::Norm, [Of(p.view())], |[entry]| entry.widened())?,
        last_pivots(l.view()),
    );
    let args =
        [Of(length.view()), Of(status.view()), Of(last), Scalar(l.dtype().least_normal().sqrt().recip())];
    // A member that had failed before is NaN, and stays so.
    let radius = mapped(args, |[length, status, last, most]| {
        let own = if adds {
            length.re.lt(most.re).select(1.0.like(length.re), -1.0)
        } else {
            ((-length.re + 1.0) * (length.re + 1.0)).max(0.0).sqrt()
        };
        (has_failed(status) | last.is_nan().re).select(0.0.like(own), own).into()
    })?;
    if adds && !holds_nowhere([Of(radius.view())], |[radius]| radius.re.lt(0.0))? {
        return Ok(false);
    }
    if !adds {
        let is_lost = mapped([Of(radius.view()), Of(status.view()), Of(last)], |[radius, status, last]| {
            (radius.re.gt(0.0) | has_failed(status) | last.is_nan().re).eq(0.0).into()
        })?;
        if !holds_nowhere([Of(is_lost.view())], |[is_lost]| is_lost.re)? {
            let pivots = failed_pivots(p.view())?;
            update(status.view_mut(), [Of(is_lost.view()), Of(pivots.view())], |old, [is_lost, pivot]| {
                is_lost.select(pivot, old)
            })?;
        }
    }
    l.backend()
        .modify_cholesky(
            l,
            RankOneChange { added: adds.then_some(x), solution: p.view(), radius: radius.view() },
        )
        .map(|()| true)
}

/// The pivot at which each downdate would fail: the first at which the sum of `|pⱼ|²` reaches one.
fn failed_pivots(p: MatRef) -> Result<Workspace> {
    let sums =
        reduced_to((p.rows(), 1), Reduction::Sum, [Of(p), Of(p.t()), Row, Col], |[_, entry, i, j]| {
            j.re.le(i.re).select(entry.widened().norm_sqr().re, 0.0).into()
        })?;
    let mut pivots = p.index_workspace(1)?;
    reduce_into(
        pivots.view_mut(),
        Reduction::Min,
        [Of(sums.view()), Row, Scalar(p.rows() as f64 - 1.0)],
        |[sum, i, last]| sum.re.lt(1.0).select(last.re, i.re).convert(Type::U64).into(),
    )
    .map(|()| pivots)
}

/// Adds `X Xᴴ` by the QR of `[Lᴴ; Xᴴ]`, whose work is in products.
fn add_by_reflectors(mut l: MatMut, x: MatRef) -> Result<()> {
    // An infinite pivot has zeros under it and takes nothing, so its row and column sit out as the identity's.
    let pivots = l.view().diagonal().to_column_major()?;
    let mut rows = mapped([Of(x), Of(pivots.view())], |[entry, pivot]| {
        pivot.is_infinite().select(entry.constant(0.0), entry)
    })?;
    update(l.view_mut(), [Of(pivots.view()), Row, Col], |entry, [pivot, i, j]| {
        pivot.is_infinite().select(one_if(i.re.eq(j.re)).cast(entry.dtype), entry)
    })?;
    let [ib, count] = t_shape(l.shape().into(), tiling(&l));
    let mut t = l.column_major_workspace(ib, count)?;
    tpqrt_in_range(l.view_mut().adjoint(), rows.view_mut().adjoint(), 0, t.view_mut())?;
    let signs = l.view().diagonal().to_column_major()?;
    update(l, [Of(signs.view().t()), Of(pivots.view()), Row, Col], |entry, [sign, pivot, i, j]| {
        pivot.is_infinite().select(
            Value::from(i.re.eq(j.re)).select(pivot, entry.constant(0.0)),
            entry.scaled(sign.real_part().signum().re),
        )
    })
}

/// Writes the factor of `[A B; Bᴴ C]` to `l`, given that of `A` and the `columns` `[B; C]`. Only the upper triangle of `C` is read.
pub(crate) fn border(l: MatMut, old: MatRef, columns: MatRef) -> Result<()> {
    let ([mut l11, _, mut l21, mut l22], (b, c)) = (l.quarters(old.rows()), columns.split_rows(old.rows()));
    l11.assign(Mask::LOWER, old)?;
    l21.assign(Mask::ALL, b.adjoint())?;
    l22.assign(Mask::LOWER, c.adjoint())?;
    trsm(l21.view_mut().adjoint(), ONE, old.lower())?;
    rank_update(l22.view_mut(), RankUpdate::gram(-ONE, l21.view()), ONE)?;
    potrf(l22)
}
