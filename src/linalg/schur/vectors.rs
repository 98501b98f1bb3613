//! Sorted eigenvalues, their right and left eigenvectors, and their condition numbers.

use super::{SchurForm, sizes};
use crate::Result;
use crate::backend::{Balancing, Mask, MatMut, MatRef, ONE, PackedVectors, Workspace, ZERO};
use crate::formula::{Reduction, Value};
use crate::linalg::blas::{gemm, product, scale, trmm};
use crate::linalg::entrywise::Arg::Of;
use crate::linalg::entrywise::{map, mapped, reduce_into};
use crate::linalg::pieces;
use crate::tuning::algo::{UPDATE_WIDTH, strip_columns};

impl SchurForm<'_> {
    /// Writes the sorted eigenvalues to a complex column, and returns the place among them of each diagonal entry's.
    pub fn sorted_values(self, values: MatMut) -> Result<Workspace> {
        let mut places = self.t.index_workspace(self.t.rows())?;
        self.t.backend().read_eigenvalues(values, Some(places.view_mut()), self.t, self.unit).map(|()| places)
    }

    fn places(self) -> Result<Workspace> {
        self.sorted_values(self.t.workspace_of(self.t.dtype().complex(), self.t.rows(), 1)?.view_mut())
    }

    /// Writes the `v` of `A v = λ v`.
    pub fn right_vectors(self, vectors: MatMut) -> Result<()> {
        let (entries, places) = (back_transformed(self.t, self.q)?, self.places()?);
        let exponents = self.record.column(Balancing::EXPONENT);
        let packed = PackedVectors { entries: entries.view(), t: self.t, places: places.view(), exponents };
        self.t.backend().finish_eigenvectors(vectors, packed)
    }

    /// Writes the `u` of `uᴴ A = λ uᴴ`. They are the right vectors of `Aᴴ`.
    pub fn left_vectors(self, vectors: MatMut) -> Result<()> {
        let ([t, q], places) = (adjoint_form(self.t, self.q)?, self.places()?);
        let entries = back_transformed(t.view(), q.view())?;
        let exponents =
            mapped([Of(self.record.column(Balancing::EXPONENT))], |[exponent]| (-exponent.re).into())?;
        let (places, exponents) = (places.view().upside_down(), exponents.view());
        self.t.backend().finish_eigenvectors(
            vectors,
            PackedVectors { entries: entries.view(), t: t.view(), places, exponents },
        )
    }

    /// Writes `1 / |uᴴ v|` for each value, to a real column.
    pub fn condition_numbers(self, numbers: MatMut) -> Result<()> {
        let (n, dtype) = (self.t.rows(), self.t.dtype().complex());
        let mut left = self.t.workspace_of(dtype, n, n)?;
        self.left_vectors(left.view_mut())?;
        let [mut right, mut cosines] =
            [self.t.workspace_of(dtype, n, n)?, self.t.workspace_of(dtype.widened(), 1, n)?];
        self.right_vectors(right.view_mut())?;
        let sides = [Of(left.view().conj()), Of(right.view())];
        reduce_into(cosines.view_mut(), Reduction::Sum, sides, |[u, v]| u.widened() * v.widened())?;
        map(numbers, [Of(cosines.view().t())], |[cosine]| Value::from(cosine.modulus().min(1.0)).recip())
    }
}

/// The `T` and `Q` of `Aᴴ`, given those of `A`. Reversing the order of the indices makes `Tᴴ` upper triangular again.
pub(in crate::linalg) fn adjoint_form(t: MatRef, q: MatRef) -> Result<[Workspace; 2]> {
    let copy = |a: MatRef| mapped([Of(a)], |[entry]| entry);
    Ok([copy(t.upside_down().adjoint().upside_down())?, copy(q.t().upside_down().t())?])
}

/// `Q X`, where `X` holds the eigenvectors of `t`.
fn back_transformed(t: MatRef, q: MatRef) -> Result<Workspace> {
    let (n, side) = (t.rows(), sizes(&t).tile);
    let mut x = t.column_major_workspace(n, n)?;
    scale(x.view_mut(), Mask::ALL, ZERO)?;
    let mut sums = t.column_major_workspace(side + 1, if n > side { n } else { 0 })?;
    for rows in pieces(0..n, side).rev() {
        let (top, last) = (rows.start.saturating_sub(1), rows.end - 1);
        let mut sums = sums.view_mut().block(..rows.end - top, ..if rows.end < n { n - last } else { 0 });
        // X is triangular, so the sums of a strip of its columns end where the strip does.
        for strip in pieces(0..sums.cols(), strip_columns(sums.cols()).max(1)) {
            let known = x.view().block(last..last + strip.end, last + strip.start..last + strip.end);
            let terms = t.block(top..rows.end, last..last + strip.end);
            gemm(sums.view_mut().col_range(strip), ONE, terms, known, ZERO)?;
        }
        t.backend().substitute(x.view_mut(), t, sums.view(), rows)?;
    }
    if n <= UPDATE_WIDTH {
        return product(q, x.view());
    }
    let mut entries = q.to_column_major()?;
    trmm(entries.view_mut().t(), ONE, x.view().upper().t()).map(|()| entries)
}
