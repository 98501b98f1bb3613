//! Reduces a Hermitian band to real tridiagonal form by chasing bulges.
//!
//! A step applies a reflector to the square `D` on the diagonal from both sides, and to the square `B` under that from
//! the right. It makes the next reflector from `B`'s first column, and applies that to `B` from the left. So it touches
//! only its own columns, and may run once the sweep before has made the step after.
//!
//! Threads take runs of sweeps in order, so each waits only for one that is at work.

use std::array::from_fn;
use std::sync::Mutex;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::vectors::{axpy, dot, make_reflector, real, subtract_two, two_sided_weights};
use crate::Result;
use crate::backend::cpu::runtime::memory::try_collect;
use crate::backend::cpu::runtime::threads::{map_reduce, threads};
use crate::backend::cpu::runtime::vectors::vectorized;
use crate::backend::cpu::typed::Native;
use crate::backend::{BANDWIDTH as B, MatMut};
use crate::tuning::cpu::{CHASED_SWEEPS, SPINS_PER_YIELD};

/// A column of the band, with its diagonal entry at index `B`. It has space below for the bulge, and above for the
/// rest of `D`, so that every vector of a step has the same length.
type Column<T> = [T; 3 * B];

/// `I − τ v vᴴ`.
type Reflector<T> = (T, [T; B]);

/// The steps that the last sweep of a run has made. Each has a cache line to itself.
#[derive(Default)]
#[repr(align(64))]
struct Progress(AtomicUsize);

struct Band<T>(*mut Column<T>);

// SAFETY: the threads take turns at the columns, as `chase` sees to.
unsafe impl<T: Send> Sync for Band<T> {}

impl<T> Band<T> {
    fn column(&self, index: usize) -> *mut Column<T> {
        self.0.wrapping_add(index)
    }
}

pub(crate) fn chase<T: Native>(tridiagonal: MatMut, a: MatMut, with_reflectors: bool) -> Result<()> {
    assert!(!a.is_conjugated());
    let (n, a) = (a.rows(), a.stored::<T>());
    let entry = |i: usize, j: usize| match i.max(j) < n && i.abs_diff(j) <= B {
        true if i == j => real(a[(i, i)].to_complex64().re),
        true => a[(i.max(j), i.min(j))].conj_if(i < j),
        false => T::default(),
    };
    let column = |j: usize| from_fn(|place| (j + place).checked_sub(B).map_or(T::default(), |i| entry(i, j)));
    let mut columns: Vec<Column<T>> = try_collect((0..n + B).map(column))?;

    let runs = (n - 1).div_ceil(CHASED_SWEEPS);
    let progress = try_collect((0..runs).map(|_| Progress::default()))?;
    // Sweep `s` has the top of column `n − 1 − s` for its reflectors.
    let (band, sweeps) =
        (Band(columns.as_mut_ptr()), Mutex::new((0..n - 1).zip(a.reverse_cols_mut().col_iter_mut())));
    let work = |_| loop {
        let mut own =
            Vec::from_iter(sweeps.lock().expect("taking sweeps cannot panic").by_ref().take(CHASED_SWEEPS));
        let Some(&(first, _)) = own.first() else { return };
        let (run, mut reflectors) =
            (first / CHASED_SWEEPS, [(T::default(), [T::default(); B]); CHASED_SWEEPS]);
        // Each sweep of the run is one step behind the one before, which keeps their columns in the cache.
        for time in 0..(n - 1 - first).div_ceil(B) + CHASED_SWEEPS {
            if run > 0 {
                wait_for(&progress[run - 1], time + 2);
            }
            for (lag, (sweep, stored)) in own.iter_mut().enumerate().take(time + 1) {
                let (step, reflector) = (time - lag, &mut reflectors[lag]);
                let top = *sweep + 1 + step * B;
                if top >= n {
                    continue;
                }
                // SAFETY: the band has these columns. Earlier sweeps are past them, and later ones wait for this step.
                let (cleared, own) = unsafe {
                    ((step == 0).then(|| &mut *band.column(*sweep)), &mut *band.column(top).cast())
                };
                if let Some(cleared) = cleared {
                    *reflector = clear(&mut cleared[B + 1..][..B]);
                }
                for c in 0..if with_reflectors { B.min(n - top) } else { 0 } {
                    stored[step * B + c] = if c == 0 { reflector.0 } else { reflector.1[c] };
                }
                vectorized(
                    #[inline(always)]
                    || *reflector = chase_step(own, *reflector),
                );
            }
            progress[run].0.store((time + 2).saturating_sub(CHASED_SWEEPS), Release);
        }
        progress[run].0.store(usize::MAX, Release);
    };
    map_reduce(0..threads().min(n / (B * (CHASED_SWEEPS + 1))).max(1), 1, work, |(), ()| ());

    let mut tridiagonal = tridiagonal.stored::<f64>();
    for (j, column) in columns[..n].iter().enumerate() {
        [tridiagonal[(j, 0)], tridiagonal[(j, 1)]] = [B, B + 1].map(|place| column[place].to_complex64().re);
    }
    Ok(())
}

fn wait_for(progress: &Progress, steps: usize) {
    for spins in 1_usize.. {
        match progress.0.load(Relaxed) >= steps {
            true => return std::sync::atomic::fence(Acquire),
            false if spins.is_multiple_of(SPINS_PER_YIELD) => std::thread::yield_now(),
            false => std::hint::spin_loop(),
        }
    }
}

/// Reflects `x` to a multiple of the first unit vector.
#[inline(always)]
fn clear<T: Native>(x: &mut [T]) -> Reflector<T> {
    let mut v: [T; B] = from_fn(|i| std::mem::take(&mut x[i]));
    let (tau, beta) = make_reflector(&mut v);
    x[0] = real(beta);
    (tau, v)
}

#[inline(always)]
fn chase_step<T: Native>(columns: &mut [Column<T>; B], (tau, v): Reflector<T>) -> Reflector<T> {
    // The last row of `D` was in `B` during the sweep before, so its mirror image is out of date.
    for c in 0..B - 1 {
        columns[B - 1][c + 1] = columns[c][2 * B - 1 - c].conj_if(true);
    }
    let mut products = [T::default(); 2 * B];
    for (c, column) in columns.iter().enumerate() {
        axpy(&mut products, v[c], &column[B - c..][..2 * B]);
    }
    let (w, y) = products.split_at_mut(B);
    two_sided_weights(w, tau, &v);
    y.iter_mut().for_each(|entry| *entry *= tau);

    axpy(&mut columns[0][2 * B..], -T::one(), y);
    let (next_tau, u) = clear(&mut columns[0][2 * B..]);
    let u_y = dot(&u, y);
    for (c, column) in columns.iter_mut().enumerate() {
        let ((d, b), weight) = (column[B - c..][..2 * B].split_at_mut(B), v[c].conj_if(true));
        subtract_two(d, (w[c].conj_if(true), &v), (weight, w));
        if c > 0 {
            let z = next_tau.conj_if(true) * (dot(&u, b) - u_y * weight);
            subtract_two(b, (weight, y), (z, &u));
        }
    }
    (next_tau, u)
}
