//! Real problems with published answers, from the folder that `NDARRAY_ACCEL_MATRICES` names.
//!
//! The `.mtx` files are from the Harwell-Boeing, Bai and VDOL collections, the regressions from
//! NIST's Statistical Reference Datasets, and the tridiagonal and bidiagonal ones from Marques and others' STCollection.

use nalgebra_sparse::io::{MatrixMarketScalar, load_coo_from_matrix_market_str};

use crate::factors::assert_least_squares;
use crate::mixed::{STARTS, Wide, check};
use crate::support::*;
use crate::{eigh, svd};

fn text(file: &str) -> String {
    let folder = std::env::var("NDARRAY_ACCEL_MATRICES")
        .expect("NDARRAY_ACCEL_MATRICES names the folder of test matrices");
    std::fs::read_to_string(std::path::Path::new(&folder).join(file)).unwrap()
}

fn matrix<A: Scalar + MatrixMarketScalar>(file: &str) -> Array2<A> {
    let entries = load_coo_from_matrix_market_str::<A>(&text(file)).unwrap();
    let mut dense = Array2::default((entries.nrows(), entries.ncols()));
    entries.triplet_iter().for_each(|(i, j, &value)| dense[(i, j)] = value);
    dense
}

fn check_square<A: Wide + MatrixMarketScalar>(file: &str, ln_det: f64, definite: bool) {
    let a = matrix::<A>(file);
    let (dense, n) = (widen(&a), a.nrows());
    let probe = Source::<A>::new(130).uniform([n, 2]);
    let (b, lu) = (dense.dot(&probe), a.lu_factor().unwrap());
    let (sign, by_lu) = lu.ln_det().unwrap();
    assert!((sign.widen() - ONE).norm() < 1e-9 && (by_lu - ln_det).abs() < 1e-6, "{sign:?}, {by_lu}");
    assert_solves::<A>(&dense, &widen(&lu.solve(&narrow::<A>(&b)).unwrap()), &b);
    assert_solves::<A>(&dense, &widen(&a.qr_factor().unwrap().solve(&narrow::<A>(&b)).unwrap()), &b);
    for start in STARTS {
        println!("{file} from {start:?}: {:?}", check::<A>(&dense, definite, start, &b));
    }
    if definite {
        check::<A>(&dense, false, STARTS[0], &b);
        let f = a.cholesky_factor().unwrap();
        let l = widen(&f.l().unwrap());
        assert!((f.ln_det().unwrap() - ln_det).abs() < 1e-6);
        assert_ratio::<A>(&l.dot(&adjoint(&l).dot(&probe)), &b, n, norm(&dense), file);
        assert_solves::<A>(&dense, &widen(&f.solve(&narrow::<A>(&b)).unwrap()), &b);
    }
}

#[test]
#[ignore = "needs the public test matrices"]
fn determinants_and_solves() {
    check_square::<f64>("494_bus.mtx", 1_628.406_032_61, true);
    check_square::<Complex64>("mhd1280b.mtx", -7_960.333_757_5, true);
    check_square::<f64>("west0479.mtx", 307.617_596, false);
}

#[test]
#[ignore = "needs the public test matrices, and OpenBLAS"]
fn general_eigenproblems() {
    for file in ["olm500.mtx", "west0479.mtx"] {
        let a = widen(&matrix::<f64>(file));
        crate::schur::check_form::<f64>(&a, file);
        crate::lapack::assert_like_geev::<f64>(&a, file);
    }
}

#[test]
#[ignore = "needs the public test matrices"]
fn indefinite_and_banded() {
    let (a, mut source) = (matrix::<f64>("tumorAntiAngiogenesis_2.mtx"), Source::<f64>::new(131));
    let inertia = crate::pivoted::check_ldl(&mut source, &widen(&a), "a control problem");
    assert_eq!(inertia, Inertia { positive: 183, negative: 122, zero: 0 });
    let (sign, ln_det) = a.ldl_factor().unwrap().ln_det().unwrap();
    assert!(sign == 1.0 && (ln_det - 511.072_586).abs() < 1e-6, "{sign}, {ln_det}");
    crate::band_solvers::check_lu(&mut source, &widen(&matrix::<f64>("olm500.mtx")), [2, 3], "a flow");
}

#[test]
#[ignore = "needs the public test matrices"]
fn illc1033() {
    let (a, b) = (matrix::<f64>("illc1033.mtx"), matrix::<f64>("illc1033_rhs1.mtx"));
    let length = |x: &Array2<f64>| x.fold(0.0, |length: f64, &entry| length.hypot(entry));
    for x in [a.lstsq(&b), a.qr_factor().unwrap().solve(&b), a.tree_qr_factor(64).unwrap().solve(&b)]
        .map(Result::unwrap)
    {
        assert!(
            (length(&(&b - a.dot(&x))) - 0.752_157_868_7).abs() < 1e-10
                && (length(&x) - 10_302.315_2).abs() < 1e-4
        );
        assert_least_squares::<f64>(&widen(&a), &widen(&x), &widen(&b));
    }
}

type Term = fn(&[f64], usize) -> f64;
const LONGLEY: Term = |line, j| if j == 0 { 1.0 } else { line[j] };
const FILIP: Term = |line, j| line[1].powf(j as f64);

/// The regressors, the responses, and NIST's certified coefficients. `term` makes a regressor from a line of data.
fn regression(file: &str, unknowns: usize, term: Term) -> (Array2<f64>, Array1<f64>, Vec<f64>) {
    let text = text(file);
    let lines = Vec::from_iter(
        text.lines()
            .map(|line| Vec::from_iter(line.split_whitespace().filter_map(|word| word.parse::<f64>().ok()))),
    );
    let data = Vec::from_iter(lines[60..].iter().filter(|line| !line.is_empty()));
    let a = Array2::from_shape_fn((data.len(), unknowns), |(i, j)| term(data[i], j));
    (
        a,
        data.iter().map(|line| line[0]).collect(),
        lines[30..][..unknowns].iter().map(|line| line[0]).collect(),
    )
}

/// The fewest digits that a coefficient shares with NIST's.
fn certified_digits(file: &str, unknowns: usize, term: Term) -> f64 {
    let (a, b, certified) = regression(file, unknowns, term);
    let x = a.lstsq(&b).unwrap();
    let digits = x.iter().zip(certified).map(|(got, certified)| -(got / certified - 1.0).abs().log10());
    digits.min_by(f64::total_cmp).unwrap()
}

#[test]
#[ignore = "needs the public test matrices"]
fn certified_regressions() {
    let longley = certified_digits("Longley.dat", 7, LONGLEY);
    let filip = certified_digits("Filip.dat", 11, FILIP);
    println!("certified digits: Longley {longley:.1}, Filip {filip:.1}");
    assert!(longley >= 10.0 && filip >= 7.0, "{longley} and {filip}");
}

/// The upper bidiagonal matrix with the two diagonals of a file of the STCollection.
fn bidiagonal(name: &str) -> Array2<f64> {
    let text = text(&format!("{name}.dat")).replace('D', "E");
    let numbers = Vec::from_iter(text.split_whitespace().map(|word| word.parse::<f64>().unwrap()));
    let n = numbers[0] as usize;
    Array2::from_shape_fn(
        (n, n),
        |(i, j)| if (i..=i + 1).contains(&j) { numbers[2 + 2 * i + j] } else { 0.0 },
    )
}

fn rotation(order: usize, seed: u64) -> Array2<f64> {
    let random = DeviceArray::<f64, Ix2>::random_normal((order, order), seed, &device()).unwrap();
    random.qr_factor().unwrap().thin_q().unwrap().to_host().unwrap()
}

#[test]
#[ignore = "needs the public test matrices"]
fn tridiagonal_matrices_that_have_troubled_lapack() {
    for name in [
        "Fann06",
        "Moler_200",
        "T_Godunov_113",
        "T_W21_g_1e+00",
        "T_bug113_49-74",
        "T_bug414",
        "T_bug999_stemr",
    ] {
        let upper = bidiagonal(name);
        let (t, q) = (&upper + &upper.t() - Array2::from_diag(&upper.diag()), rotation(upper.nrows(), 1));
        let rotated = q.matmul(&t).unwrap().matmul(&q.t()).unwrap();
        for a in [t, (&rotated + &rotated.t()) / 2.0] {
            eigh::assert_on_device(&a, name);
            eigh::assert_on_device(&a.mapv(|entry| entry as f32), name);
        }
    }
}

/// These matrices are small, so each is also repeated along a diagonal, which takes it through divide and conquer.
#[test]
#[ignore = "needs the public test matrices"]
fn bidiagonal_matrices_that_have_troubled_lapack() {
    for name in ["B_12_splits_a", "B_16_smallsv", "B_20_graded", "B_bug414", "B_glued_09c"] {
        for copies in [1, 9] {
            let b = ndarray::linalg::kron(&Array2::eye(copies), &bidiagonal(name));
            let rotated = rotation(b.nrows(), 2).dot(&b).dot(&rotation(b.nrows(), 3));
            for a in [b.t().to_owned(), b, rotated] {
                svd::check::<f64>(&widen(&a), (name, copies));
                svd::check::<f32>(&widen(&a), (name, copies));
            }
        }
    }
}

/// The references are rounded to two digits, and the smallest value is known only to a roundoff of the largest.
#[test]
#[ignore = "needs the public test matrices"]
fn condition_numbers() {
    fn check<A: Scalar>(a: &Array2<A>, name: &str, expected: f64) {
        let found = svd::assert_on_device(a, name).condition_number().unwrap();
        let (rounding, uncertainty) =
            (0.05 * 10_f64.powf(expected.log10().floor()), expected.powi(2) * A::ROUNDOFF);
        assert!((found - expected).abs() <= rounding + uncertainty, "{name}: {found:e}");
    }
    for (file, expected) in [("494_bus.mtx", 2.4e6), ("west0479.mtx", 3.3e11), ("illc1033.mtx", 1.9e4)] {
        check(&matrix::<f64>(file), file, expected);
    }
    check(&matrix::<Complex64>("mhd1280b.mtx"), "mhd1280b", 4.8e12);
    check(&regression("Longley.dat", 7, LONGLEY).0, "Longley", 4.9e9);
    check(&regression("Filip.dat", 11, FILIP).0, "Filip", 1.8e15);
}

#[test]
#[ignore = "needs the public test matrices"]
fn eigenpairs_of_real_problems() {
    fn check<A: Scalar + MatrixMarketScalar>(file: &str, ln_det: f64, tolerance: f64) {
        let logs = eigh::assert_on_device(&matrix::<A>(file), file).ln();
        assert!((logs.sum() - ln_det).abs() < tolerance, "{}", logs.sum());
    }
    // The smallest values are known only to the condition number times the roundoff.
    check::<f64>("494_bus.mtx", 1_628.406_032_61, 1e-6);
    check::<Complex64>("mhd1280b.mtx", -7_960.333_757_5, 1e-2);
}
