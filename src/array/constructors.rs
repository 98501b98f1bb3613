//! New device arrays: constant, or joined from others.

use ndarray::{Array, Axis, Dimension, Ix2, ShapeBuilder};
use num_traits::One;

use super::build::{build, build_uninit};
use super::device_array::{DeviceArray, DeviceView};
use crate::backend::fused::Shape;
use crate::backend::{Layout, Location, Strided, View};
use crate::dispatch::fused::evaluate;
use crate::dispatch::shapes::{can_insert_axis, has_axis};
use crate::dispatch::{resident_backend, transfer};
use crate::formula::Formula;
use crate::types::error::{Error, Result, require};
use crate::{Device, Element};

impl<A: Element, D: Dimension> DeviceArray<A, D> {
    /// An array of zeros: row-major, or column-major for a shape like `(m, n).f()`.
    ///
    /// # Errors
    /// [`TooLarge`](crate::Error::TooLarge) past `isize::MAX` bytes, and
    /// [`OutOfMemory`](crate::Error::OutOfMemory).
    ///
    /// ```
    /// # use {ndarray::ShapeBuilder, ndarray_accel::prelude::*};
    /// let a = DeviceArray::<f32, _>::zeros((2, 3).f(), &Device::auto())?;
    /// assert_eq!(a.strides(), [1, 2]);
    /// # Ok::<(), ndarray_accel::Error>(())
    /// ```
    pub fn zeros(shape: impl ShapeBuilder<Dim = D>, device: &Device) -> Result<Self> {
        let layout = layout::<A, D>("zeros", shape)?;
        let mut elements = Strided::allocate("zeros", device.backend(), A::DTYPE, layout)?;
        device.backend().zero(elements.view_mut())?;
        Ok(Self::new(elements))
    }

    /// An array of ones. Order and errors as for [`zeros`](Self::zeros).
    ///
    /// ```
    /// # use {ndarray::array, ndarray_accel::prelude::*};
    /// assert_eq!(DeviceArray::<f64, _>::ones(2, &Device::auto())?.to_host()?, array![1.0, 1.0]);
    /// # Ok::<(), ndarray_accel::Error>(())
    /// ```
    pub fn ones(shape: impl ShapeBuilder<Dim = D>, device: &Device) -> Result<Self>
    where
        A: One,
    {
        Self::filled("ones", shape, A::one(), device)
    }

    /// An array with `value` in every element. Order and errors as for [`zeros`](Self::zeros).
    ///
    /// ```
    /// # use {ndarray::array, ndarray_accel::prelude::*};
    /// assert_eq!(DeviceArray::from_elem(2, 7, &Device::auto())?.to_host()?, array![7, 7]);
    /// # Ok::<(), ndarray_accel::Error>(())
    /// ```
    pub fn from_elem(shape: impl ShapeBuilder<Dim = D>, value: A, device: &Device) -> Result<Self> {
        Self::filled("from_elem", shape, value, device)
    }

    fn filled(
        operation: &'static str,
        shape: impl ShapeBuilder<Dim = D>,
        value: A,
        device: &Device,
    ) -> Result<Self> {
        let layout = layout::<A, D>(operation, shape)?;
        let values = View::repeat(&value, &layout.shape);
        build(operation, Location::Device(device.backend()), layout, |array| transfer(array, values.view()))
    }

    /// An array of the values of a `formula` that reads no array, which is given the shape.
    pub(super) fn computed(
        operation: &'static str,
        shape: impl ShapeBuilder<Dim = D>,
        device: &Device,
        formula: impl Fn(&[usize]) -> Result<Formula<'static>>,
    ) -> Result<Self> {
        let location = Location::Device(device.backend());
        // SAFETY: `evaluate` writes every element, and no formula can read a new array.
        unsafe {
            build_uninit(operation, location, layout::<A, D>(operation, shape)?, |array| {
                let formula = formula(array.shape())?;
                evaluate(operation, location, array, &formula)
            })
        }
    }

    /// The `arrays` one after another along `axis`, as a row-major array. If any is on a GPU, so is the result.
    ///
    /// # Errors
    /// [`Error::Shape`] if there is no array or no such axis, or if the lengths of the other axes differ.
    ///
    /// ```
    /// # use {ndarray::{Axis, array}, ndarray_accel::prelude::*};
    /// let a = array![[1], [2]].to_device(&Device::auto())?;
    /// let joined = DeviceArray::concatenate(Axis(1), &[a.view(), array![[3], [4]].as_device_view()])?;
    /// assert_eq!(joined.to_host()?, array![[1, 3], [2, 4]]);
    /// # Ok::<(), ndarray_accel::Error>(())
    /// ```
    pub fn concatenate(Axis(axis): Axis, arrays: &[DeviceView<A, D>]) -> Result<Self> {
        Self::joined("concatenate", axis, Vec::from_iter(arrays.iter().map(|array| array.elements.view())))
    }

    /// The `arrays` along a new `axis`, as a row-major array. If any is on a GPU, so is the result.
    ///
    /// # Errors
    /// [`Error::Shape`] if there is no array, the shapes differ, or `axis` is past their rank.
    ///
    /// ```
    /// # use {ndarray::{Axis, array}, ndarray_accel::prelude::*};
    /// let a = array![1, 2].to_device(&Device::auto())?;
    /// assert_eq!(DeviceArray::stack(Axis(0), &[a.view(), a.view()])?.to_host()?, array![[1, 2], [1, 2]]);
    /// # Ok::<(), ndarray_accel::Error>(())
    /// ```
    pub fn stack<E: Dimension<Larger = D>>(Axis(axis): Axis, arrays: &[DeviceView<A, E>]) -> Result<Self> {
        let lifted = arrays.iter().map(|array| {
            can_insert_axis("stack", array.shape(), axis)?;
            Ok(array.elements.view().with_new_axis(axis))
        });
        Self::joined("stack", axis, lifted.collect::<Result<_>>()?)
    }

    fn joined(operation: &'static str, axis: usize, parts: Vec<View>) -> Result<Self> {
        let backend = resident_backend(operation, parts.iter().map(View::location))?
            .ok_or_else(|| Error::Shape { operation, problem: "there are no arrays to join".into() })?;
        let first = parts[0].shape();
        has_axis(operation, first, axis)?;
        for shape in parts.iter().map(View::shape) {
            let agree =
                shape.len() == first.len() && (0..first.len()).all(|i| i == axis || shape[i] == first[i]);
            require!(
                agree,
                Shape,
                operation,
                "shapes {first:?} and {shape:?} differ on an axis other than {axis}"
            );
        }
        let mut shape = Shape::from_slice(first);
        shape[axis] = parts.iter().fold(0_usize, |len, part| len.saturating_add(part.shape()[axis]));
        // SAFETY: the parts cover the new array, and each is only written.
        unsafe {
            build_uninit(operation, Location::Device(backend), Layout::row_major(&shape), |mut joined| {
                let mut start = 0;
                parts.iter().try_for_each(|part| {
                    let range = start..start + part.shape()[axis];
                    start = range.end;
                    transfer(joined.view_mut().along(axis, range), part.view())
                })
            })
        }
    }
}

impl<A: Element + One> DeviceArray<A, Ix2> {
    /// The identity matrix of order `n`. Errors as for [`zeros`](Self::zeros).
    ///
    /// ```
    /// # use {ndarray::array, ndarray_accel::prelude::*};
    /// assert_eq!(DeviceArray::<i32, _>::eye(2, &Device::auto())?.to_host()?, array![[1, 0], [0, 1]]);
    /// # Ok::<(), ndarray_accel::Error>(())
    /// ```
    pub fn eye(n: usize, device: &Device) -> Result<Self> {
        layout::<A, Ix2>("eye", (n, n))?;
        let mut identity = Self::zeros((n, n), device)?;
        transfer(identity.elements.view_mut().diagonal(0), View::repeat(&A::one(), &[n])).map(|()| identity)
    }
}

fn layout<A: Element, D: Dimension>(
    operation: &'static str,
    shape: impl ShapeBuilder<Dim = D>,
) -> Result<Layout> {
    let shape = shape.into_shape_with_order();
    Layout::row_major(shape.raw_dim().slice()).checked_bytes(operation, A::DTYPE)?;
    // ndarray does not tell a shape's order, but an array of `()` shows it in its strides, at no cost.
    let model = Array::<(), D>::uninit(shape);
    Ok(Layout::new(model.shape(), model.strides()))
}
