//! Cholesky factorization, and the inverse from it.

mod factor;
pub(crate) mod inverse;
mod left_looking;
pub(crate) mod modify;
mod solve;

pub(crate) use factor::{potrf, potrf_cost};
pub(crate) use solve::{CholeskyFactors, clear_above, last_pivots};
