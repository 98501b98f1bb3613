//! Cholesky factorization.

use super::left_looking;
use crate::backend::ProductPrecision::Full;
use crate::backend::{MatMut, ONE, Priority, RankUpdate, Symmetry, Tasks, Tiling};
use crate::linalg::blas::hermitian::{make_diagonal_real, rank_update};
use crate::linalg::blas::{gemm, trsm};
use crate::linalg::cost::{Cost, Sizer};
use crate::linalg::reduce::{BadPivot, find_on_diagonal};
use crate::linalg::{halve, leaf_sizes, pieces, supertile_width, tiling, updates};
use crate::tuning::algo::cholesky_tile;
use crate::tuning::auto::COLUMN_SECONDS;
use crate::{Error, Result};

/// The cost of [`potrf`]. Only its products take workspace. They are as deep as a tile, or as the first half of a recursion.
pub(crate) fn potrf_cost(sizer: Sizer, order: usize) -> Cost {
    let tiling = sizer.tiling(order);
    let depth = if tiling.concurrent { cholesky_tile(tiling.width, order) } else { order };
    Cost::factoring([order; 2], 1.0 / 6.0, COLUMN_SECONDS[0])
        .with_workspace(sizer.product([order, order, depth]))
}

/// `a = L Lᴴ`, in the lower triangle. From the first pivot that fails, the diagonal is NaN, and so is all that
/// is solved with it. No status has to travel to the host.
pub(crate) fn potrf(mut a: MatMut) -> Result<()> {
    let (order, tiling, is_f16) = (a.rows(), tiling(&a), a.product_precision().is_f16());
    if left_looking::try_factor(a.view_mut(), factor_tile)? {
        return Ok(());
    }
    // Deep products on integers may still be faster with their certificates.
    let deep = |sizer: Sizer, _| potrf_cost(sizer, order).with_workspace(sizer.product([order; 3]));
    if let Some(width) = supertile_width(&a, order, tiling.width, deep)? {
        return by_halves(a, width, potrf);
    }
    if !is_f16 && by_backend(a.view_mut())? {
        return Ok(());
    }
    if !tiling.concurrent {
        return recurse(a);
    }
    let width = if is_f16 { 2 * tiling.width } else { cholesky_tile(tiling.width, order) };
    let tiling = Tiling { width, ..tiling };
    // An f16 update converts its inputs first, so use a few wide updates.
    let update_width = if is_f16 { usize::MAX } else { width };
    let mut whole = a;
    let (mut tasks, [a]) = Tasks::new(tiling, [whole.view_mut()]);
    let below = |end: usize| pieces(end..order, tiling.run.saturating_mul(2));
    for k in pieces(0..order, tiling.width) {
        let first = k.start;
        tasks.submit(("potrf", Priority::Critical), [], [a.part(&k, &k)], move |[], [tile]| {
            let mut tile = tile.with_product_precision(Full);
            factor_tile(tile.view_mut())?;
            // Stopping early is worth waiting for a device only in f16, where tiles are few and failure is expected.
            let looks = tile.backend().is_host_memory() || is_f16;
            let failed = if looks { find_on_diagonal(tile.view(), BadPivot::NotPositive)? } else { None };
            failed.map_or(Ok(()), |index| {
                Err(Error::NotPositiveDefinite { operation: "potrf", index: first + index })
            })
        })?;
        for i in below(k.end) {
            tasks.submit(("trsm", Priority::Critical), [a.part(&k, &k)], [a.part(&i, &k)], |[l], [b]| {
                trsm(b.adjoint(), ONE, l.lower())
            })?;
        }
        for (j, priority) in updates(k.end..order, Tiling { run: update_width, ..tiling }) {
            tasks.submit(("herk", priority), [a.part(&j, &k)], [a.part(&j, &j)], |[x], [c]| {
                rank_update(c, RankUpdate::gram(-ONE, x), ONE)
            })?;
            for i in below(j.end) {
                let reads = [a.part(&i, &k), a.part(&j, &k)];
                tasks.submit(("gemm", priority), reads, [a.part(&i, &j)], |[x, y], [c]| {
                    gemm(c, -ONE, x, y.adjoint(), ONE)
                })?;
            }
        }
    }
    match tasks.run() {
        Err(Error::NotPositiveDefinite { index, .. }) => whole.diagonal().row_range(index..).fill_with_nan(),
        outcome => outcome,
    }
}

fn factor_tile(mut a: MatMut) -> Result<()> {
    if by_backend(a.view_mut())? { Ok(()) } else { recurse(a) }
}

fn by_backend(mut a: MatMut) -> Result<bool> {
    if a.rows() <= leaf_sizes(&a).cholesky {
        return Ok(false);
    }
    make_diagonal_real(a.view_mut(), Symmetry::Hermitian)?;
    a.backend().whole_cholesky(a)
}

fn recurse(a: MatMut) -> Result<()> {
    let (order, leaf) = (a.rows(), leaf_sizes(&a).cholesky);
    if a.is_empty() {
        return Ok(());
    }
    if order <= leaf {
        return a.backend().cholesky(a);
    }
    by_halves(a, leaf, recurse)
}

/// One step of a recursion that ends at the order `leaf`. `factor` is for the two diagonal blocks.
fn by_halves(a: MatMut, leaf: usize, factor: fn(MatMut) -> Result<()>) -> Result<()> {
    let at = halve(a.rows(), leaf);
    let [mut a11, _, mut a21, mut a22] = a.quarters(at);
    factor(a11.view_mut())?;
    trsm(a21.view_mut().adjoint(), ONE, a11.view().lower())?;
    rank_update(a22.view_mut(), RankUpdate::gram(-ONE, a21.view()), ONE)?;
    factor(a22)
}
