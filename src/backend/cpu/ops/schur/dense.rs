//! A small matrix in storage of its own, and the sizes of its entries.

use std::ops::{Index, IndexMut, Range};

use num_complex::Complex64;

use crate::backend::cpu::typed::{Native, size};
use crate::backend::{MatMut, MatRef};

/// A column-major matrix with a spare row and column of zeros, so that a reflector of two entries can pass for one of three.
pub(super) struct Dense<T> {
    entries: Vec<T>,
    pub rows: usize,
    pub cols: usize,
    stride: usize,
}

impl<T: Native> Dense<T> {
    pub fn zeros(rows: usize, cols: usize) -> Self {
        // An odd number of vectors between columns spreads a row over the sets of the cache.
        let stride = 4 * ((rows + 1).div_ceil(4) | 1);
        Self { entries: vec![T::default(); stride * (cols + 1)], rows, cols, stride }
    }

    pub fn identity(order: usize) -> Self {
        let mut identity = Self::zeros(order, order);
        (0..order).for_each(|i| identity[(i, i)] = T::one());
        identity
    }

    pub fn copy_of(a: MatRef) -> Self {
        let (mut copy, a) = (Self::zeros(a.rows(), a.cols()), a.stored::<T>());
        copy.view_mut().copy_from(a);
        copy
    }

    pub fn store(&mut self, dst: MatMut) {
        dst.stored::<T>().copy_from(self.view_mut());
    }

    fn view_mut(&mut self) -> faer::MatMut<'_, T> {
        faer::MatMut::from_column_major_slice_with_stride_mut(
            &mut self.entries,
            self.rows,
            self.cols,
            self.stride,
        )
    }

    #[inline(always)]
    pub fn column(&self, j: usize) -> &[T] {
        &self.entries[j * self.stride..][..self.rows]
    }

    #[inline(always)]
    pub fn column_mut(&mut self, j: usize) -> &mut [T] {
        &mut self.entries[j * self.stride..][..self.rows]
    }

    /// Column `j` to write, and an earlier column `k` to read.
    #[inline(always)]
    pub fn column_after(&mut self, j: usize, k: usize) -> (&mut [T], &[T]) {
        let (before, after) = self.entries.split_at_mut(j * self.stride);
        (&mut after[..self.rows], &before[k * self.stride..][..self.rows])
    }

    /// Replaces each run of `N` entries from row `top` down, in these `cols`.
    #[inline(always)]
    pub fn mix_rows<const N: usize>(
        &mut self,
        top: usize,
        cols: Range<usize>,
        mix: impl Fn([T; N]) -> [T; N],
    ) {
        assert!(top + N <= self.stride);
        for column in
            self.entries[cols.start * self.stride..cols.end * self.stride].chunks_exact_mut(self.stride)
        {
            let run: &mut [T; N] = column[top..].first_chunk_mut().expect("the run is within the column");
            *run = mix(*run);
        }
    }

    /// Replaces each run of `N` entries from column `left` across, in these `rows`.
    #[inline(always)]
    pub fn mix_columns<const N: usize>(
        &mut self,
        left: usize,
        rows: Range<usize>,
        mix: impl Fn([T; N]) -> [T; N],
    ) {
        // Only as arguments are the columns known to lie apart.
        #[inline(always)]
        fn mix_apart<T: Native, const N: usize>(
            a: &mut [T],
            b: &mut [T],
            c: &mut [T],
            d: &mut [T],
            mix: impl Fn([T; N]) -> [T; N],
        ) {
            let len = a.len();
            let (b, c, d) =
                (&mut b[..len], &mut c[..if N > 2 { len } else { 0 }], &mut d[..if N > 3 { len } else { 0 }]);
            for i in 0..len {
                let mut run = [a[i]; N];
                run[1] = b[i];
                if N > 2 {
                    run[2] = c[i];
                }
                if N > 3 {
                    run[3] = d[i];
                }
                let run = mix(run);
                (a[i], b[i]) = (run[0], run[1]);
                if N > 2 {
                    c[i] = run[2];
                }
                if N > 3 {
                    d[i] = run[3];
                }
            }
        }
        let mut columns = self.entries[left * self.stride..][..N * self.stride].chunks_exact_mut(self.stride);
        let mut next = || columns.next().map_or(&mut [][..], |column| &mut column[rows.clone()]);
        mix_apart(next(), next(), next(), next(), mix);
    }

    /// The order of the diagonal block of a Schur form that begins at row `top`.
    #[inline(always)]
    pub fn block_from(&self, top: usize) -> usize {
        1 + usize::from(joins_pair(self[(top + 1, top)]))
    }

    /// The order of the diagonal block that ends just above row `end`.
    #[inline(always)]
    pub fn block_until(&self, end: usize) -> usize {
        1 + usize::from(end > 1 && joins_pair(self[(end - 1, end - 2)]))
    }
}

impl<T> Index<(usize, usize)> for Dense<T> {
    type Output = T;

    #[inline(always)]
    fn index(&self, (i, j): (usize, usize)) -> &T {
        &self.entries[i + j * self.stride]
    }
}

impl<T> IndexMut<(usize, usize)> for Dense<T> {
    #[inline(always)]
    fn index_mut(&mut self, (i, j): (usize, usize)) -> &mut T {
        &mut self.entries[i + j * self.stride]
    }
}

/// Whether this subdiagonal entry of a Schur form is that of a conjugate pair. NaN is not.
#[inline(always)]
pub(super) fn joins_pair<T: Native>(below: T) -> bool {
    !T::DTYPE.is_complex() && size(below) > 0.0
}

/// The imaginary part of the first value of a pair, given the two entries beside its diagonal.
#[inline(always)]
pub(super) fn frequency<T: Native>(below: T, above: T) -> f64 {
    let [below, above] = [size(below), size(above)];
    if below == above { below } else { below.sqrt() * above.sqrt() }
}

/// `|x|²`.
#[inline(always)]
pub(super) fn squared<T: Native>(x: T) -> f64 {
    let Complex64 { re, im } = x.to_complex64();
    if T::DTYPE.is_complex() { re * re + im * im } else { re * re }
}

/// The size below which an entry counts as zero. A roundoff of anything less would underflow.
#[inline(always)]
pub(super) fn least_size<T: Native>() -> f64 {
    T::DTYPE.least_normal() / T::DTYPE.epsilon()
}

/// `2ᵏ`, with `k` clamped to the exponents of normal numbers.
#[inline(always)]
pub(super) fn power_of_two(k: i32) -> f64 {
    f64::from_bits(((k.clamp(-1022, 1023) + 1023) as u64) << 52)
}
