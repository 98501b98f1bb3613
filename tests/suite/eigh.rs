//! Hermitian eigenproblems, judged by LAPACK's ratios and by spectra that are known.

use std::f64::consts::PI;

use ndarray::{Ix1, Ix3};

use crate::support::*;

/// Orders on both sides of each change of thread team, leaf, diamond and level.
const ORDERS: [usize; 17] = [0, 1, 2, 3, 5, 9, 17, 32, 33, 34, 64, 65, 80, 81, 97, 129, 200];

pub fn reals<A: Scalar>(values: &impl Operand<Elem = A::Real, Dim = Ix1>) -> Array1<f64> {
    values.to_host().unwrap().mapv(|value| num_traits::ToPrimitive::to_f64(&value).unwrap())
}

fn parts<A: Scalar>(
    factor: Result<EighFactor<impl Operand<Elem = A, Dim = Ix2>>, Error>,
) -> (Array1<f64>, Dense) {
    let (values, vectors) = factor.unwrap().into_parts().unwrap();
    (reals::<A>(&values), widen(&vectors))
}

/// Checks the residual, orthogonality, order and signs.
#[track_caller]
fn assert_eigenpairs<A: Scalar>(
    a: &Dense,
    (values, vectors): &(Array1<f64>, Dense),
    case: impl std::fmt::Debug,
) {
    // Both sides are brought near one first, so that the check itself stays within range.
    let (n, unit) =
        (a.nrows(), a.fold(f64::MIN_POSITIVE, |peak, entry| peak.max(entry.re.abs()).max(entry.im.abs())));
    let (a, scaled) = (a / unit, values.mapv(|value| ONE * (value / unit)));
    assert_ratio::<A>(&a.dot(vectors), &(vectors * &scaled), n, norm(&a), ("residual", &case));
    assert_ratio::<A>(
        &adjoint(vectors).dot(vectors),
        &Dense::eye(values.len()),
        n,
        1.0,
        ("orthogonality", &case),
    );
    assert!(values.iter().is_sorted(), "{case:?}");
    assert_signs::<A>(vectors, case);
}

#[track_caller]
pub fn assert_signs<A: Scalar>(vectors: &Dense, case: impl std::fmt::Debug) {
    for vector in vectors.columns() {
        let largest = vector.fold(0.0, |peak, entry| entry.norm().max(peak));
        assert!(
            vector.iter().any(|entry| entry.im == 0.0 && entry.re >= largest * (1.0 - 8.0 * A::ROUNDOFF)),
            "{case:?}"
        );
    }
}

fn check<A: Scalar>(a: &Dense, case: impl std::fmt::Debug) -> Array1<f64> {
    let pairs = parts(narrow::<A>(a).eigh_factor());
    assert_eigenpairs::<A>(&rounded::<A>(a), &pairs, case);
    pairs.0
}

fn rotated<A: Scalar>(source: &mut Source<A>, a: &Dense) -> Dense {
    let q = source.unitary(a.nrows());
    let product = q.dot(a).dot(&adjoint(&q));
    rounded::<A>(&((&product + &adjoint(&product)) / 2.0))
}

fn diagonal(n: usize, value: impl Fn(usize) -> f64) -> Dense {
    Dense::from_diag(&Array1::from_shape_fn(n, |i| ONE * value(i)))
}

fn tridiagonal(n: usize, d: impl Fn(usize) -> f64, e: impl Fn(usize) -> f64) -> Dense {
    Dense::from_shape_fn((n, n), |(i, j)| ONE * [d(i), e(i.min(j)), 0.0][i.abs_diff(j).min(2)])
}

/// LAPACK's types of test matrix, and some that are common in practice.
fn types<A: Scalar>(source: &mut Source<A>, n: usize) -> Vec<Dense> {
    let (ulp, place) = (2.0 * A::ROUNDOFF, |i: usize| i as f64 / n.max(2) as f64);
    let sign = |i: usize| if i.is_multiple_of(3) { -1.0 } else { 1.0 };
    let spectra = [
        diagonal(n, |i| sign(i) * (1.0 - place(i))),
        diagonal(n, |i| sign(i) * ulp.powf(place(i))),
        diagonal(n, |i| if i == 0 { 1.0 } else { sign(i) * ulp }),
        diagonal(n, |i| (i % 3) as f64),
        diagonal(n, |i| 1.0 + 8.0 * ulp * i as f64),
    ];
    let (random, units) = (source.hermitian(n), diagonal(n, |i| ulp.powf(2.0 * place(i * 7 % n))));
    let mut all = Vec::from_iter(spectra.iter().map(|spectrum| rotated(source, spectrum)));
    all.extend(spectra.into_iter().take(2));
    all.extend([
        Dense::zeros((n, n)),
        Dense::eye(n),
        Dense::ones((n, n)),
        units.dot(&random).dot(&units),
        &random + 1000.0,
    ]);
    all.extend([gaussian_kernel([n, n], 0.7, 0.0), gaussian_kernel([n, n], 30.0, 0.0)]);
    all.push(tridiagonal(
        n,
        |i| (i % 21).abs_diff(10) as f64,
        |i| if i % 21 == 20 { ulp.sqrt() } else { 1.0 },
    ));
    all.extend(
        [1.0, A::SMALLEST_NORMAL / ulp, 1.0 / A::SMALLEST_NORMAL / (n + 1) as f64].map(|size| &random * size),
    );
    Vec::from_iter(all.iter().map(|a| {
        rounded::<A>(&Dense::from_shape_fn((n, n), |(i, j)| {
            [a[(i, j)], ONE * a[(i, i)].re, a[(j, i)].conj()][usize::from(i <= j) + usize::from(i < j)]
        }))
    }))
}

fn every_type_and_order<S: Site, A: Scalar>() {
    let mut source = Source::<A>::new(190);
    for n in ORDERS {
        for (number, a) in types(&mut source, n)
            .into_iter()
            .enumerate()
            .filter(|(number, _)| n < 100 || (number + n) % 4 == 0)
        {
            let mut placed = source.place::<S>(&stored_hermitian(&a, Triangle::Lower));
            let pairs = parts(placed.view().eigh_factor());
            assert_eigenpairs::<A>(&a, &pairs, (n, number));
            assert_eq!(reals::<A>(&placed.view().hermitian_eigenvalues().unwrap()), pairs.0, "{n}, {number}");
            if number % 4 == 1 {
                assert_eigenpairs::<A>(
                    &a,
                    &parts(placed.view_mut().into_eigh_factor()),
                    (n, number, "in place"),
                );
                placed.read();
            }
        }
    }
}

fn ends_of_the_spectrum<S: Site, A: Scalar>() {
    let mut source = Source::<A>::new(191);
    for n in [0, 6, 40, 150] {
        for a in [source.hermitian(n), rotated(&mut source, &diagonal(n, |i| (i % 2) as f64))] {
            let placed = source.place::<S>(&a);
            let all = reals::<A>(&placed.view().hermitian_eigenvalues().unwrap());
            for count in [0, n.min(1), n / 3, n] {
                for (spectrum, first) in
                    [(Spectrum::Smallest(count), 0), (Spectrum::Largest(count), n - count)]
                {
                    let pairs = parts(placed.view().partial_eigh_factor(spectrum));
                    assert_eq!(pairs.0, all.slice(s![first..first + count]));
                    assert_eigenpairs::<A>(&a, &pairs, (n, spectrum));
                }
            }
        }
    }
}

fn generalized<S: Site, A: Scalar>() {
    let mut source = Source::<A>::new(192);
    for n in [0, 1, 4, 31, 70, 140] {
        let (a, b) = (source.hermitian(n), source.positive_definite(n));
        let [x, y] = [&a, &b].map(|full| source.place::<S>(&stored_hermitian(full, Triangle::Lower)));
        let (values, vectors) = parts(x.view().generalized_eigh_factor(&y.view()));
        let scaled = &vectors * &values.mapv(|value| ONE * value);
        assert_ratio::<A>(&a.dot(&vectors), &b.dot(&scaled), n, norm(&a) * norm(&vectors), n);
        assert_ratio::<A>(&adjoint(&vectors).dot(&b).dot(&vectors), &Dense::eye(n), n, 1.0, n);
    }
}

fn functions_of_a_matrix<S: Site, A: Scalar>() {
    let mut source = Source::<A>::new(193);
    for n in [0, 3, 50] {
        let a = source.positive_definite(n);
        let placed = source.place::<S>(&a);
        let factor = placed.view().eigh_factor().unwrap();
        let values = reals::<A>(&factor.values().unwrap());
        let root = widen(&factor.recompose(&values.sqrt()).unwrap());
        assert_eq!(root, adjoint(&root));
        assert_ratio::<A>(&root.dot(&root), &a, n, norm(&a), n);
        assert_ratio::<A>(&widen(&factor.recompose(&arr0(1.0)).unwrap()), &Dense::eye(n), n, 1.0, n);
        match factor.recompose(&values.mapv(|value| c64(0.0, value))) {
            Ok(turned) => assert_ratio::<A>(&widen(&turned), &(&a * Complex64::I), n, norm(&a), n),
            Err(refused) => assert!(!A::COMPLEX && matches!(refused, Error::InvalidArgument { .. })),
        }
    }
}

fn batches_with_bad_members<S: Site, A: Scalar>() {
    let mut source = Source::<A>::new(194);
    for (n, count) in [(1, 7), (3, 300), (8, 40), (20, 19), (40, 5), (100, 5)] {
        let kinds = types(&mut source, n);
        let a = Vec::from_iter(
            (0..count).map(|i| if i < 19 { kinds[i * 7 % 18].clone() } else { source.hermitian(n) }),
        );
        let mut stacked = Array3::from_shape_fn((count, n, n), |(member, i, j)| A::narrow(a[member][(i, j)]));
        (stacked[(1, n - 1, 0)], stacked[(3, n / 2, n / 2)]) =
            (A::narrow(NAN), A::narrow(ONE * f64::INFINITY));
        let placed = place::<S, A, Ix3>(&stacked, source.pick(&LAYOUTS));
        let identity = narrow::<A>(&Dense::eye(n));
        for factor in
            [placed.view().eigh_factor().unwrap(), placed.view().generalized_eigh_factor(&identity).unwrap()]
        {
            let failures = factor.failures().unwrap();
            assert!(failures.iter().all(|failure| matches!(failure.error, Error::NotFinite { .. })));
            assert!(failures.iter().map(|failure| failure.matrix).eq([1, 3]), "{failures:?}");
            let (values, vectors) =
                (factor.values().unwrap().to_host().unwrap(), factor.vectors().unwrap().to_host().unwrap());
            for (i, a) in a.iter().enumerate() {
                let pairs = (reals::<A>(&values.row(i)), widen(&vectors.index_axis(Axis(0), i)));
                match i {
                    1 | 3 => assert!(
                        pairs.0.iter().all(|value| value.is_nan())
                            && pairs.1.iter().all(|entry| entry.is_nan())
                    ),
                    _ => assert_eigenpairs::<A>(a, &pairs, (n, i)),
                }
            }
        }
    }
}

for_every_site_and_scalar!(
    every_type_and_order,
    ends_of_the_spectrum,
    generalized,
    functions_of_a_matrix,
    batches_with_bad_members
);

#[test]
fn faults_of_other_solvers() {
    use approx::assert_abs_diff_eq;
    assert!(matches!(
        array![[f64::NAN, 3.0], [3.0, 2.0]].hermitian_eigenvalues(),
        Err(Error::NotFinite { .. })
    ));

    let spin = array![[c64(2, 0), c64(0, 3)], [c64(0, -3), c64(2, 0)]];
    for (values, vectors) in [parts(spin.eigh_factor()), parts(spin.clone().into_eigh_factor())] {
        assert_abs_diff_eq!(values, array![-1.0, 5.0], epsilon = 1e-14);
        assert!(
            (vectors[(0, 0)] / vectors[(1, 0)] + Complex64::I).norm()
                + (vectors[(0, 1)] / vectors[(1, 1)] - Complex64::I).norm()
                < 1e-14
        );
    }

    let (values, vectors) = parts(narrow::<f64>(&diagonal(37, |i| (7 * i % 37) as f64)).eigh_factor());
    assert_eq!(values, Array1::range(0.0, 37.0, 1.0));
    assert_eq!(vectors, Dense::from_shape_fn((37, 37), |(i, j)| ONE * f64::from(7 * i % 37 == j)));

    let star = Dense::from_shape_fn((10, 10), |(i, j)| ONE * f64::from((i == 0) != (j == 0)));
    assert_abs_diff_eq!(
        check::<f64>(&star, "star"),
        array![-3.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 3.0],
        epsilon = 1e-14
    );

    let close = Array1::from_shape_fn(40, |k| 1.0 + 2_f64.powi(-49) * ((40 - k) as f64 * PI / 41.0).cos());
    assert_abs_diff_eq!(
        check::<f64>(&tridiagonal(40, |_| 1.0, |_| 2_f64.powi(-50)), "close"),
        close,
        epsilon = 4.0 * f64::EPSILON
    );
}

/// LAPACK's ratios for a matrix too large for dense formulas, by the crate's own products. Returns the values.
pub fn assert_on_device<A: Scalar>(a: &Array2<A>, case: &str) -> Array1<f64> {
    let (n, a) = (a.nrows(), a.to_device(&device()).unwrap());
    let (values, vectors) = a.eigh_factor().unwrap().into_parts().unwrap();
    let values = reals::<A>(&values);
    let scaled = (vectors.lazy() * &values.mapv(|value| A::narrow(ONE * value))).eval().unwrap();
    let residual = (a.matmul(&vectors).unwrap().lazy() - &scaled).eval().unwrap();
    let mut gram = vectors.to_transposed(Op::ConjTrans).unwrap().matmul(&vectors).unwrap();
    gram.add_diag_scalar(-A::one()).unwrap();
    let [residual, gram, size] =
        [&residual, &gram, &a].map(|matrix| matrix.matrix_norm(MatrixNorm::One).unwrap());
    let ratios = [residual / size, gram].map(|error| error / (n as f64 * A::ROUNDOFF));
    assert!(ratios.iter().all(|&ratio| ratio < 30.0) && values.iter().is_sorted(), "{case}: {ratios:?}");
    values
}

/// Large enough for deferred updates, mirrored blocks, and several threads in a bulge chase.
#[test]
fn a_large_matrix_with_a_known_spectrum() {
    const N: usize = 1300;
    // The inverse of the second difference, with one end free.
    let a = Array2::from_shape_fn((N, N), |(i, j)| (i.min(j) + 1) as f64);
    let exact = Array1::from_shape_fn(N, |k| {
        (2.0 * ((2 * (N - k) - 1) as f64 * PI / (4 * N + 2) as f64).sin()).powi(-2)
    });
    approx::assert_abs_diff_eq!(
        assert_on_device(&a, "min(i, j)"),
        exact,
        epsilon = 30.0 * f64::EPSILON * exact[N - 1]
    );
    let [first, second] =
        [(); 2].map(|()| a.partial_eigh_factor(Spectrum::Smallest(9)).unwrap().vectors().unwrap());
    assert!(same_bits(&first, &second));
}

/// On a few threads, a CPU reduces a complex f64 matrix of the first order in one stage, and one of the second in two.
#[test]
fn on_both_sides_of_the_cache() {
    let mut source = Source::<num_complex::Complex64>::new(191);
    for n in [724, 725] {
        assert_on_device(&source.hermitian(n), "random");
    }
    let units = Array1::from_shape_fn(725, |i| ONE * 1e-4_f64.powi(i as i32 % 3));
    assert_on_device(&(source.hermitian(725) * &units * units.insert_axis(ndarray::Axis(1))), "mixed units");
    let centring = Array2::from_shape_fn((1450, 1450), |(i, j)| f32::from(i == j) - 1.0 / 2048.0);
    let exact = Array1::from_shape_fn(1450, |k| if k == 0 { 1.0 - 1450.0 / 2048.0 } else { 1.0 });
    approx::assert_abs_diff_eq!(
        assert_on_device(&centring, "equal entries"),
        exact,
        epsilon = 30.0 * f64::from(f32::EPSILON)
    );
}

/// A GPU reduces a matrix of the first order in one block, and one of the second in two stages.
#[test]
#[ignore = "needs a GPU"]
fn on_both_sides_of_one_block() {
    fn check<A: Scalar>() {
        let mut source = Source::<A>::new(196);
        each!(n in [256, 257], (number, a) in types(&mut source, n).iter().enumerate(), {
            let on_gpu = narrow::<A>(a).to_device(&Device::cuda(0).unwrap()).unwrap();
            assert_eigenpairs::<A>(a, &parts(on_gpu.eigh_factor()), (n, number));
        });
    }
    check::<f32>();
    check::<Complex64>();
}

/// An imitated card holds too few thread blocks to give each step of the bulge chase its own, so their windows are in global
/// memory.
#[test]
#[ignore = "needs a GPU"]
fn random_matrices_of_some_thousands() {
    let gpu = Device::cuda(0).unwrap();
    let a = DeviceArray::<f64, Ix2>::random_normal((4100, 4100), 1, &gpu).unwrap().to_host().unwrap();
    assert_on_device(&(&a + &a.t()), "real");
    let z = Array2::from_shape_fn((2500, 2500), |(i, j)| {
        c64(a[(i, j)] + a[(j, i)], a[(i, j + 1)] - a[(j, i + 1)])
    });
    assert_on_device(&z, "complex");
}

#[test]
fn refusals() {
    let (a, many) = (Array2::<f64>::eye(3), Array3::<f64>::ones((2, 3, 3)));
    for refused in [
        Array2::<f64>::ones((2, 3)).eigh_factor().map(drop),
        ArrayD::<f64>::ones(vec![3]).hermitian_eigenvalues().map(drop),
        a.generalized_eigh_factor(&Array2::eye(1)).map(drop),
        a.generalized_eigh_factor(&many).map(drop),
        a.eigh_factor().unwrap().recompose(&array![1.0, 2.0]).map(drop),
    ] {
        assert!(matches!(refused, Err(Error::Shape { .. })), "{refused:?}");
    }
    assert!(matches!(a.partial_eigh_factor(Spectrum::Largest(4)), Err(Error::InvalidArgument { .. })));
    assert!(matches!(
        a.generalized_eigh_factor(&Array2::ones((3, 3))),
        Err(Error::NotPositiveDefinite { index: 1, .. })
    ));
    for n in [2, 40] {
        let endless =
            Array2::from_diag(&Array1::from_shape_fn(n, |i| if i == 1 { f64::INFINITY } else { 1.0 }));
        assert!(matches!(Array2::eye(n).generalized_eigh_factor(&endless), Err(Error::NotFinite { .. })));
    }
    let factor = many.generalized_eigh_factor(&many).unwrap();
    assert!(
        factor
            .failures()
            .unwrap()
            .iter()
            .map(|failure| matches!(failure.error, Error::NotPositiveDefinite { index: 1, .. }))
            .eq([true; 2])
    );
    assert!(matches!(
        Array2::from_elem((500, 500), f32::INFINITY).eigh_factor(),
        Err(Error::NotFinite { .. })
    ));
    assert_eq!(
        Array3::<f64>::zeros((0, 40, 40)).eigh_factor().unwrap().vectors().unwrap().dim(),
        (0, 40, 40)
    );
}

pub fn each_kernel_once() {
    let mut source = Source::<f64>::new(195);
    for n in [3, 7, 70] {
        check::<f64>(&source.hermitian(n), n);
    }
    // This order is past the reduction in one stage.
    assert_on_device(&narrow::<f64>(&source.hermitian(260)), "two stages");
}
