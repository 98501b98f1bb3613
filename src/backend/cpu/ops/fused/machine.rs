//! Interprets a program a block of elements at a time, so that choosing each operation costs little.

use std::cell::UnsafeCell;
use std::mem::MaybeUninit;

use smallvec::SmallVec;

use super::access::{spread, write_constant};
use super::lowering::{Action, Instruction, Parts, Source, lower};
use super::prefetch::Prefetcher;
use crate::backend::cpu::runtime::memory::CACHE_LINE;
use crate::backend::fused::{Id, Op, Program};
use crate::types::element::DType;

/// The element type of each input, and whether it is the same throughout the pass.
pub(super) type Inputs<'a> = (&'a [Option<DType>], &'a [bool]);
pub(super) const NO_INPUTS: Inputs = (&[], &[]);

/// Blocks of values, each aligned to a cache line.
pub(super) struct Registers {
    /// The storage, with a spare cache line to align it by hand. An aligned allocation is several times slower.
    memory: Box<[UnsafeCell<MaybeUninit<u64>>]>,
    skipped: usize,
    words_each: usize,
}

const LINE_WORDS: usize = CACHE_LINE / size_of::<u64>();

impl Registers {
    /// Each has space for this many `bytes`.
    pub fn new(count: usize, bytes: usize) -> Self {
        // An odd number of lines keeps the registers from meeting in the same sets of the cache.
        let words_each = (bytes.div_ceil(CACHE_LINE) | 1) * LINE_WORDS;
        // SAFETY: the elements may be uninitialized.
        let memory = unsafe {
            Box::<[UnsafeCell<MaybeUninit<u64>>]>::new_uninit_slice(count * words_each + LINE_WORDS)
                .assume_init()
        };
        Self {
            skipped: memory.as_ptr().addr().wrapping_neg() % CACHE_LINE / size_of::<u64>(),
            memory,
            words_each,
        }
    }

    #[inline]
    pub fn get(&self, register: usize) -> *mut u8 {
        let words = &self.memory[self.skipped + register * self.words_each..][..self.words_each];
        UnsafeCell::raw_get(words.as_ptr()).cast()
    }
}

/// An [`Instruction`] that has been given a register.
struct Step {
    action: Action,
    register: usize,
    /// The place of this value among the program's results, if it is one.
    result: Option<usize>,
    /// Whether a value that is computed once is wanted in every lane.
    spreads: bool,
    size: usize,
    /// The step and the size of each. A missing one is the spare value after the last step's, of size zero.
    operands: [(usize, usize); 3],
}

/// The instructions of a program, in as few registers as can hold them. Those whose value is the same for all elements come
/// first, and are run once, for one lane.
#[derive(Default)]
pub(super) struct Code {
    steps: Vec<Step>,
    uniform_steps: usize,
    /// The step of each result.
    results: SmallVec<[usize; 4]>,
    registers: usize,
    /// The bytes of the widest value.
    widest: usize,
    /// The bytes that one lane takes in the registers, apart from what is fetched.
    pub lane_bytes: usize,
    /// Roughly the instructions that one element takes.
    pub cost: usize,
}

impl Code {
    /// The code for the results of a `program`, each by itself.
    pub fn of_state(program: &Program, inputs: Inputs) -> Self {
        Self::new(
            program,
            inputs,
            &SmallVec::<[_; 8]>::from_iter(program.results().iter().map(|&id| (id, None))),
        )
    }

    /// The code for a `program` whose results are the parts of an element of each of the `outputs`.
    pub fn of_elements(program: &Program, inputs: Inputs, outputs: &[DType]) -> Self {
        let mut rest = program.results();
        let parts =
            outputs.iter().map(|dtype| rest.split_off(..dtype.parts()).expect("each part has a result"));
        Self::new(
            program,
            inputs,
            &SmallVec::<[_; 4]>::from_iter(parts.map(|ids| (ids[0], ids.get(1).copied()))),
        )
    }

    /// The code that computes these `results` of the `program`, in place of its own.
    pub fn new(program: &Program, (dtypes, uniform_inputs): Inputs, results: &[Parts]) -> Self {
        let (mut instructions, slots) = lower(program, dtypes, results);
        let (count, slot_count) = (instructions.len(), 2 * program.nodes().len() + results.len());
        let mut is_uniform = vec![false; slot_count];
        for Instruction { slot, action, operands, .. } in &instructions {
            is_uniform[*slot] = match *action {
                Action::Fetch(Source::Input(input)) => uniform_inputs[input],
                Action::Fetch(Source::State(_)) => false,
                _ => operands.iter().all(|&operand| is_uniform[operand]),
            };
        }
        instructions.sort_by_key(|instruction| !is_uniform[instruction.slot]);
        let uniform_steps = instructions.partition_point(|instruction| is_uniform[instruction.slot]);
        let (mut step_of, mut last_use) = (vec![0; slot_count], vec![0; slot_count]);
        for (place, Instruction { slot, operands, .. }) in instructions.iter().enumerate() {
            step_of[*slot] = place;
            operands.iter().for_each(|&operand| last_use[operand] = place);
        }
        slots.iter().for_each(|&slot| last_use[slot] = count);

        // For each register, the last step that reads what it holds, and the widest value that is computed into it.
        let (mut registers, mut code) = (SmallVec::<[(usize, usize); 16]>::new(), Self::default());
        for (place, &Instruction { slot, action, ref operands, size, cost }) in
            instructions.iter().enumerate()
        {
            let register = registers.iter().position(|&(last, _)| last < place).unwrap_or(registers.len());
            registers.extend((register == registers.len()).then_some((0, 0)));
            let (busy_until, bytes) = &mut registers[register];
            let spreads = is_uniform[slot] && last_use[slot] >= uniform_steps;
            *busy_until = if spreads { count } else { last_use[slot] };
            if spreads || !is_uniform[slot] && matches!(action, Action::Run(..)) {
                *bytes = size.max(*bytes);
            }
            let operand = |&slot: &usize| (step_of[slot], instructions[step_of[slot]].size);
            code.steps.push(Step {
                action,
                register,
                result: slots.iter().position(|&result| result == slot),
                spreads,
                size,
                operands: std::array::from_fn(|k| operands.get(k).map_or((count, 0), operand)),
            });
            code.cost += if is_uniform[slot] { 0 } else { cost };
            code.widest = code.widest.max(size);
        }
        Self {
            results: slots.iter().map(|&slot| step_of[slot]).collect(),
            uniform_steps,
            registers: registers.len(),
            lane_bytes: registers.iter().map(|(_, bytes)| bytes).sum(),
            ..code
        }
    }

    pub fn kernels(&self) -> usize {
        self.steps[self.uniform_steps..].iter().filter(|step| matches!(step.action, Action::Run(..))).count()
    }

    /// The input that a result is, if it is no more than that.
    pub fn input_of(&self, result: usize) -> Option<usize> {
        let Action::Fetch(Source::Input(input)) = self.steps[self.results[result]].action else {
            return None;
        };
        Some(input)
    }
}

/// One thread's registers for a [`Code`].
pub(super) struct Machine<'c> {
    code: &'c Code,
    registers: Registers,
    /// Where each step's block lies.
    values: Vec<*const u8>,
}

impl<'c> Machine<'c> {
    /// A machine for blocks of up to `lanes` elements. The `code` is that of the `program`, which has its scalars.
    ///
    /// # Safety
    /// `fetch` is as for [`run`](Self::run), but for one lane of a uniform input.
    #[inline]
    pub unsafe fn new(
        code: &'c Code,
        program: &Program,
        lanes: usize,
        fetch: &dyn Fn(usize, *mut u8) -> *const u8,
    ) -> Self {
        let registers = Registers::new(code.registers, lanes * code.widest);
        let mut values = vec![std::ptr::dangling::<u64>().cast(); code.steps.len() + 1];
        let word = |id: Id| match program.nodes()[usize::from(id)].op {
            Op::Constant(word) => word,
            Op::Scalar(slot) => program.scalars()[usize::from(slot)].word,
            op => unreachable!("{op:?} is no constant"),
        };
        for (place, step) in code.steps[..code.uniform_steps].iter().enumerate() {
            let (register, [a, b, c]) = (registers.get(step.register), step.operands);
            values[place] = register;
            // SAFETY: the register has this many lanes of any step's size, and is apart from the step's operands.
            unsafe {
                match step.action {
                    Action::Fill((re, im)) => write_constant(register, step.size, (word(re), im.map(word))),
                    Action::Run(kernel, parts) => {
                        kernel(register, [values[a.0], values[b.0], values[c.0]], parts)
                    }
                    Action::Fetch(Source::Input(input)) => values[place] = fetch(input, register),
                    Action::Fetch(Source::State(_)) => unreachable!("no state is uniform"),
                }
                if step.spreads && lanes > 1 {
                    spread(register, values[place], step.size, lanes);
                    values[place] = register;
                }
            }
        }
        Self { code, registers, values }
    }

    /// A machine for the `join` or `finish` of a fold, which has no inputs.
    pub fn of_fold(code: &'c Code, program: &Program, lanes: usize) -> Self {
        // SAFETY: nothing is fetched.
        unsafe { Self::new(code, program, lanes, &|_, _| unreachable!("a fold reads only its states")) }
    }

    /// Computes a block.
    ///
    /// `fetch` is given a source outside the program, and a register that it may fill. A
    /// result is computed into its `destination`, if it has one that is none of its operands.
    ///
    /// # Safety
    /// There are `len` lanes or more, and `fetch` returns the address of `len` values of the source's type. A
    /// destination has space for as many. It overlaps no value that is read later, and an operand only by being it.
    #[inline]
    pub unsafe fn run(
        &mut self,
        len: usize,
        fetch: impl Fn(Source, *mut u8) -> *const u8,
        destination: impl Fn(usize) -> Option<*mut u8>,
        mut prefetcher: Option<&mut Prefetcher>,
    ) {
        for (place, step) in self.code.steps.iter().enumerate().skip(self.code.uniform_steps) {
            let register = self.registers.get(step.register);
            let (kernel, parts) = match step.action {
                Action::Run(kernel, parts) => (kernel, parts),
                Action::Fetch(source) => {
                    self.values[place] = fetch(source, register);
                    continue;
                }
                Action::Fill(_) => unreachable!("a constant is uniform"),
            };
            let [(a, a_size), (b, b_size), (c, c_size)] = step.operands;
            let [a, b, c] = [self.values[a], self.values[b], self.values[c]];
            let is_apart = |&target: &*mut u8| ![a, b, c].contains(&target.cast_const());
            let (target, mut done) =
                (step.result.and_then(&destination).filter(is_apart).unwrap_or(register), 0);
            while done < len {
                let slice = prefetcher.as_mut().map_or(len, |prefetcher| prefetcher.next_slice(len - done));
                let rest = [
                    a.wrapping_add(done * a_size),
                    b.wrapping_add(done * b_size),
                    c.wrapping_add(done * c_size),
                ];
                // SAFETY: the kernel is the step's, its operands have been computed, and a register is given out
                // again only after the last step that reads it.
                unsafe { kernel(target.add(done * step.size), rest, slice * parts) };
                done += slice;
            }
            self.values[place] = target;
        }
    }

    /// The address of a result of the last run.
    #[inline]
    pub fn result(&self, place: usize) -> *const u8 {
        self.values[self.code.results[place]]
    }
}
