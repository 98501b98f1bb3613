//! The matrix exponential on stiff rates, long times, mixed units and uncoupled blocks, against closed forms.

use std::f64::consts::E;

use crate::support::*;

/// Checks that each entry is within this many `roundoffs` of its own size, alone and in a batch beside a harmless matrix.
#[track_caller]
fn assert_exponential<A: Scalar>(a: &Array2<f64>, right: &Array2<f64>, roundoffs: f64) {
    let a = a.mapv(|entry| A::narrow(entry.into()));
    let batch = ndarray::stack![Axis(0), Array2::from_elem(a.dim(), A::narrow(ONE)), a];
    for got in [widen(&a.matrix_exp().unwrap()), widen(&batch.matrix_exp().unwrap().index_axis(Axis(0), 1))] {
        let is_near = |(got, &right): (&Complex64, &f64)| match A::narrow(right.into()).widen() {
            right if right.is_finite() => (got - right).norm() <= roundoffs * A::ROUNDOFF * right.norm(),
            right => *got == right,
        };
        assert!(got.iter().zip(right).all(is_near), "{got} is not {right}");
    }
}

fn stiff_reversible_rates<A: Scalar>() {
    for k in [1e3, 1e6, 1e15].into_iter().filter(|k| k * A::ROUNDOFF < 0.5) {
        // Two states exchange at the rate k, and the second leaks at the rate 1. The fast mode has died out.
        let slow = -2.0 * k / (2.0 * k + 1.0 + (4.0 * k * k + 1.0_f64).sqrt());
        let mode = array![1.0, 1.0 + slow / k];
        let mut right = Array2::eye(3);
        for i in 0..2 {
            let row = &mode * (slow.exp() * mode[i] / mode.dot(&mode));
            right.row_mut(i).assign(&array![row[0], row[1], 1.0 - row.sum()]);
        }
        let rates = array![[-k, k, 0.0], [k, -k - 1.0, 1.0], [0.0, 0.0, 0.0]];
        assert_exponential::<A>(&rates, &right, 100.0);
        assert_exponential::<A>(&rates.reversed_axes(), &right.reversed_axes(), 100.0);
    }
}

fn long_times<A: Scalar>() {
    let rates = array![[-3.0, 1.0, 2.0], [4.0, -5.0, 1.0], [1.0, 2.0, -3.0]];
    let stationary = Array2::from_shape_fn((3, 3), |(_, j)| [13.0, 7.0, 11.0][j] / 31.0);
    for power in [8, 24, 30, 60, 100] {
        let a = &rates * 2_f64.powi(power);
        assert_exponential::<A>(&a, &stationary, 30.0);
        assert_exponential::<A>(&a.reversed_axes(), &stationary.t().to_owned(), 30.0);
    }
}

fn mixed_units<A: Scalar>() {
    let (sin, cos) = 1_f64.sin_cos();
    for u in [76, 120].map(|power| 2_f64.powi(power)) {
        assert_exponential::<A>(
            &array![[0.0, u], [-1.0 / u, 0.0]],
            &array![[cos, sin * u], [-sin / u, cos]],
            30.0,
        );
    }
}

fn uncoupled_blocks<A: Scalar>() {
    let (sin, cos) = 1_f64.sin_cos();
    for rate in [200.0, 1000.0, -80.0, -1e9, f64::NEG_INFINITY] {
        assert_exponential::<A>(&array![[rate]], &array![[rate.exp()]], 4.0);
        assert_exponential::<A>(&array![[rate, 0.0], [0.0, 1.0]], &array![[rate.exp(), 0.0], [0.0, E]], 4.0);
        assert_exponential::<A>(
            &array![[0.0, 0.0, 1.0], [0.0, rate, 0.0], [-1.0, 0.0, 0.0]],
            &array![[cos, 0.0, sin], [0.0, rate.exp(), 0.0], [-sin, 0.0, cos]],
            30.0,
        );
    }
}

/// The powers of these matrices are far smaller than their norms suggest, so the larger ones are squared less often.
fn far_from_normal<A: Scalar>() {
    each!(n in [22, 24, 40], size in [3.0, 100.0], {
        // With J the shift, `A = I + size · J` has the exponential `e Σ (size · J)ᵏ / k!`. Here J moves by half the order, so J² = 0.
        let a = Array2::from_shape_fn((n, n), |(i, j)| f64::from(i == j) + size * f64::from(i + n / 2 == j));
        assert_exponential::<A>(&a, &(&a * E), 30.0);
        // A matrix whose square is the identity has the exponential `cosh 1 + A sinh 1`.
        let sign = |i: usize| if i < n / 2 { 1.0 } else { -1.0 };
        let a = Array2::from_shape_fn((n, n), |(i, j)| sign(i) * f64::from(i == j) + size * f64::from(i < n / 2 && j >= n / 2));
        assert_exponential::<A>(&a, &(Array2::<f64>::eye(n) * 1_f64.cosh() + &a * 1_f64.sinh()), 100.0);
    });
}

for_every_scalar!(stiff_reversible_rates, long_times, mixed_units, uncoupled_blocks, far_from_normal);

#[test]
fn a_number_gets_its_own_exponential() {
    approx::assert_ulps_eq!(
        array![[-700.0]].matrix_exp().unwrap()[(0, 0)],
        (-700_f64).exp(),
        epsilon = 0.0,
        max_ulps = 1
    );
}

#[test]
fn a_large_chain_keeps_its_probability() {
    // A walk on a path whose rates span twelve decades ends up uniform.
    let n = 100;
    let mut rates = Array2::from_shape_fn((n, n), |(i, j)| {
        f64::from(i.abs_diff(j) == 1) * 2_f64.powi(20 + (i.min(j) * 7 % 40) as i32)
    });
    let leaving = rates.sum_axis(Axis(1));
    rates.diag_mut().assign(&-leaving);
    assert_exponential::<f64>(&rates, &Array2::from_elem((n, n), 0.01), 1000.0);
}
