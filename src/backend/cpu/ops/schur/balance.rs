//! Balancing, as [`Balancing`] describes it.

use std::ops::Range;

use faer::perm::{swap_cols_idx, swap_rows_idx};
use faer::prelude::{Reborrow, ReborrowMut};

use super::dense::{power_of_two, squared};
use crate::backend::cpu::ops::eigen::vectors::max_part;
use crate::backend::cpu::typed::{Native, as_slice, real};
use crate::backend::{Balancing, MatMut, Status};
use crate::types::element::Format;

/// The column of the record that counts each row's nonzero entries.
const COUNT: usize = Balancing::COLUMNS - 1;
/// The binary logarithm of the least ratio of two norms at which scaling takes 5% off their sum.
const LEAST_IMBALANCE: f64 = 1.22;

/// Returns whether the matrix is finite.
pub(super) fn balance<T: Native>(
    a: MatMut,
    Balancing { scales, record, unit, status }: &mut Balancing,
) -> bool {
    let (mut a, mut record) = (a.stored::<T>(), record.view_mut().stored::<f64>());
    let (n, largest) = (a.nrows(), peak(a.rb_mut()));
    record.fill(0.0);
    (0..n).for_each(|i| record[(i, Balancing::ORIGIN)] = i as f64);
    let (unit, status) =
        (&mut unit.view_mut().stored::<f64>()[(0, 0)], &mut status.view_mut().stored::<usize>()[(0, 0)]);
    (*unit, *status) = (1.0, if largest.is_finite() { Status::SOLVED } else { Status::NOT_FINITE });
    if !largest.is_finite() {
        return false;
    }

    // A large matrix is scaled down only after its balance, or its least entries might underflow.
    let mut exponent = if largest < 1.0 { normalize(a.rb_mut(), largest, 0) } else { 0 };
    let coupled = isolate(a.rb_mut(), record.rb_mut());
    let sweeps = if *scales { Balancing::MOST_SWEEPS } else { 0 };
    let changes = (0..sweeps).take_while(|_| sweep(a.rb_mut(), record.rb_mut(), coupled.clone())).count();
    if changes > 0 || largest >= 1.0 {
        let largest = if changes > 0 { peak(a.rb_mut()) } else { largest };
        exponent += normalize(a.rb_mut(), largest, exponent);
    }
    *unit = power_of_two(exponent);

    let columns = a.get_mut(coupled.clone(), coupled.clone()).col_iter_mut();
    let squares: f64 = columns.map(|column| as_slice(column).iter().map(|&x| squared(x)).sum::<f64>()).sum();
    record.get_mut(coupled, Balancing::NORM).fill(squares.sqrt());
    true
}

/// The largest `|Re|` or `|Im|`, which is not finite if any entry is not.
fn peak<T: Native>(a: faer::MatMut<T>) -> f64 {
    // The bits of NaN are above those of any number.
    let bits = |x: &T| x.to_complex64().re.abs().to_bits().max(x.to_complex64().im.abs().to_bits());
    f64::from_bits(
        a.col_iter_mut().map(|column| as_slice(column).iter().map(bits).fold(0, u64::max)).fold(0, u64::max),
    )
}

/// Divides by a power of two that leaves the `largest` entry at least one, and no sum of squares out of range. Returns its exponent,
/// which stays normal when it is added to the `earlier` one.
fn normalize<T: Native>(a: faer::MatMut<T>, largest: f64, earlier: i32) -> i32 {
    let (own, headroom) =
        (libm::ilogb(largest), if T::DTYPE.format() == Some(Format::F32) { 40 } else { 450 });
    let least = libm::ilogb(T::DTYPE.least_normal()) - earlier;
    let exponent = if largest == 0.0 { 0 } else { own.min((own - headroom).max(0)).max(least) };
    if exponent != 0 {
        let factor = real::<T>(power_of_two(-exponent));
        a.col_iter_mut().for_each(|column| as_slice(column).iter_mut().for_each(|x| *x = x.scaled(factor)));
    }
    exponent
}

/// Moves rows that are zero off the diagonal to the bottom, and then such columns to the left. Returns the indices that remain.
fn isolate<T: Native>(mut a: faer::MatMut<T>, mut record: faer::MatMut<f64>) -> Range<usize> {
    let (mut coupled, one_if_nonzero) = (0..a.nrows(), |x: T| f64::from(x != T::default()));
    for takes_rows in [true, false] {
        let mut a = if takes_rows { a.rb_mut() } else { a.rb_mut().transpose_mut() };
        // Nearly every row of a dense matrix shows at once that it stays.
        if coupled.clone().all(|i| coupled.clone().any(|j| i != j && a[(i, j)] != T::default())) {
            continue;
        }
        for i in coupled.clone() {
            record[(i, COUNT)] = coupled.clone().filter(|&j| j != i).map(|j| one_if_nonzero(a[(i, j)])).sum();
        }
        loop {
            let mut empty = coupled.clone().filter(|&i| record[(i, COUNT)] == 0.0);
            let found = if takes_rows {
                empty.next_back().map(|i| (i, coupled.next_back()))
            } else {
                empty.next().map(|i| (i, coupled.next()))
            };
            let Some((from, Some(to))) = found else { break };
            swap_rows_idx(a.rb_mut(), from, to);
            swap_cols_idx(a.rb_mut(), from, to);
            swap_rows_idx(record.rb_mut(), from, to);
            coupled.clone().for_each(|i| record[(i, COUNT)] -= one_if_nonzero(a[(i, to)]));
        }
    }
    coupled
}

/// Evens out each of the `coupled` rows with its column in turn, and returns whether any has changed.
fn sweep<T: Native>(mut a: faer::MatMut<T>, mut record: faer::MatMut<f64>, coupled: Range<usize>) -> bool {
    let (mut has_changed, highest) = (false, -libm::ilogb(T::DTYPE.least_normal()));
    for i in coupled.clone() {
        let lines = [a.rb().col(i), a.rb().row(i).transpose()];
        let [column, row] = lines.map(|line| log_norm(line.get(coupled.clone())));
        if !(LEAST_IMBALANCE..f64::INFINITY).contains(&(row - column).abs()) {
            continue;
        }
        // The line that grows has entries outside the coupled block too, which must not overflow.
        let growing = lines[usize::from(row < column)].iter().fold(0.0, |peak, &x| max_part(x).max(peak));
        let room = (highest - libm::ilogb(growing)).clamp(0, highest);
        let k = (((row - column) / 2.0).round() as i32).clamp(-room, room);
        let (diagonal, [up, down]) = (a[(i, i)], [k, -k].map(|k| real::<T>(power_of_two(k))));
        a.rb_mut().col_mut(i).iter_mut().for_each(|x| *x = x.scaled(up));
        a.rb_mut().row_mut(i).iter_mut().for_each(|x| *x = x.scaled(down));
        a[(i, i)] = diagonal;
        let origin = record[(i, Balancing::ORIGIN)] as usize;
        record[(origin, Balancing::EXPONENT)] += f64::from(k);
        has_changed |= k != 0;
    }
    has_changed
}

/// The binary logarithm of a Euclidean norm.
fn log_norm<T: Native>(line: faer::ColRef<T>) -> f64 {
    let squares: f64 = line.iter().map(|&x| squared(x)).sum();
    if (power_of_two(-900)..f64::INFINITY).contains(&squares) {
        return squares.log2() / 2.0;
    }
    let shift = if squares < 1.0 { 600 } else { -600 };
    let squares: f64 = line.iter().map(|x| (x.to_complex64() * power_of_two(shift)).norm_sqr()).sum();
    squares.log2() / 2.0 - f64::from(shift)
}
