//! Kernels for x86's vector instructions.

pub(crate) mod convert;
pub(crate) mod gemm;
pub(super) mod turn;
