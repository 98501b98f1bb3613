//! The Householder kernels on two tiles, against reflectors applied to the whole stack.

use crate::qr::{blocked_t, other, taus};
use crate::reflector::{DIRECTIONS, STORAGES, reflect_one_by_one, stored_as, t_triangle};
use crate::support::*;

/// `v` with `rest` outside the pentagon whose trapezoid has `l` rows.
pub fn pentagon(v: &Dense, l: usize, direction: Direction, rest: Complex64) -> Dense {
    let (len, count) = v.dim();
    masked(
        v,
        rest,
        |(i, j)| if direction == Direction::Forward { i + l <= len + j } else { j + l <= count + i },
    )
}

type Tile<'a, S, A> = <S as Site>::ViewMut<'a, A, Ix2>;

/// Checks a kernel that multiplies two tiles by `op(q)`, where `q` acts on their stack. The first
/// has `count` rows, and both have `spare` more that must be left alone.
fn check_product<S: Site, A: Scalar>(
    source: &mut Source<A>,
    (q, count, spare): (&Dense, usize, [usize; 2]),
    kernel: impl Fn(Side, Op, &mut Tile<S, A>, &mut Tile<S, A>) -> Result<(), Error>,
) {
    each!(side in SIDES, op in UNITARY_OPS, {
        let (others, from_left) = (source.pick(&[0, 1, 3, 10]), if side == Side::Left { Op::NoTrans } else { Op::ConjTrans });
        let parts = [source.uniform([count, others]), source.uniform([q.nrows() - count, others])];
        let stored = [0, 1].map(|i| apply(from_left, &stack(&parts[i], &Dense::from_elem((spare[i], others), NAN))));
        let mut tiles = stored.each_ref().map(|a| source.place::<S>(a));
        let [a1, a2] = &mut tiles;
        kernel(side, op, &mut a1.view_mut(), &mut a2.view_mut()).unwrap();
        let got = [0, 1].map(|i| apply(from_left, &read_around_nan(&tiles[i], &stored[i])).slice_move(s![..parts[i].nrows(), ..]));
        let expected = apply(if op == from_left { Op::NoTrans } else { Op::ConjTrans }, q).dot(&stack(&parts[0], &parts[1]));
        assert_ratio::<A>(&stack(&got[0], &got[1]), &expected, q.nrows(), norm(&expected), (q.dim(), count, side, op));
    });
}

fn check<S: Site, A: Scalar>(source: &mut Source<A>, [m, n, l, ib]: [usize; 4], scale: f64) {
    let form = if l == 0 { source.pick(&UNITARY_OPS) } else { Op::NoTrans };
    let (r, b) =
        (rounded::<A>(&(source.uniform([n, n]) * scale)), rounded::<A>(&(source.uniform([m, n]) * scale)));
    let stored =
        [keep(&r, Triangle::Upper, NAN), pentagon(&b, l, Direction::Forward, NAN)].map(|a| apply(form, &a));
    let [mut x, mut y] = stored.each_ref().map(|a| source.place::<S>(a));
    let t = match (form, l) {
        (Op::ConjTrans, _) => widen(&x.view_mut().tslqt(&mut y.view_mut(), ib).unwrap()),
        (_, 0) => widen(&x.view_mut().tsqrt(&mut y.view_mut(), ib).unwrap()),
        _ => widen(&x.view_mut().tpqrt(&mut y.view_mut(), l, ib).unwrap()),
    };
    let (new_r, v2) =
        (apply(form, &read_around_nan(&x, &stored[0])), apply(form, &read_around_nan(&y, &stored[1])));
    let q = reflect_one_by_one(&stack(&Dense::eye(n), &v2), &taus(&t), Direction::Forward, Dense::eye(n + m));
    let (a, case) = (
        stack(&keep(&r, Triangle::Upper, ZERO), &pentagon(&b, l, Direction::Forward, ZERO)),
        (m, n, l, ib, form),
    );
    assert_ratio::<A>(&q.slice(s![.., ..n]).dot(&new_r), &a, m + n, norm(&a), case);
    assert_ratio::<A>(&adjoint(&q).dot(&q), &Dense::eye(m + n), m + n, 1.0, case);

    let (v, t) = (y.view(), source.place::<S>(&blocked_t(&t)));
    check_product::<S, A>(source, (&q, n, [2, 0]), |side, op, a1, a2| match (form, l) {
        (Op::ConjTrans, _) => a1.tsmlq(side, other(op), a2, &v, &t.view()),
        (_, 0) => a1.tsmqr(side, op, a2, &v, &t.view()),
        _ => a1.tpmqrt(side, op, l, a2, &v, &t.view()),
    });
    if l == m && form == Op::NoTrans {
        let spare = if m == n { 3 } else { 0 };
        let v =
            source.place::<S>(&stack(&keep(&v2, Triangle::Upper, NAN), &Dense::from_elem((spare, n), NAN)));
        check_product::<S, A>(source, (&q, n, [1, spare]), |side, op, a1, a2| {
            a1.ttmqr(side, op, a2, &v.view(), &t.view())
        });
    }
}

fn factors_and_products<S: Site, A: Scalar>() {
    let mut source = Source::<A>::new(80);
    each!(m in SIZES, n in SIZES, l in [0, m.min(n) / 2, m.min(n)], {
        let (ib, scale) = (source.pick(&BLOCKS), source.pick(&Source::<A>::conditions_and_scales()).1);
        check::<S, A>(&mut source, [m, n, l, ib], scale);
    });
    for sizes in [[40, 140, 0, 7], [40, 135, 0, 64], [135, 135, 135, 32], [70, 140, 33, 200]] {
        check::<S, A>(&mut source, sizes, 1.0);
    }
}

fn one_block<S: Site, A: Scalar>() {
    let mut source = Source::<A>::new(81);
    each!(direction in DIRECTIONS, vectors in STORAGES, len in [0, 1, 5, 50], count in [0, 1, 3, 40], l in [0, len.min(count) / 2, len.min(count)], {
        let (v2, t) = (source.uniform([len, count]), source.uniform([count, count]));
        let v = stack(&Dense::eye(count), &pentagon(&v2, l, direction, ZERO));
        let h = Dense::eye(count + len) - v.dot(&keep(&t, t_triangle(direction), ZERO)).dot(&adjoint(&v));
        let v2 = source.place::<S>(&stored_as(vectors, &pentagon(&v2, l, direction, NAN)));
        let t = source.place::<S>(&keep(&t, t_triangle(direction), NAN));
        let (v2, t) = (v2.view(), t.view());
        let reflector = BlockReflector::new(&v2, &t).direction(direction).vectors(vectors);
        check_product::<S, A>(&mut source, (&h, count, [0, 0]), |side, op, a1, a2| a1.parfb(side, op, l, a2, &reflector));
    });
}

/// Wide enough for threads to take a strip each.
fn wide_tiles<S: Site, A: Scalar>() {
    let (mut source, [len, count, others]) = (Source::<A>::new(82), [70, 40, 1701]);
    let [v, t, top, bottom] =
        [[len, count], [count, count], [count, others], [len, others]].map(|shape| source.uniform(shape));
    let [placed_v, placed_t, mut a1, mut a2] = [&v, &t, &top, &bottom].map(|a| source.place::<S>(a));
    let (v_view, t_view) = (placed_v.view(), placed_t.view());
    a1.view_mut()
        .parfb(Side::Left, Op::NoTrans, 0, &mut a2.view_mut(), &BlockReflector::new(&v_view, &t_view))
        .unwrap();
    let w = keep(&t, Triangle::Upper, ZERO).dot(&(&top + adjoint(&v).dot(&bottom)));
    let expected = stack(&(top - &w), &(bottom - v.dot(&w)));
    assert_ratio::<A>(
        &stack(&widen(&a1.read()), &widen(&a2.read())),
        &expected,
        len,
        norm(&expected),
        others,
    );
}

for_every_site_and_scalar!(factors_and_products, one_block, wide_tiles);

#[test]
fn a_rowwise_trapezoid_from_the_left() {
    let (v, t) = (array![[0.0, 1.0, 0.0], [1.0, 1.0, 1.0]], array![[1.0, -0.5], [0.0, 0.5]]);
    let (mut a, mut b) = (array![[1.0, 2.0], [3.0, 4.0]], array![[5.0, 6.0], [7.0, 8.0], [9.0, 10.0]]);
    a.parfb(Side::Left, Op::NoTrans, 2, &mut b, &BlockReflector::new(&v, &t).vectors(Vectors::Rowwise))
        .unwrap();
    assert_eq!((a, b), (array![[5.0, 6.0], [-9.0, -10.0]], array![[-7.0, -8.0], [-1.0, -2.0], [-3.0, -4.0]]));
}

#[test]
fn bad_arguments_write_nothing() {
    let ones = |rows, cols| Array2::<f64>::ones((rows, cols));
    let (mut a, mut b, left, plain) = (ones(2, 2), ones(3, 2), Side::Left, Op::NoTrans);
    for refused in [
        a.tsqrt(&mut b, 0).map(drop),
        a.tpqrt(&mut b, 3, 1).map(drop),
        a.tpmqrt(left, plain, 3, &mut b, &ones(3, 2), &ones(1, 2)),
        a.tsmqr(left, plain, &mut b, &ones(3, 2), &ones(0, 2)),
    ] {
        assert!(matches!(refused, Err(Error::InvalidArgument { .. })));
    }
    for refused in [
        b.tsqrt(&mut a, 1).map(drop),
        a.tslqt(&mut b, 1).map(drop),
        a.tsmqr(left, plain, &mut b, &ones(3, 3), &ones(1, 3)),
        a.ttmqr(Side::Right, plain, &mut b, &ones(2, 2), &ones(1, 2)),
        a.tsmlq(left, plain, &mut b, &ones(3, 2), &ones(1, 2)),
        a.parfb(left, plain, 0, &mut b, &BlockReflector::new(&ones(3, 2), &ones(1, 2))),
    ] {
        assert!(matches!(refused, Err(Error::Shape { .. })));
    }
    assert_eq!((a, b), (ones(2, 2), ones(3, 2)));
}
