//! `dst ← α src + β dst`, within a mask.

use super::elementwise::loop_nest::Divisor;
use super::elementwise::{UNROLL, fills_tiles};
use super::fill;
use super::matrix::DeviceMatrix;
use crate::Result;
use crate::backend::cuda::gpu::Gpu;
use crate::backend::cuda::jit::kernel::Argument::{Identifier, Type};
use crate::backend::cuda::jit::kernel::{Kernel, mirror};
use crate::backend::cuda::jit::launch::{Grid, THREADS};
use crate::backend::cuda::ops::source::source;
use crate::backend::{Coefficient, Mask, MatMut, MatRef, ZERO};
use crate::types::element::DType;

/// `SIDE` in combine.cu.
const TILE_SIDE: usize = 32;

mirror! {
    /// `Combine` in combine.cu.
    pub(crate) struct Combine {
        dst: DeviceMatrix,
        src: DeviceMatrix,
        alpha: Coefficient,
        beta: Coefficient,
        down: Divisor,
        across: Divisor,
        batch_size: usize,
        lowest: isize,
        highest: isize,
        edge_offset: isize,
        edge: i32,
        zero_elsewhere: i32,
    }
}

pub(crate) fn kernel(dtype: DType, by_tiles: bool) -> Kernel<Combine> {
    let traversal = Identifier(if by_tiles { "tiles" } else { "entries" });
    Kernel::new(source!("combine.cu"), "combine_{}<{}>", [traversal, Type(dtype)])
}

pub(crate) fn combine(
    gpu: &Gpu,
    dst: MatMut,
    mask: Mask,
    term: Option<(Coefficient, MatRef)>,
    beta: Coefficient,
) -> Result<()> {
    let (rows, cols) = dst.shape();
    if dst.is_empty() {
        return Ok(());
    }
    let zeroes = term.is_none() && beta == ZERO && mask.covers((rows, cols));
    if zeroes && dst.view().into_strided().layout().is_compact() {
        return fill::zero(gpu, dst.into_strided());
    }
    if dst.strides().0 > dst.strides().1 && cols > 1 {
        return combine(gpu, dst.t(), mask.transposed(), term.map(|(alpha, src)| (alpha, src.t())), beta);
    }
    let (alpha, src) = term.unwrap_or((ZERO, dst.view()));
    assert!(src.dtype() == dst.dtype() && src.shape() == dst.shape() && src.batch_size() == dst.batch_size());
    let (lowest, highest) = mask.diagonals(rows, cols);
    let by_tiles = fills_tiles(rows, cols);
    let [down, across] = [rows, cols].map(|len| if by_tiles { len.div_ceil(TILE_SIDE) } else { len });
    let arguments = Combine {
        dst: (&dst).into(),
        src: (&src).into(),
        alpha,
        beta,
        down: Divisor::new(down),
        across: Divisor::new(across),
        batch_size: dst.batch_size(),
        lowest,
        highest,
        edge_offset: mask.offset,
        edge: mask.edge as i32,
        zero_elsewhere: mask.zero_elsewhere.into(),
    };
    let grid =
        Grid::new((down * across * dst.batch_size()).div_ceil(if by_tiles { 1 } else { THREADS * UNROLL }));
    // SAFETY: the blocks cover the tiles or the entries once, and stay within the shape that both matrices have.
    unsafe { gpu.launch(kernel(dst.dtype(), by_tiles), grid, &arguments) }
}
