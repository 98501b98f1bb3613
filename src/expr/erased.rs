//! An expression without its types, so that users' crates compile only a call for each operation.

use ndarray::Axis;
use smallvec::SmallVec;

use crate::array::{Build, build_uninit};
use crate::backend::fused::{Binary, Rearrangement, Shape, Unary};
use crate::backend::{Layout, Location, View, ViewMut};
use crate::dispatch::fused;
use crate::dispatch::shapes::{can_insert_axis, has_axis};
use crate::formula::{Formula, Reduction, Value, castable};
use crate::types::element::DType;
use crate::types::error::{Error, Result, require};

#[derive(Clone)]
pub struct Erased<'a> {
    /// Operators cannot fail, so the first error waits here until the expression is evaluated.
    formula: Result<Formula<'a>>,
    /// Where the first operand lives, and so where results will.
    pub(super) location: Location,
}

impl<'a> Erased<'a> {
    pub(crate) fn array(array: View<'a>) -> Self {
        Self { location: array.location(), formula: Formula::array(array) }
    }

    pub(crate) fn scalar(dtype: DType, words: [u64; 2]) -> Self {
        Self { formula: Formula::scalar(dtype, words), location: Location::Host }
    }

    pub(crate) fn failed(error: Error) -> Self {
        Self { formula: Err(error), location: Location::Host }
    }

    pub(super) fn formula(&self) -> Result<&Formula<'a>> {
        self.formula.as_ref().map_err(Clone::clone)
    }

    pub(crate) fn shape(&self) -> Result<&[usize]> {
        self.formula().map(Formula::shape)
    }

    fn then(&self, next: impl FnOnce(&Formula<'a>) -> Result<Formula<'a>>) -> Self {
        Self { formula: self.formula().and_then(next), location: self.location }
    }

    pub(crate) fn map(&self, operation: &'static str, apply: &dyn Fn(Value) -> Value) -> Self {
        self.then(|formula| formula.clone().map(operation, apply))
    }

    pub(crate) fn unary(&self, operation: &'static str, op: Unary) -> Self {
        self.map(operation, &|x| x.unary(op))
    }

    fn combine(
        &self,
        operation: &'static str,
        others: &[&Self],
        apply: &dyn for<'b> Fn(&[Value<'b>]) -> Value<'b>,
    ) -> Self {
        self.then(|formula| {
            let others = others.iter().map(|other| other.formula()).collect::<Result<SmallVec<[_; 2]>>>()?;
            formula.clone().combine(operation, &others, apply)
        })
    }

    pub(crate) fn binary(&self, operation: &'static str, op: Binary, other: &Self) -> Self {
        self.combine(operation, &[other], &|values| values[0].binary(op, values[1]))
    }

    /// Like [`binary`](Self::binary), with this expression as the second operand.
    pub(crate) fn binary_from(&self, operation: &'static str, op: Binary, other: &Self) -> Self {
        self.combine(operation, &[other], &|values| values[1].binary(op, values[0]))
    }

    pub(crate) fn select(&self, yes: &Self, no: &Self) -> Self {
        self.combine("if_else", &[yes, no], &|values| values[0].select(values[1], values[2]))
    }

    pub(crate) fn cast(&self, dtype: DType) -> Self {
        self.then(|formula| {
            castable(formula.dtype(), dtype).and_then(|()| formula.clone().map("cast", &|x| x.cast(dtype)))
        })
    }

    pub(crate) fn full_like(&self, words: [u64; 2]) -> Self {
        self.then(|formula| Formula::scalar(formula.dtype(), words)?.broadcast("full_like", formula.shape()))
    }

    /// This expression with the shape of `array`, to which it must broadcast, and with its results where that is.
    pub(crate) fn over(&self, operation: &'static str, array: &View) -> Self {
        Self {
            location: array.location(),
            ..self.then(|formula| formula.clone().broadcast(operation, array.shape()))
        }
    }

    pub(crate) fn indices(&self, axis: usize) -> Self {
        self.then(|formula| {
            has_axis("indices", formula.shape(), axis).map(|()| Formula::index(formula.shape(), axis))
        })
    }

    pub(crate) fn insert_axis(&self, axis: usize) -> Self {
        self.then(|formula| {
            can_insert_axis("insert_axis", formula.shape(), axis)?;
            Ok(formula.rearranged(Rearrangement::InsertAxis(axis)))
        })
    }

    pub(crate) fn reversed_axes(&self) -> Self {
        self.then(|formula| Ok(formula.rearranged(Rearrangement::Reverse)))
    }

    pub(crate) fn eval<X: Build>(&self) -> Result<X> {
        // SAFETY: `eval_into` writes every element, and no expression can read a new array.
        unsafe {
            build_uninit("eval", self.location, self.formula()?.layout(), |array| {
                self.eval_into("eval", array)
            })
        }
    }

    pub(crate) fn eval_into(&self, operation: &'static str, output: ViewMut) -> Result<()> {
        fused::evaluate(operation, self.location, output, self.formula()?)
    }

    /// Reduces the `axes` away, which ascend, and writes every element of `output`, which has the other axes.
    pub(crate) fn reduce_into(
        &self,
        operation: &'static str,
        reduction: Reduction,
        axes: impl Iterator<Item = usize> + Clone,
        output: ViewMut,
    ) -> Result<()> {
        let formula = self.formula()?;
        reduction.check(
            operation,
            formula.shape(),
            axes.clone().map(|axis| formula.shape()[axis]).product(),
        )?;
        fused::reduce(operation, self.location, axes.fold(output, ViewMut::with_new_axis), formula, reduction)
    }

    /// Like [`reduce_into`](Self::reduce_into), for all axes and an `output` of none.
    pub(crate) fn reduce_all(
        &self,
        operation: &'static str,
        reduction: Reduction,
        output: ViewMut,
    ) -> Result<()> {
        self.reduce_into(operation, reduction, 0..self.shape()?.len(), output)
    }

    pub(crate) fn reduce_axis<X: Build>(
        &self,
        operation: &'static str,
        reduction: Reduction,
        axes: &[Axis],
    ) -> Result<X> {
        let whole = self.shape()?;
        axes.iter().try_for_each(|axis| has_axis(operation, whole, axis.0))?;
        let reduced = (0..whole.len()).filter(|&axis| axes.contains(&Axis(axis)));
        require!(reduced.clone().count() == axes.len(), Shape, operation, "{axes:?} names an axis twice");
        let kept = (0..whole.len()).filter(|&axis| !axes.contains(&Axis(axis)));
        let shape = Shape::from_iter(kept.map(|axis| whole[axis]));
        // SAFETY: `reduce_into` writes every element, and no expression can read a new array.
        unsafe {
            build_uninit(operation, self.location, Layout::row_major(&shape), |array| {
                self.reduce_into(operation, reduction, reduced.clone(), array)
            })
        }
    }

    pub(crate) fn cumsum<X: Build>(&self, axis: usize) -> Result<X> {
        let formula = self.formula()?;
        has_axis("cumsum", formula.shape(), axis)?;
        // SAFETY: `cumulative_sum` writes every element, and no expression can read a new array.
        unsafe {
            build_uninit("cumsum", self.location, formula.layout(), |array| {
                fused::cumulative_sum("cumsum", self.location, array, formula, axis)
            })
        }
    }

    /// The products of a dot product along the last axis, which is not broadcast.
    pub(crate) fn products(&self, operation: &'static str, other: &Self) -> Self {
        self.then(|formula| {
            let (first, second) = (formula.shape(), other.shape()?);
            require!(
                !first.is_empty() && first.last() == second.last(),
                Shape,
                operation,
                "shapes {first:?} and {second:?} do not end in the same length"
            );
            self.binary(operation, Binary::Mul, other).formula
        })
    }
}
