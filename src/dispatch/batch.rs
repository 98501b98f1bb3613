//! Runs an algorithm over the leading axes of its operands.

use super::output::Output;
use super::pieces::RetryableError;
use super::staging::{MATRIX_LIMIT, broadcast, try_on_stacks};
use super::transfer::{copy_on, transfer};
use crate::backend::{Access, HOST, MatMut, MatRef, Strided, View, ViewMut, join};
use crate::types::error::{Result, require};

/// The shape of a `batch` of matrices.
pub(crate) fn matrices(batch: &[usize], each: [usize; 2]) -> smallvec::SmallVec<[usize; 4]> {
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

/// Runs an algorithm on operands that have the same batch axes.
pub(crate) fn run_on_batches<const O: usize, const I: usize>(
    operation: &'static str,
    products_each: f64,
    outputs: [Output; O],
    inputs: [View; I],
    algorithm: impl Fn([MatMut; O], [MatRef; I]) -> Result<()> + Sync,
) -> Result<()> {
    try_on_batches(operation, products_each, outputs, inputs, algorithm).map_err(|failure| failure.error)
}

/// Like [`run_on_batches`], for work on what a device already holds. If that has left no room for the work, and the `output` is a
/// host array, the host does it.
pub(crate) fn run_where_it_fits<const I: usize>(
    operation: &'static str,
    products_each: f64,
    mut output: Output,
    inputs: [View; I],
    algorithm: impl Fn([MatMut; 1], [MatRef; I]) -> Result<()> + Sync,
) -> Result<()> {
    match run_on_batches(operation, products_each, [output.part(&[])], inputs.clone(), &algorithm) {
        Err(error) if error.is_out_of_memory() && output.get().location().is_host() => {
            run_on_host(operation, products_each, output, inputs, algorithm)
        }
        outcome => outcome,
    }
}

/// Runs an algorithm in host memory, wherever its operands are.
pub(crate) fn run_on_host<const I: usize>(
    operation: &'static str,
    products_each: f64,
    mut output: Output,
    inputs: [View; I],
    algorithm: impl Fn([MatMut; 1], [MatRef; I]) -> Result<()> + Sync,
) -> Result<()> {
    tracing::debug!(operation, "finishing on the host");
    let fetch = |input: &View| {
        (!input.backend().is_host_memory()).then(|| copy_on(&HOST, input.view().without_repeated_matrices()))
    };
    let copies = inputs.iter().map(|input| fetch(input).transpose()).collect::<Result<Vec<_>>>()?;
    let inputs = std::array::from_fn(|i| match &copies[i] {
        Some(copy) => copy.view().broadcast(inputs[i].shape()).expect("only repeats were cut"),
        None => inputs[i].view().outside_limit(),
    });
    let mut result = copy_on(&HOST, output.get().view())?;
    run_on_batches(operation, products_each, [Output::Scratch(result.view_mut())], inputs, algorithm)?;
    transfer(output.get_mut(), result.view())
}

/// Like [`run_on_batches`], for a caller that can go on in pieces.
pub(crate) fn try_on_batches<const O: usize, const I: usize>(
    operation: &'static str,
    products_each: f64,
    outputs: [Output; O],
    inputs: [View; I],
    algorithm: impl Fn([MatMut; O], [MatRef; I]) -> Result<()> + Sync,
) -> Result<(), RetryableError> {
    let count = batch_shape(outputs[0].get()).iter().product::<usize>();
    require!(
        count <= MATRIX_LIMIT,
        TooLarge,
        operation,
        "a batch of {count} is past the limit of {MATRIX_LIMIT} matrices"
    );
    if outputs.iter().all(|output| output.get().is_empty()) {
        return Ok(());
    }
    try_on_stacks(operation, (products_each * count as f64).into(), outputs, inputs, |outputs, inputs| {
        for_each_even_batch(outputs, inputs, products_each, &algorithm)
    })
}

/// A batch has one stride. An input that is shared along only some axes has several, so those are cut until
/// one is left. The shortest go first, which leaves the largest batches.
fn for_each_even_batch<const O: usize, const I: usize>(
    outputs: [ViewMut; O],
    inputs: [View; I],
    products_each: f64,
    algorithm: &(impl Fn([MatMut; O], [MatRef; I]) -> Result<()> + Sync),
) -> Result<()> {
    let layouts = outputs.iter().map(Strided::layout).chain(inputs.iter().map(Strided::layout));
    let sides = layouts.clone().flat_map(|layout| layout.shape.iter().rev().take(2).copied());
    let chunk = outputs[0].backend().batch_chunk(sides.max().unwrap_or(0));
    if layouts.into_iter().all(|layout| layout.members().is_some()) {
        let (outputs, inputs) = (outputs.map(Strided::into_matrix), inputs.map(Strided::into_matrix));
        return for_each_chunk(outputs, inputs, chunk, products_each, algorithm);
    }
    let (batch, count) = (batch_shape(&outputs[0]), batch_shape(&outputs[0]).iter().product());
    let axes = batch.iter().copied().enumerate().filter(|&(_, len)| len > 1);
    let (axis, len) = axes.min_by_key(|&(_, len)| len).expect("one matrix is an even batch");
    let (outputs, inputs) = (
        unzip(outputs.map(|all| all.split_at(axis, len / 2))),
        unzip(inputs.map(|all| all.split_at(axis, len / 2))),
    );
    in_turn_or_together(
        chunk < usize::MAX && repays_threads(products_each, count),
        || for_each_even_batch(outputs.0, inputs.0, products_each, algorithm),
        || for_each_even_batch(outputs.1, inputs.1, products_each, algorithm),
    )
}

fn for_each_chunk<const O: usize, const I: usize>(
    outputs: [MatMut; O],
    inputs: [MatRef; I],
    chunk: usize,
    products_each: f64,
    algorithm: &(impl Fn([MatMut; O], [MatRef; I]) -> Result<()> + Sync),
) -> Result<()> {
    let count = outputs[0].batch_size();
    if count <= chunk {
        return algorithm(outputs, inputs);
    }
    let (outputs, inputs) = (
        unzip(outputs.map(|all| all.split_members(count / 2))),
        unzip(inputs.map(|all| all.split_members(count / 2))),
    );
    in_turn_or_together(
        repays_threads(products_each, count),
        || for_each_chunk(outputs.0, inputs.0, chunk, products_each, algorithm),
        || for_each_chunk(outputs.1, inputs.1, chunk, products_each, algorithm),
    )
}

/// However small a member is, it costs about as much as a thousand products.
fn repays_threads(products_each: f64, count: usize) -> bool {
    (products_each + 1e3) * count as f64 > 1e5
}

fn in_turn_or_together(
    together: bool,
    first: impl FnOnce() -> Result<()>,
    second: impl FnOnce() -> Result<()> + Send,
) -> Result<()> {
    let (first, second) = if together { join(first, second) } else { (first(), second()) };
    first.and(second)
}

fn unzip<T, const N: usize>(pairs: [(T, T); N]) -> ([T; N], [T; N]) {
    let mut seconds = [const { None }; N];
    let mut slots = seconds.iter_mut();
    let firsts = pairs.map(|(first, second)| {
        *slots.next().expect("there are N of each") = Some(second);
        first
    });
    (firsts, seconds.map(|second| second.expect("each slot has been filled")))
}

/// The axes before the last two.
pub(crate) fn batch_shape(array: &Strided<impl Access>) -> &[usize] {
    &array.shape()[..array.rank() - 2]
}
