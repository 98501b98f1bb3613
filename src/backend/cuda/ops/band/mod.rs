//! The kernels of band matrices.

use super::matrix::{DeviceMatrix, columns, strided};
use super::source::source;
use crate::backend::cuda::gpu::Gpu;
use crate::backend::cuda::jit::kernel::Argument::{Bool, Int, Type};
use crate::backend::cuda::jit::kernel::{Kernel, mirror};
use crate::backend::cuda::jit::launch::{Grid, THREADS, WARP};
use crate::backend::{BandSweep, Banded, Diagonals, MatMut, MatRef};
use crate::tuning::gpu::{BAND_RING_BYTES, WATCHED_BAND_PRODUCTS, band_systems, tridiagonal_piece};
use crate::types::element::{DType, HasDType};
use crate::{Op, Result, Triangle, UnitDiag};

mirror! {
    /// `Schedule` in banded.cu.
    #[derive(Clone, Copy)]
    pub(crate) struct Schedule {
        systems: usize,
        first: i32,
        end: i32,
        together: i32,
        group: i32,
        ring: i32,
        run: i32,
    }

    /// `BandFactoring` in banded.cu.
    pub(crate) struct BandFactoring {
        packed: DeviceMatrix,
        main: DeviceMatrix,
        above: DeviceMatrix,
        below: DeviceMatrix,
        pivots: DeviceMatrix,
        schedule: Schedule,
        above_by_rows: u32,
        below_by_rows: u32,
    }

    /// `BandSweeping` in banded.cu.
    pub(crate) struct BandSweeping {
        x: DeviceMatrix,
        b: DeviceMatrix,
        packed: DeviceMatrix,
        pivots: DeviceMatrix,
        schedule: Schedule,
        is_unit: u32,
        is_adjoint: u32,
        is_inverse: u32,
        is_turned: u32,
    }
}

pub(crate) fn factor_kernel(dtype: DType, is_narrow: bool) -> Kernel<BandFactoring> {
    Kernel::new(source!("banded.cu"), "factor_band<{}, {}>", [Type(dtype), Bool(is_narrow)])
}

pub(crate) fn sweep_kernel(dtype: DType, reach: usize) -> Kernel<BandSweeping> {
    Kernel::new(source!("banded.cu"), "sweep_band<{}, {}>", [Type(dtype), Int(reach)])
}

/// The work on a number of `systems` of one `order`. Each step has this many `products`, and touches `reach` other columns of `rows` entries.
struct Job {
    systems: usize,
    order: usize,
    products: usize,
    reach: usize,
    rows: usize,
}

impl Gpu {
    /// The launches of a job: one, unless a watchdog would end it.
    fn band_launches(
        &self,
        dtype: DType,
        Job { systems, order, products, reach, rows }: Job,
    ) -> impl Iterator<Item = (Schedule, Grid)> {
        let group = if products <= 2 { 1 } else { (products / 2).next_power_of_two().min(THREADS) };
        let bytes = |together: usize, ring: usize| {
            together * ((rows * ring + 2) * dtype.size() + (ring + 1) * size_of::<i32>())
        };
        let mut together = band_systems(systems, group, self.card.multiprocessors);
        let least_ring = (reach + 16).next_power_of_two();
        while together > 1 && bytes(together, least_ring) > BAND_RING_BYTES {
            together /= 2;
        }
        let mut ring =
            if bytes(together, least_ring) + 1024 <= self.card.shared_bytes { least_ring } else { 0 };
        while ring > 0 && ring < order + reach && bytes(together, 2 * ring) <= BAND_RING_BYTES {
            ring *= 2;
        }
        // Runs of whole sectors keep the stores aligned.
        let (run, threads) =
            (if ring > 0 { (ring - reach) / 4 * 4 } else { 16 }, if group > WARP { group } else { 4 * WARP });
        let grid = Grid {
            threads,
            shared_bytes: if ring > 0 { bytes(together, ring) } else { 0 },
            ..Grid::new(systems.div_ceil(together))
        };
        let waves = grid.blocks.div_ceil(self.card.multiprocessors);
        let steps = if self.card.has_time_limit {
            (WATCHED_BAND_PRODUCTS / waves / (products + THREADS)).max(1)
        } else {
            order
        };
        (0..order).step_by(steps).map(move |first| {
            let [first, end, together, group, ring, run] =
                [first, order.min(first + steps), together, group, ring, run].map(|count| count as i32);
            (Schedule { systems, first, end, together, group, ring, run }, grid)
        })
    }
}

impl Banded for Gpu {
    fn tridiagonal_piece(&self, order: usize, members: usize) -> Option<usize> {
        tridiagonal_piece(order, members)
    }

    fn factor_band(&self, packed: MatMut, pivots: Option<MatMut>, a: Diagonals) -> Result<()> {
        let ((rows, n), dtype, [above, below]) =
            (packed.shape(), packed.dtype(), a.sides.map(|side| side.rows()));
        let reach = if pivots.is_some() { above + below } else { below };
        // A side whose padding would come last need not have it.
        let lens = [n, n - usize::from(a.by_rows[0]), n - usize::from(!a.by_rows[1])];
        for (diagonals, len) in [a.main, a.sides[0], a.sides[1]].into_iter().zip(lens) {
            assert!(
                (diagonals.dtype(), diagonals.batch_size()) == (dtype, packed.batch_size())
                    && diagonals.cols() >= len
            );
        }
        assert!(a.main.rows() == 1 && rows == if pivots.is_some() { reach + below } else { below } + 1);
        let job = Job {
            systems: packed.batch_size(),
            order: n,
            products: reach * below,
            reach: reach.max(1),
            rows,
        };
        self.band_launches(dtype, job).try_for_each(|(schedule, grid)| {
            let job = BandFactoring {
                packed: strided(&packed, dtype, (rows, n), &packed),
                main: (&a.main).into(),
                above: (&a.sides[0]).into(),
                below: (&a.sides[1]).into(),
                pivots: pivots
                    .as_ref()
                    .map_or(DeviceMatrix::NONE, |pivots| columns(pivots, usize::DTYPE, (n, 1), &packed)),
                schedule,
                above_by_rows: a.by_rows[0].into(),
                below_by_rows: a.by_rows[1].into(),
            };
            // SAFETY: the shapes have been checked, only entries inside the matrix are read, and a ring holds a run and what that reaches.
            unsafe {
                self.launch(factor_kernel(dtype, pivots.is_some() && [above, below] == [1, 1]), grid, &job)
            }
        })
    }

    fn sweep_band(&self, x: MatMut, b: Option<MatRef>, sweep: BandSweep) -> Result<()> {
        let (n, dtype, reach, is_turned) =
            (x.rows(), x.dtype(), sweep.packed.rows() - 1, !sweep.goes_forward());
        let turned = |a: MatRef<'_>, dtype: DType, cols: usize| {
            strided(&if is_turned { a.upside_down() } else { a }, dtype, (n, cols), &x)
        };
        let packed =
            if sweep.triangle == Triangle::Upper { sweep.packed.upside_down() } else { sweep.packed };
        let is_narrow = sweep.is_inverse && sweep.op == Op::NoTrans && reach <= 2;
        let job =
            Job { systems: x.batch_size() * x.cols(), order: n, products: reach, reach, rows: reach + 2 };
        self.band_launches(dtype, job).try_for_each(|(schedule, grid)| {
            let job = BandSweeping {
                x: turned(x.view(), dtype, x.cols()),
                b: turned(b.unwrap_or(x.view()), dtype, x.cols()),
                packed: turned(packed.t(), dtype, reach + 1).t(),
                pivots: sweep.pivots.map_or(DeviceMatrix::NONE, |pivots| turned(pivots, usize::DTYPE, 1)),
                schedule,
                is_unit: (sweep.diag == UnitDiag::Yes).into(),
                is_adjoint: (sweep.op != Op::NoTrans).into(),
                is_inverse: sweep.is_inverse.into(),
                is_turned: is_turned.into(),
            };
            // SAFETY: the shapes have been checked, and a ring holds a run and what that reaches. A partner is kept within that reach.
            unsafe { self.launch(sweep_kernel(dtype, if is_narrow { reach } else { 0 }), grid, &job) }
        })
    }
}
