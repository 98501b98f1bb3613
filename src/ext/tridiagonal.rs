//! Tridiagonal matrices, given by their diagonals.

use ndarray::Dimension;

use crate::factor::{Banded, Eigh};
use crate::{BandLuFactor, EighFactor, Element, MatrixDim, Number, Operand, Ordered, Result};

/// A matrix for each main diagonal of `X`, in an array of its kind.
type Matrices<X> = <X as Operand>::Owned<<X as Operand>::Elem, <<X as Operand>::Dim as Dimension>::Larger>;

/// Methods of the main diagonal of a tridiagonal matrix, or of a batch of them in the last axis.
///
/// Each other diagonal has one entry fewer, and broadcasts to the batch.
///
/// # Errors
/// [`Shape`](crate::Error::Shape) if they do not fit.
pub trait TridiagonalExt<A: Element>: Operand<Elem = A, Dim: Dimension<Larger: MatrixDim>> {
    /// `P A = L U`, with partial pivoting, in time and memory linear in the order. As with [`lu_factor`](crate::FactorExt::lu_factor), a singular
    /// matrix has its factors, and fails only to solve.
    ///
    /// ```
    /// # use {approx::assert_abs_diff_eq, ndarray::array, ndarray_accel::prelude::*};
    /// let f = array![2.0, 2.0, 2.0].tridiagonal_factor(&array![-1.0, -1.0], &array![-1.0, -1.0])?;
    /// assert_abs_diff_eq!(f.solve(&array![1.0, 0.0, 1.0])?, array![1.0, 1.0, 1.0], epsilon = 1e-14);
    /// # Ok::<(), ndarray_accel::Error>(())
    /// ```
    #[doc(alias = "gttrf")]
    fn tridiagonal_factor(
        &self,
        below: &(impl Operand<Elem = A> + ?Sized),
        above: &(impl Operand<Elem = A> + ?Sized),
    ) -> Result<BandLuFactor<Matrices<Self>>>
    where
        A: Number,
    {
        Banded::of_diagonals("tridiagonal_factor", self.erased(), below.erased(), above.erased())
            .map(BandLuFactor::new)
    }

    /// The ascending eigenvalues of the real symmetric matrix that has this diagonal `beside` its main one, in memory linear in the order.
    ///
    /// # Errors
    /// Also those of [`EighExt`](crate::EighExt).
    ///
    /// ```
    /// # use {approx::assert_abs_diff_eq, ndarray::array, ndarray_accel::prelude::*};
    /// assert_abs_diff_eq!(array![2.0, 2.0].tridiagonal_eigenvalues(&array![1.0])?, array![1.0, 3.0], epsilon = 1e-14);
    /// # Ok::<(), ndarray_accel::Error>(())
    /// ```
    fn tridiagonal_eigenvalues(
        &self,
        beside: &(impl Operand<Elem = A> + ?Sized),
    ) -> Result<Self::Owned<A, Self::Dim>>
    where
        A: Number + Ordered,
    {
        Eigh::VALUES
            .of_tridiagonal("tridiagonal_eigenvalues", self.erased(), beside.erased())?
            .view()
            .spectrum()
    }

    /// Like [`tridiagonal_eigenvalues`](Self::tridiagonal_eigenvalues), with the eigenvectors.
    ///
    /// ```
    /// # use {approx::assert_abs_diff_eq, ndarray::array, ndarray_accel::prelude::*};
    /// let e = array![16.0, 9.0].tridiagonal_eigh_factor(&array![12.0])?;
    /// assert_abs_diff_eq!(e.vectors()?, array![[-0.6, 0.8], [0.8, 0.6]], epsilon = 1e-14);
    /// # Ok::<(), ndarray_accel::Error>(())
    /// ```
    fn tridiagonal_eigh_factor(
        &self,
        beside: &(impl Operand<Elem = A> + ?Sized),
    ) -> Result<EighFactor<Matrices<Self>>>
    where
        A: Number + Ordered,
    {
        EighFactor::new(Eigh::PAIRS.of_tridiagonal(
            "tridiagonal_eigh_factor",
            self.erased(),
            beside.erased(),
        )?)
    }
}

impl<A: Element, X: Operand<Elem = A, Dim: Dimension<Larger: MatrixDim>> + ?Sized> TridiagonalExt<A> for X {}
