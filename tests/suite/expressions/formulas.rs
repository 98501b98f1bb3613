//! Formulas against plain ndarray, in every shape and layout.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use ndarray::{Ix1, Zip};
use ndarray_accel::{Kind, Result};
use num_traits::Float;
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};

use super::*;

/// An expression, and what ndarray makes of the same formula.
type Pair<'a, K, A> = (Expr<'a, K, A, IxDyn>, ArrayD<A>);

fn zipped<A: Copy>(a: &ArrayD<A>, b: &ArrayD<A>, f: impl Fn(A, A) -> A) -> ArrayD<A> {
    let shape = (ArrayD::<u8>::zeros(a.shape()) + ArrayD::<u8>::zeros(b.shape())).raw_dim();
    Zip::from(a.broadcast(shape.clone()).unwrap())
        .and(b.broadcast(shape).unwrap())
        .map_collect(|&a, &b| f(a, b))
}

/// Each step takes its operands from all that came before, so subexpressions are shared.
fn random_formula<'a, K: Kind, A: ndarray_accel::Precision + Float>(
    mut pairs: Vec<Pair<'a, K, A>>,
    rng: &mut fastrand::Rng,
) -> Pair<'a, K, A> {
    for _ in 0..rng.usize(2..10) {
        let ((x, a), (y, b)) = (pairs.last().unwrap(), &pairs[rng.usize(..pairs.len())]);
        let c = A::from(rng.f64() - 0.5).unwrap();
        let next = match rng.u8(..10) {
            0 => (x + y, a + b),
            1 => (y - x, b - a),
            2 => (x * y + x, a * b + a),
            3 => (x / y, a / b),
            4 => (x.abs().sqrt(), a.mapv(|a| a.abs().sqrt())),
            5 => (-x * c, a.mapv(|a| -a * c)),
            6 => (x.full_like(c) / x, a.mapv(|a| c / a)),
            7 => (x.lt(y).if_else(y * c, x), zipped(a, b, |a, b| if a < b { b * c } else { a })),
            8 => ((x * y).floor() % y, zipped(a, b, |a, b| (a * b).floor() % b)),
            _ => (x.powi(2) - y, a.powi(2) - b),
        };
        pairs.push(next);
    }
    pairs.pop().unwrap()
}

fn random_formulas_give_ndarrays_bits<S: Site>() {
    fn check<S: Site, A: ndarray_accel::Precision + Float>(seed: u64) {
        let mut rng = fastrand::Rng::with_seed(seed);
        for shape in SHAPES {
            let mut operand = |whole: bool| {
                let own = shape[if whole { 0 } else { rng.usize(..=shape.len()) }..].to_vec();
                let own =
                    Vec::from_iter(own.into_iter().map(|len| if whole || rng.bool() { len } else { 1 }));
                let values = ArrayD::from_shape_simple_fn(own, || A::from(8.0 * rng.f64() - 4.0).unwrap());
                (place::<S, A, _>(&values, LAYOUTS[rng.usize(..6)]), values)
            };
            let (operands, (mut out, _)) = ([false, true, true].map(&mut operand), operand(true));
            let views = operands.each_ref().map(|(placed, _)| placed.view());
            let leaves = views.iter().zip(&operands).map(|(view, (_, values))| (view.lazy(), values.clone()));
            let (formula, expected) = random_formula(leaves.collect(), &mut fastrand::Rng::with_seed(seed));

            formula.eval_into(&mut out.view_mut()).unwrap();
            for got in [host(formula.eval()), out.read()] {
                let same =
                    |got: &A, expected: &A| identical(got.to_f64().unwrap(), expected.to_f64().unwrap());
                assert!(Zip::from(&got).and(&expected).all(same), "seed {seed}, shape {shape:?}");
            }
        }
    }
    (0..10).for_each(check::<S, f64>);
    (10..16).for_each(check::<S, f32>);
}

/// The CPU keeps the parts of a complex number together where it can, and must round as it does when they are apart.
fn complex_formulas_give_ndarrays_bits<S: Site>() {
    fn check<S: Site, A: Scalar>() {
        let mut source = Source::<A>::new(40);
        each!(shape in [[1, 1], [3, 5], [37, 41], [130, 70]], layout in LAYOUTS, {
            let ([a, b], c) = ([0; 2].map(|_| narrow::<A>(&source.uniform(shape))), A::narrow(source.scalar()));
            let (x, y) = (place::<S, _, _>(&a, layout), place::<S, _, _>(&b, source.pick(&LAYOUTS)));
            let (x, y, conj) = (x.view(), y.view(), b.mapv(|b| A::narrow(b.widen().conj())));
            assert_eq!(host((x.lazy() - y.lazy()).eval()), &a - &b);
            assert_eq!(host((-x.lazy() * y.lazy() + x.lazy()).eval()), &a - &a * &b);
            assert_eq!(host((x.lazy() * c + y.lazy().conj()).eval()), a.mapv(|a| a * c) + &conj);
            assert_eq!(host((x.lazy() * y.lazy().conj() * x.lazy()).eval()), &a * &conj * &a);
        });
    }
    check::<S, Complex32>();
    check::<S, Complex64>();
}

/// A pass is worked out once and kept, so each run must bring its own addresses and scalars.
fn a_repeated_formula_reads_its_new_operands<S: Site>() {
    let values = Array3::from_shape_fn((4, 9, 9), |(k, i, j)| (100 * k + 10 * i + j) as f64);
    each!(layout in LAYOUTS, {
        each!(k in 0..4, other in [k, 3 - k], {
            let (a, b, c) = (values.slice(s![k, .., ..]), values.slice(s![other, .., ..]), k as f64);
            let [x, y] = [a, b].map(|matrix| place::<S, _, _>(&matrix.to_owned(), layout));
            let (x, y) = (x.view(), y.view());
            let (formula, expected) = (x.lazy() * c + y.lazy() * 2.0, &a * c + &b * 2.0);
            assert_eq!(host(formula.eval()), expected);
            assert_eq!(host(formula.sum_axis(Axis(k % 2))), expected.sum_axis(Axis(k % 2)));
        });
    });
}

fn updates_read_the_old_values<S: Site>() {
    for (n, layout) in [2, 45, 300].into_iter().flat_map(|n| LAYOUTS.map(|layout| (n, layout))) {
        let values = Array2::from_shape_fn((n, n), |(i, j)| (i * 1000 + j) as f64);
        let (mut a, row) = (place::<S, _, _>(&values, layout), values.row(1).to_owned());
        a.view_mut().update(|a| a * 0.5 - row.view()).unwrap();
        let halved = &values * 0.5 - &row;
        assert_eq!(a.read(), halved);
        a.view_mut().update(|a| &a + a.t()).unwrap();
        assert_eq!(a.read(), &halved + &halved.t());
    }
    let mut z = place::<S, _, _>(&array![c64(1, 2), c64(3, 4)], Layout::RowMajor);
    z.view_mut().update(|z| z * Complex64::i()).unwrap();
    assert_eq!(z.read(), array![c64(-2, 1), c64(-4, 3)]);
}

fn indices_count_along_their_axis<S: Site>() {
    for shape in SHAPES.into_iter().filter(|shape| !shape.is_empty()) {
        let a = place::<S, _, _>(&ArrayD::<u8>::zeros(shape), Layout::ColumnMajor);
        for axis in 0..shape.len() {
            let expected = ArrayD::from_shape_fn(shape, |index| index[axis]);
            assert_eq!(host(a.view().lazy().indices(Axis(axis)).eval()), expected);
            assert_eq!(host(a.view().lazy().indices(Axis(axis)).t().eval()), expected.t());
        }
    }
}

for_every_site!(
    random_formulas_give_ndarrays_bits,
    complex_formulas_give_ndarrays_bits,
    a_repeated_formula_reads_its_new_operands,
    updates_read_the_old_values,
    indices_count_along_their_axis
);

#[test]
fn a_product_is_rounded_before_it_is_added() {
    let x = resident(array![100_001.0_f32]);
    assert_eq!(host((x.lazy() * &x - 100_001.0_f32 * 100_001.0).exp().eval()), array![1.0]);
    let x = resident(array![1.0 + f64::EPSILON]);
    assert_eq!(host((x.lazy() * &x - (1.0 + 2.0 * f64::EPSILON)).eval()), array![0.0]);
}

#[test]
fn results_have_the_kind_and_order_of_the_first_operand() {
    let (on_host, on_device) = (Array2::<f64>::ones((3, 2).f()), resident(Array2::<f64>::ones((3, 2))));
    let first: Array2<f64> = (2.0 * on_host.lazy() + &on_device).eval().unwrap();
    let second: DeviceArray<f64, Ix2> = (&on_device - on_host.lazy() * 2.0).eval().unwrap();
    assert_eq!((first.strides(), second.strides()), (&[1, 3][..], &[2, 1][..]));
    assert_eq!((first[(2, 1)], second.device(), second.lazy().max()), (3.0, on_device.device(), Ok(-1.0)));
}

#[test]
fn generic_code_needs_only_number() {
    fn normalized<A: Number>(x: DeviceView<A, Ix1>) -> Result<DeviceArray<A, Ix1>> {
        let centred = x.lazy() - x.lazy().mean()?;
        (&centred
            / centred.full_like(A::one()).abs().cast::<A>()
            / centred.abs().maximum(centred.norm_l2()?).cast::<A>())
        .eval()
    }
    assert_eq!(
        host(normalized(resident(array![1.0_f32, 1.0, 3.0, 3.0]).view())),
        array![-0.5, -0.5, 0.5, 0.5]
    );
    let z = array![c64(1, 0), c64(1, 0), c64(1, 2), c64(1, 2)];
    assert_eq!(host(normalized(z.as_device_view())), z.mapv(|z| c64(0.0, (z.im - 1.0) / 2.0)));
}

/// Written out, this formula would have 2²⁰⁰ terms.
#[test]
fn what_is_used_twice_is_computed_once() {
    let x = resident(array![1.0, 3.0]);
    let doubled = (0..200).fold(x.lazy() * 1.0, |sum, _| &sum + &sum);
    assert_eq!(host(doubled.eval()), array![1.0, 3.0] * 2_f64.powi(200));
}

#[test]
fn the_largest_formula_runs() {
    let shape = [2; 9];
    let arrays = Vec::from_iter(
        (0..64).map(|k| resident(ArrayD::from_shape_fn(&shape[..], |i| (i[k % 9] + k) as i32))),
    );
    // Neither order of the axes lets any two merge.
    let term = |k: usize| if k.is_multiple_of(2) { arrays[k].lazy() } else { arrays[k].lazy().t() };
    let sum = (1..64).fold(term(0), |sum, k| sum + term(k) * k as i32);
    let at = |i: &IxDyn, k: usize| (i[if k.is_multiple_of(2) { k % 9 } else { 8 - k % 9 }] + k) * k.max(1);
    let expected = ArrayD::from_shape_fn(&shape[..], |i| (0..64).map(|k| at(&i, k) as i32).sum::<i32>());
    assert_eq!((host(sum.eval()), sum.sum()), (expected.clone(), Ok(expected.sum())));
}

#[test]
#[ignore = "needs a GPU"]
fn a_loop_compiles_once() {
    struct Compiles(Arc<AtomicUsize>);
    impl<S: tracing::Subscriber> Layer<S> for Compiles {
        fn on_new_span(&self, span: &tracing::span::Attributes, _: &tracing::Id, _: Context<S>) {
            self.0.fetch_add(usize::from(span.metadata().name() == "compile"), Ordering::Relaxed);
        }
    }
    let body = || {
        let (gpu, count) = (Device::cuda(0).unwrap(), Arc::new(AtomicUsize::new(0)));
        let arrays = [(1, 1), (40, 40), (3, 900), (2000, 2000)].map(|shape| {
            [false, true].map(|order| Array2::<f64>::ones(shape.set_f(order)).to_device(&gpu).unwrap())
        });
        tracing::subscriber::set_global_default(tracing_subscriber::registry().with(Compiles(count.clone())))
            .unwrap();
        for (step, [a, b]) in (0..).zip(&arrays) {
            (a.lazy() * f64::from(step) + b.lazy().exp() * 1.0).eval().unwrap();
        }
        assert_eq!(count.load(Ordering::Relaxed), 1);
    };
    in_own_process(|process| _ = process.env("NDARRAY_ACCEL_CACHE", "off"), body);
}

#[test]
fn the_limit_counts_a_complex_operation_once() {
    let z = array![c64(1.5, 0.5), c64(-0.25, 3.0)];
    let fraction = (1..=21).fold(z.lazy(), |tail, level| c64(level, 0) / tail + &z);
    let right = z.mapv(|z| (1..=21).fold(z, |tail, level| c64(level, 0) / tail + z));
    assert!(worst((host(fraction.eval()) / right - 1.0).mapv(Complex64::norm)) < 1e-13);
}
