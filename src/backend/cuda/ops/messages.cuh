// Values sent between the blocks of a launch, with no barrier and no fence.
//
// A slot starts with all its bits set and is written once, so each word shows for itself whether it
// has arrived. That costs one trip to memory each way, where a flag would cost two.
#pragma once
#include "common.cuh"

inline void put(u32* slot, u32 word) { asm volatile("st.relaxed.gpu.u32 [%0], %1;" ::"l"(slot), "r"(word) : "memory"); }
inline void put(u64* slot, u64 word) { asm volatile("st.relaxed.gpu.u64 [%0], %1;" ::"l"(slot), "l"(word) : "memory"); }
inline void poll(const u32* slot, u32& word) { asm volatile("ld.relaxed.gpu.u32 %0, [%1];" : "=r"(word) : "l"(slot) : "memory"); }
inline void poll(const u64* slot, u64& word) { asm volatile("ld.relaxed.gpu.u64 %0, [%1];" : "=l"(word) : "l"(slot) : "memory"); }

template <int BYTES> struct Message { using Word = u64; Word words[BYTES / 8]; };
template <> struct Message<4> { using Word = u32; Word words[1]; };

template <class T>
void send(T* slot, T value) {
    using Word = typename Message<sizeof(T)>::Word;
    Word* to = reinterpret_cast<Word*>(slot);
    // The pattern of an empty slot is a NaN, so a value with those bits is sent as another NaN.
    for (Word word : bit_cast<Message<sizeof(T)>>(value).words) put(to++, word == ~Word(0) ? word >> 1 : word);
}

// Waits for `slot(0)` … `slot(N − 1)` together. A null slot gives zero.
template <class T, int N, class Slot>
void receive(T (&values)[N], Slot slot) {
    using Word = typename Message<sizeof(T)>::Word;
    Message<sizeof(T)> messages[N] = {};
    for (bool waiting = true; waiting;) {
#pragma unroll
        for (int k = 0; k < N; ++k)
            if (const Word* from = reinterpret_cast<const Word*>(slot(k)))
                for (Word& word : messages[k].words) poll(from++, word);
        waiting = false;
#pragma unroll
        for (int k = 0; k < N; ++k)
            for (Word word : messages[k].words) waiting |= word == ~Word(0);
    }
#pragma unroll
    for (int k = 0; k < N; ++k) values[k] = bit_cast<T>(messages[k]);
}

// The message slots for column j of a panel: a row and 16 bytes for each of the `parts` blocks, and one extra such slot.
inline u64* slots_of_column(u64* exchange, int j, int parts, int row_bytes) { return exchange + j * (parts + 1) * (row_bytes / 8 + 2); }

// A reusable message slot. Each 64-bit word carries 32 bits of the value and the number of its round.
template <class T>
struct Tagged {
    struct Halves { u32 lane[sizeof(T) / 4]; };
    u64 words[sizeof(T) / 4];

    void send(T value, u32 round) {
        u64* to = words;
        for (u32 half : bit_cast<Halves>(value).lane) put(to++, u64(round) << 32 | half);
    }

    T receive(u32 round) const {
        u64 seen[sizeof(T) / 4];
        for (bool waiting = true; waiting;) {
            const u64* from = words;
            for (u64& word : seen) poll(from++, word);
            waiting = false;
            for (u64 word : seen) waiting |= word >> 32 != round;
        }
        Halves halves;
        for (int k = 0; k < sizeof(T) / 4; ++k) halves.lane[k] = seen[k];
        return bit_cast<T>(halves);
    }
};
