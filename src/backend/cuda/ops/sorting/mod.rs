//! Sorting and selection. Short lines are sorted by a network within a block, and long ones by radix passes. If only a few
//! elements of a long line are wanted, a radix selection finds them first.

pub(crate) mod scatter;

use std::ptr::{null, null_mut};

use super::source::{kernels, source};
use crate::Result;
use crate::backend::cuda::gpu::Gpu;
use crate::backend::cuda::jit::kernel::mirror;
use crate::backend::cuda::jit::launch::{Grid, THREADS};
use crate::backend::sorting::{shape_of_lines, start_of_compact};
use crate::backend::{Buffer, Elementwise, Layout, Order, Scatter, Sorting, Strided, View, ViewMut};
use crate::tuning::gpu::{
    COUNTING_BLOCKS, LEAST_SELECTED_CHUNK, LONGEST_IN_NETWORK, LONGEST_UNSELECTED, selection_threads,
};
use crate::types::element::{DType, HasDType};

/// `RADIX` and `PLACE_DIGITS` in keys.cuh.
const RADIX: usize = 256;
const PLACE_DIGITS: usize = 4;
/// `ITEMS` in network.cu.
const NETWORK_ITEMS: usize = 8;
/// `TILE` in radix.cu.
const RADIX_TILE: usize = 16 * THREADS;
/// The size of a `Tally` in select.cu.
const TALLY_BYTES: usize = 32 + 12 * 1024;

mirror! {
    /// `Lines` in keys.cuh.
    #[derive(Clone, Copy)]
    pub(crate) struct Lines {
        words: *const u8,
        stride: isize,
        places: *const u8,
        count: usize,
        len: u32,
        are_picked: u32,
        order: Order,
    }

    /// `Sorted` in keys.cuh.
    #[derive(Clone, Copy)]
    pub(crate) struct Sorted {
        words: *mut u8,
        places: *mut u8,
        wide_places: *mut u8,
        kept: u32,
    }

    /// `Chunks` in keys.cuh.
    #[derive(Clone, Copy)]
    pub(crate) struct Chunks {
        count: u32,
        len: u32,
    }

    /// `Network` in network.cu.
    pub(crate) struct Network {
        lines: Lines,
        sorted: Sorted,
        group: u32,
        picks_ranks: u32,
        rank: u32,
    }

    /// `RadixPass` in radix.cu.
    pub(crate) struct RadixPass {
        lines: Lines,
        sorted: Sorted,
        chunks: Chunks,
        in_chunk: *mut u8,
        starts: *mut u8,
        tiles: u32,
        digits: u32,
    }

    /// `Selection` in select.cu.
    pub(crate) struct Selection {
        lines: Lines,
        chunks: Chunks,
        tallies: *mut u8,
        places: *mut u8,
        statistics: *mut u8,
        wanted: u32,
        passes_made: u32,
        place_digits: u32,
    }
}

kernels! {
    sort_by_network(Network) in "network.cu";
    count_digits(RadixPass) in "radix.cu";
    find_starts(RadixPass) in "radix.cu";
    distribute(RadixPass) in "radix.cu";
    select_least(Selection) in "select.cu";
}

impl Sorting for Gpu {
    fn sort(
        &self,
        values: Option<ViewMut>,
        places: Option<ViewMut>,
        lines: View,
        order: Order,
    ) -> Result<()> {
        let ([count, len], sorted) = (shape_of_lines(&lines), Sorted::new(values, places, &lines));
        let (all, kept) = (Sorter::new(self, &lines, order), sorted.kept as usize);
        if len <= LONGEST_UNSELECTED || 4 * kept > len {
            return all.sort(sorted);
        }
        let places = allocate(self, u32::DTYPE, &[count, kept])?;
        all.select(kept, places.start(), null_mut())?;
        // The places come in any order, so their own digits must be sorted by too.
        let picked = Lines { places: places.start(), len: sorted.kept, are_picked: 1, ..all.lines };
        Sorter { lines: picked, place_digits: digits_of(len - 1), ..all }.sort(sorted)
    }

    fn order_statistics(&self, dst: ViewMut, lines: View, rank: usize) -> Result<()> {
        let ([count, len], sorter) =
            (shape_of_lines(&lines), Sorter::new(self, &lines, Order::ascending(lines.dtype())));
        let words = start_of_compact(&dst, lines.dtype(), &[count, 3]);
        assert!(rank < len);
        match len <= LONGEST_UNSELECTED {
            true => sorter.by_network(
                Sorted { words, places: null_mut(), wide_places: null_mut(), kept: 3 },
                Some(rank),
            ),
            false => sorter.select(rank + 1, null_mut(), words),
        }
    }

    /// One radix pass puts the true elements first, and writes nothing of the others.
    fn true_places(&self, places: ViewMut, mask: View) -> Result<()> {
        let mask = mask.with_new_axis(0);
        Sorter::new(self, &mask, Order::descending(DType::Bool)).by_digits(Sorted::new(
            None,
            Some(places.with_new_axis(0)),
            &mask,
        ))
    }

    fn scatter(&self, dst: ViewMut, indices: View, src: View, how: Scatter) -> Result<()> {
        let indices = indices.with_new_axis(0);
        let [mut sorted, mut places] =
            [allocate(self, usize::DTYPE, indices.shape())?, allocate(self, usize::DTYPE, indices.shape())?];
        let sorter = Sorter {
            key_digits: digits_of(dst.shape()[0]),
            ..Sorter::new(self, &indices, Order::ascending(usize::DTYPE))
        };
        sorter.sort(Sorted::new(Some(sorted.view_mut()), Some(places.view_mut()), &indices))?;
        scatter::in_runs(self, dst, [sorted.view(), places.view()], src, how)
    }
}

fn allocate(gpu: &Gpu, dtype: DType, shape: &[usize]) -> Result<Strided<Buffer>> {
    Strided::allocate("a workspace", gpu.backend(), dtype, Layout::row_major(shape))
}

/// The number of digits that numbers up to `largest` have.
fn digits_of(largest: usize) -> usize {
    largest.max(1).ilog(RADIX) as usize + 1
}

impl Sorted {
    fn new(values: Option<ViewMut>, places: Option<ViewMut>, lines: &View) -> Self {
        let [count, len] = shape_of_lines(lines);
        let kept = values.as_ref().or(places.as_ref()).expect("something is wanted").shape()[1];
        assert!((1..=len).contains(&kept));
        let start = |array: Option<ViewMut>, dtype: DType| {
            array.map_or(null_mut(), |array| start_of_compact(&array, dtype, &[count, kept]))
        };
        Self {
            words: start(values, lines.dtype()),
            places: null_mut(),
            wide_places: start(places, usize::DTYPE),
            kept: kept as u32,
        }
    }
}

/// Lines on a GPU, and the digits by which they can differ. The addresses that it is given belong to views that outlive it.
#[derive(Clone, Copy)]
struct Sorter<'a> {
    gpu: &'a Gpu,
    lines: Lines,
    word: DType,
    /// The digits of the places that must be sorted by. There are none if the places ascend.
    place_digits: usize,
    key_digits: usize,
}

impl<'a> Sorter<'a> {
    fn new(gpu: &'a Gpu, lines: &View, order: Order) -> Self {
        let ([count, len], size) = (shape_of_lines(lines), lines.dtype().size());
        let lines = Lines {
            words: lines.start(),
            stride: lines.strides()[0],
            places: null(),
            count,
            len: len as u32,
            are_picked: 0,
            order,
        };
        Self { gpu, lines, word: DType::Unsigned(size as u8), place_digits: 0, key_digits: size }
    }

    fn sort(self, sorted: Sorted) -> Result<()> {
        if self.lines.len as usize <= LONGEST_IN_NETWORK {
            self.by_network(sorted, None)
        } else {
            self.by_digits(sorted)
        }
    }

    /// With a `rank`, the results are those of [`Sorting::order_statistics`].
    fn by_network(self, sorted: Sorted, rank: Option<usize>) -> Result<()> {
        let group = (self.lines.len as usize).div_ceil(NETWORK_ITEMS).next_power_of_two();
        assert!(group <= THREADS);
        let job = Network {
            lines: self.lines,
            sorted,
            group: group as u32,
            picks_ranks: rank.is_some().into(),
            rank: rank.unwrap_or(0) as u32,
        };
        // SAFETY: a group reads one line, and writes that line's row of the results. Groups past the last line touch no global memory.
        unsafe {
            self.gpu.launch(
                sort_by_network(self.word),
                Grid::new(self.lines.count.div_ceil(THREADS / group)),
                &job,
            )
        }
    }

    /// Chunks that are multiples of `grain`, and enough for all the lines to have about this many `blocks`.
    fn chunks(self, blocks: usize, grain: usize) -> Chunks {
        let len = self.lines.len as usize;
        let each = len.div_ceil((blocks / self.lines.count).max(1)).next_multiple_of(grain);
        Chunks { count: len.div_ceil(each) as u32, len: each as u32 }
    }

    fn by_digits(self, results: Sorted) -> Result<()> {
        let Self { gpu, mut lines, word, .. } = self;
        let (shape, tiles) = ([lines.count, lines.len as usize], (lines.len as usize).div_ceil(RADIX_TILE));
        let tile_bytes = RADIX_TILE * (word.size() + size_of::<u32>() + 1);
        let of_tiles = Grid { shared_bytes: tile_bytes, ..Grid::new(lines.count * tiles) };
        let digits = Vec::from_iter(
            (0..self.place_digits)
                .chain(PLACE_DIGITS..PLACE_DIGITS + self.key_digits)
                .map(|digit| 1 << digit),
        );
        let chunks = self.chunks(COUNTING_BLOCKS * gpu.card.multiprocessors, RADIX_TILE);
        let mut job = RadixPass {
            lines,
            sorted: results,
            chunks,
            in_chunk: null_mut(),
            starts: null_mut(),
            tiles: tiles as u32,
            digits: digits.iter().sum(),
        };
        if tiles == 1 {
            // SAFETY: a block reads its line, and stores the ranks that are kept to that line's row of the results.
            return unsafe { gpu.launch(distribute(word), of_tiles, &job) };
        }

        let of_chunks = Grid::new(lines.count * chunks.count as usize);
        let counts = [
            allocate(gpu, u32::DTYPE, &[of_tiles.blocks, RADIX])?,
            allocate(gpu, u32::DTYPE, &[of_chunks.blocks, RADIX])?,
        ];
        [job.in_chunk, job.starts] = counts.each_ref().map(Strided::start);
        // The passes before the last write to two buffers in turn.
        let carries_places = !results.wide_places.is_null() || self.place_digits > 0;
        let buffer = |_| {
            Ok((
                allocate(gpu, word, &shape)?,
                carries_places.then(|| allocate(gpu, u32::DTYPE, &shape)).transpose()?,
            ))
        };
        let buffers = (0..2.min(digits.len() - 1)).map(buffer).collect::<Result<Vec<_>>>()?;
        for (pass, &digit) in digits.iter().enumerate() {
            let sorted = if pass + 1 == digits.len() {
                results
            } else {
                let (words, places) = &buffers[pass % 2];
                Sorted {
                    words: words.start(),
                    places: places.as_ref().map_or(null_mut(), Strided::start),
                    wide_places: null_mut(),
                    kept: lines.len,
                }
            };
            job = RadixPass { lines, sorted, digits: digit, ..job };
            // SAFETY: each tile and each chunk has a row of counts. They make the ranks a permutation, of which only those that are kept are stored.
            unsafe {
                gpu.launch(count_digits(word), of_chunks, &job)?;
                gpu.launch(find_starts(word), Grid::new(lines.count), &job)?;
                gpu.launch(distribute(word), of_tiles, &job)?;
            }
            lines = Lines {
                words: sorted.words,
                stride: lines.len as isize,
                places: sorted.places,
                are_picked: 0,
                ..lines
            };
        }
        Ok(())
    }

    /// Writes either the `places` of the least `wanted` entries of each line, or its three `statistics`.
    fn select(self, wanted: usize, places: *mut u8, statistics: *mut u8) -> Result<()> {
        let Self { gpu, lines, word, .. } = self;
        let len = lines.len as usize;
        let grid = Grid { threads: selection_threads(len), ..Grid::new(1) };
        let chunks =
            self.chunks(gpu.jit.resident_blocks(gpu, &select_least(word), grid)?, LEAST_SELECTED_CHUNK);
        // Which of several equal values has a rank makes no difference to the statistics.
        let place_digits = if places.is_null() { 0 } else { digits_of(len - 1) };
        let mut tallies =
            (chunks.count > 1).then(|| allocate(gpu, u8::DTYPE, &[lines.count, TALLY_BYTES])).transpose()?;
        tallies.iter_mut().try_for_each(|tallies| gpu.zero(tallies.view_mut()))?;
        (0..=if tallies.is_some() { word.size() + place_digits } else { 0 }).try_for_each(|passes_made| {
            let job = Selection {
                lines,
                chunks,
                tallies: tallies.as_ref().map_or(null_mut(), Strided::start),
                places,
                statistics,
                wanted: wanted as u32,
                passes_made: passes_made as u32,
                place_digits: place_digits as u32,
            };
            // SAFETY: a block reads its chunk, and writes its line's tally and row of the results. Exactly `wanted` entries are taken.
            unsafe {
                gpu.launch(
                    select_least(word),
                    Grid { blocks: lines.count * chunks.count as usize, ..grid },
                    &job,
                )
            }
        })
    }
}
