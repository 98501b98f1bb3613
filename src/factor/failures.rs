//! Finds the matrices of a batch whose factorization has failed.

use crate::backend::{Layout, MatRef, Status, Strided, View, try_collect, try_collect_in_parallel};
use crate::dispatch::{Call, Output, batch_shape, matrices, or_on_host};
use crate::formula::Reduction;
use crate::linalg::entrywise::Arg::Of;
use crate::linalg::entrywise::total;
use crate::linalg::reduce::{BadPivot, find_on_diagonals};
use crate::types::element::HasDType;
use crate::{Error, Failure, Result};

/// The matrices that have a `bad` pivot on their diagonal.
pub(crate) fn find_failures(operation: &'static str, a: View, bad: BadPivot) -> Result<Vec<Failure>> {
    if a.is_empty() {
        return Ok(Vec::new());
    }
    // By now a matrix may have been factored in place, so a full device must not fail the call.
    or_on_host(true, |host| {
        let (backend, layout) =
            (host.unwrap_or(a.backend()), Layout::row_major(&matrices(batch_shape(&a), [1, 1])));
        let mut statuses = Strided::allocate(operation, backend, usize::DTYPE, layout)?;
        let (call, outputs) =
            (Call::new(operation, 0.0).on(Some(backend)), &mut [Output::Overwritten(statuses.view_mut())]);
        call.on_batches(outputs, &[a.view()], &|status, a| {
            find_on_diagonals(status[0].view_mut(), a[0], bad)
        })
        .map_err(|failure| failure.error)?;
        list_failures(operation, statuses.view(), bad)
    })
}

/// The members whose [`Status`] is not that of success. A pivot that one of them names is `bad`.
pub(super) fn list_failures(operation: &'static str, statuses: View, bad: BadPivot) -> Result<Vec<Failure>> {
    let (is_batch, statuses): (_, MatRef) = (statuses.rank() > 2, statuses.into_matrix());
    // Most batches have no failure, and then only one number leaves the device.
    if statuses.is_empty()
        || statuses.batch_size() > 1
            && Ok(Status::SOLVED) == total(Reduction::Min, [Of(statuses)], |[status]| status)
    {
        return Ok(Vec::new());
    }
    let statuses = statuses.to_vec::<usize>()?;
    let mut failed = try_collect(0..statuses.len())?;
    failed.retain(|&matrix| statuses[matrix] != Status::SOLVED);
    let no_solution = |problem: &str| Error::NoSolution { operation, problem: problem.into() };
    let error = |matrix: usize| match (statuses[matrix], bad) {
        (Status::NOT_FINITE, _) => Error::NotFinite { operation },
        (Status::NOT_CONVERGED, _) => Error::NotConverged { operation },
        (Status::UNSTABLE_SWAP, _) => Error::UnstableSwap { operation },
        (Status::NOT_REAL, _) => Error::NotReal { operation },
        (Status::SINGULAR_EQUATION, _) => {
            no_solution("the equation is singular to within rounding, or its solution overflows")
        }
        (Status::NO_LOGARITHM, _) => {
            no_solution("the matrix is singular to within rounding, so it has no logarithm")
        }
        (Status::NO_ROOT, _) => {
            no_solution("the matrix has a defective eigenvalue of zero, so it has no principal square root")
        }
        (index, BadPivot::NotPositive) => Error::NotPositiveDefinite { operation, index },
        (index, BadPivot::Zero) => {
            Error::Singular { operation, index, matrix: is_batch.then_some(matrix), pivots: None }
        }
    };
    try_collect_in_parallel(failed.len(), |place| Failure {
        matrix: failed[place],
        error: error(failed[place]),
    })
}
