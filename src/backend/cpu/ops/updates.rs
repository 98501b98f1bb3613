//! The change of a Cholesky factor by one vector.

use std::iter::zip;

use crate::Result;
use crate::backend::cpu::runtime::memory::try_collect;
use crate::backend::cpu::runtime::vectors::vectorized;
use crate::backend::cpu::typed::{Native, as_slice, real};
use crate::backend::{MatMut, RankOneChange};

pub(super) fn modify<T: Native>(
    l: MatMut,
    RankOneChange { added, solution, radius }: RankOneChange,
) -> Result<()> {
    let (n, is_column_major, mut radius) = (l.rows(), l.is_column_major(), radius.stored::<f64>()[(0, 0)]);
    if radius.is_nan() || radius <= 0.0 {
        return Ok(());
    }
    let (mut l, p, is_update) = (l.stored::<T>(), solution.stored::<T>(), added.is_some());
    let mut carried = try_collect((0..n).map(|i| added.map_or(T::default(), |x| x.stored::<T>()[(i, 0)])))?;
    // Each rotation is its column, its cosine and its sine.
    let rotations = try_collect((0..n).map(|k| {
        let j = if is_update { k } else { n - 1 - k };
        let (old, p) = (radius, p[(j, 0)].to_complex64());
        radius = old.hypot(p.norm());
        l[(j, j)] = l[(j, j)].scaled(real(if is_update { radius / old } else { old / radius }));
        (j, real::<T>(old / radius), T::from_complex64(p / if is_update { radius } else { -radius }))
    }))?;
    vectorized(
        #[inline(always)]
        || {
            let rotate = |entry: &mut T, w: &mut T, cosine: T, sine: T| {
                (*entry, *w) =
                    (entry.scaled(cosine) + sine.conj_if(true) * *w, w.scaled(cosine) - sine * *entry);
            };
            // A downdate takes up each row at its diagonal entry, which was this much larger. An infinite one has a sine of zero.
            for &(j, cosine, sine) in
                rotations.iter().filter(|&&(_, _, sine)| !is_update && sine != T::default())
            {
                carried[j] = -sine * l[(j, j)].over(cosine);
            }
            if is_column_major {
                for &(j, cosine, sine) in &rotations {
                    let column = &mut as_slice(l.as_mut().col_mut(j))[j + 1..];
                    zip(column, &mut carried[j + 1..]).for_each(|(entry, w)| rotate(entry, w, cosine, sine));
                }
                return;
            }
            // A few rows go together, since each is one chain of dependent operations.
            for (top, carried) in zip((0..n).step_by(8), carried.chunks_mut(8)) {
                let end = top + carried.len();
                for &(j, cosine, sine) in &rotations[if is_update { 0..end } else { n - end..n }] {
                    zip(top.., &mut *carried)
                        .filter(|(i, _)| *i > j)
                        .for_each(|(i, w)| rotate(&mut l[(i, j)], w, cosine, sine));
                }
            }
        },
    );
    Ok(())
}
