//! Runs formulas: where their operands are, or through the current device, in pieces if they do not fit there.

mod pass;
mod scan;

use pass::Passes;
pub(crate) use scan::cumulative_sum;

use super::output::Output;
use super::pieces::in_pieces;
use super::staging::Call;
use super::{copy_in_layout, transfer};
use crate::Result;
use crate::backend::{Buffer, Layout, Location, Strided, View, ViewMut, fused};
use crate::formula::{Formula, Reduction};
use crate::tuning::fused::LEAST_TURNED_SOURCE;

/// Writes every element of `output`, to whose shape the formula must broadcast. The formula may read `output` too.
pub(crate) fn evaluate(
    operation: &'static str,
    location: Location,
    output: ViewMut,
    formula: &Formula,
) -> Result<()> {
    formula.fits(operation, output.shape())?;
    let passes = Passes::new(operation, location, &output, formula)?;

    // Only `update` lets a formula read its output, and every view that an expression makes of that starts at the same
    // address.
    let in_another_order = |input: &View| {
        let is_alike = |input: View| input.layout().addresses_like(output.layout());
        input.start() == output.start() && !input.broadcast(output.shape()).is_some_and(is_alike)
    };
    if output.is_empty() || !formula.arrays().any(in_another_order) {
        return passes.run_formula(formula, None, output);
    }
    let mut results = Strided::allocate_like(output.backend(), &output)?;
    passes.run_formula(formula, None, results.view_mut())?;
    transfer(output, results.view())
}

/// Reduces the axes of `formula` that have length one in `output`, and writes every element of that.
pub(crate) fn reduce(
    operation: &'static str,
    location: Location,
    output: ViewMut,
    formula: &Formula,
    reduction: Reduction,
) -> Result<()> {
    Passes::new(operation, location, &output, formula)?.run_formula(formula, Some(reduction), output)
}

/// Copies the slices of `src` along `axis` that `indices` names, which have been checked and have the shape of `dst`.
pub(crate) fn gather(
    operation: &'static str,
    mut dst: ViewMut,
    src: View,
    axis: usize,
    indices: View,
) -> Result<()> {
    // If `src` does not fit, its indexed axis is cut too. Those pieces come in rising order, and each overwrites the
    // places whose index was past the pieces before it.
    let (rank, lengths) = (dst.rank(), [dst.shape(), &[src.shape()[axis]]].concat());
    in_pieces(
        &lengths,
        |_| 1.0,
        |piece| {
            let (mut of_src, piece, slices) = (piece[..rank].to_vec(), &piece[..rank], piece[rank].clone());
            let (first, dst) = (slices.start, dst.view_mut().part(piece));
            of_src[axis] = slices;
            let dst = if first == 0 { Output::Overwritten(dst) } else { Output::UpdatedAtOnce(dst) };
            let inputs = [src.view().part(&of_src), indices.view().part(piece)];
            Call::elementwise(operation).attempt(&mut [dst], &inputs, &mut |dst, inputs| {
                let picks_slices = inputs[1].strides()[rank - 1] == 0;
                let copy = picks_slices
                    .then(|| turned_for_gather(operation, &inputs[0], axis, piece[axis].len()))
                    .flatten();
                fused::gather(
                    dst[0].get_mut(),
                    copy.as_ref().map_or_else(|| inputs[0].view(), Strided::view),
                    axis,
                    first,
                    inputs[1].view(),
                )
            })
        },
    )
}

/// A row-major copy of `src`, if its slices along `axis` are interleaved in memory, this `count` is a good share of them, and there is
/// room. Picking them where they lie would fetch a cache line for each element.
pub(super) fn turned_for_gather(
    operation: &'static str,
    src: &View,
    axis: usize,
    count: usize,
) -> Option<Strided<Buffer>> {
    let (layout, last) = (src.layout(), src.rank() - 1);
    let is_interleaved =
        layout.strides[axis].unsigned_abs() < layout.strides[last].unsigned_abs() && layout.shape[last] > 1;
    let is_worth_it = is_interleaved
        && !layout.has_repeats()
        && layout.len() >= LEAST_TURNED_SOURCE
        && 2 * count >= layout.shape[axis];
    is_worth_it
        .then(|| copy_in_layout(operation, src.backend(), Layout::row_major(src.shape()), src.view()).ok())?
}
