//! The kernels of the Hermitian eigensolver and the SVD.

pub(crate) mod bidiagonal;
pub(crate) mod bidiagonal_halves;
pub(crate) mod bisection;
pub(crate) mod chase;
pub(crate) mod diamonds;
pub(crate) mod jacobi;
pub(crate) mod merge;
pub(crate) mod one_stage;
mod packs;
mod rotation;
mod secular;
pub(crate) mod small;
pub(crate) mod tridiagonal;
pub(super) mod vectors;
