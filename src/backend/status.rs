//! The outcome of an algorithm for one member of a batch, which stays on the device until it is wanted.

/// The values of a status, which is a `usize`. Of two failures, the lower is the one to report.
pub(crate) struct Status;

impl Status {
    /// The iteration has not converged. Any lower status is the index of a bad pivot, which in an eigenproblem is one of `B`.
    pub const NOT_CONVERGED: usize = 1 << 31;
    pub const NOT_FINITE: usize = Self::NOT_CONVERGED + 1;
    /// Two blocks of a Schur form could not change places. The form is still valid.
    pub const UNSTABLE_SWAP: usize = Self::NOT_CONVERGED + 2;
    pub const SINGULAR_EQUATION: usize = Self::NOT_CONVERGED + 3;
    pub const NO_LOGARITHM: usize = Self::NOT_CONVERGED + 4;
    /// The principal value of a function of a real matrix is complex.
    pub const NOT_REAL: usize = Self::NOT_CONVERGED + 5;
    pub const NO_ROOT: usize = Self::NOT_CONVERGED + 6;
    pub const SOLVED: usize = usize::MAX;
}
