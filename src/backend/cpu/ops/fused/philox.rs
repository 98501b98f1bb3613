//! The random words of Philox4x32-10 (Salmon, Moraes, Dror and Shaw, 2011). Each block of its stream is two 64-bit words.

use std::iter::zip;
use std::mem::MaybeUninit;

use crate::backend::cpu::runtime::vectors::vectorized;

/// The blocks that are computed before their words are put in order.
const RUN: usize = 64;

/// Writes the word at each of the `places` in the stream of this `key`.
pub(super) fn words(words: &mut [MaybeUninit<u64>], places: &[u64], key: u64) {
    let Some(&first) = places.first() else { return };
    vectorized(
        #[inline(always)]
        move || {
            // Successive places take both words of each block.
            let are_successive =
                zip(places, 0..).fold(first & 1, |any, (&place, i)| any | place ^ first.wrapping_add(i)) == 0;
            let (shared, rest) = words.split_at_mut(if are_successive { places.len() / 2 * 2 } else { 0 });
            let (mut evens, mut odds) = ([0; RUN], [0; RUN]);
            for (run, pairs) in shared.as_chunks_mut().0.chunks_mut(RUN).enumerate() {
                for i in 0..pairs.len() {
                    [evens[i], odds[i]] = block(first.wrapping_add(2 * (run * RUN + i) as u64), key);
                }
                zip(pairs, zip(&evens, &odds)).for_each(|(pair, (&even, &odd))| {
                    *pair = [MaybeUninit::new(even), MaybeUninit::new(odd)]
                });
            }
            for (word, &place) in zip(rest, &places[shared.len()..]) {
                let [even, odd] = block(place, key);
                word.write(if place & 1 == 0 { even } else { odd });
            }
        },
    );
}

/// The two words of the block that holds this `place`.
#[inline(always)]
fn block(place: u64, key: u64) -> [u64; 2] {
    const MULTIPLIERS: [u64; 2] = [0xD251_1F53, 0xCD9E_8D57];
    const KEY_STEPS: [u64; 2] = [0x9E37_79B9, 0xBB67_AE85];
    // Each 32-bit word is the low half of a u64, where a vector multiplication wants it. The high halves are ignored.
    let (low, mut key) = (|word: u64| word & 0xFFFF_FFFF, [key & 0xFFFF_FFFF, key >> 32]);
    let mut state = [place >> 1, place >> 33, 0, 0];
    for _ in 0..10 {
        let (first, second) = (MULTIPLIERS[0] * low(state[0]), MULTIPLIERS[1] * low(state[2]));
        state = [second >> 32 ^ (state[1] ^ key[0]), second, first >> 32 ^ (state[3] ^ key[1]), first];
        key = [key[0] + KEY_STEPS[0], key[1] + KEY_STEPS[1]];
    }
    [state[1] << 32 | low(state[0]), state[3] << 32 | low(state[2])]
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_first_block_is_the_published_one() {
        assert_eq!(super::block(0, 0), [0xE169_C58D_6627_E8D5, 0x9B00_DBD8_BC57_AC4C]);
    }
}
