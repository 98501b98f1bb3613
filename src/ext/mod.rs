//! A trait for each topic. These document, check arguments and route; they do no arithmetic.
//!
//! A method only erases its operands' types. The rest is in plain functions, which are compiled
//! once, with this crate, instead of in every crate that calls them.
//!
//! The solvers bound their element on each method, not on the trait. Only there does the compiler name the bound that is
//! missing, and give its hint.

mod band;
mod blas;
mod cholesky;
mod convert;
mod diag;
mod eigh;
mod einsum;
mod expr;
mod factor;
mod hermitian;
mod indexing;
mod lu;
mod matrix;
mod mixed;
mod qr;
mod reflector;
mod scale;
mod schur;
mod solve;
mod stacked_qr;
mod svd;
mod tiled;
mod transfer;
mod tridiagonal;

pub use band::BandExt;
pub use blas::BlasExt;
pub use cholesky::CholeskyExt;
pub use convert::ConvertExt;
pub use diag::{DiagExt, HalfDimension};
pub use eigh::EighExt;
pub use einsum::{Operands, einsum};
pub use expr::ExprExt;
pub use factor::FactorExt;
pub use hermitian::HermitianExt;
pub use lu::LuExt;
pub use matrix::{MatrixExt, ProductDim, VectorExt};
pub use mixed::MixedExt;
pub use qr::QrExt;
pub use reflector::{BlockReflector, ReflectorExt};
pub use scale::ScaleExt;
pub use schur::SchurExt;
pub use solve::{LeastSquares, SolveExt};
pub use stacked_qr::StackedQrExt;
pub use svd::SvdExt;
pub use tiled::TiledExt;
pub use transfer::TransferExt;
pub use tridiagonal::TridiagonalExt;
