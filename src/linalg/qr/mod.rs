//! Householder QR, and products with its `Q`.

mod factor;
mod owned;
pub(crate) mod reflector;
mod solve;
mod tall;
pub(crate) mod tree;

pub(crate) use factor::{apply_q, apply_q_in_groups, geqrt, herfb, t_shape, take_rows, tpqrt};
pub(crate) use owned::OwnedQr;
pub(crate) use solve::{Elimination, QrFactors};
