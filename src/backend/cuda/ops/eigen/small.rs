//! Eigenproblems that fit in shared memory.

use crate::Result;
use crate::backend::cuda::gpu::Gpu;
use crate::backend::cuda::jit::kernel::Argument::Type;
use crate::backend::cuda::jit::kernel::{Kernel, mirror};
use crate::backend::cuda::jit::launch::{Grid, WARP};
use crate::backend::cuda::ops::matrix::DeviceMatrix;
use crate::backend::cuda::ops::source::source;
use crate::backend::{BANDWIDTH, MatMut};
use crate::tuning::gpu::eigh_team;
use crate::types::element::{DType, HasDType};

mirror! {
    /// `SmallEigh` in small.cu.
    pub(crate) struct SmallEigh {
        a: DeviceMatrix,
        values: DeviceMatrix,
        batch_size: usize,
        team: usize,
        entries_each: usize,
        with_vectors: usize,
    }
}

pub(crate) fn kernel(dtype: DType) -> Kernel<SmallEigh> {
    Kernel::new(source!("small.cu"), "small_eigh<{}>", [Type(dtype)])
}

pub(crate) fn eigh(gpu: &Gpu, values: MatMut, a: MatMut, with_vectors: bool) -> Result<()> {
    let (n, batch_size) = (a.rows(), a.batch_size());
    assert!(
        n == a.cols()
            && n <= BANDWIDTH
            && (values.shape(), values.batch_size(), values.dtype()) == ((n, 1), batch_size, f64::DTYPE)
    );
    // The matrix and four vectors, made odd so that the members of a warp meet different banks.
    let (team, entries_each) = (eigh_team(n), (n * (n | 1) + 4 * n) | 1);
    let (threads, with_vectors) = (2 * WARP, with_vectors.into());
    let shared_bytes = threads / team * entries_each * a.dtype().size();
    let job =
        SmallEigh { a: (&a).into(), values: (&values).into(), batch_size, team, entries_each, with_vectors };
    let grid = Grid { threads, shared_bytes, ..Grid::new((batch_size * team).div_ceil(threads)) };
    // SAFETY: each member has its team and its shared memory, and a rank is below the order.
    unsafe { gpu.launch(kernel(a.dtype()), grid, &job) }
}
