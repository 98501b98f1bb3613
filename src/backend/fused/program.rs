//! Straight-line code over real scalars, which the CPU interprets and a GPU compiles.
//!
//! Complex numbers, narrow types and reductions are written in it once, in `formula/`. So a backend needs only
//! five types and their primitive operations.

use smallvec::SmallVec;

use crate::types::element::{DType, Format};

/// The type of a value in a program.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Type {
    Bool,
    I64,
    U64,
    F32,
    F64,
}

impl Type {
    /// The type in which an element, or each part of a complex one, is computed.
    pub fn of(dtype: DType) -> Self {
        match dtype {
            DType::Bool => Self::Bool,
            DType::Signed(_) => Self::I64,
            DType::Unsigned(_) => Self::U64,
            DType::Real(Format::F64) | DType::Complex(Format::F64) => Self::F64,
            DType::Real(_) | DType::Complex(_) => Self::F32,
        }
    }

    /// Whether the parts of this element type are computed just as they are stored, with no widening.
    pub fn needs_no_widening(dtype: DType) -> bool {
        dtype.part() == Self::of(dtype).dtype()
    }

    /// The element type that stores this one exactly.
    pub fn dtype(self) -> DType {
        match self {
            Self::Bool => DType::Bool,
            Self::I64 => DType::Signed(8),
            Self::U64 => DType::Unsigned(8),
            Self::F32 => DType::Real(Format::F32),
            Self::F64 => DType::Real(Format::F64),
        }
    }

    pub fn is_float(self) -> bool {
        matches!(self, Self::F32 | Self::F64)
    }

    /// The word that holds `value` as this type.
    pub fn encode(self, value: f64) -> u64 {
        match self {
            Self::Bool => u64::from(value != 0.0),
            Self::I64 => value as i64 as u64,
            Self::U64 => value as u64,
            Self::F32 => (value as f32).to_bits().into(),
            Self::F64 => value.to_bits(),
        }
    }
}

/// Integers have `Neg` and `Abs`, which wrap. The rest are Rust's functions of floats, unless they say otherwise.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Unary {
    Neg,
    Abs,
    Sqrt,
    Floor,
    Ceil,
    Trunc,
    Round,
    RoundTiesEven,
    /// `⌊log₂ |x|⌋`, kept within the range where both `2ᵏ` and `2⁻ᵏ` are normal numbers. NaN counts as large.
    Exponent,
    /// `2ᵏ`, for a whole number `k` in that range.
    PowerOfTwo,
    Cbrt,
    Exp,
    Exp2,
    ExpM1,
    Ln,
    Log2,
    Log10,
    Ln1p,
    Sin,
    Cos,
    Tan,
    Asin,
    Acos,
    Atan,
    Sinh,
    Cosh,
    Tanh,
    Asinh,
    Acosh,
    Atanh,
    Erf,
    Erfc,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Binary {
    /// Arithmetic is rounded after each operation, with no FMA. On integers it wraps, and a divisor of zero gives zero.
    Add,
    Sub,
    Mul,
    Div,
    Rem,
    /// `Min` and `Max` give NaN if either operand is NaN, and treat −0 as less than +0. On `Bool` they are "and" and "or".
    Min,
    Max,
    Eq,
    Ne,
    Lt,
    Le,
    Pow,
    Hypot,
    Atan2,
    CopySign,
    /// Shifts a `U64` down by fewer than 64 bits.
    Shr,
    /// Word number `a` of the Philox4x32-10 stream with key `b`, for a `U64` operand `a` and a scalar `b`.
    Philox,
}

/// The place of a node in its program.
pub(crate) type Id = u16;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Op {
    /// An input's element, or one part of it if that is complex.
    Load {
        input: u8,
        part: u8,
    },
    /// Like `Load`, but `offset` bytes further on.
    Gather {
        input: u8,
        part: u8,
        offset: Id,
    },
    /// An argument of a [`Fold`](super::Fold)'s `join` or `finish`.
    State(u8),
    /// One of the program's scalars, which may change without another compile.
    Scalar(u16),
    Constant(u64),
    Unary(Unary, Id),
    Binary(Binary, Id, Id),
    Select(Id, Id, Id),
    /// Rust's `as`, to the node's type.
    Convert(Id),
    /// What would be loaded if the value were stored as this narrower type. A float is rounded only once.
    Narrow(DType, Id),
}

impl Op {
    #[inline]
    pub fn operands(self) -> impl Iterator<Item = Id> {
        let (ids, count) = match self {
            Self::Load { .. } | Self::State(_) | Self::Scalar(_) | Self::Constant(_) => ([0; 3], 0),
            Self::Gather { offset: a, .. } | Self::Unary(_, a) | Self::Convert(a) | Self::Narrow(_, a) => {
                ([a, 0, 0], 1)
            }
            Self::Binary(_, a, b) => ([a, b, 0], 2),
            Self::Select(a, b, c) => ([a, b, c], 3),
        };
        (0..count).map(move |place| ids[place])
    }

    /// Roughly the instructions that it takes for one element.
    pub fn cost(self) -> usize {
        use {Binary::*, Unary::*};
        match self {
            Self::Scalar(_) | Self::Constant(_) | Self::State(_) => 0,
            Self::Unary(
                Neg | Abs | Floor | Ceil | Trunc | Round | RoundTiesEven | Exponent | PowerOfTwo,
                _,
            ) => 1,
            Self::Unary(Sqrt, _) | Self::Binary(Div, ..) => 8,
            Self::Unary(..) | Self::Binary(Rem | Pow | Hypot | Atan2 | Philox, ..) => 24,
            _ => 1,
        }
    }

    /// The same operation on other nodes.
    pub(super) fn renumbered(self, new: impl Fn(Id) -> Id) -> Self {
        match self {
            Self::Load { .. } | Self::State(_) | Self::Scalar(_) | Self::Constant(_) => self,
            Self::Gather { input, part, offset } => Self::Gather { input, part, offset: new(offset) },
            Self::Unary(op, a) => Self::Unary(op, new(a)),
            Self::Binary(op, a, b) => Self::Binary(op, new(a), new(b)),
            Self::Select(a, b, c) => Self::Select(new(a), new(b), new(c)),
            Self::Convert(a) => Self::Convert(new(a)),
            Self::Narrow(dtype, a) => Self::Narrow(dtype, new(a)),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Node {
    pub op: Op,
    pub ty: Type,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Scalar {
    /// A unique number, shared only by clones of one expression. If scalars were compared by value, a program would
    /// change its form whenever two of them happened to be equal.
    pub(super) identity: u64,
    pub word: u64,
}

/// A list of nodes. Each follows its operands, no two are alike, and their types agree. Only a
/// [`Builder`](super::Builder) adds nodes.
#[derive(Debug, Default)]
pub(crate) struct Program {
    pub(super) nodes: Vec<Node>,
    pub(super) scalars: Vec<Scalar>,
    pub(super) results: SmallVec<[Id; 4]>,
    /// The last node of each operation that a user has written. A complex one is made of many.
    pub(super) operations: SmallVec<[Id; 8]>,
}

/// A vector with room for `len` nodes and some more. Growing one can take an allocator lock that many threads share, and so can
/// allocating more than a kilobyte.
pub(super) fn room_for_nodes(len: usize) -> Vec<Node> {
    Vec::with_capacity((len + 24).max(1024 / size_of::<Node>()))
}

impl Clone for Program {
    fn clone(&self) -> Self {
        let mut nodes = room_for_nodes(self.nodes.len());
        nodes.extend_from_slice(&self.nodes);
        let (results, operations) =
            (SmallVec::from_slice(&self.results), SmallVec::from_slice(&self.operations));
        Self { nodes, scalars: self.scalars.clone(), results, operations }
    }
}

impl Program {
    pub fn nodes(&self) -> &[Node] {
        &self.nodes
    }

    pub fn operations(&self) -> usize {
        self.operations.len()
    }

    pub fn scalars(&self) -> &[Scalar] {
        &self.scalars
    }

    pub fn results(&self) -> &[Id] {
        &self.results
    }

    /// Whether its one result is an element as it was loaded.
    pub fn only_loads(&self) -> bool {
        matches!(self.results[..], [id] if matches!(self.nodes[usize::from(id)].op, Op::Load { .. }))
    }

    pub fn type_of(&self, id: Id) -> Type {
        self.nodes[usize::from(id)].ty
    }

    pub fn result_types(&self) -> impl ExactSizeIterator<Item = Type> + Clone {
        self.results.iter().map(|&id| self.type_of(id))
    }

    /// For each node, whether a result depends on it.
    #[cfg(feature = "cuda")]
    pub fn live_nodes(&self) -> Vec<bool> {
        let mut is_live = vec![false; self.nodes.len()];
        self.results.iter().for_each(|&id| is_live[usize::from(id)] = true);
        for (place, node) in self.nodes.iter().enumerate().rev() {
            if is_live[place] {
                node.op.operands().for_each(|operand| is_live[usize::from(operand)] = true);
            }
        }
        is_live
    }

    /// The approximate number of instructions per element.
    #[cfg(feature = "cuda")]
    pub fn cost(&self) -> usize {
        self.nodes.iter().map(|node| node.op.cost()).sum()
    }
}
