//! One thread's share of a fused pass.

use std::iter::zip;
use std::ops::Range;

use smallvec::SmallVec;

use super::access::Access;
use super::blocks::Block;
use super::lowering::Source;
use super::machine::Machine;
use super::prefetch::Prefetcher;
use super::reducer::{Reducer, States};
use super::{Job, Method, Plan};

/// A block, and its first element in each operand.
pub(super) struct Cursor<'p> {
    plan: &'p Plan,
    starts: &'p [*mut u8],
    pub block: &'p Block,
    pub addresses: SmallVec<[*mut u8; 6]>,
}

impl Cursor<'_> {
    pub fn move_to(&mut self, kept: usize, folded: usize) {
        for (address, (start, &offset)) in zip(&mut self.addresses, zip(self.starts, &self.plan.offsets)) {
            *address = start.wrapping_add(offset);
        }
        self.block = self.plan.blocks.locate(kept, folded, &mut self.addresses);
    }

    /// The contiguous operands of the block that will most likely come next.
    fn streams_ahead(&self) -> impl Iterator<Item = (*const u8, usize)> {
        let moving = self.plan.blocks.next_strides().iter().enumerate().filter(|&(_, &stride)| stride != 0);
        moving.filter(|&(place, _)| matches!(self.block.access(place), Access::Contiguous)).map(
            |(place, &stride)| {
                (self.addresses[place].wrapping_offset(stride).cast_const(), self.plan.operands[place].size)
            },
        )
    }

    /// # Safety
    /// The `source` is one of the body's, and the `register` has space for a block.
    #[inline]
    unsafe fn fetch(&self, source: Source, register: *mut u8) -> *const u8 {
        let Source::Input(input) = source else { unreachable!("a body reads only its inputs") };
        let place = self.plan.outputs + input;
        // SAFETY: a `Pass` may read its inputs at every index of the nest.
        unsafe {
            (self.plan.operands[place].load)(
                register,
                self.addresses[place],
                self.block.access(place),
                self.block.lanes,
            )
        }
    }

    /// The only output itself, if it can stand for a register.
    pub fn destination(&self) -> Option<*mut u8> {
        let is_direct = self.plan.stores_registers && matches!(self.block.access(0), Access::Contiguous);
        is_direct.then_some(self.addresses[0])
    }

    /// # Safety
    /// `values` gives the address of this block's elements of each output, in their register type. No other thread has the block.
    #[inline]
    pub unsafe fn store(&self, values: impl Fn(usize) -> *const u8) {
        for (place, accessor) in self.plan.operands[..self.plan.outputs].iter().enumerate() {
            // SAFETY: the caller's promise, and a `Pass` may write its outputs.
            unsafe {
                (accessor.store)(
                    self.addresses[place],
                    self.block.access(place),
                    values(place),
                    self.block.stored,
                )
            };
        }
    }
}

/// No two workers may be given the same step of the kept loops to store.
pub(super) struct Worker<'p> {
    pub cursor: Cursor<'p>,
    pub body: Machine<'p>,
    prefetcher: Option<Prefetcher>,
    reducer: Option<Reducer<'p>>,
}

impl<'p> Worker<'p> {
    #[inline]
    pub fn new(Job { plan, recipe, nest }: Job<'p>) -> Self {
        let block = plan.blocks.full();
        Self {
            cursor: Cursor {
                plan,
                starts: &nest.starts,
                block,
                addresses: SmallVec::from_slice(&nest.starts),
            },
            // SAFETY: a uniform input has its one element at the start of the nest.
            body: unsafe {
                Machine::new(&plan.body, &recipe.body, block.lanes, &|input, register| {
                    let place = plan.outputs + input;
                    (plan.operands[place].load)(register, nest.starts[place], Access::Repeated, 1)
                })
            },
            prefetcher: plan.prefetched_kernels.map(Prefetcher::new),
            reducer: match (&plan.method, &recipe.fold) {
                (Method::Fold { codes, sizes }, Some(fold)) => {
                    Some(Reducer::new(codes, fold, sizes, block.lanes))
                }
                _ => None,
            },
        }
    }

    pub fn reducer(&mut self) -> &mut Reducer<'p> {
        self.reducer.as_mut().expect("the pass is a fold")
    }

    /// Runs the body for one block.
    pub fn evaluate(&mut self, kept: usize, folded: usize) {
        let Self { cursor, body, prefetcher, .. } = self;
        cursor.move_to(kept, folded);
        if let Some(prefetcher) = prefetcher {
            prefetcher.aim_at(cursor.streams_ahead(), cursor.block.lanes);
        }
        // SAFETY: no block is larger than the full one, and a `Pass` loads each input as its own type. An input that
        // overlaps the destination is the same elements, and the only result is computed last.
        unsafe {
            let fetch = |source, register| cursor.fetch(source, register);
            let destination = |_| cursor.destination().filter(|_| matches!(cursor.plan.method, Method::Map));
            body.run(cursor.block.lanes, fetch, destination, prefetcher.as_mut());
        }
    }

    pub fn map(&mut self, kept: usize) {
        self.evaluate(kept, 0);
        if self.cursor.destination() != Some(self.body.result(0).cast_mut()) {
            // SAFETY: the body is the last program of a pass without a fold.
            unsafe { self.cursor.store(|place| self.body.result(place)) };
        }
    }

    pub fn scan(&mut self, kept: usize, len: usize) {
        let mut states = self.reducer().no_states();
        for folded in 0..len {
            states = self.absorb(states, kept, folded);
            self.store_finished(&states);
        }
        self.reducer().recycle(states);
    }

    /// Joins these blocks one after another, lane by lane.
    pub fn fold_run(&mut self, kept: usize, folded: Range<usize>) -> States {
        folded.fold(self.reducer().no_states(), |states, folded| self.absorb(states, kept, folded))
    }

    pub fn finish_reduction(&mut self, kept: usize, states: States) {
        self.cursor.move_to(kept, 0);
        let width = self.cursor.block.results;
        let states = self.reducer().join_rows(states, width);
        self.store_finished(&states);
        self.reducer().recycle(states);
    }

    fn absorb(&mut self, states: States, kept: usize, folded: usize) -> States {
        self.evaluate(kept, folded);
        let (reducer, lanes) = (self.reducer.as_mut().expect("the pass is a fold"), self.cursor.block.lanes);
        // SAFETY: the body has just given a state for each lane.
        let joined = unsafe {
            reducer.joined(&states, |value| self.body.result(value), lanes, self.prefetcher.as_mut())
        };
        reducer.recycle(states);
        joined
    }

    fn store_finished(&mut self, states: &States) {
        let reducer = self.reducer.as_mut().expect("the pass is a fold");
        let finish = reducer.finish(states, self.cursor.block.results);
        // SAFETY: `finish` is the last program of a fold.
        unsafe { self.cursor.store(|place| finish.result(place)) };
    }
}
