//! The factor object of a Hermitian indefinite matrix.

use std::marker::PhantomData;

use smallvec::smallvec;

use super::factorization::{Factorization, Storage};
use super::methods::methods;
use super::parts::{FROM_PARTS, checked_permutation, columns_beside, require_finite, vectors_of};
use super::stored::OwnedBuffer;
use super::{Each, Factored, Like, Plan, Vectors};
use crate::array::host_values;
use crate::backend::{Mask, MatMut, MatRef, View, ZERO, try_collect};
use crate::dispatch::shapes::square;
use crate::dispatch::{batch_shape, each_mut};
use crate::linalg::blas::scale;
use crate::linalg::cost::{Cost, Sizer};
use crate::linalg::pivoted::ldl::{self, LdlFactors};
use crate::types::element::HasDType;
use crate::types::error::{Error, Result, require};
use crate::{Inertia, MatrixDim, Number, Operand};

/// `Pᵀ A P = L D Lᴴ`, from [`ldl_factor`](crate::FactorExt::ldl_factor). `L` is unit lower triangular, and `D` has blocks of order one and two.
#[derive(Clone)]
pub struct LdlFactor<X> {
    pub(super) stored: Factored<Ldl>,
    pub(super) array: PhantomData<fn() -> X>,
}

impl<X: Operand<Elem: Number, Dim: MatrixDim>> LdlFactor<X> {
    /// A singular matrix has its factors, and its inertia.
    pub(crate) fn new(stored: Factored<Ldl>) -> Result<Self> {
        match stored.view().check() {
            Ok(()) | Err(Error::Singular { .. }) => Ok(Self { stored, array: PhantomData }),
            Err(error) => Err(error),
        }
    }

    methods!(solve, det, rcond, permutation, failures);

    /// `A⁻¹`. Its errors are those of [`solve`](Self::solve).
    pub fn inverse(&self) -> Result<Like<X>> {
        self.stored.view().inverse()
    }

    /// The numbers of positive, negative and zero eigenvalues, which are those of `D`. Only an exact zero counts as one, and a NaN as nothing.
    ///
    /// ```
    /// # use {ndarray::array, ndarray_accel::prelude::*};
    /// let f = array![[0.0, 2.0, 1.0], [2.0, 0.0, 3.0], [1.0, 3.0, 0.0]].ldl_factor()?;
    /// assert_eq!(f.inertia()?, Inertia { positive: 1, negative: 2, zero: 0 });
    /// # Ok::<(), ndarray_accel::Error>(())
    /// ```
    pub fn inertia(&self) -> Result<Each<X, Inertia>> {
        let factor = self.stored.view();
        let batch = batch_shape(&factor.matrices);
        let counts: Vec<usize> = host_values("inertia", &[batch, &[3]].concat(), |counts| {
            factor.write_columns("inertia", counts, &|factors, counts| factors.inertias(counts))
        })?;
        let each = counts.as_chunks().0.iter().map(|&[positive, negative, zero]| Inertia {
            positive,
            negative,
            zero,
        });
        Ok(X::Dim::each(batch, try_collect(each)?))
    }

    /// The parts that [`from_parts`](Self::from_parts) takes: `L` under the diagonal of `D`, the subdiagonal of `D` followed by a zero, and the
    /// [`permutation`](Self::permutation). The first two are as from LAPACK's `hetrf_rk`.
    ///
    /// ```
    /// # use {ndarray::array, ndarray_accel::prelude::*};
    /// let (ld, below, permutation) = array![[0.0, 2.0], [2.0, 0.0]].ldl_factor()?.into_parts()?;
    /// assert_eq!(below, array![2.0, 0.0]);
    /// assert_eq!(LdlFactor::from_parts(ld, &below, &permutation)?.solve(&array![4.0, 2.0])?, array![1.0, 2.0]);
    /// # Ok::<(), ndarray_accel::Error>(())
    /// ```
    #[expect(clippy::type_complexity, reason = "it is three arrays")]
    pub fn into_parts(self) -> Result<(Like<X>, Vectors<X, X::Elem>, Vectors<X, usize>)> {
        let factor = self.stored.view();
        let (d, rank, [n, _]) = (factor.others[1].0.view(), factor.matrices.rank(), factor.shape());
        let below = vectors_of(d.along(rank - 2, 1..n + 1).along(rank - 1, 1..2))?;
        Ok((factor.part("into_parts", [n, n], Mask::LOWER)?, below, self.permutation()?))
    }

    /// The factor that has these [parts](Self::into_parts). It is a copy, which lives where `ld` does.
    ///
    /// # Errors
    /// [`Shape`](Error::Shape) unless `ld` is square, and the others have a vector for each of its matrices.
    /// [`InvalidArgument`](Error::InvalidArgument) unless the last is a permutation, and `D` is Hermitian, with 2×2 blocks that are apart and
    /// indefinite. [`NotFinite`](Error::NotFinite) if a single matrix holds a NaN or an infinity.
    pub fn from_parts(
        ld: X,
        below: &(impl Operand<Elem = X::Elem> + ?Sized),
        permutation: &(impl Operand<Elem = usize> + ?Sized),
    ) -> Result<Self> {
        Self::new(of_parts(ld.erased().into_device(), below.erased(), permutation.erased())?)
    }
}

fn of_parts(ld: View, below: View, permutation: View) -> Result<Factored<Ldl>> {
    let (plan, n) = (Plan::new(FROM_PARTS, Ldl), square(FROM_PARTS, &ld)?);
    let (below, mut factored) =
        (columns_beside(&ld, "below", below)?, plan.allocate(plan.copy(ld.backend(), ld.view())?)?);
    let [l, order, d, status] = &mut factored.arrays[..] else { unreachable!("the factor has these arrays") };
    *order = checked_permutation(&ld, n, permutation)?;
    if ld.is_empty() {
        return Ok(factored);
    }
    let [mut l, mut d, status] = [l, d, status].map(|OwnedBuffer(array)| array.view_mut().into_matrix());
    scale(l.view_mut(), Mask::STRICTLY_UPPER, ZERO)?;
    d.view_mut().block(1..=n, 1..).assign(Mask::ALL, below.0.as_matrix())?;
    ldl::complete(d, status, l.view())?;
    require_finite(factored.arrays[0].0.view())?;
    let problem = "D must have a real diagonal, and 2×2 blocks that are apart and indefinite, with zeros of L in their places";
    require!(factored.view().factors().has_sound_blocks()?, InvalidArgument, FROM_PARTS, "{problem}");
    Ok(factored)
}

#[derive(Clone, Copy)]
pub(crate) struct Ldl;

impl Factorization for Ldl {
    type Factors<'a> = LdlFactors<'a>;

    const NEEDS_SQUARE: bool = true;
    const WRITES_STATUSES: bool = true;

    fn cost(self, _: Sizer, [n, _]: [usize; 2]) -> Cost {
        ldl::cost(n)
    }

    fn storage(self, sizer: Sizer, [n, _]: [usize; 2]) -> Storage {
        smallvec![(usize::DTYPE, [n, 1]), (sizer.dtype, [n + 2, 2]), (usize::DTYPE, [n.min(1), 1])]
    }

    fn factor(self, a: MatMut, storage: &mut [MatMut], _: &[MatRef]) -> Result<()> {
        let [order, d, status] = each_mut(storage);
        if a.is_empty() { Ok(()) } else { ldl::factor(a, d, order, status) }
    }

    fn factors<'a>(self, arrays: &[MatRef<'a>]) -> LdlFactors<'a> {
        LdlFactors { l: arrays[0], order: arrays[1], d: arrays[2] }
    }
}
