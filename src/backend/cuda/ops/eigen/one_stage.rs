//! Reduces a Hermitian matrix to tridiagonal form in one launch, with a block for each member of a batch.

use crate::Result;
use crate::backend::BANDWIDTH;
use crate::backend::MatMut;
use crate::backend::cuda::gpu::Gpu;
use crate::backend::cuda::jit::kernel::Argument::Type;
use crate::backend::cuda::jit::kernel::{Kernel, mirror};
use crate::backend::cuda::jit::launch::Grid;
use crate::backend::cuda::ops::matrix::DeviceMatrix;
use crate::backend::cuda::ops::source::source;
use crate::types::element::{DType, HasDType};

/// The largest order that the kernel takes. Past it, one block has too little bandwidth to beat the whole card's two stages.
pub(crate) const MOST_ORDER: usize = 256;
/// The teams of warps that share out the columns.
const TEAMS: usize = 4;
const THREAD_ROWS: usize = 2;
/// A bound on the size of `Exchange` in one_stage.cu, in elements.
const EXCHANGED: usize = (5 + TEAMS) * MOST_ORDER;

mirror! {
    /// `Tridiagonalization` in one_stage.cu.
    pub(crate) struct Tridiagonalization {
        a: DeviceMatrix,
        taus: DeviceMatrix,
        diagonals: DeviceMatrix,
        first_kept: usize,
    }
}

pub(crate) fn kernel(dtype: DType) -> Kernel<Tridiagonalization> {
    Kernel::new(source!("one_stage.cu"), "tridiagonalize<{}>", [Type(dtype)])
}

pub(crate) fn tridiagonalize(gpu: &Gpu, diagonals: MatMut, a: MatMut, taus: MatMut) -> Result<()> {
    let (n, members) = (a.rows(), a.batch_size());
    assert!(
        (BANDWIDTH..=MOST_ORDER).contains(&n) && a.cols() == n && a.is_column_major() && !a.is_conjugated()
    );
    assert!((taus.shape(), taus.batch_size(), taus.dtype()) == ((1, n - 1), members, a.dtype()));
    assert!((diagonals.shape(), diagonals.batch_size(), diagonals.dtype()) == ((n, 2), members, f64::DTYPE));
    // A large batch is faster with several members on each multiprocessor.
    let (size, has_room) = (a.dtype().size(), members <= gpu.card.multiprocessors);
    let kept = if has_room { n.min((gpu.card.shared_bytes / size - EXCHANGED) / n) } else { 0 };
    let job = Tridiagonalization {
        a: (&a).into(),
        taus: (&taus).into(),
        diagonals: (&diagonals).into(),
        first_kept: n - kept,
    };
    let threads = TEAMS * n.div_ceil(THREAD_ROWS).next_multiple_of(BANDWIDTH);
    // SAFETY: a block touches only its own member of each operand, whose shapes have been checked. It has whole warps for all rows,
    // and shared memory for the columns that it keeps.
    unsafe {
        gpu.launch(
            kernel(a.dtype()),
            Grid { threads, shared_bytes: kept * n * size, ..Grid::new(members) },
            &job,
        )
    }
}
