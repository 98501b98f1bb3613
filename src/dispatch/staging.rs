//! Brings the operands of a call to where it runs, and takes the results back.

use std::array;
use std::iter::zip;

use super::output::Output;
use super::pieces::RetryableError;
use super::placement::{choose_backend, falls_back, resident_backend, with_cpu_fallback};
use super::rollback::Rollback;
use super::transfer::transfer;
use super::{Arithmetic, Work};
use crate::backend::{Backend, Buffer, CallInProgress, Location, MatMut, MatRef, Strided, View, ViewMut};
use crate::tuning::cpu::TASK_PRODUCTS;
use crate::types::error::{Error, Result, require};

/// The most rows, columns or stride that cuBLAS takes. It holds on the CPU too, so that a program
/// does not change its behaviour with its device.
pub(crate) const MATRIX_LIMIT: usize = i32::MAX as usize;

/// `view`, which is the argument called `name`, stretched to `shape`.
pub(crate) fn broadcast<'a>(
    operation: &'static str,
    name: &str,
    view: &View<'a>,
    shape: &[usize],
) -> Result<View<'a>> {
    view.broadcast(shape).ok_or_else(|| Error::Shape {
        operation,
        problem: format!("{name} has shape {:?}, which does not broadcast to {shape:?}", view.shape()),
    })
}

/// Tries a pass that takes any strides.
pub(crate) fn try_elementwise<const I: usize>(
    operation: &'static str,
    output: Output,
    inputs: [View; I],
    mut pass: impl FnMut(&dyn Backend, ViewMut, [View; I]) -> Result<()>,
) -> Result<(), RetryableError> {
    run(operation, None, [output], inputs, |[output], inputs| pass(output.backend(), output, inputs))
}

/// Runs an algorithm of about this much `arithmetic`, on row- or column-major matrices.
pub(crate) fn run_on_matrices<const O: usize, const I: usize, R>(
    operation: &'static str,
    arithmetic: impl Into<Arithmetic>,
    outputs: [Output; O],
    inputs: [View; I],
    algorithm: impl FnMut([MatMut; O], [MatRef; I]) -> Result<R>,
) -> Result<R> {
    try_on_matrices(operation, arithmetic, outputs, inputs, algorithm).map_err(|failure| failure.error)
}

/// Like [`run_on_matrices`], for a caller that can go on in pieces.
pub(crate) fn try_on_matrices<const O: usize, const I: usize, R>(
    operation: &'static str,
    arithmetic: impl Into<Arithmetic>,
    outputs: [Output; O],
    inputs: [View; I],
    mut algorithm: impl FnMut([MatMut; O], [MatRef; I]) -> Result<R>,
) -> Result<R, RetryableError> {
    try_on_stacks(operation, arithmetic.into(), outputs, inputs, |outputs, inputs| {
        algorithm(outputs.map(Strided::into_matrix), inputs.map(Strided::into_matrix))
    })
}

/// Like [`try_on_matrices`], for stacks of matrices. An input may repeat along any of its batch axes.
pub(crate) fn try_on_stacks<const O: usize, const I: usize, R>(
    operation: &'static str,
    arithmetic: Arithmetic,
    outputs: [Output; O],
    inputs: [View; I],
    algorithm: impl FnMut([ViewMut; O], [View; I]) -> Result<R>,
) -> Result<R, RetryableError> {
    let shapes = outputs.iter().map(|output| output.get().shape()).chain(inputs.iter().map(View::shape));
    shapes.into_iter().try_for_each(|shape| within_limit(operation, shape))?;
    run(operation, Some(arithmetic), outputs, inputs, algorithm)
}

pub(super) fn within_limit(operation: &'static str, shape: &[usize]) -> Result<()> {
    require!(
        shape.iter().all(|&len| len <= MATRIX_LIMIT),
        TooLarge,
        operation,
        "a matrix of shape {shape:?} is past the limit of {MATRIX_LIMIT} rows or columns"
    );
    Ok(())
}

/// A matrix to be read on a given backend: where it lies if it can be, and otherwise a copy.
pub(crate) struct Staged<'a> {
    given: View<'a>,
    copy: Option<Strided<Buffer>>,
}

impl<'a> Staged<'a> {
    pub fn new(operation: &'static str, backend: &'static dyn Backend, given: View<'a>) -> Result<Self> {
        within_limit(operation, given.shape())?;
        if backend == given.backend() && has_blas_layout(given.view()) {
            return Ok(Self { given: given.into_device(), copy: None });
        }
        resident_backend(operation, [Location::Device(backend), given.location()].into_iter())?;
        let mut copy =
            Strided::allocate(operation, backend, given.dtype(), given.layout().compacted_matrices())?;
        transfer(copy.view_mut(), given.view())?;
        Ok(Self { given, copy: Some(copy) })
    }

    pub fn view(&self) -> View<'_> {
        self.copy.as_ref().map_or_else(|| self.given.view(), Strided::view)
    }

    pub fn matrix(&self) -> MatRef<'_> {
        self.view().into_matrix()
    }
}

/// Whether the algorithms can work on these matrices where they lie.
pub(crate) fn has_blas_layout(view: View) -> bool {
    if view.layout().members().is_none_or(|(_, stride)| stride < 0) {
        return false;
    }
    let matrix = view.into_matrix();
    matrix.is_empty()
        || matrix
            .leading_dimension()
            .or(matrix.t().leading_dimension())
            .is_some_and(|stride| stride <= MATRIX_LIMIT)
}

/// An operand is staged, as a copy, if it is elsewhere or is a matrix that BLAS cannot address.
fn run<const O: usize, const I: usize, R>(
    operation: &'static str,
    arithmetic: Option<Arithmetic>,
    mut outputs: [Output; O],
    inputs: [View; I],
    mut body: impl FnMut([ViewMut; O], [View; I]) -> Result<R>,
) -> Result<R, RetryableError> {
    let receiver = outputs[0].get();
    let locations =
        outputs.iter().map(|output| output.get().location()).chain(inputs.iter().map(View::location));
    let work = || Work {
        dtype: receiver.dtype(),
        arithmetic: arithmetic.unwrap_or_default(),
        bytes: traffic(&outputs, &inputs),
    };
    let chosen = choose_backend(operation, locations, work)?;
    let for_host = outputs.iter().all(|output| output.get().location().is_host());

    // Whether the call could start again.
    let mut restartable = true;
    let outcome = with_cpu_fallback(chosen, for_host, |backend| {
        let _span = tracing::debug_span!("call", operation, device = %backend, shape = ?outputs[0].get().shape(), bytes = traffic(&outputs, &inputs)).entered();
        let is_large = arithmetic.is_some_and(|arithmetic| arithmetic.products >= TASK_PRODUCTS as f64);
        let _in_progress = (is_large && backend.is_host_memory()).then(CallInProgress::new);
        let mut stage = Stage::new(backend, arithmetic.is_some(), &outputs, &inputs)?;
        restartable = !zip(&outputs, &stage.outputs)
            .any(|pair| matches!(pair, (Output::Updated(_) | Output::Scratch(_), None)));
        let in_place = stage.outputs.each_ref().map(Option::is_none);
        // Work without products needs no workspace once it has begun to write.
        let rollback = match arithmetic.is_some_and(|arithmetic| arithmetic.products > 0.0) && !restartable {
            true => Rollback::prepare(backend, &outputs, in_place, &inputs)?,
            false => Rollback::NONE,
        };
        let result = stage.perform(&mut outputs, &inputs, &mut body);
        let result = rollback.after(result, &mut outputs)?;
        // A fault in queued work must show while the outputs still have their old values.
        if falls_back(backend, for_host) {
            backend.synchronize()?;
        }
        restartable = false;
        Ok(stage.hand_back(&mut outputs).map(|()| result))
    });
    outcome.flatten().map_err(|error| RetryableError::new(error, restartable.then_some(chosen)))
}

/// The bytes that would cross the bus if every operand had to.
fn traffic(outputs: &[Output], inputs: &[View]) -> f64 {
    let written = outputs.iter().map(|output| match output {
        Output::Overwritten(view) => view.bytes() as f64,
        updated => 2.0 * updated.get().bytes() as f64,
    });
    written.chain(inputs.iter().map(|input| input.distinct_bytes() as f64)).sum()
}

/// The copies of those operands that cannot be worked on where they lie.
struct Stage<const O: usize, const I: usize> {
    outputs: [Option<Strided<Buffer>>; O],
    inputs: [Option<Strided<Buffer>>; I],
}

impl<const O: usize, const I: usize> Stage<O, I> {
    fn new(
        backend: &'static dyn Backend,
        for_blas: bool,
        outputs: &[Output; O],
        inputs: &[View; I],
    ) -> Result<Self> {
        if for_blas {
            backend.load_linear_algebra()?;
        }
        let stays = |view: View| view.backend() == backend && (!for_blas || has_blas_layout(view));
        let source =
            |view| if for_blas { View::without_repeated_matrices(view) } else { view.without_repeats() };
        let workspace = |view: View| {
            let layout =
                if for_blas { view.layout().compacted_matrices() } else { view.layout().compacted() };
            Strided::allocate("a temporary copy", backend, view.dtype(), layout)
        };

        // Every copy is allocated before any is filled, so that a refusal wastes no transfer.
        let mut stage = Self { outputs: [const { None }; O], inputs: [const { None }; I] };
        for (copy, output) in
            zip(&mut stage.outputs, outputs).filter(|(_, output)| !stays(output.get().view()))
        {
            *copy = Some(workspace(output.get().view())?);
        }
        for (copy, input) in zip(&mut stage.inputs, inputs).filter(|(_, input)| !stays(source(input.view())))
        {
            *copy = Some(workspace(source(input.view()))?);
        }
        for (copy, input) in zip(&mut stage.inputs, inputs) {
            copy.iter_mut().try_for_each(|copy| transfer(copy.view_mut(), source(input.view())))?;
        }
        for pair in zip(&mut stage.outputs, outputs) {
            if let (
                Some(copy),
                Output::Updated(output) | Output::UpdatedAtOnce(output) | Output::Scratch(output),
            ) = pair
            {
                transfer(copy.view_mut(), output.view())?;
            }
        }
        Ok(stage)
    }

    fn perform<R>(
        &mut self,
        outputs: &mut [Output; O],
        inputs: &[View; I],
        body: impl FnOnce([ViewMut; O], [View; I]) -> R,
    ) -> R {
        let mut pairs = zip(outputs, &mut self.outputs);
        let outputs = array::from_fn(|_| match pairs.next().expect("there are O of each") {
            (_, Some(copy)) => copy.view_mut(),
            (output, None) => output.get_mut(),
        });
        let inputs = array::from_fn(|i| match &self.inputs[i] {
            Some(copy) => copy.view().broadcast(inputs[i].shape()).expect("only repeats were cut"),
            None => inputs[i].view(),
        });
        body(outputs, inputs)
    }

    fn hand_back(&self, outputs: &mut [Output; O]) -> Result<()> {
        for (output, copy) in zip(outputs, &self.outputs) {
            copy.iter().try_for_each(|copy| transfer(output.get_mut(), copy.view()))?;
        }
        Ok(())
    }
}
