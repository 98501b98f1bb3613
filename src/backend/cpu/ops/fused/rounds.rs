//! The passes over its terms that a compiled reduction is made of.

use std::iter::zip;

use smallvec::{SmallVec, smallvec};

use super::functions::Real;
use super::grid::Terms;
use super::lines::{Least, Sum, accumulate, add_weighted, find};
use crate::backend::cpu::runtime::vectors::vectorized;

/// Rows of values. A row has one for each part of each result of a block.
pub(super) type Totals = SmallVec<[f64; 8]>;

/// One pass over all the terms of a block of results. Each variant gives rows of [`Totals`].
#[derive(Clone, Copy)]
pub(super) enum Round<'c> {
    /// The sums of `scale · x`.
    Sums { scale: f64 },
    /// The sums of `scale · x y`.
    Products { scale: f64 },
    /// The sums of `(scale · x)²`.
    Squares { scale: f64 },
    /// A row for the squares of `d = (share · x − centre) · scale`, and one for `d` itself.
    Deviations { share: f64, centres: &'c [f64], scale: f64 },
    /// A row for `Σ exp(x − peak)` over the elements below the peak, and one for the number of those that equal it.
    Exponentials { peaks: &'c [f64] },
    /// A row for the least of the elements times this `sign`, and then one for the places.
    Least { sign: f32, with_place: bool },
}

impl Round<'_> {
    /// The totals of no terms, in rows of this `width`.
    pub fn start(self, width: usize) -> Totals {
        match self {
            Self::Sums { .. } | Self::Products { .. } => smallvec![-0.0; width],
            Self::Squares { .. } => smallvec![0.0; width],
            Self::Deviations { .. } | Self::Exponentials { .. } => smallvec![0.0; 2 * width],
            Self::Least { with_place, .. } => smallvec![f64::INFINITY; width << usize::from(with_place)],
        }
    }

    pub fn join(self, totals: &mut [f64], more: &[f64]) {
        vectorized(
            #[inline(always)]
            move || match self {
                Self::Least { with_place: true, .. } => {
                    let ((values, places), more) =
                        (totals.split_at_mut(more.len() / 2), more.split_at(more.len() / 2));
                    for (own, (&value, &place)) in zip(zip(values, places), zip(more.0, more.1)) {
                        keep_earliest_least(own, value, place);
                    }
                }
                Self::Least { .. } => zip(totals, more).for_each(|(own, &other)| *own = own.lesser(other)),
                _ => zip(totals, more).for_each(|(own, other)| *own += other),
            },
        );
    }

    /// Folds the `terms` of a block into the `totals`. `zeros` has a row's worth or more, and `counter` is the last operand's value
    /// at the first term. `W` values of `T` fill a vector.
    pub fn absorb<T: Real, const W: usize>(
        self,
        totals: &mut [f64],
        terms: Terms<T>,
        zeros: &[f64],
        counter: usize,
    ) {
        fn sum<T: Real>(
            totals: &mut [f64],
            centres: &[f64],
            terms: Terms<T>,
            term: impl Fn(T, T, f64) -> f64 + Copy,
        ) {
            accumulate::<Sum, T, f64, 4>(totals, centres, terms, term);
        }
        let least = |totals: &mut [f64], sign: T| {
            accumulate::<Least, T, T, W>(totals, zeros, terms, move |x, _, _| x * sign)
        };
        let half = totals.len() / 2;
        match self {
            Self::Sums { scale } => sum(totals, zeros, terms, move |x, _, _| x.into() * scale),
            Self::Products { scale } if terms.grid.is_weighted => add_weighted(totals, zeros, terms, scale),
            Self::Products { scale } => sum(totals, zeros, terms, move |x, y, _| (x * y).into() * scale),
            Self::Squares { scale } => {
                sum(totals, zeros, terms, move |x, _, _| (x.into() * scale) * (x.into() * scale))
            }
            Self::Deviations { share, centres, scale } => {
                let deviation = move |x: T, _: T, centre: f64| (x.into() * share - centre) * scale;
                let square = move |x: T, y: T, centre: f64| deviation(x, y, centre) * deviation(x, y, centre);
                sum(&mut totals[..half], centres, terms, square);
                sum(&mut totals[half..], centres, terms, deviation);
            }
            Self::Exponentials { peaks } => {
                let powers = exponentials(terms, peaks);
                // SAFETY: these terms are never read in place, so their grid has the lines one after another, as `powers` does.
                let powers = unsafe { Terms::<T>::new(terms.grid, [powers.as_ptr().cast(); 2]) };
                Self::Sums { scale: 1.0 }.absorb::<T, W>(&mut totals[..half], powers, zeros, counter);
                sum(&mut totals[half..], peaks, terms, |x, _, peak| if x.into() == peak { 1.0 } else { 0.0 });
            }
            Self::Least { sign, with_place: false } => least(totals, sign.into()),
            Self::Least { sign, with_place: true } => {
                let mut own = self.start(half);
                let (values, places) = own.split_at_mut(half);
                least(values, sign.into());
                match terms.grid.is_along {
                    true => places_along(places, values, &totals[..half], terms, sign.into(), counter),
                    false => places_across(places, values, terms, sign.into(), counter),
                }
                self.join(totals, &own);
            }
        }
    }
}

/// Adds the number of `terms` that are true, each a byte of zero or one, to the `totals`.
pub(super) fn count(totals: &mut [f64], terms: Terms<u8>) {
    vectorized(
        #[inline(always)]
        move || {
            for (index, line) in terms.grid.lines.iter().enumerate() {
                let (totals, flags) = (&mut totals[line.total..], terms.line(index));
                match terms.grid.is_along {
                    true => {
                        totals[0] +=
                            f64::from(flags.iter().fold(0_u32, |sum, &flag| sum.wrapping_add(flag.into())))
                    }
                    false => zip(totals, flags).for_each(|(total, &flag)| *total += f64::from(flag)),
                }
            }
        },
    );
}

/// `exp(x − peak)` for each term below its peak, and zero for the others, line after line.
fn exponentials<T: Real>(terms: Terms<T>, peaks: &[f64]) -> Vec<T> {
    let mut powers = vec![T::from(0.0); terms.grid.lines.len() * terms.grid.len];
    vectorized(
        #[inline(always)]
        || {
            let excess =
                |x: T, peak: T| if x < peak { x + peak * T::from(-1.0) } else { T::from(f32::NEG_INFINITY) };
            for (index, own) in powers.chunks_exact_mut(terms.grid.len).enumerate() {
                let (own, peaks) = (zip(own, terms.line(index)), &peaks[terms.grid.lines[index].total..]);
                let first = T::from_double(peaks[0]);
                match terms.grid.is_along {
                    true => own.for_each(|(own, &x)| *own = excess(x, first)),
                    false => {
                        zip(own, peaks).for_each(|((own, &x), &peak)| *own = excess(x, T::from_double(peak)))
                    }
                }
            }
            for power in &mut powers {
                *power = power.branchless_exp();
            }
        },
    );
    powers
}

#[inline(always)]
fn is_extreme<T: Real>(x: T, extreme: T) -> bool {
    (x == extreme) | x.partial_cmp(&x).is_none()
}

/// Finds the earliest place of each of the `least` values, unless a lesser one is `known`.
fn places_along<T: Real>(
    places: &mut [f64],
    least: &[f64],
    known: &[f64],
    terms: Terms<T>,
    sign: T,
    counter: usize,
) {
    let grid = terms.grid;
    vectorized(
        #[inline(always)]
        move || {
            for (result, (place, (&least, &known))) in zip(places, zip(least, known)).enumerate() {
                for row in 0..if least > known { 0 } else { grid.rows } {
                    let (line, extreme, mut from) =
                        (terms.line(result * grid.rows + row), T::from_double(least) * sign, 0);
                    while let Some(lane) = find(line, from, |x| is_extreme(x, extreme)) {
                        *place = place
                            .min(counter.wrapping_add_signed(grid.count_at(row * grid.len + lane)) as f64);
                        if grid.rising_terms() >= grid.len {
                            break;
                        }
                        from = (lane + 1).next_multiple_of(grid.rising_terms());
                    }
                }
            }
        },
    );
}

/// Finds the earliest place of each of the `least` values.
fn places_across<T: Real>(places: &mut [f64], least: &[f64], terms: Terms<T>, sign: T, counter: usize) {
    let (grid, mut scratch) = (terms.grid, vec![sign; 2 * terms.grid.len]);
    let (extremes, rows) = scratch.split_at_mut(grid.len);
    let step = grid.count_at(usize::from(grid.rows > 1)) as f64;
    vectorized(
        #[inline(always)]
        move || {
            for (sheet, (places, least)) in
                zip(places.chunks_mut(grid.len), least.chunks(grid.len)).enumerate()
            {
                zip(&mut *extremes, least)
                    .for_each(|(extreme, &least)| *extreme = T::from_double(least) * sign);
                rows.fill(T::from(f32::INFINITY));
                for row in 0..grid.rows {
                    let number = T::from(row as f32);
                    for (own, (&x, &extreme)) in
                        zip(&mut *rows, zip(terms.line(sheet * grid.rows + row), &*extremes))
                    {
                        let found = if is_extreme(x, extreme) { number } else { T::from(f32::INFINITY) };
                        *own = own.lesser(found);
                    }
                }
                zip(places, &*rows).for_each(|(place, &row)| *place = counter as f64 + row.into() * step);
            }
        },
    );
}

/// Replaces a value and its place by a lesser one, or by an equal one at an earlier place. NaN is the least of all.
#[inline(always)]
fn keep_earliest_least((own, own_place): (&mut f64, &mut f64), value: f64, place: f64) {
    let is_earlier = place < *own_place;
    let wins = (value < *own) | (value == *own) & is_earlier | value.is_nan() & (!own.is_nan() | is_earlier);
    // A choice between a new value and the old would become a masked store, which is slow.
    let blend = |old: f64, new: f64| {
        f64::from_bits(old.to_bits() ^ (old.to_bits() ^ new.to_bits()) & u64::from(wins).wrapping_neg())
    };
    (*own, *own_place) = (own.lesser(value), blend(*own_place, place));
}
