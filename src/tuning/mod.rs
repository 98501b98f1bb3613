//! The numbers that were chosen for speed, each with its reason. They can change a result's rounding, but never whether
//! it is right. Sizes that a kernel's code fixes are defined with that kernel.
//!
//! They were measured on an H100, an H200, 16 Xeon cores, and 2 cores of two EPYCs and of two older Xeons.

pub(crate) mod algo;
pub(crate) mod auto;
pub(crate) mod cpu;
#[cfg(feature = "mpi")]
pub(crate) mod distributed;
pub(crate) mod fused;
#[cfg(feature = "cuda")]
pub(crate) mod gpu;
pub(crate) mod integer;
pub(crate) mod mixed;
pub(crate) mod schur;
