//! One column of a panel of the reduction to Hessenberg form, in products with vectors.

use crate::Result;
use crate::backend::{Blas, CPU, HessenbergPanel, Mask, ONE, Panels, ZERO};

pub(super) fn reflect_column(
    HessenbergPanel { columns, v, u, y }: &mut HessenbergPanel,
    j: usize,
) -> Result<()> {
    let (mut workspace, mut column) = (v.column_major_workspace(j + 1, 1)?, columns.view_mut().column(j));
    let (mut sums, mut tau) = workspace.view_mut().split_rows(j);
    let [(v, mut v_own), (u, mut u_own)] =
        [v.view_mut(), u.view_mut()].map(|all| all.col_range(..=j).split_cols(j));
    let (v, u) = (v.view(), u.view());
    if j > 0 {
        CPU.gemm(column.view_mut(), -ONE, y.view().col_range(..j), v.row_range(j - 1..j).adjoint(), ONE)?;
        CPU.gemm(sums.view_mut(), ONE, u.adjoint(), column.view(), ZERO)?;
        CPU.gemm(column.view_mut(), -ONE, v, sums.view(), ONE)?;
    }
    CPU.qr_panel(column.view_mut().row_range(j..), tau.view_mut())?;
    v_own.assign(Mask::LOWER.seen_from(0, j).unit_edge().zero_elsewhere(), column.view())?;
    // The new column of U is τ (v − U Vᴴ v).
    CPU.gemm(u_own.view_mut(), ONE, v_own.view(), tau.view(), ZERO)?;
    if j > 0 {
        CPU.gemm(sums.view_mut(), ONE, v.adjoint(), u_own.view(), ZERO)?;
        CPU.gemm(u_own, -ONE, u, sums.view(), ONE)?;
    }
    Ok(())
}
