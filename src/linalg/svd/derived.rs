//! What follows from a decomposition.

use crate::Result;
use crate::backend::fused::{Binary, Term, Var};
use crate::backend::{Mask, MatMut, MatRef};
use crate::formula::{Reduction, Value};
use crate::linalg::entrywise::Arg::{self, Of, Scalar};
use crate::linalg::entrywise::{map, reduce_into};
use crate::linalg::qr::OwnedQr;
use crate::linalg::spectrum::{Decomposed, apply_unit, compose};
use crate::types::element::{DType, HasDType};

/// Above what rounding leaves of a null direction. Long sums keep their digits, so it need not grow with the long side.
pub(crate) fn default_cutoff(dtype: DType, [m, n]: [usize; 2]) -> f64 {
    (16 + m.min(n)) as f64 * dtype.epsilon()
}

fn with_cutoff(values: MatRef, cutoff: f64) -> [Arg; 3] {
    [Of(values), Of(values.row_range(..values.rows().min(1))), Scalar(cutoff)]
}

fn is_null<'b>([value, largest, cutoff]: [Value<'b>; 3]) -> Var<'b> {
    value.re.binary(Binary::Le, largest.re * cutoff.re)
}

/// Counts the `values` that are above `cutoff` times the largest. A member that has failed has none.
pub(crate) fn ranks(counts: MatMut, values: MatRef, cutoff: f64) -> Result<()> {
    reduce_into(counts, Reduction::Count, with_cutoff(values, cutoff), |args| {
        (is_null(args) | args[0].re.is_nan()).eq(0.0).into()
    })
}

pub(crate) fn condition_numbers(numbers: MatMut, values: MatRef) -> Result<()> {
    let Some(last) = values.rows().checked_sub(1) else { return map(numbers, [Scalar(1.0)], |[one]| one) };
    map(numbers, [Of(values.row_range(..1)), Of(values.row_range(last..))], |[largest, least]| {
        let (largest, least) = (largest.re, least.re);
        least.eq(0.0).select(f64::INFINITY.like(least), largest / least).into()
    })
}

/// `result ← V Σ⁺ Uᴴ`.
pub(crate) fn pseudo_inverse(
    mut result: MatMut,
    Decomposed { u, values, unit, v }: Decomposed,
    cutoff: f64,
) -> Result<()> {
    let mut reciprocals = values.workspace_of(f64::DTYPE, values.rows(), 1)?;
    map(reciprocals.view_mut(), with_cutoff(values, cutoff), |args| {
        let value = args[0];
        Value::from(is_null(args)).select(value.constant(0.0), value.recip())
    })?;
    compose(result.view_mut(), v, Some(reciprocals.view()), u)?;
    apply_unit(result, unit, -1)
}

/// A unitary matrix whose first columns are the orthonormal `vectors`.
pub(crate) fn complete(mut square: MatMut, vectors: MatRef) -> Result<()> {
    if vectors.cols() < vectors.rows() {
        OwnedQr::new(vectors.to_column_major()?)?.orthonormal_basis(square.view_mut())?;
    }
    square.col_range(..vectors.cols()).assign(Mask::ALL, vectors)
}
