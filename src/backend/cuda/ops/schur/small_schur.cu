// The whole Schur form of a small matrix, by one group of threads: balancing, Hessenberg form and the QR iteration.
#include "schur/balance.cuh"
#include "schur/bulge.cuh"
#include "schur/similarity.cuh"

// The sweeps without a deflation after which a subdiagonal entry need only be small beside the norm, and those after which the iteration
// gives up. Fewer than four are usual.
constexpr int PATIENT_SWEEPS = 60, MOST_SWEEPS = 300;

template <class T>
struct SmallSchur {
    Matrix<T> a, q;
    Balancing balancing;
    // The launch takes the members from `first` to `end`. Each has this many threads, and entries of shared memory.
    i64 first, end;
    u32 group, staged;
};

// The vector of each reflector waits in the column that it clears.
template <class T>
void reduce_to_hessenberg(const Group& group, Columns<T> h, Columns<T> q) {
    const int n = h.rows;
    for (int k = 0; k + 2 < n; ++k) {
        T* const v = &h(0, k);
        const auto reflection = ScaledReflection<T>::of(v[k + 1], [&](Real<T> scale) {
            Real<T> squares = 0;
            group.each(k + 2, n, [&](int i) { squares += squared(v[i] * scale); });
            return group.sum(squares);
        });
        if (!is_nonzero(reflection.tau)) continue;
        group.share(k + 1, n, [&](int i) { v[i] = i == k + 1 ? number<T>(1) : reflection.entry(v[i]); });
        auto reflect = [&](T* line, i64 stride, bool conjugates) {
            auto own = [&](T x) { return conjugates ? conj(x) : x; };
            T sum{};
            for (int i = k + 1; i < n; ++i) sum = plus_product(sum, line[i * stride], own(v[i]));
            const T weight = -own(reflection.tau) * sum;
            for (int i = k + 1; i < n; ++i) line[i * stride] = plus_product(line[i * stride], weight, own(conj(v[i])));
        };
        group.each(k + 1, n, [&](int j) { reflect(&h(0, j), 1, true); });
        group.sync();
        group.each(0, n, [&](int i) { reflect(&h(i, 0), h.stride, false); });
        group.each(0, q.rows, [&](int i) { reflect(&q(i, 0), q.stride, false); });
        group.share(k + 1, n, [&](int i) { v[i] = number<T>(i == k + 1 ? reflection.beta : 0); });
    }
}

// The shifts for an unreduced block that has had this many sweeps. Every tenth are made up, to break a cycle.
template <class T>
Roots<T> shifts_for(Columns<T> h, int top, int end, int sweeps) {
    using R = Real<T>;
    const int k = end - 1;
    Roots<T> roots(h(k - 1, k - 1), h(k - 1, k), h(k, k - 1), h(k, k));
    if (sweeps % 10 == 0) {
        const int at = sweeps % 20 == 0 ? k : top, row = sweeps % 20 == 0 ? k : top + 2;
        const Complex<R> offset = Complex<R>{R(0.75), R(0.66)} * (size(h(row, row - 1)) + size(h(row - 1, row - 2)));
        roots.first = as_complex(h(at, at)) + offset, roots.second = as_complex(h(at, at)) + conj(offset);
    } else if (!IS_COMPLEX<T> || sweeps >= 5) {
        // Two shifts on either side of a cluster can stall, which the nearer one twice does not.
        roots.first = roots.is_pair() ? conj(roots.second) : roots.second;
    }
    return roots;
}

// Returns whether the iteration has converged. If q has no rows, only the diagonal blocks are right.
template <class T>
bool iterate(const Group& group, Columns<T> h, Columns<T> q) {
    for (int top = 0, end = h.rows, sweeps = 0; end > 0;) {
        Real<T> floor = LEAST_SIZE<T>;
        if (sweeps >= PATIENT_SWEEPS) {
            group.each(top + 1, end, [&](int k) { floor = fmax(floor, EPSILON<T> * fmax(size(h(k, k - 1)), size(h(k, k)))); });
            floor = group.largest(floor);
        }
        top = 0;
        group.each(1, end, [&](int k) { top = is_negligible(h, k, floor) ? k : top; });
        top = group.largest(top);
        group.sync();
        if (top > 0 && group.lane == 0) h(top, top - 1) = T{};
        const int first = q.rows > 0 ? 0 : top, last = q.rows > 0 ? h.rows : end;
        if (end - top == 2) {
            Similarity<T, 2> similarity;
            similarity.begin(h, top, 2), similarity.standardize(0);
            group.sync();
            similarity.apply_to_rows(group, h, last), similarity.apply_to_columns(group, h, first, q);
        }
        if (end - top <= 2) {
            end = top, sweeps = 0;
            group.sync();
            continue;
        }
        if (++sweeps > MOST_SWEEPS) return false;

        const Roots<T> shifts = shifts_for(h, top, end, sweeps);
        for (int row = top; row < end - 1; ++row) {
            const BulgeStep<T> step(h, row, top, end, shifts.first, shifts.second);
            if (step.is_first) group.sync();
            step.reflect_rows(group, h, last), step.reflect_columns(group, q, 0, q.rows);
            group.sync();
            step.clear(group, h), step.reflect_columns(group, h, first, lesser(end, row + 4));
            group.sync();
        }
    }
    return true;
}

template <class T>
__global__ __launch_bounds__(THREADS) void small_schur(const SmallSchur<T> job) {
    const Group group(job.group);
    const i64 member = job.first + group.index();
    if (member >= job.end) return;
    const Columns<T> a(job.a, member), q(job.q.member(member).start, job.q.cols, job.q.cols, job.q.col_stride);
    Staging<T> staging(group, job.staged);
    const Columns<T> h = staging.place_for(a), z = staging.place_for(q);
    group.copy(h, a);

    Balancer<T> balancer(group, h, {job.balancing.record, member});
    u64 status = NOT_FINITE;
    double unit = 1;
    if (balancer.begin()) {
        for (u64 sweep = 0; sweep < job.balancing.sweeps && balancer.sweep();) ++sweep;
        unit = balancer.finish();
        group.each_entry(z.rows, z.cols, [&](int i, int j) { z(i, j) = number<T>(i == balancer.record(j, ORIGIN)); });
        group.sync();
        reduce_to_hessenberg(group, h, z);
        status = iterate(group, h, z) ? SOLVED : NOT_CONVERGED;
    }
    group.sync();
    if (status != SOLVED) {
        const T nan = number<T>(not_a_number<Real<T>>(), not_a_number<Real<T>>());
        group.each_entry(h.rows, h.cols, [&](int i, int j) { h(i, j) = nan; });
        group.each_entry(z.rows, z.cols, [&](int i, int j) { z(i, j) = nan; });
    }
    group.copy(a, h), group.copy(q, z);
    if (group.lane == 0) *job.balancing.status.member(member).start = status, *job.balancing.unit.member(member).start = unit;
}
