//! Eigenvalues and singular values to about 30 digits of their own size, by Jacobi's method in double-double arithmetic.

use std::ops::{Add, Div, Mul, Neg, Sub};

use super::*;

/// The unevaluated sum of a leading and a trailing part.
#[derive(Clone, Copy)]
struct Pair(f64, f64);

impl Pair {
    /// Knuth's exact sum.
    fn sum(a: f64, b: f64) -> Self {
        let sum = a + b;
        let part = sum - a;
        Self(sum, (a - (sum - part)) + (b - part))
    }

    fn sqrt(self) -> Self {
        let root = Self(self.0.sqrt(), 0.0);
        if root.0 > 0.0 { (root + self / root) * Self(0.5, 0.0) } else { Self(0.0, 0.0) }
    }
}

impl Add for Pair {
    type Output = Self;
    fn add(self, other: Self) -> Self {
        let leading = Self::sum(self.0, other.0);
        Self::sum(leading.0, leading.1 + self.1 + other.1)
    }
}

impl Neg for Pair {
    type Output = Self;
    fn neg(self) -> Self {
        Self(-self.0, -self.1)
    }
}

impl Sub for Pair {
    type Output = Self;
    fn sub(self, other: Self) -> Self {
        self.add(-other)
    }
}

impl Mul for Pair {
    type Output = Self;
    fn mul(self, other: Self) -> Self {
        let product = self.0 * other.0;
        Self::sum(product, self.0.mul_add(other.0, -product) + self.0 * other.1 + self.1 * other.0)
    }
}

impl Div for Pair {
    type Output = Self;
    fn div(self, other: Self) -> Self {
        let quotient = self.0 / other.0;
        Self::sum(quotient, (self - other * Self(quotient, 0.0)).0 / other.0)
    }
}

/// A reference value, and its sensitivity: how far it moves, to first order, if every entry of its matrix changes by its own
/// size.
#[derive(Clone, Copy, Debug)]
pub struct Reference {
    pub value: f64,
    pub sensitivity: f64,
}

/// The eigenvalues, ascending, and their vectors to working accuracy.
fn diagonalize(mut a: Array2<Pair>) -> Vec<(Pair, Array1<f64>)> {
    let (n, one) = (a.nrows(), Pair(1.0, 0.0));
    let (mut vectors, mut has_rotated) = (Array2::<f64>::eye(n), true);
    while std::mem::take(&mut has_rotated) {
        each!(q in 0..n, p in 0..q, {
            let (first, off, second) = (a[(p, p)], a[(p, q)], a[(q, q)]);
            if off.0.abs() <= 1e-24 * first.0.abs().sqrt() * second.0.abs().sqrt() {
                continue;
            }
            let half = (second - first) * Pair(0.5, 0.0);
            let radius = (half * half + off * off).sqrt();
            let tangent = off / if half.0 < 0.0 { half - radius } else { half + radius };
            let cosine = one / (one + tangent * tangent).sqrt();
            let sine = tangent * cosine;
            for k in 0..n {
                let (x, y) = (a[(p, k)], a[(q, k)]);
                (a[(p, k)], a[(q, k)]) = (cosine * x - sine * y, sine * x + cosine * y);
                (a[(k, p)], a[(k, q)]) = (a[(p, k)], a[(q, k)]);
                let (x, y) = (vectors[(p, k)], vectors[(q, k)]);
                (vectors[(p, k)], vectors[(q, k)]) = (cosine.0 * x - sine.0 * y, sine.0 * x + cosine.0 * y);
            }
            (a[(p, p)], a[(q, q)]) = (first - tangent * off, second + tangent * off);
            (a[(p, q)], a[(q, p)], has_rotated) = (Pair(0.0, 0.0), Pair(0.0, 0.0), true);
        });
    }
    let mut pairs = Vec::from_iter((0..n).map(|i| (a[(i, i)], vectors.row(i).to_owned())));
    pairs.sort_by(|a, b| a.0.0.total_cmp(&b.0.0));
    pairs
}

/// The eigenvalues of a symmetric matrix, ascending.
pub fn reference_eigenvalues(a: &Array2<f64>) -> Vec<Reference> {
    let pairs = diagonalize(a.mapv(|entry| Pair(entry, 0.0)));
    Vec::from_iter(
        pairs
            .iter()
            .map(|(value, v)| Reference { value: value.0, sensitivity: v.abs().dot(&a.abs().dot(&v.abs())) }),
    )
}

/// The singular values of a tall matrix whose columns are independent, whatever their units, ascending.
pub fn reference_singular_values(a: &Array2<f64>) -> Vec<Reference> {
    let gram = Array2::from_shape_fn([a.ncols(); 2], |(i, j)| {
        ndarray::Zip::from(a.column(i))
            .and(a.column(j))
            .fold(Pair(0.0, 0.0), |sum, &x, &y| sum + Pair(x, 0.0) * Pair(y, 0.0))
    });
    Vec::from_iter(diagonalize(gram).iter().map(|(square, v)| {
        let value = square.sqrt().0;
        Reference { value, sensitivity: (a.dot(v) / value).abs().dot(&a.abs().dot(&v.abs())) }
    }))
}

/// `|found − Σ xₖ yₖ|`, with the sum taken to about 30 digits of its terms.
pub fn error_of_sum(found: Complex64, terms: impl Iterator<Item = (Complex64, Complex64)>) -> f64 {
    let times = |a: f64, b: f64| Pair(a, 0.0) * Pair(b, 0.0);
    let (re, im) = terms.fold((Pair(found.re, 0.0), Pair(found.im, 0.0)), |(re, im), (x, y)| {
        (re - times(x.re, y.re) + times(x.im, y.im), im - times(x.re, y.im) - times(x.im, y.re))
    });
    re.0.hypot(im.0)
}
