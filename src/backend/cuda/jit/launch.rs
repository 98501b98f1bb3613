//! Loads kernels on first use, and queues them.

use std::collections::HashMap;
use std::ptr::null_mut;
use std::sync::Mutex;

use cudarc::driver::sys::{self, CUfunction_attribute as Attribute};

use super::cache::Cache;
use super::kernel::{Generated, Kernel, Name, Source};
use super::nvrtc::{Nvrtc, Request, Target};
use crate::Result;
use crate::backend::cuda::runtime::card::Card;
use crate::backend::cuda::runtime::context::Context;
use crate::backend::cuda::runtime::driver::{cu, lock, output};

/// The threads in a block, unless a kernel says otherwise. `THREADS` in common.cuh.
pub(crate) const THREADS: usize = 256;
pub(crate) const WARP: usize = 32;

#[derive(Clone, Copy)]
pub(crate) struct Grid {
    pub blocks: usize,
    pub threads: usize,
    /// The dynamic shared memory of a block, beyond what the kernel declares statically.
    pub shared_bytes: usize,
    pub mode: LaunchMode,
}

/// How the blocks of a launch may cooperate.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum LaunchMode {
    None,
    /// All run at once, so they may wait for each other.
    Cooperative,
    /// The blocks run together, and may write to each other's shared memory. See cluster.cuh.
    Cluster,
}

impl LaunchMode {
    fn attribute(self, blocks: u32) -> Option<sys::CUlaunchAttribute> {
        // SAFETY: zero bits are the attribute that asks for nothing.
        let mut attribute: sys::CUlaunchAttribute = unsafe { std::mem::zeroed() };
        match self {
            Self::None => return None,
            Self::Cooperative => {
                attribute.id = sys::CUlaunchAttributeID::CU_LAUNCH_ATTRIBUTE_COOPERATIVE;
                attribute.value.cooperative = 1;
            }
            Self::Cluster => {
                attribute.id = sys::CUlaunchAttributeID::CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION;
                attribute.value.clusterDim.x = blocks;
                attribute.value.clusterDim.y = 1;
                attribute.value.clusterDim.z = 1;
            }
        }
        Some(attribute)
    }
}

impl Grid {
    pub fn new(blocks: usize) -> Self {
        Self { blocks, threads: THREADS, shared_bytes: 0, mode: LaunchMode::None }
    }

    /// # Safety
    /// As for [`Jit::launch`], in the context of `stream` and `function`.
    unsafe fn queue(
        self,
        stream: sys::CUstream,
        function: sys::CUfunction,
        parameter: *const u8,
    ) -> Result<()> {
        let (mut attribute, mut parameters) = (None, [parameter.cast_mut().cast()]);
        let config = self.config(stream, &mut attribute);
        // SAFETY: the caller's promise. The driver copies the parameter before it returns.
        unsafe { cu!(cuLaunchKernelEx(&raw const config, function, parameters.as_mut_ptr(), null_mut())) }
    }

    /// The `attribute` must outlive the use of the result.
    fn config(
        self,
        stream: sys::CUstream,
        attribute: &mut Option<sys::CUlaunchAttribute>,
    ) -> sys::CUlaunchConfig {
        // Each block covers hundreds of elements, so only half a terabyte could pass this limit,
        // and the driver refuses what does.
        let blocks = u32::try_from(self.blocks).unwrap_or(u32::MAX);
        *attribute = self.mode.attribute(blocks);
        sys::CUlaunchConfig {
            gridDimX: blocks,
            gridDimY: 1,
            gridDimZ: 1,
            blockDimX: self.threads as u32,
            blockDimY: 1,
            blockDimZ: 1,
            sharedMemBytes: self.shared_bytes as u32,
            hStream: stream,
            numAttrs: attribute.is_some().into(),
            attrs: attribute.as_mut().map_or(null_mut(), std::ptr::from_mut),
        }
    }
}

/// The compiler for one context, and the kernels that are loaded in it.
pub(crate) struct Jit {
    pub nvrtc: Nvrtc,
    pub target: Target,
    cache: Cache,
    functions: Mutex<HashMap<Name, sys::CUfunction>>,
    generated: Mutex<HashMap<u128, sys::CUfunction>>,
    largest_clusters: Mutex<HashMap<Name, usize>>,
}

// SAFETY: a function may be launched from any thread, and its module is never unloaded.
unsafe impl Send for Jit {}
// SAFETY: as above.
unsafe impl Sync for Jit {}

impl Jit {
    pub fn new(card: &Card) -> Result<Self> {
        let (nvrtc, target) = Nvrtc::find(card)?;
        let cache = Cache::from_environment();
        Ok(Self {
            nvrtc,
            target,
            cache,
            functions: Mutex::default(),
            generated: Mutex::default(),
            largest_clusters: Mutex::default(),
        })
    }

    /// # Safety
    /// The grid is one that the kernel expects, and every address that the kernel will form from it and from the
    /// `parameter` is valid for that read or write.
    pub unsafe fn launch<P>(
        &self,
        context: &Context,
        kernel: &Kernel<P>,
        grid: Grid,
        parameter: &P,
    ) -> Result<()> {
        let binding = context.bind()?;
        let function = self.function(&context.card, kernel.source, &kernel.name)?;
        // SAFETY: the caller's promise.
        unsafe { grid.queue(binding.stream, function, std::ptr::from_ref(parameter).cast()) }
    }

    /// # Safety
    /// As for [`launch`](Self::launch), with the `words` as the kernel's one parameter.
    pub unsafe fn launch_generated(
        &self,
        context: &Context,
        kernel: &Generated,
        grid: Grid,
        words: &[u64],
    ) -> Result<()> {
        let (binding, known) = (context.bind()?, lock(&self.generated).get(&kernel.digest).copied());
        let function = known.map_or_else(
            || {
                let source = ("generated.cu", &*kernel.text.to_string());
                let (headers, kernels) = (kernel.headers, &[kernel.function.into()]);
                let request = Request {
                    source,
                    headers,
                    kernels,
                    target: self.target,
                    contracts: false,
                    optimizes: true,
                };
                let function = self.load(&context.card, &request)?;
                Ok(*lock(&self.generated).entry(kernel.digest).or_insert(function))
            },
            Ok,
        )?;
        // SAFETY: the caller's promise.
        unsafe { grid.queue(binding.stream, function, words.as_ptr().cast()) }
    }

    /// The most blocks of `kernel` that can form a cluster. Small cards and MIG slices allow fewer than 8.
    /// The answer is kept, so the size of the kernel's blocks must not vary.
    pub fn largest_cluster<P>(&self, context: &Context, kernel: &Kernel<P>, grid: Grid) -> Result<usize> {
        if let Some(&blocks) = lock(&self.largest_clusters).get(&kernel.name) {
            return Ok(blocks);
        }
        let binding = context.bind()?;
        let function = self.function(&context.card, kernel.source, &kernel.name)?;
        let config = Grid { mode: LaunchMode::None, ..grid }.config(binding.stream, &mut None);
        // SAFETY: the configuration has no attribute to point to, and the call writes its one output.
        let blocks = unsafe {
            output(|blocks| cu!(cuOccupancyMaxPotentialClusterSize(blocks, function, &raw const config)))
        };
        Ok(*lock(&self.largest_clusters).entry(kernel.name.clone()).or_insert(blocks? as usize))
    }

    /// The most blocks of `kernel` that the card runs at once.
    pub fn resident_blocks<P>(&self, context: &Context, kernel: &Kernel<P>, grid: Grid) -> Result<usize> {
        let _binding = context.bind()?;
        let function = self.function(&context.card, kernel.source, &kernel.name)?;
        // SAFETY: the call writes its one output.
        let each = unsafe {
            output(|blocks| {
                cu!(cuOccupancyMaxActiveBlocksPerMultiprocessor(
                    blocks,
                    function,
                    grid.threads as i32,
                    grid.shared_bytes
                ))
            })
        }?;
        Ok(each.max(1) as usize * context.card.multiprocessors)
    }

    fn function(&self, card: &Card, source: &Source, name: &Name) -> Result<sys::CUfunction> {
        if let Some(&function) = lock(&self.functions).get(name) {
            return Ok(function);
        }
        let (kernels, target) = (&[name.to_string()], self.target);
        let request = Request {
            source: source.file,
            headers: source.headers,
            kernels,
            target,
            contracts: true,
            optimizes: true,
        };
        let function = self.load(card, &request)?;
        Ok(*lock(&self.functions).entry(name.clone()).or_insert(function))
    }

    /// Compiles or fetches a kernel, and loads it. The context must be current. Hold no lock: compiling takes about 0.1 s.
    fn load(&self, card: &Card, request: &Request) -> Result<sys::CUfunction> {
        let compiled =
            self.cache.get_or_compile(request, self.nvrtc.identity, || self.nvrtc.compile(request))?;
        // SAFETY: the image is NVRTC's, the symbol is in it, and the module is never unloaded.
        unsafe {
            let module = output(|module| cu!(cuModuleLoadData(module, compiled.image.as_ptr().cast())))?;
            let function =
                output(|function| cu!(cuModuleGetFunction(function, module, compiled.symbols[0].as_ptr())))?;
            let declared = output(|bytes| {
                cu!(cuFuncGetAttribute(bytes, Attribute::CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES, function))
            })?;
            let rest = card.shared_bytes as i32 - declared;
            cu!(cuFuncSetAttribute(
                function,
                Attribute::CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                rest
            ))?;
            Ok(function)
        }
    }
}
