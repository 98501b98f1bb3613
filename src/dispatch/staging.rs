//! Brings the operands of a call to where it runs, and takes the results back.

use std::array::from_fn;

use tracing::span::EnteredSpan;

use super::Work;
use super::output::Output;
use super::pieces::RetryableError;
use super::placement::{choose_backend, falls_back, resident_backend, with_cpu_fallback};
use super::rollback::Rollback;
use super::transfer::transfer;
use crate::backend::{Access, Backend, Buffer, CallInProgress, Location, MatMut, MatRef, Strided, View};
use crate::linalg::cost::Cost;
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

/// Runs an algorithm of this `cost`, on row- or column-major matrices.
pub(crate) fn run_on_matrices<const O: usize, const I: usize, R>(
    operation: &'static str,
    cost: impl Into<Cost>,
    outputs: [Output; O],
    inputs: [View; I],
    algorithm: impl FnMut([MatMut; O], [MatRef; I]) -> Result<R>,
) -> Result<R> {
    Call::new(operation, cost).on_matrices(outputs, inputs, algorithm).map_err(|failure| failure.error)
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
        if backend == given.backend() && has_blas_layout(&given) {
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
pub(crate) fn has_blas_layout(view: &Strided<impl Access>) -> bool {
    if view.layout().members().is_none_or(|(_, stride)| stride < 0) {
        return false;
    }
    let matrix = view.as_matrix();
    matrix.is_empty()
        || matrix
            .leading_dimension()
            .or(matrix.t().leading_dimension())
            .is_some_and(|stride| stride <= MATRIX_LIMIT)
}

/// Work on the operands of a call, once they are all on its device.
pub(super) type Body<'a> = &'a mut dyn FnMut(&mut [Output], &[View]) -> Result<()>;

/// A call that is about to be made.
#[derive(Clone, Copy)]
pub(crate) struct Call {
    pub operation: &'static str,
    /// `None` for an elementwise pass, which takes any strides.
    pub(super) cost: Option<Cost>,
    /// Where it must run. If this is `None`, its operands and the current device decide.
    backend: Option<&'static dyn Backend>,
}

impl Call {
    /// A call of an algorithm on matrices.
    pub fn new(operation: &'static str, cost: impl Into<Cost>) -> Self {
        Self { operation, cost: Some(cost.into()), backend: None }
    }

    pub fn elementwise(operation: &'static str) -> Self {
        Self { operation, cost: None, backend: None }
    }

    pub fn on(self, backend: Option<&'static dyn Backend>) -> Self {
        Self { backend, ..self }
    }

    /// Like [`run_on_matrices`], for a caller that can go on in pieces.
    pub fn on_matrices<const O: usize, const I: usize, R>(
        self,
        mut outputs: [Output; O],
        inputs: [View; I],
        mut algorithm: impl FnMut([MatMut; O], [MatRef; I]) -> Result<R>,
    ) -> Result<R, RetryableError> {
        let mut result = None;
        self.attempt(&mut outputs, &inputs, &mut |outputs, inputs| {
            let mut outputs = outputs.iter_mut().map(Output::matrix);
            let outputs = from_fn(|_| outputs.next().expect("there are that many"));
            algorithm(outputs, from_fn(|i| inputs[i].as_matrix())).map(|found| result = Some(found))
        })?;
        Ok(result.expect("the algorithm has succeeded"))
    }

    /// The backend that the call would run on.
    fn place(self, outputs: &[Output], inputs: &[View]) -> Result<&'static dyn Backend> {
        let locations =
            outputs.iter().map(|output| output.get().location()).chain(inputs.iter().map(View::location));
        let (dtype, cost) = (outputs[0].get().dtype(), self.cost.unwrap_or_default());
        let work = || Work { dtype, cost, bytes: traffic(outputs, inputs) };
        self.backend.map_or_else(|| choose_backend(self.operation, locations, work), Ok)
    }

    /// Copies each operand that is elsewhere, or is a matrix that BLAS cannot address, runs the `body`, and copies the outputs
    /// back. An input may repeat along any axis, except within a matrix.
    pub(super) fn attempt(
        self,
        outputs: &mut [Output],
        inputs: &[View],
        body: Body,
    ) -> Result<(), RetryableError> {
        let (operation, cost) = (self.operation, self.cost.unwrap_or_default());
        let mut shapes =
            outputs.iter().map(|output| output.get().shape()).chain(inputs.iter().map(View::shape));
        shapes.try_for_each(|shape| self.cost.map_or(Ok(()), |_| within_limit(operation, shape)))?;
        let chosen = self.place(outputs, inputs)?;
        let for_host = outputs.iter().all(|output| output.get().location().is_host());
        let mut is_restartable = true;
        let outcome = with_cpu_fallback(chosen, for_host, |backend| {
            let _span = call_span(operation, backend, outputs[0].get().shape(), || traffic(outputs, inputs));
            let is_large = cost.products >= TASK_PRODUCTS as f64;
            let _in_progress = (is_large && backend.is_host_memory()).then(CallInProgress::new);
            let mut stage = Stage::new(backend, self.cost.is_some(), outputs, inputs)?;
            let in_place = || (0..outputs.len()).filter(|&place| stage.copy_of(place).is_none());
            is_restartable =
                !in_place().any(|place| matches!(outputs[place], Output::Updated(_) | Output::Scratch(_)));
            let at_risk = in_place().filter(|&place| matches!(outputs[place], Output::Updated(_)));
            let workspace =
                || cost.workspace + self.cost.map_or(0.0, |_| copies_of_long_lines(outputs, inputs));
            let rollback = Rollback::prepare(backend, workspace, outputs, at_risk)?;
            rollback.after(stage.perform(self.cost.and(self.backend), outputs, inputs, body), outputs)?;
            // A fault in queued work must show while the outputs still have their old values.
            if falls_back(backend, for_host) {
                backend.synchronize()?;
            }
            is_restartable = false;
            Ok(stage.hand_back(outputs))
        });
        outcome.flatten().map_err(|error| RetryableError::new(error, is_restartable.then_some(chosen)))
    }
}

/// The span in which a call shows in a trace.
#[inline]
pub(super) fn call_span(
    operation: &str,
    backend: &dyn Backend,
    shape: &[usize],
    bytes: impl Fn() -> f64,
) -> EnteredSpan {
    tracing::debug_span!("call", operation, device = %backend, ?shape, bytes = bytes()).entered()
}

/// The bytes that would cross the bus if every operand had to.
fn traffic(outputs: &[Output], inputs: &[View]) -> f64 {
    let written = outputs.iter().map(|output| match output {
        Output::Overwritten(view) => view.bytes() as f64,
        updated => 2.0 * updated.get().bytes() as f64,
    });
    written.chain(inputs.iter().map(|input| input.distinct_bytes() as f64)).sum()
}

/// A product on a GPU may copy its operands if their lines are gigabytes apart, which no statement by shapes can foresee.
fn copies_of_long_lines(outputs: &[Output], inputs: &[View]) -> f64 {
    let is_long = |strides: &[isize], size: usize| {
        strides.iter().any(|stride| stride.unsigned_abs() > MATRIX_LIMIT / size)
    };
    let any_is_long =
        outputs.iter().any(|output| is_long(output.get().strides(), output.get().dtype().size()))
            || inputs.iter().any(|input| is_long(input.strides(), input.dtype().size()));
    if any_is_long { 2.0 * traffic(outputs, inputs) } else { 0.0 }
}

/// The copies of those operands that cannot be worked on where they lie. Each has its place among the outputs and then the inputs.
struct Stage(Vec<(usize, Strided<Buffer>)>);

impl Stage {
    fn new(
        backend: &'static dyn Backend,
        for_blas: bool,
        outputs: &[Output],
        inputs: &[View],
    ) -> Result<Self> {
        if for_blas {
            backend.load_linear_algebra()?;
        }
        let distinct = |place: usize| match place.checked_sub(outputs.len()) {
            None => outputs[place].get().view(),
            Some(input) if for_blas => inputs[input].view().without_repeated_matrices(),
            Some(input) => inputs[input].view().without_repeats(),
        };
        // Every copy is allocated before any is filled, so that a refusal wastes no transfer.
        let mut copies = Vec::new();
        for place in 0..outputs.len() + inputs.len() {
            let stays = match place.checked_sub(outputs.len()).map(|input| &inputs[input]) {
                None => {
                    outputs[place].get().backend() == backend
                        && (!for_blas || has_blas_layout(outputs[place].get()))
                }
                Some(input) => {
                    input.backend() == backend
                        && (!for_blas || has_blas_layout(input) || has_blas_layout(&distinct(place)))
                }
            };
            if !stays {
                let view = distinct(place);
                let layout =
                    if for_blas { view.layout().compacted_matrices() } else { view.layout().compacted() };
                copies.push((place, Strided::allocate("a temporary copy", backend, view.dtype(), layout)?));
            }
        }
        for (place, copy) in &mut copies {
            if !matches!(outputs.get(*place), Some(Output::Overwritten(_))) {
                transfer(copy.view_mut(), distinct(*place))?;
            }
        }
        Ok(Self(copies))
    }

    fn copy_of(&self, place: usize) -> Option<&Strided<Buffer>> {
        self.0.iter().find(|(own, _)| *own == place).map(|(_, copy)| copy)
    }

    /// If the call is `bound` to a backend that shares the operands' memory, their workspaces come from that one.
    fn perform(
        &mut self,
        bound: Option<&'static dyn Backend>,
        outputs: &mut [Output],
        inputs: &[View],
        body: Body,
    ) -> Result<()> {
        let host = bound.filter(|backend| backend.is_host_memory());
        if self.0.is_empty() && host.is_none() {
            return body(outputs, inputs);
        }
        let mut written = Vec::from_iter(outputs.iter_mut().map(Output::get_mut));
        let mut read = Vec::from_iter(inputs.iter().map(View::view));
        for (place, copy) in &mut self.0 {
            match place.checked_sub(written.len()) {
                None => written[*place] = copy.view_mut(),
                Some(input) => {
                    read[input] = copy.view().broadcast(inputs[input].shape()).expect("only repeats were cut")
                }
            }
        }
        if let Some(host) = host {
            written = written.into_iter().map(|output| output.counted_by(host)).collect();
            read = read.into_iter().map(|input| input.counted_by(host)).collect();
        }
        body(&mut Vec::from_iter(written.into_iter().map(Output::Scratch)), &read)
    }

    fn hand_back(&self, outputs: &mut [Output]) -> Result<()> {
        let mut outputs = outputs.iter_mut().enumerate();
        outputs.try_for_each(|(place, output)| {
            self.copy_of(place).map_or(Ok(()), |copy| transfer(output.get_mut(), copy.view()))
        })
    }
}
