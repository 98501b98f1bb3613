//! The loops of a fused pass: its operands reduced to the fewest axes, in memory order.

use std::cmp::Reverse;
use std::iter::zip;

use smallvec::SmallVec;

use super::{Input, Recipe};
use crate::backend::ViewMut;
use crate::tuning::fused::LEAST_TILED_SIDE;

/// One value for each output, and then one for each input.
pub(in crate::backend) type PerOperand<T> = SmallVec<[T; 6]>;

#[derive(Clone, Debug)]
pub(in crate::backend) struct Axis {
    pub len: usize,
    /// The stride of each operand, in bytes.
    pub strides: PerOperand<isize>,
    /// Whether states are joined along it.
    pub is_folded: bool,
}

impl Axis {
    /// The axis that takes `len` steps, each of `step` indices of this one.
    pub fn stepped(&self, len: usize, step: usize) -> Self {
        let strides = self.strides.iter().map(|stride| stride.wrapping_mul(step as isize)).collect();
        Self { len, strides, ..*self }
    }

    /// Moves the addresses on by `steps` along the axis.
    pub fn advance(&self, addresses: &mut [*mut u8], steps: usize) {
        for (address, &stride) in zip(addresses, &self.strides) {
            *address = address.wrapping_offset(stride.wrapping_mul(steps as isize));
        }
    }
}

#[derive(Clone, Debug)]
pub(in crate::backend) struct Nest {
    pub starts: PerOperand<*mut u8>,
    /// The fastest first. There is at least one, and a fold has a folded one.
    pub axes: Vec<Axis>,
    /// The axis along which some large input runs, if that is not the first. The pass should then go by tiles.
    pub crossing: Option<usize>,
}

// SAFETY: a nest is only addresses, and each dereference has a safety argument of its own.
unsafe impl Sync for Nest {}

impl Nest {
    pub(super) fn new(recipe: &Recipe, shape: &[usize], outputs: &[ViewMut], inputs: &[Input]) -> Self {
        assert!(!shape.contains(&0) && inputs.iter().all(|input| input.layout().shape[..] == *shape));
        let kept = outputs[0].shape();
        assert!(kept.len() == shape.len() && outputs.iter().all(|output| output.shape() == kept));
        assert!(zip(kept, shape).all(|(&kept, &len)| kept == len || recipe.reduces() && kept == 1));

        let written = outputs.iter().map(|output| ((output.start(), output.dtype().size()), output.layout()));
        let operands = written.chain(inputs.iter().map(|input| (input.start_and_size(), input.layout())));
        let axis = |axis: usize| Axis {
            len: shape[axis],
            strides: (operands.clone())
                .map(
                    |((_, size), layout)| {
                        if layout.shape[axis] > 1 { layout.strides[axis] * size as isize } else { 0 }
                    },
                )
                .collect(),
            is_folded: kept[axis] < shape[axis] || recipe.scan_axis() == Some(axis),
        };
        let mut axes = Vec::from_iter((0..shape.len()).rev().filter(|&axis| shape[axis] > 1).map(axis));

        let read = inputs.iter().map(|input| input.array().map_or(0, |array| array.distinct_bytes()));
        let bytes: PerOperand<usize> = outputs.iter().map(ViewMut::bytes).chain(read).collect();
        let mut arrays: PerOperand<usize> = (0..bytes.len()).filter(|&operand| bytes[operand] > 0).collect();
        arrays.sort_by_key(|&operand| Reverse(bytes[operand]));
        sort(&mut axes, &arrays);
        merge(&mut axes);
        if axes.is_empty() || recipe.fold.is_some() && !axes.iter().any(|axis| axis.is_folded) {
            axes.push(Axis {
                len: 1,
                strides: bytes.iter().map(|_| 0).collect(),
                is_folded: recipe.fold.is_some(),
            });
        }
        let crossing = arrays.iter().find_map(|&operand| crossing_axis(&axes, operand));
        Self { starts: operands.map(|((start, _), _)| start).collect(), axes, crossing }
    }

    /// The nest of `axes` that are in order already.
    #[cfg(feature = "cuda")]
    pub fn merged(starts: PerOperand<*mut u8>, mut axes: Vec<Axis>) -> Self {
        merge(&mut axes);
        Self { starts, axes, crossing: None }
    }

    pub fn len(&self) -> usize {
        self.axes.iter().map(|axis| axis.len).product()
    }

    /// Cuts `axis` into strips of `width`. The first nest has the index within a strip in its place, and the strips
    /// as its last axis. Another follows if anything is left over.
    pub fn in_strips(&self, axis: usize, width: usize) -> impl Iterator<Item = Self> {
        let whole = &self.axes[axis];
        let part = |first: usize, width: usize, strips: usize| {
            let mut part = self.clone();
            whole.advance(&mut part.starts, first);
            part.axes[axis].len = width;
            part.axes.push(whole.stepped(strips, width));
            part
        };
        let (strips, rest) = (whole.len / width, whole.len % width);
        [part(0, width, strips), part(strips * width, rest, 1)].into_iter().filter(|part| part.len() > 0)
    }
}

/// Sorts the axes, the fastest first. The faster of two has the shorter stride in the first of the `arrays` that moves
/// along both. That is no total order, which an insertion sort does not need.
fn sort(axes: &mut [Axis], arrays: &[usize]) {
    let is_faster = |a: &Axis, b: &Axis| {
        let strides =
            arrays.iter().map(|&array| (a.strides[array].unsigned_abs(), b.strides[array].unsigned_abs()));
        strides.filter(|&(a, b)| a != 0 && b != 0).map(|(a, b)| a < b).next() == Some(true)
    };
    for next in 1..axes.len() {
        let place = (0..next).find(|&place| is_faster(&axes[next], &axes[place]));
        axes[place.unwrap_or(next)..=next].rotate_right(1);
    }
}

fn merge(axes: &mut Vec<Axis>) {
    axes.dedup_by(|outer, inner| {
        let spans = |(&inner_stride, &outer_stride): (&isize, &isize)| {
            inner_stride.checked_mul(inner.len as isize) == Some(outer_stride)
        };
        let continues = inner.is_folded == outer.is_folded && zip(&inner.strides, &outer.strides).all(spans);
        if continues {
            inner.len *= outer.len;
        }
        continues
    });
}

fn crossing_axis(axes: &[Axis], array: usize) -> Option<usize> {
    let pace = |axis: usize| axes[axis].strides[array].unsigned_abs();
    let fastest = (1..axes.len()).filter(|&axis| pace(axis) != 0).min_by_key(|&axis| pace(axis))?;
    (pace(fastest) < pace(0) && axes[0].len.min(axes[fastest].len) >= LEAST_TILED_SIDE).then_some(fastest)
}
