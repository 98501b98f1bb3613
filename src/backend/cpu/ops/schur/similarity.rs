//! Unitary similarities of up to four neighbouring rows and columns: those that bring a 2×2 block to Schur form, and those that swap two blocks.

use std::ops::Range;

use num_complex::Complex64;

use super::blocks::{self, Block, Guard};
use super::dense::{Dense, least_size, squared};
use crate::backend::cpu::ops::eigen::vectors::{binade, max_part};
use crate::backend::cpu::runtime::vectors::vectorized;
use crate::backend::cpu::typed::{Native, real, size};

/// `D ← Uᴴ D U`, for a copy `D` of a diagonal block. Both are stored by rows.
pub(super) struct Similarity<T> {
    top: usize,
    order: usize,
    d: [[T; 4]; 4],
    u: [[T; 4]; 4],
}

impl<T: Native> Similarity<T> {
    fn identity(t: &Dense<T>, top: usize, order: usize) -> Self {
        let (mut d, mut u) = ([[T::default(); 4]; 4], [[T::default(); 4]; 4]);
        for i in 0..order {
            (0..order).for_each(|j| d[i][j] = t[(top + i, top + j)]);
            u[i][i] = T::one();
        }
        Self { top, order, d, u }
    }

    /// The similarity that brings the 2×2 block at row `top` to Schur form.
    pub fn standardizing(t: &Dense<T>, top: usize) -> Self {
        let mut similarity = Self::identity(t, top, 2);
        similarity.standardize(0);
        similarity
    }

    /// The similarity that swaps the blocks of these two orders from row `top` on, unless it would perturb them by more than roundoffs
    /// (Bai and Demmel, 1993).
    pub fn swapping(t: &Dense<T>, top: usize, [upper, lower]: [usize; 2]) -> Option<Self> {
        let mut swap = Self::identity(t, top, upper + lower);
        let (old, order, epsilon) = (swap.d, swap.order, T::DTYPE.epsilon());
        if T::DTYPE.is_complex() || order == 2 {
            swap.rotate(0, old[0][1], old[1][1] - old[0][0]);
        } else {
            // With A X − X B = −C, the columns of [X; I] span the invariant subspace of the lower block B.
            let (a, b) = (Block::of(t, top, upper), Block::of(t, top + upper, lower));
            let mut x = [0, 1].map(|i| [-old[i][upper], -old[i][upper + 1]]);
            let [of_a, of_b] = [0..upper, upper..order].map(|own| peak(&old, own.clone(), own));
            let guard = Guard::with_least_pivot((epsilon * of_a.max(of_b)).max(least_size::<T>()));
            let scale = blocks::solve(&mut x, a, b.negated(), false, guard);
            let mut basis = [[T::default(); 2]; 4];
            basis[..upper].copy_from_slice(&x[..upper]);
            (0..lower).for_each(|j| basis[upper + j][j] = real(scale));
            for (i, j) in (0..lower).flat_map(|j| (j..upper + j).rev().map(move |i| (i, j))) {
                let (c, s) = swap.rotate(i, basis[i][j], basis[i + 1][j]);
                let (x, y) = (basis[i], basis[i + 1]);
                basis[i] = [0, 1].map(|k| c * x[k] + s * y[k]);
                basis[i + 1] = [0, 1].map(|k| c * y[k] - s * x[k]);
            }
            let tolerance = (20.0 * epsilon * peak(&old, 0..order, 0..order)).max(least_size::<T>());
            if peak(&swap.d, lower..order, 0..lower) > tolerance {
                return None;
            }
        }
        swap.d[lower..order].iter_mut().for_each(|row| row[..lower].fill(T::default()));
        for (len, from, to) in [(lower, upper, 0), (upper, 0, lower)] {
            match len {
                1 => swap.d[to][to] = old[from][from],
                _ => swap.standardize(to),
            }
        }
        Some(swap)
    }

    /// Rotates the indices `i` and `i + 1` so that the first lies along `(x, y)`. Returns that direction, of length one.
    fn rotate(&mut self, i: usize, x: T, y: T) -> (T, T) {
        if y == T::default() {
            return (T::one(), y);
        }
        let unit = binade(max_part(x).max(max_part(y)).max(f64::MIN_POSITIVE)).recip();
        let [x, y] = [x, y].map(|entry| entry.to_complex64() * unit);
        let length = (x.norm_sqr() + y.norm_sqr()).sqrt();
        let [c, s] = [x, y].map(|entry| T::from_complex64(entry / length));
        let (c_bar, s_bar) = (c.conj_if(true), s.conj_if(true));
        for j in 0..4 {
            let (x, y) = (self.d[i][j], self.d[i + 1][j]);
            (self.d[i][j], self.d[i + 1][j]) = (c_bar * x + s_bar * y, c * y - s * x);
        }
        for row in self.d.iter_mut().chain(&mut self.u) {
            (row[i], row[i + 1]) = (row[i] * c + row[i + 1] * s, row[i + 1] * c_bar - row[i] * s_bar);
        }
        (c, s)
    }

    /// Makes the block at `i` triangular or, if it is real and its eigenvalues are not, gives it equal diagonal entries.
    fn standardize(&mut self, i: usize) {
        let block = |d: &[[T; 4]; 4]| [d[i][i], d[i][i + 1], d[i + 1][i], d[i + 1][i + 1]];
        let [a, b, c, d] = block(&self.d).map(T::to_complex64);
        if !T::DTYPE.is_complex() && a != d && Roots::of(block(&self.d)).is_pair() {
            let (sum, gap) = (b.re + c.re, a.re - d.re);
            // The rotation is by half the angle of (|sum|, ∓gap).
            self.rotate(i, real(sum.abs() + sum.hypot(gap)), real(-gap * sum.signum()));
            (self.d[i][i], self.d[i + 1][i + 1]) = (real(a.re.midpoint(d.re)), real(a.re.midpoint(d.re)));
        }
        let (below, roots) = (self.d[i + 1][i], Roots::of(block(&self.d)));
        if below == T::default() || !T::DTYPE.is_complex() && roots.is_pair() {
            return;
        }
        self.rotate(i, T::from_complex64(roots.reach), below);
        [self.d[i][i], self.d[i + 1][i + 1]] = roots.values.map(T::from_complex64);
        self.d[i + 1][i] = T::default();
    }

    /// Applies the similarity to these rows and columns of `t`, and to all of `q`.
    pub fn apply(&self, t: &mut Dense<T>, span: Range<usize>, q: &mut Dense<T>) {
        match self.order {
            3 if !T::DTYPE.is_complex() => self.apply_of_order::<3>(t, span, q),
            4 if !T::DTYPE.is_complex() => self.apply_of_order::<4>(t, span, q),
            _ => self.apply_of_order::<2>(t, span, q),
        }
    }

    fn apply_of_order<const N: usize>(&self, t: &mut Dense<T>, span: Range<usize>, q: &mut Dense<T>) {
        #[inline(always)]
        fn times<T: Native, const N: usize>(run: [T; N], u: &[[T; 4]; 4], conjugates: bool) -> [T; N] {
            let mut mixed = run;
            for (j, entry) in mixed.iter_mut().enumerate() {
                *entry = run[0] * u[0][j].conj_if(conjugates);
                (1..N).for_each(|k| *entry += run[k] * u[k][j].conj_if(conjugates));
            }
            mixed
        }
        let (top, u) = (self.top, self.u);
        (0..N).for_each(|j| (0..N).for_each(|i| t[(top + i, top + j)] = self.d[i][j]));
        vectorized(
            #[inline(always)]
            move || {
                t.mix_rows::<N>(
                    top,
                    top + N..span.end,
                    #[inline(always)]
                    |run| times(run, &u, true),
                );
                for (matrix, rows) in [(t, span.start..top), {
                    let rows = 0..q.rows;
                    (q, rows)
                }] {
                    matrix.mix_columns::<N>(
                        top,
                        rows,
                        #[inline(always)]
                        |run| times(run, &u, false),
                    );
                }
            },
        );
    }
}

fn peak<T: Native>(d: &[[T; 4]; 4], rows: Range<usize>, cols: Range<usize>) -> f64 {
    d[rows].iter().flat_map(|row| &row[cols.clone()]).fold(0.0, |peak, &entry| size(entry).max(peak))
}

/// The eigenvalues of `[a b; c d]`, each found from the diagonal entry that it is nearer to.
pub(super) struct Roots {
    pub values: [Complex64; 2],
    /// The first value less `d`. Its eigenvector is `(reach, c)`.
    reach: Complex64,
}

impl Roots {
    pub fn of<T: Native>(block: [T; 4]) -> Self {
        let [a, b, c, d] = block.map(T::to_complex64);
        let half_gap = (a - d) / 2.0;
        let unit = binade(size(half_gap).max(size(b).sqrt() * size(c).sqrt()).max(f64::MIN_POSITIVE));
        if size(b) == 0.0 || size(c) == 0.0 {
            return Self { values: [a, d], reach: a - d };
        }
        let (half_gap, product) = (half_gap / unit, (b / unit) * (c / unit));
        let root = square_root(half_gap * half_gap + product);
        let reach = half_gap + if (half_gap.conj() * root).re < 0.0 { -root } else { root };
        let pull = product * reach.conj() / squared(reach) * unit;
        Self { values: [a + pull, d - pull], reach: reach * unit }
    }

    /// Whether the values of a real block are a conjugate pair.
    pub fn is_pair(&self) -> bool {
        self.reach.im != 0.0
    }
}

/// Either square root of a number of moderate size. num-complex's takes an angle and its sine, which is slow.
fn square_root(z: Complex64) -> Complex64 {
    let larger = (if z.im == 0.0 { z.re.abs() } else { z.re.abs().midpoint(z.norm()) }).sqrt();
    let smaller = if z.im == 0.0 { 0.0 } else { z.im / (2.0 * larger) };
    if z.re < 0.0 { Complex64::new(smaller, larger) } else { Complex64::new(larger, smaller) }
}
