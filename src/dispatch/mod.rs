//! Where a call runs, and how its operands get there.
//!
//! `placement` chooses the device, with the `cost` model under `Device::auto`. `staging` copies the operands
//! that are elsewhere, and `batch` spreads an algorithm over leading axes. If memory runs out, `rollback`
//! restores what was being updated, and `streaming` takes the call through the device in pieces.

mod batch;
mod cost;
pub(crate) mod fused;
mod output;
mod pieces;
mod placement;
mod rollback;
pub(crate) mod shapes;
mod staging;
pub(crate) mod streaming;
mod transfer;

pub(crate) use batch::{
    batch_shape, matrices, over_batch, run_on_batches, run_on_host, run_where_it_fits, try_on_batches,
};
pub(crate) use cost::{Arithmetic, Factoring, Work};
pub(crate) use output::Output;
pub(crate) use pieces::in_pieces;
pub(crate) use placement::{choose_backend, resident_backend, with_cpu_fallback};
pub(crate) use rollback::with_rollback;
pub(crate) use staging::{
    MATRIX_LIMIT, Staged, broadcast, has_blas_layout, run_on_matrices, try_on_matrices,
};
pub(crate) use streaming::{run_copy, run_elementwise};
pub(crate) use transfer::{copy_in_layout, copy_on, transfer};
