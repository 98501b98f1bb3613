//! The algorithms that run as tasks on tiles.

use crate::factors::{assert_least_squares, check_orthogonal};
use crate::support::*;

/// Orders at which the CPU, and a GPU, use tasks.
const ORDERS: [usize; 2] = [401, 2100];

fn large_factorizations<S: Site, A: Scalar>() {
    let mut source = Source::<A>::new(120);
    for n in ORDERS.into_iter().filter(|&n| n < 1000 || device().is_gpu()) {
        let (definite, probe) = (source.positive_definite(n), source.uniform([n, 2]));
        let mut x = source.place::<S>(&stored_hermitian(&definite, Triangle::Lower));
        let f = x.view_mut().into_cholesky_factor().unwrap();
        assert_solves::<A>(&definite, &widen(&f.solve(&narrow::<A>(&probe)).unwrap()), &probe);
        assert_ratio::<A>(
            &widen(&f.inverse().unwrap()).dot(&definite.dot(&probe)),
            &probe,
            n,
            norm(&probe),
            n,
        );

        let bad = n * 2 / 3;
        let refused = source
            .place::<S>(&masked(&definite, -ONE, |at| at != (bad, bad)))
            .view_mut()
            .potrf(Triangle::Upper);
        assert!(matches!(refused, Err(Error::NotPositiveDefinite { index, .. }) if index == bad));

        // A square matrix may be transposed in place.
        let shapes = [[n + 70, n], [n, n + 300], [n, n], [n, n]];
        let layouts =
            [source.pick(&LAYOUTS), source.pick(&LAYOUTS), Layout::RowMajorTile, Layout::ColumnMajor];
        for (shape, layout) in shapes.into_iter().zip(layouts) {
            let (a, probe, ib) =
                (source.uniform(shape), source.uniform([shape[1], 2]), source.pick(&[7, 32, 300]));
            let placed = || place::<S, _, _>(&narrow::<A>(&a), layout);
            let (image, scale, mut x) = (a.dot(&probe), norm(&a) * norm(&probe), placed());
            let f = x.view_mut().into_lu_factor().unwrap();
            let got = widen(&f.l().unwrap()).dot(&widen(&f.u().unwrap()).dot(&probe));
            assert_ratio::<A>(
                &got,
                &crate::lu::permuted(&image, f.pivots().unwrap().indices()),
                n,
                scale,
                shape,
            );

            let mut x = placed();
            let t = narrow::<A>(&widen(&x.view_mut().geqrt(ib).unwrap()));
            let mut got = narrow::<A>(&keep(&widen(&x.read()), Triangle::Upper, ZERO).dot(&probe));
            got.unmqrt(Side::Left, Op::NoTrans, &x.view(), &t).unwrap();
            assert_ratio::<A>(&widen(&got), &image, n, norm(&image), (shape, ib));
        }
    }
}

#[test]
#[ignore = "needs a GPU"]
fn a_large_column_major_lu_is_stored_as_it_came() {
    const ORDER: usize = 10_001;
    let mut rng = fastrand::Rng::with_seed(127);
    let a = Array2::from_shape_simple_fn((ORDER, ORDER).f(), || rng.f64() - 0.5);
    let b = Array1::from_shape_simple_fn(ORDER, || rng.f64());
    let x = a.to_device(&Device::cuda(0).unwrap()).unwrap().into_lu_factor().unwrap().solve(&b).unwrap();
    let size = |v: ndarray::ArrayView1<f64>| v.fold(0.0, |sum, entry| sum + entry.abs());
    let scale = a.columns().into_iter().map(size).fold(0.0, f64::max) * size(x.view());
    assert!(size((a.dot(&x) - b).view()) < 30.0 * f64::EPSILON * scale);
}

fn tree_qr<S: Site, A: Scalar>() {
    let mut source = Source::<A>::new(121);
    for (shape, tile) in [
        ([0, 0], 2),
        ([9, 4], 1),
        ([50, 10], 3),
        ([41, 41], 4),
        ([20, 50], 3),
        ([261, 40], 16),
        ([30, 7], 99),
    ] {
        let a = source.uniform(shape);
        let x = source.place::<S>(&a);
        let x = x.view();
        check_orthogonal!(source, a, x.tree_qr_factor(tile).unwrap(), Op::NoTrans, r, solve, solve_adjoint);
    }
}

fn incremental_lu<S: Site, A: Scalar>() {
    let mut source = Source::<A>::new(122);
    for (n, tile) in [(0, 1), (3, 1), (10, 3), (50, 20), (150, 40), (20, 99)] {
        // The first tile alone is singular, so the tiles below it must supply the pivots.
        let (a, b) = (
            masked(&source.uniform([n, n]), ZERO, |(i, j)| j > 0 || i >= tile.min(n - 1)),
            source.uniform([n, 2]),
        );
        let x = source
            .place::<S>(&a)
            .view()
            .incremental_lu_factor(tile)
            .unwrap()
            .solve(&narrow::<A>(&b))
            .unwrap();
        assert_solves::<A>(&a, &widen(&x), &b);
    }
    let singular = narrow::<A>(&masked(&source.uniform([9, 9]), ZERO, |(_, j)| j != 5));
    assert!(matches!(
        singular.incremental_lu_factor(2).unwrap().solve(&singular),
        Err(Error::Singular { index: 5, .. })
    ));
}

fn band_reduction<S: Site, A: Scalar>() {
    let mut source = Source::<A>::new(123);
    for (n, bandwidth) in [(0, 1), (1, 1), (10, 1), (10, 3), (10, 9), (10, 30), (50, 20), (150, 40)] {
        let a = source.hermitian(n);
        let x = source.place::<S>(&stored_hermitian(&a, Triangle::Lower));
        let x = x.view();
        let reduction = x.reduce_to_band(bandwidth).unwrap();
        let (band, mut q) = (widen(&reduction.band().unwrap()), narrow::<A>(&Dense::eye(n)));
        assert_eq!(band, masked(&adjoint(&band), ZERO, |(i, j)| i.abs_diff(j) <= bandwidth));
        reduction.apply_q(Side::Left, Op::NoTrans, &mut q).unwrap();
        // A unitary similarity keeps the eigenvalues.
        let q = widen(&q);
        assert_ratio::<A>(&adjoint(&q).dot(&q), &Dense::eye(n), n, 1.0, (n, bandwidth));
        assert_ratio::<A>(&q.dot(&band).dot(&adjoint(&q)), &a, n, norm(&a), (n, bandwidth));
    }
}

for_every_site_and_scalar!(large_factorizations, tree_qr, incremental_lu, band_reduction);

#[test]
fn results_do_not_depend_on_the_schedule() {
    let n = ORDERS[usize::from(device().is_gpu())];
    let a = narrow::<f64>(&Source::<f64>::new(124).positive_definite(n));
    let (b, on) = (&a - Array2::from_diag(&a.diag()), device());
    let factors = |threads: usize| {
        rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap().install(|| {
            on.install(|| {
                [a.cholesky_factor().unwrap().l(), b.lu_factor().unwrap().u(), b.qr_factor().unwrap().r()]
                    .map(Result::unwrap)
            })
        })
    };
    let first = factors(5);
    for threads in [5, 7, 16] {
        assert!(factors(threads).iter().zip(&first).all(|(a, b)| same_bits(a, b)));
    }
}

#[test]
fn bad_tiles_are_refused() {
    let a = Array2::<f32>::zeros((400, 400));
    for refused in
        [a.tree_qr_factor(0).map(drop), a.incremental_lu_factor(0).map(drop), a.reduce_to_band(0).map(drop)]
    {
        assert!(matches!(refused, Err(Error::InvalidArgument { .. })));
    }
    assert!(matches!(a.incremental_lu_factor(1), Err(Error::TooLarge { .. })));
    assert!(matches!(a.slice(s![.., 1..]).reduce_to_band(8), Err(Error::Shape { .. })));
}

#[test]
#[ignore = "needs a GPU with 3 GB"]
fn a_large_matrix_of_repeated_rows_is_singular() {
    const N: usize = 16_384;
    let (rows, gpu) = (narrow::<f64>(&Source::<f64>::new(125).uniform([256, N])), Device::cuda(0).unwrap());
    let mut a = DeviceArray::zeros((N, N).f(), &gpu).unwrap();
    (0..N).step_by(256).for_each(|top| a.slice_mut(s![top..top + 256, ..]).unwrap().assign(&rows).unwrap());
    let f = a.into_lu_factor().unwrap();
    assert!(matches!(f.failures().unwrap()[0].error, Error::Singular { index, .. } if index >= 256));
}

#[test]
#[ignore = "needs a GPU with 12 GB"]
fn the_largest_tiles() {
    const N: usize = 20_001;
    let (mut source, gpu) = (Source::<f64>::new(127), Device::cuda(0).unwrap());
    let (factor, x) = (narrow::<f64>(&source.uniform([N, 16])), narrow::<f64>(&source.uniform([N, 1])));
    let mut a = factor.to_device(&gpu).unwrap().matmul(&factor.t()).unwrap();
    a.add_diag_scalar(100.0).unwrap();
    // The condition number is about 70.
    let b = factor.dot(&factor.t().dot(&x)) + 100.0 * &x;
    let (by_lu, by_qr) = (a.lu_factor().unwrap().solve(&b), a.qr_factor().unwrap().solve(&b));
    for solution in [by_lu, by_qr, a.into_cholesky_factor().unwrap().solve(&b)] {
        assert_ratio::<f64>(&widen(&solution.unwrap()), &widen(&x), 70, norm(&widen(&x)), N);
    }
}

/// One short pass through each path of our kernels, for a quick run under the sanitizers.
#[test]
fn each_kernel_once() {
    crate::expressions::each_kernel_once();
    crate::eigh::each_kernel_once();
    crate::schur::each_kernel_once();
    crate::matrix_equations::each_kernel_once();
    crate::pivoted::each_kernel_once();
    crate::updates::each_kernel_once();
    crate::band_solvers::each_kernel_once();
    crate::sorting::each_kernel_once();
    crate::indexing::each_kernel_once();
    crate::svd::each_kernel_once();
    crate::small_values::each_kernel_once();
    let mut source = Source::<f64>::new(126);
    for (n, layout) in [
        (6, Layout::ColumnMajor),
        (13, Layout::RowMajor),
        (30, Layout::ColumnMajor),
        (60, Layout::RowMajorTile),
        (90, Layout::ColumnMajor),
        (150, Layout::RowMajor),
    ] {
        let (a, tall, b) =
            (source.positive_definite(n), source.uniform([600, n.min(34)]), source.uniform([600, 2]));
        let [x, y] = [&a, &tall].map(|a| place::<Resident, _, _>(&narrow::<f64>(a), layout));
        let (x, y, sides) = (x.view(), y.view(), narrow::<f64>(&a));
        for solution in [
            x.cholesky_factor().unwrap().solve(&sides),
            x.lu_factor().unwrap().solve(&sides),
            x.qr_factor().unwrap().solve(&sides),
            x.incremental_lu_factor(100).unwrap().solve(&sides),
        ] {
            assert_solves::<f64>(&a, &widen(&solution.unwrap()), &a);
        }
        assert_least_squares::<f64>(&tall, &widen(&y.lstsq(&narrow::<f64>(&b)).unwrap()), &b);
        assert!(y.lu_factor().unwrap().failures().unwrap().is_empty());
        let many = y.slice(s![.., ..5]).unwrap().broadcast((2, 600, 5)).unwrap().qr_factor().unwrap();
        assert!(many.failures().unwrap().is_empty());
    }
    for (n, cols) in [(3, 1), (12, 2), (20, 1), (20, 2), (70, 1), (70, 2)] {
        let (a, b) = (source.positive_definite(n), source.uniform([n, cols]));
        let [x, y] =
            [&a, &b].map(|one| narrow::<f64>(one).insert_axis(Axis(0)).to_device(&device()).unwrap());
        let x = x.broadcast((if n < 64 { 257 } else { 2 }, n, n)).unwrap();
        for solutions in [x.lu_factor().unwrap().solve(&y), x.cholesky_factor().unwrap().solve(&y)] {
            assert_solves::<f64>(&a, &widen(&solutions.unwrap().index_axis(Axis(0), 1).unwrap()), &b);
        }
    }
    // A long sum that takes two rounds of adding up, and a panel that one block streams.
    let ones = Array3::<f64>::ones((2, 17_000, 2));
    assert!(ones.view().permuted_axes([0, 2, 1]).matmul(&ones).unwrap().iter().all(|&sum| sum == 17_000.0));
    approx::assert_abs_diff_eq!(
        ones.qr_factor().unwrap().r().unwrap()[(1, 0, 1)],
        -(17_000_f64.sqrt()),
        epsilon = 1e-12
    );
    let (a, b) = (source.positive_definite(530), source.uniform([530, 1]));
    let general = source.uniform([530, 530]);
    let x = narrow::<f64>(&general).lu_factor().unwrap().solve_adjoint(&narrow::<f64>(&b)).unwrap();
    assert_solves::<f64>(&adjoint(&general), &widen(&x), &b);
    crate::mixed::check::<f64>(&a, true, ndarray_accel::MixedPrecision::SplitHalf, &b);
    for (rows, cols) in [(130, 8500), (4300, 600)] {
        let (mut c, v) = (Array2::<f64>::ones((rows, cols)), Array2::ones((rows, 1)));
        c.apply_block_reflector(Side::Left, Op::NoTrans, &BlockReflector::new(&v, &array![[1.0]])).unwrap();
        assert!(c.iter().all(|&entry| entry == 1.0 - rows as f64));
    }
}
