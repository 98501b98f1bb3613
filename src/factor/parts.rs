//! Factors to and from plain arrays, in LAPACK's storage.

use super::factorization::Factorization;
use super::stored::{Factored, OwnedBuffer};
use super::{Cholesky, CholeskyFactor, HouseholderFactor, Lu, LuFactor, Plan, Stored, Vectors};
use crate::array::{Build, build};
use crate::backend::{Layout, View};
use crate::dispatch::shapes::{last_two_axes, products, same_shape, shape_of, square};
use crate::dispatch::{
    Output, batch_shape, copy_in_layout, has_blas_layout, matrices, run_on_batches, transfer,
};
use crate::linalg::cholesky::clear_above;
use crate::linalg::parts;
use crate::linalg::qr::{Elimination, t_shape};
use crate::types::error::{Error, Result, require};
use crate::{MatrixDim, Number, Op, Operand, OperandMut};

pub(super) const FROM_PARTS: &str = "from_parts";

impl<X: Operand<Elem: Number, Dim: MatrixDim>> CholeskyFactor<X> {
    /// The factor whose `L` is the lower triangle of `l`, as LAPACK's `potrf` leaves it. It lives where `l` does, and
    /// makes no copy of a row- or column-major one.
    ///
    /// # Errors
    /// [`Shape`](crate::Error::Shape) unless it is square. [`InvalidArgument`](crate::Error::InvalidArgument) unless its
    /// diagonal is real and positive. [`NotFinite`](crate::Error::NotFinite), except for an infinite pivot with zeros
    /// under it, which is what an infinite entry of `A`'s diagonal leaves, and for a matrix of a batch whose last
    /// pivot is NaN, which is one of the [`failures`](Self::failures).
    ///
    /// ```
    /// # use {ndarray::array, ndarray_accel::prelude::*};
    /// let f = CholeskyFactor::from_l(array![[2.0, 0.0], [1.0, 1.0]])?;
    /// assert_eq!(f.solve(&array![6.0, 4.0])?, array![1.0, 1.0]);
    /// # Ok::<(), ndarray_accel::Error>(())
    /// ```
    pub fn from_l(l: X) -> Result<Self> {
        const OPERATION: &str = "from_l";
        square(OPERATION, &l.erased())?;
        Self::new(of_parts(Plan::new(OPERATION, Cholesky), l, &|l| {
            let (is_batch, l) = (l.rank() > 2, l.into_matrix());
            if !parts::is_cholesky_factor(l, is_batch)? {
                return Err(Error::NotFinite { operation: OPERATION });
            }
            let is_positive = parts::has_positive_diagonal(l)?;
            require!(is_positive, InvalidArgument, OPERATION, "the diagonal of l must be real and positive");
            Ok(Vec::new())
        })?)
    }

    /// Like [`l`](Self::l), but reuses the factor's memory if that is of the same kind, host or device, as the result.
    ///
    /// ```
    /// # use {ndarray::array, ndarray_accel::prelude::*};
    /// let l = array![[4.0, 2.0], [2.0, 10.0]].into_cholesky_factor()?.into_l()?;
    /// assert_eq!(l, array![[2.0, 0.0], [1.0, 3.0]]);
    /// # Ok::<(), ndarray_accel::Error>(())
    /// ```
    pub fn into_l(self) -> Result<X>
    where
        X: OperandMut + Build,
    {
        let mut l = into_array(self.stored)?;
        clear_above(l.erased_mut().into_matrix()).map(|()| l)
    }
}

impl<X: Operand<Elem: Number, Dim: MatrixDim>> LuFactor<X> {
    /// The factor that LAPACK's `getrf` leaves: `U`, with `L` under it, and for each of the first `min(m, n)` rows the
    /// row that it was exchanged with. Rows count from zero, as in SciPy, so subtract one from each of LAPACK's pivots.
    /// The factor lives where `lu` does, and makes no copy of a row- or column-major one.
    ///
    /// # Errors
    /// [`Shape`](crate::Error::Shape) unless `pivots` has such a vector for each matrix.
    /// [`InvalidArgument`](crate::Error::InvalidArgument) unless each pivot `j` is in `j..m`.
    /// [`NotFinite`](crate::Error::NotFinite) if a single matrix holds a NaN or an infinity.
    ///
    /// ```
    /// # use {ndarray::array, ndarray_accel::prelude::*};
    /// let f = LuFactor::from_parts(array![[2.0, 4.0], [0.5, -1.0]], &array![1, 1])?;
    /// assert_eq!(f.solve(&array![2.0, 6.0])?, array![1.0, 1.0]);
    /// # Ok::<(), ndarray_accel::Error>(())
    /// ```
    pub fn from_parts(lu: X, pivots: &(impl Operand<Elem = usize> + ?Sized)) -> Result<Self> {
        Ok(Self {
            stored: of_parts(Plan::new(FROM_PARTS, Lu), lu, &|lu| checked_pivots(lu, pivots.erased()))?,
        })
    }

    /// The packed factors and the pivots, as [`from_parts`](Self::from_parts) takes them.
    ///
    /// ```
    /// # use {ndarray::array, ndarray_accel::prelude::*};
    /// let (lu, pivots) = array![[1.0, 1.0], [2.0, 4.0]].lu_factor()?.into_parts()?;
    /// assert_eq!((lu, pivots), (array![[2.0, 4.0], [0.5, -1.0]], array![1, 1]));
    /// # Ok::<(), ndarray_accel::Error>(())
    /// ```
    pub fn into_parts(self) -> Result<(X, Vectors<X, usize>)>
    where
        X: Build,
    {
        let pivots = vectors_of(self.stored.view().others[0].0.view())?;
        Ok((into_array(self.stored)?, pivots))
    }
}

impl<X: Operand<Elem: Number, Dim: MatrixDim>, const LQ: bool> HouseholderFactor<X, LQ> {
    /// The factor that LAPACK's `geqrf` leaves, or for an LQ its `gelqf`: the triangle with the reflectors' vectors beside
    /// it, and the `min(m, n)` scalars `τ`. It lives where `factored` does, and makes no copy of a row- or column-major one.
    ///
    /// # Errors
    /// [`Shape`](crate::Error::Shape) unless `tau` has such a vector for each matrix.
    /// [`InvalidArgument`](crate::Error::InvalidArgument) unless each `τ` makes a unitary reflector with its vector.
    /// [`NotFinite`](crate::Error::NotFinite) if a single matrix holds a NaN or an infinity.
    ///
    /// ```
    /// # use {approx::assert_abs_diff_eq, ndarray::array, ndarray_accel::prelude::*};
    /// let f = QrFactor::from_parts(array![[-5.0], [0.5]], &array![1.6])?;
    /// assert_abs_diff_eq!(f.thin_q()?, array![[-0.6], [-0.8]], epsilon = 1e-14);
    /// # Ok::<(), ndarray_accel::Error>(())
    /// ```
    pub fn from_parts(factored: X, tau: &(impl Operand<Elem = X::Elem> + ?Sized)) -> Result<Self> {
        let arrays = |factored: View| checked_t(Self::FORMS[0], factored, tau.erased());
        Ok(Self { stored: of_parts(Self::plan(FROM_PARTS, Elimination::Flat), factored, &arrays)? })
    }

    /// The packed factors and the scalars `τ`, as [`from_parts`](Self::from_parts) takes them.
    ///
    /// # Errors
    /// [`InvalidArgument`](crate::Error::InvalidArgument) for a [tree QR](crate::TiledExt::tree_qr_factor), whose
    /// reflectors LAPACK cannot store.
    ///
    /// ```
    /// # use {approx::assert_abs_diff_eq, ndarray::array, ndarray_accel::prelude::*};
    /// let (qr, tau) = array![[3.0], [4.0]].qr_factor()?.into_parts()?;
    /// assert_abs_diff_eq!(qr, array![[-5.0], [0.5]], epsilon = 1e-14);
    /// assert_abs_diff_eq!(tau, array![1.6], epsilon = 1e-14);
    /// # Ok::<(), ndarray_accel::Error>(())
    /// ```
    pub fn into_parts(self) -> Result<(X, Vectors<X, X::Elem>)>
    where
        X: Build,
    {
        let tau = tau_of(self.stored.view().kind().elimination, self.stored.view().others[0].0.view())?;
        Ok((into_array(self.stored)?, vectors_of(tau.0.view())?))
    }
}

/// `arrays` checks the matrices, and makes what is kept beside them.
fn of_parts<X: Operand, F: Factorization>(
    plan: Plan<F>,
    factored: X,
    arrays: &dyn Fn(View) -> Result<Vec<OwnedBuffer>>,
) -> Result<Stored<X, F>> {
    let given = factored.erased().into_device();
    last_two_axes(plan.operation, &given)?;
    if has_blas_layout(&given) {
        return Ok(Stored { factored: Factored::new(plan, arrays(given)?), given: Some(factored) });
    }
    let copy = plan.copy(given.backend(), given)?;
    Ok(Factored::new(plan, arrays(copy.0.view())?).with_matrices(copy).into())
}

pub(super) fn require_finite(matrices: View) -> Result<()> {
    let is_allowed = matrices.rank() > 2 || parts::is_finite(matrices.into_matrix())?;
    if is_allowed { Ok(()) } else { Err(Error::NotFinite { operation: FROM_PARTS }) }
}

/// The `vectors`, which have an entry for each place on a diagonal of `factored`, as columns beside it.
pub(super) fn columns_beside(factored: &View, name: &str, vectors: View) -> Result<OwnedBuffer> {
    let [m, n] = shape_of(factored, Op::NoTrans);
    columns_of_length(factored, name, m.min(n), vectors)
}

/// The `vectors`, which have this `len`, as columns beside the matrices of `factored`.
pub(super) fn columns_of_length(
    factored: &View,
    name: &str,
    len: usize,
    vectors: View,
) -> Result<OwnedBuffer> {
    let shape = matrices(batch_shape(factored), [len, 1]);
    same_shape(FROM_PARTS, name, vectors.shape(), &shape[..shape.len() - 1])?;
    let (layout, columns) = (Layout::column_major_matrices(&shape), vectors.with_new_axis(shape.len() - 1));
    copy_in_layout(FROM_PARTS, factored.backend(), layout, columns).map(OwnedBuffer)
}

/// The `permutation` of `len` indices for each matrix of `factored`, as columns beside it.
pub(super) fn checked_permutation(factored: &View, len: usize, permutation: View) -> Result<OwnedBuffer> {
    let columns = columns_of_length(factored, "permutation", len, permutation)?;
    let mut indices = columns.0.as_matrix().to_vec::<usize>()?;
    let is_sound = indices.chunks_mut(len.max(1)).all(|own| {
        own.sort_unstable();
        own.iter().copied().eq(0..len)
    });
    require!(
        is_sound,
        InvalidArgument,
        FROM_PARTS,
        "the permutation must have each index below {len} once, counting from zero"
    );
    Ok(columns)
}

fn checked_pivots(lu: View, pivots: View) -> Result<Vec<OwnedBuffer>> {
    require_finite(lu.view())?;
    let (pivots, [m, _]) = (columns_beside(&lu, "pivots", pivots)?, shape_of(&lu, Op::NoTrans));
    require!(
        parts::are_exchanges(pivots.0.view().into_matrix(), m)?,
        InvalidArgument,
        FROM_PARTS,
        "each pivot must be at least its own place and below {m}, counting from zero"
    );
    Ok(vec![pivots])
}

pub(super) fn checked_t(form: Op, factored: View, tau: View) -> Result<Vec<OwnedBuffer>> {
    require_finite(factored.view())?;
    let (OwnedBuffer(tau), qr) =
        (columns_beside(&factored, "tau", tau)?, factored.view().into_matrix().op(form));
    require_finite(tau.view())?;
    require!(
        parts::are_reflectors(qr, tau.view().into_matrix())?,
        InvalidArgument,
        FROM_PARTS,
        "tau and the vectors do not make unitary reflectors; they may be transposed, or of different factors"
    );
    let ((m, n), backend) = (qr.shape(), qr.backend());
    let [ib, count] = t_shape([m, n], backend.tiling(qr.dtype(), m.min(n), qr.batch_size()));
    let mut t = OwnedBuffer::beside(FROM_PARTS, &factored, qr.dtype(), [ib, count])?;
    let (outputs, inputs) = ([Output::Overwritten(t.0.view_mut())], [factored.view(), tau.view()]);
    run_on_batches(FROM_PARTS, products(m, count, ib), outputs, inputs, |[t], [qr, tau]| {
        parts::t_from_tau(t, qr.op(form), tau)
    })?;
    Ok(vec![t])
}

pub(super) fn tau_of(elimination: Elimination, t: View) -> Result<OwnedBuffer> {
    const OPERATION: &str = "into_parts";
    let is_flat = matches!(elimination, Elimination::Flat);
    require!(is_flat, InvalidArgument, OPERATION, "a tree QR has no form in LAPACK; use thin_q and r");
    let mut tau = OwnedBuffer::beside(OPERATION, &t, t.dtype(), [shape_of(&t, Op::NoTrans)[1], 1])?;
    parts::tau_from_t(tau.0.view_mut().into_matrix(), t.into_matrix()).map(|()| tau)
}

pub(super) fn vectors_of<T: Build>(columns: View) -> Result<T> {
    let vectors = columns.view().indexed(columns.rank() - 1, 0);
    build("into_parts", vectors.location(), Layout::row_major(vectors.shape()), |copy| {
        transfer(copy, vectors.view())
    })
}

/// The first array of a factor.
fn into_array<X: Build, F>(Stored { given, mut factored }: Stored<X, F>) -> Result<X> {
    given.map_or_else(|| X::from_buffer(factored.arrays.swap_remove(0).0), Ok)
}
