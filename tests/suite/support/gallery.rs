//! Real matrices that are given by their rows or by a formula, and the classical hard cases of the general eigenproblem.

use super::*;

pub fn real<const N: usize>(rows: &[[f64; N]]) -> Dense {
    ndarray::arr2(rows).mapv(Complex64::from)
}

pub fn from_fn(n: usize, entry: impl Fn(usize, usize) -> f64) -> Dense {
    Dense::from_shape_fn((n, n), |(i, j)| entry(i, j).into())
}

pub fn jordan(n: usize, value: f64) -> Dense {
    from_fn(n, |i, j| if i == j { value } else { f64::from(j == i + 1) })
}

pub fn cyclic_shift(n: usize) -> Dense {
    from_fn(n, |i, j| f64::from(i == (j + 1) % n))
}

pub fn grcar(n: usize) -> Dense {
    from_fn(n, |i, j| f64::from((i..i + 4).contains(&j)) - f64::from(i == j + 1))
}

pub fn frank(n: usize) -> Dense {
    from_fn(n, |i, j| if j + 1 >= i { (n - i.max(j)) as f64 } else { 0.0 })
}

/// The companion matrix of the polynomial with these `roots`.
pub fn companion(roots: &[f64]) -> Dense {
    let mut coefficients = vec![1.0];
    for root in roots {
        coefficients.push(0.0);
        (1..coefficients.len()).rev().for_each(|k| coefficients[k] -= root * coefficients[k - 1]);
    }
    from_fn(roots.len(), |i, j| if i == 0 { -coefficients[j + 1] } else { f64::from(i == j + 1) })
}

/// `D A D⁻¹`, for powers of two that span this many binades, in no order.
pub fn in_units(a: &Dense, binades: usize) -> Dense {
    let exponent = |k: usize| (k * 7 % 11 * binades / 10) as i32;
    Dense::from_shape_fn(a.dim(), |(i, j)| a[(i, j)] * 2_f64.powi(exponent(i) - exponent(j)))
}
