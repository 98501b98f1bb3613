//! Each reduction as a state, a way to join two states, and the result that a state stands for.
//!
//! Backends join states in pairs, in an order that the shape and layout fix. Sums of every float are taken in f64.

use std::hash::{Hash, Hasher};
use std::iter::zip;

use smallvec::smallvec;

use super::complex::{Complex, scale};
use super::{Formula, Value};
use crate::backend::fused::{
    Binary, Input, LEAST_SAFE_SQUARES, Recipe, SHRINKAGE, Shape, Shortcut, Term, Type, Var, Vars,
};
use crate::types::element::{DType, HasDType};
use crate::types::error::{Result, require};

/// The most elements in a reduction, since memory does not bound a broadcast shape. This many take a large GPU about a minute.
const ELEMENT_LIMIT: u64 = 1 << 44;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Reduction {
    Sum,
    Product,
    Mean,
    Variance {
        ddof: f64,
    },
    StandardDeviation {
        ddof: f64,
    },
    Min,
    Max,
    /// The place of the first extreme, counted in row-major order over the reduced axes.
    ArgMin,
    ArgMax,
    All,
    Any,
    /// The number of elements that are true, as a `usize`.
    Count,
    Norm,
    LnSumExp,
    /// A sum that is compensated, so that it may be taken in any order, as a scan must.
    CompensatedSum,
}

impl Hash for Reduction {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        std::mem::discriminant(self).hash(hasher);
        if let Self::Variance { ddof } | Self::StandardDeviation { ddof } = self {
            ddof.to_bits().hash(hasher);
        }
    }
}

impl Reduction {
    pub fn dtype(self, terms: DType) -> DType {
        match self {
            Self::Variance { .. } | Self::StandardDeviation { .. } | Self::Norm => terms.part(),
            Self::ArgMin | Self::ArgMax | Self::Count => usize::DTYPE,
            _ => terms,
        }
    }

    /// Rejects a `shape` that is too large to reduce in reasonable time, and a `count` of terms for which there is no result.
    pub fn check(self, operation: &'static str, shape: &[usize], count: usize) -> Result<()> {
        require!(
            shape.iter().product::<usize>() as u64 <= ELEMENT_LIMIT,
            TooLarge,
            operation,
            "shape {shape:?} is past the limit of 2⁴⁴ elements for one pass"
        );
        require!(
            count > 0 || self.of_nothing().is_some(),
            Shape,
            operation,
            "the expression has shape {shape:?}, which leaves no element to take it of"
        );
        if let Self::Variance { ddof } | Self::StandardDeviation { ddof } = self {
            require!(
                (0.0..count as f64).contains(&ddof),
                InvalidArgument,
                operation,
                "ddof is {ddof}, but must be at least 0 and less than the {count} elements"
            );
        }
        Ok(())
    }

    /// What the states of this reduction are, for elements of this type, if they are of a kind that a backend may know.
    fn shortcut(self, dtype: DType) -> Option<Shortcut> {
        let is_double = Type::of(dtype) == Type::F64;
        Some(match self {
            Self::Count | Self::Any => Shortcut::Count,
            _ if !Type::of(dtype).is_float() => return None,
            // A 16-bit result is rounded from f64 at once, which only `finish` does.
            Self::CompensatedSum if Type::needs_no_widening(dtype) => Shortcut::CompensatedSums,
            Self::Sum | Self::Mean => {
                Shortcut::Sums { scales: if is_double { &[1.0, 1.0 / SHRINKAGE] } else { &[1.0] } }
            }
            Self::Norm => Shortcut::Squares { scales: scales(dtype) },
            Self::Variance { .. } | Self::StandardDeviation { .. } => {
                Shortcut::Deviations { share: share(dtype), scales: scales(dtype) }
            }
            Self::LnSumExp => Shortcut::Exponentials,
            Self::Min | Self::Max => Shortcut::Extreme { is_largest: self == Self::Max, with_place: false },
            Self::ArgMin | Self::ArgMax => {
                Shortcut::Extreme { is_largest: self == Self::ArgMax, with_place: true }
            }
            _ => return None,
        })
    }

    fn of_nothing(self) -> Option<f64> {
        match self {
            Self::Sum | Self::CompensatedSum | Self::Any | Self::Count | Self::Norm => Some(0.0),
            Self::Product | Self::All => Some(1.0),
            Self::LnSumExp => Some(f64::NEG_INFINITY),
            _ => None,
        }
    }
}

impl<'a> Formula<'a> {
    /// The recipe, shape and inputs of the pass that reduces this formula to the shape `kept`.
    pub fn reduced(mut self, reduction: Reduction, kept: &[usize]) -> (Recipe, Shape, Vec<Input<'a>>) {
        let folded =
            Shape::from_iter(zip(&self.shape, kept).map(|(&len, &kept)| if len == kept { 1 } else { len }));
        let (count, dtype) = (folded.iter().product::<usize>() as f64, self.dtype);
        if let (0.0, Some(value)) = (count, reduction.of_nothing()) {
            let (dtype, ty) = (reduction.dtype(dtype), Type::of(reduction.dtype(dtype)));
            let constant = Self::new(kept, Vec::new(), |builder| {
                Value::new(dtype, &[value, 0.0].map(|part| builder.constant(ty, ty.encode(part))))
            });
            return constant.into_pass();
        }

        self.stretch_inputs();
        let recipe = match reduction {
            Reduction::Sum => self.sum(None),
            Reduction::Mean => self.sum(Some(count)),
            Reduction::Count => self.fold(|x| x.cast(usize::DTYPE).parts(), add, |count| count.into()),
            Reduction::CompensatedSum if Type::of(dtype).is_float() => self.compensated_sum(),
            Reduction::CompensatedSum => self.sum(None),
            Reduction::Product if Type::of(dtype).is_float() => self.scaled_product(),
            Reduction::Product => self.by_operation(Binary::Mul),
            Reduction::Min | Reduction::All => self.by_operation(Binary::Min),
            Reduction::Max | Reduction::Any => self.by_operation(Binary::Max),
            Reduction::Variance { ddof } => self.variance(count - ddof, false),
            Reduction::StandardDeviation { ddof } => self.variance(count - ddof, true),
            Reduction::Norm => self.norm(),
            Reduction::LnSumExp => self.ln_sum_exp(),
            Reduction::ArgMin | Reduction::ArgMax => self.place_of_extreme(reduction == Reduction::ArgMax),
        };
        if matches!(reduction, Reduction::ArgMin | Reduction::ArgMax) {
            self.inputs.push(Input::counter(&folded).broadcast(&self.shape));
        }
        (recipe.with_shortcut(&self.program, reduction.shortcut(dtype)), self.shape, self.inputs)
    }

    /// The recipe of a reduction. `lift` gives the state of one element, `join` merges two states, and `finish` gives the result.
    fn fold(
        &self,
        lift: impl for<'b> FnOnce(Value<'b>) -> Vars<'b>,
        join: impl for<'b> FnOnce(&[Var<'b>], &[Var<'b>]) -> Vars<'b>,
        finish: impl for<'b> FnOnce(&[Var<'b>]) -> Vars<'b>,
    ) -> Recipe {
        Recipe::reduction(
            self.program.clone().then(|_, parts| lift(Value::new(self.dtype, &parts))),
            join,
            finish,
        )
    }

    /// Brings sums back to the type of the elements, with one rounding.
    fn narrowed<'b>(&self, parts: impl IntoIterator<Item = Var<'b>>) -> Vars<'b> {
        parts.into_iter().map(|part| part.narrow(self.dtype)).collect()
    }

    fn by_operation(&self, op: Binary) -> Recipe {
        self.fold(|x| x.parts(), |a, b| smallvec![a[0].binary(op, b[0])], |state| state.into())
    }

    /// The sum, or with a `count` the mean. The order of the joins must not decide whether it overflows, so a state
    /// holds the plain sum of each part, and then the sums of the [`shrunk`] parts.
    fn sum(&self, count: Option<f64>) -> Recipe {
        let parts = self.dtype.parts();
        self.fold(
            |x| widened(x).into_iter().chain(shrunk(x)).collect(),
            add,
            |sums| {
                let count = count.map(|count| scalar(sums[0], count));
                let divided = |place: usize| count.map_or(sums[place], |count| sums[place] / count);
                self.narrowed((0..parts).map(|part| match sums.len() > parts {
                    true => unless_overflowed(divided(part), divided(parts + part)),
                    false => divided(part),
                }))
            },
        )
    }

    /// A compensated sum. A state holds each part's sum and its error from Knuth's two-sum, and then the [`shrunk`] sums.
    fn compensated_sum(&self) -> Recipe {
        let pairs = 2 * self.dtype.parts();
        self.fold(
            |x| widened(x).into_iter().flat_map(|part| [part, 0.0.like(part)]).chain(shrunk(x)).collect(),
            |a, b| {
                let parts = zip(a[..pairs].chunks(2), b.chunks(2)).flat_map(|(a, b)| {
                    let sum = a[0] + b[0];
                    let second = sum - a[0];
                    [sum, (a[0] - (sum - second)) + (b[0] - second) + (a[1] + b[1])]
                });
                parts.chain(add(&a[pairs..], &b[pairs..])).collect()
            },
            |state| {
                self.narrowed(state[..pairs].chunks(2).enumerate().map(|(place, part)| {
                    // An error of zero would take the sign off −0, and that of an infinite sum is NaN.
                    let sum = part[1].abs().gt(0.0).select(part[0] + part[1], part[0]);
                    state.get(pairs + place).map_or(sum, |&shrunk| unless_overflowed(sum, shrunk))
                }))
            },
        )
    }

    /// The product, with its exponent kept separately. Otherwise the order of the joins would decide whether it overflows.
    fn scaled_product(&self) -> Recipe {
        fn normalized<'b>(parts: &[Var<'b>], more: impl Term<'b>) -> Vars<'b> {
            if let [re, im] = *parts {
                let (z, exponent) = Complex { re, im }.normalized();
                return smallvec![exponent + more, z.re, z.im];
            }
            let exponent = parts[0].exponent();
            smallvec![exponent + more, parts[0] * (-exponent).power_of_two()]
        }
        let dtype = self.dtype.widened();
        self.fold(
            |x| normalized(&widened(x), 0.0),
            |a, b| {
                let product = Value::new(dtype, &a[1..]).binary(Binary::Mul, Value::new(dtype, &b[1..]));
                normalized(&product.parts(), a[0] + b[0])
            },
            |state| self.narrowed(state[1..].iter().map(|&part| scale(part, state[0]))),
        )
    }

    /// The variance, by the update of Chan, Golub and LeVeque. A state is a count and the sum of squared deviations at each
    /// of the [`scales`]. Then for each part it has a shift, which is one of the elements, and `mean − shift`. So a large
    /// offset costs no digits.
    fn variance(&self, divisor: f64, takes_root: bool) -> Recipe {
        let (scales, share) = (scales(self.dtype), share(self.dtype));
        let means = 1 + scales.len();
        self.fold(
            |x| {
                let parts = Vars::from_iter(widened(x).into_iter().map(|part| times(part, share)));
                // This is zero, or NaN for an element that is not finite.
                let squares = total(parts.iter().map(|&part| part * 0.0)).abs();
                let means = parts.iter().flat_map(|&part| [part, 0.0.like(part)]);
                [1.0.like(squares)].into_iter().chain(scales.iter().map(|_| squares)).chain(means).collect()
            },
            |a, b| {
                let mut state = add(&a[..means], &b[..means]);
                for (first, second) in zip(a[means..].chunks(2), b[means..].chunks(2)) {
                    let gap = (second[0] - first[0]) + (second[1] - first[1]);
                    let shift = gap * (b[0] / state[0]);
                    for (squares, &scale) in zip(&mut state[1..means], scales) {
                        *squares = *squares + times(gap, scale) * times(shift, scale) * a[0];
                    }
                    state.extend([first[0], first[1] + shift]);
                }
                state
            },
            |state| {
                let (squares, unit) = in_range(&state[1..means]);
                let (variance, unit) = (squares / scalar(squares, divisor), times(unit, share.recip()));
                self.narrowed([if takes_root { variance.sqrt() * unit } else { variance * unit * unit }])
            },
        )
    }

    /// The 2-norm. A state is the sum of the squares at each of the [`scales`].
    fn norm(&self) -> Recipe {
        self.fold(
            |x| {
                let squares =
                    |scale| total(widened(x).into_iter().map(|part| times(part, scale) * times(part, scale)));
                scales(self.dtype).iter().copied().map(squares).collect()
            },
            add,
            |sums| {
                let (squares, unit) = in_range(sums);
                self.narrowed([squares.sqrt() * unit])
            },
        )
    }

    /// `ln Σ exp x`. A state is the largest element `m`, and `Σ exp(x − m)` over the other elements.
    fn ln_sum_exp(&self) -> Recipe {
        self.fold(
            |x| smallvec![x.re, 0.0.like(x.re)],
            |a, b| {
                // The difference of equal infinities would be NaN, so it is taken as zero.
                let ratio = a[0].ne(b[0]).select(-(a[0] - b[0]).abs(), 0.0).exp();
                let is_lower = a[0].lt(b[0]);
                let (upper, lower) = (is_lower.select(b[1], a[1]), is_lower.select(a[1], b[1]));
                smallvec![a[0].max(b[0]), upper + (lower + 1.0) * ratio]
            },
            |state| smallvec![state[0] + state[1].ln_1p()],
        )
    }

    /// Argmax or argmin. The indices come from an extra counter input. NaN is more extreme than any number.
    fn place_of_extreme(&self, is_largest: bool) -> Recipe {
        self.fold(
            |x| smallvec![x.re, x.re.builder.load(self.inputs.len(), usize::DTYPE)[0]],
            |a, b| {
                let (is_beyond, is_earlier) =
                    (if is_largest { b[0].gt(a[0]) } else { b[0].lt(a[0]) }, b[1].lt(a[1]));
                let among_numbers = is_beyond | b[0].eq(a[0]) & is_earlier;
                let wins = b[0].is_nan().select(a[0].eq(a[0]) | is_earlier, among_numbers);
                zip(a, b).map(|(&a, &b)| wins.select(b, a)).collect()
            },
            |state| smallvec![state[1]],
        )
        .with_join_later(|a, b| {
            let [lesser, greater] = if is_largest { [b[0], a[0]] } else { [a[0], b[0]] };
            let stays = lesser.binary(Binary::Le, greater) | a[0].is_nan();
            zip(a, b).map(|(&a, &b)| stays.select(a, b)).collect()
        })
    }
}

fn widened(x: Value) -> Vars {
    x.map_parts(|part| if part.ty().is_float() { part.convert(Type::F64) } else { part }).parts()
}

/// The parts of an f64 element, divided by [`SHRINKAGE`]. Other types have none, since their sums cannot overflow an f64.
fn shrunk(x: Value) -> impl Iterator<Item = Var> {
    x.parts().into_iter().filter(|part| part.ty() == Type::F64).map(|part| part * SHRINKAGE.recip())
}

fn unless_overflowed<'b>(sum: Var<'b>, shrunk: Var<'b>) -> Var<'b> {
    sum.abs().lt(f64::INFINITY).select(sum, shrunk * SHRINKAGE)
}

/// The fraction of each element whose deviation is taken. The difference of two quarters of an f64 cannot overflow.
fn share(dtype: DType) -> f64 {
    if Type::of(dtype) == Type::F64 { 0.25 } else { 1.0 }
}

const LARGE_SCALE: f64 = f64::from_bits((1023 + 600) << 52);

/// The scales at which numbers are squared and summed in f64. At one of them, the sum neither overflows nor underflows.
fn scales(dtype: DType) -> &'static [f64] {
    if Type::of(dtype) == Type::F64 { &[1.0, LARGE_SCALE, 1.0 / LARGE_SCALE] } else { &[1.0] }
}

/// Picks the sum of squares that is in range, among those at the [`scales`], and gives it with the reciprocal of its scale.
fn in_range<'b>(sums: &[Var<'b>]) -> (Var<'b>, Var<'b>) {
    let one = 1.0.like(sums[0]);
    let &[plain, magnified, reduced] = sums else { return (sums[0], one) };
    let choose = |[plain_choice, if_small, if_large]: [Var<'b>; 3]| {
        plain.lt(LEAST_SAFE_SQUARES).select(if_small, plain.eq(f64::INFINITY).select(if_large, plain_choice))
    };
    (
        choose([plain, magnified, reduced]),
        choose([1.0, 1.0 / LARGE_SCALE, LARGE_SCALE].map(|unit| unit.like(one))),
    )
}

/// `x · factor`, which adds no operation if `factor` is one.
fn times(x: Var, factor: f64) -> Var {
    if factor == 1.0 { x } else { x * factor }
}

fn add<'b>(a: &[Var<'b>], b: &[Var<'b>]) -> Vars<'b> {
    zip(a, b).map(|(&a, &b)| a + b).collect()
}

fn total<'b>(terms: impl Iterator<Item = Var<'b>>) -> Var<'b> {
    terms.reduce(|sum, term| sum + term).expect("an element has a part")
}

fn scalar(model: Var, value: f64) -> Var {
    model.builder.scalar(model.ty(), model.ty().encode(value))
}
