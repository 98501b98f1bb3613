//! Cholesky factorization.

use crate::backend::{MatMut, ONE, Priority, RankUpdate, Symmetry, Tasks, Tiling};
use crate::linalg::blas::hermitian::{make_diagonal_real, rank_update, rank_update_in};
use crate::linalg::blas::{GemmPrecision, trsm};
use crate::linalg::reduce::{BadPivot, find_on_diagonal};
use crate::linalg::{halve, leaf_sizes, pieces, tiling, updates};
use crate::tuning::algo::cholesky_tile;
use crate::{Error, Result};

/// `a = L Lᴴ`, in the lower triangle. From the first pivot that fails, the diagonal is NaN, and so is all that
/// is solved with it. No status has to travel to the host.
pub(crate) fn potrf(a: MatMut) -> Result<()> {
    potrf_in(GemmPrecision::Plain, a)
}

/// Like [`potrf`], with the large products in this `precision`.
pub(crate) fn potrf_in(precision: GemmPrecision, mut a: MatMut) -> Result<()> {
    let (order, tiling) = (a.rows(), tiling(&a, precision));
    if precision == GemmPrecision::Plain && by_backend(a.view_mut())? {
        return Ok(());
    }
    if !tiling.concurrent {
        return recurse(a);
    }
    let tiling = Tiling {
        width: if precision == GemmPrecision::Plain {
            cholesky_tile(tiling.width, order)
        } else {
            2 * tiling.width
        },
        ..tiling
    };
    // An f16 update converts its inputs first, so use a few wide updates.
    let update_width = if precision == GemmPrecision::Plain { tiling.width } else { usize::MAX };
    let mut whole = a;
    let (mut tasks, [a]) = Tasks::new(tiling, [whole.view_mut()]);
    let below = |end: usize| pieces(end..order, tiling.run.saturating_mul(2));
    for k in pieces(0..order, tiling.width) {
        let first = k.start;
        tasks.submit(("potrf", Priority::Critical), [], [a.part(&k, &k)], move |[], [mut tile]| {
            if !by_backend(tile.view_mut())? {
                recurse(tile.view_mut())?;
            }
            // Stopping early is worth waiting for a device only in f16, where tiles are few and failure is expected.
            let looks = tile.backend().is_host_memory() || precision != GemmPrecision::Plain;
            let failed = if looks { find_on_diagonal(tile.view(), BadPivot::NotPositive)? } else { None };
            failed.map_or(Ok(()), |index| {
                Err(Error::NotPositiveDefinite { operation: "potrf", index: first + index })
            })
        })?;
        for i in below(k.end) {
            tasks.submit(
                ("trsm", Priority::Critical),
                [a.part(&k, &k)],
                [a.part(&i, &k)],
                move |[l], [b]| precision.trsm(b.adjoint(), ONE, l.lower()),
            )?;
        }
        for (j, priority) in updates(k.end..order, Tiling { run: update_width, ..tiling }) {
            tasks.submit(("herk", priority), [a.part(&j, &k)], [a.part(&j, &j)], move |[x], [c]| {
                rank_update_in(precision, c, RankUpdate::gram(-ONE, x), ONE)
            })?;
            for i in below(j.end) {
                let reads = [a.part(&i, &k), a.part(&j, &k)];
                tasks.submit(("gemm", priority), reads, [a.part(&i, &j)], move |[x, y], [c]| {
                    precision.gemm(c, -ONE, x, y.adjoint(), ONE)
                })?;
            }
        }
    }
    match tasks.run() {
        Err(Error::NotPositiveDefinite { index, .. }) => whole.diagonal().row_range(index..).fill_with_nan(),
        outcome => outcome,
    }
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
    let [mut a11, _, mut a21, mut a22] = a.quarters(halve(order, leaf));
    recurse(a11.view_mut())?;
    trsm(a21.view_mut().adjoint(), ONE, a11.view().lower())?;
    rank_update(a22.view_mut(), RankUpdate::gram(-ONE, a21.view()), ONE)?;
    recurse(a22)
}
