//! The two jobs that move blocks along the diagonal of a Schur form: reordering, and early deflation (Braman, Byers and Mathias, 2002).

use std::ops::Range;

use num_complex::Complex64;

use super::dense::{Dense, frequency};
use super::iteration::{iterate, reduce_to_hessenberg};
use super::similarity::Similarity;
use crate::backend::cpu::typed::{Native, size};
use crate::backend::{Deflation, MatMut, Status};

/// Moves the block of `len` rows at `from` up to row `to`, or until a swap would be unstable. Returns the row that it has reached.
fn raise<T: Native>(t: &mut Dense<T>, q: &mut Dense<T>, mut from: usize, len: usize, to: usize) -> usize {
    while from > to {
        let above = t.block_until(from);
        let Some(swap) = Similarity::swapping(t, from - above, [above, len]) else { break };
        swap.apply(t, 0..t.rows, q);
        from -= above;
    }
    from
}

pub(super) fn reorder<T: Native>(t: MatMut, q: MatMut, chosen: MatMut, status: MatMut) {
    let (mut chosen, status) = (chosen.stored::<f64>().col_mut(0), &mut status.stored::<usize>()[(0, 0)]);
    let (mut form, mut vectors) = (Dense::<T>::copy_of(t.view()), Dense::copy_of(q.view()));
    let (mut row, mut placed) = (0, 0);
    while row < form.rows && *status == Status::SOLVED {
        let (len, flag) = (form.block_from(row), chosen[row]);
        if flag != 0.0 {
            let reached = raise(&mut form, &mut vectors, row, len, placed);
            (row..row + len).for_each(|i| chosen[i] = 0.0);
            (reached..reached + len).for_each(|i| chosen[i] = flag);
            if reached > placed {
                *status = Status::UNSTABLE_SWAP;
            }
            placed += len;
        }
        row += len;
    }
    form.store(t);
    vectors.store(q);
}

/// The Schur form of the window turns the entry that joins it to the rest into a whole column, the *spike*. An eigenvalue has converged
/// if its part of the spike is negligible when it stands last.
pub(super) fn deflate_early<T: Native>(
    window: MatMut,
    u: MatMut,
    is_bordered: bool,
    floor: f64,
) -> Option<Deflation> {
    let (n, first) = (window.rows(), usize::from(is_bordered));
    let (mut t, mut q) = (Dense::<T>::copy_of(window.view()), Dense::identity(n));
    let joint = if is_bordered { std::mem::take(&mut t[(1, 0)]) } else { T::default() };
    if !iterate(&mut t, &mut q, first) {
        return None;
    }

    let (mut tested, mut end) = (first, if is_bordered { n } else { 0 });
    while tested < end {
        let len = t.block_until(end);
        let top = end - len;
        let own = Some(size(eigenvalue(&t, top))).filter(|&own| own > 0.0).unwrap_or(size(joint));
        if (top..end).all(|j| size(joint) * size(q[(1, j)]) <= floor.max(T::DTYPE.epsilon() * own)) {
            end = top;
        } else {
            tested = raise(&mut t, &mut q, top, len, tested) + len;
        }
    }

    let shifts = paired_shifts(&t, first..end);
    if end < n {
        (first..end).for_each(|j| t[(j, 0)] = joint * q[(1, j)].conj_if(true));
        reduce_to_hessenberg(&mut t, &mut q, end);
        t.store(window);
        q.store(u);
    }
    Some(Deflation { converged: n - end.max(first), shifts })
}

/// The eigenvalues in these `rows`, two to a bulge. The smallest come first, which suits a graded matrix.
fn paired_shifts<T: Native>(t: &Dense<T>, rows: Range<usize>) -> Vec<[Complex64; 2]> {
    let mut tops =
        Vec::from_iter(rows.filter(|&row| t.block_until(row + 1) == 1).map(|top| (top, eigenvalue(t, top))));
    tops.sort_by(|(_, x), (_, y)| size(*x).total_cmp(&size(*y)));
    let mut single = None;
    let pair = |(top, value): (usize, Complex64)| match t.block_from(top) {
        2 => Some([value, value.conj()]),
        _ => single.take().map(|other| [other, value]).or_else(|| single.replace(value).and(None)),
    };
    tops.into_iter().filter_map(pair).collect()
}

/// The first eigenvalue of the block at row `top`.
fn eigenvalue<T: Native>(t: &Dense<T>, top: usize) -> Complex64 {
    let im = if t.block_from(top) == 2 { frequency(t[(top + 1, top)], t[(top, top + 1)]) } else { 0.0 };
    t[(top, top)].to_complex64() + Complex64::new(0.0, im)
}
