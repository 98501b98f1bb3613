//! The primitives of the CPU.

mod banded;
pub(crate) mod blas;
pub(crate) mod cholesky;
pub(crate) mod combine;
pub(crate) mod convert;
pub(crate) mod diagonal;
pub(crate) mod eigen;
pub(crate) mod elementwise;
pub(crate) mod fused;
mod gemv;
pub(crate) mod hermitian;
pub(crate) mod lu;
mod masks;
pub(crate) mod pairwise;
mod pivoted;
pub(crate) mod qr;
pub(crate) mod rounding;
mod scatter;
pub(crate) mod schur;
mod sorting;
pub(crate) mod tiles;
pub(crate) mod tiny;
pub(crate) mod transpose;
mod tridiagonal;
pub(super) mod trsv;
mod updates;
