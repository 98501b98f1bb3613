//! The matrix exponential, by scaling and squaring: `exp A = r(A / 2ˢ)^(2ˢ)`, with Padé's `r` of degree 9.
//!
//! The choice of `s` is Al-Mohy and Higham's (2009). It looks at the norms of powers, since `‖A‖` itself would ask for
//! too many squarings of a matrix that is far from normal, and each one costs digits. Each member has its own `s`.

use super::blas::{gemm, product};
use super::entrywise::Arg::{Col, Of, Row, Scalar};
use super::entrywise::{map, reduced_to, total, update};
use super::lu::{LuFactors, getrf};
use super::solve::Solve;
use super::spectrum::is_hopeless;
use crate::backend::fused::{Term, Unary, Var};
use crate::backend::{Mask, MatMut, MatRef, ONE, Pivoting, Workspace, ZERO};
use crate::formula::{Reduction, Value};
use crate::types::element::{Format, HasDType};
use crate::{Op, Result};

const DEGREE: usize = 9;
/// Up to this norm, `r` is the exponential of a matrix within one roundoff of f64 (Higham, 2005).
const REACH: f64 = 2.097_847_961_257_068;

/// Of the numerator of `r`, from the constant term up. The denominator is the same polynomial in `−A`.
fn coefficients() -> [f64; DEGREE + 1] {
    let mut terms = [1.0; DEGREE + 1];
    for k in 1..=DEGREE {
        terms[k] = terms[k - 1] * (DEGREE + 1 - k) as f64 / (k * (2 * DEGREE + 1 - k)) as f64;
    }
    terms
}

/// `log₂ ‖a‖₁` for each member. The sums are taken at a smaller scale, at which they cannot overflow.
fn log_norms(a: MatRef) -> Result<Workspace> {
    let sums = reduced_to((1, a.cols()), Reduction::Sum, [Of(a)], |[entry]| {
        entry.widened().scaled(2_f64.powi(-40).like(entry.modulus())).modulus().into()
    })?;
    reduced_to((1, 1), Reduction::Max, [Of(sums.view())], |[sum]| (sum.re.unary(Unary::Log2) + 40.0).into())
}

fn halvings(log_size: Var) -> Var {
    (log_size - REACH.log2()).unary(Unary::Ceil).max(0.0)
}

/// A member that is not finite gets NaN. If it is the only one, nothing is written, and the result is false.
pub(crate) fn expm(mut result: MatMut, a: MatRef) -> Result<bool> {
    let (n, sizes) = (a.rows(), log_norms(a)?);
    // A zero matrix has the logarithm −∞, and is finite all the same.
    let mut first_halvings = sizes.workspace(1, 1)?;
    let largest_safe = if a.dtype().format() == Some(Format::F32) { 12.0 } else { 100.0 };
    map(first_halvings.view_mut(), [Of(sizes.view())], |[size]| {
        (size.re - largest_safe).unary(Unary::Ceil).max(0.0).into()
    })?;
    if is_hopeless(first_halvings.view())? {
        return Ok(false);
    }
    // These first halvings keep the eighth power within range. They go by the norm, so a huge one may bring too many.
    let mut x = a.column_major_workspace(n, n)?;
    map(x.view_mut(), [Of(a), Of(first_halvings.view())], |[entry, first]| {
        first
            .is_finite()
            .select(entry.widened().scaled((-first.re).power_of_two()), entry.widened().constant(0.0))
    })?;
    let second = product(x.view(), x.view())?;
    let fourth = product(second.view(), second.view())?;
    let [sixth, eighth] = [product(fourth.view(), second.view())?, product(fourth.view(), fourth.view())?];
    let more = further_halvings(x.view(), [sixth.view(), eighth.view()])?;

    // r = (even − odd)⁻¹ (even + odd).
    let polynomial = |first: usize| {
        let mut sum = x.workspace(n, n)?;
        let args = [
            Of(second.view()),
            Of(fourth.view()),
            Of(sixth.view()),
            Of(eighth.view()),
            Of(more.view()),
            Row,
            Col,
        ];
        map(sum.view_mut(), args, |[powers @ .., more, i, j]| {
            let (terms, scale) = (coefficients(), (-more.re).power_of_two());
            let constant =
                powers[0].widened().constant(terms[first]).scaled(i.re.eq(j.re).select(1.0.like(i.re), 0.0));
            let term = |k: usize| {
                powers[k - 1]
                    .widened()
                    .scaled((more.re * -(2.0 * k as f64)).power_of_two() * terms[first + 2 * k])
            };
            let sum = term(4) + term(3) + term(2) + term(1) + constant;
            if first == 0 { sum } else { sum.scaled(scale) }
        })
        .map(|()| sum)
    };
    let (mut denominator, mut numerator) = (polynomial(0)?, product(x.view(), polynomial(1)?.view())?);
    drop((second, fourth, sixth, eighth));
    x.assign(Mask::ALL, numerator.view())?;
    update(numerator.view_mut(), [Of(denominator.view())], |odd, [even]| even + odd)?;
    update(denominator.view_mut(), [Of(x.view())], |even, [odd]| even - odd)?;
    let mut pivots = x.index_workspace(n)?;
    getrf(denominator.view_mut(), pivots.view_mut(), Pivoting::Partial)?;
    LuFactors { lu: denominator.view(), pivots: pivots.view() }.solve(
        x.view_mut(),
        Op::NoTrans,
        numerator.view(),
    )?;

    let (mut square, counts) = (numerator, [Of(first_halvings.view()), Of(more.view())]);
    let most: f64 = total(Reduction::Max, counts, |[first, more]| {
        first.is_finite().select(first + more, more.constant(0.0))
    })?;
    for done in 0..most as usize {
        gemm(square.view_mut(), ONE, x.view(), x.view(), ZERO)?;
        update(
            x.view_mut(),
            [Of(square.view()), counts[0], counts[1], Scalar(done as f64)],
            |old, [new, first, more, done]| Value::from(done.re.lt(first.re + more.re)).select(new, old),
        )?;
    }
    map(result.view_mut(), [Of(x.view()), counts[0]], |[entry, first]| {
        first.is_finite().select(entry, entry.constant(f64::NAN))
    })?;
    Ok(true)
}

/// The halvings of `x` that `r` needs, given its sixth and eighth `powers`.
fn further_halvings(x: MatRef, powers: [MatRef; 2]) -> Result<Workspace> {
    const POWER: usize = 2 * DEGREE + 1;
    let [of_x, of_sixth, of_eighth] = [log_norms(x)?, log_norms(powers[0])?, log_norms(powers[1])?];
    let mut counts = x.workspace_of(f64::DTYPE, 1, 1)?;
    map(counts.view_mut(), [Of(of_sixth.view()), Of(of_eighth.view())], |[sixth, eighth]| {
        halvings((sixth.re / 6.0).max(eighth.re / 8.0)).into()
    })?;

    // If the powers are small only by cancellation, their rounding is not. So the first term of the error must also be
    // small with the moduli of `x` in its place.
    let mut sums = x.workspace_of(f64::DTYPE, 1, x.cols())?;
    map(sums.view_mut(), [Scalar(1.0)], |[one]| one)?;
    for _ in 0..POWER {
        sums = reduced_to(
            (1, x.cols()),
            Reduction::Sum,
            [Of(x), Of(sums.view().t()), Of(counts.view())],
            |[entry, sum, count]| (entry.modulus() * (-count.re).power_of_two() * sum.re).into(),
        )?;
    }
    let of_moduli =
        reduced_to((1, 1), Reduction::Max, [Of(sums.view())], |[sum]| sum.re.unary(Unary::Log2).into())?;
    let log_ratio = (coefficients()[DEGREE].powi(2) / POWER as f64 / (x.dtype().epsilon() / 2.0)).log2();
    update(counts.view_mut(), [Of(of_moduli.view()), Of(of_x.view())], |count, [moduli, norm]| {
        let extra = ((moduli.re - (norm.re - count.re) + log_ratio) / (POWER - 1) as f64).unary(Unary::Ceil);
        let (wanted, enough) = (count.re + extra.max(0.0), halvings(norm.re));
        wanted.lt(enough).select(wanted, enough).into()
    })?;
    Ok(counts)
}
