//! Counter-based random numbers: each element is a formula of its own index in the array.
//!
//! Only operations that every device rounds alike are used, so a seed gives the same bits everywhere.

use std::f64::consts::{FRAC_1_SQRT_2, LN_2, PI, SQRT_2};

use super::{Formula, Value};
use crate::backend::fused::{Binary, Input, Type, Var, Vars};
use crate::types::element::{DType, Format, HasDType};

/// Uniform numbers in `[0, 1)`. Each real or imaginary part is a multiple of the type's roundoff.
pub(crate) fn uniform(shape: &[usize], dtype: DType, seed: u64) -> Formula<'static> {
    let digits = match dtype.format() {
        Some(Format::Bf16) => half::bf16::MANTISSA_DIGITS,
        Some(Format::F16) => half::f16::MANTISSA_DIGITS,
        Some(Format::F32) => f32::MANTISSA_DIGITS,
        _ => f64::MANTISSA_DIGITS,
    };
    draw(shape, dtype, seed, |[word]| {
        top_digits(word, digits, Type::of(dtype)) * ((1_u64 << digits) as f64).recip()
    })
}

/// Normal numbers of mean 0 and variance 1, by the Box–Muller method. Each part of a complex number has variance ½.
pub(crate) fn normal(shape: &[usize], dtype: DType, seed: u64) -> Formula<'static> {
    draw(shape, dtype, seed, |words: [Var; 2]| {
        // u and v are midpoints of equal cells of (0, 1): neither is ever zero, and the angle is symmetric about zero.
        let [u, v] = words.map(|word| top_digits(word, 52, Type::F64));
        let u = (u + 0.5) * f64::EPSILON;
        let angle = (v + (0.5 - 0.5 / f64::EPSILON)) * (PI * f64::EPSILON);
        let normal = ln_times(u, -2.0).sqrt() * sin(angle);
        if dtype.is_complex() { normal * FRAC_1_SQRT_2 } else { normal }.narrow(dtype)
    })
}

/// A random formula in which each real or imaginary part, in row-major order, is made from the next `N` words of the stream.
fn draw<const N: usize>(
    shape: &[usize],
    dtype: DType,
    seed: u64,
    part: impl for<'b> Fn([Var<'b>; N]) -> Var<'b>,
) -> Formula<'static> {
    Formula::new(shape, vec![Input::counter(shape)], |builder| {
        let (first, key) =
            (builder.load(0, u64::DTYPE)[0] * (N * dtype.parts()) as f64, builder.scalar(Type::U64, seed));
        let word = |place: usize| (first + place as f64).binary(Binary::Philox, key);
        let parts = (0..dtype.parts()).map(|p| part(std::array::from_fn(|i| word(N * p + i))));
        Value::new(dtype, &Vars::from_iter(parts))
    })
}

/// The top `digits` bits of `word`, as a whole number.
fn top_digits(word: Var, digits: u32, ty: Type) -> Var {
    (word >> f64::from(64 - digits)).convert(Type::I64).convert(ty)
}

/// A `factor` times the logarithm of a positive normal f64, by the series of `2 atanh s` for `s = (m − 1) / (m + 1)`, where `m` is near one.
fn ln_times(x: Var, factor: f64) -> Var {
    let exponent = (x * SQRT_2).exponent();
    let m = x * (-exponent).power_of_two();
    let s = (m - 1.0) / (m + 1.0);
    s * (s * s).polynomial((0..11).map(|k| factor * 2.0 / f64::from(2 * k + 1))) + exponent * (factor * LN_2)
}

/// The sine of an f64 within a quarter turn of zero, by Taylor's series.
fn sin(x: Var) -> Var {
    let coefficient = |k: u32| (1..=k).fold(1.0, |term, i| -term / f64::from(2 * i * (2 * i + 1)));
    x * (x * x).polynomial((0..11).map(coefficient))
}
