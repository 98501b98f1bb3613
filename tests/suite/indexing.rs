//! Gathering, scattering and masks, against plain loops and exact sums.

use ndarray::{Dimension, Ix3};
use ndarray_accel::Numeric;

use crate::memory::{MIB, within};
use crate::support::*;

fn labels(count: usize, len: usize, seed: u64) -> Array1<usize> {
    let mut random = fastrand::Rng::with_seed(seed);
    Array1::from_shape_simple_fn(count, || random.usize(..len))
}

/// Small integers, whose sums are exact in any order.
fn integers(shape: [usize; 3], seed: u64) -> Array3<i32> {
    labels(shape.iter().product(), 7, seed).mapv(|x| x as i32 - 3).into_shape_with_order(shape).unwrap()
}

/// Scatters `count` slices along an axis of `shape`, as elements that are made from integers.
fn check_scatter<S: Site, A: Numeric>(
    shape: [usize; 3],
    axis: usize,
    count: usize,
    layouts: [Layout; 2],
    of: fn(i32) -> A,
) {
    let (mut of_source, case) = (shape, (std::any::type_name::<A>(), shape, axis, count, layouts));
    of_source[axis] = count;
    let (old, source, indices, axis) =
        (integers(shape, 1), integers(of_source, 2), labels(count, shape[axis], 3), Axis(axis));
    let (mut added, mut assigned) = (old.clone(), old.clone());
    for (&index, slice) in indices.iter().zip(source.axis_iter(axis)) {
        added.index_axis_mut(axis, index).scaled_add(1, &slice);
        assigned.index_axis_mut(axis, index).assign(&slice);
    }
    let (source, indices) =
        (place::<S, A, Ix3>(&source.mapv(of), layouts[1]), place::<S, _, _>(&indices, layouts[1]));
    let [mut sums, mut copies] = [(); 2].map(|()| place::<S, A, Ix3>(&old.mapv(of), layouts[0]));
    sums.view_mut().index_add(axis, &indices.view(), &source.view()).unwrap();
    copies.view_mut().index_assign(axis, &indices.view(), &source.view()).unwrap();
    assert!(sums.read() == added.mapv(of) && copies.read() == assigned.mapv(of), "{case:?}");
}

fn scattering_in_every_layout<S: Site>() {
    each!((first, dst) in LAYOUTS.into_iter().enumerate(), axis in 0..3, count in [1, 150], {
        check_scatter::<S, f32>([5, 3, 70], axis, count, [dst, LAYOUTS[(first + axis) % 6]], |x| x as f32);
    });
}
for_every_site!(scattering_in_every_layout);

#[test]
fn scattering_every_type_into_few_slices_and_many() {
    let rows = [Layout::RowMajor; 2];
    each!((shape, count) in [([1, 1, 1], 5000), ([3, 1, 9], 4097), ([256, 1, 2], 64), ([70_000, 1, 1], 3000), ([4, 0, 2], 3), ([4, 1, 2], 0)], {
        check_scatter::<Resident, i8>(shape, 0, count, rows, |x| x as i8);
        check_scatter::<Resident, u64>(shape, 0, count, rows, |x| x as u64);
        check_scatter::<Resident, f16>(shape, 0, count, rows, |x| f16::from_f32(x as f32));
        check_scatter::<Resident, Complex64>(shape, 0, count, rows, |x| c64(x, -2 * x));
    });
    let pool = rayon::ThreadPoolBuilder::new().num_threads(5).build().unwrap();
    pool.install(|| each!(layout in [Layout::RowMajor, Layout::ColumnMajor], { check_scatter::<Resident, f32>([40, 1, 70], 0, 9000, [layout; 2], |x| x as f32) }));

    let (mut wide, mut flags) = (array![0_i128, 0], array![false, false]);
    wide.index_assign(Axis(0), &array![1, 1], &array![1, i128::MIN]).unwrap();
    flags.index_assign(Axis(0), &array![0], &arr0(true)).unwrap();
    assert_eq!((wide, flags), (array![0, i128::MIN], array![true, false]));
}

fn sum_in_one_bin<A: Numeric>(old: A, terms: Array1<A>) -> A {
    let mut sum = array![old];
    sum.index_add(Axis(0), &Array1::zeros(terms.len()), &terms).unwrap();
    sum[0]
}

#[test]
fn scattered_sums_do_not_stall() {
    assert_eq!(sum_in_one_bin(16_777_216_f32, Array1::ones(1000)), 16_778_216.0);
    assert_eq!(sum_in_one_bin(0_f32, array![33_554_432.0, 1.0, -33_554_432.0, 1.0]), 2.0);
    assert_eq!(sum_in_one_bin(bf16::ZERO, Array1::from_elem(4096, bf16::ONE)), bf16::from_f32(4096.0));
    assert_eq!(sum_in_one_bin(1e17, array![1.0, -1e17, 1.0]), 2.0);
    assert_eq!(sum_in_one_bin(0.0, Array1::from_elem(1 << 19, 0.1)), 0.1 * f64::from(1 << 19));
    assert_eq!(sum_in_one_bin(1e308, array![1e308, 1e308, -1e308, -1e308]), 1e308);
    assert_eq!(sum_in_one_bin(1.0, array![f64::INFINITY, 1.0]), f64::INFINITY);
    assert!(
        sum_in_one_bin(1.0, array![f64::NAN]).is_nan()
            && sum_in_one_bin(-0.0_f64, Array1::from_elem(200, -0.0)).is_sign_negative()
    );
}

#[test]
fn scattered_sums_have_the_same_bits_every_time() {
    let (indices, rows) = (
        resident(labels(50_000, 5, 4)),
        DeviceArray::<f64, Ix2>::random_normal((50_000, 9), 5, &device()).unwrap(),
    );
    let [first, rest @ ..] = [1, 2, 7].map(|threads| {
        let mut sums = Array2::zeros((5, 9));
        rayon::ThreadPoolBuilder::new()
            .num_threads(threads)
            .build()
            .unwrap()
            .install(|| sums.index_add(Axis(0), &indices, &rows))
            .unwrap();
        sums
    });
    assert!(first.iter().all(|sum| sum.is_normal()) && rest.iter().all(|sums| same_bits(sums, &first)));
}

#[test]
fn a_bad_index_or_shape_changes_nothing() {
    let (mut a, rows) = (resident(array![[1, 2], [3, 4]]), array![[9, 9], [9, 9]]);
    for past in [2, usize::MAX] {
        let refusal = a.index_add(Axis(0), &array![0, past], &rows).unwrap_err();
        assert_eq!(refusal.to_string(), format!("index_add: index {past} is past axis 0 of shape [2, 2]"));
        assert!(matches!(
            a.index_assign(Axis(1), &array![0, past], &rows),
            Err(Error::InvalidArgument { .. })
        ));
        assert!(matches!(
            a.take_along_axis(Axis(1), &array![[0], [past]]),
            Err(Error::InvalidArgument { .. })
        ));
    }
    let shapes = [
        a.index_add(Axis(2), &array![0, 1], &rows),
        a.index_add(Axis(0), &array![0, 1, 1], &rows),
        a.take_along_axis(Axis(0), &array![0, 1]).map(drop),
        a.take_along_axis(Axis(0), &array![[0, 1, 0]]).map(drop),
        a.masked_select(&array![true, false, true]).map(drop),
    ];
    assert!(shapes.iter().all(|refusal| matches!(refusal, Err(Error::Shape { .. }))), "{shapes:?}");
    assert!(matches!(
        a.index_add(Axis(0), &arr0(0).broadcast(1 << 31).unwrap(), &arr0(1)),
        Err(Error::TooLarge { .. })
    ));
    assert!(matches!(
        arr0(true).broadcast(1 << 31).unwrap().lazy().flatnonzero(),
        Err(Error::TooLarge { .. })
    ));
    assert!(matches!(
        Array2::<u8>::zeros((2, 0)).take_along_axis(Axis(1), &array![[0]]),
        Err(Error::InvalidArgument { .. })
    ));
    assert_eq!(a, array![[1, 2], [3, 4]]);
}

fn check_mask<S: Site>(a: &Array3<i32>, least: i32, layout: Layout) {
    let (placed, mask) = (place::<S, _, _>(a, layout), place::<S, _, _>(&a.mapv(|x| x >= least), layout));
    let (view, mask, kept) =
        (placed.view(), mask.view(), || a.indexed_iter().enumerate().filter(|(_, (_, x))| **x >= least));
    assert!(
        mask.lazy().flatnonzero().unwrap().to_host().unwrap()
            == Array1::from_iter(kept().map(|(place, _)| place))
    );
    assert!(
        view.masked_select(view.lazy().ge(least)).unwrap().to_host().unwrap()
            == Array1::from_iter(kept().map(|(_, (_, &x))| x))
    );
    let rows = Array2::from(Vec::from_iter(kept().map(|(_, (index, _))| <[usize; 3]>::from(index))));
    assert!(view.lazy().ge(least).argwhere().unwrap().to_host().unwrap() == rows);
}

fn gathering_in_every_layout<S: Site>() {
    each!((first, layout) in LAYOUTS.into_iter().enumerate(), {
        each!(shape in [[2, 0, 3], [1, 1, 1], [5, 9, 150]], least in [-9, 2, 9], { check_mask::<S>(&integers(shape, 6), least, layout) });
        each!((shape, of_places) in [([4, 5, 6], [4, 9, 6]), ([1, 5, 6], [3, 2, 1])], {
            let (a, places) = (integers(shape, 7), labels(of_places.iter().product(), 5, 8).into_shape_with_order(of_places).unwrap());
            let got = place::<S, _, _>(&a, layout).view().take_along_axis(Axis(1), &place::<S, _, _>(&places, LAYOUTS[5 - first]).view()).unwrap().to_host().unwrap();
            assert_eq!(got.raw_dim().slice(), [of_places[0], of_places[1], 6]);
            assert!(got.indexed_iter().all(|((i, j, k), &x)| x == a[[i % shape[0], places[[i, j, k % of_places[2]]], k]]));
        });
    });
}
for_every_site!(gathering_in_every_layout);

#[test]
fn masks_broadcast_and_may_have_no_axes() {
    assert_eq!(array![[1, 2], [3, 4]].masked_select(&array![false, true]).unwrap(), array![2, 4]);
    assert_eq!(arr0(true).lazy().argwhere().unwrap().dim(), (1, 0));
}

#[test]
fn host_operands_go_through_a_small_device() {
    within(2 * MIB, || {
        each!((shape, count) in [([9, 1, 40], 20_000), ([600_000, 1, 1], 1000)], {
            check_scatter::<Host, f32>(shape, 0, count, [Layout::RowMajor; 2], |x| x as f32);
        });
        let mut terms = Array1::ones(600_001);
        (terms[0], terms[600_000]) = (1e12_f32, -1e12);
        assert_eq!(sum_in_one_bin(0.0, terms), 599_999.0);
        check_mask::<Host>(&integers([10, 300, 200], 9), 0, Layout::ColumnMajor);
    });
}

pub fn each_kernel_once() {
    check_scatter::<Resident, f32>([9, 2, 3], 0, 3000, [Layout::RowMajor; 2], |x| x as f32);
    check_mask::<Resident>(&integers([2, 40, 50], 1), 0, Layout::RowMajor);
}
