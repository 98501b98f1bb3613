//! Scattering slices by their indices.
//!
//! A task has a strip of the slices' elements and a range of the indices, and goes through the source in order. So no two tasks write
//! the same element, and the result does not depend on the number of threads.

use std::iter::{repeat_n, zip};
use std::ops::Range;

use half::{bf16, f16};

use super::rounding::Float;
use crate::Result;
use crate::backend::cpu::runtime::memory::try_collect;
use crate::backend::cpu::runtime::threads::{for_each_with_affinity, threads};
use crate::backend::cpu::runtime::vectors::vectorized;
use crate::backend::fused::SHRINKAGE;
use crate::backend::sorting::start_of_compact;
use crate::backend::{Axis, Nest, Scatter, View, ViewMut};
use crate::tuning::cpu::{CROSSED_SCATTER_STRIP, LEAST_SHARED_STRIP, SCATTER_STRIP, TASK_BYTES};
use crate::types::element::{Format, HasDType};

/// See [`Sorting::scatter`](crate::backend::Sorting::scatter).
pub(super) fn scatter(dst: ViewMut, indices: View, src: View, how: Scatter) -> Result<()> {
    let count = src.shape()[0];
    assert!(
        dst.dtype() == src.dtype()
            && [dst.backend(), indices.backend(), src.backend()].iter().all(|of| of.is_host_memory())
    );
    // SAFETY: these are that many contiguous indices in host memory, which are borrowed.
    let indices = unsafe {
        std::slice::from_raw_parts(start_of_compact(&indices, usize::DTYPE, &[count]).cast(), count)
    };
    let (dst, src) = if how == Scatter::Add { (dst.into_parts(), src.into_parts()) } else { (dst, src) };
    let (size, len) = (dst.dtype().size(), dst.shape()[0]);
    let nest = Nest::of_pair(&dst.view().indexed(0, 0), &src.view().indexed(0, 0))
        .expect("the slices are not empty");
    let strides = [(len, dst.strides()[0]), (count, src.strides()[0])]
        .map(|(len, stride)| if len > 1 { stride * size as isize } else { 0 });
    let is_crossed = count > 1 && strides[1].unsigned_abs() < nest.axes[0].strides[1].unsigned_abs();
    let width = nest.axes[0].len.min(if is_crossed { CROSSED_SCATTER_STRIP } else { SCATTER_STRIP });
    let job =
        Job { threads: (src.bytes() / TASK_BYTES).clamp(1, threads()), nest, strides, width, len, indices };
    match (how, dst.dtype().format(), size) {
        (Scatter::Add, Some(Format::F16), _) => job.add::<f16>(),
        (Scatter::Add, Some(Format::Bf16), _) => job.add::<bf16>(),
        (Scatter::Add, Some(Format::F32), _) => job.add::<f32>(),
        (Scatter::Add, Some(Format::F64), _) => job.add::<f64>(),
        (Scatter::Add, None, 1) => job.add::<u8>(),
        (Scatter::Add, None, 2) => job.add::<u16>(),
        (Scatter::Add, None, 4) => job.add::<u32>(),
        (Scatter::Add, None, _) => job.add::<u64>(),
        (Scatter::Assign, _, 1) => job.assign::<1>(),
        (Scatter::Assign, _, 2) => job.assign::<2>(),
        (Scatter::Assign, _, 4) => job.assign::<4>(),
        (Scatter::Assign, _, 8) => job.assign::<8>(),
        (Scatter::Assign, ..) => job.assign::<16>(),
    }
}

/// An element that is summed, and the wider state of its sum.
trait Summand: Copy {
    type Sum: Copy + Default + Send;

    fn to_sum(self) -> Self::Sum;

    fn added_to(self, sum: Self::Sum) -> Self::Sum;

    fn of_sum(sum: Self::Sum) -> Self;
}

macro_rules! summands {
    ($($($element:ty),+ => $sum:ty { |$x:ident| $to_sum:expr, |$state:ident| $added:expr, $of_sum:expr })+) => {$($(
        impl Summand for $element {
            type Sum = $sum;

            #[inline(always)]
            fn to_sum(self) -> $sum {
                let $x = self;
                $to_sum
            }

            #[inline(always)]
            fn added_to(self, $state: $sum) -> $sum {
                let $x = self;
                $added
            }

            #[inline(always)]
            fn of_sum($state: $sum) -> Self {
                $of_sum
            }
        }
    )+)+};
}
summands! {
    u8, u16, u32, u64 => Self { |x| x, |sum| sum.wrapping_add(x), sum }
    f16, bf16, f32 => f64 { |x| x.to_single::<f32>().into(), |sum| sum + x.to_sum(), Self::from_single(sum.to_single::<Self>()) }
    // The state is a sum, its error by Knuth's two-sum, and a shrunk sum that cannot overflow. An error of zero would take the sign off −0.
    f64 => [f64; 3] {
        |x| [x, 0.0, x / SHRINKAGE],
        |state| {
            let sum = state[0] + x;
            let second = sum - state[0];
            [sum, state[1] + ((state[0] - (sum - second)) + (x - second)), state[2] + x / SHRINKAGE]
        },
        match if state[1] == 0.0 { state[0] } else { state[0] + state[1] } {
            sum if sum.is_finite() => sum,
            _ => state[2] * SHRINKAGE,
        }
    }
}

struct Job<'a> {
    /// The loops over the first slice of the destination and of the source.
    nest: Nest,
    /// The bytes from one slice of each to the next.
    strides: [isize; 2],
    /// The most elements in a strip, which runs along the nest's first axis.
    width: usize,
    /// The number of slices in the destination.
    len: usize,
    indices: &'a [usize],
    threads: usize,
}

/// The same few elements of every slice.
#[derive(Clone, Copy)]
struct Strip {
    starts: [*mut u8; 2],
    /// The bytes from one slice to the next, and from one element to the next.
    down: [isize; 2],
    along: [isize; 2],
    len: usize,
}

impl Strip {
    const DST: usize = 0;
    const SRC: usize = 1;

    #[inline(always)]
    fn at<T>(self, operand: usize, slice: usize, element: usize) -> *mut T {
        self.starts[operand]
            .wrapping_offset(slice as isize * self.down[operand] + element as isize * self.along[operand])
            .cast()
    }
}

impl Job<'_> {
    fn strip(&self, index: usize) -> Strip {
        let (inner, mut starts) = (&self.nest.axes[0], [self.nest.starts[0], self.nest.starts[1]]);
        let across = inner.len.div_ceil(self.width);
        let first = index % across * self.width;
        inner.advance(&mut starts, first);
        Axis::advance_all(&self.nest.axes[1..], &mut starts, index / across);
        Strip {
            starts,
            down: self.strides,
            along: [inner.strides[0], inner.strides[1]],
            len: self.width.min(inner.len - first),
        }
    }

    /// Each thread's range of the strips and of this many `slots`. Threads that share a strip all read every index, so it must be wide.
    fn tasks(&self, slots: usize) -> Vec<[Range<usize>; 2]> {
        let strips = self.nest.len() / self.nest.axes[0].len * self.nest.axes[0].len.div_ceil(self.width);
        let across = strips.min(self.threads);
        let down = if self.width < LEAST_SHARED_STRIP { 1 } else { (self.threads / across).min(slots) };
        let share = |len: usize, parts: usize, part: usize| len * part / parts..len * (part + 1) / parts;
        (0..across * down)
            .map(|task| [share(strips, across, task / down), share(slots, down, task % down)])
            .collect()
    }

    fn assign<const SIZE: usize>(&self) -> Result<()> {
        for_each_with_affinity(self.tasks(self.len), |[strips, own]| {
            for strip in strips.map(|index| self.strip(index)) {
                for (from, &to) in self.indices.iter().enumerate().filter(|(_, to)| own.contains(to)) {
                    let ends = |element: usize| {
                        (strip.at::<[u8; SIZE]>(Strip::DST, to, element), strip.at(Strip::SRC, from, element))
                    };
                    // SAFETY: both slices exist and have the strip's elements, and no other task writes these.
                    unsafe {
                        match strip.len > 1 && strip.along == [SIZE as isize; 2] {
                            true => ends(0).0.copy_from_nonoverlapping(ends(0).1, strip.len),
                            false => (0..strip.len).map(ends).for_each(|(to, from)| *to = *from),
                        }
                    }
                }
            }
            Ok(())
        })
    }

    fn add<T: Summand>(&self) -> Result<()> {
        // A sum has a slot. Few indices into a long array are renumbered, so that the work does not grow with the array.
        let (mut targets, mut renumbered) = (Vec::new(), Vec::new());
        let is_sparse = self.len / 8 > self.indices.len();
        if is_sparse {
            targets = try_collect(self.indices.iter().copied())?;
            targets.retain(|&index| index < self.len);
            targets.sort_unstable();
            targets.dedup();
            renumbered = try_collect(
                self.indices.iter().map(|index| targets.partition_point(|target| target < index)),
            )?;
        }
        let (slots, count) =
            if is_sparse { (&renumbered[..], targets.len()) } else { (self.indices, self.len) };
        let target = |slot: usize| if is_sparse { targets[slot] } else { slot };

        let with_sums = |task: [Range<usize>; 2]| {
            Ok((try_collect(repeat_n(T::Sum::default(), task[1].len() * self.width))?, task))
        };
        let tasks = self.tasks(count).into_iter().map(with_sums).collect::<Result<Vec<_>>>()?;
        for_each_with_affinity(tasks, |(mut sums, [strips, own])| {
            for strip in strips.map(|index| self.strip(index)) {
                let for_each_sum = |sums: &mut [T::Sum], visit: &dyn Fn(&mut T::Sum, *mut T)| {
                    for (slot, row) in zip(own.clone(), sums.chunks_mut(strip.len)) {
                        row.iter_mut().enumerate().for_each(|(element, sum)| {
                            visit(sum, strip.at(Strip::DST, target(slot), element))
                        });
                    }
                };
                let sums = &mut sums[..own.len() * strip.len];
                // SAFETY: each address is that of an element of the destination that no other task uses, and the source has a slice for each slot.
                unsafe {
                    for_each_sum(sums, &|sum, element| *sum = element.read().to_sum());
                    vectorized(|| accumulate::<T>(sums, own.clone(), slots, strip));
                    for_each_sum(sums, &|sum, element| element.write(T::of_sum(*sum)));
                }
            }
            Ok(())
        })
    }
}

/// Adds each slice of the source whose slot is one of this task's `own` to its row of the `sums`.
///
/// # Safety
/// The source has elements of this type, and a slice for each of the `slots`.
#[inline(always)]
unsafe fn accumulate<T: Summand>(sums: &mut [T::Sum], own: Range<usize>, slots: &[usize], strip: Strip) {
    for (from, &slot) in slots.iter().enumerate().filter(|(_, slot)| own.contains(slot)) {
        let (row, first) =
            (&mut sums[(slot - own.start) * strip.len..][..strip.len], strip.at::<T>(Strip::SRC, from, 0));
        let add = |sum: &mut T::Sum, element: *mut T| {
            // SAFETY: the caller's promise, and the element is within the strip.
            *sum = unsafe { element.read() }.added_to(*sum);
        };
        match row {
            [sum] => add(sum, first),
            _ if strip.along[Strip::SRC] == size_of::<T>() as isize => {
                row.iter_mut().enumerate().for_each(|(element, sum)| add(sum, first.wrapping_add(element)));
            }
            _ => row
                .iter_mut()
                .enumerate()
                .for_each(|(element, sum)| add(sum, strip.at(Strip::SRC, from, element))),
        }
    }
}
