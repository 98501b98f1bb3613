//! The passes of a product on integer tensor cores, and its int8 products by cuBLAS.

mod tables;
#[cfg(all(test, unix))]
mod tests;

use std::ptr::null_mut;

use tables::Tables;

use super::matrix::DeviceMatrix;
use super::source::source;
use crate::backend::cuda::gpu::Gpu;
use crate::backend::cuda::jit::kernel::Argument::Type;
use crate::backend::cuda::jit::kernel::{Kernel, mirror};
use crate::backend::cuda::jit::launch::{Grid, THREADS};
use crate::backend::cuda::runtime::cublas::{
    COMPUTE_32I, DataType, GEMM_DEFAULT, NOT_SUPPORTED, Operation, Scalar, call, int,
};
use crate::backend::integer::{
    self, CERTIFIED_TILE, DEPTH_GRAIN, Earlier, IntegerProducts, MOST_DEPTH, Moduli, Reconstruction,
    SIDE_GRAIN, SUMMARY_WORDS, Summarized,
};
use crate::backend::{Coefficient, MatMut, MatRef};
use crate::tuning::gpu::{INTEGER_WORKSPACE_SHARE, batches_integer_products, summary_spans};
use crate::types::element::{DType, HasDType};
use crate::{Error, Result};

/// The rows that a block rounds. It is `THREADS / WALKERS` in integer.cu, where a `STRETCH` is the [`DEPTH_GRAIN`].
const BLOCK_ROWS: usize = THREADS / 8;
const CERTIFIED_COLUMNS: usize = 16;
const JOINED_COLUMNS: usize = 8;
const _: () = assert!(CERTIFIED_TILE == THREADS && DEPTH_GRAIN == 128);

mirror! {
    /// `Rows` in integer.cu. The structs below are there too, under the same names.
    struct Rows {
        entries: DeviceMatrix,
        spans: u32,
        groups: u32,
        is_by_columns: u32,
    }

    pub(crate) struct Summarize {
        x: Rows,
        summaries: *mut u8,
        earlier: *mut u8,
    }

    pub(crate) struct JoinSpans {
        summaries: *mut u8,
        parts: *mut u8,
        rows: usize,
        spans: usize,
    }

    pub(crate) struct BoundBelow {
        x: Rows,
        summaries: *mut u8,
        plane: DeviceMatrix,
    }

    pub(crate) struct TakeResidues {
        x: Rows,
        summaries: *mut u8,
        earlier: *mut u8,
        planes: DeviceMatrix,
        tables: Tables,
    }

    struct Sums {
        planes: DeviceMatrix,
        left: *mut u8,
        right: *mut u8,
    }

    pub(crate) struct Certify {
        sums: Sums,
        verdicts: DeviceMatrix,
        scales: [f32; 3],
        choices: u32,
        depth: u32,
        tolerance: f32,
    }

    pub(crate) struct Reconstruct {
        sums: Sums,
        c: DeviceMatrix,
        verdicts: DeviceMatrix,
        alpha: Coefficient,
        beta: Coefficient,
        lowest: isize,
        highest: isize,
        choice: u32,
        tables: Tables,
    }
}

pub(crate) fn summarize_kernel(dtype: DType) -> Kernel<Summarize> {
    Kernel::new(source!("integer.cu"), "summarize<{}>", [Type(dtype)])
}

pub(crate) fn join_spans_kernel() -> Kernel<JoinSpans> {
    Kernel::new(source!("integer.cu"), "join_spans", [])
}

pub(crate) fn bound_below_kernel(dtype: DType) -> Kernel<BoundBelow> {
    Kernel::new(source!("integer.cu"), "bound_below<{}>", [Type(dtype)])
}

pub(crate) fn take_residues_kernel(dtype: DType) -> Kernel<TakeResidues> {
    Kernel::new(source!("integer.cu"), "take_residues<{}>", [Type(dtype)])
}

pub(crate) fn certify_kernel(dtype: DType) -> Kernel<Certify> {
    Kernel::new(source!("integer.cu"), "certify<{}>", [Type(dtype)])
}

pub(crate) fn reconstruct_kernel(dtype: DType) -> Kernel<Reconstruct> {
    Kernel::new(source!("integer.cu"), "reconstruct<{}>", [Type(dtype)])
}

impl Rows {
    /// The rows of `x`, and the grid in which this many `spans` share them.
    fn new(x: MatRef, spans: usize) -> (Self, Grid) {
        assert!(
            x.batch_size() == 1
                && x.cols() <= MOST_DEPTH
                && (1..=x.cols().div_ceil(DEPTH_GRAIN)).contains(&spans)
        );
        let (groups, is_by_columns) = (x.rows().div_ceil(BLOCK_ROWS), u32::from(x.is_column_major()));
        (
            Self { entries: (&x).into(), spans: spans as u32, groups: groups as u32, is_by_columns },
            Grid::new(groups * spans),
        )
    }
}

impl Sums {
    /// The first `count` planes of the `sums`, and the grid in which each block takes this many `columns`.
    fn new(sums: integer::Sums, count: usize, columns: usize) -> (Self, Grid) {
        let [m, n] = sums.summaries.map(|summaries| summaries.cols());
        let planes = sums.planes.block(..m, ..n).members(0..count);
        assert!(planes.dtype() == i32::DTYPE && planes.is_column_major());
        let (left, right) = (start_of(sums.summaries[0], m), start_of(sums.summaries[1], n));
        (Self { planes: (&planes).into(), left, right }, Grid::new(m.div_ceil(THREADS) * n.div_ceil(columns)))
    }

    /// The `verdicts`, which have an entry for each tile of these sums.
    fn verdicts(sums: integer::Sums, verdicts: MatRef) -> DeviceMatrix {
        let [down, across] = sums.summaries.map(|summaries| summaries.cols().div_ceil(CERTIFIED_TILE));
        assert!(verdicts.dtype() == u32::DTYPE && verdicts.is_column_major());
        (&verdicts.block(..down, ..across)).into()
    }
}

/// The address of the `summaries`, which are those of this many `rows`.
fn start_of(summaries: MatRef, rows: usize) -> *mut u8 {
    assert!(summaries.dtype() == u32::DTYPE && summaries.shape() == (SUMMARY_WORDS, rows));
    assert_eq!(summaries.leading_dimension(), Some(SUMMARY_WORDS));
    summaries.start()
}

/// The first `count` of the `planes`, which have room for `x` and are aligned for vectors.
fn planes_for(planes: MatRef, x: MatRef, count: usize) -> DeviceMatrix {
    let planes = planes.block(..x.cols().next_multiple_of(DEPTH_GRAIN), ..x.rows()).members(0..count);
    let steps =
        [planes.start().addr(), planes.leading_dimension().unwrap_or(1), planes.batch_stride() as usize];
    assert!(planes.dtype() == i8::DTYPE && steps.iter().all(|step| step.is_multiple_of(DEPTH_GRAIN)));
    (&planes).into()
}

impl IntegerProducts for Gpu {
    fn is_forced(&self) -> bool {
        self.card.forces_integers
    }

    fn most_workspace(&self) -> usize {
        self.card.memory_bytes / INTEGER_WORKSPACE_SHARE
    }

    fn summarize(&self, summaries: MatMut, x: MatRef, earlier: Option<Earlier>) -> Result<()> {
        let (rows, x) = (x.rows(), x.col_range(earlier.map_or(0, |earlier| earlier.depth)..));
        let spans = match earlier {
            Some(_) => 1,
            None => summary_spans(rows.div_ceil(BLOCK_ROWS), x.cols().div_ceil(DEPTH_GRAIN)),
        };
        let parts =
            (spans > 1).then(|| summaries.column_major_workspace(SUMMARY_WORDS, spans * rows)).transpose()?;
        let (summaries, (own, grid)) = (start_of(summaries.view(), rows), Rows::new(x, spans));
        let earlier = earlier.map_or(null_mut(), |earlier| start_of(earlier.summaries, rows));
        let job =
            Summarize { x: own, summaries: parts.as_ref().map_or(summaries, |parts| parts.start()), earlier };
        // SAFETY: a thread reads only entries that `x` has, and there is a summary for each span of each row.
        unsafe { self.launch(summarize_kernel(x.dtype()), grid, &job) }?;
        let Some(parts) = parts else { return Ok(()) };
        let job = JoinSpans { summaries, parts: parts.start(), rows, spans };
        // SAFETY: as above.
        unsafe { self.launch(join_spans_kernel(), Grid::new(rows.div_ceil(THREADS)), &job) }
    }

    fn bound_below(&self, plane: MatMut, Summarized { entries, summaries }: Summarized) -> Result<()> {
        let (x, grid) = Rows::new(entries, entries.cols().div_ceil(DEPTH_GRAIN));
        let job = BoundBelow {
            x,
            summaries: start_of(summaries, entries.rows()),
            plane: planes_for(plane.view(), entries, 1),
        };
        // SAFETY: each row has a summary, and a column of the plane with room for whole stretches.
        unsafe { self.launch(bound_below_kernel(entries.dtype()), grid, &job) }
    }

    fn take_residues(
        &self,
        planes: MatMut,
        x: Summarized,
        moduli: Moduli,
        earlier: Option<Earlier>,
    ) -> Result<()> {
        let (Summarized { entries, summaries }, done) = (x, earlier.map_or(0, |earlier| earlier.depth));
        assert_eq!(entries.dtype(), moduli.dtype);
        let (x, grid) = Rows::new(entries, entries.cols().div_ceil(DEPTH_GRAIN) - done / DEPTH_GRAIN);
        let job = TakeResidues {
            x,
            summaries: start_of(summaries, entries.rows()),
            earlier: earlier.map_or(null_mut(), |earlier| start_of(earlier.summaries, entries.rows())),
            planes: planes_for(planes.view(), entries, moduli.planes()),
            tables: *Tables::of(moduli),
        };
        // SAFETY: each row has its summaries, and a column of each plane with room for whole stretches.
        unsafe { self.launch(take_residues_kernel(entries.dtype()), grid, &job) }
    }

    fn multiply(&self, mut sums: MatMut, x: MatRef, y: MatRef) -> Result<bool> {
        let (count, is_refused) = (
            sums.batch_size(),
            |error: &Error| matches!(error, Error::Cuda { status, .. } if status == NOT_SUPPORTED),
        );
        // An imitated card skips the batch, as if cuBLAS had refused it.
        if count > 1 && batches_integer_products(sums.shape()) && !self.card.imitated {
            match int8_gemm(self, sums.view_mut(), x, y) {
                Err(error) if is_refused(&error) => {}
                outcome => return outcome.map(|()| true),
            }
        }
        let one = |l: usize| {
            int8_gemm(self, sums.view_mut().members(l..l + 1), x.members(l..l + 1), y.members(l..l + 1))
        };
        match (0..count).try_for_each(one) {
            Err(error) if is_refused(&error) => Ok(false),
            outcome => outcome.map(|()| true),
        }
    }

    fn certify(
        &self,
        verdicts: MatMut,
        sums: integer::Sums,
        dtype: DType,
        depth: usize,
        tolerance: f32,
    ) -> Result<()> {
        let (verdicts, (sums, grid)) =
            (Sums::verdicts(sums, verdicts.view()), Sums::new(sums, 1, CERTIFIED_COLUMNS));
        let mut job =
            Certify { sums, verdicts, scales: [0.0; _], choices: 0, depth: depth as u32, tolerance };
        for moduli in Moduli::choices(dtype) {
            (job.scales[moduli.choice], job.choices) = (Tables::of(moduli).scale, job.choices + 1);
        }
        // SAFETY: a thread reads only entries that the sums have. Each has its two summaries, and the verdict on its tile.
        unsafe { self.launch(certify_kernel(dtype), grid, &job) }
    }

    fn reconstruct(
        &self,
        Reconstruction { c, mask, alpha, beta, sums, moduli, verdicts }: Reconstruction,
    ) -> Result<()> {
        assert!(c.dtype() == moduli.dtype && c.batch_size() == 1);
        assert_eq!(c.shape(), sums.summaries.map(|summaries| summaries.cols()).into());
        let verdicts = verdicts.map_or(DeviceMatrix::NONE, |verdicts| Sums::verdicts(sums, verdicts));
        let ((sums, grid), (lowest, highest)) =
            (Sums::new(sums, moduli.planes(), JOINED_COLUMNS), mask.diagonals(c.rows(), c.cols()));
        let (choice, tables) = (moduli.choice as u32, *Tables::of(moduli));
        let job =
            Reconstruct { sums, c: (&c).into(), verdicts, alpha, beta, lowest, highest, choice, tables };
        // SAFETY: a thread writes only entries that `c` has. Each has its sums, its two summaries, and any verdict on its tile.
        unsafe { self.launch(reconstruct_kernel(c.dtype()), grid, &job) }
    }
}

/// `sums ← xᵀ y`. This is the one layout, and these are the alignments, that cuBLAS's int8 kernels take on every card.
fn int8_gemm(gpu: &Gpu, sums: MatMut, x: MatRef, y: MatRef) -> Result<()> {
    let ((m, n), k, count) = (sums.shape(), x.rows(), sums.batch_size());
    assert!((x.cols(), y.shape()) == (m, (k, n)) && (x.batch_size(), y.batch_size()) == (count, count));
    assert!([x.dtype(), y.dtype(), sums.dtype()] == [i8::DTYPE, i8::DTYPE, i32::DTYPE]);
    assert!([m, n, k].iter().all(|len| len.is_multiple_of(SIDE_GRAIN)));
    let leading = |planes: MatRef| int(planes.leading_dimension().expect("planes are column-major"));
    let (ldx, ldy, lds, m, n, k) =
        (leading(x)?, leading(y)?, leading(sums.view())?, int(m)?, int(n)?, int(k)?);
    let (byte, word) = (DataType::from(x.dtype()), DataType::from(sums.dtype()));
    // SAFETY: the sizes and types describe the three views, of which `sums` is ours to write.
    gpu.with_cublas(x.dtype(), |cublas, handle| unsafe {
        call! {
            cublas.mixed_gemm, handle, Operation::T, Operation::N, m, n, k, &Scalar::whole(1),
            x.start(), byte, ldx, x.batch_stride() as i64, y.start(), byte, ldy, y.batch_stride() as i64,
            &Scalar::whole(0), sums.start(), word, lds, sums.batch_stride() as i64, count as i32, COMPUTE_32I, GEMM_DEFAULT
        }
    })
}
