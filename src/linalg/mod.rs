//! Each algorithm, once, over the primitives of whichever backend its views live on.
//!
//! Shapes have been checked by the time a call gets here, and matrices are row- or column-major.
//! Only the variant on the left is written out: the others are the same code on transposed or
//! conjugated views.
#![forbid(unsafe_code)]

pub(crate) mod band;
pub(crate) mod blas;
pub(crate) mod cholesky;
pub(crate) mod condition;
pub(crate) mod cost;
pub(crate) mod determinant;
mod diagonal_blocks;
pub(crate) mod eigen;
pub(crate) mod entrywise;
pub(crate) mod exponential;
pub(crate) mod functions;
mod grading;
pub(crate) mod least_squares;
pub(crate) mod lu;
pub(crate) mod mixed;
mod panels;
pub(crate) mod parts;
mod permutation;
pub(crate) mod pivoted;
mod polynomial;
mod progress;
pub(crate) mod qr;
mod rayleigh;
pub(crate) mod reduce;
pub(crate) mod schur;
mod separation;
pub(crate) mod slabs;
pub(crate) mod solve;
pub(crate) mod spectrum;
pub(crate) mod svd;

use std::ops::Range;

use blas::integer::Model;
use cost::{Cost, Sizer};

use crate::Result;
use crate::backend::{Access, LeafSizes, Matrix, Priority, Tiling};
use crate::tuning::algo::UPDATE_WIDTH;
use crate::tuning::mixed::f16_tile;

/// The factorizations that solve a system.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Method {
    Cholesky,
    Lu,
    Qr,
}

impl Method {
    pub fn cost(self, sizer: Sizer, shape: [usize; 2]) -> Cost {
        match self {
            Self::Cholesky => cholesky::potrf_cost(sizer, shape[0]),
            Self::Lu => lu::getrf_cost(sizer, shape),
            Self::Qr => qr::geqrt_cost(sizer, shape, 1),
        }
    }
}

fn leaf_sizes(a: &Matrix<impl Access>) -> LeafSizes {
    a.backend().leaf_sizes(a.dtype())
}

fn tiling(a: &Matrix<impl Access>) -> Tiling {
    let order = a.rows().min(a.cols());
    match a.product_precision().is_f16() {
        false => a.backend().tiling(a.dtype(), order, a.batch_size()),
        true => Tiling { concurrent: true, ..Tiling::in_order(f16_tile(order)) },
    }
}

/// The width of the *supertiles* that turn work of this `order` on `a` into deep products on integers, if they are faster than a `tile` and there is
/// room. `cost` is that of the work in supertiles of a given width.
fn supertile_width(
    a: &Matrix<impl Access>,
    order: usize,
    tile: usize,
    cost: impl Fn(Sizer, usize) -> Cost,
) -> Result<Option<usize>> {
    let sizer = Sizer::of_matrix(a);
    let Some(width) = Model::of(a)
        .filter(|_| order > tile)
        .and_then(|model| model.supertile_width(order, tile, cost(sizer, tile)))
    else {
        return Ok(None);
    };
    Ok(sizer.has_room(cost(sizer, width).workspace)?.then_some(width))
}

/// `whole`, cut into pieces of `len`.
fn pieces(whole: Range<usize>, len: usize) -> impl DoubleEndedIterator<Item = Range<usize>> + Clone {
    whole.clone().step_by(len).map(move |first| first..whole.end.min(first.saturating_add(len)))
}

/// Splits the columns to the right of a panel into updates. The next panel's columns come first and alone, as the look-ahead.
fn updates(trailing: Range<usize>, tiling: Tiling) -> impl Iterator<Item = (Range<usize>, Priority)> {
    let ahead = trailing.end.min(trailing.start + if tiling.concurrent { tiling.width } else { 0 });
    let rest = pieces(ahead..trailing.end, tiling.run)
        .map(move |run| (run.clone(), Priority::Column(run.start / tiling.width)));
    pieces(trailing.start..ahead, tiling.width).map(|next| (next, Priority::Critical)).chain(rest)
}

/// Runs of whole blocks of `ib` that cover `count` columns, each at least `width` wide but the last.
fn groups(count: usize, ib: usize, width: usize) -> impl DoubleEndedIterator<Item = Range<usize>> {
    pieces(0..count, width.next_multiple_of(ib))
}

/// The width of the first and widest of those [`groups`].
fn group_width(count: usize, ib: usize, width: usize) -> usize {
    count.min(width.next_multiple_of(ib))
}

/// Where a recursion cuts `len > leaf`: near the middle, and so that leaves are full.
fn halve(len: usize, leaf: usize) -> usize {
    len.div_ceil(leaf).div_ceil(2) * leaf
}
