//! The dimension types of matrices and of batches of them.

use ndarray::{Array, Dimension, Ix1, Ix2, Ix3, Ix4, Ix5, Ix6, IxDyn};

use super::operand::dimension;

/// The dimension of a matrix, or of a batch of matrices in the last two axes. Sealed.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not the dimension of a matrix, or of a batch of them",
    label = "fewer than two axes",
    note = "add an axis with `insert_axis`; a type parameter needs the bound `MatrixDim`"
)]
pub trait MatrixDim: Dimension + Sealed {
    /// A host value for each matrix: `T` itself for `Ix2`, and otherwise an array over the batch axes.
    type Each<T>;

    /// The dimension of the solutions for right-hand sides of dimension `E`. It is `E` itself, except that
    /// one vector which a batch shares has a solution for each matrix.
    type Solution<E: Dimension>: Dimension;

    #[doc(hidden)]
    fn each<T>(batch: &[usize], values: Vec<T>) -> Self::Each<T>;
}

pub trait Sealed {}

impl Sealed for Ix2 {}

impl MatrixDim for Ix2 {
    type Each<T> = T;
    type Solution<E: Dimension> = E;

    fn each<T>(_: &[usize], mut values: Vec<T>) -> T {
        values.pop().expect("a matrix has its value")
    }
}

// ndarray's `DimMax` would be a bound on every caller. But `Smaller` stops at `Ix0`, so going down `n` times
// and up again gives the larger of a dimension and `n`.
type Smaller<E> = <E as Dimension>::Smaller;
type Larger<E> = <E as Dimension>::Larger;
type AtLeast2<E> = Larger<Larger<Smaller<Smaller<E>>>>;
type AtLeast3<E> = Larger<AtLeast2<Smaller<E>>>;
type AtLeast4<E> = Larger<AtLeast3<Smaller<E>>>;
type AtLeast5<E> = Larger<AtLeast4<Smaller<E>>>;

macro_rules! batches {
    ($($whole:ty => $batch:ty, $solution:ty);+) => {$(
        impl Sealed for $whole {}

        impl MatrixDim for $whole {
            type Each<T> = Array<T, $batch>;
            type Solution<E: Dimension> = $solution;

            fn each<T>(batch: &[usize], values: Vec<T>) -> Self::Each<T> {
                Array::from_shape_vec(dimension::<$batch>(batch.iter().copied()), values).expect("each matrix has its value")
            }
        }
    )+};
}
batches!(Ix3 => Ix1, AtLeast2<E>; Ix4 => Ix2, AtLeast3<E>; Ix5 => Ix3, AtLeast4<E>; Ix6 => Ix4, AtLeast5<E>; IxDyn => IxDyn, E);
