//! The formula behind an expression: typed operations, written once as programs over real scalars.

mod accumulation;
mod complex;
mod quantile;
pub(crate) mod random;
mod reduction;
mod value;

pub(crate) use accumulation::add_elements;
pub(crate) use quantile::quantile;
pub(crate) use reduction::Reduction;
use smallvec::SmallVec;
pub(crate) use value::Value;

use crate::backend::fused::{self, Builder, Input, Program, Rearrangement, Recipe, Shape, Type, Vars};
use crate::backend::{Layout, View, ViewMut, common_shape};
use crate::types::element::{DType, HasDType};
use crate::types::error::{Result, require};

/// The most operations in a formula. A GPU takes seconds to compile so many functions.
const OPERATION_LIMIT: usize = 1000;
/// The most real scalar operations in a formula. Joining three such programs must not run out of 16-bit node numbers.
const NODE_LIMIT: usize = 20_000;
/// The most arrays in one pass. A GPU thread keeps an address for each in its registers.
const ARRAY_LIMIT: usize = 64;

#[derive(Clone)]
pub(crate) struct Formula<'a> {
    shape: Shape,
    dtype: DType,
    /// The arrays and counters that the formula reads. Each broadcasts to `shape`.
    inputs: Vec<Input<'a>>,
    /// The program whose results are the parts of an element.
    program: Program,
}

impl<'a> Formula<'a> {
    pub fn new(shape: &[usize], inputs: Vec<Input<'a>>, write: impl FnOnce(&Builder) -> Value) -> Self {
        let mut dtype = DType::Bool;
        let program = Program::new(|builder| write(builder).into_parts(&mut dtype));
        Self { shape: shape.into(), dtype, inputs, program }
    }

    #[inline]
    pub fn array(array: View<'a>) -> Result<Self> {
        let (dtype, shape) = (computable(array.dtype())?, Shape::from_slice(array.shape()));
        Ok(Self { shape, dtype, inputs: vec![array.into()], program: Program::of_input(dtype) })
    }

    /// A constant formula, from an element's `widened_bits`.
    pub fn scalar(dtype: DType, words: [u64; 2]) -> Result<Self> {
        let ty = Type::of(computable(dtype)?);
        Ok(Self::new(&[], Vec::new(), |builder| {
            Value::new(
                dtype,
                &Vars::from_iter(words[..dtype.parts()].iter().map(|&word| builder.scalar(ty, word))),
            )
        }))
    }

    /// The index along `axis` of each element of `shape`.
    pub fn index(shape: &[usize], axis: usize) -> Self {
        Self::new(shape, vec![Input::index(shape, axis)], |builder| {
            Value::new(usize::DTYPE, &builder.load(0, usize::DTYPE))
        })
    }

    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// The arrays that the formula reads.
    pub fn arrays(&self) -> impl Iterator<Item = &View<'a>> {
        self.inputs.iter().filter_map(Input::array)
    }

    /// The array of real elements that the formula is, if it does no more than read one.
    pub fn as_array(&self) -> Option<View<'a>> {
        let [input] = &self.inputs[..] else { return None };
        input
            .array()
            .filter(|array| array.dtype() == self.dtype && self.program.only_loads())?
            .broadcast(&self.shape)
    }

    /// Writes the formula, or its `reduction`, to an `output` on the backend of all its arrays.
    pub fn run(&self, reduction: Option<Reduction>, output: ViewMut) -> Result<()> {
        let Some(reduction) = reduction else {
            return fused::map(&self.program, &mut [output], &self.inputs);
        };
        let (kind, kept) = ((reduction, self.dtype, &self.shape[..]), Shape::from_slice(output.shape()));
        fused::reduce(&self.program, kind, output, &self.inputs, || self.clone().reduced(reduction, &kept))
    }

    /// Like [`run`](Self::run), for a formula that reads the `output` as one more input.
    pub fn update(self, output: ViewMut<'a>) -> Result<()> {
        fused::update(&self.program, &mut [output], self.inputs)
    }

    /// The recipe, shape and inputs of the pass that writes this formula out.
    pub fn into_pass(mut self) -> (Recipe, Shape, Vec<Input<'a>>) {
        self.stretch_inputs();
        (Recipe::map(self.program), self.shape, self.inputs)
    }

    fn stretch_inputs(&mut self) {
        let shorter = self.inputs.iter_mut().filter(|input| input.layout().shape != self.shape);
        shorter.for_each(|input| *input = input.broadcast(&self.shape));
    }

    /// The compact layout in the memory order of the first array that has the whole shape, or else row-major.
    pub fn layout(&self) -> Layout {
        let mut layouts = self.arrays().map(View::layout);
        let whole = layouts.find(|layout| layout.shape == self.shape && !layout.has_repeats());
        whole.map_or_else(|| Layout::row_major(&self.shape), Layout::compacted)
    }

    /// Stretches the formula to `shape`, by ndarray's rules.
    pub fn broadcast(self, operation: &'static str, shape: &[usize]) -> Result<Self> {
        self.fits(operation, shape).map(|()| Self { shape: shape.into(), ..self })
    }

    /// Checks that the formula broadcasts to `shape`.
    pub fn fits(&self, operation: &'static str, shape: &[usize]) -> Result<()> {
        let own = &self.shape;
        require!(
            broadcasts(own, shape),
            Shape,
            operation,
            "the expression has shape {own:?}, which does not broadcast to {shape:?}"
        );
        Ok(())
    }

    pub fn rearranged(&self, how: Rearrangement) -> Self {
        let inputs = self.inputs.iter().map(|input| input.broadcast(&self.shape).rearranged(how)).collect();
        Self { shape: how.of_shape(&self.shape), inputs, dtype: self.dtype, program: self.program.clone() }
    }

    pub fn map(self, operation: &'static str, apply: &dyn Fn(Value) -> Value) -> Result<Self> {
        self.combine(operation, &[], &|values| apply(values[0]))
    }

    /// Applies a function to this formula's value and the `others`', under NumPy's broadcasting.
    pub fn combine(
        self,
        operation: &'static str,
        others: &[&Self],
        apply: &dyn for<'b> Fn(&[Value<'b>]) -> Value<'b>,
    ) -> Result<Self> {
        let Self { mut shape, mut dtype, mut inputs, program } = self;
        for other in others {
            if other.shape == shape || other.shape.is_empty() {
                continue;
            }
            shape = broadcast_shapes(operation, &shape, &other.shape)?;
        }
        let program = program.then(|builder, parts| {
            let own = Value::new(dtype, &parts);
            let others = others.iter().map(|other| {
                let places = SmallVec::<[_; 8]>::from_iter(
                    other.inputs.iter().map(|input| place_in(&mut inputs, input)),
                );
                Value::new(other.dtype, &builder.include(&other.program, &places))
            });
            apply(&SmallVec::<[_; 3]>::from_iter([own].into_iter().chain(others))).into_parts(&mut dtype)
        });
        for (count, limit, things) in [
            (program.operations(), OPERATION_LIMIT, "operations"),
            (program.nodes().len(), NODE_LIMIT, "real operations"),
            (inputs.len(), ARRAY_LIMIT, "arrays"),
        ] {
            require!(
                count <= limit,
                TooLarge,
                operation,
                "an expression of {count} {things} is past the limit of {limit}; evaluate a part of it first"
            );
        }
        Ok(Self { shape, dtype, inputs, program })
    }
}

fn computable(dtype: DType) -> Result<DType> {
    let is_wide = matches!(dtype, DType::Signed(16) | DType::Unsigned(16));
    require!(!is_wide, InvalidArgument, "lazy", "expressions take integers of up to 64 bits, not 128");
    Ok(dtype)
}

/// Checks that elements of `from` can be cast to `to`.
pub(crate) fn castable(from: DType, to: DType) -> Result<()> {
    let keeps_parts = computable(to)?.is_complex() || !from.is_complex();
    require!(
        keeps_parts,
        InvalidArgument,
        "cast",
        "a complex value has no real form; take re, im or abs first"
    );
    Ok(())
}

/// The index of `input` among the `inputs`, to which it is appended if new. So an array is read once however often it is named.
fn place_in<'a>(inputs: &mut Vec<Input<'a>>, input: &Input<'a>) -> usize {
    inputs.iter().position(|known| known.is_same_as(input)).unwrap_or_else(|| {
        inputs.push(input.clone());
        inputs.len() - 1
    })
}

fn broadcasts(from: &[usize], to: &[usize]) -> bool {
    from.len() <= to.len()
        && from.iter().rev().zip(to.iter().rev()).all(|(&own, &len)| own == len || own == 1)
}

fn broadcast_shapes(operation: &'static str, first: &[usize], second: &[usize]) -> Result<Shape> {
    let shape = common_shape(first, second);
    require!(
        broadcasts(first, &shape) && broadcasts(second, &shape),
        Shape,
        operation,
        "shapes {first:?} and {second:?} do not broadcast together"
    );
    Layout::row_major(&shape).checked_bytes(operation, u8::DTYPE).map(|_| shape)
}
