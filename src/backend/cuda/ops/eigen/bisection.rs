//! Refines the small eigenvalues of a tridiagonal matrix.

use crate::backend::cuda::gpu::Gpu;
use crate::backend::cuda::jit::kernel::{Kernel, mirror};
use crate::backend::cuda::jit::launch::{Grid, THREADS, WARP};
use crate::backend::cuda::ops::matrix::DeviceMatrix;
use crate::backend::cuda::ops::source::source;
use crate::types::element::HasDType;
use crate::{Result, backend};

mirror! {
    /// `Bisection` in bisection.cu.
    pub(crate) struct Bisection {
        values: DeviceMatrix,
        tridiagonal: DeviceMatrix,
        bounds: DeviceMatrix,
        first: usize,
        batch_size: usize,
    }
}

pub(crate) fn kernel() -> Kernel<Bisection> {
    Kernel::new(source!("bisection.cu"), "bisect", [])
}

pub(crate) fn bisect(
    gpu: &Gpu,
    backend::Bisection { values, first, tridiagonal, bounds }: backend::Bisection,
) -> Result<()> {
    let (batch_size, operands) = (values.batch_size(), [values.view(), tridiagonal, bounds]);
    assert!(operands.iter().all(|a| (a.batch_size(), a.dtype()) == (batch_size, f64::DTYPE)));
    assert!((values.cols(), tridiagonal.cols(), bounds.shape()) == (1, 2, (1, 2)));
    if values.is_empty() {
        return Ok(());
    }
    let grid = Grid::new((batch_size * values.rows()).div_ceil(THREADS / WARP));
    let [values, tridiagonal, bounds] = operands.map(|a| DeviceMatrix::from(&a));
    // SAFETY: each warp writes only its own value, and reads the rest within the shapes that have just been checked.
    unsafe { gpu.launch(kernel(), grid, &Bisection { values, tridiagonal, bounds, first, batch_size }) }
}
