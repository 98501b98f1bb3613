//! Floating-point products on integer tensor cores, by Ozaki's scheme II.
//!
//! Each row of `a` and each column of `b` is scaled by a power of two and rounded to integers. Their product is computed exactly:
//! modulo each of several bytes by an int8 product, and from those by the Chinese remainder theorem.
//!
//! So the only errors are the rounding of the factors and that of the result. The first is small beside the norms of a row and a
//! column, but perhaps not beside an entry's own terms. One more int8 product, of lower bounds on the factors' moduli, therefore
//! certifies every entry beforehand. A tile that fails gets more moduli, or is computed natively. docs/accuracy.md has the bound.

mod blocks;
mod gram;
mod model;
mod verdicts;

use blocks::Blocks;
pub(crate) use gram::GrowingGram;
pub(crate) use model::{Model, Update, speedup};
use verdicts::Verdicts;

use super::geadd;
use crate::Result;
use crate::backend::integer::{
    IntegerProducts, MOST_DEPTH, Moduli, PRODUCT_EVENTS, Reconstruction, SUMMARY_WORDS, Summarized,
};
use crate::backend::{Coefficient, Mask, MatMut, MatRef, ONE, RankUpdate, Workspace, ZERO};
use crate::linalg::cost::Sizer;
use crate::linalg::pieces;
use crate::types::element::HasDType;

/// The most parts of a long sum that are added one after another. A longer one is added up pairwise.
const SERIAL_PARTS: usize = 4;

/// Does `c ← α a b + β c` on integers if that is faster, and returns whether it did. If not, nothing has been written.
pub(super) fn try_gemm(
    c: MatMut,
    alpha: Coefficient,
    a: MatRef,
    b: MatRef,
    beta: Coefficient,
) -> Result<bool> {
    match Model::of(&c).filter(|_| a.dtype() == c.dtype()) {
        Some(model) => try_product(model, c, alpha, a, b, beta),
        None => Ok(false),
    }
}

/// Like [`try_gemm`], for `c ← update + β c` on the lower triangle. Both triangles are computed, in a workspace.
pub(super) fn try_whole_square(c: MatMut, update: RankUpdate, beta: Coefficient) -> Result<bool> {
    let Some((model, mut square)) = Model::of(&c).zip(unless_out_of_memory(c.workspace(c.rows(), c.cols()))?)
    else {
        return Ok(false);
    };
    for ((alpha, a, b), kept) in update.products().zip([ZERO, ONE]) {
        if !try_product(model.against_triangle(), square.view_mut(), alpha, a, b, kept)? {
            return Ok(false);
        }
    }
    c.backend().combine(c, Mask::LOWER, Some((ONE, square.view())), beta).map(|()| true)
}

fn try_product(
    model: Model,
    mut c: MatMut,
    alpha: Coefficient,
    a: MatRef,
    b: MatRef,
    beta: Coefficient,
) -> Result<bool> {
    let (sizes, depth) = ([c.rows(), c.cols(), a.cols()], a.cols());
    if !model.takes(sizes) {
        return Ok(false);
    }
    if !c.is_column_major() {
        return try_product(model, c.t(), alpha, b.t(), a.t(), beta);
    }
    // Any part may still turn out to need the native product, after others have been written.
    let sizer = Sizer::of_matrix(&c);
    if !sizer.has_room(sizer.product(sizes))? {
        return Ok(false);
    }
    if depth > SERIAL_PARTS * MOST_DEPTH {
        let Some(sum) = unless_out_of_memory(long_sum(a, b))? else { return Ok(false) };
        return geadd(c, alpha, sum.view(), beta).map(|()| true);
    }
    let parts = pieces(0..depth, depth.div_ceil(depth.div_ceil(MOST_DEPTH)));
    for (member, terms) in
        (0..c.batch_size()).flat_map(|member| parts.clone().map(move |terms| (member, terms)))
    {
        // The way that one member of a batch goes must not depend on the others.
        let (may_decline, beta) = if terms.start == 0 { (c.batch_size() == 1, beta) } else { (false, ONE) };
        let [x, y] = [a, b.t()].map(|factor| factor.members(member..member + 1).col_range(terms.clone()));
        let mut c = c.view_mut().members(member..member + 1);
        match unless_out_of_memory(Prepared::new(model, x, y))?.flatten() {
            Some(product) => product.add_to(c, alpha, beta)?,
            None if may_decline => return Ok(false),
            None => c.backend().gemm(c.view_mut(), alpha, x, y.t(), beta)?,
        }
    }
    Ok(true)
}

/// `a b`, as the sum of the products of two halves.
fn long_sum(a: MatRef, b: MatRef) -> Result<Workspace> {
    let (a, b) = (a.split_cols(a.cols() / 2), b.split_rows(a.cols() / 2));
    let (mut sum, second) = (super::product(a.0, b.0)?, super::product(a.1, b.1)?);
    geadd(sum.view_mut(), ONE, second.view(), ONE).map(|()| sum)
}

fn unless_out_of_memory<T>(outcome: Result<T>) -> Result<Option<T>> {
    match outcome {
        Err(error) if error.is_out_of_memory() => Ok(None),
        outcome => outcome.map(Some),
    }
}

/// A workspace for the summaries of this many `rows`.
fn summary_workspace(beside: MatRef, rows: usize) -> Result<Workspace> {
    beside.workspace_of(u32::DTYPE, SUMMARY_WORDS, rows)
}

/// A product `x yᵀ` that is ready to be written, with all the workspace that it needs.
struct Prepared<'a> {
    kernels: &'static dyn IntegerProducts,
    factors: [MatRef<'a>; 2],
    summaries: [Workspace; 2],
    blocks: Blocks,
    moduli: Moduli,
    verdicts: Verdicts,
    /// The device's copy of the verdicts, if there has been a certificate.
    on_device: Option<Workspace>,
}

impl<'a> Prepared<'a> {
    /// The result is `None` if the blocks that fit are too small, or too many tiles fail, for the product to be faster.
    fn new(model: Model, x: MatRef<'a>, y: MatRef<'a>) -> Result<Option<Self>> {
        let (kernels, sizes @ [m, n, _]) = (model.kernels, [x.rows(), y.rows(), x.cols()]);
        let Some(blocks) = Blocks::new(model, x, sizes)? else { return Ok(None) };
        let mut summaries = [summary_workspace(x, m)?, summary_workspace(y, n)?];
        kernels.summarize(summaries[0].view_mut(), x, None)?;
        kernels.summarize(summaries[1].view_mut(), y, None)?;
        let (moduli, verdicts) = (Moduli::fewest(x.dtype()), Verdicts::passed([m, n]));
        let product = Self { kernels, factors: [x, y], summaries, blocks, moduli, verdicts, on_device: None };
        if model.certifies { product.certified(model) } else { Ok(Some(product)) }
    }

    /// Finds the moduli that each tile needs, which waits for the device, and chooses among them.
    fn certified(mut self, model: Model) -> Result<Option<Self>> {
        let (kernels, [x, y]) = (self.kernels, self.factors);
        let sizes @ [m, n, depth] = [x.rows(), y.rows(), x.cols()];
        let mut on_device = Verdicts::workspace(x, [m, n])?;
        let refused = self.blocks.for_each(
            kernels,
            summarized([x, y], &self.summaries),
            None,
            &mut |block, sums| {
                kernels.certify(
                    Verdicts::of_block(on_device.view_mut(), block),
                    sums,
                    x.dtype(),
                    depth,
                    tolerance(sizes),
                )
            },
        )?;
        let verdicts = Verdicts::read(on_device.view(), [m, n])?;
        let Some(moduli) = model.choose(sizes, &verdicts).filter(|_| refused.is_empty()) else {
            tracing::debug!(target: PRODUCT_EVENTS, m, n, depth, "a product was not certified");
            return Ok(None);
        };
        Ok(Some(Self { moduli, verdicts, on_device: Some(on_device), ..self }))
    }

    /// `c ← α x yᵀ + β c`.
    fn add_to(self, mut c: MatMut, alpha: Coefficient, beta: Coefficient) -> Result<()> {
        let Self { kernels, factors: [x, y], summaries, mut blocks, moduli, mut verdicts, on_device } = self;
        let refused =
            blocks.for_each(kernels, summarized([x, y], &summaries), Some(moduli), &mut |block, sums| {
                let verdicts = on_device.as_ref().map(|all| Verdicts::of_block(all.view(), block));
                let c = c.view_mut().block(block[0].clone(), block[1].clone());
                kernels.reconstruct(Reconstruction {
                    c,
                    mask: Mask::ALL,
                    alpha,
                    beta,
                    sums,
                    moduli,
                    verdicts,
                })
            })?;
        refused.iter().for_each(|block| verdicts.reject(block));
        drop((blocks, summaries, on_device));
        let mut entries = c.rows() * c.cols();
        for [rows, cols] in verdicts.failures(moduli) {
            entries -= rows.len() * cols.len();
            let c = c.view_mut().block(rows.clone(), cols.clone());
            c.backend().gemm(c, alpha, x.row_range(rows), y.row_range(cols).t(), beta)?;
        }
        report(entries * x.cols(), moduli);
        Ok(())
    }
}

fn summarized<'a>(factors: [MatRef<'a>; 2], summaries: &'a [Workspace; 2]) -> [Summarized<'a>; 2] {
    [0, 1].map(|k| Summarized { entries: factors[k], summaries: summaries[k].view() })
}

/// The roundoffs of the sum of its terms' moduli by which an entry may err.
///
/// The native product's bound is the length of a running sum: `k`, or `4 min(m, n)` and at least 128 if it is summed pairwise. But
/// the errors of its additions mostly cancel, down to the root of that. Those of rounded factors cancel likewise.
fn tolerance([m, n, k]: [usize; 3]) -> f32 {
    (2.0 * (k as f32).sqrt()).min(m.min(n).max(8) as f32)
}

fn report(multiplications: usize, moduli: Moduli) {
    tracing::debug!(target: PRODUCT_EVENTS, multiplications, moduli = moduli.count(), "a product on integers");
}
