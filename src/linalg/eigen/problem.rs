//! An eigenproblem from end to end: scaling, the choice of method, signs, and failures.

use std::ops::Range;

use super::band::{self, BandFactors};
use super::{diamonds, divide};
use crate::backend::{BANDWIDTH, Bulges, Mask, MatMut, MatRef, ONE, ZERO};
use crate::formula::Reduction;
use crate::linalg::blas::hermitian::expand_in_place;
use crate::linalg::blas::{scale, trsm};
use crate::linalg::cost::{Cost, Sizer};
use crate::linalg::entrywise::Arg::Of;
use crate::linalg::entrywise::{mapped, reduced_to, update};
use crate::linalg::grading::{GRADING, Sorted, sort_hermitian};
use crate::linalg::progress::Stages;
use crate::linalg::qr::geqrt_cost;
use crate::linalg::rayleigh::Refinement;
use crate::linalg::separation::Separation;
use crate::linalg::solve::Unitary;
use crate::linalg::spectrum::{Report, choose_signs, fill_in, is_lone_and_not_finite, normalize, peaks};
use crate::tuning::auto::COLUMN_SECONDS;
use crate::types::element::HasDType;
use crate::{Op, Result};

/// Where the results go. All those of a member that fails are NaN.
pub(crate) struct Eigenpairs<'a> {
    /// The place of the first that is wanted, in ascending order.
    pub first: usize,
    pub report: Report<'a>,
    /// Column-major, with a column for each value or with none.
    pub vectors: MatMut<'a>,
}

/// The cost of [`eigh`]. A steeply graded matrix takes the most workspace.
pub(crate) fn cost(sizer: Sizer, n: usize, with_vectors: bool) -> Cost {
    let (cost, square) = (Cost::factoring([n; 2], 5.0, COLUMN_SECONDS[3]), sizer.matrix(n, n));
    if n <= BANDWIDTH {
        return cost.with_workspace(square + sizer.words(4 * n));
    }
    let (qr, tile) = (geqrt_cost(sizer, [n; 2], 1).workspace, sizer.tiling(n).width.min(n));
    // A refinement keeps a copy and the vectors, a separation keeps two QRs, and the band its `T`.
    let kept = (3.0 + f64::from(!with_vectors)) * square + sizer.matrix(2 * tile + BANDWIDTH, n);
    // Divide and conquer has its leaves and levels, which come to three squares, and the diamonds take no more. Every other
    // stage is a QR or less.
    let stages = 3.0 * sizer.matrix(n + 4 * BANDWIDTH, n + 4 * BANDWIDTH) + sizer.product([n; 3]);
    cost.with_workspace(kept + stages.max(qr) + sizer.words(2 * BANDWIDTH * n))
}

/// Solves `A v = λ v`, or `A v = λ L Lᴴ v` as the ordinary problem of `L⁻¹ A L⁻ᴴ`. Only the lower triangle of `a` is read, and
/// all of it is spoiled.
pub(crate) fn eigh(
    Eigenpairs { first, mut report, mut vectors }: Eigenpairs,
    mut a: MatMut,
    l: Option<MatRef>,
) -> Result<()> {
    if let Some(l) = l {
        expand_in_place(a.view_mut())?;
        trsm(a.view_mut(), ONE, l.lower())?;
        trsm(a.view_mut().adjoint(), ONE, l.lower())?;
    }
    let (n, backend) = (a.rows(), a.backend());
    let mut peaks = peaks(a.view(), true)?;
    if let Some(l) = l {
        // An infinite pivot of `B` passes for positive, and leaves only zeros in `a`.
        let largest =
            reduced_to((1, 1), Reduction::Max, [Of(l.diagonal())], |[pivot]| pivot.modulus().into())?;
        update(peaks.view_mut(), [Of(largest.view())], |peak, [pivot]| {
            pivot.is_finite().select(peak, pivot)
        })?;
    }
    // A row-major Hermitian matrix is the column-major one of its conjugate, and so are its eigenvectors.
    let (is_transposed, dtype) = (!a.is_column_major(), a.dtype());
    let mut all_values = a.workspace_of(f64::DTYPE, n, 1)?;
    if is_lone_and_not_finite(peaks.view())? {
        all_values.view_mut().fill_with_nan()?;
    } else {
        normalize(a.view_mut(), peaks.view(), true)?;
        if is_transposed || n > BANDWIDTH {
            expand_in_place(a.view_mut())?;
        }
        let (mut a, wanted) = (if is_transposed { a.t() } else { a }, first..first + report.values.rows());
        if n <= BANDWIDTH {
            backend.small_eigh(all_values.view_mut(), a.view_mut(), !vectors.is_empty(), GRADING)?;
            vectors.assign(Mask::ALL, a.view().col_range(first..first + vectors.cols()))?;
        } else {
            of_large(all_values.view_mut(), wanted, vectors.view_mut(), a)?;
        }
    }

    fill_in(&mut report, all_values.view(), first, (peaks.view(), dtype), l)?;
    if vectors.is_empty() {
        return Ok(());
    }
    l.iter().try_for_each(|l| trsm(vectors.view_mut().conj_if(is_transposed), ONE, l.lower().adjoint()))?;
    choose_signs(vectors, None, is_transposed, report.status.view())
}

/// Like [`eigh`], for the real tridiagonal matrix whose two diagonals are these rows.
pub(crate) fn tridiagonal_eigh(mut pairs: Eigenpairs, main: MatRef, beside: MatRef) -> Result<()> {
    let (n, dtype) = (main.cols(), main.dtype());
    let mut given = main.column_major_workspace(n, if n <= BANDWIDTH { n } else { 2 })?;
    scale(given.view_mut(), Mask::ALL, ZERO)?;
    if n <= BANDWIDTH {
        given.view_mut().diagonal().assign(Mask::ALL, main.t())?;
        given.view_mut().row_range(1..).diagonal().assign(Mask::ALL, beside.t())?;
        return eigh(pairs, given.view_mut(), None);
    }
    given.view_mut().column(0).assign(Mask::ALL, main.t())?;
    given.view_mut().block(..n - 1, 1..).assign(Mask::ALL, beside.t())?;
    let (peaks, mut values) = (peaks(given.view(), false)?, main.workspace_of(f64::DTYPE, n, 1)?);
    normalize(given.view_mut(), peaks.view(), false)?;
    let tridiagonal = mapped([Of(given.view())], |[entry]| entry.widened())?;
    divide::eigh(values.view_mut(), 0..n, pairs.vectors.view_mut(), tridiagonal.view())?;
    fill_in(&mut pairs.report, values.view(), 0, (peaks.view(), dtype), None)?;
    if pairs.vectors.is_empty() {
        Ok(())
    } else {
        choose_signs(pairs.vectors, None, false, pairs.report.status.view())
    }
}

/// Writes all the `values`, but only the `wanted` ones to full accuracy. `a` is column-major, and has both of its triangles.
fn of_large(mut values: MatMut, wanted: Range<usize>, mut vectors: MatMut, mut a: MatMut) -> Result<()> {
    let sorted = sort_hermitian(a.view_mut())?;
    let is_steep = sorted.as_ref().map(|sorted| sorted.is_steep.view());
    let refinement = Refinement::if_needed(a.view(), is_steep, None)?.filter(|_| !wanted.is_empty());
    let mut own =
        a.column_major_workspace(a.rows(), refinement.as_ref().map_or(0, |_| wanted.len() - vectors.cols()))?;
    let mut found = if vectors.is_empty() { own.view_mut() } else { vectors.view_mut() };

    let separation = Separation::of_hermitian(a.view_mut(), is_steep)?;
    by_reduction(values.view_mut(), wanted.clone(), found.view_mut(), a, sorted.is_some())?;
    separation.undo(found.view_mut())?;
    if let Some(refinement) = refinement {
        refinement.apply(values.row_range(wanted), None, found)?;
    }
    sorted.map_or(Ok(()), |Sorted { permutations: [rows], .. }| rows.undo(vectors))
}

fn by_reduction(
    mut values: MatMut,
    wanted: Range<usize>,
    vectors: MatMut,
    mut a: MatMut,
    is_graded: bool,
) -> Result<()> {
    // Every transformation of the vectors is unitary, and the reduction has erred by roundoffs of the norm already. Only a graded matrix
    // has small entries that mean more than that.
    let mut vectors = vectors.normwise_if(!is_graded);
    let (n, backend, with_vectors) = (a.rows(), a.backend(), !vectors.is_empty());
    let is_one_stage = backend.prefers_one_stage(a.dtype(), n);
    let (reductions, bandwidth) = if is_one_stage { (1, 1) } else { (2, BANDWIDTH) };
    let mut t = a.column_major_workspace(bandwidth, n - bandwidth)?;
    let mut tridiagonal = a.workspace_of(f64::DTYPE, n, 2)?;
    let mut stages = Stages::new(backend, n, reductions, with_vectors);
    if is_one_stage {
        stages.run("to tridiagonal", || {
            backend.tridiagonalize(tridiagonal.view_mut(), a.view_mut(), t.view_mut())
        })?;
    } else {
        let bulges = Bulges::Hermitian { keeps_reflectors: with_vectors };
        stages.run("to band", || band::reduce(a.view_mut(), t.view_mut()))?;
        stages
            .run("to tridiagonal", || backend.chase_bulges(tridiagonal.view_mut(), a.view_mut(), bulges))?;
    }
    stages.run("divide and conquer", || {
        let (first, tridiagonal) = (wanted.start, tridiagonal.view());
        // The iteration is accurate only relative to the norm, which is not enough for the vectors of a graded matrix.
        if !is_graded
            && backend.iterate_tridiagonal(values.view_mut(), vectors.view_mut(), first, tridiagonal)?
        {
            return divide::refine(values, wanted, tridiagonal, a.dtype().epsilon());
        }
        divide::eigh(values, wanted, vectors.view_mut(), tridiagonal)
    })?;
    if !with_vectors {
        return Ok(());
    }
    if !is_one_stage {
        stages.run("back to band", || diamonds::apply(vectors.view_mut(), a.view()))?;
    }
    stages.run("back to full", || {
        BandFactors { reduced: a.view(), t: t.view() }.apply_q(vectors.view_mut(), Op::NoTrans)
    })
}
