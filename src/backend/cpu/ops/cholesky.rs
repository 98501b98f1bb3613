//! Cholesky factorization of a small triangle, a column at a time.

use crate::backend::MatMut;
use crate::backend::cpu::typed::Native;

/// Conjugating a matrix conjugates its factor, so the stored values are factored as they are.
pub(crate) fn factor<T: Native>(a: MatMut) {
    let mut a = a.stored::<T>();
    for j in 0..a.nrows() {
        for i in j..a.nrows() {
            a[(i, j)] = (0..j).fold(a[(i, j)], |rest, k| rest - a[(i, k)] * a[(j, k)].conj_if(true));
        }
        let pivot = a[(j, j)].to_complex64().re;
        if pivot <= 0.0 || pivot.is_nan() {
            return (j..a.nrows()).for_each(|i| a[(i, i)] = T::from_complex64(f64::NAN.into()));
        }
        let root = pivot.sqrt();
        let reciprocal = T::from_complex64(root.recip().into());
        a[(j, j)] = T::from_complex64(root.into());
        for i in j + 1..a.nrows() {
            a[(i, j)] = a[(i, j)].scaled(reciprocal);
        }
    }
}
