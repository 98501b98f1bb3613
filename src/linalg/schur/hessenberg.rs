//! Householder's reduction to Hessenberg form, in panels.

use crate::Result;
use crate::backend::{Mask, MatMut, ONE, ZERO};
use crate::linalg::blas::{gemm, product};
use crate::linalg::pieces;
use crate::linalg::progress::report_of_order;

/// The share of the whole Schur form's time that this reduction is reported as.
pub(super) const SHARE: f64 = 0.2;

/// Reduces the square `H` at the bottom of the `stack`. The rows above it are multiplied from the right too.
///
/// The reflectors of a panel are gathered as `I − U Vᴴ`, which is the usual `I − V T Vᴴ` with `U = V T`. Each needs its column to be
/// up to date from both sides, so `Y = H U` grows along with them. That product with a vector is a fifth of the arithmetic, and most
/// of the time.
pub(super) fn reduce(mut stack: MatMut) -> Result<()> {
    let (n, above, backend) = (stack.cols(), stack.rows() - stack.cols(), stack.backend());
    let width = backend.schur_sizes(stack.dtype(), n, 1).panel;
    let mut workspace = stack.column_major_workspace(n, 4 * width)?;
    let mut small = stack.column_major_workspace(width, 2)?;
    for panel in pieces(0..n.saturating_sub(2), width) {
        let (top, h) = stack.view_mut().col_range(panel.start..).split_rows(above + panel.start + 1);
        let (len, count) = (h.rows(), panel.len());
        let (first, second) = workspace.view_mut().block(..len, ..4 * count).split_cols(2 * count);
        let ((mut columns, mut v), (mut u, mut y)) = (first.split_cols(count), second.split_cols(count));
        columns.assign(Mask::ALL, h.view().col_range(..count))?;

        for j in 0..count {
            let (mut column, (sums, tau)) = (columns.view_mut().column(j), small.view_mut().split_cols(1));
            let (mut sums, mut tau) = (sums.row_range(..j), tau.row_range(..1));
            let [(v_done, v_own), (u_done, u_own), (y_done, y_own)] =
                [v.view_mut(), u.view_mut(), y.view_mut()].map(|all| all.col_range(..=j).split_cols(j));
            let (v_done, u_done, mut v_own, mut u_own) = (v_done.view(), u_done.view(), v_own, u_own);
            if j > 0 {
                gemm(column.view_mut(), -ONE, y_done.view(), v_done.row_range(j - 1..j).adjoint(), ONE)?;
                gemm(sums.view_mut(), ONE, u_done.adjoint(), column.view(), ZERO)?;
                gemm(column.view_mut(), -ONE, v_done, sums.view(), ONE)?;
            }
            backend.qr_panel(column.view_mut().row_range(j..), tau.view_mut())?;
            v_own.assign(Mask::LOWER.seen_from(0, j).unit_edge().zero_elsewhere(), column.view())?;
            gemm(u_own.view_mut(), ONE, v_own.view(), tau.view(), ZERO)?;
            gemm(sums.view_mut(), ONE, v_done.adjoint(), u_own.view(), ZERO)?;
            gemm(u_own.view_mut(), -ONE, u_done, sums.view(), ONE)?;
            gemm(y_own, ONE, h.view().col_range(1..), u_own.view(), ZERO)?;
        }

        let (top, (mut reduced, mut trailing)) = (top.col_range(1..), h.split_cols(count));
        reduced.assign(Mask::UPPER.zero_elsewhere(), columns.view())?;
        gemm(trailing.view_mut(), -ONE, y.view(), v.view().row_range(count - 1..).adjoint(), ONE)?;
        let from_left = product(u.view().adjoint(), trailing.view())?;
        gemm(trailing, -ONE, v.view(), from_left.view(), ONE)?;
        let from_right = product(top.view(), u.view())?;
        gemm(top, -ONE, from_right.view(), v.view().adjoint(), ONE)?;
        report_of_order(
            backend,
            n,
            "to Hessenberg",
            SHARE * (1.0 - ((n - panel.end) as f64 / n as f64).powi(3)),
        )?;
    }
    Ok(())
}
