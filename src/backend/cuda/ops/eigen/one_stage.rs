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

mirror! {
    /// `Tridiagonalization` in one_stage.cu.
    pub(crate) struct Tridiagonalization {
        a: DeviceMatrix,
        taus: DeviceMatrix,
        diagonals: DeviceMatrix,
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
    let job = Tridiagonalization { a: (&a).into(), taus: (&taus).into(), diagonals: (&diagonals).into() };
    let threads = TEAMS * n.div_ceil(THREAD_ROWS).next_multiple_of(BANDWIDTH);
    // SAFETY: a block touches only its own member of each operand, whose shapes have been checked, and has whole warps for all rows.
    unsafe { gpu.launch(kernel(a.dtype()), Grid { threads, ..Grid::new(members) }, &job) }
}
