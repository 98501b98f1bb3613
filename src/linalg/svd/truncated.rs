//! The largest singular triplets, by subspace iteration from a random start.
//!
//! The iteration ends only when every residual is down to rounding. If the spectrum is too flat for that to be the
//! cheaper way, the direct method takes over, so the result is as good either way.

use super::{Triplets, of_tall};
use crate::Result;
use crate::backend::{BANDWIDTH, Mask, MatMut, MatRef, Workspace};
use crate::formula::Reduction;
use crate::linalg::blas::product;
use crate::linalg::entrywise::Arg::Of;
use crate::linalg::entrywise::{fill_with_noise, reduced_to, total};
use crate::linalg::qr::OwnedQr;
use crate::tuning::algo::{spare_vectors, subspace_rounds};
use crate::types::element::HasDType;

/// `a` is normalized, column-major and no wider than tall.
pub(super) fn svd(mut wanted: Triplets, a: MatMut) -> Result<()> {
    let (n, count) = (a.cols(), wanted.values.rows());
    if let Some(found) = iterate(a.view(), count)? {
        return found.copy_to(&mut wanted);
    }
    if n > BANDWIDTH {
        return of_tall(wanted, a);
    }
    Found::of(a)?.copy_to(&mut wanted)
}

struct Found {
    values: Workspace,
    u: Workspace,
    v: Workspace,
}

impl Found {
    fn of(a: MatMut) -> Result<Self> {
        let (m, n) = a.shape();
        let mut found = Self {
            values: a.workspace_of(f64::DTYPE, n, 1)?,
            u: a.column_major_workspace(m, n)?,
            v: a.column_major_workspace(n, n)?,
        };
        of_tall(Triplets { values: found.values.view_mut(), u: found.u.view_mut(), v: found.v.view_mut() }, a)
            .map(|()| found)
    }

    fn copy_to(&self, Triplets { values, u, v }: &mut Triplets) -> Result<()> {
        values.assign(Mask::ALL, self.values.view().row_range(..values.rows()))?;
        u.assign(Mask::ALL, self.u.view().col_range(..u.cols()))?;
        v.assign(Mask::ALL, self.v.view().col_range(..v.cols()))
    }
}

/// `None` once the residuals fall too slowly to reach rounding within the rounds that the direct method is worth.
fn iterate(a: MatRef, count: usize) -> Result<Option<Found>> {
    let (n, width) = (a.cols(), count + spare_vectors(count));
    let (rounds, tolerance) = (subspace_rounds(n, width), (16.0 + (n as f64).sqrt()) * a.dtype().epsilon());
    if rounds == 0 {
        return Ok(None);
    }
    let mut start = Workspace::new(a.backend(), a.dtype(), 1, (n, width))?;
    fill_with_noise(start.view_mut())?;
    let (mut images, mut previous) = (product(a, start.view().repeated(a.batch_size()))?, f64::INFINITY);
    for left in (0..rounds).rev() {
        // With Aᴴ Q = V Σ Wᴴ and U = Q W, the equations Aᴴ U = V Σ hold by construction. Those of A V = U Σ are the test.
        let basis = OwnedQr::new(images)?.thin_q()?;
        let Found { values, u: v, v: w } = Found::of(product(a.adjoint(), basis.view())?.view_mut())?;
        let u = product(basis.view(), w.view().col_range(..count))?;
        images = product(a, v.view())?;
        let terms =
            [Of(images.view().col_range(..count)), Of(u.view()), Of(values.view().row_range(..count).t())];
        let residuals = reduced_to((1, count), Reduction::Norm, terms, |[image, u, value]| {
            image.widened() - u.widened().scaled(value.re)
        })?;
        // A normalized matrix has a norm of at least one, unless it is zero.
        let worst: f64 = total(
            Reduction::Max,
            [Of(residuals.view()), Of(values.view().row_range(..1))],
            |[residual, norm]| (residual.re / norm.re.max(1.0)).into(),
        )?;
        if worst <= tolerance {
            return Ok(Some(Found { values, u, v }));
        }
        if worst.is_nan() || worst * (worst / previous).powi(left as i32) > tolerance {
            break;
        }
        previous = worst;
    }
    tracing::debug!(count, "the spectrum is too flat for subspace iteration");
    Ok(None)
}
