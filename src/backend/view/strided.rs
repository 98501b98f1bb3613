//! The strided view of any rank, on any backend.

use std::marker::PhantomData;
use std::ops::Range;

use super::layout::{Layout, PerAxis, per_axis, zeros};
use super::storage::Owner;
use crate::Band;
use crate::backend::{Access, Backend, Borrowed, Buffer, Cow, Location, Shared, Unique, Writable};
use crate::types::element::{DType, Element, Format};
use crate::types::error::Result;

/// Elements of one type at strided addresses.
///
/// Invariant: every element lies in memory that `S` owns or borrows, and if `S` is [`Writable`], no two elements share
/// an address. Each method keeps this true.
#[derive(Clone)]
pub struct Strided<S> {
    start: *mut u8,
    dtype: DType,
    layout: Layout,
    location: Location,
    access: S,
}

pub type View<'a> = Strided<Shared<'a>>;
pub type ViewMut<'a> = Strided<Unique<'a>>;

// SAFETY: elements are plain data, and `S` is shared or unique just as a reference is.
unsafe impl<S: Access> Send for Strided<S> {}
// SAFETY: a shared view allows only reading.
unsafe impl<S: Access> Sync for Strided<S> {}

impl Strided<Buffer> {
    /// A new array, of unspecified content, with a compact `layout`.
    pub(crate) fn allocate(
        operation: &'static str,
        backend: &'static dyn Backend,
        dtype: DType,
        layout: Layout,
    ) -> Result<Self> {
        let access = Buffer::new(backend, layout.checked_bytes(operation, dtype)?)?;
        Ok(Self { start: access.start(), dtype, layout, location: Location::Device(backend), access })
    }

    /// A new array whose host memory is not cleared. Clearing would also draw it into the cache of one core.
    ///
    /// # Safety
    /// No element is read before it has been written.
    pub(crate) unsafe fn allocate_uninit(
        operation: &'static str,
        backend: &'static dyn Backend,
        dtype: DType,
        layout: Layout,
    ) -> Result<Self> {
        let bytes = layout.checked_bytes(operation, dtype)?;
        let access = Buffer::counted(backend, bytes, || backend.allocate_uninit(bytes))?;
        Ok(Self { start: access.start(), dtype, layout, location: Location::Device(backend), access })
    }

    /// Takes over the elements of `view`.
    ///
    /// # Safety
    /// The elements stay where they are, and nothing else uses them, until `owner` is dropped.
    pub(crate) unsafe fn adopt(view: ViewMut, owner: Box<dyn Owner>) -> Self {
        let Strided { start, dtype, layout, location, .. } = view.into_device();
        Self { start, dtype, layout, location, access: Buffer::adopt(start, owner) }
    }

    /// A new array with the element type, shape and memory order of `model`.
    pub(crate) fn allocate_like(backend: &'static dyn Backend, model: &Strided<impl Access>) -> Result<Self> {
        Self::allocate("a temporary copy", backend, model.dtype, model.layout.compacted())
    }
}

impl<'a> Strided<Cow<'a>> {
    pub(crate) fn of_view(Strided { start, dtype, layout, location, .. }: View<'a>) -> Self {
        Self { start, dtype, layout, location, access: Cow { copy: None, borrow: PhantomData } }
    }

    pub(crate) fn of_copy(Strided { start, dtype, layout, location, access }: Strided<Buffer>) -> Self {
        Self { start, dtype, layout, location, access: Cow { copy: Some(access), borrow: PhantomData } }
    }

    pub(crate) fn is_borrowed(&self) -> bool {
        self.access.copy.is_none()
    }
}

impl<'a> View<'a> {
    /// A view with one host value broadcast to `shape`.
    pub(crate) fn repeat<A: Element>(value: &'a A, shape: &[usize]) -> Self {
        let layout = Layout { shape: per_axis(shape), strides: zeros(shape.len()) };
        // SAFETY: every index leads to `value`, which is borrowed for 'a.
        unsafe {
            Self::from_raw(std::ptr::from_ref(value).cast_mut().cast(), A::DTYPE, layout, Location::Host)
        }
    }

    /// `slice`, as a row-major array.
    pub(crate) fn of_slice<A: Element>(slice: &'a [A], shape: &[usize]) -> Self {
        let layout = Layout::row_major(shape);
        assert_eq!(layout.len(), slice.len());
        // SAFETY: these are the slice's elements, borrowed for 'a.
        unsafe { Self::from_raw(slice.as_ptr().cast_mut().cast(), A::DTYPE, layout, Location::Host) }
    }

    /// The zero of `dtype`, at every index of `shape`.
    pub(crate) fn zeros(dtype: DType, shape: &[usize]) -> Self {
        // No element is larger or more strictly aligned, and the zero of each is all zero bits.
        Self { dtype, ..Self::repeat(&0_u128, shape) }
    }

    /// The view stretched to `shape` by ndarray's rules, if they allow it.
    pub(crate) fn broadcast(&self, shape: &[usize]) -> Option<Self> {
        let new_axes = shape.len().checked_sub(self.rank())?;
        let mut strides = zeros(shape.len());
        for ((len, stride), (&target, new)) in
            self.layout.axes().zip(shape.iter().zip(&mut strides).skip(new_axes))
        {
            *new = match len {
                _ if len == target => stride,
                1 => 0,
                _ => return None,
            };
        }
        Some(Self { layout: Layout { shape: per_axis(shape), strides }, ..*self })
    }

    /// The view with each broadcast axis cut to one element.
    pub(crate) fn without_repeats(self) -> Self {
        let rank = self.rank();
        self.without_repeats_before(rank)
    }

    /// The view with each broadcast axis cut to one element, except for the last two axes.
    pub(crate) fn without_repeated_matrices(self) -> Self {
        let batch_axes = self.rank() - 2;
        self.without_repeats_before(batch_axes)
    }

    fn without_repeats_before(mut self, axis: usize) -> Self {
        for (len, &stride) in self.layout.shape.iter_mut().zip(&self.layout.strides[..axis]) {
            if stride == 0 {
                *len = 1.min(*len);
            }
        }
        self
    }

    /// The total size of the elements in bytes, with broadcast repeats counted once.
    pub(crate) fn distinct_bytes(&self) -> usize {
        let distinct = self.layout.axes().map(|(len, stride)| if stride == 0 { len.min(1) } else { len });
        distinct.product::<usize>().saturating_mul(self.dtype.size())
    }
}

impl<'a> ViewMut<'a> {
    /// # Safety
    /// The alias is not read while this view is being written, except by a pass that allows for it.
    pub(crate) unsafe fn alias(&self) -> View<'a> {
        self.borrowed()
    }

    /// `words`, as an array with the element type, shape and memory order of `model`, whose elements are numbers.
    pub(crate) fn like(words: &'a mut [u128], model: &Strided<impl Access>) -> Self {
        assert!(model.dtype.format().is_some() && model.bytes() <= size_of_val(words));
        // SAFETY: the words are borrowed uniquely for 'a, and are enough. They are aligned for every element,
        // and any bits are both a word and a number.
        unsafe {
            Self::from_raw(words.as_mut_ptr().cast(), model.dtype, model.layout.compacted(), Location::Host)
        }
    }

    /// `slice`, as a row-major array.
    pub(crate) fn of_slice<A: Element>(slice: &'a mut [A], shape: &[usize]) -> Self {
        let layout = Layout::row_major(shape);
        assert_eq!(layout.len(), slice.len());
        // SAFETY: these are the slice's elements, borrowed uniquely for 'a.
        unsafe { Self::from_raw(slice.as_mut_ptr().cast(), A::DTYPE, layout, Location::Host) }
    }
}

impl<S: Borrowed> Strided<S> {
    /// # Safety
    /// The type's invariant must hold for the lifetime in `S`.
    #[inline]
    pub(crate) unsafe fn from_raw(start: *mut u8, dtype: DType, layout: Layout, location: Location) -> Self {
        Self { start, dtype, layout, location, access: S::BORROW }
    }

    /// The low and the high words of 128-bit integers.
    pub(crate) fn into_halves(mut self) -> [Self; 2] {
        assert!(matches!(self.dtype, DType::Signed(16) | DType::Unsigned(16)));
        self.layout.strides.iter_mut().for_each(|stride| *stride = stride.wrapping_mul(2));
        let offsets = if cfg!(target_endian = "little") { [0, 8] } else { [8, 0] };
        offsets.map(|offset| Self {
            start: self.start.wrapping_add(offset),
            dtype: DType::Unsigned(8),
            ..self.borrowed()
        })
    }

    /// The parts before and from `index` along `axis`.
    pub(crate) fn split_at(self, axis: usize, index: usize) -> (Self, Self) {
        let rest = self.shape()[axis] - index;
        let twin = self.borrowed::<S>();
        (self.stepped(axis, 0, index, 1), twin.stepped(axis, index, rest, 1))
    }
}

impl<S: Access> Strided<S> {
    pub(crate) fn start(&self) -> *mut u8 {
        self.start
    }

    pub(crate) fn dtype(&self) -> DType {
        self.dtype
    }

    pub(crate) fn layout(&self) -> &Layout {
        &self.layout
    }

    pub(crate) fn shape(&self) -> &[usize] {
        &self.layout.shape
    }

    pub(crate) fn strides(&self) -> &[isize] {
        &self.layout.strides
    }

    pub(crate) fn rank(&self) -> usize {
        self.layout.rank()
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.shape().contains(&0)
    }

    /// The total size of the elements in bytes, broadcast repeats included. It saturates instead of overflowing.
    pub(crate) fn bytes(&self) -> usize {
        self.layout.len().saturating_mul(self.dtype.size())
    }

    pub(crate) fn location(&self) -> Location {
        self.location
    }

    pub(crate) fn backend(&self) -> &'static dyn Backend {
        self.location.backend()
    }

    #[inline(always)]
    fn borrowed<B: Borrowed>(&self) -> Strided<B> {
        let layout = Layout::new(self.shape(), self.strides());
        Strided { start: self.start, dtype: self.dtype, layout, location: self.location, access: B::BORROW }
    }

    #[inline(always)]
    pub(crate) fn view(&self) -> View<'_> {
        self.borrowed()
    }

    #[inline(always)]
    pub(crate) fn view_mut(&mut self) -> ViewMut<'_>
    where
        S: Writable,
    {
        self.borrowed()
    }

    /// The view's storage, for a type that keeps the same invariant.
    pub(in crate::backend) fn into_access(self) -> S {
        self.access
    }

    /// Keeps `len` elements of `axis`: `first`, `first + step`, and so on.
    pub(crate) fn stepped(mut self, axis: usize, first: usize, len: usize, step: isize) -> Self {
        let (old_len, stride) = (self.shape()[axis], self.strides()[axis]);
        if len > 0 {
            let last = first.checked_add_signed((len as isize - 1) * step);
            assert!(step != 0 && first < old_len && last.is_some_and(|last| last < old_len));
            self.start = self.start.wrapping_offset(first as isize * stride * self.dtype.size() as isize);
        }
        self.layout.shape[axis] = len;
        if len > 1 {
            self.layout.strides[axis] = stride * step;
        }
        self
    }

    /// Keeps a range of each of the first axes.
    pub(crate) fn part(self, ranges: &[Range<usize>]) -> Self {
        ranges.iter().enumerate().fold(self, |view, (axis, range)| view.along(axis, range.clone()))
    }

    pub(crate) fn along(self, axis: usize, range: Range<usize>) -> Self {
        self.stepped(axis, range.start, range.len(), 1)
    }

    /// Keeps one index of `axis`, and drops the axis.
    pub(crate) fn indexed(self, axis: usize, index: usize) -> Self {
        let mut view = self.stepped(axis, index, 1, 1);
        view.layout.remove(axis);
        view
    }

    /// Marks host memory as an array on the CPU device, so that it no longer follows the current device.
    pub(crate) fn into_device(self) -> Self {
        Self { location: Location::Device(self.backend()), ..self }
    }

    /// This view, with its workspaces allocated by `backend`. The CPU has two: one with the memory limit, and one without.
    pub(crate) fn counted_by(self, backend: &'static dyn Backend) -> Self {
        assert!(self.backend() == backend);
        Self { location: Location::Device(backend), ..self }
    }

    /// The reverse of `into_device`.
    pub(crate) fn into_host(self) -> Self {
        assert!(self.backend().is_host_memory());
        Self { location: Location::Host, ..self }
    }

    pub(crate) fn with_new_axis(mut self, axis: usize) -> Self {
        self.layout.shape.insert(axis, 1);
        self.layout.strides.insert(axis, 0);
        self
    }

    /// Makes two axes of `axis`. The second has this `len`, which must divide the whole.
    pub(crate) fn split_axis(mut self, axis: usize, len: usize) -> Self {
        let (whole, stride) = (self.shape()[axis], self.strides()[axis]);
        assert!(whole.is_multiple_of(len));
        self.layout.shape[axis] = len;
        self.layout.shape.insert(axis, whole / len);
        self.layout.strides.insert(axis, stride.wrapping_mul(len as isize));
        self
    }

    /// The parts of complex elements, along a new last axis. Other elements stay as they are.
    pub(in crate::backend) fn into_parts(mut self) -> Self {
        if self.dtype.is_complex() {
            self.layout.strides.iter_mut().for_each(|stride| *stride = stride.wrapping_mul(2));
            self.layout.push(2, 1);
        }
        Self { dtype: self.dtype.part(), ..self }
    }

    /// Reinterprets the elements as a type that a fused pass copies bit for bit. A pass has no 128-bit integer type.
    pub(in crate::backend) fn into_words(self) -> Self {
        let dtype = match self.dtype {
            DType::Signed(16) | DType::Unsigned(16) => DType::Complex(Format::F64),
            // A 16-bit NaN would change on its way through an f32.
            dtype if matches!(dtype.format(), Some(Format::F16 | Format::Bf16)) => {
                DType::Unsigned(dtype.size() as u8)
            }
            dtype => dtype,
        };
        Self { dtype, ..self }
    }

    /// Whether the last axis is a run of whole, aligned 16-byte words wherever it starts.
    pub(in crate::backend) fn has_wide_words(&self) -> bool {
        let (last, is_whole) =
            (self.rank() - 1, |elements: usize| (elements * self.dtype.size()).is_multiple_of(16));
        let others =
            self.layout.axes().take(last).all(|(len, stride)| len == 1 || is_whole(stride.unsigned_abs()));
        others
            && self.strides()[last] == 1
            && is_whole(self.shape()[last])
            && self.start.addr().is_multiple_of(16)
    }

    /// The same memory as those words, which are only good for copying.
    pub(in crate::backend) fn into_wide_words(mut self) -> Self {
        assert!(self.has_wide_words());
        let (last, each) = (self.rank() - 1, 16 / self.dtype.size());
        self.layout.shape[last] /= each;
        self.layout.strides[..last].iter_mut().for_each(|stride| *stride /= each as isize);
        Self { dtype: DType::Complex(Format::F64), ..self }
    }

    /// The view whose axis `i` is this one's `order[i]`, if `order` is a permutation.
    pub(crate) fn permuted(mut self, order: &[usize]) -> Option<Self> {
        if order.len() != self.rank() || !(0..self.rank()).all(|axis| order.contains(&axis)) {
            return None;
        }
        let old = std::mem::take(&mut self.layout);
        for &axis in order {
            self.layout.push(old.shape[axis], old.strides[axis]);
        }
        Some(self)
    }

    pub(crate) fn swap_axes(&mut self, first: usize, second: usize) {
        self.layout.shape.swap(first, second);
        self.layout.strides.swap(first, second);
    }

    /// This view under the `new` layout, or `None` unless it has the `old` one. Both layouts are compact.
    pub(crate) fn reshaped(self, old: &Layout, new: Layout) -> Option<Self> {
        assert!(
            self.shape() == &old.shape[..] && old.len() == new.len() && old.is_compact() && new.is_compact()
        );
        (self.is_empty() || self.layout.addresses_like(old)).then_some(Self { layout: new, ..self })
    }

    /// This view reshaped to `shape`, of the same size, in row-major order. `None` if strides cannot describe that.
    pub(crate) fn restrided(self, shape: &[usize]) -> Option<Self> {
        let mut layout = Layout::row_major(shape);
        assert_eq!(layout.len(), self.layout.len());
        // A run is the longest line of evenly spaced elements. Each new axis must lie within one.
        let mut runs = PerAxis::from_iter(self.layout.axes().filter(|&(len, _)| len > 1 && !self.is_empty()));
        runs.dedup_by(|inner, outer| {
            let continues = inner.1.checked_mul(inner.0 as isize) == Some(outer.1);
            if continues {
                *outer = (outer.0 * inner.0, inner.1);
            }
            continues
        });
        for axis in (0..shape.len()).rev().filter(|&axis| shape[axis] > 1 && !self.is_empty()) {
            let (len, stride) = runs.pop().filter(|(len, _)| len.is_multiple_of(shape[axis]))?;
            layout.strides[axis] = stride;
            runs.extend((len > shape[axis]).then(|| (len / shape[axis], stride * shape[axis] as isize)));
        }
        Some(Self { layout, ..self })
    }

    pub(crate) fn reversed_axes(mut self) -> Self {
        self.layout.shape.reverse();
        self.layout.strides.reverse();
        self
    }

    /// Replaces the axes `first < second` by their common diagonal, in the place of `first`.
    pub(crate) fn tied(mut self, first: usize, second: usize) -> Self {
        let (len, stride) = self.layout.remove(second);
        let len = len.min(self.shape()[first]);
        self.layout.shape[first] = len;
        // The stride of an axis of one element means nothing, and may be anything.
        self.layout.strides[first] = if len > 1 { self.strides()[first] + stride } else { 1 };
        self
    }

    /// The diagonal at `offset` of the last two axes; empty if it misses the matrix.
    pub(crate) fn diagonal(self, offset: isize) -> Self {
        let (rows, cols) = (self.rank() - 2, self.rank() - 1);
        let axis = if offset < 0 { rows } else { cols };
        let left = self.shape()[axis].saturating_sub(offset.unsigned_abs());
        self.stepped(axis, offset.unsigned_abs(), left, 1).tied(rows, cols)
    }

    /// The slots, in this packed `band`, of the `entries` of the diagonal at `offset`.
    pub(crate) fn slots(self, band: Band, offset: isize, entries: &Strided<impl Access>) -> Self {
        let axis = self.rank() - 2;
        let len = entries.shape()[axis];
        let first = band.leading_padding(offset, len, self.shape()[axis + 1]);
        self.indexed(axis, band.highest.abs_diff(offset)).along(axis, first..first + len)
    }
}
