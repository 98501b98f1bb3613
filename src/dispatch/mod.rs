//! Where a call runs, and how its operands get there.
//!
//! `placement` chooses the device, with the `cost` model under `Device::auto`. `staging` copies the operands
//! that are elsewhere, and `batch` spreads an algorithm over leading axes. If memory runs out, `rollback`
//! restores what was being updated, and `streaming` takes the call through the device in pieces. `fused`, `contraction`,
//! `sorting` and `scatter` each know how their own calls are placed and cut.

mod batch;
pub(crate) mod contraction;
mod cost;
pub(crate) mod fused;
mod output;
mod pieces;
mod placement;
mod rollback;
mod scatter;
pub(crate) mod shapes;
pub(crate) mod sorting;
mod staging;
pub(crate) mod streaming;
mod temporaries;
mod transfer;

pub(crate) use batch::{Algorithm, batch_shape, each_mut, matrices, over_batch, run_on_batches};
pub(crate) use cost::Work;
pub(crate) use output::Output;
pub(crate) use pieces::in_pieces;
pub(crate) use placement::{choose_backend, or_on_host, resident_backend, with_cpu_fallback};
pub(crate) use scatter::scatter;
pub(crate) use staging::{Call, MATRIX_LIMIT, Staged, broadcast, has_blas_layout, run_on_matrices};
pub(crate) use streaming::{run_copy, run_elementwise};
pub(crate) use temporaries::allocate_at;
pub(crate) use transfer::{copy_in_layout, copy_on, transfer};
