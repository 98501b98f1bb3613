//! Shares a loop nest among threads, each of which walks along one axis. walk.cuh follows the plan.

use crate::backend::cuda::jit::launch::{THREADS, WARP};
use crate::backend::{Axis, Nest};
use crate::tuning::gpu as tuning;

/// One digit of a thread's mixed-radix index.
pub(super) struct Digit {
    pub axis: Axis,
    /// How far one unit of it moves the start of the walk.
    pub position: usize,
}

/// How threads cover a nest. The walked axis is cut into chunks, in each of which `pace` threads take interleaved elements.
pub(super) struct Walk {
    /// The digits of a thread's index, the fastest-varying first.
    pub digits: Vec<Digit>,
    pub axis: Axis,
    pub pace: usize,
    /// The elements per thread in every chunk but the last. The last is long enough for each thread to have at least one.
    pub steps: usize,
    pub last_start: usize,
    /// The number of lanes of a warp that join their states. They are the first digit.
    pub group: usize,
}

/// The properties of the card and the formula that decide a walk.
#[derive(Clone, Copy)]
pub(super) struct Workload {
    /// The threads that the card runs at once.
    pub threads: usize,
    /// The elements that a thread loads at once.
    pub items: usize,
    /// The cost of the formula for one element.
    pub cost: usize,
}

impl Walk {
    fn new(nest: &Nest, along: usize, pace: usize, steps: usize, group: usize) -> Self {
        let axis = nest.axes[along].clone();
        let pace = pace.clamp(1, axis.len);
        let span = pace * steps;
        let chunks = (axis.len - pace) / span + 1;

        let whole = |axis: &Axis| Digit { axis: axis.clone(), position: 0 };
        let mut digits = Vec::from_iter(nest.axes.iter().map(whole));
        digits[along] = Digit { axis: axis.stepped(pace, 1), position: 1 };
        // A block of threads covers one chunk of several lines, rather than several chunks of one.
        let mut threads = 1;
        let in_block = digits.iter().take_while(|digit| {
            let fits = threads < THREADS;
            threads *= digit.axis.len;
            fits
        });
        let place = in_block.count().max(along + 1);
        digits.insert(place, Digit { axis: axis.stepped(chunks, span), position: span });
        digits.retain(|digit| digit.axis.len > 1);
        Self { digits, axis, pace, steps, last_start: (chunks - 1) * span, group }
    }

    /// The walk of a map. A transposing pass must already be cut into strips along its second axis, each one thread block tall.
    pub fn map(nest: &Nest, workload: Workload) -> Self {
        if nest.crossing.is_some() {
            return Self::new(nest, 0, tuning::FUSED_TILE_PACE, tuning::FUSED_TILE_STEPS, 1);
        }
        // A short pass is bound by latency, and is fastest with a thread for each element.
        let steps = (nest.len() / workload.threads).clamp(1, tuning::fused_map_steps(workload.cost));
        let steps = 1 << steps.ilog2();
        let fills_block = |along: &usize| lines_before(nest, along + 1) >= THREADS * steps;
        let along = (0..nest.axes.len()).find(fills_block).unwrap_or(nest.axes.len() - 1);
        Self::new(nest, along, THREADS.div_ceil(lines_before(nest, along)), steps, 1)
    }

    pub fn reduction(nest: &Nest, workload: Workload) -> Self {
        let (least, most) =
            (tuning::FUSED_LEAST_REDUCTION_STEPS, tuning::FUSED_MOST_REDUCTION_ROUNDS * workload.items);
        let steps = 1 << (nest.len() / (tuning::FUSED_WAVES * workload.threads)).clamp(least, most).ilog2();
        let folded = nest.axes.iter().enumerate().filter(|(_, axis)| axis.is_folded);
        let (along, axis) =
            folded.rev().max_by_key(|(_, axis)| axis.len.min(least)).expect("a fold has an axis");
        if along > 0 {
            let pace = THREADS.div_ceil(lines_before(nest, along)).min(axis.len.div_ceil(steps));
            return Self::new(nest, along, pace, steps, 1);
        }
        let widest = if nest.crossing.is_some() { tuning::FUSED_TILE_PACE } else { WARP };
        // Where the lines fill the card anyway, fewer lanes share each, so that a thread has more work than its start and its joins.
        let is_full = nest.len() / axis.len * tuning::FUSED_TILE_PACE >= workload.threads;
        let for_many = (axis.len / tuning::FUSED_LINE_STEPS).max(tuning::FUSED_TILE_PACE);
        let widest = if is_full { widest.min(for_many) } else { widest };
        let group = 1 << (axis.len / workload.items).clamp(1, widest).ilog2();
        let steps =
            if is_full && axis.len / group < most { steps.max(axis.len.div_ceil(group)) } else { steps };
        Self::new(nest, 0, group, steps, group)
    }

    pub fn scan(nest: &Nest) -> Self {
        let along = nest.axes.iter().position(|axis| axis.is_folded).expect("a fold has an axis");
        // If the scanned axis is the fastest in memory, enough lanes share a line to read whole sectors.
        let len = nest.axes[along].len;
        let group = if along == 0 { 1 << len.min(tuning::FUSED_SCAN_GROUP).ilog2() } else { 1 };
        Self::new(nest, along, group, len, group)
    }

    pub fn threads(&self) -> usize {
        self.digits.iter().map(|digit| digit.axis.len).product()
    }

    /// The digits that tell one stored result from another.
    pub fn result_digits(&mut self) -> &mut [Digit] {
        &mut self.digits[usize::from(self.group > 1)..]
    }
}

fn lines_before(nest: &Nest, axis: usize) -> usize {
    nest.axes[..axis].iter().map(|axis| axis.len).product()
}
