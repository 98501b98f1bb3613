//! A matrix times one vector, at the speed of reading the matrix.
//!
//! The kernels are real. A complex matrix is read as a real one with its parts side by side, and multiplies two real vectors.

use std::array::from_fn;
use std::iter::zip;

use super::blas::{both, cut};
use super::combine::Factor;
use super::pairwise::{DOT_RUN, Product, RUN};
use crate::Result;
use crate::backend::cpu::runtime::memory::try_collect;
use crate::backend::cpu::runtime::threads::{for_each_with_affinity, threads};
use crate::backend::cpu::runtime::vectors::{
    STREAMS, for_each_stream, prevent_loop_vectorization, vectorized,
};
use crate::backend::cpu::typed::{Native, real};
use crate::backend::{Coefficient, ZERO};
use crate::tuning::cpu::{CORE_CACHE_BYTES, GEMV_LINE, LEAST_GEMV_SIDE, gemv_tasks};
use crate::types::element::Format;

/// Whether the `product`, whose result is one column, is for this module.
pub(crate) fn takes(product: &Product) -> bool {
    let a = product.a;
    a.rows().min(a.cols()) >= LEAST_GEMV_SIDE && (a.is_column_major() || a.t().is_column_major())
}

pub(crate) fn gemv<T: Native>(product: Product) -> Result<()> {
    let (rows, bytes) = (product.a.rows(), product.a.rows() * product.a.cols() * size_of::<T>());
    let tasks = gemv_tasks(bytes, threads());
    let strips = tasks.min(threads());
    if strips == 1 || bytes > strips * CORE_CACHE_BYTES || rows < strips * LEAST_GEMV_SIDE {
        return share_out::<T>(product, tasks);
    }
    // An iteration multiplies by the same matrix again and again, and each strip of this one can stay in one core's cache.
    let (mut parts, mut rest) = (Vec::with_capacity(strips), product);
    for left in (2..=strips).rev() {
        let at = rest.a.rows() / left / 8 * 8;
        let [top, bottom] = rest.split_rows(at);
        parts.push(top);
        rest = bottom;
    }
    parts.push(rest);
    for_each_with_affinity(parts, |part| share_out::<T>(part, 1))
}

/// Cuts across the lines first, which keeps them long. Sums are cut in the same places however many `tasks` there are.
fn share_out<T: Native>(product: Product, tasks: usize) -> Result<()> {
    let ((rows, depth), by_columns) = (product.a.shape(), product.a.is_column_major());
    let side_by_side = |first: Product, second: Product| match tasks {
        1 => share_out::<T>(first, 1).and_then(|()| share_out::<T>(second, 1)),
        _ => both(|| share_out::<T>(first, tasks / 2), || share_out::<T>(second, tasks - tasks / 2)),
    };
    let is_long = depth > if by_columns { DOT_RUN } else { GEMV_LINE };
    let is_tall = if by_columns {
        rows > GEMV_LINE || tasks > 1 && !is_long
    } else {
        tasks > 1 && rows >= 2 * LEAST_GEMV_SIDE
    };
    match cut(rows, tasks.max(2)).filter(|&at| is_tall && rows - at >= 8) {
        Some(at) => {
            let [top, bottom] = product.split_rows(at);
            side_by_side(top, bottom)
        }
        None if is_long => product.bisect::<T>(side_by_side),
        None if T::DTYPE.format() == Some(Format::F32) => on_this_thread::<T, f32, 8>(product, by_columns),
        None => on_this_thread::<T, f64, 4>(product, by_columns),
    }
}

/// `R` is the type of the parts of `T`, and `W` of them fill a vector.
fn on_this_thread<T: Native, R: Native, const W: usize>(
    Product { c, alpha, a, b, beta, .. }: Product,
    by_columns: bool,
) -> Result<()> {
    // The conjugate of a matrix times a vector is the conjugate of the matrix times the vector's conjugate.
    let (conjugates, parts, (rows, depth)) = (a.is_conjugated(), T::DTYPE.parts(), a.shape());
    let lines = if by_columns { a } else { a.t() }.conj_if(conjugates).interleaved_parts().stored::<R>();
    let (x_len, sums_len) = if by_columns { (depth, parts * rows) } else { (parts * depth, rows) };
    let mut scratch = try_collect(std::iter::repeat_n(R::default(), parts * (x_len + sums_len)))?;
    let (xs, sums) = scratch.split_at_mut(parts * x_len);
    for (k, x) in b.stored::<T>().col(0).iter().enumerate() {
        let Coefficient { re, im } = x.conj_if(b.is_conjugated() != conjugates).to_complex64();
        match (parts, by_columns) {
            (1, _) => xs[k] = real(re),
            (_, true) => [xs[k], xs[x_len + k]] = [real(re), real(im)],
            (_, false) => {
                [xs[2 * k], xs[2 * k + 1]] = [real(re), real(-im)];
                [xs[x_len + 2 * k], xs[x_len + 2 * k + 1]] = [real(im), real(re)];
            }
        }
    }
    match (parts, by_columns) {
        (1, true) => add_all_columns::<R, W, 1>(sums, lines, xs),
        (1, false) => multiply_rows::<R, W, 1>(sums, lines, xs),
        (_, true) => add_all_columns::<R, W, 2>(sums, lines, xs),
        (_, false) => multiply_rows::<R, W, 2>(sums, lines, xs),
    }
    let (reads_c, alpha, beta) = (beta != ZERO, Factor::<T>::new(alpha), Factor::<T>::new(beta));
    for (i, y) in c.stored::<T>().col_mut(0).iter_mut().enumerate() {
        let [re, im] = match (parts, by_columns) {
            (1, _) => [sums[i], R::default()],
            (_, true) => [sums[2 * i] - sums[sums_len + 2 * i + 1], sums[2 * i + 1] + sums[sums_len + 2 * i]],
            (_, false) => [sums[i], sums[sums_len + i]],
        };
        let sum = T::from_complex64(Coefficient::new(re.to_complex64().re, im.to_complex64().re));
        let term = alpha.times(sum.conj_if(conjugates));
        *y = if reads_c { term + beta.times(*y) } else { term };
    }
    Ok(())
}

/// The lines from the `first` on. Past the end, the last is repeated.
#[inline(always)]
fn streams<R>(lines: faer::MatRef<'_, R>, first: usize) -> [&[R]; STREAMS] {
    let mut streams = [&[][..]; STREAMS];
    for_each_stream!(k => {
        streams[k] = lines.col((first + k).min(lines.ncols() - 1)).try_as_col_major().expect("the lines are runs").as_slice()
    });
    streams
}

/// Adds the `columns` times each of `V` vectors to its sums. The vectors stand one after another, and so do the `sums`.
fn add_all_columns<R: Native, const W: usize, const V: usize>(
    sums: &mut [R],
    columns: faer::MatRef<R>,
    vectors: &[R],
) {
    let (len, count) = columns.shape();
    let mut sums = sums.chunks_exact_mut(len);
    let mut sums: [&mut [R]; V] = from_fn(|_| sums.next().expect("each vector has sums"));
    vectorized(
        #[inline(always)]
        move || {
            // The last `W` rows have sums of their own, so that no loop has a remainder.
            let (mut last, whole) = ([[R::default(); W]; V], count / STREAMS * STREAMS);
            for first in (0..whole).step_by(STREAMS) {
                let (lines, mut weights) = (streams(columns, first), [[R::default(); STREAMS]; V]);
                (0..V).for_each(|v| weights[v].copy_from_slice(&vectors[v * count + first..][..STREAMS]));
                let add = |old: [R; W], v: usize, [a, b, c, d]: [&[R; W]; STREAMS]| {
                    let (mut new, [p, q, r, s]) = (old, weights[v]);
                    for i in 0..W {
                        new[i] += (a[i] * p + b[i] * q) + (c[i] * r + d[i] * s);
                    }
                    new
                };
                let vectors_of = |k: usize| &lines[k].as_chunks::<W>().0[..len / W];
                let [a, b, c, d] = [vectors_of(0), vectors_of(1), vectors_of(2), vectors_of(3)];
                for i in 0..len / W {
                    prevent_loop_vectorization();
                    let entries = [a[i], b[i], c[i], d[i]];
                    for (v, sums) in sums.iter_mut().enumerate() {
                        let own = &mut sums.as_chunks_mut::<W>().0[i];
                        *own = add(*own, v, entries.each_ref());
                    }
                }
                let end_of = |k: usize| lines[k].last_chunk().expect("a line fills a vector");
                for (v, last) in last.iter_mut().enumerate() {
                    *last = add(*last, v, [end_of(0), end_of(1), end_of(2), end_of(3)]);
                }
            }
            for (v, (sums, last)) in zip(sums, std::hint::black_box(last)).enumerate() {
                sums[len - W..].copy_from_slice(&last);
                (whole..count)
                    .for_each(|j| add_columns(sums, [streams(columns, j)[0]], [vectors[v * count + j]]));
            }
        },
    );
}

#[inline(always)]
pub(super) fn add_columns<T: Native, const N: usize>(sums: &mut [T], columns: [&[T]; N], weights: [T; N]) {
    let columns: [&[T]; N] = from_fn(|k| &columns[k][..sums.len()]);
    for (i, sum) in sums.iter_mut().enumerate() {
        *sum += (1..N).fold(columns[0][i] * weights[0], |terms, k| terms + columns[k][i] * weights[k]);
    }
}

/// Writes the products of the `rows`, which are given as columns, with each of `V` vectors. The layout is as above.
fn multiply_rows<R: Native, const W: usize, const V: usize>(
    sums: &mut [R],
    rows: faer::MatRef<R>,
    vectors: &[R],
) {
    let (len, count) = rows.shape();
    let xs: [&[R]; V] = from_fn(|v| &vectors[v * len..][..len]);
    // The last vector of a row overlaps the one before, so only its new lanes count.
    let is_new: [bool; W] = from_fn(|lane| lane >= W - len % W);
    vectorized(
        #[inline(always)]
        move || {
            for first in (0..count).step_by(STREAMS) {
                let (lines, mut totals) = (streams(rows, first), [[[R::default(); W]; STREAMS]; V]);
                for (v, totals) in totals.iter_mut().enumerate() {
                    let x = xs[v].last_chunk::<W>().expect("a line fills a vector");
                    for_each_stream!(k => {
                        let own = lines[k].last_chunk::<W>().expect("a line fills a vector");
                        for i in 0..W {
                            totals[k][i] = std::hint::select_unpredictable(is_new[i], own[i] * x[i], R::default());
                        }
                    });
                }
                std::hint::black_box(&mut totals);
                for start in (0..len / W).step_by(RUN / 2) {
                    let (steps, mut run) =
                        ((len / W - start).min(RUN / 2), [[[R::default(); W]; STREAMS]; V]);
                    let part = |k: usize| &lines[k].as_chunks::<W>().0[start..][..steps];
                    let (own, xs) = (
                        [part(0), part(1), part(2), part(3)],
                        xs.map(|x| &x.as_chunks::<W>().0[start..][..steps]),
                    );
                    for step in 0..steps {
                        prevent_loop_vectorization();
                        for_each_stream!(k => for v in 0..V {
                            for i in 0..W {
                                run[v][k][i] += own[k][step][i] * xs[v][step][i];
                            }
                        });
                    }
                    for_each_stream!(k => for v in 0..V {
                        for i in 0..W {
                            totals[v][k][i] += run[v][k][i];
                        }
                    });
                    // Were the lanes added up in place, the compiler would make its vectors across the rows instead.
                    std::hint::black_box(&mut totals);
                }
                for (v, totals) in totals.iter().enumerate() {
                    for (sum, lanes) in zip(&mut sums[v * count..][first..count], totals) {
                        let quarter = |i: usize| if W > 4 { lanes[i] + lanes[(i + 4) % W] } else { lanes[i] };
                        *sum = (quarter(0) + quarter(2)) + (quarter(1) + quarter(3));
                    }
                }
            }
        },
    );
}
