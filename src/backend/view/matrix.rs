//! The matrix view that the algorithms work on. Transposing and conjugating one is free.

use std::ops::{Bound, Range, RangeBounds};

use super::layout::checked_bytes;
use crate::backend::{
    Access, Backend, Borrowed, Buffer, Layout, Location, Shared, Strided, Unique, Writable,
};
use crate::types::element::DType;
use crate::{Op, Result};

/// A [`Strided`] of rank two, with the same invariant, that may stand for its own conjugate.
///
/// It may also be a batch of `batch_size` matrices of one shape, called its members. Every operation applies to each,
/// so an algorithm needs no code of its own for batches.
#[derive(Clone, Copy)]
pub(crate) struct Matrix<S> {
    start: *mut u8,
    dtype: DType,
    rows: usize,
    cols: usize,
    row_stride: isize,
    col_stride: isize,
    batch_size: usize,
    batch_stride: isize,
    /// Whether values are conjugated when they are loaded and stored. Never set for real elements.
    conjugated: bool,
    product_precision: ProductPrecision,
    location: Location,
    _access: S,
}

/// How the large products that are written to a matrix may be formed. Every block of the matrix inherits it, so an algorithm
/// need not pass it on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ProductPrecision {
    /// The matrix's own precision.
    Full,
    /// The matrix's own precision, where an entry need only be accurate beside the norms of its row and column in the factors.
    Normwise,
    /// The f32 factors are rounded to f16.
    F16,
    /// Each f32 factor is split into two of f16.
    SplitF16,
}

impl ProductPrecision {
    pub fn is_f16(self) -> bool {
        matches!(self, Self::F16 | Self::SplitF16)
    }
}

pub(crate) type MatRef<'a> = Matrix<Shared<'a>>;
pub(crate) type MatMut<'a> = Matrix<Unique<'a>>;
pub(crate) type Workspace = Matrix<Buffer>;

// SAFETY: as for `Strided`.
unsafe impl<S: Access> Send for Matrix<S> {}
// SAFETY: as for `Strided`.
unsafe impl<S: Access> Sync for Matrix<S> {}

impl<S: Access> Strided<S> {
    /// Views this array as a batch of matrices. The axes before the last two index the batch, and must merge to a single stride.
    pub(crate) fn into_matrix(self) -> Matrix<S> {
        self.as_matrix().with_access(()).with_access(self.into_access())
    }

    /// Like [`into_matrix`](Self::into_matrix), without consuming the view.
    pub(crate) fn as_matrix_mut(&mut self) -> MatMut<'_>
    where
        S: Writable,
    {
        self.as_matrix().with_access(Unique::BORROW)
    }

    #[inline]
    pub(crate) fn as_matrix(&self) -> MatRef<'_> {
        let (batch_size, batch_stride) = self.layout().members().expect("staging has evened the batch out");
        let (&[.., rows, cols], &[.., down, across]) = (self.shape(), self.strides()) else {
            unreachable!("a matrix has two axes")
        };
        // A single row or column is given the stride that makes it plainly row- or column-major.
        let beside = |stride: isize, len: usize| if stride == 1 { len as isize } else { 1 };
        let row_stride = if rows > 1 { down } else { beside(across, cols) };
        let col_stride = if cols > 1 { across } else { beside(row_stride, rows) };
        Matrix {
            start: self.start(),
            dtype: self.dtype(),
            rows,
            cols,
            row_stride,
            col_stride,
            batch_size,
            batch_stride,
            conjugated: false,
            product_precision: ProductPrecision::Full,
            location: self.location(),
            _access: Shared::BORROW,
        }
    }
}

impl<S> Matrix<S> {
    /// The same matrix with a different kind of access. The caller must hold that access.
    #[inline(always)]
    fn with_access<T>(&self, access: T) -> Matrix<T> {
        Matrix {
            start: self.start,
            dtype: self.dtype,
            rows: self.rows,
            cols: self.cols,
            row_stride: self.row_stride,
            col_stride: self.col_stride,
            batch_size: self.batch_size,
            batch_stride: self.batch_stride,
            conjugated: self.conjugated,
            product_precision: self.product_precision,
            location: self.location,
            _access: access,
        }
    }
}

impl<S: Access> Matrix<S> {
    pub fn rows(&self) -> usize {
        self.rows
    }

    pub fn cols(&self) -> usize {
        self.cols
    }

    pub fn shape(&self) -> (usize, usize) {
        (self.rows, self.cols)
    }

    pub fn batch_size(&self) -> usize {
        self.batch_size
    }

    pub fn is_empty(&self) -> bool {
        self.rows == 0 || self.cols == 0 || self.batch_size == 0
    }

    pub fn dtype(&self) -> DType {
        self.dtype
    }

    pub fn backend(&self) -> &'static dyn Backend {
        self.location.backend()
    }

    pub(in crate::backend) fn start(&self) -> *mut u8 {
        self.start
    }

    pub(in crate::backend) fn strides(&self) -> (isize, isize) {
        (self.row_stride, self.col_stride)
    }

    pub(in crate::backend) fn batch_stride(&self) -> isize {
        self.batch_stride
    }

    pub fn is_conjugated(&self) -> bool {
        self.conjugated
    }

    pub fn product_precision(&self) -> ProductPrecision {
        self.product_precision
    }

    pub fn with_product_precision(self, product_precision: ProductPrecision) -> Self {
        Self { product_precision, ..self }
    }

    /// This matrix, with [`Normwise`](ProductPrecision::Normwise) products if those `suffice`. A batch keeps its precision, so that no member's
    /// bits depend on the others.
    pub fn normwise_if(self, suffice: bool) -> Self {
        if suffice && self.batch_size == 1 {
            self.with_product_precision(ProductPrecision::Normwise)
        } else {
            self
        }
    }

    pub fn is_normwise(&self) -> bool {
        self.product_precision == ProductPrecision::Normwise
    }

    /// BLAS's leading dimension, if the matrix is column-major.
    pub fn leading_dimension(&self) -> Option<usize> {
        let stride = usize::try_from(self.col_stride).ok()?;
        (self.row_stride == 1 && stride >= self.rows).then_some(stride)
    }

    pub fn is_column_major(&self) -> bool {
        self.leading_dimension().is_some()
    }

    fn borrowed<B: Borrowed>(&self) -> Matrix<B> {
        self.with_access(B::BORROW)
    }

    /// # Safety
    /// The caller guarantees that no use of the result conflicts with that of another view.
    pub(in crate::backend) unsafe fn alias<B: Borrowed>(&self) -> Matrix<B> {
        self.borrowed()
    }

    pub fn view(&self) -> MatRef<'_> {
        self.borrowed()
    }

    pub fn view_mut(&mut self) -> MatMut<'_>
    where
        S: Writable,
    {
        self.borrowed()
    }

    pub fn t(self) -> Self {
        Self {
            rows: self.cols,
            cols: self.rows,
            row_stride: self.col_stride,
            col_stride: self.row_stride,
            ..self
        }
    }

    pub fn conj(self) -> Self {
        self.conj_if(true)
    }

    pub fn conj_if(self, conjugate: bool) -> Self {
        Self { conjugated: self.conjugated != (conjugate && self.dtype.is_complex()), ..self }
    }

    pub fn adjoint(self) -> Self {
        self.t().conj()
    }

    pub fn op(self, op: Op) -> Self {
        match op {
            Op::NoTrans => self,
            Op::Trans => self.t(),
            Op::ConjTrans => self.adjoint(),
        }
    }

    pub fn row_range(self, range: impl RangeBounds<usize>) -> Self {
        let first = match range.start_bound() {
            Bound::Included(&first) => first,
            Bound::Excluded(&before) => before + 1,
            Bound::Unbounded => 0,
        };
        let end = match range.end_bound() {
            Bound::Included(&last) => last + 1,
            Bound::Excluded(&end) => end,
            Bound::Unbounded => self.rows,
        };
        assert!(first <= end && end <= self.rows);
        let bytes = (first as isize * self.dtype.size() as isize).wrapping_mul(self.row_stride);
        Self { start: self.start.wrapping_offset(bytes), rows: end - first, ..self }
    }

    pub fn col_range(self, range: impl RangeBounds<usize>) -> Self {
        self.t().row_range(range).t()
    }

    pub fn block(self, rows: impl RangeBounds<usize>, cols: impl RangeBounds<usize>) -> Self {
        self.row_range(rows).col_range(cols)
    }

    pub fn column(self, index: usize) -> Self {
        self.col_range(index..=index)
    }

    /// The rows in reverse order. The result is neither row- nor column-major, so it is not for products.
    pub fn upside_down(self) -> Self {
        let (rows, last) = (self.rows, self.rows.saturating_sub(1));
        let from_last = self.row_range(last..);
        Self { rows, row_stride: -from_last.row_stride, ..from_last }
    }

    /// The columns `first`, `first + step`, and so on.
    pub fn every_nth_col(self, first: usize, step: usize) -> Self {
        let first = first.min(self.cols);
        let rest = self.col_range(first..);
        Self { cols: rest.cols.div_ceil(step), col_stride: rest.col_stride * step as isize, ..rest }
    }

    pub fn members(self, range: Range<usize>) -> Self {
        assert!(range.start <= range.end && range.end <= self.batch_size);
        let bytes = (range.start as isize * self.dtype.size() as isize).wrapping_mul(self.batch_stride);
        Self { start: self.start.wrapping_offset(bytes), batch_size: range.len(), ..self }
    }

    pub fn member(self, index: usize) -> Self {
        self.members(index..index + 1)
    }

    /// The first `count` blocks of `width` columns of one matrix, as the members of a batch. It may also be all the blocks of all the members, if
    /// those are [adjacent](Self::has_adjacent_members).
    pub fn column_blocks(self, width: usize, count: usize) -> Self {
        assert!(
            self.batch_size == 1 && width * count <= self.cols
                || self.has_adjacent_members() && width * count == self.cols
        );
        Self {
            cols: width,
            batch_size: self.batch_size * count,
            batch_stride: width as isize * self.col_stride,
            ..self
        }
    }

    /// Whether each member begins where another column of the last would.
    pub fn has_adjacent_members(&self) -> bool {
        self.batch_size == 1 || self.rows == 0 || self.batch_stride == self.cols as isize * self.col_stride
    }

    /// The batch, or just its first member if the batch is one matrix broadcast.
    pub fn distinct_members(self) -> Self {
        if self.batch_stride == 0 { Self { batch_size: self.batch_size.min(1), ..self } } else { self }
    }

    /// The main diagonal, as a column.
    pub fn diagonal(self) -> Self {
        let rows = self.rows.min(self.cols);
        Self { rows, cols: 1, row_stride: self.row_stride + self.col_stride, col_stride: 1, ..self }
    }

    /// The imaginary parts of a complex matrix, as they are stored.
    pub fn stored_imaginary_parts(self) -> Self {
        let DType::Complex(format) = self.dtype else { unreachable!("a real matrix has none") };
        Self {
            start: self.start.wrapping_add(format.size()),
            dtype: DType::Real(format),
            row_stride: 2 * self.row_stride,
            col_stride: 2 * self.col_stride,
            batch_stride: 2 * self.batch_stride,
            conjugated: false,
            ..self
        }
    }

    /// A column-major matrix as a real one, in which each imaginary part stands under its real part.
    pub fn interleaved_parts(self) -> Self {
        let DType::Complex(format) = self.dtype else { return self };
        assert!(self.is_column_major() && !self.conjugated);
        Self {
            dtype: DType::Real(format),
            rows: 2 * self.rows,
            col_stride: 2 * self.col_stride,
            batch_stride: 2 * self.batch_stride,
            ..self
        }
    }

    /// A column-major matrix of unspecified content, on this one's backend, for each of its members.
    pub fn workspace_of(&self, dtype: DType, rows: usize, cols: usize) -> Result<Workspace> {
        Workspace::new(self.backend(), dtype, self.batch_size, (rows, cols))
    }
}

impl Workspace {
    /// A batch of `batch_size` column-major matrices, of unspecified content.
    pub fn new(
        backend: &'static dyn Backend,
        dtype: DType,
        batch_size: usize,
        (rows, cols): (usize, usize),
    ) -> Result<Self> {
        let shape = [batch_size, cols, rows];
        let buffer = Buffer::new(backend, checked_bytes("a workspace", &shape, dtype)?)?;
        Ok(Matrix {
            start: buffer.start(),
            dtype,
            rows,
            cols,
            row_stride: 1,
            col_stride: rows as isize,
            batch_size,
            batch_stride: if batch_size > 1 { (rows * cols) as isize } else { 0 },
            conjugated: false,
            product_precision: ProductPrecision::Full,
            location: Location::Device(backend),
            _access: buffer,
        })
    }

    /// Reinterprets a whole compact workspace as a batch of column-major matrices of another shape.
    pub fn reshaped(self, batch_size: usize, (rows, cols): (usize, usize)) -> Self {
        let len = self.rows * self.cols;
        let is_compact = self.leading_dimension() == Some(self.rows)
            && (self.batch_size == 1 || self.batch_stride == len as isize);
        assert!(is_compact && len * self.batch_size == rows * cols * batch_size);
        Self {
            rows,
            cols,
            col_stride: rows as isize,
            batch_size,
            batch_stride: (rows * cols) as isize,
            ..self
        }
    }
}

impl MatRef<'_> {
    /// Whether the two views have the same entries of the same memory.
    pub fn is_same_as(self, other: Self) -> bool {
        let place =
            |a: Self| (a.start, a.dtype, a.shape(), a.strides(), a.batch_size, a.batch_stride, a.conjugated);
        place(self) == place(other)
    }

    /// The reverse of [`distinct_members`](Self::distinct_members), for a batch of `batch_size`.
    pub fn repeated(self, batch_size: usize) -> Self {
        if batch_size == self.batch_size {
            return self;
        }
        assert_eq!(self.batch_size, 1);
        Self { batch_size, batch_stride: 0, ..self }
    }
}

impl<S: Borrowed> Matrix<S> {
    pub fn split_rows(self, at: usize) -> (Self, Self) {
        let twin = self.borrowed::<S>();
        (self.row_range(..at), twin.row_range(at..))
    }

    pub fn split_cols(self, at: usize) -> (Self, Self) {
        let twin = self.borrowed::<S>();
        (self.col_range(..at), twin.col_range(at..))
    }

    pub fn split_members(self, at: usize) -> (Self, Self) {
        let (twin, batch_size) = (self.borrowed::<S>(), self.batch_size);
        (self.members(0..at), twin.members(at..batch_size))
    }

    /// The stored values, with the members along the first of three axes.
    #[inline]
    pub fn into_strided(self) -> Strided<S> {
        let layout = Layout::new(
            &[self.batch_size, self.rows, self.cols],
            &[self.batch_stride, self.row_stride, self.col_stride],
        );
        // SAFETY: these are the same elements, whose borrow is taken over.
        unsafe { Strided::from_raw(self.start, self.dtype, layout, self.location) }
    }

    /// The stored values of `count` squares of order `size` in each member. Each stands to the right
    /// of the last and, if `descending`, below it too.
    pub fn squares(self, size: usize, count: usize, descending: bool) -> Strided<S> {
        assert!(
            count * size <= self.cols && size * if descending { count } else { count.min(1) } <= self.rows
        );
        let step = size as isize * (self.col_stride + if descending { self.row_stride } else { 0 });
        let layout = Layout::new(
            &[self.batch_size, count, size, size],
            &[self.batch_stride, step, self.row_stride, self.col_stride],
        );
        // SAFETY: the squares lie apart within this matrix, whose borrow they take over.
        unsafe { Strided::from_raw(self.start, self.dtype, layout, self.location) }
    }

    /// The four blocks that meet at `(at, at)`, by rows.
    pub fn quarters(self, at: usize) -> [Self; 4] {
        let (top, bottom) = self.split_rows(at);
        let ((a11, a12), (a21, a22)) = (top.split_cols(at), bottom.split_cols(at));
        [a11, a12, a21, a22]
    }
}
