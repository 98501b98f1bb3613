//! Least squares with one matrix, which need not fit on the device if it is a host array.

use super::slabs;
use crate::backend::{Backend, Buffer, HOST, Layout, Strided, View, ViewMut};
use crate::dispatch::pieces::{RetryableError, in_pieces};
use crate::dispatch::shapes::{products, shape_of};
use crate::dispatch::{Arithmetic, Factoring, Output, Staged, copy_on, transfer, try_on_matrices};
use crate::linalg::least_squares::{self, Exponents, Stream};
use crate::linalg::qr::OwnedQr;
use crate::linalg::slabs::{Method, Slabs};
use crate::{Op, Result};

/// The most triangles that a stream holds while it finds a rank, with room left for a piece of the rows.
const TRIANGLES: usize = 12;

/// What is asked beside the solution.
#[derive(Clone, Copy)]
pub(crate) struct Fit {
    pub operation: &'static str,
    pub cutoff: Option<f64>,
    pub with_residuals: bool,
}

/// The rank, and the norms of the residuals if they are asked for.
type Found = (usize, Vec<f64>);

impl Fit {
    pub fn arithmetic([m, n]: [usize; 2], sides: usize) -> Arithmetic {
        Arithmetic { products: products(m, n, m.min(n) + sides), ..Factoring::Qr.of([m, n]) }
    }

    pub fn solve(self, mut x: ViewMut, a: View, b: View) -> Result<Found> {
        let ([m, n], sides) = (shape_of(&a, Op::NoTrans), b.shape()[1]);
        let backend = match self.whole(x.view_mut(), a.view(), b.view()) {
            Err(RetryableError { retry_on: Some(backend), .. }) if a.location().is_host() => backend,
            whole => return whole.map_err(|failure| failure.error),
        };
        let triangles = (TRIANGLES * a.dtype().size() * n).saturating_mul(n + sides);
        let found = match m >= n {
            true if Buffer::new(backend, triangles).map(drop).is_ok() => {
                self.by_rows(backend, x.view_mut(), a.view(), b.view()).map(Some)
            }
            true => self.by_slabs(backend, x.view_mut(), a.view(), b.view()),
            false => Ok(None),
        };
        match found {
            Ok(Some(found)) => Ok(found),
            Err(error) if !error.is_out_of_memory() => Err(error),
            _ => self.on_host(x, a, b),
        }
    }

    /// Finding a rank, or a shortest solution, goes back and forth between several copies of the matrix. Only the host has room.
    fn on_host(self, x: ViewMut, a: View, b: View) -> Result<Found> {
        tracing::debug!(self.operation, "finishing on the host");
        let (a, b, mut solution) =
            (copy_on(&HOST, a)?, copy_on(&HOST, b)?, Strided::allocate_like(&HOST, &x)?);
        let found = self.whole(solution.view_mut(), a.view(), b.view()).map_err(|failure| failure.error)?;
        transfer(x, solution.view()).map(|()| found)
    }

    fn whole(self, mut x: ViewMut, a: View, b: View) -> Result<Found, RetryableError> {
        let ([m, n], sides) = (shape_of(&a, Op::NoTrans), b.shape()[1]);
        let (outputs, inputs) = ([Output::Overwritten(x.view_mut())], [a.view(), b.view()]);
        try_on_matrices(
            self.operation,
            Self::arithmetic([m, n], sides),
            outputs,
            inputs,
            |[mut x], [a, b]| {
                let rank = least_squares::solve(x.view_mut(), a, b, self.cutoff)?;
                let norms = self.with_residuals.then(|| least_squares::residual_norms(a, x.view(), b));
                Ok((rank, norms.transpose()?.unwrap_or_default()))
            },
        )
    }

    fn by_rows(self, backend: &'static dyn Backend, x: ViewMut, a: View, b: View) -> Result<Found> {
        let (mut stream, mut units) = (self.stream(backend, [&a, &b], None)?, None);
        // Finding units takes a pass over the host's memory, which few problems need.
        if !stream.is_within_range()? {
            drop(stream);
            let [of_a, of_b] = [&a, &b].map(|all| Exponents::of_peaks(all.view().into_matrix()));
            units = Some([of_a?, of_b?.for_sides(b.dtype())]);
            stream = self.stream(backend, [&a, &b], units.as_ref())?;
        }
        let mut solution = Strided::allocate_like(backend, &x)?;
        let found = stream.fit(solution.view_mut().into_matrix(), self.cutoff, units.as_ref())?;
        transfer(x, solution.view()).map(|()| found)
    }

    /// Takes in all the rows of `A` and `b`, divided by the `units` if there are any.
    fn stream(
        self,
        backend: &'static dyn Backend,
        problem: [&View; 2],
        units: Option<&[Exponents; 2]>,
    ) -> Result<Stream> {
        let stage = |rows: &std::ops::Range<usize>| -> Result<[Staged; 2]> {
            let [a, b] =
                problem.map(|all| Staged::new(self.operation, backend, all.view().along(0, rows.clone())));
            Ok([a?, b?])
        };
        let [no_a, no_b] = stage(&(0..0))?;
        let mut stream =
            Stream::new(OwnedQr::new(no_a.matrix().to_column_major()?)?.factors(), no_b.matrix())?;
        in_pieces(
            &problem[0].shape()[..1],
            |_| 1.0,
            |piece| {
                let added = stage(&piece[0]).and_then(|[a, b]| match units {
                    None => stream.add_rows(a.matrix(), b.matrix()),
                    Some([of_a, of_b]) => stream
                        .add_rows(of_a.scaled_copy(a.matrix())?.view(), of_b.scaled_copy(b.matrix())?.view()),
                });
                added.map_err(|error| RetryableError::new(error, Some(backend)))
            },
        )?;
        Ok(stream)
    }

    /// `None` if the columns may be dependent.
    fn by_slabs(self, backend: &'static dyn Backend, x: ViewMut, a: View, b: View) -> Result<Option<Found>> {
        let (operation, shape) = (self.operation, shape_of(&a, Op::NoTrans));
        let slabs = Slabs::new(backend, Method::Qr, a.dtype(), shape)?;
        let mut copy = Strided::allocate(operation, &HOST, a.dtype(), Layout::column_major(&shape))?;
        transfer(copy.view_mut(), a)?;
        let (b, mut solution) = (Staged::new(operation, &HOST, b)?, Strided::allocate_like(&HOST, &x)?);
        let [place, a] = [&mut solution, &mut copy].map(|array| array.view_mut().into_matrix());
        let found = least_squares::solve_if_independent(place, a, b.matrix(), self.cutoff, |a| {
            slabs::factor(operation, slabs, a.into_strided(), None, Op::NoTrans).map(Strided::into_matrix)
        })?;
        found.map(|found| transfer(x, solution.view()).map(|()| found)).transpose()
    }
}
