//! Complex arithmetic and functions in terms of real ones.
//!
//! Nothing overflows on the way to a result that fits, and the sign of a zero picks the side of a branch cut. The
//! square root and tanh follow Kahan, "Branch cuts for complex elementary functions" (1987).

use std::f64::consts::LN_2;
use std::ops::Mul;

use crate::backend::fused::{Binary, Term, Type, Unary, Var};

#[derive(Clone, Copy)]
pub(super) struct Complex<'b> {
    pub re: Var<'b>,
    pub im: Var<'b>,
}

impl Mul for Complex<'_> {
    type Output = Self;

    fn mul(self, w: Self) -> Self {
        Self { re: self.re * w.re - self.im * w.im, im: self.re * w.im + self.im * w.re }
    }
}

impl<'b> Complex<'b> {
    pub fn unary(self, op: Unary) -> Self {
        match op {
            Unary::Neg => self.map(|part| -part),
            Unary::Sqrt => self.sqrt(),
            Unary::Exp => self.exp(),
            Unary::ExpM1 => self.exp_m1(),
            Unary::Ln => self.ln(),
            Unary::Ln1p => self.ln_1p(),
            Unary::Sinh => self.sinh(),
            Unary::Cosh => self.cosh(),
            Unary::Tanh => self.tanh(),
            Unary::Sin => self.times_i().sinh().over_i(),
            Unary::Cos => self.times_i().cosh(),
            Unary::Tan => self.times_i().tanh().over_i(),
            _ => unreachable!("{op:?} takes only real numbers"),
        }
    }

    pub fn binary(self, op: Binary, w: Self) -> Self {
        match op {
            Binary::Add | Binary::Sub => Self { re: self.re.binary(op, w.re), im: self.im.binary(op, w.im) },
            Binary::Mul => self * w,
            Binary::Div => self.over(w),
            Binary::Pow => self.pow(w),
            _ => unreachable!("{op:?} takes only real numbers"),
        }
    }

    pub fn map(self, f: impl Fn(Var<'b>) -> Var<'b>) -> Self {
        Self { re: f(self.re), im: f(self.im) }
    }

    fn or_where(self, condition: Var<'b>, other: Self) -> Self {
        Self { re: condition.select(other.re, self.re), im: condition.select(other.im, self.im) }
    }

    fn times_i(self) -> Self {
        Self { re: -self.im, im: self.re }
    }

    fn over_i(self) -> Self {
        Self { re: self.im, im: -self.re }
    }

    fn is_zero(self) -> Var<'b> {
        self.re.eq(0.0) & self.im.eq(0.0)
    }

    fn exponent(self) -> Var<'b> {
        self.re.abs().max(self.im.abs()).exponent()
    }

    /// `(z, k)` such that `self = z · 2ᵏ` and `z` is of moderate size.
    pub fn normalized(self) -> (Self, Var<'b>) {
        let exponent = self.exponent();
        (self.map(|part| part * (-exponent).power_of_two()), exponent)
    }

    /// `|z|`, which is NaN if either part is. IEEE's `hypot` would let an infinity hide a NaN, which `min` and `max` pass on.
    pub fn abs(self) -> Var<'b> {
        self.re.hypot(self.im).max(self.re.min(self.im))
    }

    pub fn direction(self) -> Self {
        let (z, _) = self.normalized();
        z.map(|part| part / z.abs()).or_where(self.is_zero(), self)
    }

    /// Like [`normalized`](Self::normalized), but a large number is scaled down only until a product of two cannot
    /// overflow, so that its smaller part does not underflow.
    fn moderated(self) -> (Self, Var<'b>) {
        let headroom = f64::from(if self.re.ty() == Type::F32 { f32::MAX_EXP } else { f64::MAX_EXP } / 2 - 3);
        let exponent = self.exponent().min((self.exponent() - headroom).max(0.0));
        (self.map(|part| part * (-exponent).power_of_two()), exponent)
    }

    /// `self / divisor`. If the divisor is zero, each part is divided by zero, as in NumPy.
    fn over(self, divisor: Self) -> Self {
        let ((z, up), (w, down)) = (self.moderated(), divisor.moderated());
        let square = w.re * w.re + w.im * w.im;
        let quotient = (z * Self { im: -w.im, ..w }).map(|part| scale(part / square, up - down));
        let limit = square.eq(0.0).select(f64::INFINITY.like(square), 0.0);
        quotient.or_where(square.eq(0.0) | square.eq(f64::INFINITY), self.map(|part| part * limit))
    }

    fn sqrt(self) -> Self {
        let half_exponent = (self.exponent() * 0.5).floor();
        let z = self.map(|part| part * (half_exponent * -2.0).power_of_two());
        let larger = ((z.re.abs() + z.abs()) * 0.5).sqrt() * half_exponent.power_of_two();
        let smaller = larger.eq(0.0).select(larger, self.im.abs() / (larger * 2.0));
        let is_left = self.re.lt(0.0);
        let root = Self {
            re: is_left.select(smaller, larger),
            im: is_left.select(larger, smaller).copysign(self.im),
        };
        root.or_where(self.im.abs().eq(f64::INFINITY), Self { re: self.im.abs(), im: self.im })
    }

    fn exp(self) -> Self {
        // The modulus may overflow where the parts do not, so a large one is applied in two halves.
        let half = self.re.gt(64.0).select(self.re * 0.5, 0.0);
        let (first, second) = (self.re.gt(64.0).select(half, self.re).exp(), half.exp());
        // A modulus of zero or infinity does not need its angle, which may be NaN.
        let is_lost = self.re.abs().eq(f64::INFINITY) & self.im.abs().lt(f64::INFINITY).eq(0.0);
        let limit = Self { re: first, im: self.re.lt(0.0).select(first, f64::NAN) };
        Self { re: self.im.cos(), im: self.im.sin() }
            .map(|part| times(times(part, first), second))
            .or_where(is_lost, limit)
    }

    fn exp_m1(self) -> Self {
        let (exp, sine) = (self.exp(), (self.im * 0.5).sin());
        let near_zero = self.re.exp_m1() * self.im.cos() - sine * sine * 2.0;
        Self { re: self.re.abs().lt(1.0).select(near_zero, exp.re - 1.0), ..exp }
    }

    fn ln(self) -> Self {
        let (z, exponent) = self.normalized();
        let far = z.abs().ln() + exponent * LN_2;
        // Near the unit circle the logarithm is small, and must not come from a rounded modulus.
        let near = ((self.re - 1.0) * (self.re + 1.0) + self.im * self.im).ln_1p() * 0.5;
        Self { re: far.abs().lt(0.5).select(near, far), im: self.im.atan2(self.re) }
    }

    fn ln_1p(self) -> Self {
        let far = Self { re: self.re + 1.0, ..self }.ln();
        let near = (self.re * (self.re + 2.0) + self.im * self.im).ln_1p() * 0.5;
        Self { re: far.re.abs().lt(0.5).select(near, far.re), ..far }
    }

    fn pow(self, exponent: Self) -> Self {
        let power = (exponent * self.ln()).exp();
        let constant = |value: f64| Self { re: value.like(self.re), im: 0.0.like(self.re) };
        power
            .or_where(self.is_zero() & exponent.re.gt(0.0), constant(0.0))
            .or_where(exponent.is_zero(), constant(1.0))
    }

    /// `(sinh x · cos y, cosh x · sin y)` if `is_sine`, and otherwise the same with sinh and cosh exchanged.
    fn hyperbolic(self, is_sine: bool) -> Self {
        // For large |x|, sinh x and cosh x are ±exp(|x|) / 2. That may overflow by itself, so it is applied as two factors.
        let (is_far, half) = (self.re.abs().gt(64.0), (self.re.abs() * 0.5).exp());
        let (sinh, cosh) = ((half * 0.5).copysign(self.re), half * 0.5);
        let (sinh, cosh) = (is_far.select(sinh, self.re.sinh()), is_far.select(cosh, self.re.cosh()));
        let (first, second) = if is_sine { (sinh, cosh) } else { (cosh, sinh) };
        let z = Self { re: times(self.im.cos(), first), im: times(self.im.sin(), second) };
        z.map(|part| times(part, is_far.select(half, 1.0)))
    }

    fn sinh(self) -> Self {
        self.hyperbolic(true)
    }

    fn cosh(self) -> Self {
        self.hyperbolic(false)
    }

    fn tanh(self) -> Self {
        let (tangent, sinh) = (self.im.tan(), self.re.sinh());
        let secant_squared = tangent * tangent + 1.0;
        let denominator = secant_squared * sinh * sinh + 1.0;
        let near =
            Self { re: secant_squared * self.re.cosh() * sinh / denominator, im: tangent / denominator };
        let im = tangent / secant_squared * 4.0 * (self.re.abs() * -2.0).exp();
        near.or_where(self.re.abs().gt(20.0), Self { re: 1.0.like(self.re).copysign(self.re), im })
    }
}

/// `factor · size`, with `0 · ∞ = 0`, so that a real argument gives a real result.
fn times<'b>(factor: Var<'b>, size: Var<'b>) -> Var<'b> {
    factor.eq(0.0).select(factor * 1.0.like(size).copysign(size), factor * size)
}

/// `x · 2ᵏ`, for an `x` of moderate size and any whole `k`.
pub(super) fn scale<'b>(x: Var<'b>, k: Var<'b>) -> Var<'b> {
    let limit = f64::from(if x.ty() == Type::F32 { f32::MAX_EXP } else { f64::MAX_EXP } - 2);
    let clamp = |k: Var<'b>| k.min(limit).max(-limit);
    // The larger factor comes last, so that a subnormal result is rounded once.
    x * clamp(k - clamp(k)).power_of_two() * clamp(k).power_of_two()
}

/// `base` to the power `exponent`, by repeated squaring. `None` for an `exponent` of zero.
pub(super) fn by_squaring<T: Copy>(base: T, exponent: u64, multiply: impl Fn(T, T) -> T) -> Option<T> {
    let step = |power, bit: u32| match exponent >> bit & 1 {
        0 => multiply(power, power),
        _ => multiply(multiply(power, power), base),
    };
    Some((0..exponent.checked_ilog2()?).rev().fold(base, step))
}
