// Sorts short lines by a bitonic network. A thread holds eight entries, and a block as many lines as it has threads for.
//
// Each merge begins by comparing mirror images, so every comparison puts the lesser entry first, and padding stays at the end.
#include "sorting/keys.cuh"

constexpr int ITEMS = 8;

template <class Word>
struct Network {
    Lines<Word> lines;
    Sorted<Word> sorted;
    // The number of threads for each line, a power of two.
    u32 group;
    // If `picks_ranks`, the three elements that are kept are those of this rank, the next and the last.
    u32 picks_ranks, rank;
};

// Compares each of a thread's entries with the one whose index differs by these bits.
template <int BITS, class E>
void compare_within(E (&entries)[ITEMS]) {
#pragma unroll
    for (int i = 0; i < ITEMS; ++i) {
        if (i < (i ^ BITS)) {
            const E first = entries[i], second = entries[i ^ BITS];
            const bool swaps = second < first;
            entries[i] = swaps ? second : first, entries[i ^ BITS] = swaps ? first : second;
        }
    }
}

// Compares this thread's entries with those of the thread whose index differs by these `bits`, in reverse order if it `MIRRORS`.
template <bool MIRRORS, class E>
void compare_across(E (&entries)[ITEMS], u32 bits, E* shared) {
    const u32 partner = threadIdx.x ^ bits;
    E others[ITEMS];
    if (bits < WARP) {
#pragma unroll
        for (int i = 0; i < ITEMS; ++i) {
            others[i] = {__shfl_xor_sync(WHOLE_WARP, entries[i].place, bits), __shfl_xor_sync(WHOLE_WARP, entries[i].key, bits)};
        }
    } else {
#pragma unroll
        for (int i = 0; i < ITEMS; ++i) shared[i * THREADS + threadIdx.x] = entries[i];
        __syncthreads();
#pragma unroll
        for (int i = 0; i < ITEMS; ++i) others[i] = shared[i * THREADS + partner];
        __syncthreads();
    }
#pragma unroll
    for (int i = 0; i < ITEMS; ++i) {
        const E other = others[MIRRORS ? ITEMS - 1 - i : i];
        if (other < entries[i] == threadIdx.x < partner) entries[i] = other;
    }
}

template <class Word>
__global__ __launch_bounds__(THREADS) void sort_by_network(const Network<Word> job) {
    using E = Entry<Word>;
    __shared__ alignas(16) E shared[ITEMS * THREADS];
    const Lines<Word>& lines = job.lines;
    const u32 group = job.group, member = threadIdx.x & (group - 1);
    const u64 line = (u64(blockIdx.x) * THREADS + threadIdx.x) >> (31 - __clz(group));
    const u32 len = line < lines.count ? lines.len : 0;
    const Line<Word> source = lines.at(line);

    E entries[ITEMS];
    Word words[ITEMS];
    u32 places[ITEMS];
    source.load(words, places, member, group, len);
#pragma unroll
    for (int i = 0; i < ITEMS; ++i) entries[i] = member + i * group < len ? E{places[i], lines.order.key(words[i])} : E{~0u, ~Key<Word>(0)};

    compare_within<1>(entries);
    compare_within<3>(entries), compare_within<1>(entries);
    compare_within<7>(entries), compare_within<2>(entries), compare_within<1>(entries);
#pragma unroll 1
    for (u32 threads = 2; threads <= group; threads *= 2) {
        compare_across<true>(entries, threads - 1, shared);
#pragma unroll 1
        for (u32 distance = threads / 4; distance > 0; distance /= 2) compare_across<false>(entries, distance, shared);
        compare_within<4>(entries), compare_within<2>(entries), compare_within<1>(entries);
    }

    // The places go through shared memory, so that neighbouring threads store neighbouring ranks. The padding avoids bank conflicts.
    const auto slot = [&](u32 index) -> u32& { return reinterpret_cast<u32*>(shared)[index + index / WARP]; };
#pragma unroll
    for (int i = 0; i < ITEMS; ++i) slot(threadIdx.x * ITEMS + i) = entries[i].place;
    __syncthreads();
    const Sorted<Word> sorted = job.sorted.at(line);
    for (u32 column = member; len > 0 && column < sorted.kept; column += group) {
        const u32 rank = !job.picks_ranks ? column : column < 2 ? lesser(job.rank + column, len - 1) : len - 1;
        const u32 place = slot((threadIdx.x - member) * ITEMS + rank);
        if (sorted.words) sorted.words[column] = source.words[place];
        if (sorted.wide_places) sorted.wide_places[column] = place;
    }
}
