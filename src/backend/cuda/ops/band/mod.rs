//! The kernels of band matrices.

use super::matrix::{DeviceMatrix, columns, strided};
use super::source::{kernels, source};
use crate::backend::cuda::gpu::Gpu;
use crate::backend::cuda::jit::kernel::mirror;
use crate::backend::cuda::jit::launch::{Grid, THREADS, WARP};
use crate::backend::{BandSweep, Banded, Diagonals, MatMut, MatRef};
use crate::tuning::gpu::{
    BAND_RING_BYTES, WATCHED_BAND_PRODUCTS, band_systems, tridiagonal_piece, tridiagonal_systems,
};
use crate::types::element::{DType, HasDType};
use crate::{Op, Result, Triangle, UnitDiag};

mirror! {
    /// `Schedule` in jobs.cuh.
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

    /// `BandFactoring` in jobs.cuh.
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

    /// `BandSweeping` in jobs.cuh.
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

kernels! {
    factor_band(BandFactoring) in "banded.cu";
    sweep_band(BandSweeping) in "banded.cu";
    factor_tridiagonal(BandFactoring) in "tridiagonal.cu";
    solve_tridiagonal(BandSweeping) in "tridiagonal.cu";
}

/// `MOVERS` in tridiagonal.cu.
const MOVERS: usize = 8 * WARP;

/// The work on a number of `systems` of one `order`. Each step has this many `products`, and touches `reach` other columns of `rows` entries.
struct Job {
    systems: usize,
    order: usize,
    products: usize,
    reach: usize,
    rows: usize,
    /// Whether the kernels of tridiagonal.cu can do it.
    is_tridiagonal: bool,
}

impl Gpu {
    /// The launches of a job: one, unless a watchdog would end it. Each says whether it is for a tridiagonal kernel, which cannot be resumed.
    fn band_launches(
        &self,
        dtype: DType,
        Job { systems, order, products, reach, rows, is_tridiagonal }: Job,
    ) -> impl Iterator<Item = (Schedule, Grid, bool)> {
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
        let mut grid = Grid {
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
        let is_tridiagonal = is_tridiagonal && steps >= order;
        if is_tridiagonal {
            together = tridiagonal_systems(systems, self.card.multiprocessors);
            grid = Grid { threads: WARP + MOVERS, ..Grid::new(systems.div_ceil(together)) };
        }
        (0..order).step_by(steps).map(move |first| {
            let [first, end, together, group, ring, run] =
                [first, order.min(first + steps), together, group, ring, run].map(|count| count as i32);
            (Schedule { systems, first, end, together, group, ring, run }, grid, is_tridiagonal)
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
            is_tridiagonal: below == 1 && (pivots.is_none() || above == 1),
        };
        self.band_launches(dtype, job).try_for_each(|(schedule, grid, is_tridiagonal)| {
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
                self.launch(
                    if is_tridiagonal { factor_tridiagonal(dtype) } else { factor_band(dtype) },
                    grid,
                    &job,
                )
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
        let is_tridiagonal = sweep.is_inverse
            && match (sweep.pivots, sweep.diag) {
                (Some(_), UnitDiag::Yes) => reach == 1 && sweep.op == Op::NoTrans && !is_turned,
                (None, UnitDiag::No) => reach <= 2,
                _ => false,
            };
        let job = Job {
            systems: x.batch_size() * x.cols(),
            order: n,
            products: reach,
            reach,
            rows: reach + 2,
            is_tridiagonal,
        };
        self.band_launches(dtype, job).try_for_each(|(schedule, grid, is_tridiagonal)| {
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
            unsafe {
                self.launch(
                    if is_tridiagonal { solve_tridiagonal(dtype) } else { sweep_band(dtype) },
                    grid,
                    &job,
                )
            }
        })
    }
}
