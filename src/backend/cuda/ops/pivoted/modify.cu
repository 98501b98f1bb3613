// The change of a Cholesky factor by one vector. See `RankOneChange` in pivoted.rs.
//
// The rows are independent once the rotations are known. A warp takes a row for each lane, and makes the rotations of 32 columns at a time.
#include "group.cuh"

template <class T>
struct Modification {
    Matrix<T> l, added, solution;
    Matrix<double> radius;
    i64 members;
};

template <class T>
__global__ __launch_bounds__(WARP) void modify_cholesky(const Modification<T> job) {
    using R = Real<T>;
    constexpr int AHEAD = 16;
    const int n = job.l.rows, strips = (n + WARP - 1) / WARP, lane = threadIdx.x;
    // The longest rows start first.
    const int strip = strips - 1 - blockIdx.x % strips, i = strip * WARP + lane;
    const i64 member = blockIdx.x / strips;
    const Matrix<T> l = job.l.member(member);
    const bool is_update = job.added.start;
    const double radius = *job.radius.member(member).start;
    if (!(radius > 0)) return;
    double squares = radius * radius;

    T carried = is_update && i < n ? job.added.member(member).get(i, 0) : T{};
    for (int tile = is_update ? 0 : strips - 1; 0 <= tile && tile <= (is_update ? strip : strips - 1); tile += is_update ? 1 : -1) {
        // The lanes hold the columns in the order in which they are rotated.
        auto column = [&](int k) { return tile * WARP + (is_update ? k : WARP - 1 - k); };
        const T p = column(lane) < n ? job.solution.member(member).get(column(lane), 0) : T{};
        // These sums are f64, so that a rotation is rounded only once. Otherwise its errors lean one way, and a filter drifts.
        const double square = squared(Complex<double>{re(p), im(p)});
        double sum = square;
        for (int distance = 1; distance < WARP; distance *= 2) {
            const double earlier = __shfl_up_sync(WHOLE_WARP, sum, distance);
            if (lane >= distance) sum += earlier;
        }
        const double before = __shfl_up_sync(WHOLE_WARP, sum, 1), old = squares + (lane > 0 ? before : 0), next = old + square;
        const double divisor = is_update ? sqrt(next) : -sqrt(next);
        const R cosine = sqrt(old / next);
        const T sine = number<T>(re(p) / divisor, im(p) / divisor);
        squares = from_lane(next, WARP - 1);
        if (tile > strip) continue;

        for (int first = 0; first < WARP; first += AHEAD) {
            T entries[AHEAD];
#pragma unroll
            for (int k = 0; k < AHEAD; ++k) entries[k] = column(first + k) <= i && i < n ? l.get(i, column(first + k)) : T{};
#pragma unroll
            for (int k = 0; k < AHEAD; ++k) {
                const int j = column(first + k);
                const R c = from_lane(cosine, first + k);
                const T s = from_lane(sine, first + k), entry = entries[k];
                if (j < i && i < n) l.set(i, j, entry * c + conj(s) * carried), carried = carried * c - s * entry;
                // An infinite pivot has a sine of zero.
                if (j == i && i < n) l.set(i, i, is_update ? entry / c : entry * c), carried = is_nonzero(s) ? -s * entry : T{};
            }
        }
    }
}
