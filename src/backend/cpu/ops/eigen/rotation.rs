//! The plane rotation of Jacobi's methods.

use std::iter::zip;

use num_complex::Complex64;

use crate::backend::cpu::typed::{Native, real};

/// A Jacobi method gets this many sweeps to make small values accurate relative to themselves, and then as many again to make
/// them accurate relative to the norm. Fewer than ten are usual.
pub(super) const PATIENCE: usize = 20;

/// The rotation by the smaller angle that makes `[a b; b̄ c]` diagonal.
#[derive(Clone, Copy, Default)]
pub(super) struct Rotation<T> {
    pub tangent: f64,
    /// 1 − cos θ. The cosine of a small angle rounds to one, so that each such rotation would lengthen its columns.
    versine: T,
    sine: T,
}

impl<T: Native> Rotation<T> {
    /// Makes the rotation from `gap = c − a`, `b` and `size = |b|`, which is not zero. The three may be in any common unit.
    #[inline(always)]
    pub fn new(gap: f64, b: Complex64, size: f64) -> Self {
        // The square of the gap could overflow where it is far the larger, and there the root is the gap itself.
        let cotangent = gap / (2.0 * size);
        let is_slight = gap.abs() * 1e-9 > size;
        let root = cotangent + (cotangent * cotangent + 1.0).sqrt().copysign(cotangent);
        let (above, below) = std::hint::select_unpredictable(is_slight, (size, gap), (1.0, root));
        let tangent = above / below;
        let cosine = (1.0 + tangent * tangent).sqrt().recip();
        let sine = cosine * tangent;
        Self {
            tangent,
            versine: real(sine * sine / (1.0 + cosine)),
            sine: T::from_complex64(b / size * sine),
        }
    }

    /// Rotates two columns.
    #[inline(always)]
    pub fn apply(self, xs: &mut [T], ys: &mut [T]) {
        let Self { versine, sine, .. } = self;
        zip(xs, ys).for_each(|(x, y)| {
            (*x, *y) =
                (*x - (x.scaled(versine) + sine.conj_if(true) * *y), *y + (sine * *x - y.scaled(versine)));
        });
    }
}
