//! The CPU backend: SIMD kernels, split over the caller's rayon pool.

mod ops;
mod runtime;
#[cfg(target_arch = "x86_64")]
mod simd;
mod typed;

use std::ffi::c_void;
use std::fmt;
use std::ops::Range;

pub(crate) use memory::{allocate_block, try_collect, try_collect_in_parallel};
use ops::eigen::{
    bidiagonal, bidiagonal_halves, bisection, chase, diamonds, jacobi, merge, one_stage, small, tridiagonal,
};
pub(super) use ops::fused::Plan;
pub(crate) use ops::schur::deflate_early;
use ops::*;
use runtime::*;
pub(crate) use threads::{CallInProgress, join};
use tiny::one_by_one;
use typed::for_number;
#[cfg(feature = "cuda")]
pub(super) use {convert::STREAMING_BYTES, elementwise::copy_serially, threads::map_reduce};

use super::fused::Pass;
use super::{
    Auxiliary, Backend, BidiagonalSvd, Bisection, Blas, Budget, Bulges, Coefficient, Diamonds, Elementwise,
    GpuInfo, LeafSizes, Mask, MatMut, MatRef, Memory, Merge, PanelMethod, Panels, Pivoting, RankUpdate,
    Rates, RowSwaps, Scheduling, Spectral, StripWork, Task, Tiling, Triangular, View, ViewMut,
};
use crate::tuning::cpu as tuning;
use crate::types::element::{DType, Format};
use crate::{ConversionReport, Overflow, Result};

pub(crate) struct Cpu {
    budget: Budget,
}

pub(crate) static CPU: Cpu = Cpu { budget: Budget::new(tuning::UNCOUNTED_BYTES) };

/// A second CPU backend, for data that stays on the host because its device is full. Like ndarray's, its memory has no limit.
pub(crate) static HOST: Cpu = Cpu { budget: Budget::new(usize::MAX) };

impl fmt::Display for Cpu {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("cpu")
    }
}

impl Backend for Cpu {
    fn gpu_info(&self) -> Option<&GpuInfo> {
        None
    }

    fn rates(&self) -> Rates {
        let threads = rayon::current_num_threads() as f64;
        let (double, memory) = (tuning::CORE_RATE * threads, tuning::memory_rate(threads));
        Rates {
            half: None,
            integer: None,
            single: 2.0 * double,
            double,
            memory,
            latency: tuning::LATENCY,
            slow_subnormals: true,
        }
    }
}

impl Memory for Cpu {
    fn is_host_memory(&self) -> bool {
        true
    }

    fn allocate(&self, bytes: usize) -> Result<*mut u8> {
        memory::allocate(bytes, true)
    }

    fn allocate_uninit(&self, bytes: usize) -> Result<*mut u8> {
        memory::allocate(bytes, false)
    }

    unsafe fn release(&self, start: *mut u8, bytes: usize) {
        // SAFETY: the caller guarantees what `memory::release` requires.
        unsafe { memory::release(start, bytes) }
    }

    fn budget(&self) -> &Budget {
        &self.budget
    }

    fn can_allocate(&self, bytes: usize) -> Result<bool> {
        if bytes <= tuning::UNCOUNTED_BYTES {
            return Ok(true);
        }
        let bytes = bytes.saturating_add(threads::threads() * bytes.min(tuning::THREAD_WORKSPACE_BYTES));
        Ok(self.budget().allows(bytes) && memory::could_allocate(bytes))
    }

    fn upload(&self, dst: ViewMut, src: View) -> Result<()> {
        self.copy(dst, src)
    }

    fn download(&self, dst: ViewMut, src: View) -> Result<()> {
        self.copy(dst, src)
    }
}

impl Elementwise for Cpu {
    fn copy(&self, dst: ViewMut, src: View) -> Result<()> {
        elementwise::copy(dst, src);
        Ok(())
    }

    fn zero(&self, dst: ViewMut) -> Result<()> {
        let zeros = View::zeros(dst.dtype(), dst.shape());
        self.copy(dst, zeros)
    }

    fn evaluate(&self, pass: &Pass) -> Result<()> {
        fused::evaluate(pass);
        Ok(())
    }

    fn convert(&self, dst: ViewMut, src: View, check: Option<Overflow>) -> Result<ConversionReport> {
        Ok(convert::convert(dst, src, check))
    }

    fn overlay(&self, dst: ViewMut, src: View, offset: isize, values: View) -> Result<()> {
        diagonal::overlay(dst, src, offset, values);
        Ok(())
    }
}

impl Auxiliary for Cpu {
    fn combine(
        &self,
        dst: MatMut,
        mask: Mask,
        term: Option<(Coefficient, MatRef)>,
        beta: Coefficient,
    ) -> Result<()> {
        if tiny::takes(&dst) {
            for_number!(dst.dtype(), tiny::combine(dst, mask, term, beta));
            return Ok(());
        }
        one_by_one(dst, |dst, member| {
            let term = term.map(|(alpha, src)| (alpha, member.of(src)));
            for_number!(dst.dtype(), combine::combine(dst, mask, term, beta));
            Ok(())
        })
    }

    fn transpose(&self, a: MatMut) -> Result<()> {
        for_number!(a.dtype(), transpose::square(if a.is_column_major() { a } else { a.t() }));
        Ok(())
    }

    fn swap_rows(&self, top: MatMut, mut bottom: MatMut, swaps: RowSwaps) -> Result<()> {
        if tiny::takes(&top) && swaps.stair.is_none() {
            for_number!(top.dtype(), tiny::swap_rows(top, bottom, swaps));
            return Ok(());
        }
        one_by_one(top, |top, member| {
            let swaps = RowSwaps { indices: member.of(swaps.indices), ..swaps };
            for_number!(top.dtype(), lu::swap_rows(top, member.of(bottom.view_mut()), swaps));
            Ok(())
        })
    }

    fn hermitian_moduli(&self, sums: MatMut, a: MatRef) -> Result<()> {
        sums.set_coefficients(for_number!(a.dtype(), hermitian::moduli(a)).into_iter().map(Coefficient::from))
    }
}

impl Blas for Cpu {
    fn load_linear_algebra(&self) -> Result<()> {
        Ok(())
    }

    fn gemm(&self, c: MatMut, alpha: Coefficient, a: MatRef, b: MatRef, beta: Coefficient) -> Result<()> {
        let is_short = c.rows() * c.cols() * a.cols() <= tuning::TINY_PRODUCTS;
        if tiny::takes(&c) && tiny::takes(&a) && is_short && a.dtype() == c.dtype() {
            for_number!(c.dtype(), tiny::gemm(c, alpha, a, b, beta));
            return Ok(());
        }
        one_by_one(c, |c, member| {
            for_number!(c.dtype(), blas::gemm(c, alpha, member.of(a), member.of(b), beta))
        })
    }

    fn product_workspace(&self, _dtype: DType, sizes: [usize; 3], _is_batch: bool) -> f64 {
        blas::workspace(sizes)
    }

    fn gemm_allocates_first(&self) -> bool {
        false
    }

    fn rank_update(&self, c: MatMut, update: RankUpdate, beta: Coefficient) -> Result<()> {
        one_by_one(c, |c, member| {
            let update = RankUpdate { x: member.of(update.x), y: update.y.map(|y| member.of(y)), ..update };
            for_number!(c.dtype(), blas::rank_update(c, update, beta))
        })
    }

    fn hermitian_times_vector(
        &self,
        y: MatMut,
        alpha: Coefficient,
        a: MatRef,
        x: MatRef,
        beta: Coefficient,
    ) -> Result<()> {
        for_number!(a.dtype(), hermitian::product(y, alpha, a, x, beta))
    }

    fn trmm(&self, b: MatMut, alpha: Coefficient, a: Triangular) -> Result<()> {
        one_by_one(b, |b, member| {
            for_number!(b.dtype(), blas::trmm(b, alpha, Triangular { matrix: member.of(a.matrix), ..a }))
        })
    }

    fn trsm(&self, b: MatMut, alpha: Coefficient, a: Triangular) -> Result<()> {
        if tiny::takes(&b) && a.order().pow(2) * b.cols() / 2 <= tuning::TINY_PRODUCTS {
            for_number!(b.dtype(), tiny::trsm(b, alpha, a));
            return Ok(());
        }
        one_by_one(b, |b, member| {
            for_number!(b.dtype(), blas::trsm(b, alpha, Triangular { matrix: member.of(a.matrix), ..a }))
        })
    }
}

impl Panels for Cpu {
    fn leaf_sizes(&self, dtype: DType) -> LeafSizes {
        LeafSizes {
            product: tuning::TRIANGLE_LEAF,
            solve: tuning::TRIANGLE_LEAF,
            inverse: tuning::INVERSE_LEAF / dtype.parts().pow(2),
            cholesky: tuning::CHOLESKY_LEAF,
            panel: tuning::PANEL_WIDTH,
            tall: tuning::TALL_ROWS,
            exchange_bytes: 0,
            inverted_block: None,
        }
    }

    fn largest_solve(&self, b: MatRef) -> usize {
        if b.cols() == 1 { tuning::VECTOR_SOLVE_LEAF } else { tuning::TRIANGLE_LEAF }
    }

    fn prefers_transposed(&self, a: MatRef, _method: PanelMethod) -> bool {
        !a.is_column_major() && tuning::tiles(a.rows()).1.is_some()
    }

    fn qr_panel(&self, a: MatMut, mut t: MatMut) -> Result<()> {
        one_by_one(a, |a, member| {
            a.by_columns(|a| for_number!(a.dtype(), qr::panel(a, member.of(t.view_mut()))))
        })
    }

    fn lu_panel(&self, a: MatMut, mut pivots: MatMut, origin: usize, rule: Pivoting) -> Result<()> {
        if tiny::takes(&a) && rule == Pivoting::Partial {
            for_number!(a.dtype(), tiny::lu(a, pivots, origin));
            return Ok(());
        }
        one_by_one(a, |a, member| {
            a.by_columns(|a| {
                for_number!(a.dtype(), lu::panel(a, member.of(pivots.view_mut()), origin, rule));
                Ok(())
            })
        })
    }

    fn cholesky(&self, a: MatMut) -> Result<()> {
        if tiny::takes(&a) {
            for_number!(a.dtype(), tiny::cholesky(a));
            return Ok(());
        }
        one_by_one(a, |a, _| {
            a.by_columns(|a| {
                for_number!(a.dtype(), cholesky::factor(a));
                Ok(())
            })
        })
    }

    fn splits_reflector(&self, len: usize, count: usize, _cols: usize) -> bool {
        len > 4 * count.max(16)
    }
}

impl BidiagonalSvd for Cpu {
    fn bidiagonalize(&self, mut diagonals: MatMut, a: MatMut, mut taus: [MatMut; 2]) -> Result<()> {
        one_by_one(a, |a, member| {
            let taus = taus.each_mut().map(|taus| member.of(taus.view_mut()));
            for_number!(a.dtype(), one_stage::bidiagonalize(member.of(diagonals.view_mut()), a, taus));
            Ok(())
        })
    }

    fn by_halves(&self, values: MatMut, mut sides: [MatMut; 2], diagonals: MatRef) -> Result<()> {
        let solve = match sides[0].dtype().format() {
            Some(Format::F32) => bidiagonal_halves::svd::<f32>,
            _ => bidiagonal_halves::svd::<f64>,
        };
        one_by_one(values, |values, member| {
            solve(values, sides.each_mut().map(|side| member.of(side.view_mut())), member.of(diagonals))
        })
    }

    fn by_iteration(&self, values: MatMut, mut sides: [MatMut; 2], diagonals: MatRef) -> Result<()> {
        one_by_one(values, |values, member| {
            let sides = sides.each_mut().map(|side| member.of(side.view_mut()));
            for_number!(sides[0].dtype(), bidiagonal::svd(values, sides, member.of(diagonals)));
            Ok(())
        })
    }
}

impl Spectral for Cpu {
    fn prefers_one_stage(&self, dtype: DType, order: usize) -> bool {
        order * order * dtype.size() <= tuning::one_stage_bytes()
    }

    fn tridiagonalize(&self, mut diagonals: MatMut, a: MatMut, mut taus: MatMut) -> Result<()> {
        one_by_one(a, |a, member| {
            let (diagonals, taus) = (member.of(diagonals.view_mut()), member.of(taus.view_mut()));
            for_number!(a.dtype(), one_stage::tridiagonalize(diagonals, a, taus));
            Ok(())
        })
    }

    fn iterate_tridiagonal(
        &self,
        values: MatMut,
        mut vectors: MatMut,
        first: usize,
        diagonals: MatRef,
    ) -> Result<bool> {
        if values.rows() > tuning::MOST_ITERATED_ORDER {
            return Ok(false);
        }
        one_by_one(values, |values, member| {
            for_number!(
                vectors.dtype(),
                tridiagonal::eigh(values, member.of(vectors.view_mut()), first, member.of(diagonals))
            );
            Ok(())
        })
        .map(|()| true)
    }

    fn bidiagonal_svd(&self) -> Option<&dyn BidiagonalSvd> {
        Some(self)
    }

    fn small_eigh(&self, values: MatMut, a: MatMut, with_vectors: bool, grading: f64) -> Result<()> {
        for_number!(a.dtype(), small::eigh(values, a, with_vectors, grading));
        Ok(())
    }

    fn small_svd(&self, values: MatMut, a: MatMut, right: Option<MatMut>) -> Result<()> {
        for_number!(a.dtype(), jacobi::svd(values, a, right));
        Ok(())
    }

    fn chase_bulges(&self, mut diagonals: MatMut, a: MatMut, mut bulges: Bulges) -> Result<()> {
        one_by_one(a, |a, member| {
            let bulges = match &mut bulges {
                &mut Bulges::Hermitian { keeps_reflectors } => Bulges::Hermitian { keeps_reflectors },
                Bulges::Lower { reflectors } => {
                    Bulges::Lower { reflectors: reflectors.as_mut().map(|all| member.of(all.view_mut())) }
                }
            };
            for_number!(a.dtype(), chase::chase(member.of(diagonals.view_mut()), a, bulges))
        })
    }

    fn multiply_diamonds(
        &self,
        products: MatMut,
        reflectors: MatRef,
        diamonds: Diamonds,
        waves: Range<usize>,
    ) -> Result<()> {
        one_by_one(products, |products, member| {
            for_number!(
                products.dtype(),
                diamonds::multiply(products, member.of(reflectors), diamonds, waves.clone())
            );
            Ok(())
        })
    }

    fn merge_eigenproblems(
        &self,
        Merge { half, tears, known, merged, mut vectors, first }: Merge,
    ) -> Result<()> {
        one_by_one(merged, |merged, member| {
            let (tears, known, vectors) = (member.of(tears), member.of(known), member.of(vectors.view_mut()));
            for_number!(vectors.dtype(), merge::merge(Merge { half, tears, known, merged, vectors, first }));
            Ok(())
        })
    }

    fn bisect_eigenvalues(&self, Bisection { values, first, tridiagonal, bounds }: Bisection) -> Result<()> {
        one_by_one(values, |values, member| {
            let (tridiagonal, bounds) = (member.of(tridiagonal), member.of(bounds));
            bisection::bisect(Bisection { values, first, tridiagonal, bounds });
            Ok(())
        })
    }

    fn diamond_tile(&self, _order: usize) -> usize {
        tuning::DIAMOND_TILE
    }
}

impl Scheduling for Cpu {
    fn stream(&self) -> Result<*mut c_void> {
        Ok(std::ptr::null_mut())
    }

    fn synchronize(&self) -> Result<()> {
        Ok(())
    }

    fn batch_chunk(&self, side: usize) -> usize {
        if side <= tuning::TINY_ORDER { tuning::tiny_chunk(side.max(1)) } else { 1 }
    }

    fn tiling(&self, _dtype: DType, order: usize, _count: usize) -> Tiling {
        let (width, run) = tuning::tiles(order);
        run.map_or(Tiling::in_order(width), |run| Tiling { width, run, concurrent: true })
    }

    fn run_tasks(&self, tasks: Vec<Task>) -> Result<()> {
        schedule::run(tasks)
    }

    fn in_strips(&self, head: Option<MatMut>, c: MatMut, depth: usize, work: StripWork) -> Result<()> {
        let mut tasks = if c.batch_size() > 1 { 1 } else { blas::tasks_for(c.rows(), c.cols(), depth) };
        // With too few columns to give each thread a strip, the products are parallelized instead, unless `c` is too short.
        if c.cols() < tasks * tuning::LEAST_STRIP {
            tasks = if c.rows() <= tuning::TRIANGLE_LEAF {
                tasks.min(2 * c.cols() / tuning::LEAST_STRIP)
            } else {
                1
            };
        }
        if tasks < 2 {
            work(head, c)
        } else {
            blas::share_columns(head, c, tasks, &|head, c| threads::alone(|| work(head, c)))
        }
    }
}
