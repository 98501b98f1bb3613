//! Finds the matrices of a batch whose factorization has failed.

use crate::backend::{HOST, Layout, MatRef, Strided, View, try_collect, try_collect_in_parallel};
use crate::dispatch::{Output, batch_shape, copy_on, matrices, run_on_batches};
use crate::formula::Reduction;
use crate::linalg::entrywise::Arg::Of;
use crate::linalg::entrywise::total;
use crate::linalg::reduce::{BadPivot, find_on_diagonals, found};
use crate::types::element::HasDType;
use crate::{Error, Failure, Result};

/// The matrices that have a `bad` pivot on their diagonal.
pub(crate) fn find_failures(operation: &'static str, a: View, bad: BadPivot) -> Result<Vec<Failure>> {
    // By now a matrix may have been factored in place, so a full device must not fail the call.
    match search(operation, a.view(), bad) {
        Err(error) if error.is_out_of_memory() => search(operation, copy_on(&HOST, a)?.view(), bad),
        found => found,
    }
}

fn search(operation: &'static str, a: View, bad: BadPivot) -> Result<Vec<Failure>> {
    if a.is_empty() {
        return Ok(Vec::new());
    }
    let layout = Layout::row_major(&matrices(batch_shape(&a), [1, 1]));
    let mut indices = Strided::allocate(operation, a.backend(), usize::DTYPE, layout)?;
    run_on_batches(
        operation,
        0.0,
        [Output::Overwritten(indices.view_mut())],
        [a.view().into_device()],
        |[index], [a]| find_on_diagonals(index, a, bad),
    )?;
    let is_batch = a.rank() > 2;
    list_failures(indices.view().into_matrix(), |matrix, index| match bad {
        BadPivot::NotPositive => Error::NotPositiveDefinite { operation, index },
        BadPivot::Zero => {
            Error::Singular { operation, index, matrix: is_batch.then_some(matrix), pivots: None }
        }
    })
}

/// The `error` of each member whose `usize` in `statuses` is not the largest.
pub(super) fn list_failures(
    statuses: MatRef,
    error: impl Fn(usize, usize) -> Error + Sync,
) -> Result<Vec<Failure>> {
    // Most batches have no failure, and then only one number leaves the device.
    if statuses.batch_size() > 1 && found(total(Reduction::Min, [Of(statuses)], |[status]| status)?).is_none()
    {
        return Ok(Vec::new());
    }
    let statuses = statuses.to_vec::<usize>()?;
    let mut failed = try_collect(0..statuses.len())?;
    failed.retain(|&matrix| found(statuses[matrix]).is_some());
    try_collect_in_parallel(failed.len(), |place| Failure {
        matrix: failed[place],
        error: error(failed[place], statuses[failed[place]]),
    })
}
