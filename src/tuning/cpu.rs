//! The CPU's kernels and threads.

/// Allocations up to this size do not count against the memory limit. The members of a batch make them so often
/// that their threads would contend for the counter.
pub const UNCOUNTED_BYTES: usize = 64 << 10;
/// The most bytes that one thread copies for a product or a triangular kernel: four complex strips.
pub const THREAD_WORKSPACE_BYTES: usize = 4 * STRIP * STRIP * 16;
/// The f64 operations per second of one core in a large product.
pub const CORE_RATE: f64 = 35e9;
/// The cache that one core has to itself, on the large side of what current processors have.
pub const CORE_CACHE_BYTES: usize = 1 << 20;
/// The seconds of a call on a small matrix.
pub const LATENCY: f64 = 0.5e-6;

/// The memory bandwidth of this many threads, in bytes per second. It grows until the memory channels are saturated.
pub fn memory_rate(threads: f64) -> f64 {
    (10e9 * threads).min(150e9)
}

/// The least number of multiplications that is worth handing to another thread.
pub const TASK_PRODUCTS: usize = 1 << 20;
/// `TASK_PRODUCTS` for the members of a batch. It is lower, since small matrices run far below the speed of a product.
pub const BATCH_TASK_PRODUCTS: f64 = 1e5;
/// The parts of a batch for each thread. More would balance the load better, but contend for the queue.
pub const BATCH_TASKS_PER_THREAD: usize = 8;
/// The least memory traffic that is worth handing to another thread.
pub const TASK_BYTES: usize = 1 << 19;
/// The fewest tasks for which work is parallelized. With fewer, moving operands between caches costs what the threads gain.
pub const LEAST_TASKS: usize = 4;
/// The shortest side of a matrix for which our own gemv kernel is worth using.
pub const LEAST_GEMV_SIDE: usize = 32;
/// Minimum bytes for a gemv task. It is below `TASK_BYTES`, since read-only data need not move between caches.
const GEMV_TASK_BYTES: usize = 1 << 17;
/// The tasks of a gemv on a matrix of this many `bytes`. A large one has several for each thread, to balance the load.
pub fn gemv_tasks(bytes: usize, threads: usize) -> usize {
    let most = bytes / GEMV_TASK_BYTES;
    if most <= 1 || threads == 1 {
        return 1;
    }
    (most / 4).clamp(threads, 2 * PIECES_PER_THREAD * threads).min(most)
}
/// The most entries of a row or column that gemv takes at once. The vector that they share then stays in L1, or nearly.
pub const GEMV_LINE: usize = 4096;
/// From this size glibc maps fresh pages, which are zero already. It may clear a smaller block on one thread.
pub const FRESH_BYTES: usize = 32 << 20;
/// The leaf order of a triangular solve for one vector. It is small, since off-diagonal blocks are read faster than
/// triangles.
pub const VECTOR_SOLVE_LEAF: usize = 64;
/// From this order and depth, computing half of `AᵀA` and copying the other half is faster than computing both.
pub const LEAST_GRAM: usize = 64;
/// Chunks of a large gemm per thread, to balance the load.
pub const PIECES_PER_THREAD: usize = 4;
/// The fewest entries in one thread's piece of a product. A smaller piece spends too much of its time on packing.
pub const LEAST_PIECE: usize = 256 * 256;
/// How long an idle thread spins for a job before it sleeps, or goes back to rayon. Most gaps between the steps of
/// a call are shorter than waking takes.
pub const LINGERING: std::time::Duration = std::time::Duration::from_micros(200);
/// `LINGERING` during a call, whose next step will soon need the thread. Between calls, so long a wait would keep
/// the thread from the user's own jobs.
pub const LINGERING_IN_CALL: std::time::Duration = std::time::Duration::from_millis(1);
/// How long a thread is borrowed from rayon. After that it returns once the queue is empty, so that the pool's
/// other jobs can run. Borrowing it again takes a few percent of this.
pub const HELPING_TURN: std::time::Duration = std::time::Duration::from_millis(2);
/// The time between a spinning thread's yields. A yield is a system call, during which a job goes to another core.
pub const YIELD_INTERVAL: std::time::Duration = std::time::Duration::from_micros(30);
/// The streams that a conversion reads at once. An Ice Lake core reads this many a third faster than one.
#[cfg(target_arch = "x86_64")]
pub const READ_STREAMS: usize = 8;

/// The largest order at which a batch is vectorized with one matrix per SIMD lane. Larger ones are faster one by one.
pub const TINY_ORDER: usize = 28;
/// The most multiplications in a product or solve that is vectorized across a batch. A larger one fills vectors by itself.
pub const TINY_PRODUCTS: usize = 400;
/// How many tiny matrices go through an algorithm together. A few operands of that size stay in cache, and a batch that
/// is worth a second thread has a second chunk. Each chunk still fills several vectors.
pub fn tiny_chunk(order: usize) -> usize {
    (32_768 / order.pow(2)).min(131_072 / order.pow(3)).max(56)
}

/// The elements in a block of a fused pass: enough to amortize the dispatch of each operation, with its registers in
/// L1.
pub const FUSED_BLOCK: usize = 512;

/// The elements in a block whose registers take this many `bytes` for each. A short program has room in L1 for more.
pub fn fused_block(bytes: usize) -> usize {
    ((24 << 10) / bytes.max(1) / 64 * 64).clamp(FUSED_BLOCK, 8 * FUSED_BLOCK)
}

/// The elements in a block that is reduced in place. It takes no registers, and stays in L2 for a second look.
pub const IN_PLACE_BLOCK: usize = 1 << 15;
/// The most results of a block of a compiled reduction, whose totals then stay in L1.
pub const MOST_BLOCK_RESULTS: usize = 2048;
/// The most lines in such a block. It keeps a table of them.
pub const MOST_BLOCK_LINES: usize = 512;

/// A pass over fewer elements finds them in the cache, where prefetching them only takes time.
pub const LEAST_PREFETCHED: usize = 1 << 20;
/// A loop over a shorter run of a block costs more than a table of each element's offset.
pub const LEAST_FUSED_RUN: usize = 8;
/// A compiled reduction of smaller blocks is slower than the interpreter, whose blocks span any number of axes.
pub const LEAST_COMPILED_BLOCK: usize = 64;
/// The most rows that a compiled reduction adds up within a block. More would lengthen its running sums.
pub const MOST_FOLDED_ROWS: usize = 32;
/// The elements that a fused operation computes between prefetches of the next block. A core can have few requests in flight.
pub const FUSED_SLICE: usize = 128;
/// The width of a block in a transposing pass. The block is then tall enough to use all of each cache line that it reads.
pub const FUSED_TILE_WIDTH: usize = 32;
/// The fewest operations of a fused pass that are worth waking another thread for.
pub const FUSED_TASK_COST: usize = 1 << 18;

/// The fewest rows, columns and terms of a product for which packing its factors is worth it.
#[cfg(target_arch = "x86_64")]
pub const LEAST_PACKED: [usize; 3] = [64, 16, 8];
/// The fewest rows and right-hand sides of a triangular solve for which packing is worth it.
#[cfg(target_arch = "x86_64")]
pub const LEAST_PACKED_SOLVE: usize = 16;
/// The depth of a packed slab in gemm (`kc` in BLIS). A sliver of the right factor then takes half of a small L1 cache.
#[cfg(target_arch = "x86_64")]
pub const SLAB_DEPTH: usize = 256;
/// The slivers in a packed block of gemm's left factor. They take half of a small L2 cache.
#[cfg(target_arch = "x86_64")]
pub const BLOCK_SLIVERS: usize = 8;
/// The slivers per block, for a left factor of this many `slivers`. With several threads it is cut into a few
/// blocks for them to share, unless the multiplications per sliver, `products`, are too few.
#[cfg(target_arch = "x86_64")]
pub fn block_slivers(slivers: usize, products: usize, threads: usize) -> usize {
    let shared = (slivers / PIECES_PER_THREAD).max(TASK_PRODUCTS.div_ceil(products));
    if threads == 1 { BLOCK_SLIVERS } else { shared.min(BLOCK_SLIVERS) }
}
/// The width of a packed slab in gemm (`nc` in BLIS). The left factor is repacked for each slab, at a negligible cost.
#[cfg(target_arch = "x86_64")]
pub const SLAB_COLUMNS: usize = 2048;
/// The leaf order of triangular products and solves. Such a triangle stays in one core's L2 cache.
pub const TRIANGLE_LEAF: usize = 256;
/// The number of columns that a triangular kernel takes at once. They stay in one core's L2 cache.
pub const STRIP: usize = 256;
/// The leaf width of an LU or QR panel. Such a panel stays in one core's L2 cache.
pub const PANEL_WIDTH: usize = 8;
/// The fewest columns per thread when a block reflector is applied. With fewer, too much of the time goes on packing `V`.
pub const LEAST_STRIP: usize = 64;
/// The tile side for transposing in place. A tile and its mirror image then lie on no more pages than the TLB holds.
pub const TRANSPOSED_TILE: usize = 128;
/// The largest real triangle inverted by solving for the identity, which takes three times the arithmetic of inverting by
/// blocks. For a complex one, with four times the arithmetic and no packed kernel, it is a quarter of this.
pub const INVERSE_LEAF: usize = 128;
/// The leaf order of Cholesky. Below it, a product is too small to be faster than plain loops.
pub const CHOLESKY_LEAF: usize = 64;
/// The least height for QR of a panel by products. Such a panel no longer fits the cache, so a column at a time is slower.
pub const TALL_ROWS: usize = 1 << 15;

/// The sweeps of a bulge chase that one thread takes together, each of which finds the band in its cache.
pub const CHASED_SWEEPS: usize = 4;
/// The fewest terms of secular equations that are worth another thread.
pub const SECULAR_TASK_TERMS: usize = 1 << 14;
/// Whether the pool is a laptop's size, where a serial step holds up few threads.
fn has_few_threads() -> bool {
    rayon::current_num_threads() <= 4
}

/// The bytes of the largest matrix that is reduced in one stage. A larger one leaves the cache. That stage takes one thread,
/// so two stages win from a lower order where there are many.
pub fn one_stage_bytes() -> usize {
    match rayon::current_num_threads() {
        1 => 16 << 20,
        _ if has_few_threads() => 8 << 20,
        _ => 3 << 20,
    }
}
/// The leaf order of a bidiagonal divide and conquer. With its extra column, a leaf fills two strips of rotated rows.
pub const BIDIAGONAL_LEAF: usize = 31;
/// The rotations of a bidiagonal SVD that are applied together. They stay in L2 beside a strip of the vectors.
pub const SAVED_ROTATIONS: usize = 1 << 13;
/// The fewest rotations of one row that are worth another thread.
pub const ROTATED_TASK_ROWS: usize = 1 << 18;
/// The eigenvalues that are bisected side by side. This many fill enough vectors to hide the latency of a division.
pub const BISECTED_TOGETHER: usize = 16;
/// The largest tridiagonal matrix for which the QL iteration is faster than divide and conquer.
pub const MOST_ITERATED_ORDER: usize = 80;
/// The order of a diamond of bulge-chasing reflectors. Smaller ones waste less arithmetic, but multiply more slowly.
pub const DIAMOND_TILE: usize = 96;

/// The width of a tile, and the rows or columns of an update if tasks are worth their cost. Wide
/// tiles multiply faster, but their panels, each on one thread, are the critical path.
pub fn tiles(order: usize) -> (usize, Option<usize>) {
    match order {
        ..384 => (64, None),
        384..1024 if has_few_threads() => (64, Some(64)),
        _ if has_few_threads() => (128, Some(512)),
        384..1536 => (32, Some(64)),
        1536..3072 => (48, Some(96)),
        3072..6144 => (128, Some(128)),
        6144.. => (128, Some(256)),
    }
}

/// The fewest elements to sort that are worth another thread.
pub const SORTING_TASK_LEN: usize = 1 << 13;

/// The number of candidates for the least `kept` elements of a line that are collected before the least of them are selected.
pub fn top_candidates(kept: usize) -> usize {
    2 * kept + 16
}

/// The most elements of each slice that a scatter takes in one sweep over the indices. The sums of a thousand slices then stay in L2.
pub const SCATTER_STRIP: usize = 64;
/// `SCATTER_STRIP` for slices that are interleaved in memory, where each element is a stream of its own.
pub const CROSSED_SCATTER_STRIP: usize = 4;
/// The narrowest strip of a scatter that threads share by ranges of the indices.
pub const LEAST_SHARED_STRIP: usize = 8;
