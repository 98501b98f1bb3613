//! Symmetric and Hermitian products and updates, against dense formulas.

use crate::blas::unless_zero;
use crate::support::*;

/// A matrix equal to its own `mirror`, and its stored triangle.
fn mirrored<A: Scalar>(
    source: &mut Source<A>,
    order: usize,
    mirror: Op,
    triangle: Triangle,
) -> (Dense, Dense) {
    let a = source.uniform([order, order]);
    let a = rounded::<A>(&(apply(mirror, &a) + a));
    let stored =
        if mirror == Op::ConjTrans { stored_hermitian(&a, triangle) } else { keep(&a, triangle, NAN) };
    (a, stored)
}

const MIRRORS: [Op; 2] = [Op::Trans, Op::ConjTrans];

fn products<S: Site, A: Scalar>() {
    let mut source = Source::<A>::new(50);
    each!(order in SIZES.into_iter().chain([260, 1030]), side in SIDES, triangle in TRIANGLES, mirror in MIRRORS, {
        let shape = shape_on(side, order, source.pick(&SIZES[..6]));
        let (alpha, beta) = (if order > 50 { source.scalar() } else { source.coefficient() }, source.coefficient());
        let ((a, stored), b, c) = (mirrored(&mut source, order, mirror, triangle), source.uniform(shape), source.uniform(shape));
        let [x, y, mut z] = [(alpha, &stored), (alpha, &b), (beta, &c)].map(|(factor, a)| source.place::<S>(&unless_zero(factor, a)));
        match mirror {
            Op::Trans => z.view_mut().symm(side, triangle, A::narrow(alpha), &x.view(), &y.view(), A::narrow(beta)),
            _ => z.view_mut().hemm(side, triangle, A::narrow(alpha), &x.view(), &y.view(), A::narrow(beta)),
        }.unwrap();
        let bound = multiply_on(side, &magnitudes(&a), &magnitudes(&(&b * alpha))) + magnitudes(&(&c * beta));
        let expected = multiply_on(side, &a, &b) * alpha + c * beta;
        assert_entries::<A>(&widen(&z.read()), &expected, &bound, (shape, side, triangle, mirror, alpha, beta));
    });
}

fn updates<S: Site, A: Scalar>() {
    let mut source = Source::<A>::new(51);
    each!(n in SIZES.into_iter().chain([290]), triangle in TRIANGLES, mirror in MIRRORS, op in [Op::NoTrans, mirror], two in [false, true], {
        let (k, hermitian) = (if n > 50 { 210 } else { source.pick(&SIZES) }, mirror == Op::ConjTrans);
        let [alpha, beta] = [hermitian && !two, hermitian].map(|real| if real { source.coefficient().re.into() } else { source.coefficient() });
        let (a, b, (c, stored)) = (source.uniform([n, k]), source.uniform([n, k]), mirrored(&mut source, n, mirror, triangle));
        let [x, y] = [&a, &b].map(|a| source.place::<S>(&unless_zero(alpha, &apply(op, a))));
        let mut z = source.place::<S>(&unless_zero(beta, &stored));
        let (x, y, before) = (x.view(), y.view(), z.read());
        match (hermitian, two) {
            (false, false) => z.view_mut().syrk(triangle, op, A::narrow(alpha), &x, A::narrow(beta)),
            (false, true) => z.view_mut().syr2k(triangle, op, A::narrow(alpha), &x, &y, A::narrow(beta)),
            (true, false) => z.view_mut().herk(triangle, op, A::real(alpha.re), &x, A::real(beta.re)),
            (true, true) => z.view_mut().her2k(triangle, op, A::narrow(alpha), &x, &y, A::real(beta.re)),
        }.unwrap();
        if beta == ONE && (alpha == ZERO || k == 0) {
            assert!(same_bits(&z.read(), &before));
            continue;
        }
        let b = if two { &b } else { &a };
        let (mut sum, mut bound) = (a.dot(&apply(mirror, b)) * alpha, magnitudes(&(&a * alpha)).dot(&magnitudes(b).t()));
        if two {
            (sum, bound) = (apply(mirror, &sum) + sum, &bound.t() + &bound);
        }
        let (got, bound) = (read_around_nan(&z, &stored), bound + magnitudes(&(&c * beta)));
        assert_entries::<A>(&got, &keep(&(sum + c * beta), triangle, ZERO), &bound, (n, k, triangle, mirror, op, two, alpha, beta));
        assert!(!hermitian || got.diag().iter().all(|entry| entry.im == 0.0));
    });
}

/// The diagonal crosses a register tile in every way that it can.
fn updates_stop_at_the_diagonal<S: Site, A: Scalar>() {
    let mut source = Source::<A>::new(52);
    each!(n in 1..=26, triangle in TRIANGLES, _layout in 0..4, {
        let ones = source.place::<S>(&Dense::ones((n, 3)));
        let mut c = source.place::<S>(&Dense::ones((n, n)));
        c.view_mut().syrk(triangle, Op::NoTrans, A::narrow(ONE), &ones.view(), A::narrow(ONE)).unwrap();
        assert_eq!(widen(&c.read()), keep(&(Dense::ones((n, n)) * 4.0), triangle, ONE), "{n} {triangle:?}");
    });
}

/// Large enough to be cut into quarters. Small integers make every entry exact.
#[test]
fn a_large_update_is_exact() {
    const ORDER: usize = 8200;
    let integers = |step: usize| {
        Array2::from_shape_fn((ORDER, 1), |(i, _)| Complex32::new((i * step % 13) as f32, (i % 7) as f32))
    };
    let (x, y, alpha) = (integers(3), integers(5), Complex32::new(1.0, 2.0));
    let mut c = Array2::from_elem((ORDER, ORDER), Complex32::ONE);
    c.her2k(Triangle::Lower, Op::NoTrans, alpha, &x, &y, 3.0).unwrap();
    let term = |i: usize, j: usize| alpha * x[(i, 0)] * y[(j, 0)].conj();
    let expected = |i, j| if i < j { Complex32::ONE } else { term(i, j) + term(j, i).conj() + 3.0 };
    assert_eq!(c.indexed_iter().find(|&((i, j), &found)| found != expected(i, j)), None);
}

for_every_site_and_scalar!(products, updates, updates_stop_at_the_diagonal);

#[test]
fn bad_arguments_write_nothing() {
    let (mut c, tall) = (Dense::ones((2, 2)), Dense::ones((3, 2)));
    let lower = Triangle::Lower;
    assert!(matches!(c.herk(lower, Op::Trans, 1.0, &tall, 0.0), Err(Error::InvalidArgument { .. })));
    assert!(matches!(c.syrk(lower, Op::ConjTrans, ONE, &tall, ZERO), Err(Error::InvalidArgument { .. })));
    for refused in [
        c.herk(lower, Op::NoTrans, 1.0, &tall, 0.0),
        c.syr2k(lower, Op::Trans, ONE, &tall, &Dense::ones((2, 2)), ZERO),
        c.hemm(Side::Left, lower, ONE, &tall, &Dense::ones((2, 2)), ZERO),
        c.symm(Side::Right, lower, ONE, &Dense::ones((2, 2)), &tall, ZERO),
        tall.clone().herk(lower, Op::NoTrans, 1.0, &tall, 0.0),
    ] {
        assert!(matches!(refused, Err(Error::Shape { .. })));
    }
    assert_eq!(c, Dense::ones((2, 2)));
}
