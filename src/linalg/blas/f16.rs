//! Products of f32 matrices by way of f16, for which tensor cores are ten times as fast.
//!
//! In the split form, a factor is `high + low`, and the product keeps three of its four terms, as one longer sum. The
//! small terms come first, since tensor cores truncate each addition to the scale of the sum:
//!
//! ```text
//! [ a_low  a_high  a_high ] [ b_high ; b_low ; b_high ]
//! ```

use crate::Result;
use crate::backend::{Coefficient, Mask, MatMut, MatRef, ONE, ProductPrecision, RankUpdate, Workspace, ZERO};
use crate::formula::Value;
use crate::linalg::entrywise::Arg::Of;
use crate::linalg::entrywise::map;
use crate::linalg::pieces;
use crate::tuning::mixed::{F16_DEPTH, F16_TRIANGLE};
use crate::types::element::HasDType;

/// The alignment of the leading dimension, in f16 entries. Tensor cores need rows or columns to start on multiples of 16 bytes.
const LINE_GRAIN: usize = 8;

/// Whether a product of this `depth` into `c` goes by way of f16.
pub(super) fn takes(c: MatRef, depth: usize) -> bool {
    c.product_precision().is_f16() && depth >= F16_DEPTH
}

/// The factors of `a b` in f16, from which any block of the product can be made.
struct F16Factors {
    left: Workspace,
    right: Workspace,
    /// How `c` is transformed to be column-major and unconjugated, so that a complex `c` can be viewed as a real matrix.
    transposed: bool,
    conjugated: bool,
}

impl F16Factors {
    fn new(c: &MatMut, a: MatRef, b: MatRef) -> Result<Self> {
        let (transposed, conjugated) = (!c.is_column_major(), c.is_conjugated());
        let [a, b] = if transposed { [b.t(), a.t()] } else { [a, b] }.map(|x| x.conj_if(conjugated));
        let (left, right): (&[Part], &[Part]) = match c.product_precision() {
            ProductPrecision::SplitF16 => {
                (&[Part::Low, Part::High, Part::High], &[Part::High, Part::Low, Part::High])
            }
            _ => (&[Part::High], &[Part::High]),
        };
        let (left, right) = (to_f16(a, left, a.dtype().parts())?, to_f16(b.adjoint(), right, 1)?);
        Ok(Self { left, right, transposed, conjugated })
    }

    /// `c ← α p + β c` for real coefficients, where `p` is the block whose first entry is at `(top, left)`.
    fn gemm(
        &self,
        c: MatMut,
        alpha: Coefficient,
        (top, left): (usize, usize),
        beta: Coefficient,
    ) -> Result<()> {
        assert!(alpha.im == 0.0 && beta.im == 0.0);
        let (c, top, left) = if self.transposed { (c.t(), left, top) } else { (c, top, left) };
        let top = if c.dtype().is_complex() { 2 * top } else { top };
        let c = c.conj_if(self.conjugated).interleaved_parts();
        let a = self.left.view().row_range(top..top + c.rows());
        let b = self.right.view().row_range(left..left + c.cols());
        c.backend().gemm(c, alpha, a, b.t(), beta)
    }
}

/// `c ← α a b + β c`.
pub(super) fn gemm(c: MatMut, alpha: Coefficient, a: MatRef, b: MatRef, beta: Coefficient) -> Result<()> {
    F16Factors::new(&c, a, b)?.gemm(c, alpha, (0, 0), beta)
}

/// An f32 rounded to f16, or what that rounding has left out.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Part {
    High,
    Low,
}

/// These `parts` of `a`, side by side. A complex entry becomes the first `height` rows of `[re −im; im re]`.
fn to_f16(a: MatRef, parts: &[Part], height: usize) -> Result<Workspace> {
    let (span, f16) = (a.dtype().parts(), half::f16::DTYPE);
    let width = span * a.cols();
    let mut all = a.aligned_workspace(f16, (height * a.rows(), parts.len() * width), LINE_GRAIN)?;
    for (cols, &part) in pieces(0..parts.len() * width, width).zip(parts) {
        for (i, j) in (0..height).flat_map(|i| (0..span).map(move |j| (i, j))) {
            let places = all
                .view_mut()
                .col_range(cols.clone())
                .every_nth_col(j, span)
                .t()
                .every_nth_col(i, height)
                .t();
            map(places, [Of(a)], |[entry]| {
                let value = match (i, j) {
                    (0, 1) => -entry.imaginary_part().re,
                    (1, 0) => entry.imaginary_part().re,
                    _ => entry.re,
                };
                Value::from(if part == Part::Low { value - value.narrow(f16) } else { value })
            })?;
        }
    }
    Ok(all)
}

/// `c ← update + β c`, on the lower triangle. There is no rank update in f16, so the blocks on the
/// diagonal are computed whole, and their upper triangles dropped.
pub(super) fn rank_update(mut c: MatMut, update: RankUpdate, beta: Coefficient) -> Result<()> {
    let RankUpdate { symmetry, alpha, x, y: None } = update else { unreachable!("factorizations have no y") };
    let product = F16Factors::new(&c, x, symmetry.mirror(x))?;
    for j in pieces(0..c.rows(), F16_TRIANGLE) {
        let mut square = c.workspace(j.len(), j.len())?;
        product.gemm(square.view_mut(), alpha, (j.start, j.start), ZERO)?;
        let (triangle, below) = c.view_mut().block(j.start.., j.clone()).split_rows(j.len());
        triangle.backend().combine(triangle, Mask::LOWER, Some((ONE, square.view())), beta)?;
        if !below.is_empty() {
            product.gemm(below, alpha, (j.end, j.start), beta)?;
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use num_complex::Complex32;

    use super::*;
    use crate::backend::{View, ViewMut};

    /// The entries are small integers, which are exact in f16, and so are their sums.
    #[test]
    fn a_triangle_of_several_blocks_gets_its_exact_update() -> Result<()> {
        const SHAPE: [usize; 2] = [F16_TRIANGLE + 5, 3];
        let [order, depth] = SHAPE;
        let entry = |at: usize| Complex32::new((at % 7) as f32 - 3.0, (at % 11) as f32 - 5.0);
        let entries = Vec::from_iter((0..order * depth).map(entry));
        let x = View::of_slice(&entries, &SHAPE).into_matrix();
        for (transposed, conjugated) in [(false, false), (false, true), (true, false), (true, true)] {
            let mut stored = vec![Complex32::ONE; order * order];
            let c = ViewMut::of_slice(&mut stored, &[order; 2]).into_matrix();
            let c = if transposed { c.t() } else { c }.conj_if(conjugated);
            rank_update(c.with_product_precision(ProductPrecision::F16), RankUpdate::gram(-ONE, x), ONE)?;
            for (at, found) in stored.into_iter().enumerate() {
                let (i, j) = if transposed { (at % order, at / order) } else { (at / order, at % order) };
                let terms = (0..depth).map(|k| entries[i * depth + k] * entries[j * depth + k].conj());
                let expected = Complex32::ONE - terms.filter(|_| i >= j).sum::<Complex32>();
                assert_eq!(if conjugated { found.conj() } else { found }, expected, "({i}, {j})");
            }
        }
        Ok(())
    }
}
