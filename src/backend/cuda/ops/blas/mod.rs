//! Products, by cuBLAS, which knows only column-major matrices.
//!
//! A row-major result is computed as its own transpose, so neither layout needs a copy.

pub(crate) mod hemv;
pub(crate) mod pairwise;
pub(crate) mod small_gemm;
pub(crate) mod trsm;
pub(crate) mod trsv;

use crate::backend::cuda::gpu::Gpu;
use crate::backend::cuda::runtime::cublas::{
    COMPUTE_32F, DataType, Diag, Fill, GEMM_DEFAULT, Operation, Scalar, Side, call, int,
};
use crate::backend::{
    Coefficient, Mask, MatMut, MatRef, ONE, RankUpdate, Symmetry, Triangular, Workspace, ZERO,
};
use crate::{Result, Triangle, UnitDiag};

/// A matrix as `op(stored)`, where `stored` is column-major.
struct Stored {
    start: *mut u8,
    leading: i32,
    batch_stride: i64,
    op: Operation,
    /// cuBLAS cannot conjugate without transposing, so that one case is copied.
    _copy: Option<Workspace>,
}

impl Stored {
    fn new(a: MatRef) -> Result<Self> {
        let (leading, op) = match (a.leading_dimension(), a.t().leading_dimension(), a.is_conjugated()) {
            (Some(leading), _, false) => (leading, Operation::N),
            (_, Some(leading), false) => (leading, Operation::T),
            (_, Some(leading), true) => (leading, Operation::C),
            _ => return Self::copied(a),
        };
        Ok(Self {
            start: a.start(),
            leading: int(leading)?,
            batch_stride: a.batch_stride() as i64,
            op,
            _copy: None,
        })
    }

    fn copied(a: MatRef) -> Result<Self> {
        let copy = a.distinct_members().to_column_major()?;
        let stored = Self::new(copy.view().repeated(a.batch_size()))?;
        Ok(Self { _copy: Some(copy), ..stored })
    }

    /// The stored triangle, given the one that the matrix presents.
    fn fill(&self, triangle: Triangle) -> Fill {
        fill(if self.op == Operation::N { triangle } else { triangle.transposed() })
    }
}

fn fill(triangle: Triangle) -> Fill {
    match triangle {
        Triangle::Upper => Fill::Upper,
        Triangle::Lower => Fill::Lower,
    }
}

/// The rows, columns and leading dimension of a column-major result.
fn sizes(c: &MatMut) -> Result<(i32, i32, i32)> {
    let leading = c.leading_dimension().expect("results are row- or column-major");
    Ok((int(c.rows())?, int(c.cols())?, int(leading)?))
}

pub(crate) fn gemm(
    gpu: &Gpu,
    c: MatMut,
    alpha: Coefficient,
    a: MatRef,
    b: MatRef,
    beta: Coefficient,
) -> Result<()> {
    if c.is_conjugated() {
        return gemm(gpu, c.conj(), alpha.conj(), a.conj(), b.conj(), beta.conj());
    }
    let (c, a, b) = if c.is_column_major() { (c, a, b) } else { (c.t(), b.t(), a.t()) };
    let dtype = c.dtype();
    assert!((a.rows(), a.cols(), b.cols()) == (c.rows(), b.rows(), c.cols()) && a.dtype() == b.dtype());
    if pairwise::is_long(c.view(), a.cols()) {
        return pairwise::gemm(gpu, c, alpha, a, b, beta);
    }
    let ((m, n, ldc), k, factors) = (sizes(&c)?, int(a.cols())?, a.dtype());
    let (a, b, alpha, beta) =
        (Stored::new(a)?, Stored::new(b)?, Scalar::new(dtype, alpha), Scalar::new(dtype, beta));
    let (batch_size, stride_c) = (int(c.batch_size())?, c.batch_stride() as i64);
    let (lda, stride_a, ldb, stride_b) = (a.leading, a.batch_stride, b.leading, b.batch_stride);
    gpu.with_cublas(factors, |cublas, handle| {
        let one_by_one = cublas.overreads_shared_factors && (stride_a == 0 || stride_b == 0);
        let (calls, count) = if one_by_one { (batch_size, 1) } else { (1, batch_size) };
        (0..i64::from(calls)).try_for_each(|member| {
            let skip = |start: *mut u8, stride: i64, size: usize| start.wrapping_offset((member * stride) as isize * size as isize);
            let (op_a, op_b) = (a.op, b.op);
            let [a, b] = [&a, &b].map(|factor| skip(factor.start, factor.batch_stride, factors.size()));
            let c = skip(c.start(), stride_c, dtype.size());
            // SAFETY: the sizes and types describe the three views, of which `c` is ours to write.
            unsafe {
                if factors != dtype {
                    let (low, high) = (DataType::from(factors), DataType::from(dtype));
                    call! {
                        cublas.mixed_gemm, handle, op_a, op_b, m, n, k, &alpha, a, low, lda, stride_a, b, low, ldb, stride_b,
                        &beta, c, high, ldc, stride_c, count, COMPUTE_32F, GEMM_DEFAULT
                    }
                } else if count > 1 {
                    call! {
                        cublas.batched_gemm.of(dtype), handle, op_a, op_b, m, n, k, &alpha, a, lda, stride_a, b, ldb, stride_b,
                        &beta, c, ldc, stride_c, count
                    }
                } else {
                    call! { cublas.gemm.of(dtype), handle, op_a, op_b, m, n, k, &alpha, a, lda, b, ldb, &beta, c, ldc }
                }
            }
        })
    })
}

pub(crate) fn rank_update(gpu: &Gpu, c: MatMut, update: RankUpdate, beta: Coefficient) -> Result<()> {
    if c.batch_size() > 1 || pairwise::is_long(c.view(), update.x.cols()) {
        // Both cases need a batch of small results, and cuBLAS has no batched rank update. So the other
        // triangle is made and dropped.
        let mut sum = c.workspace(c.rows(), c.cols())?;
        for ((alpha, a, b), kept) in update.products().zip([ZERO, ONE]) {
            gemm(gpu, sum.view_mut(), alpha, a, b, kept)?;
        }
        return c.backend().combine(c, Mask::LOWER, Some((ONE, sum.view())), beta);
    }
    if c.is_conjugated() {
        return rank_update(gpu, c.conj(), update.conj(), beta.conj());
    }
    let dtype = c.dtype();
    let hermitian = update.symmetry == Symmetry::Hermitian && dtype.is_complex();
    let (c, fill, update) = match c.is_column_major() {
        true => (c, fill(Triangle::Lower), update),
        false => (c.t(), fill(Triangle::Upper), if hermitian { update.conj() } else { update }),
    };
    assert!(
        update
            .products()
            .all(|(_, a, b)| a.shape() == b.t().shape() && a.rows() == c.rows() && a.dtype() == dtype)
    );

    // Both factors must take one op, and a transposition must be the symmetry's own.
    let form = |x: MatRef| match x.is_column_major() {
        true => (!x.is_conjugated()).then_some(Operation::N),
        false => (x.is_conjugated() == hermitian).then_some(Operation::T),
    };
    let fits = form(update.x).is_some() && update.y.is_none_or(|y| form(y) == form(update.x));
    let stored = |x: MatRef| {
        if fits || form(x) == Some(Operation::N) { Stored::new(x) } else { Stored::copied(x) }
    };
    let (x, y) = (stored(update.x)?, update.y.map(stored).transpose()?);
    let ((n, _, ldc), k) = (sizes(&c)?, int(update.x.cols())?);
    let (alpha, beta) = (Scalar::new(dtype, update.alpha), Scalar::new(dtype, beta));
    let symmetry = usize::from(hermitian);
    // SAFETY: the sizes describe the views, of which `c` is ours to write.
    gpu.with_cublas(dtype, |cublas, handle| unsafe {
        match &y {
            None => call! {
                cublas.rank_k[symmetry].of(dtype), handle, fill, x.op, n, k, &alpha, x.start, x.leading, &beta, c.start(), ldc
            },
            Some(y) => call! {
                cublas.rank_2k[symmetry].of(dtype), handle, fill, x.op, n, k, &alpha, x.start, x.leading, y.start, y.leading,
                &beta, c.start(), ldc
            },
        }
    })
}

pub(crate) fn trmm(gpu: &Gpu, b: MatMut, alpha: Coefficient, a: Triangular) -> Result<()> {
    if b.batch_size() > 1 {
        // cuBLAS has no batched form, and members are small: the zeros are written out.
        let (a, old) = (a.matrix.read_only_copy(a.mask(), b.view())?, b.zero_filled(Mask::ALL, &b)?);
        return gemm(gpu, b, alpha, a.view(), old.view(), ZERO);
    }
    if b.is_conjugated() {
        return trmm(gpu, b.conj(), alpha.conj(), a.conj_if(true));
    }
    assert!(a.order() == b.rows() && a.matrix.dtype() == b.dtype());
    let (side, b, a) = match b.is_column_major() {
        true => (Side::Left, b, a),
        false => (Side::Right, b.t(), a.t()),
    };
    let diag = match a.diag {
        UnitDiag::No => Diag::NonUnit,
        UnitDiag::Yes => Diag::Unit,
    };
    let (stored, alpha, (m, n, ldb)) = (Stored::new(a.matrix)?, Scalar::new(b.dtype(), alpha), sizes(&b)?);
    // SAFETY: the sizes describe the two views. cuBLAS allows the result to be `b` itself.
    gpu.with_cublas(b.dtype(), |cublas, handle| unsafe {
        call! {
            cublas.trmm.of(b.dtype()), handle, side, stored.fill(a.triangle), stored.op, diag, m, n, &alpha,
            stored.start, stored.leading, b.start(), ldb, b.start(), ldb
        }
    })
}
