//! The ground state of the Ising chain `H = −Σ ZᵢZᵢ₊₁ − h Σ Xᵢ` at its critical field, by the density matrix renormalization group.
//!
//! The state has 2³² amplitudes, which are kept as a product of one small tensor for each spin. A sweep improves them one at a time.

use anyhow::{Result, ensure};
use ndarray::{Array2, Array3, Array4, IxDyn, array, s};
use ndarray_accel::einsum;
use ndarray_accel::prelude::*;

const SPINS: usize = 32;
const FIELD: f64 = 1.0;
/// The most states on the bond between two spins.
const BOND: usize = 10;
const SWEEPS: usize = 5;

type Tensor = DeviceArray<f64, IxDyn>;

/// The Hamiltonian's tensor for one spin. Its bond says whether a term is yet to begin (0), half done (1) or complete (2).
fn operator() -> Array4<f64> {
    let (one, x, z) = (Array2::eye(2), array![[0.0, 1.0], [1.0, 0.0]], array![[1.0, 0.0], [0.0, -1.0]]);
    let mut w = Array4::zeros((3, 3, 2, 2));
    for (from, to, term) in [(0, 0, &one), (0, 1, &z), (1, 2, &-&z), (0, 2, &(-FIELD * x)), (2, 2, &one)] {
        w.slice_mut(s![from, to, .., ..]).assign(term);
    }
    w
}

fn main() -> Result<()> {
    let device = Device::current()?;
    let bond = |cut: usize| BOND.min(1 << cut.min(SPINS - cut));
    let edge = |state: usize| {
        Array3::from_shape_fn((1, 3, 1), |(_, w, _)| f64::from(w == state)).into_dyn().to_device(&device)
    };
    let (mut w, mut energy) = (operator().to_device(&device)?, 0.0);

    // An environment is the Hamiltonian between the state and itself, contracted from one end of the chain up to a cut.
    let (mut ahead, mut behind) = (vec![edge(2)?], vec![edge(0)?]);
    for sweep in 0..=SWEEPS {
        for spin in 0..SPINS {
            let (left, rows, cols) = (&behind[spin], 2 * bond(spin), bond(spin + 1));
            let tensor = if sweep == 0 {
                Tensor::random_normal(IxDyn(&[rows * cols]), spin as u64, &device)?
            } else {
                // With the other tensors fixed and orthonormal, the best one is the lowest eigenvector of this matrix.
                let effective = einsum("aub,uvst,cvd->ascbtd", (left, &w, &ahead[SPINS - 1 - spin]))?;
                let lowest = effective
                    .into_shape_with_order((rows * cols, rows * cols))?
                    .partial_eigh_factor(Spectrum::Smallest(1))?;
                let (values, vectors) = lowest.into_parts()?;
                energy = values.get(0)?;
                vectors.into_dyn()
            };
            let orthonormal =
                tensor.to_shape((rows, cols))?.qr_factor()?.thin_q()?.to_shape((rows / 2, 2, cols))?;
            behind.push(einsum("aub,asc,uvst,btd->cvd", (left, &orthonormal, &w, &orthonormal))?);
        }
        // The next sweep runs the other way, which is the same as mirroring the chain.
        std::mem::swap(&mut ahead, &mut behind);
        behind.truncate(1);
        w.swap_axes(0, 1)?;
    }

    // The chain is one of free fermions, whose energies are the singular values of a bidiagonal matrix.
    let couplings =
        Array2::from_shape_fn((SPINS, SPINS), |(i, j)| if i == j { FIELD } else { f64::from(j == i + 1) });
    let exact = -couplings.singular_values()?.sum();
    println!("{SPINS} spins on {device}: energy {energy:.9}, and exactly {exact:.9}");
    ensure!(
        (0.0..1e-6).contains(&(energy - exact)),
        "a variational energy is above the true one, and this should be close"
    );
    Ok(())
}
