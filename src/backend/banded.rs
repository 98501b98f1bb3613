//! What a backend supplies for band matrices: each system is eliminated in order, as in LAPACK.

use super::{MatMut, MatRef};
use crate::{Op, Result, Triangle, UnitDiag};

pub(crate) trait Banded {
    /// The length of the pieces into which these tridiagonal systems are better cut, if they are too few and too long to fill the device.
    fn tridiagonal_piece(&self, _order: usize, _members: usize) -> Option<usize> {
        None
    }

    /// Writes the factors of `a` to `packed`, of any layout, which has a row for each diagonal and entry `(i, j)` in column `j`. Its padding is zero.
    ///
    /// With `pivots`, they are LAPACK's `gbtrf`'s: `U`, which has as many more diagonals as there are under the main one, and then the
    /// multipliers of each step. Under a zero pivot nothing is divided. Without, they are Cholesky's `L`, and the diagonals above are not read.
    /// From the first pivot that is not positive, the diagonal is NaN.
    fn factor_band(&self, packed: MatMut, pivots: Option<MatMut>, a: Diagonals) -> Result<()>;

    /// Writes a [`BandSweep`] of `b` to `x`, or works in place if there is no `b`. Both may have any strides.
    fn sweep_band(&self, x: MatMut, b: Option<MatRef>, sweep: BandSweep) -> Result<()>;
}

/// A square band matrix, as rows of diagonals with any strides. What lies outside the matrix is not read.
#[derive(Clone, Copy)]
pub(crate) struct Diagonals<'a> {
    pub main: MatRef<'a>,
    /// The diagonals above the main one and those under it, each with the highest first.
    pub sides: [MatRef<'a>; 2],
    /// Whether each side has entry `(i, j)` in its column `i`, and not in `j`.
    pub by_rows: [bool; 2],
}

impl Diagonals<'_> {
    pub fn adjoint(self) -> Self {
        let ([above, below], [above_by_rows, below_by_rows]) =
            (self.sides.map(|side| side.upside_down().conj()), self.by_rows);
        Self { main: self.main.conj(), sides: [below, above], by_rows: [!below_by_rows, !above_by_rows] }
    }
}

/// `op(T)` or its inverse, for one triangle `T` of the factors of a band.
///
/// Column `j` of `T⁻¹` stands for three steps: exchanging `xⱼ` with the entry that its pivot names, dividing it by the diagonal, and taking its
/// multiples from its neighbours. The other three operators are those steps transposed, undone, or both.
#[derive(Clone, Copy)]
pub(crate) struct BandSweep<'a> {
    /// The diagonals of `T`, packed. Its main one is the first if it is lower, and otherwise the last.
    pub packed: MatRef<'a>,
    pub triangle: Triangle,
    pub diag: UnitDiag,
    /// The exchanges of rows, which only a lower triangle has.
    pub pivots: Option<MatRef<'a>>,
    /// `NoTrans` or `ConjTrans`.
    pub op: Op,
    pub is_inverse: bool,
}

impl BandSweep<'_> {
    /// Whether each column's steps begin with the exchange. Such a sweep goes the way that the triangle reaches, and any other against it.
    pub fn exchanges_first(self) -> bool {
        self.is_inverse == (self.op == Op::NoTrans)
    }

    pub fn goes_forward(self) -> bool {
        self.exchanges_first() == (self.triangle == Triangle::Lower)
    }
}
