//! Taylor's polynomial `p` of degree 16 for the exponential, and the scaling that makes the norm small enough for it.

use crate::Result;
use crate::backend::fused::{Term, Unary};
use crate::backend::{MatMut, MatRef, Workspace};
use crate::formula::{Reduction, Value};
use crate::linalg::entrywise::Arg::{Of, Scalar};
use crate::linalg::entrywise::{reduced_to, update};
use crate::linalg::polynomial::Powers;

/// The largest 1-norm for which `p` is the exponential of a matrix within one roundoff of f64 (Al-Mohy and Higham, 2011).
const REACH: f64 = 0.78;
/// The most halvings that are taken back. The rounding errors of the powers grow with the plain norm.
const MOST_SPARED: f64 = 4.0;

/// The least `s ≥ 0` with `‖A / 2ˢ‖₁ ≤ REACH`, for each member, as an f64. It is finite if the member is.
pub(super) fn halvings(a: MatRef) -> Result<Workspace> {
    // At this smaller scale the sums cannot overflow.
    const SHIFT: f64 = 40.0;
    let sums = reduced_to((1, a.cols()), Reduction::Sum, [Of(a)], |[entry]| {
        entry.widened().scaled((-SHIFT).exp2().like(entry.modulus())).modulus().into()
    })?;
    reduced_to((1, 1), Reduction::Max, [Of(sums.view())], |[sum]| {
        (sum.re.unary(Unary::Log2) + (SHIFT - REACH.log2())).unary(Unary::Ceil).max(0.0).into()
    })
}

/// `entry / 2ˢ` for this `count` of halvings, in f64. It is zero in a member that is not finite.
pub(super) fn halved<'b>(entry: Value<'b>, count: Value<'b>) -> Value<'b> {
    let halved = entry.widened().times_power_of_two(-count.re);
    count.is_finite().select(halved, halved.constant(0.0))
}

/// Doubles `X` as often as is safe, and takes that from the `counts` of its halvings. The error of `p` is bounded by
/// `max(‖X³‖^⅓, ‖X⁴‖^¼)` as it is by `‖X‖` (Al-Mohy and Higham, 2009), and for a dense matrix that is far less.
pub(super) fn spare_halvings(Powers(powers): &mut Powers, counts: MatMut) -> Result<()> {
    let sums = |power: &Workspace| {
        reduced_to((1, power.cols()), Reduction::Sum, [Of(power.view())], |[entry]| {
            entry.unary(Unary::Abs).widened()
        })
    };
    let (third, fourth) = (sums(&powers[2])?, sums(&powers[3])?);
    let args = [third.view(), fourth.view(), counts.view()].map(Of);
    let spared = reduced_to((1, 1), Reduction::Min, args, |[third, fourth, count]| {
        let size = (third.re.unary(Unary::Log2) / 3.0).max(fourth.re.unary(Unary::Log2) / 4.0);
        (-size + REACH.log2()).floor().min(count.re).min(MOST_SPARED).max(0.0).into()
    })?;
    update(counts, [Of(spared.view())], |count, [spared]| count - spared)?;
    (1..).zip(powers).try_for_each(|(k, power)| {
        update(power.view_mut(), [Of(spared.view()), Scalar(f64::from(k))], |entry, [spared, k]| {
            entry.scaled((spared.re * k.re).power_of_two())
        })
    })
}

/// `p(X) − I`.
pub(super) fn polynomial_minus_identity(powers: Powers) -> Result<Workspace> {
    powers.polynomial(|k| (1..=k).fold(1.0, |factorial, i| factorial * i as f64).recip())
}
