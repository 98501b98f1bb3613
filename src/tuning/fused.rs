//! Fused passes, on either device.

/// The shortest side for which a transposing pass uses tiles. With a shorter one, too much of each tile is empty.
pub const LEAST_TILED_SIDE: usize = 8;
/// The number of independent lines of a scan that fills any device. With this many, the lines are not cut into chunks.
pub const SCAN_LINES: usize = 1 << 15;
/// The length of the chunks that a scan's lines are cut into. A power of two would map them all to the same cache sets.
pub const SCAN_CHUNK: usize = 200;
/// The fewest elements for which a gather first transposes its source. A smaller one stays in L1.
pub const LEAST_TURNED_SOURCE: usize = 1 << 12;
/// A thread forgets its cached passes when their keys pass this size. That is some hundreds of passes, where a decomposition
/// makes dozens.
pub const CACHED_KEY_BYTES: usize = 256 << 10;

/// The multiply-adds that take as long as writing an element of a contraction's intermediate, and reading it again.
pub const INTERMEDIATE_PRODUCTS: f64 = 32.0;
/// The fewest rows in each matrix, when a contraction is made a batch to avoid a copy. With fewer, the other factor is read too often.
pub const LEAST_LOOPED_ROWS: usize = 16;

/// The most tensors whose best order is searched for, in a contraction of about this many `products`. The search takes 3ⁿ steps, and should
/// be short beside the contraction even on a GPU.
pub fn exactly_ordered_operands(products: f64) -> usize {
    ((products / 3e4).log(3.0) as usize).clamp(8, 14)
}

/// The most of a formula that is evaluated at once to be sorted, unless one line is longer. This much fills any device.
pub const MOST_EVALUATED_BYTES: usize = 1 << 28;
