//! What a backend supplies for the factorizations of Hermitian matrices that choose their pivots, and for changes to a Cholesky factor.

use std::ops::Range;

use super::{MatMut, MatRef};
use crate::Result;

pub(crate) trait Pivots {
    /// The most columns of a [`HermitianPanel`] that has a `source`. Any other has at most [`HermitianPanel::WIDTH`].
    fn widest_hermitian_panel(&self) -> usize;

    fn hermitian_panel(&self, panel: HermitianPanel) -> Result<()>;

    /// Writes `places[order[k]] = k`, for two columns of `usize`.
    fn invert_permutation(&self, places: MatMut, order: MatRef) -> Result<()>;

    /// Turns the lower triangle `l`, of any layout, into the factor of `L Lᴴ ± x xᴴ`, by a plane rotation for each column.
    fn modify_cholesky(&self, l: MatMut, change: RankOneChange) -> Result<()>;
}

/// Some columns of `Pᵀ A P = L D Lᴴ`, or of `Pᵀ A P = L Lᴴ`.
///
/// The panel looks left: a column of `A` is brought up to date only when it might be a pivot's. Rows stay in their places until the panel
/// is finished. Then its pivots come to the front, and the rows that they displace go to the places that they have left. Those moves apply
/// to all of `l` and to the `order`.
pub(crate) struct HermitianPanel<'a> {
    /// A matrix that is only read, in any layout, if this is the only panel. Otherwise the rest of `A` is in the lower triangle of `l`.
    pub source: Option<MatRef<'a>>,
    /// Column-major. What is above its diagonal is unspecified.
    pub l: MatMut<'a>,
    /// If a 2×2 pivot lies across the end of these, it belongs to this panel, and the next begins a column later.
    pub columns: Range<usize>,
    /// The row of `A` that each row of `l` is, as a column of `usize`. The first panel writes all of it.
    pub order: MatMut<'a>,
    /// The `X` and `Y` for which the rest of `A` must lose `X Yᴴ`. Each has one column more than the panel, or none if this is the last.
    /// Their rows from the end of the panel on are written.
    pub update: [MatMut<'a>; 2],
    pub rule: PivotRule<'a>,
}

impl HermitianPanel<'_> {
    /// With the column of a pivot that lies across its end, a panel makes products of depth 64.
    pub const WIDTH: usize = 63;
}

pub(crate) enum PivotRule<'a> {
    /// Rook pivoting (Ashcraft, Grimes and Lewis, 1998), which bounds every entry of `L`. It goes from a column to that of its largest entry
    /// until the diagonal entry is large, or that entry is the largest of both its columns and gives a 2×2 pivot.
    ///
    /// The diagonal of `D` goes to that of `l`. Its subdiagonal goes to the column `below`, and leaves a zero in `l`.
    Rook { below: MatMut<'a> },
    /// Cholesky's, with the pivot whose key is the largest, and the first among equals.
    ///
    /// `criteria` has three f64 for each row of `A`: a weight, a floor and a bound. While what remains of the diagonal entry is above the
    /// floor, the key is that times the weight. After that it is the bound, and if that is the largest key the factorization is over.
    ///
    /// `rank` is the number of pivots so far, as a `usize`. A panel that begins past it does nothing. Later columns of `l` are unspecified.
    Diagonal { criteria: MatRef<'a>, rank: MatMut<'a> },
}

impl PivotRule<'_> {
    /// Bunch and Parlett's `(1 + √17) / 8`, for which pivots of either size allow the same growth.
    pub const ALPHA: f64 = 0.640_388_203_202_207_6;
}

/// The vector of an update or a downdate. With `rⱼ² = rⱼ₋₁² ± |pⱼ|²` and `r₋₁ = 1`, the rotation of column `j` comes from `pⱼ` and those radii.
#[derive(Clone, Copy)]
pub(crate) struct RankOneChange<'a> {
    /// `x`, if it is added. An update goes from the first column, and takes `x` along. A downdate goes from the last, and finds it.
    pub added: Option<MatRef<'a>>,
    /// `p = L⁻¹ x`.
    pub solution: MatRef<'a>,
    /// The radius at the end where the rotations begin, as an f64. A member whose radius is not above zero is left as it is.
    pub radius: MatRef<'a>,
}
