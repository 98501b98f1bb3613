//! The methods that make factor objects.

use crate::factor::{Banded, Cholesky, Ldl, Lu, PivotedCholesky, PivotedQr, Plan, Stored};
use crate::linalg::qr::Elimination;
use crate::{
    Band, BandCholeskyFactor, BandLuFactor, CholeskyFactor, Element, LdlFactor, LqFactor, LuFactor,
    MatrixDim, Number, Operand, OperandMut, PivotedCholeskyFactor, PivotedQrFactor, QrFactor, Result,
};

/// Factorizations of a matrix, or of a batch of matrices in the last two axes.
///
/// A factor stays on the device that made it, and returns arrays of the same kind, host or device, as the matrix that was factored.
/// The `into_` forms make no copy of a row- or column-major matrix that is on that device already.
///
/// A host array that the device cannot hold goes through it [in slabs](crate::guide::devices#matrices-larger-than-the-device),
/// and its factor lives on the host.
///
/// **Right-hand sides.** `b` is one vector if it has one axis, and holds vectors if it has one axis fewer
/// than the factored array. With more axes it holds matrices. The batch axes of the two broadcast, as in
/// [`matmul`](crate::MatrixExt::matmul), and a broadcast operand is stored only once. The solution is of the same kind as `b`.
///
/// **Batches.** One bad matrix does not fail the call, or harm the others: `failures()` lists the
/// bad ones, whose solutions are not finite. A number such as a determinant comes as a host array
/// over the batch axes.
///
/// # Errors
/// [`Shape`](crate::Error::Shape) if there are fewer than two axes, or `b` does not fit.
pub trait FactorExt<A: Element>: Operand<Elem = A, Dim: MatrixDim> {
    /// `A = L Lᴴ`, for a Hermitian positive definite `A`, given by its lower triangle.
    ///
    /// # Errors
    /// [`Shape`](crate::Error::Shape) unless it is square, and for a single matrix
    /// [`NotPositiveDefinite`](crate::Error::NotPositiveDefinite).
    ///
    /// ```
    /// # use {approx::assert_abs_diff_eq, ndarray::array, ndarray_accel::prelude::*};
    /// let f = array![[4.0, 2.0], [2.0, 10.0]].cholesky_factor()?;
    /// assert_abs_diff_eq!(f.solve(&array![6.0, 12.0])?, array![1.0, 1.0], epsilon = 1e-14);
    /// # Ok::<(), ndarray_accel::Error>(())
    /// ```
    fn cholesky_factor(&self) -> Result<CholeskyFactor<Self::Owned<A, Self::Dim>>>
    where
        A: Number,
    {
        CholeskyFactor::new(Plan::new("cholesky_factor", Cholesky).of_copy(self.erased())?.into())
    }

    /// [`cholesky_factor`](Self::cholesky_factor), in the matrix's own memory.
    ///
    /// ```
    /// # use {ndarray::array, ndarray_accel::prelude::*};
    /// let f = array![[4.0]].into_cholesky_factor()?;
    /// assert_eq!(f.solve(&array![8.0])?, array![2.0]);
    /// # Ok::<(), ndarray_accel::Error>(())
    /// ```
    fn into_cholesky_factor(self) -> Result<CholeskyFactor<Self>>
    where
        A: Number,
        Self: OperandMut + Sized,
    {
        CholeskyFactor::new(Stored::in_place(Plan::new("into_cholesky_factor", Cholesky), self)?)
    }

    /// Like [`cholesky_factor`](Self::cholesky_factor), but a matrix that fails is tried up to `tries` more
    /// times, with `first`, `10·first`, … added to its diagonal. The factor tells what was added.
    ///
    /// # Errors
    /// Also [`InvalidArgument`](crate::Error::InvalidArgument) unless the jitter is positive and finite.
    ///
    /// ```
    /// # use {ndarray::array, ndarray_accel::prelude::*};
    /// let f = array![[1.0, 1.0], [1.0, 1.0]].cholesky_factor_with_jitter(1e-8, 4)?;
    /// assert_eq!(f.jitter(), 1e-8);
    /// # Ok::<(), ndarray_accel::Error>(())
    /// ```
    fn cholesky_factor_with_jitter(
        &self,
        first: f64,
        tries: usize,
    ) -> Result<CholeskyFactor<Self::Owned<A, Self::Dim>>>
    where
        A: Number,
    {
        CholeskyFactor::with_jitter(
            Plan::new("cholesky_factor_with_jitter", Cholesky),
            self.erased(),
            first,
            tries,
        )
    }

    /// `P A = L U`, by partial pivoting. A singular matrix has a factor too, but that factor cannot solve a system.
    ///
    /// ```
    /// # use {ndarray::array, ndarray_accel::prelude::*};
    /// let f = array![[1.0, 1.0], [2.0, 4.0]].lu_factor()?;
    /// assert_eq!(f.solve(&array![2.0, 6.0])?, array![1.0, 1.0]);
    /// # Ok::<(), ndarray_accel::Error>(())
    /// ```
    fn lu_factor(&self) -> Result<LuFactor<Self::Owned<A, Self::Dim>>>
    where
        A: Number,
    {
        Ok(LuFactor { stored: Plan::new("lu_factor", Lu).of_copy(self.erased())?.into() })
    }

    /// [`lu_factor`](Self::lu_factor), in the matrix's own memory.
    ///
    /// ```
    /// # use {ndarray::array, ndarray_accel::prelude::*};
    /// let f = array![[4.0]].into_lu_factor()?;
    /// assert_eq!(f.solve(&array![8.0])?, array![2.0]);
    /// # Ok::<(), ndarray_accel::Error>(())
    /// ```
    fn into_lu_factor(self) -> Result<LuFactor<Self>>
    where
        A: Number,
        Self: OperandMut + Sized,
    {
        Ok(LuFactor { stored: Stored::in_place(Plan::new("into_lu_factor", Lu), self)? })
    }

    /// `A = Q R`, by Householder reflectors, for any shape.
    ///
    /// ```
    /// # use {approx::assert_abs_diff_eq, ndarray::array, ndarray_accel::prelude::*};
    /// let f = array![[3.0], [4.0]].qr_factor()?;
    /// assert_abs_diff_eq!(f.r()?, array![[-5.0]], epsilon = 1e-14);
    /// # Ok::<(), ndarray_accel::Error>(())
    /// ```
    fn qr_factor(&self) -> Result<QrFactor<Self::Owned<A, Self::Dim>>>
    where
        A: Number,
    {
        QrFactor::of_copy("qr_factor", Elimination::Flat, self.erased())
    }

    /// [`qr_factor`](Self::qr_factor), in the matrix's own memory.
    ///
    /// ```
    /// # use {ndarray::array, ndarray_accel::prelude::*};
    /// let f = array![[4.0]].into_qr_factor()?;
    /// assert_eq!(f.solve(&array![8.0])?, array![2.0]);
    /// # Ok::<(), ndarray_accel::Error>(())
    /// ```
    fn into_qr_factor(self) -> Result<QrFactor<Self>>
    where
        A: Number,
        Self: OperandMut + Sized,
    {
        QrFactor::in_place("into_qr_factor", self)
    }

    /// `A = L Q`, by Householder reflectors, for any shape.
    ///
    /// ```
    /// # use {approx::assert_abs_diff_eq, ndarray::array, ndarray_accel::prelude::*};
    /// let f = array![[3.0, 4.0]].lq_factor()?;
    /// assert_abs_diff_eq!(f.l()?, array![[-5.0]], epsilon = 1e-14);
    /// # Ok::<(), ndarray_accel::Error>(())
    /// ```
    fn lq_factor(&self) -> Result<LqFactor<Self::Owned<A, Self::Dim>>>
    where
        A: Number,
    {
        LqFactor::of_copy("lq_factor", Elimination::Flat, self.erased())
    }

    /// [`lq_factor`](Self::lq_factor), in the matrix's own memory.
    ///
    /// ```
    /// # use {ndarray::array, ndarray_accel::prelude::*};
    /// let f = array![[4.0]].into_lq_factor()?;
    /// assert_eq!(f.solve(&array![8.0])?, array![2.0]);
    /// # Ok::<(), ndarray_accel::Error>(())
    /// ```
    fn into_lq_factor(self) -> Result<LqFactor<Self>>
    where
        A: Number,
        Self: OperandMut + Sized,
    {
        LqFactor::in_place("into_lq_factor", self)
    }

    /// `Pᵀ A P = L D Lᴴ`, for a Hermitian `A` that need not be definite, given by its lower triangle. Rook pivoting keeps `L` bounded. A singular
    /// matrix has its factors, and fails only to solve.
    ///
    /// # Errors
    /// [`Shape`](crate::Error::Shape) unless it is square, and for a single matrix [`NotFinite`](crate::Error::NotFinite).
    ///
    /// ```
    /// # use {approx::assert_abs_diff_eq, ndarray::array, ndarray_accel::prelude::*};
    /// let f = array![[0.0, 2.0, 1.0], [2.0, 0.0, 3.0], [1.0, 3.0, 0.0]].ldl_factor()?;
    /// assert_abs_diff_eq!(f.solve(&array![7.0, 11.0, 7.0])?, array![1.0, 2.0, 3.0], epsilon = 1e-14);
    /// assert_abs_diff_eq!(f.det()?, 12.0, epsilon = 1e-13);
    /// # Ok::<(), ndarray_accel::Error>(())
    /// ```
    fn ldl_factor(&self) -> Result<LdlFactor<Self::Owned<A, Self::Dim>>>
    where
        A: Number,
    {
        LdlFactor::new(Plan::new("ldl_factor", Ldl).of_copy(self.erased())?)
    }

    /// `A P = Q R`, for a matrix of any shape and rank. Each pivot is the column of which most remains, as in LAPACK's `geqp3`. If `A` is more than
    /// twice as wide as tall, and has more than 256 columns, it is only at least half as long as that. A dependent column that those pivots
    /// would hide is moved to the end.
    ///
    /// # Errors
    /// For a single matrix, [`NotFinite`](crate::Error::NotFinite).
    ///
    /// ```
    /// # use {approx::assert_abs_diff_eq, ndarray::{Axis, array}, ndarray_accel::prelude::*};
    /// let a = array![[1.0, 4.0], [2.0, 5.0], [3.0, 6.0]];
    /// let f = a.pivoted_qr_factor()?;
    /// assert_abs_diff_eq!(f.thin_q()?.dot(&f.r()?), a.index_select(Axis(1), &f.permutation()?)?, epsilon = 1e-14);
    /// # Ok::<(), ndarray_accel::Error>(())
    /// ```
    fn pivoted_qr_factor(&self) -> Result<PivotedQrFactor<Self::Owned<A, Self::Dim>>>
    where
        A: Number,
    {
        PivotedQrFactor::new(PivotedQr::of("pivoted_qr_factor", self.erased())?)
    }

    /// `Pᵀ A P ≈ L Lᴴ`, for a positive semidefinite `A`, given by its lower triangle. It stops when no diagonal entry of what remains is above `cutoff`
    /// times the largest of `A`'s. `None` stands for `(16 + n) ε`.
    ///
    /// Arithmetic and memory are proportional to the number of pivots. With a larger cutoff, only the diagonal and their columns are read.
    ///
    /// # Errors
    /// [`Shape`](crate::Error::Shape) unless it is square, and [`InvalidArgument`](crate::Error::InvalidArgument) unless `0 ≤ cutoff < 1`. For a single
    /// matrix, [`NotFinite`](crate::Error::NotFinite) or [`NotPositiveDefinite`](crate::Error::NotPositiveDefinite), if what has been read shows that.
    ///
    /// ```
    /// # use {ndarray::Array2, ndarray_accel::prelude::*};
    /// let kernel = Array2::from_shape_fn((500, 500), |(i, j)| (-(i.abs_diff(j) as f64 / 200.0).powi(2)).exp());
    /// assert!(kernel.pivoted_cholesky_factor(Some(1e-8))?.l()?.ncols() < 15);
    /// # Ok::<(), ndarray_accel::Error>(())
    /// ```
    fn pivoted_cholesky_factor(
        &self,
        cutoff: Option<f64>,
    ) -> Result<PivotedCholeskyFactor<Self::Owned<A, Self::Dim>>>
    where
        A: Number,
    {
        PivotedCholeskyFactor::new(PivotedCholesky::of(
            "pivoted_cholesky_factor",
            self.erased(),
            cutoff,
            usize::MAX,
        )?)
    }

    /// Like [`pivoted_cholesky_factor`](Self::pivoted_cholesky_factor), but it stops after `count` pivots, or earlier at the rank.
    ///
    /// ```
    /// # use {ndarray::{Array2, array}, ndarray_accel::prelude::*};
    /// assert_eq!(Array2::from_diag(&array![1.0, 9.0, 4.0]).truncated_cholesky_factor(1)?.l()?, array![[3.0], [0.0], [0.0]]);
    /// # Ok::<(), ndarray_accel::Error>(())
    /// ```
    fn truncated_cholesky_factor(
        &self,
        count: usize,
    ) -> Result<PivotedCholeskyFactor<Self::Owned<A, Self::Dim>>>
    where
        A: Number,
    {
        PivotedCholeskyFactor::new(PivotedCholesky::of(
            "truncated_cholesky_factor",
            self.erased(),
            None,
            count,
        )?)
    }

    /// `P A = L U` with partial pivoting, for the square matrix of which this is the `band`, packed as by [`diag_band`](crate::BandExt::diag_band).
    /// The padding is not read. Time and memory are linear in the order. A singular matrix has its factors, and fails only to solve.
    ///
    /// # Errors
    /// [`InvalidArgument`](crate::Error::InvalidArgument) unless the band has the main diagonal, and [`Shape`](crate::Error::Shape) unless there is a row
    /// for each of its diagonals.
    ///
    /// ```
    /// # use {approx::assert_abs_diff_eq, ndarray::array, ndarray_accel::prelude::*};
    /// let (a, band) = (array![[1.0, 2.0, 0.0], [3.0, 1.0, 2.0], [0.0, 3.0, 1.0]], Band::new(-1..=1));
    /// let x = a.diag_band(band, 0.0)?.band_lu_factor(band)?.solve(&array![3.0, 6.0, 4.0])?;
    /// assert_abs_diff_eq!(x, array![1.0, 1.0, 1.0], epsilon = 1e-14);
    /// # Ok::<(), ndarray_accel::Error>(())
    /// ```
    fn band_lu_factor(&self, band: Band) -> Result<BandLuFactor<Self::Owned<A, Self::Dim>>>
    where
        A: Number,
    {
        Banded::of_packed("band_lu_factor", self.erased(), band).map(BandLuFactor::new)
    }

    /// Like [`band_lu_factor`](Self::band_lu_factor), but `A = L Lᴴ`, for a Hermitian positive definite `A`. The `band` is one side of it: `-k..=0`, or `0..=k`.
    ///
    /// # Errors
    /// Also, for a single matrix, [`NotPositiveDefinite`](crate::Error::NotPositiveDefinite).
    ///
    /// ```
    /// # use {ndarray::array, ndarray_accel::prelude::*};
    /// let f = array![[4.0, 10.0], [2.0, f64::NAN]].band_cholesky_factor(Band::new(-1..=0))?;
    /// assert_eq!(f.solve(&array![6.0, 12.0])?, array![1.0, 1.0]);
    /// # Ok::<(), ndarray_accel::Error>(())
    /// ```
    fn band_cholesky_factor(&self, band: Band) -> Result<BandCholeskyFactor<Self::Owned<A, Self::Dim>>>
    where
        A: Number,
    {
        BandCholeskyFactor::new(Banded::of_packed("band_cholesky_factor", self.erased(), band)?)
    }
}

impl<A: Element, X: Operand<Elem = A, Dim: MatrixDim> + ?Sized> FactorExt<A> for X {}
