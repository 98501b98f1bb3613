//! Scatters slices by their indices: on the operands' device, and in pieces if they do not fit.

use super::fused::{self, turned_for_gather};
use super::pieces::{Piece, RetryableError, in_pieces};
use super::{Call, Output, allocate_at};
use crate::Result;
use crate::backend::fused::Type;
use crate::backend::{Backend, Buffer, Layout, Location, Scatter, Strided, View, ViewMut};
use crate::formula::{Formula, Value};
use crate::types::element::{DType, Format, HasDType};

/// Takes `src[i, …]` to `dst[indices[i], …]`. The indices have been checked, and nothing is empty.
pub(crate) fn scatter(
    operation: &'static str,
    mut dst: ViewMut,
    indices: View,
    src: View,
    how: Scatter,
) -> Result<()> {
    // The axes of a piece are those of `dst`, and then that of the indices. Cutting the slices sends least twice.
    let (rank, lengths) = (dst.rank(), [dst.shape(), indices.shape()].concat());
    let weight = |axis: usize| if axis == 0 || axis == rank { 1.0 } else { 16.0 };
    let attempt = |dst: ViewMut, piece: &Piece| -> Result<(), RetryableError> {
        let (first, of_src) = (piece[0].start, [&piece[rank..], &piece[1..rank]].concat());
        let (is_whole, dst) = (piece[0].len() == lengths[0], Output::UpdatedAtOnce(dst.part(&piece[..rank])));
        let inputs = [indices.view().part(&piece[rank..]), src.view().part(&of_src)];
        Call::elementwise(operation).attempt(&mut [dst], &inputs, &mut |dst, inputs| {
            let (dst, [indices, src]) = (dst[0].get_mut(), [inputs[0].view(), inputs[1].view()]);
            let (backend, count) = (dst.backend(), indices.shape()[0]);
            let own = (!is_whole || count > 1 && indices.strides() != [1])
                .then(|| renumbered(operation, indices.view(), first, dst.shape()[0]))
                .transpose()?;
            let copy = match src.dtype() == dst.dtype() {
                // A CPU reads the source in order, where a GPU picks its slices.
                true => (!backend.is_host_memory())
                    .then(|| turned_for_gather(operation, &src, 0, count))
                    .flatten(),
                false => Some(converted(operation, backend, src.view(), dst.dtype())?),
            };
            backend.scatter(
                dst,
                own.as_ref().map_or(indices, Strided::view),
                copy.as_ref().map_or(src, Strided::view),
                how,
            )
        })
    };
    let Err(failure) = attempt(dst.view_mut(), &Vec::from_iter(lengths.iter().map(|&len| 0..len))) else {
        return Ok(());
    };
    if how == Scatter::Assign || matches!(dst.dtype().format(), None | Some(Format::F64)) {
        return failure.retry_in_pieces(&lengths, weight, |piece| attempt(dst.view_mut(), piece));
    }
    // Sums of narrow floats stay in f64 from one piece to the next, so that they are rounded only once.
    failure.retry_in_parts(|| {
        let mut sums =
            allocate_at(operation, Location::Host, dst.dtype().widened(), dst.layout().compacted())?;
        convert(operation, sums.view_mut(), dst.view())?;
        in_pieces(&lengths, weight, |piece| attempt(sums.view_mut(), piece))?;
        convert(operation, dst, sums.view())
    })
}

/// A contiguous copy of the `indices`, counted from `first`. Those outside the `len` slices from there on become `len`.
fn renumbered(operation: &'static str, indices: View, first: usize, len: usize) -> Result<Strided<Buffer>> {
    let layout = Layout::row_major(indices.shape());
    let mut copy = Strided::allocate(operation, indices.backend(), usize::DTYPE, layout)?;
    let formula = Formula::new(copy.shape(), vec![indices.into()], |builder| {
        let [first, len] = [first, len].map(|number| builder.scalar(Type::U64, number as u64));
        Value::new(usize::DTYPE, &[(builder.load(0, usize::DTYPE)[0] - first).min(len)])
    });
    formula.run(None, copy.view_mut()).map(|()| copy)
}

fn converted(
    operation: &'static str,
    backend: &'static dyn Backend,
    src: View,
    dtype: DType,
) -> Result<Strided<Buffer>> {
    let mut copy = Strided::allocate(operation, backend, dtype, Layout::row_major(src.shape()))?;
    convert(operation, copy.view_mut(), src).map(|()| copy)
}

fn convert(operation: &'static str, dst: ViewMut, src: View) -> Result<()> {
    let (location, dtype) = (src.location(), dst.dtype());
    fused::evaluate(operation, location, dst, &Formula::array(src)?.map(operation, &|x| x.cast(dtype))?)
}
