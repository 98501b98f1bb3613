//! One tile of an equation between Schur forms, by Bartels and Stewart's substitution.

use super::blocks::{self, Block, Entries, Guard};
use super::dense::Dense;
use crate::backend::cpu::ops::eigen::vectors::axpy;
use crate::backend::cpu::runtime::vectors::vectorized;
use crate::backend::cpu::typed::Native;
use crate::backend::{Equation, MatMut, MatRef, Tile};

pub(super) fn solve<T: Native>(x: MatMut, equation: Equation, [rows, cols]: &Tile) {
    let diagonal_tiles = |a: MatRef, b: MatRef| {
        [a.block(rows.clone(), rows.clone()), b.block(cols.clone(), cols.clone())].map(Dense::<T>::copy_of)
    };
    let is_diagonal_of_root = matches!(equation, Equation::Root) && rows == cols;
    let ([mut a, b], product) = match equation {
        Equation::Sylvester { a, b } => (diagonal_tiles(a, b), None),
        Equation::Stein { a, b, xb } => (diagonal_tiles(a, b), Some(xb.block(rows.clone(), cols.clone()))),
        Equation::Root => (diagonal_tiles(x.view(), x.view()), None),
    };
    let tile = x.block(rows.clone(), cols.clone());
    let (mut x, mut xb) =
        (Dense::<T>::copy_of(tile.view()), product.as_ref().map(|xb| Dense::<T>::copy_of(xb.view())));
    vectorized(
        #[inline(always)]
        || {
            let mut left = 0;
            while left < x.cols {
                let own = Block::of(&b, left, b.block_from(left));
                let columns = left..left + own.order;
                if is_diagonal_of_root {
                    // Here A is X itself, and the products of A X and X B are the same ones.
                    solve_columns(&mut x, None, &a, own, left, left);
                    columns.clone().for_each(|j| a.column_mut(j).copy_from_slice(x.column(j)));
                } else {
                    for (j, k) in columns.clone().flat_map(|j| (0..left).map(move |k| (j, k))) {
                        let (column, earlier) = x.column_after(j, k);
                        let (sums, weight) =
                            xb.as_mut().map_or((column, -b[(k, j)]), |xb| (xb.column_mut(j), b[(k, j)]));
                        axpy(sums, weight, earlier);
                    }
                    solve_columns(&mut x, xb.as_mut(), &a, own, left, a.rows);
                }
                left = columns.end;
            }
        },
    );
    x.store(tile);
    xb.iter_mut().zip(product).for_each(|(xb, product)| xb.store(product));
}

/// Solves for the rows above `end` of the columns that begin at `left`, and have the diagonal block `b`. Stein's equation has an `xb`.
#[inline(always)]
fn solve_columns<T: Native>(
    x: &mut Dense<T>,
    mut xb: Option<&mut Dense<T>>,
    a: &Dense<T>,
    b: Block<T>,
    left: usize,
    mut end: usize,
) {
    while end > 0 {
        let top = end - a.block_until(end);
        let own = Block::of(a, top, end - top);
        let entries = |x: &Dense<T>| [0, 1].map(|i| [x[(top + i, left)], x[(top + i, left + 1)]]);
        let (mut found, mut sums) = (entries(x), xb.as_deref().map(entries));
        sums.iter().for_each(|sums| add_product(&mut found, own.entries, *sums, own.order));
        blocks::solve(&mut found, own, b, xb.is_some(), Guard::NONE);
        sums.iter_mut().for_each(|sums| add_product(sums, found, b.entries, b.order));
        for (i, j) in (0..b.order).flat_map(|j| (0..own.order).map(move |i| (i, j))) {
            x[(top + i, left + j)] = found[i][j];
            let weight = sums.map_or(-found[i][j], |sums| sums[i][j]);
            xb.iter_mut().for_each(|xb| xb[(top + i, left + j)] = weight);
            axpy(&mut x.column_mut(left + j)[..top], weight, a.column(top + i));
        }
        end = top;
    }
}

/// `c += a b`, with sums of `depth` terms.
#[inline(always)]
fn add_product<T: Native>(c: &mut Entries<T>, a: Entries<T>, b: Entries<T>, depth: usize) {
    for (c, a) in c.iter_mut().zip(a) {
        (0..depth).for_each(|k| axpy(c, a[k], &b[k]));
    }
}
