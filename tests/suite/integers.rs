//! Products on integer tensor cores, which these tests force on small matrices. The CPU has none, and must meet the native bounds.

use std::iter::zip;
use std::process::Command;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::SubscriberExt;

use crate::support::*;

const FORCING: &str = "NDARRAY_ACCEL_FORCE_INTEGERS";
/// The sizes `[m, n, k]` of a product with four tiles, whose rows are padded.
const SIZES: [usize; 3] = [300, 270, 140];

/// The multiplications that have been done on integers, and natively.
static MULTIPLICATIONS: AtomicUsize = AtomicUsize::new(0);
static NATIVE: AtomicUsize = AtomicUsize::new(0);

struct Counter;

impl<S: tracing::Subscriber> tracing_subscriber::Layer<S> for Counter {
    fn on_event(&self, event: &tracing::Event, _: tracing_subscriber::layer::Context<S>) {
        event.record(&mut |field: &tracing::field::Field, value: &dyn std::fmt::Debug| {
            for (name, count) in [("multiplications", &MULTIPLICATIONS), ("native", &NATIVE)] {
                if field.name() == name {
                    count.fetch_add(format!("{value:?}").parse().unwrap(), Relaxed);
                }
            }
        });
    }
}

fn counted(prepare: fn(&mut Command), test: impl FnOnce()) {
    in_own_process(prepare, || {
        let only_products = Targets::new().with_target("ndarray_accel::products", tracing::Level::TRACE);
        tracing::subscriber::set_global_default(
            tracing_subscriber::registry().with(Counter).with(only_products),
        )
        .unwrap();
        test();
    });
}

fn forced(test: impl FnOnce()) {
    counted(|process| _ = process.env(FORCING, "1"), test);
}

/// The share of this `total` of multiplications that has been done on integers since the last call.
fn share_of(total: usize) -> f64 {
    MULTIPLICATIONS.swap(0, Relaxed) as f64 / total as f64
}

/// Checks the share on a GPU. The CPU's is zero.
#[track_caller]
fn assert_share(share: f64, expected: std::ops::RangeInclusive<f64>, case: &str) {
    assert!(if device().is_gpu() { expected.contains(&share) } else { share == 0.0 }, "{share} of {case}");
}

/// Multiplies, and checks the result against the native one and against exact sums. Returns it, and its share on integers.
#[track_caller]
fn checked_product<A: Scalar>(source: &mut Source<A>, a: &Dense, b: &Dense, case: &str) -> (Dense, f64) {
    let ([a, b], depth) = ([a, b].map(rounded::<A>), a.ncols());
    let (x, y) = (source.place::<Resident>(&a), source.place::<Resident>(&b));
    let mut c = source.place::<Resident>(&Dense::from_elem((a.nrows(), b.ncols()), NAN));
    let [native, found] = [false, true].map(|are_allowed| {
        device().set_integer_products(are_allowed);
        c.view_mut()
            .gemm(Op::NoTrans, Op::NoTrans, A::narrow(ONE), &x.view(), &y.view(), A::narrow(ZERO))
            .unwrap();
        assert!(are_allowed || share_of(1) == 0.0);
        widen(&c.read())
    });
    let (share, moduli) =
        (share_of(found.len() * depth), a.mapv(Complex64::norm).dot(&b.mapv(Complex64::norm)));
    let underflow = 4.0 * depth as f64 * A::ROUNDOFF * A::SMALLEST_NORMAL;
    for (index, ((i, j), &entry)) in found.indexed_iter().enumerate() {
        let (other, roundoff) = (native[(i, j)], A::ROUNDOFF * moduli[(i, j)]);
        if !other.is_finite() {
            assert_eq!(format!("{entry}"), format!("{other}"), "{case} at ({i}, {j})");
            continue;
        }
        assert!(
            (entry - other).norm() <= 3.0 * depth as f64 * roundoff + underflow,
            "{case}: {entry} for {other} at ({i}, {j})"
        );
        if index % 61 == 0 {
            let terms = || {
                zip(a.row(i), b.column(j)).map(|(&x, &y)| (x, y)).filter(|(x, y)| *x != ZERO && *y != ZERO)
            };
            let count = terms().count() as f64;
            let roundoffs = if share == 1.0 {
                count.min(2.0 * (depth as f64).sqrt())
            } else if A::COMPLEX {
                1.5 * (count + 2.0)
            } else {
                count
            };
            assert!(
                error_of_sum(entry, terms()) <= roundoffs * roundoff + underflow,
                "{case}: {entry} at ({i}, {j})"
            );
        }
    }
    (found, share)
}

fn each_entry_is_within_its_own_bound<A: Scalar>() {
    forced(|| {
        let (mut source, [m, n, k]) = (Source::<A>::new(300), SIZES);
        let (a, b) = (source.uniform([m, k]) / 3.0, source.uniform([k, n]) / 3.0);
        let units = |len: usize, decades: f64| {
            Array1::from_shape_fn(len, |i| {
                c64(10_f64.powf(decades * ((i * 37 % len) as f64 / len as f64 * 2.0 - 1.0)), 0.0)
            })
        };
        let (inner, outer, top) = (
            units(k, 30.0).insert_axis(Axis(1)),
            units(m, 6.0).insert_axis(Axis(1)),
            A::SMALLEST_NORMAL.recip(),
        );
        let with = |a: &Dense, changes: &[((usize, usize), f64)]| {
            let mut a = a.clone();
            changes.iter().for_each(|&(at, value)| a[at] = value.into());
            a
        };
        let cases = [
            ("dense", a.clone(), b.clone(), 1.0..=1.0),
            ("offsets", &a + 1000.0, &b + 1000.0, 1.0..=1.0),
            (
                "constants",
                Dense::from_elem((m, k), c64(0.1, 0.7)),
                Dense::from_elem((k, n), c64(0.3, -0.2)),
                1.0..=1.0,
            ),
            (
                "equal rows and columns",
                a.slice(s![..n, ..]).to_owned(),
                adjoint(&a.slice(s![..n, ..]).to_owned()),
                1.0..=1.0,
            ),
            ("rows in mixed units", &a * &outer, b.clone(), 1.0..=1.0),
            ("rows of zeros", masked(&a, ZERO, |(i, _)| i % 3 > 0), b.clone(), 1.0..=1.0),
            ("large times small", &a * top.powf(0.6), &b / top.powf(0.6), 1.0..=1.0),
            ("terms in mixed units", &a * &inner.t(), &b / &inner, 0.0..=0.0),
            ("a triangle", keep(&a, Triangle::Lower, ZERO), b.clone(), 0.1..=0.2),
            ("two triangles", keep(&a, Triangle::Lower, ZERO), keep(&b, Triangle::Upper, ZERO), 0.0..=0.02),
            ("an outlier", with(&a, &[((280, 5), 1e9)]), masked(&b, ZERO, |(i, _)| i != 5), 0.8..=0.9),
            ("NaN", with(&a, &[((299, 139), f64::NAN)]), b.clone(), 0.8..=0.9),
            (
                "infinity",
                a.clone(),
                with(&b, &[((0, 260), f64::INFINITY), ((7, 261), f64::NEG_INFINITY)]),
                0.9..=0.95,
            ),
            (
                "overflow",
                &a.mapv(|z| c64(z.norm(), 0.0)) * top.powf(0.6),
                &b.mapv(|z| c64(z.norm(), 0.0)) * top.powf(0.6),
                0.0..=0.0,
            ),
            ("underflow", &a / top.powf(0.52), &b / top.powf(0.52), 0.0..=0.0),
            ("subnormal entries", &a / top / 4096.0, &b * top.powf(0.9), 0.0..=1.0),
        ];
        for (case, a, b, expected) in cases {
            assert_share(checked_product(&mut source, &a, &b, case).1, expected, case);
        }
    });
}

fn exact_products_stay_exact<A: Scalar>() {
    forced(|| {
        let (mut source, [m, n, k]) = (Source::<A>::new(301), SIZES);
        let near_one = rounded::<A>(&(source.uniform([m, k]) / 3.0 + 1.0));
        assert_eq!(checked_product(&mut source, &near_one, &Dense::eye(k), "the identity").0, near_one);
        // The longer sums have two parts, and then more than are added in turn.
        for ([m, n, k], largest) in [([m, n, k], 2.0), ([5, 17, 40_000], 7.0), ([4, 5, 140_001], 3.0)] {
            let [a, b] = [[m, k], [k, n]]
                .map(|shape| (source.uniform(shape) * largest).mapv(|z| c64(z.re.round(), z.im.round())));
            let (found, share) = checked_product(&mut source, &a, &b, "small integers");
            assert_eq!(found, a.dot(&b));
            assert_share(share, 1.0..=1.0, "small integers");
        }
    });
}

fn updates_keep_their_triangle_and_coefficients<A: Scalar>() {
    forced(|| {
        let (mut source, [order, _, depth]) = (Source::<A>::new(302), SIZES);
        let (x, y, old) =
            (source.uniform([order, depth]), source.uniform([order, depth]), source.hermitian(order));
        let (alpha, moduli) = (source.scalar(), magnitudes(&x).dot(&magnitudes(&y).t()));
        for triangle in TRIANGLES {
            let (stored, half) = (keep(&old, triangle, NAN), x.dot(&adjoint(&y)) * alpha);
            let (mut c, x, y) =
                (source.place::<Host>(&stored), source.place::<Host>(&x), source.place::<Host>(&y));
            c.view_mut()
                .her2k(triangle, Op::NoTrans, A::narrow(alpha), &x.view(), &y.view(), A::real(-2.0))
                .unwrap();
            let expected = keep(&(&half + adjoint(&half) - &old * 2.0), triangle, ZERO);
            assert_entries::<A>(
                &read_around_nan(&c, &stored),
                &expected,
                &(&moduli + &moduli.t() + magnitudes(&old)),
                triangle,
            );
            assert_share(share_of(order * order * depth), 0.9..=2.0, "her2k");
        }
    });
}

/// The order is past the columns whose residues are held at once.
fn cholesky_keeps_its_bound_and_finds_the_failed_pivot<A: Scalar>() {
    forced(|| {
        let (mut source, n) = (Source::<A>::new(303), 300);
        let plain = source.positive_definite(n);
        let in_units = |bits: usize| {
            let units =
                Array1::from_shape_fn(n, |i| c64(2_f64.powi((i * 7 % bits) as i32 - bits as i32 / 2), 0.0));
            &plain * &units * units.view().insert_axis(Axis(1))
        };
        let [long, short] = Source::<A>::smooth_kernels([n, n]);
        for (case, (a, least_share)) in
            [(in_units(5), 0.8), (long, 0.8), (short, 0.8), (in_units(41), 0.3)].iter().enumerate()
        {
            let placed = source.place::<Resident>(&stored_hermitian(a, Triangle::Lower));
            let l = widen(&placed.view().cholesky_factor().unwrap().l().unwrap());
            assert_share(share_of(n * n * n / 6), *least_share..=1.2, "Cholesky");
            let length = |i: usize, end: usize| {
                l.slice(s![i, ..end]).iter().map(Complex64::norm_sqr).sum::<f64>().sqrt()
            };
            for (i, j) in (0..n * n).step_by(13).map(|at| (at / n, at % n)).filter(|(i, j)| i >= j) {
                let error =
                    error_of_sum(a[(i, j)], zip(l.row(i), l.row(j)).map(|(&x, y)| (x, y.conj())).take(j + 1));
                let bound = length(i, j) * length(j, j) + (l[(i, j)] * l[(j, j)]).norm();
                assert!(
                    error <= 30.0 * A::ROUNDOFF * bound + A::SMALLEST_NORMAL,
                    "case {case} at ({i}, {j})"
                );
            }
        }
        for (index, size) in [(40, 1e3), (200, 1e18), (290, f64::INFINITY), (171, f64::NAN)] {
            let mut a = plain.clone();
            a[(index, 3)] = size.into();
            let outcome = source.place::<Resident>(&a).view_mut().potrf(Triangle::Lower);
            assert!(
                matches!(outcome, Err(Error::NotPositiveDefinite { index: found, .. }) if found == index),
                "{outcome:?}"
            );
        }
    });
}

/// The matrix is a grid's Laplacian, plus a large multiple of the mass matrix of two of its edges. The solution is all ones.
fn a_penalty_on_the_boundary_leaves_the_interior_accurate<A: Scalar>() {
    forced(|| {
        let (side, n) = (12, 144);
        for penalty in [64.0, 1.0 / A::ROUNDOFF.sqrt(), 64.0 / A::ROUNDOFF, A::ROUNDOFF.powi(-2)]
            .map(|size| size.log2().round().exp2())
        {
            let a = Dense::from_shape_fn((n, n), |(i, j)| {
                let distance = (i / side).abs_diff(j / side) + (i % side).abs_diff(j % side);
                let is_on_edge = i % side == j % side && [0, side - 1].contains(&(i % side));
                (if is_on_edge { [4.0 * penalty, penalty, 0.0] } else { [4.0, -1.0, 0.0] })[distance.min(2)]
                    .into()
            });
            let b = narrow::<A>(&a.sum_axis(Axis(1)).insert_axis(Axis(1)));
            let x = widen(&narrow::<A>(&a).cholesky_factor().unwrap().solve(&b).unwrap());
            let error = worst(x.iter().map(|entry| (entry - ONE).norm()));
            assert!(error < 100.0 * A::ROUNDOFF, "{error} with a penalty of {penalty}");
        }
    });
}

for_every_scalar!(
    each_entry_is_within_its_own_bound,
    exact_products_stay_exact,
    updates_keep_their_triangle_and_coefficients,
    cholesky_keeps_its_bound_and_finds_the_failed_pivot,
    a_penalty_on_the_boundary_leaves_the_interior_accurate,
);

#[test]
fn less_memory_means_smaller_blocks_or_the_native_product() {
    forced(|| {
        let mut source = Source::<f64>::new(304);
        let [a, b] = [[700, 200], [200, 600]].map(|shape| narrow::<f64>(&source.uniform(shape)));
        let (expected, [a, b]) = (a.dot(&b), [a, b].map(resident));
        let (whole, mut c) = (a.matmul(&b).unwrap(), resident(Array2::zeros((700, 600))));
        approx::assert_abs_diff_eq!(whole, expected, epsilon = 1e-13);
        for (megabytes, share) in [(28, 1.0), (16, 1.0), (3, 0.0)] {
            share_of(1);
            device().set_memory_limit(Some(device().memory_in_use() + (megabytes << 20))).unwrap();
            c.gemm(Op::NoTrans, Op::NoTrans, 1.0, &a, &b, 0.0).unwrap();
            device().set_memory_limit(None).unwrap();
            assert_share(share_of(700 * 600 * 200), share..=share, "a product");
            // Exact arithmetic does not depend on the blocks.
            approx::assert_abs_diff_eq!(c, whole, epsilon = if share == 1.0 { 0.0 } else { 1e-13 });
        }
    });
}

#[test]
#[ignore = "needs a GPU"]
fn a_card_with_slow_f64_factors_on_integers() {
    counted(
        |process| _ = process.env_remove(FORCING).env("NDARRAY_ACCEL_IMITATE", "4090"),
        || {
            let (n, gpu) = (8192, Device::cuda(0).unwrap());
            let [a, x] =
                [n, 1].map(|cols| DeviceArray::<f64, Ix2>::random_normal((n, cols), 1, &gpu).unwrap());
            let mut definite = a.t().matmul(&a).unwrap();
            definite.add_diag_scalar(1.0).unwrap();
            type Solve<'a> =
                &'a dyn Fn(&DeviceArray<f64, Ix2>) -> ndarray_accel::Result<DeviceArray<f64, Ix2>>;
            let cases: [(&str, _, _, Solve); 3] = [
                ("Cholesky", 1, &definite, &|b| definite.cholesky_factor()?.solve(b)),
                ("LU", 2, &a, &|b| a.lu_factor()?.solve(b)),
                ("QR", 4, &a, &|b| a.qr_factor()?.solve(b)),
            ];
            for (case, sixths, a, solve) in cases {
                let b = a.matmul(&x).unwrap();
                let take_counts = || [&MULTIPLICATIONS, &NATIVE].map(|count| count.swap(0, Relaxed) as f64);
                let (_, found, [integer, native]) = (take_counts(), solve(&b).unwrap(), take_counts());
                assert!(
                    integer + native >= 0.99 * (sixths * n * n * n / 6) as f64,
                    "{case} has uncounted work"
                );
                let share = integer / (integer + native);
                println!("{case}: {share:.3} of the multiplications are on integers");
                let residual = (a.matmul(&found).unwrap().lazy() - &b).abs().sum().unwrap();
                let size = a.matrix_norm(MatrixNorm::One).unwrap() * found.lazy().abs().sum().unwrap();
                assert!(
                    share >= 0.8 && residual < 30.0 * f64::ROUNDOFF * size,
                    "{case}: {share}, {residual}"
                );
            }
        },
    );
}

/// Nothing is forced here, so these orders take the blocks, slabs and diamonds that users get. The residuals are computed natively.
#[test]
#[ignore = "needs a GPU"]
fn large_factors_are_as_accurate_as_native_ones() {
    type Matrix = DeviceArray<f32, Ix2>;
    /// Gives two factors whose product should be the matrix.
    type Factor<'a> = &'a dyn Fn(&Matrix) -> ndarray_accel::Result<[Matrix; 2]>;
    counted(
        |process| _ = process.env_remove(FORCING).env_remove("NDARRAY_ACCEL_IMITATE"),
        || {
            let (n, gpu) = (14_001, Device::cuda(0).unwrap());
            let general = Matrix::random_normal((n, n), 1, &gpu).unwrap();
            let x = DeviceArray::<f32, _>::random_uniform(n, 2, &gpu).unwrap();
            let mut kernel = ((x.lazy().insert_axis(Axis(1)) - &x).abs() * -5.0).exp().eval().unwrap();
            kernel.add_diag_scalar(0.01).unwrap();
            let symmetric = (general.lazy() + general.t()).eval().unwrap();
            let cases: [(&str, &Matrix, Factor); 5] = [
                ("Cholesky", &kernel, &|a| {
                    a.cholesky_factor()?.l().and_then(|l| Ok([l.try_clone()?, l.reversed_axes()]))
                }),
                ("LU", &general, &|a| Ok([a.try_clone()?, a.lu_factor()?.solve(a)?])),
                ("QR", &general, &|a| a.qr_factor().and_then(|qr| Ok([qr.thin_q()?, qr.r()?]))),
                ("eigh", &symmetric, &|a| {
                    a.eigh_factor()?
                        .into_parts()
                        .and_then(|(w, v)| Ok([(v.lazy() * &w).eval()?, v.reversed_axes()]))
                }),
                ("SVD", &general, &|a| {
                    a.svd_factor()?.into_parts().and_then(|(u, s, vt)| Ok([(u.lazy() * &s).eval()?, vt]))
                }),
            ];
            for (case, a, factor) in cases {
                let [native, ours] = [false, true].map(|are_allowed| {
                    gpu.set_integer_products(are_allowed);
                    let [left, right] =
                        factor(a).unwrap().map(|factor| factor.lazy().cast::<f64>().eval().unwrap());
                    assert_eq!(share_of(n * n * n / 6) > 0.5, are_allowed, "{case}");
                    gpu.set_integer_products(false);
                    (left.matmul(&right).unwrap().lazy() - a.lazy().cast::<f64>()).norm_l2().unwrap()
                        / f64::from(a.lazy().norm_l2().unwrap())
                });
                println!("{case}: a residual of {ours:.1e} for {native:.1e}");
                assert!(
                    ours <= 1.5 * native && native < n as f64 * f32::ROUNDOFF,
                    "{case}: {ours} for {native}"
                );
            }
        },
    );
}

/// Reaches the kernels of this path, for the sanitizers.
#[test]
fn each_kernel_once() {
    fn reach<A: Scalar>() {
        let mut source = Source::<A>::new(305);
        let (a, b, definite) =
            (source.uniform([37, 1100]), source.uniform([1100, 21]), source.positive_definite(150));
        assert_share(checked_product(&mut source, &a, &b, "dense").1, 1.0..=1.0, "dense");
        let l = widen(&narrow::<A>(&definite).cholesky_factor().unwrap().l().unwrap());
        assert_ratio::<A>(&l.dot(&adjoint(&l)), &definite, 1, norm(&definite), "Cholesky");
        assert_share(share_of(150 * 150 * 150 / 6), 0.7..=1.1, "Cholesky");
    }
    forced(|| (reach::<f32>(), reach::<Complex64>()).1);
}
