//! Cuts a call into pieces when memory is refused.
//!
//! A call is tried whole, and halved for as long as memory is refused. So it needs no estimate of workspace, nor of
//! the free memory, which other programs change.

use std::ops::Range;

use smallvec::SmallVec;

use crate::backend::{Backend, Buffer};
use crate::{Device, Error, Result};

/// The memory that must be free before a call is cut up. With less, it could crawl, or stop between its parts.
const LEAST_FREE_BYTES: usize = 1 << 20;

/// Why an attempt at a call has failed.
pub(crate) struct RetryableError {
    pub(crate) error: Error,
    /// Where smaller parts of it could succeed.
    pub(super) retry_on: Option<&'static dyn Backend>,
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

    /// The longest axis by weight, among those that are longer than their `limit`.
    fn longest(&self, piece: &Piece, limit: impl Fn(usize) -> usize) -> Option<usize> {
        let extent = |axis: usize| piece[axis].len() as f64 * (self.weight)(axis);
        let over = (0..piece.len()).filter(|&axis| piece[axis].len() > limit(axis));
        over.max_by(|&first, &second| extent(first).total_cmp(&extent(second)))
    }
}
