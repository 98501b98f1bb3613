//! Rough rates of a device, for choosing between ways to do a job. They are never timed, so the choices are repeatable.

use crate::types::element::{DType, Format};

/// A device's floating-point operations per second in large products, its bandwidth and its latency.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Rates {
    /// The rate of f16 products that are summed in f32, if that is any faster than f32.
    pub half: Option<f64>,
    /// The rate of int8 products, if they may stand in for floating-point ones.
    pub integer: Option<f64>,
    pub single: f64,
    pub double: f64,
    /// The bandwidth of the device's own memory, in bytes per second.
    pub memory: f64,
    /// The fixed cost of a step, in seconds.
    pub latency: f64,
    /// Whether arithmetic on subnormal numbers can be many times slower.
    pub slow_subnormals: bool,
}

impl Rates {
    /// The seconds that this many multiply-adds take in a large native product.
    pub fn seconds_for(self, dtype: DType, products: f64) -> f64 {
        let rate = if dtype.format() == Some(Format::F32) { self.single } else { self.double };
        products * if dtype.is_complex() { 8.0 } else { 2.0 } / rate
    }
}
