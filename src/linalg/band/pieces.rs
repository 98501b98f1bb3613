//! A long tridiagonal system, cut into pieces that are solved side by side.
//!
//! The last unknown of each piece is a *separator*, and the others are its *interior*. Each interior is factored with its own pivoting. Its two
//! *spikes* say how it depends on the separators at its ends, and those satisfy a tridiagonal system of their own, the Schur complement.
//!
//! No row is exchanged between pieces, so this is stable only while the spikes are small, as they are in a definite or diagonally dominant matrix.
//! Moderate ones are made up for by iterative refinement, and every solution's residual is checked. With large ones, or a pivot that may be zero,
//! the system is eliminated in order after all.

use super::{BandFactors, Widths, factor};
use crate::backend::{Access, Diagonals, Mask, MatMut, MatRef, Matrix, Status, Workspace, ZERO};
use crate::formula::{Reduction, Value};
use crate::linalg::blas::scale;
use crate::linalg::condition::reciprocal_conditions_of;
use crate::linalg::determinant::{Determinant, reduce_diagonal};
use crate::linalg::entrywise::Arg::{self, Of, Scalar};
use crate::linalg::entrywise::{holds_nowhere, map, mapped, reduce_into, reduced_to, update};
use crate::linalg::solve::{Condition, Solve};
use crate::linalg::spectrum::{fails_if, peaks, record_failures};
use crate::types::element::{DType, HasDType};
use crate::{Op, Result};

/// The most steps of refinement. Each gains as many digits as the spikes leave.
const MOST_REFINEMENTS: usize = 3;

/// How a system of this `order` is cut. It stands from row one on in a longer one, whose other rows are the identity's, so that every row has two
/// neighbours and every piece has this `len`.
#[derive(Clone, Copy)]
pub(crate) struct Cut {
    pub widths: Widths,
    pub order: usize,
    pub len: usize,
}

/// The arrays of a cut system. Each has a column for every row of the longer system, or else for every piece.
pub(crate) struct Pieces<M> {
    pub cut: Cut,
    /// The factors and the pivots of the interiors.
    pub interiors: [M; 2],
    /// Each row's entries in `A`: to the left of the diagonal, on it, and to its right.
    pub rows: [M; 3],
    /// The spikes from the separators before and after, as two rows.
    pub spikes: M,
    /// The factors and the pivots of the Schur complement.
    pub separators: [M; 2],
}

impl Cut {
    pub const ARRAYS: usize = 8;

    fn count(self) -> usize {
        (self.order + 2).div_ceil(self.len)
    }

    /// The element type and the shape of each array of [`Pieces`].
    pub fn storage(self, dtype: DType) -> [(DType, [usize; 2]); Self::ARRAYS] {
        let (count, all, rows, pivots) =
            (self.count(), self.count() * self.len, self.widths.rows(), self.widths.pivot_columns());
        let [row, spikes] = [1, 2].map(|rows| (dtype, [rows, all]));
        [
            (dtype, [rows, all]),
            (usize::DTYPE, [pivots, all]),
            row,
            row,
            row,
            spikes,
            (dtype, [rows, count]),
            (usize::DTYPE, [pivots, count]),
        ]
    }

    pub fn arrange<M>(
        self,
        [packed, pivots, left, main, right, spikes, reduced, partners]: [M; Self::ARRAYS],
    ) -> Pieces<M> {
        Pieces {
            cut: self,
            interiors: [packed, pivots],
            rows: [left, main, right],
            spikes,
            separators: [reduced, partners],
        }
    }

    /// The interiors of all members, as a batch.
    fn interiors<S: Access>(self, all: Matrix<S>) -> Matrix<S> {
        all.column_blocks(self.len, self.count()).col_range(..self.len - 1)
    }

    /// This column of each piece.
    fn each<S: Access>(self, all: Matrix<S>, column: usize) -> Matrix<S> {
        all.every_nth_col(column, self.len)
    }
}

/// A tridiagonal matrix, given each row's three entries.
fn by_rows([left, main, right]: [MatRef; 3]) -> Diagonals {
    Diagonals { main, sides: [right, left], by_rows: [true; 2] }
}

impl Pieces<MatMut<'_>> {
    /// Factors `a`. The status of a member for which cutting is not safe is that of an iteration that has failed.
    pub fn factor(self, mut status: MatMut, a: Diagonals) -> Result<()> {
        let Self { cut, mut interiors, mut rows, mut spikes, mut separators } = self;
        let (n, last) = (cut.order, cut.len - 1);
        let sides = [usize::from(a.by_rows[1]), usize::from(!a.by_rows[0])];
        let below = a.sides[1].col_range(sides[0]..sides[0] + n - 1);
        let above = if cut.widths.above.is_some() {
            a.sides[0].col_range(sides[1]..sides[1] + n - 1)
        } else {
            below.conj()
        };
        for (row, (first, given, padding)) in
            rows.iter_mut().zip([(2, below, 0.0), (1, a.main, 1.0), (1, above, 0.0)])
        {
            let (before, rest) = row.view_mut().split_cols(first);
            let (own, after) = rest.split_cols(given.cols());
            let is_real = padding == 1.0 && cut.widths.above.is_none();
            map(own, [Of(given)], |[entry]| if is_real { entry.real_part() } else { entry })?;
            [before, after].into_iter().try_for_each(|part| map(part, [Scalar(padding)], |[value]| value))?;
        }
        let rows @ [left, main, right] = rows.each_ref().map(|row| row.view());

        let [packed, pivots] = interiors.each_mut().map(|all| cut.interiors(all.view_mut()));
        factor(packed, pivots.t(), by_rows(rows.map(|row| cut.interiors(row))))?;
        scale(spikes.view_mut(), Mask::ALL, ZERO)?;
        cut.each(spikes.view_mut().row_range(..1), 0).assign(Mask::ALL, cut.each(left, 0))?;
        cut.each(spikes.view_mut().row_range(1..), last - 1).assign(Mask::ALL, cut.each(right, last - 1))?;
        let interiors = cut.factors(interiors.each_ref().map(|all| cut.interiors(all.view())));
        interiors.apply(cut.interiors(spikes.view_mut()).t(), None, Op::NoTrans, true)?;

        // A separator's row has one entry in the interior before it, and one in that of the next piece.
        let (from_before, from_after) = spikes.view().split_rows(1);
        let ([to_left, own, to_right], count) = (rows.map(|row| cut.each(row, last)), cut.count());
        let product = |entries: MatRef, spike: MatRef| {
            mapped([Of(entries), Of(spike)], |[entry, spike]| entry.constant(0.0) - entry * spike)
        };
        let reduced_left = product(to_left, cut.each(from_before, last - 1))?;
        let reduced_right = product(to_right.col_range(..count - 1), cut.each(from_after, cut.len))?;
        let mut reduced_main =
            mapped([own, to_left, cut.each(from_after, last - 1)].map(Of), |[own, entry, spike]| {
                own - entry * spike
            })?;
        let args = [to_right.col_range(..count - 1), cut.each(from_before, cut.len)].map(Of);
        update(reduced_main.view_mut().col_range(..count - 1), args, |own, [entry, spike]| {
            own - entry * spike
        })?;
        let [packed, pivots] = separators.each_mut().map(|all| all.view_mut());
        factor(
            packed,
            pivots.t(),
            by_rows([reduced_left.view(), reduced_main.view(), reduced_right.view()]),
        )?;

        let epsilon = main.dtype().epsilon();
        reduce_into(
            status.view_mut(),
            Reduction::Min,
            [Of(spikes.view()), Scalar(epsilon.cbrt().recip())],
            |[spike, most]| fails_if(spike.max_part().le(most.re).eq(0.0), Status::NOT_CONVERGED),
        )?;
        // The pivot that would be exactly zero in order is here the rounding error of the whole system.
        let pivots = cut.factors(separators.each_ref().map(|all| all.view())).diagonal().t();
        let args = [Of(pivots), Of(to_left), Of(to_right), Scalar(4.0 * epsilon * (n as f64).sqrt())];
        let mut found = status.index_workspace(1)?;
        reduce_into(found.view_mut(), Reduction::Min, args, |[pivot, left, right, noise]| {
            let pivot = if cut.widths.above.is_some() { pivot } else { pivot * pivot };
            fails_if(
                pivot.max_part().gt((left.max_part() + right.max_part()) * noise.re).eq(0.0),
                Status::NOT_CONVERGED,
            )
        })?;
        record_failures(status, found.view())
    }
}

impl Cut {
    fn factors(self, [packed, pivots]: [MatRef; 2]) -> BandFactors {
        BandFactors { widths: self.widths, packed, pivots: pivots.t() }
    }
}

impl Clone for Pieces<MatRef<'_>> {
    fn clone(&self) -> Self {
        *self
    }
}

impl Copy for Pieces<MatRef<'_>> {}

impl<'a> Pieces<MatRef<'a>> {
    /// The matrix itself.
    pub fn diagonals(self) -> Diagonals<'a> {
        by_rows(self.rows.map(|row| row.col_range(1..=self.cut.order)))
    }

    /// Whether the pieces of all members make one batch. They do not where members are repeated.
    fn is_one_batch(self) -> bool {
        self.interiors.iter().chain(&self.rows).chain([&self.spikes]).all(Matrix::has_adjacent_members)
    }

    fn member(self, index: usize) -> Self {
        let own = |all: MatRef<'a>| all.member(index);
        Self {
            cut: self.cut,
            interiors: self.interiors.map(own),
            rows: self.rows.map(own),
            spikes: own(self.spikes),
            separators: self.separators.map(own),
        }
    }

    /// The right-hand sides `b` of the longer system, each as a row.
    fn padded(self, b: MatRef) -> Result<Workspace> {
        let mut padded = b.column_major_workspace(b.cols(), self.spikes.cols())?;
        scale(padded.view_mut(), Mask::ALL, ZERO)?;
        padded.view_mut().col_range(1..=b.rows()).assign(Mask::ALL, b.t()).map(|()| padded)
    }

    /// Solves in place for the [`padded`](Self::padded) right-hand sides `y`.
    fn substitute(self, mut y: MatMut) -> Result<()> {
        let (cut, [left, _, right]) = (self.cut, self.rows);
        let (count, last) = (cut.count(), cut.len - 1);
        cut.factors(self.interiors.map(|all| cut.interiors(all))).apply(
            cut.interiors(y.view_mut()).t(),
            None,
            Op::NoTrans,
            true,
        )?;

        // `after` has the separator that ends each piece, and `before` the one that comes before it.
        let args = [cut.each(y.view(), last), cut.each(left, last), cut.each(y.view(), last - 1)].map(Of);
        let (mut after, mut before) =
            (mapped(args, |[own, entry, y]| own - entry * y)?, y.column_major_workspace(y.rows(), count)?);
        let args = [cut.each(right, last).col_range(..count - 1), cut.each(y.view(), cut.len)].map(Of);
        update(after.view_mut().col_range(..count - 1), args, |own, [entry, y]| own - entry * y)?;
        cut.factors(self.separators).apply(after.view_mut().t(), None, Op::NoTrans, true)?;
        scale(before.view_mut().col_range(..1), Mask::ALL, ZERO)?;
        before.view_mut().col_range(1..).assign(Mask::ALL, after.view().col_range(..count - 1))?;

        cut.each(y.view_mut(), last).assign(Mask::ALL, after.view())?;
        let ((from_before, from_after), [before, after]) = (
            cut.interiors(self.spikes).split_rows(1),
            [&before, &after].map(|all| all.view().column_blocks(1, count)),
        );
        update(
            cut.interiors(y),
            [from_before, before, from_after, after].map(Of),
            |y, [first, before, second, after]| y - (first * before + second * after),
        )
    }

    /// The operands of `A y`, for the [`padded`](Self::padded) `y`, and `two_more`.
    fn with_product<'b>(self, y: MatRef<'b>, two_more: [MatRef<'b>; 2]) -> [Arg<'b>; 8]
    where
        'a: 'b,
    {
        let ([left, main, right], shifted) =
            (self.rows.map(|row| row.col_range(1..=self.cut.order)), |by: usize| {
                y.col_range(by..by + self.cut.order)
            });
        [left, main, right, shifted(0), shifted(1), shifted(2), two_more[0], two_more[1]].map(Of)
    }
}

/// One entry of `A y`.
fn product([left, main, right, before, own, after]: [Value; 6]) -> Value {
    left.widened() * before.widened() + main.widened() * own.widened() + right.widened() * after.widened()
}

impl Solve for Pieces<MatRef<'_>> {
    fn solve(self, mut x: MatMut, _: Op, b: MatRef) -> Result<()> {
        if !self.is_one_batch() {
            return (0..x.batch_size())
                .try_for_each(|k| self.member(k).solve(x.view_mut().member(k), Op::NoTrans, b.member(k)));
        }
        let (n, mut y) = (x.rows(), self.padded(b)?);
        self.substitute(y.view_mut())?;
        for _ in 0..=MOST_REFINEMENTS {
            let largest =
                reduced_to((y.rows(), 1), Reduction::Max, [Of(y.view())], |[entry]| entry.max_part().into())?;
            let (args, epsilon) = (self.with_product(y.view(), [b.t(), largest.view()]), x.dtype().epsilon());
            let is_solved = holds_nowhere(args, |[terms @ .., b, largest]| {
                let size = (terms[0].max_part() + terms[1].max_part() + terms[2].max_part()) * largest.re;
                (b.widened() - product(terms)).max_part().gt(size * (4.0 * epsilon))
            })?;
            if is_solved {
                return x.assign(Mask::ALL, y.view().col_range(1..=n).t());
            }
            let mut correction = y.column_major_workspace(y.rows(), y.cols())?;
            scale(correction.view_mut(), Mask::ALL, ZERO)?;
            map(correction.view_mut().col_range(1..=n), args, |[terms @ .., b, _]| {
                b.widened() - product(terms)
            })?;
            self.substitute(correction.view_mut())?;
            update(y.view_mut(), [Of(correction.view())], |y, [correction]| y + correction)?;
        }
        let [packed, pivots] = self.factors_in_order()?;
        self.cut.factors([packed.view(), pivots.view().t()]).solve(x, Op::NoTrans, b)
    }
}

impl Pieces<MatRef<'_>> {
    /// The packed factors and the pivots that elimination in order gives.
    fn factors_in_order(self) -> Result<[Workspace; 2]> {
        let (Cut { widths, order, .. }, model) = (self.cut, self.spikes);
        let [mut packed, mut pivots] = [
            model.column_major_workspace(widths.rows(), order)?,
            model.workspace_of(usize::DTYPE, order, widths.pivot_columns())?,
        ];
        factor(packed.view_mut(), pivots.view_mut(), self.diagonals()).map(|()| [packed, pivots])
    }
}

impl Determinant for Pieces<MatRef<'_>> {
    fn reduce_pivots(self, results: MatMut, reduction: Reduction, f: fn(Value) -> Value) -> Result<()> {
        let (cut, mut factors) = (self.cut, self.spikes.column_major_workspace(1, self.spikes.cols())?);
        cut.factors(self.interiors.map(|all| cut.interiors(all)))
            .write_pivots(cut.interiors(factors.view_mut()).t())?;
        cut.factors(self.separators).write_pivots(cut.each(factors.view_mut(), cut.len - 1).t())?;
        reduce_diagonal(results, reduction, f, factors.view().t(), None)
    }
}

impl Condition for Pieces<MatRef<'_>> {
    fn reciprocal_conditions(self, values: MatMut) -> Result<()> {
        let (cut, model) = (self.cut, self.spikes);
        let arrays =
            cut.storage(model.dtype()).map(|(dtype, [rows, cols])| model.workspace_of(dtype, rows, cols));
        let mut arrays = arrays.into_iter().collect::<Result<Vec<_>>>()?;
        // A Hermitian matrix has only its lower side read.
        let given = if cut.widths.above.is_some() { self.diagonals().adjoint() } else { self.diagonals() };
        let mut each = arrays.iter_mut().map(Matrix::view_mut);
        cut.arrange(std::array::from_fn(|_| each.next().expect("there are that many")))
            .factor(model.index_workspace(1)?.view_mut(), given)?;
        let (adjoint, main) = (cut.arrange(std::array::from_fn(|k| arrays[k].view())), self.diagonals().main);
        reciprocal_conditions_of(values, main.t(), peaks(main, false)?.view(), 1, &|x, op, is_inverse| {
            let (own, b) = (if op == Op::NoTrans { self } else { adjoint }, x.to_column_major()?);
            if is_inverse {
                return own.solve(x, Op::NoTrans, b.view());
            }
            let y = own.padded(b.view())?;
            map(x.t(), own.with_product(y.view(), [b.view().t(); 2]), |[terms @ .., _, _]| product(terms))
        })
    }
}
