//! A result that fits its type is not lost to overflow or underflow on the way.

use approx::assert_relative_eq;

use crate::support::*;

const INFINITY: f64 = f64::INFINITY;

fn alternating(len: usize, size: f64) -> Array1<f64> {
    Array1::from_shape_fn(len, |i| if i % 2 == 0 { size } else { -size })
}

#[test]
fn spreads_whose_squares_leave_the_range() {
    for len in [2, 1000, 300_000] {
        assert_relative_eq!(alternating(len, 1e153).lazy().var(0.0).unwrap(), 1e306, max_relative = 1e-14);
        for size in [3e200, 3e-200, 1.7e308, 1e-310] {
            let x = alternating(len, size);
            let columns = ndarray::stack![Axis(1), x, x];
            let by_axis = columns.lazy().std_axis(Axis(0), 0.0).unwrap()[1];
            for got in [x.lazy().std(0.0).unwrap(), by_axis] {
                assert_relative_eq!(got, size, epsilon = 0.0, max_relative = 1e-13);
            }
        }
        for size in [3e30_f32, 3e-30] {
            let x = alternating(len, 1.0).mapv(|sign| sign as f32 * size);
            assert_relative_eq!(x.lazy().std(0.0).unwrap(), size, epsilon = 0.0, max_relative = 1e-6);
        }
    }
}

#[test]
fn sums_whose_parts_overflow() {
    // A power of two, so that every partial sum is exact.
    const HUGE: f64 = 2.0 / f64::MIN_POSITIVE;
    for len in [4, 1000, 300_000] {
        let halves = Array1::from_shape_fn(len, |i| if 2 * i < len { HUGE } else { -HUGE });
        assert_eq!(alternating(len, 1e308).lazy().sum(), Ok(0.0));
        assert_eq!(halves.lazy().sum(), Ok(0.0));
        assert_eq!(halves.lazy().cumsum(Axis(0)).unwrap()[len - 1], 0.0);
        assert_relative_eq!(halves.lazy().abs().mean().unwrap(), HUGE, max_relative = 1e-15);
        assert_eq!(halves.lazy().abs().sum(), Ok(INFINITY));
    }
}

#[test]
fn complex_poles_are_infinite() {
    let (z, zero) = (array![c64(3, -2), c64(-2, 0)], array![ZERO, ZERO]);
    assert_eq!((z.lazy() / &zero).eval().unwrap()[0], c64(INFINITY, -INFINITY));
    assert_eq!((z.lazy() / &zero).exp().eval().unwrap()[1], ZERO);
}

#[test]
fn complex_quotients_take_the_whole_range() {
    for size in [1.5e308, 1e200, 1e-200, 4e-320] {
        let (z, w) = (array![c64(size, size)], array![c64(size, -size)]);
        assert_eq!((z.lazy() / &w).eval().unwrap()[0], c64(0, 1));
    }
}

#[test]
fn a_fit_keeps_a_subnormal_coefficient() {
    let power = |exponent| libm::ldexp(1.0, exponent);
    let a = array![[power(1020), 0.0], [0.0, power(1021)], [0.0, 0.0]];
    assert_eq!(a.lstsq(&array![3.0 * power(1020), power(-19), 0.0]).unwrap(), array![3.0, power(-1040)]);
}

/// The columns are orthogonal, and each is nearly as long as the largest number.
fn columns_as_long_as_the_range<A: Scalar>() {
    let length = 3.6 / 4.0 * (3.999 * (1.0 / A::SMALLEST_NORMAL));
    for (m, n) in [(2_usize, 2), (4, 3), (64, 20), (128, 100), (4096, 40)] {
        let signs = Dense::from_shape_fn((m, n), |(i, j)| (-ONE).powu((i & j).count_ones()));
        let a = narrow::<A>(&(&signs * (length / (m as f64).sqrt())));
        let (factor, mut in_place, mut triangle) =
            (a.qr_factor().unwrap(), a.clone(), Array2::default((n, n)));
        in_place.geqrt(16).unwrap();
        triangle.tsqrt(&mut a.clone(), 16).unwrap();
        let batch = a.broadcast((3, m, n)).unwrap().qr_factor().unwrap().r().unwrap();
        let (tree, transposed) =
            (a.tree_qr_factor(32).unwrap().r().unwrap(), a.t().lq_factor().unwrap().l().unwrap());
        let all = [
            factor.r().unwrap(),
            in_place,
            triangle,
            batch.index_axis_move(Axis(0), 2),
            tree,
            transposed.reversed_axes(),
        ];
        for (form, r) in all.iter().enumerate() {
            let r = keep(&widen(&r.slice(s![..n, ..])), Triangle::Upper, ZERO)
                .mapv(|entry| (entry.norm() / length).into());
            assert_ratio::<A>(&r, &Dense::eye(n), m, 1.0, (m, n, form));
        }
        let first = a.slice(s![.., ..1]);
        for x in [factor.solve(&first), a.lstsq(&first)] {
            assert_ratio::<A>(&widen(&x.unwrap()), &Dense::eye(n).slice_move(s![.., ..1]), m, 1.0, (m, n));
        }
    }
}

for_every_scalar!(columns_as_long_as_the_range);

#[test]
fn a_factor_with_an_infinite_pivot_is_taken_back() {
    let (a, b) = (array![[4.0, 2.0, 2.0], [2.0, INFINITY, 1.0], [2.0, 1.0, 5.0]], array![6.0, 1.0, 7.0]);
    let factor = a.cholesky_factor().unwrap();
    let again = CholeskyFactor::from_l(factor.l().unwrap()).unwrap();
    assert_eq!(
        [factor.solve(&b).unwrap(), again.solve(&b).unwrap()],
        [(); 2].map(|()| array![1.0, 0.0, 1.0])
    );
}
