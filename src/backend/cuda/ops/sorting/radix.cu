// A stable radix sort of each line. A pass is `count_digits`, `find_starts` and `distribute`, and a line of one tile needs only the last.
//
// The blocks of `distribute` take one tile each, in order. So the tiles that share a cache line of the result write it at about the same
// time. If each block had a range of tiles, such lines would be evicted half written, which doubles the time.
#include "sorting/keys.cuh"

// The elements of a tile for each thread. See `RADIX_TILE` in mod.rs.
constexpr int ITEMS = 16;
constexpr int TILE = ITEMS * THREADS;
constexpr int WARPS = THREADS / WARP;

template <class Word>
struct RadixPass {
    Lines<Word> lines;
    Sorted<Word> sorted;
    // The parts of a line that are counted by one block each. They are whole tiles.
    Chunks chunks;
    // For each tile and digit, the number of elements with that digit in the earlier tiles of its chunk.
    u32* in_chunk;
    // For each chunk and digit, first the number of such elements, and then the rank of the first.
    u32* starts;
    u32 tiles;
    // The digits to sort by, as a bit for each. There is only one, unless a line is one tile.
    u32 digits;
};

// The sum of a value over the threads before this one.
u32 sum_before(u32 value, u32 (&totals)[WARPS]) {
    u32 sum = running_sum(value);
    if (threadIdx.x % WARP == WARP - 1) totals[threadIdx.x / WARP] = sum;
    __syncthreads();
#pragma unroll
    for (int warp = 0; warp < WARPS; ++warp) sum += warp < threadIdx.x / WARP ? totals[warp] : 0;
    return sum - value;
}

template <class Word>
__global__ __launch_bounds__(THREADS) void count_digits(const RadixPass<Word> job) {
    __shared__ u32 counts[RADIX];
    const u32 digit = __ffs(job.digits) - 1, end = job.chunks.end(job.lines.len);
    Line<Word> line = job.lines.at(job.chunks.line());
    if (digit >= PLACE_DIGITS && !line.are_picked) line.places = nullptr;
    counts[threadIdx.x] = 0;
    for (u32 first = job.chunks.first(); first < end; first += TILE) {
        job.in_chunk[(job.chunks.line() * job.tiles + first / TILE) * RADIX + threadIdx.x] = counts[threadIdx.x];
        __syncthreads();
        const auto count = [&](Entry<Word> entry) { atomicAdd(&counts[entry.digit(digit)], 1); };
        line.template for_each_entry<ITEMS>(job.lines.order, first, lesser(first + TILE, end), count);
        __syncthreads();
    }
    job.starts[u64(blockIdx.x) * RADIX + threadIdx.x] = counts[threadIdx.x];
}

// A block has a line, and a thread has one digit.
template <class Word>
__global__ __launch_bounds__(THREADS) void find_starts(const RadixPass<Word> job) {
    constexpr int AHEAD = 32;
    __shared__ u32 totals[WARPS];
    u32* const starts = job.starts + u64(blockIdx.x) * job.chunks.count * RADIX + threadIdx.x;
    const auto sweep = [&](auto visit) {
        for (u32 first = 0; first < job.chunks.count; first += AHEAD) {
            u32 counts[AHEAD];
#pragma unroll
            for (int i = 0; i < AHEAD; ++i) counts[i] = first + i < job.chunks.count ? starts[(first + i) * RADIX] : 0;
#pragma unroll
            for (int i = 0; i < AHEAD; ++i) {
                if (first + i < job.chunks.count) visit(starts[(first + i) * RADIX], counts[i]);
            }
        }
    };
    u32 rank = 0;
    sweep([&](u32&, u32 count) { rank += count; });
    rank = sum_before(rank, totals);
    sweep([&](u32& start, u32 count) { start = rank, rank += count; });
}

// The lanes that have the same digit as this one. Eight votes are faster than `__match_any_sync` when most digits differ.
u32 peers_of(u32 digit) {
    u32 peers = WHOLE_WARP;
#pragma unroll
    for (int bit = 0; bit < 8; ++bit) {
        const u32 own = int(digit << (31 - bit)) >> 31;
        peers &= ~(__ballot_sync(WHOLE_WARP, own) ^ own);
    }
    return peers;
}

// A tile is sorted by its digit in shared memory, so that the elements of one digit go to their home in one run.
template <class Word>
__global__ __launch_bounds__(THREADS, sizeof(Word) < 8 ? 3 : 2) void distribute(const RadixPass<Word> job) {
    // `tile_bytes` in mod.rs.
    struct Tile {
        Word words[TILE];
        u32 places[TILE];
        u8 digits[TILE];
    };
    extern __shared__ u128 dynamic[];
    Tile& tile = *reinterpret_cast<Tile*>(dynamic);
    __shared__ alignas(16) u16 counts[WARPS][RADIX];
    __shared__ u32 shifts[RADIX], totals[WARPS];
    const u32 warp = threadIdx.x / WARP, lane = threadIdx.x % WARP, offset = warp * ITEMS * WARP + lane;
    const u32 line = blockIdx.x / job.tiles, first = blockIdx.x % job.tiles * TILE, len = job.lines.len - first;

    Word words[ITEMS];
    u32 places[ITEMS], ranks[ITEMS];
    job.lines.at(line).load(words, places, first + offset, WARP, job.lines.len);
    // Thread d has the rank in the line of this tile's first element with digit d.
    const u64 chunk = u64(line) * job.chunks.count + first / job.chunks.len;
    const u32 home = job.tiles > 1 ? job.starts[chunk * RADIX + threadIdx.x] + job.in_chunk[u64(blockIdx.x) * RADIX + threadIdx.x] : 0;

    for (u32 digits = job.digits;;) {
        reinterpret_cast<u128*>(counts[warp])[lane] = {};
        __syncwarp();
        // Each element is ranked among its warp's elements of the same digit. Those past the end take the last digit, and so come last.
        const u32 index = __ffs(digits) - 1;
        const bool has_elements = offset - lane < len;
        if (has_elements) {
#pragma unroll
            for (int i = 0; i < ITEMS; ++i) {
                const u32 own = Entry<Word>{places[i], job.lines.order.key(words[i])}.digit(index);
                const u32 digit = offset + i * WARP < len ? own : RADIX - 1, peers = peers_of(digit);
                const u32 rank = counts[warp][digit] + __popc(peers & ((1u << lane) - 1));
                __syncwarp();
                if (peers >> lane == 1) counts[warp][digit] = rank + 1;
                __syncwarp();
                ranks[i] = rank * RADIX + digit;
            }
        }
        __syncthreads();

        u32 in_tile = 0, before[WARPS];
#pragma unroll
        for (int w = 0; w < WARPS; ++w) before[w] = in_tile, in_tile += counts[w][threadIdx.x];
        const u32 start = sum_before(in_tile, totals);
#pragma unroll
        for (int w = 0; w < WARPS; ++w) counts[w][threadIdx.x] = start + before[w];
        shifts[threadIdx.x] = job.tiles > 1 ? home - start : 0;
        __syncthreads();

        if (has_elements) {
#pragma unroll
            for (int i = 0; i < ITEMS; ++i) {
                const u32 slot = counts[warp][ranks[i] % RADIX] + ranks[i] / RADIX;
                tile.words[slot] = words[i], tile.places[slot] = places[i], tile.digits[slot] = ranks[i];
            }
        }
        __syncthreads();
        if (!(digits &= digits - 1)) break;
#pragma unroll
        for (int i = 0; i < ITEMS; ++i) words[i] = tile.words[offset + i * WARP], places[i] = tile.places[offset + i * WARP];
    }

    const Sorted<Word> sorted = job.sorted.at(line);
#pragma unroll
    for (int i = 0; i < ITEMS; ++i) {
        const u32 slot = i * THREADS + threadIdx.x;
        ranks[i] = slot < len ? shifts[tile.digits[slot]] + slot : sorted.kept;
    }
    const auto store_all = [&](auto* to, const auto* from) {
        if (!to) return;
#pragma unroll
        for (int i = 0; i < ITEMS; ++i) {
            if (ranks[i] < sorted.kept) to[ranks[i]] = from[i * THREADS + threadIdx.x];
        }
    };
    store_all(sorted.words, tile.words), store_all(sorted.places, tile.places), store_all(sorted.wide_places, tile.places);
}
