//! The steps of the QR iteration, with two shifts to a bulge, for real and complex matrices alike.

use std::ops::Range;

use num_complex::Complex64;

use super::dense::{Dense, power_of_two, squared};
use crate::backend::cpu::runtime::vectors::vectorized;
use crate::backend::cpu::typed::{Native, real, size};
use crate::backend::{Chain, MatMut};

/// Whether the subdiagonal entry in row `k` can be set to zero without changing even a small eigenvalue beside it (Ahues and Tisseur, 1997).
#[inline(always)]
pub(super) fn is_negligible<T: Native>(h: &Dense<T>, k: usize, floor: f64) -> bool {
    let (below, epsilon) = (size(h[(k, k - 1)]), T::DTYPE.epsilon());
    let mut nearby = size(h[(k - 1, k - 1)]) + size(h[(k, k)]);
    if nearby == 0.0 {
        nearby = size(h[(k + 1, k)]) + if k > 1 { size(h[(k - 1, k - 2)]) } else { 0.0 };
    }
    if below <= floor || below > epsilon * nearby {
        return below <= floor;
    }
    let (above, own, gap) = (size(h[(k - 1, k)]), size(h[(k, k)]), size(h[(k - 1, k - 1)] - h[(k, k)]));
    let unit = below.max(above) + own.max(gap);
    below.min(above) * (below.max(above) / unit)
        <= floor.max(epsilon * (own.min(gap) * (own.max(gap) / unit)))
}

pub(super) fn chase_chain<T: Native>(
    window: MatMut,
    u: MatMut,
    Chain { shifts, first_row, steps, floor }: Chain,
) {
    let (mut h, mut z) = (Dense::<T>::copy_of(window.view()), Dense::identity(window.rows()));
    let (n, whole) = (h.rows, 0..h.rows);
    vectorized(
        #[inline(always)]
        || {
            for lead in first_row..first_row + steps {
                for (bulge, &shifts) in shifts.iter().enumerate() {
                    let lag = Chain::SPACING * bulge;
                    let Some(row) = lead.checked_sub(lag).filter(|row| row + 1 < n) else { continue };
                    // These columns of U are zero above the row where this bulge began, and each earlier bulge has filled two more under it.
                    let filled = first_row.saturating_sub(lag)..n.min(row + 3 + 2 * bulge);
                    move_bulge(&mut h, row, &whole, &whole, shifts).reflect_columns(&mut z, row, filled);
                }
            }
        },
    );
    let lag = Chain::SPACING * (shifts.len() - 1);
    for k in first_row.saturating_sub(lag).max(1)..(first_row + steps).saturating_sub(lag).min(n) {
        if is_negligible(&h, k, floor) {
            h[(k, k - 1)] = T::default();
        }
    }
    h.store(window);
    z.store(u);
}

/// Moves the bulge at `row` down by one, or makes one from the `shifts` at the top of the `block`.
#[inline(always)]
pub(super) fn move_bulge<T: Native>(
    h: &mut Dense<T>,
    row: usize,
    block: &Range<usize>,
    span: &Range<usize>,
    shifts: [Complex64; 2],
) -> Reflector<T> {
    let reflector = if row == block.start {
        Reflector::clearing(&mut first_column(h, row, shifts))
    } else {
        let mut column = [h[(row, row - 1)], h[(row + 1, row - 1)], h[(row + 2, row - 1)]];
        let reflector = Reflector::clearing(&mut column);
        [h[(row, row - 1)], h[(row + 1, row - 1)], h[(row + 2, row - 1)]] = column;
        reflector
    };
    let adjoint = Reflector {
        tail: reflector.tail.map(|v| v.conj_if(true)),
        weights: reflector.weights.map(|w| w.conj_if(true)),
    };
    h.mix_rows(
        row,
        row..span.end,
        #[inline(always)]
        |run| adjoint.times(run),
    );
    reflector.reflect_columns(h, row, span.start..block.end.min(row + 4));
    reflector
}

/// A multiple of the first column of `(H − σ₁)(H − σ₂)`, for the block that begins at `k`.
fn first_column<T: Native>(h: &Dense<T>, k: usize, [first, second]: [Complex64; 2]) -> [T; 3] {
    let entry = |i: usize, j: usize| h[(k + i, k + j)].to_complex64();
    let unit = (size(entry(0, 0) - second) + size(entry(1, 0))).max(f64::MIN_POSITIVE);
    let below = entry(1, 0) / unit;
    [
        (entry(0, 0) - first) * ((entry(0, 0) - second) / unit) + entry(0, 1) * below,
        ((entry(0, 0) - first) + (entry(1, 1) - second)) * below,
        entry(2, 1) * below,
    ]
    .map(T::from_complex64)
}

/// `I − τ v vᴴ`, of order three.
#[derive(Clone, Copy)]
pub(super) struct Reflector<T> {
    /// The entries of `v` after its leading one.
    tail: [T; 2],
    /// `τ v̄`.
    weights: [T; 3],
}

impl<T: Native> Reflector<T> {
    /// The reflector whose adjoint takes `x` to `(β, 0, 0)`, which overwrites it.
    #[inline(always)]
    fn clearing(x: &mut [T; 3]) -> Self {
        let zero = T::default();
        if x[1] == zero && x[2] == zero {
            return Self { tail: [zero; 2], weights: [zero; 3] };
        }
        let (mut wide, mut squares, mut unit) =
            (x.map(T::to_complex64), squared(x[0]) + (squared(x[1]) + squared(x[2])), 1.0);
        if squares < power_of_two(-900) {
            (wide, unit) = (wide.map(|entry| entry * power_of_two(600)), power_of_two(-600));
            squares = wide.iter().map(Complex64::norm_sqr).sum();
        }
        let beta = -squares.sqrt().copysign(wide[0].re);
        let gap = wide[0] - beta;
        let over_gap = |entry: Complex64| match T::DTYPE.is_complex() {
            true => T::from_complex64(entry * gap.inv()),
            false => real(entry.re / gap.re),
        };
        let (tau, tail) = (T::from_complex64(-gap / beta), [over_gap(wide[1]), over_gap(wide[2])]);
        *x = [real(beta * unit), zero, zero];
        Self { tail, weights: [tau, tau * tail[0].conj_if(true), tau * tail[1].conj_if(true)] }
    }

    /// A row of three entries times the reflector.
    #[inline(always)]
    fn times(self, [x, y, z]: [T; 3]) -> [T; 3] {
        let sum = x + y * self.tail[0] + z * self.tail[1];
        [x - sum * self.weights[0], y - sum * self.weights[1], z - sum * self.weights[2]]
    }

    #[inline(always)]
    pub fn reflect_columns(self, a: &mut Dense<T>, left: usize, rows: Range<usize>) {
        a.mix_columns(
            left,
            rows,
            #[inline(always)]
            move |run| self.times(run),
        );
    }
}
