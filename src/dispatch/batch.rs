//! Runs an algorithm over the leading axes of its operands.

use std::array::from_fn;

use smallvec::SmallVec;

use super::output::Output;
use super::pieces::RetryableError;
use super::staging::{Call, MATRIX_LIMIT, broadcast};
use crate::backend::{Access, MatMut, MatRef, Strided, View, join};
use crate::linalg::cost::Cost;
use crate::tuning::cpu::{BATCH_TASK_PRODUCTS, BATCH_TASKS_PER_THREAD};
use crate::types::error::{Result, require};

/// The shape of a `batch` of matrices.
pub(crate) fn matrices(batch: &[usize], each: [usize; 2]) -> SmallVec<[usize; 4]> {
    batch.iter().copied().chain(each).collect()
}

/// `view`, which is the argument called `name`, with its batch axes stretched to `batch`.
pub(crate) fn over_batch<'a>(
    operation: &'static str,
    name: &str,
    view: &View<'a>,
    batch: &[usize],
) -> Result<View<'a>> {
    let each = [2, 1].map(|axis| view.shape()[view.rank() - axis]);
    broadcast(operation, name, view, &matrices(batch, each))
}

/// Work on outputs and inputs that are batches of the same size.
pub(crate) type Algorithm<'a> = &'a (dyn Fn(&mut [MatMut], &[MatRef]) -> Result<()> + Sync);

/// Runs an algorithm on operands that have the same batch axes. The `cost` is that of one member.
pub(crate) fn run_on_batches<const O: usize, const I: usize>(
    operation: &'static str,
    cost: impl Into<Cost>,
    mut outputs: [Output; O],
    inputs: [View; I],
    algorithm: impl Fn([MatMut; O], [MatRef; I]) -> Result<()> + Sync,
) -> Result<()> {
    let outcome = Call::new(operation, cost).on_batches(&mut outputs, &inputs, &|outputs, inputs| {
        algorithm(each_mut(outputs), from_fn(|i| inputs[i]))
    });
    outcome.map_err(|failure| failure.error)
}

/// The first `N` of the `matrices`.
pub(crate) fn each_mut<'a, const N: usize>(matrices: &'a mut [MatMut]) -> [MatMut<'a>; N] {
    matrices.first_chunk_mut::<N>().expect("there are that many").each_mut().map(|matrix| matrix.view_mut())
}

impl Call {
    /// Like [`run_on_batches`], for any number of operands, or for a caller that can go on in pieces.
    pub fn on_batches(
        mut self,
        outputs: &mut [Output],
        inputs: &[View],
        algorithm: Algorithm,
    ) -> Result<(), RetryableError> {
        let (count, each) = (batch_shape(outputs[0].get()).iter().product(), self.cost.unwrap_or_default());
        require!(
            count <= MATRIX_LIMIT,
            TooLarge,
            self.operation,
            "a batch of {count} is past the limit of {MATRIX_LIMIT} matrices"
        );
        if outputs.iter().all(|output| output.get().is_empty()) {
            return Ok(());
        }
        self.cost = Some(each.times(count));
        self.attempt(outputs, inputs, &mut |outputs, inputs| {
            let shapes =
                outputs.iter().map(|output| output.get().shape()).chain(inputs.iter().map(Strided::shape));
            let longest = shapes.flat_map(|shape| shape.iter().rev().take(2).copied()).max().unwrap_or(0);
            let chunk = outputs[0].get().backend().batch_chunk(longest);
            // However small a member is, it costs about as much as a thousand products.
            let least = ((BATCH_TASK_PRODUCTS / (each.products + 1e3)) as usize)
                .max(count / (BATCH_TASKS_PER_THREAD * rayon::current_num_threads()));
            Spread { algorithm, chunk, most_serial: if chunk == usize::MAX { chunk } else { least } }
                .over_axes(outputs, inputs)
        })
    }
}

/// One part of each operand.
type Parts<T> = SmallVec<[T; 6]>;

/// An algorithm that is given at most a `chunk` of members at a time.
#[derive(Clone, Copy)]
struct Spread<'a> {
    algorithm: Algorithm<'a>,
    chunk: usize,
    /// The most members that are not worth another thread.
    most_serial: usize,
}

impl Spread<'_> {
    /// A batch has one stride. An input that is shared along only some axes has several, so those are cut until
    /// one is left. The shortest go first, which leaves the largest batches.
    fn over_axes(self, outputs: &mut [Output], inputs: &[View]) -> Result<()> {
        if inputs.iter().all(|input| input.layout().members().is_some()) {
            let mut outputs = Parts::from_iter(outputs.iter_mut().map(Output::matrix));
            return self.over_members(&mut outputs, &Parts::from_iter(inputs.iter().map(View::as_matrix)));
        }
        let (batch, count) = (batch_shape(&inputs[0]), batch_shape(&inputs[0]).iter().product());
        let axes = batch.iter().copied().enumerate().filter(|&(_, len)| len > 1);
        let (axis, len) = axes.min_by_key(|&(_, len)| len).expect("one matrix is an even batch");
        let mut outputs: (Parts<_>, Parts<_>) = outputs
            .iter_mut()
            .map(|all| all.get_mut().split_at(axis, len / 2))
            .map(|(first, second)| (Output::Scratch(first), Output::Scratch(second)))
            .unzip();
        let inputs: (Parts<_>, Parts<_>) =
            inputs.iter().map(|all| all.view().split_at(axis, len / 2)).unzip();
        self.both(
            count,
            || self.over_axes(&mut outputs.0, &inputs.0),
            || self.over_axes(&mut outputs.1, &inputs.1),
        )
    }

    fn over_members(self, outputs: &mut [MatMut], inputs: &[MatRef]) -> Result<()> {
        let count = outputs[0].batch_size();
        if count <= self.chunk {
            return (self.algorithm)(outputs, inputs);
        }
        let mut outputs: (Parts<_>, Parts<_>) =
            outputs.iter_mut().map(|all| all.view_mut().split_members(count / 2)).unzip();
        let inputs: (Parts<_>, Parts<_>) = inputs.iter().map(|all| all.split_members(count / 2)).unzip();
        self.both(
            count,
            || self.over_members(&mut outputs.0, &inputs.0),
            || self.over_members(&mut outputs.1, &inputs.1),
        )
    }

    /// Runs the two halves of `count` members, side by side if that is worth it.
    fn both(
        self,
        count: usize,
        first: impl FnOnce() -> Result<()>,
        second: impl FnOnce() -> Result<()> + Send,
    ) -> Result<()> {
        let (first, second) =
            if count > self.most_serial { join(first, second) } else { (first(), second()) };
        first.and(second)
    }
}

/// The axes before the last two.
pub(crate) fn batch_shape(array: &Strided<impl Access>) -> &[usize] {
    &array.shape()[..array.rank() - 2]
}
