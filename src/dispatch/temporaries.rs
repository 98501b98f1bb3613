//! The arrays that a call of several steps keeps between them.

use super::{fused, or_on_host, run_copy, with_cpu_fallback};
use crate::Result;
use crate::backend::{Backend, Buffer, HOST, Layout, Location, Strided};
use crate::formula::Formula;
use crate::types::element::DType;

/// A new array that counts as being at `location`. As a user's host array does, one on the host stands outside any limit on memory, and
/// is taken through the current device by each step.
pub(crate) fn allocate_at(
    operation: &'static str,
    location: Location,
    dtype: DType,
    layout: Layout,
) -> Result<Strided<Buffer>> {
    match location {
        Location::Host => Strided::allocate(operation, &HOST, dtype, layout).map(Strided::into_host),
        Location::Device(backend) => Strided::allocate(operation, backend, dtype, layout),
    }
}

/// Where a call keeps such arrays.
#[derive(Clone, Copy)]
pub(super) struct Temporaries {
    operation: &'static str,
    location: Location,
}

impl Temporaries {
    pub fn on(operation: &'static str, backend: &'static dyn Backend) -> Self {
        Self { operation, location: Location::Device(backend) }
    }

    pub fn allocate(self, dtype: DType, layout: Layout) -> Result<Strided<Buffer>> {
        allocate_at(self.operation, self.location, dtype, layout)
    }

    /// The elements of a `formula`, whose first array is at `location`.
    pub fn evaluate(self, location: Location, formula: &Formula, layout: Layout) -> Result<Strided<Buffer>> {
        let mut array = self.allocate(formula.dtype(), layout)?;
        match formula.as_array() {
            // A copy transposes faster than a formula does.
            Some(source) => run_copy(self.operation, array.view_mut(), source),
            None => fused::evaluate(self.operation, location, array.view_mut(), formula),
        }?;
        Ok(array)
    }
}

/// Makes a `call` whose temporaries stay on `backend`. If there is no room for them and its results are `for_host`, it is made again with
/// them in host memory. So a failing call must not have changed anything that it reads.
pub(super) fn with_temporaries<R>(
    operation: &'static str,
    backend: &'static dyn Backend,
    for_host: bool,
    mut call: impl FnMut(&'static dyn Backend, Temporaries) -> Result<R>,
) -> Result<R> {
    with_cpu_fallback(backend, for_host, |backend| {
        or_on_host(for_host, |host| {
            call(
                backend,
                Temporaries {
                    operation,
                    location: host.map_or(Location::Device(backend), |_| Location::Host),
                },
            )
        })
    })
}
