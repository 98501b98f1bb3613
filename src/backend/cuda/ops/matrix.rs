//! Matrices as the kernels take them.

use crate::backend::cuda::jit::kernel::mirror;
use crate::backend::{Access, Matrix};
use crate::types::element::DType;

mirror! {
    /// `Matrix` in matrix.cuh.
    #[derive(Clone, Copy)]
    pub(crate) struct DeviceMatrix {
        start: *mut u8,
        rows: usize,
        cols: usize,
        row_stride: isize,
        col_stride: isize,
        batch_stride: isize,
        conjugated: usize,
    }
}

impl<S: Access> From<&Matrix<S>> for DeviceMatrix {
    fn from(matrix: &Matrix<S>) -> Self {
        assert!(matrix.is_empty() || !matrix.backend().is_host_memory());
        let ((rows, cols), (row_stride, col_stride)) = (matrix.shape(), matrix.strides());
        Self {
            start: matrix.start(),
            rows,
            cols,
            row_stride,
            col_stride,
            batch_stride: matrix.batch_stride(),
            conjugated: matrix.is_conjugated().into(),
        }
    }
}

impl DeviceMatrix {
    /// The placeholder for an operand that a kernel does not use.
    pub const NONE: Self = Self {
        start: std::ptr::null_mut(),
        rows: 0,
        cols: 0,
        row_stride: 0,
        col_stride: 0,
        batch_stride: 0,
        conjugated: 0,
    };

    /// This matrix with its rows in reverse order. Its elements have `size` bytes.
    pub fn upside_down(self, size: usize) -> Self {
        let start = self.start.wrapping_offset((self.rows as isize - 1) * self.row_stride * size as isize);
        Self { start, row_stride: -self.row_stride, ..self }
    }

    /// A matrix of this height, and of these `cols`, for a kernel that gives it storage of its own.
    pub fn with_cols(self, cols: usize) -> Self {
        Self { cols, ..self }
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
}

/// Checks that an `operand` has this type and shape, and a member for each of the `model`'s. Its strides may be any.
pub(super) fn strided(
    operand: &Matrix<impl Access>,
    dtype: DType,
    shape: (usize, usize),
    model: &Matrix<impl Access>,
) -> DeviceMatrix {
    assert!(
        (operand.dtype(), operand.shape(), operand.batch_size()) == (dtype, shape, model.batch_size())
            && !operand.is_conjugated()
    );
    operand.into()
}

/// Like [`strided`], for an operand whose columns are runs.
pub(super) fn columns(
    operand: &Matrix<impl Access>,
    dtype: DType,
    shape: (usize, usize),
    model: &Matrix<impl Access>,
) -> DeviceMatrix {
    assert!(operand.is_empty() || operand.rows() == 1 || operand.strides().0 == 1);
    strided(operand, dtype, shape, model)
}
