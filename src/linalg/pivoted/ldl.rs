//! `Pᵀ A P = L D Lᴴ`, for a Hermitian matrix that need not be definite. `D` has blocks of order one and two.

use super::{eliminate, panels, unpermute};
use crate::backend::fused::{Term, Type, Var};
use crate::backend::{Mask, MatMut, MatRef, ONE, PivotRule, Status, Workspace, ZERO};
use crate::formula::{Reduction, Value};
use crate::linalg::blas::{scale, set_identity, trmm, trsm};
use crate::linalg::condition::reciprocal_conditions_of;
use crate::linalg::cost::Cost;
use crate::linalg::determinant::Determinant;
use crate::linalg::entrywise::Arg::{self, Col, Of, Row};
use crate::linalg::entrywise::{gather_rows, holds_nowhere, map, reduce_into};
use crate::linalg::solve::{Condition, Invert, Solve};
use crate::linalg::spectrum::{fails_if, peaks};
use crate::tuning::auto::COLUMN_SECONDS;
use crate::{Op, Result};

pub(crate) fn cost(n: usize) -> Cost {
    Cost::factoring([n; 2], 1.0 / 6.0, COLUMN_SECONDS[3])
}

/// Overwrites the lower triangle of `a` with `L`, and the diagonal of `D`. See [`LdlFactors`] for the others.
pub(crate) fn factor(mut a: MatMut, mut d: MatMut, mut order: MatMut, status: MatMut) -> Result<()> {
    let n = a.rows();
    for columns in panels(&a, n) {
        let (is_last, rule) = (columns.end == n, PivotRule::Rook { below: d.view_mut().block(1..=n, 1..) });
        eliminate(a.view_mut(), columns, is_last, order.view_mut(), rule)?;
    }
    complete(d, status, a.view())
}

/// Writes the rest of `d`, which has its subdiagonal already, and the `status`.
pub(crate) fn complete(mut d: MatMut, status: MatMut, l: MatRef) -> Result<()> {
    let n = l.rows();
    d.view_mut().block(1..=n, ..1).assign(Mask::ALL, l.diagonal())?;
    scale(d.view_mut().t().every_nth_col(0, n + 1), Mask::ALL, ZERO)?;
    // Whatever is not finite in the matrix comes to D in the end.
    reduce_into(status, Reduction::Min, LdlFactors::with_blocks(d.view(), Row), |[entries @ .., row]| {
        let Block { own, coupling, .. } = Block::of(entries);
        let is_finite = Value::from(own).is_finite().re & coupling.is_finite().re;
        let index = row.re.convert(Type::U64);
        (own.eq(0.0) & coupling.max_part().eq(0.0))
            .select(index, fails_if(is_finite.eq(0.0), Status::NOT_FINITE).re)
            .into()
    })
}

#[derive(Clone, Copy)]
pub(crate) struct LdlFactors<'a> {
    /// `L`, under the diagonal of `D`.
    pub l: MatRef<'a>,
    /// The diagonal and the subdiagonal of `D`, as two columns. A row of zeros above and below gives every row two neighbours.
    pub d: MatRef<'a>,
    /// The row of `A` that each row of `L` is.
    pub order: MatRef<'a>,
}

/// One row of `D`, in f64, and the rest of its block.
struct Block<'b> {
    own: Var<'b>,
    /// The other entry of this row, or zero.
    coupling: Value<'b>,
    /// The diagonal entry of the other row of a pair.
    other: Var<'b>,
    is_first: Var<'b>,
}

impl<'b> Block<'b> {
    fn of([before, own, after, left, below]: [Value<'b>; 5]) -> Self {
        let is_first = below.max_part().gt(0.0);
        let [before, own, after] = [before, own, after].map(|entry| entry.widened().re);
        Self {
            own,
            coupling: Value::from(is_first).select(below.conj(), left).widened(),
            other: is_first.select(after, before),
            is_first,
        }
    }

    /// The determinant of a pair over the square of its `size`. Rook pivoting keeps it between −2 and −0.1.
    fn relative_determinant(&self, size: Var<'b>) -> Var<'b> {
        self.own / size * (self.other / size) - 1.0
    }
}

impl<'a> LdlFactors<'a> {
    /// The operands of [`Block::of`], and `one_more`.
    fn with_blocks<'b>(d: MatRef<'b>, one_more: Arg<'b>) -> [Arg<'b>; 6] {
        let shifted = |by: usize, column: usize| Of(d.row_range(by..by + d.rows() - 2).column(column));
        [shifted(0, 0), shifted(1, 0), shifted(2, 0), shifted(0, 1), shifted(1, 1), one_more]
    }

    /// `y ← D x`, or `y ← D⁻¹ x`. The `padded` `x` has a spare row above and below.
    fn times_d(self, y: MatMut, padded: MatRef, is_inverse: bool) -> Result<()> {
        let ([a, b, c, d, e, own], shifted) =
            (Self::with_blocks(self.d, Of(padded.row_range(1..=y.rows()))), |by: usize| {
                Of(padded.row_range(by..by + self.l.rows()))
            });
        map(y, [a, b, c, d, e, own, shifted(0), shifted(2)], |[entries @ .., x, before, after]| {
            let block = Block::of(entries);
            let (x, partner, size) = (
                x.widened(),
                Value::from(block.is_first).select(after, before).widened(),
                block.coupling.modulus(),
            );
            let (alone, in_pair) = match is_inverse {
                false => (x.scaled(block.own), x.scaled(block.own) + block.coupling * partner),
                true => {
                    let numerator = x.scaled(block.other / size) - block.coupling / size.into() * partner;
                    (x / block.own.into(), numerator / (size * block.relative_determinant(size)).into())
                }
            };
            Value::from(size.ne(0.0)).select(in_pair, alone)
        })
    }

    /// `y ← L D Lᴴ x` or its inverse, where `fill` writes `x`.
    fn apply(
        self,
        mut y: MatMut,
        is_inverse: bool,
        fill: impl FnOnce(MatMut, MatRef) -> Result<()>,
    ) -> Result<()> {
        let (mut padded, l) = (y.workspace(y.rows() + 2, y.cols())?, self.l.unit_lower());
        let mut x = padded.view_mut().row_range(1..=y.rows());
        fill(x.view_mut(), y.view())?;
        if is_inverse { trsm(x, ONE, l) } else { trmm(x, ONE, l.adjoint()) }?;
        self.times_d(y.view_mut(), padded.view(), is_inverse)?;
        if is_inverse { trsm(y, ONE, l.adjoint()) } else { trmm(y, ONE, l) }
    }

    /// Writes the numbers of positive, negative and zero eigenvalues, as a column of three `usize`. A pair has one of either sign.
    pub fn inertias(self, counts: MatMut) -> Result<()> {
        let [a, b, c, d, e, kind] = Self::with_blocks(self.d, Col);
        // The pass has a column for each kind.
        let kinds = Workspace::new(self.l.backend(), self.l.dtype(), 1, (1, 3))?;
        reduce_into(
            counts.t(),
            Reduction::Count,
            [a, b, c, d, e, kind, Of(kinds.view())],
            |[entries @ .., kind, _]| {
                let block = Block::of(entries);
                let sign = block
                    .coupling
                    .max_part()
                    .gt(0.0)
                    .select(block.is_first.select(1.0.like(block.own), -1.0), block.own);
                kind.re
                    .eq(0.0)
                    .select(sign.gt(0.0), kind.re.eq(1.0).select(sign.lt(0.0), sign.eq(0.0)))
                    .into()
            },
        )
    }

    /// Whether `D` is one that [`factor`] could have made: real on its diagonal, with pairs that are apart and indefinite, and no entry of
    /// `L` in their places.
    pub fn has_sound_blocks(self) -> Result<bool> {
        let n = self.l.rows();
        let pairs = [Of(self.d.block(1..n.max(1), 1..)), Of(self.l.row_range(n.min(1)..).diagonal())];
        Ok(holds_nowhere(pairs, |[below, of_l]| below.max_part().gt(0.0) & of_l.max_part().gt(0.0))?
            && holds_nowhere(
                Self::with_blocks(self.d, Of(self.d.block(n..=n, 1..))),
                |[entries @ .., last]| {
                    let ([_, own, _, left, below], block) = (entries, Block::of(entries));
                    let is_definite = block.relative_determinant(block.coupling.modulus()).lt(0.0).eq(0.0)
                        & block.coupling.max_part().gt(0.0)
                        & own.is_finite().re;
                    own.imaginary_part().max_part().gt(0.0)
                        | left.max_part().min(below.max_part()).gt(0.0)
                        | is_definite
                        | last.max_part().gt(0.0)
                },
            )?)
    }
}

impl Solve for LdlFactors<'_> {
    fn solve(self, x: MatMut, _: Op, b: MatRef) -> Result<()> {
        let mut y = x.workspace(x.rows(), x.cols())?;
        self.apply(y.view_mut(), true, |permuted, _| gather_rows(permuted, b, self.order))?;
        unpermute(x, y.view(), self.order)
    }
}

impl Invert for LdlFactors<'_> {
    fn invert(self, mut inverse: MatMut) -> Result<()> {
        let mut identity = inverse.workspace(inverse.rows(), inverse.cols())?;
        set_identity(identity.view_mut())?;
        self.solve(inverse.view_mut(), Op::NoTrans, identity.view())
    }
}

impl Determinant for LdlFactors<'_> {
    fn reduce_pivots(self, results: MatMut, reduction: Reduction, f: fn(Value) -> Value) -> Result<()> {
        reduce_into(results, reduction, Self::with_blocks(self.d, Row), |[entries @ .., _]| {
            let block = Block::of(entries);
            let size = block.coupling.modulus();
            let of_pair = block.is_first.select(size, size * block.relative_determinant(size));
            f(Value::from(size.ne(0.0).select(of_pair, block.own)).cast(entries[0].dtype))
        })
    }
}

impl Condition for LdlFactors<'_> {
    /// The permutation changes neither norm.
    fn reciprocal_conditions(self, values: MatMut) -> Result<()> {
        let apply =
            |x: MatMut, _, is_inverse| self.apply(x, is_inverse, |mut copy, x| copy.assign(Mask::ALL, x));
        reciprocal_conditions_of(values, self.l, peaks(self.d, false)?.view(), 1, &apply)
    }
}
