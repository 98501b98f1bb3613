//! The factor objects of band matrices.

use std::array::from_fn;
use std::marker::PhantomData;

use smallvec::smallvec;

use super::factorization::{Factorization, Storage};
use super::methods::methods;
use super::parts::{FROM_PARTS, columns_of_length, vectors_of};
use super::{Factored, Like, Plan, Vectors};
use crate::array::{Build, build};
use crate::backend::{Diagonals, Layout, MatMut, MatRef, View};
use crate::dispatch::shapes::{last_two_axes, products};
use crate::dispatch::{MATRIX_LIMIT, batch_shape, over_batch, transfer};
use crate::formula::{Reduction, Value};
use crate::linalg::band::pieces::{Cut, Pieces};
use crate::linalg::band::{self, BandFactors, Widths};
use crate::linalg::cost::{Cost, Sizer};
use crate::linalg::determinant::Determinant;
use crate::linalg::reduce::BadPivot;
use crate::linalg::solve::{Condition, Solve};
use crate::tuning::auto::BAND_COLUMN_SECONDS;
use crate::types::element::HasDType;
use crate::types::error::{Error, Result, require};
use crate::{Band, MatrixDim, Number, Op, Operand};

/// `P A = L U` for a band matrix, from [`band_lu_factor`](crate::FactorExt::band_lu_factor) or
/// [`tridiagonal_factor`](crate::TridiagonalExt::tridiagonal_factor).
#[derive(Clone)]
pub struct BandLuFactor<X> {
    pub(super) stored: Factored<Banded<false>>,
    pub(super) array: PhantomData<fn() -> X>,
}

impl<X: Operand<Elem: Number, Dim: MatrixDim>> BandLuFactor<X> {
    pub(crate) fn new(stored: Factored<Banded<false>>) -> Self {
        Self { stored, array: PhantomData }
    }

    methods!(solve, det, rcond, failures);

    /// The packed factors and the pivots, as from LAPACK's `gbtrf`, but counted from zero. `U` is first, with as many more diagonals as `A` has
    /// under its main one, and the multipliers follow.
    ///
    /// ```
    /// # use {ndarray::array, ndarray_accel::prelude::*};
    /// let (lu, pivots) = array![1.0, 4.0].tridiagonal_factor(&array![2.0], &array![1.0])?.into_parts()?;
    /// assert_eq!((&lu, &pivots), (&array![[0.0, 0.0], [0.0, 4.0], [2.0, -1.0], [0.5, 0.0]], &array![1, 1]));
    /// assert_eq!(BandLuFactor::from_parts(lu, &pivots, Band::new(-1..=1))?.det()?, 2.0);
    /// # Ok::<(), ndarray_accel::Error>(())
    /// ```
    pub fn into_parts(self) -> Result<(Like<X>, Vectors<X, usize>)> {
        let factored = self.stored.in_order()?;
        Ok((factored.packed("into_parts")?, vectors_of(factored.arrays[1].0.view())?))
    }

    /// The factor that has these [parts](Self::into_parts), of a matrix that has this `band`. Their padding is not read. It is a copy, which lives
    /// where `lu` does.
    ///
    /// # Errors
    /// [`Shape`](Error::Shape) unless the parts have the shapes for that band. [`InvalidArgument`](Error::InvalidArgument) unless the band has
    /// the main diagonal, and each pivot is its own row or one under it in the band. [`NotFinite`](Error::NotFinite) if a single matrix holds a
    /// NaN or an infinity.
    pub fn from_parts(lu: X, pivots: &(impl Operand<Elem = usize> + ?Sized), band: Band) -> Result<Self> {
        let [above, below] = sides(FROM_PARTS, band)?;
        of_parts(lu.erased().into_device(), Some(pivots.erased()), Widths { below, above: Some(above) })
            .map(Self::new)
    }
}

/// `A = L Lᴴ` for a band matrix, from [`band_cholesky_factor`](crate::FactorExt::band_cholesky_factor).
#[derive(Clone)]
pub struct BandCholeskyFactor<X> {
    pub(super) stored: Factored<Banded<true>>,
    pub(super) array: PhantomData<fn() -> X>,
}

impl<X: Operand<Elem: Number, Dim: MatrixDim>> BandCholeskyFactor<X> {
    pub(crate) fn new(stored: Factored<Banded<true>>) -> Result<Self> {
        stored.view().check()?;
        Ok(Self { stored, array: PhantomData })
    }

    methods!(solve, positive_det, rcond, failures);

    /// The lower band of `L`, packed as by LAPACK's `pbtrf`, or by `diag_band(Band::new(-k..=0), 0.0)`.
    ///
    /// ```
    /// # use {ndarray::array, ndarray_accel::prelude::*};
    /// let l = array![[4.0, 10.0], [2.0, 0.0]].band_cholesky_factor(Band::new(-1..=0))?.into_l()?;
    /// assert_eq!(l, array![[2.0, 3.0], [1.0, 0.0]]);
    /// assert_eq!(BandCholeskyFactor::from_l(l)?.solve(&array![6.0, 12.0])?, array![1.0, 1.0]);
    /// # Ok::<(), ndarray_accel::Error>(())
    /// ```
    pub fn into_l(self) -> Result<Like<X>> {
        self.stored.in_order()?.packed("into_l")
    }

    /// The factor that has this [`L`](Self::into_l). Its padding is not read. It is a copy, which lives where `l` does.
    ///
    /// # Errors
    /// [`Shape`](Error::Shape) if it has no row. [`InvalidArgument`](Error::InvalidArgument) unless its first row is real and positive.
    /// [`NotFinite`](Error::NotFinite) if a single matrix holds a NaN or an infinity.
    pub fn from_l(l: X) -> Result<Self> {
        let below = last_two_axes("from_l", &l.erased())?[0].saturating_sub(1);
        Self::new(of_parts(l.erased().into_device(), None, Widths { below, above: None })?)
    }
}

/// The numbers of diagonals above and under the main one.
fn sides(operation: &'static str, band: Band) -> Result<[usize; 2]> {
    let (Band { lowest, highest, .. }, most) = (band, MATRIX_LIMIT / 4);
    require!(
        lowest <= 0 && 0 <= highest,
        InvalidArgument,
        operation,
        "the band {lowest}..={highest} must have the main diagonal"
    );
    require!(
        band.count(operation)? <= most,
        TooLarge,
        operation,
        "the band {lowest}..={highest} is past the limit of {most} diagonals"
    );
    Ok([highest, lowest].map(isize::unsigned_abs))
}

fn of_parts<const HERMITIAN: bool>(
    packed: View,
    pivots: Option<View>,
    widths: Widths,
) -> Result<Factored<Banded<HERMITIAN>>> {
    let operation = if HERMITIAN { "from_l" } else { FROM_PARTS };
    let [rows, order] = last_two_axes(operation, &packed)?;
    require!(
        rows == widths.rows(),
        Shape,
        operation,
        "the factors have shape {:?}, but must have {} rows",
        packed.shape(),
        widths.rows()
    );
    let plan = Plan::new(operation, Banded { widths, order, source: Source::Rows([false; 2]), piece: None });
    let mut factored = plan.allocate(plan.copy(packed.backend(), packed.view())?)?;
    if let Some(pivots) = pivots {
        factored.arrays[1] = columns_of_length(&packed, "pivots", order, pivots)?;
    }
    let [own, pivots, status] = &mut factored.arrays[..] else { unreachable!("the factor has these arrays") };
    let factors = BandFactors { widths, packed: own.0.as_matrix(), pivots: pivots.0.as_matrix() };
    if packed.rank() == 2 && !factors.is_finite()? {
        return Err(Error::NotFinite { operation });
    }
    require!(
        factors.has_sound_pivots()?,
        InvalidArgument,
        operation,
        "each pivot must be its own row or one under it in the band, counting from zero"
    );
    require!(
        !HERMITIAN || factors.has_positive_diagonal()?,
        InvalidArgument,
        operation,
        "the first row of l must be real and positive"
    );
    if !packed.is_empty() {
        factors.find_failures(status.0.view_mut().into_matrix())?;
    }
    Ok(factored)
}

/// How the inputs hold a band.
#[derive(Clone, Copy)]
enum Source {
    /// One array, packed as this band.
    Packed(Band),
    /// The main diagonal, the one above and the one under it, each as a row. See [`Diagonals::by_rows`].
    Rows([bool; 2]),
}

/// The factorization of a band, by Cholesky's method if it is `HERMITIAN`.
#[derive(Clone, Copy)]
pub(crate) struct Banded<const HERMITIAN: bool> {
    widths: Widths,
    order: usize,
    source: Source,
    /// The length of the pieces, if the systems have been cut.
    piece: Option<usize>,
}

impl<const HERMITIAN: bool> Banded<HERMITIAN> {
    pub fn of_packed(operation: &'static str, packed: View, band: Band) -> Result<Factored<Self>> {
        let ([above, below], [rows, order]) = (sides(operation, band)?, last_two_axes(operation, &packed)?);
        require!(
            !HERMITIAN || above.min(below) == 0,
            InvalidArgument,
            operation,
            "the band must be one side of the matrix, such as -{below}..=0"
        );
        require!(
            rows == above + below + 1,
            Shape,
            operation,
            "the receiver has shape {:?}, but the band has {} diagonals",
            packed.shape(),
            above + below + 1
        );
        let widths = if HERMITIAN {
            Widths { below: above + below, above: None }
        } else {
            Widths { below, above: Some(above) }
        };
        Self { widths, order, source: Source::Packed(band), piece: None }.run(operation, &[packed])
    }

    /// Factors the `inputs` in pieces if their device prefers that and it proves safe, and otherwise in order.
    fn run(self, operation: &'static str, inputs: &[View]) -> Result<Factored<Self>> {
        let (is_tridiagonal, members) = (
            self.widths.below == 1 && self.widths.above.is_none_or(|above| above == 1),
            batch_shape(&inputs[0]).iter().product(),
        );
        Plan::new(operation, self).with_backend(inputs, |backend| {
            let attempt =
                |kind: Self| Plan::new(operation, kind).factor_inputs(backend, kind.first_shape(), inputs);
            match backend
                .tridiagonal_piece(self.order, members)
                .filter(|_| is_tridiagonal)
                .map(|len| attempt(Self { piece: Some(len), ..self }))
            {
                Some(Ok(factored)) if factored.view().failures()?.is_empty() => Ok(factored),
                Some(Err(error)) if !error.is_out_of_memory() => Err(error),
                unused => {
                    drop(unused);
                    attempt(self)
                }
            }
        })
    }

    fn cut(self) -> Option<Cut> {
        self.piece.map(|len| Cut { widths: self.widths, order: self.order, len })
    }

    /// The shape of the packed factors.
    fn first_shape(self) -> [usize; 2] {
        self.cut().map_or([self.widths.rows(), self.order], |cut| cut.storage(f64::DTYPE)[0].1)
    }

    fn diagonals<'a>(self, inputs: &[MatRef<'a>]) -> Diagonals<'a> {
        match self.source {
            Source::Rows(by_rows) => Diagonals { main: inputs[0], sides: [inputs[1], inputs[2]], by_rows },
            Source::Packed(band) => {
                let ((above, rest), (above_is_right, below_is_right)) =
                    (inputs[0].split_rows(band.highest.unsigned_abs()), band.packs_right());
                let (main, below) = rest.split_rows(1);
                let given =
                    Diagonals { main, sides: [above, below], by_rows: [!above_is_right, below_is_right] };
                if HERMITIAN && band.highest > 0 { given.adjoint() } else { given }
            }
        }
    }
}

impl Banded<false> {
    pub fn of_diagonals(
        operation: &'static str,
        main: View,
        below: View,
        above: View,
    ) -> Result<Factored<Self>> {
        let (order, inputs) = diagonal_rows(operation, main, [("above", above), ("below", below)])?;
        Self {
            widths: Widths { below: 1, above: Some(1) },
            order,
            source: Source::Rows([true, false]),
            piece: None,
        }
        .run(operation, &inputs)
    }
}

/// The order of a tridiagonal matrix, and its `main` diagonal and the named `others` as rows. Each is stretched to the batch axes of the first.
pub(super) fn diagonal_rows<'a, const N: usize>(
    operation: &'static str,
    main: View<'a>,
    others: [(&str, View<'a>); N],
) -> Result<(usize, Vec<View<'a>>)> {
    require!(
        main.rank() > 0,
        Shape,
        operation,
        "the receiver has no axis, but must hold the main diagonal in its last"
    );
    let (order, as_row) = (main.shape()[main.rank() - 1], |diagonal: View<'a>| {
        diagonal.clone().with_new_axis(diagonal.rank() - 1)
    });
    let mut rows = vec![as_row(main)];
    for (name, diagonal) in others {
        let len = order.saturating_sub(1);
        require!(
            diagonal.shape().last() == Some(&len),
            Shape,
            operation,
            "{name} has shape {:?}, but its last axis must have length {len}",
            diagonal.shape()
        );
        rows.push(over_batch(operation, name, &as_row(diagonal), batch_shape(&rows[0]))?);
    }
    Ok((order, rows))
}

impl<const HERMITIAN: bool> Factored<Banded<HERMITIAN>> {
    /// These factors as elimination in order gives them.
    fn in_order(self) -> Result<Self> {
        let (Plan { operation, kind }, along) = (self.plan, self.arrays[0].0.rank() - 1);
        if kind.piece.is_none() {
            return Ok(self);
        }
        let (kind, [left, main, right]) = (
            Banded { source: Source::Rows([true; 2]), piece: None, ..kind },
            [2, 3, 4].map(|k| self.arrays[k].0.view().along(along, 1..kind.order + 1)),
        );
        Plan::new(operation, kind).factor_inputs(main.backend(), kind.first_shape(), &[main, right, left])
    }

    fn packed<T: Build>(&self, operation: &'static str) -> Result<T> {
        let packed = self.arrays[0].0.view();
        build(operation, packed.location(), Layout::row_major(packed.shape()), |copy| {
            transfer(copy, packed.view())
        })
    }
}

/// The factors of a band, however it has been eliminated.
#[derive(Clone, Copy)]
#[expect(clippy::large_enum_variant, reason = "these are views, which last for one call")]
pub(crate) enum Factors<'a> {
    InOrder(BandFactors<'a>),
    InPieces(Pieces<MatRef<'a>>),
}

impl Solve for Factors<'_> {
    fn solve(self, x: MatMut, op: Op, b: MatRef) -> Result<()> {
        match self {
            Self::InOrder(factors) => factors.solve(x, op, b),
            Self::InPieces(pieces) => pieces.solve(x, op, b),
        }
    }
}

impl Determinant for Factors<'_> {
    fn reduce_pivots(self, results: MatMut, reduction: Reduction, f: fn(Value) -> Value) -> Result<()> {
        match self {
            Self::InOrder(factors) => factors.reduce_pivots(results, reduction, f),
            Self::InPieces(pieces) => pieces.reduce_pivots(results, reduction, f),
        }
    }
}

impl Condition for Factors<'_> {
    fn reciprocal_conditions(self, values: MatMut) -> Result<()> {
        match self {
            Self::InOrder(factors) => factors.reciprocal_conditions(values),
            Self::InPieces(pieces) => pieces.reciprocal_conditions(values),
        }
    }
}

impl<const HERMITIAN: bool> Factorization for Banded<HERMITIAN> {
    type Factors<'a> = Factors<'a>;

    const NEEDS_SQUARE: bool = false;
    const WRITES_STATUSES: bool = true;
    const BAD_PIVOT: BadPivot = if HERMITIAN { BadPivot::NotPositive } else { BadPivot::Zero };

    /// A sweep reads only some diagonals of a narrow band, so each is kept apart. A wide one is worked on by columns.
    fn prefers_rows(self) -> bool {
        self.widths.rows() <= 4 && self.piece.is_none()
    }

    fn problem_shape(self, _: [usize; 2]) -> [usize; 2] {
        [self.order; 2]
    }

    fn cost(self, _: Sizer, _: [usize; 2]) -> Cost {
        let products = products(self.order, self.widths.rows(), self.widths.below + 4);
        Cost { chain: self.order as f64, column_seconds: BAND_COLUMN_SECONDS, ..products.into() }
    }

    fn storage(self, sizer: Sizer, _: [usize; 2]) -> Storage {
        let mut arrays: Storage = match self.cut() {
            None => smallvec![(usize::DTYPE, [self.order, self.widths.pivot_columns()])],
            Some(cut) => cut.storage(sizer.dtype)[1..].into(),
        };
        arrays.push((usize::DTYPE, [self.order.min(1), 1]));
        arrays
    }

    fn factor(self, mut packed: MatMut, storage: &mut [MatMut], inputs: &[MatRef]) -> Result<()> {
        let (status, storage) = storage.split_last_mut().expect("the status is last");
        if let Some(cut) = self.cut() {
            let mut arrays =
                [packed.view_mut()].into_iter().chain(storage.iter_mut().map(|array| array.view_mut()));
            return cut
                .arrange(from_fn(|_| arrays.next().expect("there are that many")))
                .factor(status.view_mut(), self.diagonals(inputs));
        }
        band::factor(packed.view_mut(), storage[0].view_mut(), self.diagonals(inputs))?;
        BandFactors { widths: self.widths, packed: packed.view(), pivots: storage[0].view() }
            .find_failures(status.view_mut())
    }

    fn factors<'a>(self, arrays: &[MatRef<'a>]) -> Factors<'a> {
        match self.cut() {
            None => {
                Factors::InOrder(BandFactors { widths: self.widths, packed: arrays[0], pivots: arrays[1] })
            }
            Some(cut) => Factors::InPieces(cut.arrange(from_fn(|k| arrays[k]))),
        }
    }
}
