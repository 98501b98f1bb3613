//! Rough rates of a device, for choosing between ways to do a job. Never timed, so choices repeat.

/// Operations per second in large products, and the other things that time goes on.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Rates {
    /// The rate of f16 products that are summed in f32, if that is any faster than f32.
    pub half: Option<f64>,
    pub single: f64,
    pub double: f64,
    /// Bytes per second, to or from its own memory.
    pub memory: f64,
    /// The seconds that a step takes however small it is.
    pub latency: f64,
    /// Whether arithmetic on subnormal numbers can be many times slower.
    pub slow_subnormals: bool,
}
