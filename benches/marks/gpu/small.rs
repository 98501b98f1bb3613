//! What a GPU call costs however small it is, and how well `Device::auto` chooses.

use std::ptr::null_mut;

use anyhow::Result;
use cudarc::driver::{result, sys};
use ndarray::{Array1, Array2};
use ndarray_accel::prelude::*;

use super::random_on;
use crate::harness::{Amount, Table, race, random, repeated, time};

const EMPTY_KERNEL: &std::ffi::CStr =
    c".version 7.0\n.target sm_70\n.address_size 64\n.visible .entry empty() { ret; }";

type Call = fn(&Array2<f64>, &Array1<f64>) -> ndarray_accel::Result<()>;

pub fn run(table: &Table, gpu: &Device) -> Result<()> {
    if table.wants("gpu/small") {
        overheads(table, gpu)?;
    }
    let calls: [(&str, f64, Call); _] = [
        ("to_half", 0.0, |a, _| a.to_half().map(drop)),
        ("matmul", 2.0, |a, _| a.matmul(a).map(drop)),
        ("cholesky solve", 1.0 / 3.0, |a, b| a.cholesky_factor()?.solve(b).map(drop)),
        ("lu solve", 2.0 / 3.0, |a, b| a.lu_factor()?.solve(b).map(drop)),
        ("qr solve", 4.0 / 3.0, |a, b| a.qr_factor()?.solve(b).map(drop)),
        ("eigh", 4.0, |a, _| a.eigh_factor().map(drop)),
        ("svd", 8.0, |a, _| a.svd_factor().map(drop)),
    ];
    for (name, cubes, call) in calls {
        for n in [8, 64, 128, 192, 256, 512, 1024, 2048] {
            let case = format!("gpu/auto {name} {n}");
            if !table.wants(&case) {
                continue;
            }
            let (mut a, b) = (random((n, n), |x| x), random(n, |x| x));
            a.diag_mut().fill(n as f64);
            let (devices, (a, b)) = ([Device::cpu(), gpu.clone(), Device::auto()], (&a, &b));
            let [on_cpu, on_gpu, chosen] =
                devices.each_ref().map(|device| repeated(&devices[0], move || device.install(|| call(a, b))));
            let [on_cpu, on_gpu, chosen] = race([on_cpu?, on_gpu?, chosen?])?;
            let better = format!("the better: CPU/GPU {:.2}", on_cpu / on_gpu);
            table.row(
                &case,
                chosen,
                Amount::Operations(cubes * (n as f64).powi(3)),
                (&better, on_cpu.min(on_gpu)),
            );
        }
    }
    Ok(())
}

fn overheads(table: &Table, gpu: &Device) -> Result<()> {
    let stream = gpu.cuda_stream()?.cast();
    // SAFETY: the context is current, the text is a module, and its kernel takes no arguments.
    let bare = unsafe {
        let empty = result::module::get_function(
            result::module::load_data(EMPTY_KERNEL.as_ptr().cast())?,
            c"empty".into(),
        )?;
        time(gpu, || {
            sys::cuLaunchKernel(empty, 1, 1, 1, 1, 1, 1, 0, stream, null_mut(), null_mut()).result()
        })?
    };
    let (a, values) = (random_on::<f64, _>(gpu, (8, 8))?, random_on::<f64, _>(gpu, 8)?);
    let (mut c, mut halves) = (a.try_clone()?, a.to_half()?);
    for (name, seconds) in [
        ("set_diag", time(gpu, || c.set_diag(&values))?),
        ("convert_from", time(gpu, || halves.convert_from(&a))?),
        ("to_half", time(gpu, || a.to_half())?),
        ("diag_part", time(gpu, || a.diag_part())?),
        ("gemm", time(gpu, || c.gemm(Op::NoTrans, Op::NoTrans, 1.0, &a, &a, 0.0))?),
    ] {
        table.row(
            &format!("gpu/small {name} 8×8"),
            seconds,
            Amount::Bytes(8 * a.len()),
            ("a bare launch", bare),
        );
    }
    Ok(())
}
