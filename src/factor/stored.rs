//! Makes a factorization, and keeps it on the device that made it.

use std::fmt;
use std::sync::OnceLock;

use smallvec::SmallVec;

use super::view::FactorView;
use crate::backend::{Backend, BadPivot, Buffer, Layout, MatRef, Strided, View, ViewMut};
use crate::dispatch::shapes::{last_two_axes, shape_of, square};
use crate::dispatch::{
    Factoring, Output, batch_shape, choose_backend, copy_on, has_blas_layout, matrices, transfer,
    with_cpu_fallback,
};
use crate::types::element::DType;
use crate::{Failure, Op, Operand, OperandMut, Result};

/// What one kind of factorization keeps, besides the matrices that it has overwritten.
pub(crate) trait Storage: Clone + Sync {
    /// The views that the algorithms take.
    type Factors<'a>;
    /// What the caller can choose, such as a tile size.
    type Options: Copy;
    /// For the cost model.
    const FACTORING: Factoring;
    const NEEDS_SQUARE: bool;
    /// What a failure leaves on the diagonal.
    const BAD_PIVOT: BadPivot = BadPivot::Zero;

    /// Factors the matrices of `a` in place.
    fn factor(plan: Plan, options: Self::Options, a: Output) -> Result<Self>;

    /// Its own arrays, each of which has a matrix for each of the factored ones.
    fn arrays(&self) -> SmallVec<[View<'_>; 2]>;

    /// Given a factored matrix, and the matrices of [`arrays`](Self::arrays) that go with it.
    fn factors<'a>(&self, factored: MatRef<'a>, arrays: &[MatRef<'a>]) -> Self::Factors<'a>;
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
    pub(super) fn allocate_beside(self, a: &ViewMut, dtype: DType, each: [usize; 2]) -> Result<OwnedBuffer> {
        let layout = Layout::column_major_matrices(&matrices(batch_shape(a), each));
        Strided::allocate(self.operation, a.backend(), dtype, layout).map(OwnedBuffer)
    }

    fn backend(self, factoring: Factoring, needs_square: bool, a: &View) -> Result<&'static dyn Backend> {
        last_two_axes(self.operation, a)?;
        if needs_square {
            square(self.operation, a)?;
        }
        choose_backend(self.operation, [a.location()].into_iter(), || factoring.work(a))
    }

    /// Laid out so that the panels run down columns.
    pub(super) fn copy(self, backend: &'static dyn Backend, a: View) -> Result<Strided<Buffer>> {
        let layout = if self.form == Op::NoTrans { Layout::column_major_matrices } else { Layout::row_major };
        let mut copy = Strided::allocate(self.operation, backend, a.dtype(), layout(a.shape()))?;
        transfer(copy.view_mut(), a).map(|()| copy)
    }

    /// The shape of each matrix that is factored.
    pub(super) fn shape(self, a: &Output) -> [usize; 2] {
        shape_of(a.get(), self.form)
    }
}

/// An array that belongs to a factor. As with a `DeviceArray`, cloning it panics if memory runs out.
pub(super) struct OwnedBuffer(pub Strided<Buffer>);

impl Clone for OwnedBuffer {
    fn clone(&self) -> Self {
        Self(copy_on(self.0.backend(), self.0.view()).unwrap_or_else(|error| panic!("{error}")))
    }
}

#[derive(Clone)]
enum Matrices<X> {
    /// The caller's array, factored in place.
    Given(X),
    Copied(OwnedBuffer),
}

#[derive(Clone)]
pub(crate) struct Stored<X, S> {
    matrices: Matrices<X>,
    plan: Plan,
    pub(super) storage: S,
    /// Looking for them means waiting for a GPU, so it is put off until they are wanted.
    failures: OnceLock<Vec<Failure>>,
}

impl<X: Operand, S: Storage> Stored<X, S> {
    pub fn of_copy(plan: Plan, options: S::Options, a: View) -> Result<Self> {
        with_cpu_fallback(
            plan.backend(S::FACTORING, S::NEEDS_SQUARE, &a)?,
            a.location().is_host(),
            |backend| {
                let mut copy = plan.copy(backend, a.view())?;
                let storage = S::factor(plan, options, Output::Scratch(copy.view_mut()))?;
                Ok(Self {
                    matrices: Matrices::Copied(OwnedBuffer(copy)),
                    plan,
                    storage,
                    failures: OnceLock::new(),
                })
            },
        )
    }

    pub fn in_place(plan: Plan, options: S::Options, mut a: X) -> Result<Self>
    where
        X: OperandMut,
    {
        if plan.backend(S::FACTORING, S::NEEDS_SQUARE, &a.erased())? != a.erased().backend()
            || !has_blas_layout(a.erased())
        {
            return Self::of_copy(plan, options, a.erased());
        }
        let storage = S::factor(plan, options, Output::Updated(a.erased_mut().into_device()))?;
        Ok(Self { matrices: Matrices::Given(a), plan, storage, failures: OnceLock::new() })
    }

    pub(super) fn view(&self) -> FactorView<'_, S> {
        let matrices = match &self.matrices {
            Matrices::Given(a) => a.erased().into_device(),
            Matrices::Copied(OwnedBuffer(copy)) => copy.view(),
        };
        FactorView { matrices, plan: self.plan, storage: &self.storage, failures: &self.failures }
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
