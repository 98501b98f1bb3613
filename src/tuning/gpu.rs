//! A GPU's kernels, streams and transfers.

use std::ops::Range;

/// The fraction of its nominal rates that a card sustains.
pub const SUSTAINED: f64 = 0.75;
/// The seconds from one small kernel to the next.
pub const LATENCY: f64 = 3e-6;

/// The size of a pinned staging buffer: large enough to keep the bus full, and small enough to stay in the cache.
pub const PIECE_BYTES: usize = 2 << 20;
/// The smallest piece of a transfer. Smaller ones cost more in calls to the driver than their overlap gains.
pub const LEAST_PIECE_BYTES: usize = 256 << 10;
/// The most host threads for one transfer. This many saturate any bus.
pub const TRANSFER_THREADS: usize = 16;

/// The threads that a multiprocessor runs at once.
pub const RESIDENT_THREADS: usize = 2048;
/// The bytes of each input that each thread of a fused kernel keeps in flight. This much saturates the memory.
pub const FUSED_BYTES_IN_FLIGHT: usize = 32;
/// The cost from which a formula is bound by arithmetic as much as by memory. It is that of an exponential.
pub const FUSED_COSTLY: usize = 24;
/// The most bytes that a thread loads at once from all its inputs. More would take too many registers.
pub const FUSED_LOADED_BYTES: usize = 128;
/// The most elements that a thread loads at once. More would leave more of them to the slower remainder loop.
pub const FUSED_MOST_ITEMS: usize = 8;
/// A fused kernel is unrolled to about this many instructions. Compiling more takes longer than it saves.
pub const FUSED_UNROLLED_COST: usize = 384;
/// The fewest elements that a thread reduces. With fewer, the threads would write too many partial results.
pub const FUSED_LEAST_REDUCTION_STEPS: usize = 32;
/// The elements that a thread takes of a line, if there are many lines. With fewer, starting and joining would outweigh them.
pub const FUSED_LINE_STEPS: usize = 64;
/// The most rounds of loads in one thread's reduction. With more, it would add up too many partial sums serially.
pub const FUSED_MOST_REDUCTION_ROUNDS: usize = 1024;
/// The threads across a transposing tile. A warp then reads whole sectors along both axes.
pub const FUSED_TILE_PACE: usize = 8;
/// The elements that each thread of a transposing tile takes.
pub const FUSED_TILE_STEPS: usize = 4;
/// The lanes that share a line of a scan. Each doubling costs every element another exchange.
pub const FUSED_SCAN_GROUP: usize = 4;
/// A reduction fills the card about this many times. Fewer waves leave it idle at the end, and more write more
/// partial results.
pub const FUSED_WAVES: usize = 4;

/// The elements per thread in a map whose formula has this `cost`. Memory is fastest with few, but a kernel that is
/// bound by arithmetic must amortize each thread's index calculation.
pub fn fused_map_steps(cost: usize) -> usize {
    (4 * cost).clamp(8, 64).next_power_of_two()
}

/// The fewest entries of a matrix for which a pass uses tiles. With fewer, too much of a tile is empty.
pub const LEAST_TILED_ENTRIES: usize = 512;
/// The smallest batch that gets one thread per matrix. A smaller one leaves the card idle, and is not worth a compile.
pub const TINY_BATCH: usize = 256;
/// The largest order for the kernels with one thread per matrix. A right-hand side then fits one thread's registers.
pub const TINY_ORDER: usize = 16;
/// The largest matrix, in bytes, that one thread factors. Shared memory holds too few larger ones to keep the threads busy.
pub const TINY_BYTES: usize = 2048;
/// The shared memory per block when factoring tiny matrices. With several blocks resident, some load while others factor.
pub const TINY_BLOCK_BYTES: usize = 33 << 10;
/// The most right-hand sides for the one-launch triangular solve. Up to here, rereading the triangle for every
/// eight is faster than the many launches of a blocked solve.
pub const FEW_COLUMNS: usize = 32;
/// `FEW_COLUMNS` for batches. It is lower, since a batch already fills the card.
pub const FEW_COLUMNS_OF_A_BATCH: usize = 8;
/// The fewest row exchanges for which `swap_by_tracing` is worth the copy that it needs.
pub const LEAST_TRACED_SWAPS: usize = 512;
/// The fewest matrices per row exchange for which `swap_in_turn`, a thread per column, is faster than a block per matrix.
pub const SWAPS_IN_TURN: usize = 8;

/// The largest side for our own small gemm, which has a thread for each entry. cuBLAS's tiles would be mostly empty.
pub const SMALL_PRODUCT_SIDE: usize = 16;
/// A call on integer tensor cores takes at most one part in this many of the card's memory. Its blocks are then large enough.
pub const INTEGER_WORKSPACE_SHARE: usize = 16;
/// Whether int8 products with a result of this shape go to cuBLAS as one batch. That fills the card, but its kernels are a quarter slower.
pub fn batches_integer_products((rows, cols): (usize, usize)) -> bool {
    rows.min(cols) <= 512 || rows * cols < 1 << 22
}
/// The blocks that share the `stretches` of a row to summarize it, if there are this many `groups` of rows. Together they fill the card.
pub fn summary_spans(groups: usize, stretches: usize) -> usize {
    (2048 / groups).min(stretches / 4).clamp(1, 32)
}
/// The most bytes of partial products that a pairwise gemm holds at once. This much work fills the card many times over.
pub const PARTIAL_PRODUCT_BYTES: usize = 128 << 20;
/// The largest triangle inverted by solving for the identity. That takes three times the arithmetic of inverting by
/// blocks, but far fewer launches, which dominate the time up to this order.
pub const INVERSE_LEAF: usize = 1024;
/// The order of the diagonal blocks inverted to speed up repeated solves. Larger ones cost more than the launches saved.
pub const INVERTED_BLOCK: usize = 1024;
/// The leaf order of a triangular product. cuBLAS's trmm is slower than its gemm, but below this order launches cost more.
pub const PRODUCT_LEAF: usize = 512;
/// The columns of a fused reflector's strip, and its stages. A wide strip rereads `V` less often;
/// a narrow one spreads a small matrix over more multiprocessors, and looks further ahead.
pub const REFLECTOR_STRIPS: [(usize, usize); 2] = [(16, 4), (64, 2)];
/// The height up to which the two-pass reflector is used at any width. One block goes through so many rows quickly enough.
pub const SHORT_REFLECTOR_ROWS: usize = 1024;

/// The register tiles of Cholesky, by rising order: the side of the square of threads, and its repeats. Small tiles
/// have few threads, so that a multiprocessor holds many members of a batch.
pub const CHOLESKY_TILES: [(usize, usize); 6] = [(4, 2), (4, 4), (8, 4), (8, 8), (16, 6), (16, 8)];
/// The largest order that `CHOLESKY_TILES` hold.
pub const CHOLESKY_LEAF: usize = 128;
/// The orders at which Cholesky uses cuSOLVER. The chain of diagonal blocks dominates, and its fused kernels are faster.
pub const CUSOLVER_ORDERS: Range<usize> = CHOLESKY_LEAF + 1..16_000;
/// The orders at which a row-major matrix goes to cuSOLVER. They end earlier, since it must be transposed and back.
pub const CUSOLVER_ROW_MAJOR_ORDERS: Range<usize> = CHOLESKY_LEAF + 1..14_000;

/// A register tile for LU and QR: the threads down and across, and their repeats down and across.
pub type Shape = ([usize; 2], [usize; 2]);
/// Tiles for batches, with few threads so that a multiprocessor holds many. The smallest fit several members in a warp.
pub const SINGLE_BLOCK_TILES: [Shape; 6] = [
    ([4, 2], [2, 4]),
    ([8, 2], [2, 8]),
    ([8, 4], [4, 8]),
    ([32, 2], [8, 4]),
    ([8, 8], [8, 8]),
    ([16, 8], [6, 12]),
];
/// Tiles that fill a multiprocessor. Several blocks of them can share a panel.
pub const MULTI_BLOCK_TILES: [Shape; 3] = [([16, 16], [8, 8]), ([32, 8], [8, 8]), ([32, 8], [16, 4])];
/// The most bytes of a tile that one thread holds: about half of its registers, which leaves the rest for arithmetic.
pub const REGISTER_TILE_BYTES: usize = 576;
/// The most blocks that share a wide panel. A wide panel saves launches, but more blocks take too much of the card
/// from the concurrent updates, and each has too many messages to wait for.
pub const WIDE_PANEL_PARTS: usize = 33;
/// The narrowest panel for a cluster. A cluster saves over a microsecond a column, but narrower panels lose more in launches.
pub const LEAST_CLUSTER_COLUMNS: usize = 32;
/// From this order, exchanging the rows of a column-major matrix costs more than transposing it twice.
pub const ROW_MAJOR_LU_ORDER: usize = 10_000;
/// From this height, QR by products is faster than a panel in registers.
pub const TALL_ROWS: usize = 2048;
/// Up to this height, one block streams a panel faster than several that wait for each other.
pub const SINGLE_BLOCK_ROWS: usize = 512;
/// The fewest streamed rows that are worth a block of their own.
pub const LEAST_STREAMED_ROWS: usize = 128;

/// The number of lanes that share a small eigenproblem or SVD. Only one of them computes the QL sweeps, so this is
/// the fewest that still gives a multiprocessor enough warps, given the shared memory that the matrices take.
pub fn small_team(order: usize) -> usize {
    match order {
        ..=4 => 1,
        5..=8 => 4,
        9..=16 => 8,
        17..=24 => 16,
        _ => 32,
    }
}

/// The steps that a block of a bulge chase makes in one launch under a watchdog. At tens of microseconds each on a
/// slow card, they take far less than the watchdog's two seconds, and still far longer than the launch.
pub const WATCHED_CHASE_STEPS: usize = 256;

/// The order of a diamond of bulge-chasing reflectors. Small ones are bound by memory, so only small matrices use them.
pub fn diamond_tile(order: usize) -> usize {
    if order <= 128 { 64 } else { 128 }
}

/// The least order of a joined diamond. Forming a smaller one is bound by its launches.
pub const LEAST_JOINED_DIAMOND: usize = 2048;

/// The number of streams for trailing updates. One fills the multiprocessors that the tail of another leaves idle.
pub const UPDATE_STREAMS: usize = 3;

/// The tile width of a factorization, and whether its tasks run concurrently. A batch fills the card by itself, and
/// products reach their full rate at a depth of about 512. A small matrix is bound by its panels, so its tile is
/// the widest panel that one launch holds, for elements of this `size`.
pub fn tiles(size: usize, order: usize, count: usize) -> (usize, bool) {
    match order {
        _ if count > 1 => (128, false),
        ..512 => (128, false),
        512..2048 => (if size > 8 { 64 } else { 128 }, true),
        2048..8192 => (256, true),
        8192.. => (512, true),
    }
}

/// The most pivots of a panel that only reads its matrix. Each takes shared memory, of which a small card has 64 KiB.
pub const WIDEST_HERMITIAN_PANEL: usize = 256;
/// The largest panel of a batch that a block keeps in shared memory. With its pivots, it fits the smallest card's.
pub const KEPT_PANEL_BYTES: usize = 36 << 10;

/// The blocks that share a Hermitian panel of these `rows`, and the threads of each. Small blocks can keep their rows in shared memory.
pub fn hermitian_panel_team(rows: usize, members: usize, multiprocessors: usize) -> (usize, usize) {
    let most = multiprocessors.min(128);
    match rows {
        _ if members > 1 || rows <= 256 => (1, rows.next_multiple_of(32).min(256)),
        _ if rows <= 128 * most => (rows.div_ceil(128), 128),
        _ => (rows.div_ceil(256).min(most), 256),
    }
}

/// The shared memory for the rings of a block of band systems. Several blocks are then resident, and some load while others compute.
pub const BAND_RING_BYTES: usize = 37 << 10;
/// The products of a band that one block takes in a launch under a watchdog, with 256 more for the latency of each step.
pub const WATCHED_BAND_PRODUCTS: usize = 1 << 25;

/// The band systems that a block takes, if each has a `group` of threads. Few systems are spread over the card, and get longer runs.
pub fn band_systems(systems: usize, group: usize, multiprocessors: usize) -> usize {
    (systems / (4 * multiprocessors)).next_power_of_two().clamp(4, 32).min(if group > 32 {
        1
    } else {
        128 / group
    })
}

/// The tridiagonal systems that a block takes. Two blocks are resident on a multiprocessor, and the fewer systems each has to move, the faster its steps.
pub fn tridiagonal_systems(systems: usize, multiprocessors: usize) -> usize {
    systems.div_ceil(2 * multiprocessors).next_multiple_of(8).min(32)
}

/// The length of the pieces of tridiagonal systems. Cutting takes a few dozen launches, and three times the memory traffic. The pieces and the
/// system that joins them are each solved in order, so they are about equally long.
pub fn tridiagonal_piece(order: usize, members: usize) -> Option<usize> {
    (order >= 8192 && members <= 1024).then(|| (order.isqrt() * 3 / 4).next_multiple_of(4))
}

/// The longest line that is sorted by a network, whose work grows as n log² n and is padded to a power of two.
pub const LONGEST_IN_NETWORK: usize = 1024;
/// The blocks for each multiprocessor that count a radix pass's digits. With more, summing their counts takes longer.
pub const COUNTING_BLOCKS: usize = 4;
/// The longest line that is sorted whole even if only a few of its elements are wanted. Selection has a fixed cost for each line and digit.
pub const LONGEST_UNSELECTED: usize = 256;
/// The least part of a line that gets a block of its own in a selection. Sharing a line takes a launch for each digit.
pub const LEAST_SELECTED_CHUNK: usize = 1 << 14;

/// The threads of a block that selects from a line of this length. With more, fewer lines are in progress, so they stay in the cache.
pub fn selection_threads(len: usize) -> usize {
    (len / 32).next_power_of_two().clamp(32, 1024)
}
