//! The small enums that stand where LAPACK has option letters.

/// The side of the receiver on which the other matrix stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Side {
    /// `A · B`, where `B` is the receiver.
    Left,
    /// `B · A`.
    Right,
}

/// The form in which a matrix takes part, written `op(A)` in formulas.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Op {
    /// `A`.
    NoTrans,
    /// `Aᵀ`.
    Trans,
    /// `Aᴴ`, the conjugate transpose. For real elements it is the same as `Trans`.
    ConjTrans,
}

/// The triangle that holds a matrix's data. The other one is neither read nor written.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Triangle {
    /// On and above the diagonal.
    Upper,
    /// On and below the diagonal.
    Lower,
}

impl Triangle {
    /// Where the data lies after a transposition.
    pub(crate) fn transposed(self) -> Self {
        match self {
            Self::Upper => Self::Lower,
            Self::Lower => Self::Upper,
        }
    }
}

/// Whether a triangular matrix has ones on its diagonal.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum UnitDiag {
    /// The diagonal is as stored.
    No,
    /// The diagonal is taken as ones, and never read.
    Yes,
}

/// The order in which `k` elementary reflectors multiply to a block reflector, or in which
/// [`laswp`](crate::LuExt::laswp) exchanges rows.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Direction {
    /// `H = H₀ H₁ … Hₖ₋₁`. `T` is upper triangular, and each vector's implicit 1 comes first.
    #[default]
    Forward,
    /// `H = Hₖ₋₁ … H₁ H₀`. `T` is lower triangular, and each vector's implicit 1 comes last.
    Backward,
}

/// How the vectors of a block reflector are stored in `V`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Vectors {
    /// One in each column, as QR leaves them: `H = I − V T Vᴴ`.
    #[default]
    Columnwise,
    /// One in each row, conjugated, as LQ leaves them: `H = I − Vᴴ T V`.
    Rowwise,
}

impl Vectors {
    /// What turns `V` into columns.
    pub(crate) fn to_columns(self) -> Op {
        match self {
            Self::Columnwise => Op::NoTrans,
            Self::Rowwise => Op::ConjTrans,
        }
    }
}

/// A measure of a matrix's size.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum MatrixNorm {
    /// The largest sum of moduli in a column.
    One,
    /// The largest sum of moduli in a row.
    Infinity,
    /// The root of the sum of squared moduli.
    Frobenius,
    /// The largest modulus.
    Max,
}

/// What a checked conversion makes of a finite value that is too large for the new format.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Overflow {
    /// The infinity of its sign, as IEEE 754 says.
    #[default]
    Infinity,
    /// The largest finite value of its sign. An infinite input stays infinite.
    Saturate,
}

/// What a checked conversion lost. The two parts of a complex element count separately.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct ConversionReport {
    /// How many finite values rounded to infinity, or would have but for saturation.
    pub overflowed: u64,
    /// How many nonzero values rounded to zero.
    pub flushed_to_zero: u64,
}

impl std::ops::Add for ConversionReport {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            overflowed: self.overflowed + other.overflowed,
            flushed_to_zero: self.flushed_to_zero + other.flushed_to_zero,
        }
    }
}

/// The precision of the factor in a [mixed-precision solve](crate::MixedExt).
///
/// A GPU moves up from `Half` through `SplitHalf` to `Double`, and the CPU from `Single` to `Double`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum MixedPrecision {
    /// Large products take f16 inputs, and are summed in f32. The rest is f32.
    Half,
    /// Like `Half`, with each input split into two f16 parts. That gives nearly f32's accuracy, at the cost of three products.
    SplitHalf,
    /// f32 throughout.
    Single,
    /// The ordinary f64 factorization.
    Double,
}

/// How a [mixed-precision solve](crate::MixedExt) went.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct MixedReport {
    /// The precision of the factor that gave the answer.
    pub precision: MixedPrecision,
    /// The steps of iteration with that factor, for the slowest column.
    pub steps: usize,
    /// `‖b − A x‖₁ / (‖A‖₁ ‖x‖₁)` in the worst column, or NaN if a column is not finite.
    pub backward_error: f64,
}

#[cfg(feature = "ndarray-linalg")]
mod from_ndarray_linalg {
    use ndarray_linalg::{Diag, Transpose, UPLO};

    use super::{Op, Triangle, UnitDiag};

    impl From<UPLO> for Triangle {
        fn from(uplo: UPLO) -> Self {
            match uplo {
                UPLO::Upper => Self::Upper,
                UPLO::Lower => Self::Lower,
            }
        }
    }

    impl From<Diag> for UnitDiag {
        fn from(diag: Diag) -> Self {
            match diag {
                Diag::Unit => Self::Yes,
                Diag::NonUnit => Self::No,
            }
        }
    }

    impl From<Transpose> for Op {
        fn from(transpose: Transpose) -> Self {
            match transpose {
                Transpose::No => Self::NoTrans,
                Transpose::Transpose => Self::Trans,
                Transpose::Hermite => Self::ConjTrans,
            }
        }
    }
}

/// The eigenvalues that are wanted. They are compared with their signs, so the largest are the most positive.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Spectrum {
    /// The given number of largest eigenvalues.
    Largest(usize),
    /// The given number of smallest eigenvalues.
    Smallest(usize),
}

/// The signs of the eigenvalues of a Hermitian matrix, from [`inertia`](crate::LdlFactor::inertia).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Inertia {
    /// The number of eigenvalues above zero.
    pub positive: usize,
    /// The number below zero.
    pub negative: usize,
    /// The number that are zero.
    pub zero: usize,
}
