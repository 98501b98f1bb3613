//! Packs a matrix into slivers, and back. A sliver is a panel of a few rows, stored contiguously by columns.

use super::{CACHE_LINE, Vector};
use crate::backend::cpu::runtime::memory::prefetch;
use crate::backend::cpu::simd::turn::{SIDE, turn};

/// The prefetch distance, in rows or columns of the matrix. Each is too short for the hardware prefetcher to detect a stream.
const LOOK_AHEAD: isize = 8;

/// Cuts `src` into slivers of `height` rows, a multiple of `SIDE`. The last is filled up with zeros.
///
/// # Safety
/// The processor has `V`'s features.
#[inline(always)]
pub(crate) unsafe fn pack<V: Vector>(slivers: &mut [V::Scalar], src: faer::MatRef<V::Scalar>, height: usize) {
    let ((rows, depth), (down, across)) = (src.shape(), (src.row_stride(), src.col_stride()));
    let slivers = &mut slivers[..rows.next_multiple_of(height) * depth];
    let place = |i: usize, l: usize| (i / height * depth + l) * height + i % height;
    slivers[(rows - rows % height) * depth..].fill(Default::default());
    let (from, to) = (src.as_ptr(), slivers.as_mut_ptr());
    // SAFETY: every run that is read lies within `src`, and every one that is written within a sliver.
    let (done_rows, done_depth) = unsafe {
        if down == 1 {
            let whole = rows - rows % height;
            for l in 0..depth {
                for i in (0..whole).step_by(height) {
                    let run = from.offset(l as isize * across).add(i);
                    for line in (0..height).step_by(CACHE_LINE / size_of::<V::Scalar>()) {
                        prefetch(run.wrapping_offset(LOOK_AHEAD / 2 * across).wrapping_add(line));
                    }
                    to.add(place(i, l)).copy_from_nonoverlapping(run, height);
                }
                for i in (whole..rows - rows % SIDE).step_by(SIDE) {
                    to.add(place(i, l))
                        .copy_from_nonoverlapping(from.offset(l as isize * across).add(i), SIDE);
                }
            }
            (rows - rows % SIDE, depth)
        } else if across == 1 {
            let (whole, deep) = (rows - rows % SIDE, depth - depth % SIDE);
            for i in (0..whole).step_by(SIDE) {
                for l in (0..deep).step_by(SIDE) {
                    let square = from.offset(i as isize * down).add(l);
                    for row in LOOK_AHEAD..LOOK_AHEAD + SIDE as isize {
                        prefetch(square.wrapping_offset(row * down));
                    }
                    turn((to.add(place(i, l)), height as isize), (square, down));
                }
            }
            (whole, deep)
        } else {
            (0, 0)
        }
    };
    for l in if done_rows == rows { done_depth } else { 0 }..depth {
        for i in if l < done_depth { done_rows } else { 0 }..rows {
            slivers[place(i, l)] = src[(i, l)];
        }
    }
}

/// Copies one sliver of `height` rows back.
///
/// # Safety
/// The processor has `V`'s features.
#[inline(always)]
pub(crate) unsafe fn unpack<V: Vector>(
    mut dst: faer::MatMut<V::Scalar>,
    sliver: &[V::Scalar],
    height: usize,
) {
    let ((rows, depth), down) = (dst.shape(), dst.row_stride());
    let src =
        faer::MatRef::from_column_major_slice(&sliver[..height * depth], height, depth).subrows(0, rows);
    if dst.col_stride() != 1 || rows % SIDE != 0 || depth % SIDE != 0 {
        return dst.copy_from(src);
    }
    for i in (0..rows).step_by(SIDE) {
        for l in (0..depth).step_by(SIDE) {
            // SAFETY: the caller's promise, and the square lies within both matrices.
            unsafe {
                turn(
                    (dst.as_ptr_mut().offset(i as isize * down).add(l), down),
                    (src.as_ptr().add(l * height + i), height as isize),
                )
            };
        }
    }
}
