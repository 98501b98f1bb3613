//! What the LU kernels return beside their factors.
//!
//! Indices count from zero, where LAPACK's count from one. They are checked whenever they are used.

/// The row exchanges of an LU factorization: for `j = 0, 1, …`, row `j` with row `indices()[j]`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Pivots(Vec<usize>);

impl Pivots {
    /// Pivots from elsewhere. Subtract one from each of LAPACK's.
    ///
    /// ```
    /// # use {ndarray::array, ndarray_accel::{Pivots, prelude::*}};
    /// let mut a = array![[1.0], [2.0]];
    /// a.laswp(&Pivots::new(vec![1]), Direction::Forward)?;
    /// assert_eq!(a, array![[2.0], [1.0]]);
    /// # Ok::<(), ndarray_accel::Error>(())
    /// ```
    pub fn new(indices: Vec<usize>) -> Self {
        Self(indices)
    }

    /// The partner of each row, which is never above it.
    ///
    /// ```
    /// # use {ndarray::array, ndarray_accel::prelude::*};
    /// assert_eq!(array![[1.0, 2.0], [3.0, 4.0]].getrf()?.indices(), [1, 1]);
    /// # Ok::<(), ndarray_accel::Error>(())
    /// ```
    pub fn indices(&self) -> &[usize] {
        &self.0
    }
}

/// What [`getrf_incpiv`](crate::LuExt::getrf_incpiv) did to a tile, for
/// [`gessm`](crate::LuExt::gessm) to repeat.
///
/// ```
/// # use {ndarray::array, ndarray_accel::{TileLu, prelude::*}};
/// let lu = array![[0.0, 2.0], [0.0, 5.0]].getrf_incpiv(1)?;
/// assert_eq!((lu.pivots.indices(), lu.ib, lu.zero_pivot), (&[0, 1][..], 1, Some(0)));
/// # Ok::<(), ndarray_accel::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct TileLu {
    /// The exchanges of rows, which are those that [`getrf`](crate::LuExt::getrf) would make.
    pub pivots: Pivots,
    /// The width of the blocks, beyond which exchanges did not reach back.
    pub ib: usize,
    /// The first zero on `U`'s diagonal. It is no error, since a lower tile may cure it.
    pub zero_pivot: Option<usize>,
}

impl TileLu {
    /// A factorization from elsewhere.
    ///
    /// ```
    /// # use ndarray_accel::{Pivots, TileLu};
    /// assert_eq!(TileLu::new(Pivots::new(vec![1, 1]), 32).zero_pivot, None);
    /// ```
    pub fn new(pivots: Pivots, ib: usize) -> Self {
        Self { pivots, ib, zero_pivot: None }
    }
}

/// What [`tstrf`](crate::LuExt::tstrf) did to a pair of tiles, for [`ssssm`](crate::LuExt::ssssm)
/// to repeat.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct StackLu<L> {
    /// The multipliers that moved to the upper tile: strictly lower blocks of order `ib`, side by side.
    pub l1: L,
    /// `j` if row `j` stayed, and `nb + r` if it was exchanged with row `r` of the lower tile.
    pub pivots: Pivots,
    /// The number of rows of the upper tile.
    pub nb: usize,
    /// The first zero on `U`'s diagonal. It is no error, since a lower tile may cure it.
    pub zero_pivot: Option<usize>,
}

impl<L> StackLu<L> {
    /// A factorization from elsewhere.
    ///
    /// ```
    /// # use {ndarray::array, ndarray_accel::{Pivots, StackLu, prelude::*}};
    /// let lu = StackLu::new(array![[0.0]], Pivots::new(vec![1]), 1);
    /// let (mut upper, mut lower) = (array![[1.0]], array![[2.0]]);
    /// upper.ssssm(&mut lower, &lu, &array![[0.5]])?;
    /// assert_eq!((upper, lower), (array![[2.0]], array![[0.0]]));
    /// # Ok::<(), ndarray_accel::Error>(())
    /// ```
    pub fn new(l1: L, pivots: Pivots, nb: usize) -> Self {
        Self { l1, pivots, nb, zero_pivot: None }
    }
}
