// The loops of every fused kernel. The generated text before this file says what happens to one element.
//
// A thread decodes its index as a mixed-radix number to find its first element, and steps from there along one axis: its walk.
// Lengths and strides are all arguments, so one kernel serves a formula in every shape and layout. walk.rs chooses them.
#pragma once

// One digit of a thread's mixed-radix index. There is one for each axis, and two for the axis that the thread walks along.
struct Digit {
    Divisor radix;
    i64 position;  // how far one unit moves the start along the walked axis
    i64 strides[OPERANDS];
};

// The kernel's parameter. job.rs writes it a word at a time.
struct Job {
    u64 threads, digit_count;
    i64 len;         // the length of the walked axis
    i64 steps;       // the elements that a thread takes
    i64 last_start;  // a thread that starts here or later goes on to the end instead
    Divisor pace;
    u64 group;     // the number of neighbouring lanes that join their states
    u64 finishes;  // whether to store results; if not, states are stored for another launch to join
    Address starts[OPERANDS];
    i64 strides[OPERANDS];
    u64 scalars[SCALARS];
    Digit digits[DIGITS];
};

struct Walker {
    const Job& job;
    Address at[OPERANDS];
    i64 left;

    Walker(const Job& job, u64 thread) : job(job) {
        i64 position = 0;
#pragma unroll
        for (int o = 0; o < OPERANDS; ++o) at[o] = job.starts[o];
#pragma unroll 1
        for (int d = 0; d < int(job.digit_count); ++d) {
            const Digit& digit = job.digits[d];
            const i64 index = digit.radix.divide(thread);
            position += index * digit.position;
#pragma unroll
            for (int o = 0; o < OPERANDS; ++o) at[o] += index * digit.strides[o];
        }
        u64 to_the_end = job.len - position + job.pace.value - 1;
        job.pace.divide(to_the_end);
        left = position < job.last_start ? job.steps : to_the_end;
    }

    // The loads are all issued before any is waited for.
    template <int COUNT>
    void read(Loaded (&loaded)[COUNT]) {
        left -= COUNT;
#pragma unroll
        for (int i = 0; i < COUNT; ++i) {
            loaded[i] = load_inputs(at + TARGETS);
#pragma unroll
            for (int o = TARGETS; o < OPERANDS; ++o) at[o] += job.strides[o];
        }
    }

    void write(const State& state) {
        store_results(state, job.scalars + BODY_SCALARS, at);
#pragma unroll
        for (int o = 0; o < TARGETS; ++o) at[o] += job.strides[o];
    }

    template <int COUNT, class Visit>
    void visit_next(Visit visit) {
        Loaded loaded[COUNT];
        read(loaded);
        visit(loaded);
    }

    // Visits the inputs of all the remaining elements, an array of them at a time.
    template <class Visit>
    void in_rounds(Visit visit) {
        if constexpr (ITEMS > 1) {
#pragma unroll 1
            while (left >= ITEMS) visit_next<ITEMS>(visit);
        }
#pragma unroll 1
        while (left > 0) visit_next<1>(visit);
    }

    template <int COUNT>
    State join_in_pairs(const Loaded* loaded) {
        if constexpr (COUNT == 1) {
            return body(*loaded, job.scalars);
        } else {
            const State first = join_in_pairs<COUNT / 2>(loaded);
            return join_later(first, join_in_pairs<COUNT / 2>(loaded + COUNT / 2));
        }
    }

    template <int COUNT>
    State join_next() {
        Loaded loaded[COUNT];
        read(loaded);
        return join_in_pairs<COUNT>(loaded);
    }
};

template <Mode MODE>
void run(const Job& job) {
    const u64 thread = u64(blockIdx.x) * THREADS + threadIdx.x;
    if (thread >= job.threads) return;
    Walker walker(job, thread);
    // Every lane that is left takes part in every exchange, since a shuffle among part of a warp is much slower.
    const int group = job.group, lane = threadIdx.x % WARP;

    if constexpr (MODE == MAP) {
        walker.in_rounds([&](const auto& loaded) {
#pragma unroll
            for (const Loaded& own : loaded) walker.write(body(own, job.scalars));
        });
    } else if constexpr (MODE == SCAN) {
        State total{};
        bool has_total = false;
        // The lanes of a group hold neighbouring elements. Each lane gets its inclusive prefix, and all get the total.
        auto scan = [&](auto& states) {
#pragma unroll 1
            for (int distance = 1; distance < group; distance *= 2) {
#pragma unroll
                for (State& own : states) {
                    const State earlier = shuffled(own, greater(lane - distance, lane & -group));
                    if ((lane & (group - 1)) >= distance) own = join(earlier, own);
                }
            }
#pragma unroll
            for (State& own : states) {
                if (has_total) own = join(total, own);
                total = group > 1 ? shuffled(own, lane | (group - 1)) : own, has_total = true;
            }
        };
        // The last round may be short. The idle lanes come last, so their dummy values reach no stored prefix.
        const bool has_extra = (lane & (group - 1)) < (job.len & (group - 1));
        walker.left -= has_extra;
        walker.in_rounds([&](const auto& loaded) {
            constexpr int COUNT = sizeof(loaded) / sizeof(Loaded);
            State states[COUNT];
#pragma unroll
            for (int i = 0; i < COUNT; ++i) states[i] = body(loaded[i], job.scalars);
            scan(states);
#pragma unroll
            for (const State& state : states) walker.write(state);
        });
        if ((job.len & (group - 1)) == 0) return;
        State last[] = {has_extra ? walker.join_next<1>() : total};
        scan(last);
        if (has_extra) walker.write(last[0]);
    } else {
        // A running sum's error grows with its length, so short runs are summed first.
        constexpr int RUN = 16;
        State total{}, partial{};
#pragma unroll 1
        for (int round = 0; walker.left > 0; ++round) {
            const State next = ITEMS == 1 || walker.left >= ITEMS ? walker.join_next<ITEMS>() : walker.join_next<1>();
            partial = round % RUN == 0 ? next : join_later(partial, next);
            if (round % RUN == RUN - 1 || walker.left == 0) total = round < RUN ? partial : join_later(total, partial);
        }
#pragma unroll 1
        for (int distance = group / 2; distance > 0; distance /= 2) total = join(total, shuffled(total, lane ^ distance));
        if (lane & (group - 1)) return;
        if (job.finishes) walker.write(total);
        else store_state(total, walker.at);
    }
}
