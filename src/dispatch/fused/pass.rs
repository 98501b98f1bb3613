//! Runs a fused pass on its device, whole or in halves.

use smallvec::SmallVec;

use crate::Result;
use crate::backend::fused::{self, Input, Rearrangement, Recipe, Shape};
use crate::backend::{Backend, Buffer, CPU, Layout, Location, Strided, View, ViewMut};
use crate::dispatch::pieces::RetryableError;
use crate::dispatch::staging::call_span;
use crate::dispatch::{Call, Output, Work, choose_backend};
use crate::formula::{Formula, Reduction};
use crate::linalg::cost::Cost;

/// The passes of one method, which all run on the device that was chosen for the first.
#[derive(Clone, Copy)]
pub(super) struct Passes {
    operation: &'static str,
    pub backend: &'static dyn Backend,
}

impl Passes {
    /// `location` is that of the expression's first array, which draws the call to its device even if it is not read.
    pub fn new(
        operation: &'static str,
        location: Location,
        output: &ViewMut,
        formula: &Formula,
    ) -> Result<Self> {
        let locations = formula.arrays().map(View::location).chain([output.location(), location]);
        let work = || Work { dtype: output.dtype(), cost: Cost::default(), bytes: traffic(output, formula) };
        Ok(Self { operation, backend: choose_backend(operation, locations, work)? })
    }

    /// As [`Formula::run`], for operands that may be anywhere.
    pub fn run_formula(
        self,
        formula: &Formula,
        reduction: Option<Reduction>,
        mut output: ViewMut,
    ) -> Result<()> {
        let Self { operation, backend } = self;
        if output.backend() == backend && formula.arrays().all(|array| array.backend() == backend) {
            let _span = call_span(operation, backend, output.shape(), || traffic(&output, formula));
            match formula.run(reduction, output.view_mut()) {
                Err(error) if error.is_out_of_memory() => {}
                outcome => return outcome,
            }
        }
        let (recipe, shape, inputs) = match reduction {
            Some(reduction) => formula.clone().reduced(reduction, output.shape()),
            None => formula.clone().broadcast(operation, output.shape())?.into_pass(),
        };
        self.run(&recipe, &shape, &mut [output], &inputs)
    }

    /// As [`fused::evaluate`], for operands that may be anywhere.
    pub fn run(
        self,
        recipe: &Recipe,
        shape: &[usize],
        outputs: &mut [ViewMut],
        inputs: &[Input],
    ) -> Result<()> {
        let Err(failure) = self.attempt(recipe, shape, outputs, inputs) else { return Ok(()) };
        let Some(axis) = axis_to_halve(recipe, shape, outputs, inputs) else { return Err(failure.error) };
        let middle = shape[axis].div_ceil(2);
        let halves = [(0, middle), (middle, shape[axis] - middle)].map(|(first, len)| Rearrangement::Slice {
            axis,
            first,
            len,
        });
        failure.retry_in_parts(|| {
            if outputs[0].shape()[axis] == shape[axis] {
                return halves
                    .into_iter()
                    .try_for_each(|half| self.run_part(recipe, shape, (outputs, half), (inputs, half)));
            }
            // Each half leaves its states on the host, and a last pass joins them.
            let mut both = Shape::from_slice(outputs[0].shape());
            both[axis] = 2;
            let mut states = self.allocate_states(recipe, &CPU, &both)?;
            for (first, half) in halves.into_iter().enumerate() {
                let (place, states) =
                    (Rearrangement::Slice { axis, first, len: 1 }, &mut views_mut(&mut states));
                self.run_part(&recipe.unfinished(), shape, (states, place), (inputs, half))?;
            }
            self.run(&recipe.resumed(), &both, outputs, &as_inputs(&states))
        })
    }

    fn run_part(
        self,
        recipe: &Recipe,
        shape: &[usize],
        (outputs, of_outputs): (&mut [ViewMut], Rearrangement),
        (inputs, of_inputs): (&[Input], Rearrangement),
    ) -> Result<()> {
        let mut outputs =
            Vec::from_iter(outputs.iter_mut().map(|output| of_outputs.apply(output.view_mut())));
        self.run(recipe, &of_inputs.of_shape(shape), &mut outputs, &rearranged(inputs, of_inputs))
    }

    pub fn allocate_states(
        self,
        recipe: &Recipe,
        backend: &'static dyn Backend,
        shape: &[usize],
    ) -> Result<Vec<Strided<Buffer>>> {
        recipe
            .state_dtypes()
            .map(|dtype| Strided::allocate(self.operation, backend, dtype, Layout::row_major(shape)))
            .collect()
    }

    fn attempt(
        self,
        recipe: &Recipe,
        shape: &[usize],
        outputs: &mut [ViewMut],
        inputs: &[Input],
    ) -> Result<(), RetryableError> {
        if outputs[0].is_empty() {
            return Ok(());
        }
        Call::elementwise(self.operation).on(Some(self.backend)).attempt(
            &mut overwritten(outputs),
            &arrays(inputs),
            &mut |outputs, arrays| {
                let mut arrays = arrays.iter().map(|array| Input::from(array.view()));
                let staged = inputs
                    .iter()
                    .map(|input| input.array().and_then(|_| arrays.next()).unwrap_or_else(|| input.clone()));
                let mut outputs = SmallVec::<[_; 2]>::from_iter(outputs.iter_mut().map(Output::get_mut));
                fused::evaluate(recipe, shape, &mut outputs, &SmallVec::<[_; 4]>::from_iter(staged))
            },
        )
    }
}

fn traffic(output: &ViewMut, formula: &Formula) -> f64 {
    formula.arrays().map(View::distinct_bytes).chain([output.bytes()]).map(|bytes| bytes as f64).sum()
}

/// A pass takes its workspace before it writes, so even one that reads its outputs can start again.
fn overwritten<'a>(outputs: &'a mut [ViewMut]) -> SmallVec<[Output<'a>; 2]> {
    outputs.iter_mut().map(|output| Output::Overwritten(output.view_mut())).collect()
}

fn arrays<'a>(inputs: &'a [Input]) -> SmallVec<[View<'a>; 4]> {
    inputs.iter().filter_map(Input::array).map(View::view).collect()
}

/// The axis that spans the most memory, which keeps the runs of a transfer long. A reduced axis is cut only while
/// it is longer than the result, since each half needs a whole result of its own.
fn axis_to_halve(recipe: &Recipe, shape: &[usize], outputs: &[ViewMut], inputs: &[Input]) -> Option<usize> {
    let (kept, results) = (outputs[0].shape(), outputs[0].layout().len());
    let layouts = || inputs.iter().filter_map(Input::array).map(View::layout).chain([outputs[0].layout()]);
    let span =
        |axis: usize| layouts().map(|layout| layout.shape[axis] * layout.strides[axis].unsigned_abs()).max();
    let can_be_cut = |&axis: &usize| match kept[axis] == shape[axis] {
        true => shape[axis] > 1 && recipe.scan_axis() != Some(axis),
        // Halving an axis of two leaves it as it was, which helps only if there are others.
        false => shape[axis] > results && (shape[axis] > 2 || shape.iter().product::<usize>() > 2),
    };
    (0..shape.len()).filter(can_be_cut).max_by_key(|&axis| span(axis))
}

pub(super) fn rearranged<'a>(inputs: &[Input<'a>], how: Rearrangement) -> Vec<Input<'a>> {
    inputs.iter().map(|input| input.rearranged(how)).collect()
}

pub(super) fn views_mut(arrays: &mut [Strided<Buffer>]) -> Vec<ViewMut<'_>> {
    arrays.iter_mut().map(Strided::view_mut).collect()
}

pub(super) fn as_inputs(arrays: &[Strided<Buffer>]) -> Vec<Input<'_>> {
    arrays.iter().map(|array| array.view().into()).collect()
}
