//! Householder's reductions to two diagonals, for a matrix that fits the cache.
//!
//! Half of their work is products with a vector, which no blocking speeds up. So each step's update waits for the next step's
//! product, and the two share one pass over the matrix. A pass begins at a whole pack: vectors are zero in the finished rows.

use std::iter::zip;

use super::packs::{LANES, Packed, entry, lanewise, pack, sum};
use super::vectors::{make_reflector, make_two_sided};
use crate::backend::MatMut;
use crate::backend::cpu::runtime::vectors::{prevent_loop_vectorization, vectorized};
use crate::backend::cpu::typed::as_slice;

/// The reduction of Hermitian matrices of one order, which keeps its workspace from one to the next.
pub(super) struct Tridiagonalizer<T: Packed> {
    /// The columns in turn, each from the pack that has its diagonal entry, and then four vectors.
    packs: Vec<T::Pack>,
    /// Two vectors, padded to whole packs.
    entries: Vec<T>,
}

impl<T: Packed> Tridiagonalizer<T> {
    pub fn new(n: usize) -> Self {
        let height = n.div_ceil(LANES);
        let len = (0..n).map(|j| height - j / LANES).sum::<usize>() + 4 * height;
        Self { packs: vec![T::Pack::default(); len], entries: vec![T::default(); 2 * height * LANES] }
    }

    /// Reads both triangles of `a`, and leaves the vector of each reflector, with its leading one, under the diagonal. `record` is
    /// given each column's index, its `τ`, and its two entries of the tridiagonal matrix.
    #[inline(always)]
    pub fn reduce(&mut self, mut a: faer::MatMut<T>, mut record: impl FnMut(usize, T, [f64; 2])) {
        let (n, height, zero) = (a.nrows(), a.nrows().div_ceil(LANES), T::Pack::default());
        let (reflector, image) = self.entries.split_at_mut(height * LANES);
        let (vectors, mut trailing) = self.packs.split_at_mut(4 * height);
        let mut rest = &mut *trailing;
        image.fill(T::default());
        for j in 0..n {
            let (column, top) =
                (rest.split_off_mut(..height - j / LANES).expect("there is space"), j / LANES * LANES);
            image[top..n].copy_from_slice(&as_slice(a.as_mut().col_mut(j))[top..]);
            pack(column, &image[top..]);
        }
        vectors.fill(zero);
        // The update `A −= v wᴴ + w vᴴ` is pending, and `y` becomes `A u` for the next reflector.
        let mut vectors = vectors.chunks_mut(height.max(1));
        let [mut v, w, mut u, y] = std::array::from_fn(|_| vectors.next().unwrap_or_default());

        for k in 0..n {
            let (top, below) = (k / LANES, k + 1..n);
            let column = trailing.split_off_mut(..height - top).expect("there is such a column");
            let (v_k, w_k) = (entry::<T>(v, k).conj_if(true), entry::<T>(w, k).conj_if(true));
            for (i, own) in zip(top.., &*column) {
                prevent_loop_vectorization();
                let updated = lanewise(
                    [own, &v[i], &w[i]],
                    #[inline(always)]
                    |[a, v, w]: [T; 3]| a - (v * w_k + w * v_k),
                );
                (0..LANES).for_each(|lane| reflector[i * LANES + lane] = T::lane(&updated, lane));
            }
            let diagonal = reflector[k].to_complex64().re;
            if below.is_empty() {
                return record(k, T::default(), [diagonal, 0.0]);
            }
            reflector[top * LANES..=k].fill(T::default());
            let (tau, beta) = make_reflector(&mut reflector[below.clone()]);
            record(k, tau, [diagonal, beta]);
            as_slice(a.as_mut().col_mut(k))[below.clone()].copy_from_slice(&reflector[below.clone()]);
            pack(&mut u[top..], &reflector[top * LANES..]);

            y[top..].fill(zero);
            let mut rest = &mut *trailing;
            for j in below.clone() {
                let first = j / LANES;
                let column = rest.split_off_mut(..height - first).expect("there is such a column");
                let weights = [entry::<T>(v, j).conj_if(true), entry::<T>(w, j).conj_if(true), reflector[j]];
                image[j] = update_and_multiply(
                    column,
                    &mut y[first..],
                    [&v[first..], &w[first..], &u[first..]],
                    weights,
                );
            }
            below.clone().for_each(|i| image[i] = tau * (image[i] + entry::<T>(y, i)));
            image[top * LANES..=k].fill(T::default());
            make_two_sided(&mut image[below.clone()], tau, &reflector[below]);
            pack(&mut w[top..], &image[top * LANES..]);
            std::mem::swap(&mut v, &mut u);
        }
    }
}

/// Updates a column of a Hermitian matrix, and adds its share of `A u` to `y`. It returns the share of the row that mirrors it,
/// without the first pack, where both triangles are stored.
#[inline(always)]
fn update_and_multiply<T: Packed>(
    column: &mut [T::Pack],
    y: &mut [T::Pack],
    [v, w, u]: [&[T::Pack]; 3],
    [v_j, w_j, u_j]: [T; 3],
) -> T {
    let len = column.len();
    let (y, v, w, u, mut sums) = (&mut y[..len], &v[..len], &w[..len], &u[..len], T::Pack::default());
    macro_rules! updated {
        ($i:expr) => {{
            let new = lanewise(
                [&column[$i], &v[$i], &w[$i]],
                #[inline(always)]
                |[a, v, w]: [T; 3]| a - (v * w_j + w * v_j),
            );
            (column[$i], y[$i]) = (
                new,
                lanewise(
                    [&y[$i], &new],
                    #[inline(always)]
                    |[y, a]: [T; 2]| y + a * u_j,
                ),
            );
            new
        }};
    }
    updated!(0);
    for i in 1..len {
        prevent_loop_vectorization();
        let new = updated!(i);
        sums = lanewise(
            [&sums, &new, &u[i]],
            #[inline(always)]
            |[sum, a, u]: [T; 3]| sum + a.conj_if(true) * u,
        );
    }
    sum(sums)
}

pub(crate) fn tridiagonalize<T: Packed>(diagonals: MatMut, a: MatMut, taus: MatMut) {
    assert!(!a.is_conjugated());
    let (mut diagonals, a, mut taus) = (diagonals.stored::<f64>(), a.stored::<T>(), taus.stored::<T>());
    let mut tridiagonalizer = Tridiagonalizer::new(a.nrows());
    let record = |k: usize, tau: T, entries: [f64; 2]| {
        [diagonals[(k, 0)], diagonals[(k, 1)]] = entries;
        if k < taus.ncols() {
            taus[(0, k)] = tau;
        }
    };
    vectorized(
        #[inline(always)]
        || tridiagonalizer.reduce(a, record),
    );
}

pub(crate) fn bidiagonalize<T: Packed>(diagonals: MatMut, a: MatMut, taus: [MatMut; 2]) {
    assert!(!a.is_conjugated());
    let (mut diagonals, mut a) = (diagonals.stored::<f64>(), a.stored::<T>());
    let [mut left_taus, mut right_taus] = taus.map(MatMut::stored::<T>);
    let (n, height, zero) = (a.nrows(), a.nrows().div_ceil(LANES), T::Pack::default());
    // The pending update is `A −= u yᵀ` after a reflector from the left, and `A −= x vᴴ` after one from the right.
    let [mut columns, mut u, mut x] = [n * height, height, height].map(|len| vec![zero; len]);
    let [mut y, mut v, mut reflector] = [(); 3].map(|()| vec![T::default(); height * LANES]);
    for (j, column) in columns.chunks_mut(height).enumerate() {
        reflector[..n].copy_from_slice(as_slice(a.as_mut().col_mut(j)));
        pack(column, &reflector);
    }
    diagonals[(n - 1, 1)] = 0.0;
    vectorized(
        #[inline(always)]
        || {
            for k in 0..n {
                let (top, below, columns) = (k / LANES, k + 1..n, &mut columns[k * height..]);
                let (u, x) = (&mut u[top..], &mut x[top..]);
                for (j, column) in zip(k.., columns.chunks(height)) {
                    v[j] = (entry::<T>(column, k) - y[j]).conj_if(true);
                }
                let (tau, beta) = make_reflector(&mut v[k..n]);
                (right_taus[(0, k)], diagonals[(k, 0)]) = (tau, beta);
                if below.is_empty() {
                    return;
                }
                below.clone().for_each(|j| a[(k, j)] = v[j].conj_if(true));

                // This pass goes backwards, so each of the two begins with the columns that the other has left in the cache.
                x.fill(zero);
                for (j, column) in zip(k..n, columns.chunks_mut(height)).rev() {
                    let (y_j, weight) = (y[j], tau * v[j]);
                    for (own, (u, x)) in zip(&mut column[top..], zip(&*u, &mut *x)) {
                        prevent_loop_vectorization();
                        let new = lanewise(
                            [&*own, u],
                            #[inline(always)]
                            |[a, u]: [T; 2]| a - u * y_j,
                        );
                        (*own, *x) = (
                            new,
                            lanewise(
                                [&*x, &new],
                                #[inline(always)]
                                |[x, a]: [T; 2]| x + a * weight,
                            ),
                        );
                    }
                }

                below
                    .clone()
                    .for_each(|i| reflector[i] = entry::<T>(columns, i) - entry::<T>(x, i - top * LANES));
                reflector[top * LANES..=k].fill(T::default());
                let (tau, beta) = make_reflector(&mut reflector[below.clone()]);
                (left_taus[(0, k)], diagonals[(k, 1)]) = (tau, beta);
                as_slice(a.as_mut().col_mut(k))[below.clone()].copy_from_slice(&reflector[below.clone()]);
                pack(u, &reflector[top * LANES..]);
                for (j, column) in zip(below, columns[height..].chunks_mut(height)) {
                    let (v_j, mut sums) = (v[j].conj_if(true), zero);
                    for (own, (u, x)) in zip(&mut column[top..], zip(&*u, &*x)) {
                        prevent_loop_vectorization();
                        let new = lanewise(
                            [&*own, x],
                            #[inline(always)]
                            |[a, x]: [T; 2]| a - x * v_j,
                        );
                        (*own, sums) = (
                            new,
                            lanewise(
                                [&sums, u, &new],
                                #[inline(always)]
                                |[sum, u, a]: [T; 3]| sum + u.conj_if(true) * a,
                            ),
                        );
                    }
                    y[j] = tau.conj_if(true) * sum::<T>(sums);
                }
            }
        },
    );
}
