// The steps of the QR iteration, with two shifts to a bulge, for real and complex matrices alike.
#pragma once
#include "eigen/reflection.cuh"
#include "group.cuh"

// Whether the subdiagonal entry in row k can be set to zero without changing even a small eigenvalue beside it (Ahues and Tisseur, 1997).
template <class T>
bool is_negligible(Columns<T> h, int k, Real<T> floor) {
    using R = Real<T>;
    const R below = size(h(k, k - 1));
    R nearby = size(h(k - 1, k - 1)) + size(h(k, k));
    if (nearby == 0) nearby = (k + 1 < h.rows ? size(h(k + 1, k)) : 0) + (k > 1 ? size(h(k - 1, k - 2)) : 0);
    if (below <= floor || below > EPSILON<T> * nearby) return below <= floor;
    const R above = size(h(k - 1, k)), own = size(h(k, k)), gap = size(h(k - 1, k - 1) - h(k, k)), unit = fmax(below, above) + fmax(own, gap);
    return fmin(below, above) * (fmax(below, above) / unit) <= fmax(floor, EPSILON<T> * (fmin(own, gap) * (fmax(own, gap) / unit)));
}

// The reflector I − τ v vᴴ that moves a bulge at `row` down by one. Every lane of a group makes its own copy.
template <class T>
struct BulgeStep {
    using R = Real<T>;
    int row;
    bool is_first, has_three;
    T tau, second, third, beta;

    BulgeStep() = default;

    // A bulge at the `top` of an unreduced block is made from the two shifts.
    BulgeStep(Columns<T> h, int row, int top, int end, Complex<R> first_shift, Complex<R> second_shift)
        : row(row), is_first(row == top), has_three(row + 2 < end) {
        T x;
        if (is_first) {
            // This is a multiple of the first column of (H − σ₁)(H − σ₂).
            auto entry = [&](int i, int j) { return as_complex(h(row + i, row + j)); };
            const Complex<R> first_gap = entry(0, 0) - first_shift, second_gap = entry(0, 0) - second_shift;
            const R unit = fmax(size(second_gap) + size(entry(1, 0)), LEAST_SIZE<T>);
            const Complex<R> below = entry(1, 0) / unit;
            x = from_complex<T>(first_gap * (second_gap / unit) + entry(0, 1) * below);
            second = from_complex<T>((first_gap + (entry(1, 1) - second_shift)) * below);
            third = has_three ? from_complex<T>(entry(2, 1) * below) : T{};
        } else {
            x = h(row, row - 1), second = h(row + 1, row - 1), third = has_three ? h(row + 2, row - 1) : T{};
        }
        const auto reflection = ScaledReflection<T>::of(x, [&](R scale) { return squared(second * scale) + squared(third * scale); });
        const bool is_needed = is_nonzero(second) || is_nonzero(third);
        tau = is_needed ? reflection.tau : T{}, beta = is_needed ? number<T>(reflection.beta) : x;
        second = reflection.entry(second), third = reflection.entry(third);
    }

    // Multiplies a run of entries that are `stride` apart by the reflector, or by its conjugate.
    template <bool CONJUGATES>
    void mix(T* run, i64 stride) const {
        auto own = [](T x) { return CONJUGATES ? conj(x) : x; };
        const T x = run[0], y = run[stride], z = has_three ? run[2 * stride] : T{};
        const T weight = -own(tau) * plus_product(plus_product(x, y, own(second)), z, own(third));
        run[0] = x + weight, run[stride] = plus_product(y, weight, own(conj(second)));
        if (has_three) run[2 * stride] = plus_product(z, weight, own(conj(third)));
    }

    void reflect_rows(const Group& group, Columns<T> h, int end) const {
        group.each(row, end, [&](int j) { mix<true>(&h(row, j), 1); });
    }

    void reflect_columns(const Group& group, Columns<T> a, int first, int end) const {
        group.each(first, end, [&](int i) { mix<false>(&a(i, row), a.stride); });
    }

    // Clears the column that the bulge has left. Every lane must have read it.
    void clear(const Group& group, Columns<T> h) const {
        if (is_first || group.lane > 0) return;
        h(row, row - 1) = beta, h(row + 1, row - 1) = T{};
        if (has_three) h(row + 2, row - 1) = T{};
    }
};
