//! The products `L Lᴴ` of a left-looking Cholesky factorization, for which each entry of `L` is rounded about once.
//!
//! These products have no certificate. An entry's error is a few roundoffs of `‖lᵢ‖ ‖lⱼ‖ ≤ √(aᵢᵢ aⱼⱼ)`, which is all that Cholesky's
//! error analysis uses. A matrix whose diagonal is uneven may have small entries that mean more than that, and takes certified products.
//!
//! The scale of a row goes by its norm so far, and the row is rounded again when that has doubled. `√aᵢᵢ` would be known beforehand,
//! but it is coarser, and the rows of an indefinite matrix would outgrow it and wrap around.

use super::{Model, report, summary_workspace, unless_out_of_memory};
use crate::Result;
use crate::backend::integer::{
    DEPTH_GRAIN, Earlier, IntegerProducts, MOST_DEPTH, Moduli, Reconstruction, SIDE_GRAIN, Summarized, Sums,
};
use crate::backend::{Mask, MatMut, MatRef, ONE, Workspace};
use crate::linalg::cost::Sizer;
use crate::types::element::HasDType;

/// The residues of the last rows of a matrix that gains columns and loses its first rows.
pub(crate) struct GrowingGram {
    kernels: &'static dyn IntegerProducts,
    moduli: Moduli,
    planes: Workspace,
    /// The summaries of the rows, and a workspace for the next ones.
    summaries: [Workspace; 2],
    sums: Workspace,
    /// The columns that are held.
    depth: usize,
}

impl GrowingGram {
    /// A workspace for the square `a` in panels of this `width`, which leaves `spare` bytes free. It is `None` if too few panels fit.
    pub fn new(model: Model, a: MatRef, width: usize, spare: f64) -> Result<Option<Self>> {
        let (backend, order, moduli) = (a.backend(), a.rows(), Moduli::fewest(a.dtype()));
        // The spare rows pad a product to whole grains, whichever row it begins at.
        let (count, rows) = (moduli.planes(), (order + SIDE_GRAIN).next_multiple_of(SIDE_GRAIN));
        let mut capacity =
            model.gram_capacity(order).min(MOST_DEPTH).next_multiple_of(width.max(DEPTH_GRAIN));
        loop {
            let bytes = count * rows * (capacity + width * size_of::<i32>());
            if bytes <= model.kernels.most_workspace()
                && Sizer::of_matrix(&a).has_room(bytes as f64 + spare)?
            {
                break;
            }
            capacity = (capacity / 2).next_multiple_of(width.max(DEPTH_GRAIN));
            if capacity <= width.max(DEPTH_GRAIN) || !model.takes([order / 2, order / 2, capacity]) {
                return Ok(None);
            }
        }
        let allocate = || {
            Ok(Self {
                kernels: model.kernels,
                moduli,
                planes: Workspace::new(backend, i8::DTYPE, count, (capacity, rows))?,
                summaries: [summary_workspace(a, order)?, summary_workspace(a, order)?],
                sums: Workspace::new(backend, i32::DTYPE, count, (width, rows))?,
                depth: 0,
            })
        };
        unless_out_of_memory(allocate())
    }

    /// The most columns that can be held.
    pub fn capacity(&self) -> usize {
        self.planes.rows()
    }

    /// Rounds `l`, and stores its residues. Those of its first `kept` columns are stored already.
    pub fn hold(&mut self, l: MatRef, kept: usize) -> Result<()> {
        self.summaries.swap(0, 1);
        let top = self.summaries[0].cols() - l.rows();
        let [mut summaries, old] = self.summaries.each_mut().map(|all| all.view_mut().col_range(top..));
        let earlier = (kept > 0).then_some(Earlier { summaries: old.view(), depth: kept });
        self.depth = l.cols();
        self.kernels.summarize(summaries.view_mut(), l, earlier)?;
        let rows = Summarized { entries: l, summaries: summaries.view() };
        self.kernels.take_residues(self.planes.view_mut().col_range(top..), rows, self.moduli, earlier)
    }

    /// What is held of the last `rows`, and a workspace with a column for each of those.
    pub fn last_rows(&mut self, rows: usize) -> (Held<'_>, MatMut<'_>) {
        let top = self.summaries[0].cols() - rows;
        let planes = self.planes.view().block(..self.depth.next_multiple_of(DEPTH_GRAIN), top..);
        let summaries = self.summaries[0].view().col_range(top..);
        (
            Held { kernels: self.kernels, moduli: self.moduli, planes, summaries, depth: self.depth },
            self.sums.view_mut(),
        )
    }
}

/// The residues of some rows of `L`.
#[derive(Clone, Copy)]
pub(crate) struct Held<'a> {
    kernels: &'static dyn IntegerProducts,
    moduli: Moduli,
    planes: MatRef<'a>,
    summaries: MatRef<'a>,
    depth: usize,
}

impl Held<'_> {
    /// Subtracts `L Lᴴ` from a `block` of its first columns that begins at row `top`, on and under the diagonal. It returns false if the
    /// device refuses the product.
    pub fn try_subtract(self, block: MatMut, top: usize, workspace: MatMut) -> Result<bool> {
        // cuBLAS is much faster with the short side of the result first, so this computes `cᵀ ← cᵀ − conj(L) Lᵀ`.
        let (Self { kernels, moduli, planes, summaries, depth }, c) = (self, block.t());
        let [height, width] = [c.rows(), c.cols()].map(|len| len.next_multiple_of(SIDE_GRAIN));
        let (mut sums, parts) = (workspace.block(..height, ..width), c.dtype().parts());
        for part in 0..parts {
            let set = |part: usize| part * moduli.count()..(part + 1) * moduli.count();
            let (conjugate, plain) = (planes.members(set(parts - 1 - part)), planes.members(set(part)));
            if !kernels.multiply(
                sums.view_mut().members(set(part)),
                conjugate.col_range(..height),
                plain.col_range(top..top + width),
            )? {
                return Ok(false);
            }
        }
        report(c.rows() * c.cols() * depth / if top == 0 { 2 } else { 1 }, moduli);
        let summaries = [summaries.col_range(..c.rows()), summaries.col_range(top..top + c.cols())];
        let (sums, mask) = (Sums { planes: sums.view(), summaries }, Mask::UPPER.seen_from(0, top));
        kernels
            .reconstruct(Reconstruction { c, mask, alpha: -ONE, beta: ONE, sums, moduli, verdicts: None })
            .map(|()| true)
    }
}
