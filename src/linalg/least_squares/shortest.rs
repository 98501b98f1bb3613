//! The shortest solution of independent equations, in variables of any units.
//!
//! The equations are `T y = c`, where `y = D x` and `D` holds the units. It is `x` that must be short.
//!
//! If the units are alike, LQ of `T D` solves this. If not, its errors would be relative to the largest
//! column, and would swamp the others. So some columns `B` are taken as a basis, the rest `N` are written in
//! it, and `W = B⁻¹ N` serves only to choose the free variables. The basic ones then come from `B` itself, so
//! the equations are met however well or badly the free ones were chosen.

use super::Tolerances;
use super::scaling::{Exponents, lengths, scale_lines};
use crate::backend::{Mask, MatRef, ONE, Workspace, ZERO};
use crate::linalg::blas::{gemm, scale, set_identity, trsm};
use crate::linalg::cholesky::inverse::trtri;
use crate::linalg::entrywise::gather_rows;
use crate::linalg::pivoted::qr::{self, Preference};
use crate::linalg::pivoted::unpermute;
use crate::linalg::qr::{OwnedQr, t_shape};
use crate::linalg::tiling;
use crate::{Op, Result, UnitDiag};

/// Units within this factor of each other cost LQ too few digits to matter.
const ALIKE: f64 = 8.0;

/// The growth of the terms of `A x` that is always accepted. They grow this much when a few large columns are nearly
/// dependent by mere chance, which is no reason to give up the shortest solution, even in f32.
const CHANCE_GROWTH: f64 = 2048.0;

/// The solution `y` of `t y = c` for which `x = D⁻¹ y` is shortest.
pub(super) fn solve(t: MatRef, c: MatRef, units: &Exponents, tolerances: Tolerances) -> Result<Workspace> {
    if t.is_empty() {
        let mut y = c.column_major_workspace(t.cols(), c.cols())?;
        return scale(y.view_mut(), Mask::ALL, ZERO).map(|()| y);
    }
    let units = centred(units, t.dtype().least_normal().powf(0.45));
    let smallest = units.iter().copied().filter(|&unit| unit > 0.0).fold(f64::INFINITY, f64::min);
    let capped = |spread: f64| Vec::from_iter(units.iter().map(|unit| unit.min(spread * smallest)));
    if capped(ALIKE) == units {
        return by_lq(t, c, &units);
    }

    // A short x can fit badly. It may replace a small column by the difference of two huge ones, and then rounding x
    // alone spoils the fit. The solution that minimizes ‖y‖ shows how large the terms need to be.
    let mut y = by_lq(t, c, &capped(1.0))?;
    let least_terms = lengths(y.view())?;
    let mut unsolved = Vec::from_iter((0..c.cols()).filter(|&side| least_terms[side].is_finite()));
    for spread in [f64::INFINITY, tolerances.growth] {
        if unsolved.is_empty() {
            break;
        }
        let shortest = by_basis(t, c, &capped(spread), tolerances)?;
        let terms = lengths(shortest.view())?;
        let solved;
        (solved, unsolved) = unsolved
            .into_iter()
            .partition(|&j| terms[j] <= tolerances.growth.max(CHANCE_GROWTH) * least_terms[j]);
        for run in solved.chunk_by(|&j, &next| next == j + 1).map(|run: &[usize]| run[0]..run[0] + run.len())
        {
            y.view_mut().col_range(run.clone()).assign(Mask::ALL, shortest.view().col_range(run))?;
        }
    }
    Ok(y)
}

/// The units as numbers around one, none below `least` or above its reciprocal, so that their ratios are finite.
fn centred(units: &Exponents, least: f64) -> Vec<f64> {
    let nonzero = || units.0.iter().copied().filter(|exponent| exponent.is_finite());
    let middle = nonzero().fold(f64::MAX, f64::min).midpoint(nonzero().fold(f64::MIN, f64::max)).round();
    let most = -least.log2().round();
    let unit = |&exponent: &f64| {
        if exponent.is_finite() { (exponent - middle).clamp(-most, most).exp2() } else { 0.0 }
    };
    Vec::from_iter(units.0.iter().map(unit))
}

fn by_lq(t: MatRef, c: MatRef, units: &[f64]) -> Result<Workspace> {
    let largest = units.iter().copied().fold(0.0, f64::max);
    let relative = || Some(Vec::from_iter(units.iter().map(|unit| unit / largest)));
    let mut adjoint = t.adjoint().to_column_major()?;
    scale_lines(adjoint.view_mut(), relative(), None, 0.0)?;
    let mut y = OwnedQr::new(adjoint)?.solve(Op::ConjTrans, c)?;
    scale_lines(y.view_mut(), relative(), None, 0.0).map(|()| y)
}

fn by_basis(t: MatRef, c: MatRef, units: &[f64], tolerances: Tolerances) -> Result<Workspace> {
    let ((rank, n), order) = (t.shape(), choose_basis(t, units, tolerances)?);
    let mut columns = t.column_major_workspace(rank, n)?;
    gather_rows(columns.view_mut().t(), t.t(), order.view())?;
    let units = Vec::from_iter(order.to_vec::<usize>()?.into_iter().map(|j| units[j]));
    let ((basic_units, free_units), (basic, free)) = (units.split_at(rank), columns.view().split_cols(rank));
    let basis = OwnedQr::new(basic.to_column_major()?)?;

    // In the variables x, the equations are [I W] x = B⁻¹ c.
    let mut adjoint = t.column_major_workspace(n, rank)?;
    set_identity(adjoint.view_mut().row_range(..rank))?;
    let w = coefficients(&basis, free, basic_units, free_units, tolerances.noise)?;
    adjoint.view_mut().row_range(rank..).assign(Mask::ALL, w.view().adjoint())?;
    drop(w);
    let mut basic_solution = basis.solve(Op::NoTrans, c)?;
    scale_lines(
        basic_solution.view_mut(),
        Some(basic_units.iter().map(|unit| unit.recip()).collect()),
        None,
        0.0,
    )?;
    let mut y = OwnedQr::new(adjoint)?.solve(Op::ConjTrans, basic_solution.view())?;

    let (mut y_basic, mut y_free) = y.view_mut().split_rows(rank);
    scale_lines(y_free.view_mut(), Some(free_units.to_vec()), None, 0.0)?;
    y_basic.assign(Mask::ALL, c)?;
    gemm(y_basic.view_mut(), -ONE, free, y_free.view(), ONE)?;
    basis.rotate(y_basic.view_mut())?;
    trsm(y_basic, ONE, basis.factors().r())?;
    let mut solution = y.workspace(n, y.cols())?;
    unpermute(solution.view_mut(), y.view(), order.view()).map(|()| solution)
}

/// An order of the columns of `t` that begins with a basis. Column `j` stands for one that is `units[j]` times as large, and the largest come first.
///
/// However large its unit, a column of which only rounding remains must not be in it, and one of which little remains would make it ill-conditioned.
fn choose_basis(t: MatRef, units: &[f64], tolerances: Tolerances) -> Result<Workspace> {
    let ((rank, n), units) = (t.shape(), t.f64_column(units)?);
    let ([ib, count], mut order) = (t_shape([rank, n], tiling(&t)), t.index_workspace(n)?);
    let [mut factors, mut blocks] =
        [t.column_major_workspace(rank, n)?, t.column_major_workspace(ib, count)?];
    let preference = Preference {
        units: units.view(),
        share: tolerances.growth.recip(),
        rounding: 4.0 * (n as f64).sqrt() * tolerances.noise,
    };
    qr::factor(factors.view_mut(), blocks.view_mut(), order.view_mut(), t, Some(preference)).map(|()| order)
}

/// `W`, in the variables `x`, with zeros for the entries that rounding could have made.
///
/// A small basic column has a huge variable. If rounding errors suggested that a large free column could replace part
/// of it, the shortest solution would move far in that direction.
fn coefficients(
    basis: &OwnedQr,
    free: MatRef,
    basic_units: &[f64],
    free_units: &[f64],
    noise: f64,
) -> Result<Workspace> {
    let (mut w, mut inverse) = (basis.solve(Op::NoTrans, free)?, basis.r(basic_units.len())?);
    trtri(inverse.view_mut().t(), UnitDiag::No)?;
    // The error of an entry is about `noise` times the length of its row of B⁻¹ and that of its null vector.
    let rows = Vec::from_iter(lengths(inverse.view().t())?.into_iter().map(|length| noise * length));
    let cols = Vec::from_iter(lengths(w.view())?.into_iter().map(|length| length.hypot(1.0)));
    let reciprocals = |errors: &[f64]| Some(errors.iter().map(|error| error.recip()).collect());
    scale_lines(w.view_mut(), reciprocals(&rows), reciprocals(&cols), 1.0)?;
    let rows = rows.iter().zip(basic_units).map(|(error, unit)| error / unit).collect();
    let cols = cols.iter().zip(free_units).map(|(error, unit)| error * unit).collect();
    scale_lines(w.view_mut(), Some(rows), Some(cols), 0.0).map(|()| w)
}
