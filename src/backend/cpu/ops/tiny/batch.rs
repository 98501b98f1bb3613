//! Typed access to the members of a batch, and their entries side by side in lanes.

use std::marker::PhantomData;
use std::ops::{Index, IndexMut, Range};

use crate::backend::cpu::typed::Native;
use crate::backend::{Access, Matrix, Writable};
use crate::types::element::Element;

pub(super) const LANES: usize = 8;

/// One entry of several members.
pub(super) type Lanes<T> = [T; LANES];

/// A batch of tiny matrices. Entries are read and written as the view shows them, so they are conjugated if the view is.
pub(super) struct Batch<T, S> {
    matrix: Matrix<S>,
    elements: PhantomData<T>,
}

impl<T: Element, S: Access> Batch<T, S> {
    pub fn new(matrix: Matrix<S>) -> Self {
        assert!(matrix.dtype() == T::DTYPE && matrix.backend().is_host_memory());
        Self { matrix, elements: PhantomData }
    }

    pub fn len(&self) -> usize {
        self.matrix.batch_size()
    }

    pub fn shape(&self) -> (usize, usize) {
        self.matrix.shape()
    }

    /// The members that go into lanes together.
    pub fn groups(&self) -> impl Iterator<Item = Range<usize>> + use<T, S> {
        let len = self.len();
        (0..len).step_by(LANES).map(move |first| first..len.min(first + LANES))
    }

    #[inline(always)]
    fn address(&self, member: usize, (i, j): (usize, usize)) -> *mut T {
        assert!(member < self.len() && i < self.matrix.rows() && j < self.matrix.cols());
        let (down, across) = self.matrix.strides();
        let offset = member as isize * self.matrix.batch_stride() + i as isize * down + j as isize * across;
        self.matrix.start().cast::<T>().wrapping_offset(offset)
    }

    /// Before any conjugation.
    #[inline(always)]
    pub fn stored(&self, member: usize, entry: (usize, usize)) -> T {
        // SAFETY: that is the address of an entry, which is a `T` on the host that the view may read.
        unsafe { self.address(member, entry).read() }
    }

    #[inline(always)]
    pub fn store(&mut self, member: usize, entry: (usize, usize), value: T)
    where
        S: Writable,
    {
        // SAFETY: that is the address of an entry, which is a `T` on the host that the view may write.
        unsafe { self.address(member, entry).write(value) }
    }
}

impl<T: Native, S: Access> Batch<T, S> {
    #[inline(always)]
    pub fn get(&self, member: usize, entry: (usize, usize)) -> T {
        self.stored(member, entry).conj_if(self.matrix.is_conjugated())
    }

    #[inline(always)]
    pub fn set(&mut self, member: usize, entry: (usize, usize), value: T)
    where
        S: Writable,
    {
        self.store(member, entry, value.conj_if(self.matrix.is_conjugated()));
    }

    /// The address of one entry in each of the `group`'s members. Spare lanes repeat the last.
    #[inline(always)]
    fn addresses(&self, group: &Range<usize>, entry: (usize, usize)) -> impl Fn(usize) -> *mut T + use<T, S> {
        assert!(group.end <= self.len() && group.start < group.end);
        let (first, stride, last) =
            (self.address(group.start, entry), self.matrix.batch_stride(), group.len() - 1);
        move |lane| first.wrapping_offset(lane.min(last) as isize * stride)
    }

    #[inline(always)]
    pub fn gather(&self, group: &Range<usize>, entry: (usize, usize)) -> Lanes<T> {
        let (address, conjugate) = (self.addresses(group, entry), self.matrix.is_conjugated());
        // SAFETY: each is the address of an entry, as in `stored`.
        each_lane(|lane| unsafe { address(lane).read() }.conj_if(conjugate))
    }

    /// Spare lanes must hold what the last member's does, as they will if they came from `gather`.
    #[inline(always)]
    pub fn scatter(&mut self, group: &Range<usize>, entry: (usize, usize), lanes: Lanes<T>)
    where
        S: Writable,
    {
        let (address, conjugate) = (self.addresses(group, entry), self.matrix.is_conjugated());
        for (lane, value) in lanes.iter().enumerate() {
            // SAFETY: each is the address of an entry, as in `store`.
            unsafe { address(lane).write(value.conj_if(conjugate)) };
        }
    }
}

/// A matrix of lanes.
pub(super) struct Tile<T> {
    rows: usize,
    entries: Vec<Lanes<T>>,
}

impl<T: Native> Tile<T> {
    pub fn new((rows, cols): (usize, usize)) -> Self {
        Self { rows, entries: vec![[T::default(); LANES]; rows * cols] }
    }

    /// Reads the `rows` of each column.
    #[inline(always)]
    pub fn load(
        &mut self,
        batch: &Batch<T, impl Access>,
        group: &Range<usize>,
        rows: impl Fn(usize) -> Range<usize>,
    ) {
        for j in 0..batch.shape().1 {
            for i in rows(j) {
                self[(i, j)] = batch.gather(group, (i, j));
            }
        }
    }

    #[inline(always)]
    pub fn columns_mut(&mut self) -> impl Iterator<Item = &mut [Lanes<T>]> {
        self.entries.chunks_exact_mut(self.rows)
    }

    /// Exchanges `row` with another in each lane. Selecting would keep the lanes together, but visit every row.
    #[inline(always)]
    pub fn exchange_rows(&mut self, row: usize, others: Lanes<usize>) {
        for column in self.columns_mut() {
            let (old, new) = (column[row], each_lane(|lane| column[others[lane]][lane]));
            for (lane, other) in others.into_iter().enumerate() {
                column[other][lane] = old[lane];
            }
            column[row] = new;
        }
    }
}

impl<T> Index<(usize, usize)> for Tile<T> {
    type Output = Lanes<T>;

    #[inline(always)]
    fn index(&self, (i, j): (usize, usize)) -> &Lanes<T> {
        &self.entries[i + j * self.rows]
    }
}

impl<T> IndexMut<(usize, usize)> for Tile<T> {
    #[inline(always)]
    fn index_mut(&mut self, (i, j): (usize, usize)) -> &mut Lanes<T> {
        &mut self.entries[i + j * self.rows]
    }
}

/// `f` of each lane's number.
#[inline(always)]
pub(super) fn each_lane<T: Copy + Default>(f: impl Fn(usize) -> T) -> Lanes<T> {
    let mut lanes = [T::default(); LANES];
    for (lane, value) in lanes.iter_mut().enumerate() {
        *value = f(lane);
    }
    lanes
}
