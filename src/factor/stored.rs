//! Makes a factorization, and keeps it on the device that made it, or on the host if it does not fit there.

use std::sync::OnceLock;

use smallvec::SmallVec;

use super::factorization::Factorization;
use super::view::FactorView;
use crate::backend::{Access, Backend, Buffer, HOST, Layout, Strided, View, ViewMut};
use crate::dispatch::shapes::{last_two_axes, shape_of, square};
use crate::dispatch::streaming::slabs;
use crate::dispatch::{
    Call, Output, Work, batch_shape, choose_backend, copy_in_layout, copy_on, has_blas_layout, matrices,
    with_cpu_fallback,
};
use crate::linalg::cost::Sizer;
use crate::linalg::slabs::Slabs;
use crate::types::element::DType;
use crate::{Failure, Operand, OperandMut, Result};

/// An array that belongs to a factor. As with a `DeviceArray`, cloning it panics if memory runs out.
pub(super) struct OwnedBuffer(pub Strided<Buffer>);

impl OwnedBuffer {
    /// An array of unspecified content on the device of `a`, with a column-major matrix for each of `a`'s.
    pub fn beside(
        operation: &'static str,
        a: &Strided<impl Access>,
        dtype: DType,
        each: [usize; 2],
    ) -> Result<Self> {
        let layout = Layout::column_major_matrices(&matrices(batch_shape(a), each));
        Strided::allocate(operation, a.backend(), dtype, layout).map(Self)
    }
}

impl Clone for OwnedBuffer {
    fn clone(&self) -> Self {
        Self(copy_on(self.0.backend(), self.0.view()).unwrap_or_else(|error| panic!("{error}")))
    }
}

/// A factorization that a method asks for.
#[derive(Clone, Copy)]
pub(crate) struct Plan<F> {
    pub operation: &'static str,
    pub kind: F,
}

impl<F: Factorization> Plan<F> {
    pub fn new(operation: &'static str, kind: F) -> Self {
        Self { operation, kind }
    }

    /// Checks the shape of `a`, and chooses where it is factored. The `inputs` draw the call to their device too.
    pub(super) fn backend(self, a: &View, inputs: &[View]) -> Result<&'static dyn Backend> {
        last_two_axes(self.operation, a)?;
        if F::NEEDS_SQUARE {
            square(self.operation, a)?;
        }
        let work = || Work::of_factoring(a, self.kind.cost(Sizer::of(a), shape_of(a, self.kind.form())));
        choose_backend(self.operation, inputs.iter().map(View::location).chain([a.location()]), work)
    }

    fn layout(self, shape: &[usize]) -> Layout {
        if self.kind.prefers_rows() { Layout::row_major(shape) } else { Layout::column_major_matrices(shape) }
    }

    pub(super) fn copy(self, backend: &'static dyn Backend, a: View) -> Result<OwnedBuffer> {
        copy_in_layout(self.operation, backend, self.layout(a.shape()), a).map(OwnedBuffer)
    }

    /// The arrays that are kept beside the matrices `a`, of unspecified content.
    fn storage_beside(self, a: &Strided<impl Access>) -> Result<Vec<OwnedBuffer>> {
        let storage = self.kind.storage(Sizer::of(a), shape_of(a, self.kind.form()));
        storage.into_iter().map(|(dtype, each)| OwnedBuffer::beside(self.operation, a, dtype, each)).collect()
    }

    /// A factor with these `matrices`, whose other arrays are yet to be written.
    pub(super) fn allocate(self, matrices: OwnedBuffer) -> Result<Factored<F>> {
        Ok(Factored::new(self, self.storage_beside(&matrices.0)?).with_matrices(matrices))
    }

    /// Does some `work` on the backend that suits the `inputs`, of which the first stands for `A`.
    pub(super) fn with_backend<R>(
        self,
        inputs: &[View],
        work: impl FnMut(&'static dyn Backend) -> Result<R>,
    ) -> Result<R> {
        with_cpu_fallback(
            self.backend(&inputs[0], &inputs[1..])?,
            inputs.iter().all(|input| input.location().is_host()),
            work,
        )
    }

    /// Factors a matrix that the `inputs` hold, with a new first array of this `shape` for each of their members.
    pub(super) fn factor_inputs(
        self,
        backend: &'static dyn Backend,
        shape: [usize; 2],
        inputs: &[View],
    ) -> Result<Factored<F>> {
        let layout = self.layout(&matrices(batch_shape(&inputs[0]), shape));
        let mut first = Strided::allocate(self.operation, backend, inputs[0].dtype(), layout)?;
        Ok(self.factor(Output::Scratch(first.view_mut()), inputs)?.with_matrices(OwnedBuffer(first)))
    }

    /// Factors `a` where it lies. The result does not have the matrices.
    pub(super) fn factor(self, mut a: Output, inputs: &[View]) -> Result<Factored<F>> {
        let (Self { operation, kind }, sizer) = (self, Sizer::of(a.get()));
        let shape = shape_of(a.get(), kind.form());
        let mut arrays = self.storage_beside(a.get())?;
        let written = arrays.iter_mut().map(|array| Output::Overwritten(array.0.view_mut()));
        let mut outputs = SmallVec::<[_; 6]>::from_iter([a.part(&[])].into_iter().chain(written));
        let outcome = Call::new(operation, kind.cost(sizer, shape)).on_batches(
            &mut outputs,
            inputs,
            &|outputs, inputs| {
                let (a, storage) = outputs.split_first_mut().expect("the matrices come first");
                kind.factor(a.view_mut().op(kind.form()), storage, inputs)
            },
        );
        drop(outputs);
        outcome.map(|()| Factored::new(self, arrays)).map_err(|failure| failure.error)
    }

    /// Factors a copy of `a` on `backend`.
    pub(super) fn factor_copy(
        self,
        backend: &'static dyn Backend,
        a: View,
        inputs: &[View],
    ) -> Result<Factored<F>> {
        let mut copy = self.copy(backend, a)?;
        Ok(self.factor(Output::Scratch(copy.0.view_mut()), inputs)?.with_matrices(copy))
    }

    /// Factors a copy of `a`, wherever it fits.
    pub fn of_copy(self, a: View) -> Result<Factored<F>> {
        with_cpu_fallback(self.backend(&a, &[])?, a.location().is_host(), |backend| {
            self.attempt(backend, a.view())?.or_else(|slabs| self.copy_by_slabs(slabs, a.view()))
        })
    }

    /// Factors a copy of `a` on `backend`. For a host array that does not fit, it gives the slabs that would.
    fn attempt(self, backend: &'static dyn Backend, a: View) -> Result<Result<Factored<F>, Slabs>> {
        match (self.factor_copy(backend, a.view(), &[]), self.kind.in_slabs()) {
            (Err(refusal), Some(method)) if refusal.is_out_of_memory() && a.location().is_host() => {
                slabs::choose(backend, method, &a, self.kind.form(), refusal).map(Err)
            }
            (whole, _) => whole.map(Ok),
        }
    }

    fn by_slabs(self, slabs: Slabs, a: ViewMut, source: Option<View>) -> Result<Factored<F>> {
        let auxiliary = slabs::factor(self.operation, slabs, a, source, self.kind.form())?;
        Ok(Factored { slabs: Some(slabs), ..Factored::new(self, vec![OwnedBuffer(auxiliary)]) })
    }

    fn copy_by_slabs(self, slabs: Slabs, a: View) -> Result<Factored<F>> {
        let mut copy = Strided::allocate(self.operation, &HOST, a.dtype(), self.layout(a.shape()))?;
        Ok(self.by_slabs(slabs, copy.view_mut(), Some(a))?.with_matrices(OwnedBuffer(copy)))
    }

    /// Factors `a` where it lies if it can, and says whether it has. If the call is refused, `a` is as it was, unless it is an
    /// ndarray that `is_consumed`.
    pub fn in_place(self, a: ViewMut, is_consumed: bool) -> Result<(Factored<F>, bool)> {
        let backend = self.backend(&a.view(), &[])?;
        if !has_blas_layout(&a) {
            return Ok((self.of_copy(a.view())?, false));
        }
        let elsewhere = |backend: &'static dyn Backend| {
            if backend != a.backend() {
                return Some(self.attempt(backend, a.view()));
            }
            // In place, a matrix that is past the CPU's limit could be refused its workspace, and would then be lost.
            let method =
                self.kind.in_slabs().filter(|_| is_consumed && !backend.budget().allows(a.bytes()))?;
            Slabs::new(backend, method, a.dtype(), shape_of(&a, self.kind.form()))
                .ok()
                .map(|slabs| Ok(Err(slabs)))
        };
        Ok(match with_cpu_fallback(backend, true, |backend| elsewhere(backend).transpose())? {
            None => (self.factor(Output::Updated(a.into_device()), &[])?, true),
            Some(Err(slabs)) if is_consumed => (self.by_slabs(slabs, a, None)?, true),
            Some(attempt) => (attempt.or_else(|slabs| self.copy_by_slabs(slabs, a.view()))?, false),
        })
    }
}

/// The arrays of a factor, with their types erased.
#[derive(Clone)]
pub(crate) struct Factored<F> {
    pub(super) plan: Plan<F>,
    pub(super) arrays: Vec<OwnedBuffer>,
    /// How the matrices have gone through a device that could not hold them.
    pub(super) slabs: Option<Slabs>,
    /// Looking for them means waiting for a GPU, so it is put off until they are wanted.
    pub(super) failures: OnceLock<Vec<Failure>>,
}

impl<F: Factorization> Factored<F> {
    pub(super) fn new(plan: Plan<F>, arrays: Vec<OwnedBuffer>) -> Self {
        Self { plan, arrays, slabs: None, failures: OnceLock::new() }
    }

    pub(super) fn with_matrices(mut self, matrices: OwnedBuffer) -> Self {
        if F::KEEPS_MATRICES {
            self.arrays.insert(0, matrices);
        }
        self
    }

    pub fn view(&self) -> FactorView<'_, F> {
        FactorView { matrices: self.arrays[0].0.view(), others: &self.arrays[1..], factored: self }
    }

    pub(super) fn copy_on(&self, backend: &'static dyn Backend) -> Result<Self> {
        self.view().copy_on(backend)
    }
}

/// A factor whose first array may be the caller's own.
#[derive(Clone)]
pub(crate) struct Stored<X, F> {
    pub(super) given: Option<X>,
    pub(super) factored: Factored<F>,
}

impl<X, F> From<Factored<F>> for Stored<X, F> {
    fn from(factored: Factored<F>) -> Self {
        Self { given: None, factored }
    }
}

impl<X: Operand, F: Factorization> Stored<X, F> {
    pub fn in_place(plan: Plan<F>, mut a: X) -> Result<Self>
    where
        X: OperandMut,
    {
        let (factored, is_in_place) = plan.in_place(a.erased_mut(), X::OWNS_HOST_MEMORY)?;
        Ok(Self { given: is_in_place.then_some(a), factored })
    }

    pub(super) fn matrices_mut(&mut self) -> ViewMut<'_>
    where
        X: OperandMut,
    {
        match &mut self.given {
            Some(a) => a.erased_mut().into_device(),
            None => self.factored.arrays[0].0.view_mut(),
        }
    }

    pub(super) fn view(&self) -> FactorView<'_, F> {
        let Self { given: Some(a), factored } = self else { return self.factored.view() };
        FactorView { matrices: a.erased().into_device(), others: &factored.arrays, factored }
    }

    pub(super) fn copy_on(&self, backend: &'static dyn Backend) -> Result<Self> {
        self.view().copy_on(backend).map(Self::from)
    }
}
