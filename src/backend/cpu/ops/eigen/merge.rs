//! Cuppen's merge of two eigenproblems: that of `D + ρ z zᵀ`, where `D` has the eigenvalues of both blocks, and `z` the
//! rows of their eigenvectors that meet at the tear.
//!
//! 1. Deflation. An entry with a negligible `z` is an eigenpair as it stands. Neighbours too close to tell apart are
//!    rotated so that one takes all of their `z`. A *chain* of such rotations ends in one pole, and the vectors that it
//!    sets aside have a closed form, so no rotation is ever applied. What is negligible is judged beside the entry's own
//!    pole, not the largest, so that the small values of a graded matrix get their own vectors.
//! 2. The other eigenvalues are the roots of the secular equation.
//! 3. Gu and Eisenstat's `z`, for which those roots are exact, makes the vectors orthogonal however close the roots are.

use std::iter::zip;

use super::secular::{self, Root};
use super::vectors::long_dot;
use crate::backend::Merge;
use crate::backend::cpu::runtime::threads::join;
use crate::backend::cpu::runtime::vectors::vectorized;
use crate::backend::cpu::typed::{Native, real};
use crate::tuning::cpu::SECULAR_TASK_TERMS;

/// An eigenvector of the pair, before it is normalized.
#[derive(Clone, Copy)]
enum Column {
    Root(Root),
    /// A deflated vector. It has its `own` entry in one `row`, and a `multiple` of `z` in the rows that its chain had
    /// before that one.
    Deflated {
        value: f64,
        row: usize,
        own: f64,
        multiple: f64,
    },
}

impl Column {
    fn value(self) -> f64 {
        match self {
            Self::Root(root) => root.value(),
            Self::Deflated { value, .. } => value,
        }
    }
}

#[derive(Clone, Copy)]
struct Row {
    z: f64,
    /// The place in the sorted order.
    place: usize,
    /// The pole that it has been rotated into.
    chain: Option<usize>,
}

struct Deflation {
    rows: Vec<Row>,
    poles: Vec<f64>,
    /// The length of the part of `z` in each pole's chain.
    lengths: Vec<f64>,
    deflated: Vec<Column>,
}

impl Deflation {
    fn new(d: &[f64], z: impl Iterator<Item = f64>, rho: f64) -> Self {
        let mut order = Vec::from_iter(0..d.len());
        order.sort_by(|&i, &j| d[i].total_cmp(&d[j]));
        // The floor keeps the squares of the secular equation within range.
        let tolerance = |pole: f64| (2.0 * f64::EPSILON * pole.abs()).max(2_f64.powi(-200));
        let mut rows = Vec::from_iter(z.map(|z| Row { z, place: 0, chain: None }));
        let (mut poles, mut lengths, mut deflated) = (
            Vec::<f64>::with_capacity(d.len()),
            Vec::<f64>::with_capacity(d.len()),
            Vec::with_capacity(d.len()),
        );
        for (place, row) in order.into_iter().enumerate() {
            let (d, z) = (d[row], rows[row].z);
            rows[row].place = place;
            if rho * z.abs() <= tolerance(d) {
                deflated.push(Column::Deflated { value: d, row, own: 1.0, multiple: 0.0 });
                continue;
            }
            match poles.last_mut().zip(lengths.last_mut()) {
                Some((pole, length))
                    if (d - *pole) * *length * z.abs()
                        <= tolerance(d).min(tolerance(*pole)) * (length.powi(2) + z * z) =>
                {
                    let joined = length.hypot(z);
                    // Each of the two moves by the lesser share of their distance, so neither is lost to cancellation.
                    let moved = (d - *pole) * (length.min(z.abs()) / joined).powi(2);
                    let (lower, upper) = (*pole + moved, d - moved);
                    let (kept, value) = if z.abs() < *length { (lower, upper) } else { (upper, lower) };
                    deflated.push(Column::Deflated {
                        value,
                        row,
                        own: -*length / joined,
                        multiple: z / joined / *length,
                    });
                    (*pole, *length) = (kept, joined);
                }
                _ => {
                    poles.push(d);
                    lengths.push(z.abs());
                }
            }
            rows[row].chain = Some(poles.len() - 1);
        }
        Self { rows, poles, lengths, deflated }
    }
}

/// A pair whose eigenvalues are known.
struct Solved<'a> {
    rows: Vec<Row>,
    /// The pole of each row, and its entry of Gu and Eisenstat's `z`. A row that has no pole gets zero over infinity.
    poles: Vec<f64>,
    weights: Vec<f64>,
    /// The first row of the upper block's eigenvectors, and the last of the lower block's.
    ends: [&'a [f64]; 2],
}

impl Solved<'_> {
    /// Writes the `columns`, and the rows of `merged` that go with them. `vectors` has those from the `first` on.
    fn write<T: Native>(
        &self,
        columns: &[Column],
        mut merged: faer::MatMut<f64>,
        mut vectors: faer::MatMut<T>,
        first: usize,
    ) {
        if columns.len() > 1 && columns.len() * self.rows.len() >= 2 * SECULAR_TASK_TERMS {
            let at = columns.len() / 2;
            let before = at.saturating_sub(first).min(vectors.ncols());
            let (merged, vectors) = (merged.split_at_row_mut(at), vectors.split_at_col_mut(before));
            join(
                || self.write(&columns[..at], merged.0, vectors.0, first),
                || self.write(&columns[at..], merged.1, vectors.1, first.saturating_sub(at)),
            );
            return;
        }
        let mut u = vec![0.0; self.rows.len()];
        for (j, &column) in columns.iter().enumerate() {
            match column {
                Column::Root(root) => {
                    let terms = zip(&mut u, zip(&self.weights, &self.poles));
                    vectorized(
                        #[inline(always)]
                        move || terms.for_each(|(u, (weight, &pole))| *u = weight / root.gap(pole)),
                    );
                }
                Column::Deflated { row, own, multiple, .. } => {
                    let is_earlier = |other: &Row| {
                        other.chain == self.rows[row].chain && other.place < self.rows[row].place
                    };
                    zip(&mut u, &self.rows)
                        .for_each(|(u, other)| *u = if is_earlier(other) { multiple * other.z } else { 0.0 });
                    u[row] = own;
                }
            }
            let (scale, (upper, lower)) = (long_dot(&u, &u).sqrt().recip(), u.split_at(self.ends[0].len()));
            [merged[(j, 0)], merged[(j, 1)], merged[(j, 2)]] = [
                column.value(),
                scale * long_dot(self.ends[0], upper),
                scale * long_dot(self.ends[1], lower),
            ];
            if let Some(wanted) = j.checked_sub(first).filter(|&wanted| wanted < vectors.ncols()) {
                zip(vectors.as_mut().col_mut(wanted).iter_mut(), &u)
                    .for_each(|(entry, u)| *entry = real(u * scale));
            }
        }
    }
}

pub(crate) fn merge<T: Native>(Merge { half, tears, known, merged, vectors, first }: Merge) {
    let n = known.rows();
    if n > 2 * half {
        let at = n.div_ceil(2 * half) / 2 * 2 * half;
        let before = at.saturating_sub(first).min(vectors.cols());
        let (tears, known, merged, vectors) =
            (tears.split_rows(at), known.split_rows(at), merged.split_rows(at), vectors.split_cols(before));
        let upper = || {
            merge::<T>(Merge {
                half,
                tears: tears.0,
                known: known.0,
                merged: merged.0,
                vectors: vectors.0,
                first,
            })
        };
        let lower = || {
            merge::<T>(Merge {
                half,
                tears: tears.1,
                known: known.1,
                merged: merged.1,
                vectors: vectors.1,
                first: first.saturating_sub(at),
            })
        };
        let ((), ()) = if n * half >= SECULAR_TASK_TERMS { join(upper, lower) } else { (upper(), lower()) };
        return;
    }
    let [d, first_row, last_row] = [0, 1, 2]
        .map(|k| known.stored::<f64>().col(k).try_as_col_major().expect("it is column-major").as_slice());
    let left = half.min(n);
    let [rho, upper, lower] =
        [0, 1, 2].map(|k| if half < n { tears.stored::<f64>()[(half - 1, k)] } else { 0.0 });
    let z = (last_row[..left].iter().map(|entry| entry * upper))
        .chain(first_row[left..].iter().map(|entry| entry * lower));
    let Deflation { rows, poles, lengths, deflated: mut columns } = Deflation::new(d, z, rho);

    let (roots, exact_lengths) = secular::solve(&poles, &lengths, rho);
    let weights = Vec::from_iter(zip(exact_lengths, lengths).map(|(exact, given)| exact / given));
    columns.extend(roots.into_iter().map(Column::Root));
    columns.sort_by(|a, b| a.value().total_cmp(&b.value()));
    let of_row =
        |row: &Row| row.chain.map_or((f64::INFINITY, 0.0), |chain| (poles[chain], row.z * weights[chain]));
    let (poles, weights) = rows.iter().map(of_row).unzip();
    let solved = Solved { rows, poles, weights, ends: [&first_row[..left], &last_row[left..]] };
    solved.write(&columns, merged.stored(), vectors.stored::<T>(), first);
}
