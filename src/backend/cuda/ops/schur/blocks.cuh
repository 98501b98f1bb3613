// The equation for one block of a matrix that stands between two diagonal blocks of Schur forms. It has up to four unknowns.
#pragma once
#include "group.cuh"

// A matrix of up to two rows and columns. Its other entries are zero.
template <class T>
struct Block {
    int rows, cols;
    T at[2][2];

    // The block whose entries are `entry(i, j)`.
    template <class Entry>
    static Block of(int rows, int cols, Entry entry) {
        Block block = {IS_COMPLEX<T> ? 1 : rows, IS_COMPLEX<T> ? 1 : cols};
        block.each([&](int i, int j) { block.at[i][j] = entry(i, j); });
        return block;
    }

    static Block of(Columns<T> a, int top, int left, int rows, int cols) {
        return of(rows, cols, [&](int i, int j) { return a(top + i, left + j); });
    }

    template <class Visit>
    void each(Visit visit) const {
#pragma unroll
        for (int k = 0; k < (IS_COMPLEX<T> ? 1 : 4); ++k)
            if (k % 2 < rows && k / 2 < cols) visit(k % 2, k / 2);
    }

    void store(Columns<T> a, int top, int left) const {
        each([&](int i, int j) { a(top + i, left + j) = at[i][j]; });
    }

    Block operator-() const { return of(rows, cols, [&](int i, int j) { return -at[i][j]; }); }

    // Adds the product of these rows of `a` and these columns of `b`, over a range of the inner index.
    void add_product(Columns<T> a, int top, Columns<T> b, int left, int first, int end) {
        for (int k = first; k < end; ++k) each([&](int i, int j) { at[i][j] = plus_product(at[i][j], a(top + i, k), b(k, left + j)); });
    }

    void add_product(const Block& a, const Block& b) {
        each([&](int i, int j) { at[i][j] = plus_product(plus_product(at[i][j], a.at[i][0], b.at[0][j]), a.at[i][1], b.at[1][j]); });
    }
};

// Gaussian elimination with complete pivoting, for `N` unknowns in `ROWS` rows. Every index is a constant once the loops are unrolled, so
// all of it stays in registers.
template <int ROWS, int N, class T>
Real<T> eliminate(Block<T>& x, const Block<T>& a, const Block<T>& b, bool is_stein, Real<T> least_pivot) {
    using R = Real<T>;
    T m[N][N], c[N];
    int unknowns[N];
    R peak = 0, least = infinity<R>();
#pragma unroll
    for (int row = 0; row < N; ++row) {
#pragma unroll
        for (int col = 0; col < N; ++col) {
            const T of_a = a.at[row % ROWS][col % ROWS], of_b = b.at[col / ROWS][row / ROWS];
            const T sum = (row / ROWS == col / ROWS ? of_a : T{}) + (row % ROWS == col % ROWS ? of_b : T{});
            m[row][col] = is_stein ? number<T>(row == col) - of_a * of_b : sum;
        }
        c[row] = x.at[row % ROWS][row / ROWS], unknowns[row] = row, peak += size(c[row]);
    }
    if (peak == 0) return 1;

#pragma unroll
    for (int k = 0; k < N; ++k) {
        int at_row = k, at_col = k;
        R largest = -1;
#pragma unroll
        for (int e = 0; e < N * N; ++e) {
            const int i = e / N, j = e % N;
            if (i >= k && j >= k && size(m[i][j]) > largest) largest = size(m[i][j]), at_row = i, at_col = j;
        }
#pragma unroll
        for (int other = k + 1; other < N; ++other) {
            if (other == at_row) exchange(c[k], c[other]);
            if (other == at_col) exchange(unknowns[k], unknowns[other]);
#pragma unroll
            for (int j = 0; j < N; ++j)
                if (other == at_row) exchange(m[k][j], m[other][j]);
#pragma unroll
            for (int i = 0; i < N; ++i)
                if (other == at_col) exchange(m[i][k], m[i][other]);
        }
        if (largest < least_pivot) m[k][k] = number<T>(least_pivot);
        least = fmin(least, size(m[k][k]));
#pragma unroll
        for (int i = k + 1; i < N; ++i) {
            const T factor = over(m[i][k], m[k][k]);
#pragma unroll
            for (int j = k + 1; j < N; ++j) m[i][j] = m[i][j] - factor * m[k][j];
            c[i] = c[i] - factor * c[k];
        }
    }

    // The scale itself may underflow, so it is applied in two steps.
    const bool shrinks = least_pivot > 0 && peak > least * R(1 << 24);
#pragma unroll
    for (int k = N - 1; k >= 0; --k) {
        T rest = shrinks ? c[k] / peak * least : c[k];
#pragma unroll
        for (int j = k + 1; j < N; ++j) rest = rest - m[k][j] * c[j];
        c[k] = over(rest, m[k][k]);
        x.each([&](int i, int j) { x.at[i][j] = unknowns[k] == i + ROWS * j ? c[k] : x.at[i][j]; });
    }
    return shrinks ? least / peak : 1;
}

// Overwrites x with the solution of A X + X B = s C or, if it `is_stein`, of X − A X B = s C. Returns the scale s ≤ 1. If there is a
// `least_pivot`, no pivot is smaller, and s keeps X so far below overflow that its products with a normalized matrix can be summed.
template <class T>
Real<T> solve_block(Block<T>& x, const Block<T>& a, const Block<T>& b, bool is_stein, Real<T> least_pivot) {
    if constexpr (!IS_COMPLEX<T>) {
        if (x.rows == 2 && x.cols == 2) return eliminate<2, 4>(x, a, b, is_stein, least_pivot);
        if (x.rows == 2) return eliminate<2, 2>(x, a, b, is_stein, least_pivot);
        if (x.cols == 2) return eliminate<1, 2>(x, a, b, is_stein, least_pivot);
    }
    return eliminate<1, 1>(x, a, b, is_stein, least_pivot);
}
