//! The factor objects that users hold: thin typed shells around storage whose types are erased.

mod band;
mod cholesky;
mod eigh;
mod factorization;
mod failures;
mod functions;
mod ldl;
mod lu;
mod methods;
mod mixed;
mod modify;
mod parts;
mod pivoted_cholesky;
mod pivoted_qr;
mod qr;
mod rhs;
mod schur;
mod spectrum;
mod stored;
mod streaming;
mod svd;
mod tiled;
mod view;

pub(crate) use band::Banded;
pub use band::{BandCholeskyFactor, BandLuFactor};
pub(crate) use cholesky::Cholesky;
pub use cholesky::CholeskyFactor;
pub(crate) use eigh::Eigh;
pub use eigh::EighFactor;
pub(crate) use failures::find_failures;
pub(crate) use functions::Function;
pub(crate) use ldl::Ldl;
pub use ldl::LdlFactor;
pub(crate) use lu::Lu;
pub use lu::LuFactor;
pub use mixed::MixedSolver;
pub(crate) use pivoted_cholesky::PivotedCholesky;
pub use pivoted_cholesky::PivotedCholeskyFactor;
pub(crate) use pivoted_qr::PivotedQr;
pub use pivoted_qr::PivotedQrFactor;
pub use qr::{HouseholderFactor, LqFactor, QrFactor};
pub(crate) use rhs::Rhs;
pub(crate) use schur::{ComplexVectors, Schur};
pub use schur::{EigFactor, SchurFactor};
use stored::Factored;
pub(crate) use stored::{Plan, Stored};
pub use streaming::StreamingQr;
pub(crate) use svd::Svd;
pub use svd::{PolarFactor, SvdFactor};
pub use tiled::{BandReduction, IncrementalLuFactor};
pub(crate) use tiled::{TiledLu, ToBand};

use ndarray::Dimension;

use crate::{Device, FloatElement, MatrixDim, Operand, Result};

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
/// A vector of `A` for each matrix of `X`, in an array of its kind.
type Vectors<X, A> = <X as Operand>::Owned<A, <<X as Operand>::Dim as Dimension>::Smaller>;
/// A value for each matrix of `X`.
type Each<X, T> = <<X as Operand>::Dim as MatrixDim>::Each<T>;

/// An element for each matrix of `X`: a number for one, and an array of its kind for a batch.
type PerMatrix<X, T> = <<X as Operand>::Dim as MatrixDim>::PerMatrix<<X as Operand>::Kind, T>;
/// An array of `X`'s kind over its batch axes, which has no axis for one matrix.
type OverBatch<X, T> =
    <X as Operand>::Owned<T, <<<X as Operand>::Dim as Dimension>::Smaller as Dimension>::Smaller>;

/// What all the factors have in common, given their fields other than `stored`.
macro_rules! factors {
    ($($factor:ident $({ $other:ident })?),+) => {$(
        impl<X: Operand> $factor<X> {
            /// Where the factor lives, and so where its methods run.
            pub fn device(&self) -> Device {
                Device::of(self.stored.view().matrices.backend())
            }

            /// A copy of the factor on `device`. It returns the same kind of array as this one.
            ///
            /// # Errors
            /// [`OutOfMemory`](crate::Error::OutOfMemory) if it does not fit.
            pub fn to_device(&self, device: &Device) -> Result<Self> {
                Ok(Self { stored: self.stored.copy_on(device.backend())?, $($other: self.$other.clone())? })
            }
        }

        impl<X: Operand> std::fmt::Debug for $factor<X> {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                self.stored.view().describe(stringify!($factor), f)
            }
        }
    )+};
}
factors!(BandReduction, CholeskyFactor { jitter }, IncrementalLuFactor, LqFactor, LuFactor, QrFactor);
factors!(
    EigFactor { array },
    EighFactor { array },
    PolarFactor { array },
    SchurFactor { array },
    SvdFactor { array }
);
factors!(BandCholeskyFactor { array }, BandLuFactor { array }, LdlFactor { array });
factors!(PivotedCholeskyFactor { array }, PivotedQrFactor { array });
