//! A triangle, or its inverse, times one vector. The triangle is read once, a few lines at a time.

use std::array::from_fn;
use std::iter::zip;
use std::ops::Range;

use smallvec::SmallVec;

use super::combine::Factor;
use super::gemv::add_columns;
use crate::backend::cpu::runtime::vectors::{
    STREAMS, for_each_stream, prevent_loop_vectorization, vectorized,
};
use crate::backend::cpu::typed::Native;
use crate::backend::{Coefficient, MatMut, Triangular};
use crate::tuning::cpu::VECTOR_SOLVE_LEAF;
use crate::{Triangle, UnitDiag};

/// The running sums along a row.
const LANES: usize = 4;

/// `b ← α a⁻¹ b` if it `solves`, and otherwise `b ← α a b`. `b` is not conjugated.
pub(crate) fn apply<T: Native>(b: MatMut, alpha: Coefficient, a: Triangular, solves: bool) {
    let (n, conjugates, alpha) = (a.order(), a.matrix.is_conjugated(), Factor::<T>::new(alpha));
    let (by_columns, is_lower, is_unit) =
        (a.matrix.is_column_major(), a.triangle == Triangle::Lower, a.diag == UnitDiag::Yes);
    let (entries, mut b) = (a.matrix.stored::<T>(), b.stored::<T>().col_mut(0));
    let lines = if by_columns { entries } else { entries.transpose() };
    let mut x = SmallVec::<[T; VECTOR_SOLVE_LEAF]>::from_iter(
        b.as_ref().iter().map(|&x| alpha.times(x).conj_if(conjugates)),
    );
    let (x, is_forward, sign) = (&mut x[..], is_lower == solves, if solves { -T::one() } else { T::one() });
    // The odd lines are the ones that have nothing outside their own block.
    let (odd, odd_is_first) = (n % STREAMS, is_lower != by_columns);
    let blocks = n.div_ceil(STREAMS);
    vectorized(
        #[inline(always)]
        || {
            for step in 0..blocks {
                let index = if is_forward { step } else { blocks - 1 - step };
                let block = match odd_is_first && odd > 0 {
                    true => (index * STREAMS + odd).saturating_sub(STREAMS)..index * STREAMS + odd,
                    false => index * STREAMS..n.min((index + 1) * STREAMS),
                };
                let outside = if odd_is_first { 0..block.start } else { block.end..n };
                let block_goes_first = by_columns == solves;
                if block_goes_first {
                    within(x, entries, block.clone(), [is_lower, is_unit, solves]);
                }
                if !outside.is_empty() {
                    let mut parts = [&[][..]; STREAMS];
                    for_each_stream!(k => {
                        parts[k] = &lines.col(block.start + k).try_as_col_major().expect("the lines are runs").as_slice()[outside.clone()]
                    });
                    if by_columns {
                        let weights = from_fn(|k| x[block.start + k].scaled(sign));
                        add_columns(&mut x[outside], parts, weights);
                    } else {
                        let sums = dots(parts, &x[outside]);
                        zip(&mut x[block.clone()], sums).for_each(|(x, sum)| *x += sum.scaled(sign));
                    }
                }
                if !block_goes_first {
                    within(x, entries, block, [is_lower, is_unit, solves]);
                }
            }
        },
    );
    zip(b.as_mut().iter_mut(), x).for_each(|(b, x)| *b = x.conj_if(conjugates));
}

/// Solves with, or multiplies by, one diagonal `block`.
#[inline(always)]
fn within<T: Native>(
    x: &mut [T],
    a: faer::MatRef<T>,
    block: Range<usize>,
    [is_lower, is_unit, solves]: [bool; 3],
) {
    for step in 0..block.len() {
        let i = if is_lower == solves { block.start + step } else { block.end - 1 - step };
        let others = if is_lower { block.start..i } else { i + 1..block.end };
        x[i] = match solves {
            true => {
                let rest = others.fold(x[i], |rest, j| rest - a[(i, j)] * x[j]);
                if is_unit { rest } else { rest.over(a[(i, i)]) }
            }
            false => {
                others.fold(if is_unit { x[i] } else { a[(i, i)] * x[i] }, |sum, j| sum + a[(i, j)] * x[j])
            }
        };
    }
}

#[inline(always)]
fn dots<T: Native>(rows: [&[T]; STREAMS], x: &[T]) -> [T; STREAMS] {
    let ((vectors, rest), mut sums) = (x.as_chunks::<LANES>(), [[T::default(); LANES]; STREAMS]);
    let whole = |k: usize| &rows[k].as_chunks::<LANES>().0[..vectors.len()];
    let own = [whole(0), whole(1), whole(2), whole(3)];
    for (step, x) in vectors.iter().enumerate() {
        prevent_loop_vectorization();
        for_each_stream!(k => for lane in 0..LANES {
            sums[k][lane] += own[k][step][lane] * x[lane];
        });
    }
    // Were the lanes added up in place, the compiler would make its vectors across the rows instead.
    let (sums, mut totals) = (std::hint::black_box(sums), [T::default(); STREAMS]);
    for_each_stream!(k => {
        let [a, b, c, d] = sums[k];
        totals[k] = zip(&rows[k][x.len() - rest.len()..], rest).fold((a + c) + (b + d), |sum, (&a, &x)| sum + a * x)
    });
    totals
}
