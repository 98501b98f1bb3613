//! Contractions of tensors.

mod subscripts;

use std::iter::zip;

use ndarray::IxDyn;
use subscripts::Subscripts;

use crate::array::{Build, build, build_uninit};
use crate::backend::fused::Shape;
use crate::backend::{Layout, View};
use crate::dispatch::contraction::{INDEX_LIMIT, aligned, contract};
use crate::dispatch::shapes::has_axis;
use crate::types::error::{Result, require};
use crate::{Numeric, Operand, OperandMut};

/// The most operands of a contraction.
const OPERAND_LIMIT: usize = 32;

/// The operands of [`einsum`]: a tuple of up to 12 references to arrays of one element type, or a slice of up to 32 references to arrays of
/// one type. Sealed.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a list of operands",
    label = "not a tuple of references to arrays of one numeric element",
    note = "write `(&a, &b)`, or `(&a,)` for one operand"
)]
pub trait Operands: Sealed {
    /// An array of the first operand's kind.
    type Output: OperandMut<Dim = IxDyn> + Build;
}

pub trait Sealed {
    fn erased(&self) -> Vec<View<'_>>;
}

macro_rules! tuples {
    ($($first:ident $(, $rest:ident)*)?) => {$(
        impl<A: Numeric, $first: Operand<Elem = A> + ?Sized $(, $rest: Operand<Elem = A> + ?Sized)*> Operands for (&$first, $(&$rest,)*) {
            type Output = $first::Owned<A, IxDyn>;
        }

        impl<$first: Operand + ?Sized $(, $rest: Operand + ?Sized)*> Sealed for (&$first, $(&$rest,)*) {
            #[expect(non_snake_case, reason = "each operand is named for its type")]
            fn erased(&self) -> Vec<View<'_>> {
                let ($first, $($rest,)*) = *self;
                vec![$first.erased() $(, $rest.erased())*]
            }
        }

        tuples!($($rest),*);
    )?};
}
tuples!(X12, X11, X10, X9, X8, X7, X6, X5, X4, X3, X2, X1);

impl<A: Numeric, X: Operand<Elem = A> + ?Sized> Operands for &[&X] {
    type Output = X::Owned<A, IxDyn>;
}

impl<X: Operand + ?Sized> Sealed for &[&X] {
    fn erased(&self) -> Vec<View<'_>> {
        self.iter().map(|operand| operand.erased()).collect()
    }
}

/// A sum of products of the `operands`, in NumPy's notation. The result is row-major, and of the first operand's kind.
///
/// ```
/// use ndarray::array;
/// use ndarray_accel::einsum;
///
/// let (a, x) = (array![[1.0, 2.0], [3.0, 4.0]], array![1.0, -1.0]);
/// assert_eq!(einsum("ij,j->i", (&a, &x))?, array![-1.0, -1.0].into_dyn());
/// assert_eq!(einsum("i,ij,jk,k", (&x, &a, &a, &x))?[[]], 4.0); // A² is never formed
/// assert_eq!(einsum("...ii->...i", (&a,))?, array![1.0, 4.0].into_dyn());
/// # Ok::<(), ndarray_accel::Error>(())
/// ```
///
/// - Each operand has a letter, a–z or A–Z, for each axis. A letter that the output lacks is summed over, and one that is repeated within an
///   operand takes a diagonal. Axes of length one broadcast. Nothing is conjugated.
/// - `...` stands for an operand's other axes, which broadcast from the right.
/// - Without `->`, the output has the axes under the ellipsis, and then the letters that occur once, in ASCII order.
/// - The operands are paired in the order that costs least. Beyond eight operands, the first pairs may be chosen greedily.
/// - Sums are as accurate as those of [`matmul`](crate::MatrixExt::matmul) and [`sum`](crate::Expr::sum). Integers wrap. f16 and bf16 are
///   computed in f32, and rounded at the end.
///
/// # Errors
/// - [`InvalidArgument`](crate::Error::InvalidArgument) if the subscripts are malformed, or are for another number of operands.
/// - [`Shape`](crate::Error::Shape) if an operand has another number of axes, or an index has two lengths.
/// - [`TooLarge`](crate::Error::TooLarge) past 32 operands, 64 axes under an ellipsis, or 2⁴⁴ terms in a step that is no matrix product.
pub fn einsum<O: Operands>(subscripts: &str, operands: O) -> Result<O::Output> {
    let operands = operands.erased();
    contracted("einsum", &parse(subscripts, &operands)?, &operands)
}

fn parse(subscripts: &str, operands: &[View]) -> Result<Subscripts> {
    let count = operands.len();
    require!(
        count <= OPERAND_LIMIT,
        TooLarge,
        "einsum",
        "{count} operands are past the limit of {OPERAND_LIMIT}"
    );
    Subscripts::parse(subscripts, operands)
}

pub(super) fn tensordot<X: Build>(a: View, b: View, of_a: &[usize], of_b: &[usize]) -> Result<X> {
    let subscripts = paired(a.shape(), b.shape(), of_a, of_b)?;
    contracted("tensordot", &subscripts, &[a, b])
}

/// The subscripts that sum over these pairs of axes, of arrays of shapes `a` and `b`.
fn paired(a: &[usize], b: &[usize], of_a: &[usize], of_b: &[usize]) -> Result<Subscripts> {
    const OPERATION: &str = "tensordot";
    let ranks = a.len() + b.len();
    require!(
        ranks <= INDEX_LIMIT,
        TooLarge,
        OPERATION,
        "the operands have {ranks} axes, past the limit of {INDEX_LIMIT}"
    );
    require!(of_a.len() == of_b.len(), Shape, OPERATION, "the axes {of_a:?} and {of_b:?} do not pair up");
    for (shape, axes) in [(a, of_a), (b, of_b)] {
        for (place, &axis) in axes.iter().enumerate() {
            has_axis(OPERATION, shape, axis)?;
            require!(!axes[..place].contains(&axis), Shape, OPERATION, "{axes:?} names axis {axis} twice");
        }
    }
    for (&first, &second) in zip(of_a, of_b) {
        require!(
            a[first] == b[second],
            Shape,
            OPERATION,
            "axis {first} of shape {a:?} and axis {second} of shape {b:?} differ in length"
        );
    }
    let mut lengths = Shape::from_slice(a);
    let second =
        Shape::from_iter((0..b.len()).map(|axis| match of_b.iter().position(|&summed| summed == axis) {
            Some(pair) => of_a[pair],
            None => {
                lengths.push(b[axis]);
                lengths.len() - 1
            }
        }));
    let result = (0..lengths.len()).filter(|index| !of_a.contains(index)).collect();
    Ok(Subscripts { lengths, operands: vec![(0..a.len()).collect(), second], result })
}

fn contracted<X: Build>(operation: &'static str, subscripts: &Subscripts, operands: &[View]) -> Result<X> {
    let Subscripts { lengths, result, .. } = subscripts;
    let (location, layout) = (
        operands[0].location(),
        Layout::row_major(&Shape::from_iter(result.iter().map(|&index| lengths[index]))),
    );
    if lengths.contains(&0) {
        return build(operation, location, layout, |sums| sums.backend().zero(sums));
    }
    let operands = Vec::from_iter(
        zip(operands, &subscripts.operands)
            .map(|(operand, indices)| aligned(operand.view(), indices, lengths.len())),
    );
    // SAFETY: `contract` writes every element, and reads none before that.
    unsafe {
        build_uninit(operation, location, layout, |array| {
            contract(operation, aligned(array, result, lengths.len()), &operands)
        })
    }
}
