// Eigenvalues and vectors of small Hermitian matrices: Householder's reduction, and then implicit QL.
//
// Each matrix is in shared memory, with a team of lanes that share out its rows or columns. The smallest have one lane.
#include "eigen/reflection.cuh"

template <class T>
struct SmallEigh {
    Matrix<T> a;
    Matrix<double> values;
    u64 batch_size;
    u64 team, entries_each;  // the lanes and the shared memory of a member
    u64 with_vectors;
};

template <class T>
struct Team {
    using R = Real<T>;
    int n, lane, size;
    u32 lanes;
    T *entries, *taus, *scratch;
    R *d, *e;

    Team(const SmallEigh<T>& job) : n(job.a.rows), lane(threadIdx.x % job.team), size(job.team) {
        lanes = WHOLE_WARP >> (WARP - size) << (threadIdx.x % WARP - lane);
        entries = dynamic_shared<T>() + threadIdx.x / size * job.entries_each;
        taus = entries + n * (n | 1), scratch = taus + n;
        d = reinterpret_cast<R*>(scratch + n), e = d + n;
    }

    // An odd distance between columns spreads a row over the banks.
    T& a(int i, int j) const { return entries[i + j * (n | 1)]; }

    // `visit` is given each of this lane's indices from `first` on. The team goes in and comes out together.
    template <class Visit>
    void share(int first, Visit visit) const {
        __syncwarp(lanes);
        for (int i = first + lane; i < n; i += size) visit(i);
        __syncwarp(lanes);
    }

    // Leaves the vector of each reflector, with its leading one, under the diagonal.
    void tridiagonalize() const {
        for (int j = 0; j + 1 < n; ++j) {
            T *v = &a(0, j), *p = scratch;
            R squares = 0;
            for (int i = j + 2; i < n; ++i) squares += squared(v[i]);
            const auto reflection = ScaledReflection<T>::of(v[j + 1], squares);
            if (lane == 0) taus[j] = reflection.tau, e[j] = reflection.beta;
            share(j + 1, [&](int i) { v[i] = i == j + 1 ? number<T>(1) : v[i] * reflection.factor; });
            if (squared(reflection.tau) == 0) continue;

            // With p = τ A v and w = p − ½ τ̄ (vᴴ p) v, the rest of A loses v wᴴ + w vᴴ.
            share(j + 1, [&](int i) {
                T sum{};
                for (int k = j + 1; k < n; ++k) sum = plus_product(sum, a(i, k), v[k]);
                p[i] = reflection.tau * sum;
            });
            T inner{};
            for (int i = j + 1; i < n; ++i) inner = plus_product(inner, conj(v[i]), p[i]);
            const R half = re(conj(reflection.tau) * inner) / 2;
            share(j + 1, [&](int i) { p[i] = p[i] - v[i] * half; });
            share(j + 1, [&](int i) {
                const T own_v = -v[i], own_w = -p[i];
                for (int k = j + 1; k < n; ++k) a(i, k) = plus_product(plus_product(a(i, k), own_v, conj(p[k])), own_w, conj(v[k]));
            });
        }
        share(0, [&](int i) { d[i] = re(a(i, i)); });
    }

    // Last to first, so that each reflector is used before the product grows over it.
    void multiply_reflectors() const {
        for (int j = n - 1; j >= 0; --j) {
            share(j, [&](int i) { a(i, j) = a(j, i) = number<T>(i == j); });
            if (j == 0 || squared(taus[j - 1]) == 0) continue;
            const T* v = &a(0, j - 1);
            share(j, [&](int k) {
                T sum{};
                for (int i = j; i < n; ++i) sum = plus_product(sum, conj(v[i]), a(i, k));
                const T weight = -(taus[j - 1] * sum);
                for (int i = j; i < n; ++i) a(i, k) = plus_product(a(i, k), v[i], weight);
            });
        }
    }

    // One step of QL on the rows from `top` to `bottom`, with Wilkinson's shift. It notes the cosine and sine of each
    // rotation, and returns the row of the last: that is `top`, unless the bulge has underflowed on its way.
    int sweep(int top, int bottom, R* cosines, R* sines) const {
        const R slope = (d[top + 1] - d[top]) / (2 * e[top]);
        R g = d[bottom] - d[top] + e[top] / (slope + copysign(sqrt(slope * slope + 1), slope)), c = 1, s = 1, moved = 0;
        for (int i = bottom - 1; i >= top; --i) {
            const R f = s * e[i], b = c * e[i], squares = f * f + g * g;
            if (squares < NEGLIGIBLE_SQUARES<R>) {
                d[i + 1] -= moved, e[i + 1] = e[bottom] = 0;
                return i + 1;
            }
            const R length = sqrt(squares);
            e[i + 1] = length, sines[i] = s = f / length, cosines[i] = c = g / length;
            const R lower = d[i + 1] - moved, r = (d[i] - lower) * s + 2 * c * b;
            moved = s * r, d[i + 1] = lower + moved, g = c * r - b;
        }
        d[top] -= moved, e[top] = g, e[bottom] = 0;
        return top;
    }

    // Says whether it has converged. One lane makes each sweep, and then all rotate their rows.
    bool diagonalize(bool with_vectors) const {
        constexpr R EPSILON = sizeof(R) == 4 ? 0x1p-24 : 0x1p-53;
        constexpr int PATIENCE = 30;
        R *cosines = reinterpret_cast<R*>(taus), *sines = reinterpret_cast<R*>(scratch);
        for (int top = 0, sweeps = 0; sweeps < 2 * PATIENCE; ++sweeps) {
            int bottom = top, last = 0;
            if (lane == 0) {
                // Small eigenvalues keep their digits if they can. If that is slow, the norm sets the standard.
                auto splits = [&](int i) {
                    return fabs(e[i]) <= EPSILON * (fabs(d[i]) + fabs(d[i + 1]) + (sweeps < PATIENCE ? EPSILON : 1));
                };
                for (; top + 1 < n && splits(top); ++top) sweeps = 0;
                for (bottom = top; bottom + 1 < n && !splits(bottom);) ++bottom;
                last = bottom > top ? sweep(top, bottom, cosines, sines) : top;
            }
            auto from_leader = [&](int value) { return __shfl_sync(lanes, value, 0, size); };
            top = from_leader(top), bottom = from_leader(bottom), last = from_leader(last), sweeps = from_leader(sweeps);
            if (top + 1 >= n) return true;
            if (!with_vectors) continue;
            share(0, [&](int row) {
                T carried = a(row, bottom);
                for (int i = bottom - 1; i >= last; --i) {
                    const T left = a(row, i);
                    a(row, i + 1) = left * sines[i] + carried * cosines[i];
                    carried = left * cosines[i] - carried * sines[i];
                }
                a(row, last) = carried;
            });
        }
        return false;
    }
};

template <class T>
__global__ __launch_bounds__(THREADS) void small_eigh(const SmallEigh<T> job) {
    const u64 member = (u64(blockIdx.x) * blockDim.x + threadIdx.x) / job.team;
    if (member >= job.batch_size) return;
    const Team<T> team(job);
    const Matrix<T> a = job.a.member(member);
    team.share(0, [&](int i) {
        for (int j = 0; j < i; ++j) team.a(j, i) = conj(team.a(i, j) = a.get(i, j));
        team.a(i, i) = number<T>(re(a.get(i, i)));
    });
    team.tridiagonalize();
    if (job.with_vectors) team.multiply_reflectors();
    const bool has_converged = team.diagonalize(job.with_vectors);
    team.share(0, [&](int j) {
        int rank = 0;
        for (int k = 0; k < team.n; ++k) rank += team.d[k] < team.d[j] || (team.d[k] == team.d[j] && k < j);
        job.values.member(member).set(has_converged ? rank : j, 0, has_converged ? team.d[j] : not_a_number<double>());
        if (!job.with_vectors || !has_converged) return;
        for (int i = 0; i < team.n; ++i) a.set(i, rank, team.a(i, j));
    });
}
