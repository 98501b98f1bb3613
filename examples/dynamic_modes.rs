//! Dynamic mode decomposition: finds the frequencies and the damping of travelling waves from noisy snapshots of their sum.
//!
//! The snapshots satisfy `Y ≈ A X`, where `Y` is `X` one step later. With `X ≈ U Σ Vᵀ`, the eigenvalues of `Uᵀ Y V Σ⁻¹` are those of `A`.
//! Only the two numbers of the verdict leave the device.

use anyhow::{Result, ensure};
use ndarray::{Axis, Ix2, s};
use ndarray_accel::Complex;
use ndarray_accel::prelude::*;

const POINTS: usize = 5000;
const STEPS: usize = 200;
/// The wave number of each wave, and its frequency and damping for each step.
const WAVES: [[f64; 3]; 3] = [[3.0, 0.9, 0.002], [7.0, 0.5, 0.01], [12.0, 0.2, 0.0]];

fn main() -> Result<()> {
    let device = Device::current()?;
    let (places, times) = (
        DeviceArray::linspace(0.0, 6.0, POINTS, &device)?,
        DeviceArray::range(0.0, STEPS as f64, 1.0, &device)?,
    );
    let mut field =
        (DeviceArray::<f64, Ix2>::random_normal((POINTS, STEPS), 1, &device)?.lazy() * 1e-3).eval()?;
    for [number, frequency, damping] in WAVES {
        let phase = places.lazy().insert_axis(Axis(1)) * number - times.lazy() * frequency;
        field.update(|field| field + phase.cos() * (times.lazy() * -damping).exp())?;
    }

    let (x, y) = (field.slice(s![.., ..STEPS - 1])?, field.slice(s![.., 1..])?);
    let (u, sigma, vh) = x.truncated_svd_factor(2 * WAVES.len())?.into_parts()?;
    let images = (y.matmul(&vh.t())?.lazy() / &sigma).eval()?;
    let (values, vectors) = u.t().matmul(&images)?.eig_factor()?.into_parts()?;

    // The values ascend by their real parts, so the fastest wave is first, and each pair begins with its positive frequency.
    let truth =
        ndarray::Array1::from_iter(WAVES.map(|[_, frequency, damping]| Complex::new(-damping, frequency)));
    let error = (values.slice(s![..;2])?.lazy().ln() - &truth).abs().max()?;
    // The mode of a travelling wave has the same modulus everywhere.
    let modes = images.lazy().cast::<Complex<f64>>().eval()?.matmul(&vectors)?;
    let ripple = (modes.lazy().abs() * (POINTS as f64).sqrt()).std_axis(Axis(0), 0.0)?.lazy().max()?;
    println!(
        "{} waves on {device}: their rates are off by {error:.0e}, and their shapes by {ripple:.0e}",
        WAVES.len()
    );
    ensure!(error < 1e-5 && ripple < 1e-3, "that is more than the noise explains");
    Ok(())
}
