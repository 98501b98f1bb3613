//! Condition numbers in the 1-norm, for a whole batch at once and on its own device.
//!
//! The norms of a small matrix are computed. Those of a larger one are estimated, by Hager's method with Higham's
//! safeguard, as in LAPACK's lacn2.

use super::blas::{factors_of, gemm, solve_triangles, trmm};
use super::entrywise::Arg::{Col, Of, Row, Scalar};
use super::entrywise::{map, reduced_to, total, update};
use crate::backend::fused::{Binary, Term, Unary, Var};
use crate::backend::{MatMut, MatRef, ONE, Triangular, Workspace, ZERO};
use crate::formula::{Reduction, Value};
use crate::tuning::algo::EXACT_CONDITION_ORDER;
use crate::types::element::HasDType;
use crate::{Op, Result, UnitDiag};

/// The most rounds of Hager's iteration. The estimate seldom improves after the second.
const ROUNDS: usize = 4;

/// `x ← op(A) x` or, if the flag is set, `x ← op(A)⁻¹ x`.
pub(crate) type Apply<'a> = &'a dyn Fn(MatMut, Op, bool) -> Result<()>;

/// `A / s` or `s A⁻¹`, where `s` is the scale of `A`. Unscaled, either norm may overflow where their product does not.
#[derive(Clone, Copy)]
struct Operator<'a> {
    apply: Apply<'a>,
    /// The factors of `A`, if it is a product of triangles. Multiplying those out is faster than applying them to the identity.
    triangles: &'a [Triangular<'a>],
    /// A matrix with the rows, the element type and the members of `A`.
    model: MatRef<'a>,
    /// The scale of each member is its peak to this power.
    peaks: MatRef<'a>,
    power: usize,
    is_inverse: bool,
}

impl Operator<'_> {
    /// A power of two near the square root of the scale. It is applied once before the triangles and once after.
    fn half_scale<'b>(self, peak: Value<'b>) -> Var<'b> {
        let exponent = (peak.re.exponent() * (self.power as f64 / 2.0)).unary(Unary::Round);
        let exponent = (peak.re.gt(0.0) & peak.is_finite().re).select(exponent, 0.0);
        (if self.is_inverse { exponent } else { -exponent }).power_of_two()
    }

    fn apply(self, x: MatMut, op: Op) -> Result<()> {
        (self.apply)(x, op, self.is_inverse)
    }

    /// The 1-norm of each column of `images`, which have been scaled once.
    fn sizes(self, images: MatRef) -> Result<Workspace> {
        reduced_to((1, images.cols()), Reduction::Sum, [Of(images), Of(self.peaks)], |[y, peak]| {
            (y.modulus() * self.half_scale(peak)).into()
        })
    }

    fn exact_norms(self) -> Result<Workspace> {
        let order = self.model.rows();
        let mut images = self.model.column_major_workspace(order, order)?;
        if self.is_inverse || self.triangles.is_empty() {
            map(images.view_mut(), [Row, Col, Of(self.peaks)], |[i, j, peak]| {
                i.re.eq(j.re).select(self.half_scale(peak), 0.0).into()
            })?;
            self.apply(images.view_mut(), Op::NoTrans)?;
        } else {
            let (last, others) = self.triangles.split_last().expect("there is a triangle");
            images.assign(last.mask().zero_elsewhere(), last.matrix)?;
            update(images.view_mut(), [Of(self.peaks)], |entry, [peak]| entry.scaled(self.half_scale(peak)))?;
            for factor in others.iter().rev() {
                let (factor, mut product) =
                    (factor.matrix.zero_filled(factor.mask(), &images)?, images.workspace(order, order)?);
                gemm(product.view_mut(), ONE, factor.view(), images.view(), ZERO)?;
                images = product;
            }
        }
        reduced_to((1, 1), Reduction::Max, [Of(self.sizes(images.view())?.view())], |[size]| size)
    }

    /// A lower bound on each norm, nearly always within a factor of 3. Every trial vector has norm one.
    fn estimated_norms(self) -> Result<Workspace> {
        let (model, order, peaks) = (self.model, self.model.rows(), Of(self.peaks));
        let mut x = model.column_major_workspace(order, 1)?;
        let image_size =
            |mut x: MatMut| self.apply(x.view_mut(), Op::NoTrans).and_then(|()| self.sizes(x.view()));
        let keep_larger = |norms: MatMut, sizes: MatRef| {
            update(norms, [Of(sizes)], |norm, [size]| norm.binary(Binary::Max, size))
        };

        // Higham's vector catches the matrices on which the ascent stalls.
        map(x.view_mut(), [Row, Scalar(order as f64), peaks], |[i, n, peak]| {
            let sign = 1.0.like(i.re) - i.re.binary(Binary::Rem, 2.0) * 2.0;
            (sign * (i.re / n.re + 1.0) / (n.re * 1.5 - 0.5) * self.half_scale(peak)).into()
        })?;
        let safeguard = image_size(x.view_mut())?;

        map(x.view_mut(), [Scalar(order as f64), peaks], |[n, peak]| (self.half_scale(peak) / n.re).into())?;
        let mut norms = image_size(x.view_mut())?;
        for _ in 0..ROUNDS {
            update(x.view_mut(), [peaks], |y, [peak]| {
                y.binary(Binary::Eq, y.constant(0.0))
                    .select(y.constant(1.0), y.sign())
                    .scaled(self.half_scale(peak))
            })?;
            self.apply(x.view_mut(), Op::ConjTrans)?;
            let steepest =
                reduced_to((1, 1), Reduction::ArgMax, [Of(x.view())], |[slope]| slope.modulus().into())?;
            map(x.view_mut(), [Row, Of(steepest.view()), peaks], |[i, steepest, peak]| {
                i.re.eq(steepest.widened().re).select(self.half_scale(peak), 0.0).into()
            })?;
            let sizes = image_size(x.view_mut())?;
            let grew: bool = total(Reduction::Any, [Of(sizes.view()), Of(norms.view())], |[size, norm]| {
                size.re.gt(norm.re).into()
            })?;
            keep_larger(norms.view_mut(), sizes.view())?;
            if !grew {
                break;
            }
        }
        keep_larger(norms.view_mut(), safeguard.view()).map(|()| norms)
    }
}

/// Writes `1 / (‖A‖₁ ‖A⁻¹‖₁)` for each member of a product of `triangles`. It is zero for a singular matrix and one
/// for an empty one. `‖A‖₁` comes from the factors too, so that factoring need not read the matrix twice.
pub(crate) fn reciprocal_conditions(values: MatMut, triangles: &[Triangular]) -> Result<()> {
    let last = triangles[triangles.len() - 1];
    let reduction = if last.order() == 0 { Reduction::Sum } else { Reduction::Max };
    let peaks =
        reduced_to((1, 1), reduction, [Of(last.matrix.diagonal())], |[pivot]| pivot.modulus().into())?;
    let apply = &|mut x: MatMut, op, is_inverse| match is_inverse {
        true => solve_triangles(x, op, triangles),
        false => factors_of(triangles, op).rev().try_for_each(|factor| trmm(x.view_mut(), ONE, factor)),
    };
    let power = triangles.iter().filter(|triangle| triangle.diag == UnitDiag::No).count();
    write_reciprocals(
        values,
        Operator { apply, triangles, model: last.matrix, peaks: peaks.view(), power, is_inverse: false },
    )
}

/// Like [`reciprocal_conditions`], for any `A` that can be applied. See [`Operator`] for the arguments.
pub(crate) fn reciprocal_conditions_of(
    values: MatMut,
    model: MatRef,
    peaks: MatRef,
    power: usize,
    apply: Apply,
) -> Result<()> {
    write_reciprocals(values, Operator { apply, triangles: &[], model, peaks, power, is_inverse: false })
}

fn write_reciprocals(values: MatMut, operator: Operator) -> Result<()> {
    let order = operator.model.rows();
    if order == 0 {
        return map(values, [Scalar(1.0)], |[one]| one);
    }
    let norms = |is_inverse: bool| {
        let operator = Operator { is_inverse, ..operator };
        if order <= EXACT_CONDITION_ORDER { operator.exact_norms() } else { operator.estimated_norms() }
    };
    map(values, [Of(norms(false)?.view()), Of(norms(true)?.view())], |[norm, inverse]| {
        (inverse.is_finite().re | norm.re.is_nan()).select((norm * inverse).recip().re.min(1.0), 0.0).into()
    })
}

/// The reciprocal condition number of one triangle, on the host.
pub(crate) fn reciprocal_condition(triangle: Triangular) -> Result<f64> {
    let mut value = triangle.matrix.workspace_of(f64::DTYPE, 1, 1)?;
    reciprocal_conditions(value.view_mut(), &[triangle])?;
    Ok(value.to_vec()?[0])
}
