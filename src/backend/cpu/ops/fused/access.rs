//! Moves a block of elements between an operand and a register, widening or narrowing them on the way.

use half::{bf16, f16};
use num_traits::AsPrimitive;

use crate::backend::cpu::ops::rounding::Float;
use crate::backend::cpu::runtime::memory::Unaligned;
use crate::backend::cpu::runtime::vectors::vectorized;
use crate::types::element::{DType, Format};

/// Where the elements of a block lie, from the address of the first.
#[derive(Clone, Copy)]
pub(super) enum Access<'a> {
    Contiguous,
    /// All are the first.
    Repeated,
    Runs(Runs<'a>),
}

/// Runs of `len` elements that are `step` bytes apart, from each of the `starts`.
#[derive(Clone, Copy)]
pub(super) struct Runs<'a> {
    pub starts: &'a [isize],
    pub len: usize,
    pub step: isize,
}

impl Runs<'_> {
    /// Visits each lane with its offset, for elements of type `S`. Each common step gets a loop that can be vectorized.
    #[inline(always)]
    pub fn for_each<S>(self, mut visit: impl FnMut(usize, isize)) {
        let Self { starts, len, step } = self;
        macro_rules! by {
            ($step:expr) => {
                for (run, &start) in starts.iter().enumerate() {
                    for i in 0..len {
                        visit(run * len + i, start + i as isize * $step);
                    }
                }
            };
        }
        if len == 1 {
            return starts.iter().enumerate().for_each(|(lane, &start)| visit(lane, start));
        }
        vectorized(
            #[inline(always)]
            move || match size_of::<S>() as isize {
                _ if step == 0 => by!(0),
                size if step == size => by!(size),
                _ => by!(step),
            },
        );
    }
}

impl<'a> Access<'a> {
    /// The same places as runs, for this many `lanes` of elements of this `size`.
    pub fn runs(self, lanes: usize, size: usize) -> Runs<'a> {
        match self {
            Self::Contiguous => Runs { starts: &[0], len: lanes, step: size as isize },
            Self::Repeated => Runs { starts: &[0], len: lanes, step: 0 },
            Self::Runs(runs) => runs,
        }
    }
}

/// Gives the address of `len` values of the register type: `register`, or the elements themselves if they will do.
///
/// # Safety
/// The elements are there to be read, and the register has space for `len` values.
pub(super) type Load =
    unsafe fn(register: *mut u8, first: *const u8, access: Access, len: usize) -> *const u8;

/// # Safety
/// There are `len` values, and the elements are there to be written. If the two overlap, they are the same.
pub(super) type Store = unsafe fn(first: *mut u8, access: Access, values: *const u8, len: usize);

/// An element type, which need not be aligned.
trait Stored: Copy {
    /// The type that it is computed in. If that is no wider, it has the same bits.
    type Register: Copy;
    fn widen(self) -> Self::Register;
    fn narrow(value: Self::Register) -> Self;
}

macro_rules! stored {
    ($($register:ty: $($stored:ty),+ => $widen:expr, $narrow:expr;)+) => {$($(
        impl Stored for $stored {
            type Register = $register;

            #[inline(always)]
            fn widen(self) -> $register {
                $widen(self)
            }

            #[inline(always)]
            fn narrow(value: $register) -> Self {
                $narrow(value)
            }
        }
    )+)+};
}
stored! {
    bool: bool => bool::from, bool::from;
    i64: i8, i16, i32 => i64::from, AsPrimitive::as_;
    u64: u8, u16, u32, u64 => u64::from, AsPrimitive::as_;
    f32: f16, bf16, f32 => Float::to_single::<f32>, Float::from_single;
}

impl<S: Stored> Stored for [S; 2] {
    type Register = [S::Register; 2];

    #[inline(always)]
    fn widen(self) -> Self::Register {
        [self[0].widen(), self[1].widen()]
    }

    #[inline(always)]
    fn narrow([re, im]: Self::Register) -> Self {
        [S::narrow(re), S::narrow(im)]
    }
}

/// The pair for an element type.
pub(super) fn accessors(dtype: DType) -> (Load, Store) {
    fn of<S: Stored>() -> (Load, Store) {
        (load::<S>, store::<S>)
    }
    match dtype {
        DType::Bool => of::<bool>(),
        DType::Signed(1) => of::<i8>(),
        DType::Signed(2) => of::<i16>(),
        DType::Signed(4) => of::<i32>(),
        DType::Unsigned(1) => of::<u8>(),
        DType::Unsigned(2) => of::<u16>(),
        DType::Unsigned(4) => of::<u32>(),
        DType::Signed(8) | DType::Unsigned(8) | DType::Real(Format::F64) => of::<u64>(),
        DType::Real(Format::F16) => of::<f16>(),
        DType::Real(Format::Bf16) => of::<bf16>(),
        DType::Real(Format::F32) => of::<f32>(),
        DType::Complex(Format::F16) => of::<[f16; 2]>(),
        DType::Complex(Format::Bf16) => of::<[bf16; 2]>(),
        DType::Complex(Format::F32) => of::<[f32; 2]>(),
        DType::Complex(Format::F64) => of::<[u64; 2]>(),
        _ => unreachable!("{dtype:?} has no register type"),
    }
}

/// # Safety
/// See [`Load`].
unsafe fn load<S: Stored>(register: *mut u8, first: *const u8, access: Access, len: usize) -> *const u8 {
    let (values, elements) = (register.cast::<S::Register>(), first.cast::<Unaligned<S>>());
    // SAFETY: the caller's promise.
    unsafe {
        match access {
            Access::Contiguous if size_of::<S>() == size_of::<S::Register>() => return first,
            Access::Contiguous => write_each(values, len, move |i| S::widen((*elements.add(i)).0)),
            Access::Repeated => {
                let value = S::widen((*elements).0);
                write_each(values, len, move |_| value);
            }
            Access::Runs(runs) => runs.for_each::<S>(
                #[inline(always)]
                move |lane, offset| *values.add(lane) = S::widen((*elements.byte_offset(offset)).0),
            ),
        }
    }
    register
}

/// # Safety
/// See [`Store`].
unsafe fn store<S: Stored>(first: *mut u8, access: Access, values: *const u8, len: usize) {
    let (elements, values) = (first.cast::<S>(), values.cast::<S::Register>());
    // SAFETY: the caller's promise. No output repeats an element, so a `Repeated` block has only one.
    unsafe {
        match access {
            Access::Runs(runs) => runs.for_each::<S>(
                #[inline(always)]
                move |lane, offset| {
                    (*elements.byte_offset(offset).cast::<Unaligned<S>>()).0 = S::narrow(*values.add(lane))
                },
            ),
            _ if size_of::<S>() == size_of::<S::Register>() => {
                first.copy_from(values.cast(), len * size_of::<S>())
            }
            _ => write_each(elements, len, move |i| S::narrow(values.add(i).read())),
        }
    }
}

/// The [`Load`] of a counter, whose values are its addresses.
///
/// # Safety
/// The register has space for `len` values.
pub(super) unsafe fn count(register: *mut u8, first: *const u8, access: Access, len: usize) -> *const u8 {
    access.runs(len, 1).for_each::<u8>(
        #[inline(always)]
        // SAFETY: the caller's promise.
        move |lane, offset| unsafe {
            *register.cast::<u64>().add(lane) = first.addr().wrapping_add_signed(offset) as u64
        },
    );
    register
}

/// Writes one value of this `size`, which is given as the word of each part.
///
/// # Safety
/// The `register` has space for it.
pub(super) unsafe fn write_constant(register: *mut u8, size: usize, parts: (u64, Option<u64>)) {
    // SAFETY: the caller's promise.
    unsafe {
        match (size, parts) {
            (1, (word, _)) => register.write(word as u8),
            (4, (word, _)) => register.cast::<u32>().write(word as u32),
            (_, (word, None)) => register.cast::<u64>().write(word),
            (8, (re, Some(im))) => register.cast::<[u32; 2]>().write([re as u32, im as u32]),
            (_, (re, Some(im))) => register.cast::<[u64; 2]>().write([re, im]),
        }
    }
}

/// Fills a `register` with one `value` of this `size`, which may be in its first lane.
///
/// # Safety
/// The value may be read, and the register has space for `len` of it.
pub(super) unsafe fn spread(register: *mut u8, value: *const u8, size: usize, len: usize) {
    let load = match size {
        1 => load::<bool>,
        4 => load::<f32>,
        8 => load::<u64>,
        _ => load::<[u64; 2]>,
    };
    // SAFETY: the caller's promise.
    unsafe { load(register, value, Access::Repeated, len) };
}

/// # Safety
/// `start` has space for `len` values.
#[inline(always)]
unsafe fn write_each<T: Copy>(start: *mut T, len: usize, value: impl Fn(usize) -> T) {
    // SAFETY: the caller's promise.
    vectorized(move || (0..len).for_each(|i| unsafe { (*start.add(i).cast::<Unaligned<T>>()).0 = value(i) }));
}
