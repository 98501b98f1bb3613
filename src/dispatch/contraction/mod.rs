//! Tensor contractions, a pair of operands at a time.
//!
//! Every tensor here has one axis for each index of the whole contraction, of length one if it lacks that index. So operands broadcast
//! against each other as they are, and a result is the sum over the axes that it lacks.

mod order;
mod product;

use std::iter::zip;

use order::{Indices, Order};
use product::Product;

use super::temporaries::{Temporaries, with_temporaries};
use super::{Work, choose_backend, fused};
use crate::backend::fused::{Input, Shape};
use crate::backend::{Access, Buffer, Cow, Layout, Location, Strided, View, ViewMut, common_shape};
use crate::formula::{Formula, Reduction, Value};
use crate::linalg::cost::Cost;
use crate::types::element::{DType, Format};
use crate::types::error::Result;

/// The most indices in a contraction.
pub(crate) const INDEX_LIMIT: usize = Indices::BITS as usize;

/// `array` with an axis for each of `count` indices, given the index of each of its own axes. Those with the same one give their diagonal.
pub(crate) fn aligned<S: Access>(mut array: Strided<S>, indices: &[usize], count: usize) -> Strided<S> {
    let mut own = Shape::new();
    for &index in indices {
        match own.iter().position(|&earlier| earlier == index) {
            Some(earlier) => array = array.tied(earlier, own.len()),
            None => own.push(index),
        }
    }
    let order = Shape::from_iter((0..count).map(|index| {
        own.iter().position(|&own| own == index).unwrap_or_else(|| {
            own.push(index);
            own.len() - 1
        })
    }));
    (array.rank()..count)
        .fold(array, Strided::with_new_axis)
        .permuted(&order)
        .expect("each axis is named once")
}

/// Writes every element of `result`: the product of the `operands`, summed over the indices that it lacks. All are [`aligned`] and none is
/// empty.
pub(crate) fn contract(operation: &'static str, mut result: ViewMut, operands: &[View]) -> Result<()> {
    let lengths = operands
        .iter()
        .fold(Shape::from_slice(result.shape()), |shape, operand| common_shape(&shape, operand.shape()));
    let order = Order::new(&lengths, &Vec::from_iter(operands.iter().map(indices_of)), indices_of(&result));
    let (location, dtype) = (result.location(), intermediate(result.dtype()));
    let shape_of = |indices: Indices| {
        Shape::from_iter(
            zip(0.., &lengths).map(|(index, &len)| if indices >> index & 1 == 1 { len } else { 1 }),
        )
    };
    for step in &order.steps {
        Layout::row_major(&shape_of(step.indices)).checked_bytes(operation, dtype)?;
    }
    let backend = choose_backend(operation, operands.iter().map(View::location), || {
        let bytes =
            operands.iter().map(View::distinct_bytes).chain([result.bytes()]).map(|bytes| bytes as f64).sum();
        Work { dtype, cost: Cost::from(if product::takes(dtype) { order.products } else { 0.0 }), bytes }
    })?;

    with_temporaries(operation, backend, location.is_host(), |_, temporaries| {
        let steps = Steps { operation, location, temporaries, dtype };
        let mut tensors =
            Vec::from_iter(operands.iter().map(|operand| Some(Strided::of_view(operand.view()))));
        for (number, step) in order.steps.iter().enumerate() {
            let factors = Vec::from_iter(step.factors.iter().filter_map(|&factor| tensors[factor].take()));
            if number + 1 == order.steps.len() {
                return steps.write(result.view_mut(), &factors);
            }
            tensors.push(Some(Strided::of_copy(steps.intermediate(&shape_of(step.indices), &factors)?)));
        }
        unreachable!("there is a last step")
    })
}

fn indices_of(tensor: &Strided<impl Access>) -> Indices {
    zip(0.., tensor.shape()).map(|(index, &len)| Indices::from(len > 1) << index).sum()
}

/// The element type of intermediates. Those of 16-bit floats would overflow or lose their digits.
fn intermediate(dtype: DType) -> DType {
    if matches!(dtype.format(), Some(Format::F16 | Format::Bf16)) { dtype.single() } else { dtype }
}

/// What the steps of one contraction share.
#[derive(Clone, Copy)]
struct Steps {
    operation: &'static str,
    location: Location,
    temporaries: Temporaries,
    /// The element type of the intermediates.
    dtype: DType,
}

impl Steps {
    /// The contraction of one or two `factors` to this `shape`, in whatever layout is fastest to write.
    fn intermediate(self, shape: &[usize], factors: &[Strided<Cow>]) -> Result<Strided<Buffer>> {
        let product = Product::plan(self.dtype, factors, shape, None);
        let like_largest = || {
            let largest = factors.iter().max_by_key(|factor| factor.bytes()).expect("there is a factor");
            Layout::nested(shape, product::in_memory_order(largest.layout(), 0..shape.len()).into_iter())
        };
        let mut tensor = self.temporaries.allocate(
            self.dtype,
            product.as_ref().map_or_else(like_largest, |product| product.layout(shape)),
        )?;
        match product {
            Some(product) => product.run(self, tensor.view_mut()),
            None => self.pass(tensor.view_mut(), &Vec::from_iter(factors.iter().map(Strided::view))),
        }?;
        Ok(tensor)
    }

    fn write(self, result: ViewMut, factors: &[Strided<Cow>]) -> Result<()> {
        match Product::plan(self.dtype, factors, result.shape(), Some(result.view())) {
            Some(product) => product.run(self, result),
            None => self.pass(result, &Vec::from_iter(factors.iter().map(Strided::view))),
        }
    }

    /// Multiplies and sums in one fused pass. A 16-bit float is computed as an f32, so the two may be mixed here.
    fn pass(self, result: ViewMut, factors: &[View]) -> Result<()> {
        let Self { operation, location, .. } = self;
        let shape = factors
            .iter()
            .fold(Shape::from_slice(result.shape()), |shape, factor| common_shape(&shape, factor.shape()));
        Layout::row_major(&shape).checked_bytes(operation, DType::Bool)?;
        let formula = Formula::new(
            &shape,
            factors.iter().map(|factor| Input::from(factor.clone())).collect(),
            |builder| {
                let values = zip(0.., factors)
                    .map(|(input, factor)| Value::new(result.dtype(), &builder.load(input, factor.dtype())));
                values.reduce(|product, value| product * value).expect("there is a factor")
            },
        );
        if shape[..] == *result.shape() {
            return fused::evaluate(operation, location, result, &formula);
        }
        Reduction::Sum.check(operation, &shape, 1)?;
        fused::reduce(operation, location, result, &formula, Reduction::Sum)
    }
}
