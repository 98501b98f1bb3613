//! Fused passes: one kernel is generated for each formula, and serves every shape and layout.

mod job;
#[cfg(test)]
pub(crate) mod tests;
mod text;
mod walk;

use std::iter::{repeat_n, zip};

use text::Text;
use walk::{Walk, Workload};

use super::source::HEADERS;
use crate::Result;
use crate::backend::cuda::gpu::Gpu;
use crate::backend::cuda::jit::kernel::Generated;
use crate::backend::cuda::jit::launch::{Grid, THREADS};
use crate::backend::fused::Recipe;
use crate::backend::{Axis, Nest};
use crate::backend::{Buffer, Layout, Memory, Strided, View};
use crate::tuning::gpu as tuning;
use crate::types::element::DType;

/// The most that a kernel's parameter may take, on every supported card.
const PARAMETER_BYTES: usize = 4096;
/// A job's capacity for digits is rounded up to a multiple of this, so that arrays of up to seven axes share their kernels.
const DIGIT_STEP: usize = 8;

/// Runs the parts of a `Pass`.
pub(in crate::backend) fn evaluate(
    gpu: &Gpu,
    recipe: &Recipe,
    outputs: &[DType],
    inputs: &[Option<DType>],
    mut nest: Nest,
) -> Result<()> {
    let text = || Text { recipe, outputs, inputs, digits: 0, is_indirect: false };
    let workload = Workload {
        threads: tuning::RESIDENT_THREADS * gpu.card.multiprocessors,
        items: text().items(),
        cost: recipe.body.cost(),
    };
    let spare_targets = text().targets() - outputs.len();
    nest.starts.insert_many(outputs.len(), repeat_n(std::ptr::null_mut(), spare_targets));
    nest.axes.iter_mut().for_each(|axis| axis.strides.insert_many(outputs.len(), repeat_n(0, spare_targets)));

    match (&recipe.fold, nest.crossing) {
        (None, None) => Launch::new(gpu, text(), &nest.starts, &Walk::map(&nest, workload), true)?.queue(gpu),
        (None, Some(crossing)) => {
            nest.axes[1..=crossing].rotate_right(1);
            let parts = nest.in_strips(1, THREADS / tuning::FUSED_TILE_PACE);
            let launches =
                parts.map(|part| Launch::new(gpu, text(), &part.starts, &Walk::map(&part, workload), true));
            launches.collect::<Result<Vec<_>>>()?.iter().try_for_each(|launch| launch.queue(gpu))
        }
        _ if recipe.reduces() => reduce(gpu, text(), &nest, Walk::reduction(&nest, workload)),
        _ => Launch::new(gpu, text(), &nest.starts, &Walk::scan(&nest), true)?.queue(gpu),
    }
}

/// Runs a reduction. If several threads contribute to one result, they store partial states, and a smaller pass joins those.
fn reduce(gpu: &Gpu, text: Text, nest: &Nest, mut walk: Walk) -> Result<()> {
    if walk.result_digits().iter().all(|digit| !digit.axis.is_folded) {
        return Launch::new(gpu, text, &nest.starts, &walk, true)?.queue(gpu);
    }
    let (recipe, outputs) = (text.recipe, text.outputs);
    let layout =
        Layout::column_major(&Vec::from_iter(walk.result_digits().iter().map(|digit| digit.axis.len)));
    let allocate = |dtype| Strided::allocate("a workspace", gpu.backend(), dtype, layout.clone());
    let states = recipe.state_dtypes().map(allocate).collect::<Result<Vec<Strided<Buffer>>>>()?;

    let mut starts = nest.starts.clone();
    zip(&mut starts, &states).for_each(|(start, state)| *start = state.start());
    let mut axes = Vec::new();
    for (digit, &stride) in zip(walk.result_digits(), &layout.strides) {
        let of_states = states.iter().map(|state| stride * state.dtype().size() as isize);
        let strides = digit.axis.strides[..outputs.len()].iter().copied().chain(of_states.clone()).collect();
        axes.push(Axis { strides, ..digit.axis });
        zip(&mut digit.axis.strides, of_states).for_each(|(stride, of_state)| *stride = of_state);
    }
    Launch::new(gpu, text, &starts, &walk, false)?.queue(gpu)?;

    let starts = nest.starts[..outputs.len()].iter().copied().chain(states.iter().map(Strided::start));
    let inputs = Vec::from_iter(recipe.state_dtypes().map(Some));
    evaluate(gpu, &recipe.resumed(), outputs, &inputs, Nest::merged(starts.collect(), axes))
}

/// A kernel with its job, which needs no more memory to run.
struct Launch<'a> {
    text: Text<'a>,
    grid: Grid,
    /// The job, or its device address if it is too large for a kernel parameter.
    words: Vec<u64>,
    _on_device: Option<Strided<Buffer>>,
}

impl<'a> Launch<'a> {
    fn new(gpu: &Gpu, text: Text<'a>, starts: &[*mut u8], walk: &Walk, finishes: bool) -> Result<Self> {
        let digits = walk.digits.len().max(1).next_multiple_of(DIGIT_STEP);
        let (mut words, mut on_device) = (job::words(text.recipe, starts, walk, digits, finishes), None);
        let text = Text { digits, is_indirect: size_of_val(&words[..]) > PARAMETER_BYTES, ..text };
        if text.is_indirect {
            let on_host = View::of_slice(&words, &[words.len()]);
            let job = on_device.insert(Strided::allocate_like(gpu.backend(), &on_host)?);
            gpu.upload(job.view_mut(), on_host)?;
            words = vec![job.start().addr() as u64];
        }
        Ok(Self { text, grid: Grid::new(walk.threads().div_ceil(THREADS)), words, _on_device: on_device })
    }

    fn queue(&self, gpu: &Gpu) -> Result<()> {
        // SAFETY: the words are the kernel's job. Its threads cover the nest of a `Pass` once, and each of them stays
        // within the axis of its walk. States go to a workspace that has an element for each result digit.
        unsafe {
            gpu.jit.launch_generated(
                gpu,
                &Generated::new("fused", &self.text, HEADERS),
                self.grid,
                &self.words,
            )
        }
    }
}
