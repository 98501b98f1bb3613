//! The factor objects of a general eigenproblem: the Schur form, and the eigenvectors that come from it.

use std::marker::PhantomData;
use std::sync::OnceLock;

use ndarray::{ArrayD, Dimension};
use num_complex::Complex;
use num_traits::Float;
use smallvec::smallvec;

use super::factorization::{Factorization, Storage};
use super::view::{FactorView, Fill};
use super::{Each, Factored, Like, RealVectors};
use crate::array::{Build, build};
use crate::backend::{Balancing, Layout, Location, Mask, MatMut, MatRef, Status, View, ViewMut, try_collect};
use crate::dispatch::{Output, batch_shape, each_mut, matrices, run_on_batches};
use crate::linalg::cost::{Cost, Sizer};
use crate::linalg::schur::{self, SchurForm};
use crate::linalg::spectrum::out_of_unit;
use crate::types::element::HasDType;
use crate::{Error, Failure, FloatElement, MatrixDim, Number, Operand, Result};

/// The complex number whose parts are those of an element of `X`.
type ComplexOf<X> = Complex<<<X as Operand>::Elem as FloatElement>::Real>;
/// A complex vector for each matrix of `X`, in an array of its kind.
pub(crate) type ComplexVectors<X> =
    <X as Operand>::Owned<ComplexOf<X>, <<X as Operand>::Dim as Dimension>::Smaller>;
type ComplexMatrices<X> = <X as Operand>::Owned<ComplexOf<X>, <X as Operand>::Dim>;

/// `A V = V diag(λ)`, from [`eig_factor`](crate::SchurExt::eig_factor). Values and vectors are complex, also for a real matrix.
///
/// It holds a Schur form, from which each method computes what it returns. Vectors take a tenth of the factor's time.
#[derive(Clone)]
pub struct EigFactor<X> {
    pub(super) stored: Factored<Schur>,
    pub(super) array: PhantomData<fn() -> X>,
}

impl<X: Operand<Elem: Number, Dim: MatrixDim>> EigFactor<X> {
    pub(crate) fn new(stored: Factored<Schur>) -> Result<Self> {
        stored.view().check()?;
        Ok(Self { stored, array: PhantomData })
    }

    /// The eigenvalues, by ascending real part, and then by the modulus of the imaginary part. The complex values of a real matrix
    /// come in exactly conjugate pairs, side by side, and the one above the real axis is the first.
    ///
    /// ```
    /// # use {ndarray::array, ndarray_accel::{Complex, prelude::*}};
    /// let e = array![[1.0, -3.0], [3.0, 1.0]].eig_factor()?;
    /// assert_eq!(e.values()?, array![Complex::new(1.0, 3.0), Complex::new(1.0, -3.0)]);
    /// # Ok::<(), ndarray_accel::Error>(())
    /// ```
    pub fn values(&self) -> Result<ComplexVectors<X>> {
        self.stored.view().eigenvalues()
    }

    /// The right eigenvectors, `A v = λ v`, with a column of length one for each value. In each, the entry of largest modulus is real and
    /// positive. Where entries tie, rounding decides between them.
    ///
    /// A real value of a real matrix has a real vector, and a conjugate pair has exactly conjugate vectors. A matrix that lacks a full set
    /// gets columns that are nearly parallel.
    ///
    /// ```
    /// # use {approx::assert_abs_diff_eq, ndarray::array, ndarray_accel::prelude::*};
    /// let v = array![[1.0, 3.0], [0.0, 5.0]].eig_factor()?.vectors()?;
    /// assert_abs_diff_eq!(v.mapv(|z| z.re), array![[1.0, 0.6], [0.0, 0.8]], epsilon = 1e-14);
    /// # Ok::<(), ndarray_accel::Error>(())
    /// ```
    pub fn vectors(&self) -> Result<ComplexMatrices<X>> {
        let factor = self.stored.view();
        factor.make("vectors", factor.shape(), &|form, vectors| form.right_vectors(vectors))
    }

    /// The left eigenvectors, `uᴴ A = λ uᴴ`, in the order and with the scaling of [`vectors`](Self::vectors).
    ///
    /// ```
    /// # use {approx::assert_abs_diff_eq, ndarray::array, ndarray_accel::prelude::*};
    /// // The last value of a Markov chain is one, and its left vector is the stationary distribution.
    /// let u = array![[0.6, 0.4], [0.3, 0.7]].eig_factor()?.left_vectors()?;
    /// assert_abs_diff_eq!(u.column(1).mapv(|z| z.re), array![0.6, 0.8], epsilon = 1e-14);
    /// # Ok::<(), ndarray_accel::Error>(())
    /// ```
    pub fn left_vectors(&self) -> Result<ComplexMatrices<X>> {
        let factor = self.stored.view();
        factor.make("left_vectors", factor.shape(), &|form, vectors| form.left_vectors(vectors))
    }

    /// `1 / |uᴴ v|` for each value. A small change `E` in the matrix moves the value by up to that times `‖E‖₂`, so it may have lost
    /// that factor in accuracy, however small its residual is. It is one for a normal matrix, and huge or infinite for a defective value.
    ///
    /// ```
    /// # use {approx::assert_abs_diff_eq, ndarray::array, ndarray_accel::prelude::*};
    /// let numbers = array![[1.0, 3.0], [0.0, 5.0]].eig_factor()?.condition_numbers()?;
    /// assert_abs_diff_eq!(numbers, array![1.25, 1.25], epsilon = 1e-14);
    /// # Ok::<(), ndarray_accel::Error>(())
    /// ```
    pub fn condition_numbers(&self) -> Result<RealVectors<X>> {
        self.stored.view().vector("condition_numbers", &|form, numbers| form.condition_numbers(numbers))
    }

    /// The values and the right vectors.
    ///
    /// ```
    /// # use {ndarray::array, ndarray_accel::prelude::*};
    /// let (values, vectors) = array![[0.0, 1.0], [-1.0, 0.0]].eig_factor()?.into_parts()?;
    /// assert_eq!((values[0].im, vectors.dim()), (1.0, (2, 2)));
    /// # Ok::<(), ndarray_accel::Error>(())
    /// ```
    pub fn into_parts(self) -> Result<(ComplexVectors<X>, ComplexMatrices<X>)> {
        Ok((self.values()?, self.vectors()?))
    }

    /// The matrices of a batch that have failed. All their results are NaN.
    ///
    /// ```
    /// # use {ndarray::array, ndarray_accel::prelude::*};
    /// assert_eq!(array![[[1.0]], [[f64::NAN]]].eig_factor()?.failures()?[0].matrix, 1);
    /// # Ok::<(), ndarray_accel::Error>(())
    /// ```
    pub fn failures(&self) -> Result<&[Failure]> {
        self.stored.view().failures()
    }
}

/// `A = Q T Qᴴ`, from [`schur_factor`](crate::SchurExt::schur_factor).
#[derive(Clone)]
pub struct SchurFactor<X> {
    pub(super) stored: Factored<Schur>,
    pub(super) array: PhantomData<fn() -> X>,
}

impl<X: Operand<Elem: Number, Dim: MatrixDim>> SchurFactor<X> {
    pub(crate) fn new(stored: Factored<Schur>) -> Result<Self> {
        stored.view().check()?;
        Ok(Self { stored, array: PhantomData })
    }

    /// The unitary `Q`, which is real if `A` is.
    ///
    /// ```
    /// # use {ndarray::array, ndarray_accel::prelude::*};
    /// assert_eq!(array![[1.0, 0.0], [2.0, 3.0]].schur_factor()?.q()?, array![[0.0, 1.0], [1.0, 0.0]]);
    /// # Ok::<(), ndarray_accel::Error>(())
    /// ```
    pub fn q(&self) -> Result<Like<X>> {
        let factor = self.stored.view();
        factor.make("q", factor.shape(), &|form, mut q| q.assign(Mask::ALL, form.q))
    }

    /// The upper triangular `T`. A real one also has a block `[a b; c a]` on its diagonal for each conjugate pair `a ± i √(−b c)`.
    ///
    /// ```
    /// # use {ndarray::array, ndarray_accel::prelude::*};
    /// assert_eq!(array![[1.0, 0.0], [2.0, 3.0]].schur_factor()?.t()?, array![[3.0, 2.0], [0.0, 1.0]]);
    /// # Ok::<(), ndarray_accel::Error>(())
    /// ```
    pub fn t(&self) -> Result<Like<X>> {
        let factor = self.stored.view();
        factor.make("t", factor.shape(), &|form, t| out_of_unit(t, form.t, form.unit))
    }

    /// The eigenvalues, in the order of `T`'s diagonal. Of a pair, the one above the real axis is the first.
    ///
    /// ```
    /// # use {ndarray::array, ndarray_accel::prelude::*};
    /// assert_eq!(array![[5.0, 1.0], [0.0, 2.0]].schur_factor()?.values()?.mapv(|z| z.re), array![5.0, 2.0]);
    /// # Ok::<(), ndarray_accel::Error>(())
    /// ```
    pub fn values(&self) -> Result<ComplexVectors<X>> {
        self.stored.view().vector("values", &|form, values| form.diagonal_values(values))
    }

    /// `Q` and `T`.
    ///
    /// ```
    /// # use {approx::assert_abs_diff_eq, ndarray::array, ndarray_accel::prelude::*};
    /// let a = array![[1.0, 2.0], [3.0, 4.0]];
    /// let (q, t) = a.schur_factor()?.into_parts()?;
    /// assert_abs_diff_eq!(q.dot(&t).dot(&q.t()), a, epsilon = 1e-14);
    /// # Ok::<(), ndarray_accel::Error>(())
    /// ```
    pub fn into_parts(self) -> Result<(Like<X>, Like<X>)> {
        Ok((self.q()?, self.t()?))
    }

    /// Moves the values for which `is_chosen` holds to the top of `T`, and returns their number. That many columns of `Q` then span their
    /// invariant subspace. Both the chosen values and the others keep their order, and change only by rounding.
    ///
    /// `is_chosen` is called on the host, once for each of the [`values`](Self::values) in turn. In a real matrix, choosing either value of a
    /// pair chooses both.
    ///
    /// # Errors
    /// [`UnstableSwap`](crate::Error::UnstableSwap) if two blocks are too close to change places. The factor is then still a Schur form
    /// of `A`, in some order. In a batch that is no error: [`failures`](Self::failures) names the matrix until the next reordering, and its
    /// number counts the chosen values that have reached the top.
    ///
    /// ```
    /// # use {ndarray::array, ndarray_accel::prelude::*};
    /// let mut s = array![[5.0, 1.0], [0.0, -2.0]].schur_factor()?;
    /// assert_eq!((s.reorder(|z| z.re < 0.0)?, s.values()?[0].re), (1, -2.0));
    /// # Ok::<(), ndarray_accel::Error>(())
    /// ```
    pub fn reorder(&mut self, mut is_chosen: impl FnMut(ComplexOf<X>) -> bool) -> Result<Each<X, usize>> {
        let factor = self.stored.view();
        let values: ArrayD<ComplexOf<X>> =
            factor.vector_at(Location::Host, "reorder", &|form, values| form.diagonal_values(values))?;
        let (zero, is_real) = (num_traits::zero(), !X::Elem::DTYPE.is_complex());
        let mut flags =
            try_collect(values.iter().map(|&value| f64::from(!value.re.is_nan() && is_chosen(value))))?;
        for (first, _) in values.iter().enumerate().filter(|(_, value)| is_real && value.im > zero) {
            let either = flags[first].max(flags[first + 1]);
            flags[first..first + 2].fill(either);
        }
        let counts = self.stored.reorder(flags)?;
        Ok(X::Dim::each(batch_shape(&self.stored.view().matrices), counts))
    }

    /// The matrices of a batch that have failed. All their results are NaN, unless it is only a [`reorder`](Self::reorder) that has.
    ///
    /// ```
    /// # use {ndarray::array, ndarray_accel::prelude::*};
    /// assert_eq!(array![[[1.0]], [[f64::NAN]]].schur_factor()?.failures()?[0].matrix, 1);
    /// # Ok::<(), ndarray_accel::Error>(())
    /// ```
    pub fn failures(&self) -> Result<&[Failure]> {
        self.stored.view().failures()
    }
}

impl FactorView<'_, Schur> {
    /// The sorted values, unless a lone matrix has failed.
    pub fn eigenvalues<T: Build>(&self) -> Result<T> {
        self.check()?;
        self.vector("values", &|form, values| form.sorted_values(values).map(drop))
    }

    /// A vector for each matrix, with an entry for each value.
    fn vector<T: Build>(&self, operation: &'static str, fill: Fill<Schur>) -> Result<T> {
        self.vector_at(self.matrices.location(), operation, fill)
    }

    fn vector_at<T: Build>(
        &self,
        location: Location,
        operation: &'static str,
        fill: Fill<Schur>,
    ) -> Result<T> {
        let layout = Layout::row_major(&self.matrices.shape()[..self.matrices.rank() - 1]);
        build(operation, location, layout, |vectors| self.write_columns(operation, vectors, fill))
    }
}

impl Factored<Schur> {
    /// Moves the rows whose `flags` are set to the top, and returns the number of them that each member has there.
    fn reorder(&mut self, mut flags: Vec<f64>) -> Result<Vec<usize>> {
        let [t, q, .., status] = &mut self.arrays[..] else { unreachable!("a Schur form has these arrays") };
        let (n, is_lone) = (t.0.shape()[t.0.rank() - 1], t.0.rank() == 2);
        let (shape, members) = (matrices(batch_shape(&t.0), [n, 1]), batch_shape(&t.0).iter().product());
        let mut outcomes = try_collect(std::iter::repeat_n(Status::SOLVED, if n > 0 { members } else { 0 }))?;
        let (cost, of_statuses) = (schur::reorder_cost(Sizer::of(&t.0), n), status.0.shape().to_vec());
        let outputs = [
            t.0.view_mut(),
            q.0.view_mut(),
            ViewMut::of_slice(&mut flags, &shape),
            ViewMut::of_slice(&mut outcomes, &of_statuses),
        ];
        run_on_batches("reorder", cost, outputs.map(Output::Updated), [], |[t, q, chosen, status], []| {
            schur::reorder(t, q, chosen, status)
        })?;
        if is_lone && outcomes == [Status::UNSTABLE_SWAP] {
            return Err(Error::UnstableSwap { operation: "reorder" });
        }
        // The matrices that had failed before still have, and have not been moved.
        for (outcome, earlier) in outcomes.iter_mut().zip(status.0.as_matrix().to_vec::<usize>()?) {
            *outcome = if earlier < Status::UNSTABLE_SWAP { earlier } else { *outcome };
        }
        status.0.backend().upload(status.0.view_mut(), View::of_slice(&outcomes, &of_statuses))?;
        self.failures = OnceLock::new();
        try_collect(
            (0..members)
                .map(|member| flags[member * n..][..n].iter().take_while(|&&flag| flag != 0.0).count()),
        )
    }
}

/// What is kept of the Schur form.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Schur {
    /// The diagonal blocks of a balanced matrix's `T`.
    Values,
    /// The whole form of a balanced matrix, and the matrix itself.
    Balanced,
    /// The whole form of the matrix itself, which is only permuted.
    Unitary,
}

impl Factorization for Schur {
    type Factors<'a> = SchurForm<'a>;

    const NEEDS_SQUARE: bool = true;
    const WRITES_STATUSES: bool = true;

    fn cost(self, _: Sizer, [n, _]: [usize; 2]) -> Cost {
        schur::cost(n, self != Self::Values)
    }

    fn storage(self, sizer: Sizer, [n, _]: [usize; 2]) -> Storage {
        let (vectors, one) = (if self == Self::Values { 0 } else { n }, [n.min(1), 1]);
        smallvec![
            (sizer.dtype, [n, vectors]),
            (sizer.dtype, [n, if self == Self::Balanced { n } else { 0 }]),
            (f64::DTYPE, [n, Balancing::COLUMNS]),
            (f64::DTYPE, one),
            (usize::DTYPE, one)
        ]
    }

    fn factor(self, a: MatMut, storage: &mut [MatMut], _: &[MatRef]) -> Result<()> {
        let [q, mut kept, record, unit, status] = each_mut(storage);
        kept.assign(Mask::ALL, a.view().col_range(..kept.cols()))?;
        schur::schur(a, q, Balancing { scales: self != Self::Unitary, record, unit, status })
    }

    fn factors<'a>(self, arrays: &[MatRef<'a>]) -> SchurForm<'a> {
        SchurForm { t: arrays[0], q: arrays[1], a: arrays[2], record: arrays[3], unit: arrays[4] }
    }
}
