//! Determinants, as products of pivots.

use super::entrywise::Arg::{Of, Row};
use super::entrywise::{reduce_into, update};
use crate::Result;
use crate::backend::fused::Term;
use crate::backend::{MatMut, MatRef};
use crate::formula::{Reduction, Value};

/// Factors of a square matrix that give its determinant. Each method writes one number for each member.
pub(crate) trait Determinant: Copy {
    /// Reduces a function `f` of the pivots. Their product is `det A`, or for a Cholesky factor its square root.
    fn reduce_pivots(self, results: MatMut, reduction: Reduction, f: fn(Value) -> Value) -> Result<()>;

    /// `det A / |det A|`, or zero.
    fn signs(self, mut signs: MatMut) -> Result<()> {
        self.reduce_pivots(signs.view_mut(), Reduction::Product, |pivot| pivot.sign())?;
        // A long product of complex signs drifts off the unit circle, and one with a zero may be −0.
        update(signs, [], |sign, []| sign.sign() + sign.constant(0.0))
    }

    /// `ln |det A|`, in f64.
    fn logs(self, logs: MatMut, is_cholesky: bool) -> Result<()> {
        match is_cholesky {
            true => self.reduce_pivots(logs, Reduction::Sum, |pivot| (pivot.modulus().ln() * 2.0).into()),
            false => self.reduce_pivots(logs, Reduction::Sum, |pivot| pivot.modulus().ln().into()),
        }
    }

    fn determinants(self, mut values: MatMut, is_cholesky: bool) -> Result<()> {
        if !is_cholesky {
            return self.reduce_pivots(values, Reduction::Product, |pivot| pivot);
        }
        self.reduce_pivots(values.view_mut(), Reduction::Product, |pivot| Value {
            re: pivot.re,
            ..pivot.constant(0.0)
        })?;
        update(values, [], |root, []| Value { re: root.re * root.re, ..root.constant(0.0) })
    }
}

/// A `pivot` of LU, negated if its `row` was exchanged with another.
pub(crate) fn signed_pivot([pivot, partner, row]: [Value; 3]) -> Value {
    pivot.scaled(partner.widened().re.eq(row.re).select(1.0.like(row.re), -1.0))
}

/// [`Determinant::reduce_pivots`] for the `diagonal` of a triangle, with the `exchanges` of its rows if there were any.
pub(crate) fn reduce_diagonal(
    results: MatMut,
    reduction: Reduction,
    f: fn(Value) -> Value,
    diagonal: MatRef,
    exchanges: Option<MatRef>,
) -> Result<()> {
    match exchanges {
        None => reduce_into(results, reduction, [Of(diagonal)], |[pivot]| f(pivot)),
        Some(exchanges) => {
            reduce_into(results, reduction, [Of(diagonal), Of(exchanges), Row], |args| f(signed_pivot(args)))
        }
    }
}
