//! Passes over a Hermitian matrix that read each entry of its lower triangle once.
//!
//! An entry counts twice: in the sum for its own line of memory, and in that for the line it crosses.

use std::ops::Range;

use faer::ColRef;
use faer::traits::pulp::Arch;

use super::pairwise::dot;
use crate::Result;
use crate::backend::cpu::runtime::threads::join;
use crate::backend::cpu::typed::Native;
use crate::backend::{Coefficient, Mask, MatMut, MatRef};
use crate::tuning::cpu::TASK_BYTES;

/// The fewest lines in a task. Each task must clear and add in sums of its own, which is only worth it for many lines.
const LEAST_LINES: usize = 64;

/// The sum of the moduli in each row.
pub(crate) fn moduli<T: Native>(a: MatRef) -> Vec<f64> {
    sum_lines(a, 0..a.rows(), &|sums: &mut [f64], j, diagonal: T, others, entries| {
        let mut own = diagonal.to_complex64().re.abs();
        for (sum, entry) in sums[others].iter_mut().zip(entries) {
            let size = modulus(*entry);
            *sum += size;
            own += size;
        }
        sums[j] += own;
    })
}

/// `y ← α a x + β y`, for vectors.
pub(crate) fn product<T: Native>(
    y: MatMut,
    alpha: Coefficient,
    a: MatRef,
    x: MatRef,
    beta: Coefficient,
) -> Result<()> {
    // Read as columns, the stored lines make either `a` or its conjugate.
    let conjugate = a.is_conjugated() == a.is_column_major();
    let (mut weights, order) = (x.column_major_workspace(x.rows(), 1)?, a.rows());
    weights.assign(Mask::ALL, x.conj_if(conjugate))?;
    let x = weights.view().stored::<T>().col(0);
    let sums = sum_lines(a, 0..order, &|sums: &mut [T], j, diagonal: T, others, entries| {
        let (weight, line) = (x[j], ColRef::from_slice(entries));
        sums[j] += dot(line, x.get(others.clone())) + weight.scaled(diagonal);
        Arch::new().dispatch(|| {
            sums[others].iter_mut().zip(entries).for_each(|(sum, &entry)| *sum += entry * weight)
        });
    });
    weights.set_from_slice(&sums)?;
    y.backend().combine(y, Mask::ALL, Some((alpha, weights.view().conj_if(conjugate))), beta)
}

/// Lets each line `add` to the sums. It is given its number, its diagonal entry, and the places and values
/// of its other entries. The lines are shared out by the order alone, and so is the rounding.
fn sum_lines<T: Native, S: Copy + Default + Send + std::ops::AddAssign>(
    a: MatRef,
    lines: Range<usize>,
    add: &(impl Fn(&mut [S], usize, T, Range<usize>, &[T]) + Sync),
) -> Vec<S> {
    if lines.len() > LEAST_LINES && lines.len() * a.rows() * size_of::<T>() > TASK_BYTES {
        let middle = lines.start.midpoint(lines.end);
        let (mut sums, more) =
            join(|| sum_lines(a, lines.start..middle, add), || sum_lines(a, middle..lines.end, add));
        sums.iter_mut().zip(more).for_each(|(sum, more)| *sum += more);
        return sums;
    }
    let (mut sums, by_columns) = (vec![S::default(); a.rows()], a.is_column_major());
    let stored = if by_columns { a } else { a.t() }.stored::<T>();
    for j in lines {
        let others = if by_columns { j + 1..a.rows() } else { 0..j };
        let entries = stored.col(j).get(others.clone()).try_as_col_major().expect("a line is contiguous");
        add(&mut sums, j, stored[(j, j)], others, entries.as_slice());
    }
    sums
}

/// NaN if either part is. IEEE's `hypot` lets an infinity hide a NaN.
#[inline]
fn modulus<T: Native>(x: T) -> f64 {
    match x.to_complex64() {
        x if !T::DTYPE.is_complex() => x.re.abs(),
        z if z.is_nan() => f64::NAN,
        z => z.norm(),
    }
}
