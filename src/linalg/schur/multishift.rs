//! The QR iteration on a large Hessenberg matrix (Braman, Byers and Mathias, 2002).
//!
//! Each round first looks for converged eigenvalues in a window at the bottom, which is *early deflation*. The window's other eigenvalues
//! are then the shifts of a *sweep*: chains of small bulges go down the diagonal, a window at a time. Either kind of window is transformed
//! on its own, and the rest of the matrix follows in products.
//!
//! Early deflation is serial, so the host does it for every device. Its windows have about `√n` rows, so it is O(n²) work in all.

use std::ops::Range;

use super::{hessenberg, multiply_in_place, subdiagonal_sizes};
use crate::Result;
use crate::backend::{CPU, Chain, Coefficient, Deflation, Mask, MatMut, MatRef, Workspace, deflate_early};
use crate::linalg::progress::report_of_order;
use crate::tuning::schur::{WHOLE_WINDOW, skips_sweep};

/// After this many rounds without a deflation, the window is doubled. After each further such run, the shifts are made up.
const STALL: usize = 5;
/// The rounds without a deflation after which a subdiagonal entry need only be small beside the largest, and those after which the
/// iteration gives up.
const PATIENT_ROUNDS: usize = 30;
const MOST_ROUNDS: usize = 100;

/// Brings the Hessenberg matrix at the bottom of the `stack` to Schur form, and returns whether it has converged. The rows above it are
/// multiplied from the right too. If there are none, only the diagonal blocks are right.
pub(super) fn iterate(stack: MatMut) -> Result<bool> {
    let (n, backend, dtype) = (stack.cols(), stack.backend(), stack.dtype());
    let (mut iteration, mut end, mut stalls) = (Iteration { stack, block: 0..n, floor: 0.0 }, n, 0);
    while end > 0 {
        let below = subdiagonal_sizes(iteration.h().block(..end, ..end))?;
        let is_split = |k: &usize| below[*k] == 0.0;
        let Some(last) = (0..end).rfind(|k| !is_split(k)) else { break };
        end = last + 1;
        let top = (0..end).rfind(is_split).unwrap_or(0);
        let sizes = backend.schur_sizes(dtype, end - top, 1);
        let window = sizes.deflation * if stalls < STALL { 1 } else { 2 };
        // A block that is small enough is solved whole, along with any others that fit beside it.
        let whole = (end.saturating_sub(WHOLE_WINDOW.max(window + 1))..=top).find(is_split);
        iteration.block = whole.unwrap_or(top)..end;
        iteration.floor = match stalls {
            ..PATIENT_ROUNDS => dtype.least_normal() / dtype.epsilon(),
            PATIENT_ROUNDS..MOST_ROUNDS => {
                dtype.epsilon() * below[top..end].iter().copied().fold(0.0, f64::max)
            }
            _ => return Ok(false),
        };

        let start = whole.unwrap_or_else(|| end - window - 1);
        let Some(Deflation { converged, mut shifts }) = iteration.deflate(start..end, whole.is_none())?
        else {
            return Ok(false);
        };
        (end, stalls) = (end - converged, if converged > 0 { 0 } else { stalls + 1 });
        iteration.block.end = end;
        if iteration.block.len() > WHOLE_WINDOW && !skips_sweep(converged, window) {
            if stalls % (STALL + 1) == STALL {
                let diagonal = iteration.h().diagonal().to_coefficients()?;
                let made_up = |k: usize| Chain::exceptional_shifts(diagonal[k], below[k] + below[k - 1]);
                shifts = (top + 2..end).rev().step_by(2).take(sizes.bulges).map(made_up).collect();
            }
            shifts.truncate(sizes.bulges);
            iteration.sweep(&shifts, sizes.window)?;
        }
        let done = 1.0 - (1.0 - hessenberg::SHARE) * (end as f64 / n as f64).powi(2);
        report_of_order(backend, n, "QR iteration", done)?;
    }
    report_of_order(backend, n, "QR iteration", 1.0).map(|()| true)
}

struct Iteration<'a> {
    stack: MatMut<'a>,
    /// The rows that are being iterated. They are split from the others.
    block: Range<usize>,
    /// See [`Chain::floor`].
    floor: f64,
}

impl Iteration<'_> {
    /// The rows of the stack that are above `H`.
    fn above(&self) -> usize {
        self.stack.rows() - self.stack.cols()
    }

    fn h(&self) -> MatRef<'_> {
        self.stack.view().row_range(self.above()..)
    }

    /// The diagonal window of these `rows`, and the two borders that its similarity multiplies: what is above it, and the adjoint of what is
    /// to its right.
    fn around(&mut self, rows: Range<usize>) -> (MatMut<'_>, [MatMut<'_>; 2]) {
        let above = self.above();
        let span = if above > 0 { 0..self.stack.cols() } else { self.block.clone() };
        let (upper, lower) =
            self.stack.view_mut().col_range(rows.start..span.end).split_rows(above + rows.start);
        let (window, right) = lower.row_range(..rows.len()).split_cols(rows.len());
        (window, [upper.block(span.start.., ..rows.len()), right.adjoint()])
    }

    /// See [`deflate_early`].
    fn deflate(&mut self, rows: Range<usize>, is_bordered: bool) -> Result<Option<Deflation>> {
        let (len, backend) = (rows.len(), self.stack.backend());
        // The window and its similarity stand side by side, so that they return in one transfer.
        let mut on_host = Workspace::new(&CPU, self.stack.dtype(), 1, (len, 2 * len))?;
        let (mut window, u) = on_host.view_mut().split_cols(len);
        backend.download(
            window.view_mut().into_strided(),
            self.h().block(rows.clone(), rows.clone()).into_strided(),
        )?;
        let deflation = deflate_early(window, u, is_bordered, self.floor);
        if deflation.as_ref().is_some_and(|deflation| deflation.converged > 0) {
            let mut results = self.stack.column_major_workspace(len, 2 * len)?;
            backend.upload(results.view_mut().into_strided(), on_host.view().into_strided())?;
            let ((mut window, borders), (new, u)) = (self.around(rows), results.view().split_cols(len));
            window.assign(Mask::ALL, new)?;
            borders.into_iter().try_for_each(|border| multiply_in_place(border, u))?;
        }
        Ok(deflation)
    }

    /// Chases a bulge for each pair of `shifts` through the block, in windows of up to this `order`.
    fn sweep(&mut self, shifts: &[[Coefficient; 2]], order: usize) -> Result<()> {
        let (top, len) = (self.block.start, self.block.len());
        let mut u = self.stack.column_major_workspace(order, order)?;
        let chains = shifts.len().div_ceil((order - 1) / (2 * Chain::SPACING)).max(1);
        for shifts in shifts.chunks(shifts.len().div_ceil(chains).max(1)) {
            // `lead` is the row of the first bulge in the block, and the last is `lag` rows behind it.
            let (mut lead, lag) = (0_usize, Chain::SPACING * (shifts.len() - 1));
            while lead < len - 1 + lag {
                let start = lead.saturating_sub(lag + 1);
                let end = len.min(start + order);
                let steps = if end == len { len - 1 + lag } else { end - 3 } - lead;
                let (rows, chain) = (
                    top + start..top + end,
                    Chain { shifts, first_row: lead - start, steps, floor: self.floor },
                );
                let mut u = u.view_mut().block(..rows.len(), ..rows.len());
                let (window, borders) = self.around(rows);
                u.backend().chase_chain(window, u.view_mut(), chain)?;
                borders.into_iter().try_for_each(|border| multiply_in_place(border, u.view()))?;
                lead += steps;
            }
        }
        Ok(())
    }
}
