//! Mends the eigenvectors that balancing has harmed.
//!
//! A vector of the balanced matrix errs by roundoffs of its own norm, and `D` can magnify those until nothing else is left. That happens
//! where scaling has hardly reduced the norm, as in a Jordan block with a tiny entry in its corner. The eigenvalues are still the better for
//! it. So they are kept, and a vector whose residual is large is found again from the matrix as it was given.

use super::schur;
use super::vectors::{Eigenproblem, triangular_vectors};
use crate::Result;
use crate::backend::{Balancing, Mask, MatMut, MatRef, ONE, PackedVectors, Workspace, ZERO};
use crate::formula::{Reduction, Value};
use crate::linalg::blas::{gemm, product, scale};
use crate::linalg::entrywise::Arg::{Col, Of, Row, Scalar};
use crate::linalg::entrywise::{fill_with_noise, map, mapped, reduced_to, total, update};
use crate::linalg::spectrum::peaks;
use crate::types::element::HasDType;

pub(super) fn mend(mut vectors: MatMut, problem: Eigenproblem) -> Result<()> {
    let Eigenproblem { a, t, places, exponents, .. } = problem;
    if !total::<bool, 1>(Reduction::Any, [Of(exponents)], |[exponent]| exponent.re.abs().gt(1.0).into())? {
        return Ok(());
    }
    let has_large = |residuals: MatRef| {
        total::<bool, 1>(Reduction::Any, [Of(residuals)], |[residual]| residual.re.gt(1.0).into())
    };
    let mut residuals = relative_residuals(vectors.view(), problem)?;
    if !has_large(residuals.view())? {
        return Ok(());
    }

    // With A = Q T Qᴴ, the last eigenvectors of [T B; 0 Λ] begin with (λ − T)⁻¹ b. That is a step of inverse iteration from b.
    let (n, mut bordered) = (t.rows(), t.column_major_workspace(2 * t.rows(), 2 * t.rows())?);
    let [mut plain, _, zeros, shifts] = bordered.view_mut().quarters(n);
    let (mut q, mut status) = (t.column_major_workspace(n, n)?, t.index_workspace(1)?);
    let (mut record, mut unit) =
        (t.workspace_of(f64::DTYPE, n, Balancing::COLUMNS)?, t.workspace_of(f64::DTYPE, 1, 1)?);
    plain.assign(Mask::ALL, a)?;
    schur(
        plain,
        q.view_mut(),
        Balancing {
            scales: false,
            record: record.view_mut(),
            unit: unit.view_mut(),
            status: status.view_mut(),
        },
    )?;
    scale(zeros, Mask::ALL, ZERO)?;
    map(
        shifts,
        [Of(t), Of(t.t()), Row, Col, Of(problem.unit), Of(unit.view())],
        |[entry, mirror, i, j, old, new]| {
            let is_in_block = j.re.le(i.re) | mirror.max_part().gt(0.0);
            Value::from(is_in_block).select(
                entry.widened().times_power_of_two(old.re.exponent() - new.re.exponent()),
                entry.widened().constant(0.0),
            )
        },
    )?;

    // A start can be unlucky, so there are two.
    let mut starts = Workspace::new(t.backend(), t.dtype(), 1, (n, n))?;
    fill_with_noise(starts.view_mut())?;
    for starts in [starts.view(), starts.view().t()] {
        map(bordered.view_mut().block(..n, n..), [Of(starts)], |[entry]| entry)?;
        let entries = product(q.view(), triangular_vectors(bordered.view())?.view().block(..n, n..))?;
        let (mut others, exponents) = (vectors.workspace(n, n)?, record.view().column(Balancing::EXPONENT));
        t.backend().finish_eigenvectors(
            others.view_mut(),
            PackedVectors { entries: entries.view(), t, places, exponents },
        )?;
        let found = relative_residuals(others.view(), problem)?;
        let is_better = mapped([Of(residuals.view()), Of(found.view())], |[old, new]| {
            (old.re.gt(1.0) & new.re.lt(old.re)).into()
        })?;
        update(vectors.view_mut(), [Of(others.view()), Of(is_better.view())], |old, [new, is_better]| {
            is_better.select(new, old)
        })?;
        update(residuals.view_mut(), [Of(found.view()), Of(is_better.view())], |old, [new, is_better]| {
            is_better.select(new, old)
        })?;
        if !has_large(residuals.view())? {
            break;
        }
    }
    Ok(())
}

/// `‖A v − λ v‖` for each vector, in units of what the rounding errors of a stable method come to, as an f64 row.
fn relative_residuals(vectors: MatRef, Eigenproblem { a, values, .. }: Eigenproblem) -> Result<Workspace> {
    let (n, peaks) = (a.rows(), peaks(a, false)?);
    fn shrunk<'b>(entry: Value<'b>, peak: Value<'b>) -> Value<'b> {
        entry.times_power_of_two(-peak.re.exponent()).cast(entry.dtype.complex())
    }
    let a = mapped([Of(a), Of(peaks.view())], |[entry, peak]| shrunk(entry, peak))?;
    let mut errors = mapped([Of(vectors), Of(values.t()), Of(peaks.view())], |[entry, value, peak]| {
        entry * shrunk(value, peak)
    })?;
    gemm(errors.view_mut(), ONE, a.view(), vectors, -ONE)?;
    let norm = reduced_to((1, 1), Reduction::Norm, [Of(a.view())], |[entry]| entry.widened())?;
    let roundoffs = Scalar((4.0 + (n as f64).sqrt()) * a.dtype().epsilon());
    reduced_to(
        (1, n),
        Reduction::Norm,
        [Of(errors.view()), Of(norm.view()), roundoffs],
        |[error, norm, roundoffs]| error.widened() / (norm * roundoffs),
    )
}
