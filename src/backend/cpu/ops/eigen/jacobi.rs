//! The SVD of small square matrices, by Hestenes's one-sided Jacobi method.
//!
//! Rotations from the right make the columns of `A V` orthogonal, and their lengths are then the singular values. `U` is
//! the `Q` of those columns, the longest first. Dividing them by their lengths would leave it incomplete where the rank is short.

use std::iter::zip;

use super::vectors::{axpy, dot, make_reflector, real};
use crate::backend::cpu::runtime::vectors::vectorized;
use crate::backend::cpu::typed::Native;
use crate::backend::{BANDWIDTH, MatMut};

/// The sweeps that are given, first for short columns to keep their own digits, and then again to reach those of the
/// norm. Fewer than ten are usual.
const PATIENCE: usize = 20;

pub(crate) fn svd<T: Native>(mut values: MatMut, mut a: MatMut, mut right: Option<MatMut>) {
    assert!(!a.is_conjugated() && right.iter().all(|right| !right.is_conjugated()));
    // Each column of `A V` has that of `V` under it.
    let (n, height) = (a.rows(), a.rows() << usize::from(right.is_some()));
    let mut columns = vec![T::default(); n * height];
    for member in (0..a.batch_size()).map(|member| member..member + 1) {
        let mut matrix = a.view_mut().members(member.clone()).stored::<T>();
        for (j, column) in columns.chunks_mut(height).enumerate() {
            (0..height)
                .for_each(|i| column[i] = if i < n { matrix[(i, j)] } else { real(f64::from(i == n + j)) });
        }
        let mut has_converged = false;
        vectorized(
            #[inline(always)]
            || {
                for sweep in 0..2 * PATIENCE {
                    has_converged = !rotate_all(&mut columns, n, sweep < PATIENCE);
                    if has_converged {
                        break;
                    }
                }
            },
        );
        let measured = columns
            .chunks_mut(height)
            .map(|column| (dot(&column[..n], &column[..n]).to_complex64().re.sqrt(), column));
        let mut sorted = smallvec::SmallVec::<[_; BANDWIDTH]>::from_iter(measured);
        sorted.sort_by(|a, b| b.0.total_cmp(&a.0));
        let mut lengths = values.view_mut().members(member.clone()).stored::<f64>();
        (0..n).for_each(|j| lengths[(j, 0)] = if has_converged { sorted[j].0 } else { f64::NAN });

        let Some(right) = &mut right else { continue };
        let mut right = right.view_mut().members(member).stored::<T>();
        orthonormalize(&mut sorted);
        for (j, (_, column)) in sorted.iter().enumerate() {
            (0..n).for_each(|i| (matrix[(i, j)], right[(i, j)]) = (column[i], column[n + i]));
        }
    }
}

/// One sweep over all pairs. Says whether any was not orthogonal already.
#[inline(always)]
fn rotate_all<T: Native>(columns: &mut [T], n: usize, is_patient: bool) -> bool {
    let (height, epsilon, mut has_rotated) = (columns.len() / n, T::DTYPE.epsilon(), false);
    for q in 1..n {
        let (earlier, later) = columns.split_at_mut(q * height);
        let ys = &mut later[..height];
        for xs in earlier.chunks_mut(height) {
            let product = dot(&xs[..n], &ys[..n]).to_complex64();
            let (of_x, of_y) =
                (dot(&xs[..n], &xs[..n]).to_complex64().re, dot(&ys[..n], &ys[..n]).to_complex64().re);
            let (size, shorter) = (product.norm_sqr().sqrt(), of_x.min(of_y).sqrt());
            let (floor, standard) =
                if is_patient { (epsilon * epsilon, shorter) } else { (epsilon, shorter.max(1.0)) };
            if shorter <= floor || size <= (n as f64 * of_x.max(of_y)).sqrt() * epsilon * standard {
                continue;
            }
            let gap = of_y - of_x;
            let tangent = 2.0 * size / (gap + (gap * gap + 4.0 * size * size).sqrt().copysign(gap));
            let cosine = (1.0 + tangent * tangent).sqrt().recip();
            let (sine, cosine) = (T::from_complex64(product * (cosine * tangent / size)), real(cosine));
            zip(xs, &mut *ys).for_each(|(x, y)| {
                (*x, *y) = (x.scaled(cosine) - sine.conj_if(true) * *y, y.scaled(cosine) + sine * *x)
            });
            has_rotated = true;
        }
    }
    has_rotated
}

/// Overwrites the square at the top of the `columns` with its `Q`, for an `R` whose diagonal is not negative.
fn orthonormalize<T: Native>(columns: &mut [(f64, &mut [T])]) {
    let (n, mut reflections) = (columns.len(), [(T::default(), 0.0); BANDWIDTH]);
    let reflect = |later: &mut [(f64, &mut [T])], tau: T, v: &[T]| {
        for part in later.iter_mut().map(|(_, column)| &mut column[n - v.len()..n]) {
            axpy(part, -tau * dot(v, part), v);
        }
    };
    for j in 0..n {
        let ((_, v), later) = columns[j..].split_first_mut().expect("there is such a column");
        reflections[j] = make_reflector(&mut v[j..n]);
        reflect(later, reflections[j].0.conj_if(true), &v[j..n]);
    }
    for j in (0..n).rev() {
        let ((_, v), later) = columns[j..].split_first_mut().expect("there is such a column");
        let (tau, sign) = (reflections[j].0, real::<T>(reflections[j].1.signum()));
        reflect(later, tau, &v[j..n]);
        v[..j].fill(T::default());
        v[j..n].iter_mut().for_each(|entry| *entry *= -tau * sign);
        v[j] += sign;
    }
}
