//! The primitives of a GPU. Each file is next to the kernels that it launches.

pub(crate) mod band;
pub(crate) mod blas;
pub(crate) mod cholesky;
pub(crate) mod combine;
pub(crate) mod eigen;
pub(crate) mod elementwise;
pub(crate) mod fill;
pub(crate) mod fused;
pub(crate) mod integer;
mod matrix;
pub(crate) mod panel;
pub(crate) mod pivoted;
pub(crate) mod reflector;
pub(crate) mod schur;
pub(crate) mod sorting;
mod source;
pub(crate) mod swap_rows;
pub(crate) mod tasks;
#[cfg(test)]
mod tests;
pub(crate) mod tiny;
pub(crate) mod transfer;
pub(crate) mod transpose;
