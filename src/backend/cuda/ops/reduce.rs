//! Reduces each column of a matrix to one number.

use super::matrix::DeviceMatrix;
use crate::Result;
use crate::backend::cuda::gpu::Gpu;
use crate::backend::cuda::jit::kernel::Argument::Type;
use crate::backend::cuda::jit::kernel::{Kernel, mirror};
use crate::backend::cuda::jit::launch::{Grid, THREADS};
use crate::backend::cuda::ops::source::source;
use crate::backend::{BadPivot, MatMut, MatRef, Reduce};
use crate::types::element::DType;
use crate::types::element::HasDType;

mirror! {
    /// `ReduceColumns` in reduce.cu.
    pub(crate) struct ReduceColumns {
        results: DeviceMatrix,
        a: DeviceMatrix,
        columns: usize,
        down: i32,
        reduction: Reduce,
    }

    /// `FindPivot` in reduce.cu.
    pub(crate) struct FindPivot {
        index: DeviceMatrix,
        diagonal: DeviceMatrix,
        batch_size: usize,
        down: i32,
        bad: BadPivot,
    }
}

/// The most terms in one thread's running sum, whose error grows with its length.
const RUN: usize = 128;

pub(crate) fn reduce_kernel(dtype: DType) -> Kernel<ReduceColumns> {
    Kernel::new(source!("reduce.cu"), "reduce_columns<{}>", [Type(dtype)])
}

pub(crate) fn find_pivot_kernel(dtype: DType) -> Kernel<FindPivot> {
    Kernel::new(source!("reduce.cu"), "find_pivot<{}>", [Type(dtype)])
}

pub(crate) fn columns(gpu: &Gpu, results: MatMut, a: MatRef, reduction: Reduce) -> Result<()> {
    assert!(
        results.dtype() == f64::DTYPE
            && results.shape() == (1, a.cols())
            && results.batch_size() == a.batch_size()
    );
    let (columns, down) = (a.cols() * a.batch_size(), threads_down(a));
    // A few long columns are cut into more runs than accuracy asks, to give every multiprocessor some blocks.
    let for_speed =
        (a.rows() / (16 * down)).min(4 * gpu.card.multiprocessors / columns.div_ceil(THREADS / down));
    let runs = a.rows().div_ceil(RUN * down).max(for_speed);
    if runs < 2 {
        return launch(gpu, results, a, reduction);
    }
    let mut partial = a.workspace_of(f64::DTYPE, runs, a.cols())?;
    launch(gpu, partial.view_mut(), a, reduction)?;
    self::columns(gpu, results, partial.view(), reduction)
}

/// The threads that share a column. Neighbouring threads read neighbouring entries.
fn threads_down(a: MatRef) -> usize {
    let across = if a.strides().1 < a.strides().0 { a.cols().next_power_of_two().min(32) } else { 1 };
    a.rows().next_power_of_two().min(THREADS / across)
}

fn launch(gpu: &Gpu, results: MatMut, a: MatRef, reduction: Reduce) -> Result<()> {
    let (columns, down) = (a.cols() * a.batch_size(), threads_down(a));
    let job =
        ReduceColumns { results: (&results).into(), a: (&a).into(), columns, down: down as i32, reduction };
    let grid = Grid::new(columns.div_ceil(THREADS / down) * results.rows());
    // SAFETY: each run of each column has its threads, and its place in `results`.
    unsafe { gpu.launch(reduce_kernel(a.dtype()), grid, &job) }
}

pub(crate) fn find_on_diagonal(gpu: &Gpu, index: MatMut, a: MatRef, bad: BadPivot) -> Result<()> {
    assert!(index.dtype() == usize::DTYPE && index.shape() == (1, 1) && index.batch_size() == a.batch_size());
    let (diagonal, batch_size) = (a.diagonal(), a.batch_size());
    let down = diagonal.rows().next_power_of_two().min(THREADS);
    let job = FindPivot {
        index: (&index).into(),
        diagonal: (&diagonal).into(),
        batch_size,
        down: down as i32,
        bad,
    };
    // SAFETY: each member has its threads, and its entry of `index`.
    unsafe { gpu.launch(find_pivot_kernel(a.dtype()), Grid::new(batch_size.div_ceil(THREADS / down)), &job) }
}
