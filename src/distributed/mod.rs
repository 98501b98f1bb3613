#![doc = include_str!("../../docs/distributed.md")]

mod consensus;
mod cyclic;
mod engine;
mod exchange;
mod factors;
mod grid;
mod matrix;
mod node;

pub use factors::{DistributedCholesky, DistributedEigh, DistributedLu, DistributedQr};
pub use grid::{Engine, Grid};
pub use matrix::DistributedMatrix;
pub use mpi;
