//! Joins the states of a fold, a block of lanes at a time.

use super::lowering::Source;
use super::machine::{Code, Machine, Registers};
use super::prefetch::Prefetcher;
use crate::backend::fused::Fold;

/// A state for each lane of a block, with a register for each of its values.
pub(super) struct States {
    registers: Registers,
    /// The lanes that hold one.
    len: usize,
}

/// One thread's machines for a fold.
pub(super) struct Reducer<'c> {
    join: Machine<'c>,
    finish: Machine<'c>,
    /// The size in bytes of each value in a state.
    sizes: &'c [usize],
    lanes: usize,
    spares: Vec<Registers>,
}

impl<'c> Reducer<'c> {
    pub fn new([join, finish]: &'c [Code; 2], fold: &Fold, sizes: &'c [usize], lanes: usize) -> Self {
        Self {
            join: Machine::of_fold(join, &fold.join, lanes),
            finish: Machine::of_fold(finish, &fold.finish, lanes),
            sizes,
            lanes,
            spares: Vec::new(),
        }
    }

    pub fn no_states(&mut self) -> States {
        States {
            registers: self.spares.pop().unwrap_or_else(|| Registers::new(self.sizes.len(), 8 * self.lanes)),
            len: 0,
        }
    }

    pub fn recycle(&mut self, states: States) {
        self.spares.push(states.registers);
    }

    /// Joins `len` more states to the `old` ones, lane by lane. A lane that has only one keeps it as it is.
    ///
    /// # Safety
    /// `more` gives the address of `len` lanes of each value, and a block has that many.
    #[inline]
    pub unsafe fn joined(
        &mut self,
        old: &States,
        more: impl Fn(usize) -> *const u8,
        len: usize,
        prefetcher: Option<&mut Prefetcher>,
    ) -> States {
        let (new, shared, values) = (self.no_states().registers, old.len.min(len), self.sizes.len());
        let argument = |source, _| match state_place(source).checked_sub(values) {
            None => old.registers.get(state_place(source)).cast_const(),
            Some(value) => more(value),
        };
        // SAFETY: both sets of states have the shared lanes, and the new registers are apart from them.
        unsafe { self.join.run(shared, argument, |value| Some(new.get(value)), prefetcher) };
        for (value, &size) in self.sizes.iter().enumerate() {
            let (to, joined, done) = (new.get(value), self.join.result(value), shared * size);
            let longer = if old.len > len { old.registers.get(value).cast_const() } else { more(value) };
            // SAFETY: as above, and the longer set has the rest of the lanes.
            unsafe {
                if joined != to {
                    to.copy_from_nonoverlapping(joined, done);
                }
                if old.len != len {
                    to.add(done).copy_from_nonoverlapping(longer.add(done), old.len.abs_diff(len) * size);
                }
            }
        }
        States { registers: new, len: old.len.max(len) }
    }

    pub fn join(&mut self, first: States, second: States) -> States {
        let more = |value| second.registers.get(value).cast_const();
        // SAFETY: those are the registers of states.
        let joined = unsafe { self.joined(&first, more, second.len, None) };
        self.spares.extend([first.registers, second.registers]);
        joined
    }

    /// Joins the rows of a block in pairs, until one of this `width` is left.
    pub fn join_rows(&mut self, mut states: States, width: usize) -> States {
        let sizes = self.sizes;
        while states.len > width {
            let half = (states.len / width).div_ceil(2) * width;
            let rest = std::mem::replace(&mut states.len, half) - half;
            let more = |value| states.registers.get(value).wrapping_add(half * sizes[value]).cast_const();
            // SAFETY: those are the lanes from `half` on, which hold states.
            let joined = unsafe { self.joined(&states, more, rest, None) };
            self.recycle(std::mem::replace(&mut states, joined));
        }
        states
    }

    /// Computes the results for all of `len` states. They last as long as the states, and until the next call.
    pub fn finish(&mut self, states: &States, len: usize) -> &Machine<'c> {
        assert_eq!(states.len, len);
        let argument = |source, _| states.registers.get(state_place(source)).cast_const();
        // SAFETY: this many lanes hold a state, whose types are the ones that `finish` was written for.
        unsafe { self.finish.run(len, argument, |_| None, None) };
        &self.finish
    }
}

pub(super) fn state_place(source: Source) -> usize {
    let Source::State(place) = source else { unreachable!("a fold reads only its states") };
    place
}
