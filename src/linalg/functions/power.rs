//! Integer powers, by repeated squaring.

use crate::Result;
use crate::backend::{MatMut, Pivoting, Status, Workspace};
use crate::linalg::blas::{product, set_identity};
use crate::linalg::entrywise::Arg::Of;
use crate::linalg::entrywise::{map, update};
use crate::linalg::lu::{LuFactors, getrf};
use crate::linalg::reduce::{BadPivot, find_on_diagonals};
use crate::linalg::solve::Invert;
use crate::linalg::spectrum::{fails_if, is_lone_and_not_finite, or_nan, peaks, record_failures};

/// Overwrites `a` with this power of it. A negative one is a power of the inverse.
pub(crate) fn power(mut a: MatMut, mut status: MatMut, exponent: i32) -> Result<()> {
    let peaks = peaks(a.view(), false)?;
    map(status.view_mut(), [Of(peaks.view())], |[peak]| {
        fails_if(peak.is_finite().re.eq(0.0), Status::NOT_FINITE)
    })?;
    if is_lone_and_not_finite(peaks.view())? {
        return a.fill_with_nan();
    }
    if exponent == 0 {
        set_identity(a.view_mut())?;
    } else if exponent < 0 {
        let (mut lu, mut pivots, mut zeros) =
            (a.to_column_major()?, a.index_workspace(a.rows())?, a.index_workspace(1)?);
        getrf(lu.view_mut(), pivots.view_mut(), Pivoting::Partial)?;
        find_on_diagonals(zeros.view_mut(), lu.view(), BadPivot::Zero)?;
        record_failures(status.view_mut(), zeros.view())?;
        LuFactors { lu: lu.view(), pivots: pivots.view() }.invert(a.view_mut())?;
    }
    let (bits, mut power) = (exponent.unsigned_abs().max(1), None::<Workspace>);
    for bit in (0..bits.ilog2()).rev() {
        let so_far = power.as_ref().map_or(a.view(), Workspace::view);
        let square = product(so_far, so_far)?;
        power = Some(if bits >> bit & 1 == 1 { product(square.view(), a.view())? } else { square });
    }
    match power {
        Some(power) => map(a, [Of(power.view()), Of(status.view())], |[entry, status]| or_nan(entry, status)),
        None => update(a, [Of(status.view())], |entry, [status]| or_nan(entry, status)),
    }
}
