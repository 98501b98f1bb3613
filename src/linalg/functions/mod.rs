//! What stands on the Schur form: the equations of Sylvester and Lyapunov, the square root and the logarithm. Also integer powers.
//!
//! Each overwrites its matrix with the result, or with NaN, and writes a [`Status`](crate::backend::Status) for each member.

mod equations;
mod power;
mod principal;
mod reduced;

pub(crate) use equations::{Time, solve_equation};
pub(crate) use power::power;
pub(crate) use principal::{logarithm, square_root};

use super::entrywise::Arg::Of;
use super::entrywise::{one_if, reduced_to};
use crate::Result;
use crate::backend::{MatRef, Workspace};
use crate::formula::Reduction;

/// A flag for each member that is exactly Hermitian.
fn hermitian_flags(a: MatRef) -> Result<Workspace> {
    reduced_to((1, 1), Reduction::Min, [Of(a), Of(a.adjoint())], |[entry, mirror]| {
        one_if((entry - mirror).max_part().eq(0.0))
    })
}
