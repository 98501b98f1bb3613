//! What a device supplies: memory, elementwise passes, products, triangular solves and panels.
//!
//! Everything here works on views that carry their element type as a value and know where they
//! live, so the layers above are neither generic nor aware of the device.

mod banded;
mod budget;
mod cpu;
#[cfg_attr(not(feature = "cuda"), path = "no_cuda.rs")]
mod cuda;
pub(crate) mod fused;
#[cfg_attr(not(feature = "cuda"), expect(dead_code, reason = "only a GPU has these primitives"))]
pub(crate) mod integer;
mod operands;
mod pivoted;
mod rates;
mod schur;
mod sorting;
mod spectral;
mod status;
mod tasks;
mod traits;
mod view;

use banded::Banded;
pub(crate) use banded::{BandSweep, Diagonals};
use budget::Budget;
pub(crate) use budget::MEMORY_EVENTS;
pub(crate) use cpu::{
    CPU, CallInProgress, HOST, allocate_block, deflate_early, join, try_collect, try_collect_in_parallel,
};
#[cfg(feature = "mpi")]
pub(crate) use cuda::gpu_count;
pub(crate) use cuda::{diagnostics, is_gpu_open, open_gpu, open_gpu_with_blas};
use num_complex::Complex64;
pub(crate) use operands::{PanelMethod, Pivoting, RankUpdate, RowSwaps, Sweeps, Symmetry, Triangular};
use pivoted::Pivots;
pub(crate) use pivoted::{HermitianPanel, PivotRule, RankOneChange};
pub(crate) use rates::Rates;
use schur::SchurForms;
pub(crate) use schur::{Balancing, Chain, Deflation, Equation, HessenbergPanel, PackedVectors, Tile};
use sorting::Sorting;
pub(crate) use sorting::{LONGEST_LINE, Order, Scatter};
use spectral::Spectral;
pub(crate) use spectral::{BANDWIDTH, BidiagonalSvd, Bisection, Bulges, Diamonds, Merge};
pub(crate) use status::Status;
use tasks::Task;
pub(crate) use tasks::{Part, Priority, Tasks, Tiled, Tiling};
use traits::{Auxiliary, Blas, Elementwise, GpuInfo, Memory, Panels, Scheduling, StripWork};
pub(crate) use traits::{Backend, LeafSizes};
pub use view::layout::Layout;
pub(crate) use view::layout::common_shape;
pub(crate) use view::mask::Mask;
pub(crate) use view::matrix::{MatMut, MatRef, Matrix, ProductPrecision, Workspace};
use view::nest::{Axis, Nest};
pub(crate) use view::storage::Location;
pub use view::storage::{Access, Borrowed, Buffer, Cow, Shared, Unique, Writable};
pub use view::strided::{Strided, View, ViewMut};
pub(crate) use view::workspace::ReadOnlyCopy;

/// A scalar of any of the four precisions, held exactly.
pub(crate) type Coefficient = Complex64;
pub(crate) const ZERO: Coefficient = Complex64::new(0.0, 0.0);
pub(crate) const ONE: Coefficient = Complex64::new(1.0, 0.0);
