//! What a backend supplies for the Schur form `A = Q T Qᴴ`, and for what is computed from it.
//!
//! A complex `T` is upper triangular. A real one also has a 2×2 *block* `[a b; c a]` with `b c < 0` on its diagonal for each conjugate
//! pair `a ± i √(−b c)`, and its other subdiagonal entries are exactly zero. A member that has failed is all NaN.
//!
//! Matrices are column-major, unless a method says otherwise.

use std::ops::Range;

use super::{Coefficient, MatMut, MatRef};
use crate::Result;
use crate::tuning::schur::SchurSizes;
use crate::types::element::DType;

pub(crate) trait SchurForms {
    fn schur_sizes(&self, dtype: DType, order: usize, members: usize) -> SchurSizes;

    /// Balances a [small](SchurSizes::is_small) matrix, and overwrites it with `T`. The rows of `Q` are in their original order. If
    /// `q` is empty, only the diagonal blocks of `T` are right.
    fn small_schur(&self, a: MatMut, q: MatMut, balancing: Balancing) -> Result<()>;

    /// Balances one matrix of any order. If it is not finite, it is left as it is.
    fn balance(&self, a: MatMut, balancing: Balancing) -> Result<()>;

    /// Finishes column `j` of a panel of one matrix, whose earlier columns are finished, and writes column `j` of its `v` and `u`.
    fn reflect_panel_column(&self, panel: &mut HessenbergPanel, j: usize) -> Result<()>;

    /// Chases a chain of bulges through a diagonal `window` of one Hessenberg matrix, and writes the `u` of that similarity.
    fn chase_chain(&self, window: MatMut, u: MatMut, chain: Chain) -> Result<()>;

    /// Moves the blocks whose f64 flags in the column `chosen` are not zero to the top of `t`, along with those flags. Both rows of a
    /// block have the same flag, and `t` is small or a window. `q` is multiplied by the similarity.
    ///
    /// A swap that would be unstable ends the work, and is recorded in the `status`. Nothing is done if that is a failure already.
    fn reorder_blocks(&self, t: MatMut, q: MatMut, chosen: MatMut, status: MatMut) -> Result<()>;

    /// Writes the eigenvalues of `t · unit` to a complex column of any stride. If there are `places`, the values are sorted by their real
    /// parts, then by the moduli of their imaginary parts, and `places[i]` is the row that the value from `tᵢᵢ` has gone to.
    fn read_eigenvalues(&self, values: MatMut, places: Option<MatMut>, t: MatRef, unit: MatRef)
    -> Result<()>;

    /// Finds some `rows` of the eigenvectors `x` of `t`, given those below. A block that lies across either end of the `rows` counts as
    /// being under it. `x` is upper triangular, and zero where it is not known yet. The vector of `a + i b` has its real and imaginary
    /// parts in the two columns of its block. A column is scaled down as a whole before it can overflow.
    ///
    /// `sums` is `t x`, from the row above the `rows` to their last, and from the column of that last row on.
    fn substitute(&self, x: MatMut, t: MatRef, sums: MatRef, rows: Range<usize>) -> Result<()>;

    /// Turns `Q x` into complex vectors of any layout: row `i` is multiplied by `2^exponents[i]`, each vector gets length one and a
    /// positive entry of largest modulus, and vector `j` goes to column `places[j]`.
    fn finish_eigenvectors(&self, vectors: MatMut, packed: PackedVectors) -> Result<()>;

    /// Solves for some `tiles` of `x`, from which the terms of all other tiles have been taken already. No tile cuts a block, and no two
    /// have a row or a column in common. A singular equation gives infinities or NaNs, unless its right-hand side is zero.
    fn solve_tiles(&self, x: MatMut, equation: Equation, tiles: &[Tile]) -> Result<()>;
}

/// A similarity `B = D⁻¹ Pᵀ A P D / unit` that makes no rounding error.
///
/// The permutation `P` isolates the eigenvalues that a triangular part of `A` shows exactly. `D` evens out the norms of the other rows
/// and columns. Those norms include the diagonal, so a matrix is not scaled for the sake of entries that are negligible beside it, which
/// would ruin the eigenvectors (James, Langou and Lowery, 2014). The `unit` keeps sums of squares in range.
pub(crate) struct Balancing<'a> {
    /// Whether `D` may be other than the identity.
    pub scales: bool,
    /// An f64 matrix with a row for each of `A`'s, and the columns that are named below.
    pub record: MatMut<'a>,
    /// A power of two, as an f64.
    pub unit: MatMut<'a>,
    pub status: MatMut<'a>,
}

impl Balancing<'_> {
    /// The binary exponent of `D` for each row of `A`.
    pub const EXPONENT: usize = 0;
    /// For each row of `B`, the norm by whose roundoffs its eigenvalue will be perturbed: zero if that is isolated, and otherwise the
    /// Frobenius norm of the block that is not.
    pub const NORM: usize = 1;
    /// For each row of `B`, the row of `A` that it has come from.
    pub const ORIGIN: usize = 2;
    /// The number of columns. The last is a workspace.
    pub const COLUMNS: usize = 4;

    /// The most sweeps over the rows. Few matrices need ten, and stopping early only leaves the balance rougher.
    pub const MOST_SWEEPS: usize = 128;

    pub fn member(&mut self, index: usize) -> Balancing<'_> {
        let [record, unit, status] = [self.record.view_mut(), self.unit.view_mut(), self.status.view_mut()]
            .map(|all| all.member(index));
        Balancing { scales: self.scales, record, unit, status }
    }
}

/// Some columns of a matrix `H` that is being reduced to Hessenberg form, from the subdiagonal of the first down. All four have one shape.
///
/// Their reflectors are gathered as `I − U Vᴴ`, which is the usual `I − V T Vᴴ` with `U = V T`. Column `j` is brought up to date from the
/// right by subtracting `Y` times row `j − 1` of `V̄`, and then from the left. Its own reflector clears it under row `j`.
pub(crate) struct HessenbergPanel<'a> {
    /// What a reflector has cleared is left unspecified.
    pub columns: MatMut<'a>,
    pub v: MatMut<'a>,
    pub u: MatMut<'a>,
    /// `H U`.
    pub y: MatMut<'a>,
}

/// Bulges that follow each other down the diagonal, [`SPACING`](Self::SPACING) rows apart.
///
/// In each step, a bulge at row `p` reflects the rows from `p` to `p + 2` and moves on by one. It enters at row zero, and leaves when it
/// has passed the last row but one. So a window that is not at the top of its unreduced block has a row above the last bulge, and one
/// that is not at the bottom has a row under the first. Subdiagonal entries that the chain leaves negligible are set to zero.
#[derive(Clone, Copy)]
pub(crate) struct Chain<'a> {
    /// The two shifts of each bulge. For a real matrix they are real, or a conjugate pair.
    pub shifts: &'a [[Coefficient; 2]],
    /// The rows of the first bulge, in each step.
    pub first_row: usize,
    pub steps: usize,
    /// A subdiagonal entry up to this size is negligible, whatever its neighbours are.
    pub floor: f64,
}

impl Chain<'_> {
    pub const SPACING: usize = 3;

    /// LAPACK's made-up shifts, which break a cycle. They lie at about this `distance` from a diagonal entry.
    pub fn exceptional_shifts(entry: Coefficient, distance: f64) -> [Coefficient; 2] {
        [0.66, -0.66].map(|im| entry + Coefficient::new(0.75, im) * distance)
    }
}

/// What early deflation has found in a window.
pub(crate) struct Deflation {
    /// The number of rows at the bottom that are now in Schur form, and split from the rest.
    pub converged: usize,
    /// The window's other eigenvalues, as the shifts of bulges. The most promising come first.
    pub shifts: Vec<[Coefficient; 2]>,
}

/// The eigenvectors of a balanced matrix, in its own element type.
#[derive(Clone, Copy)]
pub(crate) struct PackedVectors<'a> {
    pub entries: MatRef<'a>,
    /// The Schur form, which shows the pairs of columns.
    pub t: MatRef<'a>,
    /// A column of `usize`, of any stride.
    pub places: MatRef<'a>,
    /// An f64 column.
    pub exponents: MatRef<'a>,
}

/// The rows and the columns of a part of a matrix.
pub(crate) type Tile = [Range<usize>; 2];

/// An equation between Schur forms, whose solution `X` overwrites its right-hand side `C`.
pub(crate) enum Equation<'a> {
    /// `A X + X B = C`.
    Sylvester { a: MatRef<'a>, b: MatRef<'a> },
    /// `X − A X B = C`. The product `X B` is summed in `xb`.
    Stein { a: MatRef<'a>, b: MatRef<'a>, xb: MatMut<'a> },
    /// `X² = C`. The diagonal blocks of `X` are given.
    Root,
}

impl Equation<'_> {
    pub fn member(&mut self, index: usize) -> Equation<'_> {
        match self {
            Self::Sylvester { a, b } => Equation::Sylvester { a: a.member(index), b: b.member(index) },
            Self::Stein { a, b, xb } => {
                Equation::Stein { a: a.member(index), b: b.member(index), xb: xb.view_mut().member(index) }
            }
            Self::Root => Equation::Root,
        }
    }
}
