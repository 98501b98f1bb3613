//! Moves chosen eigenvalues to the top of a Schur form.
//!
//! In a large form they go in groups of half a window, each of which rises a window at a time (Kressner, 2006). The swaps then stay
//! within the window, and the rest of the form follows in products.

use super::{multiply_in_place, sizes, subdiagonal_sizes, window_workspace};
use crate::Result;
use crate::backend::MatMut;
use crate::linalg::blas::set_identity;
use crate::linalg::cost::{Cost, Sizer};

pub(crate) fn reorder_cost(sizer: Sizer, n: usize) -> Cost {
    Cost::from((n as f64).powi(3)).with_workspace(window_workspace(sizer, n))
}

/// Like [`reorder_blocks`](crate::backend::SchurForms::reorder_blocks), for any order.
pub(crate) fn reorder(mut t: MatMut, mut q: MatMut, mut chosen: MatMut, mut status: MatMut) -> Result<()> {
    if sizes(&t).is_small {
        return t.backend().reorder_blocks(t, q, chosen, status);
    }
    (0..t.batch_size()).try_for_each(|index| {
        in_windows(
            [t.view_mut(), q.view_mut(), chosen.view_mut(), status.view_mut()].map(|all| all.member(index)),
        )
    })
}

/// What the host knows of a row of the form. It works out where each goes, and so never waits for the device.
#[derive(Clone, Copy)]
struct Line {
    is_chosen: bool,
    is_second_of_pair: bool,
}

fn in_windows([mut t, mut q, mut chosen, mut status]: [MatMut; 4]) -> Result<()> {
    let (n, order) = (t.rows(), sizes(&t).window);
    let known = chosen.to_vec::<f64>()?.into_iter().zip(subdiagonal_sizes(t.view())?);
    let mut lines = Vec::from_iter(
        known.map(|(flag, below)| Line { is_chosen: flag != 0.0, is_second_of_pair: below > 0.0 }),
    );
    let mut u = t.column_major_workspace(order, order)?;
    while let Some(placed) = lines.iter().position(|line| !line.is_chosen) {
        let Some(last) = (placed..n).filter(|&k| lines[k].is_chosen).take(order / 2 - 1).last() else {
            break;
        };
        let mut end = last + 1 + usize::from(lines.get(last + 1).is_some_and(|line| line.is_second_of_pair));
        while !lines[placed].is_chosen {
            let start = placed.max(end.saturating_sub(order));
            let start = start + usize::from(start > placed && lines[start].is_second_of_pair);
            let mut u = u.view_mut().block(..end - start, ..end - start);
            let [_, above, _, below] = t.view_mut().quarters(start);
            let (window, right) = below.row_range(..end - start).split_cols(end - start);
            set_identity(u.view_mut())?;
            u.backend().reorder_blocks(
                window,
                u.view_mut(),
                chosen.view_mut().row_range(start..end),
                status.view_mut(),
            )?;
            multiply_in_place(right.adjoint(), u.view())?;
            multiply_in_place(above.col_range(..end - start), u.view())?;
            multiply_in_place(q.view_mut().col_range(start..end), u.view())?;
            lines[start..end].sort_by_key(|line| !line.is_chosen);
            end = start + lines[start..end].partition_point(|line| line.is_chosen);
        }
    }
    Ok(())
}
