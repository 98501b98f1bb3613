//! Factors to and from plain arrays, and from one device to another.

use crate::factors::{assert_least_squares, check_orthogonal};
use crate::support::*;

fn round_trips<S: Site, A: Scalar>() {
    let mut source = Source::<A>::new(110);
    each!(m in [0, 1, 5, 150], {
        let (a, b) = (source.positive_definite(m), source.uniform([m, 2]));
        let l = narrow::<A>(&a).into_cholesky_factor().unwrap().into_l().unwrap();
        assert_ratio::<A>(&widen(&l).dot(&adjoint(&widen(&l))), &a, m, norm(&a), m);
        let placed = source.place::<S>(&keep(&widen(&l), Triangle::Lower, NAN));
        let f = CholeskyFactor::from_l(placed.view()).unwrap();
        assert_eq!(f.l().unwrap().to_host().unwrap(), l);
        assert_solves::<A>(&a, &widen(&f.solve(&narrow::<A>(&b)).unwrap()), &b);

        let a = source.uniform([m, m]);
        let (lu, pivots) = narrow::<A>(&a).to_device(&device()).unwrap().lu_factor().unwrap().into_parts().unwrap();
        let placed = source.place::<S>(&widen(&lu));
        let f = LuFactor::from_parts(placed.view(), &pivots).unwrap();
        assert_solves::<A>(&a, &widen(&f.solve(&narrow::<A>(&b)).unwrap()), &b);
    });
    each!([m, n] in [[0, 3], [1, 1], [7, 4], [4, 7], [170, 140]], {
        let a = source.uniform([m, n]);
        let (qr, tau) = narrow::<A>(&a).qr_factor().unwrap().into_parts().unwrap();
        let placed = source.place::<S>(&widen(&qr));
        check_orthogonal!(source, a, QrFactor::from_parts(placed.view(), &tau).unwrap(), Op::NoTrans, r, solve, solve_adjoint);

        let (lq, tau) = narrow::<A>(&adjoint(&a)).into_lq_factor().unwrap().into_parts().unwrap();
        let placed = source.place::<S>(&widen(&lq));
        check_orthogonal!(source, a, LqFactor::from_parts(placed.view(), &tau).unwrap(), Op::ConjTrans, l, solve_adjoint, solve);
    });
}

for_every_site_and_scalar!(round_trips);

#[test]
fn a_batch_comes_back_with_its_failures() {
    let a = array![[[4.0, 2.0], [2.0, 10.0]], [[1.0, 2.0], [2.0, 1.0]], [[0.0, 0.0], [0.0, 0.0]]];
    let (a, b) = (a.to_device(&device()).unwrap(), array![[6.0, 12.0], [3.0, 3.0], [1.0, 1.0]]);
    let failed =
        |failures: &[ndarray_accel::Failure]| Vec::from_iter(failures.iter().map(|failure| failure.matrix));

    let f = CholeskyFactor::from_l(a.cholesky_factor().unwrap().into_l().unwrap()).unwrap();
    assert_eq!(
        (failed(f.failures().unwrap()), f.solve(&b).unwrap().row(0).to_vec()),
        (vec![1, 2], vec![1.0, 1.0])
    );
    let (lu, pivots) = a.lu_factor().unwrap().into_parts().unwrap();
    assert_eq!(pivots.to_host().unwrap(), array![[0, 1], [1, 1], [0, 1]]);
    let f = LuFactor::from_parts(lu, &pivots).unwrap();
    assert_eq!(
        (failed(f.failures().unwrap()), f.solve(&b).unwrap().row(1).to_vec()),
        (vec![2], vec![1.0, 1.0])
    );
    let (qr, tau) = a.qr_factor().unwrap().into_parts().unwrap();
    let x = QrFactor::from_parts(qr, &tau).unwrap().solve(&b).unwrap();
    approx::assert_abs_diff_eq!(x.slice(s![..2, ..]), Array2::ones((2, 2)), epsilon = 1e-14);
}

#[test]
fn parts_are_not_copied() {
    let a = array![[4.0, 2.0], [2.0, 10.0]].to_device(&device()).unwrap();
    let address = a.as_ptr();
    let l = CholeskyFactor::from_l(a.into_cholesky_factor().unwrap().into_l().unwrap())
        .unwrap()
        .into_l()
        .unwrap();
    assert_eq!((l.as_ptr(), l.to_host().unwrap()), (address, array![[2.0, 0.0], [1.0, 3.0]]));
}

#[test]
fn bad_parts_are_refused() {
    let (lu, qr) = (array![[2.0, 4.0], [0.5, -1.0]], array![[-5.0, 1.0], [0.5, 2.0]]);
    assert!(QrFactor::from_parts(qr.view(), &array![1.6, 0.0]).is_ok());
    for refused in [
        CholeskyFactor::from_l(Array2::<f64>::ones((2, 3))).map(drop),
        CholeskyFactor::from_l(ArrayD::<f64>::ones(vec![2])).map(drop),
        LuFactor::from_parts(ArrayD::<f64>::ones(vec![2]), &array![0]).map(drop),
        LuFactor::from_parts(lu.view(), &array![1]).map(drop),
        QrFactor::from_parts(qr.view(), &array![[1.6, 0.0]]).map(drop),
    ] {
        assert!(matches!(refused, Err(Error::Shape { .. })), "{refused:?}");
    }
    for refused in [
        CholeskyFactor::from_l(array![[1.0, 0.0], [1.0, 0.0]]).map(drop),
        CholeskyFactor::from_l(array![[[1.0]], [[-1.0]]]).map(drop),
        CholeskyFactor::from_l(array![[c64(1.0, 0.5)]]).map(drop),
        // These are LAPACK's own, which count from one.
        LuFactor::from_parts(lu.view(), &array![2, 2]).map(drop),
        LuFactor::from_parts(lu.view(), &array![1, 0]).map(drop),
        LuFactor::from_parts(lu.view(), &array![usize::MAX, 1]).map(drop),
        QrFactor::from_parts(qr.t(), &array![1.6, 0.0]).map(drop),
        LqFactor::from_parts(qr.view(), &array![1.6, 0.0]).map(drop),
        qr.tree_qr_factor(1).unwrap().into_parts().map(drop),
    ] {
        assert!(matches!(refused, Err(Error::InvalidArgument { .. })), "{refused:?}");
    }
    for refused in [
        CholeskyFactor::from_l(array![[1.0, 0.0], [f64::NAN, 1.0]]).map(drop),
        CholeskyFactor::from_l(array![[[1.0, 0.0], [f64::NAN, 1.0]]]).map(drop),
        CholeskyFactor::from_l(array![[[f64::INFINITY, 0.0], [1.0, 1.0]]]).map(drop),
        LuFactor::from_parts(array![[1.0, f64::INFINITY], [0.0, 1.0]], &array![0, 1]).map(drop),
        QrFactor::from_parts(qr.view(), &array![1.6, f64::NAN]).map(drop),
    ] {
        assert!(matches!(refused, Err(Error::NotFinite { .. })), "{refused:?}");
    }
}

#[test]
fn factors_move_between_devices() {
    let mut source = Source::<Complex64>::new(111);
    let (a, b) = (source.positive_definite(200), source.uniform([200, 2]));
    for (from, to) in [(device(), Device::cpu()), (Device::cpu(), device())] {
        let given = a.to_device(&from).unwrap();
        macro_rules! moved {
            ($factor:expr) => {{
                let moved = $factor.unwrap().to_device(&to).unwrap();
                assert_eq!(moved.device(), to);
                moved
            }};
        }
        for x in [
            moved!(given.cholesky_factor()).solve(&b),
            moved!(given.lu_factor()).solve(&b),
            moved!(given.qr_factor()).solve(&b),
            moved!(given.lq_factor()).solve(&b),
            moved!(given.tree_qr_factor(64)).solve(&b),
            moved!(given.incremental_lu_factor(64)).solve(&b),
        ] {
            assert_solves::<Complex64>(&a, &x.unwrap(), &b);
        }
        let eigh = moved!(given.eigh_factor());
        for whole in [
            eigh.recompose(&eigh.values().unwrap()),
            moved!(given.svd_factor()).low_rank(200),
            moved!(given.polar_factor()).hermitian(),
        ] {
            let whole = whole.unwrap();
            assert_eq!(whole.device(), to);
            assert_ratio::<Complex64>(&widen(&whole), &a, 200, norm(&a), "moved");
        }
    }
}
