//! NVIDIA's libraries, and a GPU's context, streams and memory. Nothing here knows of our kernels.

pub(crate) mod card;
pub(crate) mod context;
pub(crate) mod cublas;
pub(crate) mod cusolver;
pub(crate) mod driver;
pub(crate) mod faults;
pub(crate) mod library;
pub(crate) mod memory;
pub(crate) mod pinned;
