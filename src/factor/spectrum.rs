//! What the factor objects of eigenproblems and the SVD keep beside their vectors.

use std::fmt;
use std::sync::OnceLock;

use super::Plan;
use super::failures::list_failures;
use super::stored::OwnedBuffer;
use crate::array::{Build, build};
use crate::backend::{Backend, Layout, Location, MatMut, MatRef, View, ViewMut};
use crate::dispatch::shapes::{products, shape_of};
use crate::dispatch::{Output, batch_shape, matrices, run_where_it_fits, transfer};
use crate::linalg::spectrum::{Status, out_of_unit};
use crate::types::element::HasDType;
use crate::{Error, Failure, Op, Result};

/// What the factor objects have in common whose field `parts` is of this type, which has [`Values`] and can `copy_on`.
macro_rules! spectral_factors {
    ($parts:ty: $($factor:ident),+) => {$(
        impl<X: Operand<Elem: Number, Dim: MatrixDim>> $factor<X> {
            pub(crate) fn new(parts: $parts) -> Self {
                Self { parts, kind: PhantomData }
            }

            /// Where the factor lives, and so where its methods run.
            pub fn device(&self) -> crate::Device {
                crate::Device::of(self.parts.values.columns().backend())
            }

            /// A copy of the factor on `device`. It gives out the same kind of array as this one.
            ///
            /// # Errors
            /// [`OutOfMemory`](crate::Error::OutOfMemory) if it does not fit.
            pub fn to_device(&self, device: &crate::Device) -> Result<Self> {
                self.parts.copy_on(device.backend()).map(Self::new)
            }
        }

        impl<X> std::fmt::Debug for $factor<X> {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                self.parts.values.describe(stringify!($factor), f)
            }
        }
    )+};
}
pub(super) use spectral_factors;

/// The values of each matrix, and whether it has failed. They stay on the device that made them.
#[derive(Clone)]
pub(crate) struct Values {
    operation: &'static str,
    /// The location of the matrices, and so of the arrays that are given out.
    location: Location,
    /// These three are a [`Report`](crate::linalg::spectrum::Report) for each matrix.
    columns: OwnedBuffer,
    units: OwnedBuffer,
    statuses: OwnedBuffer,
    /// Looking for them means waiting for a GPU, so it is put off until they are wanted.
    failures: OnceLock<Vec<Failure>>,
}

impl Values {
    /// Space for `count` values for each matrix of `a`, on its device.
    pub(super) fn beside(plan: Plan, a: &ViewMut, count: usize, location: Location) -> Result<Self> {
        let can_fail = !shape_of(a, Op::NoTrans).contains(&0);
        let columns = plan.allocate_beside(a, f64::DTYPE, [count, 1])?;
        let units = plan.allocate_beside(a, f64::DTYPE, [can_fail.into(), 1])?;
        let statuses = plan.allocate_beside(a, usize::DTYPE, [can_fail.into(), 1])?;
        Ok(Self { operation: plan.operation, location, columns, units, statuses, failures: OnceLock::new() })
    }

    pub(super) fn copy_on(&self, backend: &'static dyn Backend) -> Result<Self> {
        Ok(Self {
            operation: self.operation,
            location: if self.location.is_host() { Location::Host } else { Location::Device(backend) },
            columns: self.columns.copy_on(backend)?,
            units: self.units.copy_on(backend)?,
            statuses: self.statuses.copy_on(backend)?,
            failures: OnceLock::new(),
        })
    }

    /// The values, the units and the statuses, to be written.
    pub(super) fn outputs(&mut self) -> [Output<'_>; 3] {
        [&mut self.columns, &mut self.units, &mut self.statuses]
            .map(|array| Output::Overwritten(array.0.view_mut()))
    }

    /// The failure of a lone matrix is that of the call.
    pub(super) fn checked(self) -> Result<Self> {
        if self.columns().rank() == 2
            && let [failure] = self.failures()?
        {
            return Err(failure.error.clone());
        }
        Ok(self)
    }

    pub(super) fn columns(&self) -> View<'_> {
        self.columns.0.view()
    }

    pub(super) fn units(&self) -> View<'_> {
        self.units.0.view()
    }

    pub(super) fn vectors(&self) -> View<'_> {
        self.columns().indexed(self.columns().rank() - 1, 0)
    }

    pub fn to_array<T: Build>(&self) -> Result<T> {
        let (operation, rank) = ("values", self.vectors().rank());
        build(operation, self.location, Layout::row_major(self.vectors().shape()), |vectors| {
            let (output, inputs) =
                (Output::Overwritten(vectors.with_new_axis(rank)), [self.columns(), self.units()]);
            run_where_it_fits(operation, 0.0, output, inputs, |[column], [values, unit]| {
                out_of_unit(column, values, unit)
            })
        })
    }

    /// A row-major copy, of the kind that was factored.
    pub(super) fn copy_of<T: Build>(&self, operation: &'static str, array: View) -> Result<T> {
        build(operation, self.location, Layout::row_major(array.shape()), |copy| transfer(copy, array.view()))
    }

    /// A new matrix of this `shape` for each, which `fill` makes of the `inputs`.
    pub(super) fn make<T: Build, const I: usize>(
        &self,
        operation: &'static str,
        shape: [usize; 2],
        inputs: [View; I],
        fill: impl Fn(MatMut, [MatRef; I]) -> Result<()> + Sync,
    ) -> Result<T> {
        let layout = Layout::row_major(&matrices(batch_shape(&self.columns()), shape));
        let work = products(shape[0], shape[1], shape_of(&self.columns(), Op::NoTrans)[0]);
        build(operation, self.location, layout, |new| {
            run_where_it_fits(
                operation,
                work,
                Output::Overwritten(new),
                inputs.each_ref().map(View::view),
                |[new], inputs| fill(new, inputs),
            )
        })
    }

    pub(super) fn failures(&self) -> Result<&[Failure]> {
        if let Some(known) = self.failures.get() {
            return Ok(known);
        }
        let (operation, statuses) = (self.operation, self.statuses.0.view().into_matrix());
        let error = |_, status| match status {
            Status::NOT_FINITE => Error::NotFinite { operation },
            Status::NOT_CONVERGED => Error::NotConverged { operation },
            index => Error::NotPositiveDefinite { operation, index },
        };
        let found = if statuses.is_empty() { Vec::new() } else { list_failures(statuses, error)? };
        Ok(self.failures.get_or_init(|| found))
    }

    /// Describes a factor without reading it, which on a GPU would mean waiting.
    pub(super) fn describe(&self, name: &str, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let values = self.vectors();
        f.debug_struct(name)
            .field("values", &values.shape())
            .field("device", &format_args!("{}", values.backend()))
            .finish()
    }
}
