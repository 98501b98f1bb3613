//! Updates, downdates and extensions of a Cholesky factor.

use crate::support::*;

#[track_caller]
fn assert_factors<A: Scalar>(l: &Dense, a: &Dense, scale: f64) {
    assert!(l.diag().iter().all(|pivot| pivot.re > 0.0 && pivot.im == 0.0));
    assert_ratio::<A>(&l.dot(&adjoint(l)), a, a.nrows(), scale, a.nrows());
}

fn there_and_back<A: Scalar>(source: &mut Source<A>, a: &Dense, x: &Dense) {
    let (mut stored, given) = (source.place::<Resident>(a), source.place::<Host>(x));
    let (mut f, sum) = (stored.view_mut().into_cholesky_factor().unwrap(), a + x.dot(&adjoint(x)));
    assert!(f.update(&given.view()).unwrap().is_empty());
    assert_factors::<A>(&widen(&f.l().unwrap()), &sum, norm(&sum));
    assert!(f.downdate(&given.view()).unwrap().is_empty());
    let l = widen(&f.l().unwrap());
    assert_factors::<A>(&l, a, norm(&sum));
    if !x.is_empty() {
        let mut too_much = x * 1e-3;
        too_much.column_mut(x.ncols() - 1).assign(&(&l.column(l.ncols() - 1) * 1.01));
        assert!(matches!(f.downdate(&narrow::<A>(&too_much)), Err(Error::NotPositiveDefinite { .. })));
        too_much[(x.nrows() - 1, 0)] = NAN;
        assert!(matches!(f.update(&narrow::<A>(&too_much)), Err(Error::NotFinite { .. })));
        assert_eq!(widen(&f.l().unwrap()), l);
    }
}

fn changes_of_low_rank<A: Scalar>() {
    let mut source = Source::<A>::new(340);
    for [n, count] in [[0, 1], [1, 1], [2, 0], [3, 5], [33, 1], [70, 3], [150, 1], [150, 40]] {
        let (a, x) = (source.positive_definite(n), source.uniform([n, count]));
        let [.., (_, tiny), (_, huge)] = Source::<A>::conditions_and_scales();
        for scale in [1.0, tiny, huge / 1e4] {
            there_and_back(&mut source, &rounded::<A>(&(&a * scale)), &rounded::<A>(&(&x * scale.sqrt())));
        }
        // The new observations swamp a smooth prior.
        let prior = &Source::<A>::smooth_kernels([n, n])[0];
        let (mut f, x) = (narrow::<A>(prior).cholesky_factor().unwrap(), rounded::<A>(&(x * 1e3)));
        f.update(&narrow::<A>(&x)).unwrap();
        let sum = prior + x.dot(&adjoint(&x));
        assert_factors::<A>(&widen(&f.l().unwrap()), &sum, norm(&sum));
    }
}

fn growing_factors<A: Scalar>() {
    let a = Source::<A>::new(341).positive_definite(90);
    let (whole, mut n) = (narrow::<A>(&a), 0);
    let mut f = resident(Array2::<A>::zeros((0, 0))).cholesky_factor().unwrap();
    for next in [1, 2, 2, 7, 80, 90] {
        f.append(&whole.slice(s![..next, n..next])).unwrap();
        n = next;
        assert_factors::<A>(&widen(&f.l().unwrap()), &a.slice(s![..n, ..n]).to_owned(), norm(&a));
    }
    assert!(matches!(f.append(&Array1::<A>::zeros(91)), Err(Error::NotPositiveDefinite { .. })));
    assert!(matches!(f.append(&Array1::<A>::zeros(90)), Err(Error::Shape { .. })));
    assert_solves::<A>(&a, &widen(&f.solve(&whole).unwrap()), &a);
}
for_every_scalar!(changes_of_low_rank, growing_factors);

#[test]
fn downdates_in_a_batch_fail_alone() {
    let (l, x) = (array![[5.0, 0.0], [3.0, 5.0]], array![[3.0, 5.0], [0.0, 6.0], [f64::NAN, 0.0]]);
    let mut f = l.dot(&l.t()).broadcast((3, 2, 2)).unwrap().cholesky_factor().unwrap();
    assert_eq!(Vec::from_iter(f.downdate(&x).unwrap().iter().map(|failure| failure.matrix)), [1, 2]);
    let expected = ndarray::stack![Axis(0), array![[4.0, 0.0], [0.0, 3.0]], l, l];
    approx::assert_abs_diff_eq!(f.l().unwrap(), expected, epsilon = 1e-14);
    assert!(matches!(f.update(&Array3::zeros((4, 2, 1))), Err(Error::Shape { .. })));

    let mut f = array![[25.0]].cholesky_factor().unwrap();
    f.downdate(&array![3.0]).unwrap();
    approx::assert_abs_diff_eq!(f.l().unwrap(), array![[4.0]], epsilon = 1e-15);
}

/// A filter adds and drops observations for as long as it runs, so the errors must not pile up in one direction.
#[test]
fn a_sliding_window_does_not_drift() {
    let (data, window) = (Source::<f32>::new(342).uniform([6, 1000]) + 3.0, 100);
    let gram = |from: usize| {
        let x = rounded::<f32>(&data.slice(s![.., from..from + window]).to_owned());
        x.dot(&x.t())
    };
    let (mut f, x) = (narrow::<f32>(&gram(0)).cholesky_factor().unwrap(), narrow::<f32>(&data));
    for k in window..1000 {
        f.update(&x.column(k)).unwrap();
        f.downdate(&x.column(k - window)).unwrap();
    }
    assert_factors::<f32>(&widen(&f.l().unwrap()), &gram(1000 - window), norm(&gram(0)));
}

pub fn each_kernel_once() {
    let mut source = Source::<f64>::new(343);
    for n in [5, 150] {
        let (a, x) = (source.positive_definite(n), source.uniform([n, 2]));
        there_and_back(&mut source, &a, &x);
    }
}
