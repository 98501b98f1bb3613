//! An eigenproblem from end to end: scaling, the choice of method, signs, and failures.

use super::band::{self, BandFactors};
use super::{diamonds, divide};
use crate::backend::fused::{Binary, Term, Type, Unary, Var};
use crate::backend::{BANDWIDTH, BadPivot, Mask, MatMut, MatRef, ONE, Workspace, ZERO};
use crate::formula::{Reduction, Value};
use crate::linalg::blas::hermitian::expand_in_place;
use crate::linalg::blas::{gemm, trsm};
use crate::linalg::entrywise::Arg::{self, Col, Of, Row};
use crate::linalg::entrywise::{map, reduce_into, reduced_to, update};
use crate::linalg::solve::Unitary;
use crate::types::element::HasDType;
use crate::{Op, Result};

/// How one member has fared, as a `usize` on its device.
pub(crate) struct Status;

impl Status {
    /// Any lower number is the index of a pivot of `B` that is not positive.
    pub const NOT_FINITE: usize = u32::MAX as usize;
    pub const NOT_CONVERGED: usize = Self::NOT_FINITE - 1;
    pub const SOLVED: usize = usize::MAX;
}

/// Where the results go. All those of a member that fails are NaN.
pub(crate) struct Eigenpairs<'a> {
    /// The place of the first that is wanted, in ascending order.
    pub first: usize,
    /// A real column.
    pub values: MatMut<'a>,
    /// Column-major, with a column for each value or with none.
    pub vectors: MatMut<'a>,
    pub status: MatMut<'a>,
}

/// Solves `A v = λ v`. Only the lower triangle of `a` is read, and all of it is spoiled.
pub(crate) fn eigh(pairs: Eigenpairs, a: MatMut) -> Result<()> {
    solve(pairs, a, None)
}

/// Solves `A v = λ L Lᴴ v`, as the ordinary problem of `L⁻¹ A L⁻ᴴ`.
pub(crate) fn generalized_eigh(pairs: Eigenpairs, mut a: MatMut, l: MatRef) -> Result<()> {
    expand_in_place(a.view_mut())?;
    trsm(a.view_mut(), ONE, l.lower())?;
    trsm(a.view_mut().adjoint(), ONE, l.lower())?;
    solve(pairs, a, Some(l))
}

fn solve(
    Eigenpairs { first, mut values, mut vectors, mut status }: Eigenpairs,
    mut a: MatMut,
    l: Option<MatRef>,
) -> Result<()> {
    let (n, backend, wanted) = (a.rows(), a.backend(), first..first + values.rows());
    let peaks = normalize(a.view_mut())?;
    // A row-major Hermitian matrix is the column-major one of its conjugate, and so are its eigenvectors.
    let is_transposed = !a.is_column_major();
    if is_transposed || n > BANDWIDTH {
        expand_in_place(a.view_mut())?;
    }
    let mut a = if is_transposed { a.t() } else { a };

    let mut all_values = a.workspace_of(f64::DTYPE, n, 1)?;
    if n <= BANDWIDTH {
        backend.small_eigh(all_values.view_mut(), a.view_mut(), !vectors.is_empty())?;
        vectors.assign(Mask::ALL, a.view().col_range(first..first + vectors.cols()))?;
    } else if a.batch_size() == 1 && !peaks.to_vec::<f64>()?[0].is_finite() {
        all_values.view_mut().fill_with_nan()?;
    } else {
        in_two_stages(all_values.view_mut(), vectors.view_mut(), first, a)?;
    }

    let (all_values, peaks) = (all_values.view(), Of(peaks.view()));
    find_status(status.view_mut(), all_values.row_range(..1), peaks, l)?;
    map(
        values.view_mut(),
        [Of(all_values.row_range(wanted)), peaks, Of(status.view())],
        |[value, peak, status]| or_nan(value.scaled(peak.re.exponent().power_of_two()), status),
    )?;
    if vectors.is_empty() {
        return Ok(());
    }
    l.iter().try_for_each(|l| trsm(vectors.view_mut().conj_if(is_transposed), ONE, l.lower().adjoint()))?;
    choose_signs(vectors, is_transposed, status.view())
}

/// Scales the lower triangle of each member by a power of two, to a largest part of about one, and returns what that
/// part was. A member that is not finite becomes zero, which every iteration is soon done with.
fn normalize(a: MatMut) -> Result<Workspace> {
    fn counted<'b>(entry: Value<'b>, i: Value<'b>, j: Value<'b>) -> Value<'b> {
        let im = entry.im.map(|im| i.re.gt(j.re).select(im, 0.0));
        Value { re: i.re.lt(j.re).select(0.0.like(entry.re), entry.re), im, ..entry }.widened()
    }
    let peaks = reduced_to((1, 1), Reduction::Max, [Of(a.view()), Row, Col], |[entry, i, j]| {
        counted(entry, i, j)
            .parts()
            .into_iter()
            .map(Var::abs)
            .reduce(Var::max)
            .expect("there is a part")
            .into()
    })?;
    update(a, [Row, Col, Of(peaks.view())], |entry, [i, j, peak]| {
        let scaled = counted(entry, i, j).scaled((-peak.re.exponent()).power_of_two());
        peak.is_finite().select(scaled, scaled.constant(0.0))
    })?;
    Ok(peaks)
}

/// `a` is column-major, and has both of its triangles.
fn in_two_stages(mut values: MatMut, mut vectors: MatMut, first: usize, mut a: MatMut) -> Result<()> {
    let (n, backend) = (a.rows(), a.backend());
    let mut t = a.column_major_workspace(BANDWIDTH, n - BANDWIDTH)?;
    let mut tridiagonal = a.workspace_of(f64::DTYPE, n, 2)?;
    let stage = |name: &'static str, work: &mut dyn FnMut() -> Result<()>| {
        let _span = tracing::debug_span!("eigh", stage = name).entered();
        work()?;
        // A subscriber that times the stages would otherwise see only how long they take to queue.
        if tracing::enabled!(tracing::Level::TRACE) { backend.synchronize() } else { Ok(()) }
    };
    stage("to band", &mut || band::reduce(a.view_mut(), t.view_mut()))?;
    stage("to tridiagonal", &mut || {
        backend.chase_bulges(tridiagonal.view_mut(), a.view_mut(), !vectors.is_empty())
    })?;
    stage("divide and conquer", &mut || {
        divide::eigh(values.view_mut(), vectors.view_mut(), first, tridiagonal.view())
    })?;
    if vectors.is_empty() {
        return Ok(());
    }
    stage("back to band", &mut || diamonds::apply(vectors.view_mut(), a.view()))?;
    stage("back to full", &mut || {
        BandFactors { reduced: a.view(), t: t.view() }.apply_q(vectors.view_mut(), Op::NoTrans)
    })
}

fn find_status(mut status: MatMut, first_values: MatRef, peaks: Arg, l: Option<MatRef>) -> Result<()> {
    fn of_problem<'b>(value: Value<'b>, peak: Value<'b>) -> Var<'b> {
        let code = |code: usize| value.re.builder.constant(Type::U64, code as u64);
        peak.is_finite().re.select(
            value.re.is_nan().select(code(Status::NOT_CONVERGED), code(Status::SOLVED)),
            code(Status::NOT_FINITE),
        )
    }
    let args = [Of(first_values), peaks];
    let Some(l) = l else { return map(status, args, |[value, peak]| of_problem(value, peak).into()) };
    l.backend().find_on_diagonal(status.view_mut(), l, BadPivot::NotPositive)?;
    update(status, args, |pivot, [value, peak]| pivot.re.min(of_problem(value, peak)).into())
}

fn or_nan<'b>(value: Value<'b>, status: Value<'b>) -> Value<'b> {
    Value::from(status.widened().re.gt(Status::NOT_FINITE as f64)).select(value, value.constant(f64::NAN))
}

/// Turns each vector so that its first entry of largest modulus is real and positive. The vectors are those that are
/// stored, or else their `conjugates`.
fn choose_signs(vectors: MatMut, conjugates: bool, status: MatRef) -> Result<()> {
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
    update(vectors, [Row, leaders, Of(leading.view()), Of(status)], |entry, [i, leader, leading, status]| {
        let turned = entry * leading.sign().conj();
        let turned = i
            .binary(Binary::Eq, leader.widened())
            .select(leading.unary(Unary::Abs).cast(entry.dtype), turned);
        or_nan(if conjugates { turned.conj() } else { turned }, status)
    })
}

/// `result ← V diag(values) Vᴴ`, which is exactly Hermitian if the column `values` is real.
pub(crate) fn recompose(mut result: MatMut, vectors: MatRef, values: MatRef) -> Result<()> {
    let mut scaled = vectors.column_major_workspace(vectors.rows(), vectors.cols())?;
    map(scaled.view_mut(), [Of(vectors), Of(values.t())], |[entry, value]| match value.im {
        Some(_) => entry * value.cast(entry.dtype),
        None => entry.scaled(value.re),
    })?;
    gemm(result.view_mut(), ONE, scaled.view(), vectors.adjoint(), ZERO)?;
    if values.dtype().is_complex() { Ok(()) } else { expand_in_place(result) }
}
