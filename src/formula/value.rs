//! An element of any type within a program, and the operations that differ from one type to the next.

use std::ops;

use super::complex::{Complex, by_squaring, scale};
use crate::backend::fused::{Binary, Term, Type, Unary, Var, Vars};
use crate::types::element::{DType, Format};

/// A typed element in a program. An integer is always within its type's range. A 16-bit float stays an f32 until it is stored.
#[derive(Clone, Copy)]
pub(crate) struct Value<'b> {
    pub dtype: DType,
    pub re: Var<'b>,
    pub im: Option<Var<'b>>,
}

impl<'b> From<Var<'b>> for Value<'b> {
    fn from(var: Var<'b>) -> Self {
        Self { dtype: var.ty().dtype(), re: var, im: None }
    }
}

impl<'b> Value<'b> {
    pub fn new(dtype: DType, parts: &[Var<'b>]) -> Self {
        Self { dtype, re: parts[0], im: dtype.is_complex().then(|| parts[1]) }
    }

    pub fn parts(self) -> Vars<'b> {
        self.re.with(self.im)
    }

    pub(super) fn into_parts(self, dtype: &mut DType) -> Vars<'b> {
        *dtype = self.dtype;
        self.re.builder.count_operation(&self.parts());
        self.parts()
    }

    pub(super) fn complex(self) -> Option<Complex<'b>> {
        Some(Complex { re: self.re, im: self.im? })
    }

    pub(super) fn with_complex(self, Complex { re, im }: Complex<'b>) -> Self {
        Self { re, im: Some(im), ..self }
    }

    /// A real number of this one's precision.
    fn real(self, re: Var<'b>) -> Self {
        Self { dtype: self.dtype.part(), re, im: None }
    }

    /// The result of arithmetic, which wraps if it is an integer.
    fn wrapped(self, re: Var<'b>) -> Self {
        self.real(if re.ty().is_float() { re } else { re.narrow(self.dtype) })
    }

    pub fn map_parts(self, f: impl Fn(Var<'b>) -> Var<'b>) -> Self {
        Self { re: f(self.re), im: self.im.map(f), ..self }
    }

    /// This value times a real `factor`, in this value's precision.
    pub fn scaled(self, factor: Var<'b>) -> Self {
        self.map_parts(|part| part * factor.convert(part.ty()))
    }

    /// This value times `2ᵏ`, for a whole number `k` that may be up to twice the largest exponent.
    pub fn times_power_of_two(self, k: Var<'b>) -> Self {
        self.map_parts(|part| scale(part, k.convert(part.ty())))
    }

    /// The same number with parts of f64.
    pub fn widened(self) -> Self {
        self.cast(self.dtype.widened())
    }

    /// `|x|`, in f64.
    pub fn modulus(self) -> Var<'b> {
        // The squares of narrower parts neither overflow nor underflow in f64.
        if self.im.is_some() && self.re.ty() == Type::F32 {
            return self.widened().norm_sqr().re.sqrt();
        }
        self.widened().unary(Unary::Abs).re
    }

    /// `max(|Re x|, |Im x|)`, in f64. It is within √2 of the modulus, and much cheaper.
    pub fn max_part(self) -> Var<'b> {
        self.im.map_or(self.re.abs(), |im| self.re.abs().max(im.abs())).convert(Type::F64)
    }

    /// A real constant of this type.
    pub fn constant(self, value: f64) -> Self {
        Self { re: value.like(self.re), im: self.im.map(|im| 0.0.like(im)), ..self }
    }

    pub fn unary(self, op: Unary) -> Self {
        match (self.complex(), op) {
            (Some(z), Unary::Abs) => self.real(z.abs()),
            (Some(z), _) => self.with_complex(z.unary(op)),
            (None, Unary::Abs) if self.re.ty() == Type::U64 => self,
            (None, _) => self.wrapped(self.re.unary(op)),
        }
    }

    pub fn binary(self, op: Binary, other: Self) -> Self {
        if self.im.is_some() != other.im.is_some() {
            return self.mixed(op, other);
        }
        match (self.complex().zip(other.complex()), op) {
            (Some((z, w)), Binary::Eq) => (z.re.eq(w.re) & z.im.eq(w.im)).into(),
            (Some((z, w)), Binary::Ne) => (z.re.ne(w.re) | z.im.ne(w.im)).into(),
            (Some((z, w)), _) => self.with_complex(z.binary(op, w)),
            (None, Binary::Eq | Binary::Ne | Binary::Lt | Binary::Le) => self.re.binary(op, other.re).into(),
            (None, Binary::Min | Binary::Max) => self.real(self.re.binary(op, other.re)),
            (None, _) => self.wrapped(self.re.binary(op, other.re)),
        }
    }

    /// An operation on one complex operand and one real. The real one is given no imaginary zero, which an infinity could
    /// turn into NaN.
    fn mixed(self, op: Binary, other: Self) -> Self {
        let (z, x) = if self.im.is_some() { (self, other.re) } else { (other, self.re) };
        let promoted = |value: Self| Self { im: Some(value.imaginary_part().re), dtype: z.dtype, ..value };
        match (op, self.im) {
            (Binary::Add, _) | (Binary::Sub, Some(_)) => Self { re: self.re.binary(op, other.re), ..z },
            (Binary::Sub, None) => Self { re: x - z.re, ..z.conj() },
            (Binary::Mul, _) | (Binary::Div, Some(_)) => z.map_parts(|part| part.binary(op, x)),
            _ => promoted(self).binary(op, promoted(other)),
        }
    }

    /// `yes` where this `bool` is true, and `no` elsewhere.
    pub fn select(self, yes: Self, no: Self) -> Self {
        let im = yes.im.zip(no.im).map(|(yes, no)| self.re.select(yes, no));
        Self { re: self.re.select(yes.re, no.re), im, ..yes }
    }

    pub fn real_part(self) -> Self {
        self.real(self.re)
    }

    pub fn imaginary_part(self) -> Self {
        self.real(self.im.unwrap_or_else(|| 0.0.like(self.re)))
    }

    pub fn conj(self) -> Self {
        Self { im: self.im.map(|im| -im), ..self }
    }

    pub fn arg(self) -> Self {
        self.real(self.imaginary_part().re.atan2(self.re))
    }

    /// `|x|²`.
    pub fn norm_sqr(self) -> Self {
        self.real(self.im.map_or(self.re * self.re, |im| self.re * self.re + im * im))
    }

    pub fn is_nan(self) -> Self {
        self.binary(Binary::Ne, self)
    }

    pub fn is_finite(self) -> Self {
        let is_finite = |part: Var<'b>| part.abs().lt(f64::INFINITY);
        self.im.map_or(is_finite(self.re), |im| is_finite(self.re) & is_finite(im)).into()
    }

    /// Whether a part is infinite. As in num-complex, the result is false if the other part is NaN.
    pub fn is_infinite(self) -> Self {
        (self.is_finite().re | self.is_nan().re).eq(0.0).into()
    }

    /// `x / |x|`, or `x` itself if that is zero.
    pub fn sign(self) -> Self {
        if let Some(z) = self.complex() {
            return self.with_complex(z.direction());
        }
        let x = self.re;
        let at_most_zero = if x.ty() == Type::U64 { x } else { x.lt(0.0).select((-1.0).like(x), x) };
        self.real(x.gt(0.0).select(1.0.like(x), at_most_zero))
    }

    /// Rust's `signum`: ±1 with the sign of `x`, even if `x` is zero.
    pub fn signum(self) -> Self {
        self.real(self.re.is_nan().select(self.re, 1.0.like(self.re).copysign(self.re)))
    }

    pub fn recip(self) -> Self {
        self.constant(1.0).binary(Binary::Div, self)
    }

    /// An integer power. Repeated products lose a digit for every ten factors, so a real float uses `pow` for larger
    /// exponents. The exponent may be negative only for a float.
    pub fn powi(self, exponent: i64) -> Self {
        if self.im.is_none() && self.re.ty().is_float() && !(-2..=4).contains(&exponent) {
            // An f32 does not hold every exponent.
            let ty =
                if exponent.unsigned_abs() <= 1 << f32::MANTISSA_DIGITS { self.re.ty() } else { Type::F64 };
            let exponent = self.re.builder.scalar(ty, ty.encode(exponent as f64));
            return self.real(self.re.convert(ty).binary(Binary::Pow, exponent).convert(self.re.ty()));
        }
        let base = if exponent < 0 { self.recip() } else { self };
        by_squaring(base, exponent.unsigned_abs(), |a, b| a.binary(Binary::Mul, b))
            .unwrap_or_else(|| self.constant(1.0))
    }

    /// Rounds to the nearest float, or toward zero to an integer. What is out of an integer's range saturates, and
    /// NaN becomes zero. A complex value stays complex.
    pub fn cast(self, dtype: DType) -> Self {
        let (from, to) = (self.re.ty(), Type::of(dtype));
        let part = |x: Var<'b>| match dtype.part() {
            DType::Bool => x.convert(to),
            DType::Real(Format::F32 | Format::F64) => x.convert(to),
            DType::Real(_) if from.is_float() => x.narrow(dtype),
            DType::Real(_) if self.dtype.size() < 8 => x.convert(Type::F64).narrow(dtype),
            DType::Real(_) => sticky_double(x).narrow(dtype),
            _ => saturate(x, dtype),
        };
        let im = dtype.is_complex().then(|| self.im.map_or_else(|| 0.0.like(part(self.re)), part));
        Self { dtype, re: part(self.re), im }
    }
}

/// Converts a 64-bit integer to an f64 that rounds to a 16-bit float as the integer would. An integer that f64 cannot
/// hold moves to the middle of its interval of length 2¹³, which is on the same side of every rounding boundary.
fn sticky_double(x: Var) -> Var {
    let (nearest, rest) = (x.convert(Type::F64), x.binary(Binary::Rem, 8192.0));
    let middle = (x - rest).convert(Type::F64) + Value::from(rest.convert(Type::F64)).sign().re * 4096.0;
    nearest.abs().lt(2.0 / f64::EPSILON).select(nearest, middle)
}

fn saturate(x: Var, dtype: DType) -> Var {
    let (to, bits) = (Type::of(dtype), 8 * dtype.size() as u32);
    let most = u64::MAX >> (64 - bits + u32::from(to == Type::I64));
    let wide = match (x.ty(), to) {
        (Type::I64, Type::U64) => x.max(0.0),
        (Type::U64, Type::I64) => x.min(x.builder.constant(Type::U64, most)),
        _ => x,
    };
    let at_most = wide.convert(to).min(x.builder.constant(to, most));
    if to == Type::I64 { at_most.max(x.builder.constant(to, !most)) } else { at_most }
}

macro_rules! operators {
    ($($operator:ident $method:ident),+) => {$(
        impl ops::$operator for Value<'_> {
            type Output = Self;

            fn $method(self, other: Self) -> Self {
                self.binary(Binary::$operator, other)
            }
        }
    )+};
}
operators!(Add add, Sub sub, Mul mul, Div div);
