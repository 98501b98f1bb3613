//! The methods that sort an expression along an axis, select from it, or find where it is true.

use ndarray::{Axis, Dimension, Ix1, Ix2};

use super::{Erased, Expr};
use crate::array::{Build, build_uninit};
use crate::backend::fused::{Input, Shape, Type};
use crate::backend::{Buffer, Layout, Order, Strided, View};
use crate::dispatch::shapes::has_axis;
use crate::dispatch::sorting::{Lines, true_places, within_longest_line};
use crate::dispatch::{allocate_at, fused};
use crate::formula::{Formula, Reduction, Value};
use crate::types::element::HasDType;
use crate::types::error::{Result, require};
use crate::{Kind, Ordered};

/// # Sorting
///
/// Each line along the axis is taken on its own. NaN is greater than every number, −0 equals +0, and equal elements keep their order. So
/// every device gives the same places. The lines of a result are contiguous in memory, whichever axis they run along.
///
/// A missing axis is a [`Shape`](crate::Error::Shape) error, and one longer than 2³¹ − 1, or an expression of more than 2⁴⁴ elements, is [`TooLarge`](crate::Error::TooLarge).
///
/// ```
/// # use {ndarray::{Axis, array}, ndarray_accel::prelude::*};
/// let a = array![[3.0, -4.0, 1.0, 2.0]];
/// assert_eq!(a.lazy().sort_axis(Axis(1))?, array![[-4.0, 1.0, 2.0, 3.0]]);
/// assert_eq!(a.lazy().abs().argsort_axis(Axis(1))?, array![[2, 3, 0, 1]]);
/// assert_eq!(a.lazy().top_k_axis(Axis(1), 2)?, (array![[3.0, 2.0]], array![[0, 3]]));
/// assert_eq!(a.lazy().quantile_axis(Axis(1), 0.5)?, array![1.5]);
/// # Ok::<(), ndarray_accel::Error>(())
/// ```
impl<K: Kind, A: Ordered, D: Dimension> Expr<'_, K, A, D> {
    /// The elements in ascending order.
    pub fn sort_axis(&self, Axis(axis): Axis) -> Result<K::Owned<A, D>> {
        let lines = self.erased.lines("sort_axis", axis)?;
        // SAFETY: `sort` writes every element, and no expression can read a new array.
        unsafe {
            build_uninit(lines.operation, lines.location, lines.layout(lines.len()), |values| {
                lines.sort(Some(values), None, Order::ascending(A::DTYPE))
            })
        }
    }

    /// The places that the elements of [`sort_axis`](Self::sort_axis) come from. [`take_along_axis`](crate::ExprExt::take_along_axis) puts any
    /// array in that order.
    pub fn argsort_axis(&self, Axis(axis): Axis) -> Result<K::Owned<usize, D>> {
        let lines = self.erased.lines("argsort_axis", axis)?;
        // SAFETY: as in `sort_axis`.
        unsafe {
            build_uninit(lines.operation, lines.location, lines.layout(lines.len()), |places| {
                lines.sort(None, Some(places), Order::ascending(A::DTYPE))
            })
        }
    }

    /// The `k` greatest elements in descending order, and their places. For the least of floats, negate the expression.
    ///
    /// # Errors
    /// [`InvalidArgument`](crate::Error::InvalidArgument) if the axis is shorter than `k`.
    #[expect(clippy::type_complexity, reason = "an alias would hide the pair")]
    pub fn top_k_axis(&self, Axis(axis): Axis, k: usize) -> Result<(K::Owned<A, D>, K::Owned<usize, D>)> {
        let (lines, mut places) = (self.erased.lines("top_k_axis", axis)?, None);
        let Lines { operation, location, .. } = lines;
        require!(
            k <= lines.len(),
            InvalidArgument,
            operation,
            "k is {k}, but axis {axis} has {} elements",
            lines.len()
        );
        // SAFETY: as in `sort_axis`.
        let values = unsafe {
            build_uninit(operation, location, lines.layout(k), |mut values| {
                let order = Order::descending(A::DTYPE);
                places = Some(build_uninit(operation, location, lines.layout(k), |mut places| {
                    lines.sort(Some(values.view_mut()), Some(places.view_mut()), order)
                })?);
                Ok(())
            })
        }?;
        Ok((values, places.expect("both have been built")))
    }

    /// The value at position `q (n − 1)` of each sorted line, by linear interpolation between its two neighbours. That is NumPy's default,
    /// and `q` = ½ gives the median. A line that has a NaN gives NaN. Integers give `f64`.
    ///
    /// # Errors
    /// [`InvalidArgument`](crate::Error::InvalidArgument) unless 0 ≤ `q` ≤ 1, and [`Shape`](crate::Error::Shape) if the axis is empty.
    #[doc(alias = "median", alias = "percentile")]
    pub fn quantile_axis(&self, Axis(axis): Axis, q: f64) -> Result<K::Owned<A::Quantile, D::Smaller>> {
        let lines = self.erased.lines("quantile_axis", axis)?;
        let (operation, mut shape) = (lines.operation, Shape::from_slice(lines.formula.shape()));
        require!((0.0..=1.0).contains(&q), InvalidArgument, operation, "q is {q}, but must be from 0 to 1");
        require!(
            lines.len() > 0,
            Shape,
            operation,
            "the expression has shape {shape:?}, which leaves no element to take it of"
        );
        shape.remove(axis);
        // SAFETY: `quantile` writes every element, and no expression can read a new array.
        unsafe {
            build_uninit(operation, lines.location, Layout::row_major(&shape), |quantiles| {
                lines.quantile(quantiles, q)
            })
        }
    }
}

/// # Where a mask is true
///
/// The places come in row-major order. A mask of more than 2³¹ − 1 elements is [`TooLarge`](crate::Error::TooLarge).
///
/// ```
/// # use {ndarray::{Axis, array}, ndarray_accel::prelude::*};
/// let a = array![[1, -2], [-3, -4], [5, 6]];
/// assert_eq!(a.lazy().gt(0).argwhere()?, array![[0, 0], [2, 0], [2, 1]]);
/// let rows = a.column(0).lazy().gt(0).flatnonzero()?;
/// assert_eq!(a.index_select(Axis(0), &rows)?, array![[1, -2], [5, 6]]);
/// # Ok::<(), ndarray_accel::Error>(())
/// ```
impl<K: Kind, D: Dimension> Expr<'_, K, bool, D> {
    /// The places of the true elements, counted through the whole mask. For a vector they are its indices.
    #[doc(alias = "nonzero")]
    pub fn flatnonzero(&self) -> Result<K::Owned<usize, Ix1>> {
        let (operation, location) = ("flatnonzero", self.erased.location);
        // SAFETY: `write` writes every element, and no expression can read a new array.
        true_places(operation, location, self.erased.formula()?, |count, write| unsafe {
            build_uninit(operation, location, Layout::row_major(&[count]), write)
        })
    }

    /// The index of each true element, as a row.
    pub fn argwhere(&self) -> Result<K::Owned<usize, Ix2>> {
        self.erased.argwhere()
    }
}

impl<'a> Erased<'a> {
    fn lines(&self, operation: &'static str, axis: usize) -> Result<Lines<'_, 'a>> {
        let formula = self.formula()?;
        has_axis(operation, formula.shape(), axis)?;
        within_longest_line(operation, "an axis", formula.shape()[axis])?;
        Reduction::Sum.check(operation, formula.shape(), 1)?;
        Ok(Lines { operation, location: self.location, formula, axis })
    }

    /// The result of [`Expr::flatnonzero`], as a temporary.
    pub(crate) fn places_of_true(&self, operation: &'static str) -> Result<Strided<Buffer>> {
        true_places(operation, self.location, self.formula()?, |count, write| {
            let mut places =
                allocate_at(operation, self.location, usize::DTYPE, Layout::row_major(&[count]))?;
            write(places.view_mut()).map(|()| places)
        })
    }

    fn argwhere<X: Build>(&self) -> Result<X> {
        const OPERATION: &str = "argwhere";
        let (places, lengths) = (self.places_of_true(OPERATION)?, self.shape()?);
        let (shape, strides) = ([places.shape()[0], lengths.len()], Layout::row_major(lengths).strides);
        let inputs = [
            places.view().with_new_axis(1),
            View::of_slice(&strides, &shape[1..]),
            View::of_slice(lengths, &shape[1..]),
        ];
        let formula = Formula::new(&shape, inputs.map(Input::from).into(), |builder| {
            let [place, stride, len] = [(0, usize::DTYPE), (1, isize::DTYPE), (2, usize::DTYPE)]
                .map(|(input, dtype)| builder.load(input, dtype)[0].convert(Type::U64));
            Value::new(usize::DTYPE, &[place / stride - place / (stride * len) * len])
        });
        // SAFETY: `evaluate` writes every element, and no expression can read a new array.
        unsafe {
            build_uninit(OPERATION, self.location, Layout::row_major(&shape), |rows| {
                fused::evaluate(OPERATION, self.location, rows, &formula)
            })
        }
    }
}
