//! Writes the CUDA text of a fused kernel.

use std::fmt::{self, Display, Formatter};
use std::hash::{Hash, Hasher};

use crate::backend::cuda::jit::kernel::Argument;
use crate::backend::fused::{Binary, Id, Node, Op, Program, Recipe, Type, Unary};
use crate::tuning::gpu::{
    FUSED_BYTES_IN_FLIGHT, FUSED_COSTLY, FUSED_LOADED_BYTES, FUSED_MOST_ITEMS, FUSED_UNROLLED_COST,
};
use crate::types::element::{DType, Format};

/// All that a kernel's text depends on. Scalars, lengths and strides are no part of it.
pub(super) struct Text<'a> {
    pub recipe: &'a Recipe,
    pub outputs: &'a [DType],
    /// `None` for a counter.
    pub inputs: &'a [Option<DType>],
    /// The number of digits that the kernel's `Job` has space for.
    pub digits: usize,
    /// Whether the job is in device memory, being too large for a kernel's parameter.
    pub is_indirect: bool,
}

impl Text<'_> {
    /// The number of operands written: the outputs, or in their place the states of an unfinished reduction.
    pub fn targets(&self) -> usize {
        self.outputs.len().max(if self.recipe.reduces() { self.recipe.state_dtypes().len() } else { 0 })
    }

    /// The number of elements that a thread loads at once.
    pub fn items(&self) -> usize {
        let sizes = || self.inputs.iter().flatten().map(|dtype| dtype.size());
        let cost: usize = self.recipe.programs().map(Program::cost).sum();
        // A costly formula needs more elements in flight to hide its arithmetic latency than it does to saturate memory.
        let in_flight =
            FUSED_BYTES_IN_FLIGHT << usize::from(self.recipe.fold.is_none() && cost >= FUSED_COSTLY);
        let items = (in_flight / sizes().max().unwrap_or(1))
            .min(FUSED_LOADED_BYTES / sizes().sum::<usize>().max(1))
            .min(FUSED_UNROLLED_COST / cost.max(1));
        1 << items.clamp(1, FUSED_MOST_ITEMS).ilog2()
    }

    fn mode(&self) -> &'static str {
        match self.recipe.fold {
            None => "MAP",
            Some(_) if self.recipe.reduces() => "REDUCE",
            Some(_) => "SCAN",
        }
    }

    /// Declares a constant for each node of `program` that is needed.
    fn statements(&self, f: &mut Formatter, program: &Program) -> fmt::Result {
        for (id, (&node, is_live)) in program.nodes().iter().zip(program.live_nodes()).enumerate() {
            if is_live {
                writeln!(f, "    const {} v{id} = {};", register(node.ty), self.expression(program, node))?;
            }
        }
        Ok(())
    }

    fn expression(&self, program: &Program, Node { op, ty }: Node) -> String {
        let read = |input: u8, part: u8, element: String| match self.inputs[usize::from(input)] {
            Some(dtype) if dtype.is_complex() => {
                widen(dtype, format!("{element}.{}", PARTS[usize::from(part)]))
            }
            Some(dtype) => widen(dtype, element),
            None => format!("u64({element})"),
        };
        match op {
            Op::Load { input, part } => read(input, part, format!("x.input{input}")),
            Op::Gather { input, part, offset } => {
                let dtype = self.inputs[usize::from(input)].expect("only an array is gathered from");
                read(input, part, format!("element<{}>(x.input{input} + v{offset})", stored(dtype)))
            }
            Op::State(place) => {
                let (place, size) = (usize::from(place), self.recipe.state_dtypes().len());
                format!("{}.value{}", ["a", "b"][place / size], place % size)
            }
            Op::Scalar(slot) => format!("from_word<{}>(scalars[{slot}])", register(ty)),
            Op::Constant(word) => format!("from_word<{}>({word:#x}ull)", register(ty)),
            Op::Unary(op, a) => format!("{}(v{a})", unary_function(op)),
            Op::Binary(op, a, b) => binary_expression(op, a, b),
            Op::Select(condition, yes, no) => format!("v{condition} ? v{yes} : v{no}"),
            Op::Convert(a) if program.type_of(a).is_float() && !ty.is_float() => {
                format!("saturate<{}>(v{a})", register(ty))
            }
            Op::Convert(a) => format!("{}(v{a})", register(ty)),
            Op::Narrow(dtype, a) => widen(dtype, narrow(dtype, a)),
        }
    }

    fn returning_state(&self, f: &mut Formatter, signature: &str, program: &Program) -> fmt::Result {
        writeln!(f, "State {signature} {{")?;
        self.statements(f, program)?;
        writeln!(f, "    return {{{}}};\n}}", list(program.results().iter().map(|id| format!("v{id}"))))
    }

    fn inputs(&self, f: &mut Formatter) -> fmt::Result {
        let is_gathered = |place: usize| {
            let gathers =
                |node: &Node| matches!(node.op, Op::Gather { input, .. } if usize::from(input) == place);
            self.recipe.body.nodes().iter().any(gathers)
        };
        // A counter or a gathered array is not loaded here: the body gets its address.
        let loaded =
            || self.inputs.iter().enumerate().map(|(i, dtype)| (i, dtype.filter(|_| !is_gathered(i))));
        writeln!(f, "struct Loaded {{")?;
        loaded().try_for_each(|(i, dtype)| {
            writeln!(f, "    {} input{i};", dtype.map_or("Address".into(), stored))
        })?;
        let loads = loaded().map(|(i, dtype)| match dtype {
            Some(dtype) => format!("element<{}>(at[{i}])", stored(dtype)),
            None => format!("at[{i}]"),
        });
        writeln!(f, "}};\nLoaded load_inputs(const Address* at) {{ return {{{}}}; }}", list(loads))
    }

    fn outputs(&self, f: &mut Formatter, finish: &Program) -> fmt::Result {
        writeln!(f, "void store_results(const State& a, const u64* scalars, const Address* at) {{")?;
        self.statements(f, finish)?;
        let mut results = finish.results().iter();
        for (i, &dtype) in self.outputs.iter().enumerate() {
            let parts = list(results.by_ref().take(dtype.parts()).map(|&id| narrow(dtype, id)));
            let value = if dtype.is_complex() { format!("{{{parts}}}") } else { parts };
            writeln!(f, "    element<{}>(at[{i}]) = {value};", stored(dtype))?;
        }
        writeln!(f, "}}")
    }

    fn states(&self, f: &mut Formatter) -> fmt::Result {
        let values = || self.recipe.body.result_types().map(register).enumerate();
        writeln!(f, "struct State {{")?;
        values().try_for_each(|(i, ty)| writeln!(f, "    {ty} value{i};"))?;
        writeln!(f, "}};\nvoid store_state(const State& a, const Address* at) {{")?;
        for (i, ty) in values().filter(|_| self.recipe.reduces()) {
            writeln!(f, "    element<{ty}>(at[{i}]) = a.value{i};")?;
        }
        let shuffles =
            list(values().map(|(i, ty)| format!("{ty}(__shfl_sync(WHOLE_WARP, +a.value{i}, source))")));
        writeln!(f, "}}\nState shuffled(const State& a, int source) {{ return {{{shuffles}}}; }}")
    }
}

impl Hash for Text<'_> {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        (self.mode(), self.outputs, self.inputs, self.digits, self.is_indirect).hash(hasher);
        let later = self.recipe.fold.iter().flat_map(|fold| &fold.join_later);
        self.recipe
            .programs()
            .chain(later)
            .for_each(|program| (program.nodes(), program.results()).hash(hasher));
    }
}

impl Display for Text<'_> {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        let (recipe, targets) = (self.recipe, self.targets());
        writeln!(f, "#include \"fused/primitives.cuh\"")?;
        for (name, value) in [
            ("TARGETS", targets),
            ("OPERANDS", targets + self.inputs.len()),
            ("BODY_SCALARS", recipe.body.scalars().len()),
            ("SCALARS", recipe.programs().flat_map(Program::scalars).count() + 1),
            ("DIGITS", self.digits),
            ("ITEMS", self.items()),
        ] {
            writeln!(f, "constexpr int {name} = {value};")?;
        }
        self.inputs(f)?;
        self.states(f)?;
        self.returning_state(f, "body(const Loaded& x, const u64* scalars)", &recipe.body)?;
        match &recipe.fold {
            Some(fold) => {
                self.returning_state(f, "join(const State& a, const State& b)", &fold.join)?;
                let later = fold.join_later.as_ref().unwrap_or(&fold.join);
                self.returning_state(f, "join_later(const State& a, const State& b)", later)?;
                self.outputs(f, &fold.finish)?;
            }
            None => {
                writeln!(
                    f,
                    "State join(const State&, const State&), join_later(const State&, const State&);"
                )?;
                self.outputs(f, &recipe.unchanged_state())?;
            }
        }
        let (parameter, job) = if self.is_indirect {
            ("const Job* job", "*job")
        } else {
            ("const __grid_constant__ Job job", "job")
        };
        writeln!(f, "#include \"fused/walk.cuh\"")?;
        // The bound of one block per multiprocessor stops the compiler from saving registers at a cost in speed.
        writeln!(
            f,
            "__global__ __launch_bounds__(THREADS, 1) void fused({parameter}) {{ run<{}>({job}); }}",
            self.mode()
        )
    }
}

const PARTS: [&str; 2] = ["re", "im"];

fn list(items: impl Iterator<Item = String>) -> String {
    Vec::from_iter(items).join(", ")
}

fn register(ty: Type) -> &'static str {
    match ty {
        Type::Bool => "bool",
        Type::I64 => "i64",
        Type::U64 => "u64",
        Type::F32 => "float",
        Type::F64 => "double",
    }
}

fn stored(dtype: DType) -> String {
    match dtype {
        DType::Signed(bytes) => format!("i{}", 8 * bytes),
        _ => Argument::Type(dtype).to_string(),
    }
}

fn is_half(dtype: DType) -> bool {
    matches!(dtype.format(), Some(Format::F16 | Format::Bf16))
}

fn widen(dtype: DType, part: String) -> String {
    if is_half(dtype) { format!("to_single<float>({part})") } else { part }
}

fn narrow(dtype: DType, value: Id) -> String {
    let part = stored(dtype.part());
    if is_half(dtype) { format!("round_to<{part}>(v{value})") } else { format!("{part}(v{value})") }
}

fn unary_function(op: Unary) -> &'static str {
    match op {
        Unary::Neg => "neg",
        Unary::Abs => "magnitude",
        Unary::Sqrt => "sqrt",
        Unary::Floor => "floor",
        Unary::Ceil => "ceil",
        Unary::Trunc => "trunc",
        Unary::Round => "round",
        Unary::RoundTiesEven => "rint",
        Unary::Exponent => "exponent",
        Unary::PowerOfTwo => "power_of_two",
        Unary::Cbrt => "cbrt",
        Unary::Exp => "exponential",
        Unary::Exp2 => "exp2",
        Unary::ExpM1 => "expm1",
        Unary::Ln => "log",
        Unary::Log2 => "log2",
        Unary::Log10 => "log10",
        Unary::Ln1p => "log1p",
        Unary::Sin => "sin",
        Unary::Cos => "cos",
        Unary::Tan => "tan",
        Unary::Asin => "asin",
        Unary::Acos => "acos",
        Unary::Atan => "atan",
        Unary::Sinh => "sinh",
        Unary::Cosh => "cosh",
        Unary::Tanh => "tanh",
        Unary::Asinh => "asinh",
        Unary::Acosh => "acosh",
        Unary::Atanh => "atanh",
        Unary::Erf => "erf",
        Unary::Erfc => "erfc",
    }
}

fn binary_expression(op: Binary, a: Id, b: Id) -> String {
    let (call, infix) = (|name| format!("{name}(v{a}, v{b})"), |operator| format!("v{a} {operator} v{b}"));
    match op {
        Binary::Add => call("add"),
        Binary::Sub => call("sub"),
        Binary::Mul => call("mul"),
        Binary::Div => call("quotient"),
        Binary::Rem => call("rem"),
        Binary::Min => call("minimum"),
        Binary::Max => call("maximum"),
        Binary::Pow => call("pow"),
        Binary::Hypot => call("hypot"),
        Binary::Atan2 => call("atan2"),
        Binary::CopySign => call("copysign"),
        Binary::Philox => call("philox"),
        Binary::Eq => infix("=="),
        Binary::Ne => infix("!="),
        Binary::Lt => infix("<"),
        Binary::Le => infix("<="),
        Binary::Shr => infix(">>"),
    }
}
