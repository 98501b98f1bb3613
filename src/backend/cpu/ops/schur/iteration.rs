//! The whole Schur form of a small matrix: Hessenberg form, and the QR iteration with one bulge at a time.

use std::ops::Range;

use num_complex::Complex64;

use super::balance::balance;
use super::bulge::{is_negligible, move_bulge};
use super::dense::{Dense, least_size};
use super::similarity::{Roots, Similarity};
use crate::backend::cpu::ops::eigen::vectors::{axpy, dot, make_reflector};
use crate::backend::cpu::runtime::vectors::vectorized;
use crate::backend::cpu::typed::{Native, real, size};
use crate::backend::{Balancing, Chain, MatMut, Status};

/// The sweeps without a deflation after which a subdiagonal entry need only be small beside the norm, and those after which the iteration
/// gives up. Fewer than four are usual.
const PATIENT_SWEEPS: usize = 60;
const MOST_SWEEPS: usize = 300;

pub(super) fn small_schur<T: Native>(mut a: MatMut, q: MatMut, mut balancing: Balancing) {
    let (n, is_finite) = (a.rows(), balance::<T>(a.view_mut(), &mut balancing));
    let (mut t, mut z) = (Dense::<T>::copy_of(a.view()), Dense::zeros(q.cols(), n));
    let origins = balancing.record.view().stored::<f64>().col(Balancing::ORIGIN);
    (0..q.cols()).for_each(|j| z[(origins[j] as usize, j)] = T::one());
    if is_finite {
        reduce_to_hessenberg(&mut t, &mut z, n);
        if iterate(&mut t, &mut z, 0) {
            t.store(a);
            if !q.is_empty() {
                z.store(q);
            }
            return;
        }
        balancing.status.stored::<usize>()[(0, 0)] = Status::NOT_CONVERGED;
    }
    let nan = T::from_complex64(Complex64::new(f64::NAN, f64::NAN));
    [a, q].into_iter().for_each(|matrix| matrix.stored::<T>().fill(nan));
}

/// Reduces the leading block of this `order`, under which `h` is zero.
pub(super) fn reduce_to_hessenberg<T: Native>(h: &mut Dense<T>, q: &mut Dense<T>, order: usize) {
    let mut workspace = vec![T::default(); order + h.rows];
    let (v, image) = workspace.split_at_mut(order);
    vectorized(
        #[inline(always)]
        || {
            for k in 0..order.saturating_sub(2) {
                let (below, v) = (k + 1..order, &mut v[k + 1..]);
                let column = &mut h.column_mut(k)[below.clone()];
                if column[1..].iter().all(|&entry| entry == T::default()) {
                    continue;
                }
                v.copy_from_slice(column);
                let (tau, beta) = make_reflector(v);
                column.fill(T::default());
                column[0] = real(beta);
                for j in k + 1..h.cols {
                    let column = &mut h.column_mut(j)[below.clone()];
                    axpy(column, -tau.conj_if(true) * dot(v, column), v);
                }
                for (rows, matrix) in [(order, &mut *h), (q.rows, &mut *q)] {
                    let image = &mut image[..rows];
                    image.fill(T::default());
                    for (j, &weight) in below.clone().zip(&*v) {
                        axpy(image, weight, matrix.column(j));
                    }
                    for (j, &weight) in below.clone().zip(&*v) {
                        axpy(matrix.column_mut(j), -tau * weight.conj_if(true), image);
                    }
                }
            }
        },
    );
}

/// Brings a Hessenberg matrix to Schur form from row `first` on, and returns whether it has converged. If `q` has no rows, only the diagonal
/// blocks are right.
pub(super) fn iterate<T: Native>(h: &mut Dense<T>, q: &mut Dense<T>, first: usize) -> bool {
    let (mut end, mut top, mut sweeps) = (h.rows, first, 0);
    while end > first {
        let floor = match sweeps {
            ..PATIENT_SWEEPS => least_size::<T>(),
            _ => {
                T::DTYPE.epsilon()
                    * (top + 1..end).fold(0.0, |peak, k| size(h[(k, k - 1)]).max(size(h[(k, k)])).max(peak))
            }
        };
        top = (first + 1..end).rfind(|&k| is_negligible(h, k, floor)).unwrap_or(first);
        if top > first {
            h[(top, top - 1)] = T::default();
        }
        let span = if q.rows == 0 { top..end } else { 0..h.rows };
        if end - top <= 2 {
            if end - top == 2 {
                Similarity::standardizing(h, top).apply(h, span, q);
            }
            (end, sweeps) = (top, 0);
        } else if sweeps < MOST_SWEEPS {
            sweeps += 1;
            let shifts = shifts(h, top..end, sweeps);
            sweep(h, q, top..end, span, shifts);
        } else {
            return false;
        }
    }
    true
}

/// The shifts for an unreduced `block` that has had this many `sweeps`. Every tenth are made up, to break a cycle.
fn shifts<T: Native>(h: &Dense<T>, block: Range<usize>, sweeps: usize) -> [Complex64; 2] {
    let k = block.end - 1;
    if sweeps.is_multiple_of(10) {
        let (at, row) = if sweeps.is_multiple_of(20) { (k, k) } else { (block.start, block.start + 2) };
        return Chain::exceptional_shifts(
            h[(at, at)].to_complex64(),
            size(h[(row, row - 1)]) + size(h[(row - 1, row - 2)]),
        );
    }
    let roots = Roots::of([h[(k - 1, k - 1)], h[(k - 1, k)], h[(k, k - 1)], h[(k, k)]]);
    // Two shifts on either side of a cluster can stall, which the nearer one twice does not.
    match T::DTYPE.is_complex() {
        true if sweeps < 5 => roots.values,
        false if roots.is_pair() => [roots.values[1], roots.values[1].conj()],
        _ => [roots.values[1]; 2],
    }
}

/// Chases one bulge through an unreduced `block`, and updates the rows and columns of the `span`.
fn sweep<T: Native>(
    h: &mut Dense<T>,
    q: &mut Dense<T>,
    block: Range<usize>,
    span: Range<usize>,
    shifts: [Complex64; 2],
) {
    vectorized(
        #[inline(always)]
        || {
            for row in block.start..block.end - 1 {
                move_bulge(h, row, &block, &span, shifts).reflect_columns(q, row, 0..q.rows);
            }
        },
    );
}
