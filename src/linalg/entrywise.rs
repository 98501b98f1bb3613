//! Formulas over the entries of matrices, each of which runs as one pass on their device.
//!
//! Operands broadcast: a row, a column, a single entry or a single member stands for as many as are needed. A result
//! is rounded to the type of the matrix that it goes to.

use std::array::from_fn;

use self::Arg::Of;
use crate::Result;
use crate::backend::fused::{self, Builder, Input, Type, Var};
use crate::backend::{MatMut, MatRef, Workspace};
use crate::formula::{Formula, Reduction, Value, random};
use crate::types::element::{DType, HasDType};

/// An operand of a formula.
#[derive(Clone, Copy)]
pub(crate) enum Arg<'a> {
    Of(MatRef<'a>),
    /// The number of an entry's row, as an f64.
    Row,
    Col,
    /// A run-time scalar. Unlike a constant in the formula, it may change without compiling a new kernel.
    Scalar(f64),
}

/// The members, rows and columns of a pass.
type Shape = [usize; 3];

fn shape_of(a: MatRef) -> Shape {
    [a.batch_size(), a.rows(), a.cols()]
}

/// The broadcast shape of the matrix `args`.
fn common_shape(args: &[Arg]) -> Shape {
    args.iter().fold([1; 3], |shape, arg| match arg {
        Arg::Of(a) => from_fn(|axis| if shape[axis] == 1 { shape_of(*a)[axis] } else { shape[axis] }),
        _ => shape,
    })
}

fn inputs<'a>(args: &[Arg<'a>], shape: Shape) -> Vec<Input<'a>> {
    // An update adds one more.
    let mut inputs = Vec::with_capacity(args.len() + 1);
    inputs.extend(args.iter().filter_map(|arg| match arg {
        Arg::Of(a) => Some(a.into_strided().into()),
        Arg::Row => Some(Input::index(&shape, 1)),
        Arg::Col => Some(Input::index(&shape, 2)),
        Arg::Scalar(_) => None,
    }));
    inputs
}

/// Loads the `args` in order. `next` is the index of the next input, and advances past those that they use.
fn load<'b, const N: usize>(builder: &'b Builder, args: &[Arg; N], next: &mut usize) -> [Value<'b>; N] {
    let mut input = |dtype: DType| {
        *next += 1;
        Value::new(dtype, &builder.load(*next - 1, dtype))
    };
    from_fn(|place| match args[place] {
        Arg::Of(a) => conjugated_like(a, input(a.dtype())),
        Arg::Row | Arg::Col => input(usize::DTYPE).widened(),
        Arg::Scalar(value) => builder.scalar(Type::F64, Type::F64.encode(value)).into(),
    })
}

fn conjugated_like<'b>(a: MatRef, value: Value<'b>) -> Value<'b> {
    if a.is_conjugated() { value.conj() } else { value }
}

/// `dst ← f(args)`.
pub(crate) fn map<const N: usize>(
    dst: MatMut,
    args: [Arg; N],
    f: impl Fn([Value; N]) -> Value,
) -> Result<()> {
    let shape = shape_of(dst.view());
    let formula = Formula::new(&shape, inputs(&args, shape), |builder| {
        conjugated_like(dst.view(), f(load(builder, &args, &mut 0)).cast(dst.dtype()))
    });
    formula.run(None, dst.into_strided())
}

/// `f(args)` in a new column-major matrix of its type, which has the broadcast shape of the matrix `args`.
pub(crate) fn mapped<const N: usize>(args: [Arg; N], f: impl Fn([Value; N]) -> Value) -> Result<Workspace> {
    let Arg::Of(first) = args[0] else { unreachable!("the first argument is a matrix") };
    let shape @ [members, rows, cols] = common_shape(&args);
    let formula = Formula::new(&shape, inputs(&args, shape), |builder| f(load(builder, &args, &mut 0)));
    let mut results = Workspace::new(first.backend(), formula.dtype(), members, (rows, cols))?;
    formula.run(None, results.view_mut().into_strided()).map(|()| results)
}

/// `dst ← f(dst, args)`.
pub(crate) fn update<const N: usize>(
    dst: MatMut,
    args: [Arg; N],
    f: impl for<'b> Fn(Value<'b>, [Value<'b>; N]) -> Value<'b>,
) -> Result<()> {
    let shape = shape_of(dst.view());
    let formula = Formula::new(&shape, inputs(&args, shape), |builder| {
        let mut next = 0;
        let (others, [own]) =
            (load(builder, &args, &mut next), load(builder, &[Arg::Of(dst.view())], &mut next));
        conjugated_like(dst.view(), f(own, others).cast(dst.dtype()))
    });
    formula.update(dst.into_strided())
}

/// Reduces `f(args)` along the axes on which `dst` has length one. The pass has the broadcast shape of the matrix `args`.
pub(crate) fn reduce_into<const N: usize>(
    dst: MatMut,
    reduction: Reduction,
    args: [Arg; N],
    f: impl Fn([Value; N]) -> Value,
) -> Result<()> {
    let shape = common_shape(&args);
    let formula = Formula::new(&shape, inputs(&args, shape), |builder| f(load(builder, &args, &mut 0)));
    assert!(reduction.dtype(formula.dtype()) == dst.dtype() && !dst.is_conjugated());
    formula.run(Some(reduction), dst.into_strided())
}

/// Like [`reduce_into`], with a new f64 matrix of this shape for each member.
pub(crate) fn reduced_to<const N: usize>(
    (rows, cols): (usize, usize),
    reduction: Reduction,
    args: [Arg; N],
    f: impl Fn([Value; N]) -> Value,
) -> Result<Workspace> {
    let Arg::Of(first) = args[0] else { unreachable!("the first argument is a matrix") };
    let mut results = first.workspace_of(reduction.dtype(f64::DTYPE), rows, cols)?;
    reduce_into(results.view_mut(), reduction, args, f).map(|()| results)
}

/// Reduces `f(args)` over all members too, to one number on the host.
pub(crate) fn total<A: crate::Element, const N: usize>(
    reduction: Reduction,
    args: [Arg; N],
    f: impl Fn([Value; N]) -> Value,
) -> Result<A> {
    let Arg::Of(first) = args[0] else { unreachable!("the first argument is a matrix") };
    let mut result = Workspace::new(first.backend(), A::DTYPE, 1, (1, 1))?;
    reduce_into(result.view_mut(), reduction, args, f)?;
    Ok(result.to_vec()?[0])
}

/// A flag: one where the `condition` holds and zero elsewhere, as an f64.
pub(crate) fn one_if(condition: Var) -> Value {
    condition.convert(Type::F64).into()
}

/// Whether any of the f64 `flags` of any member is above zero. On a GPU, this synchronizes with the host.
pub(crate) fn any(flags: MatRef) -> Result<bool> {
    total(Reduction::Any, [Of(flags)], |[flag]| flag.re.gt(0.0).into())
}

/// Whether `is_bad` holds for no entry. The first argument is a matrix.
pub(crate) fn holds_nowhere<const N: usize>(
    args: [Arg; N],
    is_bad: impl for<'b> Fn([Value<'b>; N]) -> Var<'b>,
) -> Result<bool> {
    match args[0] {
        Of(first) if first.is_empty() => Ok(true),
        _ => total(Reduction::Any, args, |values| is_bad(values).into()).map(|any: bool| !any),
    }
}

/// The `flags`, unless all are zero.
pub(crate) fn if_any(flags: Option<MatRef>) -> Result<Option<MatRef>> {
    Ok(if flags.map_or(Ok(false), any)? { flags } else { None })
}

/// Row `i` of `dst` becomes row `rows[i]` of `src`, for a column `rows` of `usize`. The stored values are copied.
pub(crate) fn gather_rows(dst: MatMut, src: MatRef, rows: MatRef) -> Result<()> {
    let indices =
        rows.into_strided().broadcast(&shape_of(dst.view())).expect("there is an index for each row");
    fused::gather(dst.into_strided(), src.into_strided(), 1, 0, indices)
}

/// Fills `dst` with standard normal numbers, which are the same every time.
pub(crate) fn fill_with_noise(dst: MatMut) -> Result<()> {
    random::normal(&shape_of(dst.view()), dst.dtype(), 0x5EED).run(None, dst.into_strided())
}
