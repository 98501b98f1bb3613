//! What a backend supplies for Hermitian eigenproblems and the SVD.
//!
//! The matrices are column-major and finite. They have been scaled so that no sum of their squares overflows. Squares may
//! underflow, and a kernel must not lose an entry to that: in a graded matrix it can decide a small value.

use std::ops::Range;

use super::{MatMut, MatRef};
use crate::Result;
use crate::types::element::DType;

/// The number of subdiagonals of the band between the two stages of a reduction, and the largest order of a small
/// eigenproblem. It equals a GPU's warp size.
pub(crate) const BANDWIDTH: usize = 32;

pub(crate) trait Spectral {
    /// The ascending eigenvalues of a matrix of order up to [`BANDWIDTH`], of which the lower triangle is read. They go to
    /// an f64 column, and are NaN if the iteration has not converged. If `with_vectors`, the eigenvectors overwrite `a`.
    ///
    /// Implicit QL is accurate relative to the largest entry `p`. Jacobi's method is slower, but keeps the digits of small
    /// values, so it takes a member that is *graded*: some nonzero row has `max(|aᵢᵢ|, maxⱼ |aᵢⱼ|² / p) < grading · p`.
    fn small_eigh(&self, values: MatMut, a: MatMut, with_vectors: bool, grading: f64) -> Result<()>;

    /// The descending singular values of a square of order up to [`BANDWIDTH`], which go to an f64 column and are NaN if
    /// the iteration has not converged. If there is a `right` for `V`, then `U` overwrites `a`.
    fn small_svd(&self, values: MatMut, a: MatMut, right: Option<MatMut>) -> Result<()>;

    /// Whether a matrix of this type and order is reduced fastest in one stage.
    fn prefers_one_stage(&self, dtype: DType, order: usize) -> bool;

    /// Reduces such a Hermitian matrix, of which both triangles are read, and writes `diagonals` as [`Self::chase_bulges`] does. It
    /// leaves its reflectors as a reduction to a band of width one would: the vectors in `a`, and each `τ` in a row of `taus`.
    fn tridiagonalize(&self, diagonals: MatMut, a: MatMut, taus: MatMut) -> Result<()>;

    /// Solves a tridiagonal matrix by the QL iteration, if that is the fastest way, and returns whether it has. The `values` ascend,
    /// and are NaN if it has not converged. The `vectors` are those from the `first` on.
    fn iterate_tridiagonal(
        &self,
        _values: MatMut,
        _vectors: MatMut,
        _first: usize,
        _diagonals: MatRef,
    ) -> Result<bool> {
        Ok(false)
    }

    fn bidiagonal_svd(&self) -> Option<&dyn BidiagonalSvd> {
        None
    }

    /// Reduces the band in the lower triangle of `a` to a real diagonal and subdiagonal, which go to the two f64 columns
    /// of `diagonals`. The last entry of the second is zero. The first entry of `a` must be real.
    fn chase_bulges(&self, diagonals: MatMut, a: MatMut, bulges: Bulges) -> Result<()>;

    /// Multiplies out the reflectors of each diamond in these `waves`. The squares stand side by side in `products`,
    /// where each wave has space for as many as the widest.
    fn multiply_diamonds(
        &self,
        products: MatMut,
        reflectors: MatRef,
        diamonds: Diamonds,
        waves: Range<usize>,
    ) -> Result<()>;

    /// One level of divide and conquer.
    fn merge_eigenproblems(&self, merge: Merge) -> Result<()>;

    /// Refines the small eigenvalues of a tridiagonal matrix.
    fn bisect_eigenvalues(&self, bisection: Bisection) -> Result<()>;

    /// The order of the squares that suit a [`Diamonds`] of this order: a multiple of [`BANDWIDTH`], up to four times it.
    fn diamond_tile(&self, order: usize) -> usize;

    /// The least order at which diamonds that have been joined are faster in native products.
    fn least_joined_diamond(&self) -> usize {
        usize::MAX
    }
}

/// The SVD of a bidiagonal matrix as such, where that is faster than solving a tridiagonal one of twice its order.
pub(crate) trait BidiagonalSvd {
    /// Like [`Spectral::tridiagonalize`], but reduces a square to a lower bidiagonal matrix. The `taus` of the left reflectors come first.
    fn bidiagonalize(&self, diagonals: MatMut, a: MatMut, taus: [MatMut; 2]) -> Result<()>;

    /// The largest singular triplets of a lower bidiagonal matrix, the left vectors first. The `values` are negated, so that they
    /// ascend like eigenvalues, and are NaN if the iteration has not converged. The `sides` may have no columns.
    fn by_iteration(&self, values: MatMut, sides: [MatMut; 2], diagonals: MatRef) -> Result<()>;

    /// Like `by_iteration`, by divide and conquer. It is faster for a large matrix, but accurate only relative to the norm.
    fn by_halves(&self, values: MatMut, sides: [MatMut; 2], diagonals: MatRef) -> Result<()>;
}

/// The kind of band that a chase reduces, and where it keeps its reflectors: in an upper triangle, as [`Diamonds`] shows.
pub(crate) enum Bulges<'a> {
    /// A Hermitian band becomes tridiagonal. Its own upper triangle has space for the reflectors.
    Hermitian { keeps_reflectors: bool },
    /// A lower band becomes bidiagonal. The left reflectors go to this square, and the right ones to its transpose.
    Lower { reflectors: Option<MatMut<'a>> },
}

impl Bulges<'_> {
    /// Where the left and the right reflectors go, given the band. A backend may write there.
    pub(super) fn destinations<'b>(&'b self, a: &'b MatMut) -> [Option<MatRef<'b>>; 2] {
        match self {
            Self::Hermitian { keeps_reflectors } => [keeps_reflectors.then(|| a.view()), None],
            Self::Lower { reflectors: None } => [None, None],
            Self::Lower { reflectors: Some(both) } => {
                assert!(
                    (both.shape(), both.batch_size(), both.dtype()) == (a.shape(), a.batch_size(), a.dtype())
                );
                [Some(both.view()), Some(both.view().t())]
            }
        }
    }
}

/// The reflectors of a bulge chase, grouped so that they can be applied as matrix products.
///
/// Sweep `s` clears column `s`, and its step `k` reflects the `b` rows from `s + 1 + k b` on. The vectors of a sweep
/// thus fill `n − 1 − s` rows, and are stored from the top of column `n − 1 − s`. Each has its `τ` in place of its
/// leading one.
///
/// A *diamond* is the same step of `tile − b` neighbouring sweeps, and acts on all but the first of `tile` rows. It is applied
/// after the step before it, and after the same step of the later sweeps. So the diamonds of a *wave* go side by side:
///
/// ```text
///   \\
///    \\            The diamonds of one wave cover a range of rows, each once,
///   ---------      so together they are a block diagonal matrix.
///       \\
///        \\
/// ```
#[derive(Clone, Copy)]
pub(crate) struct Diamonds {
    pub order: usize,
    pub tile: usize,
    /// The number of sweep groups, from the first. The first wave has only the last group, and each wave brings in one more.
    pub groups: usize,
    /// The number of steps of each sweep, from the first.
    pub steps: usize,
}

impl Diamonds {
    /// The diamonds of a whole chase.
    pub fn all(order: usize, tile: usize) -> Self {
        Self {
            order,
            tile,
            groups: (order - 1).div_ceil(tile - BANDWIDTH),
            steps: (order - 1).div_ceil(BANDWIDTH),
        }
    }

    pub fn sweeps(self) -> usize {
        self.tile - BANDWIDTH
    }

    pub fn waves(self) -> usize {
        self.groups - 1 + self.steps
    }

    /// The most diamonds in a wave.
    pub fn widest(self) -> usize {
        self.order.div_ceil(self.tile).min(self.groups).min(self.steps)
    }

    /// The first sweep and the step of the diamond that has this `place` in a `wave`.
    pub fn diamond(self, wave: usize, place: usize) -> (usize, usize) {
        let last = self.groups - 1;
        ((last.saturating_sub(wave) + place) * self.sweeps(), wave.saturating_sub(last) + place)
    }

    /// The rows that a `wave` covers.
    pub fn rows(self, wave: usize) -> Range<usize> {
        let (sweep, step) = self.diamond(wave, 0);
        let (top, count) =
            (sweep + step * BANDWIDTH, (self.groups - sweep / self.sweeps()).min(self.steps - step));
        top..self.order.min(top + count * self.tile)
    }
}

/// Joins the eigenproblems of neighbouring diagonal blocks of a tridiagonal matrix, in pairs.
///
/// Each block has been torn from its neighbours by subtracting a term `ρ w wᵀ` from the four entries where they meet.
/// `known` has three f64 columns: each block's ascending eigenvalues, and the first and last rows of its eigenvectors.
pub(crate) struct Merge<'a> {
    /// The order of every block but the last, which may be smaller and may have no partner.
    pub half: usize,
    /// Row `i` has `ρ ≥ 0` and the two entries of `w`, in f64, for a tear under row `i`. Neither entry's modulus is above one.
    pub tears: MatRef<'a>,
    pub known: MatRef<'a>,
    pub merged: MatMut<'a>,
    /// The eigenvectors of each pair, in the basis of its blocks' own. They are real squares that stand side by side,
    /// of which this matrix takes the columns from `first` on.
    pub vectors: MatMut<'a>,
    pub first: usize,
}

/// Replaces each of the `values` whose modulus is below the `limit` by the least f64 at which Sturm's count passes its index.
///
/// That count is exact for a matrix whose entries differ by a few roundoffs each, so a value is as accurate as the
/// entries determine it. The count is also monotonic, even with rounding. So the result does not depend on the search
/// strategy, and the values still ascend.
pub(crate) struct Bisection<'a> {
    /// An f64 column of ascending eigenvalues, whose errors are a few roundoffs of the largest.
    pub values: MatMut<'a>,
    /// The index of the first of the `values` among all the eigenvalues.
    pub first: usize,
    /// The diagonal and the subdiagonal, as two f64 columns. The last entry of the second is zero.
    pub tridiagonal: MatRef<'a>,
    /// An f64 row of two: the limit, and the error that a value is likely to be within.
    pub bounds: MatRef<'a>,
}
