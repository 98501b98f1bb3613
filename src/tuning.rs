//! The numbers that were chosen for speed, each with its reason. They can change a result's rounding, but never whether
//! it is right. Sizes that a kernel's code fixes are defined with that kernel.
//!
//! They were measured on an H100, an H200, 16 Xeon cores, and 2 cores of two EPYCs and of two older Xeons.

pub(crate) mod algo {
    /// Up to this order, computing the norms in a condition number is faster than estimating them.
    pub const EXACT_CONDITION_ORDER: usize = 48;
    /// The least width at which an update runs at the speed of a product, not of memory.
    pub const UPDATE_WIDTH: usize = 128;
    /// The least order at which a rank update is split into quarters. cuBLAS's gemm is faster than its herk, but below
    /// this order the quarters leave part of the card idle.
    pub const QUARTERED_UPDATE: usize = 8192;
    /// The widest tall panel that goes to Cholesky QR whole. Splitting a wider one takes fewer operations.
    pub const TALL_QR_COLUMNS: usize = 128;
    /// The pivots that a column-pivoted QR tries at once. More would save passes, but waste more on a failed trial.
    pub const PIVOT_BLOCK: usize = 64;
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
}

pub(crate) mod auto {
    /// The seconds that it takes to open a GPU, start cuBLAS and load the first kernels from the cache.
    pub const OPENING_SECONDS: f64 = 1.0;
    /// Bytes per second through pinned staging, on the slow side of what current buses give.
    pub const TRANSFER_RATE: f64 = 15e9;
    /// The fixed cost, in seconds, of sending a call to the GPU.
    pub const ROUND_TRIP: f64 = 50e-6;
    /// The seconds that a GPU waits on each column of a Cholesky, an LU and a QR factorization, and of an eigenproblem.
    pub const COLUMN_SECONDS: [f64; 4] = [1e-6, 2e-6, 3e-6, 10e-6];
    /// On the CPU, the panels of a factorization cost about as much as this many columns done by one thread.
    pub const SERIAL_COLUMNS: f64 = 400.0;
    /// The CPU's panels take this many times as long as a product of their size.
    pub const PANEL_SLOWDOWN: f64 = 2.75;
    /// The seconds that it takes to wake the threads: between the cost in a loop of calls and the cost when all are asleep.
    pub const WAKING: f64 = 80e-6;
}

#[cfg(feature = "mpi")]
pub(crate) mod distributed {
    /// The default block size for ScaLAPACK. It is the depth of the products, which favours a large block, and the
    /// width of the panels, which one column of ranks factors while the others wait.
    pub const CPU_BLOCK: usize = 128;
    /// The default block size for cuSOLVERMp. It is larger, since a GPU needs far more work between two messages.
    pub const GPU_BLOCK: usize = 1024;
}

pub(crate) mod fused {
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
}

pub(crate) mod integer {
    /// A product goes to integers if it should then take at most this share of the native time. The rest allows for nominal rates,
    /// which understate f64 tensor cores by a sixth.
    pub const MOST_TIME_SHARE: f64 = 0.72;
    /// The most that a certificate may cost, as a share of the native time. That much is lost if it fails.
    pub const MOST_CERTIFICATE_SHARE: f64 = 0.12;
    /// The speedup of its products for which an algorithm takes on extra work to make them deep.
    pub const LARGE_SPEEDUP: f64 = 2.0;
    /// An alternative is chosen only if it should take at most this share of the time, since the estimates are rough.
    pub const NEARLY_ALL: f64 = 0.95;
    /// The launches of a certificate and the wait for its verdicts, and the launches of a block, in units of the device's latency.
    pub const CERTIFICATE_STEPS: f64 = 20.0;
    pub const BLOCK_STEPS: f64 = 4.0;
    /// The entries of int8 results that fill a large card, with a tile for each multiprocessor.
    pub const FILLING_ENTRIES: f64 = (128 * 128 * 128) as f64;
    /// A native product with a smaller result takes as long as one with this many entries.
    pub const LEAST_NATIVE_ENTRIES: usize = 512 * 512;
    /// The share of a factorization that is done inside its slabs is about `SLAB_SHARE · width / order`.
    pub const SLAB_SHARE: f64 = 1.5;
    /// The widths of a left-looking Cholesky's panels. A narrow one leaves less to native arithmetic, but reads the residues more often.
    pub const CHOLESKY_PANELS: [usize; 3] = [128, 256, 512];
    /// The delay of each of those panels in units of the device's latency, and the further seconds for each of its columns.
    pub const CHOLESKY_PANEL_STEPS: f64 = 40.0;
    pub const CHOLESKY_COLUMN_SECONDS: f64 = 0.1e-6;

    /// When tests force products to integers, these sizes are small enough for their matrices, and still let the suite end in minutes.
    pub const LEAST_FORCED_SIDE: usize = 4;
    pub const MOST_FORCED_MEMBERS: usize = 3;
    pub const FORCED_PANEL: usize = 16;
    pub const FORCED_SLAB: usize = 64;
}

pub(crate) mod mixed {
    /// What failed attempts may cost, as a share of the f64 solve.
    pub const FAILURE_BUDGET: f64 = 0.58;
    /// The iterations before a precision is judged. The first only shows the factor's own error; two more show a rate.
    pub const TRIAL_STEPS: usize = 3;
    /// An iteration goes on if it is predicted to converge within this fraction of the next precision's cost. A slow
    /// one tends to slow further, and on many cores a step costs several times its passes over memory.
    pub const FORECAST_TRUST: f64 = 0.3;
    /// An iteration that will end within this many steps is never given up.
    pub const LEAST_STEP_LIMIT: usize = 20;
    /// The right-hand sides that iterate together. At this many, a product turns from memory-bound to compute-bound.
    pub const GROUP: usize = 32;

    /// The least depth of a product for which converting its factors to f16 is worth it.
    pub const F16_DEPTH: usize = 256;
    /// The order of the diagonal blocks of an f16 rank update. Half of each is wasted, but narrower products are slower.
    pub const F16_TRIANGLE: usize = 2048;

    /// The passes over the matrix that `Half`, `SplitHalf` and `Single` take, for the estimates of cost.
    pub const LOW_PRECISION_PASSES: [f64; 3] = [12.0, 18.0, 8.0];
    /// The cost of each column of Cholesky or LU, and of each right-hand side of an iteration, in units of the device's
    /// latency. They are for the estimates of cost.
    pub const CHOLESKY_CHAIN: f64 = 0.1;
    pub const LU_CHAIN: f64 = 1.0;
    pub const STEP_CHAIN: f64 = 16.0;

    /// The tile width of an f16 factorization. Unless f16 products are deep, they are bound by the memory traffic of
    /// their result.
    pub fn f16_tile(order: usize) -> usize {
        (order / 16).next_power_of_two().clamp(F16_DEPTH, 2048)
    }
}

pub(crate) mod cpu {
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
    /// so two stages win sooner where there are many.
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
}

#[cfg(feature = "cuda")]
pub(crate) mod gpu {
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
}
