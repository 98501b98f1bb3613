//! Writes a [`Program`] by ordinary arithmetic on variables.

use std::cell::RefCell;
use std::ops;
use std::sync::atomic::{AtomicU64, Ordering};

use smallvec::SmallVec;

use super::program::{Binary, Id, Node, Op, Program, Scalar, Type, Unary, room_for_nodes};
use crate::types::element::DType;

#[derive(Default)]
pub(crate) struct Builder(RefCell<Program>);

/// A value of the program that is being built.
#[derive(Clone, Copy)]
pub(crate) struct Var<'b> {
    pub builder: &'b Builder,
    id: Id,
    ty: Type,
}

pub(crate) type Vars<'b> = SmallVec<[Var<'b>; 4]>;

impl Program {
    /// The program whose results `write` gives.
    pub fn new(write: impl for<'b> FnOnce(&'b Builder) -> Vars<'b>) -> Self {
        Self { nodes: room_for_nodes(0), ..Self::default() }.then(|builder, _| write(builder))
    }

    /// The program whose result is the element of input 0.
    #[inline]
    pub fn of_input(dtype: DType) -> Self {
        let (mut nodes, parts) = (room_for_nodes(0), dtype.parts());
        nodes.extend(
            (0..parts as u8).map(|part| Node { op: Op::Load { input: 0, part }, ty: Type::of(dtype) }),
        );
        let operations = SmallVec::from_buf_and_len([parts as Id - 1; _], 1);
        Self {
            nodes,
            scalars: Vec::new(),
            results: SmallVec::from_buf_and_len([0, 1, 0, 0], parts),
            operations,
        }
    }

    /// Extends the program: `write` is given its current results, and returns the new ones.
    pub fn then(self, write: impl for<'b> FnOnce(&'b Builder, Vars<'b>) -> Vars<'b>) -> Self {
        let (builder, mut old) = (Builder(RefCell::new(self)), Vars::new());
        builder.0.borrow().results.iter().for_each(|&id| old.push(builder.var(id)));
        builder.0.borrow_mut().results.clear();
        for &var in &write(&builder, old) {
            let id = builder.own(var);
            builder.0.borrow_mut().results.push(id);
        }
        builder.0.into_inner()
    }
}

impl Builder {
    fn var(&self, id: Id) -> Var<'_> {
        Var { builder: self, id, ty: self.0.borrow().type_of(id) }
    }

    fn own(&self, var: Var) -> Id {
        assert!(std::ptr::eq(self, var.builder));
        var.id
    }

    /// Adds a node unless there is one like it, so that nothing is computed twice.
    fn node(&self, op: Op, ty: Type) -> Var<'_> {
        let (node, nodes) = (Node { op, ty }, &mut self.0.borrow_mut().nodes);
        let earliest = op.operands().max().map_or(0, usize::from);
        let id = (earliest..nodes.len()).find(|&id| nodes[id] == node).unwrap_or_else(|| {
            nodes.push(node);
            nodes.len() - 1
        });
        Var { builder: self, id: Id::try_from(id).expect("formulas are limited in size"), ty }
    }

    /// Counts the operation that has given these `results`, unless they are those of an earlier one.
    pub fn count_operation(&self, results: &[Var]) {
        let (operations, last) =
            (&mut self.0.borrow_mut().operations, results.iter().map(|var| var.id).max());
        if let Some(last) = last.filter(|last| !operations.contains(last)) {
            operations.push(last);
        }
    }

    /// The parts of an element of `input`.
    pub fn load(&self, input: usize, dtype: DType) -> Vars<'_> {
        let load = |part| self.node(Op::Load { input: input as u8, part }, Type::of(dtype));
        load(0).with(dtype.is_complex().then(|| load(1)))
    }

    /// Like [`load`](Self::load), but `offset` bytes further on. The code that runs the program must guarantee that
    /// those addresses are valid.
    pub(super) fn gather(&self, input: u8, dtype: DType, offset: Var) -> Vars<'_> {
        assert_eq!(offset.ty, Type::I64);
        let gather = |part| self.node(Op::Gather { input, part, offset: self.own(offset) }, Type::of(dtype));
        (0..dtype.parts() as u8).map(gather).collect()
    }

    pub(super) fn state(&self, place: usize, ty: Type) -> Var<'_> {
        self.node(Op::State(place as u8), ty)
    }

    /// A constant that is compiled into the program.
    pub fn constant(&self, ty: Type, word: u64) -> Var<'_> {
        assert!(ty != Type::Bool || word < 2);
        self.node(Op::Constant(word), ty)
    }

    /// A number that may differ from one run of the program to the next.
    pub fn scalar(&self, ty: Type, word: u64) -> Var<'_> {
        static IDENTITIES: AtomicU64 = AtomicU64::new(0);
        assert!(ty != Type::Bool || word < 2);
        self.node(self.adopt(Scalar { identity: IDENTITIES.fetch_add(1, Ordering::Relaxed), word }), ty)
    }

    fn adopt(&self, scalar: Scalar) -> Op {
        let scalars = &mut self.0.borrow_mut().scalars;
        let known = scalars.iter().position(|known| known.identity == scalar.identity);
        Op::Scalar(known.unwrap_or_else(|| {
            scalars.push(scalar);
            scalars.len() - 1
        }) as u16)
    }

    /// Inlines another program, whose input `i` is this one's `inputs[i]`, and returns its results.
    pub fn include(&self, other: &Program, inputs: &[usize]) -> Vars<'_> {
        self.inline(other, inputs, &[])
    }

    /// Inlines a fold's `join` or `finish` program on these `states`, and returns its results.
    pub(super) fn call<'b>(&'b self, other: &Program, states: &[Var<'b>]) -> Vars<'b> {
        self.inline(other, &[], states)
    }

    fn inline<'b>(&'b self, other: &Program, inputs: &[usize], states: &[Var<'b>]) -> Vars<'b> {
        let mut vars = SmallVec::<[Var; 16]>::with_capacity(other.nodes.len());
        for &Node { op, ty } in &other.nodes {
            let op = op.renumbered(|id| vars[usize::from(id)].id);
            let var = match op {
                Op::Load { input, part } => {
                    self.node(Op::Load { input: inputs[usize::from(input)] as u8, part }, ty)
                }
                Op::State(place) => states[usize::from(place)],
                Op::Scalar(slot) => self.node(self.adopt(other.scalars[usize::from(slot)]), ty),
                _ => self.node(op, ty),
            };
            assert_eq!(var.ty, ty);
            vars.push(var);
        }
        other.operations.iter().for_each(|&id| self.count_operation(&[vars[usize::from(id)]]));
        other.results.iter().map(|&id| vars[usize::from(id)]).collect()
    }
}

/// A variable, or a number that stands for a constant of the other operand's type.
pub(crate) trait Term<'b>: Copy {
    fn like(self, model: Var<'b>) -> Var<'b>;
}

impl<'b> Term<'b> for Var<'b> {
    fn like(self, model: Self) -> Self {
        assert_eq!(self.ty, model.ty);
        self
    }
}

impl<'b> Term<'b> for f64 {
    fn like(self, model: Var<'b>) -> Var<'b> {
        model.builder.constant(model.ty, model.ty.encode(self))
    }
}

macro_rules! methods {
    ($($unary:ident $unary_op:ident),+; $($binary:ident $binary_op:ident),+) => {
        $(pub fn $unary(self) -> Self {
            self.unary(Unary::$unary_op)
        })+
        $(pub fn $binary(self, other: impl Term<'b>) -> Self {
            self.binary(Binary::$binary_op, other)
        })+
    };
}

impl<'b> Var<'b> {
    /// This variable, and a `second` one if there is one.
    #[inline]
    pub fn with(self, second: Option<Self>) -> Vars<'b> {
        Vars::from_buf_and_len([self, second.unwrap_or(self), self, self], 1 + usize::from(second.is_some()))
    }

    pub fn ty(self) -> Type {
        self.ty
    }

    pub fn unary(self, op: Unary) -> Self {
        self.builder.node(Op::Unary(op, self.id), self.ty)
    }

    pub fn binary(self, op: Binary, other: impl Term<'b>) -> Self {
        let compares = matches!(op, Binary::Eq | Binary::Ne | Binary::Lt | Binary::Le);
        let other = self.builder.own(other.like(self));
        self.builder.node(Op::Binary(op, self.id, other), if compares { Type::Bool } else { self.ty })
    }

    methods!(
        abs Abs, sqrt Sqrt, floor Floor, exponent Exponent, power_of_two PowerOfTwo, exp Exp, exp_m1 ExpM1, ln Ln,
        ln_1p Ln1p, sin Sin, cos Cos, tan Tan, sinh Sinh, cosh Cosh;
        min Min, max Max, eq Eq, ne Ne, lt Lt, le Le, hypot Hypot, atan2 Atan2, copysign CopySign
    );

    pub fn gt(self, other: impl Term<'b>) -> Self {
        other.like(self).lt(self)
    }

    pub fn is_nan(self) -> Self {
        self.ne(self)
    }

    /// `yes` where this is true, and `no` elsewhere.
    pub fn select(self, yes: Self, no: impl Term<'b>) -> Self {
        assert_eq!(self.ty, Type::Bool);
        let [yes_id, no_id] = [yes, no.like(yes)].map(|var| self.builder.own(var));
        self.builder.node(Op::Select(self.id, yes_id, no_id), yes.ty)
    }

    /// Rust's `as`. A number becomes `Bool` by a comparison instead.
    pub fn convert(self, ty: Type) -> Self {
        match ty {
            _ if ty == self.ty => self,
            Type::Bool => self.ne(0.0),
            _ => self.builder.node(Op::Convert(self.id), ty),
        }
    }

    /// Wraps an integer, or rounds a float, to what `dtype` can hold.
    pub fn narrow(self, dtype: DType) -> Self {
        let (dtype, ty) = (dtype.part(), Type::of(dtype));
        if dtype == ty.dtype() { self.convert(ty) } else { self.builder.node(Op::Narrow(dtype, self.id), ty) }
    }

    /// The polynomial with these coefficients, from the constant term up.
    pub fn polynomial(self, coefficients: impl DoubleEndedIterator<Item = f64>) -> Self {
        let terms = coefficients.rev().map(|coefficient| coefficient.like(self));
        terms.reduce(|sum, term| sum * self + term).expect("there is a coefficient")
    }
}

macro_rules! operators {
    ($($operator:ident $method:ident $op:ident),+) => {$(
        impl<'b, T: Term<'b>> ops::$operator<T> for Var<'b> {
            type Output = Self;

            fn $method(self, other: T) -> Self {
                self.binary(Binary::$op, other)
            }
        }
    )+};
}
operators!(Add add Add, Sub sub Sub, Mul mul Mul, Div div Div, BitAnd bitand Min, BitOr bitor Max, Shr shr Shr);

impl ops::Neg for Var<'_> {
    type Output = Self;

    fn neg(self) -> Self {
        self.unary(Unary::Neg)
    }
}
