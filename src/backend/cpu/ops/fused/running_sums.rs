//! The compiled loop of a compensated cumulative sum.

use std::iter::zip;
use std::mem::MaybeUninit;

use super::functions::Real;
use super::grid::Terms;
use crate::backend::cpu::runtime::vectors::vectorized;
use crate::backend::fused::SHRINKAGE;

/// The sums so far of a block's results: the plain ones, what rounding has added to them, and those over [`SHRINKAGE`].
pub(super) struct RunningSums([Vec<f64>; 3]);

impl RunningSums {
    pub fn new(width: usize) -> Self {
        Self([-0.0, 0.0, 0.0].map(|start| vec![start; width]))
    }

    /// Adds the `terms` of the next block, and writes the sum after each to `results`, line after line.
    pub fn extend<T: Real>(&mut self, results: &mut [MaybeUninit<T>], terms: Terms<T>) {
        let (grid, [sums, errors, shrunk]) = (terms.grid, &mut self.0);
        vectorized(
            #[inline(always)]
            move || {
                for (index, results) in results.chunks_exact_mut(grid.len).enumerate() {
                    let (first, line) = (grid.lines[index].total, terms.line(index));
                    let states = [&mut sums[first..], &mut errors[first..], &mut shrunk[first..]];
                    match (grid.is_along, grid.parts, states) {
                        (false, _, [sums, errors, shrunk]) => across(results, line, sums, errors, shrunk),
                        (true, 1, states) => along::<T, 1>(results, line, states),
                        (true, _, states) => along::<T, 2>(results, line, states),
                    }
                }
            },
        );
    }
}

/// As arguments of a function, the slices are known not to overlap.
#[inline(always)]
fn across<T: Real>(
    results: &mut [MaybeUninit<T>],
    line: &[T],
    sums: &mut [f64],
    errors: &mut [f64],
    shrunk: &mut [f64],
) {
    let len = line.len();
    let (results, sums, errors, shrunk) =
        (&mut results[..len], &mut sums[..len], &mut errors[..len], &mut shrunk[..len]);
    for i in 0..len {
        results[i].write(add(&mut sums[i], &mut errors[i], &mut shrunk[i], line[i]));
    }
}

#[inline(always)]
fn along<T: Real, const PARTS: usize>(results: &mut [MaybeUninit<T>], line: &[T], states: [&mut [f64]; 3]) {
    let own = |state: &[f64]| *state.first_chunk::<PARTS>().expect("each part has a state");
    let [mut sums, mut errors, mut shrunk] = [own(states[0]), own(states[1]), own(states[2])];
    for (result, x) in zip(results.as_chunks_mut::<PARTS>().0, line.as_chunks::<PARTS>().0) {
        for part in 0..PARTS {
            result[part].write(add(&mut sums[part], &mut errors[part], &mut shrunk[part], x[part]));
        }
    }
    zip(states, [sums, errors, shrunk]).for_each(|(state, own)| state[..PARTS].copy_from_slice(&own));
}

/// Adds `x` by Knuth's two-sum, and returns the sum so far. Subtracting an error of +0 keeps the sign of a zero.
#[inline(always)]
fn add<T: Real>(sum: &mut f64, error: &mut f64, shrunk: &mut f64, x: T) -> T {
    let (old, x, is_double) = (*sum, x.into(), size_of::<T>() == size_of::<f64>());
    let (new, second) = (old + x, (old + x) - old);
    (*sum, *error) = (new, *error + (((new - second) - old) + (second - x)));
    if is_double {
        *shrunk += x / SHRINKAGE;
    }
    let (corrected, beyond) = (new - *error, if is_double { *shrunk * SHRINKAGE } else { new });
    T::from_double(if corrected.abs() < f64::INFINITY { corrected } else { beyond })
}
