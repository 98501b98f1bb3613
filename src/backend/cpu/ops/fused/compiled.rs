//! The common reductions, as compiled loops with their totals in registers.
//!
//! The interpreter computes only the elements, in memory order, and the last step from a state to a result. Elements that are
//! just those of an array are read in place. A state's sums at other scales are needed only near the ends of the range, so they
//! are computed only for a block of results that gets there.

use std::iter::zip;
use std::ops::Range;
use std::slice::from_raw_parts_mut;

use super::blocks::{Blocks, Use};
use super::functions::Real;
use super::grid::{Grid, Terms};
use super::lowering::Parts;
use super::machine::{Code, Machine, NO_INPUTS, Registers};
use super::reducer::state_place;
use super::rounds::{self, Round, Totals};
use super::running_sums::RunningSums;
use super::worker::Worker;
use super::{Job, Method, Plan, RUN, uniform_inputs};
use crate::backend::cpu::runtime::threads::join;
use crate::backend::fused::{Binary, Id, LEAST_SAFE_SQUARES, Op, Pass, Shortcut, Type};
use crate::tuning::cpu::{IN_PLACE_BLOCK, LEAST_COMPILED_BLOCK, MOST_BLOCK_RESULTS, fused_block};

/// The centres of a round that has none.
static ZEROS: [f64; 2 * MOST_BLOCK_RESULTS] = [0.0; _];

pub(super) struct Compiled {
    shortcut: Shortcut,
    finish: Code,
    /// The type of the terms, and their number of parts.
    ty: Type,
    parts: usize,
    /// Whether each term is given as two factors.
    is_product: bool,
    /// The operands in which the terms are read in place, if the body does not compute them.
    operands: Option<[usize; 2]>,
    /// The grid of each kind of block.
    grids: Vec<Grid>,
    /// The number of terms of a result.
    count: f64,
    /// The most blocks that are joined serially. More are joined pairwise.
    run: usize,
}

/// The plan for a pass that has a [`Shortcut`], unless its blocks would be too small.
pub(super) fn plan(pass: &Pass) -> Option<Plan> {
    let Pass { recipe, nest, inputs, outputs, .. } = pass;
    let (program, fold) = (&recipe.body, recipe.fold.as_ref()?);
    let &(shortcut, ref elements) = fold.shortcut.as_ref()?;
    let is_scan = !recipe.reduces();
    if is_scan != matches!(shortcut, Shortcut::CompensatedSums) {
        return None;
    }
    let op = |id: Id| program.nodes()[usize::from(id)].op;
    let single = |id: Id| {
        if let Op::Convert(x) = op(id) { (program.type_of(x) == Type::F32).then_some(x) } else { None }
    };
    // The loops take the last product of a dot product, and widen an f32, by themselves.
    let (factors, is_product): ([Parts; 2], bool) = match (shortcut, &elements[..], op(elements[0])) {
        (Shortcut::Sums { .. }, [_], Op::Binary(Binary::Mul, x, y)) => ([(x, None), (y, None)], true),
        (Shortcut::Sums { .. } | Shortcut::Squares { .. } | Shortcut::Extreme { .. }, ids, _)
            if ids.iter().all(|&id| single(id).is_some()) =>
        {
            ([(single(ids[0])?, ids.get(1).copied().and_then(single)); 2], false)
        }
        (_, ids, _) => ([(ids[0], ids.get(1).copied()); 2], false),
    };
    let (body, ty, parts) = (
        Code::new(program, (inputs, &uniform_inputs(pass)), &factors),
        program.type_of(factors[0].0),
        elements.len(),
    );
    let size = parts * ty.dtype().size();
    // The operand that holds a factor as it is, with its stride along a line.
    let operand_of = |factor: usize| {
        let input =
            body.input_of(factor).filter(|&input| inputs[input].is_some_and(Type::needs_no_widening))?;
        Some((outputs.len() + input, nest.axes[0].strides[outputs.len() + input]))
    };
    // Short lines of one sum are read faster as one, which they are in a register.
    let is_broken = nest.axes[0].len < LEAST_COMPILED_BLOCK
        && nest.axes.iter().take(2).filter(|axis| axis.is_folded).count() == 2;
    let may_stay = !(is_broken || is_scan || matches!(shortcut, Shortcut::Exponentials));
    let (step, may_be_weight) = (size as isize, is_product && !nest.axes[0].is_folded);
    let operands = match operand_of(0).zip(operand_of(1)).filter(|_| may_stay) {
        Some(((x, own), (y, other))) if own == step && (other == step || other == 0 && may_be_weight) => {
            Some([x, y])
        }
        Some(((x, 0), (y, other))) if other == step && may_be_weight => Some([y, x]),
        _ => None,
    };
    let (lanes, body) = match operands {
        // A block that holds a new extreme is read again, so it should be a small part of the whole.
        Some(_)
            if matches!(shortcut, Shortcut::Extreme { with_place: true, .. })
                && nest.axes.iter().all(|axis| axis.is_folded) =>
        {
            ((nest.len() / 16).clamp(IN_PLACE_BLOCK / 8, IN_PLACE_BLOCK), Code::default())
        }
        Some(_) => (IN_PLACE_BLOCK, Code::default()),
        None => (fused_block(body.lane_bytes + size), body),
    };
    let method = |blocks: &Blocks| {
        Method::Compiled(Box::new(Compiled {
            shortcut,
            finish: Code::of_elements(&fold.finish, NO_INPUTS, outputs),
            ty,
            parts,
            is_product,
            operands,
            grids: blocks.kinds.iter().map(|block| Grid::new(block, operands, size, parts)).collect(),
            count: nest.axes.iter().filter(|axis| axis.is_folded).map(|axis| axis.len as f64).product(),
            run: match shortcut {
                Shortcut::Extreme { .. } => 2 * RUN,
                _ => (RUN * blocks.full().results).div_ceil(blocks.full().lanes),
            },
        }))
    };
    let plan =
        Plan::new(pass, nest, body, (Use::Compiled { in_place: operands.is_some(), is_scan }, lanes), method);
    (plan.blocks.full().lanes >= LEAST_COMPILED_BLOCK.min(nest.len())).then_some(plan)
}

impl Compiled {
    /// Roughly the instructions that a term takes, beyond those of a plain sum.
    pub fn cost(&self) -> usize {
        match self.shortcut {
            Shortcut::Exponentials | Shortcut::CompensatedSums => 12 * self.parts,
            _ => self.parts - 1,
        }
    }

    pub fn run(&self, job: Job) {
        job.plan.share(|steps, tasks| {
            let mut worker = Worker::new(job);
            match (self.shortcut, self.ty) {
                (Shortcut::CompensatedSums, Type::F32) => self.scan::<f32>(job, &mut worker, steps),
                (Shortcut::CompensatedSums, _) => self.scan::<f64>(job, &mut worker, steps),
                _ => self.reduce(job, &mut worker, steps, tasks),
            }
        });
    }

    /// The terms of the block at these steps of the kept and the folded loops. They last until the worker is used again.
    ///
    /// # Safety
    /// `T` is the type of the terms.
    unsafe fn terms<T>(&self, worker: &mut Worker, kept: usize, folded: usize) -> Terms<'_, T> {
        worker.evaluate(kept, folded);
        let firsts = match self.operands {
            Some(operands) => operands.map(|operand| worker.cursor.addresses[operand].cast_const()),
            None => [0, 1].map(|factor| worker.body.result(factor)),
        };
        // SAFETY: the grid was made for this kind of block, in those operands or else in the body's results.
        unsafe { Terms::new(&self.grids[worker.cursor.block.kind], firsts) }
    }

    fn scan<T: Real>(&self, job: Job, worker: &mut Worker, steps: Range<usize>) {
        let blocks = &job.plan.blocks;
        let spare = Registers::new(1, blocks.full().lanes * self.parts * size_of::<T>());
        assert_eq!(self.ty.dtype().size(), size_of::<T>());
        for kept in steps {
            let mut sums = RunningSums::new(blocks.full().results * self.parts);
            for folded in 0..blocks.folded {
                // SAFETY: the terms and the output have parts of type `T`. The output is a new array, in which this step of the
                // kept loops is this thread's alone, and the spare register has space for any block.
                unsafe {
                    let terms = self.terms::<T>(worker, kept, folded);
                    let (direct, len) = (worker.cursor.destination(), worker.cursor.block.lanes * self.parts);
                    sums.extend(from_raw_parts_mut(direct.unwrap_or(spare.get(0)).cast(), len), terms);
                    if direct.is_none() {
                        worker.cursor.store(|_| spare.get(0));
                    }
                }
            }
        }
    }

    fn reduce(&self, job: Job, worker: &mut Worker, steps: Range<usize>, tasks: usize) {
        let (blocks, program) = (&job.plan.blocks, &job.recipe.body);
        let mut finish = Machine::of_fold(&self.finish, job.recipe.last_program(), blocks.full().results);
        for kept in steps {
            worker.cursor.move_to(kept, 0);
            let results = worker.cursor.block.results;
            let width = results * self.parts;
            let mut total =
                |round: Round| self.total(job, worker, round, (kept, width), 0..blocks.folded, tasks);
            let state = self.state(self.shortcut, width, &mut total);
            let fetch = |source, register: *mut u8| {
                let place = state_place(source);
                let row = state.get(place * results..(place + 1) * results).unwrap_or(&ZEROS[..results]);
                let values = row.iter().copied().enumerate();
                // SAFETY: the register has a lane for each result.
                unsafe {
                    match program.type_of(program.results()[place]) {
                        Type::F64 => return row.as_ptr().cast(),
                        Type::F32 => {
                            values.for_each(|(i, value)| *register.cast::<f32>().add(i) = value as f32)
                        }
                        Type::Bool => {
                            values.for_each(|(i, value)| *register.cast::<bool>().add(i) = value > 0.0)
                        }
                        _ => values.for_each(|(i, value)| *register.cast::<i64>().add(i) = value as i64),
                    }
                }
                register.cast_const()
            };
            worker.cursor.move_to(kept, 0);
            // SAFETY: each value of the state is fetched as its own type. `finish` is the last program of a fold, and this step
            // of the kept loops is this thread's alone.
            unsafe {
                finish.run(results, fetch, |_| None, None);
                worker.cursor.store(|place| finish.result(place));
            }
        }
    }

    /// The rows of the state that `finish` needs, each with a value for each result. A row of a `total` has this `width`.
    fn state(&self, shortcut: Shortcut, width: usize, total: &mut dyn FnMut(Round) -> Totals) -> Totals {
        let at_scales = |scales: &[f64], least: f64, at: &mut dyn FnMut(f64) -> Totals| {
            let mut rows = at(scales[0]);
            if !rows.iter().fold(true, |all, sum| all & (least..f64::INFINITY).contains(&sum.abs())) {
                scales[1..].iter().for_each(|&scale| rows.extend(at(scale)));
            }
            rows
        };
        let is_real = self.parts == 1;
        let by_parts = |row: Totals| match is_real {
            true => row,
            false => {
                let (mut parted, pairs) = (Totals::from_slice(&row), row.as_chunks::<2>().0);
                let (re, im) = parted.split_at_mut(pairs.len());
                zip(zip(re, im), pairs).for_each(|((re, im), &pair)| [*re, *im] = pair);
                parted
            }
        };
        let of_moduli = |row: Totals| {
            if is_real { row } else { row.chunks(2).map(|parts| parts[0] + parts[1]).collect() }
        };
        match shortcut {
            Shortcut::Sums { scales } if self.is_product => {
                at_scales(scales, 0.0, &mut |scale| total(Round::Products { scale }))
            }
            Shortcut::Sums { scales } => {
                at_scales(scales, 0.0, &mut |scale| by_parts(total(Round::Sums { scale })))
            }
            Shortcut::Count => total(Round::Sums { scale: 1.0 }),
            Shortcut::Squares { scales } => {
                at_scales(scales, LEAST_SAFE_SQUARES, &mut |scale| of_moduli(total(Round::Squares { scale })))
            }
            Shortcut::Deviations { share, scales } => {
                let count = self.count;
                let sums = at_scales(&[share, share / count], 0.0, &mut |scale| total(Round::Sums { scale }));
                let (plain, divided) = sums.split_at(width);
                let mean = |(i, sum): (usize, &f64)| if sum.is_finite() { sum / count } else { divided[i] };
                let centres = &Totals::from_iter(plain.iter().enumerate().map(mean));
                let mut unscaled = None;
                let mut rows = at_scales(scales, LEAST_SAFE_SQUARES, &mut |scale| {
                    // The sums of the deviations correct for the rounding of the centres (Björck, 1983).
                    let totals = total(Round::Deviations { share, centres, scale });
                    let corrected = |(&squares, &sum): (&f64, &f64)| {
                        if squares.is_finite() { (squares - sum * (sum / count)).max(0.0) } else { squares }
                    };
                    let row = of_moduli(zip(&totals[..width], &totals[width..]).map(corrected).collect());
                    // Equal elements have no spread, but the error of their centre may overflow when it is scaled up.
                    let unscaled = unscaled.get_or_insert_with(|| row.clone());
                    zip(row, unscaled)
                        .map(|(own, plain)| if own.is_finite() { own } else { *plain * scale * scale })
                        .collect()
                });
                rows.insert_from_slice(0, &ZEROS[..width / self.parts]);
                rows
            }
            Shortcut::Exponentials => {
                let mut rows =
                    self.state(Shortcut::Extreme { is_largest: true, with_place: false }, width, total);
                let totals = total(Round::Exponentials { peaks: &rows });
                rows.extend(
                    zip(&totals[..width], &totals[width..]).map(|(below, equal)| below + (equal - 1.0)),
                );
                rows
            }
            Shortcut::Extreme { is_largest, with_place } => {
                let mut rows = total(Round::Least { sign: if is_largest { -1.0 } else { 1.0 }, with_place });
                if is_largest {
                    rows[..width].iter_mut().for_each(|least| *least = -*least);
                }
                rows
            }
            Shortcut::CompensatedSums => unreachable!("that is the state of a scan"),
        }
    }

    /// Reads these steps of the `folded` loops. The order of the joins does not depend on the number of `tasks`.
    fn total(
        &self,
        job: Job,
        worker: &mut Worker,
        round: Round,
        (kept, width): (usize, usize),
        folded: Range<usize>,
        tasks: usize,
    ) -> Totals {
        if folded.len() <= self.run {
            let mut totals = round.start(width);
            for step in folded {
                let counter = |worker: &Worker| worker.cursor.addresses[job.plan.operands.len() - 1].addr();
                // SAFETY: each is the type of the terms.
                unsafe {
                    match self.ty {
                        Type::F32 => round.absorb::<f32, 8>(
                            &mut totals,
                            self.terms(worker, kept, step),
                            &ZEROS,
                            counter(worker),
                        ),
                        Type::F64 => round.absorb::<f64, 4>(
                            &mut totals,
                            self.terms(worker, kept, step),
                            &ZEROS,
                            counter(worker),
                        ),
                        _ => rounds::count(&mut totals, self.terms(worker, kept, step)),
                    }
                }
            }
            return totals;
        }
        let middle = folded.start + (folded.len() / 2).next_multiple_of(self.run);
        let half =
            |worker: &mut Worker, folded| self.total(job, worker, round, (kept, width), folded, tasks / 2);
        let (mut first, second) = match tasks > 1 {
            true => join(
                || half(worker, folded.start..middle),
                || half(&mut Worker::new(job), middle..folded.end),
            ),
            false => (half(worker, folded.start..middle), half(worker, middle..folded.end)),
        };
        round.join(&mut first, &second);
        first
    }
}
