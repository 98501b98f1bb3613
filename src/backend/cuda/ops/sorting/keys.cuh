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

// One of the `Lines`.
template <class Word>
struct Line {
    const Word* words;
    const u32* places;
    bool are_picked;

    // Loads the elements at `first`, `first + step` and so on. Those from the `end` on are zero.
    template <int COUNT>
    void load(Word (&loaded)[COUNT], u32 (&at)[COUNT], u32 first, u32 step, u32 end) const {
        const auto for_each = [&](auto visit) {
#pragma unroll
            for (int i = 0; i < COUNT; ++i) visit(i, first + i * step < end);
        };
        if (places) for_each([&](int i, bool exists) { at[i] = exists ? (places + first)[i * step] : 0; });
        else for_each([&](int i, bool) { at[i] = first + i * step; });
        if (are_picked) for_each([&](int i, bool exists) { loaded[i] = exists ? words[at[i]] : 0; });
        else for_each([&](int i, bool exists) { loaded[i] = exists ? (words + first)[i * step] : 0; });
    }

    // Calls `visit(entry)` for the positions from `first` to `end`, which the block's threads share.
    template <int COUNT, class Visit>
    void for_each_entry(Order order, u32 first, u32 end, Visit visit) const {
        for (u32 start = first + threadIdx.x / WARP * COUNT * WARP + threadIdx.x % WARP; start < end; start += COUNT * blockDim.x) {
            Word loaded[COUNT];
            u32 at[COUNT];
            load(loaded, at, start, WARP, end);
#pragma unroll
            for (int i = 0; i < COUNT; ++i) {
                if (start + i * WARP < end) visit(Entry<Word>{at[i], order.key(loaded[i])});
            }
        }
    }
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

    Line<Word> at(u64 line) const { return {words + i64(line) * stride, places ? places + line * len : nullptr, are_picked != 0}; }
};

// The first `kept` elements of each sorted line. Any of the arrays may be null.
template <class Word>
struct Sorted {
    Word* words;
    u32* places;
    u64* wide_places;
    u32 kept;

    Sorted at(u64 line) const {
        const auto row = [&](auto* rows) { return rows ? rows + line * kept : nullptr; };
        return {row(words), row(places), row(wide_places), kept};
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
