//! Block reflectors, against the dense product of their elementary reflectors.

use crate::support::*;

pub const DIRECTIONS: [Direction; 2] = [Direction::Forward, Direction::Backward];
pub const STORAGES: [Vectors; 2] = [Vectors::Columnwise, Vectors::Rowwise];

pub fn t_triangle(direction: Direction) -> Triangle {
    if direction == Direction::Forward { Triangle::Upper } else { Triangle::Lower }
}

pub fn stored_as(vectors: Vectors, v: &Dense) -> Dense {
    if vectors == Vectors::Columnwise { v.clone() } else { adjoint(v) }
}

/// Vectors in columns, with their ones and zeros, and the same with NaN in those places.
pub fn householder_vectors<A: Scalar>(
    source: &mut Source<A>,
    [len, count]: [usize; 2],
    direction: Direction,
) -> (Dense, Dense) {
    let past_one = |(i, j): (usize, usize)| match direction {
        Direction::Forward => i as isize - j as isize,
        Direction::Backward => (len - count + j) as isize - i as isize,
    };
    let v = source.uniform([len, count]);
    (
        masked(&masked(&v, ZERO, |at| past_one(at) > 0), ONE, |at| past_one(at) != 0),
        masked(&v, NAN, |at| past_one(at) > 0),
    )
}

/// `H₀ H₁ … c`, or the reverse product for a backward reflector.
pub fn reflect_one_by_one(v: &Dense, tau: &[Complex64], direction: Direction, mut c: Dense) -> Dense {
    let mut order: Vec<usize> = (0..tau.len()).collect();
    if direction == Direction::Forward {
        order.reverse();
    }
    for j in order {
        let v = v.slice(s![.., j..=j]).to_owned();
        c = &c - v.dot(&adjoint(&v).dot(&c)) * tau[j];
    }
    c
}

pub fn check<S: Site, A: Scalar>(
    source: &mut Source<A>,
    [len, count, others]: [usize; 3],
    direction: Direction,
    vectors: Vectors,
) {
    let (v, stored) = householder_vectors(source, [len, count], direction);
    // A τ of zero is the identity; the others make each reflector unitary.
    let tau = v.columns().into_iter().map(|column| {
        let turn = if A::COMPLEX { Complex64::cis(source.scalar().re) } else { ONE };
        A::narrow(
            (turn + 1.0) / column.iter().map(Complex64::norm_sqr).sum::<f64>()
                * source.pick(&[0.0, 1.0, 1.0, 1.0]),
        )
        .widen()
    });
    let tau: Vec<Complex64> = tau.collect();
    let stored = source.place::<S>(&stored_as(vectors, &stored));
    let placed_tau =
        place::<S, _, _>(&Array1::from_iter(tau.iter().map(|&tau| A::narrow(tau))), source.pick(&LAYOUTS));
    let t = widen(&stored.view().larft(direction, vectors, &placed_tau.view()).unwrap());
    assert_eq!(t, keep(&t, t_triangle(direction), ZERO));
    let t = source.place::<S>(&keep(&t, t_triangle(direction), NAN));
    let (v_view, t_view) = (stored.view(), t.view());
    let h = BlockReflector::new(&v_view, &t_view).direction(direction).vectors(vectors);

    each!(side in SIDES, op in UNITARY_OPS, {
        let c = source.uniform(shape_on(side, len, others));
        let mut x = source.place::<S>(&c);
        x.view_mut().apply_block_reflector(side, op, &h).unwrap();

        // Hᴴ is the product, in the other order, of the reflectors with conjugated τ.
        let from_left = if side == Side::Left { Op::NoTrans } else { Op::ConjTrans };
        let expected = if op == from_left {
            reflect_one_by_one(&v, &tau, direction, apply(from_left, &c))
        } else {
            let other = DIRECTIONS[usize::from(direction == Direction::Forward)];
            reflect_one_by_one(&v, &tau.iter().map(Complex64::conj).collect::<Vec<_>>(), other, apply(from_left, &c))
        };
        let case = (len, count, others, direction, vectors, side, op);
        assert_ratio::<A>(&widen(&x.read()), &apply(from_left, &expected), len, norm(&c), case);
    });
}

fn every_variant<S: Site, A: Scalar>() {
    let mut source = Source::<A>::new(20);
    each!(direction in DIRECTIONS, vectors in STORAGES, len in SIZES, count in SIZES.into_iter().filter(|&count| count <= len), {
        let others = source.pick(&SIZES);
        check::<S, A>(&mut source, [len, count, others], direction, vectors);
    });
}

fn sizes_across_blocks<S: Site, A: Scalar>() {
    let mut source = Source::<A>::new(21);
    each!(shape in [[200, 32, 131], [131, 17, 200], [1100, 31, 37], [150, 33, 70], [270, 260, 9], [70, 9, 8500]], direction in DIRECTIONS, {
        let vectors = source.pick(&STORAGES);
        check::<S, A>(&mut source, shape, direction, vectors);
    });
}

for_every_site_and_scalar!(every_variant, sizes_across_blocks);

/// Small integers keep every sum exact. On a GPU, these shapes have from 4 to 133 parts of 128 rows, and
/// enough columns that each block takes several rounds of strips.
fn large_targets_are_exact<S: Site>() {
    let mut source = Source::<f64>::new(22);
    let shapes =
        [[385, 32, 9600], [1000, 7, 4700], [4225, 32, 1001], [16384, 32, 420], [16896, 5, 33], [16897, 5, 9]];
    each!(shape in shapes, layout in [Layout::ColumnMajor, Layout::RowMajor], {
        let [len, count, others] = shape;
        let mut integers = |shape| Array2::from_shape_simple_fn(shape, || source.pick(&[-2.0, -1.0, 0.0, 1.0, 3.0]));
        let [mut v, mut t, c] = [[len, count], [count, count], [len, others]].map(&mut integers);
        let [placed_v, placed_t, mut x] = [&v, &t, &c].map(|a| place::<S, f64, _>(a, layout));
        let (v_view, t_view) = (placed_v.view(), placed_t.view());
        x.view_mut().apply_block_reflector(Side::Left, Op::NoTrans, &BlockReflector::new(&v_view, &t_view)).unwrap();

        for j in 0..count {
            v.slice_mut(s![..j, j]).fill(0.0);
            v[(j, j)] = 1.0;
            t.slice_mut(s![j + 1.., j]).fill(0.0);
        }
        assert!(x.read() == &c - v.dot(&t.dot(&v.t().dot(&c))), "{shape:?}, {layout:?}");
    });
}

fn a_bad_entry_spoils_only_its_column<S: Site>() {
    each!(bad in [f64::INFINITY, f64::NAN, f64::from_bits(u64::MAX), f64::from_bits(u64::MAX >> 1)], {
        let mut c = Array2::ones((600, 40));
        c[(300, 7)] = bad;
        let [mut x, v, t] = [c, Array2::ones((600, 1)), array![[1.0]]].map(|a| place::<S, f64, _>(&a, Layout::ColumnMajor));
        x.view_mut().apply_block_reflector(Side::Left, Op::NoTrans, &BlockReflector::new(&v.view(), &t.view())).unwrap();
        for ((i, j), &entry) in x.read().indexed_iter() {
            assert!(if j == 7 { !entry.is_finite() } else { entry == -599.0 }, "{bad} gave {entry} at {i}, {j}");
        }
    });
}

for_every_site!(large_targets_are_exact, a_bad_entry_spoils_only_its_column);

#[test]
fn the_direction_picks_the_triangle_on_either_side() {
    let (v, t) = (array![[1.0, 1.0], [1.0, 0.0], [0.0, 1.0]], array![[1.0, 0.0], [-1.0, 1.0]]);
    let h = BlockReflector::new(&v, &t).direction(Direction::Backward);
    let (mut column, mut row) = (array![[1.0], [2.0], [3.0]], array![[1.0, 2.0, 3.0]]);
    column.apply_block_reflector(Side::Left, Op::NoTrans, &h).unwrap();
    row.apply_block_reflector(Side::Right, Op::NoTrans, &h).unwrap();
    assert_eq!((column, row), (array![[-3.0], [-1.0], [2.0]], array![[-2.0, 3.0, -1.0]]));
}

#[test]
fn a_plain_transpose_is_for_real_elements_only() {
    let (v, t) = (array![[1.0, 0.0], [2.0, 1.0]], array![[1.0, 3.0], [0.0, 2.0]]);
    let [plain, conjugate] = [Op::Trans, Op::ConjTrans].map(|op| {
        let mut c = Array2::eye(2);
        c.apply_block_reflector(Side::Left, op, &BlockReflector::new(&v, &t)).unwrap();
        c
    });
    assert_eq!(plain, conjugate);
    let (mut c, one) = (array![[ONE]], array![[ONE]]);
    let refused = c.apply_block_reflector(Side::Left, Op::Trans, &BlockReflector::new(&one, &one));
    assert!(matches!(refused, Err(Error::InvalidArgument { .. })) && c == one);
}

#[test]
fn bad_shapes_write_nothing() {
    let ones = |rows, cols| Array2::<f32>::ones((rows, cols));
    let mut c = ones(3, 2);
    for (v, t) in [
        (ones(2, 2), ones(2, 2)),
        (ones(3, 4), ones(4, 4)),
        (ones(3, 2), ones(2, 3)),
        (ones(3, 2), ones(1, 1)),
    ] {
        assert!(matches!(
            c.apply_block_reflector(Side::Left, Op::NoTrans, &BlockReflector::new(&v, &t)),
            Err(Error::Shape { .. })
        ));
    }
    assert_eq!(c, ones(3, 2));
    assert!(c.larft(Direction::Forward, Vectors::Columnwise, &array![1.0]).is_err());
    assert!(c.larft(Direction::Forward, Vectors::Rowwise, &array![1.0, 1.0, 1.0]).is_err());
}
