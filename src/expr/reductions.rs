//! The methods that reduce an expression, whole or along an axis.

use ndarray::{Axis, Dimension, Ix1};

use super::{Axes, Expr, IntoExpr};
use crate::backend::ViewMut;
use crate::formula::Reduction;
use crate::{Element, FloatElement, Kind, Numeric, Ordered, Precision, Result};

/// Defines each reduction of everything, to a value on the host, and its twin along an axis.
macro_rules! reductions {
    ($($(#[$doc:meta])+ $whole:ident $along:ident($($argument:ident)?) = $reduction:ident -> $element:ty;)+) => {$(
        $(#[$doc])+
        pub fn $whole(&self $(, $argument: f64)?) -> Result<$element> {
            self.reduce(stringify!($whole), Reduction::$reduction $({ $argument })?)
        }

        #[doc = concat!("The [`", stringify!($whole), "`](Self::", stringify!($whole), ") along one axis, or [several](Axes) at once.")]
        pub fn $along<X: Axes>(&self, axes: X $(, $argument: f64)?) -> Result<K::Owned<$element, X::Rest<D>>> {
            self.erased.reduce_axis(stringify!($along), Reduction::$reduction $({ $argument })?, axes.as_axes())
        }
    )+};
}

impl<K: Kind, A: Element, D: Dimension> Expr<'_, K, A, D> {
    fn reduce<B: Element>(&self, operation: &'static str, reduction: Reduction) -> Result<B> {
        let mut result = [B::default()];
        self.erased.reduce_all(operation, reduction, ViewMut::of_slice(&mut result, &[]))?;
        Ok(result[0])
    }

    fn place_of(&self, operation: &'static str, reduction: Reduction) -> Result<D::Pattern> {
        let (mut place, shape) = (self.reduce::<usize>(operation, reduction)?, self.shape()?);
        let mut index = D::zeros(shape.len());
        for (axis, len) in shape.iter().enumerate().rev() {
            (index[axis], place) = (place % len, place / len);
        }
        Ok(index.into_pattern())
    }
}

/// # Sums and products
///
/// A reduction runs in the same pass as its formula. Reducing all elements gives a value on the host, and reducing along an axis
/// gives an array of the expression's kind. Results have the same bits in every run, and NaN propagates.
///
/// ```
/// # use {ndarray::{Axis, array}, ndarray_accel::prelude::*};
/// let a = array![[1, 2], [3, 4]];
/// assert_eq!((a.lazy() * &a).sum()?, 30);
/// assert_eq!(a.lazy().sum_axis(Axis(0))?, array![4, 6]);
/// assert_eq!(a.lazy().cumsum(Axis(1))?, array![[1, 3], [3, 7]]);
/// # Ok::<(), ndarray_accel::Error>(())
/// ```
impl<'a, K: Kind, A: Numeric, D: Dimension> Expr<'a, K, A, D> {
    reductions! {
        /// The sum. Floats are summed pairwise in f64, so the error does not grow with their number. Integers wrap.
        sum sum_axis() = Sum -> A;
        /// The product. For floats it overflows or underflows only if the result does.
        product product_axis() = Product -> A;
    }

    /// The running sums along `axis`. They are compensated, so each is accurate to about one rounding.
    pub fn cumsum(&self, axis: Axis) -> Result<K::Owned<A, D>> {
        self.erased.cumsum(axis.0)
    }
}

impl<'a, K: Kind, A: Numeric> Expr<'a, K, A, Ix1> {
    /// `Σ xᵢ yᵢ`. As in ndarray, neither is conjugated. See also [`vecdot`](crate::ExprExt::vecdot).
    ///
    /// # Errors
    /// [`Shape`](crate::Error::Shape) if the lengths differ.
    pub fn dot(&self, other: impl IntoExpr<'a, A, Dim = Ix1>) -> Result<A> {
        Self::new(self.erased.products("dot", &other.into_erased())).reduce("dot", Reduction::Sum)
    }
}

/// # Statistics and norms
///
/// The mean and variance of no elements are [`Shape`](crate::Error::Shape) errors. A `ddof` outside `0 ≤ ddof < n` is an
/// [`InvalidArgument`](crate::Error::InvalidArgument).
///
/// ```
/// # use {ndarray::{Axis, array}, ndarray_accel::prelude::*};
/// let x = array![[1.0, 1e15], [3.0, 1e15 + 4.0]];
/// let (mean, deviation) = (x.lazy().mean_axis(Axis(0))?, x.lazy().std_axis(Axis(0), 0.0)?);
/// assert_eq!(((x.lazy() - &mean) / &deviation).eval()?, array![[-1.0, -1.0], [1.0, 1.0]]);
/// # Ok::<(), ndarray_accel::Error>(())
/// ```
impl<K: Kind, A: FloatElement, D: Dimension> Expr<'_, K, A, D> {
    reductions! {
        /// The mean. It is accurate even where the sum would overflow.
        mean mean_axis() = Mean -> A;
        /// `Σ |x − mean|² / (n − ddof)`. An offset that the elements share costs no digits.
        var var_axis(ddof) = Variance -> A::Real;
        /// The square root of [`var`](Self::var). It is accurate even where the variance would overflow or underflow.
        std std_axis(ddof) = StandardDeviation -> A::Real;
        /// `√(Σ |x|²)`. It overflows or underflows only if the result does.
        norm_l2 norm_l2_axis() = Norm -> A::Real;
    }
}

impl<K: Kind, A: Precision, D: Dimension> Expr<'_, K, A, D> {
    reductions! {
        /// `ln Σ eˣ`, with no overflow or underflow on the way.
        #[doc(alias = "logsumexp")]
        ln_sum_exp ln_sum_exp_axis() = LnSumExp -> A;
    }
}

/// # Extremes
///
/// NaN is more extreme than any number. On a tie, the index is that of the first in row-major order. The minimum or maximum of no
/// elements is a [`Shape`](crate::Error::Shape) error.
///
/// ```
/// # use {ndarray::{Axis, array}, ndarray_accel::prelude::*};
/// let a = array![[1, 9, 9], [7, 3, 0]];
/// assert_eq!((a.lazy().max()?, a.lazy().argmax()?), (9, (0, 1)));
/// assert_eq!(a.lazy().argmin_axis(Axis(1))?, array![0, 2]);
/// # Ok::<(), ndarray_accel::Error>(())
/// ```
impl<K: Kind, A: Ordered, D: Dimension> Expr<'_, K, A, D> {
    reductions! {
        /// The least element.
        min min_axis() = Min -> A;
        /// The greatest element.
        max max_axis() = Max -> A;
    }

    /// The index of the least element.
    pub fn argmin(&self) -> Result<D::Pattern> {
        self.place_of("argmin", Reduction::ArgMin)
    }

    /// The index of the greatest element.
    pub fn argmax(&self) -> Result<D::Pattern> {
        self.place_of("argmax", Reduction::ArgMax)
    }

    /// The index of the least element in each line along `axis`.
    pub fn argmin_axis(&self, axis: Axis) -> Result<K::Owned<usize, D::Smaller>> {
        self.erased.reduce_axis("argmin_axis", Reduction::ArgMin, &[axis])
    }

    /// The index of the greatest element in each line along `axis`.
    pub fn argmax_axis(&self, axis: Axis) -> Result<K::Owned<usize, D::Smaller>> {
        self.erased.reduce_axis("argmax_axis", Reduction::ArgMax, &[axis])
    }
}

/// # Masks
///
/// ```
/// # use {ndarray::array, ndarray_accel::prelude::*};
/// let x = array![1.0, f64::NAN];
/// assert!(x.lazy().is_nan().any()? && !x.lazy().is_finite().all()?);
/// assert_eq!(x.lazy().is_nan().count()?, 1);
/// # Ok::<(), ndarray_accel::Error>(())
/// ```
impl<K: Kind, D: Dimension> Expr<'_, K, bool, D> {
    reductions! {
        /// Whether some element is true.
        any any_axis() = Any -> bool;
        /// Whether no element is false.
        all all_axis() = All -> bool;
    }

    /// The number of elements that are true.
    #[doc(alias = "count_nonzero")]
    pub fn count(&self) -> Result<usize> {
        self.reduce("count", Reduction::Count)
    }

    /// The [`count`](Self::count) along one axis, or [several](Axes) at once.
    pub fn count_axis<X: Axes>(&self, axes: X) -> Result<K::Owned<usize, X::Rest<D>>> {
        self.erased.reduce_axis("count_axis", Reduction::Count, axes.as_axes())
    }
}
