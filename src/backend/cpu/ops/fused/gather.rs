//! A gather, as a compiled loop. A line that has one index is copied whole.

use std::ptr::copy_nonoverlapping;

use crate::backend::cpu::runtime::threads::map_reduce;
use crate::backend::fused::Slices;
use crate::backend::{Axis, Nest};
use crate::tuning::cpu::{FUSED_TILE_WIDTH, TASK_BYTES};

/// The most elements in a tile, which is what threads share.
const TILE_LEN: usize = 1 << 13;

/// The length of a side of a tile, and its stride in the destination, the source and the indices.
type Side = (usize, [isize; 3]);

/// Runs a gather. The operands of the `nest` are the destination, the first of the `slices`, and the indices. An element has this `size`.
pub(super) fn run(nest: &Nest, size: usize, slices: Slices) {
    let copy = match size {
        1 => copy_tile::<1>,
        2 => copy_tile::<2>,
        4 => copy_tile::<4>,
        8 => copy_tile::<8>,
        16 => copy_tile::<16>,
        _ => unreachable!("no element has {size} bytes"),
    };
    let (inner, single) = (&nest.axes[0], nest.axes[0].stepped(1, 0));
    let outer = nest.axes.get(1).unwrap_or(&single);
    // If the slices lie side by side, a narrow strip of them all stays in the cache while it is read out of order.
    let is_crossed = inner.strides[1].unsigned_abs() > slices.stride.unsigned_abs();
    let width = inner.len.min(if is_crossed { FUSED_TILE_WIDTH } else { TILE_LEN });
    let height = outer.len.min(TILE_LEN / width);
    let (down, across) = (outer.len.div_ceil(height), inner.len.div_ceil(width));
    let copy_tiles = |tiles: std::ops::Range<usize>| {
        for tile in tiles {
            let (row, column, mut addresses) =
                (tile % down * height, tile / down % across * width, [0, 1, 2].map(|k| nest.starts[k]));
            let side = |axis: &Axis, most: usize, first: usize| {
                (most.min(axis.len - first), [0, 1, 2].map(|k| axis.strides[k]))
            };
            inner.advance(&mut addresses, column);
            outer.advance(&mut addresses, row);
            Axis::advance_all(nest.axes.get(2..).unwrap_or_default(), &mut addresses, tile / down / across);
            // SAFETY: these are the addresses of a `Pass`, and no other thread has this tile.
            unsafe { copy(addresses, side(inner, width, column), side(outer, height, row), slices) };
        }
    };
    let count = nest.len() / (inner.len * outer.len) * down * across;
    map_reduce(0..count, TASK_BYTES.div_ceil(2 * size * width * height), copy_tiles, |(), ()| ());
}

/// # Safety
/// Each operand has the elements of the tile, and so has each of the `slices`. The destination overlaps no other.
unsafe fn copy_tile<const SIZE: usize>(
    firsts: [*mut u8; 3],
    (len, along): Side,
    (lines, down): Side,
    slices: Slices,
) {
    // One index serves a whole line, unless the indices run along it.
    let (indices, run) = if along[2] == 0 { (1, len) } else { (len as isize, 1) };
    for line in 0..lines as isize {
        for i in 0..indices {
            // SAFETY: the caller's promise, and the slice is no later than the last.
            unsafe {
                let at = |operand: usize| firsts[operand].offset(line * down[operand] + i * along[operand]);
                let Some(slice) = at(2).cast::<usize>().read().checked_sub(slices.first) else { continue };
                let (to, from) = (at(0), at(1).offset(slice.min(slices.last) as isize * slices.stride));
                if run > 1 && along[..2] == [SIZE as isize; 2] {
                    copy_nonoverlapping(from, to, run * SIZE);
                } else {
                    (0..run as isize).for_each(|k| {
                        copy_nonoverlapping(from.offset(k * along[1]), to.offset(k * along[0]), SIZE)
                    });
                }
            }
        }
    }
}
