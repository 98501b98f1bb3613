//! Quick calls that reach the CPU's unsafe code: views, uninitialized results and elementwise loops. CI also runs them under
//! Valgrind, which reports a read out of bounds, and a comparison with a value that was never written.

use crate::support::*;

#[test]
fn a_sum_of_nothing_is_zero() {
    assert_eq!(Array2::<f64>::zeros((2, 0)).matmul(&Array2::zeros((0, 2))).unwrap(), Array2::zeros((2, 2)));
    assert_eq!(
        Array3::<Complex32>::zeros((3, 9, 0)).matmul(&Array2::zeros((0, 5))).unwrap(),
        Array3::zeros((3, 9, 5))
    );
    assert_eq!(Array2::<f32>::zeros((0, 17)).lazy().sum_axis(Axis(0)).unwrap(), Array1::zeros(17));
}

#[test]
fn results_are_written_whole_from_every_layout() {
    each!(shape in [[1, 1], [3, 5], [19, 17]], layout in LAYOUTS, {
        let a = Array2::from_shape_fn(shape, |(i, j)| ((3 * i + 5 * j) % 7) as f64);
        let mut placed = place::<Host, _, _>(&a, layout);
        let view = placed.view();
        assert_eq!(view.to_device(&device()).unwrap().to_host().unwrap(), a);
        assert_eq!(view.to_half().unwrap(), a.mapv(f16::from_f64));
        assert_eq!(view.to_transposed(Op::Trans).unwrap(), a.t());
        assert_eq!(view.to_triangle(Triangle::Lower).unwrap(), narrow::<f64>(&keep(&widen(&a), Triangle::Lower, ZERO)));
        assert_eq!(view.diag_part().unwrap().to_diag_matrix().unwrap(), Array2::from_diag(&a.diag()));
        assert_eq!(view.t().matmul(&view).unwrap(), a.t().dot(&a));
        assert_eq!((view.lazy() * 2.0 + view).eval().unwrap(), 3.0 * &a);
        assert_eq!(view.lazy().sum_axis(Axis(1)).unwrap(), a.sum_axis(Axis(1)));
        assert_eq!(view.lazy().max_axis(Axis(0)).unwrap(), a.fold_axis(Axis(0), 0.0, |&a: &f64, &b| a.max(b)));
        assert_eq!(view.lazy().cumsum(Axis(0)).unwrap().row(shape[0] - 1), a.sum_axis(Axis(0)));
        assert_eq!(view.index_select(Axis(1), &array![0, 0]).unwrap(), a.select(Axis(1), &[0, 0]));
        assert_eq!(view.lazy().cumsum(Axis(1)).unwrap().column(shape[1] - 1), a.sum_axis(Axis(1)));
        assert_eq!(view.lazy().argmin_axis(Axis(1)).unwrap()[0], 0);
        assert_eq!(view.matvec(&a.row(0)).unwrap(), a.dot(&a.row(0)));
        assert_eq!(view.index_select(Axis(0), &array![0, 0]).unwrap(), a.select(Axis(0), &[0, 0]));
        let (z, single) = (a.mapv(|a| c64(a, 1.0)), a.mapv(|a| a as f32));
        assert_eq!((view.lazy().cast::<Complex64>() * &z).eval().unwrap(), a.mapv(|a| c64(a * a, a)));
        assert_eq!(single.to_transposed(Op::Trans).unwrap(), single.t());
        placed.view_mut().update(|a| -a).unwrap();
        placed.view_mut().geadd(Op::NoTrans, 3.0, &a, 1.0).unwrap();
        assert_eq!(placed.read(), 2.0 * &a);
    });
}

#[test]
fn solvers_read_no_unwritten_workspace() {
    let mut source = Source::<f64>::new(230);
    for n in [5, 35, 64] {
        let (dense, sides) = (source.positive_definite(n), source.uniform([n, 2]));
        let (a, b) = (narrow::<f64>(&dense), narrow::<f64>(&sides));
        let solutions = [
            a.cholesky_factor().unwrap().solve(&b),
            a.lu_factor().unwrap().inverse().unwrap().matmul(&b),
            a.qr_factor().unwrap().solve(&b),
            a.lstsq(&b),
            a.svd_factor().unwrap().pseudo_inverse(None).unwrap().matmul(&b),
        ];
        solutions.into_iter().for_each(|x| assert_solves::<f64>(&dense, &widen(&x.unwrap()), &sides));
        approx::assert_relative_eq!(
            a.eigh_factor().unwrap().values().unwrap().sum(),
            a.diag().sum(),
            max_relative = 1e-13
        );
    }
}

#[test]
fn sorts_and_scatters_stay_within_their_arrays() {
    each!(layout in LAYOUTS, {
        let a = Array2::from_shape_fn((5, 37), |(i, j)| ((i + 11 * j) % 37) as f32);
        let mut placed = place::<Host, _, _>(&a, layout);
        let (view, across) = (placed.view(), Axis(1));
        assert_eq!(view.take_along_axis(across, &view.lazy().argsort_axis(across).unwrap()), view.lazy().sort_axis(across));
        assert_eq!(view.lazy().top_k_axis(across, 1).unwrap().0, Array2::from_elem((5, 1), 36.0));
        assert_eq!(view.lazy().quantile_axis(across, 0.5).unwrap(), Array1::from_elem(5, 18.0));
        assert_eq!(view.masked_select(view.lazy().gt(35.0)).unwrap(), Array1::from_elem(5, 36.0));
        assert_eq!(ndarray_accel::einsum("ij,kj->ki", (&view, &view)).unwrap(), a.dot(&a.t()).into_dyn());
        placed.view_mut().index_assign(across, &array![36, 0], &arr0(1.0)).unwrap();
        placed.view_mut().index_add(across, &array![36, 36], &arr0(1.0)).unwrap();
        assert_eq!(placed.read().column(36), Array1::from_elem(5, 3.0));
    });
}
