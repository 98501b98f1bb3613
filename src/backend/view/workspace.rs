//! Workspaces that suit a matrix, and copies of it: on its own backend, or to and from the host.

use num_complex::Complex32;

use crate::backend::{
    Access, CPU, Coefficient, Mask, MatMut, MatRef, Matrix, ONE, View, ViewMut, Workspace, Writable, ZERO,
    try_collect,
};
use crate::types::element::{DType, Format, HasDType, Widen};
use crate::{Element, Result};

impl<S: Access> Matrix<S> {
    pub fn column_major_workspace(&self, rows: usize, cols: usize) -> Result<Workspace> {
        self.workspace_of(self.dtype(), rows, cols)
    }

    /// The `values`, as a column on this matrix's backend.
    pub fn f64_column(&self, values: &[f64]) -> Result<Workspace> {
        let mut column = self.workspace_of(f64::DTYPE, values.len(), 1)?;
        column.set_from_slice(values).map(|()| column)
    }

    /// A workspace for a column of row numbers.
    pub fn index_workspace(&self, len: usize) -> Result<Workspace> {
        self.workspace_of(usize::DTYPE, len, 1)
    }

    /// A matrix of unspecified content with this one's layout and conjugation, so that BLAS can take the two together. Its
    /// products are normwise if this one's are.
    pub fn workspace(&self, rows: usize, cols: usize) -> Result<Workspace> {
        let workspace = match self.is_column_major() {
            true => self.column_major_workspace(rows, cols)?,
            false => self.column_major_workspace(cols, rows)?.t(),
        };
        Ok(workspace.conj_if(self.is_conjugated()).normwise_if(self.is_normwise()))
    }

    /// A matrix of unspecified content, laid out as this one is, whose leading dimension is an odd multiple of `grain`.
    pub fn aligned_workspace(&self, dtype: DType, shape: (usize, usize), grain: usize) -> Result<Workspace> {
        let (len, lines) = if self.is_column_major() { shape } else { (shape.1, shape.0) };
        let workspace = self.workspace_of(dtype, (len.div_ceil(grain) | 1) * grain, lines)?.row_range(..len);
        Ok(if self.is_column_major() { workspace } else { workspace.t() })
    }

    /// Copies the entries of `src` that are under `mask`.
    pub fn assign(&mut self, mask: Mask, src: MatRef) -> Result<()>
    where
        S: Writable,
    {
        self.backend().combine(self.view_mut(), mask, Some((ONE, src)), ZERO)
    }

    /// A column-major copy, not conjugated in memory.
    pub fn to_column_major(&self) -> Result<Workspace> {
        let mut copy = self.column_major_workspace(self.rows(), self.cols())?;
        copy.assign(Mask::ALL, self.view())?;
        Ok(copy)
    }

    /// The entries under `mask` and zeros elsewhere, stored as `model` is.
    pub fn zero_filled(&self, mask: Mask, model: &Matrix<impl Access>) -> Result<Workspace> {
        let mut copy = model.workspace(self.rows(), self.cols())?;
        copy.assign(mask.zero_elsewhere(), self.view())?;
        Ok(copy)
    }

    /// The stored values on the host, by members and then by rows.
    pub fn to_vec<A: Element>(&self) -> Result<Vec<A>> {
        assert_eq!(self.dtype(), A::DTYPE);
        let mut values =
            try_collect(std::iter::repeat_n(A::default(), self.batch_size() * self.rows() * self.cols()))?;
        let host = ViewMut::of_slice(&mut values, &[self.batch_size(), self.rows(), self.cols()]);
        self.backend().download(host, self.view().into_strided())?;
        Ok(values)
    }

    /// The reverse of [`to_vec`](Self::to_vec).
    pub fn set_from_slice<A: Element>(&mut self, values: &[A]) -> Result<()>
    where
        S: Writable,
    {
        assert_eq!(self.dtype(), A::DTYPE);
        let host = View::of_slice(values, &[self.batch_size(), self.rows(), self.cols()]);
        self.backend().upload(self.view_mut().into_strided(), host)
    }

    /// As [`to_vec`](Self::to_vec), in any of the four precisions.
    pub fn to_coefficients(&self) -> Result<Vec<Coefficient>> {
        fn widened<A: Widen>(values: Vec<A>) -> Vec<Coefficient> {
            values.into_iter().map(A::to_complex64).collect()
        }
        match self.dtype() {
            DType::Real(Format::F32) => self.to_vec::<f32>().map(widened),
            DType::Real(_) => self.to_vec::<f64>().map(widened),
            DType::Complex(Format::F32) => self.to_vec::<Complex32>().map(widened),
            _ => self.to_vec(),
        }
    }
}

impl Workspace {
    /// A copy on the CPU, of one column-major matrix.
    pub fn to_host(&self) -> Result<Self> {
        let mut copy = Workspace::new(&CPU, self.dtype(), 1, self.shape())?;
        self.backend().download(copy.view_mut().into_strided(), self.view().into_strided()).map(|()| copy)
    }
}

/// A copy of a batch. If the members are all one matrix, it holds that matrix once.
pub(crate) struct ReadOnlyCopy {
    distinct: Workspace,
    count: usize,
}

impl ReadOnlyCopy {
    pub fn view(&self) -> MatRef<'_> {
        self.distinct.view().repeated(self.count)
    }
}

impl MatRef<'_> {
    /// As [`zero_filled`](Self::zero_filled), for a copy that is only read.
    pub fn read_only_copy(self, mask: Mask, model: MatRef) -> Result<ReadOnlyCopy> {
        let distinct = self.distinct_members();
        let distinct = distinct.zero_filled(mask, &model.members(0..distinct.batch_size()))?;
        Ok(ReadOnlyCopy { distinct, count: self.batch_size() })
    }
}

impl MatMut<'_> {
    /// The reverse of [`to_coefficients`](Self::to_coefficients). A real matrix takes the real parts.
    pub fn set_coefficients(mut self, values: impl Iterator<Item = Coefficient>) -> Result<()> {
        match self.dtype() {
            DType::Real(Format::F32) => self.set_from_slice(&Vec::from_iter(values.map(f32::from_complex64))),
            DType::Real(_) => self.set_from_slice(&Vec::from_iter(values.map(f64::from_complex64))),
            DType::Complex(Format::F32) => {
                self.set_from_slice(&Vec::from_iter(values.map(Complex32::from_complex64)))
            }
            _ => self.set_from_slice(&Vec::from_iter(values)),
        }
    }

    pub fn fill_with_nan(self) -> Result<()> {
        self.backend().combine(self, Mask::ALL, None, Coefficient::new(f64::NAN, 0.0))
    }

    /// Runs `work`, which goes down columns, on this matrix or else on a column-major copy.
    pub fn by_columns(self, work: impl FnOnce(MatMut) -> Result<()>) -> Result<()> {
        let mut workspace = self.workspace_for_columns(self.cols())?;
        self.by_columns_in(workspace.view_mut(), work)
    }

    /// Runs `work` on this square matrix in the other layout, by transposing its storage in place before and after.
    pub fn in_other_layout(mut self, work: impl FnOnce(MatMut) -> Result<()>) -> Result<()> {
        assert!(self.rows() == self.cols() && self.batch_size() == 1);
        self.backend().transpose(self.view_mut())?;
        let outcome = work(self.view_mut().t());
        self.backend().transpose(self).and(outcome)
    }

    /// A workspace for a column-major copy of some of the columns. It is empty if they need no copy.
    pub fn workspace_for_columns(&self, count: usize) -> Result<Workspace> {
        self.column_major_workspace(self.rows(), if self.is_column_major() { 0 } else { count })
    }

    /// [`by_columns`](Self::by_columns), with the copy in `workspace`, unless that is empty.
    pub fn by_columns_in(mut self, workspace: MatMut, work: impl FnOnce(MatMut) -> Result<()>) -> Result<()> {
        if workspace.is_empty() {
            return work(self);
        }
        let mut copy = workspace.block(..self.rows(), ..self.cols());
        copy.assign(Mask::ALL, self.view())?;
        work(copy.view_mut())?;
        self.assign(Mask::ALL, copy.view())
    }
}
