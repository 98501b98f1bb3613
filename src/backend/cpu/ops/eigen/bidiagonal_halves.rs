//! The SVD of a real bidiagonal matrix, by the divide and conquer of Gu and Eisenstat (1995).
//!
//! The middle row of an upper bidiagonal matrix parts it into two blocks, of which the first has one more column than rows. In
//! the bases of their singular vectors the matrix is `M`, a diagonal `D` with one full row `z`:
//!
//! ```text
//!   d e                  d₁
//!     d e                   d₂
//!       α β       ──▶    z  z  z  z  z        MᵀM = D² + z zᵀ
//!         d e                     d₄
//!           d                        d₅
//! ```
//!
//! So the squares of its values are the roots of an eigenproblem's secular equation. Rounding `d²` changes `d` by less than a
//! roundoff of itself, which is harmless. The errors are in proportion to the norm, so this is not for graded matrices.

use std::iter::zip;

use super::bidiagonal::iterate;
use super::secular::{self, Root};
use super::vectors::{binade, long_dot};
use crate::Result;
use crate::backend::cpu::ops::blas::{both, gemm};
use crate::backend::cpu::runtime::threads::join;
use crate::backend::cpu::runtime::vectors::vectorized;
use crate::backend::cpu::typed::{Native, as_slice, real};
use crate::backend::{Mask, MatMut, MatRef, ONE, ZERO};
use crate::tuning::cpu::{BIDIAGONAL_LEAF, SECULAR_TASK_TERMS};

/// An entry of `z` or a gap of `D` is negligible below this share of the largest entry.
const TOLERANCE: f64 = 4.0 * f64::EPSILON;

/// What a merge needs to know of a block.
#[derive(Default)]
struct Solved {
    /// The singular values. They are NaN if an iteration has not converged.
    values: Vec<f64>,
    /// The first and last rows of the right vectors, which do not depend on the precision of those.
    ends: [Vec<f64>; 2],
}

/// As `bidiagonal::svd`. `R` is the real type of the entries of the `sides`.
pub(crate) fn svd<R: Native>(values: MatMut, sides: [MatMut; 2], diagonals: MatRef) -> Result<()> {
    let (n, mut values) = (diagonals.rows(), values.stored::<f64>());
    let [d, e] = [0, 1].map(|k| Vec::from_iter(diagonals.stored::<f64>().col(k).iter().copied()));
    // The transpose is upper bidiagonal, so its right vectors are the left ones.
    let order = if sides[0].is_empty() { 0 } else { n };
    let square = || diagonals.workspace_of(R::DTYPE, order, order);
    let (mut left, mut right) = (square()?, square()?);
    let solved = solve::<R>(&d, &e[..n - 1], right.view_mut(), left.view_mut())?;
    (0..values.nrows()).for_each(|k| values[(k, 0)] = -solved.values[k]);
    for (side, found) in zip(sides, [left, right]) {
        let parts = side.dtype().parts();
        for (column, found) in
            zip(side.interleaved_parts().stored::<R>().col_iter_mut(), found.view().stored::<R>().col_iter())
        {
            for (entry, &found) in zip(as_slice(column).chunks_exact_mut(parts), found.iter()) {
                entry[parts - 1] = R::default();
                entry[0] = found;
            }
        }
    }
    Ok(())
}

/// Writes the vectors of an upper bidiagonal matrix, by descending values. If `e` is as long as `d`, the matrix has one more column
/// than rows, and the last column of `v` is its null vector. Both are empty if only the values are wanted.
fn solve<R: Native>(d: &[f64], e: &[f64], mut u: MatMut, mut v: MatMut) -> Result<Solved> {
    let (n, k) = (d.len(), d.len() / 2);
    if n <= BIDIAGONAL_LEAF {
        return Ok(solve_leaf::<R>(d, e, u, v));
    }
    let has_vectors = usize::from(!u.is_empty());
    let ([u1, .., u2], [v1, .., v2]) =
        (u.view_mut().quarters(has_vectors * k), v.view_mut().quarters(has_vectors * (k + 1)));
    let [mut upper, mut lower] = <[Solved; 2]>::default();
    both(
        || solve::<R>(&d[..k], &e[..k], u1, v1).map(|solved| upper = solved),
        || {
            solve::<R>(&d[k + 1..], &e[k + 1..], u2.block(has_vectors.., has_vectors..), v2)
                .map(|solved| lower = solved)
        },
    )?;
    if upper.values[0].is_nan() || lower.values[0].is_nan() {
        return Ok(Solved { values: vec![f64::NAN; n], ..upper });
    }

    let diagonal = [&upper.values[..], &[0.0], &lower.values].concat();
    let z = Vec::from_iter(
        upper.ends[1].iter().map(|last| d[k] * last).chain(lower.ends[0].iter().map(|first| e[k] * first)),
    );
    let middle = Middle::new(diagonal, z, k);
    let [mut of_u, mut of_v] =
        [u.column_major_workspace(u.rows(), u.rows())?, v.column_major_workspace(v.rows(), v.rows())?];
    let mut ends = vec![[0.0; 2]; e.len() + 1];
    let vectors = [of_u.view_mut().stored::<R>(), of_v.view_mut().stored::<R>()];
    middle.write(&middle.columns, vectors, &mut ends, [&upper.ends[0], &lower.ends[1]]);
    let values = middle.columns[..n].iter().map(|column| column.value() * middle.unit).collect();
    let solved = Solved { values, ends: [0, 1].map(|end| ends.iter().map(|both| both[end]).collect()) };
    if u.is_empty() {
        return Ok(solved);
    }

    u.view_mut().row_range(k..=k).assign(Mask::ALL, of_u.view().row_range(k..=k))?;
    for (mut side, merged, first_len) in [(u, of_u, k), (v, of_v, k + 1)] {
        for rows in [0..first_len, k + 1..side.rows()] {
            let block = side.view().block(rows.clone(), rows.clone()).to_column_major()?;
            gemm::<R>(
                side.view_mut().row_range(rows.clone()),
                ONE,
                block.view(),
                merged.view().row_range(rows),
                ZERO,
            )?;
        }
    }
    Ok(solved)
}

/// A row of zeros makes a wide leaf square. No rotation touches that row, and its value stays last.
fn solve_leaf<R: Native>(d: &[f64], e: &[f64], u: MatMut, v: MatMut) -> Solved {
    let (n, order) = (d.len(), e.len() + 1);
    let (mut d, mut e) = ([d, &[0.0]].concat(), [e, &[0.0]].concat());
    let (has_converged, [right, left]) =
        iterate::<f64, 16>(&mut d[..order], &mut e[..order], [true, !u.is_empty()]);
    let mut sorted = Vec::from_iter(0..order);
    sorted[..n].sort_by(|&i, &j| d[j].abs().total_cmp(&d[i].abs()));
    for (column, &j) in zip(u.stored::<R>().col_iter_mut(), &sorted) {
        left.write_column(as_slice(column), j, d[j].signum());
    }
    for (column, &j) in zip(v.stored::<R>().col_iter_mut(), &sorted) {
        right.write_column(as_slice(column), j, 1.0);
    }
    let (mut ends, mut exact) = ([Vec::new(), Vec::new()], vec![0.0; order]);
    for &j in &sorted {
        right.write_column(&mut exact, j, 1.0);
        zip(&mut ends, [exact[0], exact[order - 1]]).for_each(|(end, entry)| end.push(entry));
    }
    Solved {
        values: sorted[..n].iter().map(|&j| if has_converged { d[j].abs() } else { f64::NAN }).collect(),
        ends,
    }
}

/// A singular triplet of `M`.
#[derive(Clone, Copy)]
enum Column {
    Root(Root),
    /// Both vectors are the unit vector of this `row`, before the rotations.
    Deflated {
        value: f64,
        row: usize,
    },
}

impl Column {
    fn value(self) -> f64 {
        match self {
            Self::Root(root) => root.value().sqrt(),
            Self::Deflated { value, .. } => value,
        }
    }
}

/// The matrix `M`, solved.
struct Middle {
    /// The power of two that it has been divided by.
    unit: f64,
    /// The row of `z`.
    full_row: usize,
    /// For each column: `d`, its square, and Gu and Eisenstat's `z`. A deflated one has zero over infinity.
    diagonal: Vec<f64>,
    poles: Vec<f64>,
    weights: Vec<f64>,
    /// The rotations that have moved `z` from one column to another, each with its cosine and sine.
    rotations: Vec<([usize; 2], [f64; 2])>,
    /// The triplets by descending values, and then any null vector.
    columns: Vec<Column>,
}

impl Middle {
    fn new(mut d: Vec<f64>, mut z: Vec<f64>, full_row: usize) -> Self {
        let (n, peak) =
            (d.len(), d.iter().chain(&z).fold(f64::MIN_POSITIVE, |peak, entry| peak.max(entry.abs())));
        let unit = binade(peak);
        d.iter_mut().chain(&mut z).for_each(|entry| *entry /= unit);
        let (mut rotations, mut columns, mut kept) = (Vec::new(), Vec::new(), vec![full_row]);
        let mut move_z = |z: &mut [f64], from: usize, to: usize| {
            let length = z[from].hypot(z[to]);
            rotations.push(([from, to], [z[to] / length, z[from] / length]));
            z[to] = length;
        };
        // The zero of `D` stays a pole, and takes the `z` of the other null vector if there is one.
        z[full_row] = z[full_row].abs().max(TOLERANCE).copysign(z[full_row]);
        if z.len() > n {
            move_z(&mut z, n, full_row);
        }
        let mut order = Vec::from_iter((0..n).filter(|&row| row != full_row));
        order.sort_by(|&i, &j| d[i].total_cmp(&d[j]));
        for row in order {
            let previous = kept[kept.len() - 1];
            if z[row].abs() <= TOLERANCE {
                columns.push(Column::Deflated { value: d[row], row });
                continue;
            }
            d[row] = d[row].max(TOLERANCE);
            if previous != full_row && d[row] - d[previous] <= TOLERANCE {
                move_z(&mut z, previous, row);
                columns.push(Column::Deflated { value: d[previous], row: previous });
                kept.pop();
            }
            kept.push(row);
        }

        let rho: f64 = kept.iter().map(|&row| z[row] * z[row]).sum();
        let (squares, directions): (Vec<f64>, Vec<f64>) =
            kept.iter().map(|&row| (d[row] * d[row], z[row] / rho.sqrt())).unzip();
        let (roots, moduli) = secular::solve(&squares, &directions, rho);
        let (mut poles, mut weights) = (vec![f64::INFINITY; z.len()], vec![0.0; z.len()]);
        for (row, (square, modulus)) in zip(kept, zip(squares, moduli)) {
            (poles[row], weights[row]) = (square, modulus.copysign(z[row]));
        }
        columns.extend(roots.into_iter().map(Column::Root));
        columns.sort_by(|a, b| b.value().total_cmp(&a.value()));
        columns.extend((z.len() > n).then_some(Column::Deflated { value: 0.0, row: n }));
        Self { unit, full_row, diagonal: d, poles, weights, rotations, columns }
    }

    /// Undoes the rotations in a `vector`, and returns the reciprocal of its length. Its unit vector goes to the `column`.
    fn finish<R: Native>(&self, vector: &mut [f64], column: Option<faer::ColMut<R>>) -> f64 {
        let len = vector.len();
        for &([i, j], [c, s]) in self.rotations.iter().rev().filter(|([i, _], _)| *i < len) {
            (vector[i], vector[j]) = (c * vector[i] + s * vector[j], c * vector[j] - s * vector[i]);
        }
        let (scale, entries) =
            (long_dot(vector, vector).sqrt().recip(), zip(column.map(as_slice).unwrap_or_default(), vector));
        vectorized(
            #[inline(always)]
            move || entries.for_each(|(entry, x)| *entry = real(*x * scale)),
        );
        scale
    }

    /// Writes the left and right vectors of these `columns`. The `ends` of each right one are its products with the `outer` rows of
    /// the two blocks' vectors.
    fn write<R: Native>(
        &self,
        columns: &[Column],
        [u, v]: [faer::MatMut<R>; 2],
        ends: &mut [[f64; 2]],
        outer: [&[f64]; 2],
    ) {
        let (n, at) = (self.diagonal.len(), columns.len() / 2);
        if at > 0 && at * n >= SECULAR_TASK_TERMS {
            let cut = at.min(u.ncols());
            let (u, v, ends) = (u.split_at_col_mut(cut), v.split_at_col_mut(cut), ends.split_at_mut(at));
            join(
                || self.write(&columns[..at], [u.0, v.0], ends.0, outer),
                || self.write(&columns[at..], [u.1, v.1], ends.1, outer),
            );
            return;
        }
        let (mut left, mut right) = (vec![0.0; n], vec![0.0; self.poles.len()]);
        let (mut lefts, mut rights) = (u.col_iter_mut(), v.col_iter_mut());
        for (&column, ends) in zip(columns, ends) {
            match column {
                Column::Root(root) => {
                    let (left, right) = (&mut left[..], &mut right[..]);
                    vectorized(
                        #[inline(always)]
                        move || {
                            zip(&mut *right, zip(&self.weights, &self.poles))
                                .for_each(|(x, (z, &pole))| *x = z / root.gap(pole));
                            zip(&mut *left, zip(&self.diagonal, right)).for_each(|(y, (d, x))| *y = d * *x);
                            left[self.full_row] = -1.0;
                        },
                    );
                }
                Column::Deflated { row, .. } => {
                    [&mut left, &mut right].into_iter().for_each(|vector| vector.fill(0.0));
                    left.get_mut(row).into_iter().chain([&mut right[row]]).for_each(|entry| *entry = 1.0);
                }
            }
            let scale = self.finish(&mut right, rights.next());
            let (upper, lower) = right.split_at(outer[0].len());
            *ends = [scale * long_dot(outer[0], upper), scale * long_dot(outer[1], lower)];
            if let Some(column) = lefts.next() {
                self.finish(&mut left, Some(column));
            }
        }
    }
}
