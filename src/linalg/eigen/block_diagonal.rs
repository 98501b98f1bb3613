//! Products with a block diagonal matrix.

use crate::Result;
use crate::backend::{MatMut, MatRef, ONE, ZERO};
use crate::linalg::blas::gemm;
use crate::linalg::pieces;

/// `dst ← diag(B₀, B₁, …) src`. The squares stand side by side in `blocks`, and the last is cut to the rows that are left.
pub(super) fn multiply(mut dst: MatMut, blocks: MatRef, src: MatRef) -> Result<()> {
    let (order, n) = (blocks.rows(), src.rows());
    // A batch has one stride, so it takes either the blocks of one member or one block of all members.
    let together = if src.batch_size() < n / order { n / order } else { 0 };
    for member in 0..if together > 0 { src.batch_size() } else { 0 } {
        let only = || member..member + 1;
        let products = dst.view_mut().members(only()).t().column_blocks(order, together).t();
        let factors = src.members(only()).t().column_blocks(order, together).t();
        gemm(products, ONE, blocks.members(only()).column_blocks(order, together), factors, ZERO)?;
    }
    pieces(together * order..n, order).try_for_each(|rows| {
        let block = blocks.block(..rows.len(), rows.clone());
        gemm(dst.view_mut().row_range(rows.clone()), ONE, block, src.row_range(rows), ZERO)
    })
}
