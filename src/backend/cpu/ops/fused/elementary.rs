//! Elementary functions without branches, so that their loops vectorize.
//!
//! Each takes only ordinary arguments, and has a test for those. The kernel gives the rest to the standard library. The series are
//! Taylor's, on ranges where they converge within a fraction of a roundoff.

use super::functions::Real;

/// The leading bits of π/4, as a fraction of 2¹²⁸.
const QUARTER_PI: u128 = 0xC90F_DAA2_2168_C234_C4C6_628B_80DC_1CD1;

/// The coefficients of a Taylor series: `signᵏ⁺¹ / d` for `k` from zero, where `d` is `first + 2k`, or its factorial.
const fn series<const N: usize>(first: usize, sign: f64, is_factorial: bool) -> [f64; N] {
    let (mut terms, mut factorial, mut signed, mut d) = ([0.0; N], 1.0, sign, 1);
    while d < first + 2 * N {
        factorial *= d as f64;
        if d >= first && (d - first).is_multiple_of(2) {
            terms[(d - first) / 2] = signed / if is_factorial { factorial } else { d as f64 };
            signed *= sign;
        }
        d += 1;
    }
    terms
}

/// The coefficients of `1 − x/3 + x²/(5 · 2!) − …` after the first, which is the series of `erf √x / √x` up to a factor.
const fn erf_series<const N: usize>() -> [f64; N] {
    let (mut terms, mut factorial, mut k) = (series::<N>(3, -1.0, false), 1.0, 0);
    while k < N {
        factorial *= (k + 1) as f64;
        terms[k] /= factorial;
        k += 1;
    }
    terms
}

/// Polynomials in `(x − 2) / (x + 2)` that interpolate `exp(x²) erfc x` at Chebyshev's nodes. They cover `x` from 1 to where
/// `erf x` rounds to one: 4 for f32, and 6 for f64.
const SINGLE_ERFC: (f64, [f64; 8]) = (
    4.0,
    [
        0.25539568,
        -0.42718583,
        0.24165821,
        -0.07897852,
        0.0037321413,
        0.0069948556,
        -0.00083658996,
        -0.00094415963,
    ],
);
const DOUBLE_ERFC: (f64, [f64; 16]) = (
    6.0,
    [
        0.2553956763105057,
        -0.4271858474139585,
        0.24165819424248763,
        -0.07897858101571269,
        0.0037328924016564484,
        0.006997461739200575,
        -0.0008471431229415333,
        -0.0009819771114740715,
        4.355265359817883e-05,
        0.00017436477257256738,
        2.7560352756678313e-05,
        -2.7640727821912852e-05,
        -1.4166339069117108e-05,
        1.859427387429402e-06,
        4.146302183268488e-06,
        -2.22812957637235e-07,
    ],
);

macro_rules! elementary {
    ($module:ident: $T:ident, $Bits:ty, turn_bits: $turn_bits:literal, ln: $ln:literal, sine: $sine:literal, atan: $atan:literal, erf: $erf:literal, $tail:ident) => {
        pub(super) mod $module {
            use std::$T::consts::{
                FRAC_1_SQRT_2, FRAC_2_PI, FRAC_2_SQRT_PI, FRAC_PI_4, LN_2, LOG2_E, SQRT_2,
            };

            use super::*;

            const FRACTION_BITS: u32 = $T::MANTISSA_DIGITS - 1;
            /// Adding this rounds to a whole number, which it leaves in the low bits.
            const ROUNDER: $T = 1.5 * (1_u64 << FRACTION_BITS) as $T;
            /// The exponential of twice this is still a normal number, and so is its reciprocal.
            const MODERATE: $T = ($T::MAX_EXP / 2 - 2) as $T * LN_2;

            /// π/2 in four parts. All but the last are short enough for their products with a number of turns to be exact.
            const HALF_PI: [$T; 4] = {
                let (mut parts, mut rest, mut part) = ([0.0; 4], QUARTER_PI, 0);
                while part < 4 {
                    let dropped = if part < 3 {
                        128 - (part + 1) * ($T::MANTISSA_DIGITS as usize - $turn_bits)
                    } else {
                        0
                    };
                    let taken = rest >> dropped << dropped;
                    (parts[part], rest) = ((taken as f64 / (1_u128 << 127) as f64) as $T, rest - taken);
                    part += 1;
                }
                parts
            };

            /// `c₀ + c₁ x + …`, for an even `N`. The even and the odd terms make two short chains of dependent operations.
            #[inline(always)]
            fn polynomial<const N: usize>(x: $T, coefficients: [f64; N]) -> $T {
                let (square, mut k) = (x * x, N - 2);
                let (mut even, mut odd) = (coefficients[k] as $T, coefficients[k + 1] as $T);
                while k > 0 {
                    k -= 2;
                    (even, odd) =
                        (even * square + coefficients[k] as $T, odd * square + coefficients[k + 1] as $T);
                }
                even + x * odd
            }

            #[inline(always)]
            pub fn is_positive_normal(x: $T) -> bool {
                ($T::MIN_POSITIVE..=$T::MAX / 4.0).contains(&x)
            }

            /// `k` and `ln m`, where `x = 2ᵏ m` and `m` is within √2 of one. The series is that of `2 atanh((m − 1) / (m + 1))`.
            #[inline(always)]
            pub fn split_ln(x: $T) -> ($T, $T) {
                let shifted = x.to_bits().wrapping_add((1.0 as $T).to_bits() - FRAC_1_SQRT_2.to_bits());
                let m = $T::from_bits((shifted & ((1 << FRACTION_BITS) - 1)) + FRAC_1_SQRT_2.to_bits());
                let k = $T::from_bits(shifted >> FRACTION_BITS | ROUNDER.to_bits())
                    - (ROUNDER + ($T::MAX_EXP - 1) as $T);
                let (f, s) = (m - 1.0, (m - 1.0) / (m + 1.0));
                (k, f - s * (f - 2.0 * (s * s) * polynomial(s * s, const { series::<$ln>(3, 1.0, false) })))
            }

            #[inline(always)]
            pub fn ln(x: $T) -> $T {
                let (k, ln_m) = split_ln(x);
                k * $T::LN_2_PARTS[0] + (ln_m + k * $T::LN_2_PARTS[1])
            }

            #[inline(always)]
            pub fn log2(x: $T) -> $T {
                let (k, ln_m) = split_ln(x);
                k + ln_m * LOG2_E
            }

            /// The logarithm to base ten. It is taken in f64, so that it is exact at the powers of ten.
            #[inline(always)]
            pub fn log10(x: $T) -> $T {
                // The first part of log₁₀ 2 is short enough for its product with any exponent to be exact.
                const LOG10_2_PARTS: [f64; 2] = [0.301_029_995_663_611_77, 3.694_239_077_158_931e-13];
                let (k, ln_m) = double::split_ln(x.into());
                $T::from_double(
                    k * LOG10_2_PARTS[0] + (k * LOG10_2_PARTS[1] + ln_m * std::f64::consts::LOG10_E),
                )
            }

            /// `ln(1 + x)`, where `1 + x` is positive and normal. The quotient restores what the rounding of that sum has lost.
            #[inline(always)]
            pub fn ln_1p(x: $T) -> $T {
                let sum = 1.0 + x;
                (ln(sum) + (x - (sum - 1.0)) / sum).copysign(x)
            }

            #[inline(always)]
            pub fn is_moderate(x: $T) -> bool {
                x.abs() <= MODERATE
            }

            #[inline(always)]
            pub fn exp_m1(x: $T) -> $T {
                let (k, rest) = x.split_exp();
                (k.power_of_two() * rest + (k.power_of_two() - 1.0)).copysign(x)
            }

            #[inline(always)]
            pub fn sinh(x: $T) -> $T {
                let excess = exp_m1(x.abs());
                (0.5 * (excess + excess / (excess + 1.0))).copysign(x)
            }

            #[inline(always)]
            pub fn cosh(x: $T) -> $T {
                let power = x.abs().branchless_exp();
                0.5 * (power + 1.0 / power)
            }

            /// The hyperbolic tangent, which needs no test of its argument.
            #[inline(always)]
            pub fn tanh(x: $T) -> $T {
                let excess = exp_m1(2.0 * if x.abs() > 20.0 { 20.0 } else { x.abs() });
                (excess / (excess + 2.0)).copysign(x)
            }

            /// The error function, which needs no test of its argument.
            #[inline(always)]
            pub fn erf(x: $T) -> $T {
                let size = if x.abs() > $tail.0 as $T { $tail.0 as $T } else { x.abs() };
                let square = size * size;
                let near = FRAC_2_SQRT_PI
                    * (size + size * square * polynomial(square, const { erf_series::<$erf>() }));
                let (k, rest) = (-square).split_exp();
                let far =
                    1.0 - (1.0 + rest) * k.power_of_two() * polynomial((size - 2.0) / (size + 2.0), $tail.1);
                if size >= 1.0 { far } else { near }.copysign(x)
            }

            #[inline(always)]
            pub fn is_within_turns(x: $T) -> bool {
                x.abs() <= (1_u32 << $turn_bits) as $T
            }

            /// The number of quarter turns in `x`, in the low bits, and the sine and cosine of the rest.
            #[inline(always)]
            fn split_turns(x: $T) -> ($Bits, $T, $T) {
                let shifted = x * FRAC_2_PI + ROUNDER;
                let k = shifted - ROUNDER;
                let r = (((x - k * HALF_PI[0]) - k * HALF_PI[1]) - k * HALF_PI[2]) - k * HALF_PI[3];
                let sine = r * (1.0 + r * r * polynomial(r * r, const { series::<$sine>(3, -1.0, true) }));
                (
                    shifted.to_bits(),
                    sine,
                    1.0 + r * r * polynomial(r * r, const { series::<$sine>(2, -1.0, true) }),
                )
            }

            /// The sine of `x` plus this many quarter `turns`.
            #[inline(always)]
            pub fn sin(x: $T, turns: $Bits) -> $T {
                let (own, sine, cosine) = split_turns(x);
                let turns = own.wrapping_add(turns);
                $T::from_bits(
                    if turns & 1 == 0 { sine } else { cosine }.to_bits() ^ turns >> 1 << (<$Bits>::BITS - 1),
                )
            }

            #[inline(always)]
            pub fn tan(x: $T) -> $T {
                let (turns, sine, cosine) = split_turns(x);
                let (above, below) = if turns & 1 == 0 { (sine, cosine) } else { (-cosine, sine) };
                above / below
            }

            /// Whether the point is far from the origin and from infinity, as measured by its squared distance.
            #[inline(always)]
            pub fn is_ordinary_point(x: $T, y: $T) -> bool {
                let squares = x * x + y * y;
                ($T::MIN_POSITIVE / $T::EPSILON..=$T::MAX).contains(&squares)
            }

            /// The angle of a point. It is rotated by a multiple of π/4 to within π/8 of the axis, where the series converges quickly.
            #[inline(always)]
            pub fn atan2(y: $T, x: $T) -> $T {
                let (up, along) = (y.abs(), x.abs());
                let (eighths, above, below) = if up <= (SQRT_2 - 1.0) * along {
                    (0.0, up, along)
                } else if up <= (SQRT_2 + 1.0) * along {
                    (1.0, up - along, up + along)
                } else {
                    (2.0, -along, up)
                };
                let (eighths, z) =
                    if x < 0.0 { (4.0 - eighths, -(above / below)) } else { (eighths, above / below) };
                let lost = ((HALF_PI[0] - 2.0 * FRAC_PI_4) + HALF_PI[1] + HALF_PI[2]) / 2.0;
                let rest = z * (z * z) * polynomial(z * z, const { series::<$atan>(3, -1.0, false) })
                    + eighths * lost;
                (eighths * FRAC_PI_4 + (z + rest)).copysign(y)
            }

            /// `√(1 − x²)`, which is NaN outside `[−1, 1]`.
            #[inline(always)]
            pub fn cosine_from_sine(x: $T) -> $T {
                ((1.0 - x) * (1.0 + x)).sqrt()
            }
        }
    };
}
elementary!(single: f32, u32, turn_bits: 10, ln: 4, sine: 6, atan: 8, erf: 10, SINGLE_ERFC);
elementary!(double: f64, u64, turn_bits: 20, ln: 10, sine: 8, atan: 20, erf: 18, DOUBLE_ERFC);
