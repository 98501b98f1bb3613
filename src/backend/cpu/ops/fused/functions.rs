//! Functions of one element that the standard library lacks, or has in a form that does not vectorize.

use std::ops::{Add, Mul};

pub(super) trait Real:
    Copy + PartialOrd + From<f32> + Into<f64> + Add<Output = Self> + Mul<Output = Self>
{
    /// The first part of ln 2 ends in enough zeros for its product with any exponent to be exact.
    const LN_2_PARTS: [Self; 2];

    fn from_double(value: f64) -> Self;
    /// A whole number `k` and a small `t`, where `eˣ = 2ᵏ (1 + t)`.
    fn split_exp(self) -> (Self, Self);
    /// Within one ulp, and the same on every processor, since no product is fused with a sum.
    fn branchless_exp(self) -> Self;
    /// These are as [`Unary`](crate::backend::fused::Unary) and [`Binary`](crate::backend::fused::Binary) say.
    fn exponent(self) -> Self;
    fn power_of_two(self) -> Self;
    fn lesser(self, other: Self) -> Self;
    fn greater(self, other: Self) -> Self;
}

macro_rules! real {
    ($real:ident, $bits:ty, $degree:literal, $ln_2_high:expr, $ln_2_low:expr) => {
        const _: () = {
            const FRACTION_BITS: u32 = $real::MANTISSA_DIGITS - 1;
            const BIAS: $real = ($real::MAX_EXP - 1) as $real;
            /// From here on floats are whole numbers, so adding this rounds, and leaves the integer in the low bits.
            const WHOLE: $real = (1_u64 << FRACTION_BITS) as $real;
            /// `1 / k!`.
            const TAYLOR: [$real; $degree + 1] = {
                let (mut terms, mut factorial, mut k) = ([1.0; $degree + 1], 1.0_f64, 1);
                while k <= $degree {
                    factorial *= k as f64;
                    terms[k] = (1.0 / factorial) as $real;
                    k += 1;
                }
                terms
            };

            #[inline(always)]
            fn nearest(x: $real) -> $real {
                (x + 1.5 * WHOLE) - 1.5 * WHOLE
            }

            impl Real for $real {
                const LN_2_PARTS: [Self; 2] = [$ln_2_high, $ln_2_low];

                #[inline(always)]
                fn from_double(value: f64) -> Self {
                    value as $real
                }

                #[inline(always)]
                fn split_exp(self) -> (Self, Self) {
                    let k = nearest(self * std::$real::consts::LOG2_E);
                    let r = (self - k * Self::LN_2_PARTS[0]) - k * Self::LN_2_PARTS[1];
                    // The even and the odd terms make two short chains of dependent operations.
                    let (square, mut even, mut odd) = (r * r, TAYLOR[$degree - 1], TAYLOR[$degree]);
                    let mut power = $degree - 1;
                    while power > 2 {
                        power -= 2;
                        (even, odd) = (even * square + TAYLOR[power], odd * square + TAYLOR[power + 1]);
                    }
                    (k, r + square * (even + r * odd))
                }

                #[inline(always)]
                fn branchless_exp(self) -> Self {
                    use std::$real::consts::LN_2;
                    // What must vanish is kept out of the arithmetic, where underflow is slow.
                    let vanishes = self < -(BIAS + $real::MANTISSA_DIGITS as $real) * LN_2;
                    let x = if vanishes {
                        0.0
                    } else if self > BIAS {
                        BIAS
                    } else {
                        self
                    };
                    let (k, rest) = x.split_exp();
                    // Each half of 2ᵏ is a normal number, even where the result is not.
                    let half = nearest(0.5 * k);
                    let scaled = (1.0 + rest) * half.power_of_two();
                    if vanishes { 0.0 } else { scaled * (k - half).power_of_two() }
                }

                #[inline(always)]
                fn exponent(self) -> Self {
                    let biased =
                        Self::from_bits(self.abs().to_bits() >> FRACTION_BITS | WHOLE.to_bits()) - WHOLE;
                    (biased - BIAS).clamp(1.0 - BIAS, BIAS - 1.0)
                }

                #[inline(always)]
                fn power_of_two(self) -> Self {
                    Self::from_bits((self + (BIAS + WHOLE)).to_bits() << FRACTION_BITS)
                }

                #[inline(always)]
                fn lesser(self, other: Self) -> Self {
                    // These differ only for zeros and NaNs, where their bits together are −0 and a NaN.
                    let first: $bits = if other < self { other } else { self }.to_bits();
                    let second: $bits = if self < other { self } else { other }.to_bits();
                    Self::from_bits(first | second)
                }

                #[inline(always)]
                fn greater(self, other: Self) -> Self {
                    -(-self).lesser(-other)
                }
            }
        };
    };
}
real!(f32, u32, 7, 45426.0 / 65536.0, 1.428_606_8e-6);
real!(f64, u64, 13, 2_977_044_471.0 / 4_294_967_296.0, 1.908_214_929_270_587_7e-10);
