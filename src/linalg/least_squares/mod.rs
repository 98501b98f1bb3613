//! The minimum-norm least-squares solution, for any shape, rank and scaling of the columns.
//!
//! Rank is judged with the columns scaled alike, so that a variable's unit does not decide whether it counts.
//! A deficient problem is reduced to as many equations as its rank, all of which can be met. Only then do
//! the units come back, to choose the shortest of the solutions.

mod batch;
mod independent;
mod rank;
mod scaling;
mod shortest;
mod stream;

pub(crate) use batch::solve_batch;
pub(crate) use independent::solve_if_independent;
use rank::{Reduced, reduce};
pub(crate) use scaling::Exponents;
use scaling::lengths;
pub(crate) use stream::Stream;

use super::blas::{geadd, gemm, product, scale};
use super::entrywise::update;
use super::qr::OwnedQr;
use crate::backend::{Mask, MatMut, MatRef, ONE, Workspace, ZERO};
use crate::{Op, Result};

/// The largest 2-norm condition number at which LQ's solution of a wide system is trusted. Refinement corrects the
/// residual but not `‖x‖`, whose error grows with the condition. In the 1-norm it may be larger by a factor of the order.
const MODEST_CONDITION: f64 = 64.0;

/// The thresholds for the decisions on rank and scaling, relative to the scaled matrix.
#[derive(Clone, Copy)]
struct Tolerances {
    /// The norm that rounding errors leave in a dependent column.
    noise: f64,
    /// Directions no larger than this count as null.
    cutoff: f64,
    /// A triangle whose estimated reciprocal condition is above this has full rank.
    full_rank: f64,
    /// The factor by which the terms of `A x` may exceed their least possible size, for the sake of a shorter `x`. They
    /// cancel, so the rounding error of the residual grows with them.
    growth: f64,
}

impl Tolerances {
    /// The tolerances for `a`. `inherited` is the error that its entries already have, in units of ε.
    fn new(a: MatRef, inherited: f64, cutoff: Option<f64>) -> Self {
        let (epsilon, order) = (a.dtype().epsilon(), a.rows().min(a.cols()) as f64);
        let noise = (8.0 + inherited + order.sqrt()) * epsilon;
        let cutoff = cutoff.unwrap_or(noise);
        // The margin covers the gap between the 1-norm and the 2-norm, that between an estimate and the truth,
        // and the rounding of QR's sums down the columns.
        let full_rank = 10.0 * order * cutoff.max(32.0 * epsilon);
        Self { noise, cutoff, full_rank, growth: epsilon.cbrt().recip() }
    }
}

/// Writes the solution to `x`, and returns the rank.
pub(crate) fn solve(x: MatMut, a: MatRef, b: MatRef, cutoff: Option<f64>) -> Result<usize> {
    solve_within(x, a, b, Tolerances::new(a, 0.0, cutoff), None)
}

/// Like `solve`, with given tolerances. If `a` is not wide, `divided` may hold the units that the columns of `a` and
/// `b` have already been divided by. `x` then solves the undivided problem.
fn solve_within(
    mut x: MatMut,
    a: MatRef,
    b: MatRef,
    tolerances: Tolerances,
    divided: Option<&[Exponents; 2]>,
) -> Result<usize> {
    let (m, n) = a.shape();
    if a.is_empty() {
        return scale(x, Mask::ALL, ZERO).map(|()| 0);
    }
    let rows = if m < n { solve_by_rows(x.view_mut(), a, b, tolerances)? } else { Rows::Dependent };
    if rows == Rows::Solved {
        return Ok(m);
    }
    let (scaled, units) = Exponents::normalized(a)?;
    if !units.are_finite() {
        return x.fill_with_nan().map(|()| 0);
    }
    let mut b = b.to_column_major()?;
    let b_units = Exponents::normalize_sides(b.view_mut())?;
    let reduced = reduce(scaled, || units.scaled_copy(a), b.view(), tolerances)?;
    let (units, b_units) = match divided {
        Some([of_a, of_b]) => (units.after(of_a), b_units.after(of_b)),
        None => (units, b_units),
    };
    let (rank, mut y, b_units) = match reduced {
        Reduced::Solution(y) => (n, y, b_units),
        Reduced::Equations { t, .. } if rows == Rows::Independent && t.rows() < m => return Ok(m),
        Reduced::Equations { t, mut c } => {
            // The columns' units are applied again here and use most of the exponent range, so `c` is normalized first.
            let b_units = Exponents::normalize(c.view_mut())?.after(&b_units);
            (t.rows(), shortest::solve(t.view(), c.view(), &units, tolerances)?, b_units)
        }
    };
    scaling::multiply(y.view_mut(), Some(&units.reciprocal()), Some(&b_units))?;
    x.assign(Mask::ALL, y.view()).map(|()| rank)
}

/// The outcome of solving a wide system by LQ, with its rows scaled alike.
#[derive(PartialEq, Eq)]
enum Rows {
    /// The rows may be dependent, and nothing has been solved.
    Dependent,
    /// There is a solution, but badly scaled columns may have cost it digits.
    Independent,
    Solved,
}

/// Solves a wide system by LQ, and refines the solution. If its rows are independent, it has an exact
/// solution, which their units do not change.
fn solve_by_rows(mut x: MatMut, a: MatRef, b: MatRef, tolerances: Tolerances) -> Result<Rows> {
    const STEPS: usize = 3;
    let (adjoint, row_units) = Exponents::normalized(a.adjoint())?;
    let lq = OwnedQr::new(adjoint)?;
    let rcond = lq.reciprocal_condition()?;
    if rcond.is_nan() || rcond <= tolerances.full_rank {
        return Ok(Rows::Dependent);
    }
    let (mut r, sizes) = (b.to_column_major()?, lengths(b)?);
    scale(x.view_mut(), Mask::ALL, ZERO)?;
    for _ in 0..STEPS {
        scaling::multiply(r.view_mut(), Some(&row_units.reciprocal()), None)?;
        let r_units = Exponents::normalize_sides(r.view_mut())?;
        let mut step = lq.solve(Op::ConjTrans, r.view())?;
        scaling::multiply(step.view_mut(), None, Some(&r_units))?;
        geadd(x.view_mut(), ONE, step.view(), ONE)?;
        r = residuals(a, x.view(), b)?;
        let left = lengths(r.view())?;
        drop_overflow(r.view_mut())?;
        let is_met = |(left, size): (f64, &f64)| left <= tolerances.noise * size || size.is_nan();
        if left.into_iter().zip(&sizes).all(is_met) {
            return Ok(if rcond * MODEST_CONDITION * a.rows() as f64 > 1.0 {
                Rows::Solved
            } else {
                Rows::Independent
            });
        }
    }
    Ok(Rows::Independent)
}

/// `b − a x`.
fn residuals(a: MatRef, x: MatRef, b: MatRef) -> Result<Workspace> {
    let mut r = b.to_column_major()?;
    gemm(r.view_mut(), -ONE, a, x, ONE).map(|()| r)
}

/// Zeroes the residuals that are not finite, so those equations go unrefined. Terms of `a x` can overflow before they cancel.
fn drop_overflow(residuals: MatMut) -> Result<()> {
    update(residuals, [], |residual, []| residual.is_finite().select(residual, residual.constant(0.0)))
}

/// `‖b − a x‖₂`, for each column.
pub(crate) fn residual_norms(a: MatRef, x: MatRef, b: MatRef) -> Result<Vec<f64>> {
    let norms = lengths(residuals(a, x, b)?.view())?;
    if norms.iter().all(|norm| norm.is_finite()) {
        return Ok(norms);
    }
    // Near the top of the range, terms that would have cancelled can overflow.
    let (shrink, mut x, mut b) = (a.dtype().epsilon(), x.to_column_major()?, b.to_column_major()?);
    scale(x.view_mut(), Mask::ALL, ONE * shrink)?;
    scale(b.view_mut(), Mask::ALL, ONE * shrink)?;
    let pairs = norms.into_iter().zip(lengths(residuals(a, x.view(), b.view())?.view())?);
    Ok(Vec::from_iter(pairs.map(|(norm, shrunk)| if norm.is_finite() { norm } else { shrunk / shrink })))
}
