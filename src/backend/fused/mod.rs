//! A fused pass: one program run for every element of some arrays, with or without a reduction at its end.

mod builder;
mod cache;
mod input;
mod program;

use std::cell::OnceCell;
use std::cmp::Reverse;
use std::hash::Hash;
use std::iter::zip;

pub(crate) use builder::{Builder, Term, Var, Vars};
pub(crate) use input::{Input, Rearrangement};
pub(crate) use program::{Binary, Program, Type, Unary};
pub(super) use program::{Id, Node, Op};
use smallvec::SmallVec;

use super::cpu::Plan;
use super::view::nest::PerOperand;
use super::{Axis, Backend, Nest, View, ViewMut};
use crate::Result;
use crate::tuning::fused::LEAST_TILED_SIDE;
use crate::types::element::{DType, HasDType};

pub(crate) type Shape = SmallVec<[usize; 4]>;

/// What a pass computes.
#[derive(Clone)]
pub(crate) struct Recipe {
    /// The program from the inputs' elements to those of the outputs, or else to a state of the `fold`.
    pub body: Program,
    pub fold: Option<Fold>,
    /// The source of a [`gather`], for a backend that would rather copy than run the body.
    pub(super) gathered: Option<Slices>,
}

/// The slices of an array that a [`gather`] chooses from.
#[derive(Clone, Copy)]
pub(super) struct Slices {
    /// The index value that selects the first slice.
    pub first: usize,
    /// The position of the last slice, counted from the first.
    pub last: usize,
    /// The bytes from one slice to the next.
    pub stride: isize,
}

/// A reduction, as an operation on states that is associative and commutative up to rounding. A backend may
/// therefore join them in any order, and never needs a neutral state.
#[derive(Clone)]
pub(crate) struct Fold {
    /// The program that joins two states into one.
    pub(super) join: Program,
    /// A shorter `join`, for when all the second state's elements have later counts than the first's.
    pub(super) join_later: Option<Program>,
    /// The program that turns a state into the outputs' elements.
    pub(super) finish: Program,
    /// The axis of a scan, along which every partial result is stored. If `None`, the axes that the outputs lack are reduced.
    pub scan_axis: Option<usize>,
    /// What the states are, if they are of a known kind, and the nodes of the body that hold the parts of an element.
    pub(super) shortcut: Option<(Shortcut, SmallVec<[Id; 2]>)>,
}

/// A sum of squares below this may have lost digits to underflow.
pub(crate) const LEAST_SAFE_SQUARES: f64 = f64::from_bits((1023 - 900) << 52);

/// No sum of f64 overflows once its terms have been divided by this.
pub(crate) const SHRINKAGE: f64 = u64::MAX as f64;

/// The kinds of state of the common reductions, which a backend may compute by a loop of its own in place of `join`.
///
/// A sum is taken at each of the `scales`, of which the first is one. `finish` ignores the others wherever the first is finite
/// and, for squares, at least [`LEAST_SAFE_SQUARES`].
#[derive(Clone, Copy)]
pub(crate) enum Shortcut {
    /// For each scale, the f64 sum of each part.
    Sums { scales: &'static [f64] },
    /// For each scale, the f64 sum of the squared moduli.
    Squares { scales: &'static [f64] },
    /// A value that `finish` ignores, and then as `Squares`, for this `share` of each element's distance from the mean.
    Deviations { share: f64, scales: &'static [f64] },
    /// The state of `ln_sum_exp`: the maximum `m`, and `Σ exp(x − m) − 1`.
    Exponentials,
    /// The extreme, or NaN. Its place is the least value that the last input, a counter, has at such an element.
    Extreme { is_largest: bool, with_place: bool },
    /// The number of elements that are true, or as a `bool` whether there is any.
    Count,
    /// The state of a scan: for each part an f64 sum and its rounding error, and then the sums of the parts over [`SHRINKAGE`].
    CompensatedSums,
}

impl Recipe {
    pub fn map(body: Program) -> Self {
        Self { body, fold: None, gathered: None }
    }

    pub fn reduction(
        body: Program,
        join: impl for<'b> FnOnce(&[Var<'b>], &[Var<'b>]) -> Vars<'b>,
        finish: impl for<'b> FnOnce(&[Var<'b>]) -> Vars<'b>,
    ) -> Self {
        let join = joining(&body, join);
        let finish = Program::new(|builder| finish(&state(builder, &body, 0)));
        Self {
            fold: Some(Fold { join, join_later: None, finish, scan_axis: None, shortcut: None }),
            ..Self::map(body)
        }
    }

    /// Gives this reduction a `join` that is right wherever its second state comes from further along a reduced axis.
    pub fn with_join_later(mut self, join: impl for<'b> FnOnce(&[Var<'b>], &[Var<'b>]) -> Vars<'b>) -> Self {
        if let Some(fold) = &mut self.fold {
            fold.join_later = Some(joining(&self.body, join));
        }
        self
    }

    /// Says that the body of this reduction goes on from the program of its `elements`, to states of this kind.
    pub fn with_shortcut(mut self, elements: &Program, kind: Option<Shortcut>) -> Self {
        assert!(self.body.nodes().starts_with(elements.nodes()));
        if let Some(fold) = &mut self.fold {
            fold.shortcut = kind.map(|kind| (kind, SmallVec::from_slice(elements.results())));
        }
        self
    }

    /// The fold, for a body or a use that its shortcut does not describe.
    fn general_fold(&self) -> Option<Fold> {
        self.fold.clone().map(|fold| Fold { shortcut: None, join_later: None, ..fold })
    }

    /// The same reduction, keeping every partial result along `axis`.
    pub fn scanning(self, axis: usize) -> Self {
        Self { fold: self.fold.map(|fold| Fold { scan_axis: Some(axis), ..fold }), ..self }
    }

    pub fn has_shortcut(&self) -> bool {
        self.fold.as_ref().is_some_and(|fold| fold.shortcut.is_some())
    }

    pub fn scan_axis(&self) -> Option<usize> {
        self.fold.as_ref()?.scan_axis
    }

    /// The element types of arrays that hold a state, one for each of its values.
    pub fn state_dtypes(&self) -> impl ExactSizeIterator<Item = DType> {
        self.body.result_types().map(Type::dtype)
    }

    /// The first half of a reduction in two stages: its outputs are the states themselves.
    pub fn unfinished(&self) -> Self {
        let finish = self.unchanged_state();
        Self { fold: self.general_fold().map(|fold| Fold { finish, ..fold }), ..Self::map(self.body.clone()) }
    }

    /// The second half of a reduction in two stages: its inputs are the states that `unfinished` has stored.
    pub fn resumed(&self) -> Self {
        Self { fold: self.general_fold(), ..Self::map(Program::new(|builder| self.load_state(builder, 0))) }
    }

    /// This scan with a carried-in state joined at its first index. After the `present` inputs come the index along the
    /// scanned axis, and then the carried state.
    pub fn with_carry(&self, present: usize) -> Self {
        let fold = self.fold.as_ref().expect("only a scan has a carry");
        let body = self.body.clone().then(|builder, own| {
            let is_first = builder.load(present, u64::DTYPE)[0].eq(0.0);
            let both = self.load_state(builder, present + 1).into_iter().chain(own.clone());
            let joined = builder.call(&fold.join, &Vars::from_iter(both));
            joined.into_iter().zip(own).map(|(joined, own)| is_first.select(joined, own)).collect()
        });
        Self { fold: self.general_fold(), ..Self::map(body) }
    }

    fn load_state<'b>(&self, builder: &'b Builder, first_input: usize) -> Vars<'b> {
        (first_input..)
            .zip(self.state_dtypes())
            .flat_map(|(input, dtype)| builder.load(input, dtype))
            .collect()
    }

    /// Whether the axes that the outputs lack are reduced.
    pub(super) fn reduces(&self) -> bool {
        self.fold.is_some() && self.scan_axis().is_none()
    }

    /// The program that gives its state as its results.
    pub(super) fn unchanged_state(&self) -> Program {
        Program::new(|builder| state(builder, &self.body, 0))
    }

    #[cfg(feature = "cuda")]
    pub(super) fn programs(&self) -> impl Iterator<Item = &Program> {
        [&self.body].into_iter().chain(self.fold.iter().flat_map(|fold| [&fold.join, &fold.finish]))
    }

    /// The program whose results are stored.
    pub(super) fn last_program(&self) -> &Program {
        self.fold.as_ref().map_or(&self.body, |fold| &fold.finish)
    }
}

fn joining(body: &Program, join: impl for<'b> FnOnce(&[Var<'b>], &[Var<'b>]) -> Vars<'b>) -> Program {
    let join =
        Program::new(|builder| join(&state(builder, body, 0), &state(builder, body, body.results().len())));
    assert!(join.result_types().eq(body.result_types()) && join.scalars().is_empty());
    join
}

fn state<'b>(builder: &'b Builder, body: &Program, first: usize) -> Vars<'b> {
    (first..).zip(body.result_types()).map(|(place, ty)| builder.state(place, ty)).collect()
}

/// A recipe with matching operands, all on one backend. Every address that it can form is valid for the pass to use.
pub(crate) struct Pass {
    pub(super) recipe: Recipe,
    pub(super) outputs: SmallVec<[DType; 4]>,
    /// `None` for a counter.
    pub(super) inputs: SmallVec<[Option<DType>; 4]>,
    pub(super) nest: Nest,
    /// What the CPU has worked out for the pass, which holds for any addresses and scalars.
    pub(super) cpu_plans: OnceCell<Vec<Plan>>,
}

impl Pass {
    fn new(recipe: Recipe, shape: &[usize], outputs: &[ViewMut], inputs: &[Input]) -> Self {
        for node in recipe.body.nodes() {
            assert!(recipe.gathered.is_some() || !matches!(node.op, Op::Gather { .. }));
            if let Op::Load { input, part } | Op::Gather { input, part, .. } = node.op {
                let dtype = inputs[usize::from(input)].dtype();
                assert!(Type::of(dtype) == node.ty && usize::from(part) < dtype.parts());
            }
        }
        let parts = |output: &ViewMut| std::iter::repeat_n(Type::of(output.dtype()), output.dtype().parts());
        assert!(outputs.iter().flat_map(parts).eq(recipe.last_program().result_types()));
        Self {
            outputs: outputs.iter().map(ViewMut::dtype).collect(),
            inputs: inputs.iter().map(|input| input.array().map(View::dtype)).collect(),
            nest: nest(&recipe, shape, outputs, inputs),
            recipe,
            cpu_plans: OnceCell::new(),
        }
    }
}

/// The first part of a cached pass's key.
#[derive(Hash)]
enum Kind {
    Map,
    Reduction,
    Gather,
}

/// Runs `recipe` over the indices of `shape`. Every input and output has that shape, except that a reduced axis has
/// length one in the outputs.
///
/// An input may be an output itself, element for element. All workspace is allocated before any output is written.
pub(crate) fn evaluate(
    recipe: &Recipe,
    shape: &[usize],
    outputs: &mut [ViewMut],
    inputs: &[Input],
) -> Result<()> {
    assert!(recipe.gathered.is_none());
    if outputs[0].is_empty() {
        return Ok(());
    }
    common_backend(outputs, inputs).evaluate(&Pass::new(recipe.clone(), shape, outputs, inputs))
}

/// Like [`evaluate`], for a `program` with no fold, whose `inputs` broadcast to the `outputs`.
pub(crate) fn map(program: &Program, outputs: &mut [ViewMut], inputs: &[Input]) -> Result<()> {
    let shape = Shape::from_slice(outputs[0].shape());
    cache::evaluate(program, Kind::Map, outputs, inputs, || {
        let inputs = inputs.iter().map(|input| input.broadcast(&shape)).collect();
        (Recipe::map(program.clone()), shape, inputs)
    })
}

/// Like [`map`], with the `outputs` themselves as the last inputs.
pub(crate) fn update<'a>(
    program: &Program,
    outputs: &mut [ViewMut<'a>],
    mut inputs: Vec<Input<'a>>,
) -> Result<()> {
    // SAFETY: only the pass that writes the outputs reads their aliases, element for element.
    inputs.extend(outputs.iter().map(|output| Input::from(unsafe { output.alias() })));
    map(program, outputs, &inputs)
}

/// Like [`evaluate`], for a reduction of these `elements`. `describe` gives its recipe, shape and inputs, and is called only if
/// this thread has not lately run the same `kind` of reduction on the same layouts.
pub(crate) fn reduce<'a>(
    elements: &Program,
    kind: impl Hash,
    output: ViewMut,
    inputs: &[Input<'a>],
    describe: impl FnOnce() -> (Recipe, Shape, Vec<Input<'a>>),
) -> Result<()> {
    cache::evaluate(elements, (Kind::Reduction, kind), &mut [output], inputs, describe)
}

/// `dst[…, i, …] ← src[…, indices[…, i, …] − first, …]` along `axis`. `indices` has the shape of `dst`.
///
/// `src` holds the slices from index `first` on. Where an index is below `first`, `dst` is left unchanged. An index
/// that is too high gets the last slice.
pub(crate) fn gather(dst: ViewMut, src: View, axis: usize, first: usize, indices: View) -> Result<()> {
    assert!(dst.dtype() == src.dtype() && indices.dtype() == usize::DTYPE);
    // A GPU's thread then moves more for each index that it reads.
    let fastest = dst.rank() - 1;
    if dst.dtype().size() < 16
        && indices.strides()[fastest] == 0
        && axis < fastest
        && dst.has_wide_words()
        && src.has_wide_words()
    {
        let dst = dst.into_wide_words();
        let indices = indices.along(fastest, 0..dst.shape()[fastest]);
        return gather(dst, src.into_wide_words(), axis, first, indices);
    }
    let (last, stride) = (src.shape()[axis] - 1, src.strides()[axis] * src.dtype().size() as isize);
    let (dst, slice) = (dst.into_words(), src.along(axis, 0..1).into_words());
    let (dtype, shape) = (dst.dtype(), Shape::from_slice(dst.shape()));
    let body = || {
        Program::new(|builder| {
            let [index, first_held] =
                [builder.load(1, usize::DTYPE)[0], builder.scalar(Type::U64, first as u64)];
            let steps = (index - first_held).min(builder.scalar(Type::U64, last as u64)).convert(Type::I64);
            let new = builder.gather(0, dtype, steps * builder.scalar(Type::I64, stride as u64));
            if first == 0 {
                return new;
            }
            zip(builder.load(2, dtype), new).map(|(old, new)| index.lt(first_held).select(old, new)).collect()
        })
    };
    let mut inputs = vec![Input::from(slice).broadcast(&shape), indices.into()];
    // SAFETY: only the pass that writes `dst` reads the alias, element for element.
    inputs.extend((first > 0).then(|| unsafe { dst.alias() }.into()));
    cache::evaluate(&Program::default(), (Kind::Gather, first, last, stride), &mut [dst], &inputs, || {
        (
            Recipe { gathered: Some(Slices { first, last, stride }), ..Recipe::map(body()) },
            shape.clone(),
            inputs.clone(),
        )
    })
}

fn common_backend(outputs: &[ViewMut], inputs: &[Input]) -> &'static dyn Backend {
    let (backend, arrays) = (outputs[0].backend(), inputs.iter().filter_map(Input::array));
    assert!(
        arrays
            .map(View::backend)
            .chain(outputs[1..].iter().map(ViewMut::backend))
            .all(|other| other == backend)
    );
    backend
}

/// The loops of a pass, in the memory order of its largest arrays.
fn nest(recipe: &Recipe, shape: &[usize], outputs: &[ViewMut], inputs: &[Input]) -> Nest {
    assert!(!shape.contains(&0) && inputs.iter().all(|input| input.layout().shape[..] == *shape));
    let kept = outputs[0].shape();
    assert!(kept.len() == shape.len() && outputs.iter().all(|output| output.shape() == kept));
    assert!(zip(kept, shape).all(|(&kept, &len)| kept == len || recipe.reduces() && kept == 1));

    let read = inputs.iter().map(|input| input.array().map_or(0, View::distinct_bytes));
    let bytes = PerOperand::from_iter(outputs.iter().map(ViewMut::bytes).chain(read));
    let mut arrays = PerOperand::from_iter((0..bytes.len()).filter(|&operand| bytes[operand] > 0));
    arrays.sort_by_key(|&operand| Reverse(bytes[operand]));
    let operands = outputs.iter().map(ViewMut::addressing).chain(inputs.iter().map(Input::addressing));
    let is_folded = |axis: usize| kept[axis] < shape[axis] || recipe.scan_axis() == Some(axis);
    let mut nest = Nest::new(shape, &PerOperand::from_iter(operands), &arrays, is_folded);
    if recipe.fold.is_some() && !nest.axes.iter().any(|axis| axis.is_folded) {
        nest.axes.push(Axis { is_folded: true, ..nest.axes[0].stepped(1, 0) });
    }
    let fills_tiles = |&axis: &usize| nest.axes[0].len.min(nest.axes[axis].len) >= LEAST_TILED_SIDE;
    Nest { crossing: arrays.iter().find_map(|&array| nest.crossing_axis(array).filter(fills_tiles)), ..nest }
}
