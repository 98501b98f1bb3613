//! The passes that do little arithmetic, with the members as their inner loop.

use super::batch::Batch;
use crate::backend::cpu::ops::combine::Factor;
use crate::backend::cpu::typed::Native;
use crate::backend::view::mask::Edge;
use crate::backend::{Coefficient, Mask, MatMut, MatRef, RowSwaps, ZERO};

pub(crate) fn combine<T: Native>(
    dst: MatMut,
    mask: Mask,
    term: Option<(Coefficient, MatRef)>,
    beta: Coefficient,
) {
    let ((rows, cols), mut dst) = (dst.shape(), Batch::<T, _>::new(dst));
    let term = term.map(|(alpha, src)| (Factor::<T>::new(alpha), Batch::<T, _>::new(src)));
    let ((lowest, highest), members) = (mask.diagonals(rows, cols), 0..dst.len());
    let (reads_dst, beta) = (beta != ZERO, Factor::<T>::new(beta));
    for entry in (0..cols).flat_map(|j| (0..rows).map(move |i| (i, j))) {
        let diagonal = entry.1 as isize - entry.0 as isize;
        if (lowest..=highest).contains(&diagonal) {
            for member in members.clone() {
                let old = reads_dst.then(|| beta.times(dst.get(member, entry)));
                let new = term.as_ref().map(|(alpha, src)| alpha.times(src.get(member, entry)));
                dst.set(
                    member,
                    entry,
                    new.zip(old).map(|(new, old)| new + old).or(new).or(old).unwrap_or_default(),
                );
            }
        } else if mask.edge == Edge::Unit && diagonal == mask.offset {
            members.clone().for_each(|member| dst.store(member, entry, T::one()));
        } else if mask.zero_elsewhere {
            members.clone().for_each(|member| dst.store(member, entry, T::default()));
        }
    }
}

pub(crate) fn swap_rows<T: Native>(top: MatMut, bottom: MatMut, swaps: RowSwaps) {
    assert!(top.is_conjugated() == bottom.is_conjugated() && swaps.stair.is_none());
    let ((count, cols), indices) = (top.shape(), Batch::<usize, _>::new(swaps.indices));
    let (mut top, mut bottom) = (Batch::<T, _>::new(top), Batch::<T, _>::new(bottom));
    for row in (0..count).map(|step| if swaps.undo { count - 1 - step } else { step }) {
        for member in 0..top.len() {
            let other = indices.stored(member, (row, 0)) - swaps.origin;
            for j in 0..cols {
                let own = top.stored(member, (row, j));
                let (part, other) =
                    if other < count { (&mut top, other) } else { (&mut bottom, other - count) };
                let theirs = part.stored(member, (other, j));
                part.store(member, (other, j), own);
                top.store(member, (row, j), theirs);
            }
        }
    }
}
