//! The declaration of a factorization. With its algorithm and its public methods, that is all that a new one needs.

use smallvec::SmallVec;

use crate::backend::{MatMut, MatRef};
use crate::linalg::Method;
use crate::linalg::cost::{Cost, Sizer};
use crate::linalg::reduce::BadPivot;
use crate::types::element::DType;
use crate::{Op, Result};

/// The element type and shape of each array that is kept for one matrix.
pub(crate) type Storage = SmallVec<[(DType, [usize; 2]); 5]>;

/// One kind of factorization, with what its caller has chosen, such as a tile size.
///
/// A factor is a list of arrays, each with a matrix for every member of the batch: the overwritten matrices if they are kept, and
/// then the [`storage`](Self::storage). Shapes are those of `form(A)`.
pub(crate) trait Factorization: Copy + Sync + 'static {
    /// The views that the algorithms take.
    type Factors<'a>;

    const NEEDS_SQUARE: bool;
    const KEEPS_MATRICES: bool = true;
    /// Whether the last array is a [`Status`](crate::backend::Status) for each member. If not, a member has failed if
    /// the diagonal of the first array has a bad pivot.
    const WRITES_STATUSES: bool = false;
    /// What is wrong with the pivot that a failure names.
    const BAD_PIVOT: BadPivot = BadPivot::Zero;

    /// What is factored is `form(A)`: LQ is the QR of the adjoint.
    fn form(self) -> Op {
        Op::NoTrans
    }

    /// Whether a copy of `A` should be row-major. By default the panels of `form(A)` run down columns.
    fn prefers_rows(self) -> bool {
        self.form() != Op::NoTrans
    }

    /// The shape of `A`, given that of the first array.
    fn problem_shape(self, first: [usize; 2]) -> [usize; 2] {
        first
    }

    fn cost(self, sizer: Sizer, shape: [usize; 2]) -> Cost;

    fn storage(self, sizer: Sizer, shape: [usize; 2]) -> Storage;

    /// Overwrites `a`, and writes all of the `storage`. The `inputs` are any further matrices of the problem. A factorization
    /// that has no use for a copy of `A` has it among them, and only writes `a`.
    fn factor(self, a: MatMut, storage: &mut [MatMut], inputs: &[MatRef]) -> Result<()>;

    fn factors<'a>(self, arrays: &[MatRef<'a>]) -> Self::Factors<'a>;

    /// The method that gives the same factors when the device cannot hold the matrix, if there is one.
    fn in_slabs(self) -> Option<Method> {
        None
    }
}
