//! A matrix as `D Q T Qᴴ D⁻¹`, and the way back from that basis.

use super::hermitian_flags;
use crate::Result;
use crate::backend::fused::{Term, Unary};
use crate::backend::{Balancing, Mask, MatMut, MatRef, ONE, Workspace, ZERO};
use crate::formula::{Reduction, Value};
use crate::linalg::blas::{gemm, product, scale, set_identity};
use crate::linalg::eigen::{Eigenpairs, eigh};
use crate::linalg::entrywise::Arg::{Of, Scalar};
use crate::linalg::entrywise::{map, mapped, reduce_into, reduced_to, total, update};
use crate::linalg::schur::{adjoint_form, schur};
use crate::linalg::spectrum::{Report, apply_unit, or_nan, out_of_unit, peaks};
use crate::types::element::HasDType;

/// The Schur form of a balanced matrix, at its true scale.
pub(super) struct Reduced {
    pub t: Workspace,
    pub q: Workspace,
    /// The binary exponents of `D`, as an f64 column.
    pub exponents: Workspace,
    /// The norm by whose roundoffs each eigenvalue has been perturbed, as an f64 column. It is zero for one that is exact.
    pub norms: Workspace,
    pub status: Workspace,
    pub is_hermitian: Workspace,
}

impl Reduced {
    /// A Hermitian member goes to the Hermitian solver, which is faster, and keeps the digits of small eigenvalues.
    pub fn of(a: MatRef) -> Result<Self> {
        let flags = hermitian_flags(a)?;
        let hermitian = total::<f64, 1>(Reduction::Sum, [Of(flags.view())], |[flag]| flag)? as usize;
        let mut form = if hermitian == a.batch_size() {
            Self::of_hermitian(a, flags)?
        } else {
            Self::of_general(a, flags)?
        };
        if 0 < hermitian && hermitian < a.batch_size() {
            let other = Self::of_hermitian(a, form.is_hermitian.to_column_major()?)?;
            let own = [&mut form.t, &mut form.q, &mut form.exponents, &mut form.norms, &mut form.status];
            for (own, theirs) in
                own.into_iter().zip([other.t, other.q, other.exponents, other.norms, other.status])
            {
                update(
                    own.view_mut(),
                    [Of(theirs.view()), Of(other.is_hermitian.view())],
                    |own, [theirs, flag]| Value::from(flag.re.gt(0.0)).select(theirs, own),
                )?;
            }
        }
        Ok(form)
    }

    fn of_general(a: MatRef, is_hermitian: Workspace) -> Result<Self> {
        let n = a.rows();
        let (mut t, mut q, mut status) =
            (a.to_column_major()?, a.column_major_workspace(n, n)?, a.index_workspace(1)?);
        let (mut record, mut unit) =
            (a.workspace_of(f64::DTYPE, n, Balancing::COLUMNS)?, a.workspace_of(f64::DTYPE, 1, 1)?);
        let balancing = Balancing {
            scales: true,
            record: record.view_mut(),
            unit: unit.view_mut(),
            status: status.view_mut(),
        };
        schur(t.view_mut(), q.view_mut(), balancing)?;
        apply_unit(t.view_mut(), unit.view(), 1)?;
        let norms =
            mapped([Of(record.view().column(Balancing::NORM)), Of(unit.view())], |[norm, unit]| norm * unit)?;
        Ok(Self { t, q, exponents: record.column(Balancing::EXPONENT), norms, status, is_hermitian })
    }

    fn of_hermitian(a: MatRef, is_hermitian: Workspace) -> Result<Self> {
        let (n, column) = (a.rows(), |len: usize| a.workspace_of(f64::DTYPE, len, 1));
        let (mut t, mut q, mut status) =
            (a.to_column_major()?, a.column_major_workspace(n, n)?, a.index_workspace(1)?);
        let [mut values, mut unit, mut exponents, mut norms] =
            [column(n)?, column(1)?, column(n)?, column(n)?];
        let report = Report { values: values.view_mut(), unit: unit.view_mut(), status: status.view_mut() };
        eigh(Eigenpairs { first: 0, report, vectors: q.view_mut() }, t.view_mut(), None)?;
        scale(t.view_mut(), Mask::ALL, ZERO)?;
        out_of_unit(t.view_mut().diagonal(), values.view(), unit.view())?;
        scale(exponents.view_mut(), Mask::ALL, ZERO)?;
        // Roundoffs of the entries move an eigenvalue by those of |q|ᵀ |A| |q|.
        let [of_a, of_q] =
            [a, q.view()].map(|matrix| mapped([Of(matrix)], |[entry]| entry.unary(Unary::Abs)));
        let (of_a, of_q) = (of_a?, of_q?);
        let images = product(of_a.view(), of_q.view())?;
        reduce_into(norms.view_mut().t(), Reduction::Sum, [Of(of_q.view()), Of(images.view())], |[x, y]| {
            x.widened() * y.widened()
        })?;
        Ok(Self { t, q, exponents, norms, status, is_hermitian })
    }

    /// The form of `Aᴴ`.
    pub fn adjoint(&self) -> Result<Self> {
        let [t, q] = adjoint_form(self.t.view(), self.q.view())?;
        Ok(Self {
            t,
            q,
            exponents: mapped([Of(self.exponents.view())], |[exponent]| (-exponent.re).into())?,
            norms: mapped([Of(self.norms.view().upside_down())], |[norm]| norm)?,
            status: mapped([Of(self.status.view())], |[status]| status)?,
            is_hermitian: self.is_hermitian.to_column_major()?,
        })
    }

    /// The eigenvalues in the order of the diagonal, as a column of complex f64.
    pub fn values(&self) -> Result<Workspace> {
        let (t, mut unit) = (self.t.view(), self.t.workspace_of(f64::DTYPE, 1, 1)?);
        let mut values = t.workspace_of(t.dtype().complex(), t.rows(), 1)?;
        set_identity(unit.view_mut())?;
        t.backend().read_eigenvalues(values.view_mut(), None, t, unit.view())?;
        mapped([Of(values.view())], |[value]| value.widened())
    }

    /// How far rounding may have moved each of the `values`, if it is well conditioned.
    ///
    /// The Frobenius norm can be `√n` times the 2-norm, which the largest entry of `T` is nearer to. An eigenvalue has also been rounded at its own
    /// scale, by each of the rotations that have passed it.
    pub fn uncertainties(&self, values: MatRef) -> Result<Workspace> {
        let (peaks, order) = (peaks(self.t.view(), false)?, self.t.rows() as f64);
        let args = [
            Of(values),
            Of(self.norms.view()),
            Of(peaks.view()),
            Scalar(2.0 + order.sqrt()),
            Scalar(4.0 * self.t.dtype().epsilon()),
        ];
        mapped(args, |[value, norm, peak, root, roundoffs]| {
            norm.re
                .gt(0.0)
                .select((norm.re.min(peak.re) + root.re * value.max_part()) * roundoffs.re, 0.0)
                .into()
        })
    }

    /// The Frobenius norm of `T`, as an f64.
    pub fn norm(&self) -> Result<Workspace> {
        reduced_to((1, 1), Reduction::Norm, [Of(self.t.view())], |[entry]| entry.widened())
    }
}

/// `result ← D₁ Q₁ Y Q₂ᴴ D₂⁻¹`, for the forms of these two `sides`. It is made exactly Hermitian where that flag is set, and NaN where the
/// `status` is a failure.
pub(super) fn restore(
    result: MatMut,
    mut y: Workspace,
    sides: [&Reduced; 2],
    is_hermitian: Option<MatRef>,
    status: MatRef,
) -> Result<()> {
    let members = y.batch_size();
    let ([left, right], [of_rows, of_cols]) =
        (sides.map(|side| side.q.view().repeated(members)), sides.map(|side| side.exponents.view()));
    let half = product(left, y.view())?;
    gemm(y.view_mut(), ONE, half.view(), right.adjoint(), ZERO)?;
    drop(half);
    fn scaled<'b>(entry: Value<'b>, [of_row, of_col, status]: [Value<'b>; 3]) -> Value<'b> {
        or_nan(entry.widened().times_power_of_two(of_row.re - of_col.re), status)
    }
    let (y, [of_rows, of_cols, status]) = (y.view(), [of_rows, of_cols.t(), status].map(Of));
    match is_hermitian {
        None => map(result, [Of(y), of_rows, of_cols, status], |[entry, rest @ ..]| scaled(entry, rest)),
        Some(flags) => map(
            result,
            [Of(y), Of(y.adjoint()), Of(flags), of_rows, of_cols, status],
            |[entry, mirror, flag, rest @ ..]| {
                let mean = entry.scaled(0.5.like(flag.re)) + mirror.scaled(0.5.like(flag.re));
                scaled(Value::from(flag.re.gt(0.0)).select(mean, entry), rest)
            },
        ),
    }
}
