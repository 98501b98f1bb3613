//! Eigenvalues and vectors of small Hermitian matrices: Householder's reduction and then implicit QL, or for a graded
//! matrix Jacobi's method.

use std::iter::zip;

use super::one_stage::Tridiagonalizer;
use super::packs::Packed;
use super::rotation::{self, Rotation};
use super::tridiagonal::diagonalize;
use super::vectors::{axpy, binade, dot, max_part};
use crate::backend::cpu::runtime::vectors::vectorized;
use crate::backend::cpu::typed::real;
use crate::backend::{BANDWIDTH, MatMut};

struct Solver<T: Packed> {
    n: usize,
    /// Column-major: the matrix, then its reflectors, then its eigenvectors.
    a: Vec<T>,
    /// The product of Jacobi's rotations. It is empty until a member needs it.
    rotations: Vec<T>,
    taus: [T; BANDWIDTH],
    tridiagonalizer: Tridiagonalizer<T>,
    d: [f64; BANDWIDTH],
    e: [f64; BANDWIDTH],
}

pub(crate) fn eigh<T: Packed>(mut values: MatMut, mut a: MatMut, with_vectors: bool, grading: f64) {
    let (n, zeros, real_zeros) = (a.rows(), [T::default(); BANDWIDTH], [0.0; BANDWIDTH]);
    assert!(!a.is_conjugated());
    let mut solver = Solver {
        n,
        a: vec![T::default(); n * n],
        rotations: Vec::new(),
        taus: zeros,
        tridiagonalizer: Tridiagonalizer::new(n),
        d: real_zeros,
        e: real_zeros,
    };
    for member in 0..a.batch_size() {
        let mut matrix = a.view_mut().members(member..member + 1).stored::<T>();
        for (i, j) in (0..n).flat_map(|j| (j..n).map(move |i| (i, j))) {
            let entry = if i == j { real(matrix[(i, i)].to_complex64().re) } else { matrix[(i, j)] };
            (solver.a[j + i * n], solver.a[i + j * n]) = (entry.conj_if(true), entry);
        }
        let has_converged = vectorized(
            #[inline(always)]
            || solver.solve(with_vectors, grading),
        );
        let (mut sorted, d) = (values.view_mut().members(member..member + 1).stored::<f64>(), &solver.d[..n]);
        if !has_converged {
            sorted.fill(f64::NAN);
            continue;
        }
        for (j, column) in solver.a.chunks(n).enumerate() {
            let rank = (0..n).filter(|&k| (d[k], k) < (d[j], j)).count();
            sorted[(rank, 0)] = d[j];
            if with_vectors {
                matrix.as_mut().col_mut(rank).copy_from(faer::ColRef::from_slice(column));
            }
        }
    }
}

impl<T: Packed> Solver<T> {
    /// Leaves the values in `d`, and says whether they have converged.
    #[inline(always)]
    fn solve(&mut self, with_vectors: bool, grading: f64) -> bool {
        let n = self.n;
        for (size, column) in zip(&mut self.e, self.a.chunks(n)) {
            *size = column.iter().copied().map(max_part).fold(0.0, f64::max);
        }
        let peak = self.e[..n].iter().copied().fold(T::DTYPE.least_normal(), f64::max);
        let is_small = |j: usize| {
            self.e[j] > 0.0 && max_part(self.a[j + j * n]).max(self.e[j] / peak * self.e[j]) < grading * peak
        };
        if (0..n).any(is_small) {
            return self.rotate_to_diagonal(with_vectors, peak);
        }
        // QL's tolerances are for entries near one.
        let unit = binade(peak);
        self.a.iter_mut().for_each(|entry| *entry = entry.scaled(real(unit.recip())));
        let Self { a, taus, tridiagonalizer, d, e, .. } = self;
        tridiagonalizer.reduce(faer::MatMut::from_column_major_slice_mut(a, n, n), |k, tau, entries| {
            (taus[k], [d[k], e[k]]) = (tau, entries)
        });
        if with_vectors {
            self.multiply_reflectors();
        }
        let vectors = if with_vectors { &mut self.a[..] } else { &mut [] };
        let has_converged = diagonalize(&mut self.d[..n], &mut self.e[..n], vectors, T::DTYPE.epsilon());
        self.d[..n].iter_mut().for_each(|value| *value *= unit);
        has_converged
    }

    /// Jacobi's method. An entry is negligible only beside its own two diagonal entries, which is what keeps small values
    /// accurate (Demmel and Veselić, 1992). If the matrix is indefinite, the largest rows must also go first. Their sizes are in `e`.
    #[inline(always)]
    fn rotate_to_diagonal(&mut self, with_vectors: bool, peak: f64) -> bool {
        let (n, roundoff) = (self.n, T::DTYPE.epsilon() / 2.0);
        let Self { a, rotations, d, e, .. } = self;
        let mut order: [usize; BANDWIDTH] = std::array::from_fn(|j| j);
        order[..n].sort_by(|&j, &k| e[k].total_cmp(&e[j]));
        rotations.clear();
        rotations.extend(
            (0..n * n).filter(|_| with_vectors).map(|place| real::<T>(f64::from(place % (n + 1) == 0))),
        );
        (0..n).for_each(|j| d[j] = a[j + j * n].to_complex64().re);
        for sweep in 0..2 * rotation::PATIENCE {
            let floor = if sweep < rotation::PATIENCE { T::DTYPE.least_normal() } else { peak };
            let mut has_rotated = false;
            for (j, k) in (0..n).flat_map(|j| (j + 1..n).map(move |k| (order[j], order[k]))) {
                let (p, q) = (j.min(k), j.max(k));
                let entry = a[p + q * n].to_complex64();
                let size = if T::DTYPE.is_complex() { entry.norm() } else { entry.re.abs() };
                if size <= roundoff * (d[p].abs().sqrt() * d[q].abs().sqrt()).max(floor) {
                    continue;
                }
                let rotation = Rotation::new(d[q] - d[p], entry, size);
                (d[p], d[q]) = (d[p] - rotation.tangent * size, d[q] + rotation.tangent * size);
                for matrix in [&mut *a, &mut *rotations].into_iter().filter(|matrix| !matrix.is_empty()) {
                    let (left, right) = matrix.split_at_mut(q * n);
                    rotation.apply(&mut left[p * n..][..n], &mut right[..n]);
                }
                (a[p + q * n], a[q + p * n]) = (T::default(), T::default());
                for k in 0..n {
                    (a[p + k * n], a[q + k * n]) = (a[k + p * n].conj_if(true), a[k + q * n].conj_if(true));
                }
                has_rotated = true;
            }
            if !has_rotated {
                a[..rotations.len()].copy_from_slice(rotations);
                return true;
            }
        }
        false
    }

    /// Last to first, so that each reflector is used before the product grows over it.
    #[inline(always)]
    fn multiply_reflectors(&mut self) {
        let n = self.n;
        for j in (0..n).rev() {
            let (earlier, product) = self.a.split_at_mut(j * n);
            product[j..n].fill(T::default());
            product.chunks_mut(n).enumerate().for_each(|(k, column)| column[j] = real(f64::from(k == 0)));
            if j > 0 && self.taus[j - 1] != T::default() {
                let v = &earlier[(j - 1) * n + j..];
                for column in product.chunks_mut(n) {
                    let weight = -self.taus[j - 1] * dot(v, &column[j..]);
                    axpy(&mut column[j..], weight, v);
                }
            }
        }
    }
}
