//! The primitives that a device supplies.
//!
//! Views passed to a method live on its backend, unless it says otherwise, and have shapes that agree.
//! Products, solves and panels take nonempty row- or column-major matrices. Work may be queued: it is done in
//! order, and is complete when a method hands a value to the host.

use std::ffi::c_void;
use std::fmt::Display;
use std::panic::RefUnwindSafe;

use super::fused::Pass;
use super::integer::IntegerProducts;
use super::{
    Banded, Budget, Coefficient, Mask, MatMut, MatRef, PanelMethod, Pivoting, Pivots, RankUpdate, Rates,
    RowSwaps, SchurForms, Sorting, Spectral, Sweeps, Task, Tiling, Triangular, View, ViewMut,
};
use crate::types::element::DType;
use crate::{Band, ConversionReport, Overflow, Result};

/// One device. Two backends are equal if they are the same device.
pub(crate) trait Backend:
    Memory
    + Elementwise
    + Auxiliary
    + Blas
    + Panels
    + Pivots
    + Banded
    + Spectral
    + SchurForms
    + Sorting
    + Scheduling
    + Display
    + Send
    + Sync
    + RefUnwindSafe
{
    /// Which GPU this is, for telling users; `None` for the CPU. Algorithms ask what a backend can do instead.
    fn gpu_info(&self) -> Option<&GpuInfo>;

    fn rates(&self) -> Rates;
}

impl dyn Backend {
    pub(crate) fn ordinal(&self) -> Option<usize> {
        self.gpu_info().map(|gpu| gpu.ordinal)
    }

    /// The most that [`can_allocate`](Memory::can_allocate) would grant now, to within a percent.
    pub(crate) fn free_bytes(&self) -> Result<usize> {
        let (mut granted, mut refused) = (0, isize::MAX as usize);
        while refused - granted > 1 + granted / 128 {
            let middle = granted.midpoint(refused);
            *(if self.can_allocate(middle)? { &mut granted } else { &mut refused }) = middle;
        }
        Ok(granted)
    }
}

impl PartialEq for dyn Backend {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::addr_eq(self, other) || self.ordinal() == other.ordinal()
    }
}

/// Allocation, and transfers to and from the host.
pub(crate) trait Memory {
    /// Whether the host can address this memory itself.
    fn is_host_memory(&self) -> bool;

    /// Allocates `bytes > 0` bytes of unspecified content, aligned for every element.
    fn allocate(&self, bytes: usize) -> Result<*mut u8>;

    /// Like `allocate`, but uninitialized: the host must not read a byte before it has been written.
    fn allocate_uninit(&self, bytes: usize) -> Result<*mut u8> {
        self.allocate(bytes)
    }

    /// # Safety
    /// `start` came from allocating that many `bytes` on this backend, and is not used again.
    unsafe fn release(&self, start: *mut u8, bytes: usize);

    /// What [`Buffer`]s are counted against.
    fn budget(&self) -> &Budget;

    /// Whether workspaces of `bytes` in total could be allocated now, along with the little that the backend's own
    /// primitives need.
    fn can_allocate(&self, bytes: usize) -> Result<bool>;

    /// From now on, freed memory is kept for reuse only while the device's pool is within `bytes`.
    fn limit_pool(&self, _bytes: usize) -> Result<()> {
        Ok(())
    }

    /// Gives back all the memory that is kept for reuse.
    fn empty_pool(&self) -> Result<()> {
        Ok(())
    }

    /// Copies `src`, which is in host memory.
    fn upload(&self, dst: ViewMut, src: View) -> Result<()>;

    /// Copies to `dst`, which is in host memory.
    fn download(&self, dst: ViewMut, src: View) -> Result<()>;
}

/// Passes over arrays of any rank, strides and element type.
pub(crate) trait Elementwise {
    fn copy(&self, dst: ViewMut, src: View) -> Result<()>;

    fn zero(&self, dst: ViewMut) -> Result<()>;

    /// See [`evaluate`](super::fused::evaluate).
    fn evaluate(&self, pass: &Pass) -> Result<()>;

    /// Rounds to another format. Losses are counted only if `check` is given.
    fn convert(&self, dst: ViewMut, src: View, check: Option<Overflow>) -> Result<ConversionReport>;

    /// Copies `src`, but takes the diagonal at `offset` from `values`.
    fn overlay(&self, dst: ViewMut, src: View, offset: isize, values: View) -> Result<()>;

    /// Copies a whole `band` in one pass if that is faster than one pass per diagonal, and returns whether it did. If `packs`,
    /// `src` holds the matrices and `dst` the packed band; otherwise the reverse. Entries outside the band are left alone.
    fn whole_band(&self, _dst: ViewMut, _src: View, _band: Band, _packs: bool) -> Result<bool> {
        Ok(false)
    }
}

/// Passes over matrices that do little arithmetic for each entry, like LAPACK's auxiliary routines.
pub(crate) trait Auxiliary {
    /// `dst ← α src + β dst` under `mask`. A missing `src`, or `dst` when `β = 0`, is not read.
    fn combine(
        &self,
        dst: MatMut,
        mask: Mask,
        term: Option<(Coefficient, MatRef)>,
        beta: Coefficient,
    ) -> Result<()>;

    /// Transposes the stored entries of one square.
    fn transpose(&self, a: MatMut) -> Result<()>;

    /// Exchanges rows of `[top; bottom]`, where `top` has a row for each exchange.
    fn swap_rows(&self, top: MatMut, bottom: MatMut, swaps: RowSwaps) -> Result<()>;

    /// Sums the moduli in each row of the Hermitian matrix whose lower triangle is `a`. The column
    /// `sums` has the element type of `a`.
    fn hermitian_moduli(&self, sums: MatMut, a: MatRef) -> Result<()>;
}

/// Products and triangular solves.
pub(crate) trait Blas {
    /// Fails if the libraries behind the methods below are missing.
    fn load_linear_algebra(&self) -> Result<()>;

    /// `c ← α a b + β c`. When `β = 0`, `c` is not read. For an f32 `c`, the factors may be f16 or bf16.
    fn gemm(&self, c: MatMut, alpha: Coefficient, a: MatRef, b: MatRef, beta: Coefficient) -> Result<()>;

    /// The most entries of workspace for each member that any method here takes, for a result of up to `m`×`n` entries and
    /// sums of up to `k` terms.
    fn product_workspace(&self, dtype: DType, sizes: [usize; 3], is_batch: bool) -> f64;

    /// Whether `gemm` takes all its workspace before it writes, so that running out of memory leaves `c` unchanged.
    fn gemm_allocates_first(&self) -> bool;

    /// The primitives for products on integer tensor cores, if the device has any. Its rates say whether to use them.
    fn integer_products(&self) -> Option<&dyn IntegerProducts> {
        None
    }

    fn set_integer_products(&self, _are_allowed: bool) {}

    /// `c ← update + β c`, on the lower triangle. A Hermitian diagonal must be real beforehand,
    /// and is real only to rounding afterwards.
    fn rank_update(&self, c: MatMut, update: RankUpdate, beta: Coefficient) -> Result<()>;

    /// `y ← α a x + β y`, for one Hermitian matrix, whose lower triangle is read only once.
    fn hermitian_times_vector(
        &self,
        y: MatMut,
        alpha: Coefficient,
        a: MatRef,
        x: MatRef,
        beta: Coefficient,
    ) -> Result<()>;

    /// `b ← α a b`.
    fn trmm(&self, b: MatMut, alpha: Coefficient, a: Triangular) -> Result<()>;

    /// `b ← α a⁻¹ b`.
    fn trsm(&self, b: MatMut, alpha: Coefficient, a: Triangular) -> Result<()>;

    /// Runs all the `sweeps` from `b` to `x` in one pass if that is faster, and returns whether it did. A missing `b`
    /// is the identity.
    fn whole_solve(&self, _x: MatMut, _sweeps: Sweeps, _b: Option<MatRef>) -> Result<bool> {
        Ok(false)
    }
}

/// The leaves of the factorizations, and what the backend prefers for them.
pub(crate) trait Panels {
    fn leaf_sizes(&self, dtype: DType) -> LeafSizes;

    /// The largest triangle that `trsm` takes, for right-hand sides like `b`.
    fn largest_solve(&self, b: MatRef) -> usize;

    /// The most columns of `a` that one panel can have.
    fn widest_panel(&self, a: MatRef, _method: PanelMethod) -> usize {
        self.leaf_sizes(a.dtype()).panel
    }

    /// Whether factoring the square `a` is faster in the other layout, with both transpositions counted.
    fn prefers_transposed(&self, a: MatRef, method: PanelMethod) -> bool;

    /// Householder QR of a panel no wider than tall. Writes the upper triangle of `t`.
    fn qr_panel(&self, a: MatMut, t: MatMut) -> Result<()>;

    /// Whether `qr_panel` would take all of `a`, and would itself rescale columns that are near overflow.
    fn qr_panel_makes_headroom(&self, _a: MatRef) -> bool {
        false
    }

    /// LU of a panel no wider than tall. Its rows are numbered from `origin` in `pivots`. Under a
    /// zero pivot nothing is divided.
    fn lu_panel(&self, a: MatMut, pivots: MatMut, origin: usize, rule: Pivoting) -> Result<()>;

    /// Cholesky of the lower triangle. From the first pivot that is not positive, the diagonal is NaN.
    fn cholesky(&self, a: MatMut) -> Result<()>;

    /// Does a whole Cholesky factorization of any order if that is faster, and returns whether it did. The diagonal must be real.
    fn whole_cholesky(&self, _a: MatMut) -> Result<bool> {
        Ok(false)
    }

    /// Does `c ← (I − V T Vᴴ) c` in one fused pass if that is faster, and returns whether it did. `V` is `v` under `mask`.
    fn reflect(&self, _c: MatMut, _v: MatRef, _mask: Mask, _t: Triangular) -> Result<bool> {
        Ok(false)
    }

    /// Whether to apply `count` Householder vectors of length `len` to `cols` columns as two products: one with
    /// their unit triangle, and one with the rest. Otherwise all of `V` is copied, to make a single product.
    fn splits_reflector(&self, len: usize, count: usize, cols: usize) -> bool;
}

/// The order in which work runs.
pub(crate) trait Scheduling {
    /// The stream on which work is queued, with its context made current; null for the CPU.
    fn stream(&self) -> Result<*mut c_void>;

    /// False once the device has failed for good.
    fn is_alive(&self) -> bool {
        true
    }

    fn synchronize(&self) -> Result<()>;

    /// Waits for the work that other libraries have queued on this device too.
    fn synchronize_with_others(&self) -> Result<()> {
        Ok(())
    }

    /// Runs both closures, concurrently if the device can. They follow all earlier work, and all later work follows them.
    fn overlap(
        &self,
        arithmetic: &mut dyn FnMut() -> Result<()>,
        transfers: &mut (dyn FnMut() -> Result<()> + Send),
    ) -> Result<()> {
        arithmetic().and_then(|()| transfers())
    }

    /// The most matrices, with no side longer than `side`, that should go through all the steps of an algorithm
    /// together. A CPU takes what stays in its cache, and a GPU takes them all.
    fn batch_chunk(&self, side: usize) -> usize;

    /// The tiles for factoring `count` matrices whose shorter side is `order`.
    fn tiling(&self, dtype: DType, order: usize, count: usize) -> Tiling;

    /// Runs each task after those that it names, until one fails.
    fn run_tasks(&self, tasks: Vec<Task>) -> Result<()>;

    /// Runs `work` on all of `[head; c]`, or on strips of its columns in parallel. Each entry of `c` costs `depth` multiply-adds.
    fn in_strips(&self, head: Option<MatMut>, c: MatMut, _depth: usize, work: StripWork) -> Result<()> {
        work(head, c)
    }
}

/// The sizes at which the recursive algorithms hand over to a backend. A backend is never given more.
#[derive(Clone, Copy, Debug)]
pub(crate) struct LeafSizes {
    /// The order of a triangular or Hermitian factor of a product.
    pub product: usize,
    /// The order of a triangular solve for many right-hand sides.
    pub solve: usize,
    /// The order of a triangle that is inverted by solving for the identity.
    pub inverse: usize,
    pub cholesky: usize,
    /// The width of a QR or LU panel that can be of any height.
    pub panel: usize,
    /// The height from which a QR panel is faster by products than a column at a time.
    pub tall: usize,
    /// The most workspace through which the parts of one panel exchange data.
    pub exchange_bytes: usize,
    /// The order of the diagonal blocks that are worth inverting, to speed up many solves with one triangle.
    pub inverted_block: Option<usize>,
}

/// Work on `[head; c]` that treats each column apart from the others.
pub(crate) type StripWork<'a> = &'a (dyn Fn(Option<MatMut>, MatMut) -> Result<()> + Sync);

/// What the rest of the crate may know of a GPU.
#[derive(Clone, Debug)]
pub(crate) struct GpuInfo {
    pub ordinal: usize,
    pub name: String,
}
