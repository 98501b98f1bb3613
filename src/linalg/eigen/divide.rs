//! The eigenproblem of a real tridiagonal matrix, by divide and conquer.
//!
//! The eigenvectors are a product of block diagonal matrices: that of the leaves, and one for each level of merges.
//! A merge needs only the first and last rows of the product so far, so the values take O(n²) work. The product
//! itself is taken afterwards from the top down, for just the columns that are wanted.

use super::block_diagonal;
use crate::Result;
use crate::backend::fused::Binary;
use crate::backend::{BANDWIDTH, Mask, MatMut, MatRef, Merge, Workspace, ZERO};
use crate::formula::Reduction;
use crate::linalg::blas::scale;
use crate::linalg::entrywise::Arg::{Col, Of, Row, Scalar};
use crate::linalg::entrywise::{map, reduced_to, update};
use crate::types::element::HasDType;

/// Writes all the `values`, and the `vectors` from the `first` on. The matrix is larger than one leaf.
pub(crate) fn eigh(mut values: MatMut, mut vectors: MatMut, first: usize, tridiagonal: MatRef) -> Result<()> {
    let (n, backend, real) = (tridiagonal.rows(), tridiagonal.backend(), vectors.dtype().part());
    let leaf = n.div_ceil(n.div_ceil(BANDWIDTH).next_power_of_two());
    let (mut known, leaves) = solve_leaves(tridiagonal, leaf)?;
    // A leaf that has not converged must not upset the merges, so its member is merged as zeros, and made NaN again after.
    let leaf_maxima = reduced_to((1, 1), Reduction::Max, [Of(known.view().col_range(..1))], |[value]| value)?;
    update(known.view_mut(), [Of(leaf_maxima.view())], |entry, [maximum]| {
        maximum.is_nan().select(entry.constant(0.0), entry)
    })?;

    let mut levels = Vec::new();
    if !vectors.is_empty() {
        let mut rounded = leaves.workspace_of(real, leaf, leaves.cols())?;
        map(rounded.view_mut(), [Of(leaves.view())], |[entry]| entry)?;
        levels.push(rounded);
    }
    drop(leaves);
    let (mut merged, couplings) = (known.column_major_workspace(n, 3)?, tridiagonal.col_range(1..));
    for half in std::iter::successors(Some(leaf), |half| Some(2 * half)).take_while(|&half| half < n) {
        let (is_top, order) = (2 * half >= n, n.min(2 * half));
        let kept = if is_top || vectors.is_empty() { vectors.cols() } else { n };
        let (mut level, first) = (known.workspace_of(real, order, kept)?, if is_top { first } else { 0 });
        backend.merge_eigenproblems(Merge {
            half,
            couplings,
            known: known.view(),
            merged: merged.view_mut(),
            vectors: level.view_mut(),
            first,
        })?;
        std::mem::swap(&mut known, &mut merged);
        levels.push(level);
    }
    map(values.view_mut(), [Of(known.view().col_range(..1)), Of(leaf_maxima.view())], |[value, maximum]| {
        maximum.is_nan().select(maximum, value)
    })?;
    if vectors.is_empty() {
        return Ok(());
    }

    // The product goes back and forth between the top level and the result, whose memory is free until then.
    let (mut product, mut is_in_result) = (levels.pop().expect("there has been a merge"), false);
    let mut result = vectors.view_mut().interleaved_parts().row_range(..n);
    while let Some(level) = levels.pop() {
        match is_in_result {
            true => block_diagonal::multiply(product.view_mut(), level.view(), result.view())?,
            false => block_diagonal::multiply(result.view_mut(), level.view(), product.view())?,
        }
        is_in_result = !is_in_result;
    }
    if is_in_result && vectors.dtype() == real {
        return Ok(());
    }
    if is_in_result {
        product.assign(Mask::ALL, vectors.view().interleaved_parts().row_range(..n))?;
    }
    map(vectors, [Of(product.view())], |[entry]| entry)
}

/// Tears the matrix into blocks of order `leaf`, and solves those as one batch. Returns what a [`Merge`] knows of
/// them, and their eigenvectors side by side.
fn solve_leaves(tridiagonal: MatRef, leaf: usize) -> Result<(Workspace, Workspace)> {
    let (n, members) = (tridiagonal.rows(), tridiagonal.batch_size());
    let (count, [d, e]) = (n.div_ceil(leaf), [0, 1].map(|k| tridiagonal.col_range(k..=k)));
    // The last leaf is filled up with entries that are coupled to nothing, and sort above every eigenvalue.
    let [mut diagonal, mut before] =
        [d.column_major_workspace(count * leaf, 1)?, d.column_major_workspace(count * leaf, 1)?];
    scale(before.view_mut(), Mask::ALL, ZERO)?;
    before.view_mut().row_range(1..n).assign(Mask::ALL, e.row_range(..n - 1))?;
    let (own, filler) = diagonal.view_mut().split_rows(n);
    map(filler, [Scalar(16.0 * n as f64)], |[above]| above)?;
    map(
        own,
        [Of(d), Of(before.view().row_range(..n)), Of(e), Row, Scalar(leaf as f64)],
        |[d, before, after, i, leaf]| {
            let place = i.re.binary(Binary::Rem, leaf.re);
            (d.re
                - place.eq(0.0).select(before.re.abs(), 0.0)
                - place.eq(leaf.re - 1.0).select(after.re.abs(), 0.0))
            .into()
        },
    )?;

    let (mut values, before) =
        (diagonal.reshaped(members * count, (leaf, 1)), before.reshaped(members * count, (leaf, 1)));
    let mut squares = values.workspace_of(f64::DTYPE, leaf, leaf)?;
    map(squares.view_mut(), [Of(values.view()), Of(before.view()), Row, Col], |[d, before, i, j]| {
        i.re.eq(j.re).select(d.re, i.re.eq(j.re + 1.0).select(before.re, 0.0)).into()
    })?;
    d.backend().small_eigh(values.view_mut(), squares.view_mut(), true)?;

    let (values, squares) =
        (values.reshaped(members, (count * leaf, 1)), squares.reshaped(members, (leaf, count * leaf)));
    let mut known = d.column_major_workspace(n, 3)?;
    let [first_row, last_row] = [0, leaf - 1].map(|row| squares.view().row_range(row..=row).t());
    for (k, column) in [values.view(), first_row, last_row].into_iter().enumerate() {
        known.view_mut().col_range(k..=k).assign(Mask::ALL, column.row_range(..n))?;
    }
    Ok((known, squares))
}
