//! Matrices across the ranks of an MPI communicator. The [guide](crate::guide::distributed) has an example, what to
//! install, and the rules of collective calls.

mod consensus;
mod cyclic;
mod engine;
mod exchange;
mod factors;
mod grid;
mod matrix;
mod node;
mod scaling;

pub use factors::{DistributedCholesky, DistributedEigh, DistributedLu, DistributedQr};
pub use grid::{Engine, Grid};
pub use matrix::DistributedMatrix;
pub use mpi;
