//! The primitives for floating-point products by way of exact int8 ones. `linalg/blas/integer/` has the method.
//!
//! The product is always `x yᵀ`, so each factor is a set of rows. A row is rounded to integers, which are stored as the column
//! of a plane: a column-major int8 matrix. The planes of a factor are the members of a batch.

use super::{Coefficient, Mask, MatMut, MatRef};
use crate::Result;
use crate::types::element::{DType, Format};

/// The `tracing` target of the events that count the multiplications that a GPU does on integers, and natively.
pub(crate) const PRODUCT_EVENTS: &str = "ndarray_accel::products";

/// The longest rows. Their sums of int8 products, and the sum of two of those, fit an i32.
pub(crate) const MOST_DEPTH: usize = 1 << 15;
/// The columns of a plane are padded with zeros to a multiple of this length.
pub(crate) const DEPTH_GRAIN: usize = 128;
/// The sides of an int8 product are multiples of this, which is what cuBLAS's tensor-core kernels need.
pub(crate) const SIDE_GRAIN: usize = 16;
/// The side of the tiles of a result that are certified as one.
pub(crate) const CERTIFIED_TILE: usize = 256;
/// The u32 words in the summary of a row, which holds its scale, its norms and the number of its nonzeros.
pub(crate) const SUMMARY_WORDS: usize = 5;

/// One of the few numbers of moduli that a product may have. Each further modulus keeps about four more bits of both factors.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Moduli {
    pub dtype: DType,
    /// The place of this among the [`choices`](Self::choices).
    pub choice: usize,
}

impl Moduli {
    /// The fewest moduli, with which a product of dense rows is about as accurate as the native one.
    pub fn fewest(dtype: DType) -> Self {
        Self { dtype, choice: 0 }
    }

    /// The most moduli. Their product still fits twice the width of a real number.
    pub fn most(dtype: DType) -> Self {
        Self { dtype, choice: if dtype.format() == Some(Format::F32) { 1 } else { 2 } }
    }

    pub fn choices(dtype: DType) -> impl Iterator<Item = Self> {
        (0..=Self::most(dtype).choice).map(move |choice| Self { dtype, choice })
    }

    pub fn count(self) -> usize {
        self.choice + if self.dtype.format() == Some(Format::F32) { 7 } else { 13 + self.dtype.parts() }
    }

    /// The number of int8 products. A complex factor has a second set of planes, which are the first ones of its conjugate.
    pub fn planes(self) -> usize {
        self.count() * self.dtype.parts()
    }
}

/// The rows of a factor, and a column of [`SUMMARY_WORDS`] for each of them.
#[derive(Clone, Copy)]
pub(crate) struct Summarized<'a> {
    pub entries: MatRef<'a>,
    pub summaries: MatRef<'a>,
}

/// What was known of some rows when they were shorter.
#[derive(Clone, Copy)]
pub(crate) struct Earlier<'a> {
    pub summaries: MatRef<'a>,
    pub depth: usize,
}

/// The int8 products for a block of a result, and the summaries of the rows of its two factors.
#[derive(Clone, Copy)]
pub(crate) struct Sums<'a> {
    pub planes: MatRef<'a>,
    pub summaries: [MatRef<'a>; 2],
}

/// The operands of `c ← α p + β c`, where `p` is the product that the `sums` stand for.
pub(crate) struct Reconstruction<'a> {
    pub c: MatMut<'a>,
    pub mask: Mask,
    pub alpha: Coefficient,
    pub beta: Coefficient,
    pub sums: Sums<'a>,
    pub moduli: Moduli,
    /// What [`certify`](IntegerProducts::certify) has found. A tile that needs more moduli is left alone.
    pub verdicts: Option<MatRef<'a>>,
}

pub(crate) trait IntegerProducts: Sync {
    /// Whether even the smallest products go this way, as they do in tests.
    fn is_forced(&self) -> bool;

    /// The most bytes that one call takes for its planes and sums.
    fn most_workspace(&self) -> usize;

    /// Writes the summary of each row of `x`. The columns that an `earlier` summary covers are not read again, and then nothing
    /// is allocated.
    fn summarize(&self, summaries: MatMut, x: MatRef, earlier: Option<Earlier>) -> Result<()>;

    /// Writes a plane of lower bounds on the moduli of the entries, each in units of its row's own step.
    fn bound_below(&self, plane: MatMut, x: Summarized) -> Result<()>;

    /// Rounds the rows to integers, and writes their residues. What the `planes` hold from `earlier` is rewritten only for the rows
    /// whose scale has changed since.
    fn take_residues(
        &self,
        planes: MatMut,
        x: Summarized,
        moduli: Moduli,
        earlier: Option<Earlier>,
    ) -> Result<()>;

    /// `sums ← xᵀ y` in i32, for each plane. It returns false if the device refuses the product.
    fn multiply(&self, sums: MatMut, x: MatRef, y: MatRef) -> Result<bool>;

    /// Raises the u32 verdict on each tile to the first [choice](Moduli::choices) of moduli with which every entry is sure to be within
    /// `tolerance` roundoffs of the sum of its terms' moduli, or past the last choice. The `sums` are of [lower bounds](Self::bound_below).
    fn certify(&self, verdicts: MatMut, sums: Sums, dtype: DType, depth: usize, tolerance: f32)
    -> Result<()>;

    /// Joins the residues by the Chinese remainder theorem. A row that is not finite gives NaN.
    fn reconstruct(&self, job: Reconstruction) -> Result<()>;
}
