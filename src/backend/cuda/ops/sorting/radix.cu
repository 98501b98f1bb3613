// One pass of a stable radix sort of each line: `count_digits`, and then `distribute`. A block has one chunk of one line in both.
#include "sorting/keys.cuh"

template <class Word>
struct RadixPass {
    Lines<Word> lines;
    Sorted<Word> sorted;
    Chunks chunks;
    // How often each digit occurs in each block's chunk.
    u32* counts;
    u32 digit;
};

template <class Word>
__global__ __launch_bounds__(THREADS) void count_digits(const RadixPass<Word> job) {
    __shared__ u32 counts[RADIX];
    counts[threadIdx.x] = 0;
    __syncthreads();
    const auto count = [&](Entry<Word> entry) { atomicAdd(&counts[entry.digit(job.digit)], 1); };
    Lines<Word> lines = job.lines;
    if (job.digit >= PLACE_DIGITS && !lines.are_picked) lines.places = nullptr;
    for_each_entry(lines, job.chunks.line(), job.chunks.first(), job.chunks.end(lines.len), count);
    __syncthreads();
    job.counts[u64(blockIdx.x) * RADIX + threadIdx.x] = counts[threadIdx.x];
}

constexpr int WARPS = THREADS / WARP;

// The sum of a value over the threads before this one.
u32 sum_before(u32 value, u32 (&totals)[WARPS]) {
    u32 sum = running_sum(value);
    if (threadIdx.x % WARP == WARP - 1) totals[threadIdx.x / WARP] = sum;
    __syncthreads();
#pragma unroll
    for (int warp = 0; warp < WARPS; ++warp) sum += warp < threadIdx.x / WARP ? totals[warp] : 0;
    return sum - value;
}

// The lanes that have the same digit as this one. Eight votes are faster than `__match_any_sync` when most digits differ.
u32 peers_of(u32 digit) {
    u32 peers = WHOLE_WARP;
#pragma unroll
    for (u32 bit = 1; bit < RADIX; bit *= 2) {
        const u32 votes = __ballot_sync(WHOLE_WARP, digit & bit);
        peers &= digit & bit ? votes : ~votes;
    }
    return peers;
}

// The elements of a tile for each thread. See `RADIX_TILE` in mod.rs.
constexpr int ITEMS = 12;

// A tile is sorted by its digit in shared memory, so that the elements of one digit go to their home in one run.
template <class Word>
__global__ __launch_bounds__(THREADS, 3) void distribute(const RadixPass<Word> job) {
    constexpr int TILE = ITEMS * THREADS;
    __shared__ Word tile_words[TILE];
    __shared__ u32 tile_places[TILE], counts[WARPS][RADIX], shifts[RADIX], totals[WARPS];
    const Lines<Word>& lines = job.lines;
    const u32 warp = threadIdx.x / WARP, lane = threadIdx.x % WARP, end = job.chunks.end(lines.len);
    const u64 line = job.chunks.line();
    const auto digit_of = [&](Word word, u32 place) { return Entry<Word>{place, lines.order.key(word)}.digit(job.digit); };

    // Thread d keeps the rank in the line that the next element with digit d will have.
    u32 in_line = 0, next_rank = 0;
#pragma unroll 8
    for (u32 chunk = 0; chunk < job.chunks.count; ++chunk) {
        const u32 count = job.counts[(line * job.chunks.count + chunk) * RADIX + threadIdx.x];
        in_line += count, next_rank += chunk < job.chunks.own() ? count : 0;
    }
    next_rank += sum_before(in_line, totals);

    for (u32 first = job.chunks.first(); first < end; first += TILE) {
        const u32 own_first = first + warp * ITEMS * WARP + lane;
        Word words[ITEMS];
        u32 places[ITEMS], ranks[ITEMS];
#pragma unroll
        for (int i = 0; i < ITEMS; ++i) {
            const u32 position = lesser(own_first + i * WARP, end - 1);
            places[i] = lines.place(line, position), words[i] = lines.word(line, position, places[i]);
        }
#pragma unroll
        for (int i = 0; i < RADIX / WARP; ++i) counts[warp][i * WARP + lane] = 0;
        __syncwarp();

        // Each element is ranked among its warp's elements of the same digit. Those past the end take the last digit, and so come last.
#pragma unroll
        for (int i = 0; i < ITEMS; ++i) {
            const u32 digit = own_first + i * WARP < end ? digit_of(words[i], places[i]) : RADIX - 1, peers = peers_of(digit);
            const u32 rank = counts[warp][digit] + __popc(peers & ((1u << lane) - 1));
            __syncwarp();
            if (peers >> lane == 1) counts[warp][digit] = rank + 1;
            __syncwarp();
            ranks[i] = rank * RADIX + digit;
        }
        __syncthreads();

        u32 in_tile = 0, before[WARPS];
#pragma unroll
        for (int w = 0; w < WARPS; ++w) before[w] = in_tile, in_tile += counts[w][threadIdx.x];
        const u32 start = sum_before(in_tile, totals);
#pragma unroll
        for (int w = 0; w < WARPS; ++w) counts[w][threadIdx.x] = start + before[w];
        shifts[threadIdx.x] = next_rank - start, next_rank += in_tile;
        __syncthreads();

#pragma unroll
        for (int i = 0; i < ITEMS; ++i) {
            const u32 slot = counts[warp][ranks[i] % RADIX] + ranks[i] / RADIX;
            tile_words[slot] = words[i], tile_places[slot] = places[i];
        }
        __syncthreads();
#pragma unroll
        for (int i = 0; i < ITEMS; ++i) {
            const u32 slot = i * THREADS + threadIdx.x, place = tile_places[slot];
            const Word word = tile_words[slot];
            const u32 rank = shifts[digit_of(word, place)] + slot;
            if (first + slot < end && rank < job.sorted.kept) job.sorted.store(line, rank, word, place);
        }
    }
}
