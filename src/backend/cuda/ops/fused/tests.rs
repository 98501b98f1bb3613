//! Compiles generated kernels that have, between them, every operation and every kind of operand.

use rayon::prelude::*;

use super::text::Text;
use super::walk::{Walk, Workload};
use super::{DIGIT_STEP, HEADERS, job};
use crate::backend::cuda::jit::nvrtc::{Nvrtc, Request, Target};
use crate::backend::fused::{Binary, Builder, Program, Recipe, Type, Unary, Var, Vars};
use crate::backend::{Axis, Nest};
use crate::types::element::{DType, Format};

const TYPES: [Type; 5] = [Type::Bool, Type::I64, Type::U64, Type::F32, Type::F64];

/// Takes `x` through every operation that its type has.
fn every_operation<'b>(builder: &'b Builder, x: Var<'b>) -> Var<'b> {
    use {Binary::*, Unary::*};
    let (unary, binary): (&[Unary], &[Binary]) = match x.ty() {
        Type::Bool => (&[], &[]),
        Type::I64 => (&[Neg, Abs], &[Add, Sub, Mul, Div, Rem]),
        Type::U64 => (&[Neg], &[Add, Sub, Mul, Div, Rem, Shr, Philox]),
        Type::F32 | Type::F64 => (
            &[
                Neg,
                Abs,
                Sqrt,
                Floor,
                Ceil,
                Trunc,
                Round,
                RoundTiesEven,
                Exponent,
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
            ],
            &[Add, Sub, Mul, Div, Rem, Pow, Hypot, Atan2, CopySign],
        ),
    };
    let scalar = builder.scalar(x.ty(), 1);
    let y = unary.iter().fold(x, |y, &op| y.unary(op));
    let y = binary.iter().chain(&[Min, Max]).fold(y, |y, &op| y.binary(op, scalar));
    let y = [Eq, Ne, Lt, Le].into_iter().fold(y, |y, op| y.binary(op, x).select(y, 1.0));
    TYPES.into_iter().fold(y, |y, ty| y.convert(ty).convert(x.ty()).max(x))
}

/// Recipes, each with the element types of its inputs and outputs.
fn samples() -> Vec<(Recipe, Vec<Option<DType>>, Vec<DType>)> {
    let formats = [Format::F16, Format::Bf16, Format::F32, Format::F64];
    let integers = [1, 2, 4, 8].into_iter().flat_map(|bytes| [DType::Signed(bytes), DType::Unsigned(bytes)]);
    let floats = formats.into_iter().flat_map(|format| [DType::Real(format), DType::Complex(format)]);
    let dtypes = Vec::from_iter(integers.chain(floats).chain([DType::Bool]));
    let copies = Program::new(|builder| {
        let copy =
            |(input, &dtype)| builder.load(input, dtype).into_iter().map(move |part| part.narrow(dtype));
        dtypes.iter().enumerate().flat_map(copy).collect()
    });

    let registers = Vec::from(TYPES.map(Type::dtype));
    let inputs =
        Vec::from_iter(registers.iter().map(|&dtype| (dtype != DType::Unsigned(8)).then_some(dtype)));
    let loads = Program::new(|builder| {
        (0..).zip(TYPES).flat_map(|(input, ty)| builder.load(input, ty.dtype())).collect()
    });
    let operations = loads
        .clone()
        .then(|builder, values| values.into_iter().map(|x| every_operation(builder, x)).collect());
    let largest = Recipe::reduction(
        loads,
        |a, b| a.iter().zip(b).map(|(&a, &b)| a.max(b)).collect(),
        |state| Vars::from(state),
    );
    let mut samples = Vec::from_iter(
        [Recipe::map(operations), largest.clone().scanning(0), largest]
            .map(|recipe| (recipe, inputs.clone(), registers.clone())),
    );
    samples.push((Recipe::map(copies), dtypes.iter().copied().map(Some).collect(), dtypes));
    samples
}

pub(crate) fn compile(target: Target) {
    let nvrtc = Nvrtc::any();
    samples().par_iter().enumerate().for_each(|(place, (recipe, inputs, outputs))| {
        let text = Text { recipe, outputs, inputs, digits: DIGIT_STEP, is_indirect: place == 1 };
        let operands = text.targets() + inputs.len();
        let axis = Axis { len: 9, strides: vec![0; operands].into(), is_folded: false };
        let nest = Nest::merged(vec![std::ptr::null_mut(); operands].into(), vec![axis]);
        let walk = Walk::map(&nest, Workload { threads: 1, items: 1, cost: 1 });
        let bytes = 8 * job::words(recipe, &nest.starts, &walk, DIGIT_STEP, true).len();

        let source = ("generated.cu", &*format!("{text}static_assert(sizeof(Job) == {bytes});"));
        let request = Request {
            source,
            headers: HEADERS,
            kernels: &["fused".into()],
            target,
            contracts: false,
            optimizes: false,
        };
        assert_eq!(nvrtc.compile(&request).unwrap_or_else(|error| panic!("{error}")).symbols.len(), 1);
    });
}
