//! Cholesky factorization, and the inverse from it.

mod factor;
pub(crate) mod inverse;
mod left_looking;
mod solve;

pub(crate) use factor::{potrf, potrf_cost};
pub(crate) use solve::{CholeskyFactors, clear_above, last_pivots};
