//! Takes a call whose operands do not fit on its device through it in pieces.
//!
//! A call is tried whole, and halved for as long as memory is refused. So it needs no estimate of workspace, nor of
//! the free memory, which other programs change. Only a factorization, whose time depends on using all of it, asks.

pub(crate) mod band;
mod least_squares;
mod product;
mod reflector;
pub(crate) mod slabs;

use std::ops::Range;

pub(crate) use least_squares::Fit;
pub(crate) use product::multiply;
pub(crate) use reflector::{LARFB, larfb};

use smallvec::SmallVec;

use super::staging::{Output, try_elementwise};
use crate::backend::{Backend, Buffer, View, ViewMut};
use crate::{Device, Error, Result};

/// The memory that must be free before a call is cut up. With less, it could crawl, or stop between its parts.
const LEAST_FREE_BYTES: usize = 1 << 20;

/// Why an attempt at a call has failed.
pub(crate) struct RetryableError {
    pub(crate) error: Error,
    /// Where smaller parts of it could succeed.
    retry_on: Option<&'static dyn Backend>,
}

impl RetryableError {
    /// `restartable` is the call's backend, if the call has destroyed nothing that it would need again.
    pub(crate) fn new(error: Error, restartable: Option<&'static dyn Backend>) -> Self {
        let refused = restartable.filter(|_| matches!(error, Error::OutOfMemory { .. }));
        Self { error, retry_on: refused.filter(|&backend| Buffer::new(backend, LEAST_FREE_BYTES).is_ok()) }
    }

    /// Lets `parts` do the call's work if that can help. They run on the call's device, even those
    /// that have no operand there.
    pub fn retry_in_parts(self, parts: impl FnOnce() -> Result<()>) -> Result<()> {
        Device::of(self.retry_on.ok_or(self.error)?).install(parts)
    }

    /// Goes on [`in_pieces`], given that this is what the whole has met with.
    pub fn retry_in_pieces(
        self,
        shape: &[usize],
        weight: impl Fn(usize) -> f64,
        mut attempt: impl FnMut(&Piece) -> Result<(), RetryableError>,
    ) -> Result<()> {
        let mut of_whole = Some(self);
        in_pieces(shape, weight, |piece| of_whole.take().map_or_else(|| attempt(piece), Err))
    }
}

impl From<Error> for RetryableError {
    fn from(error: Error) -> Self {
        Self { error, retry_on: None }
    }
}

/// A range of each of a call's axes.
pub(crate) type Piece = [Range<usize>];

/// Covers `shape` with pieces for which `attempt` succeeds, in rising order along each axis. The axis
/// to halve is the longest, when each is multiplied by its `weight`.
pub(crate) fn in_pieces(
    shape: &[usize],
    weight: impl Fn(usize) -> f64,
    mut attempt: impl FnMut(&Piece) -> Result<(), RetryableError>,
) -> Result<()> {
    let mut whole = SmallVec::<[_; 4]>::from_iter(shape.iter().map(|&len| 0..len));
    Cutter { limits: shape.into(), weight: &weight, attempt: &mut attempt }.cover(&mut whole)
}

struct Cutter<'a> {
    /// No piece is tried that is longer along any axis. So the first piece to succeed is the largest, and
    /// the refusals come before anything is written.
    limits: SmallVec<[usize; 4]>,
    weight: &'a dyn Fn(usize) -> f64,
    attempt: &'a mut dyn FnMut(&Piece) -> Result<(), RetryableError>,
}

impl Cutter<'_> {
    fn cover(&mut self, piece: &mut Piece) -> Result<()> {
        if let Some(axis) = self.longest(piece, |axis| self.limits[axis]) {
            return self.halve(piece, axis);
        }
        let Err(failure) = (self.attempt)(piece) else { return Ok(()) };
        let Some(axis) = self.longest(piece, |_| 1) else { return Err(failure.error) };
        self.limits[axis] = piece[axis].len().div_ceil(2);
        failure.retry_in_parts(|| self.halve(piece, axis))
    }

    fn halve(&mut self, piece: &mut Piece, axis: usize) -> Result<()> {
        let whole = piece[axis].clone();
        let middle = whole.start + whole.len().div_ceil(2);
        for half in [whole.start..middle, middle..whole.end] {
            piece[axis] = half;
            self.cover(piece)?;
        }
        piece[axis] = whole;
        Ok(())
    }

    /// Of the axes that are longer than their `limit`.
    fn longest(&self, piece: &Piece, limit: impl Fn(usize) -> usize) -> Option<usize> {
        let extent = |axis: usize| piece[axis].len() as f64 * (self.weight)(axis);
        let over = (0..piece.len()).filter(|&axis| piece[axis].len() > limit(axis));
        over.max_by(|&first, &second| extent(first).total_cmp(&extent(second)))
    }
}

/// Runs a pass in which each entry of the output depends only on the same entry of `src`.
pub(crate) fn run_elementwise(
    operation: &'static str,
    mut output: Output,
    src: View,
    mut pass: impl FnMut(&dyn Backend, ViewMut, View) -> Result<()>,
) -> Result<()> {
    let mut attempt = |output: Output, src: View| {
        try_elementwise(operation, output, [src], |backend, dst, [src]| pass(backend, dst, src))
    };
    let Err(failure) = attempt(output.part(&[]), src.view()) else { return Ok(()) };
    let layout = output.get().layout().clone();
    // Halving the outermost axis keeps the runs in memory long.
    let weight = |axis: usize| layout.strides[axis].unsigned_abs() as f64;
    failure
        .retry_in_pieces(&layout.shape, weight, |piece| attempt(output.part(piece), src.view().part(piece)))
}

pub(crate) fn run_copy(operation: &'static str, dst: ViewMut, src: View) -> Result<()> {
    run_elementwise(operation, Output::Overwritten(dst), src, |backend, dst, src| backend.copy(dst, src))
}

#[cfg(test)]
mod tests {
    use super::*;

    const REFUSAL: Error = Error::OutOfMemory { device: String::new(), bytes: 1 };

    /// Copies by a pass that has `workspace` for so many bytes, and gives the size of each piece.
    fn copy_within(workspace: usize, output: Output, src: View) -> Result<Vec<usize>> {
        let (mut sizes, mut refused) = (Vec::new(), usize::MAX);
        let pass = |backend: &dyn Backend, dst: ViewMut, src: View| {
            assert!(dst.bytes() < refused, "a piece that large has been refused already");
            if dst.bytes() > workspace {
                refused = dst.bytes();
                return Err(REFUSAL);
            }
            sizes.push(dst.bytes());
            backend.copy(dst, src)
        };
        Device::cpu().install(|| run_elementwise("copy", output, src, pass)).map(|()| sizes)
    }

    #[test]
    fn pieces_cover_each_entry_once_and_the_first_is_the_largest() {
        let values = Vec::from_iter(1..=210_u8);
        let src = View::of_slice(&values, &[3, 7, 10]);
        for src in [src.clone(), src.clone().reversed_axes(), src.stepped(0, 2, 3, -1).stepped(2, 0, 4, 3)] {
            let mut expected = vec![0_u8; src.bytes()];
            src.backend().copy(ViewMut::of_slice(&mut expected, src.shape()), src.view()).unwrap();
            for workspace in [1, 2, 9, 64, 209, 210] {
                let mut dst = vec![0_u8; src.bytes()];
                let sizes = copy_within(
                    workspace,
                    Output::Overwritten(ViewMut::of_slice(&mut dst, src.shape())),
                    src.view(),
                )
                .unwrap();
                assert_eq!((&dst, sizes.iter().sum()), (&expected, src.bytes()));
                assert!(2 * sizes[0] > workspace.min(src.bytes()), "{sizes:?} for {workspace}");
                assert!(sizes.iter().all(|&size| size <= sizes[0]), "{sizes:?}");
            }
        }
    }

    #[test]
    fn a_refusal_stands_if_nothing_fits_or_old_values_may_be_gone() {
        let (src, mut dst, shape) = (View::repeat(&1_u8, &[4, 4, 4]), [0_u8; 64], [4, 4, 4]);
        assert_eq!(
            copy_within(0, Output::Overwritten(ViewMut::of_slice(&mut dst, &shape)), src.view()),
            Err(REFUSAL)
        );
        assert_eq!(copy_within(32, Output::Updated(ViewMut::of_slice(&mut dst, &shape)), src), Err(REFUSAL));
        assert_eq!(dst, [0; 64]);
    }
}
