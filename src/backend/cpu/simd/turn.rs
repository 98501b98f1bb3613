//! Transposes a small square in registers.

use std::arch::x86_64::*;
use std::array::from_fn;

/// The side of the square.
pub(crate) const SIDE: usize = 4;

/// Copies a 4×4 block of words of 4 or 8 bytes, transposed. Each argument is the block's first address and its leading dimension.
///
/// # Safety
/// The source block is readable, the destination block is writable, and the processor has AVX.
#[inline(always)]
pub(crate) unsafe fn turn<T>((to, to_stride): (*mut T, isize), (from, from_stride): (*const T, isize)) {
    let to: [*mut T; SIDE] = from_fn(|line| to.wrapping_offset(line as isize * to_stride));
    let [a, b, c, d]: [*const T; SIDE] = from_fn(|line| from.wrapping_offset(line as isize * from_stride));
    // SAFETY: the caller's promise.
    unsafe {
        if size_of::<T>() == size_of::<f64>() {
            for half in [0, 2] {
                let even = _mm256_loadu2_m128d(c.add(half).cast(), a.add(half).cast());
                let odd = _mm256_loadu2_m128d(d.add(half).cast(), b.add(half).cast());
                _mm256_storeu_pd(to[half].cast(), _mm256_unpacklo_pd(even, odd));
                _mm256_storeu_pd(to[half + 1].cast(), _mm256_unpackhi_pd(even, odd));
            }
        } else {
            let mut lines = [a, b, c, d].map(|line| line.cast::<__m128>().read_unaligned());
            let [a, b, c, d] = &mut lines;
            _MM_TRANSPOSE4_PS(a, b, c, d);
            to.into_iter().zip(lines).for_each(|(to, line)| to.cast::<__m128>().write_unaligned(line));
        }
    }
}
