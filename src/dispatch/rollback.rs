//! Keeps an array that is updated where it lies from being left half done when memory runs out.
//!
//! Algorithms take workspace as they go. If the device has memory for the most that one could take, nothing
//! will be refused. If it has not, the old values wait on the host until the call has succeeded.

use std::iter::{repeat_n, zip};

use super::output::Output;
use super::pieces::{RetryableError, in_pieces};
use super::transfer::transfer;
use crate::Result;
use crate::backend::{Backend, View, ViewMut, try_collect};
use crate::tuning::algo::WIDEST_TILE;

/// The old values of those outputs that could need them.
pub(crate) struct Rollback<const O: usize>([Option<Vec<u128>>; O]);

impl<const O: usize> Rollback<O> {
    pub const NONE: Self = Self([const { None }; O]);

    /// `in_place` says which of the `outputs` are worked on where they lie.
    pub fn prepare(
        backend: &dyn Backend,
        outputs: &[Output; O],
        in_place: [bool; O],
        inputs: &[View],
    ) -> Result<Self> {
        let mut rollback = Self::NONE;
        let at_risk = |index: &usize| in_place[*index] && matches!(outputs[*index], Output::Updated(_));
        if !(0..O).any(|index| at_risk(&index)) || backend.can_allocate(most_workspace(outputs, inputs))? {
            return Ok(rollback);
        }
        for index in (0..O).filter(at_risk) {
            rollback.0[index] = Some(save(outputs[index].get().view())?);
        }
        Ok(rollback)
    }

    /// Puts the old values back if the `outcome` is a lack of memory.
    pub fn after<R>(self, outcome: Result<R>, outputs: &mut [Output; O]) -> Result<R> {
        if outcome.as_ref().is_err_and(crate::Error::is_out_of_memory) {
            for (words, output) in zip(self.0, outputs) {
                let Some(mut words) = words else { continue };
                let (old, backend) = (ViewMut::like(&mut words, output.get()), output.get().backend());
                copy_in_pieces(backend, output.get_mut(), old.view())?;
            }
        }
        outcome
    }
}

/// Runs a `call` that spoils `a` where it lies, and takes at most this much `workspace`. If it is refused, `a` is as it was.
pub(crate) fn with_rollback<R>(
    mut a: ViewMut,
    workspace: usize,
    call: impl FnOnce(ViewMut) -> Result<R>,
) -> Result<R> {
    let rollback = Rollback([(!a.backend().can_allocate(workspace)?).then(|| save(a.view())).transpose()?]);
    let outcome = call(a.view_mut());
    rollback.after(outcome, &mut [Output::Updated(a)])
}

fn save(old: View) -> Result<Vec<u128>> {
    let mut words = try_collect(repeat_n(0, old.bytes().div_ceil(size_of::<u128>())))?;
    copy_in_pieces(old.backend(), ViewMut::like(&mut words, &old), old).map(|()| words)
}

/// A view with gaps goes through a buffer on its `backend`, which may have little room.
fn copy_in_pieces(backend: &'static dyn Backend, mut dst: ViewMut, src: View) -> Result<()> {
    in_pieces(
        src.shape(),
        |axis| src.strides()[axis].unsigned_abs() as f64,
        |piece| {
            transfer(dst.view_mut().part(piece), src.view().part(piece))
                .map_err(|error| RetryableError::new(error, Some(backend)))
        },
    )
}

/// A bound on the bytes of workspace that any algorithm has at one time.
///
/// Algorithms copy their other operands, and take a few panels of the updated ones. A panel is as wide as a tile
/// or as another operand. A complex product may also copy a quarter of a matrix, to conjugate it.
fn most_workspace(outputs: &[Output], inputs: &[View]) -> usize {
    let sides = |view: &View| [2, 1].map(|axis| view.shape()[view.rank() - axis] as f64);
    let updated = outputs.iter().filter(|output| matches!(output, Output::Updated(_)));
    let others = outputs.iter().filter(|output| !matches!(output, Output::Updated(_)));
    let others = others.map(|output| output.get().view()).chain(inputs.iter().map(View::view));
    let (mut bytes, mut width) = (0.0, WIDEST_TILE as f64);
    for view in others {
        let [rows, cols] = sides(&view);
        (bytes, width) = (bytes + 2.0 * view.bytes() as f64, width.max(rows.min(cols)));
    }
    for view in updated.map(|output| output.get().view()) {
        let [rows, cols] = sides(&view);
        let (panels, conjugated) =
            (3.0 * (width / rows + width / cols).min(1.0), f64::from(view.dtype().is_complex()));
        bytes += (panels + conjugated / 2.0) * view.bytes() as f64;
    }
    bytes as usize
}
