//! Numbers that sum up a matrix: one for each column, or one for each member of a batch.

use super::entrywise::{
    self,
    Arg::{Of, Scalar},
};
use crate::Result;
use crate::backend::fused::Unary;
use crate::backend::{BadPivot, MatMut, MatRef, Reduce, Workspace};
use crate::formula::Reduction;
use crate::types::element::HasDType;

pub(crate) fn reduce_into(results: MatMut, a: MatRef, reduction: Reduce) -> Result<()> {
    if results.is_empty() { Ok(()) } else { a.backend().reduce_columns(results, a, reduction) }
}

/// An f64 row, with an entry for each column of `a`.
pub(crate) fn reduced(a: MatRef, reduction: Reduce) -> Result<Workspace> {
    let mut results = a.workspace_of(f64::DTYPE, 1, a.cols())?;
    reduce_into(results.view_mut(), a, reduction).map(|()| results)
}

/// The index that a backend's `find_on_diagonal` has written, if it found a bad pivot.
pub(crate) fn found(index: usize) -> Option<usize> {
    (index != usize::MAX).then_some(index)
}

/// The first place on the diagonal of one matrix that has a `bad` pivot.
pub(crate) fn find_on_diagonal(a: MatRef, bad: BadPivot) -> Result<Option<usize>> {
    let mut index = a.index_workspace(1)?;
    a.backend().find_on_diagonal(index.view_mut(), a, bad)?;
    Ok(found(index.to_vec()?[0]))
}

/// Writes `ln |det|` of the triangle of each member, times a `power`.
pub(crate) fn ln_determinants(logs: MatMut, a: MatRef, power: f64) -> Result<()> {
    entrywise::reduce_into(logs, Reduction::Sum, [Of(a.diagonal()), Scalar(power)], |[pivot, power]| {
        (pivot.modulus().unary(Unary::Ln) * power.re).into()
    })
}
