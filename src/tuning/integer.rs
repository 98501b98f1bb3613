//! Products on integer tensor cores.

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
/// The share of a factorization that is done inside its supertiles is about `SUPERTILE_SHARE · width / order`.
pub const SUPERTILE_SHARE: f64 = 1.5;
/// The widths of a left-looking Cholesky's panels. A narrow one leaves less to native arithmetic, but reads the residues more often.
pub const CHOLESKY_PANELS: [usize; 3] = [128, 256, 512];
/// The delay of each of those panels in units of the device's latency, and the further seconds for each of its columns.
pub const CHOLESKY_PANEL_STEPS: f64 = 40.0;
pub const CHOLESKY_COLUMN_SECONDS: f64 = 0.1e-6;

/// When tests force products to integers, these sizes are small enough for their matrices, and still let the suite end in minutes.
pub const LEAST_FORCED_SIDE: usize = 4;
pub const MOST_FORCED_MEMBERS: usize = 3;
pub const FORCED_PANEL: usize = 16;
pub const FORCED_SUPERTILE: usize = 64;
