//! The principal square root and logarithm.
//!
//! A function of a Schur form has the same shape. Its diagonal blocks follow from the eigenvalues alone. The rest of a root comes from
//! `U² = T`, and the rest of a logarithm from roots.

use super::reduced::{Reduced, restore};
use crate::Result;
use crate::backend::fused::{Unary, Var};
use crate::backend::{Equation, MatMut, MatRef, Status, Workspace};
use crate::formula::{Reduction, Value};
use crate::linalg::entrywise::Arg::{Col, Of, Row, Scalar};
use crate::linalg::entrywise::{any, map, mapped, one_if, reduced_to, total, update};
use crate::linalg::polynomial::{DEGREE, Powers};
use crate::linalg::schur::{reorder, solve_triangular};
use crate::linalg::spectrum::{fails_if, has_failed, peaks, record_failures};

/// The most roots that a logarithm takes. Each halves it, and it is not finite if this many are too few.
const MOST_ROOTS: usize = 1100;

/// Overwrites `a` with the root whose eigenvalues are in the right half-plane, by the method of Björck and Hammarling.
pub(crate) fn square_root(a: MatMut, status: MatMut) -> Result<()> {
    let mut form = Reduced::of(a.view())?;
    let values = settle_zeros(&mut form)?;
    let spectrum = Eigenvalues::new(&mut form, values)?;
    let mut root = form.t.to_column_major()?;
    let roots = mapped([Of(spectrum.values.view())], |[value]| value.unary(Unary::Sqrt))?;
    spectrum.set_diagonal_blocks(root.view_mut(), form.t.view(), roots.view())?;
    solve_triangular(root.view_mut(), Equation::Root)?;
    spectrum.check_root(&mut form, root.view(), Status::NO_ROOT)?;
    spectrum.finish(a, status, root, &form, Status::NO_ROOT)
}

/// Makes the eigenvalues that are zero to within rounding fit to have a root, and returns all the eigenvalues.
///
/// They go to the end of the form, where they have a block of their own. If the matrix has a root, that block is nothing but rounding errors,
/// which would be divided by the roots of others like them. So it is made diagonal. A positive entry there may be a true small eigenvalue, and
/// stays. A negative one becomes zero.
fn settle_zeros(form: &mut Reduced) -> Result<Workspace> {
    let roundoffs = Scalar((4.0 + (form.t.rows() as f64).sqrt()) * form.t.dtype().epsilon());
    let (values, norm) = (form.values()?, form.norm()?);
    let (norm, is_complex) = (Of(norm.view()), form.t.dtype().is_complex());
    let mut is_large = mapped(
        [Of(values.view()), Of(form.norms.view()), norm, roundoffs],
        |[value, own, norm, roundoffs]| {
            one_if(value.max_part().le(own.re.gt(0.0).select(norm.re * roundoffs.re, 0.0)).eq(0.0))
        },
    )?;
    if total::<f64, 1>(Reduction::Min, [Of(is_large.view())], |[flag]| flag)? > 0.0 {
        return Ok(values);
    }
    reorder(form.t.view_mut(), form.q.view_mut(), is_large.view_mut(), form.status.view_mut())?;
    let (t, flags) = (form.t.view(), is_large.view());
    let args = [Of(t), Of(t.t()), Of(flags), Of(flags.t()), Row, Col, norm, roundoffs];
    form.t = mapped(args, |[entry, mirror, of_row, of_col, i, j, norm, roundoffs]| {
        let is_noise = entry.max_part().max(mirror.max_part()).le(norm.re * roundoffs.re);
        Value::from(is_noise & (of_row.re + of_col.re).eq(0.0) & i.re.ne(j.re))
            .select(entry.constant(0.0), entry)
    })?;
    mapped([Of(form.values()?.view()), Of(flags)], |[value, is_large]| {
        let is_single = if is_complex { value.re.le(0.0) } else { value.imaginary_part().re.eq(0.0) };
        Value::from(is_large.re.eq(0.0) & value.re.le(0.0) & is_single).select(value.constant(0.0), value)
    })
}

/// Overwrites `a` with the logarithm whose eigenvalues have imaginary parts in `(−π, π]`, by inverse scaling and squaring (Al-Mohy and
/// Higham, 2012): `ln T = 2ˢ ln(I + R)`, where `I + R` is `T` after `s` square roots, and so near `I` that Taylor's polynomial will do.
pub(crate) fn logarithm(a: MatMut, status: MatMut) -> Result<()> {
    let mut form = Reduced::of(a.view())?;
    let values = form.values()?;
    let spectrum = Eigenvalues::new(&mut form, values)?;
    let singular = reduced_to(
        (1, 1),
        Reduction::Max,
        [Of(spectrum.values.view()), Of(spectrum.errors.view())],
        |[value, error]| one_if(value.max_part().le(error.re)),
    )?;
    fail_where(&mut form, singular.view(), Status::NO_LOGARITHM)?;

    let (mut root, mut roots) = (form.t.to_column_major()?, spectrum.values.to_column_major()?);
    let mut counts = mapped([Of(singular.view())], |[flag]| flag.constant(0.0))?;
    // The first term that the polynomial lacks is then a roundoff of its first.
    let reach = ((DEGREE + 1) as f64 * form.t.dtype().epsilon() / 2.0).powf(1.0 / DEGREE as f64);
    for taken in 0..MOST_ROOTS {
        let sums =
            reduced_to((1, root.cols()), Reduction::Sum, [Of(root.view()), Row, Col], |[entry, i, j]| {
                (entry.widened() - one_if(i.re.eq(j.re))).modulus().into()
            })?;
        let is_far = reduced_to(
            (1, 1),
            Reduction::Max,
            [Of(sums.view()), Of(form.status.view()), Scalar(reach)],
            |[sum, status, reach]| {
                one_if(sum.re.gt(reach.re) & sum.is_finite().re & has_failed(status).eq(0.0))
            },
        )?;
        if !any(is_far.view())? {
            break;
        }
        let (mut next, flags) = (root.to_column_major()?, Of(is_far.view()));
        update(roots.view_mut(), [], |root, []| root.unary(Unary::Sqrt))?;
        spectrum.set_diagonal_blocks(next.view_mut(), form.t.view(), roots.view())?;
        solve_triangular(next.view_mut(), Equation::Root)?;
        update(root.view_mut(), [Of(next.view()), flags], |old, [new, flag]| {
            Value::from(flag.re.gt(0.0)).select(new, old)
        })?;
        update(counts.view_mut(), [flags], |count, [flag]| count + flag)?;
        if taken == 0 {
            spectrum.check_root(&mut form, root.view(), Status::NO_LOGARITHM)?;
        }
    }

    // Subtracting I from the root would cancel on the diagonal, so those blocks come from the eigenvalues.
    let logs = mapped([Of(spectrum.values.view())], |[value]| value.unary(Unary::Ln))?;
    let excess = mapped([Of(logs.view()), Of(counts.view())], |[log, count]| {
        log.times_power_of_two(-count.re).unary(Unary::ExpM1)
    })?;
    spectrum.set_diagonal_blocks(root.view_mut(), form.t.view(), excess.view())?;
    let mut log = Powers::of(root)?.polynomial(|k| if k % 2 == 1 { 1.0 } else { -1.0 } / k as f64)?;
    update(log.view_mut(), [Of(counts.view())], |entry, [count]| entry.times_power_of_two(count.re))?;
    spectrum.set_diagonal_blocks(log.view_mut(), form.t.view(), logs.view())?;
    spectrum.finish(a, status, log, &form, Status::NO_LOGARITHM)
}

/// The eigenvalues of a Schur form, for a function that has a branch cut along the negative axis.
struct Eigenvalues {
    /// A column of complex f64. A value that is on the cut, to within rounding, is on its upper side.
    values: Workspace,
    errors: Workspace,
    /// A flag for each member that has a value on the cut.
    is_cut: Workspace,
}

impl Eigenvalues {
    /// A real matrix with a value on the cut has failed.
    fn new(form: &mut Reduced, mut values: Workspace) -> Result<Self> {
        fn is_on_cut<'b>(value: Value<'b>, error: Value<'b>) -> Var<'b> {
            value.re.lt(0.0) & value.imaginary_part().re.abs().le(error.re)
        }
        let errors = form.uncertainties(values.view())?;
        let is_cut =
            reduced_to((1, 1), Reduction::Max, [Of(values.view()), Of(errors.view())], |[value, error]| {
                one_if(is_on_cut(value, error))
            })?;
        if form.t.dtype().is_complex() {
            update(values.view_mut(), [Of(errors.view())], |value, [error]| Value {
                im: value.im.map(|im| is_on_cut(value, error).select(im.abs(), im)),
                ..value
            })?;
        } else {
            fail_where(form, is_cut.view(), Status::NOT_REAL)?;
        }
        Ok(Self { values, errors, is_cut })
    }

    /// Writes the diagonal blocks of `f(T)`, given `f` of each value. For a pair `a ± iμ`, `f(B) = Re f · I + Im f / μ · (B − a I)`.
    fn set_diagonal_blocks(&self, mut dst: MatMut, t: MatRef, images: MatRef) -> Result<()> {
        map(dst.view_mut().diagonal(), [Of(images)], |[image]| {
            if t.dtype().is_complex() { image } else { image.real_part() }
        })?;
        if t.dtype().is_complex() {
            return Ok(());
        }
        let [values, images] = [self.values.view(), images].map(|all| Of(all.row_range(..t.rows() - 1)));
        for is_above in [false, true] {
            let (dst, t) = if is_above { (dst.view_mut().t(), t.t()) } else { (dst.view_mut(), t) };
            update(
                dst.row_range(1..).diagonal(),
                [Of(t.row_range(1..).diagonal()), values, images],
                |old, [entry, value, image]| {
                    let [mu, im] = [value, image].map(|z| z.imaginary_part().re);
                    Value::from(mu.gt(0.0).select(entry.widened().re / mu * im, old.widened().re))
                },
            )?;
        }
        Ok(())
    }

    /// Records a `failure` for the matrices that are within rounding of one that has no root.
    ///
    /// Rounding splits a Jordan block at zero into small eigenvalues, and the result has a root. But that has a huge entry, of about
    /// `|λ|^(3/2) / δ` where the perturbation was `δ`.
    fn check_root(&self, form: &mut Reduced, root: MatRef, failure: usize) -> Result<()> {
        let (values, errors, peaks) = (self.values.view(), self.errors.view(), peaks(form.t.view(), false)?);
        let args = [root, values, values.t(), errors, errors.t(), peaks.view()].map(Of);
        let is_defective = reduced_to(
            (1, 1),
            Reduction::Max,
            args,
            |[entry, of_row, of_col, error_of_row, error_of_col, peak]| {
                let (size, value) = (entry.max_part(), of_row.max_part().max(of_col.max_part()));
                let error = error_of_row.re.min(error_of_col.re);
                one_if(size.gt(peak.re.sqrt() * 4.0) & (value / error).le(size / value.sqrt() * 16.0))
            },
        )?;
        fail_where(form, is_defective.view(), failure)
    }

    /// Writes the result and the status, given `f(T)`. If that is not finite, the status is this `failure`.
    fn finish(
        mut self,
        result: MatMut,
        mut status: MatMut,
        image: Workspace,
        form: &Reduced,
        failure: usize,
    ) -> Result<()> {
        let peaks = peaks(image.view(), false)?;
        map(status.view_mut(), [Of(peaks.view()), Of(form.status.view())], |[peak, status]| {
            Value::from(has_failed(status)).select(status, fails_if(peak.is_finite().re.eq(0.0), failure))
        })?;
        update(self.is_cut.view_mut(), [Of(form.is_hermitian.view())], |is_cut, [flag]| {
            one_if(flag.re.gt(is_cut.re))
        })?;
        restore(result, image, [form; 2], Some(self.is_cut.view()), status.view())
    }
}

/// Records a `failure` for the members whose `flags` are set.
fn fail_where(form: &mut Reduced, flags: MatRef, failure: usize) -> Result<()> {
    record_failures(
        form.status.view_mut(),
        mapped([Of(flags)], |[flag]| fails_if(flag.re.gt(0.0), failure))?.view(),
    )
}
