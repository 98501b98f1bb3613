//! The factor object of a Hermitian eigenproblem.

use std::marker::PhantomData;
use std::ops::Range;

use super::spectrum::{Values, spectral_factors};
use super::stored::OwnedBuffer;
use super::{Like, Plan, RealVectors};
use crate::array::Build;
use crate::backend::{Backend, Location, View, ViewMut};
use crate::dispatch::shapes::{shape_of, square};
use crate::dispatch::{
    Factoring, Output, batch_shape, broadcast, choose_backend, has_blas_layout, over_batch, run_on_batches,
    with_cpu_fallback, with_rollback,
};
use crate::linalg::cholesky::potrf;
use crate::linalg::eigen::{Eigenpairs, eigh, generalized_eigh, most_workspace};
use crate::linalg::spectrum::{Report, recompose};
use crate::types::error::{Result, require};
use crate::{Failure, FloatElement, MatrixDim, Number, Op, Operand, Spectrum};

/// `A V = V diag(λ)`, from [`eigh_factor`](crate::EighExt::eigh_factor) and its kin.
#[derive(Clone)]
pub struct EighFactor<X> {
    parts: Decomposition,
    kind: PhantomData<fn() -> X>,
}

impl<X: Operand<Elem: Number, Dim: MatrixDim>> EighFactor<X> {
    /// The eigenvalues, in ascending order.
    ///
    /// ```
    /// # use {approx::assert_abs_diff_eq, ndarray::array, ndarray_accel::prelude::*};
    /// let e = array![[2.0, 1.0], [1.0, 2.0]].eigh_factor()?;
    /// assert_abs_diff_eq!(e.values()?, array![1.0, 3.0], epsilon = 1e-14);
    /// # Ok::<(), ndarray_accel::Error>(())
    /// ```
    pub fn values(&self) -> Result<RealVectors<X>> {
        self.parts.values.to_array()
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
        self.parts.values.copy_of("vectors", self.parts.vectors.0.view())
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

    /// `V diag(values) Vᴴ`. With a function of the eigenvalues, that is the same function of the matrix. For a
    /// generalized problem, it is that function of `B⁻¹ A`, times `B⁻¹`.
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
        self.parts.recompose(values.erased())
    }

    /// The matrices of a batch that have failed. All their results are NaN.
    ///
    /// ```
    /// # use {ndarray::array, ndarray_accel::prelude::*};
    /// assert_eq!(array![[[1.0]], [[f64::NAN]]].eigh_factor()?.failures()?[0].matrix, 1);
    /// # Ok::<(), ndarray_accel::Error>(())
    /// ```
    pub fn failures(&self) -> Result<&[Failure]> {
        self.parts.values.failures()
    }
}

spectral_factors!(Decomposition: EighFactor);

/// What is asked of some matrices.
#[derive(Clone)]
pub(crate) struct Problem<'a> {
    pub operation: &'static str,
    /// `None` for all of it.
    pub spectrum: Option<Spectrum>,
    pub with_vectors: bool,
    /// The `B` of `A v = λ B v`.
    pub b: Option<View<'a>>,
}

impl Problem<'_> {
    /// All the pairs of an ordinary problem.
    pub fn new(operation: &'static str) -> Self {
        Self { operation, spectrum: None, with_vectors: true, b: None }
    }

    /// Checks the arguments, and says where the work runs and which pairs are wanted.
    fn plan(&self, a: &View) -> Result<(&'static dyn Backend, Range<usize>)> {
        let (operation, n) = (self.operation, square(self.operation, a)?);
        if let Some(b) = &self.b {
            require!(
                square(operation, b)? == n,
                Shape,
                operation,
                "b has shape {:?}, but must have order {n}",
                b.shape()
            );
            over_batch(operation, "b", b, batch_shape(a))?;
        }
        let (Spectrum::Largest(count) | Spectrum::Smallest(count)) =
            self.spectrum.unwrap_or(Spectrum::Smallest(n));
        require!(
            count <= n,
            InvalidArgument,
            operation,
            "{count} eigenvalues are asked of a matrix of order {n}"
        );
        let first = if matches!(self.spectrum, Some(Spectrum::Largest(_))) { n - count } else { 0 };
        let locations = [a.location()].into_iter().chain(self.b.as_ref().map(View::location));
        Ok((choose_backend(operation, locations, || Factoring::Eigh.work(a))?, first..first + count))
    }

    pub fn of_copy(&self, a: View) -> Result<Decomposition> {
        let (backend, wanted) = self.plan(&a)?;
        let for_host = a.location().is_host() && self.b.iter().all(|b| b.location().is_host());
        with_cpu_fallback(backend, for_host, |backend| {
            self.solve(
                Plan::new(self.operation).copy(backend, a.view())?.view_mut(),
                wanted.clone(),
                a.location(),
            )
        })
    }

    /// Spoils `a`, if it can be worked on where it lies, unless the call is refused. `finish` is the last step that can be.
    pub fn in_place<R>(&self, a: ViewMut, finish: impl FnOnce(Decomposition) -> Result<R>) -> Result<R> {
        let ((backend, wanted), location) = (self.plan(&a.view())?, a.location());
        if backend != a.backend() || !has_blas_layout(a.view()) {
            return self.of_copy(a.view()).and_then(finish);
        }
        let workspace = most_workspace(shape_of(&a, Op::NoTrans)[0], a.bytes());
        with_rollback(a.into_device(), workspace, |a| self.solve(a, wanted, location).and_then(finish))
    }

    fn solve(&self, a: ViewMut, wanted: Range<usize>, location: Location) -> Result<Decomposition> {
        let (operation, plan, [n, _]) =
            (self.operation, Plan::new(self.operation), shape_of(&a, Op::NoTrans));
        let mut values = Values::beside(plan, &a, wanted.len(), location)?;
        let mut vectors =
            plan.allocate_beside(&a, a.dtype(), [n, if self.with_vectors { wanted.len() } else { 0 }])?;
        let mut l = self.b.as_ref().map(|b| plan.copy(a.backend(), b.view())).transpose()?;
        if let Some(l) = &mut l {
            let work = Factoring::Cholesky.of([n, n]).products;
            run_on_batches(operation, work, [Output::Scratch(l.view_mut())], [], |[l], []| potrf(l))?;
        }
        let l = l.as_ref().map(|l| over_batch(operation, "b", &l.view(), batch_shape(&a))).transpose()?;

        let ([w, unit, s], v) = (values.outputs(), Output::Overwritten(vectors.0.view_mut()));
        let (outputs, work, first) =
            ([Output::Scratch(a), w, unit, s, v], Factoring::Eigh.of([n, n]).products, wanted.start);
        match l {
            None => run_on_batches(operation, work, outputs, [], |[a, values, unit, status, vectors], []| {
                eigh(Eigenpairs { first, report: Report { values, unit, status }, vectors }, a)
            }),
            Some(l) => {
                run_on_batches(operation, work, outputs, [l], |[a, values, unit, status, vectors], [l]| {
                    generalized_eigh(
                        Eigenpairs { first, report: Report { values, unit, status }, vectors },
                        a,
                        l,
                    )
                })
            }
        }?;
        Ok(Decomposition { values: values.checked()?, vectors })
    }
}

/// An [`EighFactor`] with its types erased.
#[derive(Clone)]
pub(crate) struct Decomposition {
    pub values: Values,
    vectors: OwnedBuffer,
}

impl Decomposition {
    fn copy_on(&self, backend: &'static dyn Backend) -> Result<Self> {
        Ok(Self { values: self.values.copy_on(backend)?, vectors: self.vectors.copy_on(backend)? })
    }

    fn recompose<T: Build>(&self, values: View) -> Result<T> {
        const OPERATION: &str = "recompose";
        let vectors = self.vectors.0.view();
        let fits = vectors.dtype().is_complex() || !values.dtype().is_complex();
        require!(fits, InvalidArgument, OPERATION, "the values are complex, but the matrix is real");
        let values = broadcast(OPERATION, "values", &values, self.values.vectors().shape())?;
        let ([n, _], columns) = (shape_of(&vectors, Op::NoTrans), values.with_new_axis(vectors.rank() - 1));
        self.values.make(OPERATION, [n, n], [vectors, columns], |result, [vectors, values]| {
            recompose(result, vectors, values)
        })
    }
}
