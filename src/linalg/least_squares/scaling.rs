//! Scaling by powers of two, which rounds nothing.

use crate::Result;
use crate::backend::{MatMut, MatRef, Reduce, Scales, Workspace};
use crate::linalg::reduce::reduced;

/// The largest exponent for which both the power of two and its reciprocal are normal.
const MOST: f64 = 1022.0;

/// The unit of each column of a matrix: the exponent of the power of two that is nearest its length. It is
/// −∞ for a column of zeros, and NaN for one that is not finite.
pub(crate) struct Exponents(pub Vec<f64>);

impl Exponents {
    /// Units for a matrix that cannot be written. They go by the largest entries, since the lengths may be past the range.
    pub fn of_peaks(a: MatRef) -> Result<Self> {
        Ok(Self(Vec::from_iter(reduced(a, Reduce::MaxAbs)?.to_vec()?.into_iter().map(exponent))))
    }

    /// The units of a matrix that was divided by the `earlier` ones before these were taken.
    pub fn after(mut self, earlier: &Self) -> Self {
        self.0.iter_mut().zip(&earlier.0).for_each(|(exponent, earlier)| *exponent += earlier);
        self
    }

    /// Divides each column of `a` by its unit.
    pub fn normalize(mut a: MatMut) -> Result<Self> {
        let mut pass = || -> Result<Vec<f64>> {
            let exponents = Vec::from_iter(lengths(a.view())?.into_iter().map(exponent));
            let factor = |&exponent: &f64| if exponent.is_finite() { (-exponent).exp2() } else { 1.0 };
            scale_lines(a.view_mut(), None, Some(exponents.iter().map(factor).collect()), 0.0)?;
            Ok(exponents)
        };
        let mut exponents = pass()?;
        // A length at the edge of f64's range takes a second pass. After that, only an infinity is still there.
        if exponents.iter().any(|exponent| exponent.abs() == MOST) {
            for (exponent, rest) in exponents.iter_mut().zip(pass()?) {
                *exponent += if rest == MOST { f64::NAN } else { rest };
            }
        }
        Ok(Self(exponents))
    }

    /// A column-major copy of `a` whose columns have lengths near one, and their units.
    pub fn normalized(a: MatRef) -> Result<(Workspace, Self)> {
        let mut copy = a.to_column_major()?;
        Self::normalize(copy.view_mut()).map(|units| (copy, units))
    }

    /// A column-major copy of `a`, divided by these units.
    pub fn scaled_copy(&self, a: MatRef) -> Result<Workspace> {
        let mut copy = a.to_column_major()?;
        multiply(copy.view_mut(), None, Some(&self.reciprocal())).map(|()| copy)
    }

    pub fn are_finite(&self) -> bool {
        !self.0.iter().any(|exponent| exponent.is_nan())
    }

    /// A unit of zero stays zero, as in a pseudoinverse.
    pub fn reciprocal(&self) -> Self {
        Self(Vec::from_iter(
            self.0.iter().map(|&exponent| if exponent.is_finite() { -exponent } else { exponent }),
        ))
    }
}

fn exponent(size: f64) -> f64 {
    if size == 0.0 { f64::NEG_INFINITY } else { size.log2().round().clamp(-MOST, MOST) }
}

/// Multiplies each entry by the power of two of its row and by that of its column.
///
/// It takes two passes, each by half the exponents, so nothing leaves the range unless the result does.
pub(super) fn multiply(mut a: MatMut, rows: Option<&Exponents>, cols: Option<&Exponents>) -> Result<()> {
    [f64::floor, f64::ceil].into_iter().try_for_each(|round| {
        let factors = |line: &Exponents| line.0.iter().map(|exponent| round(exponent / 2.0).exp2()).collect();
        scale_lines(a.view_mut(), rows.map(factors), cols.map(factors), 0.0)
    })
}

/// Multiplies the rows and the columns by these factors, and clears the entries that are then below `least`.
pub(super) fn scale_lines(
    a: MatMut,
    rows: Option<Vec<f64>>,
    cols: Option<Vec<f64>>,
    least: f64,
) -> Result<()> {
    if a.is_empty() {
        return Ok(());
    }
    let [rows, cols] = [rows, cols].map(|factors| factors.map(|factors| a.f64_column(&factors)).transpose());
    let (rows, cols) = (rows?, cols?);
    let [rows, cols] = [&rows, &cols].map(|factors| factors.as_ref().map(Workspace::view));
    a.backend().scale_lines(a, Scales { rows, cols, ..Scales::default() }, least)
}

/// The Euclidean length of each column.
pub(super) fn lengths(a: MatRef) -> Result<Vec<f64>> {
    reduced(a, Reduce::Norm2)?.to_vec()
}
