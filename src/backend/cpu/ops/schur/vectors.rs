//! The eigenvalues and eigenvectors of a Schur form.

use std::iter::zip;
use std::ops::Range;

use num_complex::{Complex, Complex64};

use super::blocks::{self, Block, Guard};
use super::dense::{Dense, frequency, joins_pair, least_size, power_of_two};
use crate::backend::cpu::ops::eigen::vectors::{axpy, max_part};
use crate::backend::cpu::runtime::vectors::vectorized;
use crate::backend::cpu::typed::{Native, as_slice, real, size};
use crate::backend::{MatMut, MatRef, PackedVectors};
use crate::types::element::Format;

/// Whether a block lies across the line above row `k`.
fn is_cut<T: Native>(t: faer::MatRef<T>, k: usize) -> bool {
    0 < k && k < t.nrows() && joins_pair(t[(k, k - 1)])
}

/// Writes to a complex matrix whose parts are those of `T`.
fn complex_writer<'a, T: Native>(dst: MatMut<'a>) -> impl FnMut((usize, usize), Complex64) + 'a {
    let (mut single, mut double) = match T::DTYPE.format() {
        Some(Format::F32) => (Some(dst.stored::<Complex<f32>>()), None),
        _ => (None, Some(dst.stored::<Complex64>())),
    };
    move |at, value| {
        single.iter_mut().for_each(|dst| dst[at] = Complex::new(value.re as f32, value.im as f32));
        double.iter_mut().for_each(|dst| dst[at] = value);
    }
}

pub(super) fn read_values<T: Native>(values: MatMut, places: Option<MatMut>, t: MatRef, unit: MatRef) {
    let (t, unit) = (t.stored::<T>(), unit.stored::<f64>()[(0, 0)]);
    let frequency_at = |k: usize| if is_cut(t, k) { frequency(t[(k, k - 1)], t[(k - 1, k)]) } else { 0.0 };
    let mut found = Vec::from_iter((0..t.nrows()).map(|k| {
        let Complex64 { re, im } = t[(k, k)].to_complex64();
        (k, Complex64::new(re, if re.is_nan() { re } else { im + frequency_at(k + 1) - frequency_at(k) }))
    }));
    if let Some(places) = places {
        // The sort is stable, so the values of a real matrix stay in their pairs, even where a pair is repeated.
        let key = |z: Complex64| (z.re, z.im.abs(), T::DTYPE.is_complex() && z.im < 0.0);
        found.sort_by(|(_, x), (_, y)| key(*x).partial_cmp(&key(*y)).unwrap_or(std::cmp::Ordering::Equal));
        let mut places = places.stored::<usize>();
        found.iter().enumerate().for_each(|(place, &(k, _))| places[(k, 0)] = place);
    }
    let mut write = complex_writer::<T>(values);
    found.iter().enumerate().for_each(|(place, &(_, value))| write((place, 0), value * unit));
}

pub(super) fn substitute<T: Native>(x: MatMut, t: MatRef, sums: MatRef, rows: Range<usize>) {
    let (whole, mut x, sums) = (t.stored::<T>(), x.stored::<T>(), sums.stored::<T>());
    let [top, end] = [rows.start, rows.end].map(|k| k - usize::from(is_cut(whole, k)));
    let (leaf, mut parts) =
        (Dense::<T>::copy_of(t.block(top..end, top..end)), Dense::<T>::zeros(end - top, 2));
    for j in (top..whole.nrows()).filter(|&j| !is_cut(whole, j)) {
        let (own, order) = (whole[(j, j)], 1 + usize::from(is_cut(whole, j + 1)));
        // T X = X Λ, where Λ = [a μ; −μ a] for a pair. The diagonal block of X is `start`.
        let (mu, start) = match order {
            1 => (T::default(), [T::one(); 2]),
            _ => {
                let (below, above) = (whole[(j + 1, j)], whole[(j, j + 1)]);
                let mu = real::<T>(frequency(below, above));
                (mu, if size(above) < size(below) { [-mu / below, T::one()] } else { [T::one(), mu / above] })
            }
        };
        for part in 0..order {
            let column = parts.column_mut(part);
            if j < end {
                zip(&mut *column, leaf.column(j - top + part))
                    .for_each(|(entry, &t)| *entry = -t * start[part]);
                column[j - top..].fill(T::default());
                column[j - top + part] = start[part];
            } else {
                let known = sums.col(j + part + 1 - rows.end).get(top - rows.start.saturating_sub(1)..);
                zip(column, known.iter()).for_each(|(entry, &sum)| *entry = -sum);
            }
        }
        let guard =
            Guard::with_least_pivot((T::DTYPE.epsilon() * (size(own) + size(mu))).max(least_size::<T>()));
        let shift = Block { order, entries: [[own, mu], [-mu, own]] }.negated();
        let scale = solve_upwards(&mut parts, &leaf, j.min(end) - top, shift, guard);
        for part in 0..order {
            let column = as_slice(x.as_mut().col_mut(j + part));
            column[top..end].copy_from_slice(parts.column(part));
            if scale < 1.0 {
                column[end..].iter_mut().for_each(|entry| *entry = entry.scaled(real(scale)));
            }
        }
    }
}

/// Solves `T X + X B = s C` for the rows above `end`, scales the other rows by `s`, and returns it.
fn solve_upwards<T: Native>(
    x: &mut Dense<T>,
    t: &Dense<T>,
    mut end: usize,
    b: Block<T>,
    guard: Guard,
) -> f64 {
    let mut total = 1.0;
    vectorized(
        #[inline(always)]
        || {
            while end > 0 {
                let top = end - t.block_until(end);
                let mut found = [0, 1].map(|i| [x[(top + i, 0)], x[(top + i, 1)]]);
                let scale = blocks::solve(&mut found, Block::of(t, top, end - top), b, false, guard);
                total *= scale;
                for part in 0..b.order {
                    let column = x.column_mut(part);
                    if scale < 1.0 {
                        column.iter_mut().for_each(|entry| *entry = entry.scaled(real(scale)));
                    }
                    for (i, found) in zip(top..end, found) {
                        column[i] = found[part];
                        axpy(&mut column[..top], -found[part], t.column(i));
                    }
                }
                end = top;
            }
        },
    );
    total
}

pub(super) fn finish<T: Native>(
    vectors: MatMut,
    PackedVectors { entries, t, places, exponents }: PackedVectors,
) {
    let (entries, t, places) = (entries.stored::<T>(), t.stored::<T>(), places.stored::<usize>());
    let exponents = Vec::from_iter(exponents.stored::<f64>().col(0).iter().map(|&exponent| exponent as i32));
    let (mut write, mut vector) = (complex_writer::<T>(vectors), Vec::with_capacity(t.nrows()));
    for j in (0..t.nrows()).filter(|&j| !is_cut(t, j)) {
        let is_pair = is_cut(t, j + 1);
        vector.clear();
        vector.extend(entries.col(j).iter().map(|entry| entry.to_complex64()));
        if is_pair {
            zip(&mut vector, entries.col(j + 1).iter())
                .for_each(|(entry, im)| entry.im = im.to_complex64().re);
        }
        // The exponents may be far outside the range, so the largest entry is brought to about one in the same step.
        let sized = zip(&vector, &exponents).filter(|(entry, _)| max_part(**entry) > 0.0);
        let highest = sized
            .map(|(&entry, exponent)| (max_part(entry).to_bits() >> 52) as i32 - 1023 + exponent)
            .max()
            .unwrap_or(0);
        for (entry, exponent) in zip(&mut vector, &exponents) {
            let half = (exponent - highest) / 2;
            *entry = *entry * power_of_two(half) * power_of_two(exponent - highest - half);
        }
        let (mut leader, mut largest, mut squares) = (0, 0.0, 0.0);
        for (i, own) in vector.iter().map(Complex64::norm_sqr).enumerate() {
            squares += own;
            if own > largest {
                (leader, largest) = (i, own);
            }
        }
        let factor = vector[leader].conj() / (largest.sqrt() * squares.sqrt());
        let (is_complex, place) = (is_pair || T::DTYPE.is_complex(), places[(j, 0)]);
        let partner = is_pair.then(|| places[(j + 1, 0)]);
        for (i, entry) in vector.iter().map(|entry| entry * factor).enumerate() {
            let entry = if is_complex && i != leader || entry.re.is_nan() { entry } else { entry.re.into() };
            write((i, place), entry);
            partner.into_iter().for_each(|partner| write((i, partner), entry.conj()));
        }
    }
}
