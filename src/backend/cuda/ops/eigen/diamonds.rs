//! Multiplies out the reflectors of a bulge chase into square matrices, which gemm can then apply.

use std::ops::Range;

use crate::Result;
use crate::backend::cuda::gpu::Gpu;
use crate::backend::cuda::jit::kernel::Argument::Type;
use crate::backend::cuda::jit::kernel::{Kernel, mirror};
use crate::backend::cuda::jit::launch::Grid;
use crate::backend::cuda::ops::matrix::DeviceMatrix;
use crate::backend::cuda::ops::source::source;
use crate::backend::{BANDWIDTH, Diamonds, MatMut, MatRef};
use crate::types::element::DType;

mirror! {
    /// `DiamondProducts` in diamonds.cu.
    pub(crate) struct DiamondProducts {
        products: DeviceMatrix,
        reflectors: DeviceMatrix,
        last_group: usize,
        first_wave: usize,
        widest: usize,
    }
}

pub(crate) fn kernel(dtype: DType) -> Kernel<DiamondProducts> {
    Kernel::new(source!("diamonds.cu"), "multiply_diamonds<{}>", [Type(dtype)])
}

pub(crate) fn multiply(
    gpu: &Gpu,
    products: MatMut,
    reflectors: MatRef,
    diamonds: Diamonds,
    waves: Range<usize>,
) -> Result<()> {
    let (Diamonds { order, tile, .. }, squares) = (diamonds, waves.len() * diamonds.widest());
    assert!(
        tile.is_multiple_of(BANDWIDTH)
            && products.shape() == (tile, squares * tile)
            && reflectors.shape() == (order, order)
    );
    assert!((products.dtype(), products.batch_size()) == (reflectors.dtype(), reflectors.batch_size()));
    let job = DiamondProducts {
        products: (&products).into(),
        reflectors: (&reflectors).into(),
        last_group: diamonds.groups - 1,
        first_wave: waves.start,
        widest: diamonds.widest(),
    };
    let grid = Grid { threads: tile, ..Grid::new(squares * products.batch_size()) };
    // SAFETY: a block writes one square with a thread for each row, and reads only above the diagonal.
    unsafe { gpu.launch(kernel(products.dtype()), grid, &job) }
}
