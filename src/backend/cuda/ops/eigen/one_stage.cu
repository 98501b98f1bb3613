// Householder's reduction of a Hermitian matrix to tridiagonal form, by one block.
//
// Each step's update waits for the next step's product with a vector, so that the two share one pass over the matrix.
// Both triangles are kept, which lets a thread sum its row with no exchange.
#include "eigen/reflection.cuh"

// These mirror the constants in one_stage.rs.
constexpr int MOST_ORDER = 256, TEAMS = 4, THREAD_ROWS = 2;

template <class T>
struct Tridiagonalization {
    Matrix<T> a, taus;
    Matrix<double> diagonals;
    // The first of the columns that are kept in shared memory. The last columns are updated most often.
    i64 first_kept;
};

// p q̄, rounded so that exchanging p and q gives exactly the conjugate. The two triangles then never drift apart.
float times_conj(float p, float q) { return __fmul_rn(p, q); }
double times_conj(double p, double q) { return __dmul_rn(p, q); }
template <class R>
Complex<R> times_conj(Complex<R> p, Complex<R> q) {
    return {fma(p.re, q.re, times_conj(p.im, q.im)), times_conj(p.im, q.re) - times_conj(p.re, q.im)};
}

// One entry of each vector in the pending update A −= v wᴴ + w vᴴ.
template <class T>
struct alignas(2 * sizeof(T)) Pending {
    T v, w;

    // The entry of this row and that `column`, after the update.
    T updated(T entry, Pending column) const { return entry - (times_conj(v, column.w) + times_conj(w, column.v)); }
};

// The sum of `COUNT` terms that are `STEP` apart. It is pairwise, since every other thread is waiting for it.
template <int COUNT, int STEP = 1, class T>
T total(const T* terms) {
    if constexpr (COUNT == 1) return terms[0];
    else return total<COUNT / 2, STEP>(terms) + total<COUNT - COUNT / 2, STEP>(terms + COUNT / 2 * STEP);
}

// What the threads of a block tell each other. `u` is the vector of the next reflector.
template <class T>
struct Exchange {
    Pending<T> pending[MOST_ORDER];
    T u[MOST_ORDER], next_column[MOST_ORDER];
    // Each team's share of A u.
    T shares[TEAMS][MOST_ORDER];
    // Each warp's share of a sum over the rows.
    T dots[MOST_ORDER / WARP];
    Real<T> squares[2][MOST_ORDER / WARP];
    T leading_image, alpha;
};

// Applies the pending update to the rows and columns from `first` on, and multiplies them by u. The teams take the columns
// in turn, and the warps of a team cover the rows.
template <class T>
void update_and_multiply(const Matrix<T>& a, int first, int first_kept, Exchange<T>& exchange) {
    constexpr int AHEAD = 4;
    const int n = a.rows, warp = threadIdx.x / WARP, team = warp % TEAMS;
    const int bottom = (warp / TEAMS + 1) * THREAD_ROWS * WARP, i = bottom - THREAD_ROWS * WARP + threadIdx.x % WARP;
    if (bottom <= first) return;
    Pending<T> own[THREAD_ROWS];
    T sums[THREAD_ROWS] = {};
    bool is_live[THREAD_ROWS];
#pragma unroll
    for (int r = 0; r < THREAD_ROWS; ++r) {
        is_live[r] = first <= i + r * WARP && i + r * WARP < n;
        own[r] = is_live[r] ? exchange.pending[i + r * WARP] : Pending<T>{};
    }
    int j = first + team;
    // All the loads of a group of columns start before its first store.
    auto take = [&](auto& entries, T*& place, auto step) {
        constexpr int COUNT = sizeof(entries) / sizeof(entries[0]);
#pragma unroll
        for (int c = 0; c < COUNT; ++c) {
#pragma unroll
            for (int r = 0; r < THREAD_ROWS; ++r) entries[c][r] = is_live[r] ? place[c * step + r * WARP] : T{};
        }
#pragma unroll
        for (int c = 0; c < COUNT; ++c, j += TEAMS, place += step) {
            const Pending<T> column = exchange.pending[j];
            const T weight = exchange.u[j];
#pragma unroll
            for (int r = 0; r < THREAD_ROWS; ++r) {
                const T entry = own[r].updated(entries[c][r], column);
                sums[r] = plus_product(sums[r], entry, weight);
                if (is_live[r]) place[r * WARP] = entry;
                if (c == 0 && j == first) exchange.next_column[i + r * WARP] = entry;
            }
        }
    };
    auto take_until = [&](int end, T* place, auto step) {
        T many[AHEAD][THREAD_ROWS], two[2][THREAD_ROWS], one[1][THREAD_ROWS];
        while (j + (AHEAD - 1) * TEAMS < end) take(many, place, step);
        while (j + TEAMS < end) take(two, place, step);
        if (j < end) take(one, place, step);
    };
    take_until(first_kept, a.start + i + j * a.col_stride, TEAMS * a.col_stride);
    take_until(n, dynamic_shared<T>() + i + (j - first_kept) * n, TEAMS * n);
#pragma unroll
    for (int r = 0; r < THREAD_ROWS; ++r) exchange.shares[team][i + r * WARP] = sums[r];
}

template <class T>
__global__ __launch_bounds__(MOST_ORDER / THREAD_ROWS * TEAMS) void tridiagonalize(const Tridiagonalization<T> job) {
    using R = Real<T>;
    constexpr int WARPS = MOST_ORDER / WARP;
    __shared__ Exchange<T> exchange;
    const Matrix<T> a = job.a.member(blockIdx.x), taus = job.taus.member(blockIdx.x);
    const Matrix<double> diagonals = job.diagonals.member(blockIdx.x);
    // Between passes, each of the first warps' threads has a row.
    const int n = a.rows, i = threadIdx.x, warp = i / WARP;
    const bool has_rows = warp * WARP < n;
    for (int j = job.first_kept + warp; j < n; j += blockDim.x / WARP) {
        for (int row = i % WARP; row < n; row += WARP) dynamic_shared<T>()[row + (j - job.first_kept) * n] = a.get(row, j);
    }
    if (i < n) exchange.next_column[i] = a.get(i, 0);
    if (i < WARPS) exchange.dots[i] = T{}, exchange.squares[0][i] = exchange.squares[1][i] = 0;
    __syncthreads();

    T tau{}, u{}, image{};
    for (int k = 0; k < n; ++k) {
        if (has_rows) {
            const T dot = warp_sum(conj(image) * u);
            if (i % WARP == 0) exchange.dots[warp] = dot;
            if (i == k) exchange.leading_image = image;
        }
        __syncthreads();

        // The last reflector's image τ A u completes its update, which column k takes at once.
        T x{};
        if (has_rows) {
            const T shift = tau * total<WARPS>(exchange.dots) * R(-0.5);
            const Pending<T> own = exchange.pending[i] = {u, image + shift * u};
            const Pending<T> column = {number<T>(k > 0), exchange.leading_image + shift};
            if (k <= i && i < n) x = own.updated(exchange.next_column[i], column);
            if (i == k) diagonals.set(k, 0, re(x));
            if (i == k + 1) exchange.alpha = x;
            const T below = i > k + 1 ? x : T{};
            const R plain = warp_sum(squared(below)), magnified = warp_sum(squared(below * (1 / LEAST_SAFE_SQUARES<R>)));
            if (i % WARP == 0) exchange.squares[0][warp] = plain, exchange.squares[1][warp] = magnified;
        }
        if (k == n - 1) break;
        __syncthreads();

        if (has_rows) {
            auto squares_at = [&](R scale) { return total<WARPS>(exchange.squares[scale != 1]); };
            const auto reflection = ScaledReflection<T>::of(exchange.alpha, squares_at);
            tau = reflection.tau;
            exchange.u[i] = u = i > k + 1 ? reflection.entry(x) : number<T>(i == k + 1);
            if (k < i && i < n) a.set(i, k, u);
            if (i == k) taus.set(0, k, tau), diagonals.set(k, 1, reflection.beta);
        }
        __syncthreads();

        update_and_multiply(a, k + 1, job.first_kept, exchange);
        __syncthreads();
        image = k < i && i < n ? tau * total<TEAMS, MOST_ORDER>(&exchange.shares[0][i]) : T{};
    }
    if (i == 0) diagonals.set(n - 1, 1, 0);
}
