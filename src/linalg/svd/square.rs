//! The SVD of a square, by way of a bidiagonal matrix. Unless it fits a CPU's cache, it is first reduced to a lower band.

use super::{Found, Triplets};
use crate::backend::{BANDWIDTH, Bisection, Bulges, Mask, MatMut, MatRef, Workspace, ZERO};
use crate::formula::Value;
use crate::linalg::blas::scale;
use crate::linalg::eigen::band::{BandFactors, factor_panel};
use crate::linalg::eigen::{diamonds, divide};
use crate::linalg::entrywise::Arg::{Of, Scalar};
use crate::linalg::entrywise::{if_any, map, update};
use crate::linalg::grading::{Sorted, sort_general};
use crate::linalg::progress::Stages;
use crate::linalg::qr::reflector::Householder;
use crate::linalg::qr::{OwnedQr, apply_q_in_groups};
use crate::linalg::rayleigh::{EQUAL_ENTRIES, Refinement, has_equal_entries};
use crate::linalg::separation::Separation;
use crate::linalg::solve::Unitary;
use crate::linalg::{pieces, tiling};
use crate::tuning::algo::LEAST_HALVED_BIDIAGONAL;
use crate::types::element::HasDType;
use crate::{Op, Result};

/// `a` is normalized and column-major. A small one has all of its triplets asked for.
///
/// A single-precision member with many equal entries is solved in double precision. Its rounding errors add up, and a quotient
/// cannot remove them, since within a cluster of small values they also turn `u` away from `v`.
pub(super) fn svd(mut wanted: Triplets, a: MatMut) -> Result<()> {
    let (n, wide) = (a.rows(), a.dtype().widened());
    let flags = (a.dtype() != wide && n > EQUAL_ENTRIES).then(|| has_equal_entries(a.view())).transpose()?;
    let Some(flags) = if_any(flags.as_ref().map(Workspace::view))? else {
        return in_own_precision(wanted, a);
    };
    let mut copy = a.workspace_of(wide, n, n)?;
    map(copy.view_mut(), [Of(a.view())], |[entry]| entry)?;
    let mut found = Found::beside(copy.view(), wanted.values.rows(), wanted.u.cols())?;
    in_own_precision(found.triplets(), copy.view_mut())?;
    if a.batch_size() > 1 {
        let Triplets { values, u, v } = &mut wanted;
        in_own_precision(Triplets { values: values.view_mut(), u: u.view_mut(), v: v.view_mut() }, a)?;
    }
    [(wanted.values, found.values), (wanted.u, found.u), (wanted.v, found.v)].into_iter().try_for_each(
        |(own, wide)| {
            update(own, [Of(wide.view()), Of(flags)], |own, [wide, flag]| {
                Value::from(flag.re.gt(0.0)).select(wide.cast(own.dtype), own)
            })
        },
    )
}

fn in_own_precision(Triplets { mut values, mut u, mut v }: Triplets, mut a: MatMut) -> Result<()> {
    let (n, backend, with_vectors) = (a.rows(), a.backend(), !u.is_empty());
    if n <= BANDWIDTH {
        backend.small_svd(values, a.view_mut(), with_vectors.then_some(v))?;
        return u.assign(Mask::ALL, a.view().col_range(..u.cols()));
    }
    let sorted = sort_general(a.view_mut())?;
    let is_steep = sorted.as_ref().map(|sorted| sorted.is_steep.view());
    // Making the singular vectors orthogonal spreads roundoffs from one diagonal block to another, which spoils their quotients.
    let is_divided = sorted.as_ref().map(Sorted::is_divided).transpose()?;
    let refinement = Refinement::if_needed(a.view(), is_steep, is_divided.as_ref().map(Workspace::view))?;
    let missing = refinement.as_ref().map_or(0, |_| values.rows() - u.cols());
    let mut own = [a.column_major_workspace(n, missing)?, a.column_major_workspace(n, missing)?];
    let [mut left, mut right] =
        if with_vectors { [u.view_mut(), v.view_mut()] } else { own.each_mut().map(Workspace::view_mut) };

    let [of_left, of_right] = Separation::of_general(a.view_mut(), is_steep)?;
    by_reduction(
        Triplets { values: values.view_mut(), u: left.view_mut(), v: right.view_mut() },
        a,
        sorted.is_some(),
    )?;
    of_left.undo(left.view_mut())?;
    of_right.undo(right.view_mut())?;
    if let Some(refinement) = refinement {
        refinement.apply(values, Some(left), right)?;
    }
    sorted
        .map_or(Ok(()), |Sorted { permutations: [rows, cols], .. }| rows.undo(u).and_then(|()| cols.undo(v)))
}

fn by_reduction(Triplets { mut values, u, v }: Triplets, mut a: MatMut, is_graded: bool) -> Result<()> {
    // As for eigenvectors, only those of a graded matrix have small entries that mean more than roundoffs of the norm.
    let [mut u, mut v] = [u, v].map(|side| side.normwise_if(!is_graded));
    let (n, backend, with_vectors) = (a.rows(), a.backend(), !u.is_empty());
    let one_stage = backend.bidiagonal_svd().filter(|_| backend.prefers_one_stage(a.dtype(), n));
    let (reductions, bandwidth) = if one_stage.is_some() { (1, 1) } else { (2, BANDWIDTH) };
    let mut stages = Stages::new(backend, n, reductions, with_vectors);
    let [mut left_t, mut right_t] =
        [a.column_major_workspace(bandwidth, n - bandwidth)?, a.column_major_workspace(bandwidth, n)?];
    let mut chased =
        (with_vectors && one_stage.is_none()).then(|| a.column_major_workspace(n, n)).transpose()?;
    // The diagonal and the subdiagonal take turns in the second half of this.
    let mut interleaved = a.workspace_of(f64::DTYPE, 2, 2 * n)?;
    scale(interleaved.view_mut(), Mask::ALL, ZERO)?;

    if one_stage.is_none() {
        stages.run("to band", || to_band(a.view_mut(), left_t.view_mut(), right_t.view_mut()))?;
    }
    stages.run("to bidiagonal", || {
        let (diagonals, reflectors) =
            (interleaved.view_mut().col_range(n..).t(), chased.as_mut().map(Workspace::view_mut));
        match one_stage {
            Some(kernels) => {
                kernels.bidiagonalize(diagonals, a.view_mut(), [left_t.view_mut(), right_t.view_mut()])
            }
            None => backend.chase_bulges(diagonals, a.view_mut(), Bulges::Lower { reflectors }),
        }
    })?;
    let triplets = Triplets { values: values.view_mut(), u: u.view_mut(), v: v.view_mut() };
    // A backend's own methods find all the vectors, where the tridiagonal form finds only the wanted ones.
    match backend.bidiagonal_svd().filter(|_| 4 * triplets.values.rows() > n) {
        Some(kernels) if !is_graded && n >= LEAST_HALVED_BIDIAGONAL => {
            stages.run("divide and conquer", || {
                refined(triplets, interleaved, &|values, sides, diagonals| {
                    kernels.by_halves(values, sides, diagonals)
                })
            })?
        }
        Some(kernels) if one_stage.is_some() => stages.run("QR iteration", || {
            refined(triplets, interleaved, &|values, sides, diagonals| {
                kernels.by_iteration(values, sides, diagonals)
            })
        })?,
        _ => stages.run("divide and conquer", || {
            as_tridiagonal(triplets, interleaved.reshaped(a.batch_size(), (2 * n, 2)).view())
        })?,
    }
    if !with_vectors {
        return Ok(());
    }
    if let Some(reflectors) = chased {
        stages.run("back to band", || {
            diamonds::apply(u.view_mut(), reflectors.view())?;
            diamonds::apply(v.view_mut(), reflectors.view().t())
        })?;
    }
    stages.run("back to full", || {
        BandFactors { reduced: a.view(), t: left_t.view() }.apply_q(u.view_mut(), Op::NoTrans)?;
        let (width, rows) = (tiling(&a).width, Householder::forward(a.view().adjoint()));
        apply_q_in_groups(width, None, v.view_mut(), Op::NoTrans, rows, right_t.view())
    })
}

/// `a ← Qᴴ a P`, by an LQ of the next rows and a QR of the next columns in turn. The reflectors of `P` stay above the
/// diagonal, and those of `Q` under the band.
fn to_band(mut a: MatMut, mut left_t: MatMut, mut right_t: MatMut) -> Result<()> {
    fn clear(lines: MatMut, mut t: MatMut) -> Result<()> {
        let (width, count) = (lines.cols().min(BANDWIDTH), t.cols());
        let (mut panel, rest) = lines.split_cols(width);
        factor_panel(panel.view_mut(), t.view_mut().row_range(..width))?;
        Householder::forward(panel.view().col_range(..count)).reflect(
            rest,
            Op::ConjTrans,
            t.view().row_range(..count),
        )
    }
    let n = a.rows();
    scale(left_t.view_mut(), Mask::ALL, ZERO)?;
    scale(right_t.view_mut(), Mask::ALL, ZERO)?;
    for k in pieces(0..n, BANDWIDTH) {
        clear(a.view_mut().block(k.start.., k.start..).adjoint(), right_t.view_mut().col_range(k.clone()))?;
        if k.end < n {
            clear(
                a.view_mut().block(k.end.., k.start..),
                left_t.view_mut().col_range(k.start..k.end.min(n - BANDWIDTH)),
            )?;
        }
    }
    Ok(())
}

/// One of the methods of [`BidiagonalSvd`](crate::backend::BidiagonalSvd).
type Method<'a> = &'a dyn Fn(MatMut, [MatMut; 2], MatRef) -> Result<()>;

/// The SVD of the bidiagonal matrix in the second half of `interleaved`, with its small values refined as in [`as_tridiagonal`].
fn refined(Triplets { mut values, u, v }: Triplets, interleaved: Workspace, solve: Method) -> Result<()> {
    let (n, precision) = (interleaved.cols() / 2, u.dtype().epsilon());
    solve(values.view_mut(), [u, v], interleaved.view().col_range(n..).t())?;
    let golub_kahan = interleaved.reshaped(values.batch_size(), (2 * n, 2));
    let bounds = divide::bisection_bounds([values.view().row_range(..1); 2], precision)?;
    let bisection = Bisection {
        values: values.view_mut(),
        first: 0,
        tridiagonal: golub_kahan.view(),
        bounds: bounds.view(),
    };
    golub_kahan.backend().bisect_eigenvalues(bisection)?;
    update(values, [], |value, []| (-value.re).max(0.0).into())
}

/// The tridiagonal matrix of Golub and Kahan has zeros on its diagonal, and those of the bidiagonal one in turn beside
/// it. Its eigenvalues are `±σ`, and the vector of `−σ` has the entries of `u` and `−v` in turn.
///
/// Where `σᵢ + σⱼ` is small, those two halves are orthogonal only to `ε / (σᵢ + σⱼ)`. QR mends the later vector of each such
/// pair, whose value is the smaller. So the product changes only by `ε`, and null vectors are completed on the way.
fn as_tridiagonal(Triplets { values, u, v }: Triplets, golub_kahan: MatRef) -> Result<()> {
    let (n, count, real) = (golub_kahan.rows() / 2, values.rows(), u.dtype().part());
    let (mut all, mut vectors) = (
        values.column_major_workspace(2 * n, 1)?,
        values.workspace_of(real, 2 * n, u.cols())?.normwise_if(u.is_normwise()),
    );
    divide::eigh(all.view_mut(), 0..count, vectors.view_mut(), golub_kahan)?;
    map(values, [Of(all.view().row_range(..count))], |[value]| (-value.re).max(0.0).into())?;
    for (first, sign, mut side) in
        [(0, 1.0, u), (1, -1.0, v)].into_iter().filter(|(.., side)| !side.is_empty())
    {
        let mut half = vectors.workspace(n, count)?;
        map(
            half.view_mut(),
            [Of(vectors.view().t().every_nth_col(first, 2).t()), Scalar(sign)],
            |[entry, sign]| entry.scaled(sign.re),
        )?;
        let qr = OwnedQr::new(half)?;
        if side.dtype() == real {
            qr.orthonormal_basis(side)?;
            continue;
        }
        let mut basis = vectors.workspace(n, count)?;
        qr.orthonormal_basis(basis.view_mut())?;
        map(side.view_mut(), [Of(basis.view())], |[entry]| entry)?;
    }
    Ok(())
}
