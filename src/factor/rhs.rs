//! Right-hand sides, which are vectors or matrices, and the solutions that go with them.

use crate::Op;
use crate::array::{Build, build};
use crate::backend::{Layout, View, ViewMut, common_shape};
use crate::dispatch::shapes::shape_of;
use crate::dispatch::{batch_shape, matrices, over_batch};
use crate::types::error::{Result, require};

pub(crate) struct Rhs<'a> {
    operation: &'static str,
    /// Vectors have become matrices of one column.
    pub matrices: View<'a>,
    vectors: bool,
}

impl<'a> Rhs<'a> {
    /// The right-hand sides for a `batch` of matrices of this many `rows`. `b` is one vector if it has one axis, and holds
    /// vectors if it has one axis fewer than the matrices. It is stretched to the batch axes that it has together with
    /// them.
    pub fn new(operation: &'static str, b: View<'a>, batch: &[usize], rows: usize) -> Result<Self> {
        let (vectors, given) = (b.rank() == 1 || b.rank() == batch.len() + 1, b.clone());
        let matrices = if vectors { b.with_new_axis(given.rank()) } else { b };
        let fits =
            (vectors || matrices.rank() >= batch.len() + 2) && shape_of(&matrices, Op::NoTrans)[0] == rows;
        require!(
            fits,
            Shape,
            operation,
            "b has shape {:?}, but must be a vector of length {rows}, or hold vectors of that length in {} axes, \
             or matrices of that many rows in more",
            given.shape(),
            batch.len() + 1
        );
        let matrices = over_batch(operation, "b", &matrices, &common_shape(batch, batch_shape(&matrices)))?;
        Ok(Self { operation, matrices, vectors })
    }

    /// The right-hand sides of a method that takes no batches.
    pub fn of_one_matrix(operation: &'static str, b: View<'a>, rows: usize) -> Result<Self> {
        require!(
            b.rank() <= 2,
            Shape,
            operation,
            "b has shape {:?}, but must be a vector or a matrix",
            b.shape()
        );
        Self::new(operation, b, &[], rows)
    }

    pub fn count(&self) -> usize {
        shape_of(&self.matrices, Op::NoTrans)[1]
    }

    /// An array like the right-hand sides, but of this many `rows`. `fill` sees it as matrices.
    pub fn solutions<T: Build>(&self, rows: usize, mut fill: impl FnMut(ViewMut) -> Result<()>) -> Result<T> {
        let shape = matrices(batch_shape(&self.matrices), [rows, self.count()]);
        let rank = shape.len() - usize::from(self.vectors);
        require!(
            T::RANK.is_none_or(|fixed| fixed == rank),
            Shape,
            self.operation,
            "the solutions have shape {:?}, which b's dimension type cannot hold; pass b.view().into_dyn()",
            &shape[..rank]
        );
        build(self.operation, self.matrices.location(), Layout::row_major(&shape[..rank]), |x| {
            fill(if self.vectors { x.with_new_axis(rank) } else { x })
        })
    }
}
