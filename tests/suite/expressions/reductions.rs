//! Reductions against exact arithmetic, along every axis and in every layout.

use ndarray::ArrayView1;

use super::*;

/// Small integers with many ties, whose sums are exact in any order.
fn integers(shape: &[usize], seed: u64) -> ArrayD<f64> {
    let mut rng = fastrand::Rng::with_seed(seed);
    ArrayD::from_shape_simple_fn(shape, || f64::from(rng.i8(-20..=20)))
}

fn first_at(line: impl IntoIterator<Item = f64>, extreme: f64) -> usize {
    line.into_iter().position(|x| x == extreme).unwrap()
}

fn every_axis_and_layout<S: Site>() {
    let largest = |line: ArrayView1<f64>| line.fold(f64::MIN, |a, &b| a.max(b));
    for (seed, shape) in (0..).zip(SHAPES).filter(|(_, shape)| !shape.contains(&0)) {
        let (values, others) = (integers(shape, seed), integers(shape, 100 + seed));
        for (layout, other_layout) in LAYOUTS.into_iter().zip(LAYOUTS.into_iter().cycle().skip(seed as usize))
        {
            let (a, b) = (place::<S, _, _>(&values, layout), place::<S, _, _>(&others, other_layout));
            let (a, b, terms) = (a.view(), b.view(), &values * &others);
            let e = a.lazy() * b.lazy();
            let least = terms.fold(f64::MAX, |a, &b| a.min(b));
            assert_eq!((e.sum(), e.min()), (Ok(terms.sum()), Ok(least)), "{shape:?}, {layout:?}");
            assert_eq!(e.argmin().unwrap(), terms.indexed_iter().find(|&(_, &x)| x == least).unwrap().0);

            for axis in (0..shape.len()).map(Axis) {
                let case = format!("{shape:?}, {layout:?}, {other_layout:?}, {axis:?}");
                assert_eq!(host(e.sum_axis(axis)), terms.sum_axis(axis), "{case}");
                let places = terms.map_axis(axis, |line| first_at(line.iter().copied(), largest(line)));
                assert_eq!(host(e.argmax_axis(axis)), places, "{case}");
                assert_eq!(
                    host(e.gt(300.0).any_axis(axis)),
                    terms.map_axis(axis, |line| largest(line) > 300.0),
                    "{case}"
                );
                approx::assert_relative_eq!(
                    host(e.var_axis(axis, 0.0)),
                    terms.var_axis(axis, 0.0),
                    max_relative = 1e-12
                );
                let ln_sum_exp =
                    |line: ArrayView1<f64>| largest(line) + (&line - largest(line)).exp().sum().ln();
                approx::assert_relative_eq!(
                    host(e.ln_sum_exp_axis(axis)),
                    terms.map_axis(axis, ln_sum_exp),
                    max_relative = 1e-13
                );
                let mut sums = terms.clone();
                sums.accumulate_axis_inplace(axis, |before, sum| *sum += before);
                assert_eq!(host(e.cumsum(axis)), sums, "{case}");
            }
        }
    }
}

/// An array that is reduced as it is takes compiled loops, which read it in place and have a remainder after their vectors.
fn plain_arrays<S: Site>() {
    fn check<S: Site, A: ndarray_accel::Precision + num_traits::Float>() {
        let shapes: [&[usize]; 7] =
            [&[1, 2], &[7, 9], &[33, 16], &[5, 67, 3], &[600, 19], &[3, 2100], &[2, 33_000]];
        each!((seed, shape) in (0..).zip(shapes), layout in LAYOUTS, axis in (0..shape.len()).map(Axis), {
            let values = integers(shape, seed);
            let (placed, case) = (place::<S, _, _>(&values.mapv(|x| A::from(x).unwrap()), layout), (shape, layout, axis));
            let (view, wide) = (placed.view(), |a: ArrayD<A>| a.mapv(|x| x.to_f64().unwrap()));
            let least = |line: ArrayView1<f64>| line.fold(f64::MAX, |a, &b| a.min(b));
            assert_eq!(wide(host(view.lazy().sum_axis(axis))), values.sum_axis(axis), "{case:?}");
            assert_eq!(wide(host(view.lazy().min_axis(axis))), values.map_axis(axis, least), "{case:?}");
            let places = values.map_axis(axis, |line| first_at(line.iter().copied(), least(line)));
            assert_eq!(host(view.lazy().argmin_axis(axis)), places, "{case:?}");
            assert_eq!(view.lazy().gt(A::one()).count(), Ok(values.iter().filter(|&&x| x > 1.0).count()), "{case:?}");
            let mut sums = values.clone();
            sums.accumulate_axis_inplace(axis, |before, sum| *sum += before);
            assert_eq!(wide(host(view.lazy().cumsum(axis))), sums, "{case:?}");
        });
    }
    check::<S, f32>();
    check::<S, f64>();
}

fn sums_keep_their_digits<S: Site>() {
    let mut ones = Array2::<f32>::ones((4097, 2));
    ones.row_mut(0).fill(2_f32.powi(24));
    for layout in LAYOUTS {
        assert_eq!(
            host(place::<S, _, _>(&ones, layout).view().lazy().sum_axis(Axis(0))),
            array![16_781_312.0_f32, 16_781_312.0]
        );
    }
    // Equal terms are the worst case for a running sum.
    for (shape, axis) in [([3_000_000, 1], 0), ([1_000_000, 3], 0), ([3, 1_000_000], 1), ([5000, 600], 0)] {
        let (tenths, n) =
            (place::<S, _, _>(&Array2::from_elem(shape, 0.1_f64), Layout::RowMajor), shape[axis] as f64);
        let (tenths, axis) = (tenths.view(), Axis(axis));
        let is_near = |got: f64, exact: f64| (got - exact).abs() <= 4.0 * f64::EPSILON * exact;
        assert!(host(tenths.lazy().sum_axis(axis)).iter().all(|&sum| is_near(sum, 0.1 * n)), "{shape:?}");
        assert!(
            is_near(tenths.lazy().mean().unwrap(), 0.1)
                && is_near(tenths.lazy().norm_l2().unwrap(), 0.1 * 3e6_f64.sqrt())
        );
        assert_eq!(tenths.lazy().var(1.0), Ok(0.0));
        // One multiplication gives each exact sum, rounded once.
        let sums = host(tenths.lazy().cumsum(axis));
        assert!(
            sums.indexed_iter().all(|((i, j), &sum)| sum == 0.1 * ([i, j][axis.0] + 1) as f64),
            "{shape:?}"
        );
    }
}

for_every_site!(every_axis_and_layout, plain_arrays, sums_keep_their_digits);

#[test]
fn bits_repeat_whatever_the_threads() {
    let x = DeviceArray::<f64, _>::random_normal((1500, 1100), 1, &device()).unwrap();
    let results = |threads| {
        rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap().install(|| {
            let e = x.lazy().exp();
            (e.sum(), e.var(1.0), host(e.sum_axis(Axis(0))), host(e.ln_sum_exp_axis(Axis(1))))
        })
    };
    assert!([2, 7].map(results) == [1, 1].map(results));
}

#[test]
fn a_constant_of_any_size_has_no_variance() {
    let sizes = Array1::from_iter((-30..=30).map(|power| 0.7 * 1e10_f64.powi(power)));
    let x = resident(sizes.broadcast((3001, 61)).unwrap().to_owned());
    assert_eq!(host(x.lazy().var_axis(Axis(0), 0.0)), Array1::<f64>::zeros(61));
}

#[test]
fn an_offset_costs_a_variance_no_digits() {
    let n = 100_000;
    let x = resident(Array2::from_shape_fn((n, 3), |(i, j)| [0.0, 1.7e9, 1e15][j] + (i % 4) as f64));
    approx::assert_relative_eq!(
        host(x.lazy().var_axis(Axis(0), 0.0)),
        Array1::from_elem(3, 1.25),
        max_relative = 1e-14
    );
    let x = resident(Array1::from_shape_fn(n, |i| {
        Complex32::new(1e6 + (i % 2) as f32, -2e6 + 2.0 * (i % 2) as f32)
    }));
    assert_eq!((x.lazy().var(0.0), x.lazy().mean()), (Ok(1.25), Ok(Complex32::new(1e6 + 0.5, -2e6 + 1.0))));
    assert_eq!(resident(array![2.0, 4.0, 6.0]).lazy().std(1.0), Ok(2.0));
}

#[test]
fn nothing_overflows_on_the_way() {
    for scale in [2_f64.powi(-1070), 2_f64.powi(-500), 1.0, 2_f64.powi(511), 2_f64.powi(1020)] {
        assert_eq!(resident(array![3.0, 0.0, -4.0] * scale).lazy().norm_l2(), Ok(5.0 * scale));
        assert_eq!(resident(array![c64(3.0 * scale, 4.0 * scale)]).lazy().norm_l2(), Ok(5.0 * scale));
    }
    assert_eq!(resident(array![3.0, 4.0] * 2_f32.powi(125)).lazy().norm_l2(), Ok(5.0 * 2_f32.powi(125)));
    assert_eq!(resident(array![f32::MAX, f32::MAX]).lazy().mean(), Ok(f32::MAX));
    assert_eq!(resident(Array1::from_elem(1024, f64::MAX)).lazy().mean(), Ok(f64::MAX));

    let factors = Array1::from_shape_fn(4001, |i| -2_f64.powi(if i % 2 == 0 { 700 } else { -700 }));
    assert_eq!(resident(factors.clone()).lazy().product(), Ok(-2_f64.powi(700)));
    assert_eq!(resident(factors.mapv(|x| c64(0.0, x))).lazy().product(), Ok(c64(0.0, -2_f64.powi(700))));
    let extremes = resident(array![
        [1e300, 1e300, 1e300],
        [1e-300, -1e-300, 1e-300],
        [0.0, 1e300, 1e300],
        [5e-324, 0.5, 4.0]
    ]);
    assert_eq!(host(extremes.lazy().product_axis(Axis(1))), array![f64::INFINITY, -0.0, 0.0, 1e-323]);
    assert_eq!(resident(array![3_i8, -5, 7]).lazy().product(), Ok(-105));

    let infinity = f64::INFINITY;
    let pairs = resident(array![
        [-800.0, -800.0],
        [800.0, -800.0],
        [0.0, -50.0],
        [-infinity, -infinity],
        [infinity, infinity]
    ]);
    let expected = array![-799.306_852_819_440_1, 800.0, (-50_f64).exp(), -infinity, infinity];
    approx::assert_relative_eq!(
        host(pairs.lazy().ln_sum_exp_axis(Axis(1))),
        expected,
        epsilon = 0.0,
        max_relative = 3e-16
    );
    approx::assert_relative_eq!(
        resident(Array1::<f32>::zeros(3_000_001)).lazy().ln_sum_exp().unwrap(),
        3_000_001_f32.ln()
    );
}

#[test]
fn nan_propagates_and_the_first_one_wins() {
    for (len, first, second) in [(3, 1, 1), (100_000, 777, 99_999)] {
        let mut values = Array1::linspace(1.0, 3.0, len);
        (values[0], values[first], values[second]) = (f64::INFINITY, f64::NAN, f64::NAN);
        let x = resident(values);
        let e = x.lazy();
        let results =
            [e.max(), e.min(), e.sum(), e.product(), e.mean(), e.std(0.0), e.norm_l2(), e.ln_sum_exp()];
        assert!(results.iter().all(|result| result.clone().unwrap().is_nan()), "{results:?}");
        assert_eq!((e.argmax(), e.argmin()), (Ok(first), Ok(first)));
        let sums = host(e.cumsum(Axis(0)));
        assert!(sums.indexed_iter().all(|(i, &sum)| if i < first {
            sum == f64::INFINITY
        } else {
            sum.is_nan()
        }));
    }
    assert!(identical(host(resident(array![-0.0]).lazy().cumsum(Axis(0)))[0], -0.0));
    assert!(resident(array![f64::INFINITY]).lazy().var(0.0).unwrap().is_nan());
}

#[test]
fn reductions_of_nothing() {
    let x = resident(Array2::<f64>::zeros((0, 2)));
    let e = x.lazy();
    assert_eq!(
        [e.sum(), e.product(), e.norm_l2(), e.ln_sum_exp()],
        [0.0, 1.0, 0.0, f64::NEG_INFINITY].map(Ok)
    );
    assert_eq!((e.is_nan().any(), e.is_nan().all()), (Ok(false), Ok(true)));
    assert_eq!((host(e.product_axis(Axis(0))), host(e.max_axis(Axis(1)))), (array![1.0, 1.0], array![]));
    assert_eq!(host(e.cumsum(Axis(0))).shape(), [0, 2]);
}

fn dot_products<S: Site, A: Scalar>() {
    let mut source = Source::<A>::new(3);
    let (a, b) = (source.uniform([12, 5]), source.uniform([12, 5]));
    let (x, y) = (source.place::<S>(&a), source.place::<S>(&b));
    let column = |values: Array1<A>| widen(&values.insert_axis(Axis(1)));
    let expected = (a.mapv(|z| z.conj()) * &b).sum_axis(Axis(1)).insert_axis(Axis(1));
    assert_ratio::<A>(&column(host(x.view().vecdot(&y.view()))), &expected, 5, 5.0, "vecdot");
    let (p, q) = (narrow::<A>(&a).row(0).to_owned(), narrow::<A>(&b).row(0).to_owned());
    assert_ratio::<A>(
        &column(array![p.lazy().dot(&q).unwrap()]),
        &array![[a.row(0).dot(&b.row(0))]],
        5,
        5.0,
        "dot",
    );

    // One matrix with many vectors, and then a matrix for each vector.
    assert_ratio::<A>(&widen(&x.view().matvec(&y.view()).unwrap()), &b.dot(&a.t()), 5, 12.0, "shared");
    let batch = place::<S, _, _>(&narrow::<A>(&a).to_shape((4, 3, 5)).unwrap().to_owned(), Layout::Stepped);
    let expected = Array2::from_shape_fn((4, 3), |(k, i)| a.row(3 * k + i).dot(&b.row(k)));
    assert_ratio::<A>(
        &widen(&batch.view().matvec(&narrow::<A>(&b).slice(s![..4, ..])).unwrap()),
        &expected,
        5,
        5.0,
        "batch",
    );
}

for_every_site_and_scalar!(dot_products);

/// Each column of a column-major member is a line with one weight, which may be either factor.
#[test]
fn weighted_columns_add_up_exactly() {
    for (members, rows, cols) in [(3, 47, 47), (2, 5, 70), (1, 2100, 6), (40, 13, 1)] {
        let a =
            Array3::from_shape_fn((members, cols, rows), |(k, j, i)| ((7 * k + 3 * j + i) % 11) as f32 - 5.0);
        let x = Array2::from_shape_fn((members, cols), |(k, j)| ((k + 5 * j) % 7) as f32 - 3.0);
        let weights = x.view().insert_axis(Axis(2));
        let expected = (&a * &weights).sum_axis(Axis(1));
        assert_eq!(a.view().permuted_axes([0, 2, 1]).matvec(&x).unwrap(), expected);
        assert_eq!((weights.lazy() * &a).sum_axis(Axis(1)).unwrap(), expected);
    }
}

#[test]
#[ignore = "takes a CPU many seconds"]
fn more_elements_than_32_bits_count() {
    const N: u64 = 70_001;
    let x = resident(Array1::from_iter(0..N));
    let places = x.lazy().insert_axis(Axis(1)) * N + &x;
    assert_eq!(places.sum(), Ok((N * N - 1) / 2 * (N * N)));
    assert_eq!(places.argmax(), Ok((70_000, 70_000)));
    assert_eq!(host(places.min_axis(Axis(0))), Array1::from_iter(0..N));
}
