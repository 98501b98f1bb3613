//! Solvers that need no factor object.

use crate::algo::{blas, least_squares};
use crate::array::shapes::{products, shape_of, square};
use crate::array::{Output, batch_shape, over_batch, run_on_batches, run_on_matrices};
use crate::backend::{Fold, Mask, ONE, View, ViewMut};
use crate::device::{Arithmetic, Factoring};
use crate::error::{Result, require};
use crate::factor::{Sides, find_failures};
use crate::{MatrixDim, Number, Op, Operand, Triangle, UnitDiag};

/// Solvers that leave their operands alone. `b` is as in [`FactorExt`](crate::FactorExt).
pub trait SolveExt<A: Number>: Operand<Elem = A, Dim: MatrixDim> {
    /// Solves `op(A) x = b`, for a triangular `A` or a batch of them.
    ///
    /// # Errors
    /// [`Shape`](crate::Error::Shape) unless `A` is square and `b` fits.
    /// [`Singular`](crate::Error::Singular) for the first matrix with a zero on its diagonal.
    ///
    /// ```
    /// # use {ndarray::array, ndarray_accel::prelude::*};
    /// let a = array![[2.0, 1.0], [0.0, 4.0]];
    /// let x = a.triangular_solve(Triangle::Upper, Op::NoTrans, UnitDiag::No, &array![4.0, 8.0])?;
    /// assert_eq!(x, array![1.0, 2.0]);
    /// # Ok::<(), ndarray_accel::Error>(())
    /// ```
    fn triangular_solve<B: Operand<Elem = A> + ?Sized>(
        &self,
        triangle: Triangle,
        op: Op,
        diag: UnitDiag,
        b: &B,
    ) -> Result<B::Owned<A, B::Dim>> {
        let a = self.erased();
        let order = square("triangular_solve", &a)?;
        let b = Sides::new("triangular_solve", b.erased(), a.rank(), order)?;
        b.solutions(order, |x| triangular_solve(x, (triangle, op, diag), a.view(), &b))
    }

    /// The shortest `x` among those that minimize `‖A x − b‖₂`, for one matrix of any shape and rank.
    ///
    /// With the columns scaled alike (the rows, if it is wide), directions in which `A` is smaller
    /// than about `(8 + √max(m, n)) ε` of its norm count as null. So a variable is never dropped just
    /// for its unit.
    ///
    /// # Errors
    /// [`Shape`](crate::Error::Shape) unless `A` is one matrix, and `b` a vector or matrix of its rows.
    ///
    /// ```
    /// # use {approx::assert_abs_diff_eq, ndarray::array, ndarray_accel::prelude::*};
    /// let twice_the_same = array![[1.0, 1.0], [2.0, 2.0], [2.0, 2.0]];
    /// assert_abs_diff_eq!(twice_the_same.lstsq(&array![2.0, 4.0, 4.0])?, array![1.0, 1.0], epsilon = 1e-14);
    /// # Ok::<(), ndarray_accel::Error>(())
    /// ```
    fn lstsq<B: Operand<Elem = A> + ?Sized>(&self, b: &B) -> Result<B::Owned<A, B::Dim>> {
        let (a, b) = (self.erased(), b.erased());
        let shapes = (a.shape(), b.shape());
        require!(
            a.rank() == 2 && b.rank() <= 2,
            Shape,
            "lstsq",
            "the operands have shapes {shapes:?}, but must not be batches"
        );
        let b = Sides::new("lstsq", b, 2, a.shape()[0])?;
        b.solutions(a.shape()[1], |x| lstsq(x, a.view(), &b))
    }
}

impl<A: Number, X: Operand<Elem = A, Dim: MatrixDim> + ?Sized> SolveExt<A> for X {}

fn triangular_solve(
    x: ViewMut,
    (triangle, op, diag): (Triangle, Op, UnitDiag),
    a: View,
    b: &Sides,
) -> Result<()> {
    const OPERATION: &str = "triangular_solve";
    let (each, [order, _]) =
        (over_batch(OPERATION, "the receiver", &a, batch_shape(&x))?, shape_of(&a, Op::NoTrans));
    if diag == UnitDiag::No
        && let Some(failure) = find_failures(OPERATION, a, Fold::FirstZero)?.into_iter().next()
    {
        return Err(failure.error);
    }
    run_on_batches(
        OPERATION,
        products(order, order, b.count()) / 2.0,
        [Output::Overwritten(x)],
        [each, b.matrices.view()],
        |[mut x], [a, b]| {
            x.assign(Mask::ALL, b)?;
            blas::trsm(x, ONE, a.triangular(triangle, diag).op(op))
        },
    )
}

fn lstsq(x: ViewMut, a: View, b: &Sides) -> Result<()> {
    let [m, n] = shape_of(&a, Op::NoTrans);
    run_on_matrices(
        "lstsq",
        Arithmetic { products: products(m, n, m.min(n) + b.count()), ..Factoring::Qr.of([m, n]) },
        [Output::Overwritten(x)],
        [a, b.matrices.view()],
        |[x], [a, b]| least_squares::solve(x, a, b),
    )
}
