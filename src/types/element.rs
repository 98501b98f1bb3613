//! The element types, and the tag that stands for one below the public methods.

use std::fmt::Debug;
use std::iter::Sum;
use std::ops::Neg;

use half::{bf16, f16};
use ndarray::ScalarOperand;
use num_complex::{Complex, Complex64};
use num_traits::{Float, FromPrimitive, NumAssign};

/// A binary floating-point format.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Format {
    F16,
    Bf16,
    F32,
    F64,
}

impl Format {
    pub(crate) const fn size(self) -> usize {
        match self {
            Self::F16 | Self::Bf16 => 2,
            Self::F32 => 4,
            Self::F64 => 8,
        }
    }
}

/// An element type as a value, so that only the thin public methods are generic.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum DType {
    Bool,
    /// An integer of this many bytes.
    Signed(u8),
    Unsigned(u8),
    Real(Format),
    Complex(Format),
}

impl DType {
    pub(crate) const fn size(self) -> usize {
        match self {
            Self::Bool => 1,
            Self::Signed(bytes) | Self::Unsigned(bytes) => bytes as usize,
            Self::Real(format) => format.size(),
            Self::Complex(format) => 2 * format.size(),
        }
    }

    pub(crate) const fn is_complex(self) -> bool {
        matches!(self, Self::Complex(_))
    }

    /// Two for a complex type, and otherwise one.
    pub(crate) const fn parts(self) -> usize {
        if self.is_complex() { 2 } else { 1 }
    }

    /// The type of each of those.
    pub(crate) const fn part(self) -> Self {
        if let Self::Complex(format) = self { Self::Real(format) } else { self }
    }

    /// The complex type with this one's parts.
    pub(crate) const fn complex(self) -> Self {
        if let Self::Real(format) = self { Self::Complex(format) } else { self }
    }

    /// The [`Number`] of f32 parts that is real or complex as this one is.
    pub(crate) const fn single(self) -> Self {
        if self.is_complex() { Self::Complex(Format::F32) } else { Self::Real(Format::F32) }
    }

    /// The [`Number`] of f64 parts that is real or complex as this one is.
    pub(crate) const fn widened(self) -> Self {
        if self.is_complex() { Self::Complex(Format::F64) } else { Self::Real(Format::F64) }
    }

    /// The gap above one, in a [`Number`].
    pub(crate) fn epsilon(self) -> f64 {
        if self.format() == Some(Format::F32) { f32::EPSILON.into() } else { f64::EPSILON }
    }

    /// The least normal number, in a [`Number`].
    pub(crate) fn least_normal(self) -> f64 {
        if self.format() == Some(Format::F32) { f32::MIN_POSITIVE.into() } else { f64::MIN_POSITIVE }
    }

    /// The format of a floating-point element's parts.
    pub(crate) const fn format(self) -> Option<Format> {
        match self {
            Self::Real(format) | Self::Complex(format) => Some(format),
            Self::Bool | Self::Signed(_) | Self::Unsigned(_) => None,
        }
    }
}

pub trait HasDType {
    #[doc(hidden)]
    const DTYPE: DType;

    /// The bits of each part, in the type that it is computed in: f32 for a 16-bit float, and 64 bits for an integer.
    #[doc(hidden)]
    fn widened_bits(self) -> [u64; 2];
}

pub trait HasFormat {
    #[doc(hidden)]
    const FORMAT: Format;
}

/// A plain element: `bool`, any integer, [`f16`](struct@f16), [`bf16`], `f32`, `f64`, or a
/// [`Complex`] of one of the last four. Sealed.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not an element that ndarray-accel takes",
    label = "not a plain element",
    note = "use `bool`, an integer, a float or a `Complex` float; a type parameter needs the bound `Element`"
)]
pub trait Element: HasDType + Copy + Debug + Default + PartialEq + Send + Sync + 'static {}

/// An element that [expressions](crate::Expr) do arithmetic on: an integer of up to 64 bits, or a
/// [`FloatElement`]. Sealed.
#[diagnostic::on_unimplemented(
    message = "expressions do no arithmetic on `{Self}`",
    label = "not a numeric element",
    note = "`cast` it first; a type parameter needs the bound `Number`"
)]
pub trait Numeric: Element {
    /// The type of `|x|`: that of a complex element's parts, and otherwise the element's own.
    type Magnitude: Ordered;
}

/// A [`Numeric`] element that is not complex. Sealed.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a real number, so it has no order",
    label = "not an integer or a real float",
    note = "take `abs()` or `re()` first; a type parameter needs the bound `Ordered`"
)]
pub trait Ordered: Numeric {
    /// The type of a quantile, which may lie between two elements: `f64` for an integer, and a float's own.
    type Quantile: Precision;
}

/// A real or complex floating-point element, which converts between precisions. Sealed.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a floating-point element",
    label = "not a real or complex float",
    note = "types never promote, so `cast` it first; a type parameter needs the bound `Number`"
)]
pub trait FloatElement: Numeric<Magnitude = <Self as FloatElement>::Real> {
    /// `P` for a real element, `Complex<P>` for a complex one.
    type With<P: Precision>: FloatElement;
    /// The type of the element's parts.
    type Real: Precision;
}

/// A real floating-point type: [`f16`](struct@f16), [`bf16`], `f32` or `f64`. Sealed.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a real floating-point type",
    label = "not f16, bf16, f32 or f64",
    note = "a type parameter needs the bound `Precision`"
)]
pub trait Precision: FloatElement<Real = Self> + Ordered<Quantile = Self> + HasFormat {}

/// An element of the linear algebra: `f32`, `f64`, `Complex<f32>` or `Complex<f64>`. Sealed.
///
/// It implies num-traits' arithmetic, so [generic code](crate::Operand#generic-code) needs no other bound.
///
/// ```
/// fn halved<A: ndarray_accel::Number>(x: A) -> A {
///     x / (A::one() + A::from_f64(1.0).unwrap())
/// }
/// assert_eq!(halved(ndarray_accel::Complex::new(2.0_f32, 4.0)).im, 2.0);
/// ```
#[diagnostic::on_unimplemented(
    message = "there is no linear algebra on `{Self}`",
    label = "not f32, f64 or a `Complex` of them",
    note = "convert with `lazy().cast::<f64>().eval()`; a type parameter needs the bound `Number`"
)]
pub trait Number:
    FloatElement<Real: Widen + Float + NumAssign + FromPrimitive + ScalarFor<Self>>
    + Multiplicand<Product = Self>
    + Widen
    + NumAssign
    + FromPrimitive
    + Neg<Output = Self>
    + Sum
    + ScalarOperand
{
}

/// An element of [`matmul`](crate::MatrixExt::matmul): a [`Number`], `f16` or `bf16`. Sealed.
pub trait Multiplicand: FloatElement {
    /// The type in which products are summed and returned: `f32` for `f16` and `bf16`.
    type Product: Element;
}

impl Multiplicand for f16 {
    type Product = f32;
}

impl Multiplicand for bf16 {
    type Product = f32;
}

/// A scalar that may stand in a formula of `A`: `A` itself, or the real type in which its parts are computed.
///
/// Only one float type is allowed for each `A`, so that a literal's type can be inferred.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot join an expression of `{A}`",
    label = "not a scalar of that precision",
    note = "types never promote, so `cast` the expression or convert the scalar"
)]
pub trait ScalarFor<A>: Element {}

impl<A: Element> ScalarFor<A> for A {}
impl<R: Precision> ScalarFor<Complex<R>> for R {}
impl ScalarFor<f16> for f32 {}
impl ScalarFor<bf16> for f32 {}
impl ScalarFor<Complex<f16>> for f32 {}
impl ScalarFor<Complex<bf16>> for f32 {}

pub trait Widen {
    /// The same value, exactly, in the type that holds all four.
    #[doc(hidden)]
    fn to_complex64(self) -> Complex64;

    /// Rounds. A real type drops the imaginary part.
    #[doc(hidden)]
    fn from_complex64(value: Complex64) -> Self;
}

impl HasDType for bool {
    const DTYPE: DType = DType::Bool;

    fn widened_bits(self) -> [u64; 2] {
        [self.into(), 0]
    }
}
impl Element for bool {}

macro_rules! integers {
    ($($integer:ty),+) => {$(
        impl HasDType for $integer {
            const DTYPE: DType = match Self::MIN {
                0 => DType::Unsigned(size_of::<Self>() as u8),
                _ => DType::Signed(size_of::<Self>() as u8),
            };

            fn widened_bits(self) -> [u64; 2] {
                [self as u64, 0]
            }
        }
        impl Element for $integer {}
    )+};
}
integers!(u8, u16, u32, u64, u128, usize, i8, i16, i32, i64, i128, isize);

macro_rules! ordered {
    ($quantile:ty: $($real:ty),+) => {$(
        impl Numeric for $real {
            type Magnitude = Self;
        }
        impl Ordered for $real {
            type Quantile = $quantile;
        }
    )+};
}
ordered!(f64: u8, u16, u32, u64, usize, i8, i16, i32, i64, isize);
ordered!(Self: f16, bf16, f32, f64);

macro_rules! precisions {
    ($($real:ty => $format:ident in $wide:ty),+) => {$(
        impl HasFormat for $real {
            const FORMAT: Format = Format::$format;
        }
        impl HasDType for $real {
            const DTYPE: DType = DType::Real(Format::$format);

            fn widened_bits(self) -> [u64; 2] {
                [<$wide>::from(self).to_bits().into(), 0]
            }
        }
        impl Element for $real {}
        impl FloatElement for $real {
            type With<P: Precision> = P;
            type Real = Self;
        }
        impl Precision for $real {}
    )+};
}
precisions!(f16 => F16 in f32, bf16 => Bf16 in f32, f32 => F32 in f32, f64 => F64 in f64);

impl<R: Precision> HasDType for Complex<R> {
    const DTYPE: DType = DType::Complex(R::FORMAT);

    fn widened_bits(self) -> [u64; 2] {
        [self.re, self.im].map(|part| part.widened_bits()[0])
    }
}
impl<R: Precision> Element for Complex<R> {}
impl<R: Precision> Numeric for Complex<R> {
    type Magnitude = R;
}
impl<R: Precision> FloatElement for Complex<R> {
    type With<P: Precision> = Complex<P>;
    type Real = R;
}

macro_rules! numbers {
    ($($real:ty),+) => {$(
        impl Widen for $real {
            #[inline]
            fn to_complex64(self) -> Complex64 {
                Complex64::new(self.into(), 0.0)
            }

            #[inline]
            fn from_complex64(value: Complex64) -> Self {
                value.re as Self
            }
        }
        impl Widen for Complex<$real> {
            #[inline]
            fn to_complex64(self) -> Complex64 {
                Complex64::new(self.re.into(), self.im.into())
            }

            #[inline]
            fn from_complex64(value: Complex64) -> Self {
                Self::new(value.re as $real, value.im as $real)
            }
        }
        impl Multiplicand for $real {
            type Product = Self;
        }
        impl Multiplicand for Complex<$real> {
            type Product = Self;
        }
        impl Number for $real {}
        impl Number for Complex<$real> {}
    )+};
}
numbers!(f32, f64);
