//! The reflectors of a bulge chase, as squares to multiply by.

use std::ops::Range;

use super::vectors::{axpy, dot};
use crate::backend::cpu::runtime::threads::join;
use crate::backend::cpu::runtime::vectors::vectorized;
use crate::backend::cpu::typed::{Native, as_slice};
use crate::backend::{BANDWIDTH as B, Diamonds, MatMut, MatRef};

pub(crate) fn multiply<T: Native>(
    products: MatMut,
    reflectors: MatRef,
    diamonds: Diamonds,
    waves: Range<usize>,
) {
    share_out(products.stored::<T>(), reflectors.stored::<T>(), diamonds, waves.start * diamonds.widest());
}

/// The squares are numbered through all the waves, and `products` has those from the `first` on.
fn share_out<T: Native>(
    products: faer::MatMut<T>,
    reflectors: faer::MatRef<T>,
    diamonds: Diamonds,
    first: usize,
) {
    let (Diamonds { order, tile, .. }, count) = (diamonds, products.ncols() / diamonds.tile);
    if count > 8 {
        let (left, right) = products.split_at_col_mut(count / 2 * tile);
        join(
            || share_out(left, reflectors, diamonds, first),
            || share_out(right, reflectors, diamonds, first + count / 2),
        );
        return;
    }
    let mut columns = Vec::from_iter(products.col_iter_mut().map(as_slice));
    for (number, square) in (first..).zip(columns.chunks_mut(tile)) {
        let (first_sweep, step) = diamonds.diamond(number / diamonds.widest(), number % diamonds.widest());
        if first_sweep + step * B >= order {
            continue;
        }
        for (j, column) in square.iter_mut().enumerate() {
            column.fill(T::default());
            column[j] = T::one();
        }
        // Last to first, each reflector meets only the columns from its own first row on.
        for offset in (0..diamonds.sweeps().min(order - 1 - first_sweep - step * B)).rev() {
            let stored = order - 1 - first_sweep - offset;
            let mut v: [T; B] = std::array::from_fn(|c| {
                if step * B + c < stored { reflectors[(step * B + c, stored)] } else { T::default() }
            });
            let tau = std::mem::replace(&mut v[0], T::one());
            vectorized(
                #[inline(always)]
                || {
                    for column in &mut square[offset + 1..] {
                        let part = &mut column[offset + 1..][..B];
                        axpy(part, -tau * dot(&v, part), &v);
                    }
                },
            );
        }
    }
}
