//! Householder QR with LAPACK's blocked `T`, and products with its `Q`.
//!
//! The caller's block size `ib` fixes only how `T` is stored. The work is done in groups of
//! blocks, since the `T` of each block is a diagonal block of the `T` of its group.

use std::ops::Range;

use super::headroom::{Depth, Headroom};
use super::reflector::{Householder, reflect_workspace};
use super::tall;
use crate::backend::{Mask, MatMut, MatRef, Matrix, ONE, PanelMethod, Tiling, ZERO};
use crate::linalg::blas::hermitian::multiply_workspace;
use crate::linalg::blas::integer::Model;
use crate::linalg::blas::{scale, set_identity, trmm};
use crate::linalg::cost::{Cost, Sizer};
use crate::linalg::panels::{Panels, in_best_layout};
use crate::linalg::{
    UPDATE_WIDTH, diagonal_blocks, group_width, groups, halve, leaf_sizes, pieces, supertile_width, tiling,
    updates,
};
use crate::tuning::algo::TALL_QR_COLUMNS;
use crate::tuning::auto::COLUMN_SECONDS;
use crate::{Direction, Op, Result};

/// The shape of the `T` with which `geqrt` is fastest, for matrices of this `shape`.
pub(crate) fn t_shape([m, n]: [usize; 2], tiling: Tiling) -> [usize; 2] {
    [tiling.width.min(m.min(n)).max(1), m.min(n)]
}

/// The cost of [`geqrt_in_range`]. Its workspace holds the `T`s of the groups and a copy of a panel. The next panel is
/// factored while several tasks apply this one, and each of those may copy a few square blocks of it.
pub(crate) fn geqrt_cost(sizer: Sizer, [m, n]: [usize; 2], ib: usize) -> Cost {
    let width = group_width(m.min(n), ib, sizer.tiling(m.min(n)).width);
    let own = sizer.words(n) + sizer.matrix(width, m.min(n) + m);
    let updates = reflect_workspace(sizer, m, width, n) + sizer.matrix(m.min(4 * width), n);
    let cost = Cost::factoring([m, n], 2.0 / 3.0, COLUMN_SECONDS[2]);
    cost.with_workspace(own + panel_workspace(sizer, m, width) + updates)
}

/// Factors `a` in place. `t` is `ib`×`min(m, n)`, and all of it is written.
pub(crate) fn geqrt(a: MatMut, t: MatMut) -> Result<()> {
    let ((m, n), (ib, count)) = (a.shape(), t.shape());
    let supertile = supertile_width(&a, count, tiling(&a).width.max(ib), |sizer, width| {
        let cost = geqrt_cost(sizer, [m, n], ib);
        cost.with_workspace(cost.workspace + groups_cost(sizer, m, [ib, count], n, width).workspace)
    })?;
    // Joining a supertile's reflectors is extra arithmetic, which a small gain in the products does not make up for.
    let supertile =
        supertile.filter(|&width| Model::of(&a).is_some_and(|model| model.gains_much([m / 2, n / 2, width])));
    in_best_layout(a, PanelMethod::Qr, |a| match supertile {
        Some(width) => by_supertiles(a, t, width.next_multiple_of(ib)),
        None => by_tiles(a, t),
    })
}

/// Applies each supertile of this `width` as one reflector, which makes the deep products that integer tensor cores need. Those keep their
/// certificate: a bound by norms would lose the small rows of a graded matrix.
fn by_supertiles(mut a: MatMut, mut t: MatMut, width: usize) -> Result<()> {
    pieces(0..t.cols(), width).try_for_each(|k| {
        let (mut supertile, rest) = a.view_mut().block(k.start.., k.start..).split_cols(k.len());
        let mut t = t.view_mut().col_range(k);
        by_tiles(supertile.view_mut(), t.view_mut())?;
        apply_q_in_groups(width, None, rest, Op::ConjTrans, Householder::forward(supertile.view()), t.view())
    })
}

/// Like [`geqrt`], for a user's matrix, whose column norms may be anywhere in the range of the type.
pub(crate) fn geqrt_in_range(mut a: MatMut, mut t: MatMut) -> Result<()> {
    let (n, is_one_panel) = (a.cols(), (1..=t.rows().min(a.rows())).contains(&a.cols()));
    // These two paths check for overflow as they go, and are so fast that a separate pass for that would not be worth its cost.
    if is_one_panel && a.backend().qr_panel_makes_headroom(a.view()) {
        return geqrt(a, t);
    }
    if is_one_panel && is_tall(a.view()) {
        scale(t.view_mut(), Mask::ALL, ZERO)?;
        if tall::try_factor(a.view_mut(), t.view_mut().row_range(..n))? {
            return Ok(());
        }
        return Headroom::around(a, Depth::UPPER, |a| by_halves(a, t.row_range(..n)));
    }
    Headroom::around(a, Depth::UPPER, |a| geqrt(a, t))
}

fn by_tiles(a: MatMut, mut t: MatMut) -> Result<()> {
    let ((m, n), (ib, count), tiling) = (a.shape(), t.shape(), tiling(&a));
    let width = tiling.width.next_multiple_of(ib);
    let tiling = Tiling { width, run: (tiling.run / tiling.width).max(1).saturating_mul(width), ..tiling };
    scale(t.view_mut(), Mask::ALL, ZERO)?;
    if (1..=ib.min(m)).contains(&n) && !tiling.concurrent {
        return factor_panel(a, t.row_range(..n));
    }
    let mut wide = (ib < width.min(count)).then(|| t.workspace(width.min(count), count)).transpose()?;
    let mut group_ts = wide.as_mut().map_or_else(|| t.view_mut(), Matrix::view_mut);
    if ib < width.min(count) {
        scale(group_ts.view_mut(), Mask::ALL, ZERO)?;
    }

    let mut workspace = a.workspace_for_columns(if tiling.concurrent { width.min(count) } else { 0 })?;
    let (panels, mut tasks, ts) = Panels::new(tiling, [a, group_ts, workspace.view_mut()]);
    let a = panels.matrix;
    for k in pieces(0..count, width) {
        let rows = k.start..m;
        let t = || ts.part(&(0..k.len()), &k);
        panels.submit(&mut tasks, "geqrt", [&rows, &k], t(), factor_panel)?;
        for (j, priority) in updates(k.end..n, tiling) {
            tasks.submit(
                ("larfb", priority),
                [a.part(&rows, &k), t()],
                [a.part(&rows, &j)],
                |[v, t], [c]| Householder::forward(v).reflect(c, Op::ConjTrans, t),
            )?;
        }
    }
    tasks.run()?;
    let Some(wide) = wide else { return Ok(()) };
    pieces(0..count, width).try_for_each(|k| {
        diagonal_blocks::store(t.view_mut().col_range(k.clone()), wide.view().block(..k.len(), k))
    })
}

/// The cost of [`tpqrt_in_range`], for a `b` of this shape. Its workspace holds one stacked group of columns and its `T`.
pub(crate) fn tpqrt_cost(sizer: Sizer, [len, count]: [usize; 2], ib: usize) -> Cost {
    let width = group_width(count, ib, UPDATE_WIDTH);
    let steps = panel_workspace(sizer, width + len, width).max(reflect_workspace(sizer, len, width, count));
    let own = sizer.words(2 * count) + sizer.matrix(2 * width + len, width);
    geqrt_cost(sizer, [len + count, count], ib).with_workspace(own + steps)
}

/// Factors `[r; b]`, where `r` is upper triangular and the last `l` rows of `b` are a trapezoid.
/// Each group is stacked with its zeros written out, and stays as sparse as it was.
pub(crate) fn tpqrt(mut r: MatMut, mut b: MatMut, l: usize, mut t: MatMut) -> Result<()> {
    let (ib, count) = t.shape();
    scale(t.view_mut(), Mask::ALL, ZERO)?;
    for group in groups(count, ib, UPDATE_WIDTH) {
        let (vectors, rows) = Householder::pentagon(b.view(), Direction::Forward, l).run(group.clone());
        let (width, mask) = (group.len(), vectors.mask());
        let (mut triangle, r_trailing) = r.view_mut().block(group.clone(), group.start..).split_cols(width);
        let (mut panel, b_trailing) = b.view_mut().block(rows, group.start..).split_cols(width);

        let mut stack = panel.workspace(width + panel.rows(), width)?;
        stack.view_mut().row_range(..width).assign(Mask::UPPER.zero_elsewhere(), triangle.view())?;
        stack.view_mut().row_range(width..).assign(mask.zero_elsewhere(), panel.view())?;
        let mut group_t = t.workspace(width, width)?;
        scale(group_t.view_mut(), Mask::ALL, ZERO)?;
        factor_panel(stack.view_mut(), group_t.view_mut())?;
        diagonal_blocks::store(t.view_mut().col_range(group), group_t.view())?;
        let (top, bottom) = stack.view().split_rows(width);
        triangle.assign(Mask::UPPER, top)?;
        panel.assign(mask, bottom)?;
        Householder::pentagon(bottom, Direction::Forward, 0).reflect_stack(
            Some(r_trailing),
            b_trailing,
            Op::ConjTrans,
            group_t.view(),
        )?;
    }
    Ok(())
}

/// Like [`tpqrt`], for a user's tiles, whose column norms may be anywhere in the range of the type.
pub(crate) fn tpqrt_in_range(mut r: MatMut, mut b: MatMut, l: usize, t: MatMut) -> Result<()> {
    let pentagon = Depth(b.rows() - l);
    let Some(headroom) = Headroom::if_needed(&[(r.view(), Depth::UPPER), (b.view(), pentagon)])? else {
        return tpqrt(r, b, l, t);
    };
    headroom.shrink(r.view_mut(), Depth::UPPER)?;
    headroom.shrink(b.view_mut(), pentagon)?;
    tpqrt(r.view_mut(), b, l, t)?;
    headroom.restore(r, Depth::UPPER)
}

/// Updates the triangle `r` with new `rows`: it becomes the top of `Qᴴ [r; rows]`, and `Q` is discarded. In the columns
/// to the right of `r`'s square part, `rows` is left with the bottom.
pub(crate) fn take_rows(r: MatMut, rows: MatMut) -> Result<()> {
    let mut t = r.column_major_workspace(UPDATE_WIDTH.min(r.rows().max(1)), r.rows())?;
    tpqrt(r, rows, 0, t.view_mut())
}

fn is_tall(a: MatRef) -> bool {
    a.rows() >= leaf_sizes(&a).tall && a.batch_size() == 1 && (2..=TALL_QR_COLUMNS).contains(&a.cols())
}

/// The workspace of [`factor_panel`]. A tall panel takes a copy and six squares, and a leaf may be copied.
fn panel_workspace(sizer: Sizer, rows: usize, cols: usize) -> f64 {
    let tall = if rows >= sizer.leaves().tall { cols.min(TALL_QR_COLUMNS) } else { 0 };
    sizer.matrix(6 * tall, tall) + sizer.panel(rows, cols) + reflect_workspace(sizer, rows, cols, cols)
}

fn factor_panel(mut a: MatMut, mut t: MatMut) -> Result<()> {
    if is_tall(a.view()) && tall::try_factor(a.view_mut(), t.view_mut())? { Ok(()) } else { by_halves(a, t) }
}

/// Elmroth and Gustavson's recursion: factor each half, and join the two `T`s.
fn by_halves(a: MatMut, t: MatMut) -> Result<()> {
    let leaf = a.backend().widest_panel(a.view(), PanelMethod::Qr);
    if a.cols() <= leaf {
        return a.backend().qr_panel(a, t);
    }
    let at = halve(a.cols(), leaf);
    let ((mut left, mut right), [mut t11, mut t12, _, mut t22]) = (a.split_cols(at), t.quarters(at));
    factor_panel(left.view_mut(), t11.view_mut())?;
    Householder::forward(left.view()).reflect(right.view_mut(), Op::ConjTrans, t11.view())?;
    let mut right = right.row_range(at..);
    factor_panel(right.view_mut(), t22.view_mut())?;

    // T₁₂ = −T₁₁ V₁ᴴ V₂ T₂₂, and V₂ is zero in the rows that hold V₁'s triangle.
    Householder::forward(right.view()).project(t12.view_mut().adjoint(), left.view().row_range(at..))?;
    trmm(t12.view_mut(), -ONE, t11.view().upper())?;
    trmm(t12.t(), ONE, t22.view().upper().t())
}

/// The cost of [`apply_q`], for vectors of length `len`, a `T` of shape `[ib, count]`, and a `c` of this many `cols`.
pub(crate) fn apply_q_cost(sizer: Sizer, len: usize, t_shape: [usize; 2], cols: usize) -> Cost {
    groups_cost(sizer, len, t_shape, cols, sizer.leaves().panel)
}

/// [`apply_q_cost`], with the blocks joined until they have at least this `width`.
fn groups_cost(sizer: Sizer, len: usize, [ib, count]: [usize; 2], cols: usize, width: usize) -> Cost {
    let width = group_width(count, ib, width);
    // A group's `T` is joined by way of its Gram matrix.
    let joined = if width > ib { sizer.matrix(2 * width, width) } else { 0.0 };
    let workspace = sizer.words(cols) + joined + reflect_workspace(sizer, len, width, cols.max(width));
    Cost::from(2.0 * len as f64 * cols as f64 * count as f64).with_workspace(workspace)
}

/// `[head; c] ← op(Q) [head; c]`, for the `Q` of [`geqrt`] or, with a `head`, that of [`tpqrt`].
pub(crate) fn apply_q(head: Option<MatMut>, c: MatMut, op: Op, v: Householder, t: MatRef) -> Result<()> {
    apply_q_in_groups(leaf_sizes(&t).panel, head, c, op, v, t)
}

/// Applies `Q`, with its blocks joined until they have at least this `width`.
pub(crate) fn apply_q_in_groups(
    width: usize,
    mut head: Option<MatMut>,
    mut c: MatMut,
    op: Op,
    v: Householder,
    t: MatRef,
) -> Result<()> {
    if c.cols() == 0 {
        return Ok(());
    }
    for_each_group(v, t, widened(width, c.view(), t)?, op == Op::NoTrans, |group, rows, v, t| {
        let head = head.as_mut().map(|head| head.view_mut().row_range(group));
        v.reflect_stack(head, c.view_mut().row_range(rows), op, t)
    })
}

/// The `width` of the groups in which a `Q` is applied to `c`, or a larger one if that makes faster products on integers.
fn widened(width: usize, c: MatRef, t: MatRef) -> Result<usize> {
    let ((len, cols), (ib, count)) = (c.shape(), t.shape());
    let cost = |sizer: Sizer, width: usize| groups_cost(sizer, len, [ib, count], cols, width);
    Ok(supertile_width(&c, len.min(cols).min(4 * count), width.max(ib), cost)?.unwrap_or(width))
}

/// The first columns of the `Q` of [`geqrt`]. Each block leaves the columns of the identity before its own as they are.
pub(crate) fn form_q(mut q: MatMut, v: Householder, t: MatRef) -> Result<()> {
    set_identity(q.view_mut())?;
    for_each_group(v, t, widened(leaf_sizes(&t).panel, q.view(), t)?, true, |group, rows, v, t| {
        let first = group.start.min(q.cols());
        v.reflect(q.view_mut().block(rows, first..), Op::NoTrans, t)
    })
}

/// [`herfb`] costs what applying `Q` from one side does, but also takes a square and a Hermitian product.
pub(crate) fn herfb_cost(sizer: Sizer, order: usize, [ib, count]: [usize; 2]) -> Cost {
    let (one_side, width) =
        (apply_q_cost(sizer, order, [ib, count], order), group_width(count, ib, sizer.leaves().panel));
    one_side.with_workspace(
        one_side.workspace + sizer.matrix(width, width) + multiply_workspace(sizer, order, width),
    )
}

/// `c ← Qᴴ c Q`, for a Hermitian `c` in its lower triangle.
pub(crate) fn herfb(mut c: MatMut, v: Householder, t: MatRef) -> Result<()> {
    for_each_group(v, t, leaf_sizes(&t).panel, false, |group, rows, v, t| {
        let (beside, corner) = c.view_mut().row_range(rows).split_cols(group.start);
        v.reflect(beside, Op::ConjTrans, t)?;
        v.reflect_both_sides(corner, t)
    })
}

/// Visits the block reflectors of `Q`, with the columns and rows of `V` that each one has. Blocks
/// narrower than `width` are joined first, or each would cost a pass over the target.
fn for_each_group(
    v: Householder,
    t: MatRef,
    width: usize,
    last_first: bool,
    mut visit: impl FnMut(Range<usize>, Range<usize>, Householder, MatRef) -> Result<()>,
) -> Result<()> {
    let (ib, count) = t.shape();
    let mut groups = groups(count, ib, width);
    while let Some(group) = if last_first { groups.next_back() } else { groups.next() } {
        let ((v, rows), t, width) = (v.run(group.clone()), t.col_range(group.clone()), group.len());
        if width <= ib {
            visit(group, rows, v, t.row_range(..width))?;
        } else {
            let mut joined = t.workspace(width, width)?;
            diagonal_blocks::load(joined.view_mut(), t, Mask::STRICTLY_LOWER)?;
            v.couple(joined.view_mut(), ib)?;
            visit(group, rows, v, joined.view())?;
        }
    }
    Ok(())
}
