//! What stands in for the CUDA backend in a build without it.

use super::Backend;
use crate::{Error, Result};

const REASON: &str = "ndarray-accel was built without its `cuda` feature; enable the default features";

pub(crate) fn open_gpu(_ordinal: usize) -> Result<&'static dyn Backend> {
    Err(Error::Unavailable { library: "CUDA", reason: REASON.into() })
}

pub(crate) use open_gpu as open_gpu_with_blas;

#[cfg(feature = "mpi")]
pub(crate) fn gpu_count() -> Result<usize> {
    Ok(0)
}

pub(crate) fn is_gpu_open(_ordinal: usize) -> bool {
    false
}

pub(crate) fn diagnostics() -> Vec<String> {
    vec![REASON.into()]
}
