//! Expressions, their reductions, and the methods that share their engine.

mod formulas;
mod functions;
mod indexing;
mod random;
mod reductions;
mod refusals;
mod types;

use crate::support::*;

/// The array that a method returned, copied to the host.
#[track_caller]
fn host<X: Operand>(result: ndarray_accel::Result<X>) -> Array<X::Elem, X::Dim> {
    result.unwrap().to_host().unwrap()
}

/// Whether the two have the same bits. All NaNs count as equal.
fn identical(a: f64, b: f64) -> bool {
    a.to_bits() == b.to_bits() || a.is_nan() && b.is_nan()
}

/// Shapes on both sides of every change of method: empty and short axes, blocks with a remainder, and long lines.
const SHAPES: [&[usize]; 16] = [
    &[],
    &[1],
    &[7],
    &[513],
    &[70_001],
    &[3, 0],
    &[1, 5],
    &[37, 41],
    &[3001, 3],
    &[3, 3001],
    &[130, 700],
    &[700, 2, 2],
    &[5, 66, 9],
    &[9, 1, 300],
    &[2, 3, 4, 5],
    &[2, 2, 2, 2, 2, 2, 2, 2, 2, 3],
];

/// One short pass through each way of walking an array, for the sanitizers.
pub fn each_kernel_once() {
    let values = Array2::from_shape_fn((70, 530), |(i, j)| ((i + 3 * j) % 11) as f64);
    let (a, b) = (resident(values.clone()), resident(values.t().as_standard_layout().into_owned()));
    assert_eq!(host((a.lazy() + b.t()).eval()), 2.0 * &values);
    assert_eq!(host((a.lazy() + &a).eval()), 2.0 * &values);
    assert_eq!(a.lazy().sum(), Ok(values.sum()));
    for axis in [Axis(0), Axis(1)] {
        assert_eq!(host(a.lazy().sum_axis(axis)), values.sum_axis(axis));
        assert_eq!(host(a.lazy().argmax_axis(axis))[0], if axis == Axis(0) { 10 } else { 7 });
        let last = values.len_of(axis) - 1;
        assert_eq!(host(a.lazy().cumsum(axis)).index_axis(axis, last), values.sum_axis(axis));
        assert_eq!(host(a.index_select(axis, &array![last, 0])), values.select(axis, &[last, 0]));
    }
}
