//! Band matrices: LU with partial pivoting, and Cholesky.
//!
//! A backend eliminates each system in order. `pieces.rs` cuts a long tridiagonal one into many, for a device that needs many.

pub(crate) mod pieces;

use super::condition::reciprocal_conditions_of;
use super::determinant::{Determinant, reduce_diagonal, signed_pivot};
use super::entrywise::Arg::{Col, Of, Row, Scalar};
use super::entrywise::{holds_nowhere, map, reduced_to};
use super::reduce::{BadPivot, find_among_pivots};
use super::solve::{Condition, Solve};
use crate::backend::{BandSweep, Diagonals, MatMut, MatRef};
use crate::formula::{Reduction, Value};
use crate::{Op, Result, Triangle, UnitDiag};

/// The numbers of diagonals beside the main one, and the method.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Widths {
    pub below: usize,
    /// `None` for Cholesky's method, whose matrix is Hermitian.
    pub above: Option<usize>,
}

impl Widths {
    /// The row of the packed factors that holds the main diagonal.
    fn centre(self) -> usize {
        self.above.map_or(0, |above| above + self.below)
    }

    /// The rows of the packed factors.
    pub fn rows(self) -> usize {
        self.centre() + 1 + self.below
    }

    /// The columns of the array of pivots.
    pub fn pivot_columns(self) -> usize {
        usize::from(self.above.is_some())
    }
}

/// Writes the factors of `a`, as [`factor_band`](crate::backend::Banded::factor_band) does.
pub(crate) fn factor(packed: MatMut, pivots: MatMut, a: Diagonals) -> Result<()> {
    packed.backend().factor_band(packed, (pivots.cols() > 0).then_some(pivots), a)
}

#[derive(Clone, Copy)]
pub(crate) struct BandFactors<'a> {
    pub widths: Widths,
    pub packed: MatRef<'a>,
    /// A column for LU, and none for Cholesky.
    pub pivots: MatRef<'a>,
}

impl<'a> BandFactors<'a> {
    fn diagonal(self) -> MatRef<'a> {
        self.packed.t().column(self.widths.centre())
    }

    /// Writes the first bad pivot of each member, as a status.
    pub fn find_failures(self, status: MatMut) -> Result<()> {
        find_among_pivots(
            status,
            self.diagonal(),
            if self.widths.above.is_some() { BadPivot::Zero } else { BadPivot::NotPositive },
        )
    }

    /// `x ← op(A) b`, or `x ← op(A)⁻¹ b`. Without a `b`, it works in place.
    fn apply(self, mut x: MatMut, b: Option<MatRef>, op: Op, is_inverse: bool) -> Result<()> {
        let packed = self.packed.row_range(self.widths.centre()..);
        let lower =
            BandSweep { packed, triangle: Triangle::Lower, diag: UnitDiag::No, pivots: None, op, is_inverse };
        let mut sweeps = match self.widths.above {
            None => [BandSweep { op: Op::NoTrans, ..lower }, BandSweep { op: Op::ConjTrans, ..lower }],
            Some(_) => [
                BandSweep { diag: UnitDiag::Yes, pivots: Some(self.pivots), ..lower },
                BandSweep {
                    packed: self.packed.row_range(..=self.widths.centre()),
                    triangle: Triangle::Upper,
                    ..lower
                },
            ],
        };
        if !sweeps[0].exchanges_first() {
            sweeps.reverse();
        }
        x.backend().sweep_band(x.view_mut(), b, sweeps[0])?;
        x.backend().sweep_band(x, None, sweeps[1])
    }

    /// Writes the column of [`Determinant`]'s pivots.
    fn write_pivots(self, factors: MatMut) -> Result<()> {
        match self.widths.above {
            None => map(factors, [Of(self.diagonal())], |[pivot]| pivot),
            Some(_) => map(factors, [Of(self.diagonal()), Of(self.pivots), Row], signed_pivot),
        }
    }

    /// Whether each row is exchanged with itself, or with one that is under it in the band.
    pub fn has_sound_pivots(self) -> Result<bool> {
        let args =
            [Of(self.pivots), Row, Scalar(self.widths.below as f64), Scalar(self.packed.cols() as f64 - 1.0)];
        holds_nowhere(args, |[partner, row, below, last]| {
            partner.widened().re.lt(row.re) | partner.widened().re.gt((row.re + below.re).min(last.re))
        })
    }

    /// Whether the entries inside the matrix are finite.
    pub fn is_finite(self) -> Result<bool> {
        let args = [
            Of(self.packed),
            Row,
            Col,
            Scalar(self.widths.centre() as f64),
            Scalar(self.packed.cols() as f64),
        ];
        holds_nowhere(args, |[entry, r, j, centre, n]| {
            let i = j.re + r.re - centre.re;
            i.gt(-1.0) & i.lt(n.re) & entry.is_finite().re.eq(0.0)
        })
    }

    /// Whether Cholesky's diagonal is real, and positive or else NaN.
    pub fn has_positive_diagonal(self) -> Result<bool> {
        holds_nowhere([Of(self.diagonal())], |[pivot]| {
            pivot.re.le(0.0) | pivot.imaginary_part().modulus().gt(0.0)
        })
    }
}

impl Solve for BandFactors<'_> {
    fn solve(self, x: MatMut, op: Op, b: MatRef) -> Result<()> {
        self.apply(x, Some(b), op, true)
    }
}

impl Determinant for BandFactors<'_> {
    fn reduce_pivots(self, results: MatMut, reduction: Reduction, f: fn(Value) -> Value) -> Result<()> {
        reduce_diagonal(results, reduction, f, self.diagonal(), self.widths.above.map(|_| self.pivots))
    }
}

impl Condition for BandFactors<'_> {
    fn reciprocal_conditions(self, values: MatMut) -> Result<()> {
        let reduction = if self.packed.is_empty() { Reduction::Sum } else { Reduction::Max };
        let peaks = reduced_to((1, 1), reduction, [Of(self.diagonal())], |[pivot]| pivot.max_part().into())?;
        let power = 2 - self.widths.pivot_columns();
        reciprocal_conditions_of(values, self.diagonal(), peaks.view(), power, &|x, op, is_inverse| {
            self.apply(x, None, op, is_inverse)
        })
    }
}
