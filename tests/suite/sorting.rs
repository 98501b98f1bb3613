//! Sorting and selection, against a stable sort by comparisons.

use std::cmp::Ordering;

use ndarray_accel::Ordered;
use num_traits::AsPrimitive;

use crate::memory::{MIB, within};
use crate::support::*;

trait Sorted: Ordered<Quantile: AsPrimitive<f64>> + PartialOrd + AsPrimitive<f64> + bytemuck::Pod {}

impl<A: Ordered<Quantile: AsPrimitive<f64>> + PartialOrd + AsPrimitive<f64> + bytemuck::Pod> Sorted for A {}

fn compare<A: PartialOrd>(a: &A, b: &A) -> Ordering {
    let is_nan = |x: &A| x.partial_cmp(x).is_none();
    a.partial_cmp(b).unwrap_or_else(|| is_nan(a).cmp(&is_nan(b)))
}

/// The places of each row in a stable order.
fn places_by<A>(a: &Array2<A>, compare: impl Fn(&A, &A) -> Ordering) -> Array2<usize> {
    let mut places = Array2::from_shape_fn(a.dim(), |(_, j)| j);
    for (row, mut places) in a.rows().into_iter().zip(places.rows_mut()) {
        places.as_slice_mut().unwrap().sort_by(|&i, &j| compare(&row[i], &row[j]));
    }
    places
}

fn taken<A: Copy>(a: &Array2<A>, places: &Array2<usize>) -> Array2<A> {
    Array2::from_shape_fn(places.dim(), |(i, j)| a[[i, places[[i, j]]]])
}

/// Elements of any bits, drawn from this many `distinct` ones.
fn any_bits<A: Sorted>(shape: [usize; 2], distinct: u64, seed: u64) -> Array2<A> {
    let mut random = fastrand::Rng::with_seed(seed);
    Array2::from_shape_simple_fn(shape, || {
        let word = fastrand::Rng::with_seed(random.u64(..distinct)).u64(..);
        bytemuck::pod_read_unaligned(&word.to_le_bytes()[..size_of::<A>()])
    })
}

/// Checks every method on the rows of `a`, which `layout` may store in any way.
fn check<S: Site, A: Sorted>(a: &Array2<A>, layout: Layout, ks: &[usize]) {
    let (placed, len, across) = (place::<S, _, _>(a, layout), a.ncols(), Axis(1));
    let (view, case) = (placed.view(), (std::any::type_name::<A>(), a.dim(), layout));
    let (up, down) = (places_by(a, compare), places_by(a, |a, b| compare(b, a)));
    let sorted = taken(a, &up);
    assert!(view.lazy().argsort_axis(across).unwrap().to_host().unwrap() == up, "{case:?}");
    assert!(same_bits(&view.lazy().sort_axis(across).unwrap().to_host().unwrap(), &sorted), "{case:?}");
    for k in ks.iter().map(|&k| k.min(len)) {
        let (values, places) = view.lazy().t().top_k_axis(Axis(0), k).unwrap();
        let expected = down.slice(s![.., ..k]).to_owned();
        assert!(places.to_host().unwrap().t() == expected, "{case:?} {k}");
        assert!(same_bits(&values.to_host().unwrap().reversed_axes(), &taken(a, &expected)), "{case:?} {k}");
    }
    for q in [0.0, 0.3, 0.5, 1.0] {
        let (got, position) =
            (view.lazy().quantile_axis(across, q).unwrap().to_host().unwrap(), q * (len - 1) as f64);
        for (got, row) in got.iter().zip(sorted.rows()) {
            let [got, lower, upper, last]: [f64; 4] = [
                got.as_(),
                row[position as usize].as_(),
                row[position.ceil() as usize].as_(),
                row[len - 1].as_(),
            ];
            let expected = if lower == upper {
                lower
            } else {
                lower * (1.0 - position.fract()) + upper * position.fract()
            };
            // bf16 has the fewest digits of the 16-bit types, and f16 the largest least number.
            let (epsilon, least) =
                [(4e-3, 6e-8), (6e-8, 2e-45), (5e-16, 1e-323)][size_of::<A::Quantile>() / 4];
            let bound = if lower == upper { 0.0 } else { epsilon * lower.abs().max(upper.abs()) + least };
            let is_right = if last.is_nan() || expected.is_nan() {
                got.is_nan()
            } else {
                got == expected || (got - expected).abs() <= bound.min(f64::MAX)
            };
            assert!(is_right, "{case:?} at {q}: {got}, not {expected}");
        }
    }
}

fn any_elements<A: Sorted>() {
    each!((seed, shape) in (0..).zip([[300, 1], [70, 7], [9, 100], [5, 700], [2, 1500], [2, 7001]]), distinct in [3, u64::MAX], {
        check::<Resident, A>(&any_bits(shape, distinct, seed), Layout::RowMajor, &[2, shape[1] / 4, shape[1]]);
    });
}

#[test]
fn every_ordered_type() {
    any_elements::<i8>();
    any_elements::<u16>();
    any_elements::<i32>();
    any_elements::<u64>();
    any_elements::<i64>();
    any_elements::<f16>();
    any_elements::<bf16>();
    any_elements::<f32>();
    any_elements::<f64>();
}

fn noise(shape: [usize; 2], seed: u64) -> Array2<f32> {
    let mut random = fastrand::Rng::with_seed(seed);
    Array2::from_shape_simple_fn(shape, || random.f32() - random.f32())
}

fn every_layout<S: Site>() {
    each!(shape in [[1, 1], [1, 9], [33, 20], [3, 2100]], layout in LAYOUTS, {
        check::<S, f32>(&noise(shape, 1), layout, &[0, 3]);
    });
}
for_every_site!(every_layout);

#[test]
fn lengths_around_every_boundary() {
    each!(len in [8, 16, 256, 512, 1024, 2560, 4096, 8192, 16_384], len in len - 1..=len + 1, {
        check::<Resident, f32>(&noise([1 + 3000 / len, len], 2), Layout::RowMajor, &[1, len / 4, len / 4 + 1]);
    });
    check::<Resident, f32>(&noise([700, 300], 3), Layout::RowMajor, &[5]);
}

/// Lines that are long enough for threads and blocks to share, in the orders that make a naive sort or selection slow.
#[test]
fn long_lines_in_hard_orders() {
    let n = 150_001_usize;
    let orders: [&(dyn Fn(usize) -> f64 + Sync); 6] = [
        &|_| 1.5,
        &|i| i as f64,
        &|i| -(i as f64),
        &|i| i.min(n - i) as f64,
        &|i| 1e9 + (i * 7919 % 1009) as f64 * 1e-7,
        &|i| [2.0, -f64::NAN, -0.0, f64::NEG_INFINITY, 0.0, f64::NAN, -0.0][i % 7],
    ];
    let pool = rayon::ThreadPoolBuilder::new().num_threads(5).build().unwrap();
    for order in orders {
        pool.install(|| {
            check::<Resident, f64>(
                &Array2::from_shape_fn((1, n), |(_, i)| order(i)),
                Layout::RowMajor,
                &[100, 5000],
            )
        });
    }
}

#[test]
fn nans_and_zeros_have_one_order() {
    let a = array![2.0, -f64::NAN, -0.0, f64::NEG_INFINITY, 0.0, f64::NAN, -0.0];
    assert_eq!(a.lazy().argsort_axis(Axis(0)).unwrap(), array![3, 2, 4, 6, 0, 1, 5]);
    assert_eq!(a.lazy().top_k_axis(Axis(0), 5).unwrap().1, array![1, 5, 0, 2, 4]);
}

#[test]
fn quantiles_at_the_ends_of_the_range() {
    let at = |line: &[f64], q: f64| ndarray::aview1(line).lazy().quantile_axis(Axis(0), q).unwrap()[()];
    let (infinity, most) = (f64::INFINITY, f64::MAX);
    assert_eq!([0.25, 0.5, 0.75, 1.0].map(|q| at(&[1.0, 6.0, infinity], q)), [3.5, 6.0, infinity, infinity]);
    assert_eq!(
        [at(&[-infinity, 3.0], 0.9), at(&[infinity; 2], 0.5), at(&[-most, most], 0.5), at(&[most; 2], 0.3)],
        [-infinity, infinity, 0.0, most]
    );
    assert!(at(&[1.0, f64::NAN, 0.0], 0.0).is_nan() && at(&[-infinity, infinity], 0.5).is_nan());
    assert_eq!(array![255_u8, 0].lazy().quantile_axis(Axis(0), 0.5).unwrap(), arr0(127.5));
}

#[test]
fn any_axis_of_any_expression() {
    let a = noise([60, 7], 4).into_shape_with_order((3, 4, 5, 7)).unwrap();
    let shift = array![0.0, 1.0, 2.0, 3.0, 4.0, 5.0, 6.0];
    for axis in (0..4).map(Axis) {
        let (formula, mut expected) = (a.lazy().abs() - &shift, a.abs() - &shift);
        let values = formula.eval().unwrap();
        for mut line in expected.lanes_mut(axis) {
            let mut sorted = line.to_vec();
            sorted.sort_by(f32::total_cmp);
            line.assign(&Array1::from(sorted));
        }
        assert_eq!(formula.sort_axis(axis).unwrap(), expected);
        assert_eq!(values.take_along_axis(axis, &formula.argsort_axis(axis).unwrap()).unwrap(), expected);
        assert_eq!(formula.quantile_axis(axis, 0.0).unwrap(), expected.index_axis(axis, 0));
    }
    let repeated = array![3, 1, 2];
    assert_eq!(
        repeated.broadcast((2, 3)).unwrap().lazy().argsort_axis(Axis(1)).unwrap(),
        array![[1, 2, 0], [1, 2, 0]]
    );
    assert_eq!(
        repeated.broadcast((2, 3)).unwrap().lazy().argsort_axis(Axis(0)).unwrap(),
        array![[0, 0, 0], [1, 1, 1]]
    );
}

#[test]
fn bad_arguments_and_empty_arrays() {
    let (a, none) = (Array2::<f32>::zeros((2, 3)), Array2::<f32>::zeros((0, 3)));
    assert!(matches!(a.lazy().sort_axis(Axis(2)), Err(Error::Shape { .. })));
    assert!(matches!(a.lazy().top_k_axis(Axis(1), 4), Err(Error::InvalidArgument { .. })));
    for q in [-0.1, 1.1, f64::NAN] {
        assert!(matches!(a.lazy().quantile_axis(Axis(1), q), Err(Error::InvalidArgument { .. })));
    }
    assert!(matches!(none.lazy().quantile_axis(Axis(0), 0.5), Err(Error::Shape { .. })));
    assert!(matches!(
        arr0(1_u8).broadcast(1 << 31).unwrap().lazy().sort_axis(Axis(0)),
        Err(Error::TooLarge { .. })
    ));
    assert!(matches!(
        arr0(1_u8).broadcast((1 << 25, 1 << 25)).unwrap().lazy().quantile_axis(Axis(0), 0.5),
        Err(Error::TooLarge { .. })
    ));
    assert_eq!(none.lazy().quantile_axis(Axis(1), 0.5).unwrap().dim(), 0);
    assert_eq!([0, 1].map(|axis| none.lazy().argsort_axis(Axis(axis)).unwrap().dim()), [(0, 3); 2]);
}

#[test]
fn lines_go_through_a_small_device() {
    within(2 * MIB, || {
        // The distances would take 12 MiB.
        let x = resident(Array::from_shape_fn((3, 500), |(i, j)| (500 * i + j) as f32));
        let y = resident(Array1::range(0.25_f32, 2000.0, 1.0));
        let (_, nearest) = (-(x.lazy().insert_axis(Axis(2)) - &y).abs()).top_k_axis(Axis(2), 1).unwrap();
        assert!(nearest == Array::from_shape_fn((3, 500, 1), |(i, j, _)| 500 * i + j));
        each!(layout in [Layout::RowMajor, Layout::ColumnMajor], { check::<Host, f32>(&noise([230, 2500], 5), layout, &[7]) });
    });
}

pub fn each_kernel_once() {
    each!(shape in [[3, 20], [2, 600], [2, 1500], [1, 33_000]], {
        check::<Resident, f32>(&noise(shape, 6), Layout::RowMajor, &[5, shape[1] / 4]);
    });
    check::<Resident, i64>(&any_bits([2, 4500], 9, 7), Layout::RowMajor, &[5]);
}
