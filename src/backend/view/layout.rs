//! Shapes and strides, apart from any memory.

use std::array::from_fn;
use std::cmp::Reverse;
use std::hash::{Hash, Hasher};

use smallvec::{SmallVec, smallvec};

use crate::types::element::DType;
use crate::types::error::{Result, require};

pub(super) type PerAxis<T> = SmallVec<[T; 4]>;

/// Copies a slice of lengths or strides. It copies a fixed length where it can: that is a few moves instead of a call to memcpy.
#[inline(always)]
pub(super) fn per_axis<T: Copy + Default>(values: &[T]) -> PerAxis<T> {
    match values.len() {
        len @ ..=4 => PerAxis::from_buf_and_len(from_fn(|i| values.get(i).copied().unwrap_or_default()), len),
        _ => PerAxis::from_slice(values),
    }
}

#[inline(always)]
pub(super) fn zeros(len: usize) -> PerAxis<isize> {
    if len <= 4 { PerAxis::from_buf_and_len([0; 4], len) } else { smallvec![0; len] }
}

/// The shape that two others broadcast to, if they do. If not, [`View::broadcast`](crate::backend::View::broadcast) refuses one of them.
pub(crate) fn common_shape(first: &[usize], second: &[usize]) -> PerAxis<usize> {
    let (longer, shorter) = if first.len() > second.len() { (first, second) } else { (second, first) };
    let mut shape = per_axis(longer);
    let shared = shape.iter_mut().rev().zip(shorter.iter().rev());
    shared.filter(|(len, _)| **len == 1).for_each(|(len, &other)| *len = other);
    shape
}

/// The size in bytes of an array of this `shape`. It fails if the shape is too large for ndarray.
#[inline]
pub(super) fn checked_bytes(operation: &'static str, shape: &[usize], dtype: DType) -> Result<usize> {
    let bytes = shape.iter().try_fold(dtype.size(), |bytes, &len| bytes.checked_mul(len.max(1)));
    require!(
        bytes.is_some_and(|bytes| isize::try_from(bytes).is_ok()),
        TooLarge,
        operation,
        "an array of shape {shape:?} would pass the limit of isize::MAX bytes"
    );
    Ok(shape.iter().product::<usize>() * dtype.size())
}

/// The lengths of an array's axes and their strides, in elements.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Layout {
    pub(crate) shape: PerAxis<usize>,
    pub(crate) strides: PerAxis<isize>,
}

impl Clone for Layout {
    #[inline(always)]
    fn clone(&self) -> Self {
        Self::new(&self.shape, &self.strides)
    }
}

impl Hash for Layout {
    /// Word by word, which for so few is faster than by slices.
    #[inline]
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        self.rank().hash(hasher);
        self.axes().for_each(|axis| axis.hash(hasher));
    }
}

impl Layout {
    #[inline(always)]
    pub(crate) fn new(shape: &[usize], strides: &[isize]) -> Self {
        Self { shape: per_axis(shape), strides: per_axis(strides) }
    }

    /// The compact layout whose axes are nested as in `order`, outermost first.
    #[inline(always)]
    pub(crate) fn nested(shape: &[usize], order: impl DoubleEndedIterator<Item = usize>) -> Self {
        let mut strides = zeros(shape.len());
        if !shape.contains(&0) {
            let mut stride = 1_isize;
            for axis in order.rev() {
                strides[axis] = stride;
                // `checked_bytes` refuses a shape that wraps before anything is allocated for it.
                stride = stride.wrapping_mul(shape[axis] as isize);
            }
        }
        Self { shape: per_axis(shape), strides }
    }

    #[inline]
    pub(crate) fn row_major(shape: &[usize]) -> Self {
        Self::nested(shape, 0..shape.len())
    }

    pub(crate) fn column_major(shape: &[usize]) -> Self {
        Self::nested(shape, (0..shape.len()).rev())
    }

    /// Column-major matrices in the last two axes, one after another.
    pub(crate) fn column_major_matrices(shape: &[usize]) -> Self {
        let batch = shape.len() - 2;
        Self::nested(shape, (0..batch).chain([batch + 1, batch]))
    }

    /// The compact layout in which the matrices follow one another, each in the memory order that it has here.
    pub(crate) fn compacted_matrices(&self) -> Self {
        let [down, across] = [2, 1].map(|axis| self.strides[self.rank() - axis].unsigned_abs());
        if 0 < down && down < across {
            Self::column_major_matrices(&self.shape)
        } else {
            Self::row_major(&self.shape)
        }
    }

    /// The number of matrices in the last two axes, and the stride between them. `None` if they are not evenly spaced.
    #[inline]
    pub(crate) fn members(&self) -> Option<(usize, isize)> {
        let mut batch = self.axes().take(self.rank() - 2).filter(|&(len, _)| len != 1);
        batch.try_fold((1, 0), |(count, outer), (len, stride)| {
            (count <= 1 || len == 0 || outer == len as isize * stride || self.len() == 0)
                .then_some((count * len, stride))
        })
    }

    /// The compact layout of this shape, in this layout's memory order if it has one.
    pub(crate) fn compacted(&self) -> Self {
        let mut order = per_axis(&self.shape);
        order.iter_mut().enumerate().for_each(|(axis, place)| *place = axis);
        if !self.has_repeats() {
            order.sort_by_key(|&axis| Reverse(self.strides[axis].unsigned_abs()));
        }
        Self::nested(&self.shape, order.into_iter())
    }

    pub(crate) fn has_repeats(&self) -> bool {
        !self.shape.contains(&0) && self.axes().any(|(len, stride)| len > 1 && stride == 0)
    }

    /// Whether the elements fill one block of memory, forwards, in some order of the axes.
    pub(crate) fn is_compact(&self) -> bool {
        self.addresses_like(&self.compacted())
    }

    /// Whether every index has the same offset here as in `other`, which has this shape.
    pub(crate) fn addresses_like(&self, other: &Self) -> bool {
        self.axes().zip(&other.strides).all(|((len, stride), &other)| len == 1 || stride == other)
    }

    pub(crate) fn axes(&self) -> impl Iterator<Item = (usize, isize)> {
        self.shape.iter().copied().zip(self.strides.iter().copied())
    }

    pub(crate) fn rank(&self) -> usize {
        self.shape.len()
    }

    pub(crate) fn len(&self) -> usize {
        self.shape.iter().product()
    }

    pub(crate) fn checked_bytes(&self, operation: &'static str, dtype: DType) -> Result<usize> {
        checked_bytes(operation, &self.shape, dtype)
    }

    pub(super) fn push(&mut self, len: usize, stride: isize) {
        self.shape.push(len);
        self.strides.push(stride);
    }

    pub(super) fn remove(&mut self, axis: usize) -> (usize, isize) {
        (self.shape.remove(axis), self.strides.remove(axis))
    }
}
