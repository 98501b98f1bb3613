//! Vectors that are cut into packs, so that a loop over one has no remainder, and complex arithmetic needs no shuffles.

use std::array::from_fn;

use num_complex::Complex;

use crate::backend::cpu::typed::Native;

/// The entries in a pack.
pub(super) const LANES: usize = 8;

/// An element type that can be packed. A complex pack has all its real parts first.
pub(crate) trait Packed: Native {
    type Pack: Copy + Default;

    fn pack(entries: [Self; LANES]) -> Self::Pack;
    fn lane(pack: &Self::Pack, lane: usize) -> Self;
}

/// One part of each entry of a pack.
#[derive(Clone, Copy, Default)]
#[repr(align(32))]
pub(crate) struct Plane<R>(pub [R; LANES]);

macro_rules! packed {
    ($($real:ty),+) => {$(
        impl Packed for $real {
            type Pack = Plane<$real>;

            #[inline(always)]
            fn pack(entries: [Self; LANES]) -> Self::Pack {
                Plane(entries)
            }

            #[inline(always)]
            fn lane(pack: &Self::Pack, lane: usize) -> Self {
                pack.0[lane]
            }
        }

        impl Packed for Complex<$real> {
            type Pack = [Plane<$real>; 2];

            #[inline(always)]
            fn pack(entries: [Self; LANES]) -> Self::Pack {
                let mut pack = Self::Pack::default();
                for (lane, entry) in entries.iter().enumerate() {
                    (pack[0].0[lane], pack[1].0[lane]) = (entry.re, entry.im);
                }
                pack
            }

            #[inline(always)]
            fn lane([re, im]: &Self::Pack, lane: usize) -> Self {
                Self::new(re.0[lane], im.0[lane])
            }
        }
    )+};
}
packed!(f32, f64);

/// The pack whose entry in each lane is `entry` of that lane of the `packs`.
#[inline(always)]
pub(super) fn lanewise<T: Packed, const N: usize>(
    packs: [&T::Pack; N],
    entry: impl Fn([T; N]) -> T,
) -> T::Pack {
    let (mut entries, mut operands) = ([T::default(); LANES], [T::default(); N]);
    for (lane, result) in entries.iter_mut().enumerate() {
        for place in 0..N {
            operands[place] = T::lane(packs[place], lane);
        }
        *result = entry(operands);
    }
    T::pack(entries)
}

#[inline(always)]
pub(super) fn sum<T: Packed>(pack: T::Pack) -> T {
    // Were the lanes added in place, the compiler would narrow the vectors of the loop that made them to suit this step.
    let pack = std::hint::black_box(pack);
    let halves: [T; LANES / 2] = from_fn(|lane| T::lane(&pack, lane) + T::lane(&pack, lane + LANES / 2));
    (halves[0] + halves[2]) + (halves[1] + halves[3])
}

/// Entry `i` of a packed vector.
#[inline(always)]
pub(super) fn entry<T: Packed>(packs: &[T::Pack], i: usize) -> T {
    T::lane(&packs[i / LANES], i % LANES)
}

/// Packs a whole number of packs' worth of `entries`.
#[inline(always)]
pub(super) fn pack<T: Packed>(packs: &mut [T::Pack], entries: &[T]) {
    std::iter::zip(packs, entries.as_chunks().0).for_each(|(pack, &entries)| *pack = T::pack(entries));
}
