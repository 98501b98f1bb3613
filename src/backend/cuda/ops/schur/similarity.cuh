// Unitary similarities of neighbouring rows and columns: those that bring a 2×2 block to Schur form, and those that swap two blocks.
#pragma once
#include "schur/blocks.cuh"

// Either square root of a number of moderate size.
template <class R>
Complex<R> square_root(Complex<R> z) {
    const R larger = sqrt(z.im == 0 ? fabs(z.re) : (fabs(z.re) + modulus(z)) / 2), smaller = z.im == 0 ? 0 : z.im / (2 * larger);
    return z.re < 0 ? Complex<R>{smaller, larger} : Complex<R>{larger, smaller};
}

// The eigenvalues of [a b; c d], each found from the diagonal entry that it is nearer to.
template <class T>
struct Roots {
    using R = Real<T>;
    Complex<R> first, second;
    // The first value less d. Its eigenvector is (reach, c).
    Complex<R> reach;

    Roots(T a, T b, T c, T d) : first(as_complex(a)), second(as_complex(d)), reach(as_complex(a - d)) {
        if (!is_nonzero(b) || !is_nonzero(c)) return;
        const R unit = binade(fmax(size(a - d) / 2, sqrt(size(b)) * sqrt(size(c)))), scale = binade_reciprocal(unit);
        const T half_gap = (a - d) * (scale / 2), product = (b * scale) * (c * scale);
        const Complex<R> root = square_root(as_complex(half_gap * half_gap + product));
        reach = as_complex(half_gap) + (re(conj(as_complex(half_gap)) * root) < 0 ? -root : root);
        const Complex<R> pull = as_complex(product) * conj(reach) * (unit / squared(reach));
        first = first + pull, second = second - pull, reach = reach * unit;
    }

    // Whether the values of a real block are a conjugate pair.
    bool is_pair() const { return !IS_COMPLEX<T> && reach.im != 0; }
};

// D ← Uᴴ D U, for a copy D of a diagonal block of up to this order.
template <class T, int N>
struct Similarity {
    using R = Real<T>;
    int top, order;
    T d[N][N], u[N][N];

    void begin(Columns<T> t, int top_, int order_) {
        top = top_, order = order_;
#pragma unroll
        for (int e = 0; e < N * N; ++e) {
            const int i = e % N, j = e / N;
            d[i][j] = i < order && j < order ? t(top + i, top + j) : T{}, u[i][j] = number<T>(i == j);
        }
    }

    // Rotates the indices i and i + 1 so that the first lies along (c, s), which it scales to length one.
    void rotate(int i, T& c, T& s) {
        if (!is_nonzero(s)) return void(c = number<T>(1));
        const R scale = binade_reciprocal(binade(fmax(max_part(c), max_part(s)))), length = sqrt(squared(c * scale) + squared(s * scale));
        c = c * scale / length, s = s * scale / length;
        auto turn = [](T& x, T& y, T c, T s) {
            const T old = x;
            x = old * c + y * s, y = y * conj(c) - old * conj(s);
        };
#pragma unroll
        for (int k = 0; k < N; ++k) turn(d[i][k], d[i + 1][k], conj(c), conj(s));
#pragma unroll
        for (int k = 0; k < N; ++k) turn(d[k][i], d[k][i + 1], c, s), turn(u[k][i], u[k][i + 1], c, s);
    }

    // Makes the block at i triangular or, if it is real and its eigenvalues are not, gives it equal diagonal entries.
    void standardize(int i) {
        T &a = d[i][i], &above = d[i][i + 1], &below = d[i + 1][i], &last = d[i + 1][i + 1];
        if constexpr (!IS_COMPLEX<T>) {
            if (a != last && Roots<T>(a, above, below, last).is_pair()) {
                // The rotation is by half the angle of (|sum|, ∓gap).
                const T sum = above + below, gap = a - last, mean = (a + last) / 2;
                T c = fabs(sum) + hypot(sum, gap), s = -gap * copysign(T(1), sum);
                rotate(i, c, s);
                a = last = mean;
            }
        }
        const Roots<T> roots(a, above, below, last);
        if (!is_nonzero(below) || roots.is_pair()) return;
        T c = from_complex<T>(roots.reach), s = below;
        rotate(i, c, s);
        a = from_complex<T>(roots.first), last = from_complex<T>(roots.second), below = T{};
    }

    // Swaps the `upper` block with the other, and returns whether that has perturbed them by no more than roundoffs (Bai and Demmel, 1993).
    bool swap(int upper) {
        const int lower = order - upper;
        const T first = d[0][0], last = d[upper][upper];
        if (order == 2) {
            T c = d[0][1], s = last - first;
            rotate(0, c, s);
        } else if constexpr (!IS_COMPLEX<T>) {
            // With A X − X B = −C, the columns of [X; I] span the invariant subspace of the lower block B.
            auto part = [&](int top, int left, int rows, int cols) { return Block<T>::of(rows, cols, [&](int i, int j) { return d[top + i][left + j]; }); };
            const R tolerance = fmax(20 * EPSILON<T> * peak(0, order, 0, order), LEAST_SIZE<T>);
            const R least_pivot = fmax(EPSILON<T> * fmax(peak(0, upper, 0, upper), peak(upper, order, upper, order)), LEAST_SIZE<T>);
            Block<T> x = -part(0, upper, upper, lower);
            const R scale = solve_block(x, part(0, 0, upper, upper), -part(upper, upper, lower, lower), false, least_pivot);
            T basis[N][2] = {};
            x.each([&](int i, int j) { basis[i][j] = x.at[i][j], basis[upper + j][j] = scale; });
            for (int j = 0; j < lower; ++j) {
                for (int i = upper + j - 1; i >= j; --i) {
                    T c = basis[i][j], s = basis[i + 1][j];
                    rotate(i, c, s);
                    for (int k = 0; k < 2; ++k) {
                        const T old = basis[i][k];
                        basis[i][k] = c * old + s * basis[i + 1][k], basis[i + 1][k] = c * basis[i + 1][k] - s * old;
                    }
                }
            }
            if (peak(lower, order, 0, lower) > tolerance) return false;
        }
        for (int e = 0; e < upper * lower; ++e) d[lower + e % upper][e / upper] = T{};
        if (lower == 1) d[0][0] = last;
        else standardize(0);
        if (upper == 1) d[lower][lower] = first;
        else standardize(lower);
        return true;
    }

    R peak(int top, int bottom, int left, int right) const {
        R largest = 0;
        for (int i = top; i < bottom; ++i)
            for (int j = left; j < right; ++j) largest = fmax(largest, size(d[i][j]));
        return largest;
    }

    // Multiplies a run of entries that are `stride` apart by U, or by its conjugate.
    void mix(T* run, i64 stride, bool conjugates) const {
        T old[N];
#pragma unroll
        for (int k = 0; k < N; ++k) old[k] = k < order ? run[k * stride] : T{};
#pragma unroll
        for (int j = 0; j < N; ++j) {
            T sum{};
#pragma unroll
            for (int k = 0; k < N; ++k) sum = plus_product(sum, old[k], conjugates ? conj(u[k][j]) : u[k][j]);
            if (j < order) run[j * stride] = sum;
        }
    }

    // Updates the block's own rows of t, up to column `end`.
    void apply_to_rows(const Group& group, Columns<T> t, int end) const {
        group.each(top + order, end, [&](int j) { mix(&t(top, j), 1, true); });
        if (group.lane > 0) return;
#pragma unroll
        for (int e = 0; e < N * N; ++e)
            if (e % N < order && e / N < order) t(top + e % N, top + e / N) = d[e % N][e / N];
    }

    // Updates the block's columns of t above it, from row `first` on, and those of q.
    void apply_to_columns(const Group& group, Columns<T> t, int first, Columns<T> q) const {
        group.each(first, top, [&](int i) { mix(&t(i, top), t.stride, false); });
        group.each(0, q.rows, [&](int i) { mix(&q(i, top), q.stride, false); });
    }
};
