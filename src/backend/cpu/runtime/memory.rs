//! Host allocations that fail with an error instead of an abort.

use std::alloc::{Layout, alloc, alloc_zeroed, dealloc};
use std::mem::MaybeUninit;

use super::threads::join;
use crate::backend::cpu::CPU;
use crate::tuning::cpu::{FRESH_BYTES, TASK_BYTES};
use crate::{Error, Result};

pub(crate) const CACHE_LINE: usize = 64;

/// The alignment of allocations: enough for every element, and no more, so that the allocator can use fresh pages as zeros.
const ALIGNMENT: usize = 16;

/// Allocates `bytes` on the host. Workspaces ask for `zeroed` memory, so that they hold valid numbers before the first write.
pub(crate) fn allocate(bytes: usize, zeroed: bool) -> Result<*mut u8> {
    assert!(bytes > 0);
    let refused = || Error::OutOfMemory { device: CPU.to_string(), bytes };
    let layout = Layout::from_size_align(bytes, ALIGNMENT).map_err(|_| refused())?;
    // SAFETY: the layout's size is not zero.
    let start = unsafe { allocate_block(layout, zeroed) };
    if start.is_null() {
        return Err(refused());
    }
    Ok(start)
}

/// As [`alloc`] or [`alloc_zeroed`], but on huge pages, and a block that has to be cleared is cleared by many threads.
///
/// # Safety
/// The layout's size is not zero.
pub(crate) unsafe fn allocate_block(layout: Layout, zeroed: bool) -> *mut u8 {
    let clears = zeroed && (2 * TASK_BYTES..FRESH_BYTES).contains(&layout.size());
    // SAFETY: the caller's promise. A block that is not null has that many bytes, which are ours.
    unsafe {
        let start = if zeroed && !clears { alloc_zeroed(layout) } else { alloc(layout) };
        if !start.is_null() {
            advise_huge_pages(start, layout.size());
            if clears {
                in_parts(
                    std::slice::from_raw_parts_mut(start.cast::<MaybeUninit<u8>>(), layout.size()),
                    0,
                    &|part, _| part.fill(MaybeUninit::new(0)),
                );
            }
        }
        start
    }
}

/// Runs `work` on parts of `slots` in parallel. It is given each part's starting index, counted from `first`.
pub(crate) fn in_parts<T: Send>(slots: &mut [T], first: usize, work: &(impl Fn(&mut [T], usize) + Sync)) {
    if size_of_val(slots) < 2 * TASK_BYTES {
        return work(slots, first);
    }
    let at = slots.len() / 2;
    let (front, back) = slots.split_at_mut(at);
    join(|| in_parts(front, first, work), || in_parts(back, first + at, work));
}

/// # Safety
/// `start` came from [`allocate`], for that many `bytes`, and is not used again.
pub(crate) unsafe fn release(start: *mut u8, bytes: usize) {
    // SAFETY: `allocate` made this same layout and checked it.
    unsafe { dealloc(start, Layout::from_size_align_unchecked(bytes, ALIGNMENT)) }
}

/// Whether `bytes` could be allocated now. The only way to find out is to try, which is quick, since no page is touched.
pub(crate) fn could_allocate(bytes: usize) -> bool {
    let mut probe = Vec::<u8>::new();
    std::hint::black_box(&mut probe).try_reserve_exact(bytes).is_ok()
        && std::hint::black_box(probe).capacity() >= bytes
}

/// Collects the `values`, or fails if memory runs out. Use it where the user's shapes decide the length.
pub(crate) fn try_collect<T>(values: impl ExactSizeIterator<Item = T>) -> Result<Vec<T>> {
    let mut collected = try_with_capacity(values.len())?;
    collected.extend(values);
    Ok(collected)
}

/// Like [`try_collect`], for `value(0)` to `value(len − 1)`. Filling a long vector is mostly page faults, which threads can
/// take in parallel.
pub(crate) fn try_collect_in_parallel<T: Send>(
    len: usize,
    value: impl Fn(usize) -> T + Sync,
) -> Result<Vec<T>> {
    let mut collected = try_with_capacity(len)?;
    in_parts(&mut collected.spare_capacity_mut()[..len], 0, &|slots, first| {
        (first..).zip(slots).for_each(|(index, slot)| _ = slot.write(value(index)));
    });
    // SAFETY: each of these slots has been written.
    unsafe { collected.set_len(len) };
    Ok(collected)
}

pub(crate) fn try_with_capacity<T>(len: usize) -> Result<Vec<T>> {
    let (mut empty, bytes) = (Vec::<T>::new(), len.saturating_mul(size_of::<T>()));
    empty.try_reserve_exact(len).map_err(|_| Error::OutOfMemory { device: CPU.to_string(), bytes })?;
    advise_huge_pages(empty.as_mut_ptr().cast(), bytes);
    Ok(empty)
}

/// Starts bringing an address, which need not be valid, into the L2 cache.
#[inline(always)]
pub(crate) fn prefetch<T>(_address: *const T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every such processor has the instruction, and it never faults.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T1 }>(_address.cast());
    }
}

/// A value at any address, for inner loops. With debug assertions, `read_unaligned` and `write_unaligned` call a function to
/// check each access.
#[repr(C, packed)]
pub(crate) struct Unaligned<T>(pub T);

/// Asks for huge pages for a large new array, since faulting in small pages costs more than filling them.
#[cfg(target_os = "linux")]
fn advise_huge_pages(start: *mut u8, bytes: usize) {
    const HUGE_PAGE: usize = 2 << 20;
    if bytes >= 2 * HUGE_PAGE {
        let skip = start.addr().next_multiple_of(HUGE_PAGE) - start.addr();
        let whole_pages = (bytes - skip) / HUGE_PAGE * HUGE_PAGE;
        // SAFETY: this advice changes neither contents nor permissions, and a refusal is harmless.
        unsafe { libc::madvise(start.wrapping_add(skip).cast(), whole_pages, libc::MADV_HUGEPAGE) };
    }
}

#[cfg(not(target_os = "linux"))]
fn advise_huge_pages(_start: *mut u8, _bytes: usize) {}
