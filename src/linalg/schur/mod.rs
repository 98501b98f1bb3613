//! The Schur form of any square matrix, and its eigenvectors.
//!
//! A small matrix, or a batch of them, is the backend's to solve whole. A large one is reduced to Hessenberg form in `hessenberg.rs`, and
//! iterated in `multishift.rs`. [`SchurForms`](crate::backend::SchurForms) says what the form looks like.

mod hessenberg;
mod inverse_iteration;
mod multishift;
mod reorder;
mod triangular;
mod vectors;

pub(crate) use reorder::{reorder, reorder_cost};
pub(super) use triangular::solve_triangular;
pub(super) use vectors::adjoint_form;

use super::blas::gemm;
use super::cost::{Cost, Sizer};
use super::entrywise::Arg::{Of, Row};
use super::entrywise::{map, one_if};
use super::pieces;
use crate::Result;
use crate::backend::{Access, Balancing, Mask, MatMut, MatRef, Matrix, ONE, Status, ZERO};
use crate::tuning::schur::{COLUMN_SECONDS, SchurSizes};

/// `A = D Q T Qᴴ D⁻¹ · unit`, where `D` is the diagonal of a [`Balancing`].
#[derive(Clone, Copy)]
pub(crate) struct SchurForm<'a> {
    /// `A` itself, if it has been kept for the eigenvectors.
    pub a: MatRef<'a>,
    pub t: MatRef<'a>,
    pub q: MatRef<'a>,
    pub record: MatRef<'a>,
    pub unit: MatRef<'a>,
}

impl SchurForm<'_> {
    /// Writes the eigenvalues to a complex column, in the order of the diagonal.
    pub fn diagonal_values(self, values: MatMut) -> Result<()> {
        self.t.backend().read_eigenvalues(values, None, self.t, self.unit)
    }
}

/// The cost of [`schur`].
pub(crate) fn cost(n: usize, with_vectors: bool) -> Cost {
    Cost::factoring([n; 2], if with_vectors { 25.0 } else { 12.0 }, COLUMN_SECONDS)
}

/// Overwrites `a` with `T`. If `q` has no columns, only the diagonal blocks of `T` are right. Both are column-major.
pub(crate) fn schur(mut a: MatMut, mut q: MatMut, mut balancing: Balancing) -> Result<()> {
    if sizes(&a).is_small {
        return a.backend().small_schur(a, q, balancing);
    }
    (0..a.batch_size()).try_for_each(|index| {
        of_large(a.view_mut().member(index), q.view_mut().member(index), balancing.member(index))
    })
}

fn of_large(mut a: MatMut, mut q: MatMut, mut balancing: Balancing) -> Result<()> {
    a.backend().balance(a.view_mut(), balancing.member(0))?;
    let Balancing { record, mut status, .. } = balancing;
    if status.to_vec::<usize>()? == [Status::SOLVED] {
        // Every transformation from the right acts on Q and on H alike, so with Q on top of H it is one product.
        let mut stack = a.aligned_workspace(a.dtype(), (q.cols() + a.rows(), a.cols()), 16)?;
        let (z, mut h) = stack.view_mut().split_rows(q.cols());
        map(z, [Row, Of(record.view().column(Balancing::ORIGIN).t())], |[i, origin]| {
            one_if(i.re.eq(origin.re))
        })?;
        h.assign(Mask::ALL, a.view())?;
        hessenberg::reduce(stack.view_mut())?;
        if multishift::iterate(stack.view_mut())? {
            let (z, t) = stack.view().split_rows(q.cols());
            a.assign(Mask::ALL, t)?;
            return if q.is_empty() { Ok(()) } else { q.assign(Mask::ALL, z) };
        }
        status.set_from_slice(&[Status::NOT_CONVERGED])?;
    }
    a.fill_with_nan().and_then(|()| q.fill_with_nan())
}

fn sizes(t: &Matrix<impl Access>) -> SchurSizes {
    t.backend().schur_sizes(t.dtype(), t.rows(), t.batch_size())
}

/// The size of the entry to the left of each diagonal entry of one matrix, on the host. The first is zero.
fn subdiagonal_sizes(t: MatRef) -> Result<Vec<f64>> {
    let below = t.row_range(1..).diagonal().to_coefficients()?;
    Ok([0.0].into_iter().chain(below.iter().map(|entry| entry.l1_norm())).collect())
}

/// `c ← c u`, by way of a copy.
fn multiply_in_place(c: MatMut, u: MatRef) -> Result<()> {
    if c.is_empty() {
        return Ok(());
    }
    // Conjugating all three leaves a conjugated `c` as it is stored.
    let (c, u) = if c.is_conjugated() { (c.conj(), u.conj()) } else { (c, u) };
    let width = sizes(&u).strip;
    c.backend().in_strips(None, c.t(), u.rows(), &|_, mut lines| {
        let mut copy = lines.workspace(lines.rows(), lines.cols().min(width))?;
        pieces(0..lines.cols(), width).try_for_each(|strip| {
            let mut copy = copy.view_mut().col_range(..strip.len());
            copy.assign(Mask::ALL, lines.view().col_range(strip.clone()))?;
            gemm(lines.view_mut().col_range(strip), ONE, u.t(), copy.view(), ZERO)
        })
    })
}

/// The workspace of [`multiply_in_place`], for `len` rows and a window of the largest order.
fn window_workspace(sizer: Sizer, len: usize) -> f64 {
    let window = sizer.schur_sizes(len).window.min(len);
    sizer.matrix(len + window, window)
        + sizer.product([len, window, window]).max(sizer.product([window, len, window]))
}
