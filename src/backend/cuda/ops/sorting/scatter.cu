// Scatters slices whose indices have been sorted, so that the slices for one index form a run. No atomic is needed, and bits repeat.
//
// A thread has one element of the slices, in a stretch of the sorted indices. A run within the stretch is finished there. Its first and last
// runs may go on in other stretches, so their sums are the terms of another launch, until one stretch has them all.
#include "elementwise/loop_nest.cuh"
#include "formats.cuh"

// `STRETCH` in scatter.rs.
constexpr u32 STRETCH = 64;

// `SHRINKAGE` in backend/fused/mod.rs.
constexpr double SHRINKAGE = 0x1p64;

// An f64 sum, the errors of its additions by Knuth's two-sum, and a shrunk sum that cannot overflow.
struct Compensated {
    double sum, error, shrunk;

    Compensated operator+(Compensated other) const {
        const double total = sum + other.sum, second = total - sum;
        return {total, (sum - (total - second)) + (other.sum - second) + (error + other.error), shrunk + other.shrunk};
    }
};

// The state in which elements are summed. `zero` is the neutral one, which for floats is −0.
template <class T>
struct Summand {
    using Sum = T;
    static Sum zero() { return 0; }
    static Sum to_sum(T x) { return x; }
    static T of_sum(Sum sum) { return sum; }
};

template <class T>
struct NarrowFloat {
    using Sum = double;
    static Sum zero() { return -0.0; }
    static Sum to_sum(T x) { return to_single<float>(x); }
    static T of_sum(Sum sum) { return round_to<T>(sum); }
};
template <> struct Summand<f16> : NarrowFloat<f16> {};
template <> struct Summand<bf16> : NarrowFloat<bf16> {};
template <> struct Summand<float> : NarrowFloat<float> {};

template <>
struct Summand<double> {
    using Sum = Compensated;
    static Sum zero() { return {-0.0, 0, 0}; }
    static Sum to_sum(double x) { return {x, 0, x * (1 / SHRINKAGE)}; }

    // An error of zero would take the sign off −0.
    static double of_sum(Sum state) {
        const double sum = state.error == 0 ? state.sum : state.sum + state.error;
        return isfinite(sum) ? sum : state.shrunk * SHRINKAGE;
    }
};

struct Runs {
    // The elements of the first slice of the destination and of the source.
    LoopNest nest;
    Divisor width;
    i64 dst_stride, src_stride;
    u64 dst_len;
    const u64* indices;
    // The slice of the source for each index. After the first launch this is null, and the `terms` have a row for each.
    const u64* places;
    const void* terms;
    u64 count;
    // The indices and terms of the next launch, two for each stretch, or null if this is the last.
    u64* next_indices;
    void* next_terms;
};

template <class T>
__global__ __launch_bounds__(THREADS) void add_runs(const Runs job) {
    using S = Summand<T>;
    using Sum = typename S::Sum;
    u64 stretch = u64(blockIdx.x) * THREADS + threadIdx.x;
    const u64 element = job.width.divide(stretch), width = job.width.value;
    if (stretch * STRETCH >= job.count) return;
    const u32 first = stretch * STRETCH, end = lesser<u64>(first + STRETCH, job.count);
    const Offsets offsets = job.nest.offsets(element);
    const T* const src = static_cast<const T*>(job.nest.src) + offsets.src;

    const auto finish = [&](u64 index, Sum sum) {
        if (index >= job.dst_len) return;
        T& dst = static_cast<T*>(job.nest.dst)[offsets.dst + i64(index) * job.dst_stride];
        dst = S::of_sum(sum + S::to_sum(dst));
    };
    const auto pass_on = [&](u32 side, u64 index, Sum sum) {
        if (!job.next_terms) return finish(index, sum);
        static_cast<Sum*>(job.next_terms)[(2 * stretch + side) * width + element] = sum;
        if (element == 0) job.next_indices[2 * stretch + side] = index;
    };

    const u64 first_index = job.indices[first];
    u64 index = first_index;
    Sum sum = S::zero();
    constexpr int AHEAD = 8;
    for (u32 start = first; start < end; start += AHEAD) {
        u64 indices[AHEAD];
        Sum terms[AHEAD];
        const auto position = [&](int i) { return lesser(start + i, end - 1); };
        if (job.places) {
#pragma unroll
            for (int i = 0; i < AHEAD; ++i) terms[i] = S::to_sum(src[i64(job.places[position(i)]) * job.src_stride]);
        } else {
#pragma unroll
            for (int i = 0; i < AHEAD; ++i) terms[i] = static_cast<const Sum*>(job.terms)[position(i) * width + element];
        }
#pragma unroll
        for (int i = 0; i < AHEAD; ++i) indices[i] = job.indices[position(i)];
#pragma unroll
        for (int i = 0; i < AHEAD; ++i) {
            if (indices[i] != index) {
                index == first_index ? pass_on(0, index, sum) : finish(index, sum);
                index = indices[i], sum = S::zero();
            }
            if (start + i < end) sum = sum + terms[i];
        }
    }
    if (index == first_index && job.next_terms) pass_on(0, index, S::zero());
    pass_on(1, index, sum);
}

// Copies the last slice of each run. A thread has one element of one slice.
template <class Word>
__global__ __launch_bounds__(THREADS) void assign_runs(const Runs job) {
    u64 position = u64(blockIdx.x) * THREADS + threadIdx.x;
    const Offsets offsets = job.nest.offsets(job.width.divide(position));
    if (position >= job.count) return;
    const u64 index = job.indices[position];
    if (index >= job.dst_len || (position + 1 < job.count && job.indices[position + 1] == index)) return;
    static_cast<Word*>(job.nest.dst)[offsets.dst + i64(index) * job.dst_stride] =
        static_cast<const Word*>(job.nest.src)[offsets.src + i64(job.places[position]) * job.src_stride];
}
