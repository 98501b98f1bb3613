//! The calls of the sweep. Each has a line here, and one of the same name in peers.py.

use std::cell::RefCell;

use anyhow::Result;
use ndarray::{Array1, Axis, Ix1, Ix2, Ix3, ShapeBuilder, s};
use ndarray_accel::einsum;
use ndarray_accel::prelude::*;
use num_complex::Complex64;

pub type Call<'a> = &'a dyn Fn() -> ndarray_accel::Result<()>;
type Visit<'a> = &'a mut dyn FnMut(&str, Call) -> Result<()>;

/// The calls that share their operands, for one element type.
pub struct Family {
    pub name: &'static str,
    pub element: &'static str,
    pub shapes: &'static [&'static [usize]],
    pub calls: &'static [&'static str],
    /// Makes operands of a shape, column-major or not, and visits each call on them.
    pub with_calls: fn(&[usize], bool, &Device, Visit) -> Result<()>,
}

/// A [`Family`] for each of the element types, which its code knows as `A`.
macro_rules! families {
    ($name:literal, $shapes:expr, [$($element:literal $type:ty),+], $body:tt) => {
        [$(families!(@ $name, $shapes, $element $type, $body)),+]
    };
    (@ $name:literal, $shapes:expr, $element:literal $type:ty,
     { |$shape:ident, $column_major:ident, $device:ident| { $($setup:stmt;)+ } $($call:ident: $work:expr,)+ }) => {
        Family {
            name: $name,
            element: $element,
            shapes: $shapes,
            calls: &[$(stringify!($call)),+],
            with_calls: |$shape, $column_major, $device, visit| {
                type A = $type;
                $($setup)+
                $(visit(stringify!($call), &|| $work.map(drop))?;)+
                Ok(())
            },
        }
    };
}

const ORDERS: &[&[usize]] = &[&[4, 4], &[13, 13], &[43, 43], &[131, 131], &[449, 449], &[997, 997]];
const BATCHES: &[&[usize]] = &[&[3001, 4, 4], &[307, 13, 13], &[101, 47, 47]];
const BANDS: &[&[usize]] = &[&[101], &[10_007], &[1_000_003]];
const ARRAYS: &[&[usize]] = &[&[29, 37], &[101, 103], &[331, 307], &[30_011, 51], &[1999, 5003]];

pub fn families() -> Vec<Family> {
    use {Op::*, Triangle::*};
    let matrices = families!("matrix", ORDERS, ["f32" f32, "f64" f64, "c128" Complex64], {
        |shape, column_major, device| {
            let n = shape[0];
            let draw = |rows: usize, seed| DeviceArray::<A, Ix2>::random_normal((rows, n).set_f(column_major), seed, device);
            let (a, b, tall) = (draw(n, 1)?, draw(n, 2)?, draw(3 * n, 3)?);
            let (x, y) = (DeviceArray::<A, Ix1>::random_normal(n, 4, device)?, DeviceArray::random_normal(3 * n, 5, device)?);
            let (mut h, slow) = (a.try_clone()?, (a.lazy() / number::<A>((n as f64).sqrt())).eval()?);
            h.gemm(ConjTrans, NoTrans, number(1.0), &tall, &tall, number(0.0))?;
            let mut shifted = slow.try_clone()?;
            shifted.add_diag_scalar(number(3.0))?;
            let (lu, cholesky) = (a.lu_factor()?, h.cholesky_factor()?);
            let changing = RefCell::new(h.cholesky_factor()?);
        }
        matmul: a.matmul(&b),
        matrix_times_vector: a.matmul(&x),
        vector_times_matrix: x.matmul(&a),
        gram: tall.t().matmul(&tall),
        triangular_solve: h.triangular_solve(Lower, NoTrans, UnitDiag::No, &b),
        triangular_solve_vector: h.triangular_solve(Lower, NoTrans, UnitDiag::No, &x),
        lu: a.lu_factor(),
        solve: a.lu_factor()?.solve(&x),
        kept_lu_solve: lu.solve(&x),
        inverse: a.lu_factor()?.inverse(),
        det: a.lu_factor()?.det(),
        ln_det: a.lu_factor()?.ln_det(),
        rcond: lu.rcond(),
        cholesky: h.cholesky_factor()?.l(),
        kept_cholesky_solve: cholesky.solve(&x),
        cholesky_inverse: cholesky.inverse(),
        cholesky_update: changing.borrow_mut().update(&x),
        pivoted_cholesky: h.pivoted_cholesky_factor(None),
        ldl: a.ldl_factor(),
        pivoted_qr: a.pivoted_qr_factor(),
        qr_r: a.qr_factor()?.r(),
        thin_q: tall.qr_factor()?.thin_q(),
        lstsq: tall.lstsq(&y),
        eigenvalues: h.hermitian_eigenvalues(),
        eigh: h.eigh_factor()?.into_parts(),
        largest_eigenpairs: h.partial_eigh_factor(Spectrum::Largest(3))?.into_parts(),
        generalized_eigh: a.generalized_eigh_factor(&h)?.into_parts(),
        singular_values: a.singular_values(),
        svd: a.svd_factor()?.into_parts(),
        pseudo_inverse: a.svd_factor()?.pseudo_inverse(None),
        polar: a.polar_factor()?.into_parts(),
        matrix_exp: slow.matrix_exp(),
        general_eigenvalues: a.eigenvalues(),
        eig: a.eig_factor()?.into_parts(),
        schur: a.schur_factor()?.into_parts(),
        ordered_schur: a.schur_factor()?.reorder(|z| z.re < 0.0),
        sylvester: shifted.solve_sylvester(&slow, &b),
        lyapunov: shifted.solve_lyapunov(&h),
        discrete_lyapunov: shifted.solve_discrete_lyapunov(&h),
        matrix_sqrt: shifted.matrix_sqrt(),
        matrix_ln: shifted.matrix_ln(),
        matrix_power: slow.matrix_powi(11),
        conjugate_gradients: conjugate_gradients(&a, &x),
        one_norm: a.matrix_norm(MatrixNorm::One),
        frobenius_norm: a.matrix_norm(MatrixNorm::Frobenius),
        trace: a.matrix_trace(),
        diagonal: a.diag_part(),
        triangle: a.to_triangle(Lower),
    });
    let bands = families!("band", BANDS, ["f32" f32, "f64" f64, "c128" Complex64], {
        |shape, column_major, device| {
            let mut packed = DeviceArray::<A, Ix2>::random_normal((11, shape[0]).set_f(column_major), 1, device)?;
            packed.index_axis_mut(Axis(0), 5)?.fill(number(30.0))?;
            let draw = |seed| DeviceArray::<A, Ix1>::random_normal(shape[0], seed, device);
            let (main, x, beside) = (draw(2)?, draw(3)?, draw(4)?);
            let (below, above) = (beside.slice(s![1..])?, beside.slice(s![..-1])?);
        }
        tridiagonal_solve: main.tridiagonal_factor(&below, &above)?.solve(&x),
        band_solve: packed.band_lu_factor(Band::new(-5..=5))?.solve(&x),
        band_cholesky_solve: packed.slice(s![5.., ..])?.band_cholesky_factor(Band::new(-5..=0))?.solve(&x),
    });
    let tridiagonals = families!("band", &[&[101], &[997]], ["f32" f32, "f64" f64], {
        |shape, _column_major, device| {
            let draw = |len: usize, seed| DeviceArray::<A, Ix1>::random_normal(len, seed, device);
            let (main, beside) = (draw(shape[0], 1)?, draw(shape[0] - 1, 2)?);
        }
        tridiagonal_eigh: main.tridiagonal_eigh_factor(&beside)?.into_parts(),
    });
    let batches = families!("batch", BATCHES, ["f32" f32, "f64" f64, "c128" Complex64], {
        |shape, column_major, device| {
            let axes = if column_major { [0, 2, 1] } else { [0, 1, 2] };
            let draw = |seed| DeviceArray::<A, Ix3>::random_normal([shape[0], shape[1], shape[2]], seed, device)?.permuted_axes(axes);
            let (a, b, mut h) = (draw(1)?, draw(2)?, draw(3)?);
            let x = DeviceArray::<A, Ix2>::random_normal((shape[0], shape[1]), 4, device)?;
            let slow = (a.lazy() / number::<A>((shape[1] as f64).sqrt())).eval()?;
            h.add_diag_scalar(number(4.0 * shape[1] as f64))?;
        }
        matmul: a.matmul(&b),
        matvec: a.matvec(&x),
        solve: a.lu_factor()?.solve(&x),
        inverse: a.lu_factor()?.inverse(),
        cholesky: h.cholesky_factor()?.l(),
        thin_q: a.qr_factor()?.thin_q(),
        eigh: a.eigh_factor()?.into_parts(),
        svd: a.svd_factor()?.into_parts(),
        matrix_exp: slow.matrix_exp(),
        eig: a.eig_factor()?.into_parts(),
        einsum_chain: einsum("nij,njk,nlk->nil", (&a, &b, &h)),
        einsum_reduction: einsum("nij,nj->i", (&a, &x)),
        tensordot: a.tensordot(&b, &[0, 2], &[0, 1]),
    });
    let arrays = families!("array", ARRAYS, ["f32" f32, "f64" f64, "c128" Complex64], {
        |shape, column_major, device| {
            let dim = (shape[0], shape[1]);
            let draw = |seed| DeviceArray::<A, Ix2>::random_normal(dim.set_f(column_major), seed, device);
            let (first, second, row) = (draw(1)?, draw(2)?, DeviceArray::<A, Ix1>::random_normal(dim.1, 3, device)?);
            let (a, b) = (|| first.lazy(), || second.lazy());
            let rows = Array1::from_shape_fn(dim.0, |i| i * 7919 % dim.0).to_device(device)?;
        }
        add: (a() + b()).eval(),
        scaled_sum: (a() * number::<A>(2.0) + b()).eval(),
        multiply: (a() * b()).eval(),
        divide: (a() / b()).eval(),
        subtract_row: (a() - &row).eval(),
        abs: a().abs().eval(),
        exp: a().exp().eval(),
        sin: a().sin().eval(),
        cos: a().cos().eval(),
        tanh: a().tanh().eval(),
        sum: a().sum(),
        sum_down: a().sum_axis(Axis(0)),
        sum_across: a().sum_axis(Axis(1)),
        mean_down: a().mean_axis(Axis(0)),
        var: a().var(0.0),
        std_down: a().std_axis(Axis(0), 0.0),
        norm: a().norm_l2(),
        norm_across: a().norm_l2_axis(Axis(1)),
        cumsum_across: a().cumsum(Axis(1)),
        vecdot: first.vecdot(&second),
        matvec: first.matvec(&row),
        select_rows: first.index_select(Axis(0), &rows),
        concatenate: DeviceArray::concatenate(Axis(0), &[first.view(), second.view()]),
    });
    let reals = families!("real", ARRAYS, ["f32" f32, "f64" f64], {
        |shape, column_major, device| {
            let dim = (shape[0], shape[1]);
            let normal = DeviceArray::<A, Ix2>::random_normal(dim.set_f(column_major), 1, device)?;
            let uniform = DeviceArray::<A, Ix2>::random_uniform(dim.set_f(column_major), 2, device)?;
            let (a, u) = (|| normal.lazy(), || uniform.lazy());
            let (places, labels) = (u().argsort_axis(Axis(1))?, Array1::from_shape_fn(dim.0, |i| i * 7919 % dim.0 % 20).to_device(device)?);
            let (sums, copy) = (RefCell::new(DeviceArray::<A, Ix2>::zeros((20, dim.1), device)?), RefCell::new(normal.try_clone()?));
            let rows = Array1::from_shape_fn(dim.0, |i| i * 7919 % dim.0).to_device(device)?;
        }
        sqrt: u().sqrt().eval(),
        ln: u().ln().eval(),
        log10: u().log10().eval(),
        ln_1p: u().ln_1p().eval(),
        exp_m1: a().exp_m1().eval(),
        tan: a().tan().eval(),
        sinh: a().sinh().eval(),
        asin: u().asin().eval(),
        atan: a().atan().eval(),
        atan2: a().atan2(u()).eval(),
        hypot: a().hypot(u()).eval(),
        powf: u().powf(a()).eval(),
        erf: a().erf().eval(),
        floor: a().floor().eval(),
        clamp: a().clamp(-1.0, 1.0).eval(),
        if_else: a().gt(0.0).if_else(a(), u()).eval(),
        count: a().gt(0.0).count(),
        max: a().max(),
        min_across: a().min_axis(Axis(1)),
        argmax: a().argmax(),
        argmin_across: a().argmin_axis(Axis(1)),
        ln_sum_exp_across: a().ln_sum_exp_axis(Axis(1)),
        softmax_across: (a() - a().ln_sum_exp_axis(Axis(1))?.lazy().insert_axis(Axis(1))).exp().eval(),
        sort_across: a().sort_axis(Axis(1)),
        argsort_across: a().argsort_axis(Axis(1)),
        top_k_across: a().top_k_axis(Axis(1), 8),
        median_down: a().quantile_axis(Axis(0), 0.5),
        take_along: normal.take_along_axis(Axis(1), &places),
        index_add: sums.borrow_mut().index_add(Axis(0), &labels, &normal),
        index_assign: copy.borrow_mut().index_assign(Axis(0), &rows, &normal),
        masked_select: normal.masked_select(u().gt(0.5)),
        flatnonzero: u().gt(0.5).flatnonzero(),
        to_half: normal.to_half(),
        random_uniform: DeviceArray::<A, Ix2>::random_uniform(dim, 3, device),
        random_normal: DeviceArray::<A, Ix2>::random_normal(dim, 4, device),
    });
    matrices.into_iter().chain(bands).chain(tridiagonals).chain(batches).chain(arrays).chain(reals).collect()
}

/// Up to fifty steps of conjugate gradients, as a user would write them. Their time does not depend on whether `a` is definite.
fn conjugate_gradients<A: Number>(
    a: &DeviceArray<A, Ix2>,
    b: &DeviceArray<A, Ix1>,
) -> ndarray_accel::Result<DeviceArray<A, Ix1>> {
    let (mut x, mut r, mut p) = (b.try_clone()?, b.try_clone()?, b.try_clone()?);
    let mut squares = r.lazy().dot(&r)?;
    for _ in 1..b.len().min(51) {
        let image = a.matmul(&p)?;
        let (step, old) = (squares / p.lazy().dot(&image)?, squares);
        x.add_multiple(step, &p)?;
        r.add_multiple(-step, &image)?;
        squares = r.lazy().dot(&r)?;
        p.update(|p| p * (squares / old) + &r)?;
    }
    Ok(x)
}

fn number<A: Number>(value: f64) -> A {
    A::from_f64(value).expect("every precision has a nearest number")
}
