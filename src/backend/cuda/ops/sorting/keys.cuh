// What the sorts and the selection share: keys, their digits, and the job of a sort. The structs mirror mod.rs.
#pragma once
#include "common.cuh"

constexpr int RADIX = 256;
static_assert(RADIX == THREADS);

// The digits of an entry are numbered from the least significant. Those of its place come first, and then those of its key.
constexpr int PLACE_DIGITS = 4;

template <class Word> struct Widened { using Type = u32; };
template <> struct Widened<u64> { using Type = u64; };

template <class Word>
using Key = typename Widened<Word>::Type;

// The map from the bits of an element to its key. See `Order` in backend/sorting.rs.
struct Order {
    u64 sign, infinity, reversal;

    template <class Word>
    Key<Word> key(Word word) const {
        using K = Key<Word>;
        const K bits = word, top = sign, magnitude = bits & (top - 1);
        const K of_number = bits & top ? top - magnitude : top + magnitude;
        return (K(infinity) == 0 ? bits ^ top : magnitude > K(infinity) ? top | (top - 1) : of_number) ^ K(reversal);
    }

    template <class Word>
    Word bits(u64 key) const {
        key ^= reversal;
        return infinity == 0 || key >= sign ? key ^ sign : sign | (sign - key);
    }
};

// An element's key and its place in its line. No two entries of a line are equal, and their order is that of a stable sort.
template <class Word>
struct Entry {
    u32 place;
    Key<Word> key;

    bool operator<(Entry other) const {
        if constexpr (sizeof(key) == sizeof(place)) return (u64(key) << 32 | place) < (u64(other.key) << 32 | other.place);
        else return key < other.key || (key == other.key && place < other.place);
    }

    u32 digit(u32 index) const { return (index < PLACE_DIGITS ? place >> 8 * index : u32(key >> 8 * (index - PLACE_DIGITS))) % RADIX; }
};

template <class Word>
struct Lines {
    const Word* words;
    i64 stride;
    // The places of the elements, with a compact row for each line, or null if they are 0, 1, 2, ...
    const u32* places;
    u64 count;
    u32 len;
    // Whether an element is found at its place in the line, and not beside its place in `places`.
    u32 are_picked;
    Order order;

    u32 place(u64 line, u32 position) const { return places ? places[line * len + position] : position; }

    Word word(u64 line, u32 position, u32 place) const { return words[i64(line) * stride + (are_picked ? place : position)]; }
};

// The first `kept` elements of each sorted line. Any of the arrays may be null.
template <class Word>
struct Sorted {
    Word* words;
    u32* places;
    u64* wide_places;
    u32 kept;

    void store(u64 line, u32 rank, Word word, u32 place) const {
        if (words) words[line * kept + rank] = word;
        if (places) places[line * kept + rank] = place;
        if (wide_places) wide_places[line * kept + rank] = place;
    }
};

// The part of a line that a block has, when each line is cut into `count` chunks of `len` elements.
struct Chunks {
    u32 count, len;

    u64 line() const { return blockIdx.x / count; }
    u32 own() const { return blockIdx.x % count; }
    u32 first() const { return own() * len; }
    u32 end(u32 line_len) const { return lesser(first() + len, line_len); }
};

// The sum of a value over this lane and those before it.
u32 running_sum(u32 value) {
#pragma unroll
    for (int distance = 1; distance < WARP; distance *= 2) {
        const u32 earlier = __shfl_up_sync(WHOLE_WARP, value, distance);
        if (threadIdx.x % WARP >= distance) value += earlier;
    }
    return value;
}

// Calls `visit(entry)` for the positions from `first` to `end` of a line, which the block's threads share in no fixed order.
template <class Word, class Visit>
void for_each_entry(const Lines<Word>& lines, u64 line, u32 first, u32 end, Visit visit) {
    for (u32 start = first + threadIdx.x; start < end; start += UNROLL * blockDim.x) {
        Word words[UNROLL];
        u32 places[UNROLL];
#pragma unroll
        for (int i = 0; i < UNROLL; ++i) {
            const u32 position = lesser(start + i * blockDim.x, end - 1);
            places[i] = lines.place(line, position), words[i] = lines.word(line, position, places[i]);
        }
#pragma unroll
        for (int i = 0; i < UNROLL; ++i) {
            if (start + i * blockDim.x < end) visit(Entry<Word>{places[i], lines.order.key(words[i])});
        }
    }
}
