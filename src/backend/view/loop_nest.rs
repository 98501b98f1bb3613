//! The plan of an elementwise pass: two views reduced to the fewest axes, in memory order.

use smallvec::SmallVec;

use crate::backend::{Access, Strided};

/// An axis shared by a destination and a source. Strides are in elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::backend) struct Axis {
    pub len: usize,
    pub dst: isize,
    pub src: isize,
}

impl Axis {
    pub const SINGLE: Self = Self { len: 1, dst: 1, src: 1 };

    pub fn is_contiguous(self) -> bool {
        self.dst == 1 && self.src == 1
    }
}

/// Pairs of addresses to visit, in any order.
#[derive(Clone, Debug)]
pub(in crate::backend) struct LoopNest {
    pub dst: *mut u8,
    pub src: *const u8,
    pub dst_size: usize,
    pub src_size: usize,
    /// At least one, by rising destination stride, which is positive.
    pub axes: SmallVec<[Axis; 4]>,
}

// SAFETY: a loop nest is only addresses, and each dereference has a safety argument of its own.
unsafe impl Sync for LoopNest {}

impl LoopNest {
    /// Like `new`, for a kernel that will follow the addresses on the CPU.
    pub fn on_host(dst: &Strided<impl Access>, src: &Strided<impl Access>) -> Option<Self> {
        assert!(dst.backend().is_host_memory() && src.backend().is_host_memory());
        Self::new(dst, src)
    }

    /// `None` if there is nothing to visit.
    pub fn new(dst: &Strided<impl Access>, src: &Strided<impl Access>) -> Option<Self> {
        assert_eq!(dst.shape(), src.shape());
        if dst.is_empty() {
            return None;
        }
        let mut nest = Self {
            dst: dst.start(),
            src: src.start(),
            dst_size: dst.dtype().size(),
            src_size: src.dtype().size(),
            axes: SmallVec::new(),
        };
        for ((len, dst), &src) in dst.layout().axes().zip(src.strides()) {
            if len > 1 && dst < 0 {
                (nest.dst, nest.src) = nest.offset_by(Axis { len, dst, src }, len - 1);
                nest.axes.push(Axis { len, dst: -dst, src: -src });
            } else if len > 1 {
                nest.axes.push(Axis { len, dst, src });
            }
        }
        nest.axes.sort_unstable_by_key(|axis| axis.dst);
        nest.axes.dedup_by(|outer, inner| {
            let spans = |stride: isize| stride.checked_mul(inner.len as isize);
            let continues = spans(inner.dst) == Some(outer.dst) && spans(inner.src) == Some(outer.src);
            if continues {
                inner.len *= outer.len;
            }
            continues
        });
        if nest.axes.is_empty() {
            nest.axes.push(Axis::SINGLE);
        }
        Some(nest)
    }

    #[cfg(feature = "cuda")]
    pub fn len(&self) -> usize {
        self.axes.iter().map(|axis| axis.len).product()
    }

    /// The two addresses `steps` along `axis` from the start.
    pub fn offset_by(&self, axis: Axis, steps: usize) -> (*mut u8, *const u8) {
        self.addresses(axis.dst * steps as isize, axis.src * steps as isize)
    }

    /// The addresses at these offsets, in elements, from the start.
    pub fn addresses(&self, dst: isize, src: isize) -> (*mut u8, *const u8) {
        (
            self.dst.wrapping_offset(dst * self.dst_size as isize),
            self.src.wrapping_offset(src * self.src_size as isize),
        )
    }

    /// The axis along which the source runs, if that is not the destination's first: the pass
    /// is then a transposition, and should go by tiles.
    pub fn crossing_axis(&self) -> Option<usize> {
        let pace = |axis: usize| self.axes[axis].src.unsigned_abs();
        let fastest = (1..self.axes.len()).filter(|&axis| pace(axis) != 0).min_by_key(|&axis| pace(axis))?;
        (pace(fastest) < pace(0)).then_some(fastest)
    }
}
