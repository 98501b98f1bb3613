//! Estimates of the seconds that each way of solving takes, from the device's rough speeds.

use super::system::System;
use crate::MixedPrecision;
use crate::backend::Rates;
use crate::linalg::blas::integer::Model;
use crate::linalg::cost::Sizer;
use crate::linalg::lu::getrf_cost;
use crate::linalg::tiling;
use crate::tuning::mixed::{CHOLESKY_CHAIN, GROUP, LOW_PRECISION_PASSES, LU_CHAIN, STEP_CHAIN};

pub(super) struct Costs {
    rates: Rates,
    order: f64,
    sides: usize,
    /// The real operations in one multiply-add.
    weight: f64,
    /// The fraction of the square matrix that is stored and worked on.
    share: f64,
    /// The cost of each column of a factorization, in units of the device's latency.
    chain: f64,
    /// The seconds to read the f64 matrix once.
    pass: f64,
    /// How many times faster integer tensor cores make a factorization in f32, and one in f64.
    speedups: [f64; 2],
}

impl Costs {
    pub fn new(system: System, sides: usize) -> Self {
        let (rates, dtype, order) = (system.a.backend().rates(), system.a.dtype(), system.a.rows() as f64);
        let (share, chain) = if system.is_hermitian() { (0.5, CHOLESKY_CHAIN) } else { (1.0, LU_CHAIN) };
        let pass = share * order * order * dtype.size() as f64 / rates.memory;
        let (n, tile) = (system.a.rows(), tiling(&system.a).width);
        let speedup = |model: Model| match system.is_hermitian() {
            true => model.fastest_panels(n).1.max(1.0),
            false => model.fastest_supertiles(n, tile, getrf_cost(Sizer::of_matrix(&system.a), [n; 2])).1,
        };
        let speedups =
            [dtype.single(), dtype].map(|dtype| Model::new(system.a.backend(), dtype).map_or(1.0, speedup));
        Self {
            speedups,
            rates,
            order,
            sides,
            weight: if dtype.is_complex() { 8.0 } else { 2.0 },
            share,
            chain,
            pass,
        }
    }

    /// The seconds to multiply the matrix by all the right-hand sides, at this `rate`.
    fn product(&self, rate: f64) -> f64 {
        self.weight * self.order * self.order * self.sides as f64 / rate
    }

    /// The seconds to factor in this `precision`. For `Double`, that includes solving.
    pub fn factor(&self, precision: MixedPrecision) -> f64 {
        let Rates { half, single, double, latency, .. } = self.rates;
        let (rate, rest) = match precision {
            MixedPrecision::Half => (half.unwrap_or(single), LOW_PRECISION_PASSES[0] * self.pass),
            MixedPrecision::SplitHalf => (half.unwrap_or(single) / 3.0, LOW_PRECISION_PASSES[1] * self.pass),
            MixedPrecision::Single => (single * self.speedups[0], LOW_PRECISION_PASSES[2] * self.pass),
            MixedPrecision::Double => (double * self.speedups[1], 4.0 * self.pass + self.product(double)),
        };
        self.weight * self.share * self.order.powi(3) / 3.0 / rate + self.chain * self.order * latency + rest
    }

    /// Whether products in split f16 are faster than those in f32, which may be on integers.
    pub fn splitting_pays(&self) -> bool {
        self.rates.half.is_some_and(|half| half / 3.0 > self.rates.single * self.speedups[0])
    }

    /// The seconds of one iteration on all right-hand sides. It reads the f64 matrix once, and then two f32 triangles.
    pub fn step(&self) -> f64 {
        let groups = self.sides.div_ceil(GROUP).max(1) as f64;
        let latencies = groups * self.order / 256.0 + STEP_CHAIN * (groups + self.sides as f64);
        let arithmetic = self.product(self.rates.double) + self.product(self.rates.single);
        (groups * self.pass * (1.0 + 0.5 / self.share)).max(arithmetic) + latencies * self.rates.latency
    }
}
