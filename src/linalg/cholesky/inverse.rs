//! The inverse of a lower triangular matrix, and its product with its own adjoint, in place.

use crate::backend::{Mask, MatMut, ONE, RankUpdate, ZERO};
use crate::linalg::blas::hermitian::rank_update;
use crate::linalg::blas::{set_identity, triangular_workspace, trmm, trsm};
use crate::linalg::cost::{Cost, Sizer};
use crate::linalg::{halve, leaf_sizes};
use crate::{Result, Triangle, UnitDiag};

/// The cost of [`trtri`] or [`lauum`]. Each copies a leaf, and joins two halves by products.
pub(crate) fn cost(sizer: Sizer, order: usize) -> Cost {
    let leaf = order.min(sizer.leaves().inverse.max(sizer.leaves().product));
    let products = triangular_workspace(sizer, order, order.min(order / 2 + leaf));
    super::potrf_cost(sizer, order).with_workspace(sizer.matrix(leaf, leaf) + products)
}

/// `a ← a⁻¹`. The block under the diagonal is `−(X₂₂ A₂₁) A₁₁⁻¹`.
///
/// Every step solves `X A = I`, so that residual is small, and a Cholesky inverse needs it to be. Steps that
/// solve from different sides would leave neither it nor `A X − I` small (Du Croz and Higham, 1992).
pub(crate) fn trtri(mut a: MatMut, diag: UnitDiag) -> Result<()> {
    let (order, leaf) =
        (a.rows(), if a.batch_size() > 1 { leaf_sizes(&a).solve } else { leaf_sizes(&a).inverse });
    if order <= leaf {
        let mut inverse = a.workspace(order, order)?;
        set_identity(inverse.view_mut())?;
        trsm(inverse.view_mut().t(), ONE, a.view().triangular(Triangle::Lower, diag).t())?;
        return a
            .assign(if diag == UnitDiag::Yes { Mask::STRICTLY_LOWER } else { Mask::LOWER }, inverse.view());
    }
    let [a11, _, mut a21, mut a22] = a.quarters(halve(order, leaf));
    trtri(a22.view_mut(), diag)?;
    trmm(a21.view_mut(), -ONE, a22.view().triangular(Triangle::Lower, diag))?;
    trsm(a21.t(), ONE, a11.view().triangular(Triangle::Lower, diag).t())?;
    trtri(a11, diag)
}

/// `a ← aᴴ a`.
pub(crate) fn lauum(a: MatMut) -> Result<()> {
    let (order, leaf) = (a.rows(), leaf_sizes(&a).product.min(leaf_sizes(&a).inverse));
    if order <= leaf {
        let l = a.zero_filled(Mask::LOWER, &a)?;
        return rank_update(a, RankUpdate::gram(ONE, l.view().adjoint()), ZERO);
    }
    let [mut a11, _, mut a21, a22] = a.quarters(halve(order, leaf));
    lauum(a11.view_mut())?;
    rank_update(a11, RankUpdate::gram(ONE, a21.view().adjoint()), ONE)?;
    trmm(a21.view_mut(), ONE, a22.view().lower().adjoint())?;
    lauum(a22)
}
