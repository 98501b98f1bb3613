//! The kernels of the Schur form. Those that take O(n³) operations work on copies that stay in the cache.

mod balance;
mod blocks;
mod bulge;
mod deflation;
mod dense;
mod iteration;
mod panel;
mod similarity;
mod tiles;
mod vectors;

use std::ops::Range;

use super::tiny::one_by_one;
use crate::Result;
use crate::backend::cpu::Cpu;
use crate::backend::cpu::typed::for_number;
use crate::backend::{
    Balancing, Chain, Deflation, Equation, HessenbergPanel, MatMut, MatRef, PackedVectors, SchurForms, Tile,
};
use crate::tuning::schur as tuning;
use crate::tuning::schur::SchurSizes;
use crate::types::element::DType;

impl SchurForms for Cpu {
    fn schur_sizes(&self, _dtype: DType, order: usize, _members: usize) -> SchurSizes {
        tuning::on_cpu(order)
    }

    fn small_schur(&self, a: MatMut, mut q: MatMut, mut balancing: Balancing) -> Result<()> {
        one_by_one(a, |a, member| {
            let (q, balancing) = (member.of(q.view_mut()), balancing.member(member.0));
            for_number!(a.dtype(), iteration::small_schur(a, q, balancing));
            Ok(())
        })
    }

    fn balance(&self, a: MatMut, mut balancing: Balancing) -> Result<()> {
        for_number!(a.dtype(), balance::balance(a, &mut balancing));
        Ok(())
    }

    fn reflect_panel_column(&self, panel: &mut HessenbergPanel, j: usize) -> Result<()> {
        panel::reflect_column(panel, j)
    }

    fn chase_chain(&self, window: MatMut, u: MatMut, chain: Chain) -> Result<()> {
        for_number!(window.dtype(), bulge::chase_chain(window, u, chain));
        Ok(())
    }

    fn reorder_blocks(&self, t: MatMut, mut q: MatMut, mut chosen: MatMut, mut status: MatMut) -> Result<()> {
        one_by_one(t, |t, member| {
            let [q, chosen, status] =
                [q.view_mut(), chosen.view_mut(), status.view_mut()].map(|all| member.of(all));
            for_number!(t.dtype(), deflation::reorder(t, q, chosen, status));
            Ok(())
        })
    }

    fn read_eigenvalues(
        &self,
        values: MatMut,
        mut places: Option<MatMut>,
        t: MatRef,
        unit: MatRef,
    ) -> Result<()> {
        one_by_one(values, |values, member| {
            let places = places.as_mut().map(|all| member.of(all.view_mut()));
            for_number!(t.dtype(), vectors::read_values(values, places, member.of(t), member.of(unit)));
            Ok(())
        })
    }

    fn substitute(&self, x: MatMut, t: MatRef, sums: MatRef, rows: Range<usize>) -> Result<()> {
        one_by_one(x, |x, member| {
            for_number!(t.dtype(), vectors::substitute(x, member.of(t), member.of(sums), rows.clone()));
            Ok(())
        })
    }

    fn finish_eigenvectors(&self, vectors: MatMut, packed: PackedVectors) -> Result<()> {
        one_by_one(vectors, |vectors, member| {
            let [entries, t, places, exponents] =
                [packed.entries, packed.t, packed.places, packed.exponents].map(|all| member.of(all));
            for_number!(t.dtype(), vectors::finish(vectors, PackedVectors { entries, t, places, exponents }));
            Ok(())
        })
    }

    fn solve_tiles(&self, x: MatMut, mut equation: Equation, tiles: &[Tile]) -> Result<()> {
        one_by_one(x, |mut x, member| {
            for tile in tiles {
                for_number!(x.dtype(), tiles::solve(x.view_mut(), equation.member(member.0), tile));
            }
            Ok(())
        })
    }
}

/// Aggressive early deflation in a `window` at the bottom of a Hessenberg matrix, in host memory. It stays a Hessenberg matrix, and `u` is
/// its similarity. The result is `None` if the iteration has not converged.
///
/// If it `is_bordered`, its first row and column are only there to hold the subdiagonal entry that joins it to the rest. Otherwise it is
/// split from the rest, and all of it converges. `floor` is as in a [`Chain`].
pub(crate) fn deflate_early(window: MatMut, u: MatMut, is_bordered: bool, floor: f64) -> Option<Deflation> {
    for_number!(window.dtype(), deflation::deflate_early(window, u, is_bordered, floor))
}
