//! Hermitian eigenproblems.
//!
//! ```text
//!   A  ──band.rs──▶  band  ──a bulge chase──▶  tridiagonal  ──divide.rs──▶  values
//!                                                                │
//!   vectors  ◀──band.rs──  ◀──diamonds.rs──  its vectors  ◀──────┘
//! ```
//!
//! A reduction in one stage reads the matrix once for each column. In two, nearly all of the work is products. So a
//! matrix goes straight to tridiagonal form only if it fits the cache of a CPU, or is small enough for one block of a GPU.

pub(crate) mod band;
mod block_diagonal;
pub(super) mod diamonds;
pub(super) mod divide;
mod problem;

pub(crate) use problem::{Eigenpairs, cost, eigh, tridiagonal_eigh};
