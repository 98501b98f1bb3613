//! Batches: every member is right, whatever its neighbours are.

use ndarray::Ix3;

use crate::factors::assert_least_squares;
use crate::lu::permuted;
use crate::support::*;

fn batch<S: Site, A: Scalar>(source: &mut Source<A>, members: &[Dense]) -> Placed<S, A, Ix3> {
    let views = Vec::from_iter(members.iter().map(|member| member.view()));
    place(&ndarray::stack(Axis(0), &views).unwrap().mapv(A::narrow), source.pick(&LAYOUTS))
}

fn members<A: Scalar>(batch: Result<impl Operand<Elem = A, Dim = Ix3>, Error>) -> Vec<Dense> {
    Vec::from_iter(batch.unwrap().to_host().unwrap().outer_iter().map(|member| member.mapv(A::widen)))
}

fn factors_and_solves<S: Site, A: Scalar>() {
    let mut source = Source::<A>::new(100);
    for n in [1, 2, 7, 16, 31, 33, 64, 85, 100, 128, 150] {
        let (general, definite) =
            ([(); 3].map(|()| source.uniform([n, n])), [(); 3].map(|()| source.positive_definite(n)));
        let (tall, b) =
            ([(); 3].map(|()| source.uniform([n + 9, n])), [(); 3].map(|()| source.uniform([n, 2])));
        let c = [(); 3].map(|()| source.uniform([n + 9, 2]));
        let [mut x, y, z, u, v] =
            [&general, &definite, &tall, &b, &c].map(|members| batch::<S, A>(&mut source, members));
        let (y, z, u, v) = (y.view(), z.view(), u.view(), v.view());
        let (lu, cholesky, qr) =
            (x.view_mut().into_lu_factor().unwrap(), y.cholesky_factor().unwrap(), z.qr_factor().unwrap());
        let [by_lu, by_adjoint, by_cholesky, by_qr] = [
            members(lu.solve(&u)),
            members(lu.solve_adjoint(&u)),
            members(cholesky.solve(&u)),
            members(qr.solve(&v)),
        ];
        let (q, r, inverse, rcond) =
            (members(qr.thin_q()), members(qr.r()), members(cholesky.inverse()), cholesky.rcond().unwrap());
        for i in 0..3 {
            assert_solves::<A>(&general[i], &by_lu[i], &b[i]);
            assert_solves::<A>(&adjoint(&general[i]), &by_adjoint[i], &b[i]);
            assert_solves::<A>(&definite[i], &by_cholesky[i], &b[i]);
            assert_least_squares::<A>(&tall[i], &by_qr[i], &c[i]);
            assert_ratio::<A>(&q[i].dot(&r[i]), &tall[i], n + 9, norm(&tall[i]), n);
            let condition = norm(&definite[i]) * norm(&inverse[i]);
            assert_ratio::<A>(&definite[i].dot(&inverse[i]), &Dense::eye(n), n, condition, n);
            assert!((0.99..10.0).contains(&(rcond[i] * condition)));
        }
    }
}

/// On a GPU one block streams each: through its shared memory, and the second where it lies.
fn tall_members<S: Site, A: Scalar>() {
    let mut source = Source::<A>::new(105);
    for [m, n] in [[600, 7], [14_000, 4]] {
        let all = [(); 2].map(|()| source.uniform([m, n]));
        let x = batch::<S, A>(&mut source, &all);
        let (lu, qr) = (x.view().lu_factor().unwrap(), x.view().qr_factor().unwrap());
        let [l, u, q, r] = [members(lu.l()), members(lu.u()), members(qr.thin_q()), members(qr.r())];
        for (i, a) in all.iter().enumerate() {
            let pivots = source.place::<S>(a).view_mut().getrf().unwrap();
            assert_ratio::<A>(&l[i].dot(&u[i]), &permuted(a, pivots.indices()), n, norm(a), (m, i));
            assert_ratio::<A>(&q[i].dot(&r[i]), a, n, norm(a), (m, i));
            assert_ratio::<A>(&adjoint(&q[i]).dot(&q[i]), &Dense::eye(n), 4 * n, 1.0, (m, i));
        }
    }
}

/// On a GPU these share a warp, in which each must go its own way.
fn unlike_neighbours<S: Site, A: Scalar>() {
    let mut source = Source::<A>::new(104);
    for n in [3, 8, 13] {
        let mut all = Vec::from_iter(source.general_types([n, n]));
        all.extend([Dense::zeros((n, n)), Dense::eye(n), source.uniform([n, n])]);
        let x = batch::<S, A>(&mut source, &all);
        let (lu, qr) = (x.view().lu_factor().unwrap(), x.view().qr_factor().unwrap());
        let [l, u, q, r] = [members(lu.l()), members(lu.u()), members(qr.thin_q()), members(qr.r())];
        for (i, a) in all.iter().enumerate() {
            let lone = source.place::<S>(a);
            let alone = lone.view().lu_factor().unwrap();
            assert_eq!([&l[i], &u[i]], [&widen(&alone.l().unwrap()), &widen(&alone.u().unwrap())]);
            assert_ratio::<A>(&q[i].dot(&r[i]), &rounded::<A>(a), n, norm(a), (n, i));
        }
    }
}

fn one_bad_matrix<S: Site, A: Scalar>() {
    let mut source = Source::<A>::new(101);
    let (mut a, b) =
        ([(); 4].map(|()| source.positive_definite(40)), [(); 4].map(|()| source.uniform([40, 1])));
    a[2] = masked(&a[2], ZERO, |(i, j)| i != 35 && j != 35);
    let (x, y) = (batch::<S, A>(&mut source, &a), batch::<S, A>(&mut source, &b));
    let (x, y) = (x.view(), y.view());
    let (cholesky, lu, qr) = (x.cholesky_factor().unwrap(), x.lu_factor().unwrap(), x.qr_factor().unwrap());
    for (failures, solutions) in [
        (cholesky.failures().unwrap(), members(cholesky.solve(&y))),
        (lu.failures().unwrap(), members(lu.solve(&y))),
        (qr.failures().unwrap(), members(qr.solve(&y))),
    ] {
        let [failure] = failures else { panic!("{failures:?}") };
        assert!(
            failure.matrix == 2
                && matches!(
                    failure.error,
                    Error::Singular { index: 35, .. } | Error::NotPositiveDefinite { index: 35, .. }
                )
        );
        assert!(!norm(&solutions[2]).is_finite());
        [0, 1, 3].into_iter().for_each(|i| assert_solves::<A>(&a[i], &solutions[i], &b[i]));
    }

    (a[0][(3, 3)], a[2][(35, 35)]) = (NAN, (-0.05).into());
    let x = batch::<S, A>(&mut source, &a);
    let x = x.view();
    let f = x.cholesky_factor_with_jitter(1.0 / 1024.0, 4).unwrap();
    assert_eq!(f.jitter(), array![1000.0, 0.0, 0.0, 100.0].select(Axis(0), &[0, 1, 3, 2]) / 1024.0);
    assert!(f.failures().unwrap().len() == 1 && f.failures().unwrap()[0].matrix == 0);
    assert_solves::<A>(&(&a[2] + Dense::eye(40) * f.jitter()[2]), &members(f.solve(&y))[2], &b[2]);
    assert!(matches!(x.cholesky_factor_with_jitter(0.0, 1), Err(Error::InvalidArgument { .. })));
}

for_every_site_and_scalar!(factors_and_solves, tall_members, unlike_neighbours, one_bad_matrix);

#[test]
fn more_matrices_than_a_grid_axis_holds() {
    let (a, b) = (array![[2.0, 0.0], [0.0, 2.0]], array![2.0, 4.0]);
    let (a, b) = (a.broadcast((70_000, 2, 2)).unwrap(), b.broadcast((70_000, 2)).unwrap());
    let product = a.matmul(&array![0.5, 1.0]);
    for x in [
        a.lu_factor().unwrap().solve(&b),
        a.cholesky_factor().unwrap().solve(&b),
        a.qr_factor().unwrap().solve(&b),
        product,
    ] {
        approx::assert_abs_diff_eq!(x.unwrap(), &b / 2.0, epsilon = 1e-15);
    }
}

#[test]
fn batch_axes_broadcast_and_may_be_empty() {
    let a = Array::from_shape_fn(
        (2, 1, 3, 3),
        |(batch, _, i, j)| if i == j { 2.0 + 2.0 * batch as f64 } else { 0.0 },
    );
    let (f, b) = (a.lu_factor().unwrap(), Array3::<f64>::ones((2, 5, 3)));
    assert_eq!(f.solve(&b).unwrap(), &b * &array![[[0.5]], [[0.25]]]);
    approx::assert_abs_diff_eq!(
        f.ln_det().unwrap().mapv(|(sign, log)| sign * log.exp()),
        array![[8.0], [64.0]],
        epsilon = 1e-12
    );
    assert_eq!(Array2::eye(5).cholesky_factor().unwrap().solve(&b).unwrap(), b);

    let none = Array3::<f64>::zeros((0, 3, 3)).cholesky_factor().unwrap();
    assert_eq!(
        (none.solve(&Array2::zeros((0, 3))).unwrap().dim(), none.ln_det().unwrap().len()),
        ((0, 3), 0)
    );
}
