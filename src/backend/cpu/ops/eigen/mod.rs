//! The kernels of the Hermitian eigensolver, each for one matrix.

pub(crate) mod chase;
pub(crate) mod diamonds;
pub(crate) mod merge;
mod secular;
pub(crate) mod small;
mod vectors;
