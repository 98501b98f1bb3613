//! Products with, and updates of, a symmetric or Hermitian matrix held in its lower triangle.

use super::f16;
use super::integer::{self, Model, Update};
use super::{gemm, scale, triangular_workspace};
use crate::Result;
use crate::backend::{Coefficient, Mask, MatMut, MatRef, ONE, RankUpdate, Symmetry, ZERO};
use crate::linalg::cost::Sizer;
use crate::linalg::{halve, leaf_sizes};
use crate::tuning::algo::{QUARTERED_UPDATE, UPDATE_WIDTH};

/// Drops the imaginary parts from a Hermitian diagonal, without reading them.
pub(crate) fn make_diagonal_real(a: MatMut, symmetry: Symmetry) -> Result<()> {
    if symmetry == Symmetry::Hermitian && a.dtype().is_complex() {
        scale(a.diagonal().stored_imaginary_parts(), Mask::ALL, ZERO)?;
    }
    Ok(())
}

/// Writes out both triangles of `a`.
fn expand(mut full: MatMut, symmetry: Symmetry, a: MatRef) -> Result<()> {
    full.assign(Mask::LOWER, a)?;
    full.assign(Mask::STRICTLY_UPPER, symmetry.mirror(a))?;
    make_diagonal_real(full, symmetry)
}

/// Fills in the upper triangle of a Hermitian matrix.
pub(crate) fn expand_in_place(a: MatMut) -> Result<()> {
    let (order, leaf) = (a.rows(), leaf_sizes(&a).product);
    if order <= leaf {
        let lower = a.zero_filled(Mask::LOWER, &a)?;
        return expand(a, Symmetry::Hermitian, lower.view());
    }
    let [a11, mut a12, a21, a22] = a.quarters(halve(order, leaf));
    a12.assign(Mask::ALL, a21.view().adjoint())?;
    expand_in_place(a11)?;
    expand_in_place(a22)
}

/// `c ← α a b + β c`. Only the small diagonal blocks of `a` are written out.
pub(crate) fn multiply(
    c: MatMut,
    alpha: Coefficient,
    (symmetry, a): (Symmetry, MatRef),
    b: MatRef,
    beta: Coefficient,
) -> Result<()> {
    if alpha == ZERO || c.is_empty() {
        return scale(c, Mask::ALL, beta);
    }
    let hermitian = symmetry == Symmetry::Hermitian || !a.dtype().is_complex();
    if hermitian && c.cols() == 1 && c.batch_size() == 1 {
        return c.backend().hermitian_times_vector(c, alpha, a, b, beta);
    }
    let (order, leaf) = (a.rows(), leaf_sizes(&c).product);
    if order <= leaf {
        let mut full = c.workspace(order, order)?;
        expand(full.view_mut(), symmetry, a)?;
        return gemm(c, alpha, full.view(), b, beta);
    }
    let at = halve(order, leaf);
    let ([a11, _, a21, a22], (b1, b2), (mut c1, mut c2)) =
        (a.quarters(at), b.split_rows(at), c.split_rows(at));
    gemm(c1.view_mut(), alpha, symmetry.mirror(a21), b2, beta)?;
    gemm(c2.view_mut(), alpha, a21, b1, beta)?;
    multiply(c1, alpha, (symmetry, a11), b1, ONE)?;
    multiply(c2, alpha, (symmetry, a22), b2, ONE)
}

/// The workspace of [`multiply`], for a `b` of this many `cols`.
pub(crate) fn multiply_workspace(sizer: Sizer, order: usize, cols: usize) -> f64 {
    let leaf = order.min(sizer.leaves().product);
    sizer.matrix(leaf, leaf) + triangular_workspace(sizer, order, cols)
}

/// `c ← update + β c`.
pub(crate) fn rank_update(mut c: MatMut, update: RankUpdate, beta: Coefficient) -> Result<()> {
    let adds = update.alpha != ZERO && !update.x.is_empty();
    if !adds && beta == ONE {
        return Ok(());
    }
    make_diagonal_real(c.view_mut(), update.symmetry)?;
    if !adds {
        return scale(c, Mask::LOWER, beta);
    }
    match f16::takes(c.view(), update.x.cols()) {
        true => f16::rank_update(c.view_mut(), update, beta)?,
        false => update_by_quarters(c.view_mut(), update, beta)?,
    }
    make_diagonal_real(c, update.symmetry)
}

fn update_by_quarters(mut c: MatMut, update: RankUpdate, beta: Coefficient) -> Result<()> {
    let order = c.rows();
    let way = Model::of(&c).map_or(Update::Native, |model| model.update(order, update.x.cols()).0);
    if way == Update::Square && integer::try_whole_square(c.view_mut(), update, beta)? {
        return Ok(());
    }
    if way != Update::Quarters && order < QUARTERED_UPDATE {
        return c.backend().rank_update(c, update, beta);
    }
    let at = halve(order, UPDATE_WIDTH.min(order / 2));
    let [c11, _, mut c21, c22] = c.quarters(at);
    for ((alpha, a, b), kept) in update.products().zip([beta, ONE]) {
        gemm(c21.view_mut(), alpha, a.row_range(at..), b.col_range(..at), kept)?;
    }
    let ((x1, x2), (y1, y2)) = (update.x.split_rows(at), update.y.map(|y| y.split_rows(at)).unzip());
    update_by_quarters(c11, RankUpdate { x: x1, y: y1, ..update }, beta)?;
    update_by_quarters(c22, RankUpdate { x: x2, y: y2, ..update }, beta)
}
