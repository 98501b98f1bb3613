//! The kernels of the Schur form.

use std::ops::Range;

use super::matrix::{DeviceMatrix, columns, strided};
use super::source::{kernels, source};
use crate::Result;
use crate::backend::cuda::gpu::Gpu;
use crate::backend::cuda::jit::kernel::mirror;
use crate::backend::cuda::jit::launch::{Grid, THREADS, WARP};
use crate::backend::{
    Access, Balancing, Chain, Coefficient, Equation, HessenbergPanel, MatMut, MatRef, Matrix, PackedVectors,
    SchurForms, Tile, ZERO,
};
use crate::tuning::schur as tuning;
use crate::tuning::schur::SchurSizes;
use crate::types::element::{DType, HasDType};

/// The threads that balance a large matrix, or reflect a column of it.
const BLOCK: usize = 1024;
const MOST_BULGES: usize = 20;
const MOST_TILES: usize = 64;
/// A bound on the static shared memory of a kernel, in bytes.
const DECLARED_BYTES: usize = 10 << 10;

mirror! {
    /// `Balancing` in balance.cuh.
    pub(crate) struct DeviceBalancing {
        record: DeviceMatrix,
        unit: DeviceMatrix,
        status: DeviceMatrix,
        sweeps: usize,
    }

    /// `SmallSchur` in small.cu.
    pub(crate) struct SmallSchur {
        a: DeviceMatrix,
        q: DeviceMatrix,
        balancing: DeviceBalancing,
        first: usize,
        end: usize,
        group: u32,
        staged: u32,
    }

    /// `Balance` in large.cu.
    pub(crate) struct Balance {
        a: DeviceMatrix,
        balancing: DeviceBalancing,
        first_sweep: usize,
        end_sweep: usize,
    }

    /// `PanelColumn` in large.cu.
    pub(crate) struct PanelColumn {
        columns: DeviceMatrix,
        v: DeviceMatrix,
        u: DeviceMatrix,
        y: DeviceMatrix,
        j: usize,
    }

    /// `Chase` in large.cu.
    pub(crate) struct Chase {
        window: DeviceMatrix,
        u: DeviceMatrix,
        shifts: [[Coefficient; 2]; MOST_BULGES],
        floor: f64,
        first_row: i32,
        steps: i32,
    }

    /// `Reordering` in reorder.cu.
    pub(crate) struct Reordering {
        t: DeviceMatrix,
        q: DeviceMatrix,
        chosen: DeviceMatrix,
        status: DeviceMatrix,
        staged: usize,
    }

    /// `ReadValues` in vectors.cu.
    pub(crate) struct ReadValues {
        values: DeviceMatrix,
        places: DeviceMatrix,
        t: DeviceMatrix,
        unit: DeviceMatrix,
        members: usize,
    }

    /// `Substitution` in vectors.cu.
    pub(crate) struct Substitution {
        x: DeviceMatrix,
        t: DeviceMatrix,
        sums: DeviceMatrix,
        members: usize,
        top: usize,
        end: usize,
    }

    /// `Finishing` in vectors.cu.
    pub(crate) struct Finishing {
        vectors: DeviceMatrix,
        entries: DeviceMatrix,
        t: DeviceMatrix,
        places: DeviceMatrix,
        exponents: DeviceMatrix,
        members: usize,
    }

    /// `Tiles` in tiles.cu.
    pub(crate) struct Tiles {
        x: DeviceMatrix,
        a: DeviceMatrix,
        b: DeviceMatrix,
        xb: DeviceMatrix,
        bounds: [[i32; 4]; MOST_TILES],
        count: u32,
        kind: u32,
    }
}

kernels! {
    small_schur(SmallSchur) in "small_schur.cu";
    balance(Balance) in "large.cu";
    reflect_panel_column(PanelColumn) in "large.cu";
    chase_chain(Chase) in "large.cu";
    reorder_blocks(Reordering) in "reorder.cu";
    read_eigenvalues(ReadValues) in "vectors.cu";
    substitute(Substitution) in "vectors.cu";
    finish_eigenvectors(Finishing) in "vectors.cu";
    solve_tiles(Tiles) in "tiles.cu";
}

/// A square of the `model`'s type, and of this `order`.
fn square(operand: &Matrix<impl Access>, order: usize, model: &Matrix<impl Access>) -> DeviceMatrix {
    columns(operand, model.dtype(), (order, order), model)
}

impl DeviceBalancing {
    fn new(Balancing { scales, record, unit, status }: &Balancing, a: &MatMut) -> Self {
        Self {
            record: columns(record, f64::DTYPE, (a.rows(), Balancing::COLUMNS), a),
            unit: strided(unit, f64::DTYPE, (1, 1), a),
            status: strided(status, usize::DTYPE, (1, 1), a),
            sweeps: if *scales { Balancing::MOST_SWEEPS } else { 0 },
        }
    }
}

impl Gpu {
    /// The entries of shared memory that a block can have.
    fn shared_entries(&self, dtype: DType) -> usize {
        (self.card.shared_bytes - DECLARED_BYTES) / dtype.size()
    }

    /// The entries of shared memory for as many as fit of `count` squares like `a`.
    fn staged_entries(&self, a: &MatMut, count: usize) -> usize {
        let each = a.rows() * (a.rows() | 1);
        count.min(self.shared_entries(a.dtype()) / each) * each
    }
}

impl SchurForms for Gpu {
    fn schur_sizes(&self, dtype: DType, order: usize, members: usize) -> SchurSizes {
        // A window and its similarity are both in shared memory.
        let window = ((self.shared_entries(dtype) / 2).isqrt() - 1).min(2 * Chain::SPACING * MOST_BULGES);
        tuning::on_gpu(order, members, window, self.card.has_time_limit)
    }

    fn small_schur(&self, a: MatMut, q: MatMut, balancing: Balancing) -> Result<()> {
        let (n, members, group) = (a.rows(), a.batch_size(), tuning::group_threads(a.rows()));
        let (groups, with_vectors) = (WARP.div_ceil(group), q.cols() > 0);
        // An odd size spreads the groups of a warp over the banks.
        let staged = self.staged_entries(&a, 1 + usize::from(with_vectors)) | 1;
        let at_once = if self.card.has_time_limit {
            self.card.multiprocessors * tuning::watched_members(n)
        } else {
            members
        };
        (0..members).step_by(at_once).try_for_each(|first| {
            let job = SmallSchur {
                a: square(&a, n, &a),
                q: columns(&q, a.dtype(), (n, if with_vectors { n } else { 0 }), &a),
                balancing: DeviceBalancing::new(&balancing, &a),
                first,
                end: members.min(first + at_once),
                group: group as u32,
                staged: staged as u32,
            };
            let (threads, shared_bytes) = (groups * group, groups * staged * a.dtype().size());
            let grid = Grid { threads, shared_bytes, ..Grid::new((job.end - first).div_ceil(groups)) };
            // SAFETY: a group touches only its own member of each operand, whose shapes have been checked, and its own shared memory.
            unsafe { self.launch(small_schur(a.dtype()), grid, &job) }
        })
    }

    fn balance(&self, a: MatMut, balancing: Balancing) -> Result<()> {
        assert!(a.batch_size() == 1 && a.rows() >= 4);
        // Under a watchdog each launch takes one sweep, and those after the last that is needed end at once.
        let steps = DeviceBalancing::new(&balancing, &a).sweeps + 1;
        let at_once = if self.card.has_time_limit { 1 } else { steps };
        (0..steps).step_by(at_once).try_for_each(|first_sweep| {
            let balancing = DeviceBalancing::new(&balancing, &a);
            let job = Balance {
                a: square(&a, a.rows(), &a),
                balancing,
                first_sweep,
                end_sweep: first_sweep + at_once,
            };
            // SAFETY: the shapes have been checked, and the record has the four rows that hold the state between launches.
            unsafe { self.launch(balance(a.dtype()), Grid { threads: BLOCK, ..Grid::new(1) }, &job) }
        })
    }

    fn reflect_panel_column(&self, panel: &mut HessenbergPanel, j: usize) -> Result<()> {
        let model = panel.v.view();
        assert!(j < model.cols() && model.cols() <= model.rows().min(BLOCK / WARP));
        let [columns, v, u, y] = [&panel.columns, &panel.v, &panel.u, &panel.y]
            .map(|part| columns(part, model.dtype(), model.shape(), &model));
        // SAFETY: the four parts have one shape, with column `j` and row `j`, and the block has a warp for each column.
        unsafe {
            self.launch(
                reflect_panel_column(model.dtype()),
                Grid { threads: BLOCK, ..Grid::new(1) },
                &PanelColumn { columns, v, u, y, j },
            )
        }
    }

    fn chase_chain(
        &self,
        window: MatMut,
        u: MatMut,
        Chain { shifts, first_row, steps, floor }: Chain,
    ) -> Result<()> {
        let n = window.rows();
        let mut job = Chase {
            window: square(&window, n, &window),
            u: square(&u, n, &window),
            shifts: [[ZERO; 2]; MOST_BULGES],
            floor,
            first_row: first_row as i32,
            steps: steps as i32,
        };
        job.shifts[..shifts.len()].copy_from_slice(shifts);
        let grid = Grid {
            threads: WARP * shifts.len(),
            shared_bytes: 2 * n * (n | 1) * u.dtype().size(),
            ..Grid::new(1)
        };
        // SAFETY: both squares fit the shared memory, or the launch is refused. A bulge that is outside the window does nothing.
        unsafe { self.launch(chase_chain(u.dtype()), grid, &job) }
    }

    fn reorder_blocks(&self, t: MatMut, q: MatMut, chosen: MatMut, status: MatMut) -> Result<()> {
        let (n, staged) = (t.rows(), self.staged_entries(&t, 2));
        let job = Reordering {
            t: square(&t, n, &t),
            q: square(&q, n, &t),
            chosen: columns(&chosen, f64::DTYPE, (n, 1), &t),
            status: strided(&status, usize::DTYPE, (1, 1), &t),
            staged,
        };
        let threads = (WARP * n.div_ceil(8)).min(THREADS);
        let grid = Grid { threads, shared_bytes: staged * t.dtype().size(), ..Grid::new(t.batch_size()) };
        // SAFETY: a block touches only its own member of each operand. A swap takes a second row only where the form has one.
        unsafe { self.launch(reorder_blocks(t.dtype()), grid, &job) }
    }

    fn read_eigenvalues(
        &self,
        values: MatMut,
        places: Option<MatMut>,
        t: MatRef,
        unit: MatRef,
    ) -> Result<()> {
        let (n, members) = (t.rows(), t.batch_size());
        let job = ReadValues {
            values: strided(&values, t.dtype().complex(), (n, 1), &t),
            places: places
                .as_ref()
                .map_or(DeviceMatrix::NONE, |places| strided(places, usize::DTYPE, (n, 1), &t)),
            t: square(&t, n, &t),
            unit: strided(&unit, f64::DTYPE, (1, 1), &t),
            members,
        };
        // SAFETY: the shapes have been checked. A value does not come before itself, so its place is below the order.
        unsafe { self.launch(read_eigenvalues(t.dtype()), warps_for(n * members), &job) }
    }

    fn substitute(
        &self,
        x: MatMut,
        t: MatRef,
        sums: MatRef,
        Range { start: top, end }: Range<usize>,
    ) -> Result<()> {
        let (n, members) = (t.rows(), t.batch_size());
        assert!(top < end && end <= n);
        let sums = columns(
            &sums,
            t.dtype(),
            (end - top.saturating_sub(1), if end < n { n + 1 - end } else { 0 }),
            &t,
        );
        let job = Substitution { x: square(&x, n, &t), t: square(&t, n, &t), sums, members, top, end };
        // SAFETY: a thread writes only the columns of its own block, and reads `sums` only for a column that it has.
        unsafe { self.launch(substitute(t.dtype()), warps_for(n * members), &job) }
    }

    fn finish_eigenvectors(
        &self,
        vectors: MatMut,
        PackedVectors { entries, t, places, exponents }: PackedVectors,
    ) -> Result<()> {
        let (n, members) = (t.rows(), t.batch_size());
        let job = Finishing {
            vectors: strided(&vectors, t.dtype().complex(), (n, n), &t),
            entries: square(&entries, n, &t),
            t: square(&t, n, &t),
            places: strided(&places, usize::DTYPE, (n, 1), &t),
            exponents: columns(&exponents, f64::DTYPE, (n, 1), &t),
            members,
        };
        let threads = n * members * if n > WARP { WARP } else { 1 };
        // SAFETY: the shapes have been checked, and the kernel writes no column that `vectors` lacks, whatever the places are.
        unsafe { self.launch(finish_eigenvectors(t.dtype()), Grid::new(threads.div_ceil(THREADS)), &job) }
    }

    fn solve_tiles(&self, x: MatMut, equation: Equation, tiles: &[Tile]) -> Result<()> {
        let (m, n) = x.shape();
        let (kind, a, b, xb) = match &equation {
            Equation::Sylvester { a, b } => (0, *a, *b, x.view()),
            Equation::Stein { a, b, xb } => (1, *a, *b, xb.view()),
            Equation::Root => (2, x.view(), x.view(), x.view()),
        };
        tiles.chunks(MOST_TILES).try_for_each(|tiles| {
            let [x_matrix, xb] = [x.view(), xb].map(|operand| columns(&operand, x.dtype(), (m, n), &x));
            let (a, b, bounds) = (square(&a, m, &x), square(&b, n, &x), [[0; 4]; MOST_TILES]);
            let mut job = Tiles { x: x_matrix, a, b, xb, bounds, count: tiles.len() as u32, kind };
            for (bounds, [rows, cols]) in job.bounds.iter_mut().zip(tiles) {
                assert!(rows.end <= m && cols.end <= n);
                *bounds = [rows.start, rows.end, cols.start, cols.end].map(|bound| bound as i32);
            }
            let threads = tiles[0][0].len().next_multiple_of(WARP).min(THREADS);
            // SAFETY: each tile is within `x`, and a block takes a second row or column only where its form has one.
            unsafe {
                self.launch(
                    solve_tiles(x.dtype()),
                    Grid { threads, ..Grid::new(tiles.len() * x.batch_size()) },
                    &job,
                )
            }
        })
    }
}

/// A grid of this many `threads`, in blocks of one warp. The threads of one matrix then spread over the whole card.
fn warps_for(threads: usize) -> Grid {
    Grid { threads: WARP, ..Grid::new(threads.div_ceil(WARP)) }
}
