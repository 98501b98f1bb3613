// Reduces each column of a matrix to one number.
//
// A block takes some columns, with `down` threads for each, and one run of their rows. If there
// are several runs, further launches join their results, always in the same order.
#include "matrix.cuh"

enum Reduce { MAX_ABS, NORM2, SUM_ABS };

template <class T>
struct ReduceColumns {
    Matrix<double> results;  // a row for each run
    Matrix<T> a;
    i64 columns;  // of all members together
    int down;
    Reduce reduction;
};

// NaN if either is. IEEE's hypot lets an infinity hide a NaN.
double strict_hypot(double a, double b) { return a != a || b != b ? a + b : hypot(a, b); }

template <class T>
double size_of(T entry) { return im(entry) == 0 ? fabs(re(entry)) : strict_hypot(re(entry), im(entry)); }

double join(Reduce reduction, double a, double b) {
    if (reduction == MAX_ABS) return b <= a || a != a ? a : b;
    return reduction == NORM2 ? strict_hypot(a, b) : a + b;
}

template <class T>
__global__ __launch_bounds__(THREADS) void reduce_columns(const ReduceColumns<T> job) {
    __shared__ double partial[THREADS];
    const int across = THREADS / job.down, runs = job.results.rows, run = blockIdx.x % runs;
    const bool by_rows = job.a.runs_along_rows();
    const int row = by_rows ? threadIdx.x / across : threadIdx.x % job.down, to_next_row = by_rows ? across : 1;
    const i64 column = i64(blockIdx.x / runs) * across + (by_rows ? threadIdx.x % across : threadIdx.x / job.down);
    const i64 member = column / job.a.cols, j = column % job.a.cols;
    const Matrix<T> a = job.a.member(member);

    double value = 0;
    for (i64 first = run * job.down * UNROLL + row; column < job.columns && first < a.rows; first += runs * job.down * UNROLL) {
        T entries[UNROLL];
#pragma unroll
        for (int k = 0; k < UNROLL; ++k) entries[k] = a.get(lesser(first + k * job.down, a.rows - 1), j);
#pragma unroll
        for (int k = 0; k < UNROLL; ++k)
            if (i64 i = first + k * job.down; i < a.rows)
                value = join(job.reduction, value, size_of(entries[k]));
    }
    for (int half = job.down / 2; half > 0; half /= 2) {
        if (half <= row && row < 2 * half) partial[threadIdx.x] = value;
        __syncthreads();
        if (row < half) value = join(job.reduction, value, partial[threadIdx.x + half * to_next_row]);
    }
    if (column < job.columns && row == 0) job.results.member(member).set(run, j, value);
}

enum BadPivot { ZERO, NOT_POSITIVE };

template <class T>
struct FindPivot {
    Matrix<u64> index;
    Matrix<T> diagonal;  // as a column
    i64 batch_size;
    int down;  // the threads for each member
    BadPivot bad;
};

template <class T>
__global__ __launch_bounds__(THREADS) void find_pivot(const FindPivot<T> job) {
    constexpr u32 NONE = ~0u;
    __shared__ u32 firsts[THREADS];
    const int slot = threadIdx.x / job.down, row = threadIdx.x % job.down;
    const i64 member = i64(blockIdx.x) * (THREADS / job.down) + slot, len = member < job.batch_size ? job.diagonal.rows : 0;
    const Matrix<T> diagonal = job.diagonal.member(member);
    firsts[threadIdx.x] = NONE;
    __syncthreads();

    u32 first = NONE;
#pragma unroll 8
    for (i64 i = row; i < len; i += job.down) {
        const T pivot = diagonal.get(i, 0);
        first = lesser(first, (job.bad == ZERO ? re(pivot) == 0 && im(pivot) == 0 : !(re(pivot) > 0)) ? u32(i) : NONE);
    }
    if (first != NONE) atomicMin(firsts + slot, first);
    __syncthreads();
    if (row == 0 && member < job.batch_size) *job.index.member(member).start = firsts[slot] == NONE ? ~u64(0) : firsts[slot];
}
