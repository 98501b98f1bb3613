//! An open GPU: its context, its memory and its compiler.

use std::ops::Deref;
use std::sync::Mutex;
use std::sync::atomic::AtomicBool;

use super::jit::kernel::{Kernel, Source};
use super::jit::launch::{Grid, Jit};
use super::runtime::card::Card;
use super::runtime::context::Context;
use super::runtime::driver::{Version, lock, unavailable};
use super::runtime::memory::Allocator;
use super::runtime::pinned::PinnedPool;
use crate::Result;
use crate::backend::{Backend, Budget, GpuInfo, Rates};

/// GPUs are opened once, and kept for the life of the process.
static OPEN: Mutex<Vec<&'static Gpu>> = Mutex::new(Vec::new());

pub(crate) struct Gpu {
    context: Context,
    pub info: GpuInfo,
    pub rates: Rates,
    /// Whether the user allows products on integer tensor cores.
    pub allows_integers: AtomicBool,
    pub allocator: Allocator,
    pub budget: Budget,
    pub pinned: PinnedPool,
    pub jit: Jit,
}

impl Gpu {
    pub fn open(ordinal: usize) -> Result<&'static Self> {
        let mut open = lock(&OPEN);
        if let Some(&gpu) = open.iter().find(|gpu| gpu.card.ordinal == ordinal) {
            return Ok(gpu);
        }
        let card = Card::find(ordinal)?;
        let jit = Jit::new(&card)?;
        let failure = format!("{card} did not start with {}", jit.nvrtc.library);
        let gpu = Self::start(card, jit).or_else(|error| unavailable(format!("{failure}: {error}")))?;
        let gpu: &Self = Box::leak(Box::new(gpu));
        open.push(gpu);
        Ok(gpu)
    }

    pub fn is_open(ordinal: usize) -> bool {
        lock(&OPEN).iter().any(|gpu| gpu.card.ordinal == ordinal)
    }

    /// Sets up a GPU and runs an empty kernel on it, since matching versions do not prove that an installation works.
    fn start(card: Card, jit: Jit) -> Result<Self> {
        const PROBE: Source = Source { file: ("probe.cu", "__global__ void probe(int) {}"), headers: &[] };
        let (info, rates) = (GpuInfo { ordinal: card.ordinal, name: card.name.clone() }, card.rates());
        let context = Context::new(card)?;
        // SAFETY: the kernel touches no memory.
        unsafe { jit.launch(&context, &Kernel::new(&PROBE, "probe", []), Grid::new(1), &0_i32) }?;
        context.wait()?;
        let allocator = Allocator::new(&context)?;
        Ok(Self {
            context,
            info,
            rates,
            allows_integers: AtomicBool::new(true),
            allocator,
            budget: Budget::new(0),
            pinned: PinnedPool::default(),
            jit,
        })
    }

    /// Queues `kernel`.
    ///
    /// # Safety
    /// As for [`Jit::launch`].
    pub unsafe fn launch<P>(&self, kernel: Kernel<P>, grid: Grid, parameter: &P) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { self.jit.launch(self, &kernel, grid, parameter) }
    }

    /// Whether thread block clusters can be used. Their blocks communicate by `st.async`, which NVRTC 12.0 lacks.
    pub fn has_clusters(&self) -> bool {
        self.card.has_clusters && self.jit.nvrtc.library.version >= Version(12, 1, 0)
    }

    /// This GPU as the location of new arrays.
    pub fn backend(&self) -> &'static dyn Backend {
        // SAFETY: the only `Gpu`s that can be borrowed are those that `open` has leaked.
        unsafe { &*std::ptr::from_ref(self) }
    }
}

impl Deref for Gpu {
    type Target = Context;

    fn deref(&self) -> &Context {
        &self.context
    }
}
