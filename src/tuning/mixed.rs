//! The mixed-precision solvers.

/// What failed attempts may cost, as a share of the f64 solve.
pub const FAILURE_BUDGET: f64 = 0.58;
/// The iterations before a precision is judged. The first only shows the factor's own error; two more show a rate.
pub const TRIAL_STEPS: usize = 3;
/// An iteration goes on if it is predicted to converge within this fraction of the next precision's cost. A slow
/// one tends to slow further, and on many cores a step costs several times its passes over memory.
pub const FORECAST_TRUST: f64 = 0.3;
/// An iteration that will end within this many steps is never given up.
pub const LEAST_STEP_LIMIT: usize = 20;
/// The right-hand sides that iterate together. At this many, a product turns from memory-bound to compute-bound.
pub const GROUP: usize = 32;

/// The least depth of a product for which converting its factors to f16 is worth it.
pub const F16_DEPTH: usize = 256;
/// The order of the diagonal blocks of an f16 rank update. Half of each is wasted, but narrower products are slower.
pub const F16_TRIANGLE: usize = 2048;

/// The passes over the matrix that `Half`, `SplitHalf` and `Single` take, for the estimates of cost.
pub const LOW_PRECISION_PASSES: [f64; 3] = [12.0, 18.0, 8.0];
/// The cost of each column of Cholesky or LU, and of each right-hand side of an iteration, in units of the device's
/// latency. They are for the estimates of cost.
pub const CHOLESKY_CHAIN: f64 = 0.1;
pub const LU_CHAIN: f64 = 1.0;
pub const STEP_CHAIN: f64 = 16.0;

/// The tile width of an f16 factorization. Unless f16 products are deep, they are bound by the memory traffic of
/// their result.
pub fn f16_tile(order: usize) -> usize {
    (order / 16).next_power_of_two().clamp(F16_DEPTH, 2048)
}
