//! Gathering and scattering by indices: the checks behind those methods of [`ExprExt`](crate::ExprExt).

use std::iter::zip;

use crate::array::{Build, build_uninit};
use crate::backend::fused::{Binary, Shape};
use crate::backend::{Layout, Scatter, Strided, View, ViewMut, common_shape};
use crate::dispatch::fused::gather;
use crate::dispatch::shapes::has_axis;
use crate::dispatch::sorting::within_longest_line;
use crate::dispatch::{allocate_at, broadcast, scatter, transfer};
use crate::expr::Erased;
use crate::formula::Reduction;
use crate::types::element::HasDType;
use crate::types::error::{Result, require};

/// Checks, where they lie, that the `indices` are within an `axis` of this `shape`.
fn within_axis(operation: &'static str, indices: &View, shape: &[usize], axis: usize) -> Result<()> {
    let indices = Erased::array(indices.view().without_repeats().into_device());
    let (mut is_past, mut largest) = ([false], [0_usize]);
    let are_past =
        indices.binary_from(operation, Binary::Le, &Erased::scalar(usize::DTYPE, [shape[axis] as u64, 0]));
    are_past.reduce_all(operation, Reduction::Any, ViewMut::of_slice(&mut is_past, &[]))?;
    if is_past[0] {
        indices.reduce_all(operation, Reduction::Max, ViewMut::of_slice(&mut largest, &[]))?;
    }
    require!(
        !is_past[0],
        InvalidArgument,
        operation,
        "index {} is past axis {axis} of shape {shape:?}",
        largest[0]
    );
    Ok(())
}

/// The elements of `a` at the `indices` along `axis`, which broadcast to the result's `layout`.
fn gathered<X: Build>(
    operation: &'static str,
    a: View,
    axis: usize,
    indices: View,
    layout: Layout,
) -> Result<X> {
    layout.checked_bytes(operation, a.dtype())?;
    within_axis(operation, &indices, a.shape(), axis)?;
    let indices = indices.broadcast(&layout.shape).expect("they broadcast to the result");
    // SAFETY: `gather` writes every element, and reads none of them.
    unsafe {
        build_uninit(operation, a.location(), layout, |selected| match selected.is_empty() {
            true => Ok(()),
            false => gather(operation, selected, a.view(), axis, indices.view()),
        })
    }
}

pub(super) fn index_select<X: Build>(
    operation: &'static str,
    a: View,
    axis: usize,
    indices: View,
) -> Result<X> {
    has_axis(operation, a.shape(), axis)?;
    let mut shape = Shape::from_slice(a.shape());
    shape[axis] = indices.shape()[0];
    let indices = (axis + 1..a.rank()).fold(indices, |indices, _| indices.with_new_axis(1));
    gathered(operation, a, axis, indices, Layout::row_major(&shape))
}

pub(super) fn take_along_axis<X: Build>(a: View, axis: usize, places: View) -> Result<X> {
    const OPERATION: &str = "take_along_axis";
    has_axis(OPERATION, a.shape(), axis)?;
    let agree = |(other, (&own, &theirs)): (usize, (&usize, &usize))| {
        other == axis || own == theirs || own == 1 || theirs == 1
    };
    require!(
        a.rank() == places.rank() && zip(a.shape(), places.shape()).enumerate().all(agree),
        Shape,
        OPERATION,
        "the array has shape {:?} and the places {:?}, which do not broadcast together beside axis {axis}",
        a.shape(),
        places.shape()
    );
    let mut shape = common_shape(a.shape(), places.shape());
    shape[axis] = places.shape()[axis];
    let layout =
        if *places.shape() == shape[..] { places.layout().compacted() } else { Layout::row_major(&shape) };
    shape[axis] = a.shape()[axis];
    gathered(OPERATION, a.broadcast(&shape).expect("the shapes agree"), axis, places, layout)
}

pub(super) fn masked_select<X: Build>(a: View, mask: &Erased) -> Result<X> {
    const OPERATION: &str = "masked_select";
    let places = mask.over(OPERATION, &a).places_of_true(OPERATION)?;
    let (flat, mut copy) = ([a.layout().len()], None);
    if a.view().restrided(&flat).is_none() {
        let row_major = allocate_at(OPERATION, a.location(), a.dtype(), Layout::row_major(a.shape()))?;
        transfer(copy.insert(row_major).view_mut(), a.view())?;
    }
    let elements = copy.as_ref().map_or(a, Strided::view).restrided(&flat).expect("a copy is row-major");
    index_select(OPERATION, elements, 0, places.view())
}

pub(super) fn index_scatter(
    operation: &'static str,
    mut dst: ViewMut,
    axis: usize,
    indices: View,
    src: View,
    how: Scatter,
) -> Result<()> {
    has_axis(operation, dst.shape(), axis)?;
    let mut shape = Shape::from_slice(dst.shape());
    shape[axis] = indices.shape()[0];
    within_longest_line(operation, "a list of indices", shape[axis])?;
    Layout::row_major(&shape).checked_bytes(operation, src.dtype())?;
    Reduction::Sum.check(operation, &shape, 1)?;
    let mut src = broadcast(operation, "the source", &src, &shape)?;
    within_axis(operation, &indices, dst.shape(), axis)?;
    if src.is_empty() {
        return Ok(());
    }
    dst.swap_axes(0, axis);
    src.swap_axes(0, axis);
    scatter(operation, dst, indices, src, how)
}
