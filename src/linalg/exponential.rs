//! The matrix exponential, by scaling and squaring: `exp A = r(A / 2ˢ)^(2ˢ)`, with Padé's `r` of degree 7.
//!
//! The fastest rate sets `s`, and each member has its own. A slow rate then moves the diagonal of `r` from one by less than a
//! roundoff, and would be lost. So a diagonal entry is kept less its one, as by `exp_m1`, for as long as it is near it.
//! That makes further squarings harmless too, and `s` can go by the plain norm.

use super::blas::{gemm, product};
use super::entrywise::Arg::{Col, Of, Row, Scalar};
use super::entrywise::{map, reduced_to, total, update};
use super::lu::{LuFactors, getrf};
use super::solve::Solve;
use super::spectrum::is_lone_and_not_finite;
use crate::backend::fused::{Term, Unary};
use crate::backend::{MatMut, MatRef, ONE, Pivoting, Workspace, ZERO};
use crate::formula::{Reduction, Value};
use crate::types::element::HasDType;
use crate::{Op, Result};

const DEGREE: usize = 7;
/// Up to this norm, `r` is the exponential of a matrix within one roundoff of f64 (Higham, 2005). Its denominator is then
/// diagonally dominant, so LU exchanges no rows, and the zeros of a triangular matrix stay zero.
const REACH: f64 = 0.950_417_899_616_293_2;

/// A member that is not finite gets NaN. If it is the only one, nothing is written, and the result is false.
pub(crate) fn expm(result: MatMut, a: MatRef) -> Result<bool> {
    let counts = halvings(a)?;
    if is_lone_and_not_finite(counts.view())? {
        return Ok(false);
    }
    let mut x = a.column_major_workspace(a.rows(), a.cols())?;
    map(x.view_mut(), [Of(a), Of(counts.view())], |[entry, count]| {
        // One power of two could be past the range.
        let half = (count.re * 0.5).unary(Unary::Floor);
        let scaled = entry.widened().scaled((-half).power_of_two()).scaled((half - count.re).power_of_two());
        count.is_finite().select(scaled, scaled.constant(0.0))
    })?;
    pade_less_one(x.view_mut())?;
    let ones = square_repeatedly(x.view_mut(), counts.view())?;
    map(
        result,
        [Of(x.view()), Of(ones.view()), Of(counts.view()), Row, Col],
        |[entry, one, count, i, j]| {
            let entry = Value::from(i.re.eq(j.re)).select(entry + one.cast(entry.dtype), entry);
            count.is_finite().select(entry, entry.constant(f64::NAN))
        },
    )?;
    Ok(true)
}

/// The `s` of each member, as an f64, which is finite if the member is.
fn halvings(a: MatRef) -> Result<Workspace> {
    // At this smaller scale the sums cannot overflow.
    const SHIFT: f64 = 40.0;
    let sums = reduced_to((1, a.cols()), Reduction::Sum, [Of(a)], |[entry]| {
        entry.widened().scaled((-SHIFT).exp2().like(entry.modulus())).modulus().into()
    })?;
    reduced_to((1, 1), Reduction::Max, [Of(sums.view())], |[sum]| {
        (sum.re.unary(Unary::Log2) + (SHIFT - REACH.log2())).unary(Unary::Ceil).max(0.0).into()
    })
}

/// Of the numerator of `r`, from the constant term up. The denominator is the same polynomial in `−A`.
fn coefficients() -> [f64; DEGREE + 1] {
    let mut terms = [1.0; DEGREE + 1];
    for k in 1..=DEGREE {
        terms[k] = terms[k - 1] * (DEGREE + 1 - k) as f64 / (k * (2 * DEGREE + 1 - k)) as f64;
    }
    terms
}

/// `x ← r(x) − I`, which is `(even − odd)⁻¹ · 2 odd` for those two parts of the numerator.
fn pade_less_one(x: MatMut) -> Result<()> {
    let second = product(x.view(), x.view())?;
    let fourth = product(second.view(), second.view())?;
    let sixth = product(fourth.view(), second.view())?;
    let every_other_term = |first: usize| {
        let mut sum = second.workspace(x.rows(), x.cols())?;
        let args = [Of(second.view()), Of(fourth.view()), Of(sixth.view()), Row, Col];
        map(sum.view_mut(), args, |[powers @ .., i, j]| {
            let (terms, powers) = (coefficients(), powers.map(Value::widened));
            let constant = powers[0].constant(terms[first]).scaled(i.re.eq(j.re).select(1.0.like(i.re), 0.0));
            let term = |k: usize| powers[k - 1].scaled(terms[first + 2 * k].like(i.re));
            term(3) + term(2) + term(1) + constant
        })
        .map(|()| sum)
    };
    let (mut denominator, mut odd) = (every_other_term(0)?, product(x.view(), every_other_term(1)?.view())?);
    drop((second, fourth, sixth));
    update(denominator.view_mut(), [Of(odd.view())], |even, [odd]| even - odd)?;
    update(odd.view_mut(), [], |odd, []| odd + odd)?;
    let mut pivots = odd.index_workspace(x.rows())?;
    getrf(denominator.view_mut(), pivots.view_mut(), Pivoting::Partial)?;
    LuFactors { lu: denominator.view(), pivots: pivots.view() }.solve(x, Op::NoTrans, odd.view())
}

/// Squares `x + I` as often as the member's count. The result is `x + E`, for a diagonal `E` of ones and zeros, which
/// is returned as an f64 column.
fn square_repeatedly(mut x: MatMut, counts: MatRef) -> Result<Workspace> {
    let (n, most): (_, f64) = (
        x.rows(),
        total(Reduction::Max, [Of(counts)], |[count]| count.is_finite().select(count, count.constant(0.0)))?,
    );
    let mut square = x.column_major_workspace(n, n)?;
    let [mut ones, mut kept] = [x.workspace_of(f64::DTYPE, n, 1)?, x.workspace_of(f64::DTYPE, n, 1)?];
    map(ones.view_mut(), [Scalar(1.0)], |[one]| one)?;
    for done in 0..most as usize {
        // An entry that has moved away takes its one in, or it could not decay to less than a roundoff.
        map(kept.view_mut(), [Of(x.view().diagonal()), Of(ones.view())], |[entry, one]| {
            entry.modulus().lt(0.5).select(one.re, 0.0).into()
        })?;
        update(x.view_mut().diagonal(), [Of(ones.view()), Of(kept.view())], |entry, [one, kept]| {
            entry + (one - kept).cast(entry.dtype)
        })?;
        std::mem::swap(&mut ones, &mut kept);

        // (X + E)² = X² + E X + X E + E.
        gemm(square.view_mut(), ONE, x.view(), x.view(), ZERO)?;
        let args = [Of(square.view()), Of(ones.view()), Of(ones.view().t()), Of(counts), Scalar(done as f64)];
        update(x.view_mut(), args, |old, [square, left, right, count, done]| {
            let new = square.widened() + old.widened().scaled(left.re + right.re);
            Value::from(done.re.lt(count.re)).select(new, old.widened())
        })?;
    }
    Ok(ones)
}
