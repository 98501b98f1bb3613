//! The crate's one error type.

/// The result of every call that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a call failed.
///
/// Arguments are checked first, so after an error about them nothing has been written.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The shapes of the operands do not suit the operation, or each other.
    #[error("{operation}: {problem}")]
    #[non_exhaustive]
    Shape {
        /// The method that was called.
        operation: &'static str,
        /// The argument at fault, and the shapes.
        problem: String,
    },

    /// An argument has a value that the operation does not allow.
    #[error("{operation}: {problem}")]
    #[non_exhaustive]
    InvalidArgument {
        /// The method that was called.
        operation: &'static str,
        /// The argument at fault, and what is allowed.
        problem: String,
    },

    /// A size is past one of the crate's limits.
    #[error("{operation}: {problem}")]
    #[non_exhaustive]
    TooLarge {
        /// The method that was called.
        operation: &'static str,
        /// The size, and the limit.
        problem: String,
    },

    /// A pivot of a Cholesky factorization is zero, negative or NaN.
    #[error("{operation}: the matrix is not positive definite: pivot {index} is not above zero")]
    #[non_exhaustive]
    NotPositiveDefinite {
        /// The method that was called.
        operation: &'static str,
        /// The first such pivot, counted from zero.
        index: usize,
    },

    /// A triangular matrix or factor has an exact zero on its diagonal.
    #[error("{operation}: {} is singular: pivot {index} is zero", matrix_name(*.matrix))]
    #[non_exhaustive]
    Singular {
        /// The method that was called.
        operation: &'static str,
        /// The first zero, counted from zero.
        index: usize,
        /// Which matrix of a batch it is, counted as in [`Failure::matrix`].
        matrix: Option<usize>,
        /// The pivots, if the error is from [`getrf`](crate::LuExt::getrf), whose factors are still complete.
        pivots: Option<crate::Pivots>,
    },

    /// An entry of the matrix is NaN or infinite.
    #[error("{operation}: the matrix has an entry that is NaN or infinite")]
    #[non_exhaustive]
    NotFinite {
        /// The method that was called.
        operation: &'static str,
    },

    /// An iteration has reached its limit.
    #[error("{operation}: the iteration has not converged")]
    #[non_exhaustive]
    NotConverged {
        /// The method that was called.
        operation: &'static str,
    },

    /// A matrix equation is singular, or a matrix has no square root or no logarithm.
    #[error("{operation}: {problem}")]
    #[non_exhaustive]
    NoSolution {
        /// The method that was called.
        operation: &'static str,
        /// Why there is none.
        problem: String,
    },

    /// The principal square root or logarithm of a real matrix is not real.
    #[error(
        "{operation}: the matrix has a negative eigenvalue, so the result is complex; cast the matrix to a complex type first"
    )]
    #[non_exhaustive]
    NotReal {
        /// The method that was called.
        operation: &'static str,
    },

    /// Two blocks of a Schur form cannot change places without changing the matrix by more than roundoffs.
    #[error(
        "{operation}: two eigenvalues are too close to change places; the factor is valid, but only partly reordered"
    )]
    #[non_exhaustive]
    UnstableSwap {
        /// The method that was called.
        operation: &'static str,
    },

    /// The operands live on two GPUs.
    #[error("{operation}: operands are on cuda:{first} and cuda:{second}; move one with to_device")]
    #[non_exhaustive]
    DeviceMismatch {
        /// The method that was called.
        operation: &'static str,
        /// The ordinal of one GPU.
        first: usize,
        /// The ordinal of the other.
        second: usize,
    },

    /// The GPU, or a library that a call needs, is not there.
    #[error("{library} is unavailable: {reason}")]
    #[non_exhaustive]
    Unavailable {
        /// `CUDA`, or the engine of a distributed matrix.
        library: &'static str,
        /// What is missing, and how to get it.
        reason: String,
    },

    /// An allocation was refused, or would pass the [limit](crate::Device::set_memory_limit). The device
    /// is still usable.
    #[error("out of memory on {device}: could not allocate {bytes} bytes")]
    #[non_exhaustive]
    OutOfMemory {
        /// `cpu` or `cuda:N`.
        device: String,
        /// The size that was asked for.
        bytes: usize,
    },

    /// The CUDA driver or one of its libraries reported a fault.
    #[error("{call} failed: {status}")]
    #[non_exhaustive]
    Cuda {
        /// The CUDA function.
        call: &'static str,
        /// What it reported.
        status: String,
        /// Whether it ran out of device memory, which leaves the device usable.
        out_of_memory: bool,
    },
}

fn matrix_name(place: Option<usize>) -> String {
    place.map_or_else(|| "the matrix".into(), |place| format!("matrix {place} of the batch"))
}

impl Error {
    /// The [`Singular`](Self::Singular) of a lone matrix.
    pub(crate) fn singular(operation: &'static str, index: usize) -> Self {
        Self::Singular { operation, index, matrix: None, pivots: None }
    }

    /// Whether a device was too full, for us or for the handles and code that NVIDIA's libraries make.
    pub(crate) fn is_out_of_memory(&self) -> bool {
        matches!(self, Self::OutOfMemory { .. } | Self::Cuda { out_of_memory: true, .. })
    }

    /// Whether the device is to blame, so that another could succeed.
    pub(crate) fn is_device_fault(&self) -> bool {
        matches!(self, Self::OutOfMemory { .. } | Self::Cuda { .. } | Self::Unavailable { .. })
    }
}

/// A matrix of a batch that could not be factored.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Failure {
    /// The matrix's place in the batch, counted with the last batch axis running fastest.
    pub matrix: usize,
    /// [`Error::NotPositiveDefinite`] or [`Error::Singular`], with the index of the pivot. For an eigenproblem, an SVD or a
    /// polar decomposition also [`Error::NotFinite`] or [`Error::NotConverged`], and for a Schur form [`Error::UnstableSwap`].
    pub error: Error,
}

/// Returns the named kind of [`Error`], with a formatted problem, unless a condition holds.
macro_rules! require {
    ($holds:expr, $kind:ident, $operation:expr, $($problem:tt)+) => {
        if !$holds {
            return Err($crate::Error::$kind {
                operation: $operation,
                problem: format!($($problem)+),
            }
            .into());
        }
    };
}
pub(crate) use require;
