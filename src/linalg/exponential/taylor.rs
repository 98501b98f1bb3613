//! Taylor's polynomial `p` of degree 16 for the exponential, and the scaling that makes the norm small enough for it.
//!
//! The scheme of Paterson and Stockmeyer evaluates it in six products. Padé's approximants take fewer, but also a solve, which runs
//! far below the speed of a product.

use std::array::from_fn;

use crate::Result;
use crate::backend::fused::{Term, Unary};
use crate::backend::{MatMut, MatRef, ONE, Workspace};
use crate::formula::{Reduction, Value};
use crate::linalg::blas::{gemm, product};
use crate::linalg::entrywise::Arg::{Of, Scalar};
use crate::linalg::entrywise::{map, reduced_to, update};

/// The number of powers that are formed. The degree is its square.
const POWERS: usize = 4;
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

/// `X`, `X²`, `X³` and `X⁴`.
pub(super) struct Powers([Workspace; POWERS]);

impl Powers {
    pub fn of(x: Workspace) -> Result<Self> {
        let second = product(x.view(), x.view())?;
        let [third, fourth] = [product(second.view(), x.view())?, product(second.view(), second.view())?];
        Ok(Self([x, second, third, fourth]))
    }

    /// Doubles `X` as often as is safe, and takes that from the `counts` of its halvings. The error of `p` is bounded by
    /// `max(‖X³‖^⅓, ‖X⁴‖^¼)` as it is by `‖X‖` (Al-Mohy and Higham, 2009), and for a dense matrix that is far less.
    pub fn spare_halvings(&mut self, counts: MatMut) -> Result<()> {
        let sums = |power: &Workspace| {
            reduced_to((1, power.cols()), Reduction::Sum, [Of(power.view())], |[entry]| {
                entry.unary(Unary::Abs).widened()
            })
        };
        let (third, fourth) = (sums(&self.0[2])?, sums(&self.0[3])?);
        let args = [third.view(), fourth.view(), counts.view()].map(Of);
        let spared = reduced_to((1, 1), Reduction::Min, args, |[third, fourth, count]| {
            let size = (third.re.unary(Unary::Log2) / 3.0).max(fourth.re.unary(Unary::Log2) / 4.0);
            (-size + REACH.log2()).floor().min(count.re).min(MOST_SPARED).max(0.0).into()
        })?;
        update(counts, [Of(spared.view())], |count, [spared]| count - spared)?;
        (1..).zip(&mut self.0).try_for_each(|(k, power)| {
            update(power.view_mut(), [Of(spared.view()), Scalar(f64::from(k))], |entry, [spared, k]| {
                entry.scaled((spared.re * k.re).power_of_two())
            })
        })
    }

    /// `p(X) − I`, as `B₀ + X⁴ (B₁ + X⁴ (B₂ + X⁴ B₃))`, where each `B` is a combination of the powers.
    pub fn polynomial_minus_identity(self) -> Result<Workspace> {
        let powers = self.0.each_ref().map(Workspace::view);
        let combination = |block: usize| {
            let coefficient =
                |k: usize| (1..=POWERS * block + k + 1).fold(1.0, |product, i| product * i as f64).recip();
            let args: [_; 2 * POWERS] =
                from_fn(|k| if k < POWERS { Of(powers[k]) } else { Scalar(coefficient(k - POWERS)) });
            let mut sum = powers[0].column_major_workspace(powers[0].rows(), powers[0].cols())?;
            map(sum.view_mut(), args, |values| {
                let term = |k: usize| values[k].scaled(values[POWERS + k].re);
                term(3) + term(2) + term(1) + term(0)
            })
            .map(|()| sum)
        };
        (0..POWERS - 1).rev().try_fold(combination(POWERS - 1)?, |inner, block| {
            let mut sum = combination(block)?;
            gemm(sum.view_mut(), ONE, powers[POWERS - 1], inner.view(), ONE).map(|()| sum)
        })
    }
}
