// Cholesky factorization of a small lower triangle, held in one block's registers.
//
// The threads form a SIDE × SIDE square that is repeated REPEATS times each way, so all of them
// keep working as the trailing matrix shrinks. A column passes through shared memory once.
#include "matrix.cuh"

template <class T, int SIDE, int REPEATS>
__global__ __launch_bounds__(SIDE * SIDE) void cholesky(const Matrix<T> batch) {
    using R = Real<T>;
    __shared__ T columns[2][SIDE * REPEATS];
    const Matrix<T> a = batch.member(blockIdx.x);
    const int order = a.rows, fast = threadIdx.x % SIDE, slow = threadIdx.x / SIDE;
    const int row = a.runs_along_rows() ? slow : fast, col = a.runs_along_rows() ? fast : slow;

    T held[REPEATS][REPEATS] = {};
    auto for_each_held = [&](auto visit) {
#pragma unroll
        for (int p = 0; p < REPEATS; ++p)
#pragma unroll
            for (int q = 0; q <= p; ++q) {
                int i = p * SIDE + row, j = q * SIDE + col;
                if (j <= i && i < order) visit(held[p][q], i, j);
            }
    };
    for_each_held([&](T& entry, int i, int j) { entry = a.get(i, j); });

    int done = 0;
#pragma unroll
    for (int b = 0; b < REPEATS; ++b) {
        // After a failure `done` stays behind, and every later repeat is skipped.
        // For Blackwell the compiler would unroll this loop, and take ten seconds over it.
#pragma unroll 1
        for (int owner = 0; owner < SIDE && done == b * SIDE + owner && done < order; ++owner) {
            T* column = columns[done % 2];
            if (col == owner) {
#pragma unroll
                for (int p = b; p < REPEATS; ++p) column[p * SIDE + row] = held[p][b];
            }
            __syncthreads();
            R pivot = re(column[done]);
            if (!(pivot > 0)) break;
            R scale = rsqrt(pivot);

            T left[REPEATS];
#pragma unroll
            for (int p = b; p < REPEATS; ++p) left[p] = column[p * SIDE + row] * scale;
#pragma unroll
            for (int q = b; q < REPEATS; ++q) {
                T right = conj(column[q * SIDE + col] * scale);
#pragma unroll
                for (int p = q; p < REPEATS; ++p) {
                    if (q > b || col > owner) held[p][q] = held[p][q] - left[p] * right;
                    else if (col == owner && (p > b || row > owner)) held[p][q] = left[p];
                }
            }
            ++done;
        }
    }
    // The square roots were left until now, since nothing waits for them.
    for_each_held([&](T entry, int i, int j) {
        a.set(i, j, i == j ? number<T>(j < done ? sqrt(re(entry)) : not_a_number<R>()) : entry);
    });
}

template <class T>
struct CusolverInfo {
    Matrix<T> a;
    const int* info;
};

// Records a failure of cuSOLVER as our kernel does: with NaN on the rest of the diagonal.
template <class T>
__global__ __launch_bounds__(THREADS) void mark_failure(const CusolverInfo<T> job) {
    if (*job.info <= 0) return;
    for (i64 j = *job.info - 1 + threadIdx.x; j < job.a.rows; j += THREADS) job.a.set(j, j, number<T>(not_a_number<Real<T>>()));
}
