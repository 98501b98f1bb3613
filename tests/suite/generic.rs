//! Generic code as users write it, and device arrays under ndarray's names.

use ndarray::{Axis, Dimension, Ix1, Order, concatenate, stack};
use ndarray_accel::storage::Access;
use ndarray_accel::{DeviceArrayBase, Result};

use crate::support::*;

fn ridge<A: Number>(
    x: DeviceView<A, Ix2>,
    y: DeviceView<A, Ix1>,
    penalty: f64,
) -> Result<DeviceArray<A, Ix1>> {
    let mut gram = x.to_transposed(Op::ConjTrans)?.matmul(&x)?;
    gram.add_diag_scalar(A::one() + A::from_f64(penalty).unwrap() - A::one())?;
    let factor: CholeskyFactor<_> = gram.cholesky_factor()?;
    factor.solve(&x.to_transposed(Op::ConjTrans)?.matmul(&y)?)
}

fn check_ridge<A: Number>() {
    // The columns are orthogonal, with squares that sum to 4, so each coefficient is xᵀy / 16.
    let number = |value: i32| A::from_i32(value).unwrap();
    let (x, y) = (array![[1, 1], [1, -1], [1, 1], [1, -1]].mapv(number), array![20, 4, 20, 4].mapv(number));
    let (resident_x, resident_y) = (x.to_device(&device()).unwrap(), y.to_device(&device()).unwrap());
    let on_host = ridge(x.as_device_view(), y.as_device_view(), 12.0).unwrap();
    let resident = ridge(resident_x.view(), resident_y.view(), 12.0).unwrap();
    assert_eq!((on_host.device(), resident.device()), (Device::cpu(), resident_x.device()));
    for coefficients in [on_host, resident] {
        let error = coefficients.to_host().unwrap() - array![3, 2].mapv(number);
        assert!(
            num_traits::cast::<_, f64>(error.insert_axis(Axis(1)).matrix_norm(MatrixNorm::Max).unwrap())
                .unwrap()
                < 1e-6
        );
    }
}

#[test]
fn one_function_serves_every_precision_and_both_kinds_of_array() {
    check_ridge::<f32>();
    check_ridge::<f64>();
    check_ridge::<ndarray_accel::Complex<f32>>();
    check_ridge::<ndarray_accel::Complex<f64>>();
}

#[test]
fn generic_code_takes_functions_of_a_matrix() {
    fn root<A: Number>(a: DeviceView<A, Ix2>) -> Result<DeviceArray<A, Ix2>> {
        let factor = a.eigh_factor()?;
        factor.recompose(&factor.values()?.lazy().sqrt().eval()?)
    }
    let a = array![[5.0, 4.0], [4.0, 5.0]].to_device(&device()).unwrap();
    approx::assert_abs_diff_eq!(
        root(a.view()).unwrap().to_host().unwrap(),
        array![[2.0, 1.0], [1.0, 2.0]],
        epsilon = 1e-14
    );
}

#[test]
fn generic_operands_know_their_shape() {
    fn sizes<A>(a: &impl MatrixOperand<A>) -> (Vec<usize>, usize, usize, usize) {
        (a.shape().to_vec(), a.ndim(), a.nrows(), a.ncols())
    }
    let a = Array2::<u8>::zeros((2, 3));
    assert_eq!(
        [sizes(&a), sizes(&a.view()), sizes(&a.to_device(&device()).unwrap())],
        [(); 3].map(|()| (vec![2, 3], 2, 2, 3))
    );
}

fn host<S: Access, D: Dimension>(array: Result<DeviceArrayBase<S, i32, D>>) -> Option<Array<i32, D>> {
    match array {
        Ok(array) => Some(array.to_host().unwrap()),
        Err(Error::Shape { .. }) => None,
        Err(error) => panic!("{error}"),
    }
}

#[test]
fn axes_shapes_and_joins_agree_with_ndarray() {
    let whole = Array::from_iter(0..24).into_shape_with_order((2, 3, 4)).unwrap();
    let resident = whole.to_device(&device()).unwrap();
    let parts = [s![.., .., ..], s![.., ..;-1, 1..], s![1.., ..1, ..], s![.., ..0, ..]];
    for (part, transposed) in parts.into_iter().flat_map(|part| [(part, false), (part, true)]) {
        let (a, d) = (whole.slice(part), resident.slice(part).unwrap());
        let (a, d) = if transposed { (a.reversed_axes(), d.reversed_axes()) } else { (a, d) };
        assert_eq!(host(d.matrix_transpose()).unwrap(), a.permuted_axes([0, 2, 1]));
        assert_eq!(d.view().into_dyn().to_host().unwrap(), a.into_dyn());
        for axis in (0..5).map(Axis) {
            let len = a.shape().get(axis.0).copied();
            for index in 0..5 {
                let expected = (Some(index) < len).then(|| a.index_axis(axis, index).to_owned());
                assert_eq!(host(d.index_axis(axis, index)), expected);
            }
            assert_eq!(
                host(d.view().remove_axis(axis)),
                (len > Some(0)).then(|| a.remove_axis(axis).to_owned())
            );
            assert_eq!(
                host(d.view().insert_axis(axis)),
                (axis.0 <= 3).then(|| a.insert_axis(axis).to_owned())
            );
            let both = [a.as_device_view(), d.view()];
            assert_eq!(host(DeviceArray::concatenate(axis, &both)), concatenate(axis, &[a, a]).ok());
            assert_eq!(host(DeviceArray::stack(axis, &both)), stack(axis, &[a, a]).ok());
            let (mut swapped, mut expected) = (d.view(), a);
            let outcome = swapped.swap_axes(0, axis.0).map(|()| swapped);
            assert_eq!(
                host(outcome),
                len.map(|_| {
                    expected.swap_axes(0, axis.0);
                    expected.to_owned()
                })
            );
        }
        for order in [Order::RowMajor, Order::ColumnMajor] {
            for shape in [(a.len(), 1), (2, a.len() / 2), (5, 5)].map(|shape| (shape, order)) {
                assert_eq!(host(d.to_shape(shape)), a.to_shape(shape).ok().map(|a| a.to_owned()));
                assert_eq!(
                    host(d.view().into_shape_with_order(shape)),
                    a.into_shape_with_order(shape).ok().map(|a| a.to_owned())
                );
            }
        }
    }
}

#[test]
fn constructors_agree_with_ndarray_and_refuse_what_it_would() {
    for n in [0, 1, 300] {
        assert_eq!(host(DeviceArray::eye(n, &device())), Some(Array::eye(n)));
        assert_eq!(host(DeviceArray::ones((n, 2), &device())), Some(Array::ones((n, 2))));
        assert_eq!(host(DeviceArray::from_elem((n, 2).f(), 7, &device())), Some(Array::from_elem((n, 2), 7)));
    }
    let a = DeviceArray::<i32, _>::ones((2, 3), &device()).unwrap();
    assert_eq!((host(a.row(2)), host(a.column(3))), (None, None));
    assert_eq!(host(DeviceArray::concatenate(Axis(0), &[a.view(), a.t()])), None);
    assert_eq!(host(DeviceArray::stack(Axis(0), &[a.view(), a.t()])), None);
    assert_eq!(host(DeviceArray::<_, Ix2>::concatenate(Axis(0), &[])), None);
    assert_eq!(host(a.row(0).unwrap().into_dyn().matrix_transpose()), None);

    let vast = a.row(0).unwrap().slice_move(s![..1]).unwrap();
    let vast = vast.broadcast(1 << 60).unwrap();
    let refusals = [
        DeviceArray::<i32, _>::eye(usize::MAX, &device()).map(drop),
        a.to_shape((usize::MAX, usize::MAX)).map(drop),
        DeviceArray::concatenate(Axis(0), &vec![vast; 17]).map(drop),
    ];
    assert!(refusals.iter().all(|refusal| matches!(refusal, Err(Error::TooLarge { .. }))), "{refusals:?}");
}
