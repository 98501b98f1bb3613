//! The matrix exponential, by scaling and squaring: `exp A = p(A / 2ˢ)^(2ˢ)`, where each member has its own `s`.
//!
//! Each squaring doubles the errors so far, which is harmless if there are few squarings. If there are many, whatever
//! is known exactly of the result is restored before each. `structure.rs` finds what is known, and `balance.rs` first
//! keeps a badly scaled matrix from overflowing or underflowing.

mod balance;
mod squaring;
mod structure;
mod taylor;

use balance::Balance;
use squaring::Power;
use structure::{Conservation, Decays};

use super::entrywise::Arg::{Col, Of, Row};
use super::entrywise::{map, total, update};
use super::polynomial::Powers;
use super::spectrum::is_lone_and_not_finite;
use crate::Result;
use crate::backend::fused::Var;
use crate::backend::{MatMut, MatRef};
use crate::formula::{Reduction, Value};
use crate::tuning::algo::LEAST_SPARING_ORDER;

/// The most squarings that are done without safeguards. So few lose few digits, even in f32.
const FEW_SQUARINGS: f64 = 8.0;
/// The largest diagonal entry that needs no safeguards: its exponential is accurate to a few roundoffs without them.
const SLOW_RATE: f64 = 2.0;

/// `result ← exp(a)`. A member that is not finite gets NaN. If it is the only member, nothing is written, and this returns false.
///
/// `−∞` on the diagonal is a state that decays at once, and counts as finite.
pub(crate) fn expm(result: MatMut, a: MatRef) -> Result<bool> {
    let largest = |counts: MatRef| total::<f64, 1>(Reduction::Max, [Of(counts)], |[count]| count);
    let mut counts = taylor::halvings(a)?;
    let mut most = largest(counts.view())?;
    let needs_double = most.is_nan() || most > FEW_SQUARINGS;
    if needs_double
        || total(Reduction::Any, [Of(a.diagonal())], |[rate]| rate.max_part().gt(SLOW_RATE).into())?
    {
        return with_care(result, a, needs_double);
    }
    let mut x = a.column_major_workspace(a.rows(), a.cols())?;
    map(x.view_mut(), [Of(a), Of(counts.view())], |[entry, count]| taylor::halved(entry, count))?;
    let mut powers = Powers::of(x)?;
    if most > 0.0 && a.rows() >= LEAST_SPARING_ORDER {
        taylor::spare_halvings(&mut powers, counts.view_mut())?;
        most = largest(counts.view())?;
    }
    let mut power = Power::of_polynomial(powers)?;
    (0..most as usize).try_for_each(|done| power.square(counts.view(), done, false))?;
    power.write(result).map(|()| true)
}

fn with_care(mut result: MatMut, a: MatRef, needs_double: bool) -> Result<bool> {
    let (n, rates) = (a.rows(), a.diagonal());
    let mut b = a.workspace_of(if needs_double { a.dtype().widened() } else { a.dtype() }, n, n)?;
    map(b.view_mut(), [Of(a), Of(rates), Of(rates.t()), Row, Col], |[entry, of_row, of_col, i, j]| {
        let is_gone = is_instant(of_row) | is_instant(of_col);
        // Multiplying by zero clears a finite entry, but leaves NaN for one that is not finite.
        let cleared =
            Value::from(i.re.eq(j.re)).select(entry.constant(0.0), entry.map_parts(|part| part * 0.0));
        Value::from(is_gone).select(cleared, entry)
    })?;
    let balance = Balance::of(b.view_mut())?;
    let counts = taylor::halvings(b.view())?;
    if is_lone_and_not_finite(counts.view())? {
        return Ok(false);
    }
    let most: f64 = total(Reduction::Max, [Of(counts.view())], |[count]| {
        count.is_finite().select(count, count.constant(0.0))
    })?;
    let decays = Decays::of(b.view(), rates)?;
    update(b.view_mut(), [Of(counts.view())], |entry, [count]| taylor::halved(entry, count))?;
    let conservation = Conservation::of(b.view(), a.dtype())?;

    let exponentiate = |guards_overflow: bool| -> Result<Power> {
        let mut power = Power::of_polynomial(Powers::of(conservation.bordered(b.view())?)?)?;
        for done in 0..most as usize {
            conservation.restore(&mut power)?;
            decays.restore(&mut power, counts.view(), done)?;
            power.square(counts.view(), done, guards_overflow)?;
        }
        conservation.restore(&mut power).map(|()| power)
    };
    let mut power = exponentiate(false)?;
    if power.has_overflowed()? {
        drop(power);
        power = exponentiate(true)?;
    }
    power.write(b.view_mut())?;

    let args = [
        Of(b.view()),
        Of(b.view().t()),
        Of(conservation.is_transposed()),
        Of(balance.exponents()),
        Of(balance.exponents().t()),
        Of(counts.view()),
    ];
    map(result.view_mut(), args, |[entry, mirror, is_transposed, of_row, of_col, count]| {
        let entry = Value::from(is_transposed.re.gt(0.0)).select(mirror, entry).widened();
        count.is_finite().select(entry.times_power_of_two(of_row.re - of_col.re), entry.constant(f64::NAN))
    })?;
    decays.finish(result.diagonal(), counts.view()).map(|()| true)
}

fn is_instant(rate: Value) -> Var {
    rate.re.eq(f64::NEG_INFINITY) & rate.imaginary_part().is_finite().re
}
