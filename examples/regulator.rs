//! Damps a chain of masses and springs with a force on its last mass, by the feedback that minimizes `∫ xᵀ x + uᵀ u dt`.
//!
//! That feedback is `u = −Bᵀ P x`, where `Aᵀ P + P A − P B Bᵀ P + I = 0`. The columns of `[I; P]` span the stable invariant subspace of
//! the Hamiltonian `[A −B Bᵀ; −I −Aᵀ]`, which an ordered Schur form gives (Laub, 1979).

use anyhow::{Result, ensure};
use ndarray::{Array2, Axis, concatenate, s};
use ndarray_accel::prelude::*;

const MASSES: usize = 20;
/// The state is the positions, and then the velocities.
const N: usize = 2 * MASSES;

fn main() -> Result<()> {
    let mut a = Array2::<f64>::zeros((N, N));
    a.slice_mut(s![..MASSES, MASSES..]).add_diag_scalar(1.0)?;
    a.slice_mut(s![MASSES.., ..MASSES]).assign(&Array2::from_shape_fn((MASSES, MASSES), |(i, j)| {
        match i.abs_diff(j) {
            0 => -2.0,
            1 => 1.0,
            _ => 0.0,
        }
    }));
    let b = Array2::from_shape_fn((N, 1), |(i, _)| f64::from(i == N - 1));
    let (identity, authority) = (Array2::<f64>::eye(N), b.matmul(&b.t())?);

    let hamiltonian = concatenate![
        Axis(0),
        concatenate![Axis(1), a, -&authority],
        concatenate![Axis(1), -&identity, -&a.t()]
    ];
    let mut schur = hamiltonian.schur_factor()?;
    ensure!(schur.reorder(|z| z.re < 0.0)? == N, "the chain cannot be stabilized");
    let q = schur.q()?;
    // P = Q₂₁ Q₁₁⁻¹, and it is symmetric.
    let p = q.slice(s![..N, ..N]).t().lu_factor()?.solve(&q.slice(s![N.., ..N]).t())?;

    let closed = &a - authority.matmul(&p)?;
    let slowest = closed.eigenvalues()?[N - 1].re;
    // The cost of any stable feedback solves a Lyapunov equation, and that of the best one is P itself.
    let cost = closed.t().solve_lyapunov(&-(identity + p.matmul(&authority)?.matmul(&p)?))?;
    let error = (cost - &p).matrix_norm(MatrixNorm::Max)? / p.matrix_norm(MatrixNorm::Max)?;
    println!(
        "the slowest of {N} modes decays at a rate of {:.4}; the cost agrees with P to {error:.0e}",
        -slowest
    );
    ensure!(slowest < 0.0 && error < 1e-9, "that is not the best regulator");
    Ok(())
}
