//! The SVD of a real bidiagonal matrix, by the implicit QR iteration of Demmel and Kahan (1990).
//!
//! The sweeps read only the two diagonals. Their rotations are saved up, and then applied to the vectors a strip of rows at a time.

use std::iter::zip;
use std::ops::Range;

use num_traits::{AsPrimitive, Float};

use super::vectors::least_safe_squares;
use crate::backend::cpu::runtime::threads::join;
use crate::backend::cpu::runtime::vectors::{prevent_loop_vectorization, vectorized};
use crate::backend::cpu::typed::{Native, as_slice, real};
use crate::backend::{MatMut, MatRef};
use crate::tuning::cpu::{ROTATED_TASK_ROWS, SAVED_ROTATIONS};
use crate::types::element::Format;

/// Dropping an entry changes no singular value by more than about this share of itself.
const TOLERANCE: f64 = 8.0 * f64::EPSILON;
/// A shift makes errors in proportion to the largest value, so a block whose condition number is above this is swept without one.
const SHIFTED_CONDITION: f64 = 1e6;
/// The iteration fails after this many steps for each value. Three or four are usual.
const STEP_LIMIT: usize = 100;

/// A cosine and a sine, which take two columns `(x, y)` to `(c x + s y, c y − s x)`.
type Givens = [f64; 2];

pub(crate) fn svd<T: Native>(values: MatMut, sides: [MatMut; 2], diagonals: MatRef) {
    // Four vector registers of rows hide the latency from one rotation to the next.
    match T::DTYPE.format() {
        Some(Format::F32) => in_strips::<T, f32, 32>(values, sides, diagonals),
        _ => in_strips::<T, f64, 16>(values, sides, diagonals),
    }
}

fn in_strips<T: Native, R: Float + Into<f64> + Send + Sync + 'static, const ROWS: usize>(
    values: MatMut,
    sides: [MatMut; 2],
    diagonals: MatRef,
) where
    f64: AsPrimitive<R>,
{
    let (n, mut values) = (diagonals.rows(), values.stored::<f64>());
    let [mut d, mut e] = [0, 1].map(|k| Vec::from_iter(diagonals.stored::<f64>().col(k).iter().copied()));
    // The iteration takes the transpose, which is upper bidiagonal. So its right vectors are the left ones.
    let (has_converged, products) =
        iterate::<R, ROWS>(&mut d, &mut e, sides.each_ref().map(|side| !side.is_empty()));
    let mut order = Vec::from_iter(0..n);
    order.sort_by(|&i, &j| d[j].abs().total_cmp(&d[i].abs()));
    (0..values.nrows())
        .for_each(|k| values[(k, 0)] = if has_converged { -d[order[k]].abs() } else { f64::NAN });
    for (is_left, (side, product)) in zip([true, false], zip(sides, products)) {
        for (column, &j) in zip(side.stored::<T>().col_iter_mut(), &order) {
            product.write_column(as_slice(column), j, if is_left { d[j].signum() } else { 1.0 });
        }
    }
}

/// Leaves the singular values of an upper bidiagonal matrix in `d`, in any order and with any signs. It returns whether they
/// have converged, and the right and the left vectors if they are `wanted`.
pub(super) fn iterate<R: Float + Send + Sync + 'static, const ROWS: usize>(
    d: &mut [f64],
    e: &mut [f64],
    wanted: [bool; 2],
) -> (bool, [Product<R, ROWS>; 2])
where
    f64: AsPrimitive<R>,
{
    let mut products = wanted.map(|is_wanted| Product::identity(if is_wanted { d.len() } else { 0 }));
    let has_converged = diagonalize(d, e, &mut |block, is_upward, rotations| {
        for (side, product) in products.iter_mut().enumerate() {
            let own = rotations.iter().map(|pair| pair[side ^ usize::from(is_upward)]);
            product.multiply(block.clone(), is_upward, own);
        }
    });
    products.iter_mut().for_each(Product::catch_up);
    (has_converged, products)
}

/// The callback for each sweep. It is given the sweep's block, whether it ran from the bottom up, and its rotations from the right and from the left.
type Record<'a> = &'a mut dyn FnMut(Range<usize>, bool, &[[Givens; 2]]);

/// Leaves the singular values in `d`, with any signs, and says whether they have converged.
fn diagonalize(d: &mut [f64], e: &mut [f64], record: Record) -> bool {
    let (mut block, mut end, mut is_upward) = (0..0, d.len(), false);
    let mut rotations = vec![[[0.0; 2]; 2]; d.len()];
    for _ in 0..STEP_LIMIT * d.len() {
        if end <= 1 {
            return true;
        }
        let start = e[..end - 1].iter().rposition(|e| e.abs() <= f64::MIN_POSITIVE).map_or(0, |i| i + 1);
        if start + 1 == end {
            end = start;
            continue;
        }
        // A sweep runs from the large end to the small one, where values converge. The parts of a block keep its direction.
        if start >= block.end || end <= block.start {
            is_upward = d[start].abs() < d[end - 1].abs();
        }
        block = start..end;
        let (d, e, rotations) = (&mut d[start..end], &mut e[start..end - 1], &mut rotations[start..end - 1]);
        let turn = |d: &mut [f64], e: &mut [f64]| {
            [d, e].into_iter().filter(|_| is_upward).for_each(<[f64]>::reverse)
        };
        turn(d, e);
        if let Some(shift) = split_or_shift(d, e) {
            if shift == 0.0 {
                sweep_without_shift(d, e, rotations)
            } else {
                sweep(d, e, shift, rotations)
            }
            record(block.clone(), is_upward, rotations);
        }
        turn(d, e);
    }
    false
}

/// Zeroes a negligible entry of `e` if there is one, and otherwise returns the shift for a sweep.
fn split_or_shift(d: &[f64], e: &mut [f64]) -> Option<f64> {
    let last = e.len() - 1;
    let [f, g, h] = [d[last], e[last], d[last + 1]].map(f64::abs);
    if g <= TOLERANCE * h {
        e[last] = 0.0;
        return None;
    }
    // `column` is the 1-norm of each column of the inverse in turn.
    let mut column = d[0].abs().recip();
    let (mut inverse_norm, mut norm) = (column, d[0].abs());
    for (e, d) in zip(e, &d[1..]) {
        if e.abs() * column <= TOLERANCE {
            *e = 0.0;
            return None;
        }
        column = (1.0 + e.abs() * column) * d.abs().recip();
        (inverse_norm, norm) = (inverse_norm.max(column), norm.max(d.abs().max(e.abs())));
    }
    if norm * inverse_norm > SHIFTED_CONDITION {
        return Some(0.0);
    }
    // The shift is the lesser singular value of the last two rows.
    let [f, g, h] = [f, g, h].map(|entry| entry / norm);
    Some(2.0 * f * h / (((f + h).powi(2) + g * g).sqrt() + ((f - h).powi(2) + g * g).sqrt()) * norm)
}

/// The rotation that takes `(f, g)` to `(r, 0)`, and that `r`.
#[inline(always)]
fn givens(f: f64, g: f64) -> (Givens, f64) {
    let (squares, least) = (f * f + g * g, least_safe_squares::<f64>());
    if squares >= least {
        let r = squares.sqrt();
        return ([f / r, g / r], r);
    }
    let r = (f / least).hypot(g / least);
    (if r == 0.0 { [1.0, 0.0] } else { [f / least / r, g / least / r] }, r * least)
}

fn sweep(d: &mut [f64], e: &mut [f64], shift: f64, rotations: &mut [[Givens; 2]]) {
    let (mut f, mut g) = ((d[0].abs() - shift) * (d[0].signum() + shift / d[0]), e[0]);
    for i in 0..e.len() {
        let (right @ [c, s], r) = givens(f, g);
        if i > 0 {
            e[i - 1] = r;
        }
        let (beside, below) = (c * e[i] - s * d[i], c * d[i + 1]);
        let (left @ [c, s], r) = givens(c * d[i] + s * e[i], s * d[i + 1]);
        (d[i], f, d[i + 1]) = (r, c * beside + s * below, c * below - s * beside);
        if let Some(next) = e.get_mut(i + 1) {
            (g, *next) = (s * *next, c * *next);
        }
        rotations[i] = [right, left];
    }
    e[e.len() - 1] = f;
}

/// This form of the sweep has no subtraction, so every entry keeps its relative accuracy.
fn sweep_without_shift(d: &mut [f64], e: &mut [f64], rotations: &mut [[Givens; 2]]) {
    let (last, mut right, mut left) = (e.len(), [1.0, 0.0], [1.0, 0.0]);
    for i in 0..last {
        let r;
        (right, r) = givens(d[i] * right[0], e[i]);
        if i > 0 {
            e[i - 1] = left[1] * r;
        }
        (left, d[i]) = givens(left[0] * r, d[i + 1] * right[1]);
        rotations[i] = [right, left];
    }
    [d[last], e[last - 1]] = left.map(|factor| factor * (d[last] * right[0]));
}

/// The entries of one column of the vectors that lie in a strip of `ROWS` rows.
#[derive(Clone, Copy)]
#[repr(align(64))]
struct Rows<R, const ROWS: usize>([R; ROWS]);

/// A product of rotations, of which the latest have not been applied yet.
pub(super) struct Product<R, const ROWS: usize> {
    order: usize,
    /// All the columns of the first strip, then those of the second, and so on.
    strips: Vec<Rows<R, ROWS>>,
    /// The columns of each saved sweep, and whether it goes from the last to the first.
    sweeps: Vec<(Range<usize>, bool)>,
    rotations: Vec<[R; 2]>,
}

impl<R: Float + Send + Sync + 'static, const ROWS: usize> Product<R, ROWS>
where
    f64: AsPrimitive<R>,
{
    fn identity(order: usize) -> Self {
        let mut strips = vec![Rows([R::zero(); ROWS]); order.div_ceil(ROWS) * order];
        (0..order).for_each(|i| strips[i / ROWS * order + i].0[i % ROWS] = R::one());
        Self { order, strips, sweeps: Vec::new(), rotations: Vec::new() }
    }

    /// Writes the first entries of column `j`, times a `sign`.
    pub fn write_column<T: Native>(&self, column: &mut [T], j: usize, sign: f64)
    where
        R: Into<f64>,
    {
        for (rows, strip) in zip(column.chunks_mut(ROWS), self.strips.chunks(self.order)) {
            zip(rows, strip[j].0).for_each(|(entry, own)| *entry = real(sign * own.into()));
        }
    }

    fn multiply(
        &mut self,
        columns: Range<usize>,
        is_backward: bool,
        rotations: impl Iterator<Item = Givens>,
    ) {
        if self.order > 0 {
            self.sweeps.push((columns, is_backward));
            self.rotations.extend(rotations.map(|rotation| rotation.map(f64::as_)));
        }
        if self.rotations.len() >= SAVED_ROTATIONS {
            self.catch_up();
        }
    }

    fn catch_up(&mut self) {
        let mut strips = std::mem::take(&mut self.strips);
        self.rotate(&mut strips);
        self.strips = strips;
        self.sweeps.clear();
        self.rotations.clear();
    }

    fn rotate(&self, strips: &mut [Rows<R, ROWS>]) {
        let count = strips.len() / self.order.max(1);
        if count > 1 && count * ROWS * self.rotations.len() >= 2 * ROTATED_TASK_ROWS {
            let (upper, lower) = strips.split_at_mut(count / 2 * self.order);
            join(|| self.rotate(upper), || self.rotate(lower));
            return;
        }
        vectorized(
            #[inline(always)]
            || {
                for strip in strips.chunks_mut(self.order.max(1)) {
                    let mut rest = &self.rotations[..];
                    for (columns, is_backward) in &self.sweeps {
                        let (rotations, columns) = (
                            rest.split_off(..columns.len() - 1).expect("they are saved"),
                            &mut strip[columns.clone()],
                        );
                        if *is_backward {
                            rotate_in_turn(columns.iter_mut().rev(), rotations)
                        } else {
                            rotate_in_turn(columns.iter_mut(), rotations)
                        }
                    }
                }
            },
        );
    }
}

/// Rotates each column with the next. The column that two rotations share stays in registers.
#[inline(always)]
fn rotate_in_turn<'a, R: Float + 'a, const ROWS: usize>(
    mut columns: impl Iterator<Item = &'a mut Rows<R, ROWS>>,
    rotations: &[[R; 2]],
) {
    let Some(mut previous) = columns.next() else { return };
    let mut shared = previous.0;
    for (next, &[c, s]) in zip(columns, rotations) {
        prevent_loop_vectorization();
        let (x, y) = (shared, next.0);
        for row in 0..ROWS {
            previous.0[row] = c * x[row] + s * y[row];
        }
        for row in 0..ROWS {
            shared[row] = c * y[row] - s * x[row];
        }
        next.0 = shared;
        previous = next;
    }
}
