//! Cholesky, LU and QR of a matrix in host memory that does not fit on the device.
//!
//! The method is left-looking. A slab of columns, as wide as the device can hold, is brought there. The columns that are
//! already factored stream past it, a panel at a time, each travelling while the one before is applied. Then the slab is
//! factored like any other matrix, and sent back.
//!
//! ```text
//! ┌─────┬─┬─────┬───────┬───────┐
//! │ ╲   │ │     │ upper │       │     Cholesky has no use for the rows
//! │   ╲ │ │     │ rows  │       │     above the slab's diagonal block,
//! │     │p│ ╲   │       │       │     so its slabs widen as it goes.
//! │     │a│   ╲ ├───────┤       │
//! │     │n│     │ ╲     │       │
//! │     │e│     │   ╲   │       │
//! │     │l│     │       │       │
//! └─────┴─┴─────┴───────┴───────┘
//!     factored     slab  untouched
//! ```

use std::ops::Range;

use super::blas::hermitian::rank_update;
use super::blas::integer::speedup;
use super::blas::{gemm, trsm};
use super::cholesky::potrf;
use super::entrywise::Arg::Scalar;
use super::entrywise::update;
use super::lu::{getrf, laswp};
use super::qr::headroom::{Depth, Headroom};
use super::qr::reflector::Householder;
use super::qr::{apply_q, geqrt};
use super::reduce::{BadPivot, find_on_diagonal};
use super::{Method, pieces, progress};
use crate::backend::{
    Access, Backend, Buffer, MatMut, MatRef, Matrix, ONE, Pivoting, RankUpdate, RowSwaps, Workspace,
};
use crate::tuning::algo::{DEEP_STREAMED_PANEL, STREAMED_PANEL};
use crate::types::element::{DType, HasDType};
use crate::{Op, Result};

/// The number of panels held with a slab: the one being applied, the one arriving, and the copies that products make.
const PANELS: usize = 5;
/// The least width of a panel. With narrower ones, the call would spend its time waiting on each.
const LEAST_PANEL: usize = 8;
/// The bytes that are left for the workspaces that do not grow with the matrix.
const SPARE_BYTES: usize = 1 << 20;
/// A matrix of a batch that is sent whole takes at most this many times its own size, with its copies and workspace.
const BATCH_GROWTH: usize = 8;

/// The plan for streaming matrices of one shape through a device.
#[derive(Clone, Copy)]
pub(crate) struct Slabs {
    backend: &'static dyn Backend,
    method: Method,
    dtype: DType,
    shape: [usize; 2],
    /// The columns of a panel. Every slab but the last is a whole number of panels.
    panel: usize,
    /// The most entries that a slab takes of one matrix.
    capacity: usize,
    /// The number of matrices of a batch that are sent together. If there are several, each is sent whole.
    members: usize,
}

impl Slabs {
    /// Fits the slabs to the memory that is free now. If that is too little, the error names the size that would do.
    pub fn new(
        backend: &'static dyn Backend,
        method: Method,
        dtype: DType,
        shape: [usize; 2],
    ) -> Result<Self> {
        backend.load_linear_algebra()?;
        let [m, n] = shape.map(|len| len.max(1));
        let least = (PANELS + 1) * m * LEAST_PANEL.min(n) * dtype.size() + SPARE_BYTES;
        drop(Buffer::new(backend, least)?);
        let entries = (backend.free_bytes()?.max(least) - SPARE_BYTES) / dtype.size();
        // Products on integers want deeper panels, and room for their planes. They get up to a quarter of the memory.
        let gains = speedup(backend, dtype, [m / 2, n.min(entries / m), DEEP_STREAMED_PANEL]) > 1.0;
        let (widest, planes) = match backend.integer_products().filter(|_| gains) {
            Some(kernels) => (DEEP_STREAMED_PANEL, kernels.most_workspace() / dtype.size()),
            None => (STREAMED_PANEL, 0),
        };
        let entries = entries - planes.min(entries / 4).min(entries - (least - SPARE_BYTES) / dtype.size());
        // The panels get no more than a quarter, since each narrowing of the slabs means more passes over the factors.
        let panel = 1 << (entries / (4 * PANELS * m)).clamp(LEAST_PANEL, widest).ilog2();
        let (members, capacity) = match entries / BATCH_GROWTH / m / n {
            0 => (1, entries - PANELS * m * n.min(panel)),
            members => (members, m * n),
        };
        Ok(Self { backend, method, dtype, shape, panel, capacity, members })
    }

    pub fn backend(self) -> &'static dyn Backend {
        self.backend
    }

    /// The element type and shape of what is kept beside each matrix: LU's pivots, or QR's `T`.
    pub fn auxiliary(self) -> (DType, [usize; 2]) {
        let count = self.shape[0].min(self.shape[1]);
        let tile = self.backend.tiling(self.dtype, self.slab_from(0).len(), self.members).width;
        match self.method {
            Method::Cholesky => (self.dtype, [0, count]),
            Method::Lu => (usize::DTYPE, [count, 1]),
            Method::Qr => (self.dtype, [tile.next_power_of_two().min(self.panel).min(count).max(1), count]),
        }
    }

    /// The entries of one matrix that cross the bus, both ways together.
    pub fn traffic(self) -> f64 {
        let (mut entries, mut cols) = (0.0, self.slab_from(0));
        while !cols.is_empty() {
            let height = (self.shape[0] - self.top(cols.start)) as f64;
            entries += 2.0 * height * cols.len() as f64 + self.entries_before(cols.start);
            cols = self.slab_from(cols.end);
        }
        entries
    }

    /// Writes the factors of `source` to `a`. Without a source, `a` is factored in place. All are in host memory.
    pub fn factor(self, mut a: MatMut, source: Option<MatRef>, mut auxiliary: MatMut) -> Result<()> {
        let batch_size = a.batch_size();
        pieces(0..batch_size, self.members).try_for_each(|members| {
            let share = [members.start, members.end].map(|member| member as f64 / batch_size as f64);
            let mut host = Host {
                a: a.view_mut().members(members.clone()),
                source: source.map(|source| source.members(members.clone())),
                auxiliary: auxiliary.view_mut().members(members),
                finished: Vec::new(),
                share,
            };
            self.go_through(&mut host)
        })
    }

    fn go_through(mut self, host: &mut Host) -> Result<()> {
        let mut cols = self.slab_from(0);
        while !cols.is_empty() {
            match self.factor_slab(host, cols.clone()) {
                Err(error) if error.is_out_of_memory() && cols.len() > self.panel => {
                    self.capacity = (self.shape[0] - self.top(cols.start)) * cols.len() / 2;
                    cols = self.slab_from(cols.start);
                    continue;
                }
                outcome => self.send_back(host, cols.clone(), outcome?)?,
            }
            if self.method == Method::Cholesky && host.a.batch_size() == 1 {
                let block = host.a.view().block(cols.clone(), cols.clone());
                if find_on_diagonal(block, BadPivot::NotPositive)?.is_some() {
                    self.report(host, &(0..self.shape[1]), self.shape[1]);
                    return host.a.view_mut().diagonal().row_range(cols.end..).fill_with_nan();
                }
            }
            self.report(host, &cols, cols.end);
            host.finished.push(self.eliminated(cols.clone()));
            cols = self.slab_from(cols.end);
        }
        // Each slab has had only its own and earlier exchanges, as the later slabs required. The later exchanges are applied now.
        for slab in host.finished.iter().filter(|_| self.method == Method::Lu) {
            let later = RowSwaps::new(host.auxiliary.view().row_range(slab.end..), slab.end);
            laswp(host.a.view_mut().block(slab.end.., slab.clone()), later)?;
        }
        Ok(())
    }

    /// Factors one slab. It overwrites none of the input, so if memory runs out, a narrower slab can be tried.
    fn factor_slab(self, host: &mut Host, cols: Range<usize>) -> Result<Slab> {
        let (top, [m, _]) = (self.top(cols.start), self.shape);
        let given = host.source.unwrap_or(host.a.view()).block(top.., cols.clone());
        let mut entries = self.workspace_for(given)?;
        self.carry(entries.view_mut(), given)?;
        let headroom = if self.method == Method::Qr {
            Headroom::if_needed(&[(entries.view(), Depth::ALL)])?
        } else {
            None
        };
        headroom.iter().try_for_each(|headroom| headroom.shrink(entries.view_mut(), Depth::ALL))?;
        self.apply_finished(entries.view_mut(), host, &cols)?;

        let own = self.eliminated(cols.clone());
        let mut auxiliary =
            self.workspace_for(self.method.auxiliary_of(host.auxiliary.view(), own.clone()))?;
        let (mut upper, mut lower) = entries.view_mut().split_rows(own.start - top);
        headroom.iter().try_for_each(|headroom| headroom.restore(upper.view_mut(), Depth::ALL))?;
        let (mut upper_place, mut lower_place) = host.a.view_mut().col_range(cols).split_rows(own.start);
        let is_new = host.source.is_some();
        self.backend.overlap(
            &mut || self.method.factor(lower.view_mut(), auxiliary.view_mut(), own.start),
            &mut || {
                if is_new {
                    self.carry(upper_place.view_mut().row_range(top..), upper.view())?;
                    // The page faults of a new array take as long as the transfer would, so they are taken now.
                    lower_place.backend().zero(lower_place.view_mut().into_strided())?;
                }
                Ok(())
            },
        )?;
        headroom.iter().try_for_each(|headroom| headroom.restore(lower.view_mut(), Depth::UPPER))?;
        Ok(Slab { entries, auxiliary, unsent: if is_new { own.start..m } else { top..m } })
    }

    fn apply_finished(self, mut slab: MatMut, host: &Host, cols: &Range<usize>) -> Result<()> {
        let top = self.top(cols.start);
        let mut panels = host.finished.iter().flat_map(|finished| {
            pieces(finished.clone(), self.panel).map(move |cols| -> Result<Panel> {
                // A slab's multipliers are stored after all its exchanges, so its first panel brings them all.
                let with = match self.method {
                    Method::Lu if cols.start == finished.start => finished.clone(),
                    Method::Lu => 0..0,
                    _ => cols.clone(),
                };
                let entries = self.fetch(host.a.view().block(cols.start.max(top).., cols.clone()))?;
                let auxiliary = self.fetch(self.method.auxiliary_of(host.auxiliary.view(), with))?;
                Ok(Panel { cols, entries, auxiliary })
            })
        });
        let mut arrived = panels.next().transpose()?;
        while let Some(panel) = arrived.take() {
            self.backend.overlap(
                &mut || {
                    self.method
                        .apply(slab.view_mut().row_range(panel.cols.start.saturating_sub(top)..), &panel)
                },
                &mut || panels.next().transpose().map(|next| arrived = next),
            )?;
            self.report(host, cols, panel.cols.end);
        }
        Ok(())
    }

    fn send_back(self, host: &mut Host, cols: Range<usize>, slab: Slab) -> Result<()> {
        let unsent = slab.entries.view().row_range(slab.entries.rows() - slab.unsent.len()..);
        self.carry(host.a.view_mut().block(slab.unsent, cols.clone()), unsent)?;
        let place = self.method.auxiliary_of(host.auxiliary.view_mut(), self.eliminated(cols));
        self.backend.download(place.into_strided(), slab.auxiliary.view().into_strided())
    }

    /// Copies to or from the device. A change of layout is made there, in a copy, so the pieces are no larger than a panel.
    fn carry(self, dst: MatMut, src: MatRef) -> Result<()> {
        let is_upload = dst.backend() == self.backend;
        let by_columns = if is_upload { src.is_column_major() } else { dst.is_column_major() };
        let (mut dst, src) = if by_columns { (dst, src) } else { (dst.t(), src.t()) };
        pieces(0..src.cols(), (self.shape[0] * self.panel / src.rows().max(1)).max(1)).try_for_each(|lines| {
            let (dst, src) =
                (dst.view_mut().col_range(lines.clone()).into_strided(), src.col_range(lines).into_strided());
            if is_upload { self.backend.upload(dst, src) } else { self.backend.download(dst, src) }
        })
    }

    /// A copy on the device, in the layout that `part` has on the host.
    fn fetch(self, part: MatRef) -> Result<Workspace> {
        let mut copy = if part.is_column_major() {
            self.workspace_for(part)?
        } else {
            self.workspace_for(part.t())?.t()
        };
        self.backend.upload(copy.view_mut().into_strided(), part.into_strided()).map(|()| copy)
    }

    fn workspace_for(self, part: MatRef) -> Result<Workspace> {
        Ok(Workspace::new(self.backend, part.dtype(), part.batch_size(), part.shape())?
            .conj_if(part.is_conjugated()))
    }

    /// The columns of the slab that begins at `first`.
    fn slab_from(self, first: usize) -> Range<usize> {
        let ([m, n], panel) = (self.shape, self.panel);
        let width = self.capacity / (m - self.top(first)).max(1);
        first..if width >= n - first { n } else { n.min(first + (width / panel).max(1) * panel) }
    }

    /// The first row of the slab that begins at column `first`.
    fn top(self, first: usize) -> usize {
        if self.method == Method::Cholesky { first } else { 0 }
    }

    /// The part of `cols` that has a pivot or a reflector. The last columns of a wide matrix have none.
    fn eliminated(self, cols: Range<usize>) -> Range<usize> {
        cols.start.min(self.shape[0])..cols.end.min(self.shape[0])
    }

    /// The number of entries of the factors that act on column `col`.
    fn entries_before(self, col: usize) -> f64 {
        let (m, before) = (self.shape[0] as f64, col.min(self.shape[0]) as f64);
        before * (m - if self.method == Method::Cholesky { before } else { before / 2.0 })
    }

    /// The work on the columns before `col`: one for each, and the integral of [`entries_before`](Self::entries_before).
    fn work_before(self, col: usize) -> f64 {
        let (m, before, cols) = (self.shape[0] as f64, col.min(self.shape[0]) as f64, col as f64);
        let eliminated =
            before * before * (m / 2.0 - before / if self.method == Method::Cholesky { 3.0 } else { 6.0 });
        cols + eliminated + (cols - before) * self.entries_before(col)
    }

    /// Reports progress, once the columns before `applied` have been applied to the slab of `cols`.
    fn report(self, host: &Host, cols: &Range<usize>, applied: usize) {
        progress::report("slabs", || {
            let work = |cols: Range<usize>| self.work_before(cols.end) - self.work_before(cols.start);
            let left =
                work(cols.end..self.shape[1]) + work(cols.clone()) * (1.0 - applied as f64 / cols.end as f64);
            host.share[1] - (host.share[1] - host.share[0]) * left / work(0..self.shape[1])
        });
    }
}

/// The host's copy of the matrices that go through the device together.
struct Host<'a> {
    a: MatMut<'a>,
    source: Option<MatRef<'a>>,
    auxiliary: MatMut<'a>,
    /// The eliminated columns of each slab that has come back.
    finished: Vec<Range<usize>>,
    /// The share of the whole call that is done before these matrices, and after them.
    share: [f64; 2],
}

/// A slab that has been factored.
struct Slab {
    entries: Workspace,
    auxiliary: Workspace,
    /// The rows of the matrix that have yet to go back.
    unsent: Range<usize>,
}

/// Factored columns, from the first row on which they act.
struct Panel {
    cols: Range<usize>,
    entries: Workspace,
    auxiliary: Workspace,
}

impl Method {
    fn auxiliary_of<S: Access>(self, auxiliary: Matrix<S>, cols: Range<usize>) -> Matrix<S> {
        if self == Self::Lu { auxiliary.row_range(cols) } else { auxiliary.col_range(cols) }
    }

    /// Applies a factored `panel` to a slab. `rows` are the slab's rows that the panel covers.
    fn apply(self, mut rows: MatMut, panel: &Panel) -> Result<()> {
        let (factor, auxiliary) = (panel.entries.view(), panel.auxiliary.view());
        match self {
            Self::Cholesky => {
                let width = rows.cols();
                let ((square, below), (beside, rest)) = (rows.split_rows(width), factor.split_rows(width));
                rank_update(square, RankUpdate::gram(-ONE, beside), ONE)?;
                gemm(below, -ONE, rest, beside.adjoint(), ONE)
            }
            Self::Lu => {
                laswp(rows.view_mut(), RowSwaps::new(auxiliary, panel.cols.start))?;
                let ((mut u, below), (triangle, rest)) =
                    (rows.split_rows(factor.cols()), factor.split_rows(factor.cols()));
                trsm(u.view_mut(), ONE, triangle.unit_lower())?;
                gemm(below, -ONE, rest, u.view(), ONE)
            }
            Self::Qr => apply_q(None, rows, Op::ConjTrans, Householder::forward(factor), auxiliary),
        }
    }

    /// Factors a slab from its diagonal down, which is from row `origin` of the matrix.
    fn factor(self, lower: MatMut, mut auxiliary: MatMut, origin: usize) -> Result<()> {
        match self {
            _ if lower.is_empty() => Ok(()),
            Self::Cholesky => {
                let width = lower.cols();
                let (mut square, below) = lower.split_rows(width);
                potrf(square.view_mut())?;
                trsm(below.adjoint(), ONE, square.view().lower())
            }
            Self::Lu => {
                getrf(lower, auxiliary.view_mut(), Pivoting::Partial)?;
                update(auxiliary, [Scalar(origin as f64)], |row, [origin]| row.widened() + origin)
            }
            Self::Qr => geqrt(lower, auxiliary),
        }
    }
}
