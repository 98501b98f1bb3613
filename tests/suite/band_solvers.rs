//! Tridiagonal and banded systems, and tridiagonal eigenproblems.

use std::f64::consts::PI;
use std::fmt::Debug;

use crate::pivoted::assert_estimates;
use crate::support::*;

fn within(a: &Dense, [below, above]: [usize; 2]) -> Dense {
    masked(a, ZERO, |(i, j)| i <= j + below && j <= i + above)
}

/// The band of `a` that has these `widths`, in any alignment and layout, with NaN as its padding.
fn packed<A: Scalar>(
    source: &mut Source<A>,
    a: &Dense,
    widths: [usize; 2],
) -> (Placed<Resident, A, Ix2>, Band) {
    use Alignment::*;
    let ([below, above], n) = (widths.map(|width| width as isize), a.nrows());
    let alignment = source.pick(&[RightLeft, LeftRight, LeftLeft, RightRight]);
    let rows = Dense::from_shape_fn((widths[0] + widths[1] + 1, n), |(row, at)| {
        let offset = above - row as isize;
        let is_right = alignment == RightRight || alignment == if offset > 0 { RightLeft } else { LeftRight };
        let k = at as isize - if is_right { offset.abs() } else { 0 };
        if k < 0 {
            NAN
        } else {
            *a.get(((k - offset.min(0)) as usize, (k + offset.max(0)) as usize)).unwrap_or(&NAN)
        }
    });
    (source.place(&rows), Band::new(-below..=above).alignment(alignment))
}

pub fn check_lu<A: Scalar>(source: &mut Source<A>, a: &Dense, widths: [usize; 2], case: impl Debug) {
    let (stored, band) = packed(source, a, widths);
    let (f, n) = (stored.view().band_lu_factor(band).unwrap(), a.nrows());
    let (b, dense) = (rounded::<A>(&a.dot(&source.uniform([n, 3]))), narrow::<A>(a).lu_factor().unwrap());
    let (lu, pivots) = f.clone().into_parts().unwrap();
    for f in [&f, &BandLuFactor::from_parts(lu, &pivots, band).unwrap()] {
        assert_solves::<A>(a, &widen(&f.solve(&narrow::<A>(&b)).unwrap()), &b);
    }
    let ([(sign, ln), (dense_sign, dense_ln)], rcond) =
        ([f.ln_det(), dense.ln_det()].map(Result::unwrap), f.rcond().unwrap());
    let error = (sign.widen() - dense_sign.widen()).norm() + (ln - dense_ln).abs();
    assert!(error <= 30.0 * A::ROUNDOFF * (n as f64 / rcond + ln.abs()), "{error} in {case:?}");
    if rcond > 1e3 * A::ROUNDOFF && n > 0 {
        assert_estimates::<A>(rcond, a, &widen(&dense.solve(&narrow::<A>(&Dense::eye(n))).unwrap()));
    }
}

fn check_cholesky<A: Scalar>(source: &mut Source<A>, a: &Dense, width: usize) {
    let side = source.pick(&[[width, 0], [0, width]]);
    let (stored, band) = packed(source, a, side);
    let (f, n) = (stored.view().band_cholesky_factor(band).unwrap(), a.nrows());
    let (b, dense) =
        (rounded::<A>(&a.dot(&source.uniform([n, 3]))), narrow::<A>(a).cholesky_factor().unwrap());
    let parts = f.clone().into_l().unwrap();
    let rows = widen(&parts);
    let l = Dense::from_shape_fn((n, n), |(i, j)| *rows.get((i.wrapping_sub(j), j)).unwrap_or(&ZERO));
    assert_ratio::<A>(&l.dot(&adjoint(&l)), a, n, norm(a), (n, width));
    for f in [&f, &BandCholeskyFactor::from_l(parts).unwrap()] {
        assert_solves::<A>(a, &widen(&f.solve(&narrow::<A>(&b)).unwrap()), &b);
    }
    let (ln, rcond) = (dense.ln_det().unwrap(), f.rcond().unwrap());
    assert!((f.ln_det().unwrap() - ln).abs() <= 30.0 * A::ROUNDOFF * (n as f64 / rcond + ln.abs()));
    if n > 0 {
        assert_estimates::<A>(rcond, a, &widen(&dense.solve(&narrow::<A>(&Dense::eye(n))).unwrap()));
    }
}

fn bands_of_every_width<A: Scalar>() {
    let mut source = Source::<A>::new(350);
    for n in [0, 1, 2, 3, 10, 50, 130] {
        for widths in [[0, 0], [1, 1], [1, 0], [0, 2], [1, 2], [3, 2], [9, 20], [40, 35]] {
            let (_, scale) = source.pick(&Source::<A>::conditions_and_scales());
            let diagonal = Dense::eye(n) * if widths.contains(&0) { 3.0 } else { 0.0 };
            let a = rounded::<A>(&(within(&(source.uniform([n, n]) + diagonal), widths) * scale));
            check_lu(&mut source, &a, widths, (n, widths, scale));
            let a = rounded::<A>(&(within(&source.positive_definite(n), [widths[0]; 2]) * (scale / 4.0)));
            check_cholesky(&mut source, &a, widths[0]);
        }
    }
    // Whittaker's smoother penalizes second differences.
    let second =
        from_fn(
            60,
            |i, j| if i < 58 { *[1.0, -2.0, 1.0].get(j.wrapping_sub(i)).unwrap_or(&0.0) } else { 0.0 },
        );
    check_cholesky(&mut source, &(second.t().dot(&second) * 1e4 + Dense::eye(60)), 2);
}

/// The diagonals of a batch of tridiagonal matrices, from below to above, with an entry to spare in the outer ones.
type Diagonals = [Dense; 3];

/// Solves the systems, and holds each to LAPACK's test. It returns their `ln |det|`.
fn check_systems<A: Scalar>(source: &mut Source<A>, diagonals: Diagonals, is_definite: bool) -> Array1<f64> {
    let [below, main, above] = diagonals.map(|diagonal| rounded::<A>(&diagonal));
    let (count, n) = main.dim();
    let (b, [sub, own, over]) =
        (source.uniform([count, n]), [&below, &main, &above].map(|d| source.place::<Resident>(d)));
    let (sides, inner) = (source.place::<Resident>(&b), s![.., ..n - 1]);
    let f = own
        .view()
        .tridiagonal_factor(&sub.view().slice(inner).unwrap(), &over.view().slice(inner).unwrap())
        .unwrap();
    let mut solutions = vec![widen(&f.solve(&sides.view()).unwrap())];
    if is_definite {
        let band = resident(ndarray::stack![Axis(1), narrow::<A>(&main), narrow::<A>(&below)]);
        solutions.push(widen(
            &band.band_cholesky_factor(Band::new(-1..=0)).unwrap().solve(&sides.view()).unwrap(),
        ));
    }
    for (x, k) in solutions.iter().flat_map(|x| (0..count).map(move |k| (x, k))) {
        let terms = |i: usize| {
            let before = if i > 0 { (below[(k, i - 1)], x[(k, i - 1)]) } else { (ZERO, ZERO) };
            let after = if i + 1 < n { (above[(k, i)], x[(k, i + 1)]) } else { (ZERO, ZERO) };
            [before, (main[(k, i)], x[(k, i)]), after]
        };
        let residual =
            worst((0..n).map(|i| terms(i).iter().fold(b[(k, i)], |rest, (a, x)| rest - a * x).l1_norm()));
        let size = worst((0..n).map(|i| terms(i).iter().map(|(a, _)| a.l1_norm()).sum()));
        let ratio = residual / size / worst(x.row(k).iter().map(Complex64::l1_norm)) / A::ROUNDOFF;
        assert!(ratio < 30.0, "ratio {ratio} in system {k} of {count}, of order {n}");
    }
    f.ln_det().unwrap().mapv(|(_, ln)| ln)
}

/// The orders are even, so that a zero diagonal leaves a matrix regular, although each of its pieces of odd order is singular.
fn tridiagonal_systems<A: Scalar>() {
    let mut source = Source::<A>::new(351);
    for [count, n] in [[1, 2], [70, 6], [300, 64], [33, 100], [1, 3000], [3, 20_002]] {
        let constant = |values: [f64; 3]| values.map(|value| Dense::from_elem((count, n), value.into()));
        let random = [(); 3].map(|()| source.uniform([count, n]));
        let [below, main, above] = random.clone();
        check_systems(&mut source, [below.clone(), magnitudes(&main) + 3.0, below.mapv(|z| z.conj())], true);
        check_systems(
            &mut source,
            [below.clone(), main * 1e-3, below.mapv(|z| -z.conj()) + above * 1e-3],
            false,
        );
        check_systems(&mut source, random, false);
        check_systems(&mut source, constant([-1.0, 1.99, -1.0]), false);
        assert!(
            check_systems(&mut source, constant([1.0, 0.0, 1.0]), false).iter().all(|ln| ln.abs() < 1e-3)
        );
        let laplacian = check_systems(&mut source, constant([-1.0, 2.0, -1.0]), n <= 3000);
        assert!(
            laplacian
                .iter()
                .all(|ln| (ln - (n as f64 + 1.0).ln()).abs() < (n * n) as f64 * A::ROUNDOFF + 1e-5)
        );
    }
}
for_every_scalar!(bands_of_every_width, tridiagonal_systems);

#[test]
fn ten_million_unknowns_and_a_million_systems() {
    for (count, n) in [(1, 10_000_000), (1_000_000, 5)] {
        let x = Array2::from_shape_fn((count, n), |(k, i)| ((k + i * 7) % 11) as f64);
        let mut b = &x * 3.0;
        b.slice_mut(s![.., 1..]).scaled_add(-2.0, &x.slice(s![.., ..-1]));
        b.slice_mut(s![.., ..-1]).scaled_add(0.5, &x.slice(s![.., 1..]));
        let [below, main, above] = [-2.0, 3.0, 0.5].map(|value| resident(arr0(value)));
        let [below, above] = [&below, &above].map(|value| value.broadcast(n - 1).unwrap());
        let f = main.broadcast((count, n)).unwrap().tridiagonal_factor(&below, &above).unwrap();
        approx::assert_abs_diff_eq!(f.solve(&b).unwrap().to_host().unwrap(), x, epsilon = 1e-13);
    }
}

#[test]
fn known_answers() {
    let (tiny, beside) = (Array1::from_elem(4, 2_f64.powi(-60)), array![1.0, 2.0, 3.0]);
    let x = tiny.tridiagonal_factor(&beside, &beside).unwrap().solve(&array![2.0, 7.0, 16.0, 9.0]).unwrap();
    approx::assert_abs_diff_eq!(x, array![1.0, 2.0, 3.0, 4.0], epsilon = 1e-14);
    let wide = array![[f64::NAN], [f64::NAN], [4.0], [f64::NAN]].band_lu_factor(Band::new(-1..=2)).unwrap();
    assert_eq!(wide.solve(&array![6.0]).unwrap(), array![1.5]);
}

/// The Laplacian with free ends is singular, and elimination finds that exactly.
#[test]
fn singular_systems_fail_alone() {
    for n in [4, 5000] {
        let (mut main, beside) = (Array2::from_elem((3, n), 2.0), Array1::from_elem(n - 1, -1.0));
        (main[(1, 0)], main[(1, n - 1)], main[(2, n / 2)]) = (1.0, 1.0, f64::NAN);
        let (f, b) = (resident(main.clone()).tridiagonal_factor(&beside, &beside).unwrap(), Array1::ones(n));
        assert_eq!(Vec::from_iter(f.failures().unwrap().iter().map(|failure| failure.matrix)), [1]);
        let x = f.solve(&b).unwrap().to_host().unwrap();
        approx::assert_relative_eq!(x[(0, 0)], n as f64 / 2.0, max_relative = 1e-9);
        assert!(!x[(1, 0)].is_finite() && x[(2, 0)].is_nan());
        let f = resident(main.row(1).to_owned()).tridiagonal_factor(&beside, &beside).unwrap();
        assert!(matches!(f.solve(&b), Err(Error::Singular { .. })));
        assert_eq!((f.det().unwrap(), f.rcond().unwrap()), (0.0, 0.0));
        let indefinite = resident(ndarray::stack![Axis(0), b, -&b]).band_cholesky_factor(Band::new(-1..=0));
        assert!(matches!(indefinite, Err(Error::NotPositiveDefinite { .. })));
    }
}

#[test]
fn bad_input_is_refused() {
    let (rows, three, band) = (Array2::<f64>::ones((4, 3)), Array1::<f64>::ones(3), Band::new(-1..=1));
    for error in [
        rows.band_lu_factor(band).err(),
        three.tridiagonal_factor(&three, &three).err(),
        three.tridiagonal_eigenvalues(&three).err(),
        BandLuFactor::from_parts(rows.clone(), &array![0, 1], band).err(),
        BandCholeskyFactor::from_l(Array2::<f64>::zeros((0, 3))).err(),
    ] {
        assert!(matches!(error, Some(Error::Shape { .. })), "{error:?}");
    }
    for error in [
        rows.band_lu_factor(Band::new(1..=4)).err(),
        rows.band_cholesky_factor(Band::new(-1..=2)).err(),
        BandLuFactor::from_parts(rows.clone(), &array![2, 1, 2], band).err(),
        BandLuFactor::from_parts(rows.clone(), &array![0, 0, 2], band).err(),
        BandLuFactor::from_parts(rows.clone(), &array![0, 1, 3], band).err(),
        BandCholeskyFactor::from_l(-rows).err(),
    ] {
        assert!(matches!(error, Some(Error::InvalidArgument { .. })), "{error:?}");
    }
    let error = array![1.0, f64::NAN].tridiagonal_eigenvalues(&array![1.0]);
    assert!(matches!(error, Err(Error::NotFinite { .. })), "{error:?}");
}

fn check_eigenproblems<A: Scalar + ndarray_accel::Ordered>() {
    let [.., (_, tiny), (_, huge)] = Source::<A>::conditions_and_scales();
    for (n, scale) in [(0, 1.0), (1, 1.0), (2, huge), (31, tiny), (200, 1.0)] {
        let a = rounded::<A>(&from_fn(n, |i, j| scale * *[2.0, -1.0].get(i.abs_diff(j)).unwrap_or(&0.0)));
        let (main, beside) =
            (resident(narrow::<A>(&a).into_diag()), Array1::from_elem(n.max(1) - 1, A::narrow(-ONE * scale)));
        let exact = from_fn(n, |i, j| {
            if i == j { 4.0 * scale * (PI * (i + 1) as f64 / (2 * n + 2) as f64).sin().powi(2) } else { 0.0 }
        });
        let both =
            main.broadcast((2, n)).unwrap().tridiagonal_eigenvalues(&beside).unwrap().to_host().unwrap();
        assert_ratio::<A>(&Dense::from_diag(&widen(&both).row(1)), &exact, 1, norm(&a), n);
        let v = widen(&main.tridiagonal_eigh_factor(&beside).unwrap().vectors().unwrap());
        assert_ratio::<A>(&a.dot(&v), &v.dot(&exact), n, norm(&a), n);
        assert_ratio::<A>(&adjoint(&v).dot(&v), &Dense::eye(n), n, 1.0, n);
    }
}

#[test]
fn tridiagonal_eigenproblems() {
    check_eigenproblems::<f32>();
    check_eigenproblems::<f64>();
}

pub fn each_kernel_once() {
    let mut source = Source::<f64>::new(352);
    for widths in [[1, 1], [3, 2], [40, 35]] {
        let (a, definite) = (within(&source.uniform([50, 50]), widths), source.positive_definite(50));
        check_lu(&mut source, &a, widths, widths);
        check_cholesky(&mut source, &within(&definite, [widths[0]; 2]), widths[0]);
    }
    for shape in [[70, 40], [1, 20_002]] {
        check_systems(
            &mut source,
            [-1.0, 3.0, -1.0].map(|value| Dense::from_elem(shape, value.into())),
            true,
        );
    }
}
