//! Products and triangular solves: faer's sequential kernels, on pieces shared out among threads.

use faer::linalg::matmul::matmul_with_conj;
use faer::linalg::matmul::triangular::{self, BlockStructure};
use faer::linalg::triangular_solve as solve;
use faer::{Accum, Conj, Par};

use super::combine::combine;
#[cfg(target_arch = "x86_64")]
use super::pairwise::PACKED_RUN;
use super::pairwise::{Product, RUN};
use super::{gemv, trsv};
use crate::backend::cpu::runtime::threads::{alone, join, threads};
#[cfg(target_arch = "x86_64")]
use crate::backend::cpu::simd::gemm::{repays_packing, try_product, try_solve};
use crate::backend::cpu::typed::Native;
use crate::backend::{
    Coefficient, Mask, MatMut, MatRef, Matrix, ONE, RankUpdate, StripWork, Symmetry, Triangular, Workspace,
    ZERO,
};
use crate::tuning::cpu::{LEAST_GRAM, LEAST_PIECE, LEAST_TASKS, PIECES_PER_THREAD, STRIP, TASK_PRODUCTS};
use crate::types::element::{DType, Format};
use crate::{Result, Triangle, UnitDiag};

/// Pieces end on multiples of this, to keep the kernels' vectors full.
const GRAIN: usize = 8;
/// The fewest terms of a sum that threads share.
const SHARED_SUM: usize = 4096;

/// Runs two fallible parts of a job in parallel.
pub(crate) fn both(
    first: impl FnOnce() -> Result<()> + Send,
    second: impl FnOnce() -> Result<()> + Send,
) -> Result<()> {
    let (first, second) = join(first, second);
    first.and(second)
}

/// How many threads a job of `m·n·k` multiplications can use. A thin one is bound by memory, and
/// takes as long as one of a few columns.
pub(crate) fn tasks_for(m: usize, n: usize, k: usize) -> usize {
    match (m.max(GRAIN) * n.max(GRAIN)).saturating_mul(k) / TASK_PRODUCTS {
        0..LEAST_TASKS => 1,
        tasks => tasks.min(threads()),
    }
}

/// A large product has several pieces for each thread, so that the faster cores can relieve the slower.
fn pieces_for(product: &Product, threads: usize) -> usize {
    let ((m, n), k) = (product.c.shape(), product.a.cols());
    let tasks = tasks_for(m, n, k).min(threads);
    // The packed kernel shares out a piece's blocks instead, which takes less packing.
    #[cfg(target_arch = "x86_64")]
    if repays_packing(product) {
        return tasks;
    }
    let share = m * n / tasks / PIECES_PER_THREAD;
    let large = tasks > 1 && share >= LEAST_PIECE && share.saturating_mul(k) >= TASK_PRODUCTS;
    if large { tasks * PIECES_PER_THREAD } else { tasks }
}

/// The most entries of workspace that a product, or a triangular kernel, of up to these sizes takes.
pub(crate) fn workspace([m, n, k]: [usize; 3]) -> f64 {
    let (threads, strip) = (tasks_for(m, n, k) as f64, (STRIP * STRIP) as f64);
    let (halvings, [m, n, k]) =
        (k.div_ceil(RUN).next_power_of_two().ilog2(), [m, n, k].map(|len| len as f64));
    // Each thread may `pack` a small factor, and copy a strip of the result.
    let copies = threads * (k * n.max(m)).min(4.0 * strip) + (m * n).min(threads * strip);
    // Each halving of a sum takes a partial result. Only a result that is thin beside the sum is halved, or shared along it.
    let shared = if k >= SHARED_SUM as f64 { m.min(n).min(k / 32.0) * k / 16.0 } else { 0.0 };
    let halvings = f64::from(halvings);
    copies + shared * halvings + (m * n * halvings).min(threads * m.max(n) * k / 7.0)
}

/// Where to cut `len` so that `tasks / 2` of the tasks get their share, if it is long enough.
pub(crate) fn cut(len: usize, tasks: usize) -> Option<usize> {
    let at = (len / tasks * (tasks / 2)).next_multiple_of(GRAIN);
    (0 < at && at < len).then_some(at)
}

pub(crate) fn gemm<T: Native>(
    c: MatMut,
    alpha: Coefficient,
    a: MatRef,
    b: MatRef,
    beta: Coefficient,
) -> Result<()> {
    if a.dtype() != c.dtype() {
        // No portable instruction multiplies f16, and widening them is exact.
        let widened = |factor: MatRef| {
            let mut wide = c.workspace(factor.rows(), factor.cols())?;
            c.backend().convert(wide.view_mut().into_strided(), factor.into_strided(), None).map(|_| wide)
        };
        let (a, b) = (widened(a)?, widened(b)?);
        return gemm::<T>(c, alpha, a.view(), b.view(), beta);
    }
    if c.is_conjugated() {
        return gemm::<T>(c.conj(), alpha.conj(), a.conj(), b.conj(), beta.conj());
    }
    let (mut c, a, b) = if c.is_column_major() { (c, a, b) } else { (c.t(), b.t(), a.t()) };
    if c.rows().min(c.cols()) == 1 {
        let (c, a, b) = if c.cols() == 1 { (c, a, b) } else { (c.t(), b.t(), a.t()) };
        let product = Product { c, mask: Mask::ALL, alpha, a, b, beta };
        return if gemv::takes(&product) {
            gemv::gemv::<T>(product)
        } else {
            shared_gemm::<T>(product, threads())
        };
    }
    let mirror = [Symmetry::Symmetric, Symmetry::Hermitian]
        .into_iter()
        .find(|symmetry| symmetry.mirror(a).is_same_as(b));
    let is_worth_halving = beta == ZERO && alpha.im == 0.0 && c.rows().min(a.cols()) >= LEAST_GRAM;
    let Some(symmetry) = mirror.filter(|_| is_worth_halving) else {
        return shared_gemm::<T>(Product { c, mask: Mask::ALL, alpha, a, b, beta }, threads());
    };
    // A matrix times its own transpose is symmetric, so half of it is a copy.
    shared_gemm::<T>(Product { c: c.view_mut(), mask: Mask::LOWER, alpha, a, b, beta }, threads())?;
    reflect::<T>(c, symmetry);
    Ok(())
}

/// Copies the lower triangle to the upper.
fn reflect<T: Native>(c: MatMut, symmetry: Symmetry) {
    let order = c.rows();
    if order > GRAIN {
        let [c11, c12, c21, c22] = c.quarters(order / 2);
        combine::<T>(c12, Mask::ALL, Some((ONE, symmetry.mirror(c21.view()))), ZERO);
        return [c11, c22].into_iter().for_each(|block| reflect::<T>(block, symmetry));
    }
    let mut c = c.stored::<T>();
    for j in 0..order {
        (0..j).for_each(|i| c[(i, j)] = c[(j, i)].conj_if(symmetry == Symmetry::Hermitian));
    }
}

/// A small result of a long sum is shared out along the sum, and any other by blocks of the result. The `threads`
/// are those that have no other part of the sum.
fn shared_gemm<T: Native>(product: Product, threads: usize) -> Result<()> {
    let ((m, n), k) = (product.c.shape(), product.a.cols());
    if k >= SHARED_SUM && k / 32 >= m.max(n) && (m.max(GRAIN) * n).saturating_mul(k) >= 8 * TASK_PRODUCTS {
        let half = |product: Product| shared_gemm::<T>(product, threads.div_ceil(2));
        return product.bisect::<T>(|first, second| both(|| half(first), || half(second)));
    }
    let is_whole = product.mask.covers((m, n));
    let tasks = if is_whole { pieces_for(&product, threads) } else { tasks_for(m, n / 2, k).min(threads) };
    let multiply =
        || if is_whole { tiled_gemm::<T>(product, tasks) } else { lower_gemm::<T>(product, tasks) };
    // A small product stays on this thread, or the packed kernel would wake others for its blocks.
    if tasks > 1 { multiply() } else { alone(multiply) }
}

fn tiled_gemm<T: Native>(product: Product, tasks: usize) -> Result<()> {
    let (m, n) = product.c.shape();
    let Some(at) = cut(m.max(n), tasks) else { return serial_gemm::<T>(product) };
    let [first, second] =
        if m > n { product.split_rows(at) } else { product.t().split_rows(at).map(Product::t) };
    both(|| tiled_gemm::<T>(first, tasks / 2), || tiled_gemm::<T>(second, tasks - tasks / 2))
}

pub(crate) fn rank_update<T: Native>(mut c: MatMut, update: RankUpdate, beta: Coefficient) -> Result<()> {
    if c.is_conjugated() {
        return rank_update::<T>(c.conj(), update.conj(), beta.conj());
    }
    update.products().zip([beta, ONE]).try_for_each(|((alpha, a, b), beta)| {
        shared_gemm::<T>(Product { c: c.view_mut(), mask: Mask::LOWER, alpha, a, b, beta }, threads())
    })
}

/// With AVX2, faer's c64 triangular kernel (private-gemm-x86 0.1.22) also writes entries beyond the diagonal.
/// So it is given a copy, which is kept small.
fn spills<T: Native>() -> bool {
    T::DTYPE == DType::Complex(Format::F64)
}

/// The lower triangle of a product. The square under the two diagonal blocks is as much work as both.
fn lower_gemm<T: Native>(product: Product, tasks: usize) -> Result<()> {
    let order = product.c.rows();
    let blocks = if spills::<T>() && order > STRIP { 2 } else { tasks.min(2) };
    let Some(at) = cut(order, blocks) else { return serial_gemm::<T>(product) };
    let Product { c, mask, alpha, a, b, beta } = product;
    let ([c11, _, c21, c22], a, b) = (c.quarters(at), a.split_rows(at), b.split_cols(at));
    let triangle = |c, a, b| lower_gemm::<T>(Product { c, mask, alpha, a, b, beta }, tasks.div_ceil(4));
    both(
        || {
            tiled_gemm::<T>(
                Product { c: c21, mask: Mask::ALL, alpha, a: a.1, b: b.0, beta },
                tasks.div_ceil(2),
            )
        },
        || both(|| triangle(c11, a.0, b.0), || triangle(c22, a.1, b.1)),
    )
}

/// A whole product or its lower triangle, as one piece.
fn serial_gemm<T: Native>(product: Product) -> Result<()> {
    #[cfg(target_arch = "x86_64")]
    let mut product = product;
    #[cfg(target_arch = "x86_64")]
    if product.a.cols() <= PACKED_RUN && try_product(product.reborrow()) {
        return Ok(());
    }
    if product.is_long() {
        return product
            .bisect::<T>(|first, second| serial_gemm::<T>(first).and_then(|()| serial_gemm::<T>(second)));
    }
    let Product { mut c, mask, alpha, a, b, beta } = product;
    let (packed, alpha) = (pack::<T>(b, a.rows())?, T::from_complex64(alpha));
    let b = packed.as_ref().map_or(b, Matrix::view);
    let (lhs, rhs) = (a.stored::<T>(), b.stored::<T>());
    if mask.covers(c.shape()) {
        let accumulate = prescale::<T>(c.view_mut(), mask, beta);
        matmul_with_conj(
            c.stored::<T>(),
            accumulate,
            lhs,
            a.conjugation(),
            rhs,
            b.conjugation(),
            alpha,
            Par::Seq,
        );
        return Ok(());
    }
    let multiply = |c: MatMut, accumulate: Accum| {
        triangular::matmul_with_conj(
            c.stored::<T>(),
            BlockStructure::TriangularLower,
            accumulate,
            lhs,
            BlockStructure::Rectangular,
            a.conjugation(),
            rhs,
            BlockStructure::Rectangular,
            b.conjugation(),
            alpha,
            Par::Seq,
        );
    };
    if spills::<T>() {
        let mut copy = c.workspace(c.rows(), c.cols())?;
        combine::<T>(copy.view_mut(), mask.zero_elsewhere(), Some((beta, c.view())), ZERO);
        multiply(copy.view_mut(), Accum::Add);
        combine::<T>(c, mask, Some((ONE, copy.view())), ZERO);
    } else {
        let accumulate = prescale::<T>(c.view_mut(), mask, beta);
        multiply(c, accumulate);
    }
    Ok(())
}

/// faer rereads a small right factor where it lies, for every few of the product's `rows`. If its rows
/// are pages apart they compete for the same places in the cache, and a copy is much faster.
fn pack<T: Native>(b: MatRef, rows: usize) -> Result<Option<Workspace>> {
    let spread = b.t().leading_dimension().is_some_and(|stride| stride * size_of::<T>() >= 4096);
    (spread && rows >= 128 && b.rows() * b.cols() <= 4 * STRIP * STRIP)
        .then(|| b.to_column_major())
        .transpose()
}

/// faer knows only `β = 0` and `β = 1`.
fn prescale<T: Native>(c: MatMut, mask: Mask, beta: Coefficient) -> Accum {
    if beta != ZERO && beta != ONE {
        combine::<T>(c, mask, None, beta);
    }
    if beta == ZERO { Accum::Replace } else { Accum::Add }
}

/// Gives each of the `tasks` its share of the columns of `[head; c]`.
pub(crate) fn share_columns(head: Option<MatMut>, c: MatMut, tasks: usize, work: StripWork) -> Result<()> {
    let Some(at) = cut(c.cols(), tasks) else { return work(head, c) };
    let (heads, (left, right)) = (head.map(|head| head.split_cols(at)).unzip(), c.split_cols(at));
    both(
        || share_columns(heads.0, left, tasks / 2, work),
        || share_columns(heads.1, right, tasks - tasks / 2, work),
    )
}

/// Runs `kernel` on strips of `b`'s columns, which a triangular matrix acts on independently.
fn for_each_strip(b: MatMut, kernel: &(impl Fn(MatMut) -> Result<()> + Sync)) -> Result<()> {
    let tasks = tasks_for(b.rows(), b.cols(), b.rows());
    share_columns(None, b, tasks, &|_, mut rest| {
        while rest.cols() > STRIP {
            let strip;
            (strip, rest) = rest.split_cols(STRIP);
            kernel(strip)?;
        }
        kernel(rest)
    })
}

pub(crate) fn trmm<T: Native>(b: MatMut, alpha: Coefficient, a: Triangular) -> Result<()> {
    if b.is_conjugated() {
        return trmm::<T>(b.conj(), alpha.conj(), a.conj_if(true));
    }
    if b.cols() == 1 {
        trsv::apply::<T>(b, alpha, a, false);
        return Ok(());
    }
    let structure = match (a.triangle, a.diag) {
        (Triangle::Upper, UnitDiag::No) => BlockStructure::TriangularUpper,
        (Triangle::Upper, UnitDiag::Yes) => BlockStructure::UnitTriangularUpper,
        (Triangle::Lower, UnitDiag::No) => BlockStructure::TriangularLower,
        (Triangle::Lower, UnitDiag::Yes) => BlockStructure::UnitTriangularLower,
    };
    for_each_strip(b, &|strip| {
        let mut old = strip.workspace(strip.rows(), strip.cols())?;
        old.assign(Mask::ALL, strip.view())?;
        triangular::matmul_with_conj(
            strip.stored::<T>(),
            BlockStructure::Rectangular,
            Accum::Replace,
            a.matrix.stored::<T>(),
            structure,
            a.matrix.conjugation(),
            old.view().stored::<T>(),
            BlockStructure::Rectangular,
            Conj::No,
            T::from_complex64(alpha),
            Par::Seq,
        );
        Ok(())
    })
}

pub(crate) fn trsm<T: Native>(b: MatMut, alpha: Coefficient, a: Triangular) -> Result<()> {
    if b.is_conjugated() {
        return trsm::<T>(b.conj(), alpha.conj(), a.conj_if(true));
    }
    if b.cols() == 1 {
        trsv::apply::<T>(b, alpha, a, true);
        return Ok(());
    }
    let solve = match (a.triangle, a.diag) {
        (Triangle::Upper, UnitDiag::No) => solve::solve_upper_triangular_in_place_with_conj,
        (Triangle::Upper, UnitDiag::Yes) => solve::solve_unit_upper_triangular_in_place_with_conj,
        (Triangle::Lower, UnitDiag::No) => solve::solve_lower_triangular_in_place_with_conj,
        (Triangle::Lower, UnitDiag::Yes) => solve::solve_unit_lower_triangular_in_place_with_conj,
    };
    // faer multiplies by the reciprocals of the diagonal, which must not leave the normal range.
    let extreme = |entry: &T| {
        let reciprocal = T::from_complex64(ONE).over(*entry).to_complex64().l1_norm();
        let edge = if T::DTYPE.format() == Some(Format::F32) { 1e30 } else { 1e300 };
        !(1.0 / edge..edge).contains(&reciprocal)
    };
    let divides = a.diag == UnitDiag::No && a.matrix.diagonal().stored::<T>().col(0).iter().any(extreme);
    for_each_strip(b, &|mut strip| {
        if alpha != ONE {
            combine::<T>(strip.view_mut(), Mask::ALL, None, alpha);
        }
        #[cfg(target_arch = "x86_64")]
        if !divides && try_solve(strip.view_mut(), a) {
            return Ok(());
        }
        match divides {
            true => (0..strip.cols())
                .for_each(|j| trsv::apply::<T>(strip.view_mut().col_range(j..=j), ONE, a, true)),
            false => solve(a.matrix.stored::<T>(), a.matrix.conjugation(), strip.stored::<T>(), Par::Seq),
        }
        Ok(())
    })
}
