//! The factorizations that choose their pivots from the whole of what remains: `L D Lᴴ`, Cholesky and QR.
//!
//! All three stand on one [`HermitianPanel`], since the pivots of a QR are those of the Cholesky factorization of `Aᴴ A`.

pub(crate) mod cholesky;
mod hidden;
pub(crate) mod ldl;
pub(crate) mod qr;

use std::ops::Range;

use super::blas::gemm;
use super::entrywise::{gather_rows, update};
use super::pieces;
use crate::Result;
use crate::backend::{HermitianPanel, MatMut, MatRef, ONE, PivotRule, Workspace};
use crate::tuning::algo::{hermitian_panel_width, hermitian_strip};

/// The columns of each panel, for this many pivots of `a`.
fn panels(a: &MatMut, count: usize) -> impl Iterator<Item = Range<usize>> + use<> {
    pieces(0..count, hermitian_panel_width(a.rows(), a.backend().is_host_memory()).min(HermitianPanel::WIDTH))
}

/// Factors some `columns` of the Hermitian matrix in the lower triangle of `a`, and updates the rest unless this `is_last`.
fn eliminate(
    mut a: MatMut,
    columns: Range<usize>,
    is_last: bool,
    order: MatMut,
    rule: PivotRule,
) -> Result<()> {
    let (n, end, depth) = (a.rows(), columns.end, if is_last { 0 } else { columns.len() + 1 });
    let [mut x, mut y] = [a.column_major_workspace(n, depth)?, a.column_major_workspace(n, depth)?];
    // cuBLAS would carry a NaN from the diagonal's imaginary part, which is not to be read, into its real part.
    if columns.start == 0 && !is_last && a.dtype().is_complex() {
        update(a.view_mut().diagonal(), [], |entry, []| entry.real_part())?;
    }
    let update = [x.view_mut(), y.view_mut()];
    a.backend().hermitian_panel(HermitianPanel {
        source: None,
        l: a.view_mut(),
        columns,
        order,
        update,
        rule,
    })?;
    // The strips overwrite a little of the upper triangle, which nothing reads.
    pieces(end..n, hermitian_strip(n - end, a.backend().is_host_memory())).filter(|_| !is_last).try_for_each(
        |strip| {
            let (x, y) = (x.view().row_range(strip.start..), y.view().row_range(strip.clone()));
            gemm(a.view_mut().block(strip.start.., strip), -ONE, x, y.adjoint(), ONE)
        },
    )
}

/// The place that each row has gone to, given the row that has come to each place.
pub(crate) fn places_of(order: MatRef) -> Result<Workspace> {
    let mut places = order.index_workspace(order.rows())?;
    order.backend().invert_permutation(places.view_mut(), order).map(|()| places)
}

/// Puts the rows of `permuted` back in their first places.
pub(crate) fn unpermute(x: MatMut, permuted: MatRef, order: MatRef) -> Result<()> {
    gather_rows(x, permuted, places_of(order)?.view())
}
