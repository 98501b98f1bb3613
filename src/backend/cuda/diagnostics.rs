//! Describes the driver, the cards, the libraries that each would use, and the kernel cache.

use super::gpu::Gpu;
use super::jit::cache::{self, Cache};
use super::runtime::driver::{Driver, Version};
use super::runtime::library::Library;
use crate::Result;

pub(crate) fn diagnostics() -> Vec<String> {
    let mut lines = match Driver::get() {
        Ok(driver) => (0..driver.cards).flat_map(describe_card).collect(),
        Err(error) => vec![error.to_string()],
    };
    lines.push(match Cache::from_environment().folder {
        Some(folder) => {
            let entries = cache::entries(&folder).unwrap_or_default();
            let bytes: u64 = entries.iter().map(|(_, metadata)| metadata.len()).sum();
            format!("kernel cache: {}, with {} entries in {bytes} bytes", folder.display(), entries.len())
        }
        None => "kernel cache: off".into(),
    });
    lines
}

fn describe_card(ordinal: usize) -> Vec<String> {
    let gpu = match Gpu::open(ordinal) {
        Ok(gpu) => gpu,
        Err(error) => return vec![error.to_string()],
    };
    let found = |library: Result<Library>| {
        library.map_or_else(|error| error.to_string(), |library| library.to_string())
    };
    let card = &gpu.card;
    let mut lines = vec![
        card.to_string(),
        format!(
            "  {} multiprocessors, {} KiB of shared memory for a block",
            card.multiprocessors,
            card.shared_bytes >> 10
        ),
        format!("  memory pools: {}, clusters: {}", card.has_pools, gpu.has_clusters()),
        format!("  NVRTC: {}, compiling to {:?}", gpu.jit.nvrtc.library, gpu.jit.target),
        format!("  cuBLAS: {}", found(gpu.cublas().map(|cublas| cublas.library))),
        format!("  cuSOLVER, which is optional: {}", found(gpu.cusolver().map(|cusolver| cusolver.library))),
    ];
    lines.extend(
        gpu.cublas()
            .map(|cublas| format!("  faults of this cuBLAS that are guarded against: {}", cublas.faults)),
    );
    if (Version(12, 8, 0)..Version(13, 3, 0)).contains(&gpu.jit.nvrtc.library.version) {
        lines.push("  NVRTC from CUDA 12.8 to 13.2.1 can miscompile nested divergence (6111901); later releases are mended".into());
    }
    lines
}
