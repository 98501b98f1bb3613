//! The checks of arguments that several topics share.

use super::MATRIX_LIMIT;
use crate::backend::{Access, Matrix, Strided};
use crate::types::error::{Result, require};
use crate::{Op, Side};

pub(crate) fn same_shape(
    operation: &'static str,
    name: &str,
    shape: &[usize],
    needed: &[usize],
) -> Result<()> {
    require!(shape == needed, Shape, operation, "{name} has shape {shape:?}, but must have shape {needed:?}");
    Ok(())
}

pub(crate) fn has_axis(operation: &'static str, shape: &[usize], axis: usize) -> Result<()> {
    require!(axis < shape.len(), Shape, operation, "shape {shape:?} has no axis {axis}");
    Ok(())
}

/// A new axis may also come after the last.
pub(crate) fn can_insert_axis(operation: &'static str, shape: &[usize], axis: usize) -> Result<()> {
    require!(axis <= shape.len(), Shape, operation, "shape {shape:?} has no place for axis {axis}");
    Ok(())
}

/// The rows and columns of the last two axes.
pub(crate) fn last_two_axes(operation: &'static str, array: &Strided<impl Access>) -> Result<[usize; 2]> {
    let shape = array.shape();
    require!(
        shape.len() >= 2,
        Shape,
        operation,
        "the array has shape {shape:?}, but needs at least two axes"
    );
    Ok(shape_of(array, Op::NoTrans))
}

/// The shape of `op(matrix)`.
pub(crate) fn shape_of(matrix: &Strided<impl Access>, op: Op) -> [usize; 2] {
    under(op, [matrix.shape()[matrix.rank() - 2], matrix.shape()[matrix.rank() - 1]])
}

pub(crate) fn under<T>(op: Op, [rows, cols]: [T; 2]) -> [T; 2] {
    if op == Op::NoTrans { [rows, cols] } else { [cols, rows] }
}

/// The receiver's length on the side where the other matrix stands, and its other length.
pub(crate) fn lengths_on(side: Side, receiver: &Strided<impl Access>) -> [usize; 2] {
    shape_of(receiver, if side == Side::Left { Op::NoTrans } else { Op::Trans })
}

/// The order of a receiver that must be square.
pub(crate) fn square(operation: &'static str, matrix: &Strided<impl Access>) -> Result<usize> {
    let [rows, cols] = last_two_axes(operation, matrix)?;
    require!(rows == cols, Shape, operation, "the matrix has shape {:?}, but must be square", matrix.shape());
    Ok(rows)
}

pub(crate) fn block_size(operation: &'static str, ib: usize) -> Result<()> {
    require!(ib > 0, InvalidArgument, operation, "the block size ib must be at least 1");
    require!(
        ib <= MATRIX_LIMIT,
        TooLarge,
        operation,
        "the block size {ib} is past the limit of {MATRIX_LIMIT}"
    );
    Ok(())
}

/// The number of multiplications in a product of these three sizes.
pub(crate) fn products(m: usize, n: usize, k: usize) -> f64 {
    m as f64 * n as f64 * k as f64
}

/// A product with a unitary matrix, restated as one from the left: `C op(Q)` is the adjoint of
/// `op(Q)ᴴ Cᴴ`.
#[derive(Clone, Copy)]
pub(crate) struct LeftProduct {
    pub side: Side,
    pub op: Op,
}

impl LeftProduct {
    pub fn new(operation: &'static str, side: Side, op: Op, receiver: &Strided<impl Access>) -> Result<Self> {
        let allowed = op != Op::Trans || !receiver.dtype().is_complex();
        require!(allowed, InvalidArgument, operation, "op must be NoTrans or ConjTrans for complex elements");
        let adjoint = (op != Op::NoTrans) != (side == Side::Right);
        Ok(Self { side, op: if adjoint { Op::ConjTrans } else { Op::NoTrans } })
    }

    /// This product with the adjoint of the unitary matrix, if `op` is a transposition.
    pub fn under(self, op: Op) -> Self {
        Self {
            op: if (self.op == Op::NoTrans) == (op == Op::NoTrans) { Op::NoTrans } else { Op::ConjTrans },
            ..self
        }
    }

    pub fn target<S: Access>(self, c: Matrix<S>) -> Matrix<S> {
        if self.side == Side::Left { c } else { c.adjoint() }
    }
}

/// A relative `cutoff` for singular values must be a fraction.
pub(crate) fn check_cutoff(operation: &'static str, cutoff: Option<f64>) -> Result<()> {
    let allowed = cutoff.is_none_or(|cutoff| (0.0..1.0).contains(&cutoff));
    require!(
        allowed,
        InvalidArgument,
        operation,
        "the cutoff is {cutoff:?}, but must be at least 0 and below 1"
    );
    Ok(())
}
