//! The factor objects that users hold: thin typed shells around storage whose types are erased.

mod cholesky;
mod eigh;
mod failures;
mod lu;
mod mixed;
mod qr;
mod rhs;
mod spectrum;
mod stored;
mod streaming;
mod svd;
mod tiled;
mod view;

pub use cholesky::CholeskyFactor;
pub use eigh::EighFactor;
pub(crate) use eigh::Problem;
pub(crate) use failures::find_failures;
pub use lu::LuFactor;
pub use mixed::MixedSolver;
pub use qr::{HouseholderFactor, LqFactor, QrFactor};
pub(crate) use rhs::Rhs;
pub(crate) use stored::{Plan, Stored};
pub use streaming::StreamingQr;
pub(crate) use svd::Svd;
pub use svd::{PolarFactor, SvdFactor};
pub use tiled::{BandReduction, IncrementalLuFactor};

use ndarray::Dimension;

use crate::{FloatElement, MatrixDim, Operand};

/// A new array of `X`'s kind, element and dimension.
type Like<X> = <X as Operand>::Owned<<X as Operand>::Elem, <X as Operand>::Dim>;
/// The solutions for the matrices `X` and the right-hand sides `B`: an array of `B`'s kind.
pub(crate) type Solutions<X, B> = <B as Operand>::Owned<
    <B as Operand>::Elem,
    <<X as Operand>::Dim as MatrixDim>::Solution<<B as Operand>::Dim>,
>;
/// A real vector for each matrix of `X`, in an array of its kind.
pub(crate) type RealVectors<X> = <X as Operand>::Owned<
    <<X as Operand>::Elem as FloatElement>::Real,
    <<X as Operand>::Dim as Dimension>::Smaller,
>;
/// A value for each matrix of `X`.
type Each<X, T> = <<X as Operand>::Dim as MatrixDim>::Each<T>;

macro_rules! debug_as_stored {
    ($($factor:ident),+) => {$(
        impl<X: Operand> std::fmt::Debug for $factor<X> {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                self.stored.describe(stringify!($factor), f)
            }
        }
    )+};
}
debug_as_stored!(BandReduction, CholeskyFactor, IncrementalLuFactor, LqFactor, LuFactor, QrFactor);
