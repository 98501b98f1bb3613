// Finds the least `wanted` entries of each line by radix selection: each pass counts one digit, from the most significant down, among the
// entries that are still in doubt. Entries are distinct, so the doubt ends after the last digit at the latest.
//
// A block that has a whole line makes all the passes. If blocks share a line, each pass is a launch, which adds its counts to a `Tally`.
#include "sorting/keys.cuh"

constexpr int MOST_DIGITS = PLACE_DIGITS + sizeof(u64);

// What has been found in a line. It starts as zeros.
struct Found {
    // The greatest key that is wanted, the complement of the least that is not, and the greatest of all.
    u64 keys[3];
    u32 taken, finished_blocks;
};

// `TALLY_BYTES` in mod.rs.
struct Tally {
    Found found;
    u32 counts[MOST_DIGITS][RADIX];
};
static_assert(sizeof(Tally) == 32 + 12 * 1024);

template <class Word>
struct Selection {
    Lines<Word> lines;
    Chunks chunks;
    Tally* tallies;
    // One of these is null. The first gets the places of the entries that are wanted, in any order. The second gets the last of their
    // values, the next value, and the greatest.
    u32* places;
    Word* statistics;
    u32 wanted;
    // The passes that earlier launches have made, and the number of digits that any place has.
    u32 passes_made, place_digits;
};

// The entries in doubt are those that equal the `prefix` under the `mask`. This many of them are `wanted`, as are all lesser entries.
template <class Word>
struct Doubt {
    Entry<Word> prefix, mask;
    u32 wanted;
    bool is_settled;

    Entry<Word> masked(Entry<Word> entry) const { return {entry.place & mask.place, entry.key & mask.key}; }

    bool covers(Entry<Word> entry) const { return masked(entry).key == prefix.key && masked(entry).place == prefix.place; }

    bool takes(Entry<Word> entry) const { return !(prefix < masked(entry)); }

    // Fixes one more digit, given how often each of its values occurs. The first warp does this.
    void narrow(u32 digit, const u32* counts) {
        constexpr int EACH = RADIX / WARP;
        u32 own[EACH], sum = 0;
#pragma unroll
        for (int i = 0; i < EACH; ++i) own[i] = counts[threadIdx.x * EACH + i], sum += own[i];
        u32 before = running_sum(sum) - sum;
        const u32 old = wanted;
        __syncwarp();
#pragma unroll
        for (int i = 0; i < EACH; before += own[i++]) {
            if (before >= old || before + own[i] < old) continue;
            const u32 value = threadIdx.x * EACH + i, shift = 8 * (digit < PLACE_DIGITS ? digit : digit - PLACE_DIGITS);
            if (digit < PLACE_DIGITS) prefix.place |= value << shift, mask.place |= u32(RADIX - 1) << shift;
            else prefix.key |= Key<Word>(value) << shift, mask.key |= Key<Word>(RADIX - 1) << shift;
            wanted = old - before, is_settled = before + own[i] == old;
        }
    }
};

template <class Word>
__global__ __launch_bounds__(1024) void select_least(const Selection<Word> job) {
    __shared__ u32 counts[RADIX];
    __shared__ Doubt<Word> shared_doubt;
    __shared__ Found own_found;
    const Lines<Word>& lines = job.lines;
    const u64 line = job.chunks.line();
    const Line<Word> source{lines.at(line).words, nullptr, false};
    const auto for_each = [&](auto visit) { source.template for_each_entry<8>(lines.order, job.chunks.first(), job.chunks.end(lines.len), visit); };
    Tally* const tally = job.tallies ? job.tallies + line : nullptr;
    Doubt<Word> doubt{{}, {}, job.wanted, false};
    if (threadIdx.x == 0) shared_doubt = doubt, own_found = {};

    constexpr u32 KEY_DIGITS = sizeof(Word);
    for (u32 pass = 0; pass < KEY_DIGITS + job.place_digits && !doubt.is_settled; ++pass) {
        const u32 digit = (pass < KEY_DIGITS ? PLACE_DIGITS : job.place_digits) + KEY_DIGITS - 1 - pass;
        const bool is_known = pass < job.passes_made;
        for (u32 value = threadIdx.x; value < RADIX; value += blockDim.x) counts[value] = is_known ? tally->counts[pass][value] : 0;
        __syncthreads();
        if (!is_known) {
            for_each([&](Entry<Word> entry) {
                if (doubt.covers(entry)) atomicAdd(&counts[entry.digit(digit)], 1);
            });
            __syncthreads();
            if (tally) {
                for (u32 value = threadIdx.x; value < RADIX; value += blockDim.x) {
                    if (counts[value]) atomicAdd(&tally->counts[pass][value], counts[value]);
                }
                return;
            }
        }
        if (threadIdx.x < WARP) shared_doubt.narrow(digit, counts);
        __syncthreads();
        doubt = shared_doubt;
    }
    if (tally && job.passes_made < KEY_DIGITS + job.place_digits) return;

    Found& found = tally ? tally->found : own_found;
    if (job.places) {
        for_each([&](Entry<Word> entry) {
            if (doubt.takes(entry)) job.places[line * job.wanted + atomicAdd(&found.taken, 1)] = entry.place;
        });
        return;
    }
    Key<Word> keys[3]{};
    for_each([&](Entry<Word> entry) {
        if (doubt.takes(entry)) keys[0] = greater(keys[0], entry.key);
        else keys[1] = greater(keys[1], ~entry.key);
        keys[2] = greater(keys[2], entry.key);
    });
#pragma unroll
    for (int i = 0; i < 3; ++i) {
        const u64 key = warp_max(keys[i]);
        if (threadIdx.x % WARP == 0) atomicMax(&found.keys[i], key);
    }
    __threadfence();
    __syncthreads();
    if (threadIdx.x > 0 || atomicAdd(&found.finished_blocks, 1) + 1 < job.chunks.count) return;
    __threadfence();
    const volatile u64* all = found.keys;
    // If the doubt is not settled, no digits of places were counted, and the next entry has the same key.
    const u64 results[] = {all[0], doubt.is_settled ? ~Key<Word>(all[1]) : all[0], all[2]};
#pragma unroll
    for (int i = 0; i < 3; ++i) job.statistics[3 * line + i] = lines.order.template bits<Word>(results[i]);
}
