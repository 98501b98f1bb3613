//! Cuts an elementwise pass into tiles that fit the cache, and shares them among threads.

use std::ops::Range;

use crate::backend::cpu::runtime::memory::CACHE_LINE;
use crate::backend::cpu::runtime::threads::map_reduce;
use crate::backend::view::loop_nest::{Axis, LoopNest};
use crate::tuning::cpu::{LEAST_TASKS, TASK_BYTES};

/// The most elements in a tile, unless it is one contiguous run.
pub(crate) const TILE_LEN: usize = TILE_SIDE * TILE_SIDE;
const TILE_SIDE: usize = 32;
/// The longest contiguous run: enough for the prefetchers to reach their stride.
const RUN_LEN: usize = 1 << 16;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Threads {
    One,
    AsManyAsPay,
}

/// A two-dimensional piece of a [`LoopNest`].
#[derive(Clone, Copy)]
pub(crate) struct Tile {
    pub dst: *mut u8,
    pub src: *const u8,
    pub inner: Axis,
    pub outer: Axis,
}

impl Tile {
    /// Calls `visit` with the first two addresses of each run along the inner axis.
    #[inline(always)]
    pub fn for_each_run<D, S>(self, mut visit: impl FnMut(*mut D, *const S)) {
        for run in 0..self.outer.len as isize {
            visit(
                self.dst.cast::<D>().wrapping_offset(run * self.outer.dst),
                self.src.cast::<S>().wrapping_offset(run * self.outer.src),
            );
        }
    }
}

/// Visits each pair of addresses in exactly one tile, and merges what the visits return.
pub(crate) fn reduce_tiles<R: Default + Send>(
    mut nest: LoopNest,
    threads: Threads,
    visit: impl Fn(Tile) -> R + Sync,
    merge: impl Fn(R, R) -> R + Sync + Send,
) -> R {
    let crossing = nest.crossing_axis();
    match crossing {
        Some(axis) => nest.axes[1..=axis].rotate_right(1),
        None if nest.axes.len() == 1 => nest.axes.push(Axis::SINGLE),
        None => {}
    }
    let (inner, outer) = (nest.axes[0], nest.axes[1]);
    let width = inner.len.min(match crossing {
        Some(_) => TILE_LEN / outer.len.min(TILE_SIDE),
        None if inner.is_contiguous() => RUN_LEN,
        None => TILE_LEN,
    });
    let height = (TILE_LEN / width).clamp(1, outer.len);
    let (across, down) = (inner.len.div_ceil(width), outer.len.div_ceil(height));

    let tile = |index: usize| {
        let (column, row) = (index % across * width, index / across % down * height);
        let mut dst = column as isize * inner.dst + row as isize * outer.dst;
        let mut src = column as isize * inner.src + row as isize * outer.src;
        let mut rest = index / across / down;
        for axis in &nest.axes[2..] {
            let step = (rest % axis.len) as isize;
            (dst, src, rest) = (dst + step * axis.dst, src + step * axis.src, rest / axis.len);
        }
        let (dst, src) = nest.addresses(dst, src);
        visit(Tile {
            dst,
            src,
            inner: Axis { len: width.min(inner.len - column), ..inner },
            outer: Axis { len: height.min(outer.len - row), ..outer },
        })
    };

    let count = across * down * nest.axes[2..].iter().map(|axis| axis.len).product::<usize>();
    // An element that shares its cache line with no other costs the whole line.
    let traffic = |stride: isize, size: usize| stride.unsigned_abs().saturating_mul(size).min(CACHE_LINE);
    let src_stride = if crossing.is_some() { outer.src } else { inner.src };
    let tile_bytes =
        width * height * (traffic(inner.dst, nest.dst_size) + traffic(src_stride, nest.src_size));
    let per_task = TASK_BYTES.div_ceil(tile_bytes);
    let in_turn = |tiles: Range<usize>| tiles.map(&tile).fold(R::default(), &merge);
    if count < LEAST_TASKS * per_task || threads == Threads::One {
        in_turn(0..count)
    } else {
        map_reduce(0..count, per_task, in_turn, &merge)
    }
}
