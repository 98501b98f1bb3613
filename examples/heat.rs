//! Lets heat spread over a square plate with cold edges, by the alternating directions of Peaceman and Rachford.
//!
//! Each half step is explicit down the columns and implicit along the rows, where it solves a tridiagonal system for each row. Then the
//! plate is transposed. It stays on the device throughout.

use std::f64::consts::PI;

use anyhow::{Result, ensure};
use ndarray::{Array1, Array2, Ix2, s};
use ndarray_accel::prelude::*;

/// The number of inner points along a side.
const N: usize = 199;
const STEPS: usize = 50;
const DURATION: f64 = 0.02;

/// The exact temperatures, with the edges. They are two modes, each of which decays at its own rate.
fn exact(time: f64) -> Array2<f64> {
    Array2::from_shape_fn((N + 2, N + 2), |(i, j)| {
        let [x, y] = [i, j].map(|k| PI * k as f64 / (N + 1) as f64);
        let mode = |p: f64, q: f64| (p * x).sin() * (q * y).sin() * (-PI * PI * (p * p + q * q) * time).exp();
        mode(1.0, 1.0) + mode(3.0, 2.0)
    })
}

fn main() -> Result<()> {
    let (device, r) = (Device::current()?, DURATION / STEPS as f64 / 2.0 * ((N + 1) as f64).powi(2));
    let beside = Array1::from_elem(N - 1, -r);
    let implicit =
        Array1::from_elem(N, 1.0 + 2.0 * r).to_device(&device)?.tridiagonal_factor(&beside, &beside)?;

    let mut plate: DeviceArray<f64, Ix2> = exact(0.0).to_device(&device)?;
    for _ in 0..2 * STEPS {
        let rows = |from: usize| plate.slice(s![from..from + N, 1..=N]);
        let (above, own, below) = (rows(0)?, rows(1)?, rows(2)?);
        let explicit = (own.lazy() * (1.0 - 2.0 * r) + (above.lazy() + &below) * r).eval()?;
        // The right-hand sides are columns, so the transpose both solves along the rows and turns the plate.
        plate.slice_mut(s![1..=N, 1..=N])?.assign(&implicit.solve(&explicit.t())?)?;
    }

    let error = (plate.lazy() - &exact(DURATION)).abs().max()?;
    println!("after {STEPS} steps on {N}×{N} points, the temperatures are right to {error:.0e}");
    ensure!(error < 1e-4, "that is worse than a method of second order should be");
    Ok(())
}
