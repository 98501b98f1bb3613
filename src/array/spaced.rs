//! Evenly spaced values, which are computed on their device.

use ndarray::Ix1;
use num_traits::Float;

use super::DeviceArray;
use crate::formula::{Formula, Value};
use crate::types::error::{Result, require};
use crate::{Device, Precision};

impl<A: Precision + Float> DeviceArray<A, Ix1> {
    /// `n` evenly spaced values from `start` to `end`. In f32 and f64 they have the bits of ndarray's.
    ///
    /// # Errors
    /// [`InvalidArgument`](crate::Error::InvalidArgument) if `end − start` is not finite.
    ///
    /// ```
    /// # use {ndarray::array, ndarray_accel::prelude::*};
    /// assert_eq!(DeviceArray::linspace(0.0, 1.0, 3, &Device::auto())?, array![0.0, 0.5, 1.0]);
    /// # Ok::<(), ndarray_accel::Error>(())
    /// ```
    pub fn linspace(start: A, end: A, n: usize, device: &Device) -> Result<Self> {
        let [from, to] = [start, end].map(in_f64);
        // The quotient is rounded as if it had been taken in `A`, or in f32 for a type of 16 bits.
        let rounded = |value: f64| if size_of::<A>() < 8 { f64::from(value as f32) } else { value };
        let span = rounded(to - from);
        require!(
            span.is_finite(),
            InvalidArgument,
            "linspace",
            "the span from {start:?} to {end:?} is not finite"
        );
        Self::spaced("linspace", from, if n > 1 { span / rounded((n - 1) as f64) } else { 0.0 }, n, device)
    }

    /// The values `start + i · step` that come before `end`. In f32 and f64 they have the bits of ndarray's.
    ///
    /// # Errors
    /// [`InvalidArgument`](crate::Error::InvalidArgument) if `step` or `(end − start) / step` is not finite.
    ///
    /// ```
    /// # use {ndarray::array, ndarray_accel::prelude::*};
    /// assert_eq!(DeviceArray::range(1.0, 2.0, 0.5, &Device::auto())?, array![1.0, 1.5]);
    /// # Ok::<(), ndarray_accel::Error>(())
    /// ```
    #[doc(alias = "arange")]
    pub fn range(start: A, end: A, step: A, device: &Device) -> Result<Self> {
        let steps = match size_of::<A>() {
            2 => (in_f64(end) - in_f64(start)) / in_f64(step),
            _ => in_f64((end - start) / step),
        };
        require!(
            steps.is_finite() && step.is_finite(),
            InvalidArgument,
            "range",
            "there is no number of steps of {step:?} from {start:?} to {end:?}"
        );
        Self::spaced("range", in_f64(start), in_f64(step), steps.ceil() as usize, device)
    }

    fn spaced(operation: &'static str, start: f64, step: f64, n: usize, device: &Device) -> Result<Self> {
        Self::computed(operation, n, device, |shape| {
            Formula::index(shape, 0).map(operation, &|index| {
                let ty = index.cast(A::DTYPE).re.ty();
                let [start, step] = [start, step].map(|value| index.re.builder.scalar(ty, ty.encode(value)));
                Value::new(A::DTYPE, &[start + step * index.re.convert(ty)])
            })
        })
    }
}

fn in_f64(value: impl Float) -> f64 {
    value.to_f64().expect("an f64 holds every float")
}
