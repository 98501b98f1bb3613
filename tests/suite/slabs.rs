//! Factorizations of host arrays that exceed the device's memory limit.

use std::sync::mpsc::{Sender, channel};

use tracing::field::{Field, Visit};
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};
use tracing_subscriber::registry::Registry;

use crate::factors::assert_least_squares;
use crate::lu::permuted;
use crate::memory::{MIB, within};
use crate::support::*;

/// The limit leaves about a megabyte for slabs, and each matrix takes more than twice the limit.
const LIMIT: usize = 2 * MIB;

fn order<A>() -> usize {
    (5 * MIB / size_of::<A>()).isqrt()
}

/// Runs `work` under the limit, and returns the progress that it has reported.
fn limited<R>(work: impl FnOnce() -> R) -> (R, Vec<f64>) {
    struct Listener(Sender<f64>);
    impl Visit for &Listener {
        fn record_f64(&mut self, _: &Field, done: f64) {
            self.0.send(done).unwrap();
        }
        fn record_debug(&mut self, _: &Field, _: &dyn std::fmt::Debug) {}
    }
    impl Layer<Registry> for Listener {
        fn on_event(&self, event: &tracing::Event, _: Context<Registry>) {
            if event.metadata().target() == "ndarray_accel::progress" {
                event.record(&mut &*self);
            }
        }
    }
    let (sender, reports) = channel();
    device().set_memory_limit(Some(LIMIT)).unwrap();
    let result = tracing::subscriber::with_default(Registry::default().with(Listener(sender)), work);
    device().set_memory_limit(None).unwrap();
    (result, Vec::from_iter(reports.try_iter()))
}

#[track_caller]
fn in_slabs<R>(work: impl FnOnce() -> ndarray_accel::Result<R>) -> R {
    let (result, progress) = limited(work);
    let result = result.unwrap();
    assert!(progress.len() > 2 && progress[0] > 0.0 && progress.last() == Some(&1.0), "{progress:?}");
    result
}

/// A few random columns show an error in a product as surely as all of them, in a fraction of the time.
#[track_caller]
fn assert_product<A: Scalar>(source: &mut Source<A>, left: &Dense, right: &Dense, expected: &Dense) {
    let probe = source.uniform([right.ncols(), 2]);
    let (got, wanted) = (left.dot(&right.dot(&probe)), expected.dot(&probe));
    assert_ratio::<A>(
        &got,
        &wanted,
        expected.nrows().max(expected.ncols()),
        norm(expected) * norm(&probe),
        expected.dim(),
    );
}

fn cholesky<A: Scalar>() {
    let (mut source, n) = (Source::<A>::new(1), order::<A>());
    let [smooth, _] = Source::<A>::smooth_kernels([n, n]);
    for (a, layout) in [(source.positive_definite(n), Layout::RowMajor), (smooth, Layout::ColumnMajorTile)] {
        let given = place::<Host, A, _>(&narrow(&stored_hermitian(&a, Triangle::Lower)), layout);
        let (view, b) = (given.view(), rounded::<A>(&a.dot(&source.uniform([n, 2]))));
        let f = in_slabs(|| view.cholesky_factor());
        assert_eq!(f.device(), Device::cpu());
        let l = widen(&f.l().unwrap());
        assert_product(&mut source, &l, &adjoint(&l), &a);
        let resident = narrow::<A>(&b).to_device(&device()).unwrap();
        assert_solves::<A>(&a, &widen(&limited(|| f.solve(&resident)).0.unwrap()), &b);
        let ln_det: f64 = l.diag().iter().map(|entry| 2.0 * entry.re.ln()).sum();
        approx::assert_relative_eq!(limited(|| f.ln_det()).0.unwrap(), ln_det, max_relative = 1e-12);

        let owned = view.to_owned();
        let (address, f) = (owned.as_ptr(), limited(|| owned.into_cholesky_factor()).0.unwrap());
        let l = f.into_l().unwrap();
        assert_eq!(l.as_ptr(), address);
        let restored = CholeskyFactor::from_l(l).unwrap();
        assert_solves::<A>(&a, &widen(&limited(|| restored.solve(&resident)).0.unwrap()), &b);
    }
}

fn lu<A: Scalar>() {
    let (mut source, n) = (Source::<A>::new(2), order::<A>());
    for (shape, layout) in [
        ([n, n], Layout::RowMajor),
        ([n + 201, n - 50], Layout::Reversed),
        ([n / 2, 2 * n], Layout::ColumnMajor),
    ] {
        let a = source.uniform(shape);
        let given = place::<Host, A, _>(&narrow(&a), layout);
        let view = given.view();
        let f = in_slabs(|| view.lu_factor());
        let (l, pivots) = (widen(&f.l().unwrap()), f.pivots().unwrap());
        // Only pivoting over whole columns keeps every multiplier this small.
        assert!(l.iter().all(|entry| entry.norm() <= if A::COMPLEX { 1.4143 } else { 1.0 }));
        assert_product(&mut source, &l, &widen(&f.u().unwrap()), &permuted(&a, pivots.indices()));

        let f = limited(|| view.to_owned().into_lu_factor()).0.unwrap();
        let expected = permuted(&a, f.pivots().unwrap().indices());
        assert_product(&mut source, &widen(&f.l().unwrap()), &widen(&f.u().unwrap()), &expected);
    }
}

fn qr_and_lq<A: Scalar>() {
    let (mut source, n) = (Source::<A>::new(3), order::<A>());
    for (shape, layout) in [([n + 99, n - 30], Layout::RowMajor), ([n / 2, 2 * n], Layout::Stepped)] {
        let a = source.uniform(shape);
        let (given, mirrored) = (place::<Host, A, _>(&narrow(&a), layout), narrow::<A>(&adjoint(&a)));
        let view = given.view();
        let (qr, lq) = (in_slabs(|| view.qr_factor()), in_slabs(|| mirrored.lq_factor()));
        let q = widen(&qr.thin_q().unwrap());
        assert_product(&mut source, &q, &widen(&qr.r().unwrap()), &a);
        assert_product(&mut source, &adjoint(&q), &q, &Dense::eye(q.ncols()));
        assert_product(&mut source, &widen(&lq.l().unwrap()), &widen(&lq.thin_q().unwrap()), &adjoint(&a));
        if shape[0] > shape[1] {
            let b = source.uniform([shape[0], 2]);
            assert_least_squares::<A>(&a, &widen(&limited(|| qr.solve(&narrow::<A>(&b))).0.unwrap()), &b);
        }
        let lq = limited(|| mirrored.into_lq_factor()).0.unwrap();
        assert_product(&mut source, &widen(&lq.l().unwrap()), &widen(&lq.thin_q().unwrap()), &adjoint(&a));
    }
}

macro_rules! in_every_precision {
    ($($body:ident),+) => {$(
        #[test]
        fn $body() {
            within(usize::MAX, || [super::$body::<f32>, super::$body::<f64>, super::$body::<Complex32>, super::$body::<Complex64>].iter().for_each(|test| test()));
        }
    )+};
}

mod ratios {
    use super::*;
    in_every_precision!(cholesky, lu, qr_and_lq);
}

#[test]
fn a_failure_names_its_pivot_and_leaves_the_input() {
    within(usize::MAX, || {
        let mut a = narrow::<f64>(&Source::<f64>::new(4).positive_definite(800));
        a[(601, 601)] = -1.0;
        let before = a.clone();
        assert!(matches!(
            limited(|| a.cholesky_factor()).0,
            Err(Error::NotPositiveDefinite { index: 601, .. })
        ));
        assert_eq!(a, before);
        // On the CPU a view is factored in place, with or without a limit.
        assert!(limited(|| a.view_mut().into_cholesky_factor().map(drop)).0.is_err());
        assert_eq!(a == before, device().is_gpu());
        a = before;

        let f = limited(|| a.cholesky_factor_with_jitter(0.1, 4)).0.unwrap();
        let (shifted, b) = (&a + f.jitter() * Array2::<f64>::eye(800), Array2::ones((800, 1)));
        assert_solves::<f64>(&widen(&shifted), &widen(&f.solve(&b).unwrap()), &widen(&b));

        a.column_mut(700).fill(0.0);
        let f = in_slabs(|| a.lu_factor());
        assert!(matches!(f.solve(&b), Err(Error::Singular { index: 700, .. })));
    });
}

#[test]
fn a_refusal_names_the_memory_that_would_do() {
    within(MIB / 2, || {
        let a = narrow::<f64>(&Source::<f64>::new(5).positive_definite(600));
        let calls: [&dyn Fn() -> ndarray_accel::Result<Array1<f64>>; 3] =
            [&|| a.cholesky_factor()?.solve(&a.column(7)), &|| a.lu_factor()?.solve(&a.column(7)), &|| {
                a.qr_factor()?.solve(&a.column(7))
            }];
        for call in calls {
            device().set_memory_limit(Some(MIB / 2)).unwrap();
            let Err(Error::OutOfMemory { bytes, .. }) = call() else {
                panic!("half a megabyte is too little")
            };
            assert!(bytes < 8 * a.len() * 2 / 3, "{bytes}");
            device().set_memory_limit(Some(bytes)).unwrap();
            approx::assert_abs_diff_eq!(call().unwrap(), Array2::eye(600).column(7), epsilon = 1e-13);
        }
    });
}

#[test]
fn a_batch_goes_a_few_members_at_a_time() {
    within(usize::MAX, || {
        for (count, n) in [(40_000, 3), (50, 90), (2, 500)] {
            let mut rng = fastrand::Rng::with_seed(6);
            let mut a =
                Array3::from_shape_fn((count, n, n), |(_, i, j)| rng.f64() + f64::from(i == j) * n as f64);
            a = &a + &a.view().permuted_axes([0, 2, 1]);
            a.index_axis_mut(Axis(0), 1).fill(0.0);
            let b = a.sum_axis(Axis(2));
            let (cholesky, lu, qr) =
                (in_slabs(|| a.cholesky_factor()), in_slabs(|| a.lu_factor()), in_slabs(|| a.qr_factor()));
            for (x, failures) in [
                (cholesky.solve(&b), cholesky.failures()),
                (lu.solve(&b), lu.failures()),
                (qr.solve(&b), qr.failures()),
            ] {
                assert_eq!(Vec::from_iter(failures.unwrap().iter().map(|failure| failure.matrix)), [1]);
                assert!(
                    x.unwrap().indexed_iter().all(|((member, _), x)| member == 1 || (x - 1.0).abs() < 1e-12)
                );
            }
        }
    });
}

#[test]
fn least_squares_go_by_rows_or_by_slabs() {
    within(usize::MAX, || {
        // A constant, a full set of dummies, and a variable in large units.
        let design = Array2::from_shape_fn((200_000, 5), |(i, j)| match j {
            0 => 1.0,
            4 => 1e9 * (i % 7) as f64,
            _ => f64::from(i % 3 + 1 == j),
        });
        let x = array![1.5, 0.0, 0.5, 1.0, 2e-9];
        let fit = limited(|| design.lstsq_with_cutoff(&design.dot(&x), None)).0.unwrap();
        assert!(fit.rank == 4 && fit.residual_norms[0] < 1e-9, "{fit:?}");
        approx::assert_relative_eq!(fit.solution, x, epsilon = 1e-12, max_relative = 1e-12);

        let mut source = Source::<Complex64>::new(7);
        let (mut a, b) = (source.uniform([700, 500]), source.uniform([700, 2]));
        let fit = in_slabs(|| a.lstsq_with_cutoff(&b, None));
        assert_least_squares::<Complex64>(&a, &fit.solution, &b);
        let residual =
            (&b - a.dot(&fit.solution)).column(1).iter().map(Complex64::norm_sqr).sum::<f64>().sqrt();
        approx::assert_relative_eq!(fit.residual_norms[1], residual, max_relative = 1e-12);

        a.column_mut(3).mapv_inplace(|entry| entry * 1e-30);
        let scaled = in_slabs(|| a.lstsq(&b));
        approx::assert_relative_eq!(scaled[(3, 0)].re * 1e-30, fit.solution[(3, 0)].re, max_relative = 1e-10);
        let twin = a.column(9).to_owned();
        a.column_mut(400).assign(&twin);
        let shared = limited(|| a.lstsq_with_cutoff(&b, None)).0.unwrap();
        assert!(shared.rank == 499 && (shared.solution[(9, 0)] - shared.solution[(400, 0)]).norm() < 1e-12);

        // This matrix's condition number is modest in the 2-norm alone, and the squares of its columns overflow.
        let a = narrow::<f32>(&Source::<f32>::new(8).uniform([1530, 1500])) * 1e37;
        let x = in_slabs(|| a.lstsq(&a.column(5)));
        approx::assert_abs_diff_eq!(x, Array2::eye(1500).column(5), epsilon = 1e-3);
    });
}

#[test]
fn streamed_least_squares_take_the_whole_range() {
    within(usize::MAX, || {
        // The norm of the constant column overflows, or its entries are subnormal. The last two columns are equal.
        for (constant, size) in [(1e37_f32, 1e36), (1e-41, 1e-20)] {
            let design =
                Array2::from_shape_fn((300_000, 3), |(i, j)| if j == 0 { constant } else { (i % 7) as f32 });
            let b = Array1::from_shape_fn(300_000, |i| {
                size * (2 * (i % 7) + 1) as f32 + size * (i / 7 % 2) as f32
            });
            let (design, b) = (design.slice(s![1..299_993;-1, ..]), b.slice(s![1..299_993;-1]));
            let fit = limited(|| design.lstsq_with_cutoff(&b, None)).0.unwrap();
            assert_eq!(fit.rank, 2);
            let expected = array![1.5 * size / constant, size, size];
            approx::assert_relative_eq!(fit.solution, expected, epsilon = 0.0, max_relative = 1e-5);
            let residual = 0.5 * f64::from(size) * (b.len() as f64).sqrt();
            approx::assert_relative_eq!(fit.residual_norms[0], residual, epsilon = 0.0, max_relative = 1e-5);
        }
    });
}

#[test]
fn a_limit_refuses_neither_a_consumed_batch_nor_a_clone() {
    within(usize::MAX, || {
        let a = Array3::from_shape_fn((3000, 12, 12), |(_, i, j)| if i == j { 2.0 } else { 0.0 });
        let factor = in_slabs(|| a.into_qr_factor());
        let twin = limited(|| factor.clone()).0;
        assert_eq!(twin.solve(&Array1::ones(12)).unwrap(), Array2::from_elem((3000, 12), 0.5));
    });
}

#[test]
fn long_decompositions_report_their_progress() {
    within(usize::MAX, || {
        let a = Array2::from_shape_fn((1025, 1025), |(i, j)| i.min(j) as f64);
        let unlimited = |work: &dyn Fn()| limited(|| device().set_memory_limit(None).map(|()| work())).1;
        assert_eq!(unlimited(&|| drop(a.eigh_factor().unwrap())), [0.2, 0.4, 0.6, 0.8, 1.0]);
        assert_eq!(unlimited(&|| drop(a.singular_values().unwrap())), [1.0 / 3.0, 2.0 / 3.0, 1.0]);
        assert_eq!(unlimited(&|| drop(a.slice(s![..99, ..99]).eigh_factor().unwrap())), [0.0; 0]);
        // This matrix falls apart into small blocks, so it converges quickly.
        let blocks =
            Array2::from_shape_fn((1025, 1025), |(i, j)| f32::from(i / 100 == j / 100) * (i * j % 7) as f32);
        let progress = unlimited(&|| drop(blocks.eigenvalues().unwrap()));
        assert!(progress.len() > 20 && progress.is_sorted() && progress.last() == Some(&1.0), "{progress:?}");
    });
}

#[test]
#[ignore = "needs a GPU"]
fn a_matrix_of_many_times_the_limit_goes_through_a_gpu() {
    const ORDER: usize = 12_345;
    within(usize::MAX, || {
        let gpu = Device::cuda(0).unwrap();
        let mut a = DeviceArray::<f64, _>::random_normal((ORDER, ORDER), 8, &gpu).unwrap();
        a = (a.lazy() + &a.t()).eval().unwrap();
        let general = a.to_host().unwrap();
        a.add_diag_scalar(400.0).unwrap();
        let (positive, b) = (a.to_host().unwrap(), Array1::ones(ORDER));
        drop(a);
        gpu.set_memory_limit(Some(200 * MIB)).unwrap();
        // The progress events of the last case show that `auto` prefers slabs to the CPU.
        let solutions = [
            (&positive, gpu.install(|| positive.cholesky_factor()?.solve(&b))),
            (&positive, gpu.install(|| positive.clone().into_cholesky_factor()?.solve(&b))),
            (&general, gpu.install(|| general.clone().into_lu_factor()?.solve(&b))),
            (&general, gpu.install(|| general.lu_factor()?.solve(&b))),
            (&general, gpu.install(|| general.lstsq(&b))),
            (
                &general,
                Device::auto().install(|| {
                    in_slabs(|| gpu.set_memory_limit(Some(200 * MIB)).and_then(|()| general.qr_factor()))
                        .solve(&b)
                }),
            ),
        ];
        for (a, x) in solutions {
            let (x, size) =
                (x.unwrap(), a.abs().sum_axis(Axis(0)).fold(0.0, |most: f64, &sum| most.max(sum)));
            let ratio = (a.dot(&x) - &b).abs().sum() / (size * x.abs().sum() * ORDER as f64 * f64::EPSILON);
            assert!(ratio < 1.0, "{ratio}");
        }
    });
}
