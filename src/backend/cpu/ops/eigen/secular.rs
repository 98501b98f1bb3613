//! The roots of `1/ρ + Σ zᵢ² / (dᵢ − λ)`, where the poles `dᵢ` ascend. There is one above each pole.

use std::iter::zip;
use std::ops::Range;

use super::packs::{LANES, Plane, lanewise, sum};
use crate::backend::cpu::runtime::threads::map_reduce;
use crate::backend::cpu::runtime::vectors::{prevent_loop_vectorization, vectorized};
use crate::tuning::cpu::SECULAR_TASK_TERMS;

/// After this many rounds every other one bisects the bits of the bracket, so 128 more must end the search.
const TRUSTED_ROUNDS: usize = 16;

/// A root, as its offset from the nearer pole. Its distance from every pole then has full relative accuracy.
#[derive(Clone, Copy)]
pub(super) struct Root {
    pub origin: f64,
    pub offset: f64,
}

impl Root {
    pub fn value(self) -> f64 {
        self.origin + self.offset
    }

    /// `pole − λ`.
    #[inline(always)]
    pub fn gap(self, pole: f64) -> f64 {
        (pole - self.origin) - self.offset
    }
}

/// The roots, and the moduli of Gu and Eisenstat's `√ρ z`, for which those roots are exact. `‖z‖² ≤ 2`.
pub(super) fn solve(poles: &[f64], z: &[f64], rho: f64) -> (Vec<Root>, Vec<f64>) {
    let roots = in_parallel(poles.len(), |j| {
        vectorized(
            #[inline(always)]
            || root(poles, z, rho, j),
        )
    });
    let (origins, offsets): (Vec<f64>, Vec<f64>) =
        roots.iter().map(|root| (root.origin, root.offset)).unzip();
    // Each root is paired with a pole beside it, so no factor is above one.
    let moduli = in_parallel(poles.len(), |j| {
        let product = |first: usize, others: &[f64]| {
            vectorized(
                #[inline(always)]
                || product_of_ratios(poles[j], [&origins[first..], &offsets[first..], others]),
            )
        };
        (product(0, &poles[..j]) * product(j, &poles[j + 1..]) * -roots[roots.len() - 1].gap(poles[j])).sqrt()
    });
    (roots, moduli)
}

/// `value` of each index below `count`, which takes about as many terms.
fn in_parallel<T: Send>(count: usize, value: impl Fn(usize) -> T + Sync) -> Vec<T> {
    let concatenate = |mut first: Vec<T>, second: Vec<T>| {
        first.extend(second);
        first
    };
    let part = |part: Range<usize>| Vec::from_iter(part.map(&value));
    map_reduce(0..count, SECULAR_TASK_TERMS / count.max(1), part, concatenate)
}

/// The sum of the terms of these poles, and its slope.
#[inline(always)]
fn terms(poles: &[f64], z: &[f64], at: Root) -> (f64, f64) {
    let (mut sums, mut slopes) = (Plane::default(), Plane::default());
    let ((poles, last_poles), (z, last_z)) = (poles.as_chunks::<LANES>(), z.as_chunks::<LANES>());
    for (poles, z) in zip(poles, z) {
        prevent_loop_vectorization();
        let z = &Plane(*z);
        let ratios = lanewise(
            [&Plane(*poles), z],
            #[inline(always)]
            |[pole, z]: [f64; 2]| z / at.gap(pole),
        );
        sums = lanewise(
            [&sums, z, &ratios],
            #[inline(always)]
            |[sum, z, ratio]: [f64; 3]| sum + z * ratio,
        );
        slopes = lanewise(
            [&slopes, &ratios],
            #[inline(always)]
            |[slope, ratio]: [f64; 2]| slope + ratio * ratio,
        );
    }
    zip(last_poles, last_z).fold((sum::<f64>(sums), sum::<f64>(slopes)), |(sum, slope), (&pole, &z)| {
        let ratio = z / at.gap(pole);
        (sum + z * ratio, slope + ratio * ratio)
    })
}

/// The root above pole `j`, where `‖z‖² ≤ 2`.
///
/// Each round fits the terms on either side with one pole each, which is Li's middle way, and takes the root of that.
/// It works with the distance `x` from the nearer pole, on whose `side` the root lies.
#[inline(always)]
fn root(poles: &[f64], z: &[f64], rho: f64, j: usize) -> Root {
    let next_pole = poles.get(j + 1).copied();
    let span = next_pole.map_or(4.5 * rho, |next| next - poles[j]);
    let (mut origin, mut side, mut x) = (poles[j], 1.0, span / 2.0);
    let (mut low, mut high) = (0.0_f64, x);
    for round in 0.. {
        let at = Root { origin, offset: side * x };
        let ((below, below_slope), (above, above_slope)) =
            (terms(&poles[..=j], &z[..=j], at), terms(&poles[j + 1..], &z[j + 1..], at));
        let value = rho.recip() + below + above;
        if let Some(next) = next_pole.filter(|_| round == 0 && value < 0.0) {
            (origin, side) = (next, -1.0);
        }
        if value.abs() <= 2.0 * f64::EPSILON * (rho.recip() - below + above) {
            break;
        }
        *if side * value < 0.0 { &mut low } else { &mut high } = x;

        // The fit is `rest / span − near / x + far / (span − x)`.
        let (near_slope, far_slope) =
            if side > 0.0 { (below_slope, above_slope) } else { (above_slope, below_slope) };
        let (near, far) = (x * x * near_slope, (span - x).powi(2) * far_slope);
        let rest = (side * value + x * near_slope - (span - x) * far_slope) * span;
        let (sum, root) = (rest + near + far, ((rest - near + far).powi(2) + 4.0 * near * far).sqrt());
        let next = span * if sum >= 0.0 { 2.0 * near / (sum + root) } else { (sum - root) / (2.0 * rest) };
        if (next - x).abs() <= f64::EPSILON * x || high.to_bits().abs_diff(low.to_bits()) <= 1 {
            break;
        }
        x = match low < next && next < high {
            true if round < TRUSTED_ROUNDS || round % 2 == 1 => next,
            _ if round < TRUSTED_ROUNDS => low.midpoint(high),
            _ => f64::from_bits(low.to_bits().midpoint(high.to_bits())),
        };
    }
    Root { origin, offset: side * x }
}

/// `∏ (pole − λᵢ) / (pole − otherᵢ)`, for roots with these `origins` and `offsets`.
#[inline(always)]
fn product_of_ratios(pole: f64, [origins, offsets, others]: [&[f64]; 3]) -> f64 {
    let ratio = |origin, offset, other: f64| Root { origin, offset }.gap(pole) / (pole - other);
    let [origins, offsets, others] =
        [origins, offsets, others].map(|all| all[..others.len()].as_chunks::<LANES>());
    let mut products = Plane([1.0; LANES]);
    for ((origins, offsets), others) in zip(zip(origins.0, offsets.0), others.0) {
        prevent_loop_vectorization();
        products = lanewise(
            [&products, &Plane(*origins), &Plane(*offsets), &Plane(*others)],
            #[inline(always)]
            |[product, origin, offset, other]: [f64; 4]| product * ratio(origin, offset, other),
        );
    }
    let rest = zip(zip(origins.1, offsets.1), others.1)
        .map(|((&origin, &offset), &other)| ratio(origin, offset, other));
    std::hint::black_box(products).0.into_iter().chain(rest).product()
}
