//! Undoes a bulge chase, a wave of [`Diamonds`] at a time.
//!
//! Multiplying a diamond out takes more than twice the arithmetic of its reflectors, but all of it is then in plain
//! products. Those are shallow. For many columns, a block of diamonds is therefore first applied to the identity, which makes one large diamond.

use super::block_diagonal;
use crate::Result;
use crate::backend::{BANDWIDTH, Diamonds, Mask, MatMut, MatRef, ONE, ZERO};
use crate::linalg::blas::integer::Model;
use crate::linalg::blas::{gemm, set_identity};
use crate::linalg::pieces;
use crate::tuning::algo::{DIAMOND_BYTES, joined_diamond};

/// `z ← Q z`, for the `Q` whose `reflectors` a chase has left.
pub(crate) fn apply(z: MatMut, reflectors: MatRef) -> Result<()> {
    let ((order, cols), backend) = (z.shape(), z.backend());
    let all = Diamonds::all(order, backend.diamond_tile(order));
    let side = joined_diamond(cols, all.tile);
    let gains = Model::of(&z).is_some_and(|model| model.gains_much([side, cols, side]));
    match side < order && (gains || side >= backend.least_joined_diamond()) {
        true => by_large_diamonds(z, reflectors, all, side),
        false => by_waves(z, reflectors, all),
    }
}

/// Applies `all` the diamonds, joined into squares of about this `side`. A square does least arithmetic for each reflector if its sweeps
/// and its steps each make half of the side.
fn by_large_diamonds(mut z: MatMut, reflectors: MatRef, all: Diamonds, side: usize) -> Result<()> {
    let (order, groups) = (all.order, side / 2 / all.sweeps());
    let steps = (side - groups * all.sweeps()) / BANDWIDTH;
    let (mut square, mut product) = (z.column_major_workspace(side, side)?, z.workspace(side, z.cols())?);
    for sweep in (0..order - 1).step_by(groups * all.sweeps()).rev() {
        for top in (sweep..order - 1).step_by(steps * BANDWIDTH) {
            // The reflectors from this sweep and this step on are those of a smaller chase.
            let (rest, own) = (Diamonds::all(order - top, all.tile), top - sweep..order - sweep);
            let block = Diamonds { groups: groups.min(rest.groups), steps: steps.min(rest.steps), ..rest };
            let len = rest.order.min(block.groups * all.sweeps() + block.steps * BANDWIDTH);
            let (mut square, mut product) =
                (square.view_mut().block(..len, ..len), product.view_mut().row_range(..len));
            set_identity(square.view_mut())?;
            by_waves(square.view_mut(), reflectors.block(own.clone(), own), block)?;
            let mut rows = z.view_mut().row_range(top..top + len);
            gemm(product.view_mut(), ONE, square.view(), rows.view(), ZERO)?;
            rows.assign(Mask::ALL, product.view())?;
        }
    }
    Ok(())
}

/// Applies the `diamonds` to `z`, which has all the rows that they act on.
fn by_waves(mut z: MatMut, reflectors: MatRef, diamonds: Diamonds) -> Result<()> {
    let (backend, tile, width) = (z.backend(), diamonds.tile, diamonds.tile * diamonds.widest());
    // Unless the matrix is small, the squares that are held at once take less memory than it does.
    let wave_bytes = tile * width * z.dtype().size() * z.batch_size();
    let at_once =
        (DIAMOND_BYTES / wave_bytes).min((diamonds.order / tile).max(5) - 1).clamp(1, diamonds.waves());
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
                let (rows, blocks) = (diamonds.rows(wave), products.view().col_range(place * width..));
                let (dst, src) =
                    if wave % 2 == 0 { (spare.view_mut(), z.view()) } else { (z.view_mut(), spare.view()) };
                block_diagonal::multiply(dst.row_range(rows.clone()), blocks, src.row_range(rows.clone()))?;
                if wave % 2 == 1 {
                    continue;
                }
                // The rows that the next wave does not bring back are finished.
                let next =
                    if wave + 1 < diamonds.waves() { diamonds.rows(wave + 1) } else { rows.end..rows.end };
                for finished in
                    [rows.start..next.start, next.end..rows.end].into_iter().filter(|range| !range.is_empty())
                {
                    z.view_mut()
                        .row_range(finished.clone())
                        .assign(Mask::ALL, spare.view().row_range(finished))?;
                }
            }
            Ok(())
        })?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::backend::{View, ViewMut};

    /// The reference applies one reflector at a time, as [`Diamonds`] describes them.
    #[test]
    fn large_diamonds_are_the_product_of_their_reflectors() -> Result<()> {
        let mut rng = fastrand::Rng::with_seed(7);
        for (order, tile, side) in [(200, 64, 128), (257, 64, 96), (290, 96, 192), (451, 128, 256)] {
            let (mut stored, given) =
                (vec![0.0; order * order], Vec::from_iter((0..order).map(|_| rng.f64())));
            let mut expected = given.clone();
            for sweep in (0..order - 1).rev() {
                let len = order - 1 - sweep;
                for (v, z) in stored[len * order..][..len]
                    .chunks_mut(BANDWIDTH)
                    .zip(expected[sweep + 1..].chunks_mut(BANDWIDTH))
                {
                    v.fill_with(|| rng.f64() - 0.5);
                    v[0] = 1.0;
                    let dot = |other: &[f64]| v.iter().zip(other).map(|(x, y)| x * y).sum::<f64>();
                    let (tau, weight) = (2.0 / dot(v), dot(z));
                    z.iter_mut().zip(&*v).for_each(|(z, v)| *z -= tau * weight * v);
                    v[0] = tau;
                }
            }
            let (mut found, reflectors) = (given, View::of_slice(&stored, &[order; 2]).into_matrix().t());
            by_large_diamonds(
                ViewMut::of_slice(&mut found, &[order, 1]).into_matrix(),
                reflectors,
                Diamonds::all(order, tile),
                side,
            )?;
            assert!(
                found.iter().zip(expected).all(|(found, expected)| (found - expected).abs() < 1e-13),
                "order {order}"
            );
        }
        Ok(())
    }
}
