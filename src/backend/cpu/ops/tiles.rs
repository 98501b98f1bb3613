//! Cuts an elementwise pass into tiles that fit the cache, and shares them among threads.

use std::ops::Range;

use crate::backend::cpu::runtime::memory::CACHE_LINE;
use crate::backend::cpu::runtime::threads::map_reduce;
use crate::backend::{Axis, Nest, View, ViewMut};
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

/// A side of a [`Tile`]. Its strides are in elements.
#[derive(Clone, Copy)]
pub(crate) struct Side {
    pub len: usize,
    pub dst: isize,
    pub src: isize,
}

impl Side {
    pub fn is_contiguous(self) -> bool {
        self.dst == 1 && self.src == 1
    }
}

/// A two-dimensional piece of a destination, and the same piece of a source.
#[derive(Clone, Copy)]
pub(crate) struct Tile {
    pub dst: *mut u8,
    pub src: *const u8,
    pub inner: Side,
    pub outer: Side,
}

impl Tile {
    /// The one tile that covers a small pair of views, if they have at most two axes. Their nest would cost more than the pass.
    #[inline]
    fn covering(dst: &ViewMut, src: &View) -> Option<Self> {
        assert!(dst.shape().iter().eq(src.shape()));
        let (mut sides, mut count) = ([Side { len: 1, dst: 1, src: 1 }; 2], 0);
        for ((len, dst), &src) in dst.layout().axes().zip(src.strides()).filter(|((len, _), _)| *len != 1) {
            *sides.get_mut(count).filter(|_| dst > 0)? = Side { len, dst, src };
            count += 1;
        }
        let [inner, outer] =
            if count == 2 && sides[1].dst < sides[0].dst { [sides[1], sides[0]] } else { sides };
        let (len, is_one_run) = (
            inner.len * outer.len,
            [outer.dst, outer.src] == [inner.dst, inner.src].map(|stride| stride * inner.len as isize),
        );
        let [inner, outer] =
            if is_one_run { [Side { len, ..inner }, Side { len: 1, ..outer }] } else { [inner, outer] };
        (1..=TILE_LEN).contains(&len).then_some(Self { dst: dst.start(), src: src.start(), inner, outer })
    }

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

/// Visits each pair of host addresses in exactly one tile, and merges what the visits return.
pub(crate) fn reduce_tiles<R: Default + Send>(
    dst: &ViewMut,
    src: &View,
    threads: Threads,
    visit: impl Fn(Tile) -> R + Sync,
    merge: impl Fn(R, R) -> R + Sync + Send,
) -> R {
    assert!(dst.backend().is_host_memory() && src.backend().is_host_memory());
    if let Some(whole) = Tile::covering(dst, src) {
        return visit(whole);
    }
    let Some(mut nest) = Nest::of_pair(dst, src) else { return R::default() };
    let (crossing, sizes) = (nest.crossing, [dst.dtype(), src.dtype()].map(|dtype| dtype.size()));
    match crossing {
        Some(axis) => nest.axes[1..=axis].rotate_right(1),
        None if nest.axes.len() == 1 => nest.axes.push(nest.axes[0].stepped(1, 0)),
        None => {}
    }
    let side = |axis: &Axis| {
        let [dst, src] = [0, 1].map(|operand| axis.strides[operand] >> sizes[operand].ilog2());
        Side { len: axis.len, dst, src }
    };
    let (nest, inner, outer) = (&nest, side(&nest.axes[0]), side(&nest.axes[1]));
    let width = inner.len.min(match crossing {
        Some(_) => TILE_LEN / outer.len.min(TILE_SIDE),
        None if inner.is_contiguous() => RUN_LEN,
        None => TILE_LEN,
    });
    let height = (TILE_LEN / width).clamp(1, outer.len);
    let (across, down) = (inner.len.div_ceil(width), outer.len.div_ceil(height));

    let tile = |index: usize| {
        let (column, row) = (index % across * width, index / across % down * height);
        let mut addresses = [nest.starts[0], nest.starts[1]];
        nest.axes[0].advance(&mut addresses, column);
        nest.axes[1].advance(&mut addresses, row);
        Axis::advance_all(&nest.axes[2..], &mut addresses, index / across / down);
        visit(Tile {
            dst: addresses[0],
            src: addresses[1],
            inner: Side { len: width.min(inner.len - column), ..inner },
            outer: Side { len: height.min(outer.len - row), ..outer },
        })
    };

    let count = across * down * nest.axes[2..].iter().map(|axis| axis.len).product::<usize>();
    // An element that shares its cache line with no other costs the whole line.
    let traffic = |stride: isize, size: usize| stride.unsigned_abs().saturating_mul(size).min(CACHE_LINE);
    let src_stride = if crossing.is_some() { outer.src } else { inner.src };
    let tile_bytes = width * height * (traffic(inner.dst, sizes[0]) + traffic(src_stride, sizes[1]));
    let per_task = TASK_BYTES.div_ceil(tile_bytes);
    let in_turn = |tiles: Range<usize>| tiles.map(&tile).fold(R::default(), &merge);
    if count < LEAST_TASKS * per_task || threads == Threads::One {
        in_turn(0..count)
    } else {
        map_reduce(0..count, per_task, in_turn, &merge)
    }
}
