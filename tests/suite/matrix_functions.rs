//! The square root, the logarithm and integer powers of a matrix.

use std::f64::consts::{FRAC_PI_2, LN_2, PI};

use crate::support::*;

fn sqrt<A: Scalar>(a: &Dense) -> ndarray_accel::Result<Dense> {
    narrow::<A>(a).matrix_sqrt().map(|root| widen(&root))
}

fn ln<A: Scalar>(a: &Dense) -> ndarray_accel::Result<Dense> {
    narrow::<A>(a).matrix_ln().map(|log| widen(&log))
}

/// Taylor's series, for a matrix of moderate norm.
fn exponential(x: &Dense) -> Dense {
    let identity = Dense::eye(x.nrows());
    (1..30).rev().fold(identity.clone(), |rest, k| &identity + x.dot(&rest) / f64::from(k))
}

#[track_caller]
fn check_root<A: Scalar>(a: &Dense) -> Dense {
    let root = sqrt::<A>(a).unwrap();
    assert_ratio::<A>(&root.dot(&root), a, a.nrows(), norm(&root).powi(2), a.dim());
    root
}

/// A matrix whose spectrum is small is the principal logarithm of its exponential, and half of it is that of the root.
fn known_answers<A: Scalar>() {
    let mut source = Source::<A>::new(340);
    for n in [1, 2, 3, 10, 33, 49, 65, 131] {
        let dense = source.uniform([n, n]) / (n as f64).sqrt();
        for log in [&dense - adjoint(&dense), (&dense + adjoint(&dense)) / 2.0, dense] {
            let root = exponential(&(&log / 2.0));
            let a = root.dot(&root);
            let a = rounded::<A>(&if log == adjoint(&log) { (&a + adjoint(&a)) / 2.0 } else { a });
            let found = [sqrt::<A>(&a).unwrap(), ln::<A>(&a).unwrap()];
            assert_ratio::<A>(&found[0], &root, n, norm(&root), ("root", n));
            assert_ratio::<A>(&found[1], &log, n, 1.0 + norm(&log), ("logarithm", n));
            assert!(a != adjoint(&a) || found.iter().all(|x| *x == adjoint(x)));

            let units = in_units(&Dense::ones((n, n)), 40);
            assert_ratio::<A>(
                &(sqrt::<A>(&(&a * &units)).unwrap() / &units),
                &root,
                2 * n,
                norm(&root),
                ("root in units", n),
            );
            assert_ratio::<A>(
                &(ln::<A>(&(&a * &units)).unwrap() / &units),
                &log,
                2 * n,
                1.0 + norm(&log),
                ("logarithm in units", n),
            );
        }
    }
    let log = source.uniform([5, 5]) / 2.0;
    for (_, scale) in Source::<A>::conditions_and_scales() {
        let a = rounded::<A>(&(exponential(&log) * scale));
        check_root::<A>(&a);
        assert_ratio::<A>(
            &ln::<A>(&a).unwrap(),
            &(&log + Dense::eye(5) * scale.ln()),
            5,
            1.0 + scale.ln().abs(),
            scale,
        );
    }
}

fn far_from_normal<A: Scalar>() {
    for n in [4, 70] {
        check_root::<A>(&grcar(n));
        // The logarithm of a Jordan block is Taylor's series of ln(1 + x), laid along the diagonals.
        let series =
            from_fn(n, |i, j| if j > i { -(-1_f64).powi((j - i) as i32) / (j - i) as f64 } else { 0.0 });
        assert_ratio::<A>(&ln::<A>(&jordan(n, 1.0)).unwrap(), &series, n, norm(&series), n);
    }
    // A huge entry calls for many roots, and the small logarithms on the diagonal must survive them.
    let a = rounded::<A>(&real(&[[1.25, 1e20], [0.0, 0.75]]));
    let exact = real(&[[1.25_f64.ln(), a[(0, 1)].re * (1.25_f64 / 0.75).ln() / 0.5], [0.0, 0.75_f64.ln()]]);
    assert_entries::<A>(&ln::<A>(&a).unwrap(), &exact, &magnitudes(&exact), "huge");
    let turn = real(&[[LN_2, -FRAC_PI_2], [FRAC_PI_2, LN_2]]);
    assert_ratio::<A>(&ln::<A>(&real(&[[0.0, -2.0], [2.0, 0.0]])).unwrap(), &turn, 1, 1.0, "a quarter turn");
}

fn singular_matrices_have_roots<A: Scalar>() {
    let v = real(&[[3.0], [0.0], [0.0], [4.0]]);
    assert_ratio::<A>(&check_root::<A>(&v.dot(&v.t())), &(v.dot(&v.t()) / 5.0), 4, 5.0, "rank one");
    let mut source = Source::<A>::new(341);
    for n in [3, 10, 60, 140] {
        let (tall, u) = (source.uniform([n, n / 3]), source.unitary(n));
        let gram = rounded::<A>(&tall.dot(&adjoint(&tall)));
        // This one is semidefinite, but rounding has left it not quite Hermitian.
        let skewed = rounded::<A>(&(&gram * &source.uniform([n, n]).mapv(|z| 1.0 + z * A::ROUNDOFF)));
        for a in [
            Dense::zeros((n, n)),
            Dense::ones((n, n)),
            rounded::<A>(&gaussian_kernel([n, n], 0.3, 0.0)),
            gram,
            skewed,
        ] {
            let root = check_root::<A>(&a);
            assert!(
                norm(&(&root - adjoint(&root))) <= 30.0 * (n as f64 * A::ROUNDOFF * norm(&a)).sqrt(),
                "{n}"
            );
        }
        // A projector is its own principal root.
        let oblique = masked(&source.uniform([n, n]), ZERO, |(i, j)| i < n / 2 && j >= n / 2) / n as f64
            + from_fn(n, |i, j| f64::from(i == j && i < n / 2));
        let projector = rounded::<A>(&u.dot(&oblique).dot(&adjoint(&u)));
        assert!(
            norm(&(check_root::<A>(&projector) - &projector)) < 30.0 * n as f64 * A::ROUNDOFF.sqrt(),
            "{n}"
        );
    }
    let apart = real(&[[0.0, 1.0, 1.0], [0.0, 1.0, 1.0], [0.0, 0.0, 0.0]]);
    assert_ratio::<A>(&check_root::<A>(&apart), &apart, 3, 1.0, "zeros that are not neighbours");
}

fn what_has_no_answer_is_refused<A: Scalar>() {
    let mut source = Source::<A>::new(342);
    let has_none = |outcome| matches!(outcome, Err(Error::NoSolution { .. }));
    assert!(has_none(sqrt::<A>(&real(&[[2.0, -4.0], [1.0, -2.0]]))) && has_none(sqrt::<A>(&jordan(3, 0.0))));
    for n in [2, 3, 4, 2, 3, 4] {
        let u = source.unitary(n);
        let nilpotent = rounded::<A>(&u.dot(&jordan(n, 0.0)).dot(&adjoint(&u)));
        assert!(sqrt::<A>(&nilpotent).is_err() && ln::<A>(&nilpotent).is_err(), "{nilpotent}");
    }
    for n in [2, 10, 120] {
        let (tall, wide) = (source.uniform([n, n / 2]), source.uniform([n / 2, n]));
        for singular in [Dense::zeros((n, n)), Dense::ones((n, n)), tall.dot(&wide)] {
            assert!(ln::<A>(&singular).is_err(), "{n}");
        }
        let u = source.unitary(n);
        let mirror = u
            .dot(&from_fn(n, |i, j| f64::from(i == j) * if i % 2 == 0 { -4.0 } else { 1.0 }))
            .dot(&adjoint(&u));
        let [root, log] = [sqrt::<A>(&mirror), ln::<A>(&mirror)];
        if A::COMPLEX {
            // Every negative eigenvalue is on the upper side of the cut, whichever way it was rounded.
            let expected = |negative: Complex64, one: Complex64| {
                u.dot(&Dense::from_diag(&Array1::from_shape_fn(
                    n,
                    |i| if i % 2 == 0 { negative } else { one },
                )))
                .dot(&adjoint(&u))
            };
            assert_ratio::<A>(&root.unwrap(), &expected(c64(0.0, 2.0), ONE), n, 2.0, n);
            assert_ratio::<A>(&log.unwrap(), &expected(c64(2.0 * LN_2, PI), ZERO), n, 4.0, n);
        } else {
            for error in [root, log].map(Result::unwrap_err) {
                assert!(
                    matches!(error, Error::NotReal { .. }) && error.to_string().contains("complex"),
                    "{error}"
                );
            }
        }
    }
}

fn powers<A: Scalar>() {
    let mut source = Source::<A>::new(343);
    for n in [1, 5, 70] {
        let (a, mut expected) = (rounded::<A>(&source.unitary(n)), Dense::eye(n));
        for exponent in 0..14 {
            let power = |exponent: i32| widen(&narrow::<A>(&a).matrix_powi(exponent).unwrap());
            assert_ratio::<A>(&power(exponent), &expected, n, 1.0 + f64::from(exponent), exponent);
            assert_ratio::<A>(
                &power(-exponent).dot(&expected),
                &Dense::eye(n),
                n,
                1.0 + f64::from(exponent),
                -exponent,
            );
            expected = expected.dot(&a);
        }
    }
    let shear = narrow::<A>(&jordan(2, 1.0));
    assert_eq!(widen(&shear.matrix_powi(i32::MIN).unwrap())[(0, 1)].re, f64::from(i32::MIN));
    assert!(matches!(
        narrow::<A>(&Dense::ones((2, 2))).matrix_powi(-1),
        Err(Error::Singular { index: 1, .. })
    ));
}

/// The members of a batch go different ways, and each comes out as it does alone.
fn members_fail_alone<A: Scalar>() {
    let mut source = Source::<A>::new(344);
    for n in [3, 24, 200] {
        let shifted = rounded::<A>(&(source.uniform([n, n]) + Dense::eye(n) * n as f64));
        let members = [
            shifted,
            Dense::from_elem((n, n), NAN),
            source.positive_definite(n),
            jordan(n, 0.0),
            jordan(n, 1.0),
            Dense::ones((n, n)),
        ];
        let all = ndarray::stack(Axis(0), &members.each_ref().map(|a| a.view())).unwrap().mapv(A::narrow);
        let all = resident(all);
        for (together, alone) in
            [(all.matrix_sqrt(), sqrt::<A> as fn(&Dense) -> _), (all.matrix_ln(), ln::<A>)]
        {
            let together = together.unwrap().to_host().unwrap().mapv(A::widen);
            for (k, (found, member)) in together.outer_iter().zip(&members).enumerate() {
                match alone(member) {
                    Ok(right) if k == 5 => {
                        assert!(norm(&(&found - right)) < n as f64 * (n as f64 * A::ROUNDOFF).sqrt() * 30.0)
                    }
                    Ok(right) => assert_ratio::<A>(&found.to_owned(), &right, n, norm(&right), (n, k)),
                    Err(_) => assert!(found.iter().all(|z| z.re.is_nan()), "{n}, {k}"),
                }
            }
        }
    }
}

for_every_scalar!(
    known_answers,
    far_from_normal,
    singular_matrices_have_roots,
    what_has_no_answer_is_refused,
    powers,
    members_fail_alone
);

/// A covariance in mixed units has eigenvalues far below a roundoff of its norm, and they are not zero.
#[test]
fn a_graded_covariance() {
    for n in [4, 50] {
        let scale = |k: usize| 1e-12_f64.powf((k * 3 % n) as f64 / n as f64);
        let a =
            Array2::from_shape_fn((n, n), |(i, j)| scale(i) * scale(j) * 0.5_f64.powi(i.abs_diff(j) as i32));
        let ln_det = (0..n).map(|k| 2.0 * scale(k).ln()).sum::<f64>() + (n - 1) as f64 * 0.75_f64.ln();
        approx::assert_relative_eq!(a.matrix_ln().unwrap().diag().sum(), ln_det, max_relative = 1e-13);
        let root = a.matrix_sqrt().unwrap();
        approx::assert_relative_eq!(root.dot(&root).diag(), a.diag(), epsilon = 0.0, max_relative = 1e-10);
    }
}
