//! Copies and sums of strided arrays.

use std::array::from_fn;
use std::ptr;

use half::{bf16, f16};
use num_complex::Complex;

use super::convert::{STREAMING_BYTES, stream};
use super::tiles::{TILE_LEN, Threads, Tile, reduce_tiles};
use crate::backend::cpu::runtime::memory::prefetch;
use crate::backend::view::loop_nest::LoopNest;
use crate::backend::{View, ViewMut};
use crate::types::element::{DType, Format};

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
    let Some(nest) = LoopNest::on_host(&dst, &src) else { return };
    let (size, kernel) = (nest.dst_size, copy_kernel(nest.dst_size));
    // SAFETY: the tiles are disjoint parts of the two views, and one this long is a single run.
    let copy_tile = |tile: Tile| unsafe {
        match streaming && tile.inner.is_contiguous() && tile.inner.len >= TILE_LEN {
            true => stream(tile.dst, tile.src, tile.inner.len * size),
            false => kernel(tile),
        }
    };
    reduce_tiles(nest, threads, copy_tile, |(), ()| ());
}

pub(crate) fn add(dst: ViewMut, src: View) {
    macro_rules! kernel {
        ($element:ty, $sum:expr) => {
            // SAFETY: the contract of `TileKernel` is that of `add_tile`.
            |tile| unsafe { add_tile::<$element>(tile, $sum) }
        };
    }
    // A sum of two 16-bit floats, rounded to f32 first, still rounds as the exact sum would.
    let kernel: TileKernel = match dst.dtype() {
        DType::Bool => kernel!(bool, |a, b| a | b),
        DType::Signed(1) | DType::Unsigned(1) => kernel!(u8, u8::wrapping_add),
        DType::Signed(2) | DType::Unsigned(2) => kernel!(u16, u16::wrapping_add),
        DType::Signed(4) | DType::Unsigned(4) => kernel!(u32, u32::wrapping_add),
        DType::Signed(8) | DType::Unsigned(8) => kernel!(u64, u64::wrapping_add),
        DType::Signed(_) | DType::Unsigned(_) => kernel!(u128, u128::wrapping_add),
        DType::Real(Format::F16) => kernel!(f16, |a, b| a + b),
        DType::Real(Format::Bf16) => kernel!(bf16, |a, b| a + b),
        DType::Real(Format::F32) => kernel!(f32, |a, b| a + b),
        DType::Real(Format::F64) => kernel!(f64, |a, b| a + b),
        DType::Complex(Format::F16) => kernel!(Complex<f16>, add_parts),
        DType::Complex(Format::Bf16) => kernel!(Complex<bf16>, add_parts),
        DType::Complex(Format::F32) => kernel!(Complex<f32>, add_parts),
        DType::Complex(Format::F64) => kernel!(Complex<f64>, add_parts),
    };
    assert_eq!(dst.dtype(), src.dtype());
    // SAFETY: the kernel is the one for this element type.
    unsafe { run(kernel, LoopNest::on_host(&dst, &src)) }
}

fn add_parts<R: std::ops::Add<Output = R>>(a: Complex<R>, b: Complex<R>) -> Complex<R> {
    Complex { re: a.re + b.re, im: a.im + b.im }
}

/// # Safety
/// The loop nest as a whole meets the kernel's contract, as one over a `ViewMut` and a `View` does.
pub(crate) unsafe fn run(kernel: TileKernel, nest: Option<LoopNest>) {
    if let Some(nest) = nest {
        // SAFETY: the tiles are disjoint parts of the loop nest.
        reduce_tiles(nest, Threads::AsManyAsPay, |tile| unsafe { kernel(tile) }, |(), ()| ());
    }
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
    if (inner.dst, outer.src) == (1, 1) && inner.src != 1 && inner.len % SIDE == 0 && outer.len % SIDE == 0 {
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
const SIDE: usize = 8;

/// A transposing copy, by squares. At a power-of-two stride a tile's cache lines evict each other, so each is used at once.
///
/// # Safety
/// See [`TileKernel`]. The tile is made of squares. `dst` runs along its inner axis, and `src` along its outer.
unsafe fn transpose_tile<W: Copy>(Tile { dst, src, inner, outer }: Tile) {
    let (dst, src, next_tile) = (dst.cast::<W>(), src.cast::<W>(), inner.len as isize);
    for j in (0..outer.len as isize).step_by(SIDE) {
        for i in (0..inner.len as isize).step_by(SIDE) {
            let from = |line: usize| src.wrapping_offset((i + line as isize) * inner.src + j);
            let to = |line: usize| dst.wrapping_offset((j + line as isize) * outer.dst + i);
            // SAFETY: each run lies within the tile.
            let square: [[W; SIDE]; SIDE] = from_fn(|line| unsafe { from(line).cast::<[W; SIDE]>().read() });
            for line in 0..SIDE {
                // The runs are too short for the processor to see a stream in them.
                prefetch(from(line).wrapping_offset(next_tile * inner.src));
                prefetch(to(line).wrapping_offset(next_tile));
                // SAFETY: the run lies within the tile.
                unsafe { to(line).cast::<[W; SIDE]>().write(square.map(|run| run[line])) };
            }
        }
    }
}

/// # Safety
/// See [`TileKernel`].
unsafe fn add_tile<A: Copy>(tile: Tile, sum: impl Fn(A, A) -> A) {
    let inner = tile.inner;
    tile.for_each_run(|dst: *mut A, src: *const A| {
        for i in 0..inner.len as isize {
            // SAFETY: both addresses are the tile's.
            unsafe {
                let target = dst.offset(i * inner.dst);
                *target = sum(*target, *src.offset(i * inner.src));
            }
        }
    });
}
