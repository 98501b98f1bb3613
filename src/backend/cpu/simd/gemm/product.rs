//! Goto's real matrix product on one thread.
//!
//! Both factors are copied, a block at a time, into the order in which the innermost loop reads them.
//! faer leaves one of them where it lies, so on tiles of a large matrix its speed hangs on their strides.
//!
//! ```text
//!   c        a: a block, in L2     b: a slab, of which one sliver is in L1
//!  ┌─┬───┐       ┌───────┐            ┌─┬─┬─┐
//!  ├─┘   │  +=   ├───────┤      ×     │ │ │ │     A tile of c, in registers, is
//!  │     │       ├───────┤            │ │ │ │     the product of two slivers.
//!  └─────┘       └───────┘            └─┴─┴─┘
//! ```

use super::pack::pack;
use super::registers::{Slivers, in_registers};
use super::{HEIGHT, Job, PackingBuffer, Vector, try_job};
use crate::backend::cpu::ops::pairwise::Product;
use crate::backend::{Mask, ONE};
use crate::tuning::cpu::{BLOCK_SLIVERS, LEAST_PACKED, SLAB_COLUMNS, SLAB_DEPTH};
use crate::types::element::Widen;

/// Says whether it has made the product. It leaves complex and thin ones alone.
pub(crate) fn try_product(product: Product) -> bool {
    let Product { c, mask, alpha, a, b, beta } = product;
    let product = match c.is_column_major() {
        true => Product { c, mask, alpha, a, b, beta },
        false => Product { c: c.t(), mask: mask.transposed(), alpha, a: b.t(), b: a.t(), beta },
    };
    let sizes = [product.c.rows(), product.c.cols(), a.cols()];
    let thin = sizes.into_iter().zip(LEAST_PACKED).any(|(size, least)| size < least);
    !thin && product.c.is_column_major() && try_job(a.dtype(), product)
}

impl Job for Product<'_> {
    #[inline(always)]
    unsafe fn run<V: Vector, const WIDTH: usize>(self, workspace: &mut PackingBuffer) {
        let Self { c, mask, alpha, a, b, beta } = self;
        let ((m, n), k, height) = (c.shape(), a.cols(), HEIGHT * V::LANES);
        assert!(c.is_column_major() && a.rows() == m && b.shape() == (k, n) && k > 0);
        let (mut c, a, b) = (c.stored::<V::Scalar>(), a.stored::<V::Scalar>(), b.stored::<V::Scalar>());

        // Blocks are of even size, so that none is left too small to repay its pass over the others.
        let even =
            |len: usize, most: usize, grain: usize| len.div_ceil(len.div_ceil(most)).next_multiple_of(grain);
        let (depth, slab_cols) = (even(k, SLAB_DEPTH, 8), even(n, SLAB_COLUMNS, WIDTH));
        let block_rows = even(m, BLOCK_SLIVERS * height, height);
        let (block, slab) =
            workspace.scalars::<V>(depth * (block_rows + slab_cols)).split_at_mut(depth * block_rows);
        // Against a single block each sliver of `b` is used once. If its columns are runs, it is packed
        // just before that use, and never leaves L1.
        let unslabbed = m <= block_rows && b.row_stride() == 1;

        for left in (0..n).step_by(slab_cols) {
            for first in (0..k).step_by(depth) {
                let (cols, depth) = (slab_cols.min(n - left), depth.min(k - first));
                let scalars = [alpha, if first == 0 { beta } else { ONE }].map(V::Scalar::from_complex64);
                let lines = b.submatrix(first, left, depth, cols).transpose();
                if !unslabbed {
                    // SAFETY: the caller's promise.
                    unsafe { pack::<V>(slab, lines, WIDTH) };
                }
                for top in (0..m).step_by(block_rows) {
                    let rows = block_rows.min(m - top);
                    // SAFETY: the caller's promise.
                    unsafe { pack::<V>(block, a.submatrix(top, first, rows, depth), height) };
                    for line in (0..cols).step_by(WIDTH) {
                        let (j, width) = (left + line, WIDTH.min(cols - line));
                        let b = &mut slab[if unslabbed { 0 } else { line * depth }..][..WIDTH * depth];
                        if unslabbed {
                            // SAFETY: the caller's promise.
                            unsafe { pack::<V>(b, lines.subrows(line, width), WIDTH) };
                        }
                        for (i, a) in (top..top + rows).step_by(height).zip(block.chunks(height * depth)) {
                            let c = c.as_mut().submatrix_mut(i, j, height.min(m - i), width);
                            let share = (i - top) / height * b.len() / BLOCK_SLIVERS;
                            let upcoming = match unslabbed {
                                // Packing this sliver has already asked for the next.
                                true => lines.ptr_at(line + 2 * WIDTH + share / depth, share % depth),
                                false => b.as_ptr_range().end.wrapping_add(share),
                            };
                            // SAFETY: the caller's promise.
                            unsafe {
                                tile::<V, WIDTH>(c, mask.seen_from(i, j), Slivers { a, b, upcoming }, scalars)
                            };
                        }
                    }
                }
            }
        }
    }
}

/// A ragged or masked tile is made in a whole one, and copied.
///
/// # Safety
/// The processor has `V`'s features.
#[inline(always)]
unsafe fn tile<V: Vector, const WIDTH: usize>(
    mut c: faer::MatMut<V::Scalar>,
    mask: Mask,
    slivers: Slivers<V::Scalar>,
    scalars: [V::Scalar; 2],
) {
    let (rows, cols) = c.shape();
    let (lowest, highest) = mask.diagonals(rows, cols);
    if highest <= -(rows as isize) || lowest >= cols as isize {
        return;
    }
    let stored = |j: usize| {
        let clamp = |row: isize| row.clamp(0, rows as isize) as usize;
        clamp(j as isize - highest)..clamp(j as isize - lowest + 1)
    };
    let whole = rows % V::LANES == 0 && cols == WIDTH && mask.covers((rows, cols));
    // SAFETY: zero bits are a vector. `spare` has the shape of the largest tile, and `c` is used only if whole.
    unsafe {
        let mut spare = std::mem::MaybeUninit::<[[V; HEIGHT]; WIDTH]>::uninit();
        let (start, stride) = match whole {
            true => (c.as_ptr_mut(), c.col_stride()),
            false => (spare.write(std::mem::zeroed()).as_mut_ptr().cast(), (HEIGHT * V::LANES) as isize),
        };
        let copied = 0..if whole { 0 } else { cols };
        for j in copied.clone() {
            stored(j).for_each(|i| *start.offset(j as isize * stride).add(i) = c[(i, j)]);
        }
        match rows.div_ceil(V::LANES) {
            1 => in_registers::<V, 1, WIDTH>(start, stride, slivers, scalars),
            2 => in_registers::<V, 2, WIDTH>(start, stride, slivers, scalars),
            _ => in_registers::<V, HEIGHT, WIDTH>(start, stride, slivers, scalars),
        }
        for j in copied {
            stored(j).for_each(|i| c[(i, j)] = *start.offset(j as isize * stride).add(i));
        }
    }
}
