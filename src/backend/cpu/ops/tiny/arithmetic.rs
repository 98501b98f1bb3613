//! Products, solves and factorizations, with a member in each lane. No lane depends on another.

use super::batch::{Batch, LANES, Lanes, Tile, each_lane};
use crate::backend::cpu::ops::combine::Factor;
use crate::backend::cpu::ops::lu::pivot_size;
use crate::backend::cpu::runtime::vectors::vectorized;
use crate::backend::cpu::typed::Native;
use crate::backend::{Coefficient, MatMut, MatRef, Triangular, ZERO};
use crate::{Triangle, UnitDiag};

/// `rest − a b`.
#[inline(always)]
fn less_product<T: Native>(rest: Lanes<T>, a: Lanes<T>, b: Lanes<T>) -> Lanes<T> {
    each_lane(|lane| rest[lane] - a[lane] * b[lane])
}

pub(crate) fn gemm<T: Native>(c: MatMut, alpha: Coefficient, a: MatRef, b: MatRef, beta: Coefficient) {
    let (mut c, a, b) = (Batch::<T, _>::new(c), Batch::<T, _>::new(a), Batch::<T, _>::new(b));
    let ((rows, depth), (mut left, mut right)) = (a.shape(), (Tile::new(a.shape()), Tile::new(b.shape())));
    let (reads_c, alpha, beta) = (beta != ZERO, Factor::<T>::new(alpha), Factor::<T>::new(beta));
    vectorized(
        #[inline(always)]
        || {
            for group in c.groups() {
                left.load(&a, &group, |_| 0..rows);
                right.load(&b, &group, |_| 0..depth);
                for j in 0..c.shape().1 {
                    for i in 0..rows {
                        let mut sum = [T::default(); LANES];
                        for k in 0..depth {
                            let (x, y) = (left[(i, k)], right[(k, j)]);
                            sum = each_lane(|lane| sum[lane] + x[lane] * y[lane]);
                        }
                        sum = each_lane(|lane| alpha.times(sum[lane]));
                        if reads_c {
                            let old = c.gather(&group, (i, j));
                            sum = each_lane(|lane| sum[lane] + beta.times(old[lane]));
                        }
                        c.scatter(&group, (i, j), sum);
                    }
                }
            }
        },
    );
}

pub(crate) fn trsm<T: Native>(b: MatMut, alpha: Coefficient, a: Triangular) {
    let (n, is_lower, is_unit) = (a.order(), a.triangle == Triangle::Lower, a.diag == UnitDiag::Yes);
    let (mut b, a, alpha) = (Batch::<T, _>::new(b), Batch::<T, _>::new(a.matrix), Factor::<T>::new(alpha));
    let (mut triangle, mut x, skip) = (Tile::new((n, n)), Tile::new((n, 1)), usize::from(is_unit));
    vectorized(
        #[inline(always)]
        || {
            for group in b.groups() {
                triangle.load(&a, &group, |j| if is_lower { j + skip..n } else { 0..j + 1 - skip });
                for j in 0..b.shape().1 {
                    for step in 0..n {
                        let (i, solved) =
                            if is_lower { (step, 0..step) } else { (n - 1 - step, n - step..n) };
                        let given = b.gather(&group, (i, j));
                        let mut rest = each_lane(|lane| alpha.times(given[lane]));
                        for k in solved {
                            rest = less_product(rest, triangle[(i, k)], x[(k, 0)]);
                        }
                        let pivot = triangle[(i, i)];
                        x[(i, 0)] =
                            if is_unit { rest } else { each_lane(|lane| rest[lane].over(pivot[lane])) };
                        b.scatter(&group, (i, j), x[(i, 0)]);
                    }
                }
            }
        },
    );
}

/// The NaN of a failed pivot spreads down its column, and from there to every later pivot.
pub(crate) fn cholesky<T: Native>(a: MatMut) {
    let (n, mut a) = (a.rows(), Batch::<T, _>::new(a));
    let (mut l, real) = (Tile::<T>::new((n, n)), |x: f64| T::from_complex64(x.into()));
    vectorized(
        #[inline(always)]
        || {
            for group in a.groups() {
                for j in 0..n {
                    let mut reciprocal = [T::default(); LANES];
                    for i in j..n {
                        let mut rest = a.gather(&group, (i, j));
                        for k in 0..j {
                            let above = l[(j, k)];
                            rest = less_product(rest, l[(i, k)], each_lane(|lane| above[lane].conj_if(true)));
                        }
                        l[(i, j)] = if i > j {
                            each_lane(|lane| rest[lane].scaled(reciprocal[lane]))
                        } else {
                            let pivot = each_lane(|lane| rest[lane].to_complex64().re);
                            let root =
                                each_lane(
                                    |lane| if pivot[lane] > 0.0 { pivot[lane].sqrt() } else { f64::NAN },
                                );
                            reciprocal = each_lane(|lane| real(root[lane].recip()));
                            each_lane(|lane| real(root[lane]))
                        };
                        a.scatter(&group, (i, j), l[(i, j)]);
                    }
                }
            }
        },
    );
}

/// LU with partial pivoting, for panels no wider than tall.
pub(crate) fn lu<T: Native>(a: MatMut, pivots: MatMut, origin: usize) {
    let ((rows, cols), mut a, mut pivots) =
        (a.shape(), Batch::<T, _>::new(a), Batch::<usize, _>::new(pivots));
    let mut lu = Tile::<T>::new((rows, cols));
    vectorized(
        #[inline(always)]
        || {
            for group in a.groups() {
                lu.load(&a, &group, |_| 0..rows);
                for j in 0..cols {
                    let chosen = largest_from(&lu, j, rows);
                    for (member, row) in group.clone().zip(chosen) {
                        pivots.store(member, (j, 0), origin + row);
                    }
                    if j + 1 < rows {
                        lu.exchange_rows(j, chosen);
                        eliminate_below(&mut lu, j);
                    }
                }
                for j in 0..cols {
                    for i in 0..rows {
                        a.scatter(&group, (i, j), lu[(i, j)]);
                    }
                }
            }
        },
    );
}

/// Turns column `j` into multipliers, and takes those multiples of row `j` from the rows under it.
#[inline(always)]
fn eliminate_below<T: Native>(a: &mut Tile<T>, j: usize) {
    let mut columns = a.columns_mut().skip(j).filter_map(|column| column[j..].split_first_mut());
    let Some((pivot, multipliers)) = columns.next() else { return };
    let divisor = each_lane(|lane| if pivot[lane] == T::default() { T::one() } else { pivot[lane] });
    for entry in multipliers.iter_mut() {
        *entry = each_lane(|lane| entry[lane].over(divisor[lane]));
    }
    for (&mut above, rest) in columns {
        for (entry, &multiplier) in rest.iter_mut().zip(&*multipliers) {
            *entry = less_product(*entry, multiplier, above);
        }
    }
}

/// The row of the first largest entry on or below the diagonal of column `j`.
#[inline(always)]
fn largest_from<T: Native>(a: &Tile<T>, j: usize, rows: usize) -> Lanes<usize> {
    let (mut chosen, mut largest) = ([j; LANES], [-1; LANES]);
    for i in j..rows {
        let entry = a[(i, j)];
        let size = each_lane(|lane| pivot_size(entry[lane]));
        chosen = each_lane(|lane| if size[lane] > largest[lane] { i } else { chosen[lane] });
        largest = each_lane(|lane| size[lane].max(largest[lane]));
    }
    chosen
}
