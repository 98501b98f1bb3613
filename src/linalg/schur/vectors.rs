//! Sorted eigenvalues, their right and left eigenvectors, and their condition numbers.

use super::inverse_iteration::mend;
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

    /// The sorted eigenvalues, and their places.
    fn spectrum(self) -> Result<[Workspace; 2]> {
        let mut values = self.t.workspace_of(self.t.dtype().complex(), self.t.rows(), 1)?;
        self.sorted_values(values.view_mut()).map(|places| [values, places])
    }

    /// Writes the `v` of `A v = λ v`.
    pub fn right_vectors(self, vectors: MatMut) -> Result<()> {
        let (Self { a, t, q, record, unit }, [values, places]) = (self, self.spectrum()?);
        let exponents = record.column(Balancing::EXPONENT);
        Eigenproblem { a, t, q, exponents, unit, values: values.view(), places: places.view() }
            .write_vectors(vectors)
    }

    /// Writes the `u` of `uᴴ A = λ uᴴ`. They are the right vectors of `Aᴴ`.
    pub fn left_vectors(self, vectors: MatMut) -> Result<()> {
        let (Self { a, record, unit, .. }, [values, places]) = (self, self.spectrum()?);
        let [t, q] = adjoint_form(self.t, self.q)?;
        let exponents = mapped([Of(record.column(Balancing::EXPONENT))], |[exponent]| (-exponent.re).into())?;
        let (values, places) = (values.view().conj(), places.view().upside_down());
        Eigenproblem {
            a: a.adjoint(),
            t: t.view(),
            q: q.view(),
            exponents: exponents.view(),
            unit,
            values,
            places,
        }
        .write_vectors(vectors)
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

/// `A = D Q T Qᴴ D⁻¹ · unit`, with its sorted eigenvalues.
#[derive(Clone, Copy)]
pub(super) struct Eigenproblem<'a> {
    pub a: MatRef<'a>,
    pub t: MatRef<'a>,
    pub q: MatRef<'a>,
    /// The binary exponents of `D`.
    pub exponents: MatRef<'a>,
    pub unit: MatRef<'a>,
    pub values: MatRef<'a>,
    /// The place among the values of each diagonal entry's.
    pub places: MatRef<'a>,
}

impl Eigenproblem<'_> {
    fn write_vectors(self, mut vectors: MatMut) -> Result<()> {
        let Self { t, q, exponents, places, .. } = self;
        let entries = times_triangle(q, triangular_vectors(t)?)?;
        t.backend().finish_eigenvectors(
            vectors.view_mut(),
            PackedVectors { entries: entries.view(), t, places, exponents },
        )?;
        drop(entries);
        mend(vectors, self)
    }
}

/// The `T` and `Q` of `Aᴴ`, given those of `A`. Reversing the order of the indices makes `Tᴴ` upper triangular again.
pub(in crate::linalg) fn adjoint_form(t: MatRef, q: MatRef) -> Result<[Workspace; 2]> {
    let copy = |a: MatRef| mapped([Of(a)], |[entry]| entry);
    Ok([copy(t.upside_down().adjoint().upside_down())?, copy(q.t().upside_down().t())?])
}

/// The eigenvectors of a Schur form, as [`substitute`](crate::backend::SchurForms::substitute) leaves them.
pub(super) fn triangular_vectors(t: MatRef) -> Result<Workspace> {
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
    Ok(x)
}

/// `q x`, for an upper triangular `x`.
fn times_triangle(q: MatRef, x: Workspace) -> Result<Workspace> {
    if x.rows() <= UPDATE_WIDTH {
        return product(q, x.view());
    }
    let mut entries = q.to_column_major()?;
    trmm(entries.view_mut().t(), ONE, x.view().upper().t()).map(|()| entries)
}
