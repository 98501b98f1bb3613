//! Polynomials of a matrix, by the scheme of Paterson and Stockmeyer.
//!
//! It takes six products for degree 16. Padé's approximants take fewer, but also a solve, which runs far below the speed of a product.

use std::array::from_fn;

use super::blas::{gemm, product};
use super::entrywise::Arg::{Of, Scalar};
use super::entrywise::map;
use crate::Result;
use crate::backend::{ONE, Workspace};

/// The number of powers that are formed.
const POWERS: usize = 4;
pub(super) const DEGREE: usize = POWERS * POWERS;

/// `X`, `X²`, `X³` and `X⁴`.
pub(super) struct Powers(pub [Workspace; POWERS]);

impl Powers {
    pub fn of(x: Workspace) -> Result<Self> {
        let second = product(x.view(), x.view())?;
        let [third, fourth] = [product(second.view(), x.view())?, product(second.view(), second.view())?];
        Ok(Self([x, second, third, fourth]))
    }

    /// `Σ coefficient(k) Xᵏ` from `k = 1` to the [`DEGREE`], as `B₀ + X⁴ (B₁ + X⁴ (B₂ + X⁴ B₃))`, where each `B` is a combination of the powers.
    pub fn polynomial(self, coefficient: fn(usize) -> f64) -> Result<Workspace> {
        let powers = self.0.each_ref().map(Workspace::view);
        let combination = |block: usize| {
            let args: [_; 2 * POWERS] = from_fn(|k| {
                if k < POWERS { Of(powers[k]) } else { Scalar(coefficient(POWERS * block + k - POWERS + 1)) }
            });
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
