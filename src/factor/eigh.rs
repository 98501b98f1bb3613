//! The factor object of a Hermitian eigenproblem.

use std::marker::PhantomData;

use smallvec::smallvec;

use super::band::diagonal_rows;
use super::factorization::{Factorization, Storage};
use super::spectrum::{decomposed, split, with_report};
use super::{Cholesky, Factored, Like, Plan, RealVectors};
use crate::backend::{MatMut, MatRef, View};
use crate::dispatch::shapes::square;
use crate::dispatch::{Work, batch_shape, broadcast, choose_backend, over_batch, with_cpu_fallback};
use crate::linalg::cost::{Cost, Sizer};
use crate::linalg::eigen::{self, Eigenpairs};
use crate::linalg::reduce::BadPivot;
use crate::linalg::spectrum::{Decomposed, recompose};
use crate::types::error::{Result, require};
use crate::{Failure, FloatElement, MatrixDim, Number, Operand, Spectrum};

/// `A V = V diag(λ)`, from [`eigh_factor`](crate::EighExt::eigh_factor) and its variants.
#[derive(Clone)]
pub struct EighFactor<X> {
    pub(super) stored: Factored<Eigh>,
    pub(super) array: PhantomData<fn() -> X>,
}

impl<X: Operand<Elem: Number, Dim: MatrixDim>> EighFactor<X> {
    pub(crate) fn new(stored: Factored<Eigh>) -> Result<Self> {
        stored.view().check()?;
        Ok(Self { stored, array: PhantomData })
    }

    /// The eigenvalues, in ascending order.
    ///
    /// ```
    /// # use {approx::assert_abs_diff_eq, ndarray::array, ndarray_accel::prelude::*};
    /// let e = array![[2.0, 1.0], [1.0, 2.0]].eigh_factor()?;
    /// assert_abs_diff_eq!(e.values()?, array![1.0, 3.0], epsilon = 1e-14);
    /// # Ok::<(), ndarray_accel::Error>(())
    /// ```
    pub fn values(&self) -> Result<RealVectors<X>> {
        self.stored.view().spectrum()
    }

    /// The eigenvectors, with a column for each value. In each, the entry of largest modulus is real and positive.
    /// Where entries tie, rounding decides between them.
    ///
    /// ```
    /// # use {approx::assert_abs_diff_eq, ndarray::array, ndarray_accel::prelude::*};
    /// let e = array![[16.0, 12.0], [12.0, 9.0]].eigh_factor()?;
    /// assert_abs_diff_eq!(e.vectors()?, array![[-0.6, 0.8], [0.8, 0.6]], epsilon = 1e-14);
    /// # Ok::<(), ndarray_accel::Error>(())
    /// ```
    pub fn vectors(&self) -> Result<Like<X>> {
        self.stored.view().first_array("vectors")
    }

    /// The values and the vectors.
    ///
    /// ```
    /// # use {ndarray::array, ndarray_accel::prelude::*};
    /// let (values, vectors) = array![[5.0, 0.0], [0.0, 2.0]].eigh_factor()?.into_parts()?;
    /// assert_eq!((values, vectors), (array![2.0, 5.0], array![[0.0, 1.0], [1.0, 0.0]]));
    /// # Ok::<(), ndarray_accel::Error>(())
    /// ```
    pub fn into_parts(self) -> Result<(RealVectors<X>, Like<X>)> {
        Ok((self.values()?, self.vectors()?))
    }

    /// `V diag(values) Vᴴ`. With `values = f(λ)` this is `f(A)`, or `f(B⁻¹ A) B⁻¹` for a generalized problem.
    ///
    /// The `values` broadcast to the shape of [`values`](Self::values). Real ones give a result that is exactly
    /// Hermitian.
    ///
    /// # Errors
    /// [`Shape`](crate::Error::Shape) if they do not broadcast, and [`InvalidArgument`](crate::Error::InvalidArgument) if they are
    /// complex and the matrix is real.
    ///
    /// ```
    /// # use {approx::assert_abs_diff_eq, ndarray::array, ndarray_accel::prelude::*};
    /// let e = array![[5.0, 4.0], [4.0, 5.0]].eigh_factor()?;
    /// let root = e.recompose(&e.values()?.lazy().sqrt().eval()?)?;
    /// assert_abs_diff_eq!(root, array![[2.0, 1.0], [1.0, 2.0]], epsilon = 1e-14);
    /// # Ok::<(), ndarray_accel::Error>(())
    /// ```
    pub fn recompose(&self, values: &(impl Operand<Elem: FloatElement> + ?Sized)) -> Result<Like<X>> {
        const OPERATION: &str = "recompose";
        let (factor, values) = (self.stored.view(), values.erased());
        let fits = factor.matrices.dtype().is_complex() || !values.dtype().is_complex();
        require!(fits, InvalidArgument, OPERATION, "the values are complex, but the matrix is real");
        let values = broadcast(OPERATION, "values", &values, &factor.shape_of_values())?;
        let (order, columns) = (factor.shape()[0], values.with_new_axis(factor.matrices.rank() - 1));
        factor.make_from(OPERATION, [order; 2], Some(columns), &|parts, result, values| {
            recompose(result, parts.v, values[0])
        })
    }

    /// The matrices of a batch that have failed. All their results are NaN.
    ///
    /// ```
    /// # use {ndarray::array, ndarray_accel::prelude::*};
    /// assert_eq!(array![[[1.0]], [[f64::NAN]]].eigh_factor()?.failures()?[0].matrix, 1);
    /// # Ok::<(), ndarray_accel::Error>(())
    /// ```
    pub fn failures(&self) -> Result<&[Failure]> {
        self.stored.view().failures()
    }
}

/// The eigenpairs that are asked for.
#[derive(Clone, Copy)]
pub(crate) struct Eigh {
    /// `None` for all of it.
    spectrum: Option<Spectrum>,
    with_vectors: bool,
    /// Whether the matrix is tridiagonal, and its two diagonals are the inputs.
    is_tridiagonal: bool,
}

impl Eigh {
    pub const PAIRS: Self = Self { spectrum: None, with_vectors: true, is_tridiagonal: false };
    pub const VALUES: Self = Self { with_vectors: false, ..Self::PAIRS };

    /// Solves for this part of the `spectrum` of `a`.
    pub fn partial(operation: &'static str, a: View, spectrum: Spectrum) -> Result<Factored<Self>> {
        let (n, kind) = (square(operation, &a)?, Self { spectrum: Some(spectrum), ..Self::PAIRS });
        let count = kind.count(n);
        require!(
            count <= n,
            InvalidArgument,
            operation,
            "{count} eigenvalues are asked of a matrix of order {n}"
        );
        Plan::new(operation, kind).of_copy(a)
    }

    /// Solves `A v = λ B v`.
    pub fn generalized(operation: &'static str, a: View, b: View) -> Result<Factored<Self>> {
        let (plan, n) = (Plan::new(operation, Self::PAIRS), square(operation, &a)?);
        require!(
            square(operation, &b)? == n,
            Shape,
            operation,
            "b has shape {:?}, but must have order {n}",
            b.shape()
        );
        over_batch(operation, "b", &b, batch_shape(&a))?;
        let for_host = a.location().is_host() && b.location().is_host();
        with_cpu_fallback(plan.backend(&a, &[b.view()])?, for_host, |backend| {
            let l = Plan::new(operation, Cholesky).factor_copy(backend, b.view(), &[])?;
            plan.factor_copy(
                backend,
                a.view(),
                &[over_batch(operation, "b", &l.view().matrices, batch_shape(&a))?],
            )
        })
    }

    pub fn of_tridiagonal(self, operation: &'static str, main: View, beside: View) -> Result<Factored<Self>> {
        let (order, inputs) = diagonal_rows(operation, main, [("beside", beside)])?;
        let plan = Plan::new(operation, Self { is_tridiagonal: true, ..self });
        let work = || Work {
            dtype: inputs[0].dtype(),
            cost: eigen::cost(Sizer::of(&inputs[0]), order, false),
            bytes: 0.0,
        };
        let backend = choose_backend(operation, inputs.iter().map(View::location), work)?;
        with_cpu_fallback(backend, inputs.iter().all(|input| input.location().is_host()), |backend| {
            plan.factor_inputs(backend, [order, 0], &inputs)
        })
    }

    fn count(self, order: usize) -> usize {
        self.spectrum.map_or(order, |(Spectrum::Largest(count) | Spectrum::Smallest(count))| count)
    }
}

impl Factorization for Eigh {
    type Factors<'a> = Decomposed<'a>;

    const NEEDS_SQUARE: bool = true;
    const KEEPS_MATRICES: bool = false;
    const WRITES_STATUSES: bool = true;
    const BAD_PIVOT: BadPivot = BadPivot::NotPositive;

    fn cost(self, sizer: Sizer, [n, _]: [usize; 2]) -> Cost {
        eigen::cost(sizer, n, self.with_vectors)
    }

    fn storage(self, sizer: Sizer, [n, _]: [usize; 2]) -> Storage {
        let count = self.count(n);
        with_report(smallvec![(sizer.dtype, [n, if self.with_vectors { count } else { 0 }])], count, [n, n])
    }

    fn factor(self, a: MatMut, storage: &mut [MatMut], inputs: &[MatRef]) -> Result<()> {
        let ([vectors], report) = split(storage);
        let first = if let Some(Spectrum::Largest(count)) = self.spectrum { a.rows() - count } else { 0 };
        match (Eigenpairs { first, report, vectors }) {
            pairs if self.is_tridiagonal => eigen::tridiagonal_eigh(pairs, inputs[0], inputs[1]),
            pairs => eigen::eigh(pairs, a, inputs.first().copied()),
        }
    }

    fn factors<'a>(self, arrays: &[MatRef<'a>]) -> Decomposed<'a> {
        decomposed(arrays)
    }
}
