//! The factorizations that permute columns: LDLᴴ, pivoted QR and pivoted Cholesky.

use std::fmt::Debug;

use crate::factors::assert_least_squares;
use crate::memory::{MIB, within};
use crate::support::*;

fn permuted(a: &Dense, order: &Array1<usize>) -> Dense {
    Dense::from_shape_fn(a.dim(), |(i, j)| a[(order[i], order[j])])
}

fn hermitian<A: Scalar>(a: &Dense) -> Dense {
    rounded::<A>(&(a / 2.0 + adjoint(a) / 2.0))
}

fn columns(a: &Dense, range: std::ops::Range<usize>) -> Dense {
    a.slice(s![.., range]).to_owned()
}

/// An estimate of `rcond` is never below the truth, and LAPACK's test allows a factor of 30 above it.
#[track_caller]
pub fn assert_estimates<A: Scalar>(rcond: f64, a: &Dense, inverse: &Dense) {
    let truth = (norm(a) * norm(inverse)).recip();
    assert!(truth < 1e3 * A::ROUNDOFF || (0.3..30.0).contains(&(rcond / truth)), "{rcond} for {truth}");
}

/// Checks `Pᵀ A P = L D Lᴴ`, the bound on `L`, and a solve if there is no zero pivot.
pub fn check_ldl<A: Scalar>(source: &mut Source<A>, a: &Dense, case: impl Debug) -> Inertia {
    let (n, stored) = (a.nrows(), source.place::<Resident>(&stored_hermitian(a, Triangle::Lower)));
    let f = stored.view().ldl_factor().unwrap();
    let (ld, below, order) = f.clone().into_parts().unwrap();
    let (l, mut d) = (with_diagonal(&widen(&ld), ONE), masked(&widen(&ld), ZERO, |(i, j)| i == j));
    for (k, entry) in below.to_host().unwrap().iter().enumerate().take(n.max(1) - 1) {
        (d[(k + 1, k)], d[(k, k + 1)]) = (entry.widen(), entry.widen().conj());
    }
    let expected = permuted(a, &order.to_host().unwrap());
    assert_ratio::<A>(&l.dot(&d).dot(&adjoint(&l)), &expected, n, norm(a), &case);
    assert!(l.iter().all(|entry| entry.norm() < 6.0), "{case:?}");
    let (inertia, b) = (f.inertia().unwrap(), rounded::<A>(&a.dot(&source.uniform([n, 2]))));
    assert_eq!(inertia.positive + inertia.negative + inertia.zero, n, "{case:?}");
    match f.solve(&narrow::<A>(&b)) {
        Ok(x) => {
            let again = LdlFactor::from_parts(ld, &below, &order).unwrap().solve(&narrow::<A>(&b)).unwrap();
            [x, again].iter().for_each(|x| assert_solves::<A>(a, &widen(x), &b));
        }
        Err(error) => assert!(matches!(error, Error::Singular { .. }) && inertia.zero > 0, "{case:?}"),
    }
    inertia
}

fn indefinite_matrices<A: Scalar>() {
    let mut source = Source::<A>::new(330);
    for n in [0, 1, 2, 3, 5, 32, 33, 70] {
        let signs = Array1::from_shape_fn(n, |k| if k % 3 == 1 { -ONE } else { ONE });
        for (condition, scale) in Source::<A>::conditions_and_scales() {
            let u = source.unitary(n);
            let a = u.dot(&(Source::<A>::spectrum([n, n], condition) * &signs)).dot(&adjoint(&u)) * scale;
            let inertia = check_ldl(&mut source, &hermitian::<A>(&a), (n, condition, scale));
            assert!(condition > 0.01 / A::ROUNDOFF || inertia.negative == (n + 1) / 3, "{inertia:?}");
        }
        let dense = source.hermitian(n);
        for zeros in [0..n.min(1), n / 2..n, 0..n] {
            let a = masked(&dense, ZERO, |(i, j)| !zeros.contains(&i) && !zeros.contains(&j));
            assert_eq!(check_ldl(&mut source, &a, (n, &zeros)).zero, zeros.len());
        }
        let distances = from_fn(n, |i, j| i.abs_diff(j) as f64);
        let graded = from_fn(n, |i, j| if i.abs_diff(j) == 1 { 1.5_f64.powi(i.min(j) as i32) } else { 0.0 });
        for (k, a) in [with_diagonal(&dense, ZERO), distances, graded, Dense::ones((n, n))].iter().enumerate()
        {
            check_ldl(&mut source, &rounded::<A>(a), (n, k));
        }
        let (f, lu) = (narrow::<A>(&dense).ldl_factor().unwrap(), narrow::<A>(&dense).lu_factor().unwrap());
        let [(sign, ln), (by_lu, ln_by_lu)] = [f.ln_det(), lu.ln_det()].map(Result::unwrap);
        assert!((sign.widen() - by_lu.widen()).norm() + (ln - ln_by_lu).abs() < 1e5 * A::ROUNDOFF);
        if n > 0 {
            assert_estimates::<A>(
                f.rcond().unwrap(),
                &dense,
                &widen(&lu.solve(&narrow::<A>(&Dense::eye(n))).unwrap()),
            );
        }
    }
    let a = source.hermitian(300);
    check_ldl(&mut source, &a, "several panels");
}

/// `[H + W, Cᵀ; C, 0]` has a positive eigenvalue for each unknown and a negative one for each constraint, whatever the weights `W`.
#[test]
fn inertia_of_barrier_problems() {
    let mut source = Source::<f64>::new(331);
    for (n, m) in [(12, 5), (100, 40), (200, 30)] {
        let (root, c) = (source.uniform([n, n]), source.uniform([m, n]));
        let weights = Array1::from_shape_fn(n, |k| ONE * 10_f64.powi((k * 11 % 29) as i32 - 14));
        let mut a = Dense::zeros((n + m, n + m));
        a.slice_mut(s![..n, ..n]).assign(&(root.dot(&root.t()) / n as f64 + Dense::from_diag(&weights)));
        a.slice_mut(s![n.., ..n]).assign(&(&c * 2.0));
        let inertia = check_ldl(&mut source, &hermitian::<f64>(&a), n);
        assert_eq!(inertia, Inertia { positive: n, negative: m, zero: 0 });
    }
}

/// Checks `A P = Q R`, and that each pivot is about as long as what remains of any later column. It returns the pivots' moduli.
pub fn check_qr<A: Scalar>(source: &mut Source<A>, a: &Dense, case: impl Debug) -> Vec<f64> {
    let ((m, n), stored) = (a.dim(), source.place::<Resident>(a));
    let f = stored.view().pivoted_qr_factor().unwrap();
    let (q, r, order) = (widen(&f.thin_q().unwrap()), widen(&f.r().unwrap()), f.permutation().unwrap());
    let expected = a.select(Axis(1), &order.to_host().unwrap().to_vec());
    assert_ratio::<A>(&q.dot(&r), &expected, m.max(n), norm(a), &case);
    assert_ratio::<A>(&adjoint(&q).dot(&q), &Dense::eye(m.min(n)), m, 1.0, &case);
    let (pivots, allowed) =
        (r.diag().mapv(Complex64::norm).to_vec(), if n > 256.max(2 * m) { 2.1 } else { 1.1 });
    for (j, column) in r.columns().into_iter().enumerate() {
        let (mut rest, noise) =
            (0.0_f64, column.fold(0.0, |sum, z| z.norm().hypot(sum)) * 30.0 * A::ROUNDOFF);
        for k in (0..m.min(j + 1)).rev() {
            rest = rest.hypot(column[k].norm());
            assert!(
                rest <= allowed * pivots[k] + noise,
                "{rest} of column {j} beats {} at {k} in {case:?}",
                pivots[k]
            );
        }
    }
    pivots
}

/// Kahan's matrix has columns of equal length at every step, and is much nearer to singular than its last entry shows.
pub fn kahan(n: usize, perturbation: f64) -> Dense {
    let (sine, cosine) = 1.2_f64.sin_cos();
    let entry = |i, j| if i == j { 1.0 + perturbation * (n - i) as f64 } else { -cosine * f64::from(j > i) };
    from_fn(n, |i, j| sine.powi(i as i32) * entry(i, j))
}

fn rank_revealing_qr<A: Scalar>() {
    let mut source = Source::<A>::new(332);
    for [m, n] in [[0, 0], [0, 3], [3, 0], [1, 1], [1, 5], [5, 1], [3, 3], [10, 40], [50, 33], [70, 70]] {
        for (k, a) in source.general_types([m, n]).iter().enumerate() {
            check_qr(&mut source, a, (m, n, k));
        }
    }
    for [m, n, rank] in [[9, 6, 0], [9, 6, 1], [60, 50, 20], [40, 600, 25], [200, 150, 140]] {
        let a = rounded::<A>(&source.uniform([m, rank]).dot(&source.uniform([rank, n])));
        check_qr(&mut source, &a, (m, n, rank));
        let (f, b) = (narrow::<A>(&a).pivoted_qr_factor().unwrap(), source.uniform([m, 2]));
        assert_eq!(f.rank(None).unwrap(), rank);
        let null = columns(&widen(&f.full_q().unwrap()), rank..m);
        assert_ratio::<A>(&adjoint(&a).dot(&null), &Dense::zeros((n, m - rank)), m.max(n), norm(&a), rank);
        if m >= n {
            let (qr, tau, order) = f.into_parts().unwrap();
            let x = widen(
                &PivotedQrFactor::from_parts(qr, &tau, &order).unwrap().solve(&narrow::<A>(&b)).unwrap(),
            );
            assert_eq!(x.column(0).iter().filter(|&&entry| entry != ZERO).count(), rank);
            assert_least_squares::<A>(&a, &x, &b);
        }
    }
    let units = Array1::from_shape_fn(40, |j| ONE * 2_f64.powi((j * 7 % 41) as i32 * 3 - 60));
    let powers = Dense::from_shape_fn((90, 30), |(i, j)| (i as f64 / 89.0).powi(j as i32).into());
    let dense = source.uniform([50, 40]);
    for (k, a) in
        [&dense * &units, dense + 1e4, powers, Dense::ones((20, 20)), kahan(60, 0.0)].iter().enumerate()
    {
        check_qr(&mut source, &rounded::<A>(a), k);
    }

    // LAPACK's pivots leave Kahan's matrix in its order, and then show a full rank. With one more column, that is the true one.
    let n = if A::ROUNDOFF < 1e-10 { 100 } else { 50 };
    let (square, mut wide) = (kahan(n, 1e3 * A::ROUNDOFF), Dense::zeros((n, n + 1)));
    wide.slice_mut(s![.., ..n]).assign(&square);
    wide[(n - 1, n)] = square[(n - 1, n - 1)] / 2.0;
    for (a, rank) in [(square, n - 1), (wide, n)] {
        check_qr(&mut source, &rounded::<A>(&a), rank);
        let members = [narrow::<A>(&source.uniform([n, a.ncols()])), narrow::<A>(&a)];
        let batch = ndarray::stack![Axis(0), members[0], members[1]].pivoted_qr_factor().unwrap();
        assert_eq!(batch.rank(None).unwrap(), array![n, rank]);
        assert_eq!(members[1].pivoted_qr_factor().unwrap().rank(None).unwrap(), rank);
    }
}

/// Checks `Pᵀ A P = L Lᴴ` and the order of the pivots, and returns the rank.
fn check_cholesky<A: Scalar>(source: &mut Source<A>, a: &Dense, case: impl Debug) -> usize {
    let stored = source.place::<Resident>(&stored_hermitian(a, Triangle::Lower));
    let f = stored.view().pivoted_cholesky_factor(None).unwrap();
    let (l, order, n) = (widen(&f.l().unwrap()), f.permutation().unwrap().to_host().unwrap(), a.nrows());
    assert_eq!((l.ncols(), &l), (f.rank().unwrap(), &keep(&l, Triangle::Lower, ZERO)), "{case:?}");
    assert_ratio::<A>(&l.dot(&adjoint(&l)), &permuted(a, &order), n, norm(a), &case);
    assert!(l.indexed_iter().all(|((_, j), entry)| entry.norm() <= 1.5 * l[(j, j)].re), "{case:?}");
    let b = rounded::<A>(&a.dot(&source.uniform([n, 2])));
    match f.solve(&narrow::<A>(&b)) {
        Ok(x) => assert_solves::<A>(a, &widen(&x), &b),
        Err(error) => assert!(matches!(error, Error::Singular { .. }) && l.ncols() < n, "{case:?}"),
    }
    l.ncols()
}

fn semidefinite_matrices<A: Scalar>() {
    let mut source = Source::<A>::new(333);
    for (n, rank) in [(0, 0), (1, 1), (3, 0), (5, 2), (32, 32), (50, 15), (70, 70), (170, 9), (170, 100)] {
        let root = columns(&source.unitary(n), 0..rank);
        for (condition, scale) in [0, 1, 3, 4].map(|k| Source::<A>::conditions_and_scales()[k]) {
            let a = root.dot(&Source::<A>::spectrum([rank; 2], condition)).dot(&adjoint(&root)) * scale;
            assert_eq!(check_cholesky(&mut source, &hermitian::<A>(&a), (n, rank, condition, scale)), rank);
        }
    }
    let kernel = rounded::<A>(&gaussian_kernel([200, 200], 0.1, 0.0));
    assert!(check_cholesky(&mut source, &kernel, "a kernel") < 40);
    let kernel = narrow::<A>(&kernel);
    let [coarse, counted] = [kernel.pivoted_cholesky_factor(Some(1e-3)), kernel.truncated_cholesky_factor(7)];
    let [coarse, counted] = [coarse, counted].map(|f| widen(&f.unwrap().l().unwrap()));
    let rests = |l: &Dense| {
        worst(l.rows().into_iter().map(|row| (1.0 - row.fold(0.0, |sum, z| sum + z.norm_sqr())).abs()))
    };
    assert!(rests(&coarse) <= 1e-3 && rests(&columns(&coarse, 0..coarse.ncols() - 1)) > 1e-3);
    assert_entries::<A>(
        &Dense::from_diag(&counted.diag()),
        &Dense::from_diag(&coarse.diag().slice(s![..7])),
        &Dense::eye(7),
        7,
    );

    let a = source.positive_definite(40);
    let (l, order) = narrow::<A>(&a).pivoted_cholesky_factor(None).unwrap().into_parts().unwrap();
    let (f, plain) =
        (PivotedCholeskyFactor::from_parts(l, &order).unwrap(), narrow::<A>(&a).cholesky_factor().unwrap());
    assert!((f.ln_det().unwrap() - plain.ln_det().unwrap()).abs() < 1e3 * A::ROUNDOFF);
    assert_estimates::<A>(
        f.rcond().unwrap(),
        &a,
        &widen(&plain.solve(&narrow::<A>(&Dense::eye(40))).unwrap()),
    );
}
for_every_scalar!(indefinite_matrices, rank_revealing_qr, semidefinite_matrices);

#[test]
fn known_answers() {
    let f = array![[0.0, 2.0, 1.0], [2.0, 0.0, 3.0], [1.0, 3.0, 0.0]].ldl_factor().unwrap();
    approx::assert_abs_diff_eq!(
        f.solve(&array![7.0, 11.0, 7.0]).unwrap(),
        array![1.0, 2.0, 3.0],
        epsilon = 1e-14
    );
    approx::assert_abs_diff_eq!(f.det().unwrap(), 12.0, epsilon = 1e-13);
    assert_eq!(f.inertia().unwrap().negative, 2);
    let dependent = array![[1.0, 4.0, 7.0], [2.0, 5.0, 8.0], [3.0, 6.0, 9.0], [1.0, 1.0, 1.0]];
    assert_eq!(dependent.pivoted_qr_factor().unwrap().rank(None).unwrap(), 2);
    let g = real(&[[1.0, 1.0], [0.0, 2.0], [3.0, 0.0], [1.0, 0.0]]);
    assert_eq!(check_cholesky(&mut Source::<f64>::new(334), &g.dot(&g.t()), "G Gᵀ"), 2);
    approx::assert_abs_diff_eq!(
        f.inverse().unwrap().dot(&array![7.0, 11.0, 7.0]),
        array![1.0, 2.0, 3.0],
        epsilon = 1e-14
    );
    assert_eq!(
        (f.ln_det_array().unwrap().1[()], f.rcond_array().unwrap()[()]),
        (f.ln_det().unwrap().1, f.rcond().unwrap())
    );
    let dets = array![[[4.0, 2.0], [2.0, 10.0]], [[1.0, 1.0], [1.0, 1.0]]]
        .pivoted_cholesky_factor(None)
        .unwrap()
        .det()
        .unwrap();
    approx::assert_abs_diff_eq!(dets, array![36.0, 0.0], epsilon = 1e-13);
}

#[test]
fn an_indefinite_remainder_with_no_diagonal_is_refused() {
    for n in [3, 500] {
        let mut a = Array2::from_elem((n, n), 1.0_f32);
        a[(n - 1, n - 2)] = 0.0;
        assert!(matches!(a.pivoted_cholesky_factor(None), Err(Error::NotPositiveDefinite { index: 1, .. })));
        a[(n - 1, n - 2)] = f32::NAN;
        assert!(matches!(a.pivoted_cholesky_factor(None), Err(Error::NotFinite { .. })));
    }
    assert!(matches!(
        array![[0.0, 1.0], [1.0, 0.0]].pivoted_cholesky_factor(None),
        Err(Error::NotPositiveDefinite { .. })
    ));
}

/// The matrix takes 31 MiB, so there is no room for a copy.
#[test]
fn a_low_rank_takes_little_memory() {
    within(36 * MIB, || {
        let f = resident(Array2::from_elem((2000, 2000), 4.0)).pivoted_cholesky_factor(None).unwrap();
        assert_eq!(f.l().unwrap().to_host().unwrap(), Array2::from_elem((2000, 1), 2.0));
    });
}

#[test]
fn members_of_a_batch_fail_alone() {
    let mut source = Source::<f64>::new(335);
    for (count, n) in [(300, 4), (5, 20), (4, 100)] {
        let root = source.uniform([n, 3]);
        let members = [
            source.positive_definite(n),
            root.dot(&root.t()),
            source.hermitian(n),
            Dense::from_elem((n, n), NAN),
        ];
        let a =
            Array3::from_shape_fn((count, n, n), |(k, i, j)| members[if k < 4 { k } else { 0 }][(i, j)].re);
        let (ldl, qr) =
            (a.ldl_factor().unwrap().to_device(&device()).unwrap(), a.pivoted_qr_factor().unwrap());
        let cholesky = a.pivoted_cholesky_factor(None).unwrap();
        let failed =
            |list: &[ndarray_accel::Failure]| Vec::from_iter(list.iter().map(|failure| failure.matrix));
        assert!(failed(ldl.failures().unwrap()).ends_with(&[3]));
        assert_eq!(
            (failed(qr.failures().unwrap()), failed(cholesky.failures().unwrap())),
            (vec![3], vec![2, 3])
        );
        assert_eq!(qr.rank(None).unwrap().slice(s![..3]), array![n, 3, n]);
        assert_eq!(cholesky.rank().unwrap().slice(s![..4]), array![n, 3, 0, 0]);
        assert_eq!(ldl.inertia().unwrap()[0].positive, n);
        let b = source.uniform([n, 2]);
        let sides = narrow::<f64>(&b).insert_axis(Axis(0));
        for x in [ldl.solve(&sides).unwrap().to_host(), qr.solve(&sides), cholesky.solve(&sides)]
            .map(Result::unwrap)
        {
            assert_solves::<f64>(
                &members[0],
                &widen(&x.index_axis(Axis(0), if count > 4 { count - 1 } else { 0 })),
                &b,
            );
            assert!(x.index_axis(Axis(0), 3).iter().any(|entry| !entry.is_finite()));
        }
    }
    let none = Array3::<f64>::zeros((0, 3, 3));
    assert_eq!(none.ldl_factor().unwrap().inertia().unwrap().len(), 0);
    assert_eq!(none.pivoted_qr_factor().unwrap().r().unwrap().dim(), (0, 3, 3));
    assert_eq!(none.pivoted_cholesky_factor(None).unwrap().rank().unwrap().len(), 0);
}

#[test]
fn bad_input_is_refused() {
    let (wide, eye, order) = (Array2::<f64>::ones((2, 3)), Array2::<f64>::eye(2), array![0_usize, 1]);
    let (infinite, zeros) = (array![[1.0, 0.0], [f64::INFINITY, 1.0]], array![0.0, 0.0]);
    for error in [
        wide.ldl_factor().err(),
        wide.pivoted_cholesky_factor(None).err(),
        wide.pivoted_qr_factor().unwrap().solve(&zeros).err(),
        LdlFactor::from_parts(eye.clone(), &array![0.0], &order).err(),
        PivotedCholeskyFactor::from_parts(wide.clone(), &order).err(),
        PivotedQrFactor::from_parts(wide, &zeros, &order).err(),
    ] {
        assert!(matches!(error, Some(Error::Shape { .. })), "{error:?}");
    }
    for error in [
        infinite.ldl_factor().err(),
        infinite.pivoted_qr_factor().err(),
        infinite.pivoted_cholesky_factor(None).err(),
        LdlFactor::from_parts(infinite.clone(), &zeros, &order).err(),
        PivotedCholeskyFactor::from_parts(infinite, &order).err(),
    ] {
        assert!(matches!(error, Some(Error::NotFinite { .. })), "{error:?}");
    }
    for error in [
        eye.pivoted_cholesky_factor(Some(f64::NAN)).err(),
        eye.pivoted_qr_factor().unwrap().rank(Some(1.0)).err(),
        LdlFactor::from_parts(eye.clone(), &zeros, &array![1, 1]).err(),
        LdlFactor::from_parts(eye.clone(), &array![1.0, 0.0], &order).err(),
        LdlFactor::from_parts(eye.clone(), &array![0.0, 2.0], &order).err(),
        PivotedQrFactor::from_parts(eye.clone(), &zeros, &array![0, 2]).err(),
        PivotedCholeskyFactor::from_parts(-&eye, &order).err(),
    ] {
        assert!(matches!(error, Some(Error::InvalidArgument { .. })), "{error:?}");
    }
    let indefinite = array![[1.0, 2.0], [2.0, 1.0]].pivoted_cholesky_factor(None);
    assert!(matches!(indefinite, Err(Error::NotPositiveDefinite { .. })));
}

pub fn each_kernel_once() {
    let mut source = Source::<f64>::new(336);
    for n in [9, 70, 300] {
        let (a, root) = (source.hermitian(n), source.uniform([n, n / 3]));
        check_ldl(&mut source, &a, n);
        assert_eq!(check_cholesky(&mut source, &root.dot(&root.t()), n), n / 3);
        check_qr(&mut source, &root, n);
    }
}
