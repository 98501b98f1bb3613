//! Householder's reduction to Hessenberg form, in panels.

use crate::Result;
use crate::backend::{HessenbergPanel, Mask, MatMut, ONE, ZERO};
use crate::linalg::blas::{gemm, product};
use crate::linalg::pieces;
use crate::linalg::progress::report_of_order;

/// The share of the whole Schur form's time that this reduction is reported as.
pub(super) const SHARE: f64 = 0.2;

/// Reduces the square `H` at the bottom of the `stack`. The rows above it are multiplied from the right too.
///
/// Each column of a [`HessenbergPanel`] takes a product of the rest of the matrix with a vector. Those are a fifth of the arithmetic, and
/// most of the time.
pub(super) fn reduce(mut stack: MatMut) -> Result<()> {
    let (n, above, backend) = (stack.cols(), stack.rows() - stack.cols(), stack.backend());
    let width = backend.schur_sizes(stack.dtype(), n, 1).panel;
    let mut workspace = stack.column_major_workspace(n, 4 * width)?;
    for k in pieces(0..n.saturating_sub(2), width) {
        let (top, h) = stack.view_mut().col_range(k.start..).split_rows(above + k.start + 1);
        let (len, count) = (h.rows(), k.len());
        let (first, second) = workspace.view_mut().block(..len, ..4 * count).split_cols(2 * count);
        let ((columns, v), (u, y)) = (first.split_cols(count), second.split_cols(count));
        let mut panel = HessenbergPanel { columns, v, u, y };
        panel.columns.assign(Mask::ALL, h.view().col_range(..count))?;
        for j in 0..count {
            backend.reflect_panel_column(&mut panel, j)?;
            gemm(panel.y.view_mut().column(j), ONE, h.view().col_range(1..), panel.u.view().column(j), ZERO)?;
        }

        let HessenbergPanel { columns, v, u, y } = panel;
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
            SHARE * (1.0 - ((n - k.end) as f64 / n as f64).powi(3)),
        )?;
    }
    Ok(())
}
