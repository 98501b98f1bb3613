//! Undoes a bulge chase, a wave of [`Diamonds`] at a time.
//!
//! Multiplying a diamond out takes more than twice the arithmetic of its reflectors, but all of it is then in plain
//! products.

use super::block_diagonal;
use crate::Result;
use crate::backend::{Diamonds, Mask, MatMut, MatRef};
use crate::linalg::pieces;
use crate::tuning::algo::DIAMOND_BYTES;

/// `z ← Q z`, for the `Q` whose `reflectors` a chase has left.
pub(crate) fn apply(mut z: MatMut, reflectors: MatRef) -> Result<()> {
    let (order, backend) = (z.rows(), z.backend());
    let diamonds = Diamonds { order, tile: backend.diamond_tile(order) };
    let (tile, width) = (diamonds.tile, diamonds.tile * diamonds.widest());
    // Unless the matrix is small, the squares that are held at once take less memory than it does.
    let wave_bytes = tile * width * z.dtype().size() * z.batch_size();
    let at_once = (DIAMOND_BYTES / wave_bytes).min((order / tile).max(5) - 1).clamp(1, diamonds.waves());
    let mut products = z.column_major_workspace(tile, width * at_once)?;
    // A product cannot be made in place, so the even waves go to this copy, and the odd ones come back.
    let mut spare = z.zero_filled(Mask::ALL, &z)?;

    for waves in pieces(0..diamonds.waves(), at_once) {
        backend.multiply_diamonds(
            products.view_mut().col_range(..width * waves.len()),
            reflectors,
            diamonds,
            waves.clone(),
        )?;
        backend.in_strips(Some(spare.view_mut()), z.view_mut(), tile * waves.len(), &|spare, mut z| {
            let mut spare = spare.expect("it has been given");
            for (place, wave) in waves.clone().enumerate() {
                let (top, blocks) = (diamonds.first_row(wave), products.view().col_range(place * width..));
                if wave % 2 == 1 {
                    block_diagonal::multiply(
                        z.view_mut().row_range(top..),
                        blocks,
                        spare.view().row_range(top..),
                    )?;
                    continue;
                }
                block_diagonal::multiply(
                    spare.view_mut().row_range(top..),
                    blocks,
                    z.view().row_range(top..),
                )?;
                let finished = top..if wave + 1 < diamonds.waves() {
                    diamonds.first_row(wave + 1).max(top)
                } else {
                    order
                };
                z.view_mut()
                    .row_range(finished.clone())
                    .assign(Mask::ALL, spare.view().row_range(finished))?;
            }
            Ok(())
        })?;
    }
    Ok(())
}
