//! Factorizations of a host array under a memory limit, beside the same call without one.

use std::time::Instant;

use anyhow::Result;
use ndarray::{Array2, ArrayView2};
use ndarray_accel::prelude::*;

use crate::harness::{Amount, Table, random};

const ORDER: usize = 49_152;
const LIMIT: usize = 4 << 30;

type Call = fn(ArrayView2<f64>) -> ndarray_accel::Result<Box<dyn std::fmt::Debug>>;

pub fn run(table: &Table, gpu: &Device) -> Result<()> {
    let calls: [(&str, f64, Call); 3] = [
        ("cholesky", 1.0 / 3.0, |a| Ok(Box::new(a.cholesky_factor()?))),
        ("lu", 2.0 / 3.0, |a| Ok(Box::new(a.lu_factor()?))),
        ("qr", 4.0 / 3.0, |a| Ok(Box::new(a.qr_factor()?))),
    ];
    let mut matrix: Option<Array2<f64>> = None;
    for (name, share, call) in calls {
        let case = format!("gpu/slabs {name} {ORDER}");
        if !table.wants(&case) {
            continue;
        }
        let a = matrix.get_or_insert_with(|| random((ORDER, ORDER), |x| x));
        a.diag_mut().fill(if name == "cholesky" { ORDER as f64 } else { 0.5 });
        // Each run takes seconds, so there is one, and freeing the factor is left out of it.
        let seconds = |a: ArrayView2<f64>, limit: Option<usize>| -> Result<f64> {
            gpu.set_memory_limit(limit)?;
            let started = Instant::now();
            let _factor = gpu.install(|| call(a))?;
            gpu.synchronize()?;
            Ok(started.elapsed().as_secs_f64())
        };
        // These load the kernels, and grow the pool.
        seconds(a.slice(ndarray::s![.., ..if name == "cholesky" { ORDER } else { ORDER / 4 }]), Some(LIMIT))?;
        seconds(a.view(), None)?;
        let whole = seconds(a.t(), None)?;
        for (a, layout) in [(a.view(), "row-major"), (a.t(), "column-major")] {
            let operations = Amount::Operations(share * (ORDER as f64).powi(3));
            table.row(
                &format!("{case}, {layout}"),
                seconds(a, Some(LIMIT))?,
                operations,
                ("without a limit", whole),
            );
        }
    }
    Ok(gpu.set_memory_limit(None)?)
}
