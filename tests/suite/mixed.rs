//! The mixed-precision solvers. Every precision can be asked for on every device.

use ndarray_accel::MixedPrecision::{self, *};
use ndarray_accel::{FloatElement, MixedReport, MixedSolver};

use crate::support::*;

pub trait Wide: Scalar + FloatElement<Real = f64> {}
impl<A: Scalar + FloatElement<Real = f64>> Wide for A {}

/// Large enough for f16 products, which start at an inner dimension of 256, in both factorizations.
const ORDER: usize = 603;
pub const STARTS: [MixedPrecision; 4] = [Half, SplitHalf, Single, Double];

macro_rules! for_both_fields {
    ($($body:ident),+ $(,)?) => {$(
        mod $body {
            #[test]
            fn real() {
                [true, false].into_iter().for_each(super::$body::<f64>);
            }

            #[test]
            fn complex() {
                [true, false].into_iter().for_each(super::$body::<num_complex::Complex64>);
            }
        }
    )+};
}
for_both_fields!(
    each_rung_is_reached,
    any_condition,
    any_layout_and_place,
    any_units,
    zero_and_nan_sides,
    errors_are_those_of_f64,
    whole_blocks_and_a_remainder,
    rounded_inner_products_do_not_stall,
);

fn solver<A: Wide>(a: &impl Operand<Elem = A, Dim = Ix2>, definite: bool) -> MixedSolver<'_, A> {
    if definite { a.mixed_cholesky_solver() } else { a.mixed_lu_solver() }.unwrap()
}

/// Checks the guarantee on the backward error, and that the report is accurate.
#[track_caller]
pub fn check<A: Wide>(a: &Dense, definite: bool, start: MixedPrecision, b: &Dense) -> MixedReport {
    let stored = narrow::<A>(&if definite { stored_hermitian(a, Triangle::Lower) } else { a.clone() });
    let (x, report) = solver(&stored, definite).starting_at(start).solve(&narrow::<A>(b)).unwrap();
    let ratio = solve_ratio::<A>(a, &widen(&x), b);
    assert!(ratio < 30.0, "ratio {ratio}, {report:?} from {start:?}");
    assert!((report.backward_error / A::ROUNDOFF - ratio).abs() < 10.0, "ratio {ratio}, {report:?}");
    report
}

/// Dense singular vectors, from which matrices of any spectrum are made.
struct Bases<A>([Array2<A>; 2]);

impl<A: Wide> Bases<A> {
    fn new(source: &mut Source<A>, definite: bool) -> Self {
        let mut unitary = || narrow::<A>(&source.uniform([ORDER; 2])).qr_factor().unwrap().thin_q().unwrap();
        let left = unitary();
        Self([left.clone(), if definite { left } else { unitary() }])
    }

    fn with(&self, values: impl Fn(usize) -> f64) -> Dense {
        let [left, right] = &self.0;
        let left = narrow::<A>(&(widen(left) * Array1::from_shape_fn(ORDER, |i| ONE * values(i))));
        let a = widen(&left.matmul(&narrow::<A>(&adjoint(&widen(right)))).unwrap());
        if self.0[0] == self.0[1] { (adjoint(&a) + a) / 2.0 } else { a }
    }

    fn graded(&self, condition: f64) -> Dense {
        self.with(|i| condition.powf(-(i as f64) / (ORDER - 1) as f64))
    }
}

fn each_rung_is_reached<A: Wide>(definite: bool) {
    let mut source = Source::<A>::new(140);
    let (bases, b) = (Bases::new(&mut source, definite), source.uniform([ORDER, 2]));
    let easy = bases.graded(10.0);
    let reports = STARTS.map(|start| check::<A>(&easy, definite, start, &b));
    assert_eq!(reports.map(|report| report.precision), STARTS);
    // The step counts reveal the precision: split f16 is as good as f32, and plain f16 is not.
    let [half, split, single, _] = reports.map(|report| report.steps);
    assert!(half > split && split <= single + 1 && (2..=4).contains(&single), "{reports:?}");

    let middling = bases.graded(if definite { 3e5 } else { 5e4 });
    assert_eq!(check::<A>(&middling, definite, Half, &b).precision, SplitHalf);
    let hopeless = bases.graded(1e12);
    for start in [Half, Single] {
        assert_eq!(check::<A>(&hopeless, definite, start, &b).precision, Double);
    }
}

fn any_condition<A: Wide>(definite: bool) {
    let mut source = Source::<A>::new(141);
    let bases = Bases::new(&mut source, definite);
    for (index, condition) in [1e2, 1e4, 1e7, 1e9, 1e15].into_iter().enumerate() {
        let outliers = bases.with(|i| if i < 3 { (1.0 + i as f64) / condition } else { 1.0 });
        // One right-hand side has a solution of large norm, and the other one of small norm, which is the harder test.
        for (a, start) in [(bases.graded(condition), STARTS[index % 3]), (outliers, STARTS[(index + 1) % 3])]
        {
            let b = ndarray::concatenate![
                Axis(1),
                source.uniform([ORDER, 1]),
                a.dot(&source.uniform([ORDER, 1]))
            ];
            if !definite || narrow::<A>(&a).cholesky_factor().is_ok() {
                check::<A>(&a, definite, start, &rounded::<A>(&b));
            } else {
                assert_eq!(condition, 1e15);
            }
        }
    }
}

fn any_layout_and_place<A: Wide>(definite: bool) {
    fn run<S: Site, T: Site, A: Wide>(source: &mut Source<A>, definite: bool) {
        for (layout, n) in LAYOUTS.into_iter().zip([530, 0, 1, 515, 2, 70]) {
            let a = if definite { source.positive_definite(n) } else { source.uniform([n, n]) };
            let placed = place::<S, _, _>(&narrow::<A>(&a), layout);
            let view = placed.view();
            let mut solver = solver(&view, definite).starting_at(SplitHalf);
            for count in [0, 1, if n < 100 { 35 } else { 3 }] {
                let b = source.uniform([n, count]);
                let sides = source.place::<T>(&b);
                let (x, report) = solver.solve(&sides.view()).unwrap();
                assert_solves::<A>(&a, &widen(&x), &b);
                assert!(n == 0 || report.precision == SplitHalf, "{report:?} at {n}");
            }
            assert!(same_bits(&placed.read(), &narrow::<A>(&a)));
        }
    }
    let mut source = Source::<A>::new(142);
    run::<Host, Resident, A>(&mut source, definite);
    run::<Resident, Host, A>(&mut source, definite);
}

/// Each unknown must be right, which the norms of so badly scaled a system would not show.
fn any_units<A: Wide>(definite: bool) {
    let mut source = Source::<A>::new(143);
    let (plain, truth) = (source.positive_definite(ORDER), source.uniform([ORDER, 1]));
    for units in [&[1e25][..], &[1e-30], &[1e140], &[1e-140], &[1e25, 1.0, 1e-30]] {
        let mut pick = || Dense::from_shape_simple_fn((ORDER, 1), || ONE * source.pick(units));
        let rows = pick();
        let cols = if definite { rows.clone() } else { pick() };
        let (a, b) = (&plain * (&rows * &cols.t()), plain.dot(&truth) * &rows);
        assert_eq!(check::<A>(&a, definite, Half, &b).precision, Half, "{units:?}");
        let (x, _) = solver(&narrow::<A>(&a), definite).starting_at(Single).solve(&narrow::<A>(&b)).unwrap();
        assert_ratio::<A>(&(widen(&x) * cols), &truth, 10, norm(&truth), units);
    }
}

fn zero_and_nan_sides<A: Wide>(definite: bool) {
    let mut source = Source::<A>::new(144);
    let (a, mut b) = (source.positive_definite(40), source.uniform([40, 4]));
    b.column_mut(0).fill(ZERO);
    (b[(7, 1)], b[(9, 2)]) = (NAN, ONE * f64::INFINITY);
    for start in STARTS {
        let (x, report) =
            solver(&narrow::<A>(&a), definite).starting_at(start).solve(&narrow::<A>(&b)).unwrap();
        let x = widen(&x);
        assert!(report.precision == start && report.backward_error.is_nan(), "{report:?}");
        assert!(
            x.column(0).iter().all(|&entry| entry == ZERO)
                && !x[(7, 1)].is_finite()
                && !x[(9, 2)].is_finite()
        );
        assert_solves::<A>(&a, &x.slice(s![.., 3..]).to_owned(), &b.slice(s![.., 3..]).to_owned());
        let report = check::<A>(&a, definite, start, &Dense::zeros((40, 1)));
        assert_eq!((report.steps, report.backward_error), (0, 0.0));
    }
}

fn errors_are_those_of_f64<A: Wide>(definite: bool) {
    let mut source = Source::<A>::new(145);
    let (good, b) = (source.positive_definite(ORDER), narrow::<A>(&source.uniform([ORDER, 1])));
    for index in [0, 300, ORDER - 1] {
        let mut spoiled = vec![masked(&good, ZERO, |(i, j)| i != index && j != index)];
        if definite {
            spoiled.extend(
                [-good[(index, index)], NAN].map(|bad| masked(&good, bad, |at| at != (index, index))),
            );
        } else {
            spoiled.push(masked(&good, ZERO, |(i, j)| i <= j && (i, j) != (index, index)));
        }
        for (a, start) in spoiled.iter().zip([Half, Single, SplitHalf]) {
            match solver(&narrow::<A>(a), definite).starting_at(start).solve(&b).unwrap_err() {
                Error::NotPositiveDefinite { index: found, .. } if definite => assert_eq!(found, index),
                Error::Singular { index: found, .. } if !definite => assert_eq!(found, index),
                other => panic!("{other}"),
            }
        }
    }
}

/// A GPU inverts diagonal blocks of order 1024.
fn whole_blocks_and_a_remainder<A: Wide>(definite: bool) {
    let (mut source, n) = (Source::<A>::new(146), if device().is_gpu() { 2100 } else { 1030 });
    let a = if definite { source.positive_definite(n) } else { source.uniform([n, n]) };
    let report = check::<A>(&a, definite, SplitHalf, &source.uniform([n, 1]));
    assert!(report.precision == SplitHalf && report.steps < 10, "{report:?}");
}

/// Near the identity the residual must shrink by all of f64's digits, so even the rounding of the first
/// inner product has to be taken out again. Sums of equal terms round the most.
fn rounded_inner_products_do_not_stall<A: Wide>(definite: bool) {
    let (mut source, n) = (Source::<A>::new(149), 1500);
    let noise = source.uniform([n, n]);
    let a = (adjoint(&noise) + noise) * 1e-9 + Dense::eye(n);
    let b = rounded::<A>(&(Dense::ones((n, 1)) * source.uniform([1, 8])));
    let report = check::<A>(&a, definite, Single, &b);
    assert!(report.precision == Single && report.steps <= 4, "{report:?}");
}

#[test]
fn small_problems_go_straight_to_f64() {
    let (a, b) = (array![[4.0, 2.0], [2.0, 10.0]], array![6.0, 12.0]);
    for (x, report) in [a.mixed_cholesky_solve(&b).unwrap(), a.mixed_lu_solve(&b).unwrap()] {
        assert_eq!((x, report.precision, report.steps), (array![1.0, 1.0], Double, 0));
    }
}

#[test]
fn a_shift_rescues_a_pivot_that_f32_loses() {
    let a = array![[1.0, 1.0], [1.0, 1.0 + 1e-9]];
    assert!(a.to_f32().unwrap().cholesky_factor().is_err());
    assert_eq!(check::<f64>(&widen(&a), true, Single, &array![[ONE], [ZERO]]).precision, Single);
}

/// Wilkinson's matrix, whose last column doubles at each step.
#[test]
fn the_f64_rung_mends_growth() {
    let a = Dense::from_shape_fn((40, 40), |(i, j)| {
        ONE * if i == j || j == 39 { 1.0 } else { -f64::from(i > j) }
    });
    let b = Source::<f64>::new(147).uniform([40, 1]);
    let plain = narrow::<f64>(&a).lu_factor().unwrap().solve(&narrow::<f64>(&b)).unwrap();
    assert!(solve_ratio::<f64>(&a, &widen(&plain), &b) > 1e3);
    assert!(check::<f64>(&a, false, Double, &b).steps > 0);
}

#[test]
fn wrong_shapes_are_refused() {
    let (a, wide) = (Array2::<f64>::eye(3), Array2::<f64>::ones((3, 4)));
    assert!(matches!(wide.mixed_lu_solve(&Array1::ones(3)), Err(Error::Shape { .. })));
    assert!(matches!(a.mixed_cholesky_solve(&Array1::ones(4)), Err(Error::Shape { .. })));
    assert!(matches!(a.mixed_lu_solve(&Array3::ones((2, 3, 1))), Err(Error::Shape { .. })));
    assert!(matches!(a.mixed_lu_solve(&arr0(1.0)), Err(Error::Shape { .. })));
}

#[test]
fn a_factor_stays_where_it_was_made() {
    let (a, b) = (array![[4.0, 2.0], [2.0, 10.0]], array![6.0, 12.0].to_device(&device()).unwrap());
    let (x, _) = Device::cpu().install(|| a.mixed_lu_solver()).unwrap().solve(&b).unwrap();
    assert_eq!((x.device(), x.to_host().unwrap()), (b.device(), array![1.0, 1.0]));
}

/// `I − (1 − ε) v vᵀ`, whose product with a vector the test can form by itself.
#[test]
#[ignore = "needs a GPU with 24 GB"]
fn large_problems_start_low_unasked() {
    let (gpu, n) = (Device::cuda(0).unwrap(), 30_001);
    let mut source = Source::<f64>::new(148);
    let [v, b] = [(); 2].map(|()| narrow::<f64>(&source.uniform([n, 1])));
    let weight = -0.9 / v.pow2().sum();
    let mut a = v.to_device(&gpu).unwrap().matmul(&(&v.t() * weight)).unwrap();
    a.add_diag_scalar(1.0).unwrap();
    let exact = &b + &v * (-10.0 * weight * (&v * &b).sum());
    for (x, report) in [a.mixed_cholesky_solve(&b).unwrap(), a.mixed_lu_solve(&b).unwrap()] {
        // On a GeForce, three products in f16 are slower than one in f32.
        let second = if gpu.gpu_name().unwrap().contains("GeForce") { Single } else { SplitHalf };
        assert!([Half, second].contains(&report.precision), "{report:?}");
        assert_ratio::<f64>(&widen(&x), &widen(&exact), 30, exact.abs().sum(), report);
    }
}
