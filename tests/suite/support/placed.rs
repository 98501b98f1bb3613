//! An operand in a chosen layout, inside a larger array whose other entries must not change.

use ndarray::{ArrayView, ArrayViewMut, Dimension, Slice, SliceInfoElem};

use super::*;

/// Where operands live: in ndarrays, which the current device fetches, or on that device.
pub trait Site: 'static {
    type Owned<A: Element>: OperandMut<Elem = A, Dim = IxDyn>;
    type View<'a, A: Element, D: Dimension>: Operand<Elem = A, Dim = D>;
    type ViewMut<'a, A: Element, D: Dimension>: OperandMut<Elem = A, Dim = D>;

    fn own<A: Element>(array: ArrayD<A>) -> Self::Owned<A>;
    fn slice<'a, A: Element, D: Dimension>(
        array: &'a Self::Owned<A>,
        part: &[SliceInfoElem],
    ) -> Self::View<'a, A, D>;
    fn slice_mut<'a, A: Element, D: Dimension>(
        array: &'a mut Self::Owned<A>,
        part: &[SliceInfoElem],
    ) -> Self::ViewMut<'a, A, D>;
}

pub struct Host;
pub struct Resident;

impl Site for Host {
    type Owned<A: Element> = ArrayD<A>;
    type View<'a, A: Element, D: Dimension> = ArrayView<'a, A, D>;
    type ViewMut<'a, A: Element, D: Dimension> = ArrayViewMut<'a, A, D>;

    fn own<A: Element>(array: ArrayD<A>) -> ArrayD<A> {
        array
    }

    fn slice<'a, A: Element, D: Dimension>(
        array: &'a ArrayD<A>,
        part: &[SliceInfoElem],
    ) -> ArrayView<'a, A, D> {
        array.slice(part).into_dimensionality().unwrap()
    }

    fn slice_mut<'a, A: Element, D: Dimension>(
        array: &'a mut ArrayD<A>,
        part: &[SliceInfoElem],
    ) -> ArrayViewMut<'a, A, D> {
        array.slice_mut(part).into_dimensionality().unwrap()
    }
}

impl Site for Resident {
    type Owned<A: Element> = DeviceArray<A, IxDyn>;
    type View<'a, A: Element, D: Dimension> = DeviceView<'a, A, D>;
    type ViewMut<'a, A: Element, D: Dimension> = DeviceViewMut<'a, A, D>;

    fn own<A: Element>(array: ArrayD<A>) -> Self::Owned<A> {
        array.to_device(&device()).unwrap()
    }

    fn slice<'a, A: Element, D: Dimension>(
        array: &'a Self::Owned<A>,
        part: &[SliceInfoElem],
    ) -> DeviceView<'a, A, D> {
        array.slice(part).unwrap().into_dimensionality().unwrap()
    }

    fn slice_mut<'a, A: Element, D: Dimension>(
        array: &'a mut Self::Owned<A>,
        part: &[SliceInfoElem],
    ) -> DeviceViewMut<'a, A, D> {
        array.slice_mut(part).unwrap().into_dimensionality().unwrap()
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Layout {
    RowMajor,
    ColumnMajor,
    RowMajorTile,
    ColumnMajorTile,
    Stepped,
    Reversed,
}

pub const LAYOUTS: [Layout; 6] = [
    Layout::RowMajor,
    Layout::ColumnMajor,
    Layout::RowMajorTile,
    Layout::ColumnMajorTile,
    Layout::Stepped,
    Layout::Reversed,
];

impl Layout {
    /// The length of the parent's axis, and the part of it that holds `len` entries.
    fn embed(self, len: usize) -> (usize, Slice) {
        match self {
            Self::RowMajor | Self::ColumnMajor => (len, Slice::from(..)),
            Self::RowMajorTile | Self::ColumnMajorTile => (len + 3, Slice::from(1..=len)),
            Self::Stepped => (2 * len, Slice::from(..).step_by(2)),
            Self::Reversed => (len, Slice::from(..).step_by(-1)),
        }
    }
}

pub struct Placed<S: Site, A: Element, D> {
    parent: S::Owned<A>,
    before: ArrayD<A>,
    part: Vec<SliceInfoElem>,
    dimension: std::marker::PhantomData<D>,
}

pub fn place<S: Site, A: Element, D: Dimension>(values: &Array<A, D>, layout: Layout) -> Placed<S, A, D> {
    let (shape, part): (Vec<usize>, Vec<Slice>) = values.shape().iter().map(|&len| layout.embed(len)).unzip();
    let part: Vec<SliceInfoElem> = part.into_iter().map(Into::into).collect();
    let column_major = matches!(layout, Layout::ColumnMajor | Layout::ColumnMajorTile);
    let mut before =
        ArrayD::from_elem(IxDyn(&shape).set_f(column_major), values.first().copied().unwrap_or_default());
    before.slice_mut(&*part).assign(values);
    Placed { parent: S::own(before.clone()), before, part, dimension: std::marker::PhantomData }
}

impl<S: Site, A: Element, D: Dimension> Placed<S, A, D> {
    pub fn view(&self) -> S::View<'_, A, D> {
        S::slice(&self.parent, &self.part)
    }

    pub fn view_mut(&mut self) -> S::ViewMut<'_, A, D> {
        S::slice_mut(&mut self.parent, &self.part)
    }

    /// The operand's values now. Fails if anything around it has changed.
    #[track_caller]
    pub fn read(&self) -> Array<A, D> {
        let now = self.parent.to_host().unwrap();
        let mut expected = self.before.clone();
        expected.slice_mut(&*self.part).assign(&now.slice(&*self.part));
        assert!(same_bits(&now, &expected), "an entry outside the operand has changed");
        now.slice_move(&*self.part).into_dimensionality().unwrap()
    }
}

pub fn bits<A: Element>(value: &A) -> &[u8] {
    bytes(std::slice::from_ref(value))
}

fn bytes<A: Element>(values: &[A]) -> &[u8] {
    // SAFETY: no element type has padding.
    unsafe { std::slice::from_raw_parts(values.as_ptr().cast(), size_of_val(values)) }
}

pub fn same_bits<A: Element, D: Dimension>(a: &Array<A, D>, b: &Array<A, D>) -> bool {
    match (a.as_slice_memory_order(), b.as_slice_memory_order()) {
        _ if a.shape() != b.shape() => false,
        (Some(x), Some(y)) if a.strides() == b.strides() => bytes(x) == bytes(y),
        _ => ndarray::Zip::from(a).and(b).all(|a, b| bits(a) == bits(b)),
    }
}
