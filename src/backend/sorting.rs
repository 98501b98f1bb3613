//! What a backend supplies for putting elements in order, and for scattering, which a GPU does by sorting the indices.

use super::{Access, Layout, Strided, View, ViewMut};
use crate::Result;
use crate::types::element::{DType, Format};

/// The most elements in a line, a mask or a list of indices. A place then takes 32 bits, with room for a loop to step past the end.
pub(crate) const LONGEST_LINE: usize = i32::MAX as usize;

/// No operand of these methods is empty. `lines` are the rows of a matrix, each contiguous, and results are compact and row-major.
pub(crate) trait Sorting {
    /// Sorts each line stably by its keys, and writes as many of the first `values` and `places` as there are columns for.
    fn sort(&self, values: Option<ViewMut>, places: Option<ViewMut>, lines: View, order: Order)
    -> Result<()>;

    /// Writes three values of each line to a row of `dst`: the one of this `rank` in ascending order, the next, and the last. If there
    /// is no next, that one is unspecified. So are the sign of a zero and the payload of a NaN.
    fn order_statistics(&self, dst: ViewMut, lines: View, rank: usize) -> Result<()>;

    /// Writes the places at which a contiguous `mask` is true. There are as many as `places` has room for.
    fn true_places(&self, places: ViewMut, mask: View) -> Result<()>;

    /// Takes `src[i, …]` to `dst[indices[i], …]`, for arrays of any strides and contiguous `indices`. An index equal to the length of `dst`
    /// is ignored, and none is greater. All workspace is allocated before anything is written.
    fn scatter(&self, dst: ViewMut, indices: View, src: View, how: Scatter) -> Result<()>;
}

/// What becomes of the slices that are scattered to one index.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Scatter {
    /// The slices are added to the old one, in a fixed order. Integers wrap. Floats are summed in f64, which is compensated if they are f64 themselves.
    Add,
    /// The last slice replaces the old one.
    Assign,
}

/// The map from the bits of an element to its key: an unsigned integer of the same size that compares as the element sorts.
/// Both zeros have one key, and all NaNs have the greatest. `Order` in keys.cuh mirrors this.
#[derive(Clone, Copy)]
#[repr(C)]
pub(crate) struct Order {
    /// The sign bit, or zero for an unsigned type.
    sign: u64,
    /// The bits of +∞, or zero for an integer.
    infinity: u64,
    /// The bits that are flipped at the end: none to ascend, and all to descend.
    reversal: u64,
}

impl Order {
    pub fn ascending(dtype: DType) -> Self {
        let infinity = match dtype.format() {
            None => 0,
            Some(Format::F16) => half::f16::INFINITY.to_bits().into(),
            Some(Format::Bf16) => half::bf16::INFINITY.to_bits().into(),
            Some(Format::F32) => f32::INFINITY.to_bits().into(),
            Some(Format::F64) => f64::INFINITY.to_bits(),
        };
        let is_signed = matches!(dtype, DType::Signed(_) | DType::Real(_));
        Self { sign: u64::from(is_signed) << (8 * dtype.size() - 1), infinity, reversal: 0 }
    }

    pub fn descending(dtype: DType) -> Self {
        Self { reversal: u64::MAX >> (64 - 8 * dtype.size()), ..Self::ascending(dtype) }
    }

    #[inline(always)]
    pub(super) fn key(self, bits: u64) -> u64 {
        let Self { sign, infinity, reversal } = self;
        if infinity == 0 {
            return bits ^ sign ^ reversal;
        }
        let magnitude = bits & (sign - 1);
        let of_number = if bits & sign == 0 { sign + magnitude } else { sign - magnitude };
        (if magnitude > infinity { sign | (sign - 1) } else { of_number }) ^ reversal
    }

    /// The bits of an element that has this `key`.
    #[inline(always)]
    pub(super) fn bits(self, key: u64) -> u64 {
        let (sign, key) = (self.sign, key ^ self.reversal);
        if self.infinity == 0 || key >= sign { key ^ sign } else { sign | (sign - key) }
    }
}

/// The number of `lines` and their length, after checking what [`Sorting`] requires of them.
pub(super) fn shape_of_lines(lines: &View) -> [usize; 2] {
    let &[count, len] = lines.shape() else { unreachable!("lines are the rows of a matrix") };
    assert!(count > 0 && (1..=LONGEST_LINE).contains(&len) && (len == 1 || lines.strides()[1] == 1));
    [count, len]
}

/// The first address of an `array`, after checking that it is compact and row-major, with this type and shape.
pub(super) fn start_of_compact(array: &Strided<impl Access>, dtype: DType, shape: &[usize]) -> *mut u8 {
    assert!(array.dtype() == dtype && array.shape() == shape);
    assert!(array.layout().addresses_like(&Layout::row_major(shape)));
    array.start()
}
