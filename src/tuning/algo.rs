//! The algorithms that both devices share.

/// Up to this order, computing the norms in a condition number is faster than estimating them.
pub const EXACT_CONDITION_ORDER: usize = 48;
/// The least width at which an update runs at the speed of a product, not of memory.
pub const UPDATE_WIDTH: usize = 128;
/// The least order at which a rank update is split into quarters. cuBLAS's gemm is faster than its herk, but below
/// this order the quarters leave part of the card idle.
pub const QUARTERED_UPDATE: usize = 8192;
/// The widest tall panel that goes to Cholesky QR whole. Splitting a wider one takes fewer operations.
pub const TALL_QR_COLUMNS: usize = 128;
/// The most vectors that are added to a Cholesky factor one at a time. For more, reflectors are faster than so many passes over it.
pub const MOST_ROTATED_VECTORS: usize = 8;
/// The tiles in a domain of a tree QR. One would give the most parallelism, but merging is the
/// slower kernel.
pub const DOMAIN_TILES: usize = 4;

/// The widest panel of an out-of-core factorization. It reaches gemm's full rate, and a wider one would only shrink the slab.
pub const STREAMED_PANEL: usize = 512;
/// `STREAMED_PANEL` where products on integers are faster. They need more depth.
pub const DEEP_STREAMED_PANEL: usize = 2048;
/// The least order at which a decomposition reports its progress. A smaller one ends before a report could be read.
pub const REPORTED_ORDER: usize = 1024;

/// Up to this order, LU inverts by solving for a dense identity, in parallel strips. Beyond it, skipping zeros gains more.
pub const DENSE_IDENTITY_ORDER: usize = 1024;

/// Cholesky's tile width, given LU's. With no tall panel on the critical path it can be wider, if enough tiles are left.
pub fn cholesky_tile(width: usize, order: usize) -> usize {
    if order < 24 * width && width >= 512 { width } else { 2 * width }
}

/// The largest Hermitian update in a band reduction that is one gemm. Its halves would be too small to fill a card.
pub const MIRRORED_COLUMNS: usize = 1024;
/// The bytes of diamonds of bulge-chasing reflectors formed at once. This much stays in a large cache until it is used.
pub const DIAMOND_BYTES: usize = 16 << 20;

/// The order of the large diamonds for this many `cols`, in whole `tile`s. Larger ones multiply faster, but take longer to form.
pub fn joined_diamond(cols: usize, tile: usize) -> usize {
    (cols / 6).next_multiple_of(tile).max(2 * tile)
}

/// The least order at which a bidiagonal SVD is faster by divide and conquer than by the QR iteration.
pub const LEAST_HALVED_BIDIAGONAL: usize = 64;
/// The least order at which the exponential takes the norms of powers to save squarings. A smaller product costs less than they do.
pub const LEAST_SPARING_ORDER: usize = 24;

/// The columns of a band reduction whose updates are saved up. More make a faster product in the end, but each
/// panel until then must be corrected for them all.
pub fn deferred_columns(order: usize) -> usize {
    (order / 32).min(256)
}

/// The strip width for a pass that goes through `cols` columns in strips. A few strips take little memory, and few launches.
pub fn strip_columns(cols: usize) -> usize {
    cols.div_ceil(8).max(UPDATE_WIDTH).min(cols)
}

/// The most columns of a pivoted panel of this `order`. Its products with vectors grow with its width, and on the CPU they outweigh the loss from
/// a shallower update until the matrix has left the cache.
pub fn hermitian_panel_width(order: usize, is_host: bool) -> usize {
    if is_host && (64..2000).contains(&order) { 31 } else { usize::MAX }
}

/// The width of the strips in which a lower triangle of this `order` is updated. Narrow ones waste less above the diagonal, but a GPU pays for each.
pub fn hermitian_strip(order: usize, is_host: bool) -> usize {
    order.div_ceil(8).max(if is_host { UPDATE_WIDTH / 4 } else { 4 * UPDATE_WIDTH })
}

/// The extra vectors of a subspace iteration for `count` values. The first value beyond them all sets the convergence rate.
pub fn spare_vectors(count: usize) -> usize {
    count + 16
}

/// The most rounds of subspace iteration with `width` vectors, for a short side of `order`. They cost about as much
/// as the direct method. If that allows too few rounds to converge, the result is zero.
pub fn subspace_rounds(order: usize, width: usize) -> usize {
    if order < 4 * width { 0 } else { (order / width + 4).min(order / 16) }
}

/// The most failed members of a batch that are retried individually. Copying so many one by one takes as long as a
/// pass over all the batch's `entries`, or a negligible time.
pub fn most_picked_members(entries: usize) -> usize {
    (entries >> 17).max(64)
}
