//! Copies, sums and conversions: picks the traversal that suits the strides.

pub(crate) mod band;
pub(crate) mod loop_nest;

use super::elementwise::loop_nest::{DeviceAxis, DeviceLoopNest};
use crate::backend::cuda::gpu::Gpu;
use crate::backend::cuda::jit::kernel::Argument::{Bool, Identifier, Type, Word};
use crate::backend::cuda::jit::kernel::{Kernel, mirror};
use crate::backend::cuda::jit::launch::{Grid, THREADS};
use crate::backend::cuda::ops::source::source;
use crate::backend::cuda::runtime::driver::cu;
use crate::backend::view::loop_nest::{Axis, LoopNest};
use crate::backend::{Layout, Memory, Strided, View, ViewMut};
use crate::tuning::fused::LEAST_TILED_SIDE;
use crate::tuning::gpu::LEAST_TILED_ENTRIES;
use crate::types::element::DType;
use crate::{ConversionReport, Overflow, Result};

/// The widest access that a thread can make.
pub(crate) const VECTOR_BYTES: usize = 16;
/// The accesses that each thread has in flight. `UNROLL` in common.cuh.
pub(crate) const UNROLL: usize = 4;

mirror! {
    /// `Check` in elementwise.cu.
    #[derive(Clone, Copy)]
    pub(crate) struct Check {
        counts: *mut u8,
        saturate: usize,
    }
}

const UNCHECKED: Check = Check { counts: std::ptr::null_mut(), saturate: 0 };

mirror! {
    /// `Pass` in elementwise.cu.
    pub(crate) struct Pass {
        nest: DeviceLoopNest,
        check: Check,
    }

    /// `TiledPass` in elementwise.cu.
    pub(crate) struct TiledPass {
        tiles: DeviceLoopNest,
        along_dst: DeviceAxis,
        along_src: DeviceAxis,
        check: Check,
    }
}

/// What a pass does to each element.
#[derive(Clone, Copy)]
pub(crate) enum Operation {
    /// Copies elements of this many bytes.
    Copy(usize),
    Add(DType),
    Convert {
        from: DType,
        to: DType,
        checked: bool,
    },
}

impl Operation {
    /// The kernel for contiguous and aligned operands, or the one for any strides.
    pub fn kernel(self, contiguous: bool) -> Kernel<Pass> {
        self.instance(if contiguous { "contiguous" } else { "strided" })
    }

    pub fn transposing_kernel(self) -> Kernel<TiledPass> {
        self.instance("transposing")
    }

    fn instance<P>(self, traversal: &'static str) -> Kernel<P> {
        let (source, traversal) = (source!("elementwise.cu"), Identifier(traversal));
        match self {
            Self::Copy(size) => Kernel::new(source, "{}<Copy<{}>>", [traversal, Word(size)]),
            Self::Add(dtype) => Kernel::new(source, "{}<Add<{}>>", [traversal, Type(dtype)]),
            Self::Convert { from, to, checked } => Kernel::new(
                source,
                "{}<Convert<{}, {}, {}>>",
                [traversal, Type(from), Type(to), Bool(checked)],
            ),
        }
    }
}

pub(crate) fn copy(gpu: &Gpu, dst: ViewMut, src: View) -> Result<()> {
    assert!(dst.dtype() == src.dtype() && on(gpu, &dst, &src));
    let Some(mut nest) = LoopNest::new(&dst, &src) else { return Ok(()) };
    if nest.axes.len() == 1 && nest.axes[0].is_contiguous() {
        let binding = gpu.bind()?;
        // SAFETY: both views are one run of this many bytes, and they do not overlap.
        return unsafe {
            cu!(cuMemcpyDtoDAsync_v2(
                nest.dst.addr() as u64,
                nest.src.addr() as u64,
                dst.bytes(),
                binding.stream
            ))
        };
    }
    while nest.dst_size < VECTOR_BYTES && pair_up(&mut nest) {}
    // SAFETY: the loop nest is over the two views, in words of this size.
    unsafe { run(gpu, Operation::Copy(nest.dst_size), nest, UNCHECKED) }
}

/// Whether a matrix of this shape is worth going through by tiles.
pub(crate) fn fills_tiles(rows: usize, cols: usize) -> bool {
    rows.min(cols) >= LEAST_TILED_SIDE && rows * cols >= LEAST_TILED_ENTRIES
}

fn on(gpu: &Gpu, dst: &ViewMut, src: &View) -> bool {
    dst.backend() == gpu.backend() && src.backend() == gpu.backend()
}

/// Makes words of twice the size out of neighbours in contiguous runs, if all are aligned for it.
fn pair_up(nest: &mut LoopNest) -> bool {
    let size = 2 * nest.dst_size;
    let [inner, outer @ ..] = nest.axes.as_mut_slice() else { return false };
    let pairs = inner.is_contiguous()
        && inner.len.is_multiple_of(2)
        && (nest.dst.addr() | nest.src.addr()).is_multiple_of(size)
        && outer.iter().all(|axis| (axis.dst | axis.src) % 2 == 0);
    if pairs {
        inner.len /= 2;
        outer.iter_mut().for_each(|axis| (axis.dst, axis.src) = (axis.dst / 2, axis.src / 2));
        (nest.dst_size, nest.src_size) = (size, size);
    }
    pairs
}

pub(crate) fn add(gpu: &Gpu, dst: ViewMut, src: View) -> Result<()> {
    assert!(dst.dtype() == src.dtype() && on(gpu, &dst, &src));
    let Some(nest) = LoopNest::new(&dst, &src) else { return Ok(()) };
    // SAFETY: the loop nest is over the two views, of this type.
    unsafe { run(gpu, Operation::Add(dst.dtype()), nest, UNCHECKED) }
}

pub(crate) fn convert(
    gpu: &Gpu,
    dst: ViewMut,
    src: View,
    check: Option<Overflow>,
) -> Result<ConversionReport> {
    assert!(on(gpu, &dst, &src));
    let mut counts = [0_u64; 2];
    if let Some(nest) = LoopNest::new(&dst, &src) {
        let operation = Operation::Convert { from: src.dtype(), to: dst.dtype(), checked: check.is_some() };
        let mut on_device = check
            .map(|_| {
                Strided::allocate("a workspace", gpu.backend(), DType::Unsigned(8), Layout::row_major(&[2]))
            })
            .transpose()?;
        on_device.iter_mut().try_for_each(|counts| gpu.backend().zero(counts.view_mut()))?;
        let saturate = usize::from(check == Some(Overflow::Saturate));
        let check = on_device.as_ref().map_or(UNCHECKED, |counts| Check { counts: counts.start(), saturate });
        // SAFETY: the loop nest is over the two views, of these types, and a check has its two counters.
        unsafe { run(gpu, operation, nest, check) }?;
        if let Some(on_device) = on_device {
            gpu.download(ViewMut::of_slice(&mut counts, &[2]), on_device.view())?;
        }
    }
    Ok(ConversionReport { overflowed: counts[0], flushed_to_zero: counts[1] })
}

/// # Safety
/// The loop nest pairs a `ViewMut` with a `View`, of the elements that `operation` expects.
unsafe fn run(gpu: &Gpu, operation: Operation, nest: LoopNest, check: Check) -> Result<()> {
    let widest = nest.dst_size.max(nest.src_size);

    if let Some(crossing) = nest.crossing_axis()
        && let (along_dst, along_src) = (nest.axes[0], nest.axes[crossing])
        && fills_tiles(along_dst.len, along_src.len)
    {
        // `SIDE` in the kernel.
        let side = if widest <= 8 && nest.dst_size.min(nest.src_size) < 8 { 64 } else { 32 };
        let by_tiles = |axis: Axis| Axis {
            len: axis.len.div_ceil(side),
            dst: axis.dst * side as isize,
            src: axis.src * side as isize,
        };
        let mut rest = nest.clone();
        rest.axes.remove(crossing);
        rest.axes.remove(0);
        rest.axes.insert_from_slice(0, &[by_tiles(along_dst), by_tiles(along_src)]);
        if let Some(tiles) = DeviceLoopNest::new(&rest) {
            let grid = Grid::new(tiles.len);
            let pass = TiledPass { tiles, along_dst: along_dst.into(), along_src: along_src.into(), check };
            // SAFETY: a block takes one tile, and stays within the lengths of the two axes.
            return unsafe { gpu.launch(operation.transposing_kernel(), grid, &pass) };
        }
    }

    let lanes = VECTOR_BYTES / widest;
    let vectors = nest.axes.len() == 1
        && nest.axes[0].is_contiguous()
        && nest.dst.addr().is_multiple_of(lanes * nest.dst_size)
        && nest.src.addr().is_multiple_of(lanes * nest.src_size);
    DeviceLoopNest::cover(&nest, &mut |nest| {
        let per_thread = match vectors {
            true => lanes * UNROLL,
            // A short pass is bound by latency, and is fastest with a thread for each element.
            false => nest.len.div_ceil(8 * THREADS * gpu.card.multiprocessors).min(UNROLL),
        };
        let grid = Grid::new(nest.len.div_ceil(THREADS * per_thread));
        // SAFETY: either kernel stays within the loop nest, and vectors are used only where aligned.
        unsafe { gpu.launch(operation.kernel(vectors), grid, &Pass { nest, check }) }
    })
}
