//! Each eigenvalue and singular value is judged against its own size, on matrices that are common in practice.

use ndarray_accel::Spectrum;

use crate::eigh::reals;
use crate::support::*;

type Real = Array2<f64>;

/// Orders on both sides of the change from Jacobi's method to a reduction.
pub const ORDERS: [usize; 5] = [8, 32, 33, 50, 66];

/// Units fall from this to its reciprocal, so that their squares span more than the precision.
pub fn largest_unit<A: Scalar>() -> f64 {
    if A::ROUNDOFF < 1e-10 { 1e9 } else { 1e7 }
}

fn string(n: usize) -> Real {
    Real::from_shape_fn((n, n), |(i, j)| [2.0, -1.0, 0.0][i.abs_diff(j).min(2)])
}

fn pinned(mut a: Real, at: usize, penalty: f64) -> Real {
    a[(at, at)] = penalty;
    a
}

fn correlation(n: usize) -> Real {
    Real::from_shape_fn((n, n), |(i, j)| 0.5_f64.powi(i.abs_diff(j) as i32))
}

fn in_units(a: &Real, units: &Array1<f64>) -> Real {
    Real::from_shape_fn(a.dim(), |(i, j)| a[(i, j)] * (units[i] * units[j]))
}

/// Falling, rising and shuffled units, and those of one large variable that comes first or last.
pub fn units(n: usize, big: f64) -> [Array1<f64>; 5] {
    let falling = Array1::geomspace(big, 1.0 / big, n).unwrap();
    let shuffled = Array1::from_shape_fn(n, |i| falling[i * 7 % n]);
    let one_large = |at: usize| Array1::from_shape_fn(n, |i| if i == at { big } else { 1.0 });
    [falling.slice(s![..;-1]).to_owned(), falling, shuffled, one_large(0), one_large(n - 1)]
}

/// Graded matrices. LAPACK loses the small values of those whose large entries do not come first.
pub fn graded(n: usize, big: f64) -> Vec<Real> {
    let samples = Source::<f64>::new(210).uniform([3 * n, n]).mapv(|entry| entry.re);
    let covariance =
        Real::from_shape_fn((n, n), |(i, j)| samples.column(i).dot(&samples.column(j)) / n as f64);
    let (penalty, mut all) = (big * big / 100.0, Vec::new());
    each!(a in [correlation(n), covariance.clone()], units in units(n, big), { all.push(in_units(&a, &units)) });
    let indefinite = Real::from_shape_fn((n, n), |(i, j)| {
        [-1.0, 1.0][i % 2] * f64::from(i == j) + covariance[(i, j)] / 4.0 * f64::from(i != j)
    });
    all.extend(units(n, big)[..3].iter().map(|units| in_units(&indefinite, units)));
    all.extend([0, n / 2, n - 1].map(|at| pinned(string(n), at, penalty)));
    all.push(pinned(string(n).dot(&string(n)) + Real::eye(n) / 64.0, n - 1, penalty));
    all.push(Real::from_diag(&units(n, big)[2].pow2()));
    all
}

/// Matrices with many equal entries. Those round alike, so their errors add up.
pub fn repetitive(n: usize) -> [Real; 5] {
    let (eye, size) = (Real::eye(n), n as f64);
    let edges = Real::from_shape_fn((n, n), |(i, j)| f64::from((i < n / 3) != (j < n / 3)));
    let bipartite = Real::from_diag(&edges.sum_axis(Axis(0))) - edges;
    [&eye * size - 1.0, &eye - 1.0 / size, &eye * 0.5 + 0.5, &eye * 0.001 + 0.999, bipartite]
}

/// The matrix rounded to `A`, and a copy with its rows and columns multiplied by powers of i, which keeps its values.
pub fn in_precision<A: Scalar>(a: &Real) -> (Real, Array2<A>) {
    let a = a.mapv(|entry| A::narrow(entry.into()).widen().re);
    let phase = |k: usize| if A::COMPLEX { Complex64::I.powu((k * k / 3 % 4) as u32) } else { ONE };
    let turned = Array2::from_shape_fn(a.dim(), |(i, j)| A::narrow(phase(i) * a[(i, j)] * phase(j).conj()));
    (a, turned)
}

/// LAPACK's ratio, for each value against its own sensitivity in place of the norm. The comparison with LAPACK itself is sharper.
#[track_caller]
fn assert_each<A: Scalar>(
    got: impl IntoIterator<Item = f64>,
    right: &[Reference],
    n: usize,
    case: impl std::fmt::Debug,
) {
    let got = Vec::from_iter(got);
    assert_eq!(got.len(), right.len(), "{case:?}");
    for (got, right) in got.iter().zip(right) {
        let ratio = (got - right.value).abs() / (n as f64 * A::ROUNDOFF * right.sensitivity);
        assert!(ratio < 30.0, "{got:e} has ratio {ratio} to {right:?} in {case:?}");
    }
}

/// Checks the singular values against `right`, which is in ascending order.
#[track_caller]
fn assert_singular_values<A: Scalar>(
    a: &impl Operand<Elem = A, Dim = Ix2>,
    right: &[Reference],
    case: (usize, usize),
) {
    let values = reals::<A>(&a.singular_values().unwrap());
    assert_eq!(values, reals::<A>(&a.svd_factor().unwrap().values().unwrap()), "{case:?}");
    assert_each::<A>(values.iter().rev().copied(), right, case.0, ("singular", case));
    let largest = reals::<A>(&a.truncated_svd_factor(3).unwrap().values().unwrap());
    assert_each::<A>(largest.iter().rev().copied(), &right[right.len() - 3..], case.0, ("truncated", case));
}

fn hermitian_matrices<A: Scalar>() {
    let mut source = Source::<A>::new(211);
    each!(n in ORDERS, (kind, a) in graded(n, largest_unit::<A>()).into_iter().chain(repetitive(n)).enumerate(), {
        let ((a, turned), case) = (in_precision::<A>(&a), (n, kind));
        let (mut right, placed) = (reference_eigenvalues(&a), place::<Resident, _, _>(&turned, source.pick(&LAYOUTS)));
        let (a, twice) = (placed.view(), turned.broadcast((2, n, n)).unwrap());

        let values = reals::<A>(&a.hermitian_eigenvalues().unwrap());
        assert_eq!(values, reals::<A>(&a.eigh_factor().unwrap().values().unwrap()), "{case:?}");
        assert_each::<A>(values, &right, n, ("whole", case));
        for (part, right) in [(Spectrum::Smallest(2), &right[..2]), (Spectrum::Largest(3), &right[n - 3..])] {
            assert_each::<A>(reals::<A>(&a.partial_eigh_factor(part).unwrap().values().unwrap()), right, n, (part, case));
        }
        let batch = twice.hermitian_eigenvalues().unwrap();
        assert_each::<A>(reals::<A>(&batch.row(1)), &right, n, ("batch", case));

        right.iter_mut().for_each(|right| right.value = right.value.abs());
        right.sort_by(|a, b| a.value.total_cmp(&b.value));
        assert_singular_values::<A>(&a, &right, case);
    });
}

fn data_in_mixed_units<A: Scalar>() {
    let mut source = Source::<A>::new(212);
    each!(n in ORDERS, (kind, units) in units(n, largest_unit::<A>()).into_iter().enumerate(), {
        let (a, turned) = in_precision::<A>(&(source.uniform([2 * n, n]).mapv(|entry| entry.re) * units));
        let (right, resident) = (reference_singular_values(&a), turned.to_device(&device()).unwrap());
        assert_singular_values::<A>(&resident.view(), &right, (n, kind));
        assert_singular_values::<A>(&resident.t(), &right, (n, kind));
    });
}

/// LAPACK loses the small values unless the heavy rows come first.
fn weighted_rows<A: Scalar>() {
    let mut source = Source::<A>::new(215);
    each!(n in ORDERS, {
        let weights = Array1::from_shape_fn(3 * n, |i| if i % 7 == 5 { largest_unit::<A>() } else { 1.0 });
        let data = source.uniform([3 * n, n]).mapv(|entry| entry.re);
        let (a, turned) = in_precision::<A>(&(&data * &weights.insert_axis(Axis(1))));
        // By interlacing, the heavy rows leave the small values no worse conditioned than those of the data.
        let right = reference_singular_values(&a);
        let both = ndarray::stack![Axis(0), in_precision::<A>(&data).1, turned].to_device(&device()).unwrap();
        for values in [turned.singular_values().unwrap(), both.singular_values().unwrap().to_host().unwrap().slice_move(s![1, ..])] {
            for (got, right) in reals::<A>(&values).iter().rev().zip(&right) {
                approx::assert_relative_eq!(*got, right.value, epsilon = 0.0, max_relative = 30.0 * n as f64 * A::ROUNDOFF);
            }
        }
        let (u, values, vh) = turned.svd_factor().unwrap().into_parts().unwrap();
        let product = (widen(&u) * reals::<A>(&values).mapv(Complex64::from)).dot(&widen(&vh));
        assert_ratio::<A>(&product, &widen(&turned), 3 * n, norm(&widen(&turned)), n);
    });
}

for_every_scalar!(hermitian_matrices, data_in_mixed_units, weighted_rows);

#[test]
fn a_strong_equicorrelation_keeps_its_small_values_in_single_precision() {
    for n in [20, 32, 100] {
        let a = Array2::from_shape_fn((n, n), |(i, j)| if i == j { 1.0 } else { 0.999_f32 });
        let other = narrow::<f32>(&Source::<f32>::new(216).uniform([n, n]));
        let values = ndarray::stack![Axis(0), a, other].singular_values().unwrap();
        assert_eq!(values.row(0), a.singular_values().unwrap());
        assert!(values.slice(s![0, 1..]).iter().all(|&value| value == 1.0 - 0.999_f32), "{values}");
        assert_eq!(values.row(1), ndarray::stack![Axis(0), other, other].singular_values().unwrap().row(1));
    }
}

#[test]
fn a_penalty_makes_no_zero_mode() {
    // Pinned at one end, it is a string of order 99.
    let least = 4.0 * (std::f64::consts::PI / 200.0).sin().powi(2);
    for at in [0, 99] {
        let a = pinned(string(100), at, 1e16);
        approx::assert_relative_eq!(
            a.hermitian_eigenvalues().unwrap()[0],
            least,
            epsilon = 0.0,
            max_relative = 1e-12
        );
        approx::assert_relative_eq!(
            a.singular_values().unwrap()[99],
            least,
            epsilon = 0.0,
            max_relative = 1e-12
        );
    }
}

/// A GPU reduces this order in two stages. The reference is the determinant, to which each value contributes by its own size.
#[test]
fn a_large_graded_matrix_keeps_its_determinant() {
    let n = 300;
    for units in &units(n, 1e9)[..3] {
        let (a, mut squares) = (in_units(&correlation(n), units), units.pow2().to_vec());
        squares.sort_by(f64::total_cmp);
        for values in [a.hermitian_eigenvalues().unwrap(), a.singular_values().unwrap().slice_move(s![..;-1])]
        {
            let ratio = (values / ndarray::aview1(&squares)).product() / 0.75_f64.powi(n as i32 - 1);
            approx::assert_abs_diff_eq!(ratio, 1.0, epsilon = 40.0 * n as f64 * f64::ROUNDOFF);
        }
    }
}

#[test]
fn the_singular_values_of_a_diagonal_are_its_entries() {
    let entries = Array1::from_shape_fn(33, |i| if i == 0 { 1e17 } else { i as f64 });
    let descending = Array1::from_shape_fn(33, |i| entries[(33 - i) % 33]);
    assert_eq!(Real::from_diag(&entries).singular_values().unwrap(), descending);
    assert_eq!(array![[1e13_f32, 0.0], [0.0, 1e-13]].singular_values().unwrap(), array![1e13, 1e-13]);
}

#[test]
fn complete_graphs_have_one_repeated_value() {
    // These are the errors of LAPACK's `dsyev`, or a few tens of roundoffs where it does better.
    for (n, roundoffs) in [(64, 33.0), (100, 33.0), (130, 33.0), (257, 33.0), (600, 65.0)] {
        let (laplacian, size) = (Real::eye(n) * n as f64 - 1.0, n as f64);
        let right = Array1::from_shape_fn(n, |i| if i == 0 { 0.0 } else { size });
        let singular = laplacian.singular_values().unwrap().slice_move(s![..;-1]);
        for values in [laplacian.hermitian_eigenvalues().unwrap(), singular] {
            approx::assert_abs_diff_eq!(values, right, epsilon = roundoffs * f64::ROUNDOFF * size);
        }
    }
}

#[test]
fn a_truncated_svd_sees_past_an_offset() {
    let noise = Source::<f32>::new(213).uniform([2000, 1000]);
    let a = narrow::<f32>(&(noise * 3_f64.sqrt() + 3000.0));
    let right = a.mapv(f64::from).singular_values().unwrap().slice_move(s![..3]);
    let error = |values: Array1<f32>| worst((values.slice(s![..3]).mapv(f64::from) / &right - 1.0).abs());
    let (truncated, whole) =
        (error(a.truncated_svd_factor(3).unwrap().values().unwrap()), error(a.singular_values().unwrap()));
    assert!(
        truncated < 1e-3 && truncated <= (2.0 * whole).max(40.0 * f32::ROUNDOFF),
        "{truncated} against {whole}"
    );
}

#[test]
fn a_truncated_svd_misses_no_value() {
    let mut a = Array2::<f32>::eye(1500);
    a[(700, 700)] = 1.00005;
    let (u, values, _) = a.truncated_svd_factor(1).unwrap().into_parts().unwrap();
    approx::assert_ulps_eq!(values[0], 1.00005);
    approx::assert_abs_diff_eq!(u[(700, 0)], 1.0, epsilon = 1e-4);
}

/// Bisection, and Jacobi's method on a graded matrix.
pub fn each_kernel_once() {
    for n in [7, 40] {
        let a = in_units(&correlation(n), &units(n, 1e9)[2]);
        let right = reference_eigenvalues(&a);
        assert_each::<f64>(a.hermitian_eigenvalues().unwrap(), &right, n, n);
        assert_singular_values::<f64>(&a, &right, (n, 0));
    }
}
