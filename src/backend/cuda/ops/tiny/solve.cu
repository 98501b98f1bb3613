// Solves with the factors of a batch of tiny matrices. A thread takes one right-hand side, and keeps it in registers
// through the exchanges and both triangles, so each operand crosses the memory bus once.
#include "matrix.cuh"
#include "elementwise/loop_nest.cuh"

enum Diagonal { ABSENT, UNIT, STORED };
enum Exchange { NEVER, BEFORE, AFTER };

template <class T>
struct TinySolve {
    Matrix<T> x, b, lower, upper;  // a null b is the identity
    Matrix<u64> pivots;
    Coefficient alpha;
    Divisor cols;
    u64 threads, origin;
    Diagonal of_lower, of_upper;
    Exchange exchange;
};

// Forward substitution, or with the indices reversed, back substitution.
template <bool FORWARD, class T, int N>
void sweep(T (&x)[N], const Matrix<T>& a, Diagonal diagonal) {
    if (diagonal == ABSENT) return;
#pragma unroll
    for (int step = 0; step < N; ++step) {
        const int j = FORWARD ? step : N - 1 - step;
        if (diagonal == STORED) x[j] = over(x[j], a.get(j, j));
#pragma unroll
        for (int i = 0; i < N; ++i)
            if (FORWARD ? i > j : i < j) x[i] = plus_product(x[i], -a.get(i, j), x[j]);
    }
}

template <class T, int N>
__global__ __launch_bounds__(THREADS) void tiny_solve(const TinySolve<T> job) {
    u64 member = u64(blockIdx.x) * THREADS + threadIdx.x;
    if (member >= job.threads) return;
    const i64 col = job.cols.divide(member);

    // The row that the exchanges bring to each place is found by following it back through them.
    int sources[N];
#pragma unroll
    for (int i = 0; i < N; ++i) sources[i] = job.exchange == NEVER ? i : job.pivots.member(member).start[i] - job.origin;
#pragma unroll
    for (int i = N - 1; i > 0; --i)
#pragma unroll
        for (int j = i - 1; j >= 0; --j) sources[i] = sources[i] == sources[j] ? j : sources[i];

    T x[N];
#pragma unroll
    for (int i = 0; i < N; ++i) {
        const int row = job.exchange == BEFORE ? sources[i] : i;
        x[i] = job.b.start ? job.b.member(member).get(row, col) : number<T>(row == col);
    }
#pragma unroll
    for (int i = 0; i < N; ++i) x[i] = job.alpha.times(x[i]);
    sweep<true>(x, job.lower.member(member), job.of_lower);
    sweep<false>(x, job.upper.member(member), job.of_upper);
#pragma unroll
    for (int i = 0; i < N; ++i) job.x.member(member).set(job.exchange == AFTER ? sources[i] : i, col, x[i]);
}
