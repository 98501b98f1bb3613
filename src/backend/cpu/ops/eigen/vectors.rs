//! Arithmetic on short vectors, from a matrix whose largest entry is about one.

use std::iter::zip;

use num_complex::Complex64;

use crate::backend::cpu::typed::Native;
use crate::types::element::Format;

const LANES: usize = 8;

/// `xᴴ y`.
#[inline(always)]
pub(super) fn dot<T: Native>(x: &[T], y: &[T]) -> T {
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

/// `y += α x`.
#[inline(always)]
pub(super) fn axpy<T: Native>(y: &mut [T], alpha: T, x: &[T]) {
    zip(y, x).for_each(|(y, &x)| *y += x * alpha);
}

/// `y −= α u + β w`.
#[inline(always)]
pub(super) fn subtract_two<T: Native>(y: &mut [T], (alpha, u): (T, &[T]), (beta, w): (T, &[T])) {
    zip(y, zip(u, w)).for_each(|(y, (&u, &w))| *y -= u * alpha + w * beta);
}

#[inline(always)]
pub(super) fn real<T: Native>(value: f64) -> T {
    T::from_complex64(value.into())
}

/// A sum of squares below this may have lost digits to underflow, and its root is far below rounding.
pub(super) fn negligible_squares<T: Native>() -> f64 {
    2_f64.powi(if T::DTYPE.format() == Some(Format::F32) { -100 } else { -900 })
}

/// Overwrites `x` with `v`, whose first entry is one. Returns `τ` and `β` such that `(I − τ v vᴴ)ᴴ x = (β, 0, …)`.
#[inline(always)]
pub(super) fn make_reflector<T: Native>(x: &mut [T]) -> (T, f64) {
    let (alpha, tail) = (std::mem::replace(&mut x[0], T::one()).to_complex64(), &mut x[1..]);
    let of_tail = dot(tail, tail).to_complex64().re;
    let squares = alpha.norm_sqr() + of_tail;
    if squares < negligible_squares::<T>() || of_tail == 0.0 && alpha.im == 0.0 {
        tail.fill(T::default());
        return (T::default(), alpha.re);
    }
    let beta = -squares.sqrt().copysign(alpha.re);
    let factor = T::from_complex64(Complex64::inv(&(alpha - beta)));
    tail.iter_mut().for_each(|entry| *entry *= factor);
    (T::from_complex64((beta - alpha) / beta), beta)
}

/// Turns `p = τ A v` into the `w` for which `Hᴴ A H = A − v wᴴ − w vᴴ`, where `H = I − τ v vᴴ`.
#[inline(always)]
pub(super) fn make_two_sided<T: Native>(p: &mut [T], tau: T, v: &[T]) {
    let half = (tau.conj_if(true) * dot(v, p)).to_complex64().re / 2.0;
    axpy(p, real(-half), v);
}
