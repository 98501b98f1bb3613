//! Reduces each column of a matrix to one number.
//!
//! Runs of rows are reduced from the top down, and joined in pairs. The runs depend on the number of rows
//! alone, so neither layout nor threads change the rounding.

use std::array;
use std::ops::Range;

use faer::{unzip, zip};
use num_complex::Complex64;
use smallvec::{SmallVec, smallvec};

use super::blas::cut;
use super::pairwise::{RUN, middle};
use crate::backend::cpu::runtime::threads::{join, threads};
use crate::backend::cpu::typed::Native;
use crate::backend::{MatMut, MatRef, Reduce};
use crate::tuning::cpu::TASK_BYTES;

/// Columns that go together, so that each need not wait for its last step.
const STRIP: usize = 8;
/// In a sum of squares within this range, no term that counts has underflowed.
const SAFE_SQUARES: Range<f64> = 1e-280..f64::INFINITY;

pub(crate) fn columns<T: Native>(results: MatMut, a: MatRef, reduction: Reduce) {
    let tasks = a.rows() * a.cols() * size_of::<T>() / TASK_BYTES;
    // A task for each thread and no more, so that the runs along a row-major matrix stay long.
    share_out::<T>(results, a, reduction, if tasks > 1 { tasks.min(threads()) } else { 1 });
}

fn share_out<T: Native>(results: MatMut, a: MatRef, reduction: Reduce, tasks: usize) {
    if let Some(at) = cut(a.cols(), tasks) {
        let (results, a) = (results.split_cols(at), a.split_cols(at));
        join(
            || share_out::<T>(results.0, a.0, reduction, tasks / 2),
            || share_out::<T>(results.1, a.1, reduction, tasks - tasks / 2),
        );
        return;
    }
    let (mut results, a) = (results.stored::<f64>().row_mut(0), a.stored::<T>());
    let width = if a.col_stride() == 1 { a.ncols().max(1) } else { STRIP };
    for first in (0..a.ncols()).step_by(width) {
        let values = pairwise(a.subcols(first, width.min(a.ncols() - first)), reduction, tasks);
        values.into_iter().enumerate().for_each(|(j, value)| results[first + j] = value);
    }
}

type Values = SmallVec<[f64; STRIP]>;

fn pairwise<T: Native>(a: faer::MatRef<T>, reduction: Reduce, tasks: usize) -> Values {
    if a.nrows() <= RUN {
        return reduce_run(a, reduction);
    }
    let at = middle(a.nrows());
    let (upper, lower) = a.split_at_row(at);
    let (upper, lower) =
        (|| pairwise(upper, reduction, tasks / 2), || pairwise(lower, reduction, tasks.div_ceil(2)));
    let (mut values, others) = if tasks > 1 { join(upper, lower) } else { (upper(), lower()) };
    for (value, other) in values.iter_mut().zip(others) {
        *value = match reduction {
            Reduce::MaxAbs => larger(*value, other),
            Reduce::Norm2 => hypot(*value, other),
            Reduce::SumAbs => *value + other,
        };
    }
    values
}

fn reduce_run<T: Native>(a: faer::MatRef<T>, reduction: Reduce) -> Values {
    let modulus = modulus::<T>;
    match reduction {
        Reduce::MaxAbs => reduce(a, |peak, x| larger(peak, modulus(x))),
        Reduce::Norm2 => {
            let length = |(squares, column): (f64, faer::ColRef<T>)| match SAFE_SQUARES.contains(&squares) {
                true => squares.sqrt(),
                false => column.iter().fold(0.0, |length, x| hypot(length, modulus(x.to_complex64()))),
            };
            reduce(a, |sum, x| sum + x.norm_sqr()).into_iter().zip(a.col_iter()).map(length).collect()
        }
        Reduce::SumAbs => reduce(a, |sum, x| sum + modulus(x)),
    }
}

fn reduce<T: Native>(a: faer::MatRef<T>, step: impl Fn(f64, Complex64) -> f64) -> Values {
    if a.ncols() < STRIP {
        let down =
            |column: faer::ColRef<T>| column.iter().fold(0.0, |value, x| step(value, x.to_complex64()));
        return a.col_iter().map(down).collect();
    }
    if a.ncols() == STRIP {
        let next = |values: [f64; STRIP], i| array::from_fn(|j| step(values[j], a[(i, j)].to_complex64()));
        return (0..a.nrows()).fold([0.0; STRIP], next).into();
    }
    let mut values: Values = smallvec![0.0; a.ncols()];
    for row in a.row_iter() {
        zip!(faer::RowMut::from_slice_mut(&mut values), row)
            .for_each(|unzip!(value, x)| *value = step(*value, x.to_complex64()));
    }
    values
}

/// NaN if either is.
#[inline]
fn larger(a: f64, b: f64) -> f64 {
    if b <= a || a.is_nan() { a } else { b }
}

/// NaN if either is. IEEE's `hypot` lets an infinity hide a NaN.
#[inline]
fn hypot(a: f64, b: f64) -> f64 {
    if a.is_nan() || b.is_nan() { f64::NAN } else { a.hypot(b) }
}

#[inline]
pub(crate) fn modulus<T: Native>(x: Complex64) -> f64 {
    if T::DTYPE.is_complex() { hypot(x.re, x.im) } else { x.re.abs() }
}
