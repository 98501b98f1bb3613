//! Makes a factorization, and keeps it on the device that made it, or on the host if it does not fit there.

use std::fmt;
use std::sync::OnceLock;

use smallvec::{SmallVec, smallvec};

use super::view::FactorView;
use crate::backend::{Access, Backend, Buffer, HOST, Layout, MatRef, Strided, View, ViewMut};
use crate::dispatch::shapes::{last_two_axes, shape_of, square};
use crate::dispatch::streaming::slabs;
use crate::dispatch::{
    Factoring, Output, batch_shape, choose_backend, copy_in_layout, copy_on, has_blas_layout, matrices,
    with_cpu_fallback,
};
use crate::linalg::reduce::BadPivot;
use crate::linalg::slabs::{Method, Slabs};
use crate::types::element::DType;
use crate::{Device, Error, Failure, Op, Operand, OperandMut, Result};

/// What a factorization keeps besides the matrices that it has overwritten. Each has a matrix for each of those.
pub(crate) type Arrays = SmallVec<[OwnedBuffer; 2]>;

/// One kind of factorization, with what its caller has chosen, such as a tile size.
pub(crate) trait Factorization: Copy + Sync {
    /// The views that the algorithms take.
    type Factors<'a>;
    /// The kind of factorization that the cost model takes this for.
    const FACTORING: Factoring;
    const NEEDS_SQUARE: bool;
    /// What a failure leaves on the diagonal.
    const BAD_PIVOT: BadPivot = BadPivot::Zero;

    /// Factors the matrices of `a` in place.
    fn factor(self, plan: Plan, a: Output) -> Result<Arrays>;

    /// Given a factored matrix, and the matrices of its [`Arrays`].
    fn factors<'a>(self, factored: MatRef<'a>, arrays: &[MatRef<'a>]) -> Self::Factors<'a>;

    /// The method that gives the same factors when the device cannot hold the matrix, if there is one.
    fn in_slabs(self) -> Option<Method> {
        None
    }
}

/// What every factorization is asked with.
#[derive(Clone, Copy)]
pub(crate) struct Plan {
    pub operation: &'static str,
    /// What is factored is `form(A)`: LQ is the QR of the adjoint.
    pub form: Op,
}

impl Plan {
    pub fn new(operation: &'static str) -> Self {
        Self { operation, form: Op::NoTrans }
    }

    /// An array of unspecified content on the device of `a`, with a column-major matrix for each of `a`'s.
    pub(super) fn allocate_beside(
        self,
        a: &Strided<impl Access>,
        dtype: DType,
        each: [usize; 2],
    ) -> Result<OwnedBuffer> {
        let layout = Layout::column_major_matrices(&matrices(batch_shape(a), each));
        Strided::allocate(self.operation, a.backend(), dtype, layout).map(OwnedBuffer)
    }

    fn backend<F: Factorization>(self, a: &View) -> Result<&'static dyn Backend> {
        last_two_axes(self.operation, a)?;
        if F::NEEDS_SQUARE {
            square(self.operation, a)?;
        }
        choose_backend(self.operation, [a.location()].into_iter(), || F::FACTORING.work(a))
    }

    /// The layout in which the panels run down columns.
    fn layout(self, shape: &[usize]) -> Layout {
        if self.form == Op::NoTrans { Layout::column_major_matrices(shape) } else { Layout::row_major(shape) }
    }

    pub(super) fn copy(self, backend: &'static dyn Backend, a: View) -> Result<Strided<Buffer>> {
        copy_in_layout(self.operation, backend, self.layout(a.shape()), a)
    }

    /// The shape of each matrix that is factored.
    pub(super) fn shape(self, a: &Output) -> [usize; 2] {
        shape_of(a.get(), self.form)
    }

    /// Factors a copy of `a` on `backend`. For a host array that does not fit, it gives the slabs that would.
    fn attempt<F: Factorization>(self, kind: F, backend: &'static dyn Backend, a: &View) -> Result<Attempt> {
        let whole = self.copy(backend, a.view()).and_then(|mut copy| {
            let arrays = kind.factor(self, Output::Scratch(copy.view_mut()))?;
            Ok(Attempt::Factored(OwnedBuffer(copy), arrays))
        });
        match (whole, kind.in_slabs()) {
            (Err(refusal), Some(method)) if refusal.is_out_of_memory() && a.location().is_host() => {
                slabs::choose(backend, method, a, self.form, refusal).map(Attempt::Needs)
            }
            (whole, _) => whole,
        }
    }
}

#[expect(clippy::large_enum_variant, reason = "it is only returned, and the large one is the usual one")]
enum Attempt {
    Factored(OwnedBuffer, Arrays),
    Needs(Slabs),
}

/// An array that belongs to a factor. As with a `DeviceArray`, cloning it panics if memory runs out.
pub(crate) struct OwnedBuffer(pub Strided<Buffer>);

impl OwnedBuffer {
    pub(super) fn copy_on(&self, backend: &'static dyn Backend) -> Result<Self> {
        copy_on(backend, self.0.view()).map(Self)
    }
}

impl Clone for OwnedBuffer {
    fn clone(&self) -> Self {
        self.copy_on(self.0.backend()).unwrap_or_else(|error| panic!("{error}"))
    }
}

#[derive(Clone)]
pub(super) enum Matrices<X> {
    /// The caller's array, factored in place.
    Given(X),
    Copied(OwnedBuffer),
}

#[derive(Clone)]
pub(crate) struct Stored<X, F> {
    pub(super) matrices: Matrices<X>,
    pub(super) arrays: Arrays,
    pub(super) kind: F,
    plan: Plan,
    /// How the matrices have gone through a device that could not hold them.
    pub(super) slabs: Option<Slabs>,
    /// Looking for them means waiting for a GPU, so it is put off until they are wanted.
    failures: OnceLock<Vec<Failure>>,
}

impl<X: Operand, F: Factorization> Stored<X, F> {
    pub(super) fn new(plan: Plan, kind: F, matrices: Matrices<X>, arrays: Arrays) -> Self {
        Self { matrices, arrays, kind, plan, slabs: None, failures: OnceLock::new() }
    }

    pub fn of_copy(plan: Plan, kind: F, a: View) -> Result<Self> {
        with_cpu_fallback(plan.backend::<F>(&a)?, a.location().is_host(), |backend| {
            Self::finish(plan, kind, plan.attempt(kind, backend, &a)?, a.view())
        })
    }

    /// Completes an `attempt` without touching `a`.
    fn finish(plan: Plan, kind: F, attempt: Attempt, a: View) -> Result<Self> {
        match attempt {
            Attempt::Factored(copy, arrays) => Ok(Self::new(plan, kind, Matrices::Copied(copy), arrays)),
            Attempt::Needs(slabs) => {
                let mut copy = Strided::allocate(plan.operation, &HOST, a.dtype(), plan.layout(a.shape()))?;
                let auxiliary = slabs::factor(plan.operation, slabs, copy.view_mut(), Some(a), plan.form)?;
                Ok(Self::on_host(plan, kind, Matrices::Copied(OwnedBuffer(copy)), auxiliary, slabs))
            }
        }
    }

    fn on_host(plan: Plan, kind: F, matrices: Matrices<X>, auxiliary: Strided<Buffer>, slabs: Slabs) -> Self {
        Self { slabs: Some(slabs), ..Self::new(plan, kind, matrices, smallvec![OwnedBuffer(auxiliary)]) }
    }

    pub fn in_place(plan: Plan, kind: F, mut a: X) -> Result<Self>
    where
        X: OperandMut,
    {
        let backend = plan.backend::<F>(&a.erased())?;
        if !has_blas_layout(a.erased()) {
            return Self::of_copy(plan, kind, a.erased());
        }
        let elsewhere = |backend: &'static dyn Backend| {
            if backend != a.erased().backend() {
                return Some(plan.attempt(kind, backend, &a.erased()));
            }
            // In place, a matrix that is past the CPU's limit could be refused its workspace, and would then be lost.
            let is_past_limit = X::OWNS_HOST_MEMORY && !backend.budget().allows(a.erased().bytes());
            let method = kind.in_slabs().filter(|_| is_past_limit)?;
            let slabs = Slabs::new(backend, method, a.erased().dtype(), shape_of(&a.erased(), plan.form));
            slabs.ok().map(|slabs| Ok(Attempt::Needs(slabs)))
        };
        match with_cpu_fallback(backend, true, |backend| elsewhere(backend).transpose())? {
            None => {
                let arrays = kind.factor(plan, Output::Updated(a.erased_mut().into_device()))?;
                Ok(Self::new(plan, kind, Matrices::Given(a), arrays))
            }
            Some(Attempt::Needs(slabs)) if X::OWNS_HOST_MEMORY => {
                let auxiliary = slabs::factor(plan.operation, slabs, a.erased_mut(), None, plan.form)?;
                Ok(Self::on_host(plan, kind, Matrices::Given(a), auxiliary, slabs))
            }
            Some(attempt) => Self::finish(plan, kind, attempt, a.erased()),
        }
    }

    pub(super) fn view(&self) -> FactorView<'_, F> {
        let matrices = match &self.matrices {
            Matrices::Given(a) => a.erased().into_device(),
            Matrices::Copied(OwnedBuffer(copy)) => copy.view(),
        };
        let Self { plan, kind, ref arrays, ref failures, .. } = *self;
        FactorView { matrices, arrays, plan, kind, failures }
    }

    pub(super) fn device(&self) -> Device {
        Device::of(self.view().matrices.backend())
    }

    pub(super) fn to_device(&self, device: &Device) -> Result<Self> {
        let copy = OwnedBuffer(copy_on(device.backend(), self.view().matrices)?);
        let arrays = self.arrays.iter().map(|array| array.copy_on(device.backend()));
        Ok(Self::new(self.plan, self.kind, Matrices::Copied(copy), arrays.collect::<Result<_, Error>>()?))
    }

    /// The factored matrices, if they are a copy, to be factored again.
    pub(super) fn copy_mut(&mut self) -> Option<ViewMut<'_>> {
        self.failures.take();
        match &mut self.matrices {
            Matrices::Given(_) => None,
            Matrices::Copied(OwnedBuffer(copy)) => Some(copy.view_mut()),
        }
    }

    pub(super) fn failures(&self) -> Result<&[Failure]> {
        self.view().failures()
    }

    /// Describes a factor without reading it, which on a GPU would mean waiting.
    pub(super) fn describe(&self, name: &str, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let matrices = self.view().matrices;
        f.debug_struct(name)
            .field("shape", &matrices.shape())
            .field("device", &format_args!("{}", matrices.backend()))
            .finish()
    }
}
