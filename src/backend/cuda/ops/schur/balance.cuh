// Balancing, as `Balancing` in schur.rs describes it.
#pragma once
#include "group.cuh"

struct Balancing {
    Matrix<double> record, unit;
    Matrix<u64> status;
    // The most sweeps. It is zero if the matrix is only permuted.
    u64 sweeps;
};

// The columns of the record. The last counts each row's nonzero entries.
enum { EXPONENT, NORM, ORIGIN, COUNT };

template <class T>
struct Balancer {
    using R = Real<T>;
    static constexpr int HIGHEST = IS_SINGLE<T> ? 126 : 1022, HEADROOM = IS_SINGLE<T> ? 40 : 450;
    // The binary logarithm of the least ratio of two norms at which scaling takes 5% off their sum.
    static constexpr float LEAST_IMBALANCE = 1.22f;

    Group group;
    Columns<T> a;
    Columns<double> record;
    // The rows that are not isolated, and the exponent of the unit so far.
    int top, end, exponent;

    Balancer(Group group, Columns<T> a, Columns<double> record) : group(group), a(a), record(record), top(0), end(a.rows), exponent(0) {}

    static R power_of_two(int k) { return scalbn(R(1), k); }

    // Returns whether the matrix is finite. A large one is scaled down only after its balance, or its least entries might underflow.
    bool begin() {
        group.share(0, a.rows, [&](int i) { record(i, EXPONENT) = record(i, NORM) = 0, record(i, ORIGIN) = i; });
        const R largest = peak();
        if (largest == infinity<R>()) return false;
        if (largest < 1) normalize(largest);
        isolate(true), isolate(false);
        return true;
    }

    // Evens out each row that is not isolated with its column in turn, and returns whether any has changed.
    bool sweep() {
        bool has_changed = false;
        for (int i = top; i < end; ++i) {
            const float gap = log_norm(&a(i, 0), a.stride) - log_norm(&a(0, i), 1);
            if (!(LEAST_IMBALANCE <= fabsf(gap) && fabsf(gap) < infinity<float>())) continue;
            // The line that grows has entries in the isolated rows or columns too, which must not overflow.
            R growing = 0;
            group.each(0, a.rows, [&](int j) { growing = fmax(growing, max_part(gap > 0 ? a(j, i) : a(i, j))); });
            const int room = lesser(greater(HIGHEST - ilogb(group.largest(growing)), 0), HIGHEST);
            const int k = lesser(greater(int(roundf(gap / 2)), -room), room);
            const R up = power_of_two(k), down = power_of_two(-k);
            group.share(0, a.rows, [&](int j) {
                if (j == i) record(int(record(i, ORIGIN)), EXPONENT) += k;
                else a(j, i) = a(j, i) * up, a(i, j) = a(i, j) * down;
            });
            has_changed |= k != 0;
        }
        return has_changed;
    }

    // Returns the unit.
    double finish() {
        normalize(peak());
        R squares = 0;
        group.each_entry(end - top, end - top, [&](int i, int j) { squares += squared(a(top + i, top + j)); });
        const double norm = sqrt(group.sum(squares));
        group.share(top, end, [&](int i) { record(i, NORM) = norm; });
        return power_of_two(exponent);
    }

    // The largest |Re| or |Im|, which is infinite if any entry is not finite.
    R peak() const {
        R largest = 0;
        group.each_entry(a.rows, a.cols, [&](int i, int j) { largest = size(a(i, j)) >= 0 ? fmax(largest, max_part(a(i, j))) : infinity<R>(); });
        return group.largest(largest);
    }

    // Divides by a power of two that leaves the largest entry at least one, and no sum of squares out of range.
    void normalize(R largest) {
        const int k = largest == 0 ? 0 : greater(lesser(ilogb(largest), greater(ilogb(largest) - HEADROOM, 0)), -HIGHEST - exponent);
        const R factor = power_of_two(-k);
        group.sync();
        if (k != 0) group.each_entry(a.rows, a.cols, [&](int i, int j) { a(i, j) = a(i, j) * factor; });
        group.sync();
        exponent += k;
    }

    // Moves rows that are zero off the diagonal to the bottom, or else such columns to the left.
    void isolate(bool takes_rows) {
        auto is_coupled = [&](int i, int j) { return i != j && is_nonzero(takes_rows ? a(i, j) : a(j, i)); };
        // Nearly every row of a dense matrix shows at once that it stays.
        int has_empty = 0;
        group.each(top, end, [&](int i) {
            int j = top;
            while (j < end && !is_coupled(i, j)) ++j;
            has_empty |= j == end;
        });
        if (!group.largest(has_empty)) return;
        group.share(top, end, [&](int i) {
            int count = 0;
            for (int j = top; j < end; ++j) count += is_coupled(i, j);
            record(i, COUNT) = count;
        });
        for (;;) {
            // The last empty row is taken, or the first empty column.
            int rank = 0;
            group.each(top, end, [&](int i) { rank = greater(rank, record(i, COUNT) > 0 ? 0 : takes_rows ? i + 1 : a.rows - i); });
            if ((rank = group.largest(rank)) == 0) return;
            const int from = takes_rows ? rank - 1 : a.rows - rank, to = takes_rows ? --end : top++;
            if (from != to) {
                group.share(0, a.rows, [&](int j) { exchange(a(from, j), a(to, j)); });
                group.share(0, a.rows, [&](int j) { exchange(a(j, from), a(j, to)); });
                group.share(ORIGIN, COUNT + 1, [&](int j) { exchange(record(from, j), record(to, j)); });
            }
            group.share(top, end, [&](int i) { record(i, COUNT) -= is_coupled(i, to); });
        }
    }

    // The binary logarithm of the norm of a row or column, without its isolated part.
    float log_norm(const T* line, i64 stride) const {
        auto squares_at = [&](R scale) {
            R squares = 0;
            group.each(top, end, [&](int j) { squares += squared(line[j * stride] * scale); });
            return group.sum(squares);
        };
        constexpr int SHIFT = IS_SINGLE<T> ? 90 : 600;
        R squares = squares_at(1);
        const int shift = squares < LEAST_SIZE<T> ? SHIFT : squares == infinity<R>() ? -SHIFT : 0;
        if (shift != 0) squares = squares_at(power_of_two(shift));
        return squares == 0 ? -infinity<float>() : (ilogb(squares) + log2f(squares / binade(squares))) / 2 - shift;
    }
};
