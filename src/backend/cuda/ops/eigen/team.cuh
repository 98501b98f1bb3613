// The lanes of a warp that share one small matrix in shared memory. The smallest matrices have one lane.
#pragma once
#include "eigen/reflection.cuh"

template <class T>
struct SmallBatch {
    Matrix<T> a, right;  // the second is for an SVD
    Matrix<double> values;
    u64 batch_size;
    u64 team, entries_each;  // the lanes and the shared memory of a member
    u64 with_vectors;

    u64 member() const { return (u64(blockIdx.x) * blockDim.x + threadIdx.x) / team; }
};

template <class T>
struct Team {
    int n, lane, size;
    u32 lanes;
    T* entries;

    Team(const SmallBatch<T>& job) : n(job.a.rows), lane(threadIdx.x % job.team), size(job.team) {
        lanes = WHOLE_WARP >> (WARP - size) << (threadIdx.x % WARP - lane);
        entries = dynamic_shared<T>() + threadIdx.x / size * job.entries_each;
    }

    // An odd distance between columns spreads a row over the banks.
    T* column(int j) const { return entries + j * (n | 1); }

    // `visit` is given each of this lane's indices in a range. The team goes in and comes out together.
    template <class Visit>
    void share(int first, int end, Visit visit) const {
        __syncwarp(lanes);
        for (int i = first + lane; i < end; i += size) visit(i);
        __syncwarp(lanes);
    }

    // Makes the reflector that clears `x` below its `first` entry, and leaves its vector there, with the leading one.
    ScaledReflection<T> reflector_of(T* x, int first) const {
        Real<T> squares = 0;
        for (int i = first + 1; i < n; ++i) squares += squared(x[i]);
        const auto reflection = ScaledReflection<T>::of(x[first], squares);
        share(first, n, [&](int i) { x[i] = i == first ? number<T>(1) : x[i] * reflection.factor; });
        return reflection;
    }

    // x ← (I − τ v vᴴ) x, from the `first` entry on, by this lane alone.
    void reflect(T* x, T tau, const T* v, int first) const {
        T sum{};
        for (int i = first; i < n; ++i) sum = plus_product(sum, conj(v[i]), x[i]);
        const T weight = -(tau * sum);
        for (int i = first; i < n; ++i) x[i] = plus_product(x[i], v[i], weight);
    }
};
