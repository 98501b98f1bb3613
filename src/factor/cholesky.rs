//! The Cholesky factor object.

use ndarray::ArrayD;

use super::factorization::{Factorization, Storage};
use super::{Each, Like, OverBatch, PerMatrix, Plan, Solutions, Stored};
use crate::array::build;
use crate::backend::{
    Access, Layout, Location, MatMut, MatRef, Strided, View, ViewMut, Workspace, try_collect,
};
use crate::dispatch::shapes::shape_of;
use crate::dispatch::streaming::slabs;
use crate::dispatch::{Output, batch_shape, matrices, transfer, with_cpu_fallback};
use crate::linalg::Method;
use crate::linalg::cholesky::{CholeskyFactors, modify, potrf, potrf_cost};
use crate::linalg::cost::{Cost, Sizer};
use crate::linalg::entrywise::Arg::Of;
use crate::linalg::entrywise::update;
use crate::linalg::reduce::BadPivot;
use crate::linalg::slabs::Slabs;
use crate::tuning::algo::most_picked_members;
use crate::types::element::HasDType;
use crate::types::error::{Result, require};
use crate::{Failure, MatrixDim, Number, Op, Operand};

/// `A = L Lᴴ`, from [`cholesky_factor`](crate::FactorExt::cholesky_factor), which also says what
/// all factors have in common.
#[derive(Clone)]
pub struct CholeskyFactor<X> {
    pub(super) stored: Stored<X, Cholesky>,
    /// The jitter of each matrix. It is empty if no matrix has any.
    pub(super) jitter: Vec<f64>,
}

impl<X: Operand<Elem: Number, Dim: MatrixDim>> CholeskyFactor<X> {
    pub(crate) fn new(stored: Stored<X, Cholesky>) -> Result<Self> {
        stored.view().check()?;
        Ok(Self { stored, jitter: Vec::new() })
    }

    pub(crate) fn with_jitter(plan: Plan<Cholesky>, a: View, first: f64, tries: usize) -> Result<Self> {
        let growth = |tried: usize| 10_f64.powf(tried as f64);
        let allowed = first > 0.0 && (first * growth(tries)).is_finite();
        require!(
            allowed,
            InvalidArgument,
            plan.operation,
            "the jitter, from {first} for {tries} tries, must be positive and stay finite"
        );
        let (mut factored, mut jitter) = (plan.of_copy(a.view())?, Vec::new());
        for shift in (0..tries).map(|tried| first * growth(tried)) {
            let failed = try_collect(factored.view().failures()?.iter().map(|failure| failure.matrix))?;
            if failed.is_empty() {
                break;
            }
            if jitter.is_empty() {
                jitter = try_collect(std::iter::repeat_n(0.0, batch_shape(&a).iter().product()))?;
            }
            failed.iter().for_each(|&matrix| jitter[matrix] = shift);
            factored.failures.take();
            let (slabs, mut factors) = (factored.slabs, factored.arrays[0].0.view_mut());
            if slabs.is_some()
                || failed.len() == jitter.len()
                || failed.len() > most_picked_members(a.layout().len())
            {
                transfer(factors.view_mut(), a.view())?;
                factor_shifted(plan, slabs, factors, &jitter)?;
            } else {
                factor_again(plan, factors, a.view(), &failed, &jitter)?;
            }
        }
        Ok(Self { jitter, ..Self::new(factored.into())? })
    }

    /// Solves `A x = b`.
    ///
    /// ```
    /// # use {approx::assert_abs_diff_eq, ndarray::array, ndarray_accel::prelude::*};
    /// let f = array![[4.0, 2.0], [2.0, 10.0]].cholesky_factor()?;
    /// assert_abs_diff_eq!(f.solve(&array![6.0, 12.0])?, array![1.0, 1.0], epsilon = 1e-14);
    /// # Ok::<(), ndarray_accel::Error>(())
    /// ```
    pub fn solve<B: Operand<Elem = X::Elem> + ?Sized>(&self, b: &B) -> Result<Solutions<X, B>> {
        self.stored.view().solve("solve", Op::NoTrans, b.erased())
    }

    /// `L`, with zeros above its diagonal.
    ///
    /// ```
    /// # use {ndarray::array, ndarray_accel::prelude::*};
    /// let f = array![[4.0, 2.0], [2.0, 10.0]].cholesky_factor()?;
    /// assert_eq!(f.l()?, array![[2.0, 0.0], [1.0, 3.0]]);
    /// # Ok::<(), ndarray_accel::Error>(())
    /// ```
    pub fn l(&self) -> Result<Like<X>> {
        let factor = self.stored.view();
        factor.make("l", factor.shape(), &|factors, l| factors.extract(l))
    }

    /// `A⁻¹`, with both triangles.
    ///
    /// ```
    /// # use {approx::assert_abs_diff_eq, ndarray::array, ndarray_accel::prelude::*};
    /// let f = array![[4.0, 2.0], [2.0, 10.0]].cholesky_factor()?;
    /// assert_abs_diff_eq!(f.inverse()? * 36.0, array![[10.0, -2.0], [-2.0, 4.0]], epsilon = 1e-14);
    /// # Ok::<(), ndarray_accel::Error>(())
    /// ```
    pub fn inverse(&self) -> Result<Like<X>> {
        self.stored.view().inverse()
    }

    /// `ln det A`.
    ///
    /// ```
    /// # use {approx::assert_abs_diff_eq, ndarray::array, ndarray_accel::prelude::*};
    /// let f = array![[4.0, 2.0], [2.0, 10.0]].cholesky_factor()?;
    /// assert_abs_diff_eq!(f.ln_det()?, 36_f64.ln(), epsilon = 1e-14);
    /// # Ok::<(), ndarray_accel::Error>(())
    /// ```
    pub fn ln_det(&self) -> Result<Each<X, f64>> {
        self.stored.view().ln_det::<X::Dim>()
    }

    /// [`ln_det`](Self::ln_det) as an array of the input's kind, so that it stays on the device. For one matrix it is
    /// 0-dimensional.
    ///
    /// ```
    /// # use {ndarray::array, ndarray_accel::prelude::*};
    /// let f = array![[[1.0]], [[1.0]]].to_device(&Device::auto())?.cholesky_factor()?;
    /// assert_eq!(f.ln_det_array()?, array![0.0, 0.0]);
    /// # Ok::<(), ndarray_accel::Error>(())
    /// ```
    pub fn ln_det_array(&self) -> Result<OverBatch<X, f64>> {
        self.stored.view().ln_det_array()
    }

    /// `det A`: a number for one matrix, and an array of the input's kind for a batch. It overflows or underflows only if the
    /// result does, which is usual at large orders. [`ln_det`](Self::ln_det) never does.
    ///
    /// ```
    /// # use {ndarray::array, ndarray_accel::prelude::*};
    /// assert_eq!(array![[4.0, 2.0], [2.0, 10.0]].cholesky_factor()?.det()?, 36.0);
    /// # Ok::<(), ndarray_accel::Error>(())
    /// ```
    pub fn det(&self) -> Result<PerMatrix<X, X::Elem>> {
        self.stored.view().det::<X::Dim, X::Kind, _>()
    }

    /// An estimate of `1 / (‖A‖₁ ‖A⁻¹‖₁)`, in O(n²) operations. It is never below the true value.
    ///
    /// ```
    /// # use {approx::assert_abs_diff_eq, ndarray::array, ndarray_accel::prelude::*};
    /// let f = array![[4.0, 2.0], [2.0, 10.0]].cholesky_factor()?;
    /// assert_abs_diff_eq!(f.rcond()?, 0.25, epsilon = 1e-14);
    /// # Ok::<(), ndarray_accel::Error>(())
    /// ```
    pub fn rcond(&self) -> Result<Each<X, f64>> {
        self.stored.view().rcond::<X::Dim>()
    }

    /// [`rcond`](Self::rcond) as an array of the input's kind, so that it stays on the device. For one matrix it is 0-dimensional.
    ///
    /// ```
    /// # use {ndarray::array, ndarray_accel::prelude::*};
    /// let f = array![[[4.0]], [[9.0]]].to_device(&Device::auto())?.cholesky_factor()?;
    /// assert_eq!(f.rcond_array()?.lazy().gt(0.5).count()?, 2);
    /// # Ok::<(), ndarray_accel::Error>(())
    /// ```
    pub fn rcond_array(&self) -> Result<OverBatch<X, f64>> {
        self.stored.view().rcond_array()
    }

    /// What [`cholesky_factor_with_jitter`](crate::FactorExt::cholesky_factor_with_jitter) added to the diagonal.
    ///
    /// # Panics
    /// If the system cannot even reserve address space for the result, as `clone` does. A device's memory limit does not apply.
    ///
    /// ```
    /// # use {ndarray::array, ndarray_accel::prelude::*};
    /// let f = array![[4.0, 2.0], [2.0, 10.0]].cholesky_factor()?;
    /// assert_eq!(f.jitter(), 0.0);
    /// # Ok::<(), ndarray_accel::Error>(())
    /// ```
    pub fn jitter(&self) -> Each<X, f64> {
        let factor = self.stored.view();
        let batch = batch_shape(&factor.matrices);
        // Zeros come as fresh pages, which take no memory until they are written.
        let zeros: Result<ArrayD<f64>> =
            build("jitter", Location::Host, Layout::row_major(batch), |_| Ok(()));
        let (mut each, _) = zeros.unwrap_or_else(|error| panic!("{error}")).into_raw_vec_and_offset();
        each[..self.jitter.len()].copy_from_slice(&self.jitter);
        X::Dim::each(batch, each)
    }

    /// The matrices of a batch that are not positive definite. All their results are NaN.
    ///
    /// ```
    /// # use {ndarray::array, ndarray_accel::prelude::*};
    /// let f = array![[[4.0]], [[-1.0]]].cholesky_factor()?;
    /// assert_eq!(f.failures()?[0].matrix, 1);
    /// assert_eq!(f.solve(&array![[8.0], [8.0]])?[(0, 0)], 2.0);
    /// # Ok::<(), ndarray_accel::Error>(())
    /// ```
    pub fn failures(&self) -> Result<&[Failure]> {
        self.stored.view().failures()
    }
}

/// The factorization of a matrix or, if there are inputs, the extension of an old factor by some columns.
#[derive(Clone, Copy)]
pub(crate) struct Cholesky;

impl Factorization for Cholesky {
    type Factors<'a> = CholeskyFactors<'a>;
    const NEEDS_SQUARE: bool = true;
    const BAD_PIVOT: BadPivot = BadPivot::NotPositive;

    fn cost(self, sizer: Sizer, [order, _]: [usize; 2]) -> Cost {
        potrf_cost(sizer, order)
    }

    fn storage(self, _: Sizer, _: [usize; 2]) -> Storage {
        Storage::new()
    }

    fn factor(self, a: MatMut, _: &mut [MatMut], inputs: &[MatRef]) -> Result<()> {
        match *inputs {
            [old, columns] => modify::border(a, old, columns),
            _ => potrf(a),
        }
    }

    fn factors<'a>(self, arrays: &[MatRef<'a>]) -> CholeskyFactors<'a> {
        CholeskyFactors { l: arrays[0] }
    }

    fn in_slabs(self) -> Option<Method> {
        Some(Method::Cholesky)
    }
}

/// Factors the `failed` matrices of `a` again, each with its `jitter`. They are picked out one by one, as a batch of their own.
fn factor_again(
    plan: Plan<Cholesky>,
    mut factors: ViewMut,
    a: View,
    failed: &[usize],
    jitter: &[f64],
) -> Result<()> {
    let layout = Layout::column_major_matrices(&matrices(&[failed.len()], shape_of(&a, Op::NoTrans)));
    let shifts = Vec::from_iter(failed.iter().map(|&matrix| jitter[matrix]));
    let again = with_cpu_fallback(factors.backend(), a.location().is_host(), |backend| {
        let mut again = Strided::allocate(plan.operation, backend, a.dtype(), layout.clone())?;
        for (slot, &matrix) in failed.iter().enumerate() {
            transfer(member(again.view_mut(), slot), member(a.view(), matrix))?;
        }
        factor_shifted(plan, None, again.view_mut(), &shifts).map(|()| again)
    })?;
    (0..failed.len())
        .try_for_each(|slot| transfer(member(factors.view_mut(), failed[slot]), member(again.view(), slot)))
}

fn factor_shifted(plan: Plan<Cholesky>, slabs: Option<Slabs>, mut a: ViewMut, shifts: &[f64]) -> Result<()> {
    let mut added = Workspace::new(a.backend(), f64::DTYPE, shifts.len(), (1, 1))?;
    added.set_from_slice(shifts)?;
    update(a.view_mut().into_matrix().diagonal(), [Of(added.view())], |pivot, [shift]| {
        pivot + shift.cast(pivot.dtype)
    })?;
    match slabs {
        Some(slabs) => slabs::factor(plan.operation, slabs, a, None, Op::NoTrans).map(drop),
        None => plan.factor(Output::Scratch(a), &[]).map(drop),
    }
}

/// One matrix of a batch, counted with the last batch axis running fastest.
fn member<S: Access>(mut batch: Strided<S>, mut place: usize) -> Strided<S> {
    for axis in (0..batch.rank() - 2).rev() {
        let len = batch.shape()[axis];
        (batch, place) = (batch.indexed(axis, place % len), place / len);
    }
    batch
}
