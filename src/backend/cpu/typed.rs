//! Converts matrices whose element type is a run-time `DType` to faer's statically typed ones.

use faer::Conj;
use faer::traits::ComplexField;
use num_complex::Complex;

use crate::backend::{MatMut, MatRef};
use crate::types::element::{Element, Number};

/// Calls a function that is generic in a [`Native`] type with the one that `dtype` names.
macro_rules! for_number {
    ($dtype:expr, $module:ident::$function:ident($($argument:expr),*)) => {{
        use $crate::types::element::{Format, DType};
        match $dtype {
            DType::Real(Format::F32) => $module::$function::<f32>($($argument),*),
            DType::Real(Format::F64) => $module::$function::<f64>($($argument),*),
            DType::Complex(Format::F32) => $module::$function::<num_complex::Complex32>($($argument),*),
            DType::Complex(Format::F64) => $module::$function::<num_complex::Complex64>($($argument),*),
            dtype => unreachable!("{dtype:?} is not a Number"),
        }
    }};
}
pub(super) use for_number;

/// Arithmetic in one of the four precisions.
pub(super) trait Native: Number + ComplexField {
    fn conj_if(self, conjugate: bool) -> Self;

    /// Scales each part by the real part of `factor`, so that a NaN in one stays out of the other.
    fn scaled(self, factor: Self) -> Self;

    /// The square of each part.
    fn squared_parts(self) -> Self;

    /// `self / divisor`, which overflows or underflows only if the exact quotient does.
    fn over(self, divisor: Self) -> Self;
}

macro_rules! natives {
    ($($real:ty),+) => {$(
        impl Native for $real {
            #[inline]
            fn conj_if(self, _: bool) -> Self {
                self
            }

            #[inline]
            fn scaled(self, factor: Self) -> Self {
                self * factor
            }

            #[inline]
            fn squared_parts(self) -> Self {
                self * self
            }

            #[inline]
            fn over(self, divisor: Self) -> Self {
                self / divisor
            }
        }

        impl Native for Complex<$real> {
            #[inline]
            fn conj_if(self, conjugate: bool) -> Self {
                Self::new(self.re, if conjugate { -self.im } else { self.im })
            }

            #[inline]
            fn scaled(self, factor: Self) -> Self {
                self * factor.re
            }

            #[inline]
            fn squared_parts(self) -> Self {
                Self::new(self.re * self.re, self.im * self.im)
            }

            #[inline]
            fn over(self, divisor: Self) -> Self {
                // The divisor's parts are brought below a half, so that no term of the numerator is above the quotient.
                let peak = divisor.re.abs().max(divisor.im.abs()).clamp(<$real>::MIN_POSITIVE, <$real>::MAX);
                let scale = <$real>::from_bits(peak.to_bits() & <$real>::INFINITY.to_bits()).recip() / 4.0;
                (self * scale) / (divisor * scale)
            }
        }
    )+};
}
natives!(f32, f64);

#[inline(always)]
pub(super) fn real<T: Native>(value: f64) -> T {
    T::from_complex64(value.into())
}

/// `|Re x| + |Im x|`, by which LAPACK compares entries.
#[inline(always)]
pub(super) fn size<T: Native>(x: T) -> f64 {
    let Complex { re, im } = x.to_complex64();
    if T::DTYPE.is_complex() { re.abs() + im.abs() } else { re.abs() }
}

/// The entries of a column of a column-major matrix.
#[inline]
pub(super) fn as_slice<T>(column: faer::ColMut<'_, T>) -> &mut [T] {
    column.try_as_col_major_mut().expect("the matrix is column-major").as_slice_mut()
}

impl<'a> MatRef<'a> {
    /// The stored values, before any conjugation.
    pub(super) fn stored<T: Element>(self) -> faer::MatRef<'a, T> {
        assert!(self.dtype() == T::DTYPE && self.batch_size() == 1 && self.backend().is_host_memory());
        let (row_stride, col_stride) = self.strides();
        // SAFETY: these are host values of type `T`, shared for 'a.
        unsafe {
            faer::MatRef::from_raw_parts(
                self.start().cast(),
                self.rows(),
                self.cols(),
                row_stride,
                col_stride,
            )
        }
    }

    pub(super) fn conjugation(self) -> Conj {
        if self.is_conjugated() { Conj::Yes } else { Conj::No }
    }
}

impl<'a> MatMut<'a> {
    /// The stored values, before any conjugation.
    pub(super) fn stored<T: Element>(self) -> faer::MatMut<'a, T> {
        assert!(self.dtype() == T::DTYPE && self.batch_size() == 1 && self.backend().is_host_memory());
        let (row_stride, col_stride) = self.strides();
        // SAFETY: these are distinct host values of type `T`, and the only borrow of them for 'a
        // is consumed here.
        unsafe {
            faer::MatMut::from_raw_parts_mut(
                self.start().cast(),
                self.rows(),
                self.cols(),
                row_stride,
                col_stride,
            )
        }
    }
}
