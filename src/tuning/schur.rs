//! The Schur form.

/// How a backend would have the work on one batch divided.
#[derive(Clone, Copy)]
pub(crate) struct SchurSizes {
    /// Whether the primitives take all the members whole. If not, the members go one at a time, in windows and tiles.
    pub is_small: bool,
    /// The width of a panel of the reduction to Hessenberg form.
    pub panel: usize,
    /// The order of a window of early deflation, for an unreduced block of this order.
    pub deflation: usize,
    /// The bulges of a sweep over such a block.
    pub bulges: usize,
    /// The largest window of a chase or of a reordering. A chain may fill half of it.
    pub window: usize,
    /// The most rows or columns that follow a window in one product.
    pub strip: usize,
    /// The side of a tile of a triangular equation, and the rows of a step of back substitution.
    pub tile: usize,
}

/// The seconds that a GPU takes for each column of a matrix that is too small to fill it.
pub const COLUMN_SECONDS: f64 = 120e-6;
/// The largest block that early deflation solves whole. Sweeps gain nothing on so few rows.
pub const WHOLE_WINDOW: usize = 60;

/// Whether so much of a `window` has `converged` that another deflation is a better use of time than a sweep.
pub fn skips_sweep(converged: usize, window: usize) -> bool {
    4 * converged > window
}

/// The CPU's sizes. Deflation costs the cube of its window, and a larger one saves sweeps, which cost the square of the order.
pub fn on_cpu(order: usize) -> SchurSizes {
    let deflation = 5 * order.isqrt() / 2;
    // A strip of this many lines stays in L2 between its copy and its product.
    SchurSizes {
        is_small: order <= 100,
        panel: 32,
        deflation,
        bulges: deflation / 3,
        window: 84,
        strip: 240,
        tile: 48,
    }
}

/// A GPU's sizes, given the largest `window` that it holds. Its sweeps are far faster than the CPU's, and its deflation is not.
#[cfg(feature = "cuda")]
pub fn on_gpu(order: usize, members: usize, window: usize, has_time_limit: bool) -> SchurSizes {
    let deflation = 8 * order.isqrt() / 5;
    // One block takes as long for a matrix as the whole card does for `order / 48` of them in turn.
    let is_small = order <= (48 * members).min(if has_time_limit { 128 } else { 384 });
    SchurSizes {
        is_small,
        panel: 32,
        deflation,
        bulges: 4 * deflation / 9,
        window,
        strip: usize::MAX,
        tile: 64,
    }
}

/// The threads that share a small matrix on a GPU. They all compute each reflector, so a tiny matrix has few.
#[cfg(feature = "cuda")]
pub fn group_threads(order: usize) -> usize {
    match order {
        ..=4 => 1,
        5..=16 => order.next_power_of_two() / 2,
        _ => order.next_multiple_of(32).min(256),
    }
}

/// The small matrices that a multiprocessor takes in one launch under a watchdog. In f64 on a GeForce, they take a fraction of its two seconds.
#[cfg(feature = "cuda")]
pub fn watched_members(order: usize) -> usize {
    ((1 << 15) / (order * order)).max(1)
}
