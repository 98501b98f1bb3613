//! General eigenproblems, and what stands on the Schur form.

use ndarray::{DimMax, Dimension};

use crate::factor::{ComplexVectors, Function, Plan, Schur};
use crate::linalg::functions::Time::{Continuous, Discrete};
use crate::{EigFactor, Element, MatrixDim, Number, Operand, Result, SchurFactor};

/// Eigenvalues and eigenvectors of any square matrix, or of a batch of them, and the equations and functions that the Schur form solves.
///
/// The [guide](crate::guide::general_eigenvalues) has the methods and their memory. [`EighExt`](crate::EighExt) is several times faster for
/// the eigenvalues of a Hermitian matrix.
///
/// In a batch, a matrix that fails does not fail the call: its results are NaN. Where there is a factor,
/// [`failures`](EigFactor::failures) names it. The batch axes of an equation's operands broadcast, as in NumPy.
///
/// # Errors
/// [`Shape`](crate::Error::Shape) unless the matrices are square, and their shapes agree. For a single matrix,
/// [`NotFinite`](crate::Error::NotFinite) if it holds a NaN or an infinity, and [`NotConverged`](crate::Error::NotConverged) should an
/// iteration reach its limit.
pub trait SchurExt<A: Element>: Operand<Elem = A, Dim: MatrixDim> {
    /// The eigenvalues alone, in about half the time that the vectors take. They are complex, and in the order of [`EigFactor::values`].
    ///
    /// ```
    /// # use {ndarray::array, ndarray_accel::{Complex, prelude::*}};
    /// assert_eq!(array![[0.0, 1.0], [-1.0, 0.0]].eigenvalues()?, array![Complex::I, -Complex::<f64>::I]);
    /// # Ok::<(), ndarray_accel::Error>(())
    /// ```
    #[doc(alias = "eigvals")]
    fn eigenvalues(&self) -> Result<ComplexVectors<Self>>
    where
        A: Number,
    {
        Plan::new("eigenvalues", Schur::Values).of_copy(self.erased())?.view().eigenvalues()
    }

    /// `A V = V diag(λ)`. The matrix is balanced first, so mixed units cost no accuracy.
    ///
    /// ```
    /// # use {approx::assert_abs_diff_eq, ndarray::array, ndarray_accel::{Complex, prelude::*}};
    /// let a = array![[2.0, -5.0], [1.0, 3.0]];
    /// let (values, vectors) = a.eig_factor()?.into_parts()?;
    /// assert_abs_diff_eq!(a.mapv(Complex::from).dot(&vectors), vectors * values, epsilon = 1e-14);
    /// # Ok::<(), ndarray_accel::Error>(())
    /// ```
    #[doc(alias = "eig")]
    fn eig_factor(&self) -> Result<EigFactor<Self::Owned<A, Self::Dim>>>
    where
        A: Number,
    {
        EigFactor::new(Plan::new("eig_factor", Schur::Balanced).of_copy(self.erased())?)
    }

    /// `A = Q T Qᴴ`, with a unitary `Q` and a triangular `T`. A real `A` has a real `Q`, and a real `T` with a 2×2 block for each conjugate pair.
    ///
    /// ```
    /// # use {approx::assert_abs_diff_eq, ndarray::array, ndarray_accel::prelude::*};
    /// let a = array![[1.0, 2.0], [3.0, 4.0]];
    /// let s = a.schur_factor()?;
    /// assert_abs_diff_eq!(a.dot(&s.q()?), s.q()?.dot(&s.t()?), epsilon = 1e-14);
    /// # Ok::<(), ndarray_accel::Error>(())
    /// ```
    fn schur_factor(&self) -> Result<SchurFactor<Self::Owned<A, Self::Dim>>>
    where
        A: Number,
    {
        SchurFactor::new(Plan::new("schur_factor", Schur::Unitary).of_copy(self.erased())?)
    }

    /// The `X` of `A X + X B = C`.
    ///
    /// # Errors
    /// Also, for a single equation, [`NoSolution`](crate::Error::NoSolution) if it is singular to within rounding, which it is when `A` and
    /// `−B` share an eigenvalue.
    ///
    /// ```
    /// # use {approx::assert_abs_diff_eq, ndarray::array, ndarray_accel::prelude::*};
    /// let (a, b, c) = (array![[1.0, 2.0], [-2.0, 1.0]], array![[3.0]], array![[8.0], [6.0]]);
    /// assert_abs_diff_eq!(a.solve_sylvester(&b, &c)?, array![[1.0], [2.0]], epsilon = 1e-14);
    /// # Ok::<(), ndarray_accel::Error>(())
    /// ```
    fn solve_sylvester<B: MatrixDim, C: MatrixDim, F: Dimension>(
        &self,
        b: &(impl Operand<Elem = A, Dim = B> + ?Sized),
        c: &(impl Operand<Elem = A, Dim = C> + ?Sized),
    ) -> Result<Self::Owned<A, F>>
    where
        A: Number,
        Self::Dim: DimMax<B, Output: DimMax<C, Output = F>>,
    {
        Function::solve("solve_sylvester", Continuous, self.erased(), Some(b.erased()), c.erased())
    }

    /// The `X` of `X − A X B = C`, which is also called Stein's equation.
    ///
    /// # Errors
    /// Also, for a single equation, [`NoSolution`](crate::Error::NoSolution) if it is singular to within rounding, which it is when an
    /// eigenvalue of `A` times one of `B` is one.
    ///
    /// ```
    /// # use {ndarray::array, ndarray_accel::prelude::*};
    /// assert_eq!(array![[2.0]].solve_discrete_sylvester(&array![[0.25]], &array![[3.0]])?, array![[6.0]]);
    /// # Ok::<(), ndarray_accel::Error>(())
    /// ```
    fn solve_discrete_sylvester<B: MatrixDim, C: MatrixDim, F: Dimension>(
        &self,
        b: &(impl Operand<Elem = A, Dim = B> + ?Sized),
        c: &(impl Operand<Elem = A, Dim = C> + ?Sized),
    ) -> Result<Self::Owned<A, F>>
    where
        A: Number,
        Self::Dim: DimMax<B, Output: DimMax<C, Output = F>>,
    {
        Function::solve("solve_discrete_sylvester", Discrete, self.erased(), Some(b.erased()), c.erased())
    }

    /// The `X` of `A X + X Aᴴ = Q`. It is exactly Hermitian if `Q` is.
    ///
    /// # Errors
    /// As for [`solve_sylvester`](Self::solve_sylvester).
    ///
    /// ```
    /// # use {approx::assert_abs_diff_eq, ndarray::array, ndarray_accel::prelude::*};
    /// // The covariance of a damped oscillator that is driven by noise.
    /// let x = array![[0.0, 1.0], [-4.0, -1.0]].solve_lyapunov(&array![[0.0, 0.0], [0.0, -8.0]])?;
    /// assert_abs_diff_eq!(x, array![[1.0, 0.0], [0.0, 4.0]], epsilon = 1e-14);
    /// # Ok::<(), ndarray_accel::Error>(())
    /// ```
    fn solve_lyapunov<C: MatrixDim, F: Dimension>(
        &self,
        q: &(impl Operand<Elem = A, Dim = C> + ?Sized),
    ) -> Result<Self::Owned<A, F>>
    where
        A: Number,
        Self::Dim: DimMax<C, Output = F>,
    {
        Function::solve("solve_lyapunov", Continuous, self.erased(), None, q.erased())
    }

    /// The `X` of `X − A X Aᴴ = Q`. It is exactly Hermitian if `Q` is.
    ///
    /// # Errors
    /// As for [`solve_discrete_sylvester`](Self::solve_discrete_sylvester).
    ///
    /// ```
    /// # use {ndarray::array, ndarray_accel::prelude::*};
    /// assert_eq!(array![[0.5]].solve_discrete_lyapunov(&array![[3.0]])?, array![[4.0]]);
    /// # Ok::<(), ndarray_accel::Error>(())
    /// ```
    fn solve_discrete_lyapunov<C: MatrixDim, F: Dimension>(
        &self,
        q: &(impl Operand<Elem = A, Dim = C> + ?Sized),
    ) -> Result<Self::Owned<A, F>>
    where
        A: Number,
        Self::Dim: DimMax<C, Output = F>,
    {
        Function::solve("solve_discrete_lyapunov", Discrete, self.erased(), None, q.erased())
    }

    /// The principal square root: the `X` of `X² = A` whose eigenvalues have no negative real part. A semidefinite matrix has its root, which
    /// is exactly Hermitian, even where rounding has made an eigenvalue slightly negative.
    ///
    /// # Errors
    /// Also, for a single matrix, [`NotReal`](crate::Error::NotReal) if it is real and has a negative eigenvalue, and
    /// [`NoSolution`](crate::Error::NoSolution) if it has a defective eigenvalue of zero.
    ///
    /// ```
    /// # use {approx::assert_abs_diff_eq, ndarray::array, ndarray_accel::prelude::*};
    /// assert_abs_diff_eq!(array![[0.0, -2.0], [2.0, 0.0]].matrix_sqrt()?, array![[1.0, -1.0], [1.0, 1.0]], epsilon = 1e-14);
    /// # Ok::<(), ndarray_accel::Error>(())
    /// ```
    #[doc(alias = "sqrtm")]
    fn matrix_sqrt(&self) -> Result<Self::Owned<A, Self::Dim>>
    where
        A: Number,
    {
        Function::SquareRoot.of("matrix_sqrt", self.erased())
    }

    /// The principal logarithm: the `X` of `exp X = A` whose eigenvalues have imaginary parts in `(−π, π]`. That of a positive definite matrix
    /// is exactly Hermitian.
    ///
    /// # Errors
    /// Also, for a single matrix, [`NotReal`](crate::Error::NotReal) if it is real and has a negative eigenvalue, and
    /// [`NoSolution`](crate::Error::NoSolution) if it is singular to within rounding.
    ///
    /// ```
    /// # use {approx::assert_abs_diff_eq, ndarray::array, ndarray_accel::prelude::*};
    /// assert_abs_diff_eq!(array![[1.0, 3.0], [0.0, 1.0]].matrix_ln()?, array![[0.0, 3.0], [0.0, 0.0]], epsilon = 1e-14);
    /// # Ok::<(), ndarray_accel::Error>(())
    /// ```
    #[doc(alias = "logm")]
    fn matrix_ln(&self) -> Result<Self::Owned<A, Self::Dim>>
    where
        A: Number,
    {
        Function::Logarithm.of("matrix_ln", self.erased())
    }

    /// `A` to an integer power, by repeated squaring. The power zero is the identity, and a negative one is a power of the inverse.
    ///
    /// # Errors
    /// Also, for a negative power of a single matrix, [`Singular`](crate::Error::Singular) if its LU factorization has a zero pivot.
    ///
    /// ```
    /// # use {ndarray::array, ndarray_accel::prelude::*};
    /// assert_eq!(array![[1.0, 1.0], [1.0, 0.0]].matrix_powi(10)?, array![[89.0, 55.0], [55.0, 34.0]]);
    /// # Ok::<(), ndarray_accel::Error>(())
    /// ```
    #[doc(alias = "matrix_power")]
    fn matrix_powi(&self, exponent: i32) -> Result<Self::Owned<A, Self::Dim>>
    where
        A: Number,
    {
        Function::Power(exponent).of("matrix_powi", self.erased())
    }
}

impl<A: Element, X: Operand<Elem = A, Dim: MatrixDim> + ?Sized> SchurExt<A> for X {}
