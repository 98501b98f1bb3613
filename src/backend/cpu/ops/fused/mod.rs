//! Fused passes: the program is interpreted over blocks that stay in the cache, and threads share the blocks.

mod access;
mod blocks;
mod compiled;
mod elementary;
mod functions;
mod gather;
mod grid;
mod kernels;
mod lines;
mod lowering;
mod machine;
mod philox;
mod prefetch;
mod reducer;
mod rounds;
mod running_sums;
mod worker;

use std::iter::zip;
use std::ops::Range;

use access::{Load, Store, accessors};
use blocks::{Blocks, Use};
use compiled::Compiled;
use machine::{Code, NO_INPUTS};
use reducer::States;
use smallvec::SmallVec;
use worker::Worker;

use crate::backend::Nest;
use crate::backend::cpu::runtime::threads::{join, map_reduce, threads};
use crate::backend::fused::{Pass, Recipe, Type};
use crate::backend::view::nest::PerOperand;
use crate::tuning::cpu::{
    FUSED_BLOCK, FUSED_TASK_COST, FUSED_TILE_WIDTH, LEAST_PREFETCHED, PIECES_PER_THREAD, fused_block,
};
use crate::types::element::{DType, HasDType};

/// The most blocks that are joined one after another. Longer sums are cut in halves, so their error grows only
/// with the logarithm of their length.
const RUN: usize = 8;

/// How one operand's elements reach the registers.
#[derive(Clone, Copy)]
struct Accessor {
    load: Load,
    store: Store,
    size: usize,
}

impl Accessor {
    fn new(dtype: Option<DType>) -> Self {
        let (load, store) = accessors(dtype.unwrap_or(u64::DTYPE));
        dtype.map_or(Self { load: access::count, store, size: 1 }, |dtype| Self {
            load,
            store,
            size: dtype.size(),
        })
    }
}

/// For each input, whether it is one element throughout the pass.
fn uniform_inputs(Pass { nest, outputs, .. }: &Pass) -> PerOperand<bool> {
    let is_uniform =
        |operand: usize| nest.len() > 1 && nest.axes.iter().all(|axis| axis.strides[operand] == 0);
    (outputs.len()..nest.starts.len()).map(is_uniform).collect()
}

/// How a pass, or a part of its nest, is run. It holds no address and no scalar.
pub(in crate::backend) struct Plan {
    /// The distance from the start of the pass to the start of this part, in each operand.
    offsets: PerOperand<usize>,
    blocks: Blocks,
    /// The outputs, and then the inputs.
    operands: SmallVec<[Accessor; 8]>,
    outputs: usize,
    /// Whether there is one output, of a register's type.
    stores_registers: bool,
    body: Code,
    method: Method,
    /// The number of kernels that a block goes through, if the next block is prefetched meanwhile.
    prefetched_kernels: Option<usize>,
    /// The fewest blocks that are worth another thread.
    task_blocks: usize,
}

enum Method {
    Map,
    /// An interpreted fold: the code of its `join` and `finish`, and the bytes of each value of a state.
    Fold {
        codes: Box<[Code; 2]>,
        sizes: SmallVec<[usize; 4]>,
    },
    Compiled(Box<Compiled>),
}

/// What the threads of a pass share.
#[derive(Clone, Copy)]
struct Job<'p> {
    plan: &'p Plan,
    recipe: &'p Recipe,
    nest: &'p Nest,
}

pub(crate) fn evaluate(pass: &Pass) {
    let Pass { recipe, nest, .. } = pass;
    if let Some(slices) = recipe.gathered {
        return gather::run(nest, pass.outputs[0].size(), slices);
    }
    for plan in pass.cpu_plans.get_or_init(|| plans(pass)) {
        let job = Job { plan, recipe, nest };
        match &plan.method {
            Method::Compiled(compiled) => compiled.run(job),
            _ => job.interpret(),
        }
    }
}

fn plans(pass: &Pass) -> Vec<Plan> {
    match (pass.nest.crossing, &pass.recipe.fold) {
        (Some(crossing), None) => {
            Vec::from_iter(pass.nest.in_strips(0, FUSED_TILE_WIDTH).map(|mut strips| {
                strips.axes[1..=crossing].rotate_right(1);
                Plan::interpreted(pass, &strips)
            }))
        }
        _ => vec![compiled::plan(pass).unwrap_or_else(|| Plan::interpreted(pass, &pass.nest))],
    }
}

impl Plan {
    fn interpreted(pass: &Pass, nest: &Nest) -> Self {
        let Pass { recipe, outputs, .. } = pass;
        let inputs = (&pass.inputs[..], &uniform_inputs(pass)[..]);
        let Some(fold) = &recipe.fold else {
            let body = Code::of_elements(&recipe.body, inputs, outputs);
            let lanes = fused_block(body.lane_bytes);
            return Self::new(pass, nest, body, (Use::Interpreted, lanes), |_| Method::Map);
        };
        let codes = Box::new([
            Code::of_state(&fold.join, NO_INPUTS),
            Code::of_elements(&fold.finish, NO_INPUTS, outputs),
        ]);
        let method = Method::Fold { codes, sizes: recipe.state_dtypes().map(DType::size).collect() };
        let used = if recipe.reduces() { Use::Interpreted } else { Use::Scanned };
        Self::new(pass, nest, Code::of_state(&recipe.body, inputs), (used, FUSED_BLOCK), |_| method)
    }

    /// The plan that runs the `body` over a `nest`, in blocks of up to this many `lanes`.
    fn new(
        pass: &Pass,
        nest: &Nest,
        body: Code,
        (used, lanes): (Use, usize),
        method: impl FnOnce(&Blocks) -> Method,
    ) -> Self {
        let dtypes = pass.outputs.iter().copied().map(Some).chain(pass.inputs.iter().copied());
        let operands: SmallVec<_> = dtypes.map(Accessor::new).collect();
        let sizes = PerOperand::from_iter(operands.iter().map(|accessor: &Accessor| accessor.size));
        let blocks = Blocks::new(nest, &sizes, pass.outputs.len(), used, lanes);
        let method = method(&blocks);
        let (cost, kernels) = match &method {
            Method::Map => (body.cost, body.kernels()),
            Method::Fold { codes, .. } => (body.cost + codes[0].cost, body.kernels() + codes[0].kernels()),
            Method::Compiled(compiled) => (body.cost + compiled.cost(), body.kernels()),
        };
        Self {
            offsets: zip(&nest.starts, &pass.nest.starts)
                .map(|(own, all)| own.addr().wrapping_sub(all.addr()))
                .collect(),
            task_blocks: FUSED_TASK_COST.div_ceil((1 + cost) * blocks.full().lanes),
            // A single loop reads memory steadily, and the processor prefetches for it.
            prefetched_kernels: (kernels > 1 && nest.len() >= LEAST_PREFETCHED).then_some(kernels),
            stores_registers: matches!(pass.outputs[..], [dtype] if Type::needs_no_widening(dtype)),
            outputs: pass.outputs.len(),
            blocks,
            operands,
            body,
            method,
        }
    }

    /// Shares the steps of the kept loops among threads. Where those are too few to go round, threads share each reduction too:
    /// `work` is told how many tasks one may have.
    fn share(&self, work: impl Fn(Range<usize>, usize) + Sync) {
        let Self { blocks: Blocks { kept, folded, .. }, task_blocks, .. } = *self;
        if kept * folded < 2 * task_blocks || threads() == 1 {
            return work(0..kept, 1);
        }
        let tasks_each = (PIECES_PER_THREAD * threads() / kept).min(folded / task_blocks);
        map_reduce(0..kept, task_blocks.div_ceil(folded), |steps| work(steps, tasks_each), |(), ()| ());
    }
}

impl Job<'_> {
    fn interpret(self) {
        let folded = self.plan.blocks.folded;
        self.plan.share(|steps, tasks_each| {
            let mut worker = Worker::new(self);
            steps.for_each(|kept| match self.plan.method {
                Method::Map => worker.map(kept),
                _ if self.recipe.reduces() => {
                    let states = self.reduce(&mut worker, kept, 0..folded, tasks_each);
                    worker.finish_reduction(kept, states);
                }
                _ => worker.scan(kept, folded),
            });
        });
    }

    /// The order of the joins does not depend on the number of `tasks`.
    fn reduce(self, worker: &mut Worker, kept: usize, folded: Range<usize>, tasks: usize) -> States {
        if folded.len() <= RUN {
            return worker.fold_run(kept, folded);
        }
        let middle = folded.start + (folded.len() / 2).next_multiple_of(RUN);
        let half = |worker: &mut Worker, folded| self.reduce(worker, kept, folded, tasks / 2);
        let (first, second) = match tasks > 1 {
            true => join(
                || half(worker, folded.start..middle),
                || half(&mut Worker::new(self), middle..folded.end),
            ),
            false => (half(worker, folded.start..middle), half(worker, middle..folded.end)),
        };
        worker.reducer().join(first, second)
    }
}
