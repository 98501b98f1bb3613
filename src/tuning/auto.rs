//! The model by which `Device::auto` places a call.

/// The seconds that it takes to open a GPU, start cuBLAS and load the first kernels from the cache.
pub const OPENING_SECONDS: f64 = 1.0;
/// Bytes per second through pinned staging, on the slow side of what current buses give.
pub const TRANSFER_RATE: f64 = 15e9;
/// The fixed cost, in seconds, of sending a call to the GPU.
pub const ROUND_TRIP: f64 = 50e-6;
/// The seconds that a GPU waits on each column of a Cholesky, an LU and a QR factorization, and of an eigenproblem.
pub const COLUMN_SECONDS: [f64; 4] = [1e-6, 2e-6, 3e-6, 10e-6];
/// The seconds that a GPU waits on each column of a band.
pub const BAND_COLUMN_SECONDS: f64 = 0.3e-6;
/// On the CPU, the panels of a factorization cost about as much as this many columns done by one thread.
pub const SERIAL_COLUMNS: f64 = 400.0;
/// The CPU's panels take this many times as long as a product of their size.
pub const PANEL_SLOWDOWN: f64 = 2.75;
/// The seconds that it takes to wake the threads: between the cost in a loop of calls and the cost when all are asleep.
pub const WAKING: f64 = 80e-6;
/// The multiply-adds of a large f64 product that take a CPU as long as one comparison of a sort.
pub const COMPARISON_PRODUCTS: f64 = 16.0;
