//! `dst ← α src + β dst` on a part of a matrix.

use faer::prelude::ReborrowMut;
use faer::{unzip, zip};

use super::elementwise::{SIDE, transpose_tile};
use super::tiles::{Side, Tile};
use crate::backend::cpu::runtime::threads::join;
use crate::backend::cpu::typed::Native;
use crate::backend::view::mask::Edge;
use crate::backend::{Coefficient, Mask, MatMut, MatRef, ONE, ZERO};
use crate::tuning::cpu::TASK_BYTES;

/// The rows done at a time when the source runs across them, so that its lines stay in cache.
const CROSSING_ROWS: usize = 64;

/// A coefficient, sorted so that zero reads nothing and one changes no bits.
#[derive(Clone, Copy)]
pub(super) enum Factor<T> {
    Zero,
    One,
    Real(T),
    Complex(T),
}

impl<T: Native> Factor<T> {
    pub fn new(value: Coefficient) -> Self {
        match value {
            ZERO => Self::Zero,
            ONE => Self::One,
            _ if value.im == 0.0 => Self::Real(T::from_complex64(value)),
            _ => Self::Complex(T::from_complex64(value)),
        }
    }

    #[inline(always)]
    pub fn times(self, value: T) -> T {
        match self {
            Self::Zero => T::default(),
            Self::One => value,
            Self::Real(factor) => value.scaled(factor),
            Self::Complex(factor) => value * factor,
        }
    }
}

pub(crate) fn combine<T: Native>(
    dst: MatMut,
    mask: Mask,
    term: Option<(Coefficient, MatRef)>,
    beta: Coefficient,
) {
    let (rows, cols) = dst.shape();
    if dst.is_empty() {
        return;
    }
    if dst.is_conjugated() {
        return combine::<T>(
            dst.conj(),
            mask,
            term.map(|(alpha, src)| (alpha.conj(), src.conj())),
            beta.conj(),
        );
    }
    if dst.strides().0 > dst.strides().1 && cols > 1 {
        return combine::<T>(dst.t(), mask.transposed(), term.map(|(alpha, src)| (alpha, src.t())), beta);
    }
    if rows * cols * size_of::<T>() <= TASK_BYTES {
        return combine_columns::<T>(dst, mask, term, beta);
    }
    let part = |dst: MatMut, row: usize, col: usize| {
        let term = term.map(|(alpha, src)| (alpha, src.block(row..row + dst.rows(), col..col + dst.cols())));
        combine::<T>(dst, mask.seen_from(row, col), term, beta);
    };
    // Long columns are what the prefetcher likes.
    let ((first, second), row, col) = if rows > 16 * cols {
        (dst.split_rows(rows / 2), rows / 2, 0)
    } else {
        (dst.split_cols(cols / 2), 0, cols / 2)
    };
    join(|| part(first, 0, 0), || part(second, row, col));
}

fn combine_columns<T: Native>(
    dst: MatMut,
    mask: Mask,
    term: Option<(Coefficient, MatRef)>,
    beta: Coefficient,
) {
    let (rows, cols) = dst.shape();
    let (lowest, highest) = mask.diagonals(rows, cols);
    let mut dst = dst.stored::<T>();
    let beta = Factor::<T>::new(beta);
    let crossing = term.is_some_and(|(_, src)| !src.is_column_major());
    let term = term.map(|(alpha, src)| (Factor::<T>::new(alpha), src.stored::<T>(), src.is_conjugated()));
    let height = if crossing { CROSSING_ROWS } else { rows };

    for top in (0..rows).step_by(height) {
        let bottom = rows.min(top + height);
        if let (Some((Factor::One, src, conj)), Factor::Zero) = (term, beta)
            && (dst.row_stride(), src.col_stride()) == (1, 1)
            && cols.min(bottom - top) >= SIDE
            && mask.seen_from(top, 0).covers((bottom - top, cols))
        {
            let inner = Side { len: bottom - top, dst: 1, src: src.row_stride() };
            let outer = Side { len: cols, dst: dst.col_stride(), src: 1 };
            let (to, from) = (dst.rb_mut().ptr_at_mut(top, 0).cast(), src.ptr_at(top, 0).cast());
            // SAFETY: the tile is these rows of both matrices, and its sides and strides have just been checked.
            unsafe { transpose_tile::<T>(Tile { dst: to, src: from, inner, outer }) };
            if conj {
                zip!(dst.rb_mut().get_mut(top..bottom, ..)).for_each(|unzip!(d)| *d = d.conj_if(true));
            }
            continue;
        }
        for j in 0..cols {
            let mut column = dst.rb_mut().col_mut(j);
            let clamp = |row: isize| row.clamp(top as isize, bottom as isize) as usize;
            let first = clamp(j as isize - highest);
            let end = clamp(j as isize - lowest + 1).max(first);
            if mask.zero_elsewhere {
                column.rb_mut().get_mut(top..first).fill(T::default());
                column.rb_mut().get_mut(end..bottom).fill(T::default());
            }
            let inside = column.rb_mut().get_mut(first..end);
            match (term.map(|(alpha, src, conj)| (alpha, src.col(j).get(first..end), conj)), beta) {
                (None, Factor::One) => {}
                // A new array may not have been written yet, so its entries must not be read.
                (None, Factor::Zero) => zip!(inside).for_each(|unzip!(d)| *d = T::default()),
                (None, _) => zip!(inside).for_each(|unzip!(d)| *d = beta.times(*d)),
                (Some((Factor::One, src, conj)), Factor::Zero) => {
                    zip!(inside, src).for_each(|unzip!(d, s)| *d = s.conj_if(conj))
                }
                (Some((alpha, src, conj)), Factor::Zero) => {
                    zip!(inside, src).for_each(|unzip!(d, s)| *d = alpha.times(s.conj_if(conj)));
                }
                (Some((alpha, src, conj)), _) => {
                    zip!(inside, src)
                        .for_each(|unzip!(d, s)| *d = alpha.times(s.conj_if(conj)) + beta.times(*d));
                }
            }
            let edge =
                usize::try_from(j as isize - mask.offset).ok().filter(|row| (top..bottom).contains(row));
            match (edge, mask.edge) {
                (Some(row), Edge::Unit) => column[row] = T::from_complex64(ONE),
                (None, _) | (_, Edge::Plain) => {}
            }
        }
    }
}
