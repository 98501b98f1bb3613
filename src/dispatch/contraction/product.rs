//! The contraction of two tensors as a batch of matrix products.

use std::cmp::Reverse;

use super::Steps;
use crate::backend::fused::Shape;
use crate::backend::{Access, Buffer, Cow, Layout, ONE, Strided, View, ViewMut, ZERO};
use crate::dispatch::streaming::{multiply, run_copy};
use crate::dispatch::{MATRIX_LIMIT, has_blas_layout};
use crate::tuning::fused::LEAST_LOOPED_ROWS;
use crate::types::element::DType;
use crate::{Op, Result};

/// Whether there are matrix products of this element type, which is not a 16-bit float.
pub(super) fn takes(dtype: DType) -> bool {
    dtype.format().is_some()
}

/// The `axes`, from the largest stride to the least.
pub(super) fn in_memory_order(layout: &Layout, axes: impl Iterator<Item = usize>) -> Shape {
    let mut axes = Shape::from_iter(axes);
    axes.sort_by_key(|&axis| Reverse(layout.strides[axis].unsigned_abs()));
    axes
}

/// `c ← a b`, where each dimension of the matrices stands for a group of the tensors' axes, the outermost first.
#[derive(Clone)]
pub(super) struct Product<'a> {
    /// The larger factor.
    a: View<'a>,
    b: View<'a>,
    dtype: DType,
    /// The axes that all three tensors have. If there are none, these may be axes that `b` lacks, along which it is reused.
    batch: Shape,
    rows: Shape,
    terms: Shape,
    cols: Shape,
}

/// The batch, rows and columns of one of the tensors.
type Groups<'a> = [&'a [usize]; 3];

impl<'a> Product<'a> {
    /// The product that copies least, or `None` if a fused pass would be faster. The result has this `shape`, and any layout unless it is
    /// `given`.
    pub fn plan(
        dtype: DType,
        factors: &'a [Strided<Cow>],
        shape: &[usize],
        given: Option<View>,
    ) -> Option<Self> {
        let [a, b] = factors else { return None };
        let (a, b) = if a.bytes() < b.bytes() { (b.view(), a.view()) } else { (a.view(), b.view()) };
        // A group is in the memory order of the largest tensor that has it, since that is the one not to copy.
        let group = |has: [bool; 3]| {
            let holders = [Some(&a), Some(&b), given.as_ref()]
                .into_iter()
                .zip(has)
                .filter_map(|(tensor, has)| tensor.filter(|_| has));
            let largest =
                holders.min_by_key(|tensor| Reverse(tensor.bytes())).expect("a factor has the group");
            in_memory_order(
                largest.layout(),
                (0..shape.len())
                    .filter(|&axis| [a.shape(), b.shape(), shape].map(|shape| shape[axis] > 1) == has),
            )
        };
        let [batch, rows, terms, cols] =
            [[true; 3], [true, false, true], [true, true, false], [false, true, true]].map(group);
        if !takes(dtype) || terms.is_empty() || rows.is_empty() && cols.is_empty() {
            return None;
        }
        let whole = Self { a, b, dtype, batch, rows, terms, cols };
        let sizes = [&whole.batch, &whole.rows, &whole.terms, &whole.cols].map(|group| whole.len(group));
        if sizes.iter().any(|&len| len > MATRIX_LIMIT) {
            return None;
        }

        // Rows that are not evenly spaced may be a batch of rows that are.
        let cuts = 1..if whole.batch.is_empty() { whole.rows.len() } else { 0 };
        let looped = cuts.filter(|&cut| whole.len(&whole.rows[cut..]) >= LEAST_LOOPED_ROWS);
        let (mut copied, mut best) = (whole.copied(given.as_ref()), whole.clone());
        for cut in looped {
            if copied > 0 {
                let product =
                    Self { batch: whole.rows[..cut].into(), rows: whole.rows[cut..].into(), ..whole.clone() };
                let own = product.copied(given.as_ref());
                if own < copied {
                    (copied, best) = (own, product);
                }
            }
        }

        // A pass takes about as long for a multiplication as a product takes to read or write an element.
        let [members, m, k, n] = sizes.map(|len| len as f64);
        let is_faster = match copied {
            0 => best.batch.is_empty() || m.min(n) > 1.0,
            _ => members * m * n * k > members * (m * k + k * n + m * n) + 2.0 * copied as f64,
        };
        is_faster.then_some(best)
    }

    /// The compact layout of a result of this `shape` that the product can write as it is.
    pub fn layout(&self, shape: &[usize]) -> Layout {
        Layout::nested(shape, all_axes(self.of_c(), shape.len()).into_iter())
    }

    pub fn run(&self, steps: Steps, mut c: ViewMut) -> Result<()> {
        let copy_of = |factor: &View, groups: Groups| -> Result<Option<Strided<Buffer>>> {
            if self.can_read(factor, groups) {
                return Ok(None);
            }
            let layout = Layout::nested(factor.shape(), all_axes(groups, factor.rank()).into_iter());
            let mut copy = steps.temporaries.allocate(self.dtype, layout)?;
            steps.copy(copy.view_mut(), factor.view()).map(|()| Some(copy))
        };
        let copies = [copy_of(&self.a, self.of_a())?, copy_of(&self.b, self.of_b())?];
        let [a, b] = [(&self.a, &copies[0], self.of_a()), (&self.b, &copies[1], self.of_b())].map(
            |(factor, copy, groups)| {
                self.factor(copy.as_ref().map_or_else(|| factor.view(), Strided::view), groups)
                    .expect("a copy has the layout")
            },
        );
        let multiply_into = |c: ViewMut| {
            multiply(steps.operation, c, ONE, (Op::NoTrans, a.view()), (Op::NoTrans, b.view()), ZERO)
        };
        if let Some(c) = self.matrices(c.view_mut(), self.of_c()) {
            return multiply_into(c);
        }
        let mut copy = steps.temporaries.allocate(self.dtype, self.layout(c.shape()))?;
        multiply_into(self.matrices(copy.view_mut(), self.of_c()).expect("it has the layout"))?;
        steps.copy(c, copy.view())
    }

    fn of_a(&self) -> Groups<'_> {
        [&self.batch, &self.rows, &self.terms]
    }

    fn of_b(&self) -> Groups<'_> {
        [&self.batch, &self.terms, &self.cols]
    }

    fn of_c(&self) -> Groups<'_> {
        [&self.batch, &self.rows, &self.cols]
    }

    fn len(&self, group: &[usize]) -> usize {
        group.iter().map(|&axis| self.a.shape()[axis].max(self.b.shape()[axis])).product()
    }

    /// The number of elements that would have to be copied.
    fn copied(&self, c: Option<&View>) -> usize {
        let tensors =
            [(&self.a, self.of_a()), (&self.b, self.of_b())].into_iter().chain(c.map(|c| (c, self.of_c())));
        tensors
            .filter(|&(tensor, groups)| !self.can_read(tensor, groups))
            .map(|(tensor, _)| tensor.layout().len())
            .fold(0, usize::saturating_add)
    }

    fn can_read(&self, tensor: &View, groups: Groups) -> bool {
        self.factor(tensor.view(), groups).is_some()
    }

    /// As [`matrices`](Self::matrices), for a tensor that is only read, and so may be shared by the batch.
    fn factor<'t>(&self, tensor: View<'t>, groups: Groups) -> Option<View<'t>> {
        let matrices = self.matrices(tensor, groups)?;
        matrices.broadcast(&[self.len(&self.batch), matrices.shape()[1], matrices.shape()[2]])
    }

    /// A `tensor` as a batch of matrices, if BLAS can take it as it is.
    fn matrices<S: Access>(&self, tensor: Strided<S>, groups: Groups) -> Option<Strided<S>> {
        let shape: [usize; 3] = groups.map(|group| group.iter().map(|&axis| tensor.shape()[axis]).product());
        let order = all_axes(groups, tensor.rank());
        tensor
            .permuted(&order)?
            .restrided(&shape)
            .filter(|matrices| matrices.dtype() == self.dtype && has_blas_layout(matrices))
    }
}

/// All `rank` axes: those that the tensor lacks, and then its `groups`.
fn all_axes(groups: Groups, rank: usize) -> Shape {
    (0..rank)
        .filter(|axis| !groups.iter().any(|group| group.contains(axis)))
        .chain(groups.into_iter().flatten().copied())
        .collect()
}

impl Steps {
    /// Copies a tensor to another layout, or between a 16-bit float and f32.
    fn copy(self, dst: ViewMut, src: View) -> Result<()> {
        if dst.dtype() == src.dtype() { run_copy(self.operation, dst, src) } else { self.pass(dst, &[src]) }
    }
}
