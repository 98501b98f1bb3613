//! The CUDA backend. NVIDIA's libraries are loaded at run time.

mod diagnostics;
mod gpu;
mod jit;
mod ops;
mod runtime;

use std::ffi::c_void;
use std::fmt;
use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;

pub(crate) use diagnostics::diagnostics;
use gpu::Gpu;
use ops::*;
use runtime::context::Context;

use super::fused::Pass;
use super::integer::{IntegerProducts, PRODUCT_EVENTS};
use super::{
    Auxiliary, Backend, Bisection, Blas, Budget, Bulges, Coefficient, Diamonds, Elementwise, GpuInfo,
    LeafSizes, Mask, MatMut, MatRef, Memory, Merge, ONE, PanelMethod, Panels, Pivoting, RankUpdate, Rates,
    RowSwaps, Scheduling, Spectral, Sweeps, Task, Tiling, Triangular, View, ViewMut, ZERO,
};
use crate::tuning::gpu as tuning;
use crate::types::element::{DType, HasDType};
use crate::{Band, ConversionReport, Overflow, Result};

pub(crate) fn open_gpu(ordinal: usize) -> Result<&'static dyn Backend> {
    Gpu::open(ordinal).map(Gpu::backend)
}

/// Like [`open_gpu`], but it fails unless cuBLAS is there too.
pub(crate) fn open_gpu_with_blas(ordinal: usize) -> Result<&'static dyn Backend> {
    Gpu::open(ordinal)?.cublas().and_then(|_| open_gpu(ordinal))
}

#[cfg(feature = "mpi")]
pub(crate) fn gpu_count() -> Result<usize> {
    runtime::driver::Driver::get().map(|driver| driver.cards)
}

pub(crate) fn is_gpu_open(ordinal: usize) -> bool {
    Gpu::is_open(ordinal)
}

impl fmt::Display for Gpu {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "cuda:{}", self.card.ordinal)
    }
}

impl Backend for Gpu {
    fn gpu_info(&self) -> Option<&GpuInfo> {
        Some(&self.info)
    }

    fn rates(&self) -> Rates {
        Rates { integer: self.rates.integer.filter(|_| self.allows_integers.load(Relaxed)), ..self.rates }
    }
}

impl Memory for Gpu {
    fn is_host_memory(&self) -> bool {
        false
    }

    fn allocate(&self, bytes: usize) -> Result<*mut u8> {
        self.allocator.allocate(self, bytes)
    }

    unsafe fn release(&self, start: *mut u8, _bytes: usize) {
        // SAFETY: the caller guarantees what `Allocator::release` requires.
        let released = unsafe { self.allocator.release(self, start) };
        // Releasing fails only in a broken context, and the next call on that context reports the error.
        drop(released);
    }

    fn budget(&self) -> &Budget {
        &self.budget
    }

    fn can_allocate(&self, bytes: usize) -> Result<bool> {
        let bytes = bytes.saturating_add(fill::EXCHANGE_BYTES);
        Ok(self.budget.allows(bytes) && self.allocator.has_free(self, bytes, self.budget.spent())?)
    }

    fn limit_pool(&self, bytes: usize) -> Result<()> {
        self.allocator.limit_pool(self, bytes)
    }

    fn empty_pool(&self) -> Result<()> {
        self.allocator.empty_pool(self)
    }

    fn upload(&self, dst: ViewMut, src: View) -> Result<()> {
        transfer::upload(self, dst, src)
    }

    fn download(&self, dst: ViewMut, src: View) -> Result<()> {
        transfer::download(self, dst, src)
    }
}

impl Elementwise for Gpu {
    fn copy(&self, dst: ViewMut, src: View) -> Result<()> {
        elementwise::copy(self, dst, src)
    }

    fn zero(&self, dst: ViewMut) -> Result<()> {
        fill::zero(self, dst)
    }

    fn evaluate(&self, pass: &Pass) -> Result<()> {
        fused::evaluate(self, &pass.recipe, &pass.outputs, &pass.inputs, pass.nest.clone())
    }

    fn convert(&self, dst: ViewMut, src: View, check: Option<Overflow>) -> Result<ConversionReport> {
        elementwise::convert(self, dst, src, check)
    }

    fn overlay(&self, dst: ViewMut, src: View, offset: isize, values: View) -> Result<()> {
        elementwise::band::overlay(self, dst, src, offset, values)
    }

    fn whole_band(&self, dst: ViewMut, src: View, band: Band, packs: bool) -> Result<bool> {
        elementwise::band::copy_band(self, dst, src, band, packs).map(|()| true)
    }
}

impl Auxiliary for Gpu {
    fn combine(
        &self,
        dst: MatMut,
        mask: Mask,
        term: Option<(Coefficient, MatRef)>,
        beta: Coefficient,
    ) -> Result<()> {
        combine::combine(self, dst, mask, term, beta)
    }

    fn transpose(&self, a: MatMut) -> Result<()> {
        transpose::transpose(self, a)
    }

    fn swap_rows(&self, top: MatMut, bottom: MatMut, swaps: RowSwaps) -> Result<()> {
        swap_rows::rows(self, top, bottom, swaps)
    }

    fn hermitian_moduli(&self, sums: MatMut, a: MatRef) -> Result<()> {
        blas::hemv::product(self, sums, ONE, a, None, ZERO)
    }
}

/// Reports a native step that takes this many multiplications for each entry of its `result`.
fn report_native(result: &MatMut, each: usize) {
    tracing::trace!(target: PRODUCT_EVENTS, native = result.batch_size() * result.rows() * result.cols() * each);
}

impl Blas for Gpu {
    fn load_linear_algebra(&self) -> Result<()> {
        self.with_cublas(f64::DTYPE, |_, _| Ok(()))
    }

    fn gemm(&self, c: MatMut, alpha: Coefficient, a: MatRef, b: MatRef, beta: Coefficient) -> Result<()> {
        report_native(&c, a.cols());
        let multiply = if blas::small_gemm::is_small(&c, a) { blas::small_gemm::small } else { blas::gemm };
        multiply(self, c, alpha, a, b, beta)
    }

    fn product_workspace(&self, dtype: DType, sizes: [usize; 3], is_batch: bool) -> f64 {
        blas::workspace(dtype, sizes, is_batch)
    }

    fn gemm_allocates_first(&self) -> bool {
        true
    }

    fn integer_products(&self) -> Option<&dyn IntegerProducts> {
        Some(self)
    }

    fn set_integer_products(&self, are_allowed: bool) {
        self.allows_integers.store(are_allowed, Relaxed);
    }

    fn rank_update(&self, c: MatMut, update: RankUpdate, beta: Coefficient) -> Result<()> {
        report_native(&c, update.products().count() * update.x.cols() / 2);
        blas::rank_update(self, c, update, beta)
    }

    fn hermitian_times_vector(
        &self,
        y: MatMut,
        alpha: Coefficient,
        a: MatRef,
        x: MatRef,
        beta: Coefficient,
    ) -> Result<()> {
        blas::hemv::product(self, y, alpha, a, Some(x), beta)
    }

    fn trmm(&self, b: MatMut, alpha: Coefficient, a: Triangular) -> Result<()> {
        report_native(&b, a.order() / 2);
        blas::trmm(self, b, alpha, a)
    }

    fn trsm(&self, b: MatMut, alpha: Coefficient, a: Triangular) -> Result<()> {
        report_native(&b, a.order() / 2);
        if tiny::solves(a.matrix) {
            tiny::trsm(self, b, alpha, a)
        } else if blas::trsv::takes(b.view()) {
            blas::trsv::solve(self, b, alpha, a)
        } else {
            blas::trsm::solve(self, b, alpha, a)
        }
    }

    fn whole_solve(&self, x: MatMut, sweeps: Sweeps, b: Option<MatRef>) -> Result<bool> {
        if tiny::solves(sweeps.lower.matrix) {
            tiny::solve(self, x, sweeps, b).map(|()| true)
        } else {
            Ok(false)
        }
    }
}

impl Panels for Gpu {
    fn leaf_sizes(&self, dtype: DType) -> LeafSizes {
        LeafSizes {
            product: tuning::PRODUCT_LEAF,
            solve: blas::trsm::solve_order(self, dtype),
            inverse: tuning::INVERSE_LEAF,
            cholesky: tuning::CHOLESKY_LEAF,
            panel: panel::STREAMED_WIDTH,
            tall: tuning::TALL_ROWS,
            exchange_bytes: fill::EXCHANGE_BYTES,
            inverted_block: Some(tuning::INVERTED_BLOCK),
        }
    }

    fn largest_solve(&self, b: MatRef) -> usize {
        if blas::trsv::takes(b) { b.rows() } else { blas::trsm::solve_order(self, b.dtype()) }
    }

    fn widest_panel(&self, a: MatRef, method: PanelMethod) -> usize {
        panel::widest(self, a, method)
    }

    fn prefers_transposed(&self, a: MatRef, method: PanelMethod) -> bool {
        matches!(method, PanelMethod::Lu(_)) && a.is_column_major() && a.rows() >= tuning::ROW_MAJOR_LU_ORDER
    }

    fn qr_panel(&self, a: MatMut, t: MatMut) -> Result<()> {
        report_native(&a, 3 * a.cols() / 2);
        panel::qr(self, a, t)
    }

    fn qr_panel_makes_headroom(&self, a: MatRef) -> bool {
        panel::is_in_one_block(self, a)
    }

    fn lu_panel(&self, a: MatMut, pivots: MatMut, origin: usize, rule: Pivoting) -> Result<()> {
        report_native(&a, a.cols() / 2);
        if rule == Pivoting::Partial && tiny::factors(a.view()) {
            return tiny::lu(self, a, pivots, origin);
        }
        panel::lu(self, a, pivots, origin, rule)
    }

    fn cholesky(&self, a: MatMut) -> Result<()> {
        report_native(&a, a.cols() / 6);
        if tiny::factors(a.view()) { tiny::cholesky(self, a) } else { cholesky::factor(self, a) }
    }

    fn whole_cholesky(&self, a: MatMut) -> Result<bool> {
        cholesky::cusolver::factor(self, a)
    }

    fn reflect(&self, mut c: MatMut, v: MatRef, mask: Mask, t: Triangular) -> Result<bool> {
        let is_done = reflector::fused(self, c.view_mut(), v, mask, t)?;
        report_native(&c, if is_done { 2 * t.order() } else { 0 });
        Ok(is_done)
    }

    fn splits_reflector(&self, len: usize, count: usize, cols: usize) -> bool {
        // A second product means a second pass over `W`, which is large if there are many columns.
        len > 16 * count && cols <= 8 * count
    }
}

impl Spectral for Gpu {
    fn small_eigh(&self, values: MatMut, a: MatMut, with_vectors: bool, grading: f64) -> Result<()> {
        eigen::small::eigh(self, values, a, with_vectors, grading)
    }

    fn small_svd(&self, values: MatMut, a: MatMut, right: Option<MatMut>) -> Result<()> {
        eigen::small::svd(self, values, a, right)
    }

    fn prefers_one_stage(&self, _dtype: DType, order: usize) -> bool {
        order <= eigen::one_stage::MOST_ORDER
    }

    fn tridiagonalize(&self, diagonals: MatMut, a: MatMut, taus: MatMut) -> Result<()> {
        eigen::one_stage::tridiagonalize(self, diagonals, a, taus)
    }

    fn chase_bulges(&self, diagonals: MatMut, a: MatMut, bulges: Bulges) -> Result<()> {
        eigen::chase::chase(self, diagonals, a, bulges)
    }

    fn multiply_diamonds(
        &self,
        products: MatMut,
        reflectors: MatRef,
        diamonds: Diamonds,
        waves: Range<usize>,
    ) -> Result<()> {
        eigen::diamonds::multiply(self, products, reflectors, diamonds, waves)
    }

    fn merge_eigenproblems(&self, merge: Merge) -> Result<()> {
        eigen::merge::merge(self, merge)
    }

    fn bisect_eigenvalues(&self, bisection: Bisection) -> Result<()> {
        eigen::bisection::bisect(self, bisection)
    }

    fn diamond_tile(&self, order: usize) -> usize {
        tuning::diamond_tile(order)
    }

    fn least_joined_diamond(&self) -> usize {
        tuning::LEAST_JOINED_DIAMOND
    }
}

impl Scheduling for Gpu {
    fn stream(&self) -> Result<*mut c_void> {
        Ok(self.lend_stream()?.cast())
    }

    fn is_alive(&self) -> bool {
        Context::is_alive(self)
    }

    fn synchronize(&self) -> Result<()> {
        self.wait()
    }

    fn synchronize_with_others(&self) -> Result<()> {
        self.wait_for_all()
    }

    fn overlap(
        &self,
        arithmetic: &mut dyn FnMut() -> Result<()>,
        transfers: &mut (dyn FnMut() -> Result<()> + Send),
    ) -> Result<()> {
        tasks::overlap(self, arithmetic, transfers)
    }

    fn batch_chunk(&self, _side: usize) -> usize {
        usize::MAX
    }

    fn tiling(&self, dtype: DType, order: usize, count: usize) -> Tiling {
        let (width, concurrent) = tuning::tiles(dtype.size(), order, count);
        Tiling { concurrent, ..Tiling::in_order(width) }
    }

    fn run_tasks(&self, tasks: Vec<Task>) -> Result<()> {
        tasks::run(self, tasks)
    }
}
