//! Sorting and selection, by the standard library's algorithms on integer keys.
//!
//! An entry is an element's key, with its place in the low bits if that is needed. No two such entries are equal, so an unstable sort of
//! them is a stable sort of the elements.

use std::iter::zip;
use std::mem::MaybeUninit;
use std::slice;

use super::{masks, scatter};
use crate::Result;
use crate::backend::cpu::Cpu;
use crate::backend::cpu::runtime::memory::{in_parts, try_collect, try_with_capacity};
use crate::backend::cpu::runtime::threads::{for_each_with_affinity, join, threads};
use crate::backend::cpu::runtime::vectors::vectorized;
use crate::backend::sorting::{shape_of_lines, start_of_compact};
use crate::backend::{Order, Scatter, Sorting, View, ViewMut};
use crate::tuning::cpu::{PIECES_PER_THREAD, SORTING_TASK_LEN, top_candidates};
use crate::types::element::{DType, HasDType};

/// Calls a function that is generic in a [`Word`] with the one of this `size`.
macro_rules! for_word {
    ($size:expr, $function:ident($($argument:expr),*)) => {
        match $size {
            1 => $function::<u8>($($argument),*),
            2 => $function::<u16>($($argument),*),
            4 => $function::<u32>($($argument),*),
            _ => $function::<u64>($($argument),*),
        }
    };
}

impl Sorting for Cpu {
    fn sort(
        &self,
        values: Option<ViewMut>,
        places: Option<ViewMut>,
        lines: View,
        order: Order,
    ) -> Result<()> {
        for_word!(lines.dtype().size(), sort_lines(values, places, lines, order))
    }

    fn order_statistics(&self, dst: ViewMut, lines: View, rank: usize) -> Result<()> {
        for_word!(lines.dtype().size(), select_in_lines(dst, lines, rank))
    }

    fn true_places(&self, places: ViewMut, mask: View) -> Result<()> {
        let (count, len) = (places.shape()[0], mask.shape()[0]);
        // SAFETY: the mask is that many contiguous values in host memory, which are borrowed.
        let mask: &[bool] =
            unsafe { slice::from_raw_parts(start_of_compact(&mask, DType::Bool, &[len]).cast(), len) };
        let places = slots::<usize>(Some(places), usize::DTYPE, &[count]);
        vectorized(|| masks::true_places(places, mask));
        Ok(())
    }

    fn scatter(&self, dst: ViewMut, indices: View, src: View, how: Scatter) -> Result<()> {
        scatter::scatter(dst, indices, src, how)
    }
}

trait Unsigned: Copy + Ord + Default + Send + Sync {
    fn truncated(value: u128) -> Self;

    fn widened(self) -> u128;
}

macro_rules! unsigned {
    ($($integer:ty),+) => {$(
        impl Unsigned for $integer {
            #[inline(always)]
            fn truncated(value: u128) -> Self {
                value as Self
            }

            #[inline(always)]
            fn widened(self) -> u128 {
                self.into()
            }
        }
    )+};
}
unsigned!(u8, u16, u32, u64, u128);

/// The bits of an element. Narrow ones share the entries of 32-bit ones, so that the sorts are compiled for only three types.
trait Word: Unsigned {
    type Key: Unsigned;
    /// A key, and a place of 32 bits under it.
    type Placed: Unsigned;

    #[inline(always)]
    fn key(self, order: Order) -> Self::Key {
        Unsigned::truncated(order.key(self.widened() as u64).into())
    }

    #[inline(always)]
    fn of_key(key: Self::Key, order: Order) -> Self {
        Self::truncated(order.bits(key.widened() as u64).into())
    }

    #[inline(always)]
    fn placed(self, order: Order, place: usize) -> Self::Placed {
        Unsigned::truncated(self.key(order).widened() << 32 | place as u128)
    }
}

macro_rules! words {
    ($($word:ty => $key:ty, $placed:ty;)+) => {$(
        impl Word for $word {
            type Key = $key;
            type Placed = $placed;
        }
    )+};
}
words! {
    u8 => u32, u64;
    u16 => u32, u64;
    u32 => u32, u64;
    u64 => u64, u128;
}

/// The elements of a compact result, which may be uninitialized. There are none if it is not wanted.
fn slots<'a, T>(result: Option<ViewMut<'a>>, dtype: DType, shape: &[usize]) -> &'a mut [MaybeUninit<T>] {
    let Some(result) = result else { return &mut [] };
    assert!(dtype.size() == size_of::<T>() && result.backend().is_host_memory());
    // SAFETY: these are the view's elements, and its unique borrow is consumed here.
    unsafe {
        slice::from_raw_parts_mut(start_of_compact(&result, dtype, shape).cast(), result.layout().len())
    }
}

/// Some lines, with a row of `values` and of `places` for each. Either may be empty.
struct Task<'a, W> {
    lines: View<'a>,
    values: &'a mut [MaybeUninit<W>],
    places: &'a mut [MaybeUninit<usize>],
}

/// One line of a [`Task`], with its rows.
type Row<'a, W> = (&'a [W], &'a mut [MaybeUninit<W>], &'a mut [MaybeUninit<usize>]);

impl<'a, W: Word> Task<'a, W> {
    /// Runs `work` on parts of the task in parallel.
    fn share_out(self, work: &(dyn Fn(Task<W>) -> Result<()> + Sync)) -> Result<()> {
        let least = SORTING_TASK_LEN.max(self.lines.layout().len() / (PIECES_PER_THREAD * threads()));
        self.bisect(if threads() == 1 { usize::MAX } else { least }, work)
    }

    fn bisect(self, least: usize, work: &(dyn Fn(Task<W>) -> Result<()> + Sync)) -> Result<()> {
        let [count, len] = shape_of_lines(&self.lines);
        if count == 1 || count * len / 2 < least {
            return work(self);
        }
        let lines = self.lines.split_at(0, count / 2);
        let values = self.values.split_at_mut(self.values.len() / count * (count / 2));
        let places = self.places.split_at_mut(self.places.len() / count * (count / 2));
        let (first, second) = join(
            || Task { lines: lines.0, values: values.0, places: places.0 }.bisect(least, work),
            || Task { lines: lines.1, values: values.1, places: places.1 }.bisect(least, work),
        );
        first.and(second)
    }

    fn rows(self) -> impl Iterator<Item = Row<'a, W>> {
        let ([count, len], Self { lines, mut values, mut places }) = (shape_of_lines(&self.lines), self);
        assert!(lines.dtype().size() == size_of::<W>() && lines.backend().is_host_memory());
        let (start, stride, widths) =
            (lines.start().cast::<W>(), lines.strides()[0], [values.len() / count, places.len() / count]);
        (0..count as isize).map(move |index| {
            // SAFETY: this is a contiguous line of the view, which is borrowed for 'a, and any bits are a word.
            let line = unsafe { slice::from_raw_parts(start.offset(index * stride), len) };
            let rows = values.split_off_mut(..widths[0]).zip(places.split_off_mut(..widths[1]));
            let (values, places) = rows.expect("there is a row for each line");
            (line, values, places)
        })
    }
}

fn sort_lines<W: Word>(
    values: Option<ViewMut>,
    places: Option<ViewMut>,
    lines: View,
    order: Order,
) -> Result<()> {
    let [count, len] = shape_of_lines(&lines);
    let kept = values.as_ref().or(places.as_ref()).expect("something is wanted").shape()[1];
    let (values, places) =
        (slots(values, lines.dtype(), &[count, kept]), slots(places, usize::DTYPE, &[count, kept]));
    Task::<W> { lines, values, places }.share_out(&|task| {
        let (mut keys, mut entries) = (Vec::new(), Vec::new());
        for (line, values, places) in task.rows() {
            // Keys alone sort faster. They suffice unless there is a −0 or a NaN, whose bits the key does not give back.
            let is_recovered = |all: bool, &word: &W| all & (W::of_key(word.key(order), order) == word);
            if places.is_empty() && kept == len && vectorized(|| line.iter().fold(true, is_recovered)) {
                let keys = resized(&mut keys, len)?;
                fill(keys, line, |word, _| word.key(order));
                sort(keys)?;
                fill(values, keys, |key, _| MaybeUninit::new(W::of_key(key, order)));
                continue;
            }
            let mut entries = if top_candidates(kept) < len {
                candidates(&mut entries, line, order, kept)?
            } else {
                let entries = resized(&mut entries, len)?;
                fill(entries, line, |word, place| word.placed(order, place));
                entries
            };
            if kept < entries.len() {
                entries = entries.select_nth_unstable(kept).0;
            }
            sort(entries)?;
            let place = |entry: W::Placed| entry.widened() as u32 as usize;
            fill(values, entries, |entry, _| MaybeUninit::new(line[place(entry)]));
            fill(places, entries, |entry, _| MaybeUninit::new(place(entry)));
        }
        Ok(())
    })
}

fn select_in_lines<W: Word>(dst: ViewMut, lines: View, rank: usize) -> Result<()> {
    let ([count, len], order) = (shape_of_lines(&lines), Order::ascending(lines.dtype()));
    Task::<W> { values: slots(Some(dst), lines.dtype(), &[count, 3]), places: &mut [], lines }.share_out(
        &|task| {
            let mut keys = Vec::new();
            let keys = resized(&mut keys, len)?;
            for (line, values, _) in task.rows() {
                fill(keys, line, |word, _| word.key(order));
                let (_, &mut key, later) = keys.select_nth_unstable(rank);
                let extremes =
                    |(least, most): (W::Key, W::Key), &key: &W::Key| (least.min(key), most.max(key));
                let (next, last) =
                    vectorized(|| later.iter().fold((*later.first().unwrap_or(&key), key), extremes));
                zip(values, [key, next, last]).for_each(|(slot, key)| _ = slot.write(W::of_key(key, order)));
            }
            Ok(())
        },
    )
}

/// A task's buffer, which is allocated for its first line.
fn resized<E: Unsigned>(buffer: &mut Vec<E>, len: usize) -> Result<&mut [E]> {
    if buffer.len() != len {
        *buffer = try_collect(std::iter::repeat_n(E::default(), len))?;
    }
    Ok(buffer)
}

/// `dst[i] ← f(src[i], i)`, in parallel if they are long.
#[inline(always)]
fn fill<D: Send, S: Copy + Sync>(dst: &mut [D], src: &[S], f: impl Fn(S, usize) -> D + Sync) {
    in_parts(dst, 0, &|part, first| {
        vectorized(|| {
            zip(part, &src[first..]).enumerate().for_each(|(i, (slot, &x))| *slot = f(x, first + i))
        });
    });
}

/// Entries of `line` among which are its least `kept`. Each thread fills a buffer with those under a bound, and when that is full keeps its
/// least `kept`, which lowers the bound. So most elements cost one comparison, and a line in the worst order still takes linear time.
fn candidates<'a, W: Word>(
    buffer: &'a mut Vec<W::Placed>,
    line: &[W],
    order: Order,
    kept: usize,
) -> Result<&'a mut [W::Placed]> {
    /// The number of keys that are compared with the bound at once.
    const RUN: usize = 16;
    let (room, greatest) = (top_candidates(kept), W::Placed::truncated(u128::MAX));
    let filter = |(buffer, first, part): (&mut [W::Placed], usize, &[W])| {
        let (mut len, mut bound) = (0, greatest);
        for (first, run) in zip((first..).step_by(RUN), part.chunks(RUN)) {
            if run.iter().map(|word| word.key(order)).min() > Some(Unsigned::truncated(bound.widened() >> 32))
            {
                continue;
            }
            for (place, word) in zip(first.., run) {
                buffer[len] = word.placed(order, place);
                len += usize::from(buffer[len] < bound);
                if len == room {
                    (len, bound) = (kept, *buffer.select_nth_unstable(kept - 1).1);
                }
            }
        }
        buffer[len..].fill(greatest);
        len
    };
    let parts = (line.len() / (8 * room.max(SORTING_TASK_LEN))).clamp(1, threads());
    let (buffer, share) = (resized(buffer, parts * room)?, line.len().div_ceil(parts));
    if parts == 1 {
        let len = vectorized(|| filter((&mut *buffer, 0, line)));
        return Ok(&mut buffer[..len]);
    }
    let parts = zip(buffer.chunks_mut(room), line.chunks(share))
        .enumerate()
        .map(|(index, (buffer, part))| (buffer, index * share, part));
    for_each_with_affinity(parts.collect(), |part| {
        vectorized(|| filter(part));
        Ok(())
    })?;
    Ok(buffer)
}

/// Sorts the `entries`. Threads share a long line by regular sampling (Shi and Schaeffer, 1992): each sorts one run of it, and then
/// merges what all the runs have between two splitters.
fn sort<E: Unsigned>(entries: &mut [E]) -> Result<()> {
    let count = if entries.len() < 2 * SORTING_TASK_LEN {
        1
    } else {
        threads().min(entries.len() / SORTING_TASK_LEN)
    };
    if count == 1 {
        entries.sort_unstable();
        return Ok(());
    }
    let run_len = entries.len().div_ceil(count);
    for_each_with_affinity(entries.chunks_mut(run_len).collect(), |run| {
        run.sort_unstable();
        Ok(())
    })?;
    let mut sample = Vec::from_iter(entries.iter().copied().step_by(run_len / (16 * count) + 1));
    sample.sort_unstable();
    let boundary = |run: &[E], bucket: usize| match sample.get(bucket * sample.len() / count) {
        _ if bucket == 0 => 0,
        Some(splitter) => run.partition_point(|entry| entry < splitter),
        None => run.len(),
    };
    let mut buckets = vec![Vec::new(); count];
    for_each_with_affinity(buckets.iter_mut().enumerate().collect(), |(index, bucket)| {
        let pieces = Vec::from_iter(
            entries.chunks(run_len).map(|run| &run[boundary(run, index)..boundary(run, index + 1)]),
        );
        *bucket = try_with_capacity(pieces.iter().map(|piece| piece.len()).sum())?;
        pieces.iter().for_each(|piece| bucket.extend_from_slice(piece));
        // The stable sort finds the runs, and only merges them.
        bucket.sort();
        Ok(())
    })?;
    let mut rest = entries;
    let homes = buckets.into_iter().filter_map(|bucket| Some((rest.split_off_mut(..bucket.len())?, bucket)));
    for_each_with_affinity(homes.collect(), |(home, bucket)| {
        home.copy_from_slice(&bucket);
        Ok(())
    })
}
