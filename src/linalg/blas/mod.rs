//! Products and triangular solves, with BLAS's rules for zero coefficients and empty sums.

mod f16;
pub(crate) mod hermitian;
pub(crate) mod integer;

use super::cost::Sizer;
use super::{halve, leaf_sizes};
use crate::backend::{Coefficient, Mask, MatMut, MatRef, ONE, Triangular, Workspace, ZERO};
use crate::{Op, Result, Triangle};

/// `c ← β c` under `mask`. Zero overwrites without reading.
pub(crate) fn scale(c: MatMut, mask: Mask, beta: Coefficient) -> Result<()> {
    if beta == ONE {
        return Ok(());
    }
    c.backend().combine(c, mask, None, beta)
}

/// `b ← α a + β b`.
pub(crate) fn geadd(b: MatMut, alpha: Coefficient, a: MatRef, beta: Coefficient) -> Result<()> {
    if alpha == ZERO {
        return scale(b, Mask::ALL, beta);
    }
    b.backend().combine(b, Mask::ALL, Some((alpha, a)), beta)
}

/// Ones on the diagonal, and zeros elsewhere.
pub(crate) fn set_identity(a: MatMut) -> Result<()> {
    scale(a, Mask::LOWER.unit_edge().zero_elsewhere(), ZERO)
}

/// `c ← α a b + β c`. Every product comes through here, and this chooses how it is computed.
pub(crate) fn gemm(mut c: MatMut, alpha: Coefficient, a: MatRef, b: MatRef, beta: Coefficient) -> Result<()> {
    if alpha == ZERO || a.is_empty() || b.is_empty() {
        return scale(c, Mask::ALL, beta);
    }
    if f16::takes(c.view(), a.cols()) {
        f16::gemm(c, alpha, a, b, beta)
    } else if integer::try_gemm(c.view_mut(), alpha, a, b, beta)? {
        Ok(())
    } else {
        c.backend().gemm(c, alpha, a, b, beta)
    }
}

/// `a b`, in a new column-major matrix.
pub(crate) fn product(a: MatRef, b: MatRef) -> Result<Workspace> {
    let mut c = a.column_major_workspace(a.rows(), b.cols())?;
    gemm(c.view_mut(), ONE, a, b, ZERO).map(|()| c)
}

/// `b ← α a b`.
pub(crate) fn trmm(b: MatMut, alpha: Coefficient, a: Triangular) -> Result<()> {
    if alpha == ZERO || b.is_empty() {
        return scale(b, Mask::ALL, ZERO);
    }
    let leaf = leaf_sizes(&b).product;
    if a.order() <= leaf {
        return b.backend().trmm(b, alpha, a);
    }
    let Bisected { free: (b1, a1), bound: (mut b2, a2), coupling } = Bisected::new(b, a, leaf);
    trmm(b2.view_mut(), alpha, a2)?;
    gemm(b2, alpha, coupling, b1.view(), ONE)?;
    trmm(b1, alpha, a1)
}

/// `b ← α a⁻¹ b`.
pub(crate) fn trsm(b: MatMut, alpha: Coefficient, a: Triangular) -> Result<()> {
    if alpha == ZERO || b.is_empty() {
        return scale(b, Mask::ALL, ZERO);
    }
    let leaf = b.backend().largest_solve(b.view());
    if a.order() <= leaf {
        return b.backend().trsm(b, alpha, a);
    }
    let Bisected { free: (mut b1, a1), bound: (mut b2, a2), coupling } = Bisected::new(b, a, leaf);
    trsm(b1.view_mut(), alpha, a1)?;
    gemm(b2.view_mut(), -ONE, coupling, b1.view(), alpha)?;
    trsm(b2, ONE, a2)
}

/// The workspace of [`trmm`] or [`trsm`]: that of a leaf, or of the product that joins two halves.
pub(crate) fn triangular_workspace(sizer: Sizer, order: usize, cols: usize) -> f64 {
    let half = order.min(order / 2 + sizer.leaves().product.max(sizer.leaves().solve));
    sizer.product([half, cols, half])
}

/// The factors of `op(A)`, from left to right, where `A` is the product of the `triangles`.
pub(crate) fn factors_of<'a>(
    triangles: &[Triangular<'a>],
    op: Op,
) -> impl DoubleEndedIterator<Item = Triangular<'a>> {
    let place = move |index: usize| if op == Op::NoTrans { index } else { triangles.len() - 1 - index };
    (0..triangles.len()).map(move |index| triangles[place(index)].op(op))
}

/// `x ← op(A)⁻¹ x`, where `A` is the product of the `triangles`.
pub(crate) fn solve_triangles(mut x: MatMut, op: Op, triangles: &[Triangular]) -> Result<()> {
    factors_of(triangles, op).try_for_each(|factor| trsm(x.view_mut(), ONE, factor))
}

/// A triangular system cut into blocks. Lower and upper differ only in which block is which:
///
/// ```text
/// [ free            ]     [ bound  coupling ]
/// [ coupling  bound ]     [        free     ]
/// ```
struct Bisected<'a, 'b> {
    /// The rows that do not depend on the others, and their diagonal block.
    free: (MatMut<'b>, Triangular<'a>),
    bound: (MatMut<'b>, Triangular<'a>),
    coupling: MatRef<'a>,
}

impl<'a, 'b> Bisected<'a, 'b> {
    fn new(b: MatMut<'b>, a: Triangular<'a>, leaf: usize) -> Self {
        let at = halve(a.order(), leaf);
        let ([a11, a12, a21, a22], (b1, b2)) = (a.matrix.quarters(at), b.split_rows(at));
        let (top, bottom) = ((b1, Triangular { matrix: a11, ..a }), (b2, Triangular { matrix: a22, ..a }));
        match a.triangle {
            Triangle::Lower => Self { free: top, bound: bottom, coupling: a21 },
            Triangle::Upper => Self { free: bottom, bound: top, coupling: a12 },
        }
    }
}
