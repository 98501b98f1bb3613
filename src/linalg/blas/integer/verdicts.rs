//! The moduli that each tile of a product needs, and the rectangles that are left to the native product.

use std::collections::HashMap;

use super::blocks::Block;
use crate::Result;
use crate::backend::integer::{CERTIFIED_TILE, Moduli};
use crate::backend::{Access, MatRef, Matrix, Workspace};
use crate::types::element::HasDType;

pub(super) struct Verdicts {
    /// The shape of the product.
    shape: [usize; 2],
    /// For each tile, column after column, the first choice of moduli that is certified.
    choices: Vec<u32>,
}

impl Verdicts {
    /// The verdicts on a device, before any tile has failed.
    pub fn workspace(beside: MatRef, shape: [usize; 2]) -> Result<Workspace> {
        let [down, across] = shape.map(|len| len.div_ceil(CERTIFIED_TILE));
        let mut verdicts = beside.workspace_of(u32::DTYPE, down, across)?;
        beside.backend().zero(verdicts.view_mut().into_strided()).map(|()| verdicts)
    }

    /// The part of a [`workspace`](Self::workspace) that is about a `block`.
    pub fn of_block<S: Access>(verdicts: Matrix<S>, block: &Block) -> Matrix<S> {
        let [rows, cols] = tiles_of(block);
        verdicts.block(rows, cols)
    }

    /// The verdicts on a product that needs no certificate.
    pub fn passed(shape: [usize; 2]) -> Self {
        Self { shape, choices: vec![0; shape.map(|len| len.div_ceil(CERTIFIED_TILE)).iter().product()] }
    }

    /// Waits for the verdicts on a device.
    pub fn read(verdicts: MatRef, shape: [usize; 2]) -> Result<Self> {
        Ok(Self { shape, choices: verdicts.t().to_vec()? })
    }

    /// Leaves a whole `block` to the native product.
    pub fn reject(&mut self, block: &Block) {
        let ([rows, cols], down) = (tiles_of(block), self.shape[0].div_ceil(CERTIFIED_TILE));
        self.choices
            .chunks_mut(down)
            .take(cols.end)
            .skip(cols.start)
            .for_each(|column| column[rows.clone()].fill(u32::MAX));
    }

    /// Rectangles that cover the tiles for which these `moduli` are too few. Each run of them in a column is joined to an equal run beside it.
    pub fn failures(&self, moduli: Moduli) -> Vec<Block> {
        let ([m, n], fails) = (self.shape, |choice: &u32| *choice as usize > moduli.choice);
        let (mut rectangles, mut latest) = (Vec::<Block>::new(), HashMap::<_, usize>::new());
        for (j, column) in self.choices.chunks(m.div_ceil(CERTIFIED_TILE)).enumerate() {
            let (cols, mut top) = (j * CERTIFIED_TILE..n.min((j + 1) * CERTIFIED_TILE), 0);
            for run in column.chunk_by(|upper, lower| fails(upper) == fails(lower)) {
                let rows = top..m.min(top + run.len() * CERTIFIED_TILE);
                top = rows.end;
                match latest.get(&rows).map(|&index| &mut rectangles[index]) {
                    _ if !fails(&run[0]) => {}
                    Some([_, beside]) if beside.end == cols.start => beside.end = cols.end,
                    _ => {
                        latest.insert(rows.clone(), rectangles.len());
                        rectangles.push([rows, cols.clone()]);
                    }
                }
            }
        }
        rectangles
    }
}

fn tiles_of(block: &Block) -> Block {
    block.clone().map(|range| range.start / CERTIFIED_TILE..range.end.div_ceil(CERTIFIED_TILE))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rectangles_cover_each_failed_tile_once_and_no_other() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..200 {
            let shape = [(); 2].map(|()| rng.usize(1..5 * CERTIFIED_TILE));
            let [down, across] = shape.map(|len| len.div_ceil(CERTIFIED_TILE));
            let mut verdicts =
                Verdicts { shape, choices: (0..down * across).map(|_| rng.u32(0..4)).collect() };
            verdicts.reject(&[0..shape[0], 0..1]);
            assert!(verdicts.choices[..down].iter().all(|&choice| choice == u32::MAX));
            for moduli in Moduli::choices(f64::DTYPE) {
                let mut covers = vec![0; down * across];
                for block in verdicts.failures(moduli) {
                    assert!(
                        block
                            .iter()
                            .zip(shape)
                            .all(|(range, len)| range.end
                                == len.min(range.end.next_multiple_of(CERTIFIED_TILE)))
                    );
                    let [rows, cols] = tiles_of(&block);
                    cols.for_each(|j| rows.clone().for_each(|i| covers[i + j * down] += 1));
                }
                assert!(
                    verdicts
                        .choices
                        .iter()
                        .map(|&choice| u32::from(choice as usize > moduli.choice))
                        .eq(covers)
                );
            }
        }
    }
}
