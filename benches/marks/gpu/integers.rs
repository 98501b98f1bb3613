//! Calls whose products go to integer tensor cores, beside the same calls with that turned off.

use anyhow::Result;
use ndarray::{Array1, Ix2, ShapeBuilder, s};
use ndarray_accel::prelude::*;
use num_complex::{Complex32, Complex64};

use super::vendor::Scalar;
use crate::harness::{Amount, Table, race, trial};

type Matrix<A> = DeviceArray<A, Ix2>;
/// A call on a copy of one matrix, which it may overwrite, and on another.
type Work<A> = fn(&mut Matrix<A>, &Matrix<A>) -> ndarray_accel::Result<()>;

pub fn run(table: &Table, gpu: &Device) -> Result<()> {
    of_type::<f32>(table, gpu, &[3001, 4096, 8192, 16_384], &[12_345, 16_384, 32_768], &[16_384])?;
    of_type::<f64>(table, gpu, &[7001, 8192, 16_384], &[32_768], &[])?;
    of_type::<Complex32>(table, gpu, &[2001, 8192], &[12_345], &[])?;
    of_type::<Complex64>(table, gpu, &[3001, 8192], &[12_345], &[])
}

fn of_type<A: Scalar>(
    table: &Table,
    gpu: &Device,
    products: &[usize],
    factors: &[usize],
    spectra: &[usize],
) -> Result<()> {
    use {Op::NoTrans, Triangle::Lower};
    // Each case has its orders, and its multiply-adds over the cube of the order.
    let cases: [(&str, &[usize], f64, Work<A>); _] = [
        ("matmul", products, 1.0, |a, b| a.matmul(b).map(drop)),
        ("uncertified matmul", products, 1.0, |a, b| a.matmul(b).map(drop)),
        ("matmul of depth n/8", products, 0.125, |c, a| {
            let thin = a.slice(s![.., ..a.shape()[1] / 8])?;
            c.gemm(NoTrans, Op::Trans, A::new(1.0, 0.0), &thin, &thin, A::new(1.0, 0.0))
        }),
        ("syrk", products, 0.5, |c, a| c.syrk(Lower, NoTrans, A::new(1.0, 0.0), a, A::new(1.0, 0.0))),
        ("trsm", products, 0.5, |b, a| b.trsm(Side::Left, Lower, NoTrans, UnitDiag::No, A::new(1.0, 0.0), a)),
        ("cholesky", factors, 1.0 / 6.0, |a, _| a.potrf(Lower)),
        ("cholesky in mixed units", factors, 1.0 / 6.0, |a, _| a.potrf(Lower)),
        ("trtri", factors, 1.0 / 6.0, |a, _| a.trtri(Lower, UnitDiag::No)),
        ("lu", factors, 1.0 / 3.0, |a, _| a.view_mut().into_lu_factor().map(drop)),
        ("qr", factors, 2.0 / 3.0, |a, _| a.view_mut().into_qr_factor().map(drop)),
        ("banded qr", factors, 2.0 / 3.0, |a, _| a.view_mut().into_qr_factor().map(drop)),
        ("eigh", spectra, 2.0, |a, _| a.eigh_factor().map(drop)),
        ("svd", spectra, 4.0, |a, _| a.svd_factor().map(drop)),
    ];
    for (name, orders, share, work) in cases {
        for &n in orders {
            let case = format!("gpu/integer {} {name} {n}", A::NAME);
            if !table.wants(&case) {
                continue;
            }
            let mut a = Matrix::<A>::random_normal((n, n), 1, gpu)?;
            match name {
                // Each term is a large number times a small one, so rounding would lose it.
                "uncertified matmul" => a.set_diag(&Array1::from_elem(n, A::new(1e12, 0.0)))?,
                "cholesky" | "trtri" | "trsm" => {
                    a.set_diag(&Array1::from_elem(n, A::new(4.0 * (n as f64).sqrt(), 0.0)))?
                }
                "cholesky in mixed units" => a.set_diag(&Array1::from_shape_fn(n, |i| {
                    A::new(4.0 * (n as f64).sqrt() * [1.0, 1e4][i % 2], 0.0)
                }))?,
                "banded qr" => {
                    let (band, dense) =
                        (Band::new(-100..=100), std::mem::replace(&mut a, Matrix::<A>::zeros((n, n), gpu)?));
                    a.set_diag_band(band, &dense.diag_band(band, A::new(0.0, 0.0))?)?
                }
                _ => {}
            }
            let contestant = |are_allowed: bool, column_major: bool| {
                let (a, copy) = (&a, Matrix::<A>::zeros((n, n).set_f(column_major), gpu)?);
                anyhow::Ok(trial(gpu, (copy, move |copy: &mut Matrix<A>| copy.assign(a)), 1, move |copy| {
                    gpu.set_integer_products(are_allowed);
                    work(copy, a)
                }))
            };
            let amount = Amount::Operations(2.0 * A::COST * share * (n as f64).powi(3));
            if matches!(name, "eigh" | "svd") {
                // These start by copying, so the layout makes no difference.
                let [native, ours] = race([contestant(false, true)?, contestant(true, true)?])?;
                table.row(&case, ours, amount, ("native", native));
            } else {
                table.both_layouts(&case, amount, ("native", contestant(false, true)?), |column_major| {
                    contestant(true, column_major)
                })?;
            }
            gpu.set_integer_products(true);
        }
    }
    Ok(())
}
