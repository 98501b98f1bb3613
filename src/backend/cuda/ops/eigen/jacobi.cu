// The SVD of small square matrices, by one-sided Jacobi rotations. cpu/ops/eigen/jacobi.rs explains the method.
#include "eigen/team.cuh"

// Makes two columns orthogonal, and rotates those of V alike. Says whether they were not orthogonal already.
template <class T>
bool rotate(const Team<T>& team, int p, int q, bool is_patient, bool with_vectors) {
    using R = Real<T>;
    constexpr R EPSILON = sizeof(R) == 4 ? 0x1p-23 : 0x1p-52;
    const int n = team.n;
    R of_p = 0, of_q = 0;
    T product{};
    for (int i = 0; i < n; ++i) {
        const T x = team.column(p)[i], y = team.column(q)[i];
        of_p += squared(x), of_q += squared(y), product = plus_product(product, conj(x), y);
    }
    const R size = modulus(product), shorter = sqrt(fmin(of_p, of_q)), floor = is_patient ? EPSILON * EPSILON : EPSILON;
    if (shorter <= floor || size <= sqrt(n * fmax(of_p, of_q)) * EPSILON * (is_patient ? shorter : fmax(shorter, R(1)))) return false;

    const R gap = of_q - of_p, tangent = 2 * size / (gap + copysign(hypot(gap, 2 * size), gap)), cosine = rsqrt(1 + tangent * tangent);
    const T sine = product / size * (cosine * tangent);
    for (int first = 0; first < (with_vectors ? 2 * n : n); first += n) {
        T *xs = team.column(first + p), *ys = team.column(first + q);
        for (int i = 0; i < n; ++i) {
            const T x = xs[i], y = ys[i];
            xs[i] = x * cosine - conj(sine) * y, ys[i] = y * cosine + sine * x;
        }
    }
    return true;
}

template <class T>
__global__ __launch_bounds__(WARP) void small_svd(const SmallBatch<T> job) {
    using R = Real<T>;
    constexpr int PATIENCE = 20;
    const u64 member = job.member();
    if (member >= job.batch_size) return;
    const Team<T> team(job);
    const Matrix<T> a = job.a.member(member);
    // The columns of A V come first, and then those of V.
    const int n = team.n;
    T* taus = team.column(2 * n);
    R* lengths = reinterpret_cast<R*>(taus + n);
    int* order = reinterpret_cast<int*>(lengths + n);
    team.share(0, n, [&](int i) {
        for (int j = 0; j < n; ++j) team.column(j)[i] = a.get(i, j), team.column(n + j)[i] = number<T>(i == j);
    });

    // The columns meet as in a tournament, so the pairs of a round can be rotated at once.
    const int rounds = n - 1 | 1;
    bool has_rotated = true;
    for (int sweep = 0; has_rotated && sweep < 2 * PATIENCE; ++sweep) {
        has_rotated = false;
        for (int round = 0; round < rounds; ++round)
            team.share(0, (n + 1) / 2, [&](int k) {
                const int p = k == 0 ? rounds : (round + k) % rounds, q = (round + rounds - k) % rounds;
                if (p < n) has_rotated |= rotate(team, p, q, sweep < PATIENCE, job.with_vectors);
            });
        has_rotated = __any_sync(team.lanes, has_rotated);
    }

    team.share(0, n, [&](int j) {
        R squares = 0;
        for (int i = 0; i < n; ++i) squares += squared(team.column(j)[i]);
        lengths[j] = sqrt(fmax(squares, R(0)));
    });
    team.share(0, n, [&](int j) {
        int rank = 0;
        for (int k = 0; k < n; ++k) rank += lengths[k] > lengths[j] || (lengths[k] == lengths[j] && k < j);
        order[rank] = j;
        job.values.member(member).set(rank, 0, has_rotated ? not_a_number<double>() : lengths[j]);
    });
    if (!job.with_vectors) return;

    auto sorted = [&](int j) { return team.column(order[j]); };
    for (int j = 0; j < n; ++j) {
        const auto reflection = team.reflector_of(sorted(j), j);
        if (team.lane == 0) taus[j] = reflection.tau, lengths[j] = copysign(R(1), reflection.beta);
        team.share(j + 1, n, [&](int k) { team.reflect(sorted(k), conj(reflection.tau), sorted(j), j); });
    }
    for (int j = n - 1; j >= 0; --j) {
        team.share(j + 1, n, [&](int k) { team.reflect(sorted(k), taus[j], sorted(j), j); });
        team.share(0, n, [&](int i) { sorted(j)[i] = i < j ? T{} : (number<T>(i == j) - taus[j] * sorted(j)[i]) * lengths[j]; });
    }
    team.share(0, n, [&](int i) {
        for (int j = 0; j < n; ++j) a.set(i, j, sorted(j)[i]), job.right.member(member).set(i, j, team.column(n + order[j])[i]);
    });
}
