//! The GPU cases. Their peers call the driver and cuBLAS directly, on the crate's own stream.

mod diagonals;
mod eigh;
mod expressions;
mod further;
mod general;
mod integers;
mod kernels;
mod mixed;
mod moving;
mod slabs;
mod small;
mod solvers;
mod svd;
mod tensors;
mod vendor;

use anyhow::Result;
use cudarc::driver::sys;
use ndarray::{Dimension, Ix1, ShapeBuilder};
use ndarray_accel::prelude::*;
use ndarray_accel::{Element, Precision};

use crate::harness::{Table, random, time};

pub fn run(table: &Table) -> Result<()> {
    match Device::cuda(0) {
        Ok(gpu) => {
            crate::whole_calls::run(table, &gpu)?;
            moving::run(table, &gpu)?;
            diagonals::run(table, &gpu)?;
            expressions::run(table, &gpu)?;
            kernels::run(table, &gpu)?;
            integers::run(table, &gpu)?;
            small::run(table, &gpu)?;
            solvers::run(table, &gpu)?;
            eigh::run(table, &gpu)?;
            svd::run(table, &gpu)?;
            further::run(table, &gpu)?;
            tensors::run(table, &gpu)?;
            general::run(table, &gpu)?;
            slabs::run(table, &gpu)?;
            mixed::run(table, &gpu)
        }
        Err(missing) => {
            println!("the GPU cases were skipped: {missing}");
            Ok(())
        }
    }
}

/// A prime, so that no row of a matrix repeats another.
const POOL: usize = 4_194_301;

fn random_on<P: Precision, D: Dimension>(
    gpu: &Device,
    shape: impl ShapeBuilder<Dim = D>,
) -> Result<DeviceArray<P, D>> {
    repeated(&random(POOL, |x| x).to_device(gpu)?.convert_checked::<P>(Overflow::Infinity)?.0, shape)
}

fn repeated<P: Element, D: Dimension>(
    values: &DeviceArray<P, Ix1>,
    shape: impl ShapeBuilder<Dim = D>,
) -> Result<DeviceArray<P, D>> {
    let gpu = values.device();
    let mut array = DeviceArray::<P, D>::zeros(shape, &gpu)?;
    // Repeating one pool of values saves making gigabytes on the host.
    for first in (0..array.len()).step_by(values.len()) {
        let (dst, bytes) =
            (array.as_mut_ptr().wrapping_add(first), values.len().min(array.len() - first) * size_of::<P>());
        // SAFETY: a new array is contiguous, and the copy is queued on its stream.
        unsafe {
            sys::cuMemcpyDtoDAsync_v2(dst as u64, values.as_ptr() as u64, bytes, gpu.cuda_stream()?.cast())
        }
        .result()?;
    }
    Ok(array)
}

/// The bytes read and written per second by the driver's copy of 1 GiB.
fn device_copy_rate(gpu: &Device) -> Result<f64> {
    let src = random_on::<f64, _>(gpu, 1 << 27)?;
    let (mut dst, stream) = (src.try_clone()?, gpu.cuda_stream()?);
    let copy = || {
        // SAFETY: both arrays have this many bytes, and outlive the timing.
        unsafe {
            sys::cuMemcpyDtoDAsync_v2(dst.as_mut_ptr() as u64, src.as_ptr() as u64, 1 << 30, stream.cast())
        }
        .result()
    };
    Ok(f64::from(1 << 30) * 2.0 / time(gpu, copy)?)
}
