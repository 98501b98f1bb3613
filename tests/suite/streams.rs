//! Streamed least squares, in pieces of any size.

use approx::assert_abs_diff_eq;

use crate::support::*;

/// The largest error in the coefficients of an exact, well conditioned f32 fit.
fn streaming_error(rows: usize, piece: usize) -> f64 {
    let mut rng = fastrand::Rng::with_seed(170);
    let a =
        Array2::from_shape_fn((rows, 3), |(_, j)| if j == 0 { 1.0 } else { f32::from(rng.i8(..)) / 64.0 });
    let x = array![1.0, -0.5, 0.75];
    let (b, a) = (a.dot(&x).to_device(&device()).unwrap(), a.to_device(&device()).unwrap());
    let part = |first: usize| {
        (a.slice(s![first..first + piece, ..]).unwrap(), b.slice(s![first..first + piece]).unwrap())
    };
    let mut fit = part(0).0.qr_factor().unwrap().stream(&part(0).1).unwrap();
    (piece..rows).step_by(piece).map(part).for_each(|(a, b)| fit.add_rows(&a, &b).unwrap());
    worst((fit.solve().unwrap().to_host().unwrap() - x).abs().mapv(f64::from))
}

#[test]
fn small_pieces_cost_no_digits() {
    for (rows, piece) in [(2_000_000, 1000), (200_000, 10), (30_000, 1)] {
        assert!(streaming_error(rows, piece) < 1e-6, "{rows} rows by {piece}");
    }
}

#[test]
#[ignore = "makes two million calls"]
fn two_million_rows_one_at_a_time() {
    assert!(streaming_error(2_000_000, 10) < 1e-6 && streaming_error(2_000_000, 1) < 1e-6);
}

/// Each solve sees all the rows so far, whatever was kept from the solves before.
fn solved_after_every_piece<S: Site, A: Scalar>() {
    let (mut source, n) = (Source::<A>::new(171), 5);
    let (a, b) = (source.uniform([700, n]), source.uniform([700, 2]));
    let rows = |all: &Dense, range: std::ops::Range<usize>| all.slice(s![range, ..]).to_owned();
    let first = source.place::<S>(&rows(&a, 0..8));
    let first = first.view();
    let (mut fit, mut end) = (first.qr_factor().unwrap().stream(&narrow::<A>(&rows(&b, 0..8))).unwrap(), 8);
    let earlier = (fit.clone(), fit.solve().unwrap());
    while end < 600 {
        let piece = end..end + source.pick(&[1, 1, 1, 2, 9, 70]);
        end = piece.end;
        fit.add_rows(&source.place::<S>(&rows(&a, piece.clone())).view(), &narrow::<A>(&rows(&b, piece)))
            .unwrap();
        let (x, a, b) = (widen(&fit.solve().unwrap()), rows(&a, 0..end), rows(&b, 0..end));
        assert_ratio::<A>(&x, &widen(&a.qr_factor().unwrap().solve(&b).unwrap()), n, 1.0, end);
        let residual = (b - a.dot(&x)).column(1).fold(0.0, |length, entry| entry.norm().hypot(length));
        assert_abs_diff_eq!(fit.residual_norms().unwrap()[1] / residual, 1.0, epsilon = 60.0 * A::ROUNDOFF);
    }
    assert_eq!(earlier.0.solve().unwrap(), earlier.1);
}

fn dummies<S: Site, A: Scalar>() {
    let mut source = Source::<A>::new(172);
    each!(piece in [50, 3000], sorted in [false, true], {
        let rows = 30_000;
        let group = |i: usize| if sorted { 3 * i / rows } else { i % 3 };
        let a = Dense::from_shape_fn((rows, 4), |(i, j)| f64::from(j == 0 || group(i) == j - 1).into());
        let b = Dense::from_shape_fn((rows, 1), |(i, _)| ([1.0, 4.0, 7.0][group(i)] + [1.0, -1.0][i % 2]).into());
        let mut part = |first: usize| [&a, &b].map(|all| source.place::<S>(&all.slice(s![first..first + piece, ..]).to_owned()));
        let [x, y] = part(0);
        let (x, y) = (x.view(), y.view());
        let mut fit = x.qr_factor().unwrap().stream(&y).unwrap();
        (piece..rows).step_by(piece).map(part).for_each(|[x, y]| fit.add_rows(&x.view(), &y.view()).unwrap());
        let expected = array![[3.0], [-2.0], [1.0], [4.0]].mapv(Complex64::from);
        assert_ratio::<A>(&widen(&fit.solve().unwrap()), &expected, 4, norm(&expected), (piece, sorted));
        assert_abs_diff_eq!(fit.residual_norms().unwrap()[0] / (rows as f64).sqrt(), 1.0, epsilon = 100.0 * A::ROUNDOFF);
    });
}

for_every_site_and_scalar!(solved_after_every_piece, dummies);

#[test]
fn a_nan_stays_in_its_own_side() {
    let (a, mut b) = (Array2::ones((100, 1)), Array2::from_shape_fn((100, 3), |(i, _)| (i % 2) as f64));
    let mut fit = a.qr_factor().unwrap().stream(&b).unwrap();
    b[(7, 0)] = f64::NAN;
    (0..3).for_each(|_| fit.add_rows(&a, &b).unwrap());
    let (x, norms) = (fit.solve().unwrap(), fit.residual_norms().unwrap());
    assert!(x[(0, 0)].is_nan() && norms[0].is_nan());
    assert_abs_diff_eq!(
        array![x[(0, 1)], x[(0, 2)], norms[1], norms[2]],
        array![0.5, 0.5, 10.0, 10.0],
        epsilon = 1e-13
    );
}

#[test]
fn a_column_of_zeros_leaves_its_share_in_the_residual() {
    let fit = array![[1.0, 0.0], [0.0, 0.0], [0.0, 0.0]]
        .qr_factor()
        .unwrap()
        .stream(&array![1.0, 3.0, 4.0])
        .unwrap();
    assert!(matches!(fit.solve(), Err(Error::Singular { index: 1, .. })));
    assert_abs_diff_eq!(fit.residual_norms().unwrap()[0], 5.0, epsilon = 1e-14);
}

#[test]
fn memory_is_linear_in_the_sides() {
    in_own_process(
        |_| (),
        || {
            // A triangle of [A b] would take 129 MB.
            let (a, b) =
                (narrow::<f64>(&Source::<f64>::new(173).uniform([100, 10])), Array2::ones((100, 4000)));
            device().set_memory_limit(Some(16 << 20)).unwrap();
            let mut fit = a.qr_factor().unwrap().stream(&b).unwrap();
            (0..20).for_each(|_| fit.add_rows(&a, &b).unwrap());
            assert_abs_diff_eq!(fit.solve().unwrap(), a.lstsq(&b).unwrap(), epsilon = 1e-13);
            assert!(device().memory_in_use() < 3 << 20);
        },
    );
}
