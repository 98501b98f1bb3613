//! The general product behind `gemm` and `matmul`, in pieces if its operands do not fit.

use std::ops::Range;

use crate::backend::{Access, Coefficient, ONE, Strided, View, ViewMut, ZERO};
use crate::dispatch::shapes::{shape_of, under};
use crate::dispatch::{Call, Output, batch_shape, matrices};
use crate::linalg::blas::gemm;
use crate::linalg::cost::{Cost, Sizer};
use crate::{Op, Result};

/// `c ← α op(a) op(b) + β c`, for batches whose shapes agree.
pub(crate) fn multiply(
    operation: &'static str,
    mut c: ViewMut,
    alpha: Coefficient,
    (op_a, a): (Op, View),
    (op_b, b): (Op, View),
    beta: Coefficient,
) -> Result<()> {
    let attempt = |c: ViewMut, a: View, b: View, beta: Coefficient| {
        let ([m, n], [_, k]) = (shape_of(&c, Op::NoTrans), shape_of(&a, op_a));
        let cost = Cost::of_product([m, n, k]).with_workspace(Sizer::of(&c).product([m, n, k]));
        let output = match beta != ZERO && c.backend().gemm_allocates_first() {
            true => Output::UpdatedAtOnce(c),
            false => Output::scaled_by(beta, c),
        };
        Call::new(operation, cost).on_batches(&mut [output], &[a, b], &|c, factors| {
            gemm(c[0].view_mut(), alpha, factors[0].op(op_a), factors[1].op(op_b), beta)
        })
    };
    let Err(failure) = attempt(c.view_mut(), a.view(), b.view(), beta) else { return Ok(()) };

    let mut shape = matrices(batch_shape(&c), shape_of(&c, Op::NoTrans));
    shape.push(shape_of(&a, op_a)[1]);
    // Halving a batch sends nothing twice. After that, the nearer a cube, the less travels.
    let weight = |axis: usize| if axis < shape.len() - 3 { f64::from(u32::MAX) } else { 1.0 };
    failure.retry_in_pieces(&shape, weight, |piece| {
        let (members, [rows, cols, terms]) = piece.split_last_chunk().expect("there are three axes");
        attempt(
            block(c.view_mut(), members, [rows, cols]),
            block(a.view(), members, under(op_a, [rows, terms])),
            block(b.view(), members, under(op_b, [terms, cols])),
            if terms.start == 0 { beta } else { ONE },
        )
    })
}

fn block<S: Access>(
    batch: Strided<S>,
    members: &[Range<usize>],
    [rows, cols]: [&Range<usize>; 2],
) -> Strided<S> {
    batch.part(members).along(members.len(), rows.clone()).along(members.len() + 1, cols.clone())
}
