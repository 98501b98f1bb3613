//! Cumulative sums. A backend scans each line from its start, so a few long lines are cut into many short ones.

use super::pass::{Passes, as_inputs, rearranged, views_mut};
use crate::Result;
use crate::backend::fused::Rearrangement::{self, InsertAxis, Slice, Split};
use crate::backend::fused::{Input, Recipe, Shape};
use crate::backend::{Location, ViewMut};
use crate::formula::{Formula, Reduction};
use crate::tuning::fused::{SCAN_CHUNK, SCAN_LINES};

/// Writes every element of `output`, which has the formula's shape.
pub(crate) fn cumulative_sum(
    operation: &'static str,
    location: Location,
    output: ViewMut,
    formula: &Formula,
    axis: usize,
) -> Result<()> {
    if output.is_empty() {
        return Ok(());
    }
    let (recipe, _, inputs) = formula.clone().reduced(Reduction::CompensatedSum, output.shape());
    scan(Passes::new(operation, location, &output, formula)?, &recipe, axis, &mut [output], &inputs)
}

fn scan(
    passes: Passes,
    recipe: &Recipe,
    axis: usize,
    outputs: &mut [ViewMut],
    inputs: &[Input],
) -> Result<()> {
    let shape = Shape::from_slice(outputs[0].shape());
    let (len, lines) = (shape[axis], outputs[0].layout().len() / shape[axis]);
    // A CPU's compiled loop is fast along a single line.
    let is_compiled = passes.backend.is_host_memory() && recipe.has_shortcut();
    if is_compiled || len < 2 * SCAN_CHUNK || lines >= SCAN_LINES {
        return passes.run(&recipe.clone().scanning(axis), &shape, outputs, inputs);
    }

    // Every chunk but the first starts from the total of those before it, and the last may be short.
    let whole = (len - 1) / SCAN_CHUNK;
    let chunks = |first: usize, count: usize, len: usize| {
        [Slice { axis, first: first * SCAN_CHUNK, len: count * len }, Split { axis, len }]
    };
    let of_inputs = |steps: [Rearrangement; 2]| rearranged(&rearranged(inputs, steps[0]), steps[1]);
    let mut of_totals = shape.clone();
    of_totals[axis] = whole;
    let allocate = || passes.allocate_states(recipe, outputs[0].backend(), &of_totals);
    let (mut totals, mut carries) = (allocate()?, allocate()?);

    let (leading, unfinished) = (chunks(0, whole, SCAN_CHUNK), recipe.unfinished());
    let mut targets =
        Vec::from_iter(views_mut(&mut totals).into_iter().map(|total| total.with_new_axis(axis + 1)));
    passes.run(
        &unfinished,
        &leading[1].of_shape(&leading[0].of_shape(&shape)),
        &mut targets,
        &of_inputs(leading),
    )?;
    scan(passes, &unfinished.resumed(), axis, &mut views_mut(&mut carries), &as_inputs(&totals))?;

    let with_carry = recipe.with_carry(inputs.len());
    for (first, count, len) in
        [(0, 1, SCAN_CHUNK), (1, whole - 1, SCAN_CHUNK), (whole, 1, len - whole * SCAN_CHUNK)]
    {
        let steps = chunks(first, count, len);
        let mut targets = Vec::from_iter(
            outputs.iter_mut().map(|output| steps[1].apply(steps[0].apply(output.view_mut()))),
        );
        let (shape, mut inputs) = (Shape::from_slice(targets[0].shape()), of_inputs(steps));
        if first > 0 {
            let before = rearranged(&as_inputs(&carries), Slice { axis, first: first - 1, len: count });
            let more =
                [Input::index(&shape, axis + 1)].into_iter().chain(rearranged(&before, InsertAxis(axis + 1)));
            inputs.extend(more.map(|input| input.broadcast(&shape)));
        }
        let recipe = if first > 0 { &with_carry } else { recipe };
        passes.run(&recipe.clone().scanning(axis + 1), &shape, &mut targets, &inputs)?;
    }
    Ok(())
}
