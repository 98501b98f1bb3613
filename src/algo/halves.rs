//! Products of f32 matrices by way of f16, for which tensor cores are ten times as fast.
//!
//! Split, a factor is `high + low`, and the product is three of its four terms, as one longer sum.
//! The small terms come first, since tensor cores truncate each addition to the scale of the sum:
//!
//! ```text
//! [ a_low  a_high  a_high ] [ b_high ; b_low ; b_high ]
//! ```

use crate::Result;
use crate::backend::{
    Coefficient, Mask, MatMut, MatRef, ONE, Products, RankUpdate, Splitting, Workspace, ZERO,
};
use crate::element::Tagged;
use crate::tuning::mixed::HALF_DEPTH;

/// Tensor cores want the lines of a matrix to start on multiples of 16 bytes.
const LINE_GRAIN: usize = 8;

/// Whether a product of this `depth` into `c` goes by way of f16.
pub(super) fn wanted(c: &MatMut, depth: usize) -> bool {
    c.products() != Products::Plain && depth >= HALF_DEPTH
}

/// `c ← α a b + β c`, for real coefficients. A complex `c` is taken as its parts, interleaved.
pub(super) fn gemm(c: MatMut, alpha: Coefficient, a: MatRef, b: MatRef, beta: Coefficient) -> Result<()> {
    assert!(alpha.im == 0.0 && beta.im == 0.0);
    if c.is_conjugated() {
        return gemm(c.conj(), alpha, a.conj(), b.conj(), beta);
    }
    let (c, a, b) = if c.is_column_major() { (c, a, b) } else { (c.t(), b.t(), a.t()) };
    let split = c.products() == Products::SplitHalves;
    let left = halves(a, Splitting { split, left: true })?;
    let right = halves(b.adjoint(), Splitting { split, left: false })?;
    c.backend().gemm(c.interleaved_parts(), alpha, left.view(), right.view().t(), beta)
}

fn halves(a: MatRef, splitting: Splitting) -> Result<Workspace> {
    let (rows, cols) = splitting.shape(a);
    let mut parts = a.aligned_workspace(half::f16::KIND, (rows, cols), LINE_GRAIN)?;
    a.backend().split(parts.view_mut(), a, splitting).map(|()| parts)
}

/// `c ← update + β c`, on the lower triangle of a tile. There is no such product of halves, so the other
/// triangle is made and dropped.
pub(super) fn rank_update(c: MatMut, update: RankUpdate, beta: Coefficient) -> Result<()> {
    let RankUpdate { symmetry, alpha, x, y: None } = update else { unreachable!("factorizations have no y") };
    let mut square = c.workspace(c.rows(), c.cols())?.with_products(c.products());
    gemm(square.view_mut(), alpha, x, symmetry.mirror(x), ZERO)?;
    c.backend().combine(c, Mask::LOWER, Some((ONE, square.view())), beta)
}
