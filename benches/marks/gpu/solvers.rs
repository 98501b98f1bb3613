//! The factorizations, in place, beside cuSOLVER and cuBLAS on column-major data.

use anyhow::Result;
use ndarray::{Ix1, Ix2, s};
use ndarray_accel::prelude::*;
use num_complex::{Complex32, Complex64};

use super::vendor::Job::{self, *};
use super::vendor::{Batch, Scalar, Vendor};
use super::{POOL, device_copy_rate, repeated};
use crate::harness::{Amount, Table, random, time, trial};

#[derive(Clone, Copy)]
struct Case {
    job: Job,
    shape: [usize; 3],
    /// The columns have much in common, as those of real regressions do.
    correlated: bool,
}

impl Case {
    fn name<A: Scalar>(self) -> String {
        let (job, [count, m, n]) = (format!("{} {:?}", A::NAME, self.job).to_lowercase(), self.shape);
        match count {
            1 => format!("gpu/solver {job} {m}×{n}{}", if self.correlated { " correlated" } else { "" }),
            _ => format!("gpu/batch {job} {count}×{n}²"),
        }
    }

    fn operations(self) -> f64 {
        let [count, m, n] = self.shape.map(|len| len as f64);
        let share = match self.job {
            Cholesky | Trtri => 0.5,
            Lu | Potri => 1.0,
            Qr => 2.0,
        };
        share * count * n * n * (m - n / 3.0)
    }
}

pub fn run(table: &Table, gpu: &Device) -> Result<()> {
    if table.wants("gpu/whole kept") {
        kept_factors(table, gpu)?;
    }
    let (mut vendor, awkward) = (None, &[1000, 4097, 12_345]);
    of_type::<f64>(
        table,
        gpu,
        &mut vendor,
        &[1000, 2048, 4097, 8192, 12_345, 16_384],
        &[8, 16, 24, 40, 64, 96, 128],
    )?;
    of_type::<f32>(table, gpu, &mut vendor, awkward, &[64])?;
    of_type::<Complex32>(table, gpu, &mut vendor, awkward, &[64])?;
    of_type::<Complex64>(table, gpu, &mut vendor, awkward, &[64])
}

/// Solves with factors that have been made already.
fn kept_factors(table: &Table, gpu: &Device) -> Result<()> {
    const N: usize = 16_384;
    let (vendor, mut a) = (Vendor::new(gpu)?, DeviceArray::<f64, Ix2>::random_normal((N, N), 1, gpu)?);
    let (lu, mut x) = (a.lu_factor()?, DeviceArray::<f64, Ix1>::zeros(N, gpu)?);
    a.add_diag_scalar(N as f64)?;
    let (cholesky, peer) = (a.cholesky_factor()?, time(gpu, || vendor.trsv_twice(&a, &mut x))?);
    for count in [1, 8, 32, 33] {
        let b = DeviceArray::<f64, Ix2>::random_normal((N, count), 2, gpu)?;
        for (name, seconds) in
            [("LU", time(gpu, || lu.solve(&b))?), ("Cholesky", time(gpu, || cholesky.solve(&b))?)]
        {
            let case = format!("gpu/whole kept {name} {N}, {count} vectors");
            table.row(&case, seconds, Amount::Bytes(8 * N * N), ("cuBLAS trsv twice, for one", peer));
        }
    }
    Ok(())
}

fn of_type<A: Scalar>(
    table: &Table,
    gpu: &Device,
    vendor: &mut Option<Vendor>,
    orders: &[usize],
    batch_orders: &[usize],
) -> Result<()> {
    let plain = |job: Job, shape: [usize; 3]| Case { job, shape, correlated: false };
    let mut cases = Vec::new();
    for job in [Cholesky, Lu, Qr, Trtri, Potri] {
        cases.extend(orders.iter().map(|&n| plain(job, [1, n, n])));
    }
    let large = [16_384, 32_768].into_iter().filter(|n| A::COST == 1.0 && !orders.contains(n));
    cases.extend(large.map(|n| plain(Cholesky, [1, n, n])));
    for correlated in [false, true] {
        cases.extend([32, 128].map(|n| Case { job: Qr, shape: [1, 1 << 20, n], correlated }));
    }
    for job in [Cholesky, Lu, Qr] {
        cases.extend(batch_orders.iter().map(|&n| plain(job, [10_000, n, n])));
    }
    cases.retain(|case| table.wants(&case.name::<A>()));
    if cases.is_empty() {
        return Ok(());
    }
    let vendor = match vendor {
        Some(vendor) => *vendor,
        none => *none.insert(Vendor::new(gpu)?),
    };
    let pool = random(POOL, |re| A::new(re, 2.0 * fastrand::f64() - 1.0)).to_device(gpu)?;
    let (product_rate, copy_rate) = (product_rate(&pool)?, device_copy_rate(gpu)?);
    println!(
        "ceilings: {} gemm {:.1} TFLOP/s, copy {:.0} GB/s",
        A::NAME,
        product_rate / 1e12,
        copy_rate / 1e9
    );
    let race = |case: Case| {
        let (operations, bytes) =
            (A::COST * case.operations(), case.shape.iter().product::<usize>() * size_of::<A>());
        let passes = if matches!(case.job, Lu | Qr) { 2.0 } else { 1.0 };
        let least_seconds = (operations / product_rate).max(passes * bytes as f64 / copy_rate);
        compare(table, vendor, case, &pool, Amount::Bounded { operations, least_seconds })
    };
    cases.iter().copied().try_for_each(race)?;
    Ok(())
}

/// The operations per second of a large native product.
fn product_rate<A: Scalar>(pool: &DeviceArray<A, Ix1>) -> Result<f64> {
    const ORDER: usize = 4096;
    let (a, one) = (repeated(pool, (ORDER, ORDER))?, A::new(1.0, 0.0));
    let mut c = a.try_clone()?;
    pool.device().set_integer_products(false);
    let seconds = time(&pool.device(), || c.gemm(Op::NoTrans, Op::NoTrans, one, &a, &a, one))?;
    pool.device().set_integer_products(true);
    Ok(2.0 * A::COST * (ORDER as f64).powi(3) / seconds)
}

fn compare<A: Scalar>(
    table: &Table,
    vendor: Vendor,
    case: Case,
    pool: &DeviceArray<A, Ix1>,
    amount: Amount,
) -> Result<()> {
    let (Case { job, shape: shape @ [count, m, n], correlated }, gpu) = (case, pool.device());
    let mut a = repeated(pool, shape)?;
    if correlated {
        a.add_multiple(A::new(100.0, 0.0), &repeated(pool, [1, m, 1])?)?;
    }
    if !matches!(job, Lu | Qr) {
        a.set_diag(&ndarray::Array1::from_elem(n, A::new(2.0 * n as f64, 0.0)))?;
    }
    let fresh = |column_major: bool| {
        let copy = match column_major {
            true => Batch::zeros([count, n, m], &gpu)?.permuted_axes([0, 2, 1])?,
            false => Batch::zeros(shape, &gpu)?,
        };
        anyhow::Ok((copy, |copy: &mut Batch<A>| copy.assign(&a)))
    };
    let state = fresh(true)?;
    let (mut theirs, name) =
        (vendor.prepare(job, &state.0)?, if count > 1 && job != Cholesky { "cuBLAS" } else { "cuSOLVER" });
    table.both_layouts(
        &case.name::<A>(),
        amount,
        (name, trial(&gpu, state, 1, move |_| theirs())),
        |column_major| Ok(trial(&gpu, fresh(column_major)?, 1, move |a| ours(job, a))),
    )
}

fn ours<A: Scalar>(job: Job, a: &mut Batch<A>) -> ndarray_accel::Result<()> {
    match job {
        Cholesky => a.view_mut().into_cholesky_factor().map(drop),
        Lu => a.view_mut().into_lu_factor().map(drop),
        Qr => a.view_mut().into_qr_factor().map(drop),
        Trtri | Potri => {
            let mut a: DeviceViewMut<A, Ix2> = a.slice_mut(s![0, .., ..])?;
            a.trtri(Triangle::Lower, UnitDiag::No)?;
            if job == Potri { a.lauum(Triangle::Lower) } else { Ok(()) }
        }
    }
}
