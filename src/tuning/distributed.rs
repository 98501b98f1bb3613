//! Matrices across MPI ranks.

/// The default block size for ScaLAPACK. It is the depth of the products, which favours a large block, and the
/// width of the panels, which one column of ranks factors while the others wait.
pub const CPU_BLOCK: usize = 128;
/// The default block size for cuSOLVERMp. It is larger, since a GPU needs far more work between two messages.
pub const GPU_BLOCK: usize = 1024;
