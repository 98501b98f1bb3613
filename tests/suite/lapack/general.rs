//! General eigenvalues are as accurate as `geev`'s, and their vectors have residuals that are as small.

use std::fmt::Debug;

use super::binding::*;
use crate::schur::{eig, everyday_types};
use crate::support::*;

/// LAPACK's values and right vectors, in complex arithmetic of the precision of `A`.
fn geev<A: Scalar>(a: &Dense) -> (Array1<Complex64>, Dense) {
    fn run<C: Scalar>(a: &Dense) -> (Array1<Complex64>, Dense) {
        let (n, mut a) = (a.nrows(), Fortran::<C>::new(a));
        let [mut values, mut vectors, mut work, mut reals] =
            [1, n, 64, 1].map(|cols| Fortran::<C>::zeros(n, cols));
        let n = n as i32;
        fortran!(
            C,
            [sgeev_, dgeev_, cgeev_, zgeev_](
                b'N',
                b'V',
                n,
                a.data(),
                n,
                values.data(),
                0,
                1,
                vectors.data(),
                n,
                work.data(),
                64 * n,
                reals.data(),
                0
            )
        );
        (values.dense().column(0).to_owned(), vectors.dense())
    }
    if A::ROUNDOFF < 1e-10 { run::<Complex64>(a) } else { run::<Complex32>(a) }
}

/// The distance from each of the `values` to the nearest of the `others`.
fn distances(values: &Array1<Complex64>, others: &Array1<Complex64>) -> Array1<f64> {
    values.mapv(|value| others.iter().map(|other| (other - value).norm()).fold(f64::INFINITY, f64::min))
}

pub fn assert_like_geev<A: Scalar>(a: &Dense, case: impl Debug) {
    let (ours, (values, vectors), n) = (eig::<A>(a), geev::<A>(a), a.nrows() as f64);
    let residual =
        |values: &Array1<Complex64>, vectors: &Dense| norm(&(a.dot(vectors) - vectors * values)) / norm(a);
    let [own, theirs] = [residual(&ours.values, &ours.right), residual(&values, &vectors)];
    assert!(own <= 10.0 * theirs.max(n * A::ROUNDOFF), "a residual of {own} against {theirs} in {case:?}");
    let allowed = ours.conditions * (30.0 * n.sqrt() * A::ROUNDOFF * norm(a));
    assert!(
        distances(&ours.values, &values).iter().zip(allowed).all(|(&distance, allowed)| distance <= allowed),
        "{case:?}"
    );
}

fn residuals_and_values<A: Scalar>() {
    let mut source = Source::<A>::new(320);
    for n in [7, 40, 150] {
        everyday_types(&mut source, n)
            .iter()
            .enumerate()
            .for_each(|(kind, a)| assert_like_geev::<A>(a, (n, kind)));
    }
}
in_four_precisions!(residuals_and_values, [#[ignore = "needs OpenBLAS"]], { residuals_and_values::<A>() });

/// In f32, the true values are known from f64. The worst relative error among them is within a factor of ten of LAPACK's.
#[test]
#[ignore = "needs OpenBLAS"]
fn small_values_keep_their_digits() {
    let mut source = Source::<f32>::new(321);
    for n in [8, 30, 140] {
        let dense = source.uniform([n, n]) + Dense::eye(n) * (n as f64).sqrt();
        let grade = |k: usize| 1e-5_f64.powf(k as f64 / n as f64);
        let cases = [
            &dense * &from_fn(n, |i, j| grade(i) * grade(j)),
            &dense * &from_fn(n, |i, _| grade(i)),
            &dense + &from_fn(n, |i, j| if i == j && i < 3 { 1e8 } else { 0.0 }),
            in_units(&dense, 60),
            companion(&Vec::from_iter((0..8).map(|k| (-5_f64).powi(k - 4)))),
            frank(6),
        ];
        for (kind, a) in cases.iter().map(rounded::<f32>).enumerate() {
            let exact = geev::<f64>(&a).0;
            let error =
                |values: &Array1<Complex64>| worst(distances(&exact, values) / exact.mapv(Complex64::norm));
            let theirs = error(&geev::<f32>(&a).0).max(n as f64 * f32::ROUNDOFF);
            for own in [error(&eig::<f32>(&a).values), error(&eig::<Complex32>(&a).values)] {
                assert!(own <= 10.0 * theirs, "{own} against {theirs} in {:?}", (n, kind));
            }
        }
    }
}
