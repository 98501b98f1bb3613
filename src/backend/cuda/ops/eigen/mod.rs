//! The kernels of the Hermitian eigensolver and the SVD.

pub(crate) mod bisection;
pub(crate) mod chase;
pub(crate) mod diamonds;
pub(crate) mod merge;
pub(crate) mod one_stage;
pub(crate) mod small;
