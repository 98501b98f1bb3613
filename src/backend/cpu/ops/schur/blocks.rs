//! The equation for one block of a matrix that stands between two diagonal blocks of Schur forms. It has up to four unknowns.

use super::dense::Dense;
use crate::backend::cpu::typed::{Native, real, size};

/// A matrix of up to two rows and columns, by rows.
pub(super) type Entries<T> = [[T; 2]; 2];

/// A diagonal block of a Schur form.
#[derive(Clone, Copy)]
pub(super) struct Block<T> {
    pub order: usize,
    pub entries: Entries<T>,
}

impl<T: Native> Block<T> {
    #[inline(always)]
    pub fn of(t: &Dense<T>, top: usize, order: usize) -> Self {
        Self { order, entries: [0, 1].map(|i| [t[(top + i, top)], t[(top + i, top + 1)]]) }
    }

    #[inline(always)]
    pub fn negated(self) -> Self {
        Self { entries: self.entries.map(|[x, y]| [-x, -y]), ..self }
    }
}

/// How the equation is made safe to solve.
#[derive(Clone, Copy)]
pub(super) struct Guard {
    /// A pivot below this size is replaced by it.
    pub least_pivot: f64,
    /// The right-hand side is scaled down if the solution would be much larger than this.
    pub largest_solution: f64,
}

impl Guard {
    pub const NONE: Self = Self { least_pivot: 0.0, largest_solution: f64::INFINITY };

    /// The solution stays so far below overflow that its products with a normalized matrix can be summed.
    pub fn with_least_pivot(least_pivot: f64) -> Self {
        Self { least_pivot, largest_solution: f64::from(1 << 24) }
    }
}

/// Overwrites `x` with the solution of `A X + X B = s C` or, if it `is_stein`, of `X − A X B = s C`. Returns the scale `s ≤ 1`.
#[inline(always)]
pub(super) fn solve<T: Native>(
    x: &mut Entries<T>,
    a: Block<T>,
    b: Block<T>,
    is_stein: bool,
    guard: Guard,
) -> f64 {
    match (a.order, b.order) {
        _ if T::DTYPE.is_complex() => eliminate::<T, 1, 1>(x, a.entries, b.entries, is_stein, guard),
        (1, 1) => eliminate::<T, 1, 1>(x, a.entries, b.entries, is_stein, guard),
        (1, _) => eliminate::<T, 1, 2>(x, a.entries, b.entries, is_stein, guard),
        (_, 1) => eliminate::<T, 2, 2>(x, a.entries, b.entries, is_stein, guard),
        _ => eliminate::<T, 2, 4>(x, a.entries, b.entries, is_stein, guard),
    }
}

/// Gaussian elimination with complete pivoting, for `N` unknowns in `ROWS` rows.
#[inline]
fn eliminate<T: Native, const ROWS: usize, const N: usize>(
    x: &mut Entries<T>,
    a: Entries<T>,
    b: Entries<T>,
    is_stein: bool,
    guard: Guard,
) -> f64 {
    let (mut m, mut c, mut unknowns) = ([[T::default(); N]; N], [T::default(); N], [0; N]);
    for row in 0..N {
        let (i, j) = (row % ROWS, row / ROWS);
        for (col, entry) in m[row].iter_mut().enumerate() {
            let (k, l) = (col % ROWS, col / ROWS);
            let only_if = |holds: bool, term: T| if holds { term } else { T::default() };
            *entry = match is_stein {
                true => only_if(row == col, T::one()) - a[i][k] * b[l][j],
                false => only_if(j == l, a[i][k]) + only_if(i == k, b[l][j]),
            };
        }
        (c[row], unknowns[row]) = (x[i][j], row);
    }
    if c == [T::default(); N] {
        return 1.0;
    }

    let mut least = f64::INFINITY;
    for k in 0..N {
        let (mut largest, mut at) = (-1.0, (k, k));
        for (i, row) in m.iter().enumerate().skip(k) {
            for (j, &entry) in row.iter().enumerate().skip(k) {
                (largest, at) = std::hint::select_unpredictable(
                    size(entry) > largest,
                    (size(entry), (i, j)),
                    (largest, at),
                );
            }
        }
        m.swap(k, at.0);
        c.swap(k, at.0);
        m.iter_mut().for_each(|row| row.swap(k, at.1));
        unknowns.swap(k, at.1);
        if largest < guard.least_pivot {
            m[k][k] = real(guard.least_pivot);
        }
        least = least.min(size(m[k][k]));
        let (pivots, own) = (m[k], c[k]);
        for i in k + 1..N {
            let factor = m[i][k].over(pivots[k]);
            (k + 1..N).for_each(|j| m[i][j] -= factor * pivots[j]);
            c[i] -= factor * own;
        }
    }

    let (peak, mut scale) = (c.iter().fold(0.0, |peak, &entry| size(entry).max(peak)), 1.0);
    if peak > least * guard.largest_solution {
        // The scale itself may underflow, so it is applied in two steps.
        c = c.map(|entry| T::from_complex64(entry.to_complex64() / peak * least));
        scale = least / peak;
    }
    for k in (0..N).rev() {
        c[k] = (k + 1..N).fold(c[k], |rest, j| rest - m[k][j] * c[j]).over(m[k][k]);
        x[unknowns[k] % ROWS][unknowns[k] / ROWS] = c[k];
    }
    scale
}
