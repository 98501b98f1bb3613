// The threads that share one matrix, and that matrix as they address it.
#pragma once
#include "matrix.cuh"

template <class T> constexpr bool IS_COMPLEX = sizeof(T) > sizeof(Real<T>);
template <class T> constexpr bool IS_SINGLE = sizeof(Real<T>) == 4;
template <class T> constexpr Real<T> EPSILON = IS_SINGLE<T> ? 0x1p-23 : 0x1p-52;
// The size below which an entry counts as zero. A roundoff of anything less would underflow.
template <class T> constexpr Real<T> LEAST_SIZE = IS_SINGLE<T> ? 0x1p-103 : 0x1p-970;

// These mirror `Status` in status.rs.
constexpr u64 NOT_CONVERGED = 1ull << 31, NOT_FINITE = NOT_CONVERGED + 1, UNSTABLE_SWAP = NOT_CONVERGED + 2, SOLVED = ~0ull;

template <class T> Real<T> size(T x) { return fabs(re(x)) + fabs(im(x)); }
template <class T> bool is_nonzero(T x) { return re(x) != 0 || im(x) != 0; }
template <class T> Complex<Real<T>> as_complex(T x) { return {re(x), im(x)}; }
template <class T> T from_complex(Complex<Real<T>> z) { return number<T>(z.re, z.im); }
template <class T> void exchange(T& a, T& b) { const T old = a; a = b, b = old; }

// A column-major matrix, in shared or in global memory.
template <class T>
struct Columns {
    T* start;
    int rows, cols;
    i64 stride;

    Columns(T* start, int rows, int cols, i64 stride) : start(start), rows(rows), cols(cols), stride(stride) {}
    Columns(const Matrix<T>& all, i64 member) : Columns(all.start + member * all.batch_stride, all.rows, all.cols, all.col_stride) {}

    T& operator()(int i, int j) const { return start[i + j * stride]; }

    // Whether a block of this Schur form lies across the line above row k. None does in a form that is NaN.
    bool is_cut(int k) const { return !IS_COMPLEX<T> && 0 < k && k < rows && size((*this)(k, k - 1)) > 0; }

    // The imaginary part of the first value of the pair that lies across that line, or zero.
    Real<T> frequency(int k) const {
        if (!is_cut(k)) return 0;
        const Real<T> below = size((*this)(k, k - 1)), above = size((*this)(k - 1, k));
        return below == above ? below : sqrt(below) * sqrt(above);
    }
};

// A power of two of lanes within one warp, or else a whole block.
struct Group {
    int lane, size;
    u32 lanes;

    explicit Group(int size) : lane(threadIdx.x % size), size(size) {
        lanes = size >= WARP ? WHOLE_WARP : WHOLE_WARP >> (WARP - size) << (threadIdx.x % WARP - lane);
    }

    i64 index() const { return (i64(blockIdx.x) * blockDim.x + threadIdx.x) / size; }

    void sync() const {
        if (size > WARP) __syncthreads();
        else if (size > 1) __syncwarp(lanes);
    }

    // Calls `visit(i)` for this lane's share of the indices in a range.
    template <class Visit>
    void each(int first, int end, Visit visit) const {
        for (int i = first + lane; i < end; i += size) visit(i);
    }

    // Like `each`, with the group synchronized before and after.
    template <class Visit>
    void share(int first, int end, Visit visit) const {
        sync(), each(first, end, visit), sync();
    }

    // Calls `visit(i, j)` for this lane's share of a matrix, with up to a warp to a column.
    template <class Visit>
    void each_entry(int rows, int cols, Visit visit) const {
        int down = lesser(size, WARP);
        while (down > 1 && down >= 2 * rows) down /= 2;
        for (int j = lane / down; j < cols; j += size / down)
            for (int i = lane % down; i < rows; i += down) visit(i, j);
    }

    // Joins the values of all lanes. Each gets the same result.
    template <class V>
    V across(V value, bool is_sum) const {
        __shared__ V of_warps[WARP];
        auto join = [&](V other) { value = is_sum ? value + other : greater(value, other); };
        for (int distance = 1; distance < lesser(size, WARP); distance *= 2) join(__shfl_xor_sync(lanes, value, distance));
        if (size <= WARP) return value;
        __syncthreads();
        if (lane % WARP == 0) of_warps[lane / WARP] = value;
        __syncthreads();
        value = of_warps[0];
        for (int warp = 1; warp < size / WARP; ++warp) join(of_warps[warp]);
        return value;
    }

    template <class V> V sum(V value) const { return across(value, true); }
    template <class V> V largest(V value) const { return across(value, false); }

    template <class T>
    void copy(Columns<T> to, Columns<T> from) const {
        sync();
        if (to.start != from.start) each_entry(to.rows, to.cols, [&](int i, int j) { to(i, j) = from(i, j); });
        sync();
    }
};

// The shared memory of one group, which holds as many of its matrices as fit.
template <class T>
struct Staging {
    T *next, *end;

    Staging(const Group& group, int entries) : next(dynamic_shared<T>() + threadIdx.x / group.size * entries), end(next + entries) {}

    // The place to work on a matrix. An odd distance between columns spreads a row over the banks.
    Columns<T> place_for(Columns<T> a) {
        const int stride = a.rows | 1;
        if (i64(stride) * a.cols > end - next) return a;
        next += stride * a.cols;
        return {next - stride * a.cols, a.rows, a.cols, stride};
    }
};
