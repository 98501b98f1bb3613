//! ndarray's arithmetic on a device array, as compile errors that say what to write instead.
//!
//! ```compile_fail,E0277
//! # use ndarray_accel::prelude::*;
//! let a = DeviceArray::<f64, _>::zeros(3, &Device::cpu()).unwrap();
//! a.sum();
//! ```
//!
//! ```compile_fail,E0277
//! # use ndarray_accel::prelude::*;
//! let a = DeviceArray::<f64, _>::zeros(3, &Device::cpu()).unwrap();
//! let _ = &a + &a;
//! ```

use std::ops;

use super::device_array::DeviceArrayBase;

/// No type has this trait, so a call with it as a bound shows its message.
#[diagnostic::on_unimplemented(
    message = "arithmetic on a device array starts with `.lazy()`",
    label = "a device array has no arithmetic of its own",
    note = "write `a.lazy().sum()?`, `(a.lazy() + &b).eval()?`, or in place `a.update(|a| a + &b)?`"
)]
pub trait NeedsLazy {}

macro_rules! methods {
    ($($method:ident($($argument:ident),*)),+) => {
        impl<S, A, D> DeviceArrayBase<S, A, D> {$(
            #[doc(hidden)]
            pub fn $method<$($argument),*>(&self, $(_: $argument),*) -> Self
            where
                Self: NeedsLazy,
            {
                unreachable!("no type has the bound")
            }
        )+}
    };
}
methods!(sum(), product(), mean(), var(X), std(X), sum_axis(X), mean_axis(X), var_axis(X, Y), std_axis(X, Y));
methods!(abs(), sqrt(), exp(), ln(), sin(), cos(), pow2(), powi(X), powf(X), mapv(X));

macro_rules! operators {
    ($($operator:ident $method:ident, $assigning:ident $assign:ident);+) => {$(
        operators!(@ $operator $method, DeviceArrayBase<S, A, D>, &DeviceArrayBase<S, A, D>);

        #[doc(hidden)]
        impl<S, A, D, R: NeedsLazy> ops::$assigning<R> for DeviceArrayBase<S, A, D> {
            fn $assign(&mut self, _: R) {}
        }
    )+};
    (@ $operator:ident $method:ident, $($array:ty),+) => {$(
        #[doc(hidden)]
        impl<S, A, D, R: NeedsLazy> ops::$operator<R> for $array {
            type Output = Self;

            fn $method(self, _: R) -> Self {
                self
            }
        }
    )+};
}
operators!(Add add, AddAssign add_assign; Sub sub, SubAssign sub_assign; Mul mul, MulAssign mul_assign; Div div, DivAssign div_assign);
