//! Finds the portfolio of least risk that has a given return and sells nothing short, by a primal-dual interior-point method.
//!
//! It minimizes `xᵀ H x / 2` subject to `A x = b` and `x ≥ 0`. Each step solves a saddle-point system, whose inertia shows that the step
//! leads to a minimum. That holds to the end, when the barrier's weights `z / x` span twenty orders of magnitude.

use anyhow::{Result, bail, ensure};
use ndarray::{Array1, Array2, Axis, array, concatenate, s};
use ndarray_accel::prelude::*;

const ASSETS: usize = 120;

/// The longest step up to one that keeps `values` well inside their bound.
fn step_within(values: &Array1<f64>, change: &Array1<f64>) -> f64 {
    values
        .iter()
        .zip(change)
        .filter(|(_, change)| **change < 0.0)
        .fold(1.0, |step, (x, dx)| step.min(-0.99 * x / dx))
}

fn main() -> Result<()> {
    let exposures =
        DeviceArray::<f64, _>::random_normal((ASSETS, 8), 1, &Device::current()?)?.to_host()? + 1.0;
    let h = exposures.matmul(&exposures.t())? + Array2::<f64>::eye(ASSETS);
    // The shares add up to one, and their mean return is 8%.
    let a = ndarray::stack![Axis(0), Array1::ones(ASSETS), Array1::linspace(0.0, 0.1, ASSETS)];
    let b = array![1.0, 0.08];

    let (mut x, mut y, mut z) = (Array1::<f64>::ones(ASSETS), Array1::<f64>::zeros(2), Array1::ones(ASSETS));
    // Only the lower triangle is read.
    let mut kkt = Array2::<f64>::zeros((ASSETS + 2, ASSETS + 2));
    kkt.slice_mut(s![ASSETS.., ..ASSETS]).assign(&a);
    for steps in 0..60 {
        let (gradient, excess, gap) = (h.matmul(&x)? + y.matmul(&a)?, a.matmul(&x)? - &b, x.dot(&z));
        // The problem is convex, so these conditions prove that x is the answer.
        if gap.max((&gradient - &z).lazy().norm_l2()?).max(excess.lazy().norm_l2()?) < 1e-12 {
            let (held, risk) = (x.iter().filter(|&&share| share > 1e-6).count(), x.dot(&h.matmul(&x)?));
            println!("after {steps} steps, {held} of {ASSETS} assets are held, with a variance of {risk:.6}");
            return Ok(());
        }
        kkt.slice_mut(s![..ASSETS, ..ASSETS]).assign(&(&h + Array2::from_diag(&(&z / &x))));
        let f = kkt.ldl_factor()?;
        ensure!(
            f.inertia()? == Inertia { positive: ASSETS, negative: 2, zero: 0 },
            "the problem is not convex"
        );
        let barrier = 0.1 * gap / ASSETS as f64 / &x;
        let change = f.solve(&concatenate![Axis(0), &barrier - gradient, -excess])?;
        let dx = change.slice(s![..ASSETS]).to_owned();
        let dz = barrier - &z - &z / &x * &dx;
        let step = step_within(&x, &dx).min(step_within(&z, &dz));
        x.scaled_add(step, &dx);
        y.scaled_add(step, &change.slice(s![ASSETS..]));
        z.scaled_add(step, &dz);
    }
    bail!("the iteration has not converged")
}
