//! What stands on the Schur form: the equations of Sylvester and Lyapunov, the square root and the logarithm. Also integer powers.
//!
//! Each overwrites its matrix with the result, or with NaN, and writes a [`Status`] for each member.

mod equations;
mod power;
mod principal;
mod reduced;

pub(crate) use equations::{Time, solve_equation};
pub(crate) use power::power;
pub(crate) use principal::{logarithm, square_root};

use super::entrywise::Arg::Of;
use super::entrywise::{one_if, reduced_to, update};
use crate::Result;
use crate::backend::fused::{Type, Var};
use crate::backend::{MatMut, MatRef, Status, Workspace};
use crate::formula::{Reduction, Value};

/// A flag for each member that is exactly Hermitian.
fn hermitian_flags(a: MatRef) -> Result<Workspace> {
    reduced_to((1, 1), Reduction::Min, [Of(a), Of(a.adjoint())], |[entry, mirror]| {
        one_if((entry - mirror).max_part().eq(0.0))
    })
}

/// This `status` where the `condition` holds, and that of success elsewhere.
fn fails_if(condition: Var, status: usize) -> Value {
    let [failure, success] =
        [status, Status::SOLVED].map(|code| condition.builder.constant(Type::U64, code as u64));
    condition.select(failure, success).into()
}

/// Adds the statuses that were `found`, keeping the one to report.
fn record_failures(status: MatMut, found: MatRef) -> Result<()> {
    update(status, [Of(found)], |own, [found]| own.re.min(found.re).into())
}
