//! General eigenproblems with their vectors, beside PyTorch, which calls cuSOLVER's `Xgeev`.

use anyhow::Result;
use ndarray_accel::prelude::*;
use num_complex::Complex64;

use super::vendor::{Batch, Scalar};
use crate::harness::{Amount, Table, time};
use crate::python::Script;

pub fn run(table: &Table, gpu: &Device) -> Result<()> {
    let batches = [(10_000, 3), (10_000, 8), (10_000, 32), (1000, 64), (200, 128), (20, 300)];
    let mut pytorch = None;
    for shape in batches.into_iter().chain([64, 128, 256, 512, 1024, 2048, 4096, 8192].map(|n| (1, n))) {
        compare::<f64>(table, gpu, &mut pytorch, shape)?;
    }
    for shape in [(10_000, 32), (1, 256), (1, 1024), (1, 4096)] {
        compare::<f32>(table, gpu, &mut pytorch, shape)?;
        compare::<Complex64>(table, gpu, &mut pytorch, shape)?;
    }
    Ok(())
}

/// The matrices are row-major, and are copied into columns, so the other layout is no slower.
fn compare<A: Scalar>(
    table: &Table,
    gpu: &Device,
    pytorch: &mut Option<Script>,
    (count, n): (usize, usize),
) -> Result<()> {
    let case = format!("gpu/general eig {} {count}×{n}²", A::NAME);
    if !table.wants(&case) {
        return Ok(());
    }
    let script = match pytorch {
        Some(script) => script,
        none => none.insert(Script::with_pytorch(include_str!("general.py"), "")?),
    };
    let ([peer], a) =
        (script.ask(&format!("{} {count} {n}", A::NAME)), Batch::<A>::random_normal([count, n, n], 1, gpu)?);
    let seconds = time(gpu, || a.eig_factor()?.into_parts())?;
    table.row(&case, seconds, Amount::Bytes(size_of::<A>() * a.len()), ("PyTorch", peer));
    Ok(())
}
