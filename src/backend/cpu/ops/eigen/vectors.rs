//! Arithmetic on short vectors, whose squares may underflow but do not overflow.

use std::iter::zip;

use num_complex::Complex64;

use crate::backend::cpu::ops::pairwise::DOT_RUN;
use crate::backend::cpu::runtime::vectors::vectorized;
use crate::backend::cpu::typed::{Native, real};
use crate::types::element::Format;

const LANES: usize = 8;

/// `xᴴ y`.
#[inline(always)]
pub(crate) fn dot<T: Native>(x: &[T], y: &[T]) -> T {
    let ((xs, x_rest), (ys, y_rest)) = (x.as_chunks::<LANES>(), y.as_chunks::<LANES>());
    let mut sums = [T::default(); LANES];
    for (x, y) in zip(xs, ys) {
        for lane in 0..LANES {
            sums[lane] += x[lane].conj_if(true) * y[lane];
        }
    }
    let halves: [T; LANES / 2] = std::array::from_fn(|lane| sums[lane] + sums[lane + LANES / 2]);
    zip(x_rest, y_rest)
        .fold((halves[0] + halves[2]) + (halves[1] + halves[3]), |sum, (&x, &y)| sum + x.conj_if(true) * y)
}

/// The power of two at or below a positive normal number. Dividing by it is exact.
#[inline(always)]
pub(crate) fn binade(x: f64) -> f64 {
    f64::from_bits(x.to_bits() & f64::INFINITY.to_bits())
}

/// `xᵀ y`, as a sum of short sums.
pub(super) fn long_dot(x: &[f64], y: &[f64]) -> f64 {
    let short = |(x, y)| {
        vectorized(
            #[inline(always)]
            || dot::<f64>(x, y),
        )
    };
    zip(x.chunks(DOT_RUN), y.chunks(DOT_RUN)).map(short).sum()
}

/// `y += α x`.
#[inline(always)]
pub(crate) fn axpy<T: Native>(y: &mut [T], alpha: T, x: &[T]) {
    zip(y, x).for_each(|(y, &x)| *y += x * alpha);
}

/// `y −= α u + β w`.
#[inline(always)]
pub(super) fn subtract_two<T: Native>(y: &mut [T], (alpha, u): (T, &[T]), (beta, w): (T, &[T])) {
    zip(y, zip(u, w)).for_each(|(y, (&u, &w))| *y -= u * alpha + w * beta);
}

/// The larger part of `x`, which is within √2 of its modulus.
#[inline(always)]
pub(crate) fn max_part<T: Native>(x: T) -> f64 {
    let Complex64 { re, im } = x.to_complex64();
    if T::DTYPE.is_complex() { re.abs().max(im.abs()) } else { re.abs() }
}

/// A sum of squares below this may have lost digits to underflow. Dividing its terms' entries by it brings them all into range.
pub(super) fn least_safe_squares<T: Native>() -> f64 {
    2_f64.powi(if T::DTYPE.format() == Some(Format::F32) { -100 } else { -900 })
}

/// `xᴴ y`, after each vector has been multiplied by its scale.
pub(super) fn scaled_dot<T: Native>((x, of_x): (&[T], f64), (y, of_y): (&[T], f64)) -> Complex64 {
    zip(x, y).map(|(x, y)| (x.to_complex64() * of_x).conj() * (y.to_complex64() * of_y)).sum()
}

/// `‖scale · x‖²` and that scale, which is one unless the squares would underflow.
#[inline(always)]
pub(super) fn scaled_squares<T: Native>(x: &[T]) -> (f64, f64) {
    let (squares, least) = (dot(x, x).to_complex64().re, least_safe_squares::<T>());
    if squares >= least {
        return (squares, 1.0);
    }
    (scaled_dot((x, least.recip()), (x, least.recip())).re, least.recip())
}

/// Overwrites `x` with `v`, whose first entry is one. Returns `τ` and `β` such that `(I − τ v vᴴ)ᴴ x = (β, 0, …)`.
#[inline(always)]
pub(crate) fn make_reflector<T: Native>(x: &mut [T]) -> (T, f64) {
    let (squares, scale) = scaled_squares(x);
    let (alpha, tail) = (std::mem::replace(&mut x[0], T::one()).to_complex64(), &mut x[1..]);
    if alpha.im == 0.0 && tail.iter().all(|&entry| entry == T::default()) {
        return (T::default(), alpha.re);
    }
    let (alpha, beta) = (alpha * scale, -squares.sqrt().copysign(alpha.re));
    let (factor, up) = (T::from_complex64(Complex64::inv(&(alpha - beta))), real(scale));
    tail.iter_mut().for_each(|entry| *entry = entry.scaled(up) * factor);
    (T::from_complex64((beta - alpha) / beta), beta / scale)
}

/// Turns `p = τ A v` into the `w` for which `Hᴴ A H = A − v wᴴ − w vᴴ`, where `H = I − τ v vᴴ`.
#[inline(always)]
pub(super) fn make_two_sided<T: Native>(p: &mut [T], tau: T, v: &[T]) {
    let half = (tau.conj_if(true) * dot(v, p)).to_complex64().re / 2.0;
    axpy(p, real(-half), v);
}
