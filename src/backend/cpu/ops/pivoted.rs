//! Panels of Hermitian factorizations with pivots.

use std::iter::zip;

use faer::prelude::ReborrowMut;

use super::tiny::one_by_one;
use super::updates;
use crate::Result;
use crate::backend::cpu::runtime::vectors::vectorized;
use crate::backend::cpu::typed::{Native, as_slice, for_number, real, size};
use crate::backend::cpu::{CPU, Cpu};
use crate::backend::{
    Blas, HermitianPanel, MatMut, MatRef, ONE, PivotRule, Pivots, RankOneChange, Workspace,
};

/// A product with a vector that is no larger than this would gain less from `gemm` than the call costs.
const MOST_INLINE_PRODUCTS: usize = 1 << 15;

impl Pivots for Cpu {
    fn widest_hermitian_panel(&self) -> usize {
        usize::MAX
    }

    fn hermitian_panel(
        &self,
        HermitianPanel { source, l, columns, mut order, mut update, mut rule }: HermitianPanel,
    ) -> Result<()> {
        one_by_one(l, |l, member| {
            let rule = match &mut rule {
                PivotRule::Rook { below } => PivotRule::Rook { below: member.of(below.view_mut()) },
                PivotRule::Diagonal { criteria, rank } => {
                    PivotRule::Diagonal { criteria: member.of(*criteria), rank: member.of(rank.view_mut()) }
                }
            };
            let (source, order) = (source.map(|source| member.of(source)), member.of(order.view_mut()));
            let (dtype, update) = (l.dtype(), update.each_mut().map(|factor| member.of(factor.view_mut())));
            for_number!(
                dtype,
                self::factor(HermitianPanel { source, l, columns: columns.clone(), order, update, rule })
            )
        })
    }

    fn invert_permutation(&self, places: MatMut, order: MatRef) -> Result<()> {
        one_by_one(places, |places, member| {
            let mut places = places.stored::<usize>();
            member
                .of(order)
                .stored::<usize>()
                .col(0)
                .iter()
                .enumerate()
                .for_each(|(place, &row)| places[(row, 0)] = place);
            Ok(())
        })
    }

    fn modify_cholesky(
        &self,
        l: MatMut,
        RankOneChange { added, solution, radius }: RankOneChange,
    ) -> Result<()> {
        one_by_one(l, |l, member| {
            let change = RankOneChange {
                added: added.map(|x| member.of(x)),
                solution: member.of(solution),
                radius: member.of(radius),
            };
            for_number!(l.dtype(), updates::modify(l, change))
        })
    }
}

/// One column of `L D`, and how its column of `L` follows: `(own · w − cross · w′) / divisor`, where `w′` is its partner in a 2×2 pivot.
#[derive(Clone, Copy)]
struct Pivot<T> {
    row: usize,
    diagonal: f64,
    partner: usize,
    own: T,
    cross: T,
    divisor: T,
}

impl<T: Native> Pivot<T> {
    #[inline(always)]
    fn multiplier(self, w: T, partner: T) -> T {
        divided(w.scaled(self.own) - partner * self.cross, self.divisor)
    }
}

/// `x` over the real part of `divisor`.
#[inline(always)]
fn divided<T: Native>(x: T, divisor: T) -> T {
    if T::DTYPE.is_complex() {
        T::from_complex64(x.to_complex64() / divisor.to_complex64().re)
    } else {
        x / divisor
    }
}

/// `sums += W weights`. A strip of the sums stays in registers.
fn add_product<T: Native>(sums: &mut [T], w: faer::MatRef<T>, weights: &[T]) {
    /// Takes strips of `N` rows from the `first` on, and returns the row after them.
    #[inline(always)]
    fn in_strips<T: Native, const N: usize>(
        sums: &mut [T],
        first: usize,
        w: faer::MatRef<T>,
        weights: &[T],
    ) -> usize {
        let strips = sums[first..].as_chunks_mut::<N>().0;
        for (top, strip) in zip((first..).step_by(N), &mut *strips) {
            let mut terms = [T::default(); N];
            for (column, &weight) in zip(w.subrows(top, N).col_iter(), weights) {
                let column = column.try_as_col_major().expect("W is column-major").as_slice();
                zip(&mut terms, &column[..N]).for_each(|(term, &entry)| *term += entry * weight);
            }
            zip(strip, terms).for_each(|(sum, term)| *sum += term);
        }
        first + N * strips.len()
    }
    vectorized(
        #[inline(always)]
        || {
            let done = in_strips::<T, 16>(sums, 0, w, weights);
            let done = in_strips::<T, 4>(sums, done, w, weights);
            in_strips::<T, 1>(sums, done, w, weights);
        },
    );
}

/// The pivots of a panel so far, and `W = L D`. The columns of `W` after theirs hold candidates.
struct Elimination<'a, T> {
    a: faer::MatRef<'a, T>,
    w: Workspace,
    weights: Workspace,
    pivots: Vec<Pivot<T>>,
    is_taken: Vec<bool>,
}

impl<T: Native> Elimination<'_, T> {
    fn column(&mut self, k: usize) -> &mut [T] {
        as_slice(self.w.view_mut().stored::<T>().col_mut(k))
    }

    /// Brings column `c` of `A` up to date, in column `k` of `W`. It is zero in the rows of the pivots.
    fn fetch(&mut self, c: usize, k: usize) -> Result<&mut [T]> {
        let (a, taken) = (self.a, self.pivots.len());
        let (above, below) = self.column(k).split_at_mut(c);
        zip(above, a.row(c).iter()).for_each(|(entry, mirror)| *entry = mirror.conj_if(true));
        zip(below, a.col(c).get(c..).iter()).for_each(|(entry, &own)| *entry = own);
        let (w, weights) =
            (self.w.view().stored::<T>().row(c), as_slice(self.weights.view_mut().stored::<T>().col_mut(0)));
        for (weight, (pivot, &own)) in zip(&mut *weights, zip(&self.pivots, w.iter())) {
            *weight = -pivot.multiplier(own, w[pivot.partner]).conj_if(true);
        }
        let (done, rest) = self.w.view_mut().split_cols(taken);
        if a.nrows() * taken > MOST_INLINE_PRODUCTS {
            CPU.gemm(rest.column(k - taken), ONE, done.view(), self.weights.view().row_range(..taken), ONE)?;
        } else {
            add_product(
                as_slice(rest.stored::<T>().col_mut(k - taken)),
                done.view().stored::<T>(),
                &weights[..taken],
            );
        }
        let column = as_slice(self.w.view_mut().stored::<T>().col_mut(k));
        self.pivots.iter().for_each(|pivot| column[pivot.row] = T::default());
        Ok(column)
    }

    /// Fetches a column, and returns its diagonal entry, and the size and the row of the largest of the others.
    fn search(&mut self, c: usize, k: usize) -> Result<(f64, f64, usize)> {
        let column = self.fetch(c, k)?;
        let diagonal = std::mem::take(&mut column[c]).to_complex64().re;
        let largest = vectorized(
            #[inline(always)]
            || f64::from_bits(column.iter().map(|&entry| size(entry).to_bits()).fold(0, u64::max)),
        );
        Ok((diagonal, largest, column.iter().position(|&entry| size(entry) == largest).unwrap_or(c)))
    }

    fn take(&mut self, row: usize, diagonal: f64) {
        let (partner, divisor) = (self.pivots.len(), real(if diagonal == 0.0 { 1.0 } else { diagonal }));
        self.pivots.push(Pivot { row, diagonal, partner, own: T::one(), cross: T::default(), divisor });
        self.is_taken[row] = true;
    }

    /// Takes one pivot by the rook's rule, and returns its subdiagonal entry.
    fn take_by_rook(&mut self) -> Result<T> {
        let (k, mut row) =
            (self.pivots.len(), self.is_taken.iter().position(|&is_taken| !is_taken).expect("a row is left"));
        let (mut diagonal, mut largest, mut next) = self.search(row, k)?;
        while diagonal.abs() < PivotRule::ALPHA * largest {
            let (other, of_other, after) = self.search(next, k + 1)?;
            // The entry that joins the two has been computed twice, so it may seem to be a little larger the second time.
            if other.abs() < PivotRule::ALPHA * of_other
                && of_other <= largest * if after == row { 1.05 } else { 1.0 }
            {
                let below = std::mem::take(&mut self.column(k)[next]);
                self.column(k + 1)[row] = T::default();
                let size = below.to_complex64().norm();
                let (first, second, phase) =
                    (diagonal / size, other / size, T::from_complex64(below.to_complex64() / size));
                for (row, diagonal, partner, own, cross) in
                    [(row, diagonal, k + 1, second, phase), (next, other, k, first, phase.conj_if(true))]
                {
                    self.pivots.push(Pivot {
                        row,
                        diagonal,
                        partner,
                        own: real(own),
                        cross,
                        divisor: real(size * (first * second - 1.0)),
                    });
                    self.is_taken[row] = true;
                }
                return Ok(below);
            }
            faer::perm::swap_cols_idx(self.w.view_mut().stored::<T>(), k, k + 1);
            (row, diagonal, largest, next) = (next, other, of_other, after);
        }
        self.take(row, diagonal);
        Ok(T::default())
    }

    /// Takes up to `count` pivots from the diagonal, given each row's weight, floor and bound.
    fn take_from_diagonal(
        &mut self,
        count: usize,
        [weights, floors, mut bounds]: [Vec<f64>; 3],
    ) -> Result<()> {
        let mut rests =
            Vec::from_iter(self.a.diagonal().column_vector().iter().map(|entry| entry.to_complex64().re));
        let mut keys = vec![0; rests.len()];
        for k in 0..count {
            // Numbers that are not negative are in the order of their bits, and integers have a vectorized maximum.
            let largest = vectorized(
                #[inline(always)]
                || {
                    for (key, ((&rest, &weight), (&floor, &bound))) in
                        zip(&mut keys, zip(zip(&rests, &weights), zip(&floors, &bounds)))
                    {
                        let own = if rest > floor { rest * weight } else { bound };
                        *key = if own >= 0.0 { own.to_bits() as i64 } else { -1 };
                    }
                    keys.iter().copied().fold(-1, i64::max)
                },
            );
            let row = keys.iter().position(|&key| key == largest).expect("there is a row");
            let pivot = rests[row];
            if largest < 0 || pivot.partial_cmp(&floors[row]).is_none_or(|order| order.is_le()) {
                break;
            }
            let (column, scale) = (self.fetch(row, k)?, pivot.sqrt().recip());
            column[row] = T::default();
            vectorized(
                #[inline(always)]
                || {
                    zip(&mut rests, &*column)
                        .for_each(|(rest, entry)| *rest -= (entry.to_complex64() * scale).norm_sqr())
                },
            );
            (rests[row], bounds[row]) = (f64::NAN, -1.0);
            self.take(row, pivot);
        }
        Ok(())
    }
}

fn factor<T: Native>(
    HermitianPanel { source, mut l, columns, order, update, mut rule }: HermitianPanel,
) -> Result<()> {
    let mut order = order.stored::<usize>().col_mut(0);
    if columns.start == 0 {
        order.rb_mut().iter_mut().enumerate().for_each(|(i, row)| *row = i);
    }
    let is_begun = |below: &MatMut| {
        columns.start > 0 && below.view().stored::<T>()[(columns.start - 1, 0)] != T::default()
    };
    let first = columns.start + usize::from(matches!(&rule, PivotRule::Rook { below } if is_begun(below)));
    let (len, count) = (l.rows() - first, columns.end - first);
    let (w, weights) = (l.column_major_workspace(len, count + 1)?, l.column_major_workspace(count + 1, 1)?);
    let a = source.unwrap_or(l.view()).block(first.., first..).stored::<T>();
    let mut elimination =
        Elimination { a, w, weights, pivots: Vec::with_capacity(count + 1), is_taken: vec![false; len] };
    match &mut rule {
        PivotRule::Rook { below } => {
            let mut below = below.view_mut().stored::<T>();
            while elimination.pivots.len() < count {
                let k = first + elimination.pivots.len();
                let entry = elimination.take_by_rook()?;
                below.rb_mut().get_mut(k..first + elimination.pivots.len(), 0).fill(T::default());
                below[(k, 0)] = entry;
            }
        }
        PivotRule::Diagonal { criteria, rank } => {
            let (criteria, rank) = (criteria.stored::<f64>(), &mut rank.view_mut().stored::<usize>()[(0, 0)]);
            if first == 0 || *rank == first {
                let criteria =
                    [0, 1, 2].map(|j| Vec::from_iter((first..first + len).map(|i| criteria[(order[i], j)])));
                elimination.take_from_diagonal(count, criteria)?;
                *rank = first + elimination.pivots.len();
            }
        }
    }

    let Elimination { mut w, pivots, is_taken, .. } = elimination;
    let vacated = pivots.iter().map(|pivot| pivot.row).filter(|&row| row >= pivots.len());
    let displaced = Vec::from_iter(zip((0..pivots.len()).filter(|&row| !is_taken[row]), vacated));
    let moves = pivots.iter().enumerate().map(|(k, pivot)| (pivot.row, k)).chain(displaced.iter().copied());
    let (moves, mut l) = (Vec::from_iter(moves.filter(|(from, to)| from != to)), l.view_mut().stored::<T>());
    if source.is_none() {
        move_displaced(l.rb_mut().get_mut(first.., first..), &displaced, &is_taken);
    }
    move_rows(order.get_mut(first..).as_mat_mut(), &moves);
    move_rows(l.rb_mut().get_mut(first.., ..first), &moves);
    move_rows(w.view_mut().stored::<T>().get_mut(.., ..pivots.len()), &moves);

    let (w, is_rook) = (w.view().stored::<T>(), matches!(rule, PivotRule::Rook { .. }));
    let [mut x, mut y] = update.map(|factor| factor.row_range(first..).stored::<T>());
    for (k, &pivot) in pivots.iter().enumerate() {
        let [own, partner] =
            [k, pivot.partner].map(|k| w.col(k).try_as_col_major().expect("W is column-major").as_slice());
        let column = as_slice(l.rb_mut().get_mut(first.., first + k));
        let pivot = if is_rook {
            pivot
        } else {
            Pivot { diagonal: pivot.diagonal.sqrt(), divisor: real(pivot.diagonal.sqrt()), ..pivot }
        };
        vectorized(
            #[inline(always)]
            || {
                zip(&mut *column, zip(own, partner))
                    .skip(k)
                    .for_each(|(entry, (&w, &other))| *entry = pivot.multiplier(w, other))
            },
        );
        column[k] = real(pivot.diagonal);
        if x.ncols() > 0 {
            as_slice(x.rb_mut().col_mut(k)).copy_from_slice(column);
            as_slice(y.rb_mut().col_mut(k)).copy_from_slice(if is_rook { own } else { column });
        }
    }
    for mut factor in [x, y].into_iter().filter(|factor| factor.ncols() > 0) {
        factor.rb_mut().get_mut(..pivots.len(), ..).fill(T::default());
        factor.get_mut(.., pivots.len()..).fill(T::default());
    }
    Ok(())
}

/// Gives each `displaced` row and column of the lower triangle `a` its new place. It reads only the first columns, and writes only the others.
fn move_displaced<T: Native>(mut a: faer::MatMut<T>, displaced: &[(usize, usize)], is_taken: &[bool]) {
    let mut places = Vec::from_iter(0..a.nrows());
    displaced.iter().for_each(|&(from, to)| places[from] = to);
    for (i, place) in places.into_iter().enumerate().filter(|&(i, _)| !is_taken[i]) {
        for &(from, to) in displaced {
            let entry = a[(i.max(from), i.min(from))].conj_if(i < from);
            a[(place.max(to), place.min(to))] = entry.conj_if(place < to);
        }
    }
}

/// Makes all the `moves` from one row to another at once.
fn move_rows<T: Copy + Default>(a: faer::MatMut<T>, moves: &[(usize, usize)]) {
    let mut moving = vec![T::default(); moves.len()];
    for column in a.col_iter_mut().map(as_slice) {
        zip(&mut moving, moves).for_each(|(entry, &(from, _))| *entry = column[from]);
        zip(&moving, moves).for_each(|(&entry, &(_, to))| column[to] = entry);
    }
}
