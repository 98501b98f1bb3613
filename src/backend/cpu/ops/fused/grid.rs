//! A block as the compiled loops see it: lines of neighbouring terms.

use std::marker::PhantomData;
use std::ops::Range;
use std::slice::from_raw_parts;

use super::blocks::Block;

/// One line of a block.
#[derive(Clone, Copy)]
pub(super) struct Line {
    /// Its offset in bytes from the block's first term, in each of the two operands.
    offsets: [isize; 2],
    /// The place of its first total.
    pub total: usize,
}

/// The lines of a block. Lengths and places count real numbers, so a complex term is two.
pub(super) struct Grid {
    /// Whether a line has the terms of one result. If not, it has one term for each of `len` totals.
    pub is_along: bool,
    /// Whether the second operand has only one value for each line, which is its weight.
    pub is_weighted: bool,
    pub len: usize,
    pub parts: usize,
    /// The number of successive lines that share their totals.
    pub rows: usize,
    pub lines: Vec<Line>,
    /// The length of the block's fastest folded axis, and the steps of the last operand along that and the next.
    counter: (usize, [isize; 2]),
}

impl Grid {
    /// The grid for terms of this `size`, which lie in two `operands` of the nest, or else lane by lane in registers.
    pub fn new(block: &Block, operands: Option<[usize; 2]>, size: usize, parts: usize) -> Self {
        let Block { axes, lanes, results, .. } = block;
        let is_along = axes.first().is_none_or(|axis| axis.is_folded);
        let is_one_run = |operand: usize| axes[1].strides[operand] == (axes[0].len * size) as isize;
        let spans_two = is_along
            && axes.get(1).is_some_and(|axis| axis.is_folded)
            && operands.is_none_or(|operands| operands.into_iter().all(is_one_run));
        let (inner, outer) = axes.split_at(axes.len().min(1 + usize::from(spans_two)));
        let len: usize = inner.iter().map(|axis| axis.len).product();
        let width = if is_along { 1 } else { len };

        let (mut lines, mut totals) = (vec![Line { offsets: [0; 2], total: 0 }], width * parts);
        for axis in outer {
            let count = lines.len();
            let strides =
                operands.map_or([(count * len * size) as isize; 2], |both| both.map(|own| axis.strides[own]));
            for earlier in 0..count * (axis.len - 1) {
                let Line { offsets: [x, y], total } = lines[earlier];
                let total = if axis.is_folded { total } else { total + totals };
                lines.push(Line { offsets: [x + strides[0], y + strides[1]], total });
            }
            totals *= if axis.is_folded { 1 } else { axis.len };
        }
        let mut folded = axes
            .iter()
            .filter(|axis| axis.is_folded)
            .map(|axis| (axis.len, axis.strides[axis.strides.len() - 1]));
        let [first, second] = [(); 2].map(|()| folded.next().unwrap_or((1, 0)));
        let rows = lanes / len / (results / width);
        let is_weighted = !is_along && operands.is_some_and(|[_, second]| axes[0].strides[second] == 0);
        Self {
            is_along,
            is_weighted,
            len: len * parts,
            parts,
            rows,
            lines,
            counter: (first.0, [first.1, second.1]),
        }
    }

    /// How far the last operand, a counter, has moved at this one of a result's terms.
    #[inline]
    pub fn count_at(&self, term: usize) -> isize {
        let (len, [first, second]) = self.counter;
        if term < len {
            term as isize * first
        } else {
            (term % len) as isize * first + (term / len) as isize * second
        }
    }

    /// The number of successive terms of a result over which the counter is sure to rise.
    pub fn rising_terms(&self) -> usize {
        self.counter.0
    }
}

/// The terms of one block: two operands, which may be the same.
pub(super) struct Terms<'a, T> {
    pub grid: &'a Grid,
    firsts: [*const u8; 2],
    values: PhantomData<&'a [T]>,
}

impl<T> Clone for Terms<'_, T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Terms<'_, T> {}

impl<'a, T> Terms<'a, T> {
    /// # Safety
    /// From the `firsts`, each line of the `grid` has its values of type `T`, or its weight, which may be read for `'a`.
    pub unsafe fn new(grid: &'a Grid, firsts: [*const u8; 2]) -> Self {
        Self { grid, firsts, values: PhantomData }
    }

    /// A whole line of the grid, in each operand.
    #[inline(always)]
    pub fn both(self, line: usize) -> [&'a [T]; 2] {
        let (Line { offsets: [x, y], .. }, len) = (self.grid.lines[line], self.grid.len);
        // SAFETY: this is what `new` requires.
        unsafe {
            [
                from_raw_parts(self.firsts[0].offset(x).cast(), len),
                from_raw_parts(self.firsts[1].offset(y).cast(), if self.grid.is_weighted { 1 } else { len }),
            ]
        }
    }

    /// This `range` of a line of the grid, in each operand.
    #[inline(always)]
    pub fn part(self, line: usize, range: Range<usize>) -> [&'a [T]; 2] {
        let [x, y] = self.both(line);
        [&x[range.clone()], &y[range]]
    }

    /// A whole line of the first operand.
    #[inline(always)]
    pub fn line(self, line: usize) -> &'a [T] {
        self.both(line)[0]
    }
}
