//! Cholesky factorization with its updates on integer tensor cores.
//!
//! A product on integers pays for each entry of its result, so the method looks left: a panel gets all its updates in one product.
//! If the residues of all earlier columns do not fit, those of one supertile are applied to all that follows before the next begins.

use crate::Result;
use crate::backend::{MatMut, MatRef, ONE, Priority, RankUpdate, Symmetry, Tasks, Tiling};
use crate::formula::Reduction;
use crate::linalg::blas::hermitian::{make_diagonal_real, rank_update};
use crate::linalg::blas::integer::{GrowingGram, Model};
use crate::linalg::blas::{gemm, trsm};
use crate::linalg::cost::Sizer;
use crate::linalg::entrywise::Arg::Of;
use crate::linalg::entrywise::total;
use crate::linalg::pieces;

/// Factors `a` if this way is faster and accurate enough, and its workspace fits, and returns whether it did. `factor` is for the diagonal blocks.
pub(super) fn try_factor(mut a: MatMut, factor: fn(MatMut) -> Result<()>) -> Result<bool> {
    let order = a.rows();
    let Some(model) = Model::of(&a).filter(|_| a.batch_size() == 1) else { return Ok(false) };
    let Some(width) = model.cholesky_panel(order) else { return Ok(false) };
    if !has_even_diagonal(a.view())? {
        return Ok(false);
    }
    let spare = Sizer::of_matrix(&a).product([order, width, order]);
    let Some(mut gram) = GrowingGram::new(model, a.view(), width, spare)? else { return Ok(false) };

    make_diagonal_real(a.view_mut(), Symmetry::Hermitian)?;
    for supertile in pieces(0..order, gram.capacity()) {
        for j in pieces(supertile.start..order, width) {
            let mut rows = a.view_mut().block(j.start.., supertile.start..j.end);
            let (l, mut panel) = rows.view_mut().split_cols(j.start - supertile.start);
            let l = l.view().col_range(..l.cols().min(supertile.len()));
            let is_own = j.start < supertile.end;
            let finish = |square: MatMut| if is_own { factor(square) } else { Ok(()) };
            match l.is_empty() {
                true => finish(panel.view_mut().row_range(..j.len()))?,
                false => update(panel.view_mut(), l, &mut gram, finish)?,
            }
            let (square, below) = panel.split_rows(j.len());
            if is_own && !below.is_empty() {
                trsm(below.adjoint(), ONE, square.view().lower())?;
                gram.hold(rows.view().row_range(j.len()..), j.start - supertile.start)?;
            }
        }
    }
    Ok(true)
}

/// Whether the diagonal is even enough for updates with no certificate.
///
/// Those change `aᵢⱼ` by a fraction of a roundoff of `√(aᵢᵢ aⱼⱼ)`. If a penalty makes `aⱼⱼ` huge while `xⱼ` is of ordinary size, that would
/// swamp equation `i`, which native products leave intact.
fn has_even_diagonal(a: MatRef) -> Result<bool> {
    /// The largest ratio of two entries. The change is then within ten roundoffs or so of the smaller.
    const SPREAD: f64 = 1024.0;
    let extreme = |reduction: Reduction| {
        total::<f64, 1>(reduction, [Of(a.diagonal())], |[entry]| entry.widened().real_part())
    };
    Ok(extreme(Reduction::Max)? / SPREAD <= extreme(Reduction::Min)?)
}

/// Subtracts `l lᴴ`, which the `gram` holds, from a `panel`. Its diagonal block goes on to `finish` while the rest is still updated.
fn update(
    panel: MatMut,
    l: MatRef,
    gram: &mut GrowingGram,
    finish: impl FnOnce(MatMut) -> Result<()> + Send,
) -> Result<()> {
    let ((height, width), (held, sums)) = (panel.shape(), gram.last_rows(l.rows()));
    let ((beside, rest), cols, below) = (l.split_rows(width), 0..width, width..height);
    let (first, others) = (0..sums.rows(), sums.rows()..sums.cols());
    let (mut tasks, [panel, sums]) =
        Tasks::new(Tiling { concurrent: true, ..Tiling::in_order(sums.rows()) }, [panel, sums]);
    let parts = [panel.part(&cols, &cols), sums.part(&first, &first)];
    tasks.submit(("potrf", Priority::Critical), [], parts, move |[], [mut square, sums]| {
        if !held.try_subtract(square.view_mut(), 0, sums)? {
            rank_update(square.view_mut(), RankUpdate::gram(-ONE, beside), ONE)?;
        }
        finish(square)
    })?;
    if !below.is_empty() {
        let parts = [panel.part(&below, &cols), sums.part(&first, &others)];
        tasks.submit(("gemm", Priority::Column(0)), [], parts, move |[], [mut c, sums]| {
            if held.try_subtract(c.view_mut(), width, sums)? {
                Ok(())
            } else {
                gemm(c, -ONE, rest, beside.adjoint(), ONE)
            }
        })?;
    }
    tasks.run()
}
