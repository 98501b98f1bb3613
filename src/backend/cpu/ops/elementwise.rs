//! Copies of strided arrays.

use std::ptr;

use super::convert::{STREAMING_BYTES, stream};
use super::tiles::{TILE_LEN, Threads, Tile, reduce_tiles};
use crate::backend::cpu::runtime::memory::{CACHE_LINE, prefetch};
use crate::backend::cpu::runtime::vectors::vectorized;
#[cfg(target_arch = "x86_64")]
use crate::backend::cpu::simd::turn;
use crate::backend::{View, ViewMut};

/// # Safety
/// The tile's addresses hold elements of the kernel's type. Those of `dst` may be written, and
/// none of them is also in `src`.
pub(crate) type TileKernel = unsafe fn(Tile);

pub(crate) fn copy(dst: ViewMut, src: View) {
    let streaming = dst.bytes() >= STREAMING_BYTES;
    copy_with(dst, src, Threads::AsManyAsPay, streaming);
}

/// Copies on this thread alone. With `streaming`, long runs are written past the cache.
#[cfg(feature = "cuda")]
pub(crate) fn copy_serially(dst: ViewMut, src: View, streaming: bool) {
    copy_with(dst, src, Threads::One, streaming);
}

fn copy_with(dst: ViewMut, src: View, threads: Threads, streaming: bool) {
    assert_eq!(dst.dtype(), src.dtype());
    let (size, kernel) = (dst.dtype().size(), copy_kernel(dst.dtype().size()));
    // SAFETY: the tiles are disjoint parts of the two views, and one this long is a single run.
    let copy_tile = |tile: Tile| unsafe {
        match streaming && tile.inner.is_contiguous() && tile.inner.len >= TILE_LEN {
            true => stream(tile.dst, tile.src, tile.inner.len * size),
            false => kernel(tile),
        }
    };
    reduce_tiles(&dst, &src, threads, copy_tile, |(), ()| ());
}

/// Moving bits needs only their width.
pub(crate) fn copy_kernel(size: usize) -> TileKernel {
    match size {
        1 => copy_tile::<[u8; 1]>,
        2 => copy_tile::<[u8; 2]>,
        4 => copy_tile::<[u8; 4]>,
        8 => copy_tile::<[u8; 8]>,
        16 => copy_tile::<[u8; 16]>,
        _ => unreachable!("no element has {size} bytes"),
    }
}

/// # Safety
/// See [`TileKernel`].
unsafe fn copy_tile<W: Copy>(tile: Tile) {
    let Tile { inner, outer, .. } = tile;
    if (inner.dst, outer.src) == (1, 1) && inner.src != 1 && inner.len.min(outer.len) >= SIDE {
        // SAFETY: the caller's promise.
        return unsafe { transpose_tile::<W>(tile) };
    }
    // SAFETY: every address is one of the tile's, and source and destination do not overlap.
    tile.for_each_run(|dst: *mut W, src: *const W| unsafe {
        if inner.is_contiguous() {
            ptr::copy_nonoverlapping(src, dst, inner.len);
        } else if (inner.dst, inner.src) == (1, 0) {
            let value = src.read();
            (0..inner.len).for_each(|i| dst.add(i).write(value));
        } else {
            for i in 0..inner.len as isize {
                dst.offset(i * inner.dst).write(src.offset(i * inner.src).read());
            }
        }
    });
}

/// The side of a square that is read whole and then written whole.
pub(super) const SIDE: usize = 8;

/// A transposing copy, by squares. At a power-of-two stride a tile's cache lines evict each other, so each is
/// used at once. The last square along a side overlaps the one before, unless the side is a multiple of [`SIDE`].
///
/// # Safety
/// See [`TileKernel`]. No side is shorter than a square's. `dst` runs along the inner one, and `src` along the outer.
pub(super) unsafe fn transpose_tile<W: Copy>(Tile { dst, src, inner, outer }: Tile) {
    let (dst, src, next_across) = (dst.cast::<W>(), src.cast::<W>(), inner.len as isize);
    // The next tile lies beside this one, unless the rows of `dst` are short.
    let is_narrow = outer.dst.unsigned_abs() <= 4 * inner.len;
    let next_down = if is_narrow { outer.len as isize } else { next_across * inner.src };
    let corners = |len: usize| (0..len).step_by(SIDE).map(move |first| first.min(len - SIDE) as isize);
    vectorized(
        #[inline(always)]
        move || {
            for j in corners(outer.len) {
                for i in corners(inner.len) {
                    let (to, from) =
                        (dst.wrapping_offset(j * outer.dst + i), src.wrapping_offset(i * inner.src + j));
                    // The runs are too short for the processor to see a stream in them.
                    let starts_line =
                        |index: isize| (index as usize * size_of::<W>()).is_multiple_of(CACHE_LINE);
                    if starts_line(j) {
                        (0..SIDE as isize)
                            .for_each(|line| prefetch(from.wrapping_offset(line * inner.src + next_down)));
                    }
                    if starts_line(i) {
                        (0..SIDE as isize)
                            .for_each(|line| prefetch(to.wrapping_offset(line * outer.dst + next_across)));
                    }
                    // SAFETY: the square lies within the tile.
                    unsafe { transpose_square((to, outer.dst), (from, inner.src)) };
                }
            }
        },
    );
}

/// # Safety
/// Each argument is the first address of a square and the stride of its lines. The first may be written, and the second read.
#[inline(always)]
unsafe fn transpose_square<W: Copy>(
    (to, to_stride): (*mut W, isize),
    (from, from_stride): (*const W, isize),
) {
    let at = |i: usize, j: usize| {
        (
            to.wrapping_offset(j as isize * to_stride).wrapping_add(i),
            from.wrapping_offset(i as isize * from_stride).wrapping_add(j),
        )
    };
    #[cfg(target_arch = "x86_64")]
    if matches!(size_of::<W>(), 4 | 8) && is_x86_feature_detected!("avx") {
        for (i, j) in [(0, 0), (turn::SIDE, 0), (0, turn::SIDE), (turn::SIDE, turn::SIDE)] {
            // SAFETY: that is a quarter of each square, and the processor has the feature.
            unsafe { turn::turn((at(i, j).0, to_stride), (at(i, j).1, from_stride)) };
        }
        return;
    }
    for j in 0..SIDE {
        for i in 0..SIDE {
            // SAFETY: the caller's promise.
            unsafe { *at(i, j).0 = *at(i, j).1 };
        }
    }
}
