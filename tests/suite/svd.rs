//! The SVD and what is built on it, judged by LAPACK's ratios and by answers that are known.

use approx::assert_abs_diff_eq;
use ndarray::Ix3;

use crate::eigh::reals;
use crate::support::*;

/// Shapes on both sides of each change of thread team and method.
const SHAPES: [[usize; 2]; 17] = [
    [0, 0],
    [0, 3],
    [4, 0],
    [1, 1],
    [2, 2],
    [3, 3],
    [1, 6],
    [9, 5],
    [7, 16],
    [23, 23],
    [32, 32],
    [33, 33],
    [40, 34],
    [50, 90],
    [64, 64],
    [97, 97],
    [150, 130],
];

type Triplets = (Dense, Array1<f64>, Dense);

fn parts<A: Scalar>(factor: &SvdFactor<impl Operand<Elem = A, Dim = Ix2>>) -> Triplets {
    (widen(&factor.u().unwrap()), reals::<A>(&factor.values().unwrap()), widen(&factor.vh().unwrap()))
}

#[track_caller]
fn assert_orthonormal<A: Scalar>(columns: &Dense, case: impl std::fmt::Debug) {
    assert_ratio::<A>(
        &adjoint(columns).dot(columns),
        &Dense::eye(columns.ncols()),
        columns.nrows(),
        1.0,
        case,
    );
}

/// Checks `A V = U Σ` and `Aᴴ U = V Σ`, which hold for a truncated decomposition too, and orthogonality, order and signs.
#[track_caller]
fn assert_triplets<A: Scalar>(a: &Dense, (u, values, vh): &Triplets, case: impl std::fmt::Debug) {
    let (size, unit) = (
        a.nrows().max(a.ncols()),
        a.fold(f64::MIN_POSITIVE, |peak, entry| peak.max(entry.re.abs()).max(entry.im.abs())),
    );
    let (a, scaled, v) = (a / unit, values.mapv(|value| ONE * (value / unit)), adjoint(vh));
    let scale = norm(&a).max(norm(&adjoint(&a)));
    assert_ratio::<A>(&a.dot(&v), &(u * &scaled), size, scale, ("A V", &case));
    assert_ratio::<A>(&adjoint(&a).dot(u), &(&v * &scaled), size, scale, ("Aᴴ U", &case));
    assert_orthonormal::<A>(u, ("U", &case));
    assert_orthonormal::<A>(&v, ("V", &case));
    assert!(
        values.iter().rev().is_sorted() && values.iter().all(|value| value.is_sign_positive()),
        "{case:?}"
    );
    crate::eigh::assert_signs::<A>(&v, case);
}

pub fn check<A: Scalar>(a: &Dense, case: impl std::fmt::Debug) -> Array1<f64> {
    let triplets = parts(&narrow::<A>(a).svd_factor().unwrap());
    assert_triplets::<A>(&rounded::<A>(a), &triplets, case);
    triplets.1
}

fn with_values<A: Scalar>(source: &mut Source<A>, [m, n]: [usize; 2], value: impl Fn(usize) -> f64) -> Dense {
    let middle = Dense::from_shape_fn((m, n), |(i, j)| if i == j { ONE * value(i) } else { ZERO });
    rounded::<A>(&source.unitary(m).dot(&middle).dot(&source.unitary(n)))
}

/// LAPACK's types of test matrix, and some that are common in practice.
fn types<A: Scalar>(source: &mut Source<A>, shape @ [m, n]: [usize; 2]) -> Vec<Dense> {
    let (ulp, order) = (2.0 * A::ROUNDOFF, m.min(n).max(2) as f64);
    let random = source.uniform(shape);
    let graded = |grade: &dyn Fn(usize, usize) -> usize| {
        Dense::from_shape_fn(shape, |(i, j)| random[(i, j)] * ulp.powf(grade(i, j) as f64 / 4.0))
    };
    let mut all = vec![
        with_values(source, shape, |i| 1.0 - i as f64 / order),
        with_values(source, shape, |i| ulp.powf(i as f64 / order)),
        with_values(source, shape, |i| ulp.powf(2.0 * i as f64 / order)),
        with_values(source, shape, |i| if i == 0 { 1.0 } else { 10.0 * ulp }),
        with_values(source, shape, |i| (i % 3) as f64),
        with_values(source, shape, |_| 1.0),
        Dense::from_shape_fn(shape, |(i, j)| ONE * if i == j { (i % 5) as f64 - 2.0 } else { 0.0 }),
        Dense::from_shape_fn(shape, |(i, j)| ONE * f64::from(i + 1 == j)),
        Dense::from_shape_fn(shape, |(i, j)| ONE * f64::from(j == 0 || i % 4 + 1 == j)),
        graded(&|i, _| i * 7 % 11),
        graded(&|_, j| j * 7 % 11),
    ];
    all.extend([
        Dense::zeros(shape),
        Dense::ones(shape),
        &random + 1000.0,
        gaussian_kernel(shape, 30.0, 0.0),
    ]);
    all.extend(
        [1.0, A::SMALLEST_NORMAL / ulp, 1.0 / A::SMALLEST_NORMAL / (m + n + 1) as f64]
            .map(|size| &random * size),
    );
    Vec::from_iter(all.iter().map(rounded::<A>))
}

fn every_type_and_shape<S: Site, A: Scalar>() {
    let mut source = Source::<A>::new(200);
    for shape in SHAPES {
        for (number, a) in types(&mut source, shape)
            .into_iter()
            .enumerate()
            .filter(|(number, _)| shape[0] < 90 || (number + shape[0]) % 4 == 0)
        {
            let placed = source.place::<S>(&a);
            let triplets = parts(&placed.view().svd_factor().unwrap());
            assert_eq!(triplets.1.len(), shape[0].min(shape[1]));
            assert_triplets::<A>(&a, &triplets, (shape, number));
            assert_eq!(
                reals::<A>(&placed.view().singular_values().unwrap()),
                triplets.1,
                "{shape:?}, {number}"
            );
        }
    }
}

fn what_follows<S: Site, A: Scalar>() {
    let mut source = Source::<A>::new(201);
    for (shape @ [m, n], rank) in
        [([0, 2], 0), ([3, 3], 0), ([3, 3], 3), ([8, 5], 2), ([20, 45], 20), ([60, 50], 31)]
    {
        let (a, size) = (
            with_values(&mut source, shape, |i| if i < rank { 2.0 - i as f64 / rank as f64 } else { 0.0 }),
            m.max(n),
        );
        let placed = source.place::<S>(&a);
        let (factor, polar) = (placed.view().svd_factor().unwrap(), placed.view().polar_factor().unwrap());
        let (u, _, vh) = parts(&factor);
        assert_eq!(factor.rank(None).unwrap(), rank);
        let condition = factor.condition_number().unwrap();
        match rank {
            _ if rank < m.min(n) => assert!(condition > 0.01 / A::ROUNDOFF),
            0 => assert_eq!(condition, 1.0),
            _ => {
                assert_abs_diff_eq!(condition, 2.0 / (1.0 + 1.0 / rank as f64), epsilon = 100.0 * A::ROUNDOFF)
            }
        }

        // The Moore–Penrose conditions.
        let inverse = widen(&factor.pseudo_inverse(None).unwrap());
        let (left, right) = (a.dot(&inverse), inverse.dot(&a));
        for (got, expected) in [
            (left.dot(&a), &a),
            (right.dot(&inverse), &inverse),
            (adjoint(&left), &left),
            (adjoint(&right), &right),
        ] {
            assert_ratio::<A>(&got, expected, size, norm(expected), shape);
        }

        let (full_u, full_vh) = (widen(&factor.full_u().unwrap()), widen(&factor.full_vh().unwrap()));
        assert_eq!(
            (full_u.slice(s![.., ..u.ncols()]), full_vh.slice(s![..vh.nrows(), ..])),
            (u.view(), vh.view())
        );
        [full_u, full_vh].iter().for_each(|square| assert_orthonormal::<A>(square, shape));

        let left_out =
            (&a - &widen(&factor.low_rank(rank / 2).unwrap())).iter().map(Complex64::norm_sqr).sum::<f64>();
        let expected = (rank / 2..rank).map(|i| (2.0 - i as f64 / rank as f64).powi(2)).sum::<f64>();
        assert_abs_diff_eq!(left_out, expected, epsilon = 30.0 * expected * A::ROUNDOFF);

        let (unitary, hermitian) = (widen(&polar.unitary().unwrap()), widen(&polar.hermitian().unwrap()));
        assert_orthonormal::<A>(&if m < n { adjoint(&unitary) } else { unitary.clone() }, shape);
        assert_eq!(hermitian, adjoint(&hermitian));
        assert_ratio::<A>(&unitary.dot(&hermitian), &a, size, norm(&a), shape);
        assert_ratio::<A>(&hermitian.dot(&hermitian), &adjoint(&a).dot(&a), size, norm(&a).powi(2), shape);
    }
}

/// Whether it iterates or not, the values are the largest, and the vectors are theirs.
fn truncated<S: Site, A: Scalar>() {
    let mut source = Source::<A>::new(202);
    let spectra: [fn(usize) -> f64; 4] =
        [|i| 0.6_f64.powi(i as i32), |i| 1.0 - 1e-4 * i as f64, |i| f64::from(i < 2), |_| 0.0];
    for (shape, count) in [([6, 9], 2), ([50, 40], 0), ([50, 40], 39), ([230, 170], 4), ([170, 200], 3)] {
        for value in spectra {
            let a = with_values(&mut source, shape, value);
            let triplets = parts(&source.place::<S>(&a).view().truncated_svd_factor(count).unwrap());
            assert_triplets::<A>(&a, &triplets, (shape, count));
            assert_abs_diff_eq!(
                triplets.1,
                Array1::from_shape_fn(count, value),
                epsilon = 200.0 * A::ROUNDOFF
            );
        }
    }
}

fn batches_with_bad_members<S: Site, A: Scalar>() {
    let mut source = Source::<A>::new(203);
    for (shape @ [m, n], count) in
        [([1, 1], 5), ([3, 3], 300), ([4, 9], 40), ([20, 17], 19), ([40, 40], 5), ([70, 75], 5)]
    {
        let kinds = types(&mut source, shape);
        let a = Vec::from_iter(
            (0..count).map(|i| if i < 19 { kinds[i * 7 % 18].clone() } else { source.uniform(shape) }),
        );
        let mut stacked = Array3::from_shape_fn((count, m, n), |(member, i, j)| A::narrow(a[member][(i, j)]));
        (stacked[(1, 0, n - 1)], stacked[(3, m / 2, 0)]) = (A::narrow(NAN), A::narrow(ONE * f64::INFINITY));
        let placed = place::<S, A, Ix3>(&stacked, source.pick(&LAYOUTS));
        for factor in [placed.view().svd_factor().unwrap(), placed.view().truncated_svd_factor(1).unwrap()] {
            let failures = factor.failures().unwrap();
            assert!(failures.iter().all(|failure| matches!(failure.error, Error::NotFinite { .. })));
            assert!(failures.iter().map(|failure| failure.matrix).eq([1, 3]), "{failures:?}");
            assert!(factor.rank(None).unwrap()[1] == 0 && factor.condition_number().unwrap()[3].is_nan());
            let (u, values, vh) = factor.into_parts().unwrap();
            let (u, values, vh) = (u.to_host().unwrap(), values.to_host().unwrap(), vh.to_host().unwrap());
            for (i, a) in a.iter().enumerate() {
                let triplets = (
                    widen(&u.index_axis(Axis(0), i)),
                    reals::<A>(&values.row(i)),
                    widen(&vh.index_axis(Axis(0), i)),
                );
                match i {
                    1 | 3 => assert!(
                        triplets.1.iter().all(|value| value.is_nan())
                            && triplets.0.iter().chain(&triplets.2).all(|entry| entry.is_nan())
                    ),
                    _ => assert_triplets::<A>(a, &triplets, (shape, i)),
                }
            }
        }
    }
}

/// The exponential in f64, by scaling, a Taylor series and squaring.
fn exponential(a: &Dense) -> Dense {
    let halvings = norm(a).log2().ceil().max(0.0) as i32;
    let (small, identity) = (a / 2_f64.powi(halvings), Dense::eye(a.nrows()));
    let series = (1..20).rev().fold(identity.clone(), |sum, k| &identity + small.dot(&sum) / f64::from(k));
    (0..halvings).fold(series, |power, _| power.dot(&power))
}

fn exponentials<S: Site, A: Scalar>() {
    let mut source = Source::<A>::new(204);
    for n in [0, 1, 2, 7, 23, 24, 40] {
        let a = [0.0, 1e-9, 0.3, 1.0, 4.0].map(|size| rounded::<A>(&(source.uniform([n, n]) * size)));
        let mut stacked = Array3::from_shape_fn((6, n, n), |(member, i, j)| A::narrow(a[member % 5][(i, j)]));
        stacked.iter_mut().last().into_iter().for_each(|entry| *entry = A::narrow(NAN));
        let results = place::<S, A, Ix3>(&stacked, source.pick(&LAYOUTS))
            .view()
            .matrix_exp()
            .unwrap()
            .to_host()
            .unwrap();
        assert!(results.index_axis(Axis(0), 5).iter().all(|entry| entry.widen().is_nan()));
        for (a, result) in a.iter().zip(results.outer_iter()) {
            let expected = exponential(a);
            assert_ratio::<A>(&widen(&result), &expected, 1, norm(&expected) * norm(a).max(1.0), n);
        }
    }
}

/// Every entry must be right, not only the largest, in a batch as alone.
fn exponentials_of_unlike_rates_and_units<S: Site, A: Scalar>() {
    let (mut source, slow, (sin, cos)) = (Source::<A>::new(205), (-1_f64).exp(), 1_f64.sin_cos());
    for big in [12, 27, 40, 57].map(|power| 2_f64.powi(power)) {
        let middle = slow * big / (big - 1.0);
        let chain = array![[-big, 0.0, 0.0], [big, -1.0, 0.0], [0.0, 1.0, 0.0]];
        let decayed = array![[0.0, 0.0, 0.0], [middle, slow, 0.0], [1.0 - middle, 1.0 - slow, 1.0]];
        let shuffled = |a: &Array2<f64>| a.select(Axis(0), &[1, 2, 0]).select(Axis(1), &[1, 2, 0]);
        for (a, expected) in [
            (array![[-big, 0.0], [0.0, -1.0]], array![[0.0, 0.0], [0.0, slow]]),
            (shuffled(&chain), shuffled(&decayed)),
            (chain, decayed),
            (array![[0.0, 1.0 / big], [-big, 0.0]], array![[cos, sin / big], [-sin * big, cos]]),
            (array![[-1.0, 0.0], [big, -2.0]], array![[slow, 0.0], [big * slow * (1.0 - slow), slow * slow]]),
        ] {
            let a = a.mapv(|entry| A::narrow(entry.into()));
            let batch = ndarray::stack![Axis(0), Array2::eye(a.nrows()), a];
            let batch = place::<S, A, Ix3>(&batch, source.pick(&LAYOUTS))
                .view()
                .matrix_exp()
                .unwrap()
                .to_host()
                .unwrap();
            for got in [widen(&a.matrix_exp().unwrap()), widen(&batch.index_axis(Axis(0), 1))] {
                let mut pairs = got.iter().zip(&expected);
                let is_right =
                    pairs.all(|(got, right)| (got - right).norm() <= 30.0 * A::ROUNDOFF * right.abs());
                assert!(is_right, "{got} is not {expected}");
            }
        }
    }
}

for_every_site_and_scalar!(
    every_type_and_shape,
    what_follows,
    truncated,
    batches_with_bad_members,
    exponentials,
    exponentials_of_unlike_rates_and_units
);

#[test]
fn faults_of_other_solvers() {
    let endless = array![[1.0, 2.0, 0.0], [0.0, f64::INFINITY, 1.0], [3.0, 0.0, 1.0]];
    for refused in [
        endless.singular_values().map(drop),
        endless.polar_factor().map(drop),
        endless.matrix_exp().map(drop),
    ] {
        assert!(matches!(refused, Err(Error::NotFinite { .. })));
    }
    let t = 2_f32.powi(-74);
    assert_eq!(
        array![[2.0, t, 0.0], [3.0 * t, 2.0, t], [t, 0.0, 2.0]].singular_values().unwrap(),
        array![2.0, 2.0, 2.0]
    );

    let outer = array![[1.0], [2.0], [2.0]].dot(&array![[2.0, 3.0, 6.0]]);
    assert_abs_diff_eq!(check::<f64>(&widen(&outer), "outer"), array![21.0, 0.0, 0.0], epsilon = 1e-14);
    assert_eq!(outer.singular_values().unwrap(), outer.svd_factor().unwrap().values().unwrap());
    assert_eq!(
        check::<f64>(&widen(&Array2::from_diag(&array![-3.0, 0.0, 2.0])), "signs"),
        array![3.0, 2.0, 0.0]
    );

    let laplacian = array![[2.0, -2.0, 0.0], [-2.0, 5.0, -3.0], [0.0, -3.0, 3.0]];
    let inverse = array![[14.0, -4.0, -10.0], [-4.0, 5.0, -1.0], [-10.0, -1.0, 11.0]] / 54.0;
    assert_abs_diff_eq!(
        laplacian.svd_factor().unwrap().pseudo_inverse(None).unwrap(),
        inverse,
        epsilon = 1e-15
    );

    // The loss of digits is in proportion to the norm.
    let decayed = (-1_f64).exp();
    assert_abs_diff_eq!(
        array![[-1.0, 0.0], [3000.0, -3001.0]].matrix_exp().unwrap(),
        array![[decayed, 0.0], [decayed, 0.0]],
        epsilon = 3000.0 * f64::EPSILON
    );
    let mixing = array![[-1.0, 1.0], [1.0, -1.0]] * 2_f64.powi(20);
    assert_abs_diff_eq!(
        mixing.matrix_exp().unwrap(),
        Array2::from_elem((2, 2), 0.5),
        epsilon = 2_f64.powi(20) * f64::EPSILON
    );
    // Scaled by its norm, this one would lose its diagonal.
    let sheared = array![[1.0, 1e17], [0.0, -1.0]].matrix_exp().unwrap();
    approx::assert_relative_eq!(
        sheared,
        array![[1.0 / decayed, 1e17 * 1_f64.sinh()], [0.0, decayed]],
        max_relative = 1e-14
    );
}

#[test]
fn a_value_past_the_range_spoils_nothing_else() {
    let constant = Array2::from_elem((100, 100), 1e37_f32);
    let factor = constant.svd_factor().unwrap();
    assert_eq!((factor.values().unwrap()[0], factor.rank(None).unwrap()), (f32::INFINITY, 1));
    let lapack_bound = 30.0 * 100.0 * f32::EPSILON / 2.0;
    approx::assert_relative_eq!(factor.low_rank(1).unwrap(), constant, max_relative = lapack_bound);

    let factor = (array![[1.0, 1.0], [1.0, -1.0]] * 1.5e308).svd_factor().unwrap();
    assert_eq!((factor.rank(None).unwrap(), factor.condition_number().unwrap()), (2, 1.0));
    assert_abs_diff_eq!(
        factor.pseudo_inverse(None).unwrap() * 1.5e308,
        array![[0.5, 0.5], [0.5, -0.5]],
        epsilon = 1e-14
    );
}

#[test]
fn the_rank_of_a_tall_design_does_not_depend_on_its_rows() {
    for rows in [100, 300_000] {
        // A constant, a full set of dummies, and a variable that is small beside them.
        let design = Array2::from_shape_fn((rows, 5), |(i, j)| match j {
            0 => 1.0,
            4 => 1e-3 * (i % 7) as f32,
            _ => f32::from(i % 3 + 1 == j),
        });
        assert_eq!(design.svd_factor().unwrap().rank(None).unwrap(), 4);
    }
    assert_eq!(Array2::<f64>::ones((300, 300)).svd_factor().unwrap().rank(None).unwrap(), 1);
}

/// LAPACK's ratios for a matrix too large for dense formulas, by the crate's own products.
pub fn assert_on_device<A: Scalar>(a: &Array2<A>, case: &str) -> SvdFactor<DeviceArray<A, Ix2>> {
    let (size, a) = (a.nrows().max(a.ncols()), a.to_device(&device()).unwrap());
    let factor = a.svd_factor().unwrap();
    let residual = (factor.low_rank(a.nrows().min(a.ncols())).unwrap().lazy() - &a).eval().unwrap();
    let errors =
        [factor.u().unwrap(), factor.vh().unwrap().to_transposed(Op::ConjTrans).unwrap()].map(|side| {
            let mut gram = side.to_transposed(Op::ConjTrans).unwrap().matmul(&side).unwrap();
            gram.add_diag_scalar(-A::one()).unwrap();
            gram
        });
    let [residual, of_u, of_v, scale] =
        [&residual, &errors[0], &errors[1], &a].map(|matrix| matrix.matrix_norm(MatrixNorm::One).unwrap());
    let ratios = [residual / scale, of_u, of_v].map(|error| error / (size as f64 * A::ROUNDOFF));
    assert!(ratios.iter().all(|&ratio| ratio < 30.0), "{case}: {ratios:?}");
    factor
}

#[test]
fn a_large_matrix_with_known_values() {
    const N: usize = 600;
    // The inverse of the first difference.
    let a = Array2::from_shape_fn((N, N), |(i, j)| f64::from(i >= j));
    let exact = Array1::from_shape_fn(N, |k| {
        0.5 / ((2 * k + 1) as f64 * std::f64::consts::PI / (4 * N + 2) as f64).sin()
    });
    let values = assert_on_device(&a, "sums").values().unwrap().to_host().unwrap();
    assert_abs_diff_eq!(values, exact, epsilon = 30.0 * f64::EPSILON * exact[0]);
    let [first, second] = [(); 2].map(|()| a.truncated_svd_factor(3).unwrap().into_parts().unwrap());
    assert_abs_diff_eq!(first.1, exact.slice(s![..3]), epsilon = 30.0 * f64::EPSILON * exact[0]);
    assert!(same_bits(&first.0, &second.0));
}

/// On a few threads, a CPU reduces a complex f64 matrix of the first order in one stage, and one of the second in two.
#[test]
fn on_both_sides_of_the_cache() {
    let mut source = Source::<num_complex::Complex64>::new(201);
    for n in [724, 725] {
        assert_on_device(&source.uniform([n, n]), "random");
    }
    assert_on_device(&gaussian_kernel([725, 725], 0.7, 0.0), "of low rank");
}

#[test]
#[ignore = "needs a GPU"]
fn random_matrices_of_some_thousands() {
    let a = DeviceArray::<f64, Ix2>::random_normal((4200, 4100), 1, &Device::cuda(0).unwrap())
        .unwrap()
        .to_host()
        .unwrap();
    assert_on_device(&a, "real");
    assert_on_device(
        &Array2::from_shape_fn((1500, 2100), |(i, j)| c64(a[(i, j)], a[(j + 1500, i)])),
        "complex",
    );
}

#[test]
fn refusals() {
    let (a, vector) = (Array2::<f64>::ones((2, 3)), ArrayD::<f64>::ones(vec![3]));
    assert!(
        matches!(vector.svd_factor(), Err(Error::Shape { .. }))
            && matches!(a.matrix_exp(), Err(Error::Shape { .. }))
    );
    let factor = a.svd_factor().unwrap();
    for refused in [
        a.truncated_svd_factor(3).map(drop),
        factor.low_rank(3).map(drop),
        factor.rank(Some(f64::NAN)).map(drop),
        factor.pseudo_inverse(Some(1.0)).map(drop),
    ] {
        assert!(matches!(refused, Err(Error::InvalidArgument { .. })), "{refused:?}");
    }
    assert!(matches!(
        Array2::from_elem((500, 400), f32::NAN).truncated_svd_factor(2),
        Err(Error::NotFinite { .. })
    ));
}

pub fn each_kernel_once() {
    let mut source = Source::<f64>::new(205);
    for n in [3, 7, 70] {
        check::<f64>(&source.uniform([n, n]), n);
    }
}
