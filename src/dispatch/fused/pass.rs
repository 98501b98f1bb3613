//! Brings the operands of a fused pass to its device, whole or in halves.

use std::iter::zip;

use smallvec::SmallVec;

use crate::Result;
use crate::backend::fused::{self, Input, Rearrangement, Recipe, Shape};
use crate::backend::{Backend, Buffer, CPU, Layout, Location, Strided, View, ViewMut};
use crate::dispatch::pieces::RetryableError;
use crate::dispatch::placement::{choose_backend, falls_back, with_cpu_fallback};
use crate::dispatch::{Arithmetic, Work, transfer};

type Copies = SmallVec<[Option<Strided<Buffer>>; 4]>;

/// A method that runs one or more passes, and the device that was chosen for it.
#[derive(Clone, Copy)]
pub(super) struct Call {
    pub operation: &'static str,
    backend: &'static dyn Backend,
    for_host: bool,
}

impl Call {
    pub fn new(
        operation: &'static str,
        location: Location,
        outputs: &[ViewMut],
        inputs: &[Input],
    ) -> Result<Self> {
        let arrays = || inputs.iter().filter_map(Input::array);
        let locations =
            outputs.iter().map(ViewMut::location).chain(arrays().map(View::location)).chain([location]);
        let bytes = || arrays().map(|array| array.distinct_bytes() as f64).sum();
        let work = || Work { dtype: outputs[0].dtype(), arithmetic: Arithmetic::default(), bytes: bytes() };
        let for_host = outputs.iter().all(|output| output.location().is_host());
        Ok(Self { operation, backend: choose_backend(operation, locations, work)?, for_host })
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
        let copies = with_cpu_fallback(self.backend, self.for_host, |backend| {
            let _span =
                tracing::debug_span!("call", operation = self.operation, device = %backend, ?shape).entered();
            let copies = stage_and_evaluate(backend, recipe, shape, outputs, inputs)?;
            // A fault in queued work must show while the outputs still have their old values.
            if falls_back(backend, self.for_host) {
                backend.synchronize()?;
            }
            Ok(copies)
        });
        for (output, copy) in
            zip(outputs, copies.map_err(|error| RetryableError::new(error, Some(self.backend)))?)
        {
            copy.into_iter().try_for_each(|copy| transfer(output.view_mut(), copy.view()))?;
        }
        Ok(())
    }
}

/// Gives the results for those outputs that are elsewhere.
fn stage_and_evaluate(
    backend: &'static dyn Backend,
    recipe: &Recipe,
    shape: &[usize],
    outputs: &mut [ViewMut],
    inputs: &[Input],
) -> Result<Copies> {
    let sources = || inputs.iter().map(|input| input.array().map(|array| array.view().without_repeats()));
    let allocate = |view: Option<View>| {
        view.filter(|view| view.backend() != backend)
            .map(|view| Strided::allocate_like(backend, &view))
            .transpose()
    };
    // Every copy is allocated before any is filled, so that a refusal wastes no transfer.
    let mut results =
        outputs.iter().map(|output| allocate(Some(output.view()))).collect::<Result<Copies>>()?;
    let mut copies = sources().map(allocate).collect::<Result<Copies>>()?;
    for (copy, source) in zip(&mut copies, sources()).filter_map(|(copy, source)| copy.as_mut().zip(source)) {
        transfer(copy.view_mut(), source)?;
    }

    let staged = zip(inputs, &copies).map(|(input, copy)| {
        copy.as_ref().map_or_else(|| input.clone(), |copy| Input::from(copy.view()).broadcast(shape))
    });
    let targets = zip(outputs, &mut results)
        .map(|(output, copy)| copy.as_mut().map_or_else(|| output.view_mut(), Strided::view_mut));
    fused::evaluate(recipe, shape, &mut SmallVec::<[_; 2]>::from_iter(targets), &Vec::from_iter(staged))?;
    Ok(results)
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
