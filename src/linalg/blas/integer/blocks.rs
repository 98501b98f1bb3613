//! The int8 products, a block of the result at a time, which bounds their workspace.

use std::ops::Range;

use super::Model;
use crate::Result;
use crate::backend::integer::{
    CERTIFIED_TILE, DEPTH_GRAIN, IntegerProducts, Moduli, SIDE_GRAIN, Summarized, Sums,
};
use crate::backend::{MatMut, MatRef, Workspace};
use crate::linalg::pieces;
use crate::types::element::HasDType;

/// The rows and the columns of a part of the result.
pub(super) type Block = [Range<usize>; 2];

/// The planes of both factors, and their sums, for one block.
pub(super) struct Blocks {
    planes: [Workspace; 2],
    sums: Workspace,
}

impl Blocks {
    /// The largest blocks that fit beside `x`, unless they would be too small to gain anything.
    pub fn new(model: Model, x: MatRef, sizes @ [m, n, k]: [usize; 3]) -> Result<Option<Self>> {
        let (backend, count, depth) =
            (x.backend(), Moduli::most(x.dtype()).planes(), k.next_multiple_of(DEPTH_GRAIN));
        let mut sides = [m, n].map(|len| len.next_multiple_of(SIDE_GRAIN));
        loop {
            let [height, width] = sides;
            let bytes = count * ((height + width) * depth + height * width * size_of::<i32>());
            if bytes <= model.kernels.most_workspace() && backend.can_allocate(bytes)? {
                break;
            }
            // A right factor of several blocks is rounded again for each row of them, so they are kept tall.
            let longer = usize::from(2 * width >= height && width > CERTIFIED_TILE);
            if sides[longer] <= CERTIFIED_TILE {
                return Ok(None);
            }
            sides[longer] = sides[longer].div_ceil(2).next_multiple_of(CERTIFIED_TILE);
        }
        if model.seconds_in_blocks(sizes, sides).is_none() {
            return Ok(None);
        }
        let planes = |side: usize| Workspace::new(backend, i8::DTYPE, count, (depth, side));
        let sums = Workspace::new(backend, i32::DTYPE, count, sides.into())?;
        Ok(Some(Self { planes: [planes(sides[0])?, planes(sides[1])?], sums }))
    }

    /// Visits each block of `x yᵀ` with the sums of its residues or, without `moduli`, of its lower bounds. It returns the blocks whose
    /// products the device has refused.
    pub fn for_each(
        &mut self,
        kernels: &dyn IntegerProducts,
        [x, y]: [Summarized; 2],
        moduli: Option<Moduli>,
        visit: &mut dyn FnMut(&Block, Sums) -> Result<()>,
    ) -> Result<Vec<Block>> {
        let (Self { planes: [left, right], sums }, count) = (self, moduli.map_or(1, Moduli::planes));
        let round = |planes: MatMut, factor: Summarized, rows: &Range<usize>| {
            let part = Summarized {
                entries: factor.entries.row_range(rows.clone()),
                summaries: factor.summaries.col_range(rows.clone()),
            };
            match moduli {
                Some(moduli) => kernels.take_residues(planes, part, moduli, None),
                None => kernels.bound_below(planes, part),
            }
        };
        let (mut refused, mut held) = (Vec::new(), 0..0);
        for rows in pieces(0..x.entries.rows(), sums.rows()) {
            round(left.view_mut(), x, &rows)?;
            for cols in pieces(0..y.entries.rows(), sums.cols()) {
                if held != cols {
                    round(right.view_mut(), y, &cols)?;
                    held = cols.clone();
                }
                let [height, width] = [&rows, &cols].map(|range| range.len().next_multiple_of(SIDE_GRAIN));
                let mut planes = sums.view_mut().block(..height, ..width).members(0..count);
                let (left, right) = (left.view().col_range(..height), right.view().col_range(..width));
                let is_done =
                    kernels.multiply(planes.view_mut(), left.members(0..count), right.members(0..count))?;
                let summaries = [x.summaries.col_range(rows.clone()), y.summaries.col_range(cols.clone())];
                match is_done {
                    true => visit(&[rows.clone(), cols], Sums { planes: planes.view(), summaries })?,
                    false => refused.push([rows.clone(), cols]),
                }
            }
        }
        Ok(refused)
    }
}
