//! Sylvester's and Lyapunov's equations.

use crate::support::*;

/// The solution of `A X + X B = C` or, if it `is_discrete`, of `X − A X B = C`. Without a `b`, it is Lyapunov's equation.
fn solve<A: Scalar>(
    is_discrete: bool,
    a: &Dense,
    b: Option<&Dense>,
    c: &Dense,
) -> ndarray_accel::Result<Dense> {
    let (a, c) = (narrow::<A>(a), narrow::<A>(c));
    let x = match (is_discrete, b.map(narrow::<A>)) {
        (false, Some(b)) => a.solve_sylvester(&b, &c),
        (true, Some(b)) => a.solve_discrete_sylvester(&b, &c),
        (false, None) => a.solve_lyapunov(&c),
        (true, None) => a.solve_discrete_lyapunov(&c),
    };
    x.map(|x| widen(&x))
}

#[track_caller]
fn assert_solution<A: Scalar>(is_discrete: bool, [a, b, c, x]: [&Dense; 4]) {
    let (image, size) = match is_discrete {
        false => (a.dot(x) + x.dot(b), norm(a) + norm(b)),
        true => (x - a.dot(x).dot(b), 1.0 + norm(a) * norm(b)),
    };
    assert_ratio::<A>(&image, c, x.nrows().max(x.ncols()).isqrt(), size * norm(x), (is_discrete, x.dim()));
}

fn check<A: Scalar>(is_discrete: bool, a: &Dense, b: Option<&Dense>, c: &Dense) -> Dense {
    let x = solve::<A>(is_discrete, a, b, c).unwrap();
    assert_solution::<A>(is_discrete, [a, b.unwrap_or(&adjoint(a)), c, &x]);
    x
}

/// A matrix whose eigenvalues are within about a quarter of `−½`, so that it is stable in either sense.
fn stable<A: Scalar>(source: &mut Source<A>, n: usize) -> Dense {
    rounded::<A>(&(source.uniform([n, n]) * (0.25 / (n as f64).sqrt()) - Dense::eye(n) * 0.5))
}

fn residuals<A: Scalar>() {
    let mut source = Source::<A>::new(330);
    each!(is_discrete in [false, true], (m, n) in [(1, 1), (2, 3), (7, 1), (20, 33), (49, 5), (3, 150), (131, 70)], {
        let (a, b, c) = (stable(&mut source, m), stable(&mut source, n), source.uniform([m, n]));
        check::<A>(is_discrete, &a, Some(&b), &c);
        let (symmetric, q) = (rounded::<A>(&((&a + adjoint(&a)) / 2.0)), source.hermitian(m));
        check::<A>(is_discrete, &symmetric, Some(&b), &c);
        for a in [&a, &symmetric] {
            let x = check::<A>(is_discrete, a, None, &q);
            assert_eq!(x, adjoint(&x));
        }
        check::<A>(is_discrete, &a, None, &source.uniform([m, m]));
    });
    for (_, scale) in Source::<A>::conditions_and_scales() {
        let [a, b, c] = [stable(&mut source, 6), stable(&mut source, 5), source.uniform([6, 5])]
            .map(|a| rounded::<A>(&(a * scale)));
        check::<A>(false, &a, Some(&b), &c);
    }
}

/// Each entry of the solution follows the units, and stiff rates are no singularity.
fn mixed_units_and_stiffness<A: Scalar>() {
    let mut source = Source::<A>::new(331);
    each!(is_discrete in [false, true], n in [5, 70], {
        let (a, b, c) = (stable(&mut source, n), stable(&mut source, n), source.uniform([n, n]));
        let units = in_units(&Dense::ones((n, n)), 50);
        let x = solve::<A>(is_discrete, &(&a * &units), Some(&(&b * &units)), &(&c * &units)).unwrap();
        assert_solution::<A>(is_discrete, [&a, &b, &c, &(x / units)]);
    });
    let rates = real(&[[-1e-12, 0.0], [1e-12, -1e12]]);
    let x = solve::<A>(false, &rates, None, &-Dense::eye(2)).unwrap();
    assert!(
        (x[(0, 0)].re / 5e11 - 1.0).abs() < 8.0 * A::ROUNDOFF
            && (x[(1, 1)].re / 5e-13 - 1.0).abs() < 8.0 * A::ROUNDOFF,
        "{x}"
    );
}

fn singular_equations_are_refused<A: Scalar>() {
    let is_refused = |outcome| matches!(outcome, Err(Error::NoSolution { .. }));
    let (a, b) = (real(&[[2.0, 1.0], [0.0, 3.0]]), real(&[[-2.0, 0.0], [0.0, 5.0]]));
    assert!(is_refused(solve::<A>(false, &a, Some(&b), &real(&[[1.0, 1.0], [2.0, 1.0]]))));
    assert!(is_refused(solve::<A>(false, &a, Some(&b), &Dense::zeros((2, 2)))));
    let mut source = Source::<A>::new(332);
    for n in [2, 3, 10, 40, 120] {
        let (dense, c, u) = (source.uniform([n, n]), source.uniform([n, n]), source.unitary(n));
        let defective = rounded::<A>(&u.dot(&jordan(n, 2.0)).dot(&adjoint(&u)));
        let laplacian = from_fn(n, |i, j| if i == j { 1.0 - n as f64 } else { 1.0 });
        let chain = rounded::<A>(&(magnitudes(&dense) / magnitudes(&dense).sum_axis(Axis(0))));
        assert!(is_refused(solve::<A>(false, &dense, Some(&-dense.t().to_owned()), &c)), "{n}");
        assert!(is_refused(solve::<A>(false, &defective, Some(&(Dense::eye(n) * -2.0)), &c)), "{n}");
        assert!(is_refused(solve::<A>(false, &(&dense - adjoint(&dense)), None, &c)), "{n}");
        assert!(is_refused(solve::<A>(false, &laplacian, None, &c)), "{n}");
        assert!(is_refused(solve::<A>(true, &u, None, &c)), "{n}");
        assert!(is_refused(solve::<A>(true, &chain, None, &c)), "{n}");
    }
}

fn batches_broadcast<S: Site, A: Scalar>() {
    let mut source = Source::<A>::new(333);
    for (m, n) in [(3, 2), (20, 9), (160, 4)] {
        let (mut all, b, c) =
            ([(); 3].map(|()| stable(&mut source, m)), stable(&mut source, n), source.uniform([m, n]));
        all[1][(0, 0)] = NAN;
        all[2] = rounded::<A>(&((&all[2] + adjoint(&all[2])) / 2.0));
        let a = place::<S, _, _>(
            &ndarray::stack![Axis(0), all[0], all[1], all[2]].mapv(A::narrow),
            source.pick(&LAYOUTS),
        );
        let x = a
            .view()
            .solve_sylvester(&source.place::<S>(&b).view(), &narrow::<A>(&c))
            .unwrap()
            .to_host()
            .unwrap()
            .mapv(A::widen);
        assert!(x.index_axis(Axis(0), 1).iter().all(|z| z.re.is_nan()));
        [0, 2].into_iter().for_each(|k| {
            assert_solution::<A>(false, [&all[k], &b, &c, &x.index_axis(Axis(0), k).to_owned()])
        });
    }
}

for_every_scalar!(residuals, mixed_units_and_stiffness, singular_equations_are_refused);
for_every_site_and_scalar!(batches_broadcast);

#[test]
fn complex_right_hand_sides() {
    let (a, b) = (real(&[[1.0, 2.0], [-2.0, 1.0]]), real(&[[3.0, 1.0], [0.0, 4.0]]));
    let c = array![[c64(0.0, 4.0), c64(12.0, -1.0)], [c64(0.0, -2.0), c64(1.0, -5.0)]];
    let x = array![[c64(0.0, 1.0), c64(2.0, 0.0)], [ZERO, c64(1.0, -1.0)]];
    approx::assert_abs_diff_eq!(a.solve_sylvester(&b, &c).unwrap(), x, epsilon = 1e-14);
    assert_eq!(array![[c64(-2.0, 5.0)]].solve_lyapunov(&real(&[[-8.0]])), Ok(real(&[[2.0]])));
}

#[test]
fn bad_operands() {
    let (a, b) = (Array2::<f64>::eye(2), Array2::eye(3));
    let shapes = [
        a.solve_sylvester(&b, &a).err(),
        a.solve_lyapunov(&b).err(),
        a.solve_sylvester(&Array2::ones((3, 2)), &a).err(),
    ];
    assert!(shapes.iter().all(|error| matches!(error, Some(Error::Shape { .. }))), "{shapes:?}");
    assert!(matches!(
        Array3::<f64>::ones((2, 1, 1)).solve_lyapunov(&Array3::ones((3, 1, 1))),
        Err(Error::Shape { .. })
    ));
    let nan = Array2::from_elem((2, 2), f64::NAN);
    for outcome in [nan.solve_sylvester(&a, &a), a.solve_sylvester(&nan, &a), a.solve_sylvester(&a, &nan)] {
        assert!(matches!(outcome, Err(Error::NotFinite { .. })));
    }
    let many = a.solve_discrete_sylvester(&(&a * 0.5), &Array3::ones((4, 2, 2))).unwrap();
    assert_eq!(many, Array3::from_elem((4, 2, 2), 2.0));
}

pub fn each_kernel_once() {
    let mut source = Source::<f64>::new(334);
    let (a, b, c) = (stable(&mut source, 9), stable(&mut source, 6), source.uniform([9, 6]));
    [false, true].into_iter().for_each(|is_discrete| drop(check::<f64>(is_discrete, &a, Some(&b), &c)));
    let root = widen(&narrow::<f64>(&-&a).matrix_sqrt().unwrap());
    assert_ratio::<f64>(&root.dot(&root), &-&a, 9, norm(&a), "root");
}
