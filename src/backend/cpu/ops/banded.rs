//! Band matrices, a column at a time.

use std::iter::zip;

use super::eigen::vectors::{axpy, dot};
use super::tiny::one_by_one;
use super::tridiagonal;
use crate::backend::cpu::Cpu;
use crate::backend::cpu::runtime::memory::try_collect;
use crate::backend::cpu::runtime::vectors::vectorized;
use crate::backend::cpu::typed::{Native, as_slice, for_number, real, size};
use crate::backend::{BandSweep, Banded, Diagonals, MatMut, MatRef};
use crate::{Op, Result, Triangle, UnitDiag};

/// The columns that are filled in from the diagonals at once. They stay in the cache until they are eliminated.
const FILLED_COLUMNS: usize = 256;
/// The shortest run that is worth a vectorized loop.
const LEAST_RUN: usize = 6;

impl Banded for Cpu {
    fn factor_band(&self, packed: MatMut, mut pivots: Option<MatMut>, a: Diagonals) -> Result<()> {
        one_by_one(packed, |packed, member| {
            let pivots = pivots.as_mut().map(|all| member.of(all.view_mut()));
            let a = Diagonals { main: member.of(a.main), sides: a.sides.map(|side| member.of(side)), ..a };
            for_number!(packed.dtype(), self::factor(packed, pivots, a));
            Ok(())
        })
    }

    fn sweep_band(&self, x: MatMut, b: Option<MatRef>, sweep: BandSweep) -> Result<()> {
        one_by_one(x, |x, member| {
            let sweep = BandSweep {
                packed: member.of(sweep.packed),
                pivots: sweep.pivots.map(|all| member.of(all)),
                ..sweep
            };
            for_number!(x.dtype(), self::sweep(x, b.map(|b| member.of(b)), sweep))
        })
    }
}

fn factor<T: Native>(packed: MatMut, pivots: Option<MatMut>, a: Diagonals) {
    let ([above, below], packed) = (a.sides.map(|side| side.rows()), packed.stored::<T>());
    let pivots = pivots.map(|pivots| as_slice(pivots.stored::<usize>().col_mut(0)));
    vectorized(
        #[inline(always)]
        || match (pivots, below, above) {
            (Some(pivots), 1, 1) => tridiagonal::lu(packed, pivots, a),
            (Some(pivots), ..) => lu(packed, pivots, a, below, above),
            (None, 1, _) => cholesky(packed, a, 1),
            (None, ..) => cholesky(packed, a, below),
        },
    );
}

/// Copies some columns of `a`, from the `first` on, to `packed`, where the main diagonal is row `centre`.
fn fill<T: Native>(mut packed: faer::MatMut<T>, centre: usize, a: Diagonals, first: usize) {
    let n = packed.ncols();
    let end = n.min(first + FILLED_COLUMNS);
    packed.as_mut().get_mut(.., first..end).fill(T::default());
    for row in centre.saturating_sub(a.sides[0].rows())..packed.nrows() {
        // This diagonal has the entries (j + row − centre, j).
        let (diagonal, is_by_rows) = match row.cmp(&centre) {
            std::cmp::Ordering::Less => {
                (a.sides[0].row_range(a.sides[0].rows() + row - centre..), a.by_rows[0])
            }
            std::cmp::Ordering::Equal => (a.main, false),
            std::cmp::Ordering::Greater => (a.sides[1].row_range(row - centre - 1..), a.by_rows[1]),
        };
        let (start, end) = (first.max(centre.saturating_sub(row)), end.min((n + centre).saturating_sub(row)));
        if start < end {
            let source =
                diagonal.stored::<T>().row(0).get(if is_by_rows { start + row - centre } else { start }..);
            for (entry, given) in zip(packed.as_mut().get_mut(row, start..end).iter_mut(), source.iter()) {
                *entry = given.conj_if(diagonal.is_conjugated());
            }
        }
    }
}

/// `a[to.., k] −= weight · a[from.., j]`, for `len` rows and `j < k`.
#[inline(always)]
fn subtract<T: Native>(
    a: &mut faer::MatMut<T>,
    (to, k): (usize, usize),
    weight: T,
    (from, j): (usize, usize),
    len: usize,
) {
    if len >= LEAST_RUN && a.row_stride() == 1 {
        let (left, right) = a.as_mut().split_at_col_mut(k);
        return axpy(
            &mut as_slice(right.col_mut(0))[to..to + len],
            -weight,
            &as_slice(left.col_mut(j))[from..],
        );
    }
    for i in 0..len {
        let term = a[(from + i, j)] * weight;
        a[(to + i, k)] -= term;
    }
}

#[inline(always)]
fn lu<T: Native>(
    mut packed: faer::MatMut<T>,
    pivots: &mut [usize],
    a: Diagonals,
    below: usize,
    above: usize,
) {
    // `reach` is the last column that any pivot's row has had an entry in.
    let (n, centre, mut filled, mut reach) = (packed.ncols(), below + above, 0, 0);
    for (j, partner) in pivots.iter_mut().enumerate() {
        while filled < n.min(j + centre + 1) {
            fill(packed.as_mut(), centre, a, filled);
            filled += FILLED_COLUMNS;
        }
        let (len, mut best, mut pivot) = (below.min(n - 1 - j), 0, packed[(centre, j)]);
        for i in 1..=len {
            let entry = packed[(centre + i, j)];
            (best, pivot) =
                std::hint::select_unpredictable(size(entry) > size(pivot), (i, entry), (best, pivot));
        }
        (*partner, reach) = (j + best, reach.max(j + best + above).min(n - 1));
        (packed[(centre + best, j)], packed[(centre, j)]) = (packed[(centre, j)], pivot);
        if pivot == T::default() {
            continue;
        }
        for entry in packed.as_mut().get_mut(centre + 1..centre + 1 + len, j).iter_mut() {
            *entry = entry.over(pivot);
        }
        for k in 1..=centre.min(reach - j) {
            let (row, weight) = (centre - k, packed[(centre - k + best, j + k)]);
            (packed[(row + best, j + k)], packed[(row, j + k)]) = (packed[(row, j + k)], weight);
            subtract(&mut packed, (row + 1, j + k), weight, (centre + 1, j), len);
        }
    }
}

#[inline(always)]
fn cholesky<T: Native>(mut packed: faer::MatMut<T>, a: Diagonals, below: usize) {
    let (n, mut filled, mut has_failed) = (packed.ncols(), 0, false);
    for j in 0..n {
        while filled < n.min(j + below + 1) {
            fill(packed.as_mut(), 0, a, filled);
            filled += FILLED_COLUMNS;
        }
        let (len, pivot) = (below.min(n - 1 - j), packed[(0, j)].to_complex64().re);
        has_failed |= pivot.is_nan() || pivot <= 0.0;
        let root = if has_failed { f64::NAN } else { pivot.sqrt() };
        packed[(0, j)] = real(root);
        for entry in packed.as_mut().get_mut(1..len + 1, j).iter_mut() {
            *entry = T::from_complex64(entry.to_complex64() / root);
        }
        for k in 1..=len {
            let weight = packed[(k, j)].conj_if(true);
            subtract(&mut packed, (0, j + k), weight, (k, j), len + 1 - k);
        }
    }
}

fn sweep<T: Native>(x: MatMut, b: Option<MatRef>, sweep: BandSweep) -> Result<()> {
    let (is_run, reach, mut x) = (x.strides().0 == 1, sweep.packed.rows() - 1, x.stored::<T>());
    let mut copy = try_collect(std::iter::repeat_n(T::default(), if is_run { 0 } else { x.nrows() }))?;
    for k in 0..x.ncols() {
        let column = if is_run { as_slice(x.as_mut().col_mut(k)) } else { &mut copy[..] };
        if let Some(b) = b {
            faer::ColMut::from_slice_mut(column).copy_from(b.stored::<T>().col(k));
        } else if !is_run {
            faer::ColMut::from_slice_mut(&mut copy).copy_from(x.as_ref().col(k));
        }
        let column = if is_run { as_slice(x.as_mut().col_mut(k)) } else { &mut copy[..] };
        match reach {
            _ if tridiagonal::solve(column, sweep) => {}
            // A constant width unrolls the loops.
            1 => sweep_column(column, sweep, 1),
            _ => vectorized(
                #[inline(always)]
                || sweep_column(column, sweep, reach),
            ),
        }
        if !is_run {
            x.as_mut().col_mut(k).copy_from(faer::ColRef::from_slice(&copy));
        }
    }
    Ok(())
}

#[inline(always)]
fn sweep_column<T: Native>(x: &mut [T], sweep: BandSweep, reach: usize) {
    let (n, packed, pivots) =
        (x.len(), sweep.packed.stored::<T>(), sweep.pivots.map(|pivots| pivots.stored::<usize>().col(0)));
    let (is_lower, is_adjoint, exchanges_first) =
        (sweep.triangle == Triangle::Lower, sweep.op != Op::NoTrans, sweep.exchanges_first());
    for step in 0..n {
        let j = if sweep.goes_forward() { step } else { n - 1 - step };
        // The neighbours of entry j are `len` from `first` on, and their multipliers begin in this `row`.
        let len = reach.min(if is_lower { n - 1 - j } else { j });
        let (first, row, diagonal) =
            if is_lower { (j + 1, 1, packed[(0, j)]) } else { (j - len, reach - len, packed[(reach, j)]) };
        let scaled = |own: T| match (sweep.diag, sweep.is_inverse) {
            (UnitDiag::Yes, _) => own,
            (_, true) => own.over(diagonal.conj_if(is_adjoint)),
            (_, false) => own * diagonal.conj_if(is_adjoint),
        };
        let partner = pivots.map_or(j, |pivots| pivots[j]);
        let mut own = x[if exchanges_first { partner } else { j }];
        if exchanges_first {
            (x[partner], own) = (x[j], scaled(own));
        }
        let (neighbours, multipliers) = (&mut x[first..first + len], packed.get(row..row + len, j));
        let (run, signed) = (multipliers.try_as_col_major().filter(|_| len >= LEAST_RUN), |term: T| {
            if sweep.is_inverse { -term } else { term }
        });
        match (is_adjoint, run) {
            (true, Some(run)) => own += signed(dot(run.as_slice(), neighbours)),
            (true, None) => {
                (0..len).for_each(|i| own += signed(multipliers[i].conj_if(true)) * neighbours[i])
            }
            (false, Some(run)) => axpy(neighbours, signed(own), run.as_slice()),
            (false, None) => (0..len).for_each(|i| neighbours[i] += signed(multipliers[i]) * own),
        }
        if exchanges_first {
            x[j] = own;
        } else {
            (x[j], x[partner]) = (x[partner], scaled(own));
        }
    }
}
