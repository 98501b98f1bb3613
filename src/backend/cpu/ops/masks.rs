//! The places at which a mask is true, eight elements at a time and with no branch on their values.

use std::mem::MaybeUninit;

/// For each byte, the places of its set bits, and then zeros.
static SET_BITS: [[u8; 8]; 256] = {
    let (mut table, mut byte) = ([[0; 8]; 256], 0_usize);
    while byte < 256 {
        let (mut rest, mut found) = (byte, 0);
        while rest != 0 {
            table[byte][found] = rest.trailing_zeros() as u8;
            (rest, found) = (rest & (rest - 1), found + 1);
        }
        byte += 1;
    }
    table
};

/// Writes all the `places`, of which there is one for each true element.
#[inline(always)]
pub(super) fn true_places(mut places: &mut [MaybeUninit<usize>], mask: &[bool]) {
    let mut first = 0;
    for run in mask.as_chunks::<8>().0 {
        let Some(slots) = places.first_chunk_mut::<8>() else { break };
        // The multiplication gathers the low bits of the eight bytes. Slots past the true ones are written again by the next run.
        let byte = (u64::from_le_bytes(run.map(u8::from)).wrapping_mul(0x0102_0408_1020_4080) >> 56) as usize;
        *slots = SET_BITS[byte].map(|place| MaybeUninit::new(first + usize::from(place)));
        (places, first) = (&mut places[byte.count_ones() as usize..], first + 8);
    }
    let mut rest = (first..mask.len()).filter(|&place| mask[place]);
    places.iter_mut().for_each(|slot| _ = slot.write(rest.next().expect("there is a true element for each")));
}
