//! The indefinite, pivoted, updated and banded factorizations in f64, most of them beside our own plain ones.

use anyhow::Result;
use ndarray::{Ix1, Ix2, s};
use ndarray_accel::prelude::*;

use super::device_copy_rate;
use super::vendor::Batch;
use crate::harness::{Amount, Table, time};
use crate::python::Script;

pub fn run(table: &Table, gpu: &Device) -> Result<()> {
    let matrix = |shape: [usize; 2], seed| DeviceArray::<f64, Ix2>::random_normal(shape, seed, gpu);
    let cases = |name: &'static str, shapes: &'static [[usize; 2]]| {
        let named =
            shapes.iter().map(move |&[count, n]| (format!("gpu/further {name} {count}×{n}"), count, n));
        named.filter(|(case, ..)| table.wants(case))
    };
    let bytes = |len: usize| Amount::Bytes(size_of::<f64>() * len);

    let mut pytorch = None;
    for (case, _, n) in cases("ldl", &[[1, 256], [1, 1024], [1, 4096], [1, 16_384]]) {
        let script = match &mut pytorch {
            Some(script) => script,
            none => none.insert(Script::with_pytorch(include_str!("further.py"), "")?),
        };
        let ([peer], a) = (script.ask(&n.to_string()), matrix([n, n], 1)?);
        table.row(&case, time(gpu, || a.ldl_factor())?, bytes(n * n), ("PyTorch", peer));
    }
    for (case, count, n) in cases("ldl and solve", &[[10_000, 8], [10_000, 32], [1000, 100]]) {
        let (a, b) = (Batch::<f64>::random_normal([count, n, n], 1, gpu)?, matrix([count, n], 2)?);
        let seconds = time(gpu, || a.ldl_factor()?.solve(&b))?;
        table.row(&case, seconds, bytes(a.len()), ("our LU", time(gpu, || a.lu_factor()?.solve(&b))?));
    }
    for (case, _, n) in cases("pivoted qr", &[[1, 512], [1, 2048], [1, 8192]]) {
        let a = matrix([n, n], 1)?;
        let peer = time(gpu, || a.qr_factor())?;
        table.row(&case, time(gpu, || a.pivoted_qr_factor())?, bytes(n * n), ("our QR", peer));
    }
    for (case, _, n) in cases("update", &[[1, 512], [1, 2048], [1, 8192]]) {
        let (mut a, x) = (matrix([n, n], 1)?, DeviceArray::<f64, Ix1>::random_normal(n, 2, gpu)?);
        a.add_diag_scalar(n as f64)?;
        let (peer, mut f) = (time(gpu, || a.cholesky_factor())?, a.cholesky_factor()?);
        table.row(&case, time(gpu, || f.update(&x))?, bytes(n * n), ("factoring", peer));
    }
    for (case, count, n) in cases("tridiagonal", &[[1, 1 << 22], [64, 1 << 16], [4096, 4096], [1 << 18, 64]])
    {
        let [below, main, above, b] = [1, 2, 3, 4].map(|seed| matrix([count, n], seed));
        let (below, main, above, b) = (below?, (main?.lazy() + 8.0).eval()?, above?, b?);
        let (below, above) = (below.slice(s![.., 1..])?, above.slice(s![.., 1..])?);
        let seconds = time(gpu, || main.tridiagonal_factor(&below, &above)?.solve(&b))?;
        let least = (5 * size_of::<f64>() * b.len()) as f64 / device_copy_rate(gpu)?;
        table.row(&case, seconds, bytes(5 * b.len()), ("a copy", least));
    }
    Ok(())
}
