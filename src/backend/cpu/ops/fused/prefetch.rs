//! Fetches the next block's operands while the present one is computed.
//!
//! An interpreter reads memory in some steps and computes in others, so left alone it never does both at once.

use smallvec::SmallVec;

use crate::backend::cpu::runtime::memory::{CACHE_LINE, prefetch};
use crate::tuning::cpu::FUSED_SLICE;

pub(super) struct Prefetcher {
    /// The first address of each contiguous operand, and the size of its elements.
    streams: SmallVec<[(*const u8, usize); 4]>,
    lanes: std::ops::Range<usize>,
    lanes_per_slice: usize,
}

impl Prefetcher {
    /// A prefetcher for blocks that go through this many `kernels`, over which the fetches are spread.
    pub fn new(kernels: usize) -> Self {
        let lanes_per_slice = FUSED_SLICE.div_ceil(kernels.max(1)).next_multiple_of(8);
        Self { streams: SmallVec::new(), lanes: 0..0, lanes_per_slice }
    }

    #[inline]
    pub fn aim_at(&mut self, streams: impl Iterator<Item = (*const u8, usize)>, lanes: usize) {
        self.streams.clear();
        streams.for_each(|stream| self.streams.push(stream));
        self.lanes = 0..if self.streams.is_empty() { 0 } else { lanes };
    }

    /// Starts a few fetches, and says how many of the `lanes` that a kernel has left it should do meanwhile.
    #[inline(always)]
    pub fn next_slice(&mut self, lanes: usize) -> usize {
        if self.lanes.is_empty() {
            return lanes;
        }
        let (first, end) = (self.lanes.start, self.lanes.end.min(self.lanes.start + self.lanes_per_slice));
        for &(start, size) in &self.streams {
            for line in (first * size).div_ceil(CACHE_LINE)..(end * size).div_ceil(CACHE_LINE) {
                prefetch(start.wrapping_add(line * CACHE_LINE));
            }
        }
        self.lanes.start = end;
        lanes.min(FUSED_SLICE)
    }
}
