//! What eigenproblems and the SVD have in common: scaling, failures, signs, and putting the factors together again.

use super::blas::gemm;
use super::blas::hermitian::expand_in_place;
use super::entrywise::Arg::{Col, Of, Row};
use super::entrywise::{map, reduce_into, reduced_to, update};
use super::reduce::{BadPivot, find_on_diagonals};
use crate::Result;
use crate::backend::fused::{Binary, Term, Type, Unary, Var};
use crate::backend::{MatMut, MatRef, ONE, Status, Workspace, ZERO};
use crate::formula::{Reduction, Value};
use crate::types::element::{DType, Format};

/// The outputs of a decomposition, other than its vectors.
pub(crate) struct Report<'a> {
    /// The values divided by `unit`, as an f64 column. The values themselves may be out of range where their ratios are not.
    pub values: MatMut<'a>,
    /// The scale of the values: a power of two, as an f64.
    pub unit: MatMut<'a>,
    pub status: MatMut<'a>,
}

/// `A = U diag(values · unit) Vᴴ`. An eigenproblem has `U = V`.
#[derive(Clone, Copy)]
pub(crate) struct Decomposed<'a> {
    pub u: MatRef<'a>,
    pub values: MatRef<'a>,
    pub unit: MatRef<'a>,
    pub v: MatRef<'a>,
}

/// The exponent of the power of two that a member is divided by, given its largest `|Re|` or `|Im|`.
///
/// A small member is scaled up until that peak is near one. A large one is scaled down only until sums of squares
/// cannot overflow, since the least entries of a graded matrix would otherwise underflow.
fn unit_exponent(peak: Var, dtype: DType) -> Var {
    let headroom = if dtype.format() == Some(Format::F32) { 40.0 } else { 450.0 };
    peak.exponent().min((peak.exponent() - headroom).max(0.0))
}

/// The largest `|Re|` or `|Im|` of each member, as an f64. If it `is_hermitian`, only the lower triangle is read.
pub(super) fn peaks(a: MatRef, is_hermitian: bool) -> Result<Workspace> {
    reduced_to((1, 1), Reduction::Max, [Of(a), Row, Col], |[entry, i, j]| {
        counted(entry, [i, j], is_hermitian).max_part().into()
    })
}

fn counted<'b>(entry: Value<'b>, [i, j]: [Value<'b>; 2], is_hermitian: bool) -> Value<'b> {
    let im = entry.im.map(|im| i.re.gt(j.re).select(im, 0.0));
    let lower = Value { re: i.re.lt(j.re).select(0.0.like(entry.re), entry.re), im, ..entry };
    if is_hermitian { lower } else { entry }.widened()
}

/// Divides each member by its [unit](unit_exponent). A member that is not finite becomes zero, on which every iteration
/// ends at once.
pub(super) fn normalize(a: MatMut, peaks: MatRef, is_hermitian: bool) -> Result<()> {
    update(a, [Row, Col, Of(peaks)], |entry, [i, j, peak]| {
        let scaled = counted(entry, [i, j], is_hermitian)
            .scaled((-unit_exponent(peak.re, entry.dtype)).power_of_two());
        peak.is_finite().select(scaled, scaled.constant(0.0))
    })
}

/// Whether there is just one member, and it is not finite. The caller can then fail at once, without running a whole
/// reduction or overwriting the matrix.
pub(super) fn is_lone_and_not_finite(peaks: MatRef) -> Result<bool> {
    Ok(peaks.batch_size() == 1 && !peaks.to_vec::<f64>()?[0].is_finite())
}

/// Fills in the report with the values from index `first` on. `found` holds the values of the normalized matrix, or NaN if it
/// has not converged. `dtype` is that matrix's element type. For a generalized problem, `l` is the Cholesky factor of `B`.
pub(super) fn fill_in(
    Report { values, unit, status }: &mut Report,
    found: MatRef,
    first: usize,
    (peaks, dtype): (MatRef, DType),
    l: Option<MatRef>,
) -> Result<()> {
    fn of_problem<'b>(value: Value<'b>, peak: Value<'b>) -> Var<'b> {
        let code = |code: usize| value.re.builder.constant(Type::U64, code as u64);
        let of_iteration = value.re.is_nan().select(code(Status::NOT_CONVERGED), code(Status::SOLVED));
        peak.is_finite().re.select(of_iteration, code(Status::NOT_FINITE))
    }
    let args = [Of(found.row_range(..1)), Of(peaks)];
    match l {
        None => map(status.view_mut(), args, |[value, peak]| of_problem(value, peak).into())?,
        Some(l) => {
            find_on_diagonals(status.view_mut(), l, BadPivot::NotPositive)?;
            update(status.view_mut(), args, |pivot, [value, peak]| {
                pivot.re.min(of_problem(value, peak)).into()
            })?;
        }
    }
    let wanted = found.row_range(first..first + values.rows());
    map(unit.view_mut(), [Of(peaks)], |[peak]| unit_exponent(peak.re, dtype).power_of_two().into())?;
    map(values.view_mut(), [Of(wanted), Of(status.view())], |[value, status]| or_nan(value, status))
}

/// `dst ← src · unit`.
pub(crate) fn out_of_unit(dst: MatMut, src: MatRef, unit: MatRef) -> Result<()> {
    map(dst, [Of(src), Of(unit)], |[entry, unit]| entry.widened().scaled(unit.re))
}

/// `a ← a · unitᵖ`, for a `power` of ±1.
pub(crate) fn apply_unit(a: MatMut, unit: MatRef, power: i64) -> Result<()> {
    update(a, [Of(unit)], |entry, [unit]| entry.widened().scaled(unit.powi(power).re))
}

/// This `status` where the `condition` holds, and that of success elsewhere.
pub(super) fn fails_if(condition: Var, status: usize) -> Value {
    let [failure, success] =
        [status, Status::SOLVED].map(|code| condition.builder.constant(Type::U64, code as u64));
    condition.select(failure, success).into()
}

/// Adds the statuses that were `found`, keeping the one to report.
pub(super) fn record_failures(status: MatMut, found: MatRef) -> Result<()> {
    update(status, [Of(found)], |own, [found]| own.re.min(found.re).into())
}

/// Writes the status of each member of `a`, which has failed if it is not finite.
pub(crate) fn flag_not_finite(status: MatMut, a: MatRef) -> Result<()> {
    let sums = reduced_to((1, 1), Reduction::Sum, [Of(a)], |[entry]| (entry.max_part() * 0.0).into())?;
    map(status, [Of(sums.view())], |[sum]| fails_if(sum.re.is_nan(), Status::NOT_FINITE))
}

pub(super) fn has_failed(status: Value) -> Var {
    status.re.ne(status.re.builder.constant(Type::U64, Status::SOLVED as u64))
}

pub(super) fn or_nan<'b>(value: Value<'b>, status: Value<'b>) -> Value<'b> {
    Value::from(has_failed(status)).select(value.constant(f64::NAN), value)
}

/// Scales each of the `vectors` by a phase, so that its first entry of largest modulus is real and positive, and scales its
/// partner alike. If `conjugates` is set, the results are conjugated too. The vectors of a member that has failed become NaN.
pub(super) fn choose_signs(
    vectors: MatMut,
    partners: Option<MatMut>,
    conjugates: bool,
    status: MatRef,
) -> Result<()> {
    fn finished<'b>(entry: Value<'b>, conjugates: bool, status: Value<'b>) -> Value<'b> {
        or_nan(if conjugates { entry.conj() } else { entry }, status)
    }
    let leaders = reduced_to((1, vectors.cols()), Reduction::ArgMax, [Of(vectors.view())], |[entry]| {
        entry.modulus().into()
    })?;
    let (mut leading, leaders) = (vectors.column_major_workspace(1, vectors.cols())?, Of(leaders.view()));
    reduce_into(
        leading.view_mut(),
        Reduction::Sum,
        [Of(vectors.view()), Row, leaders],
        |[entry, i, leader]| i.binary(Binary::Eq, leader.widened()).select(entry, entry.constant(0.0)),
    )?;
    let (leading, status) = (Of(leading.view()), Of(status));
    partners.into_iter().try_for_each(|partners| {
        update(partners, [leading, status], |entry, [leading, status]| {
            finished(entry * leading.sign().conj(), conjugates, status)
        })
    })?;
    update(vectors, [Row, leaders, leading, status], |entry, [i, leader, leading, status]| {
        let exactly_real = leading.unary(Unary::Abs).cast(entry.dtype);
        finished(
            i.binary(Binary::Eq, leader.widened()).select(exactly_real, entry * leading.sign().conj()),
            conjugates,
            status,
        )
    })
}

/// `result ← U diag(values) Vᴴ`, for a column of `values`. Without them it is `U Vᴴ`.
pub(crate) fn compose(result: MatMut, u: MatRef, values: Option<MatRef>, v: MatRef) -> Result<()> {
    let Some(values) = values else { return gemm(result, ONE, u, v.adjoint(), ZERO) };
    // The values are multiplied into whichever of U and V has fewer rows.
    if u.rows() > v.rows() {
        return compose(result.t(), v.conj(), Some(values), u.conj());
    }
    let mut scaled = u.column_major_workspace(u.rows(), u.cols())?;
    map(scaled.view_mut(), [Of(u), Of(values.t())], |[entry, value]| match value.im {
        Some(_) => entry * value.cast(entry.dtype),
        None => entry.widened().scaled(value.re),
    })?;
    gemm(result, ONE, scaled.view(), v.adjoint(), ZERO)
}

/// `result ← V diag(values) Vᴴ`, which is exactly Hermitian if the values are real.
pub(crate) fn recompose(mut result: MatMut, vectors: MatRef, values: MatRef) -> Result<()> {
    compose(result.view_mut(), vectors, Some(values), vectors)?;
    if values.dtype().is_complex() { Ok(()) } else { expand_in_place(result) }
}
