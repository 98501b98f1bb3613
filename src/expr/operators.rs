//! What may stand beside an expression, and the operators between them.

use std::ops;

use half::{bf16, f16};
use ndarray::{ArrayBase, ArrayRef, ArrayView, Data, DimMax, Dimension, Ix0};
use num_complex::Complex;

use super::{Erased, Expr};
use crate::array::{IntoView, Read};
use crate::backend::Access;
use crate::backend::fused::{Binary, Unary};
use crate::types::element::ScalarFor;
use crate::{DeviceArrayBase, DeviceView, Element, Numeric, OnDevice, OnHost, Ordered};

/// The dimension that two others broadcast to.
pub type Broadcast<D, E> = <D as DimMax<E>>::Output;

/// What an operator takes beside an expression of `A`: a scalar, another [`Expr`] or a reference to one, a view of an array of
/// either kind, or a reference to one. Sealed.
///
/// The scalar is an `A`, or a real number: the type of a complex `A`'s parts, or `f32` for a type of 16 bits.
///
/// ```
/// # use {ndarray::array, ndarray_accel::{Complex, Result, prelude::*}};
/// assert_eq!((array![Complex::new(2.0_f64, 4.0)].lazy() * 0.5).eval()?, array![Complex::new(1.0, 2.0)]);
/// fn normalized<A: Number>(x: &mut ndarray::Array1<A>) -> Result<()> {
///     let length = x.lazy().norm_l2()?;
///     x.update(|x| x / length)
/// }
/// # Ok::<(), ndarray_accel::Error>(())
/// ```
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot join an expression of `{A}`",
    label = "not a scalar, an expression or a reference to an array of `{A}`",
    note = "pass an array by reference. Types never promote, so `cast` one side"
)]
pub trait Term<'a, A> {
    /// `Ix0` for a scalar.
    type Dim: Dimension;
    #[doc(hidden)]
    type Elem;

    #[doc(hidden)]
    fn into_erased(self) -> Erased<'a>;
}

/// A [`Term`] whose elements are exactly `A`, so that `A` can be inferred from it. Sealed.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot join an expression of `{A}`",
    label = "not a scalar, an expression or a reference to an array of `{A}`",
    note = "pass an array by reference. Types never promote, so `cast` one side"
)]
pub trait IntoExpr<'a, A>: Term<'a, A> {}

#[diagnostic::do_not_recommend]
impl<'a, A, T: Term<'a, A, Elem = A>> IntoExpr<'a, A> for T {}

/// What a comparison or a real function takes: an [`IntoExpr`], or an `f32` beside `f16` or `bf16`. Sealed.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot join an expression of `{A}`",
    label = "not a scalar, an expression or a reference to an array of `{A}`",
    note = "pass an array by reference. Types never promote, so `cast` one side"
)]
pub trait RealTerm<'a, A>: Term<'a, A> {}

#[diagnostic::do_not_recommend]
impl<'a, A, T: IntoExpr<'a, A>> RealTerm<'a, A> for T {}
impl RealTerm<'_, f16> for f32 {}
impl RealTerm<'_, bf16> for f32 {}

#[diagnostic::do_not_recommend]
impl<'a, A: Element, S: Element + ScalarFor<A>> Term<'a, A> for S {
    type Dim = Ix0;
    type Elem = S;

    fn into_erased(self) -> Erased<'a> {
        Erased::scalar(if S::DTYPE.is_complex() { A::DTYPE } else { A::DTYPE.part() }, self.widened_bits())
    }
}

impl<'a, 'b: 'a, K, A: Element, D: Dimension> Term<'a, A> for Expr<'b, K, A, D> {
    type Dim = D;
    type Elem = A;

    fn into_erased(self) -> Erased<'a> {
        self.erased
    }
}

impl<'a, 'b: 'a, K, A: Element, D: Dimension> Term<'a, A> for &Expr<'b, K, A, D> {
    type Dim = D;
    type Elem = A;

    fn into_erased(self) -> Erased<'a> {
        self.erased.clone()
    }
}

macro_rules! view_argument {
    ($($view:ident),+) => {$(
        impl<'a, 'b: 'a, A: Element, D: Dimension> Term<'a, A> for $view<'b, A, D> {
            type Dim = D;
            type Elem = A;

            fn into_erased(self) -> Erased<'a> {
                Erased::array(IntoView::into_view(self))
            }
        }
    )+};
}
view_argument!(ArrayView, DeviceView);

macro_rules! array_argument {
    ([$($parameters:tt)*] $array:ty) => {
        impl<'a, 'b: 'a, A: Element, E: Dimension, $($parameters)*> Term<'a, A> for &'b $array {
            type Dim = E;
            type Elem = A;

            fn into_erased(self) -> Erased<'a> {
                Erased::array(self.erased())
            }
        }
    };
}
array_argument!([S: Data<Elem = A>] ArrayBase<S, E, A>);
array_argument!([] ArrayRef<A, E>);
array_argument!([S: Access] DeviceArrayBase<S, A, E>);

/// Repeats an implementation for an expression and for a reference to one, which it calls `$this`.
macro_rules! by_value_and_reference {
    ($then:ident! $A:ty, $($arguments:tt)*) => {
        $then!(Expr<'a, K, $A, D>, $A, $($arguments)*);
        $then!(&Expr<'a, K, $A, D>, $A, $($arguments)*);
    };
}

/// One operator with `$this` on either side, and an array or a view on the other.
macro_rules! beside_arrays {
    ($this:ty, $A:ty, [$($element:tt)*] $operator:ident $method:ident $op:ident) => {
        impl<'a, K, D: Dimension + DimMax<R::Dim>, R: Term<'a, $A>, $($element)*> ops::$operator<R> for $this {
            type Output = Expr<'a, K, $A, Broadcast<D, R::Dim>>;

            fn $method(self, right: R) -> Self::Output {
                Expr::new(self.erased.binary(stringify!($method), Binary::$op, &right.into_erased()))
            }
        }
        beside_arrays!(@ &'a ArrayBase<S, E, $A>, OnHost, $this, $A, [S: Data<Elem = $A>, $($element)*] $operator $method $op);
        beside_arrays!(@ &'a ArrayRef<$A, E>, OnHost, $this, $A, [$($element)*] $operator $method $op);
        beside_arrays!(@ ArrayView<'a, $A, E>, OnHost, $this, $A, [$($element)*] $operator $method $op);
        beside_arrays!(@ &'a DeviceArrayBase<S, $A, E>, OnDevice, $this, $A, [S: Access, $($element)*] $operator $method $op);
        beside_arrays!(@ DeviceView<'a, $A, E>, OnDevice, $this, $A, [$($element)*] $operator $method $op);
    };
    (@ $array:ty, $kind:ty, $this:ty, $A:ty, [$($parameters:tt)*] $operator:ident $method:ident $op:ident) => {
        impl<'a, K, D: Dimension, E: Dimension + DimMax<D>, $($parameters)*> ops::$operator<$this> for $array {
            type Output = Expr<'a, $kind, $A, Broadcast<E, D>>;

            fn $method(self, right: $this) -> Self::Output {
                Expr::new(Term::<$A>::into_erased(self).binary(stringify!($method), Binary::$op, &right.erased))
            }
        }
    };
}

macro_rules! after_scalar {
    ($this:ty, $A:ty, $scalar:ty, [$($element:tt)*] $operator:ident $method:ident $op:ident) => {
        impl<'a, K, D, $($element)*> ops::$operator<$this> for $scalar
        where
            Self: ScalarFor<$A>,
        {
            type Output = Expr<'a, K, $A, D>;

            fn $method(self, right: $this) -> Self::Output {
                Expr::new(right.erased.binary_from(
                    stringify!($method),
                    Binary::$op,
                    &Term::<$A>::into_erased(self),
                ))
            }
        }
    };
}

macro_rules! arithmetic {
    ($bound:ident $operator:ident $method:ident $(, $complex:ty)*) => {
        by_value_and_reference!(beside_arrays! A, [A: $bound] $operator $method $operator);
        arithmetic!(@ $bound $operator $method: u8, u16, u32, u64, usize, i8, i16, i32, i64, isize, f16, bf16, f32, f64 $(, $complex)*);
    };
    (@ $bound:ident $operator:ident $method:ident: $($scalar:ty),+) => {
        $(by_value_and_reference!(after_scalar! A, $scalar, [A: $bound] $operator $method $operator);)+
    };
}
arithmetic!(Numeric Add add, Complex<f16>, Complex<bf16>, Complex<f32>, Complex<f64>);
arithmetic!(Numeric Sub sub, Complex<f16>, Complex<bf16>, Complex<f32>, Complex<f64>);
arithmetic!(Numeric Mul mul, Complex<f16>, Complex<bf16>, Complex<f32>, Complex<f64>);
arithmetic!(Numeric Div div, Complex<f16>, Complex<bf16>, Complex<f32>, Complex<f64>);
arithmetic!(Ordered Rem rem);

macro_rules! logic {
    ($($operator:ident $method:ident $op:ident),+) => {$(
        by_value_and_reference!(beside_arrays! bool, [] $operator $method $op);
        by_value_and_reference!(after_scalar! bool, bool, [] $operator $method $op);
    )+};
}
logic!(BitAnd bitand Min, BitOr bitor Max, BitXor bitxor Ne);

macro_rules! prefix {
    ($this:ty, $A:ty, [$($parameters:tt)*] $operator:ident $method:ident |$erased:ident| $result:expr) => {
        impl<'a, K, D, $($parameters)*> ops::$operator for $this {
            type Output = Expr<'a, K, $A, D>;

            fn $method(self) -> Self::Output {
                let $erased = &self.erased;
                Expr::new($result)
            }
        }
    };
}
by_value_and_reference!(prefix! A, [A: Numeric] Neg neg |x| x.unary("neg", Unary::Neg));
by_value_and_reference!(prefix! bool, [] Not not |x| x.map("not", &|x| x.re.eq(0.0).into()));
