//! Turns a program into the loops that the CPU runs for it.
//!
//! A program knows only real numbers, but memory holds the parts of a complex one side by side. So complex elements are always
//! read and written whole. Sums, products and conjugates of whole numbers are recognized, and leave them whole. For anything
//! else the parts are taken apart.

use smallvec::SmallVec;

use super::kernels::{self, Kernel};
use crate::backend::fused::{Binary, Id, Node, Op, Program, Type, Unary};
use crate::types::element::DType;

/// A real node, or the two that are the parts of a complex number.
pub(super) type Parts = (Id, Option<Id>);

/// Where a block comes from if it is not computed.
#[derive(Clone, Copy)]
pub(super) enum Source {
    Input(usize),
    State(usize),
}

#[derive(Clone, Copy)]
pub(super) enum Action {
    Fetch(Source),
    /// Each part is a constant or a scalar, the same in every lane.
    Fill(Parts),
    /// A kernel, and how many of its elements make a lane.
    Run(Kernel, usize),
}

/// The way to one value of a program, which it leaves in a `slot`. Node `i` has slot `2i + 1`, and slot `2i` may hold a whole
/// complex number of which it is a part.
pub(super) struct Instruction {
    pub slot: usize,
    pub action: Action,
    /// The slots that it reads.
    pub operands: SmallVec<[usize; 3]>,
    /// The bytes of a lane.
    pub size: usize,
    pub cost: usize,
}

fn slot_of(id: Id) -> usize {
    2 * usize::from(id) + 1
}

/// A complex number that can be had whole. It is known by the node of its imaginary part.
#[derive(Clone, Copy)]
struct Whole {
    re: Id,
    slot: usize,
    form: Form,
}

#[derive(Clone, Copy)]
enum Form {
    Loaded(u8),
    Constant,
    /// The real operation is applied to each part of whole operands.
    Partwise,
    Conjugate(Id),
    Product(Id, Id),
    /// A whole number times a real one, or over it.
    Scaled(Binary, Id, Id),
}

struct Lowering<'p> {
    program: &'p Program,
    inputs: &'p [Option<DType>],
    wholes: Vec<Option<Whole>>,
}

/// The instructions that the `results` need, in order, and the slot of each result.
pub(super) fn lower(
    program: &Program,
    inputs: &[Option<DType>],
    results: &[Parts],
) -> (Vec<Instruction>, SmallVec<[usize; 4]>) {
    let (count, mut lowering) = (program.nodes().len(), Lowering { program, inputs, wholes: Vec::new() });
    let has_complex = inputs.iter().flatten().any(|dtype| dtype.is_complex());
    for im in 0..count as Id {
        let whole = has_complex.then(|| lowering.whole_ending_in(im)).flatten();
        lowering.wholes.push(whole);
    }

    // The instructions are found from the last to the first, so that only live ones are.
    let (mut instructions, mut is_wanted) = (Vec::new(), vec![false; 2 * count + results.len()]);
    let slots = SmallVec::from_iter(results.iter().enumerate().map(|(place, &(re, im))| {
        let Some(im) = im else { return slot_of(re) };
        lowering.whole(im).filter(|whole| whole.re == re).map_or(2 * count + place, |whole| whole.slot)
    }));
    slots.iter().for_each(|&slot| is_wanted[slot] = true);
    for slot in (0..is_wanted.len()).rev() {
        if is_wanted[slot] {
            let instruction = match slot.checked_sub(2 * count).map(|place| results[place]) {
                Some((re, Some(im))) => lowering.joining(slot, re, im),
                _ if slot % 2 == 0 => lowering.of_whole(slot),
                _ => lowering.of_node((slot / 2) as Id),
            };
            instruction.operands.iter().for_each(|&operand| is_wanted[operand] = true);
            instructions.push(instruction);
        }
    }
    instructions.reverse();
    (instructions, slots)
}

impl Lowering<'_> {
    fn node(&self, id: Id) -> Node {
        self.program.nodes()[usize::from(id)]
    }

    fn whole(&self, im: Id) -> Option<Whole> {
        self.wholes[usize::from(im)]
    }

    /// The complex number whose imaginary part is node `im`, if it can be computed whole.
    fn whole_ending_in(&self, im: Id) -> Option<Whole> {
        use {Binary::*, Op::Binary as Of};
        let Node { op, ty } = self.node(im);
        let re = |id: Id| self.whole(id).map(|whole| whole.re);
        let find = |op: Op| (op.operands().max()?..im).rev().find(|&id| self.node(id) == Node { op, ty });
        let is_constant = |node: Node| matches!(node.op, Op::Constant(_) | Op::Scalar(_)) && node.ty == ty;
        let (re, form) = match op {
            _ if !ty.is_float() => return None,
            Op::Load { input, part: 1 } => {
                assert_eq!(self.node(im - 1).op, Op::Load { input, part: 0 });
                return Some(Whole { re: im - 1, slot: slot_of(im - 1) - 1, form: Form::Loaded(input) });
            }
            _ if im > 0 && is_constant(self.node(im)) && is_constant(self.node(im - 1)) => {
                (im - 1, Form::Constant)
            }
            Op::Convert(b) => (find(Op::Convert(re(b)?))?, Form::Partwise),
            Op::Unary(Unary::Neg, b) => find(Op::Unary(Unary::Neg, re(b)?))
                .map_or((re(b)?, Form::Conjugate(b)), |re| (re, Form::Partwise)),
            Of(op @ (Mul | Div), b, factor) => (find(Of(op, re(b)?, factor))?, Form::Scaled(op, b, factor)),
            Of(op @ (Add | Sub), first, second) => match (op, self.node(first).op, self.node(second).op) {
                // The product of a + bi and c + di is (ac − bd) + (ad + bc)i.
                (Add, Of(Mul, a, d), Of(Mul, b, c)) if (re(b), re(d)) == (Some(a), Some(c)) => {
                    (find(Of(Sub, find(Of(Mul, a, c))?, find(Of(Mul, b, d))?))?, Form::Product(b, d))
                }
                _ => (find(Of(op, re(first)?, re(second)?))?, Form::Partwise),
            },
            _ => return None,
        };
        Some(Whole { re, slot: slot_of(im) - 1, form })
    }

    fn of_whole(&self, slot: usize) -> Instruction {
        let id = (slot / 2) as Id;
        let im = if let Op::Load { .. } = self.node(id).op { id + 1 } else { id };
        let known = |im: Id| self.whole(im).expect("only what is whole is asked for whole");
        let (node @ Node { op, ty }, Whole { re, form, .. }) = (self.node(im), known(im));
        let (action, operands) = match form {
            Form::Loaded(input) => (Action::Fetch(Source::Input(input.into())), SmallVec::new()),
            Form::Constant => (Action::Fill((re, Some(im))), SmallVec::new()),
            Form::Partwise => (
                Action::Run(kernels::kernel_for(self.program, node), 2),
                op.operands().map(|id| known(id).slot).collect(),
            ),
            Form::Conjugate(z) => (Action::Run(kernels::conjugate(ty), 1), [known(z).slot][..].into()),
            Form::Product(z, w) => {
                let conjugated = if let Form::Conjugate(plain) = known(z).form { Some(plain) } else { None };
                let operands = [known(conjugated.unwrap_or(z)).slot, known(w).slot];
                (Action::Run(kernels::complex_product(ty, conjugated.is_some()), 1), operands[..].into())
            }
            Form::Scaled(op, z, factor) => {
                (Action::Run(kernels::scaled(ty, op), 1), [known(z).slot, slot_of(factor)][..].into())
            }
        };
        Instruction { slot, action, operands, size: 2 * ty.dtype().size(), cost: 2 * op.cost() }
    }

    fn of_node(&self, id: Id) -> Instruction {
        let node @ Node { op, ty } = self.node(id);
        let factors =
            |id: Id| if let Op::Binary(Binary::Mul, x, y) = self.node(id).op { Some([x, y]) } else { None };
        let (action, operands) = match op {
            Op::Load { input, part } if self.inputs[usize::from(input)].is_some_and(DType::is_complex) => {
                (Action::Run(kernels::part(ty, part), 1), [slot_of(id - Id::from(part)) - 1][..].into())
            }
            Op::Load { input, .. } => (Action::Fetch(Source::Input(input.into())), SmallVec::new()),
            Op::State(place) => (Action::Fetch(Source::State(place.into())), SmallVec::new()),
            Op::Constant(_) | Op::Scalar(_) => (Action::Fill((id, None)), SmallVec::new()),
            // A product that is added or subtracted is taken in the same loop.
            Op::Binary(op @ (Binary::Add | Binary::Sub), a, b)
                if ty.is_float() && factors(a).or(factors(b)).is_some() =>
            {
                let ([x, y], other) =
                    factors(a).zip(Some(b)).or(factors(b).zip(Some(a))).expect("one is a product");
                (
                    Action::Run(kernels::with_product(ty, op, factors(a).is_some()), 1),
                    [x, y, other].map(slot_of).into(),
                )
            }
            _ => (
                Action::Run(kernels::kernel_for(self.program, node), 1),
                op.operands().map(slot_of).collect(),
            ),
        };
        Instruction { slot: slot_of(id), action, operands, size: ty.dtype().size(), cost: op.cost() }
    }

    fn joining(&self, slot: usize, re: Id, im: Id) -> Instruction {
        let ty: Type = self.node(re).ty;
        let (action, operands) = (Action::Run(kernels::whole(ty), 1), [re, im].map(slot_of)[..].into());
        Instruction { slot, action, operands, size: 2 * ty.dtype().size(), cost: 1 }
    }
}
