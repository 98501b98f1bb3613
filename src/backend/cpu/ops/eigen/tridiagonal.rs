//! The eigenproblem of a real tridiagonal matrix, by the implicit QL iteration.

use std::iter::zip;

use super::vectors::{binade, least_safe_squares};
use crate::backend::cpu::runtime::vectors::vectorized;
use crate::backend::cpu::typed::{Native, as_slice, real};
use crate::backend::{MatMut, MatRef};

/// QL gets this many sweeps to make an eigenvalue accurate relative to itself, and then as many again to make it accurate
/// relative to the norm. Two or three are usual.
const PATIENCE: usize = 30;
/// The columns of the vectors are padded to a multiple of this, so that no rotation has a remainder.
const PADDING: usize = 8;

pub(crate) fn eigh<T: Native>(values: MatMut, vectors: MatMut, first: usize, diagonals: MatRef) {
    let (n, diagonals, mut values) = (diagonals.rows(), diagonals.stored::<f64>(), values.stored::<f64>());
    let peak = diagonals
        .col_iter()
        .flat_map(|entries| entries.iter())
        .fold(f64::MIN_POSITIVE, |peak, entry| peak.max(entry.abs()));
    let unit = binade(peak);
    let [mut d, mut e] = [0, 1].map(|k| Vec::from_iter(diagonals.col(k).iter().map(|entry| entry / unit)));
    let height = if vectors.is_empty() { 0 } else { n.next_multiple_of(PADDING) };
    let mut basis = vec![0.0; n * height];
    basis.iter_mut().step_by(height + 1).for_each(|entry| *entry = 1.0);
    if !vectorized(
        #[inline(always)]
        || diagonalize(&mut d, &mut e, &mut basis, f64::EPSILON),
    ) {
        return values.fill(f64::NAN);
    }
    let mut order = Vec::from_iter(0..n);
    order.sort_by(|&i, &j| d[i].total_cmp(&d[j]));
    order.iter().enumerate().for_each(|(rank, &j)| values[(rank, 0)] = d[j] * unit);
    for (column, &j) in zip(vectors.stored::<T>().col_iter_mut(), &order[first..]) {
        zip(as_slice(column), &basis[j * height..]).for_each(|(entry, &own)| *entry = real(own));
    }
}

/// Leaves the eigenvalues in `d`, and says whether they have converged to this `epsilon`. The entries are near one, and `e` is as
/// long as `d`. The column-major `vectors`, which may be empty, are multiplied by the eigenvectors.
#[inline(always)]
pub(super) fn diagonalize<T: Native>(d: &mut [f64], e: &mut [f64], vectors: &mut [T], epsilon: f64) -> bool {
    let (n, height, roundoff) = (d.len(), vectors.len() / d.len(), epsilon / 2.0);
    // QL keeps the digits of small values if the large entries are at the bottom.
    if d[0].abs() > d[n - 1].abs() {
        d.reverse();
        e[..n - 1].reverse();
        vectors.reverse();
        vectors.chunks_mut(height.max(1)).for_each(<[T]>::reverse);
    }
    for top in 0..n {
        for sweeps in 0.. {
            let floor = if sweeps < PATIENCE { roundoff } else { 1.0 };
            let splits = |&i: &usize| e[i].abs() <= roundoff * (d[i].abs() + d[i + 1].abs() + floor);
            match (top..n - 1).find(splits).unwrap_or(n - 1) {
                bottom if bottom == top => break,
                _ if sweeps == 2 * PATIENCE => return false,
                bottom => {
                    sweep(&mut d[top..=bottom], &mut e[top..=bottom], &mut vectors[top * height..], height)
                }
            }
        }
    }
    true
}

/// One step of QL, with Wilkinson's shift. Each of the `vectors` has this `height`.
#[inline(always)]
fn sweep<T: Native>(d: &mut [f64], e: &mut [f64], vectors: &mut [T], height: usize) {
    let (bottom, slope) = (d.len() - 1, (d[1] - d[0]) / (2.0 * e[0]));
    let mut g = d[bottom] - d[0] + e[0] / (slope + (slope * slope + 1.0).sqrt().copysign(slope));
    let (mut c, mut s, mut moved) = (1.0, 1.0, 0.0);
    for i in (0..bottom).rev() {
        let (f, b) = (s * e[i], c * e[i]);
        let squares = f * f + g * g;
        // The bulge has underflowed, so the matrix splits here.
        if squares < least_safe_squares::<f64>() {
            (d[i + 1], e[i + 1], e[bottom]) = (d[i + 1] - moved, 0.0, 0.0);
            return;
        }
        e[i + 1] = squares.sqrt();
        (s, c) = (f / e[i + 1], g / e[i + 1]);
        let lower = d[i + 1] - moved;
        let r = (d[i] - lower) * s + 2.0 * c * b;
        moved = s * r;
        (d[i + 1], g) = (lower + moved, c * r - b);
        let ((left, right), c, s) =
            (vectors[i * height..][..2 * height].split_at_mut(height), real::<T>(c), real::<T>(s));
        zip(left, right).for_each(|(x, y)| (*x, *y) = (x.scaled(c) - y.scaled(s), x.scaled(s) + y.scaled(c)));
    }
    (d[0], e[0], e[bottom]) = (d[0] - moved, g, 0.0);
}
