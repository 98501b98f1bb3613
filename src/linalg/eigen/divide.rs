//! The eigenproblem of a real tridiagonal matrix, by divide and conquer.
//!
//! The eigenvectors are a product of block diagonal matrices: that of the leaves, and one for each level of merges.
//! A merge needs only the first and last rows of the product so far, so the values take O(n²) work. The product
//! itself is taken afterwards from the top down, for just the columns that are wanted.
//!
//! The merges guarantee each value only to a few roundoffs of the largest, so bisection then refines the small ones.

use std::ops::Range;

use super::block_diagonal;
use crate::Result;
use crate::backend::fused::{Binary, Term};
use crate::backend::{BANDWIDTH, Bisection, Mask, MatMut, MatRef, Merge, Workspace, ZERO};
use crate::formula::Reduction;
use crate::linalg::blas::scale;
use crate::linalg::entrywise::Arg::{Col, Of, Row, Scalar};
use crate::linalg::entrywise::{map, reduced_to, update};
use crate::types::element::HasDType;

/// A leaf goes to Jacobi's method if it is graded by more than this. Only its vectors are at stake, and a milder grading, which
/// the end of any reduction has, leaves them most of their digits.
const LEAF_GRADING: f64 = 1e-6;

/// Writes all the `values`, of which only the `wanted` ones are refined. The `vectors` are those of the wanted ones, if there
/// are any columns. The matrix is larger than one leaf.
pub(crate) fn eigh(
    mut values: MatMut,
    wanted: Range<usize>,
    vectors: MatMut,
    tridiagonal: MatRef,
) -> Result<()> {
    let (n, precision) = (tridiagonal.rows(), vectors.dtype().epsilon());
    let peak = reduced_to((1, 1), Reduction::Max, [Of(tridiagonal)], |[entry]| entry.modulus().into())?;
    // The merges take entries near one. A row of zeros above and below gives every row two neighbours.
    let mut padded = tridiagonal.column_major_workspace(n + 2, 2)?;
    scale(padded.view_mut(), Mask::ALL, ZERO)?;
    map(padded.view_mut().row_range(1..=n), [Of(tridiagonal), Of(peak.view())], |[entry, peak]| {
        entry.scaled((-peak.re.exponent()).power_of_two())
    })?;
    conquer(values.view_mut(), vectors, wanted.start, padded.view(), peak.view())?;
    refine(values, wanted, tridiagonal, precision)
}

/// Refines the small ones among the `wanted` values. `precision` is the machine epsilon of the matrix's own type.
pub(super) fn refine(
    values: MatMut,
    wanted: Range<usize>,
    tridiagonal: MatRef,
    precision: f64,
) -> Result<()> {
    let ends = [0, values.rows() - 1].map(|end| values.view().row_range(end..=end));
    let bounds = bisection_bounds(ends, precision)?;
    let (first, values) = (wanted.start, values.row_range(wanted));
    tridiagonal.backend().bisect_eigenvalues(Bisection { values, first, tridiagonal, bounds: bounds.view() })
}

/// The bounds of a [`Bisection`], given the ends of the spectrum and the machine epsilon of the matrix's own type. Below the
/// limit, an error of a few roundoffs of the norm is tens of roundoffs of the value.
pub(crate) fn bisection_bounds([least, greatest]: [MatRef; 2], precision: f64) -> Result<Workspace> {
    let (share, mut bounds) =
        ((8.0 * f64::EPSILON / precision).min(0.125), least.column_major_workspace(1, 2)?);
    map(bounds.view_mut(), [Of(least), Of(greatest), Scalar(share), Col], |[least, greatest, share, j]| {
        (least.modulus().max(greatest.modulus()) * j.re.eq(0.0).select(share.re, 8.0 * f64::EPSILON)).into()
    })?;
    Ok(bounds)
}

/// Solves the `padded` matrix, and scales its values back by the exponent of the `peak`.
fn conquer(
    mut values: MatMut,
    mut vectors: MatMut,
    first: usize,
    padded: MatRef,
    peak: MatRef,
) -> Result<()> {
    let (n, backend, real) = (values.rows(), values.backend(), vectors.dtype().part());
    let (leaf, tears) = (n.div_ceil(n.div_ceil(BANDWIDTH).next_power_of_two()), tears(padded)?);
    let (mut known, leaves) = solve_leaves(padded, tears.view(), leaf)?;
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
    let mut merged = known.column_major_workspace(n, 3)?;
    for half in std::iter::successors(Some(leaf), |half| Some(2 * half)).take_while(|&half| half < n) {
        let (is_top, order) = (2 * half >= n, n.min(2 * half));
        let kept = if is_top || vectors.is_empty() { vectors.cols() } else { n };
        let (mut level, first) = (known.workspace_of(real, order, kept)?, if is_top { first } else { 0 });
        backend.merge_eigenproblems(Merge {
            half,
            tears: tears.view().row_range(1..),
            known: known.view(),
            merged: merged.view_mut(),
            vectors: level.view_mut(),
            first,
        })?;
        std::mem::swap(&mut known, &mut merged);
        levels.push(level);
    }
    map(
        values.view_mut(),
        [Of(known.view().col_range(..1)), Of(leaf_maxima.view()), Of(peak)],
        |[value, maximum, peak]| {
            maximum.is_nan().select(maximum, value.scaled(peak.re.exponent().power_of_two()))
        },
    )?;
    if vectors.is_empty() {
        return Ok(());
    }

    // The product goes back and forth between the top level and the result, whose memory is free until then.
    let top = levels.pop().expect("there has been a merge");
    let (mut product, mut is_in_result) = (top.normwise_if(vectors.is_normwise()), false);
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

/// The terms `ρ w wᵀ` that take away the coupling at each tear. There is a tear under each row of the `padded` matrix but
/// the last.
///
/// The usual `w = (1, ±1)` subtracts the coupling from both corners, which would swamp a corner that is much smaller. So the
/// corners share it in proportion to the roots of their sizes, and the larger gives up no more than it has.
fn tears(padded: MatRef) -> Result<Workspace> {
    let n = padded.rows() - 2;
    let mut tears = padded.column_major_workspace(n + 1, 3)?;
    scale(tears.view_mut().row_range(..1), Mask::ALL, ZERO)?;
    let column = |k: usize, first: usize| Of(padded.block(first..first + n, k..=k));
    let args = [column(1, 0), column(0, 1), column(1, 1), column(0, 2), column(1, 2), Col];
    map(tears.view_mut().row_range(1..), args, |[before, upper, coupling, lower, after, j]| {
        // A zero on the diagonal, as in the matrix of an SVD, has the size of its other neighbour.
        let [upper, lower] =
            [(upper, before), (lower, after)].map(|(d, e)| d.re.eq(0.0).select(e.re, d.re).abs());
        let (larger, smaller, size) = (upper.max(lower), upper.min(lower).max(1e-300), coupling.re.abs());
        let rho = (size * (larger / smaller).sqrt()).min(larger).max(size);
        let (ratio, one) = (rho.gt(0.0).select(coupling.re / rho, 0.0), 1.0.like(rho));
        let weight = (j.re.eq(1.0).eq(upper.lt(lower))).select(ratio, one);
        j.re.eq(0.0).select(rho, weight).into()
    })?;
    Ok(tears)
}

/// Tears the matrix into blocks of order `leaf`, and solves those as one batch. Returns what a [`Merge`] knows of
/// them, and their eigenvectors side by side.
fn solve_leaves(padded: MatRef, tears: MatRef, leaf: usize) -> Result<(Workspace, Workspace)> {
    let (n, members) = (padded.rows() - 2, padded.batch_size());
    let (count, d) = (n.div_ceil(leaf), padded.block(1..=n, ..1));
    // The last leaf is filled up with entries that are coupled to nothing, and sort above every eigenvalue.
    let [mut diagonal, mut before] =
        [d.column_major_workspace(count * leaf, 1)?, d.column_major_workspace(count * leaf, 1)?];
    scale(before.view_mut().row_range(n..), Mask::ALL, ZERO)?;
    before.view_mut().row_range(..n).assign(Mask::ALL, padded.block(..n, 1..))?;
    let (own, filler) = diagonal.view_mut().split_rows(n);
    map(filler, [Scalar(16.0)], |[above]| above)?;
    let tear = |first: usize, k: usize| Of(tears.block(first..first + n, k..=k));
    let args = [Of(d), tear(0, 0), tear(0, 2), tear(1, 0), tear(1, 1), Row, Scalar(leaf as f64)];
    map(own, args, |[d, above, as_lower, below, as_upper, i, leaf]| {
        let place = i.re.binary(Binary::Rem, leaf.re);
        let at_top = place.eq(0.0).select(above.re * as_lower.re * as_lower.re, 0.0);
        let at_bottom = place.eq(leaf.re - 1.0).select(below.re * as_upper.re * as_upper.re, 0.0);
        (d.re - at_top - at_bottom).into()
    })?;

    let (mut values, before) =
        (diagonal.reshaped(members * count, (leaf, 1)), before.reshaped(members * count, (leaf, 1)));
    let mut squares = values.workspace_of(f64::DTYPE, leaf, leaf)?;
    map(squares.view_mut(), [Of(values.view()), Of(before.view()), Row, Col], |[d, before, i, j]| {
        i.re.eq(j.re).select(d.re, i.re.eq(j.re + 1.0).select(before.re, 0.0)).into()
    })?;
    d.backend().small_eigh(values.view_mut(), squares.view_mut(), true, LEAF_GRADING)?;

    let (values, squares) =
        (values.reshaped(members, (count * leaf, 1)), squares.reshaped(members, (leaf, count * leaf)));
    let mut known = d.column_major_workspace(n, 3)?;
    let [first_row, last_row] = [0, leaf - 1].map(|row| squares.view().row_range(row..=row).t());
    for (k, column) in [values.view(), first_row, last_row].into_iter().enumerate() {
        known.view_mut().col_range(k..=k).assign(Mask::ALL, column.row_range(..n))?;
    }
    Ok((known, squares))
}
