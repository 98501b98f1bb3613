//! The LU of a tridiagonal matrix, and its solves. Each is one chain of dependent operations, which is kept in registers.

use std::hint::select_unpredictable;
use std::iter::zip;

use crate::backend::cpu::typed::{Native, size};
use crate::backend::{BandSweep, Diagonals};
use crate::{Op, UnitDiag};

#[inline(always)]
pub(super) fn lu<T: Native>(mut packed: faer::MatMut<T>, pivots: &mut [usize], a: Diagonals) {
    let n = packed.ncols();
    // Each diagonal gives its entries from its first on, and then zeros.
    let [below, main, above] =
        [(a.sides[1], a.by_rows[1], n - 1), (a.main, false, n), (a.sides[0], !a.by_rows[0], n - 1)].map(
            |(diagonal, is_padded, len)| {
                let (entries, is_conjugated) =
                    (diagonal.stored::<T>().row(0).subcols(is_padded.into(), len), diagonal.is_conjugated());
                move |k: usize| if k < len { entries[k].conj_if(is_conjugated) } else { T::default() }
            },
        );
    // U is stored by columns, so a pivot's row waits: its entry beside the diagonal for one step, and its fill-in for two.
    let (mut row, [mut beside, mut fill, mut later_fill]) =
        ([main(0), above(0), T::default()], [T::default(); 3]);
    for (j, partner) in pivots.iter_mut().enumerate() {
        let next = [below(j), main(j + 1), above(j + 1)];
        let exchanges = size(next[0]) > size(row[0]);
        let (top, bottom) = if exchanges { (next, row) } else { (row, next) };
        let multiplier = if j + 1 < n && top[0] != T::default() { bottom[0].over(top[0]) } else { bottom[0] };
        row = [bottom[1] - multiplier * top[1], bottom[2] - multiplier * top[2], T::default()];
        *partner = j + usize::from(exchanges);
        zip(0.., [fill, beside, top[0], multiplier]).for_each(|(r, entry)| packed[(r, j)] = entry);
        (fill, later_fill, beside) = (later_fill, top[2], top[1]);
    }
}

/// Does the `sweep`, and returns true, if it is a solve with one of those factors.
#[inline(always)]
pub(super) fn solve<T: Native>(x: &mut [T], sweep: BandSweep) -> bool {
    let (n, packed) = (x.len(), sweep.packed.stored::<T>());
    match (sweep.pivots, sweep.diag, packed.nrows()) {
        _ if !sweep.is_inverse || sweep.op != Op::NoTrans => return false,
        (Some(pivots), UnitDiag::Yes, 2) => {
            let (pivots, mut entry) = (pivots.stored::<usize>().col(0), x[0]);
            for j in 0..n - 1 {
                let (top, bottom) =
                    select_unpredictable(pivots[j] == j, (entry, x[j + 1]), (x[j + 1], entry));
                (x[j], entry) = (top, bottom - packed[(1, j)] * top);
            }
            x[n - 1] = entry;
        }
        (None, UnitDiag::No, 3) if !sweep.goes_forward() => {
            let (mut entry, mut earlier) = (x[n - 1], x[n.saturating_sub(2)]);
            for j in (0..n).rev() {
                let solved = entry.over(packed[(2, j)]);
                (entry, earlier) =
                    (earlier - packed[(1, j)] * solved, x[j.saturating_sub(2)] - packed[(0, j)] * solved);
                x[j] = solved;
            }
        }
        _ => return false,
    }
    true
}
