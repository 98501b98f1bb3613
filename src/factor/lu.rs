//! The LU factor object.

use smallvec::smallvec;

use super::factorization::{Factorization, Storage};
use super::{Each, Like, OverBatch, PerMatrix, Solutions, Stored};
use crate::backend::{Mask, MatMut, MatRef, Pivoting, try_collect};
use crate::dispatch::batch_shape;
use crate::linalg::Method;
use crate::linalg::cost::{Cost, Sizer};
use crate::linalg::lu::{LuFactors, getrf, getrf_cost};
use crate::types::element::HasDType;
use crate::{Failure, MatrixDim, Number, Op, Operand, Pivots, Result};

/// `P A = L U`, from [`lu_factor`](crate::FactorExt::lu_factor).
///
/// # Errors
/// All methods but those that return the factors need a square matrix. The solves and the inverse of a single matrix
/// return [`Singular`](crate::Error::Singular) if a pivot is exactly zero; [`rcond`](Self::rcond)
/// detects a nearly singular matrix.
#[derive(Clone)]
pub struct LuFactor<X> {
    pub(crate) stored: Stored<X, Lu>,
}

impl<X: Operand<Elem: Number, Dim: MatrixDim>> LuFactor<X> {
    /// Solves `A x = b`.
    ///
    /// ```
    /// # use {ndarray::array, ndarray_accel::prelude::*};
    /// let f = array![[1.0, 1.0], [2.0, 4.0]].lu_factor()?;
    /// assert_eq!(f.solve(&array![2.0, 6.0])?, array![1.0, 1.0]);
    /// # Ok::<(), ndarray_accel::Error>(())
    /// ```
    pub fn solve<B: Operand<Elem = X::Elem> + ?Sized>(&self, b: &B) -> Result<Solutions<X, B>> {
        self.stored.view().square("solve")?.solve("solve", Op::NoTrans, b.erased())
    }

    /// Solves `Aᴴ x = b`.
    ///
    /// ```
    /// # use {ndarray::array, ndarray_accel::prelude::*};
    /// let f = array![[1.0, 1.0], [2.0, 4.0]].lu_factor()?;
    /// assert_eq!(f.solve_adjoint(&array![3.0, 5.0])?, array![1.0, 1.0]);
    /// # Ok::<(), ndarray_accel::Error>(())
    /// ```
    pub fn solve_adjoint<B: Operand<Elem = X::Elem> + ?Sized>(&self, b: &B) -> Result<Solutions<X, B>> {
        self.stored.view().square("solve_adjoint")?.solve("solve_adjoint", Op::ConjTrans, b.erased())
    }

    /// `L`, with ones on its diagonal, and `min(m, n)` columns.
    ///
    /// ```
    /// # use {ndarray::array, ndarray_accel::prelude::*};
    /// let f = array![[1.0, 1.0], [2.0, 4.0]].lu_factor()?;
    /// assert_eq!(f.l()?, array![[1.0, 0.0], [0.5, 1.0]]);
    /// # Ok::<(), ndarray_accel::Error>(())
    /// ```
    pub fn l(&self) -> Result<Like<X>> {
        let factor = self.stored.view();
        let [m, n] = factor.shape();
        factor.part("l", [m, m.min(n)], Mask::LOWER.unit_edge())
    }

    /// `U`, with `min(m, n)` rows.
    ///
    /// ```
    /// # use {ndarray::array, ndarray_accel::prelude::*};
    /// let f = array![[1.0, 1.0], [2.0, 4.0]].lu_factor()?;
    /// assert_eq!(f.u()?, array![[2.0, 4.0], [0.0, -1.0]]);
    /// # Ok::<(), ndarray_accel::Error>(())
    /// ```
    pub fn u(&self) -> Result<Like<X>> {
        self.stored.view().upper("u")
    }

    /// `P`, for [`laswp`](crate::LuExt::laswp).
    ///
    /// ```
    /// # use {ndarray::array, ndarray_accel::prelude::*};
    /// let f = array![[1.0, 1.0], [2.0, 4.0]].lu_factor()?;
    /// assert_eq!(f.pivots()?.indices(), [1, 1]);
    /// # Ok::<(), ndarray_accel::Error>(())
    /// ```
    pub fn pivots(&self) -> Result<Each<X, Pivots>> {
        let factor = self.stored.view();
        let (batch, pivots) = (batch_shape(&factor.matrices), factor.factors().pivots);
        let (indices, len) = (pivots.to_vec::<usize>()?, pivots.rows());
        let each =
            (0..batch.iter().product()).map(|matrix| Pivots::new(indices[matrix * len..][..len].into()));
        Ok(X::Dim::each(batch, try_collect(each)?))
    }

    /// `A⁻¹`.
    ///
    /// ```
    /// # use {ndarray::array, ndarray_accel::prelude::*};
    /// let f = array![[1.0, 1.0], [2.0, 4.0]].lu_factor()?;
    /// assert_eq!(f.inverse()?, array![[2.0, -0.5], [-1.0, 0.5]]);
    /// # Ok::<(), ndarray_accel::Error>(())
    /// ```
    pub fn inverse(&self) -> Result<Like<X>> {
        self.stored.view().square("inverse")?.inverse()
    }

    /// The sign of `det A`, which has modulus one, and `ln |det A|`. A singular matrix gives `(0, −∞)`.
    ///
    /// ```
    /// # use {approx::assert_abs_diff_eq, ndarray::array, ndarray_accel::prelude::*};
    /// let f = array![[1.0, 1.0], [2.0, 4.0]].lu_factor()?;
    /// let (sign, ln_det) = f.ln_det()?;
    /// assert_abs_diff_eq!(sign * ln_det.exp(), 2.0, epsilon = 1e-14);
    /// # Ok::<(), ndarray_accel::Error>(())
    /// ```
    pub fn ln_det(&self) -> Result<Each<X, (X::Elem, f64)>> {
        self.stored.view().square("ln_det")?.signed_ln_det::<X::Dim, _>()
    }

    /// The two parts of [`ln_det`](Self::ln_det) as arrays of the input's kind, so that they stay on the device. For one matrix
    /// they are 0-dimensional.
    ///
    /// ```
    /// # use {ndarray::array, ndarray_accel::prelude::*};
    /// let (signs, logs) = array![[[1.0]], [[-1.0]]].to_device(&Device::auto())?.lu_factor()?.ln_det_array()?;
    /// assert!(signs == array![1.0, -1.0] && logs == array![0.0, 0.0]);
    /// # Ok::<(), ndarray_accel::Error>(())
    /// ```
    #[expect(clippy::type_complexity, reason = "it is a pair of arrays")]
    pub fn ln_det_array(&self) -> Result<(OverBatch<X, X::Elem>, OverBatch<X, f64>)> {
        self.stored.view().square("ln_det_array")?.signed_ln_det_array()
    }

    /// `det A`: a number for one matrix, and an array of the input's kind for a batch. It overflows or underflows only if the
    /// result does, which is usual at large orders. [`ln_det`](Self::ln_det) never does.
    ///
    /// ```
    /// # use {ndarray::array, ndarray_accel::prelude::*};
    /// assert_eq!(array![[1.0, 1.0], [2.0, 4.0]].lu_factor()?.det()?, 2.0);
    /// # Ok::<(), ndarray_accel::Error>(())
    /// ```
    pub fn det(&self) -> Result<PerMatrix<X, X::Elem>> {
        self.stored.view().square("det")?.det::<X::Dim, X::Kind, _>()
    }

    /// An estimate of `1 / (‖A‖₁ ‖A⁻¹‖₁)`, in O(n²) operations. It is never below the true value.
    ///
    /// ```
    /// # use {approx::assert_abs_diff_eq, ndarray::array, ndarray_accel::prelude::*};
    /// let f = array![[1.0, 1.0], [2.0, 4.0]].lu_factor()?;
    /// assert_abs_diff_eq!(f.rcond()?, 1.0 / 15.0, epsilon = 1e-14);
    /// # Ok::<(), ndarray_accel::Error>(())
    /// ```
    pub fn rcond(&self) -> Result<Each<X, f64>> {
        self.stored.view().square("rcond")?.rcond::<X::Dim>()
    }

    /// [`rcond`](Self::rcond) as an array of the input's kind, so that it stays on the device. For one matrix it is 0-dimensional.
    ///
    /// ```
    /// # use {ndarray::array, ndarray_accel::prelude::*};
    /// let f = array![[[4.0]], [[9.0]]].to_device(&Device::auto())?.lu_factor()?;
    /// assert_eq!(f.rcond_array()?.lazy().gt(0.5).count()?, 2);
    /// # Ok::<(), ndarray_accel::Error>(())
    /// ```
    pub fn rcond_array(&self) -> Result<OverBatch<X, f64>> {
        self.stored.view().square("rcond_array")?.rcond_array()
    }

    /// The matrices that have a zero pivot. In a batch their solutions hold infinities or NaNs.
    ///
    /// ```
    /// # use {ndarray::array, ndarray_accel::prelude::*};
    /// assert_eq!(array![[[1.0]], [[0.0]]].lu_factor()?.failures()?[0].matrix, 1);
    /// # Ok::<(), ndarray_accel::Error>(())
    /// ```
    pub fn failures(&self) -> Result<&[Failure]> {
        self.stored.view().failures()
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Lu;

impl Factorization for Lu {
    type Factors<'a> = LuFactors<'a>;
    const NEEDS_SQUARE: bool = false;

    fn cost(self, sizer: Sizer, shape: [usize; 2]) -> Cost {
        getrf_cost(sizer, shape)
    }

    fn storage(self, _: Sizer, [m, n]: [usize; 2]) -> Storage {
        smallvec![(usize::DTYPE, [m.min(n), 1])]
    }

    fn factor(self, a: MatMut, pivots: &mut [MatMut], _: &[MatRef]) -> Result<()> {
        getrf(a, pivots[0].view_mut(), Pivoting::Partial)
    }

    fn factors<'a>(self, arrays: &[MatRef<'a>]) -> LuFactors<'a> {
        LuFactors { lu: arrays[0], pivots: arrays[1] }
    }

    fn in_slabs(self) -> Option<Method> {
        Some(Method::Lu)
    }
}
