//! LU factorization: tasks on columns of tiles, and Toledo's recursion within one.

use crate::Result;
use crate::backend::ProductPrecision::Full;
use crate::backend::{MatMut, MatRef, ONE, PanelMethod, Pivoting, Priority, RowSwaps};
use crate::linalg::blas::{gemm, trsm};
use crate::linalg::cost::{Cost, Sizer};
use crate::linalg::panels::{Panels, in_best_layout};
use crate::linalg::{halve, pieces, supertile_width, tiling, updates};
use crate::tuning::auto::COLUMN_SECONDS;

/// The cost of [`getrf`]. Its workspace holds the pivots, copies of a panel and of a leaf, and products as deep as a panel.
pub(crate) fn getrf_cost(sizer: Sizer, [m, n]: [usize; 2]) -> Cost {
    let tiling = sizer.tiling(m.min(n));
    let (copied, depth) = if tiling.concurrent { (tiling.width, tiling.width) } else { (0, m.min(n)) };
    let copies = sizer.words(m.min(n)) + sizer.matrix(m, copied) + sizer.panel(m, n);
    Cost::factoring([m, n], 1.0 / 3.0, COLUMN_SECONDS[1])
        .with_workspace(copies + sizer.product([m, n, depth]))
}

/// `P a = L U`. The column `pivots` has `min(m, n)` entries. A zero pivot does not stop the factorization, and stays on
/// the diagonal.
pub(crate) fn getrf(a: MatMut, pivots: MatMut, rule: Pivoting) -> Result<()> {
    let (m, n) = a.shape();
    let supertile = supertile_width(&a, m.min(n), tiling(&a).width, |sizer, _| {
        let cost = getrf_cost(sizer, [m, n]);
        cost.with_workspace(cost.workspace + sizer.product([m, n, m.min(n)]))
    })?;
    in_best_layout(a, PanelMethod::Lu(rule), |a| {
        by_supertiles(a, pivots, 0, rule, supertile.unwrap_or(usize::MAX))
    })
}

/// Recurses down to supertiles of this `width`, so that most of the work is in the deep products that integer tensor cores need.
fn by_supertiles(a: MatMut, pivots: MatMut, origin: usize, rule: Pivoting, width: usize) -> Result<()> {
    match a.cols() <= width || a.is_empty() {
        true => by_tiles(a, pivots, origin, rule),
        false => by_halves(a, pivots, origin, width, &|a, pivots, origin| {
            by_supertiles(a, pivots, origin, rule, width)
        }),
    }
}

/// LU by tasks on columns of tiles, with look-ahead. The rows are numbered from `first`.
fn by_tiles(mut a: MatMut, mut pivots: MatMut, first: usize, rule: Pivoting) -> Result<()> {
    let ((m, n), count, tiling) = (a.shape(), pivots.rows(), tiling(&a));
    if !tiling.concurrent {
        return recurse(a, pivots, first, rule);
    }
    let mut workspace = a.workspace_for_columns(tiling.width)?;
    let (panels, mut tasks, indices) =
        Panels::new(tiling, [a.view_mut(), pivots.view_mut(), workspace.view_mut()]);
    let tiles = panels.matrix;
    for k in pieces(0..count, tiling.width) {
        let (rows, origin, exchanges) = (k.start..m, first + k.start, || indices.part(&k, &(0..1)));
        panels.submit(&mut tasks, "getrf", [&rows, &k], exchanges(), move |panel, pivots| {
            recurse(panel.with_product_precision(Full), pivots, origin, rule)
        })?;
        for (j, priority) in updates(k.end..n, tiling) {
            // The next panel waits for the critical update, so that update is split by rows too.
            let height = if priority == Priority::Critical { panels.run } else { usize::MAX };
            let reads = [tiles.part(&k, &k), exchanges()];
            tasks.submit(
                ("trsm", priority),
                reads,
                [tiles.part(&rows, &j)],
                move |[l, pivots], [mut c]| {
                    laswp(c.view_mut(), RowSwaps::new(pivots, origin))?;
                    trsm(c.row_range(..l.rows()), ONE, l.unit_lower())
                },
            )?;
            for i in pieces(k.end..m, height) {
                let reads = [tiles.part(&i, &k), tiles.part(&k, &j)];
                tasks.submit(("gemm", priority), reads, [tiles.part(&i, &j)], |[l, u], [c]| {
                    gemm(c, -ONE, l, u, ONE)
                })?;
            }
        }
    }
    tasks.run()?;
    laswp(a.col_range(..count), RowSwaps::new(pivots.view(), first).staircase(tiling.width))
}

/// LU by recursion, without tiles. The rows are numbered from `origin`.
pub(crate) fn recurse(a: MatMut, pivots: MatMut, origin: usize, rule: Pivoting) -> Result<()> {
    let ((rows, cols), leaf) = (a.shape(), a.backend().widest_panel(a.view(), PanelMethod::Lu(rule)));
    if a.is_empty() {
        return Ok(());
    }
    if cols <= leaf.min(rows) {
        return a.backend().lu_panel(a, pivots, origin, rule);
    }
    by_halves(a, pivots, origin, leaf, &|a, pivots, origin| recurse(a, pivots, origin, rule))
}

/// One step of Toledo's recursion, which ends at `leaf` columns. `factor` is given each half, its pivots and the number of its first row.
fn by_halves(
    a: MatMut,
    pivots: MatMut,
    origin: usize,
    leaf: usize,
    factor: &dyn Fn(MatMut, MatMut, usize) -> Result<()>,
) -> Result<()> {
    let at = if a.cols() > a.rows() { a.rows() } else { halve(a.cols(), leaf) };
    let ((mut left, mut right), (mut first, mut second)) = (a.split_cols(at), pivots.split_rows(at));
    factor(left.view_mut(), first.view_mut(), origin)?;
    eliminate(right.view_mut().split_rows(at), left.view(), RowSwaps::new(first.view(), origin))?;
    factor(right.row_range(at..), second.view_mut(), origin + at)?;
    laswp(left.row_range(at..), RowSwaps::new(second.view(), origin + at))
}

/// Applies a factored panel to `[top; bottom]`: its row `swaps`, and then the elimination by its multipliers `l`.
pub(crate) fn eliminate((mut top, mut bottom): (MatMut, MatMut), l: MatRef, swaps: RowSwaps) -> Result<()> {
    if top.is_empty() {
        return Ok(());
    }
    let (l1, l2) = l.split_rows(top.rows());
    top.backend().swap_rows(top.view_mut(), bottom.view_mut(), swaps)?;
    trsm(top.view_mut(), ONE, l1.unit_lower())?;
    gemm(bottom, -ONE, l2, top.view(), ONE)
}

pub(crate) fn laswp(a: MatMut, swaps: RowSwaps) -> Result<()> {
    let (top, bottom) = a.split_rows(swaps.count());
    if top.is_empty() {
        return Ok(());
    }
    top.backend().swap_rows(top, bottom, swaps)
}
