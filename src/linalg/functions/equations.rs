//! Sylvester's and Lyapunov's equations, by Bartels and Stewart's method: in the bases of the two Schur forms, they are triangular.

use super::hermitian_flags;
use super::reduced::{Reduced, restore};
use crate::Result;
use crate::backend::{Equation, MatMut, MatRef, ONE, Status, ZERO};
use crate::formula::{Reduction, Value};
use crate::linalg::blas::{gemm, product};
use crate::linalg::entrywise::Arg::{Of, Scalar};
use crate::linalg::entrywise::{map, mapped, reduced_to};
use crate::linalg::schur::solve_triangular;
use crate::linalg::spectrum::{fails_if, peaks, record_failures};

/// The kind of system that an equation comes from.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Time {
    /// `A X + X B = C`.
    Continuous,
    /// `X − A X B = C`.
    Discrete,
}

/// Overwrites `c` with `X`. Without a `b`, it is Lyapunov's equation, where `B = Aᴴ`.
pub(crate) fn solve_equation(
    c: MatMut,
    mut status: MatMut,
    time: Time,
    a: MatRef,
    b: Option<MatRef>,
) -> Result<()> {
    // A matrix that the whole batch shares is reduced once.
    let left = Reduced::of(a.distinct_members())?;
    let right = b.map_or_else(|| left.adjoint(), |b| Reduced::of(b.distinct_members()))?;
    let (members, is_hermitian) =
        (c.batch_size(), b.is_none().then(|| hermitian_flags(c.view())).transpose()?);
    let [of_a, q_a, of_b, q_b] =
        [&left.t, &left.q, &right.t, &right.q].map(|factor| factor.view().repeated(members));

    let args = [c.view(), left.exponents.view(), right.exponents.view().t()].map(Of);
    let mut y = mapped(args, |[entry, of_row, of_col]| {
        entry.widened().times_power_of_two(of_col.re - of_row.re).cast(entry.dtype)
    })?;
    let mut half = product(q_a.adjoint(), y.view())?;
    gemm(y.view_mut(), ONE, half.view(), q_b, ZERO)?;
    let given = reduced_to((1, 1), Reduction::Norm, [Of(y.view())], |[entry]| entry.widened())?;
    solve_triangular(
        y.view_mut(),
        match time {
            Time::Continuous => Equation::Sylvester { a: of_a, b: of_b },
            Time::Discrete => Equation::Stein { a: of_a, b: of_b, xb: half.view_mut() },
        },
    )?;
    drop(half);

    let largest = peaks(c.view(), false)?;
    map(
        status.view_mut(),
        [largest.view(), left.status.view(), right.status.view()].map(Of),
        |[peak, of_a, of_b]| {
            fails_if(peak.is_finite().re.eq(0.0), Status::NOT_FINITE).re.min(of_a.re).min(of_b.re).into()
        },
    )?;
    check_solution(status.view_mut(), y.view(), given.view(), time, [&left, &right])?;
    restore(c, y, [&left, &right], is_hermitian.as_ref().map(|flags| flags.view()), status.view())
}

/// Records the equations that are singular to within rounding.
///
/// Entry `(i, j)` of `Y` has been divided by `λᵢ + μⱼ`, or by `1 − λᵢ μⱼ`, which must be larger than its own uncertainty. An ill-conditioned
/// eigenvalue is less certain than is known. It shows in a solution so large that its rounding errors outweigh the `given` norm of `C`.
fn check_solution(
    status: MatMut,
    y: MatRef,
    given: MatRef,
    time: Time,
    [left, right]: [&Reduced; 2],
) -> Result<()> {
    let [of_a, of_b] = [left.values()?, right.values()?];
    let [error_a, error_b] = [left.uncertainties(of_a.view())?, right.uncertainties(of_b.view())?];
    let [of_a, of_b, error_a, error_b] =
        [of_a.view(), of_b.view().t(), error_a.view(), error_b.view().t()].map(Of);
    let args = [Of(y), of_a, of_b, error_a, error_b, Scalar(y.dtype().epsilon())];
    let errors =
        reduced_to((1, 1), Reduction::Norm, args, |[entry, lambda, mu, of_lambda, of_mu, epsilon]| {
            let (divisor, error, own) = match time {
                Time::Continuous => (lambda + mu, of_lambda.re + of_mu.re, epsilon.re * 0.0),
                Time::Discrete => (
                    lambda.constant(1.0) - lambda * mu,
                    of_lambda.re * mu.max_part() + of_mu.re * lambda.max_part(),
                    epsilon.re,
                ),
            };
            Value::from(divisor.max_part().gt(error + own).select(entry.max_part() * error, f64::NAN))
        })?;
    let found = mapped([Of(errors.view()), Of(given)], |[errors, given]| {
        fails_if(errors.re.le(given.re).eq(0.0), Status::SINGULAR_EQUATION)
    })?;
    record_failures(status, found.view())
}
