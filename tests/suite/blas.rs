//! Products and triangular solves, against dense formulas.

use crate::support::*;

/// `a`, or NaN if its `coefficient` is zero, since a call must not read it then.
pub fn unless_zero(coefficient: Complex64, a: &Dense) -> Dense {
    masked(a, NAN, |_| coefficient != ZERO)
}

pub fn check_gemm<S: Site, A: Scalar>(source: &mut Source<A>, [m, n, k]: [usize; 3], [op_a, op_b]: [Op; 2]) {
    let (alpha, beta) = (source.coefficient(), source.coefficient());
    let (a, b, c) = (source.uniform([m, k]), source.uniform([k, n]), source.uniform([m, n]));
    let x = source.place::<S>(&unless_zero(alpha, &apply(op_a, &a)));
    let y = source.place::<S>(&unless_zero(alpha, &apply(op_b, &b)));
    let mut z = source.place::<S>(&unless_zero(beta, &c));
    z.view_mut().gemm(op_a, op_b, A::narrow(alpha), &x.view(), &y.view(), A::narrow(beta)).unwrap();

    let bound = magnitudes(&(&a * alpha)).dot(&magnitudes(&b)) + magnitudes(&(&c * beta));
    assert_entries::<A>(
        &widen(&z.read()),
        &(a.dot(&b) * alpha + c * beta),
        &bound,
        (m, n, k, op_a, op_b, alpha, beta),
    );
}

fn gemm<S: Site, A: Scalar>() {
    let mut source = Source::<A>::new(10);
    let small = (0..40).map(|_| [0; 3].map(|_| source.pick(&SIZES))).collect::<Vec<_>>();
    let shapes =
        small.into_iter().chain([[16, 16, 16], [230, 201, 190], [300, 1, 70], [1, 300, 70], [50, 41, 4500]]);
    each!([m, n, k] in shapes, op_a in OPS, op_b in OPS, {
        check_gemm::<S, A>(&mut source, [m, n, k], [op_a, op_b]);
    });
}

/// A well-conditioned triangular matrix, and how it is stored: with NaN in all that is unread.
pub fn triangular<A: Scalar>(
    source: &mut Source<A>,
    order: usize,
    triangle: Triangle,
    diag: UnitDiag,
) -> (Dense, Dense) {
    let mut a = source.uniform([order, order]) / (order.max(1) as f64).sqrt() / 2.0;
    a.diag_mut().mapv_inplace(|_| source.scalar() / 2.0 + 1.5);
    let a = rounded::<A>(&a);
    let (dense, stored) = (keep(&a, triangle, ZERO), keep(&a, triangle, NAN));
    if diag == UnitDiag::Yes {
        (with_diagonal(&dense, ONE), with_diagonal(&stored, NAN))
    } else {
        (dense, stored)
    }
}

pub fn check_triangular<S: Site, A: Scalar>(
    source: &mut Source<A>,
    [order, others]: [usize; 2],
    options: (Side, Triangle, Op, UnitDiag),
    alpha: Complex64,
) {
    let ((side, triangle, op, diag), case) = (options, (order, others, options, alpha));
    let (a, stored) = triangular(source, order, triangle, diag);
    let (a, b) = (apply(op, &a), source.uniform(shape_on(side, order, others)));
    let stored = source.place::<S>(&unless_zero(alpha, &stored));

    let mut x = source.place::<S>(&unless_zero(alpha, &b));
    x.view_mut().trmm(side, triangle, op, diag, A::narrow(alpha), &stored.view()).unwrap();
    let bound = multiply_on(side, &magnitudes(&a), &magnitudes(&(&b * alpha)));
    assert_entries::<A>(&widen(&x.read()), &(multiply_on(side, &a, &b) * alpha), &bound, case);

    let mut x = source.place::<S>(&unless_zero(alpha, &b));
    x.view_mut().trsm(side, triangle, op, diag, A::narrow(alpha), &stored.view()).unwrap();
    let x = widen(&x.read());
    assert_entries::<A>(
        &multiply_on(side, &a, &x),
        &(b * alpha),
        &multiply_on(side, &magnitudes(&a), &magnitudes(&x)),
        case,
    );
}

fn trmm_and_trsm<S: Site, A: Scalar>() {
    let mut source = Source::<A>::new(11);
    each!(side in SIDES, triangle in TRIANGLES, op in OPS, diag in DIAGS, order in SIZES.into_iter().chain([131]), {
        let (others, alpha) = (source.pick(&SIZES), source.coefficient());
        check_triangular::<S, A>(&mut source, [order, others], (side, triangle, op, diag), alpha);
    });
}

fn trmm_and_trsm_across_blocks<S: Site, A: Scalar>() {
    let mut source = Source::<A>::new(12);
    each!(shape in [[257, 270], [1030, 9]], side in SIDES, triangle in TRIANGLES, {
        let (options, alpha) = ((side, triangle, source.pick(&OPS), source.pick(&DIAGS)), source.scalar());
        check_triangular::<S, A>(&mut source, shape, options, alpha);
    });
}

/// A product or a solve with one vector has kernels of its own, which take several rows or columns at a time.
fn one_vector<S: Site, A: Scalar>() {
    let mut source = Source::<A>::new(14);
    each!(m in [4, 7, 8, 9, 33, 150], k in [4, 8, 17, 67, 1100], op in OPS, {
        let other = source.pick(&OPS);
        check_gemm::<S, A>(&mut source, [m, 1, k], [op, other]);
    });
    each!(order in [4, 7, 8, 9, 33, 150], triangle in TRIANGLES, op in OPS, {
        let (options, alpha) = ((source.pick(&SIDES), triangle, op, source.pick(&DIAGS)), source.scalar());
        check_triangular::<S, A>(&mut source, [order, 1], options, alpha);
    });
}

fn geadd_and_gemerge<S: Site, A: Scalar>() {
    let mut source = Source::<A>::new(13);
    each!(m in SIZES.into_iter().chain([300]), n in [0, 1, 5, 50, 270], {
        let (op, triangle) = (source.pick(&OPS), source.pick(&TRIANGLES));
        let (a, b, alpha, beta) = (source.uniform([m, n]), source.uniform([m, n]), source.coefficient(), source.coefficient());
        let (x, mut y) = (source.place::<S>(&unless_zero(alpha, &apply(op, &a))), source.place::<S>(&unless_zero(beta, &b)));
        y.view_mut().geadd(op, A::narrow(alpha), &x.view(), A::narrow(beta)).unwrap();
        let bound = magnitudes(&(&a * alpha)) + magnitudes(&(&b * beta));
        assert_entries::<A>(&widen(&y.read()), &(&a * alpha + &b * beta), &bound, (m, n, op, alpha, beta));

        let (x, mut y) = (source.place::<S>(&keep(&a, triangle, NAN)), source.place::<S>(&b));
        y.view_mut().gemerge(triangle, &x.view()).unwrap();
        assert_eq!(widen(&y.read()), Dense::from_shape_fn((m, n), |at| if in_triangle(triangle, at) { a[at] } else { b[at] }));
    });
}

fn trsm_by_an_extreme_diagonal<S: Site, A: Scalar>() {
    let mut source = Source::<A>::new(14);
    each!(scale in [A::SMALLEST_NORMAL / 64.0, 0.5 / A::SMALLEST_NORMAL], triangle in TRIANGLES, {
        let (a, x) = (keep(&array![[2.0 * ONE, ONE], [ONE, 4.0 * ONE]], triangle, ZERO), array![[0.5 * ONE], [0.25 * ONE]]);
        let (mut b, a) = (source.place::<S>(&(a.dot(&x) * scale)), source.place::<S>(&(a * scale)));
        b.view_mut().trsm(Side::Left, triangle, Op::NoTrans, UnitDiag::No, A::narrow(ONE), &a.view()).unwrap();
        assert_eq!(widen(&b.read()), x);
    });
}

for_every_site_and_scalar!(
    geadd_and_gemerge,
    trsm_by_an_extreme_diagonal,
    gemm,
    one_vector,
    trmm_and_trsm,
    trmm_and_trsm_across_blocks
);

#[test]
fn negative_and_zero_strides_give_the_right_product() {
    let (a, row, expected) =
        (array![[1.0, 2.0], [3.0, 4.0]], array![5.0, 6.0], array![[35.0, 42.0], [15.0, 18.0]]);
    let mut c = Array2::zeros((2, 2));
    c.gemm(Op::NoTrans, Op::NoTrans, 1.0, &a.slice(s![..;-1, ..]), &row.broadcast((2, 2)).unwrap(), 0.0)
        .unwrap();
    assert_eq!(c, expected);

    let (a, row) = (a.to_device(&device()).unwrap(), row.to_device(&device()).unwrap());
    c.gemm(
        Op::NoTrans,
        Op::NoTrans,
        1.0,
        &a.slice(s![..;-1, ..]).unwrap(),
        &row.broadcast((2, 2)).unwrap(),
        1.0,
    )
    .unwrap();
    assert_eq!(c, expected * 2.0);
}

/// Large enough to be cut into more pieces than there are threads. Small integers make it exact.
#[test]
fn a_large_product_adds_to_each_entry_once() {
    let mut rng = fastrand::Rng::with_seed(11);
    let [a, b, c] = [(905, 67), (67, 891), (905, 891)]
        .map(|shape| Array2::from_shape_simple_fn(shape, || f64::from(rng.i8(-9..9))));
    let (expected, on) = (a.dot(&b) + 2.0 * &c, device());
    for threads in [2, 3] {
        let (mut c, pool) =
            (c.clone(), rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap());
        pool.install(|| on.install(|| c.gemm(Op::NoTrans, Op::NoTrans, 1.0, &a, &b, 2.0))).unwrap();
        assert!(c == expected, "{threads} threads");
    }
}

#[test]
fn single_precision_keeps_all_its_bits() {
    let (a, eye) = (Array2::from_elem((256, 256), 1.0 + 2_f32.powi(-12)), Array2::eye(256));
    let mut c = Array2::zeros((256, 256));
    c.gemm(Op::NoTrans, Op::NoTrans, 1.0, &a, &eye, 0.0).unwrap();
    c.trmm(Side::Left, Triangle::Lower, Op::NoTrans, UnitDiag::No, 1.0, &eye).unwrap();
    c.trsm(Side::Right, Triangle::Upper, Op::NoTrans, UnitDiag::No, 1.0, &eye).unwrap();
    assert!(c == a);
}

#[test]
fn a_zero_beta_overwrites_nan() {
    let mut c = Array2::from_elem((2, 2), f64::NAN).to_device(&device()).unwrap();
    c.gemm(
        Op::NoTrans,
        Op::NoTrans,
        1.0,
        &array![[1.0, 2.0], [3.0, 4.0]],
        &array![[5.0, 6.0], [7.0, 8.0]],
        0.0,
    )
    .unwrap();
    assert_eq!(c.to_host().unwrap(), array![[19.0, 22.0], [43.0, 50.0]]);
}

#[test]
fn trsm_makes_no_test_for_singularity() {
    let mut b = array![[1.0_f64], [1.0]];
    b.trsm(Side::Left, Triangle::Upper, Op::NoTrans, UnitDiag::No, 1.0, &array![[2.0, 1.0], [0.0, 0.0]])
        .unwrap();
    assert!(b.iter().all(|entry| !entry.is_finite()));
}

#[test]
fn bad_shapes_write_nothing() {
    let (mut c, a) = (Array2::<f64>::ones((2, 3)), Array2::ones((2, 4)));
    let error = c.gemm(Op::NoTrans, Op::Trans, 1.0, &a, &a, 0.0).unwrap_err();
    assert_eq!(error.to_string(), "gemm: b has shape [2, 4], but must have shape [3, 4]");
    assert!(c.gemm(Op::Trans, Op::NoTrans, 1.0, &a, &Array2::ones((2, 3)), 0.0).is_err());
    assert!(c.trmm(Side::Left, Triangle::Upper, Op::NoTrans, UnitDiag::No, 0.0, &a).is_err());
    assert!(c.trsm(Side::Right, Triangle::Upper, Op::NoTrans, UnitDiag::No, 0.0, &Array2::eye(2)).is_err());

    assert!(c.geadd(Op::Trans, 1.0, &c.clone(), 0.0).is_err() && c.gemerge(Triangle::Upper, &a).is_err());

    let one = arr0(1.0);
    let (wide, tall) = (one.broadcast((2, 1 << 31)).unwrap(), one.broadcast((1 << 31, 3)).unwrap());
    assert!(matches!(c.gemm(Op::NoTrans, Op::NoTrans, 1.0, &wide, &tall, 0.0), Err(Error::TooLarge { .. })));
    assert_eq!(c, Array2::<f64>::ones((2, 3)));
}
