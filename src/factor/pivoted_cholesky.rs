//! The factor object of a semidefinite matrix.

use std::marker::PhantomData;

use smallvec::smallvec;

use super::factorization::{Factorization, Storage};
use super::methods::methods;
use super::parts::{FROM_PARTS, checked_permutation, require_finite};
use super::{Each, Factored, Like, Plan, Solutions, Vectors};
use crate::backend::{HermitianPanel, Mask, MatMut, MatRef, View, ZERO};
use crate::dispatch::each_mut;
use crate::dispatch::shapes::{check_cutoff, last_two_axes, products, shape_of, square};
use crate::linalg::blas::scale;
use crate::linalg::cost::{Cost, Sizer};
use crate::linalg::entrywise::Arg::Of;
use crate::linalg::entrywise::holds_nowhere;
use crate::linalg::pivoted::cholesky::{self, PivotedCholeskyFactors};
use crate::linalg::reduce::BadPivot;
use crate::linalg::spectrum::flag_not_finite;
use crate::linalg::svd::default_cutoff;
use crate::types::element::HasDType;
use crate::types::error::{Error, Result, require};
use crate::{MatrixDim, Number, Op, Operand};

/// `Pᵀ A P ≈ L Lᴴ`, from [`pivoted_cholesky_factor`](crate::FactorExt::pivoted_cholesky_factor). The diagonal of `L` descends.
#[derive(Clone)]
pub struct PivotedCholeskyFactor<X> {
    pub(super) stored: Factored<PivotedCholesky>,
    pub(super) array: PhantomData<fn() -> X>,
}

impl<X: Operand<Elem: Number, Dim: MatrixDim>> PivotedCholeskyFactor<X> {
    pub(crate) fn new(stored: Factored<PivotedCholesky>) -> Result<Self> {
        stored.view().check()?;
        Ok(Self { stored, array: PhantomData })
    }

    methods!(positive_det, rcond, permutation, failures);

    /// The number of pivots that have been taken. It is zero for a matrix that has failed.
    ///
    /// ```
    /// # use {ndarray::Array2, ndarray_accel::prelude::*};
    /// assert_eq!(Array2::<f64>::ones((5, 5)).pivoted_cholesky_factor(None)?.rank()?, 1);
    /// # Ok::<(), ndarray_accel::Error>(())
    /// ```
    pub fn rank(&self) -> Result<Each<X, usize>> {
        self.stored.view().each::<X::Dim, _>("rank", &|factors, counts| factors.ranks(counts))
    }

    /// `L`, which has a column for each pivot, and zeros above its diagonal. In a batch it has as many as the largest rank, and those past a
    /// matrix's own are zero.
    ///
    /// ```
    /// # use {ndarray::array, ndarray_accel::prelude::*};
    /// let f = array![[1.0, 2.0], [2.0, 4.0]].pivoted_cholesky_factor(None)?;
    /// assert_eq!((f.l()?, f.permutation()?), (array![[2.0], [1.0]], array![1, 0]));
    /// # Ok::<(), ndarray_accel::Error>(())
    /// ```
    pub fn l(&self) -> Result<Like<X>> {
        let factor = self.stored.view();
        let [n, width] = shape_of(&factor.matrices, Op::NoTrans);
        // One column is kept in any case for a matrix that has failed, so that its NaN shows.
        let least = width.min(factor.failures()?.len().min(1));
        factor.part("l", [n, self.stored.largest_rank()?.max(least)], Mask::ALL)
    }

    /// Solves `A x = b`. [`FactorExt`](crate::FactorExt) says what `b` may be.
    ///
    /// # Errors
    /// For a single matrix, [`Singular`](Error::Singular) unless it has full rank. In a batch, its solutions are not finite.
    pub fn solve<B: Operand<Elem = X::Elem> + ?Sized>(&self, b: &B) -> Result<Solutions<X, B>> {
        let factor = self.stored.view();
        match (factor.matrices.rank() == 2).then(|| self.stored.largest_rank()).transpose()? {
            Some(rank) if rank < factor.shape()[0] => Err(Error::singular("solve", rank)),
            _ => factor.solve("solve", Op::NoTrans, b.erased()),
        }
    }

    /// [`l`](Self::l) and the [`permutation`](Self::permutation), as [`from_parts`](Self::from_parts) takes them.
    ///
    /// ```
    /// # use {ndarray::array, ndarray_accel::prelude::*};
    /// let (l, permutation) = array![[1.0, 0.0], [0.0, 4.0]].pivoted_cholesky_factor(None)?.into_parts()?;
    /// assert_eq!(PivotedCholeskyFactor::from_parts(l, &permutation)?.solve(&array![1.0, 8.0])?, array![1.0, 2.0]);
    /// # Ok::<(), ndarray_accel::Error>(())
    /// ```
    pub fn into_parts(self) -> Result<(Like<X>, Vectors<X, usize>)> {
        Ok((self.l()?, self.permutation()?))
    }

    /// The factor whose `L` is the lower trapezoid of `l`. It is a copy, which lives where `l` does.
    ///
    /// # Errors
    /// [`Shape`](Error::Shape) if `l` is wider than tall, or `permutation` does not have a vector for each of its matrices.
    /// [`InvalidArgument`](Error::InvalidArgument) unless that is a permutation, and the diagonal is real, and positive up to any zeros at its
    /// end. [`NotFinite`](Error::NotFinite) if a single matrix holds a NaN or an infinity.
    pub fn from_parts(l: X, permutation: &(impl Operand<Elem = usize> + ?Sized)) -> Result<Self> {
        Self::new(of_parts(l.erased().into_device(), permutation.erased())?)
    }
}

fn of_parts(l: View, permutation: View) -> Result<Factored<PivotedCholesky>> {
    let (plan, [n, width]) =
        (Plan::new(FROM_PARTS, PivotedCholesky { cutoff: 0.0 }), last_two_axes(FROM_PARTS, &l)?);
    require!(width <= n, Shape, FROM_PARTS, "l has shape {:?}, but must not be wider than tall", l.shape());
    let mut factored = plan.allocate(plan.copy(l.backend(), l.view())?)?;
    let [own, order, status] = &mut factored.arrays[..] else { unreachable!("the factor has these arrays") };
    *order = checked_permutation(&l, n, permutation)?;
    scale(own.0.view_mut().into_matrix(), Mask::STRICTLY_UPPER, ZERO)?;
    require_finite(own.0.view())?;
    let (pivots, later) = (own.0.as_matrix().diagonal(), width.min(1)..);
    let is_sound =
        holds_nowhere([Of(pivots)], |[pivot]| pivot.re.lt(0.0) | pivot.imaginary_part().modulus().gt(0.0))?
            && holds_nowhere(
                [Of(pivots.row_range(later)), Of(pivots.row_range(..width.max(1) - 1))],
                |[pivot, before]| pivot.re.gt(0.0) & before.re.eq(0.0),
            )?;
    require!(
        is_sound,
        InvalidArgument,
        FROM_PARTS,
        "the diagonal of l must be real, and positive up to any zeros at its end"
    );
    flag_not_finite(status.0.view_mut().into_matrix(), own.0.as_matrix()).map(|()| factored)
}

impl Factored<PivotedCholesky> {
    fn largest_rank(&self) -> Result<usize> {
        Ok(self
            .view()
            .values("rank", &|factors, counts| factors.ranks(counts))?
            .into_iter()
            .max()
            .unwrap_or(0))
    }
}

/// The factorization of an input, with as many columns as its first array has.
#[derive(Clone, Copy)]
pub(crate) struct PivotedCholesky {
    cutoff: f64,
}

impl PivotedCholesky {
    /// Takes up to `most` pivots. The rank is not known beforehand, so for a large matrix it tries a narrow factor first, and then wider ones.
    pub fn of(operation: &'static str, a: View, cutoff: Option<f64>, most: usize) -> Result<Factored<Self>> {
        check_cutoff(operation, cutoff)?;
        let n = square(operation, &a)?;
        let (plan, most) = (
            Plan::new(operation, Self { cutoff: cutoff.unwrap_or(default_cutoff(a.dtype(), [n, most])) }),
            most.min(n),
        );
        plan.with_backend(&[a.view()], |backend| {
            let widths = std::iter::successors(Some(HermitianPanel::WIDTH + 1), |width| width.checked_mul(4));
            let mut narrow = widths.take_while(|&width| {
                width < most.min(n / 8) && cholesky::is_one_panel(n, width, backend.widest_hermitian_panel())
            });
            loop {
                let width = narrow.next().unwrap_or(most);
                let factored = plan.factor_inputs(backend, [n, width], &[a.view()])?;
                if width == most || factored.largest_rank()? < width {
                    return Ok(factored);
                }
            }
        })
    }
}

impl Factorization for PivotedCholesky {
    type Factors<'a> = PivotedCholeskyFactors<'a>;

    const NEEDS_SQUARE: bool = false;
    const WRITES_STATUSES: bool = true;
    const BAD_PIVOT: BadPivot = BadPivot::NotPositive;

    fn problem_shape(self, [n, _]: [usize; 2]) -> [usize; 2] {
        [n, n]
    }

    fn cost(self, _: Sizer, [n, width]: [usize; 2]) -> Cost {
        (products(n, width, width) / 2.0).into()
    }

    fn storage(self, _: Sizer, [n, _]: [usize; 2]) -> Storage {
        smallvec![(usize::DTYPE, [n, 1]), (usize::DTYPE, [n.min(1), 1])]
    }

    fn factor(self, l: MatMut, storage: &mut [MatMut], a: &[MatRef]) -> Result<()> {
        let [order, status] = each_mut(storage);
        cholesky::factor(l, order, status, a[0], self.cutoff)
    }

    fn factors<'a>(self, arrays: &[MatRef<'a>]) -> PivotedCholeskyFactors<'a> {
        PivotedCholeskyFactors { l: arrays[0], order: arrays[1] }
    }
}
