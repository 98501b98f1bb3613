//! Equations between Schur forms, in tiles.
//!
//! A tile of the solution depends on those under it and to its left, whose terms are two products. So the tiles of an antidiagonal are
//! independent, and are solved together.

use std::ops::Range;

use super::{sizes, subdiagonal_sizes};
use crate::Result;
use crate::backend::{Equation, Mask, MatMut, MatRef, ONE, Tile, ZERO};
use crate::linalg::blas::{gemm, scale};

/// Overwrites the right-hand side `x` with the solution.
pub(in crate::linalg) fn solve_triangular(mut x: MatMut, mut equation: Equation) -> Result<()> {
    let (rows, cols) = x.shape();
    if let Equation::Stein { xb, .. } = &mut equation {
        scale(xb.view_mut(), Mask::ALL, ZERO)?;
    }
    if sizes(&x).is_small && sizes(&x.view().t()).is_small {
        return x.backend().solve_tiles(x, equation, &[[0..rows, 0..cols]]);
    }
    (0..x.batch_size()).try_for_each(|index| in_tiles(x.view_mut().member(index), equation.member(index)))
}

fn in_tiles(mut x: MatMut, mut equation: Equation) -> Result<()> {
    let [rows, cols] = match &equation {
        Equation::Sylvester { a, b } | Equation::Stein { a, b, .. } => [cut(*a)?, cut(*b)?],
        Equation::Root => cut(x.view()).map(|cuts| [cuts.clone(), cuts])?,
    };
    // A root begins with its diagonal tiles.
    let first = if let Equation::Root = equation { rows.len() - 1 } else { 0 };
    for wave in first..rows.len() + cols.len() - 1 {
        let tile = |(height, rows): (usize, &Range<usize>)| {
            Some([rows.clone(), cols.get(wave.checked_sub(height)?)?.clone()])
        };
        let tiles = Vec::from_iter(rows.iter().rev().enumerate().filter_map(tile));
        tiles.iter().try_for_each(|tile| take_known_terms(x.view_mut(), &mut equation, tile))?;
        x.backend().solve_tiles(x.view_mut(), equation.member(0), &tiles)?;
    }
    Ok(())
}

/// The rows of a Schur form, in runs of about a tile that cut no block.
fn cut(t: MatRef) -> Result<Vec<Range<usize>>> {
    let (below, side, n) = (subdiagonal_sizes(t)?, sizes(&t).tile, t.rows());
    let starts = (0..n).step_by(side).map(|k| k - usize::from(below[k] > 0.0));
    Ok(starts.clone().zip(starts.skip(1).chain([n])).map(|(start, end)| start..end).collect())
}

fn take_known_terms(x: MatMut, equation: &mut Equation, [rows, cols]: &Tile) -> Result<()> {
    let (upper, lower) = x.col_range(..cols.end).split_rows(rows.end);
    let (left, mut tile) = upper.row_range(rows.start..).split_cols(cols.start);
    let (left, under) = (left.view(), lower.view().col_range(cols.start..));
    match equation {
        Equation::Sylvester { a, b } => {
            gemm(tile.view_mut(), -ONE, a.block(rows.clone(), rows.end..), under, ONE)?;
            gemm(tile, -ONE, left, b.block(..cols.start, cols.clone()), ONE)
        }
        Equation::Stein { a, b, xb } => {
            gemm(
                tile,
                ONE,
                a.block(rows.clone(), rows.end..),
                xb.view().block(rows.end.., cols.clone()),
                ONE,
            )?;
            gemm(
                xb.view_mut().block(rows.clone(), cols.clone()),
                ONE,
                left,
                b.block(..cols.start, cols.clone()),
                ONE,
            )
        }
        Equation::Root if rows == cols => Ok(()),
        Equation::Root => {
            gemm(tile, -ONE, left.col_range(rows.end..), under.row_range(..cols.start - rows.end), ONE)
        }
    }
}
