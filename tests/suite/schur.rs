//! General eigenproblems, and the Schur form.

use std::f64::consts::TAU;
use std::fmt::Debug;

use ndarray::Dimension;
use num_traits::ToPrimitive;

use crate::support::*;

/// Orders on both sides of each change of method, on either device.
const SMALL_ORDERS: [usize; 8] = [1, 2, 3, 4, 5, 10, 32, 33];
pub const LARGE_ORDERS: [usize; 5] = [48, 49, 65, 90, 131];

fn complex<R: ToPrimitive + Clone, D: Dimension>(values: Array<Complex<R>, D>) -> Array<Complex64, D> {
    values.mapv(|z| c64(z.re.to_f64().unwrap(), z.im.to_f64().unwrap()))
}

/// The types of LAPACK's tests of `geev` and `gees`.
fn lapack_types<A: Scalar>(source: &mut Source<A>, n: usize) -> Vec<Dense> {
    let (ulp, [.., (_, tiny), (_, huge)]) = (2.0 * A::ROUNDOFF, Source::<A>::conditions_and_scales());
    let along = |k: usize| k as f64 / (n.max(2) - 1) as f64;
    let spectra: [&dyn Fn(usize) -> f64; 3] =
        [&|k| 1.0 - along(k) * (1.0 - ulp), &|k| ulp.powf(along(k)), &|k| if k == 0 { 1.0 } else { ulp }];
    let diagonals = spectra.map(|value| {
        Dense::from_diag(&Array1::from_shape_fn(n, |k| ONE * value(k) * source.pick(&[-1.0, 1.0])))
    });
    let mut pairs = with_diagonal(&Dense::zeros((n, n)), source.scalar());
    for k in (1..n).step_by(2) {
        let [a, b] = [source.scalar(), source.scalar()];
        pairs.slice_mut(s![k - 1..=k, k - 1..=k]).assign(&array![[a, b], [-b, a]]);
    }
    let mut types = vec![Dense::zeros((n, n)), Dense::eye(n), jordan(n, 1.0).reversed_axes()];
    types.extend(diagonals.iter().cloned().chain([&diagonals[0] * tiny, &diagonals[0] * huge]));
    let grades = Source::<A>::spectrum([n, n], ulp.sqrt().recip());
    let inverse_grades = grades.mapv(|grade| if grade == ZERO { ZERO } else { grade.inv() });
    for diagonal in diagonals.iter().chain([&pairs]) {
        let (u, v) = (source.unitary(n), source.unitary(n));
        let upper = masked(&source.uniform([n, n]), ZERO, |(i, j)| j > i + 1);
        let similar = u.dot(&(diagonal + upper)).dot(&adjoint(&u));
        types.extend([
            v.dot(&grades).dot(&similar).dot(&inverse_grades).dot(&adjoint(&v)) * ulp.sqrt(),
            similar,
        ]);
    }
    let sparse = masked(&source.uniform([n, n]), ZERO, |(i, j)| {
        n < 4 || (2..n - 1).contains(&i) && (1..n - 2).contains(&j)
    });
    for a in [types[types.len() - 2].clone(), sparse] {
        types.extend([&a * tiny, &a * huge, a]);
    }
    types.iter().map(rounded::<A>).collect()
}

/// What people bring: constants, offsets, permutations, chains, and matrices that are far from normal.
pub fn everyday_types<A: Scalar>(source: &mut Source<A>, n: usize) -> Vec<Dense> {
    let (dense, weights) = (source.uniform([n, n]), magnitudes(&source.uniform([n, n])));
    let chain = &weights / &weights.sum_axis(Axis(1)).insert_axis(Axis(1));
    let types = [
        Dense::ones((n, n)),
        &dense + 1e3,
        &dense + Dense::eye(n) * 1e4,
        &dense - &dense.t(),
        masked(&dense, ZERO, |(i, j)| i / 2 == j / 2 || i > j),
        cyclic_shift(n),
        chain,
        grcar(n),
        frank(n),
        gaussian_kernel([n, n], 0.1, 0.0),
        from_fn(n, |i, j| if i.abs_diff(j) == 1 { 1.0 + f64::from(i > j) } else { 0.0 }),
        dense,
    ];
    types.iter().map(rounded::<A>).collect()
}

pub struct Eig {
    pub values: Array1<Complex64>,
    pub right: Dense,
    pub left: Dense,
    pub conditions: Array1<f64>,
}

pub fn eig<A: Scalar>(a: &Dense) -> Eig {
    let factor = narrow::<A>(a).eig_factor().unwrap();
    let (left, conditions) = (factor.left_vectors().unwrap(), factor.condition_numbers().unwrap());
    let (values, right) = factor.into_parts().unwrap();
    Eig {
        values: complex(values),
        right: complex(right),
        left: complex(left),
        conditions: conditions.mapv(|x| x.to_f64().unwrap()),
    }
}

fn eigenvalues<A: Scalar>(a: &Dense) -> Array1<Complex64> {
    complex(narrow::<A>(a).eigenvalues().unwrap())
}

/// Checks the residuals on both sides, and the rules for order, length and phase.
pub fn check_eig<A: Scalar>(a: &Dense, case: impl Debug + Copy) -> Eig {
    let (found, n, size) = (eig::<A>(a), a.nrows(), norm(a));
    // The sides are scaled first, since squares at the ends of the range would not fit.
    let (unit, tolerance) = (if size > 0.0 { size } else { 1.0 }, 8.0 * A::ROUNDOFF * (n as f64).sqrt());
    let (scaled, values) = (a / unit, &found.values / unit);
    assert_ratio::<A>(
        &scaled.dot(&found.right),
        &(&found.right * &values),
        n,
        norm(&found.right),
        ("right", case),
    );
    let conjugates = values.mapv(|value| value.conj());
    assert_ratio::<A>(
        &adjoint(&scaled).dot(&found.left),
        &(&found.left * &conjugates),
        n,
        norm(&found.left),
        ("left", case),
    );
    assert!(found.conditions.iter().all(|&number| number >= 1.0), "{case:?}");
    assert!(found.values.iter().map(|z| (z.re, z.im.abs())).is_sorted(), "{case:?}");
    for vectors in [&found.right, &found.left] {
        for (j, vector) in vectors.columns().into_iter().enumerate() {
            let (length, largest) = (
                vector.iter().map(Complex64::norm_sqr).sum::<f64>().sqrt(),
                worst(vector.mapv(Complex64::norm)),
            );
            assert!((length - 1.0).abs() < tolerance, "length {length} in {case:?}");
            assert!(
                vector.iter().any(|z| z.im == 0.0 && z.re > largest - tolerance),
                "the phase in {case:?}"
            );
            if !A::COMPLEX {
                let partner = j.wrapping_add_signed(found.values[j].im.partial_cmp(&0.0).unwrap() as isize);
                assert_eq!(found.values[partner], found.values[j].conj(), "{case:?}");
                assert_eq!(vectors.column(partner), vector.mapv(|z| z.conj()), "{case:?}");
            }
        }
    }
    // Each of the values alone is one of these, to within what its condition allows.
    let alone = eigenvalues::<A>(a) / unit;
    for (value, condition) in values.iter().zip(&found.conditions) {
        let distance = alone.iter().map(|other| (other - value).norm()).fold(f64::INFINITY, f64::min);
        assert!(distance <= 30.0 * n as f64 * A::ROUNDOFF * condition, "{distance} in {case:?}");
    }
    found
}

/// Checks `A = Q T Qᴴ`, the shape of `T`, and its `values`.
fn assert_form<A: Scalar>(
    a: &Dense,
    (q, t): (&Dense, &Dense),
    values: &Array1<Complex64>,
    case: impl Debug + Copy,
) {
    let n = a.nrows();
    assert_ratio::<A>(&adjoint(q).dot(q), &Dense::eye(n), n, 1.0, ("Q", case));
    assert_ratio::<A>(&q.dot(t).dot(&adjoint(q)), a, n, norm(a), ("A", case));
    let mut expected = t.diag().to_owned();
    for ((i, j), entry) in t.indexed_iter().filter(|&((i, j), &entry)| i > j && entry != ZERO) {
        assert!(!A::COMPLEX && i == j + 1 && expected[j].im == 0.0, "({i}, {j}) in {case:?}");
        assert!(
            t[(i, i)] == t[(j, j)] && entry.re.signum() != t[(j, i)].re.signum(),
            "block {j} in {case:?}"
        );
        let im = entry.re.abs().sqrt() * t[(j, i)].re.abs().sqrt();
        (expected[j].im, expected[i].im) = (im, -im);
    }
    let is_near = |(found, right): (&Complex64, &Complex64)| {
        (found - right).norm() <= 8.0 * A::ROUNDOFF * (right.norm() + A::SMALLEST_NORMAL)
    };
    assert!(values.iter().zip(&expected).all(is_near), "{case:?}");
}

fn assert_factor<A: Scalar>(
    a: &Dense,
    factor: &SchurFactor<Array2<A>>,
    case: impl Debug + Copy,
) -> Array1<Complex64> {
    let values = complex(factor.values().unwrap());
    assert_form::<A>(a, (&widen(&factor.q().unwrap()), &widen(&factor.t().unwrap())), &values, case);
    values
}

/// Checks the Schur form before and after a reordering, which moves the values of the left half-plane up.
pub fn check_form<A: Scalar>(a: &Dense, case: impl Debug + Copy) {
    let mut factor = narrow::<A>(a).schur_factor().unwrap();
    let before = assert_factor(a, &factor, case);
    let outcome = factor.reorder(|z| z.re < A::real(0.0));
    let after = assert_factor(a, &factor, ("reordered", case));
    let Ok(count) = outcome else {
        return assert!(matches!(outcome, Err(Error::UnstableSwap { .. })) && !A::COMPLEX, "{case:?}");
    };
    assert_eq!(count, before.iter().filter(|z| z.re < 0.0).count(), "{case:?}");
    // Each value may be ill-conditioned, but the swaps hardly change the trace of either part.
    let trace: Complex64 = before.iter().filter(|z| z.re < 0.0).sum();
    assert!((after.slice(s![..count]).sum() - trace).norm() <= A::ROUNDOFF.sqrt() * norm(a), "{case:?}");
}

fn lapack_ratios<A: Scalar>() {
    let mut source = Source::<A>::new(310);
    for n in SMALL_ORDERS.into_iter().chain(LARGE_ORDERS) {
        let types = [lapack_types(&mut source, n), everyday_types(&mut source, n)].concat();
        // Each large order takes its share of the types.
        for (kind, a) in types.iter().enumerate().filter(|(kind, _)| n < 40 || kind % 3 == n % 3) {
            check_eig::<A>(a, (n, kind));
            check_form::<A>(a, (n, kind));
        }
    }
}

/// Several chains of bulges, and windows of every kind.
fn a_larger_order<A: Scalar>() {
    for (kind, a) in [Source::<A>::new(311).uniform([301, 301]), cyclic_shift(200)].iter().enumerate() {
        check_eig::<A>(a, kind);
        check_form::<A>(a, kind);
    }
}

#[track_caller]
fn assert_values(found: &Array1<Complex64>, expected: &[Complex64], tolerance: f64) {
    assert_eq!(found.len(), expected.len());
    for right in expected {
        assert!(found.iter().any(|value| (value - right).norm() <= tolerance), "{right} is not in {found}");
    }
}

#[track_caller]
fn assert_along(vector: ndarray::ArrayView1<Complex64>, direction: &[Complex64], tolerance: f64) {
    let direction = Array1::from(direction.to_vec());
    let share = direction.mapv(|z| z.conj()).dot(&vector) / direction.mapv(|z| z.norm_sqr()).sum();
    assert!(worst((&vector - direction * share).mapv(Complex64::norm)) <= tolerance, "{vector}");
}

fn what_has_failed_elsewhere<A: Scalar>() {
    let (tolerance, reals) =
        (64.0 * A::ROUNDOFF, |values: &[f64]| Vec::from_iter(values.iter().map(Complex64::from)));
    let roots = Vec::from_iter((0..5).map(|k| Complex64::cis(TAU * f64::from(k) / 5.0)));
    assert_values(&check_eig::<A>(&cyclic_shift(5), "shift").values, &roots, tolerance);

    for (h, turn) in [-5, -10, -20, -30, -45]
        .map(|k| 2_f64.powi(k))
        .into_iter()
        .flat_map(|h| [(h, ONE), (h, Complex64::I)])
    {
        let turn = if A::COMPLEX { turn } else { ONE };
        let swaps =
            real(&[[0.0, 1.0, 0.0, 0.0], [1.0, 0.0, h, 0.0], [0.0, -h, 0.0, 1.0], [0.0, 0.0, 1.0, 0.0]])
                * turn;
        let value = c64((1.0 - h * h / 4.0).sqrt(), h / 2.0);
        let expected = [value, -value, value.conj(), -value.conj()].map(|value| value * turn);
        assert_values(&check_eig::<A>(&swaps, h).values, &expected, tolerance);
    }

    let corner = 2_f64.powi(if A::ROUNDOFF < 1e-10 { -180 } else { -90 });
    let found = check_eig::<A>(&real(&[[2.0, 1.0, 0.0], [0.0, 5.0, 1.0], [corner, 0.0, 9.0]]), "corner");
    assert_values(&found.values, &reals(&[2.0, 5.0, 9.0]), tolerance);
    for (j, direction) in [[1.0, 0.0, 0.0], [1.0, 3.0, 0.0], [1.0, 7.0, 28.0]].iter().enumerate() {
        assert_along(found.right.column(j), &reals(direction), tolerance);
    }

    let found = check_eig::<A>(&real(&[[5.0, 1.0], [-4.0, 1.0]]), "defective");
    assert_values(&found.values, &reals(&[3.0, 3.0]), tolerance.sqrt());
    (0..2).for_each(|j| assert_along(found.right.column(j), &reals(&[1.0, -2.0]), tolerance.sqrt()));
    assert!(found.conditions[0] > 0.1 / tolerance.sqrt());
    for value in [0.0, 3.0] {
        assert!(
            check_eig::<A>(&jordan(200, value), "Jordan").values.iter().all(|&found| found == value.into())
        );
    }

    let found = check_eig::<A>(&real(&[[1.0, 2.0, 4.0], [0.0, 5.0, 0.0], [0.0, 0.0, 5.0]]), "repeated");
    assert_along(found.right.column(1), &reals(&[1.0, 2.0, 0.0]), tolerance);
    assert_along(found.right.column(2), &reals(&[1.0, 0.0, 1.0]), tolerance);

    let found = check_eig::<A>(&real(&[[2.0, 0.0, 0.0], [1.0, 1.0, -3.0], [1.0, 3.0, 1.0]]), "beside a pair");
    assert_values(&found.values, &[c64(1.0, 3.0), c64(1.0, -3.0), c64(2.0, 0.0)], tolerance);
    assert_along(found.right.column(2), &reals(&[5.0, -1.0, 2.0]), tolerance);
    (0..2).for_each(|j| {
        assert_along(found.right.column(j), &[ZERO, ONE, c64(0.0, -found.values[j].im.signum())], tolerance)
    });
}

/// Scaling these changes their norms little, and leaves LAPACK's vectors with residuals as large as the matrix. It is good for their values.
fn balancing_does_no_harm<A: Scalar>() {
    let mut source = Source::<A>::new(317);
    each!(n in [3, 10, 100], corner in [1e-8, 1e-30], {
        let forsythe = jordan(n, 0.0) + from_fn(n, |i, j| if i == j + n - 1 { corner } else { 0.0 });
        let dense = source.uniform([n, n]);
        let nearly_nilpotent = &dense * &from_fn(n, |i, j| if i < j { 1.0 } else { corner });
        let scattered = dense.mapv(|z| if z.re.abs() * (n as f64) < 3.0 { z * 10_f64.powf(8.0 * source.scalar().re) } else { ZERO });
        for (kind, a) in [&forsythe + &from_fn(n, |i, j| f64::from(i == j) * i as f64 / 100.0), nearly_nilpotent, scattered].iter().enumerate() {
            check_eig::<A>(&rounded::<A>(a), (n, corner, kind));
        }
        let radii = check_eig::<A>(&rounded::<A>(&forsythe), (n, corner)).values.mapv(|z| z.norm() / corner.powf(1.0 / n as f64));
        assert!(n > 10 || worst(radii.mapv(|radius| (radius - 1.0).abs())) < 1e3 * A::ROUNDOFF, "{radii}");
    });
}

/// Balancing undoes mixed units, and shows the diagonal of a triangle whose rows are in any order.
fn units_and_permutations<A: Scalar>() {
    let mut source = Source::<A>::new(312);
    for n in [6, 40, 120] {
        let a = source.uniform([n, n]);
        let (plain, binades) = (eig::<A>(&a), if A::ROUNDOFF < 1e-10 { 900 } else { 90 });
        let found = check_eig::<A>(&in_units(&a, binades), n);
        assert_values(
            &found.values,
            &plain.values.to_vec(),
            30.0 * A::ROUNDOFF * norm(&a) * worst(plain.conditions),
        );

        let shuffled =
            Dense::from_shape_fn((n, n), |(i, j)| if i * 7 % n >= j * 7 % n { a[(i, j)] } else { ZERO });
        assert_values(&check_eig::<A>(&shuffled, n).values, &a.diag().to_vec(), 0.0);
    }
}

fn any_layout_and_batches<S: Site, A: Scalar>() {
    let mut source = Source::<A>::new(313);
    for (count, n) in [(300, 3), (40, 9), (5, 40), (4, 70), (3, 150)] {
        let mut all = Array3::from_shape_simple_fn((count, n, n), || A::narrow(source.scalar()));
        all[(1, n - 1, 0)] = A::narrow(source.pick(&[NAN, f64::INFINITY.into()]));
        let placed = place::<S, _, _>(&all, source.pick(&LAYOUTS));
        let (eig, mut schur) = (placed.view().eig_factor().unwrap(), placed.view().schur_factor().unwrap());
        let counts = schur.reorder(|z| z.re < A::real(0.0)).unwrap();
        for failures in [eig.failures(), schur.failures()] {
            assert!(matches!(
                failures.unwrap(),
                [ndarray_accel::Failure { matrix: 1, error: Error::NotFinite { .. }, .. }]
            ));
        }
        let [sorted, diagonal] = [eig.values(), schur.values()].map(|all| all.unwrap().to_host());
        let values = [sorted, diagonal, placed.view().eigenvalues().unwrap().to_host()]
            .map(|all| complex(all.unwrap()));
        let sides = [eig.vectors(), eig.left_vectors()].map(|all| complex(all.unwrap().to_host().unwrap()));
        let parts = [schur.q(), schur.t()].map(|all| all.unwrap().to_host().unwrap().mapv(A::widen));
        assert_batch::<A>(&all.mapv(A::widen), values, sides, parts, counts);
    }
}

fn assert_batch<A: Scalar>(
    all: &Array3<Complex64>,
    values: [Dense; 3],
    sides: [Array3<Complex64>; 2],
    parts: [Array3<Complex64>; 2],
    counts: Array1<usize>,
) {
    for (k, a) in all.outer_iter().map(|a| a.to_owned()).enumerate() {
        let [sorted, diagonal, alone] = values.each_ref().map(|all| all.row(k).to_owned());
        let [right, left, q, t] =
            [&sides[0], &sides[1], &parts[0], &parts[1]].map(|all| all.index_axis(Axis(0), k).to_owned());
        if k == 1 {
            assert!(
                [&sorted, &diagonal, &alone]
                    .into_iter()
                    .flatten()
                    .chain([&right, &left, &q, &t].into_iter().flatten())
                    .all(|z| z.re.is_nan())
            );
            assert_eq!(counts[k], 0);
            continue;
        }
        let n = a.nrows();
        assert_ratio::<A>(&a.dot(&right), &(&right * &sorted), n, norm(&a), (n, k));
        assert_ratio::<A>(
            &adjoint(&a).dot(&left),
            &(&left * &sorted.mapv(|z| z.conj())),
            n,
            norm(&a),
            (n, k),
        );
        assert_values(&alone, &sorted.to_vec(), A::ROUNDOFF.sqrt() * norm(&a));
        assert_form::<A>(&a, (&q, &t), &diagonal, (n, k));
        assert!(diagonal.iter().enumerate().all(|(i, z)| (z.re < 0.0) == (i < counts[k])), "{n}, {k}");
    }
}

for_every_scalar!(
    lapack_ratios,
    a_larger_order,
    what_has_failed_elsewhere,
    balancing_does_no_harm,
    units_and_permutations
);
for_every_site_and_scalar!(any_layout_and_batches);

#[test]
fn known_spectra() {
    // The roots of a companion matrix keep their digits, however far apart their sizes are. The bound is LAPACK's error.
    let roots = [1e-8, 1e-4, 1.0, 1e4, 1e8];
    let found = check_eig::<f64>(&companion(&roots), "companion").values;
    assert!(found.iter().zip(roots).all(|(found, root)| (found / root - 1.0).norm() < 4e-12), "{found}");

    // Frank's values come in reciprocal pairs, and the small ones have lost the digits that their condition numbers say.
    let found = check_eig::<f64>(&frank(12), "Frank");
    for k in 0..6 {
        let error = (found.values[k] - found.values[11 - k].inv()).norm();
        assert!(error < found.conditions[k] * f64::EPSILON * norm(&frank(12)), "{k}");
    }
    assert!((1.8e7..1.9e7).contains(&found.conditions[0]), "{}", found.conditions);

    // A walk that drifts to the right has a geometric stationary distribution.
    let n = 30;
    let walk = from_fn(n, |i, j| {
        0.6 * f64::from(j == (i + 1).min(n - 1)) + 0.4 * f64::from(j == i.saturating_sub(1))
    });
    let found = check_eig::<f64>(&walk, "walk");
    assert!((found.values[n - 1] - ONE).norm() < 1e-14);
    assert_along(
        found.left.column(n - 1),
        &Vec::from_iter((0..n).map(|k| 1.5_f64.powi(k as i32).into())),
        1e-13,
    );
}

#[test]
fn a_pair_moves_whole_and_order_is_kept() {
    let a = array![[1.0, 2.0, 3.0, 4.0], [0.0, 5.0, 6.0, 7.0], [0.0, 0.0, 2.0, 4.0], [0.0, 0.0, -1.0, 2.0]];
    let mut factor = a.schur_factor().unwrap();
    assert_eq!(factor.reorder(|z| z.im < 0.0), Ok(2));
    let expected = array![c64(2.0, 2.0), c64(2.0, -2.0), c64(1.0, 0.0), c64(5.0, 0.0)];
    approx::assert_abs_diff_eq!(assert_factor(&widen(&a), &factor, "pair"), expected, epsilon = 1e-14);
    assert_eq!((factor.reorder(|_| false), factor.reorder(|_| true)), (Ok(0), Ok(4)));
}

/// Two pairs that are very close, beside how far their blocks are from normal, cannot change places.
#[test]
fn an_unstable_swap_is_refused() {
    let mut source = Source::<f64>::new(314);
    let draw = |_| {
        let (corner, gap) = (source.uniform([2, 2]).mapv(|z| z.re), 1e-9 * source.scalar().re);
        array![
            [1.0, 1e5, corner[(0, 0)], corner[(0, 1)]],
            [-1e-13, 1.0, corner[(1, 0)], corner[(1, 1)]],
            [0.0, 0.0, 1.0 + gap, 1e5],
            [0.0, 0.0, -1e-13, 1.0 + gap]
        ]
    };
    let mut refused = Vec::new();
    for a in (0..100).map(draw) {
        let (mut factor, mut place) = (a.schur_factor().unwrap(), 0..);
        let outcome = factor.reorder(|_| place.next() >= Some(2));
        assert_factor(&widen(&a), &factor, "after the attempt");
        assert_eq!(factor.failures(), Ok(&[][..]));
        refused.extend(matches!(outcome, Err(Error::UnstableSwap { .. })).then_some(a));
    }
    let both = ndarray::stack![Axis(0), refused[0], Array2::from_diag(&array![1.0, 2.0, 3.0, 4.0])];
    let (mut factor, mut place) = (both.schur_factor().unwrap(), (0..4).cycle());
    assert_eq!(factor.reorder(|_| place.next() >= Some(2)), Ok(array![0, 2]));
    assert!(matches!(
        factor.failures().unwrap(),
        [ndarray_accel::Failure { matrix: 0, error: Error::UnstableSwap { .. }, .. }]
    ));
    assert_eq!(factor.t().unwrap().index_axis(Axis(0), 0), refused[0]);
    assert_eq!((factor.reorder(|_| true), factor.failures()), (Ok(array![4, 4]), Ok(&[][..])));
}

#[test]
fn bad_and_empty_input() {
    for n in [4, 300] {
        let mut a = Array2::<f64>::ones((n, n));
        a[(1, 1)] = f64::INFINITY;
        let errors = [
            a.eigenvalues().err(),
            a.eig_factor().err(),
            a.schur_factor().err(),
            a.matrix_sqrt().err(),
            a.matrix_ln().err(),
            a.matrix_powi(0).err(),
        ];
        assert!(errors.iter().all(|error| matches!(error, Some(Error::NotFinite { .. }))), "{errors:?}");
    }
    assert!(matches!(Array2::<f64>::ones((2, 3)).eigenvalues(), Err(Error::Shape { .. })));
    for shape in [vec![0, 0], vec![3, 0, 0], vec![0, 2, 2]] {
        let a = ArrayD::<f32>::zeros(shape.clone());
        let (values, vectors) = a.eig_factor().unwrap().into_parts().unwrap();
        assert_eq!((values.shape(), vectors.shape()), (&shape[..shape.len() - 1], &shape[..]));
        assert_eq!(a.schur_factor().unwrap().reorder(|_| true).unwrap().sum(), 0);
        for result in [a.matrix_sqrt(), a.matrix_ln(), a.matrix_powi(-2), a.solve_lyapunov(&a)] {
            assert_eq!(result, Ok(a.clone()));
        }
    }
}

#[test]
fn bits_repeat() {
    for n in [20, 140] {
        let a = narrow::<f64>(&Source::<f64>::new(315).uniform([n, n]));
        let [first, second] = [(); 2].map(|()| a.eig_factor().unwrap().into_parts().unwrap());
        assert!(same_bits(&first.0, &second.0) && same_bits(&first.1, &second.1));
    }
}

pub fn each_kernel_once() {
    let mut source = Source::<f64>::new(316);
    for n in [3, 7, 35, 80] {
        // The first row and the last column are isolated, and the rest needs scaling.
        let a = in_units(
            &masked(&source.uniform([n, n]), ZERO, |(i, j)| i == j || n < 5 || i > 0 && j < n - 1),
            10,
        );
        let (values, vectors) = narrow::<f64>(&a).eig_factor().unwrap().into_parts().unwrap();
        assert_ratio::<f64>(&a.dot(&vectors), &(&vectors * &values), n, norm(&a), n);
    }
    check_form::<f64>(&source.uniform([12, 12]), "reordering");
}
