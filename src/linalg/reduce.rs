//! Reductions of a matrix to numbers: one for each column, or one for each member of a batch.

use super::entrywise::Arg::{Of, Row};
use super::entrywise::{map, reduce_into, reduced_to};
use crate::Result;
use crate::backend::fused::Type;
use crate::backend::{MatMut, MatRef, Status, Workspace, ZERO};
use crate::formula::{Reduction, Value};

/// The largest modulus in each column, as an f64 row.
pub(crate) fn column_peaks(a: MatRef) -> Result<Workspace> {
    // A maximum of nothing has no value, and a sum gives the zero that is wanted.
    let reduction = if a.rows() == 0 { Reduction::Sum } else { Reduction::Max };
    reduced_to((1, a.cols()), reduction, [Of(a)], |[entry]| entry.modulus().into())
}

/// The Euclidean length of each column, as an f64 row.
pub(crate) fn column_lengths(a: MatRef) -> Result<Workspace> {
    reduced_to((1, a.cols()), Reduction::Norm, [Of(a)], |[entry]| entry.widened())
}

/// What marks the failure of a factorization on its diagonal.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum BadPivot {
    Zero,
    /// The real part is zero, negative or NaN.
    NotPositive,
}

/// Writes the first place on each member's diagonal that has a `bad` pivot, as a [`Status`].
pub(crate) fn find_on_diagonals(mut indices: MatMut, a: MatRef, bad: BadPivot) -> Result<()> {
    if a.batch_size() == 1 && a.backend().is_host_memory() && !a.is_empty() {
        return indices.set_from_slice(&[find_on_diagonal(a, bad)?.unwrap_or(Status::SOLVED)]);
    }
    find_among_pivots(indices, a.diagonal(), bad)
}

/// Like [`find_on_diagonals`], for a column of `pivots`.
pub(crate) fn find_among_pivots(indices: MatMut, pivots: MatRef, bad: BadPivot) -> Result<()> {
    fn none(model: Value) -> Value {
        model.re.builder.constant(Type::U64, Status::SOLVED as u64).into()
    }
    if pivots.is_empty() {
        return map(indices, [Row], |[row]| none(row));
    }
    reduce_into(indices, Reduction::Min, [Of(pivots), Row], |[pivot, row]| {
        let is_good = match bad {
            BadPivot::Zero => pivot.max_part().ne(0.0),
            BadPivot::NotPositive => pivot.re.gt(0.0),
        };
        is_good.select(none(row).re, row.re.convert(Type::U64)).into()
    })
}

/// The first place on the diagonal of one matrix that has a `bad` pivot. The host searches, which is faster than a fused pass.
pub(crate) fn find_on_diagonal(a: MatRef, bad: BadPivot) -> Result<Option<usize>> {
    Ok(a.diagonal().to_coefficients()?.into_iter().position(|pivot| match bad {
        BadPivot::Zero => pivot == ZERO,
        BadPivot::NotPositive => pivot.re <= 0.0 || pivot.re.is_nan(),
    }))
}
