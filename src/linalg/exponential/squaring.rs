//! Repeated squaring that preserves the slow rates of a stiff matrix.
//!
//! The fastest rate sets the number of squarings. A slow rate then moves the diagonal from one by less than a roundoff, and would
//! be lost. So a diagonal entry `x` near 1 is stored as `x − 1`, as by `exp_m1`. That makes extra squarings harmless too, so their
//! number can go by the plain norm.

use super::taylor::polynomial_minus_identity;
use crate::Result;
use crate::backend::fused::Term;
use crate::backend::{MatMut, MatRef, ONE, Workspace, ZERO};
use crate::formula::{Reduction, Value};
use crate::linalg::blas::{gemm, product};
use crate::linalg::entrywise::Arg::{Col, Of, Row, Scalar};
use crate::linalg::entrywise::{map, total, update};
use crate::linalg::polynomial::Powers;
use crate::types::element::HasDType;

/// The matrix `X + E`, for a diagonal `E` of ones and zeros.
pub(super) struct Power {
    pub x: Workspace,
    /// The diagonal of `E`, as an f64 column.
    pub ones: Workspace,
    next_ones: Workspace,
    square: Workspace,
}

impl Power {
    /// Taylor's polynomial in a matrix with these `powers`, stored with `E = I`.
    pub fn of_polynomial(powers: Powers) -> Result<Self> {
        let x = polynomial_minus_identity(powers)?;
        let (n, column) = (x.rows(), || x.workspace_of(f64::DTYPE, x.rows(), 1));
        let (mut ones, next_ones, square) = (column()?, column()?, x.column_major_workspace(n, n)?);
        map(ones.view_mut(), [Scalar(1.0)], |[one]| one)?;
        Ok(Self { x, ones, next_ones, square })
    }

    /// Squares each member that needs more squarings, by its entry of `counts`, than the `done` that it has had.
    pub fn square(&mut self, counts: MatRef, done: usize, guards_overflow: bool) -> Result<()> {
        let Self { x, ones, next_ones, square } = self;
        // A diagonal entry far from 1 is stored as x, since as x − 1 it could not decay below a roundoff.
        map(next_ones.view_mut(), [Of(x.view().diagonal()), Of(ones.view())], |[entry, one]| {
            entry.modulus().lt(0.5).select(one.re, 0.0).into()
        })?;
        update(x.view_mut().diagonal(), [Of(ones.view()), Of(next_ones.view())], |entry, [one, kept]| {
            entry + (one - kept).cast(entry.dtype)
        })?;
        std::mem::swap(ones, next_ones);

        // (X + E)² = X² + E X + X E + E.
        match guards_overflow {
            true => square_past_overflow(square.view_mut(), x.view()),
            false => gemm(square.view_mut(), ONE, x.view(), x.view(), ZERO),
        }?;
        let args = [Of(square.view()), Of(ones.view()), Of(ones.view().t()), Of(counts), Scalar(done as f64)];
        update(x.view_mut(), args, |old, [square, left, right, count, done]| {
            let weight = left.re + right.re;
            let new = Value::from(weight.gt(0.0)).select(square + old.scaled(weight), square);
            Value::from(done.re.lt(count.re)).select(new, old)
        })
    }

    pub fn has_overflowed(&self) -> Result<bool> {
        total(Reduction::All, [Of(self.x.view())], |[entry]| entry.is_finite())
            .map(|is_finite: bool| !is_finite)
    }

    /// Writes the leading block of `X + E` that fits in `dst`.
    pub fn write(self, dst: MatMut) -> Result<()> {
        let n = dst.rows();
        map(
            dst,
            [Of(self.x.view().block(..n, ..n)), Of(self.ones.view().row_range(..n)), Row, Col],
            |[entry, one, i, j]| Value::from(i.re.eq(j.re)).select(entry + one.cast(entry.dtype), entry),
        )
    }
}

/// `square ← x²`, in which zero times infinity is zero. So an overflow spreads only to the entries that depend on it.
///
/// The product uses the largest finite number in place of infinity. A second product, of marker values, finds the
/// entries in which an infinite factor has met a nonzero one.
fn square_past_overflow(mut square: MatMut, x: MatRef) -> Result<()> {
    /// The marker for an entry that is not finite. It exceeds any sum of the markers of finite entries, which are 0 or 1.
    const MARK: f64 = (1_u64 << 40) as f64;
    let (n, largest) = (x.rows(), x.dtype().least_normal().recip());
    let (mut finite, mut marks) = (x.column_major_workspace(n, n)?, x.workspace_of(x.dtype().part(), n, n)?);
    map(finite.view_mut(), [Of(x)], |[entry]| {
        entry.map_parts(|part| part.abs().lt(f64::INFINITY).select(part, largest.like(part).copysign(part)))
    })?;
    map(marks.view_mut(), [Of(x)], |[entry]| {
        let size = entry.max_part();
        entry.is_finite().re.select(size.gt(0.0).select(1.0.like(size), 0.0), MARK).into()
    })?;
    gemm(square.view_mut(), ONE, finite.view(), finite.view(), ZERO)?;
    update(square, [Of(product(marks.view(), marks.view())?.view())], |entry, [count]| {
        let endless = entry
            .map_parts(|part| (part.eq(0.0) & entry.max_part().gt(0.0)).select(part, part * f64::INFINITY));
        Value::from(count.re.lt(MARK)).select(entry, endless)
    })
}
