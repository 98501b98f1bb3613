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
