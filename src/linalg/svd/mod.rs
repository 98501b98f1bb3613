//! The singular value decomposition.
//!
//! A wide matrix is taken as its transpose, and a tall one is first made square by QR. A square goes the eigensolver's
//! way: to a band, to two diagonals, through divide and conquer, and back. That band is a lower one, so a square is taken as
//! its transpose too. As in LAPACK, an upper bidiagonal matrix then goes through the reduction untouched.

mod derived;
mod square;
mod truncated;

pub(crate) use derived::{complete, condition_numbers, default_cutoff, pseudo_inverse, ranks};

use super::blas::scale;
use super::cost::Cost;
use super::grading::{lift_largest_rows, sort_columns};
use super::lu::laswp;
use super::qr::{Elimination, QrFactors, geqrt, t_shape};
use super::solve::Unitary;
use super::spectrum::{Report, choose_signs, fill_in, is_lone_and_not_finite, normalize, peaks};
use super::tiling;
use crate::backend::{BANDWIDTH, Mask, MatMut, MatRef, RowSwaps, Workspace, ZERO};
use crate::tuning::auto::COLUMN_SECONDS;
use crate::types::element::HasDType;
use crate::{Op, Result};

/// Where the largest singular values go, in f64, and their vectors if those have any columns. All are column-major.
struct Triplets<'a> {
    values: MatMut<'a>,
    u: MatMut<'a>,
    v: MatMut<'a>,
}

/// [`Triplets`] in workspaces of their own.
struct Found {
    values: Workspace,
    u: Workspace,
    v: Workspace,
}

impl Found {
    /// Space for this many `values` of `a`, and this many `vectors` on each side.
    fn beside(a: MatRef, values: usize, vectors: usize) -> Result<Self> {
        Ok(Self {
            values: a.workspace_of(f64::DTYPE, values, 1)?,
            u: a.column_major_workspace(a.rows(), vectors)?,
            v: a.column_major_workspace(a.cols(), vectors)?,
        })
    }

    fn triplets(&mut self) -> Triplets<'_> {
        Triplets { values: self.values.view_mut(), u: self.u.view_mut(), v: self.v.view_mut() }
    }
}

/// The cost of [`svd`]. It works on a copy, so it states no workspace.
pub(crate) fn cost([m, n]: [usize; 2]) -> Cost {
    Cost::factoring([m, n], 2.0 + 5.0 * m.min(n) as f64 / m.max(n).max(1) as f64, 2.0 * COLUMN_SECONDS[3])
}

/// `A = U Σ Vᴴ`, for as many values as the `report` has space for. It spoils `a`, which is row-major, or column-major
/// if it is tall. All the results of a member that fails are NaN.
pub(crate) fn svd(mut report: Report, [mut u, mut v]: [MatMut; 2], mut a: MatMut) -> Result<()> {
    let (count, dtype) = (report.values.rows(), a.dtype());
    let (peaks, is_wide) = (peaks(a.view(), false)?, a.rows() <= a.cols());
    normalize(a.view_mut(), peaks.view(), false)?;
    let mut found = a.workspace_of(f64::DTYPE, count.max(1), 1)?;
    // The vectors of the transpose are the conjugates of the matrix's, with the sides exchanged.
    let (a, left, right) =
        if is_wide { (a.t(), v.view_mut(), u.view_mut()) } else { (a, u.view_mut(), v.view_mut()) };
    if count == 0 {
        scale(found.view_mut(), Mask::ALL, ZERO)?;
    } else if a.rows() > BANDWIDTH && is_lone_and_not_finite(peaks.view())? {
        found.view_mut().fill_with_nan()?;
    } else if count < a.cols() {
        truncated::svd(Triplets { values: found.view_mut(), u: left, v: right }, a)?;
    } else {
        of_tall(Triplets { values: found.view_mut(), u: left, v: right }, a)?;
    }
    fill_in(&mut report, found.view(), 0, (peaks.view(), dtype), None)?;
    if v.is_empty() { Ok(()) } else { choose_signs(v, Some(u), is_wide, report.status.view()) }
}

/// The SVD of a normalized matrix that is no wider than tall.
fn of_tall(Triplets { values, mut u, mut v }: Triplets, mut a: MatMut) -> Result<()> {
    let (m, n) = a.shape();
    if m == n {
        return square::svd(Triplets { values, u, v }, a);
    }
    // Jacobi's method, which takes the small orders, does not need this.
    let sorted = if n > BANDWIDTH { sort_columns(a.view_mut())? } else { None };
    let lifted = lift_largest_rows(a.view_mut())?;
    let [ib, count] = t_shape([m, n], tiling(&a));
    let mut t = a.column_major_workspace(ib, count)?;
    geqrt(a.view_mut(), t.view_mut())?;
    let mut r = a.column_major_workspace(n, n)?;
    r.assign(Mask::LOWER.zero_elsewhere(), a.view().row_range(..n).adjoint())?;
    let (top, bottom) = u.view_mut().split_rows(n);
    square::svd(Triplets { values, u: v.view_mut(), v: top }, r.view_mut())?;
    sorted.map_or(Ok(()), |sorted| sorted.undo(v))?;
    scale(bottom, Mask::ALL, ZERO)?;
    QrFactors { qr: a.view(), t: t.view(), elimination: Elimination::Flat }
        .apply_q(u.view_mut(), Op::NoTrans)?;
    lifted.map_or(Ok(()), |pivots| laswp(u, RowSwaps::new(pivots.view(), 0).undone()))
}
