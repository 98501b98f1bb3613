// The eigenvalues and eigenvectors of a Schur form, with a thread for each. The first thread of a conjugate pair takes both its vectors.
#include "schur/blocks.cuh"

// The member and the column of this thread.
struct Place {
    i64 member;
    int j;

    explicit Place(i64 order) {
        const i64 index = i64(blockIdx.x) * blockDim.x + threadIdx.x;
        member = index / order, j = index % order;
    }
};

template <class T>
struct ReadValues {
    Matrix<Complex<Real<T>>> values;
    Matrix<u64> places;
    Matrix<T> t;
    Matrix<double> unit;
    i64 members;
};

template <class T>
__global__ __launch_bounds__(THREADS) void read_eigenvalues(const ReadValues<T> job) {
    using R = Real<T>;
    const i64 member = Place(job.t.rows).member;
    const int j = Place(job.t.rows).j;
    if (member >= job.members) return;
    const Columns<T> t(job.t, member);
    auto imaginary_part = [](Columns<T> t, int k) { return im(t(k, k)) + t.frequency(k + 1) - t.frequency(k); };
    const R real = re(t(j, j)), imaginary = real == real ? imaginary_part(t, j) : real;
    int place = j;
    if (job.places.start) {
        // Ties keep their order, so the values of a real matrix stay in their pairs, even where a pair is repeated.
        place = 0;
        for (int k = 0; k < t.rows; ++k) {
            const R other = re(t(k, k));
            if (other < real || other > real) {
                place += other < real;
                continue;
            }
            const R height = imaginary_part(t, k);
            const bool is_tied = !(fabs(height) < fabs(imaginary) || fabs(height) > fabs(imaginary));
            place += !is_tied ? fabs(height) < fabs(imaginary) : IS_COMPLEX<T> && (height < 0) != (imaginary < 0) ? imaginary < 0 : k < j;
        }
        job.places.member(member).set(j, 0, place);
    }
    job.values.member(member).set(place, 0, Complex<R>{real, imaginary} * R(*job.unit.member(member).start));
}

// See `SchurForms::substitute`.
template <class T>
struct Substitution {
    Matrix<T> x, t, sums;
    i64 members, top, end;
};

template <class T>
__global__ __launch_bounds__(THREADS) void substitute(const Substitution<T> job) {
    using R = Real<T>;
    const Place place(job.t.rows);
    if (place.member >= job.members) return;
    const Columns<T> x(job.x, place.member), t(job.t, place.member), sums(job.sums, place.member);
    const int j = place.j, top = job.top - t.is_cut(job.top), end = job.end - t.is_cut(job.end), order = 1 + t.is_cut(j + 1);
    if (j < top || t.is_cut(j)) return;

    // T X = X Λ, where Λ = [a μ; −μ a] for a pair. The diagonal block of X is diagonal.
    const T own = t(j, j), mu = number<T>(t.frequency(j + 1));
    const Block<T> shift = Block<T>::of(order, order, [&](int i, int k) { return i == k ? -own : i < k ? -mu : mu; });
    if (j < end) x(j, j) = number<T>(1);
    if (j < end && order == 2) {
        const bool leads = size(t(j, j + 1)) >= size(t(j + 1, j));
        x(j + 1, j + 1) = leads ? over(mu, t(j, j + 1)) : number<T>(1);
        if (!leads) x(j, j) = -over(mu, t(j + 1, j));
    }
    auto scale_rows = [&](int first, int last, R scale) {
        for (int k = j; k < j + order && scale < 1; ++k)
            for (int i = first; i < last; ++i) x(i, k) = x(i, k) * scale;
    };

    const R least_pivot = fmax(EPSILON<T> * (size(own) + size(mu)), LEAST_SIZE<T>);
    const int known_end = lesser(j + order, end), first_summed = greater<i64>(job.top - 1, 0);
    R total = 1;
    for (int bottom = lesser(j, end); bottom > top;) {
        const int rows = 1 + t.is_cut(bottom - 1), i = bottom - rows;
        Block<T> found = Block<T>::of(rows, order, [&](int r, int c) { return j < end ? T{} : sums(i + r - first_summed, j + c + 1 - job.end) * total; });
        found.add_product(t, i, x, j, bottom, known_end);
        found = -found;
        const R scale = solve_block(found, Block<T>::of(t, i, i, rows, rows), shift, false, least_pivot);
        scale_rows(bottom, known_end, scale), found.store(x, i, j);
        total *= scale, bottom = i;
    }
    scale_rows(end, j + order, total);
}

// See `PackedVectors` in schur.rs.
template <class T>
struct Finishing {
    Matrix<Complex<Real<T>>> vectors;
    Matrix<T> entries, t;
    Matrix<u64> places;
    Matrix<double> exponents;
    i64 members;
};

// A group of lanes takes each vector.
template <class T>
__global__ __launch_bounds__(THREADS) void finish_eigenvectors(const Finishing<T> job) {
    using R = Real<T>;
    const int n = job.t.rows;
    const Group group(n > WARP ? WARP : 1);
    const i64 member = group.index() / n;
    const int j = group.index() % n;
    const Columns<T> entries(job.entries, member), t(job.t, member);
    if (member >= job.members || t.is_cut(j)) return;
    const bool is_pair = t.is_cut(j + 1);
    const double* const exponents = job.exponents.member(member).start;
    auto packed = [&](int i) { return Complex<R>{re(entries(i, j)), is_pair ? re(entries(i, j + 1)) : im(entries(i, j))}; };

    int highest = -(1 << 30), leader = 0;
    group.each(0, n, [&](int i) { if (size(packed(i)) > 0) highest = greater(highest, ilogb(max_part(packed(i))) + int(exponents[i])); });
    highest = group.largest(highest);
    auto entry = [&](int i) { return Complex<R>{scalbn(packed(i).re, int(exponents[i]) - highest), scalbn(packed(i).im, int(exponents[i]) - highest)}; };
    R own_largest = 0, squares = 0;
    group.each(0, n, [&](int i) {
        const R square = squared(entry(i));
        if (square > own_largest) own_largest = square, leader = i;
        squares += square;
    });
    const R largest = group.largest(own_largest);
    leader = -group.largest(own_largest == largest ? -leader : -n);

    const Complex<R> factor = conj(entry(leader)) / (sqrt(largest) * sqrt(group.sum(squares)));
    const Matrix<Complex<R>> vectors = job.vectors.member(member);
    auto place_of = [&](int k) { return lesser<u64>(job.places.member(member).get(k, 0), n - 1); };
    group.each(0, n, [&](int i) {
        Complex<R> finished = entry(i) * factor;
        if ((i == leader || !(is_pair || IS_COMPLEX<T>)) && finished.re == finished.re) finished.im = 0;
        vectors.set(i, place_of(j), finished);
        if (is_pair) vectors.set(i, place_of(j + 1), conj(finished));
    });
}
