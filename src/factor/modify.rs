//! The methods that change a Cholesky factor.

use super::failures::list_failures;
use super::stored::OwnedBuffer;
use super::{Cholesky, CholeskyFactor, Plan, Rhs};
use crate::backend::{View, ViewMut};
use crate::dispatch::shapes::shape_of;
use crate::dispatch::{Output, batch_shape, run_on_batches};
use crate::linalg::cholesky::modify;
use crate::linalg::cost::Sizer;
use crate::linalg::reduce::BadPivot;
use crate::types::element::HasDType;
use crate::types::error::{Result, require};
use crate::{Failure, MatrixDim, Number, Op, Operand, OperandMut};

impl<X: OperandMut<Elem: Number, Dim: MatrixDim>> CholeskyFactor<X> {
    /// Makes this the factor of `A + x xᴴ`, in O(n²) operations for each column of `x`. It is a vector or a matrix, like a right-hand side, and
    /// broadcasts to the factor's batch.
    ///
    /// It returns the matrices of a batch whose `x` is not finite. They are left as they were.
    ///
    /// # Errors
    /// [`Shape`](crate::Error::Shape) if `x` does not fit, and for a single matrix [`NotFinite`](crate::Error::NotFinite). Nothing has then changed.
    ///
    /// ```
    /// # use {approx::assert_abs_diff_eq, ndarray::array, ndarray_accel::prelude::*};
    /// let mut f = array![[16.0]].cholesky_factor()?;
    /// f.update(&array![3.0])?;
    /// assert_abs_diff_eq!(f.l()?, array![[5.0]], epsilon = 1e-14);
    /// # Ok::<(), ndarray_accel::Error>(())
    /// ```
    pub fn update(&mut self, x: &(impl Operand<Elem = X::Elem> + ?Sized)) -> Result<Vec<Failure>> {
        change("update", self.stored.matrices_mut(), x.erased(), true)
    }

    /// Like [`update`](Self::update), for `A − x xᴴ`. It also returns the matrices of a batch that would no longer be positive definite, and leaves
    /// them as they were.
    ///
    /// # Errors
    /// Also, for a single matrix, [`NotPositiveDefinite`](crate::Error::NotPositiveDefinite). Nothing has then changed.
    ///
    /// ```
    /// # use {approx::assert_abs_diff_eq, ndarray::array, ndarray_accel::prelude::*};
    /// let mut f = array![[25.0]].cholesky_factor()?;
    /// assert!(f.downdate(&array![6.0]).is_err());
    /// f.downdate(&array![3.0])?;
    /// assert_abs_diff_eq!(f.l()?, array![[4.0]], epsilon = 1e-14);
    /// # Ok::<(), ndarray_accel::Error>(())
    /// ```
    pub fn downdate(&mut self, x: &(impl Operand<Elem = X::Elem> + ?Sized)) -> Result<Vec<Failure>> {
        change("downdate", self.stored.matrices_mut(), x.erased(), false)
    }
}

impl<X: Operand<Elem: Number, Dim: MatrixDim>> CholeskyFactor<X> {
    /// Makes this the factor of `[A B; Bᴴ C]`, in O(n²) operations for each new column. `columns` is `[B; C]`, of which the upper triangle of `C` is
    /// read, or a vector for one column. It broadcasts to the factor's batch. The new factor has memory of its own, and no jitter is added to `C`.
    ///
    /// # Errors
    /// [`Shape`](crate::Error::Shape) if `columns` does not fit. For a single matrix, [`NotPositiveDefinite`](crate::Error::NotPositiveDefinite), and
    /// nothing has then changed. In a batch, such a matrix becomes one of the [`failures`](Self::failures).
    ///
    /// ```
    /// # use {ndarray::array, ndarray_accel::prelude::*};
    /// let mut f = array![[4.0]].cholesky_factor()?;
    /// f.append(&array![2.0, 10.0])?;
    /// assert_eq!(f.l()?, array![[2.0, 0.0], [1.0, 3.0]]);
    /// # Ok::<(), ndarray_accel::Error>(())
    /// ```
    pub fn append(&mut self, columns: &(impl Operand<Elem = X::Elem> + ?Sized)) -> Result<()> {
        let (l, columns) = (self.stored.view().matrices, columns.erased());
        let is_one = columns.rank() == 1 || columns.rank() + 1 == l.rank();
        let order = shape_of(&l, Op::NoTrans)[0]
            + if is_one { 1 } else { columns.shape().last().copied().unwrap_or(0) };
        let columns = beside("append", &l, columns, order)?;
        let factored =
            Plan::new("append", Cholesky).factor_inputs(l.backend(), [order; 2], &[l.view(), columns])?;
        factored.view().check()?;
        self.stored = factored.into();
        Ok(())
    }
}

/// The vectors or matrices `x`, which have these `rows`, as a matrix for each of `l`'s.
fn beside<'a>(operation: &'static str, l: &View, x: View<'a>, rows: usize) -> Result<View<'a>> {
    let (shape, x) = (x.shape().to_vec(), Rhs::new(operation, x, batch_shape(l), rows)?.matrices);
    require!(
        batch_shape(&x) == batch_shape(l),
        Shape,
        operation,
        "the operand has shape {shape:?}, but the factor has only the batch axes {:?}",
        batch_shape(l)
    );
    Ok(x)
}

fn change(operation: &'static str, l: ViewMut, x: View, adds: bool) -> Result<Vec<Failure>> {
    let ([n, _], is_lone) = (shape_of(&l, Op::NoTrans), l.rank() == 2);
    let x = beside(operation, &l.view(), x, n)?;
    if x.is_empty() {
        return Ok(Vec::new());
    }
    let (mut status, cost) = (
        OwnedBuffer::beside(operation, &l, usize::DTYPE, [1, 1])?,
        modify::cost(Sizer::of(&l), n, shape_of(&x, Op::NoTrans)[1]),
    );
    run_on_batches(
        operation,
        cost,
        [Output::Updated(l), Output::Overwritten(status.0.view_mut())],
        [x],
        |[l, status], [x]| modify::modify(l, status, x, adds),
    )?;
    let mut failures = list_failures(operation, status.0.view(), BadPivot::NotPositive)?;
    if is_lone { failures.pop().map_or(Ok(failures), |failure| Err(failure.error)) } else { Ok(failures) }
}
