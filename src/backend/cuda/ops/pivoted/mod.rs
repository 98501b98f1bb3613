//! The kernels of the Hermitian factorizations that choose their pivots, and of changes to a Cholesky factor.

use super::fill::filled;
use super::matrix::{DeviceMatrix, columns, strided};
use super::source::{kernels, source};
use crate::Result;
use crate::backend::cuda::gpu::Gpu;
use crate::backend::cuda::jit::kernel::{Kernel, mirror};
use crate::backend::cuda::jit::launch::{Grid, LaunchMode, THREADS, WARP};
use crate::backend::{self, MatMut, MatRef, PivotRule, Pivots, RankOneChange};
use crate::tuning::gpu::{KEPT_PANEL_BYTES, WIDEST_HERMITIAN_PANEL, hermitian_panel_team};
use crate::types::element::HasDType;

/// Bounds on the size of a `Pivot` with its `Term`, for elements of up to 8 bytes and of 16. Then those of a `Row`, and of a message.
const PIVOT_BYTES: [usize; 2] = [80, 112];
const ROW_BYTES: usize = 40;
const MESSAGE_BYTES: usize = 48;
/// The size of `Moves`.
const MOVES_WORDS: usize = 2 + 4 * WARP;

mirror! {
    /// `HermitianPanel` in hermitian_panel.cu.
    pub(crate) struct HermitianPanel {
        a: DeviceMatrix,
        l: DeviceMatrix,
        w: DeviceMatrix,
        x: DeviceMatrix,
        y: DeviceMatrix,
        below: DeviceMatrix,
        order: DeviceMatrix,
        rank: DeviceMatrix,
        criteria: DeviceMatrix,
        rows: DeviceMatrix,
        moves: DeviceMatrix,
        mail: *mut u8,
        first: i32,
        end: i32,
        blocks: u32,
        keeps_rows: u32,
        moves_a: u32,
        is_rook: u32,
    }

    /// `Inversion` in hermitian_panel.cu.
    pub(crate) struct Inversion {
        places: DeviceMatrix,
        order: DeviceMatrix,
        members: usize,
    }

    /// `Modification` in modify.cu.
    pub(crate) struct Modification {
        l: DeviceMatrix,
        added: DeviceMatrix,
        solution: DeviceMatrix,
        radius: DeviceMatrix,
        members: usize,
    }
}

kernels! {
    hermitian_panel(HermitianPanel) in "hermitian_panel.cu";
    move_earlier_rows(HermitianPanel) in "hermitian_panel.cu";
    modify_cholesky(Modification) in "modify.cu";
}

pub(crate) fn invert_permutation() -> Kernel<Inversion> {
    Kernel::new(source!("hermitian_panel.cu"), "invert_permutation", [])
}

impl Pivots for Gpu {
    fn widest_hermitian_panel(&self) -> usize {
        WIDEST_HERMITIAN_PANEL
    }

    fn hermitian_panel(&self, panel: backend::HermitianPanel) -> Result<()> {
        let backend::HermitianPanel { source, l, columns: own, order, update, rule } = panel;
        let (n, dtype, width, len) = (l.rows(), l.dtype(), own.len() + 1, l.rows() - own.start);
        assert!(own.end <= l.cols().min(n) && (own.start == 0 || source.is_none() && width <= 2 * WARP));
        let (blocks, threads) = hermitian_panel_team(len, l.batch_size(), self.card.multiprocessors);
        let kept = if blocks == 1 { len } else { threads } | 1;
        let [pivot_bytes, row_bytes] = [
            width * (PIVOT_BYTES[usize::from(dtype.size() > 8)] + size_of::<i32>()),
            kept * ((width + 1) * dtype.size() + ROW_BYTES) + 8,
        ];
        let room =
            if l.batch_size() > 1 { KEPT_PANEL_BYTES } else { self.card.shared_bytes - pivot_bytes - 1024 };
        let keeps_rows = row_bytes <= room && (blocks == 1 || len <= blocks * threads);
        let w = l.column_major_workspace(len, if keeps_rows && blocks == 1 { 0 } else { width + 1 })?;
        let rows = l.workspace_of(f64::DTYPE, if keeps_rows { 0 } else { len * ROW_BYTES / 8 }, 1)?;
        let moves = l.workspace_of(i32::DTYPE, if own.start > 0 { MOVES_WORDS } else { 0 }, 1)?;
        let mail = filled(self, if blocks > 1 { 2 * blocks * MESSAGE_BYTES } else { 0 }, 0)?;
        let [x, y] = update.each_ref().map(|factor| columns(factor, dtype, (n, update[0].cols()), &l));
        let [below, criteria, rank] = match &rule {
            PivotRule::Rook { below } => {
                [strided(below, dtype, (n, 1), &l), DeviceMatrix::NONE, DeviceMatrix::NONE]
            }
            PivotRule::Diagonal { criteria, rank } => [
                DeviceMatrix::NONE,
                strided(criteria, f64::DTYPE, (n, 3), &l),
                strided(rank, usize::DTYPE, (1, 1), &l),
            ],
        };
        let job = HermitianPanel {
            a: strided(&source.unwrap_or(l.view()), dtype, (n, n), &l),
            l: columns(&l, dtype, l.shape(), &l),
            w: DeviceMatrix::from(&w).with_cols(width + 1),
            x,
            y,
            below,
            order: columns(&order, usize::DTYPE, (n, 1), &l),
            rank,
            criteria,
            rows: (&rows).into(),
            moves: (&moves).into(),
            mail: mail.start(),
            first: own.start as i32,
            end: own.end as i32,
            blocks: blocks as u32,
            keeps_rows: keeps_rows.into(),
            moves_a: source.is_none().into(),
            is_rook: matches!(rule, PivotRule::Rook { .. }).into(),
        };
        let grid = Grid {
            blocks: blocks * l.batch_size(),
            threads,
            shared_bytes: pivot_bytes + if keeps_rows { row_bytes } else { 0 },
            mode: if blocks > 1 { LaunchMode::Cooperative } else { LaunchMode::None },
        };
        // SAFETY: the shapes have been checked. A panel takes at most `width` pivots, each a different row, and W has a spare column, in shared
        // memory or else in its workspace. The blocks that wait for each other are all resident.
        unsafe { self.launch(hermitian_panel(dtype), grid, &job) }?;
        if own.start == 0 {
            return Ok(());
        }
        // The panel may have begun a column late, and the order counts as one more.
        let blocks = (own.start + 2).div_ceil(THREADS / WARP);
        // SAFETY: the panel has written its moves, which stay within its rows.
        unsafe {
            self.launch(
                move_earlier_rows(dtype),
                Grid::new(blocks * l.batch_size()),
                &HermitianPanel { blocks: blocks as u32, ..job },
            )
        }
    }

    fn invert_permutation(&self, places: MatMut, order: MatRef) -> Result<()> {
        let (shape, members) = ((order.rows(), 1), order.batch_size());
        let job = Inversion {
            places: strided(&places, usize::DTYPE, shape, &order),
            order: strided(&order, usize::DTYPE, shape, &order),
            members,
        };
        // SAFETY: the kernel writes no row that `places` lacks, whatever the order holds.
        unsafe { self.launch(invert_permutation(), Grid::new((shape.0 * members).div_ceil(THREADS)), &job) }
    }

    fn modify_cholesky(
        &self,
        l: MatMut,
        RankOneChange { added, solution, radius }: RankOneChange,
    ) -> Result<()> {
        let (n, dtype, members) = (l.rows(), l.dtype(), l.batch_size());
        let job = Modification {
            l: strided(&l, dtype, (n, n), &l),
            added: added.map_or(DeviceMatrix::NONE, |x| strided(&x, dtype, (n, 1), &l)),
            solution: strided(&solution, dtype, (n, 1), &l),
            radius: strided(&radius, f64::DTYPE, (1, 1), &l),
            members,
        };
        // SAFETY: the shapes have been checked, and a thread touches only its own row of the triangle.
        unsafe {
            self.launch(
                modify_cholesky(dtype),
                Grid { threads: WARP, ..Grid::new(members * n.div_ceil(WARP)) },
                &job,
            )
        }
    }
}
