//! Cuts a loop nest into blocks that stay in the cache. The cuts depend on the nest alone, not on the threads.

use smallvec::{SmallVec, smallvec};

use super::access::{Access, Runs};
use crate::backend::{Axis, Nest};
use crate::tuning::cpu::{LEAST_FUSED_RUN, MOST_BLOCK_LINES, MOST_BLOCK_RESULTS, MOST_FOLDED_ROWS};

/// What a pass does with its blocks, which decides their shape and the order of their lanes.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Use {
    /// The kept axes run fastest, so a block is a stack of rows, each with one term for each result.
    Interpreted,
    /// Like `Interpreted`, but no block spans a folded axis.
    Scanned,
    /// The lanes are in memory order, and only the first two axes may be folded. A loop that reads its terms `in_place` takes
    /// each line by itself.
    Compiled { in_place: bool, is_scan: bool },
}

/// Where the elements of a block lie in one operand, as in [`Runs`].
struct Places {
    starts: SmallVec<[isize; 1]>,
    len: usize,
    step: isize,
    is_contiguous: bool,
}

impl Places {
    /// `steps` has the length and the stride of each axis, the fastest first. The elements are contiguous at a stride of `size`.
    fn new(steps: impl Iterator<Item = (usize, isize)>, size: usize) -> Self {
        let mut places = Self { starts: smallvec![0], len: 1, step: 0, is_contiguous: false };
        for (len, stride) in steps {
            if places.starts.len() == 1 && (places.len == 1 || stride == places.step * places.len as isize) {
                (places.step, places.len) =
                    (if places.len == 1 { stride } else { places.step }, places.len * len);
                continue;
            }
            if places.len < LEAST_FUSED_RUN {
                let run = std::mem::replace(&mut places.len, 1);
                places.repeat(run, places.step);
            }
            places.repeat(len, stride);
        }
        Self { is_contiguous: places.starts.len() == 1 && places.step == size as isize, ..places }
    }

    fn repeat(&mut self, times: usize, stride: isize) {
        let count = self.starts.len();
        self.starts.resize(count * times, 0);
        let starts = &mut self.starts[..];
        (count..starts.len()).for_each(|run| starts[run] = starts[run - count] + stride);
    }
}

/// The elements of one block, as lanes.
pub(super) struct Block {
    pub lanes: usize,
    /// The number of indices that the block has of the kept axes.
    pub results: usize,
    /// The number of elements that it has of each output.
    pub stored: usize,
    /// The parts of the nest's axes that it spans, in the order of its lanes.
    pub axes: Vec<Axis>,
    /// Its place among the [`Blocks::kinds`].
    pub kind: usize,
    operands: SmallVec<[Places; 4]>,
}

impl Block {
    /// `sizes` has the bytes in an element of each operand that is accessed. The first `reduced` of them have no folded axes.
    fn new(axes: Vec<Axis>, kind: usize, sizes: &[usize], reduced: usize) -> Self {
        let steps = |operand: usize| {
            let own = axes.iter().filter(move |axis| axis.len > 1 && (operand >= reduced || !axis.is_folded));
            own.map(move |axis| (axis.len, axis.strides[operand]))
        };
        Self {
            lanes: axes.iter().map(|axis| axis.len).product(),
            results: axes.iter().filter(|axis| !axis.is_folded).map(|axis| axis.len).product(),
            stored: steps(0).map(|(len, _)| len).product(),
            operands: sizes
                .iter()
                .enumerate()
                .map(|(operand, &size)| Places::new(steps(operand), size))
                .collect(),
            axes,
            kind,
        }
    }

    #[inline]
    pub fn access(&self, operand: usize) -> Access<'_> {
        match &self.operands[operand] {
            Places { is_contiguous: true, .. } => Access::Contiguous,
            Places { starts, step: 0, .. } if starts.len() == 1 => Access::Repeated,
            &Places { ref starts, len, step, .. } => Access::Runs(Runs { starts, len, step }),
        }
    }
}

/// A block spans a stretch of each of the fastest axes. The last stretch of an axis may be shorter.
pub(super) struct Blocks {
    /// The block for each combination of short stretches. Each axis that has one is a bit of the index.
    pub kinds: Vec<Block>,
    /// The loops over blocks, the fastest first, each with the bit that its last step sets.
    loops: Vec<(Axis, usize)>,
    /// The folded loops are gone through first.
    innermost: Option<usize>,
    /// The number of steps in the kept loops, and in the folded ones.
    pub kept: usize,
    pub folded: usize,
}

impl Use {
    /// The most of an `axis` that a block may span, given those that are `inside` it already.
    fn longest_stretch(self, axis: &Axis, inside: &[Axis]) -> usize {
        let Self::Compiled { in_place, .. } = self else {
            return if self == Self::Scanned && axis.is_folded { 1 } else { usize::MAX };
        };
        let count = |axes: &mut dyn Iterator<Item = &Axis>| axes.map(|axis| axis.len).product::<usize>();
        match (inside, axis.is_folded) {
            ([], true) => usize::MAX,
            ([first], true) if first.is_folded && !in_place => usize::MAX,
            ([_], true) => MOST_FOLDED_ROWS,
            (_, true) => 1,
            ([], false) => MOST_BLOCK_RESULTS,
            ([_, lines @ ..], false) => (MOST_BLOCK_LINES / count(&mut lines.iter()))
                .min(MOST_BLOCK_RESULTS / count(&mut inside.iter().filter(|axis| !axis.is_folded)))
                .max(1),
        }
    }
}

impl Blocks {
    /// Blocks of up to this many `lanes`. `sizes` has the bytes in an element of each operand, of which the first are `outputs`.
    pub fn new(nest: &Nest, sizes: &[usize], outputs: usize, used: Use, mut lanes: usize) -> Self {
        let (mut inside, mut loops, mut short) =
            (Vec::new(), Vec::new(), SmallVec::<[(usize, usize); 3]>::new());
        for axis in &nest.axes {
            let (stretch, mut bit) = (axis.len.min(lanes).min(used.longest_stretch(axis, &inside)), 0);
            if stretch > 1 {
                if axis.len % stretch != 0 {
                    bit = 1 << short.len();
                    short.push((inside.len(), axis.len % stretch));
                }
                inside.push(Axis { len: stretch, ..axis.clone() });
                lanes /= stretch;
                // The rows of a reduction are read fastest where they lie, if they are long enough to fill vectors.
                if axis.is_folded && lanes <= 4 && used == Use::Interpreted {
                    lanes = 1;
                }
            }
            if stretch < axis.len {
                loops.push((axis.stepped(axis.len.div_ceil(stretch), stretch), bit));
            }
        }
        let block = |kind: usize| {
            let mut axes = inside.clone();
            let cut = short.iter().enumerate().filter(|(bit, _)| kind >> bit & 1 == 1);
            cut.for_each(|(_, &(place, len))| axes[place].len = len);
            let Use::Compiled { in_place, is_scan } = used else {
                axes.sort_by_key(|axis| axis.is_folded);
                return Block::new(axes, kind, sizes, outputs);
            };
            Block::new(
                axes,
                kind,
                if in_place { &sizes[..outputs] } else { sizes },
                if is_scan { 0 } else { outputs },
            )
        };
        let count = |is_folded: bool| {
            loops.iter().filter(|(axis, _)| axis.is_folded == is_folded).map(|(axis, _)| axis.len).product()
        };
        Self {
            kinds: (0..1 << short.len()).map(block).collect(),
            innermost: (0..loops.len()).min_by_key(|&place| !loops[place].0.is_folded),
            kept: count(false),
            folded: count(true),
            loops,
        }
    }

    /// The largest block.
    pub fn full(&self) -> &Block {
        &self.kinds[0]
    }

    /// The strides from one block to the one that is visited next, if there is more than one.
    pub fn next_strides(&self) -> &[isize] {
        self.innermost.map_or(&[], |place| &self.loops[place].0.strides)
    }

    /// The block at step `kept` of the other loops and step `folded` of the folded ones. The `addresses` move from
    /// the start of the nest to its first element.
    #[inline]
    pub fn locate(&self, mut kept: usize, mut folded: usize, addresses: &mut [*mut u8]) -> &Block {
        let mut kind = 0;
        for (axis, bit) in &self.loops {
            let rest = if axis.is_folded { &mut folded } else { &mut kept };
            let index = *rest % axis.len;
            *rest /= axis.len;
            axis.advance(addresses, index);
            kind |= if index + 1 == axis.len { *bit } else { 0 };
        }
        &self.kinds[kind]
    }
}
