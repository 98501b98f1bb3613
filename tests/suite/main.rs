//! The integration tests. They run on the device that `NDARRAY_ACCEL_DEVICE` names.
//!
//! Ignored tests say what they need: a GPU, gigabytes of memory, rustc, OpenBLAS, or outside data.

mod api;
mod arrays;
mod band_solvers;
mod bands;
mod batches;
mod blas;
mod cholesky;
mod convert;
mod devices;
mod diagonals;
mod eigh;
mod endurance;
mod everyday;
mod exponentials;
mod expressions;
mod extremes;
mod factors;
mod generic;
mod guards;
mod hermitian;
mod integers;
mod inverses;
mod lapack;
mod least_squares;
#[cfg(all(feature = "cuda", target_os = "linux"))]
mod libraries;
mod like_ndarray;
mod long_sums;
mod lu;
mod matrix_equations;
mod matrix_functions;
mod memory;
mod mixed;
mod panels;
mod parts;
mod pivoted;
mod public_matrices;
mod qr;
mod random_shapes;
mod ranges;
mod reflector;
mod refusals;
mod schur;
mod sharing;
mod slabs;
mod small_values;
mod stacked_qr;
mod streams;
mod support;
mod svd;
mod threads;
mod tile_algorithms;
mod under_valgrind;
mod updates;
