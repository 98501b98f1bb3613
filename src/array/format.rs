//! Prints a device array as ndarray prints its own, and fetches only the elements that are shown.

use std::fmt::{self, Debug, Display, Formatter};

use ndarray::{ArrayD, Dimension};

use super::build::build;
use super::device_array::DeviceArrayBase;
use crate::backend::{Access, Layout, Location, View, ViewMut};
use crate::dispatch::transfer;
use crate::{Element, Result};

/// From this many elements on, ndarray shows only the ends of each long axis, unless the format is the alternate one.
const MANY_ELEMENTS: usize = 500;

/// The longest that an `axis` can be and still be shown whole. Of a longer one, half this many indices are shown at each end.
fn longest_whole(axis: usize, rank: usize) -> usize {
    if axis + 2 < rank { 6 } else { 11 }
}

/// A host array that prints as `array` would. Its long axes are shortened, and only their ends are filled in.
fn stand_in<A: Element>(array: View, shows_all: bool) -> Result<ArrayD<A>> {
    let (whole, rank) = (array.shape(), array.rank());
    let is_abridged = !shows_all && array.layout().len() >= MANY_ELEMENTS;
    let long =
        Vec::from_iter((0..rank).filter(|&axis| is_abridged && whole[axis] > longest_whole(axis, rank)));
    let mut shape = whole.to_vec();
    long.iter().for_each(|&axis| shape[axis] = longest_whole(axis, rank) + 1);
    // The stand-in must have enough elements to be abridged too.
    for &axis in &long {
        let others = shape.iter().product::<usize>() / shape[axis];
        shape[axis] = MANY_ELEMENTS.div_ceil(others).clamp(shape[axis], whole[axis]);
    }
    build("printing", Location::Host, Layout::row_major(&shape), |shown| {
        fetch_ends(shown, array.view(), &long)
    })
}

fn fetch_ends(mut dst: ViewMut, src: View, axes: &[usize]) -> Result<()> {
    let [axis, rest @ ..] = axes else { return transfer(dst, src) };
    let (count, [to, from]) =
        (longest_whole(*axis, src.rank()) / 2, [dst.shape()[*axis], src.shape()[*axis]]);
    fetch_ends(dst.view_mut().along(*axis, 0..count), src.view().along(*axis, 0..count), rest)?;
    fetch_ends(dst.along(*axis, to - count..to), src.along(*axis, from - count..from), rest)
}

/// Writes the elements, each as the `Display` of its `wrap`, or else the error that reading them has met.
fn write_elements<A: Element, W: Display>(array: View, wrap: fn(A) -> W, f: &mut Formatter) -> fmt::Result {
    match stand_in(array, f.alternate()) {
        Ok(shown) => Display::fmt(&shown.mapv(wrap), f),
        Err(error) => write!(f, "<{error}>"),
    }
}

/// On a GPU, printing waits for the queue.
///
/// ```
/// # use {ndarray::array, ndarray_accel::prelude::*};
/// assert_eq!(format!("{:.2}", array![1.0, 0.5].to_device(&Device::auto())?), "[1.00, 0.50]");
/// # Ok::<(), ndarray_accel::Error>(())
/// ```
impl<S: Access, A: Element + Display, D: Dimension> Display for DeviceArrayBase<S, A, D> {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        write_elements::<A, A>(self.elements.view(), |element| element, f)
    }
}

/// The elements are followed by the shape, the strides and the device.
impl<S: Access, A: Element, D: Dimension> Debug for DeviceArrayBase<S, A, D> {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        struct AsDebug<A>(A);
        impl<A: Debug> Display for AsDebug<A> {
            fn fmt(&self, f: &mut Formatter) -> fmt::Result {
                self.0.fmt(f)
            }
        }
        write_elements::<A, _>(self.elements.view(), AsDebug, f)?;
        write!(f, ", shape={:?}, strides={:?}, device={}", self.shape(), self.strides(), self.device())
    }
}
