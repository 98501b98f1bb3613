//! The SVD of small square matrices, by Hestenes's one-sided Jacobi method.
//!
//! Rotations from the right make the columns of `A V` orthogonal, and their lengths are then the singular values. `U` is
//! the `Q` of those columns, the longest first. Dividing them by their lengths would leave it incomplete where the rank is short.

use std::iter::zip;

use num_complex::Complex64;

use super::rotation::{PATIENCE, Rotation};
use super::vectors::{axpy, dot, least_safe_squares, make_reflector, max_part, scaled_dot, scaled_squares};
use crate::backend::cpu::runtime::vectors::{prevent_loop_vectorization, vectorized};
use crate::backend::cpu::typed::{Native, real};
use crate::backend::{BANDWIDTH, MatMut};

/// Columns are padded with zeros to a multiple of this, so that no loop over one has a remainder.
const PADDING: usize = 4;

pub(crate) fn svd<T: Native>(mut values: MatMut, mut a: MatMut, mut right: Option<MatMut>) {
    assert!(!a.is_conjugated() && right.iter().all(|right| !right.is_conjugated()));
    // Each column of `A V` has that of `V` under it.
    let (n, len) = (a.rows(), a.rows().next_multiple_of(PADDING));
    let height = len << usize::from(right.is_some());
    let mut columns = vec![T::default(); n * height];
    for member in (0..a.batch_size()).map(|member| member..member + 1) {
        let mut matrix = a.view_mut().members(member.clone()).stored::<T>();
        let (mut has_converged, Lines { order, least, peak }) = (false, Lines::of(matrix.as_ref()));
        for (column, &j) in columns.chunks_mut(height).zip(&order) {
            (0..height)
                .for_each(|i| column[i] = if i < n { matrix[(i, j)] } else { real(f64::from(i == len + j)) });
        }
        vectorized(
            #[inline(always)]
            || {
                for sweep in 0..2 * PATIENCE {
                    has_converged = !rotate_all(
                        &mut columns,
                        [len, height],
                        if sweep < PATIENCE { least * T::DTYPE.epsilon() } else { peak },
                    );
                    if has_converged {
                        break;
                    }
                }
            },
        );
        let measured = columns.chunks_mut(height).map(|column| {
            let (squares, scale) = scaled_squares(&column[..n]);
            (squares.sqrt() / scale, column)
        });
        let mut sorted = smallvec::SmallVec::<[_; BANDWIDTH]>::from_iter(measured);
        sorted.sort_by(|a, b| b.0.total_cmp(&a.0));
        let mut lengths = values.view_mut().members(member.clone()).stored::<f64>();
        (0..n).for_each(|j| lengths[(j, 0)] = if has_converged { sorted[j].0 } else { f64::NAN });

        let Some(right) = &mut right else { continue };
        let mut right = right.view_mut().members(member).stored::<T>();
        orthonormalize(&mut sorted);
        for (j, (_, column)) in sorted.iter().enumerate() {
            (0..n).for_each(|i| (matrix[(i, j)], right[(i, j)]) = (column[i], column[len + i]));
        }
    }
}

/// What the sizes of a matrix's rows and columns say about it.
struct Lines {
    /// The columns, the largest first. If the rows are graded too, small values keep their digits only in this order.
    order: [usize; BANDWIDTH],
    /// The size that the least value would have if the matrix were a well-conditioned one with scaled rows and columns.
    least: f64,
    /// The size of the largest entry.
    peak: f64,
}

impl Lines {
    fn of<T: Native>(a: faer::MatRef<T>) -> Self {
        let (n, mut of_rows, mut of_cols) = (a.nrows(), [0.0_f64; BANDWIDTH], [0.0_f64; BANDWIDTH]);
        for (i, j) in (0..n).flat_map(|j| (0..n).map(move |i| (i, j))) {
            (of_rows[i], of_cols[j]) =
                (of_rows[i].max(max_part(a[(i, j)])), of_cols[j].max(max_part(a[(i, j)])));
        }
        let mut order = std::array::from_fn(|j| j);
        order[..n].sort_by(|&j, &k| of_cols[k].total_cmp(&of_cols[j]));
        let peak = of_cols[order[0]].max(T::DTYPE.least_normal());
        let least = |sizes: &[f64]| sizes.iter().copied().filter(|&size| size > 0.0).fold(peak, f64::min);
        Self { order, least: least(&of_rows[..n]) / peak * least(&of_cols[..n]), peak }
    }
}

/// One sweep over all pairs. Says whether any was not orthogonal already. A column that is shorter than the `floor` need only
/// be orthogonal to a roundoff of that. Each column has this `height`, and that of `A V` is its first `len` entries.
///
/// The pairs `(p, q)` with one sum `p + q` share no column. Taking them together gives the results of the cyclic order, and
/// overlaps their long chains of roots and quotients.
#[inline(always)]
fn rotate_all<T: Native>(columns: &mut [T], [len, height]: [usize; 2], floor: f64) -> bool {
    let n = columns.len() / height;
    let (tolerance, mut has_rotated) = ((n as f64).sqrt() * T::DTYPE.epsilon(), false);
    let (mut angles, mut pairs) = ([(0.0, Complex64::ZERO, 0.0); BANDWIDTH / 2], [0; BANDWIDTH / 2]);
    let mut rotations = [Rotation::default(); BANDWIDTH / 2];
    for sum in 1..(2 * n).saturating_sub(2) {
        let mut count = 0;
        for q in sum / 2 + 1..n.min(sum + 1) {
            let (x, y) = (&columns[(sum - q) * height..][..len], &columns[q * height..][..len]);
            let (squares, product) = gram(x, y);
            let (angle @ (.., size), shorter) = match squares[0].min(squares[1]) >= least_safe_squares::<T>()
            {
                true => in_units_of_lengths(squares.map(|squares| (squares, 1.0)), product),
                false => {
                    let [of_x, of_y] = [x, y].map(scaled_squares);
                    in_units_of_lengths([of_x, of_y], scaled_dot((x, of_x.1), (y, of_y.1)))
                }
            };
            (angles[count], pairs[count]) = (angle, q);
            count +=
                usize::from((shorter > 0.0) & (size > tolerance) & (size > tolerance * (floor / shorter)));
        }
        for (rotation, &(gap, product, size)) in zip(&mut rotations, &angles[..count]) {
            *rotation = Rotation::new(gap, product, size);
        }
        for (rotation, &q) in zip(&rotations, &pairs[..count]) {
            let (earlier, later) = columns.split_at_mut(q * height);
            let (xs, ys) = (
                earlier[(sum - q) * height..][..height].as_chunks_mut::<PADDING>().0,
                later.as_chunks_mut::<PADDING>().0,
            );
            for (x, y) in zip(xs, ys) {
                prevent_loop_vectorization();
                let (mut new_x, mut new_y) = (*x, *y);
                rotation.apply(&mut new_x, &mut new_y);
                (*x, *y) = (new_x, new_y);
            }
        }
        has_rotated |= count > 0;
    }
    has_rotated
}

/// `‖x‖²` and `‖y‖²`, and `xᴴ y`, for padded columns.
#[inline(always)]
fn gram<T: Native>(x: &[T], y: &[T]) -> ([f64; 2], Complex64) {
    let mut sums = [[T::default(); PADDING]; 3];
    for (x, y) in zip(x.as_chunks::<PADDING>().0, y.as_chunks::<PADDING>().0) {
        prevent_loop_vectorization();
        for lane in 0..PADDING {
            sums[0][lane] += x[lane].squared_parts();
            sums[1][lane] += y[lane].squared_parts();
            sums[2][lane] += x[lane].conj_if(true) * y[lane];
        }
    }
    let [of_x, of_y, product] = std::hint::black_box(sums);
    let total = |[a, b, c, d]: [T; PADDING]| ((a + c) + (b + d)).to_complex64();
    let squares =
        |lanes| if T::DTYPE.is_complex() { total(lanes).re + total(lanes).im } else { total(lanes).re };
    ([squares(of_x), squares(of_y)], total(product))
}

/// The arguments of a [`Rotation`], and the length of the shorter column. Each column is given by its sum of squares at some scale.
#[inline(always)]
fn in_units_of_lengths(
    [(of_x, x_scale), (of_y, y_scale)]: [(f64, f64); 2],
    product: Complex64,
) -> ((f64, Complex64, f64), f64) {
    // In units of the product of the lengths, the Gram matrix has their two ratios on its diagonal.
    let (x_length, y_length) = (of_x.sqrt(), of_y.sqrt());
    let (unit, shorter) = ((x_length * y_length).recip(), (x_length / x_scale).min(y_length / y_scale));
    let (gap, product) =
        (of_y * unit * (x_scale / y_scale) - of_x * unit * (y_scale / x_scale), product * unit);
    ((gap, product, if product.im == 0.0 { product.re.abs() } else { product.norm_sqr().sqrt() }), shorter)
}

/// Overwrites the square at the top of the `columns` with its `Q`, for an `R` whose diagonal is not negative.
fn orthonormalize<T: Native>(columns: &mut [(f64, &mut [T])]) {
    let (n, mut reflections) = (columns.len(), [(T::default(), 0.0); BANDWIDTH]);
    let reflect = |later: &mut [(f64, &mut [T])], tau: T, v: &[T]| {
        for part in later.iter_mut().map(|(_, column)| &mut column[n - v.len()..n]) {
            axpy(part, -tau * dot(v, part), v);
        }
    };
    for j in 0..n {
        let ((_, v), later) = columns[j..].split_first_mut().expect("there is such a column");
        reflections[j] = make_reflector(&mut v[j..n]);
        reflect(later, reflections[j].0.conj_if(true), &v[j..n]);
    }
    for j in (0..n).rev() {
        let ((_, v), later) = columns[j..].split_first_mut().expect("there is such a column");
        let (tau, sign) = (reflections[j].0, real::<T>(reflections[j].1.signum()));
        reflect(later, tau, &v[j..n]);
        v[..j].fill(T::default());
        v[j..n].iter_mut().for_each(|entry| *entry *= -tau * sign);
        v[j] += sign;
    }
}
