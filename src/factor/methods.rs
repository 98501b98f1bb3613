//! The methods that the pivoted and banded factors have in common.

/// Defines the named methods of a factor whose field `stored` is a [`Factored`](super::Factored).
macro_rules! methods {
    ($($name:ident),+) => { $(methods!(@ $name);)+ };
    (@ solve) => {
        /// Solves `A x = b`. [`FactorExt`](crate::FactorExt) says what `b` may be.
        ///
        /// # Errors
        /// For a single matrix, [`Singular`](crate::Error::Singular) if a pivot is zero. In a batch, its solutions hold infinities or NaNs.
        pub fn solve<B: Operand<Elem = X::Elem> + ?Sized>(&self, b: &B) -> Result<super::Solutions<X, B>> {
            self.stored.view().solve("solve", crate::Op::NoTrans, b.erased())
        }
    };
    (@ det) => {
        /// `det A / |det A|` and `ln |det A|`. They are zero and `−∞` if a pivot is zero.
        pub fn ln_det(&self) -> Result<super::Each<X, (X::Elem, f64)>> {
            self.stored.view().signed_ln_det::<X::Dim, _>()
        }

        /// The two parts of [`ln_det`](Self::ln_det) as arrays of the input's kind, so that they stay on the device.
        pub fn ln_det_array(&self) -> Result<(super::OverBatch<X, X::Elem>, super::OverBatch<X, f64>)> {
            self.stored.view().signed_ln_det_array()
        }

        methods!(@ plain_det);
    };
    (@ positive_det) => {
        /// `ln det A`. It is `−∞` below full rank.
        pub fn ln_det(&self) -> Result<super::Each<X, f64>> {
            self.stored.view().ln_det::<X::Dim>()
        }

        /// [`ln_det`](Self::ln_det) as an array of the input's kind, so that it stays on the device.
        pub fn ln_det_array(&self) -> Result<super::OverBatch<X, f64>> {
            self.stored.view().ln_det_array()
        }

        methods!(@ plain_det);
    };
    (@ plain_det) => {
        /// `det A`: a number for one matrix, and an array of the input's kind for a batch. It overflows or underflows only if the result does.
        pub fn det(&self) -> Result<super::PerMatrix<X, X::Elem>> {
            self.stored.view().det::<X::Dim, X::Kind, _>()
        }
    };
    (@ rcond) => {
        /// An estimate of `1 / (‖A‖₁ ‖A⁻¹‖₁)`, for the price of a few solves. It is zero if a pivot is.
        pub fn rcond(&self) -> Result<super::Each<X, f64>> {
            self.stored.view().rcond::<X::Dim>()
        }

        methods!(@ rcond_array);
    };
    (@ rcond_array) => {
        /// [`rcond`](Self::rcond) as an array of the input's kind, so that it stays on the device.
        pub fn rcond_array(&self) -> Result<super::OverBatch<X, f64>> {
            self.stored.view().rcond_array()
        }
    };
    (@ permutation) => {
        /// `P`, as indices: column `j` of the factored matrix is column `permutation[j]` of `A`.
        pub fn permutation(&self) -> Result<super::Vectors<X, usize>> {
            super::parts::vectors_of(self.stored.view().others[0].0.view())
        }
    };
    (@ failures) => {
        /// The matrices of a batch that have failed. Their solutions are not finite.
        pub fn failures(&self) -> Result<&[crate::Failure]> {
            self.stored.view().failures()
        }
    };
}
pub(super) use methods;
