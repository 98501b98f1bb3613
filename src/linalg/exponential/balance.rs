//! A diagonal similarity by powers of two, for a matrix in mixed units.
//!
//! Scaling and squaring makes the same rounding errors under any such similarity. But one huge entry would set the
//! scale, and the tiny entry opposite it would underflow.

use crate::Result;
use crate::backend::fused::Var;
use crate::backend::{Mask, MatMut, MatRef, Workspace, ZERO};
use crate::formula::{Reduction, Value};
use crate::linalg::blas::scale;
use crate::linalg::entrywise::Arg::Of;
use crate::linalg::entrywise::{any, one_if, reduced_to, update};
use crate::types::element::HasDType;

/// Balancing reduces entries to this binary exponent and no further. The polynomial is accurate only relative to the
/// norm, so the small entries that undoing the balance will magnify need some squarings to become accurate.
const HARMLESS_EXPONENT: f64 = 24.0;
/// The most rounds of balancing. Each about halves the excess exponent, which is at most about 1000.
const MOST_ROUNDS: usize = 24;

/// `B = D⁻¹ A D`.
pub(super) struct Balance {
    /// The exponents of `D`, as an f64 column.
    exponents: Workspace,
}

impl Balance {
    /// Overwrites `a` with `B`. Entries that the diagonal dominates count as small, so the sums of a generator stay as they are.
    pub fn of(a: MatMut) -> Result<Self> {
        fn exponent_in_b<'b>([entry, of_row, of_col, floor]: [Value<'b>; 4]) -> Value<'b> {
            let size: Var = entry.max_part();
            let counts = size.gt(0.0) & size.lt(f64::INFINITY);
            counts.select((size.exponent() + of_col.re - of_row.re).max(floor.re), floor.re).into()
        }
        let (n, mut exponents) = (a.rows(), a.workspace_of(f64::DTYPE, a.rows(), 1)?);
        scale(exponents.view_mut(), Mask::ALL, ZERO)?;
        let floor = reduced_to((1, 1), Reduction::Max, [Of(a.view().diagonal())], |[rate]| {
            (rate.max_part().exponent() + 1.0).max(HARMLESS_EXPONENT).into()
        })?;
        for round in 0..MOST_ROUNDS {
            let args = [a.view(), exponents.view(), exponents.view().t(), floor.view()].map(Of);
            let of_rows = reduced_to((n, 1), Reduction::Max, args, exponent_in_b)?;
            let is_large = reduced_to(
                (1, 1),
                Reduction::Max,
                [Of(of_rows.view()), Of(floor.view())],
                |[row, floor]| one_if(row.re.gt(floor.re + 2.0)),
            )?;
            match any(is_large.view())? {
                true => {}
                false if round == 0 => return Ok(Self { exponents }),
                false => break,
            }
            // All rows move at once. With half of the difference each, the largest exponent cannot grow.
            let of_cols = reduced_to((1, n), Reduction::Max, args, exponent_in_b)?;
            update(
                exponents.view_mut(),
                [of_rows.view(), of_cols.view().t(), is_large.view()].map(Of),
                |own, [row, col, is_large]| (own.re + ((row.re - col.re) * 0.5).floor() * is_large.re).into(),
            )?;
        }
        update(a, [Of(exponents.view()), Of(exponents.view().t())], |entry, [of_row, of_col]| {
            entry.widened().times_power_of_two(of_col.re - of_row.re)
        })?;
        Ok(Self { exponents })
    }

    pub fn exponents(&self) -> MatRef<'_> {
        self.exponents.view()
    }
}
