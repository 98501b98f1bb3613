//! Batches of tiny matrices. One matrix is too small to fill a vector or to be worth a call, so each SIMD lane takes its
//! own.

mod arithmetic;
mod batch;
mod moves;

pub(crate) use arithmetic::{cholesky, gemm, lu, trsm};
pub(crate) use moves::{combine, swap_rows};

use crate::Result;
use crate::backend::{Access, MatMut, Matrix};
use crate::tuning::cpu::TINY_ORDER;

/// Whether `a` is for this module.
pub(crate) fn takes(a: &Matrix<impl Access>) -> bool {
    a.batch_size() > 1 && a.rows().max(a.cols()) <= TINY_ORDER
}

/// Runs a primitive that has no kernel here on each member in turn. `work` is given each member of `output`, and a way to
/// pick the same member of any other operand.
pub(crate) fn one_by_one(
    mut output: MatMut,
    mut work: impl FnMut(MatMut, Member) -> Result<()>,
) -> Result<()> {
    (0..output.batch_size()).try_for_each(|index| work(Member(index).of(output.view_mut()), Member(index)))
}

#[derive(Clone, Copy)]
pub(crate) struct Member(pub usize);

impl Member {
    pub fn of<S: Access>(self, batch: Matrix<S>) -> Matrix<S> {
        batch.member(self.0)
    }
}
