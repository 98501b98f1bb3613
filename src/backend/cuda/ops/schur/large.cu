// The serial parts of a large Schur form, each by one block: balancing, a column of a Hessenberg panel, and the chase of a chain of bulges.
#include "schur/balance.cuh"
#include "schur/bulge.cuh"

// These mirror the constants in mod.rs, and `Chain::SPACING`.
constexpr int BLOCK = 1024, MOST_BULGES = 20, SPACING = 3;

template <class T>
struct Balance {
    Matrix<T> a;
    Balancing balancing;
    // The sweeps that this launch may take. Those before it have left their state in the last column of the record.
    u64 first_sweep, end_sweep;
};

template <class T>
__global__ __launch_bounds__(BLOCK) void balance(const Balance<T> job) {
    const Group group(BLOCK);
    Balancer<T> balancer(group, {job.a, 0}, {job.balancing.record, 0});
    double* const state = &balancer.record(0, COUNT);
    bool is_over = false;
    if (job.first_sweep == 0) {
        is_over = !balancer.begin();
        if (group.lane == 0) *job.balancing.status.start = is_over ? NOT_FINITE : SOLVED, *job.balancing.unit.start = 1;
    } else {
        is_over = state[0] != 0, balancer.top = state[1], balancer.end = state[2], balancer.exponent = state[3];
    }
    for (u64 sweep = job.first_sweep; sweep < job.end_sweep && !is_over; ++sweep) {
        if (sweep < job.balancing.sweeps && balancer.sweep()) continue;
        const double unit = balancer.finish();
        if (group.lane == 0) *job.balancing.unit.start = unit;
        is_over = true;
    }
    group.sync();
    if (group.lane == 0) state[0] = is_over, state[1] = balancer.top, state[2] = balancer.end, state[3] = balancer.exponent;
}

// See `HessenbergPanel` in schur.rs. It has at most a column for each warp.
template <class T>
struct PanelColumn {
    Matrix<T> columns, v, u, y;
    i64 j;
};

template <class T>
__global__ __launch_bounds__(BLOCK) void reflect_panel_column(const PanelColumn<T> job) {
    constexpr int WARPS = BLOCK / WARP;
    __shared__ T weights[WARPS], shares[WARPS];
    const Group block(BLOCK);
    const Columns<T> v(job.v, 0), u(job.u, 0), y(job.y, 0);
    const int j = job.j, len = v.rows, warp = threadIdx.x / WARP;
    T* const column = job.columns.start + j * job.columns.col_stride;

    // Entry i of x − a · weights.
    auto less_product = [&](const T* x, Columns<T> a, int i) {
        T sum{};
#pragma unroll 8
        for (int k = 0; k < j; ++k) sum = plus_product(sum, a(i, k), weights[k]);
        return x[i] - sum;
    };
    // weights ← aᴴ x. While the columns are few, several warps share each.
    auto project = [&](Columns<T> a, const T* x) {
        const int each = WARPS / greater(j, 1), k = warp / each;
        __syncthreads();
        T sum{};
#pragma unroll 8
        for (int i = threadIdx.x % (each * WARP); i < len && k < j; i += each * WARP) sum = plus_product(sum, conj(a(i, k)), x[i]);
        sum = warp_sum(sum);
        if (threadIdx.x % WARP == 0) shares[warp] = sum;
        block.share(0, j, [&](int k) {
            weights[k] = T{};
            for (int part = 0; part < each; ++part) weights[k] = weights[k] + shares[k * each + part];
        });
    };

    block.share(0, j, [&](int k) { weights[k] = conj(v(j - 1, k)); });
    block.each(0, len, [&](int i) { column[i] = less_product(column, y, i); });
    project(u, column);
    block.each(0, len, [&](int i) { column[i] = less_product(column, v, i); });
    __syncthreads();
    const auto reflection = ScaledReflection<T>::of(column[j], [&](Real<T> scale) {
        Real<T> squares = 0;
        block.each(j + 1, len, [&](int i) { squares += squared(column[i] * scale); });
        return block.sum(squares);
    });
    block.each(0, len, [&](int i) { v(i, j) = i > j ? reflection.entry(column[i]) : number<T>(i == j); });
    if (threadIdx.x == 0) column[j] = number<T>(reflection.beta);
    // The new column of U is τ (v − U Vᴴ v).
    project(v, &v(0, j));
    block.each(0, len, [&](int i) { u(i, j) = reflection.tau * less_product(&v(0, j), u, i); });
}

// See `Chain` in schur.rs.
template <class T>
struct Chase {
    Matrix<T> window, u;
    Coefficient shifts[MOST_BULGES][2];
    double floor;
    int first_row, steps;
};

// Each bulge has a warp. They all reflect their rows, and then all reflect their columns.
template <class T>
__global__ __launch_bounds__(MOST_BULGES * WARP) void chase_chain(const __grid_constant__ Chase<T> job) {
    using R = Real<T>;
    const Group block(blockDim.x), warp(WARP);
    const int n = job.window.rows, bulge = threadIdx.x / WARP, lag = SPACING * bulge;
    const Columns<T> h(dynamic_shared<T>(), n, n, n | 1), u(dynamic_shared<T>() + n * (n | 1), n, n, n | 1);
    block.each_entry(n, n, [&](int i, int j) { u(i, j) = number<T>(i == j); });
    block.copy(h, {job.window, 0});

    auto shift = [&](int k) { return Complex<R>{R(job.shifts[bulge][k].re), R(job.shifts[bulge][k].im)}; };
    const Complex<R> first_shift = shift(0), second_shift = shift(1);
    const int first_row = job.first_row - lag;
    for (int row = first_row; row < first_row + job.steps; ++row) {
        const bool is_inside = 0 <= row && row + 1 < n;
        BulgeStep<T> step;
        if (is_inside) {
            step = BulgeStep<T>(h, row, 0, n, first_shift, second_shift);
            __syncwarp();
            step.clear(warp, h), step.reflect_rows(warp, h, n);
            // These columns of U are zero above the row where this bulge began, and each earlier bulge has filled two more under it.
            step.reflect_columns(warp, u, greater(first_row, 0), lesser(n, row + 3 + 2 * bulge));
        }
        __syncthreads();
        if (is_inside) step.reflect_columns(warp, h, 0, lesser(n, row + 4));
        __syncthreads();
    }

    const int last_start = job.first_row - SPACING * (blockDim.x / WARP - 1);
    for (int first = greater(last_start, 1), end = lesser(last_start + job.steps, n); first < end; first += block.size) {
        const int k = first + block.lane;
        const bool splits = k < end && is_negligible(h, k, R(job.floor));
        __syncthreads();
        if (splits) h(k, k - 1) = T{};
        __syncthreads();
    }
    block.copy<T>({job.window, 0}, h), block.copy<T>({job.u, 0}, u);
}
