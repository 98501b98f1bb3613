// Band matrices, a column at a time, with a group of threads for each system.
//
// A block takes several systems. All its threads move a run of their columns through a ring in shared memory, which makes those accesses
// coalesced, and then each group works along that run. A band that is too wide for a ring is worked on where it lies.
#include "band/jobs.cuh"

// Some rows of one system, in a ring or where they lie.
template <class T>
struct Window {
    T* start;
    i64 row_stride, col_stride;
    int mask;

    T& operator()(int r, int j) const { return start[r * row_stride + (j & mask) * col_stride]; }
};

// The rings of a block's systems. An odd distance between them spreads the groups over the banks.
template <class T>
struct Rings {
    T* start;
    int rows, ring;

    Window<T> operator[](int local) const { return {start + local * (rows * ring | 1), 1, rows, ring - 1}; }
    T* end(int count) const { return start + count * (rows * ring | 1); }
};

template <class T>
Window<T> in_place(const Matrix<T>& all, i64 member) { return {all.member(member).start, all.row_stride, all.col_stride, -1}; }

template <class T>
int lu_step(const Group& group, Window<T> w, int j, int n, int below, int centre) {
    const int len = lesser(below, n - 1 - j), width = lesser(centre, n - 1 - j);
    int best = 0;
    T pivot = w(centre, j);
    const T old = pivot;
    for (int i = 1; i <= below; ++i) {
        const T entry = w(centre + i, j);
        if (i <= len && size(entry) > size(pivot)) best = i, pivot = entry;
    }
    if (!is_nonzero(pivot)) return 0;
    group.share(0, len + 1, [&](int i) { w(centre + i, j) = i == 0 ? pivot : over(i == best ? old : w(centre + i, j), pivot); });
    if (best > 0) group.share(1, width + 1, [&](int k) { exchange(w(centre - k, j + k), w(centre - k + best, j + k)); });
    group.each_entry(len, width, [&](int i, int k) {
        T& entry = w(centre + i - k, j + 1 + k);
        entry = plus_product(entry, -w(centre + 1 + i, j), w(centre - 1 - k, j + 1 + k));
    });
    group.sync();
    return best;
}

// A failed pivot is NaN, and so is the next. Only a diagonal matrix needs to be told so.
template <class T>
void cholesky_step(const Group& group, Window<T> w, int j, int n, int below) {
    const int len = lesser(below, n - 1 - j);
    const Real<T> pivot = re(w(0, j)), root = pivot > 0 ? sqrt(pivot) : not_a_number<Real<T>>();
    group.share(0, len + 1, [&](int i) { w(i, j) = i == 0 ? number<T>(root) : w(i, j) / root; });
    group.each_entry(len, len, [&](int i, int k) {
        if (i >= k) w(i - k, j + 1 + k) = plus_product(w(i - k, j + 1 + k), -w(1 + i, j), conj(w(1 + k, j)));
    });
    if (below == 0 && j + 1 < n && root != root) w(0, j + 1) = number<T>(root);
    group.sync();
}

template <class T>
__global__ __launch_bounds__(THREADS) void factor_band(const __grid_constant__ BandFactoring<T> job) {
    const Schedule& schedule = job.schedule;
    const bool is_lu = job.pivots.start, is_staged = schedule.ring > 0;
    const int n = job.packed.cols, below = job.below.rows, above = is_lu ? job.above.rows : 0;
    const int centre = is_lu ? below + above : 0, rows = centre + below + 1, ahead = greater(is_lu ? centre : below, 1);
    const Rings<T> rings = {dynamic_shared<T>(), rows, schedule.ring};
    const Rings<int> partners = {reinterpret_cast<int*>(rings.end(schedule.together)), 1, schedule.ring};
    auto whole = [&](int s) { return in_place(job.packed, schedule.system(s)); };
    auto window = [&](int s) { return is_staged ? rings[s] : whole(s); };
    auto given = [&](int s, int r, int j) {
        const int i = j + r - centre;
        if (i < 0 || i >= n || r < centre - above) return T{};
        if (r == centre) return job.main.member(schedule.system(s)).get(0, j);
        if (r < centre) return job.above.member(schedule.system(s)).get(r - centre + above, job.above_by_rows ? i : j);
        return job.below.member(schedule.system(s)).get(r - centre - 1, job.below_by_rows ? i : j);
    };

    const Group group(schedule.group);
    const int own = threadIdx.x / group.size;
    int loaded = schedule.first == 0 ? 0 : lesser(n - ahead, schedule.first) + ahead;
    if (is_staged) schedule.each(rows, schedule.first, loaded, [&](int s, int r, int j) { rings[s](r, j) = whole(s)(r, j); });
    for (int first = schedule.first, end; first < schedule.end; first = end) {
        end = first + lesser(schedule.run, schedule.end - first);
        const int needed = lesser(n - ahead, end) + ahead;
        schedule.each(rows, loaded, needed, [&](int s, int r, int j) { window(s)(r, j) = given(s, r, j); });
        loaded = needed;
        __syncthreads();
        for (int j = first; j < end && own < schedule.present(); ++j) {
            if (!is_lu) {
                cholesky_step(group, window(own), j, n, below);
                continue;
            }
            const int partner = j + lu_step(group, window(own), j, n, below, centre);
            if (group.lane == 0 && is_staged) partners[own](0, j) = partner;
            if (group.lane == 0 && !is_staged) job.pivots.member(schedule.system(own)).start[j] = partner;
        }
        __syncthreads();
        if (!is_staged) continue;
        schedule.each(rows, first, end == schedule.end ? loaded : end, [&](int s, int r, int j) { whole(s)(r, j) = rings[s](r, j); });
        if (is_lu) schedule.each(1, first, end, [&](int s, int, int j) { job.pivots.member(schedule.system(s)).start[j] = partners[s](0, j); });
        __syncthreads();
    }
}

template <class T>
__global__ __launch_bounds__(THREADS) void sweep_band(const __grid_constant__ BandSweeping<T> job) {
    const Schedule& schedule = job.schedule;
    const int n = job.x.rows, reach = job.packed.rows - 1, sides = job.x.cols;
    const bool is_staged = schedule.ring > 0, is_adjoint = job.is_adjoint, is_inverse = job.is_inverse;
    // A sweep that exchanges first changes or reads the entries ahead of it, and any other those behind it.
    const bool exchanges_first = is_inverse != is_adjoint;
    const int ahead = exchanges_first ? reach : 0, behind = reach - ahead, way = exchanges_first ? 1 : -1;
    const Rings<T> multipliers = {dynamic_shared<T>(), reach + 1, schedule.ring}, entries = {multipliers.end(schedule.together), 1, schedule.ring};
    const Rings<int> partners = {reinterpret_cast<int*>(entries.end(schedule.together)), 1, schedule.ring};
    auto member = [&](int s) { return sides == 1 ? schedule.system(s) : schedule.system(s) / sides; };
    auto column = [&](const Matrix<T>& all, int s) {
        return Window<T>{all.member(member(s)).start + (schedule.system(s) - member(s) * sides) * all.col_stride, 0, all.row_stride, -1};
    };
    auto partner_of = [&](int s, int j) {
        const i64 row = job.pivots.member(member(s)).get(j, 0), distance = job.is_turned ? row - (n - 1 - j) : row - j;
        return j + way * int(lesser<u64>(distance, lesser(reach, exchanges_first ? n - 1 - j : j)));
    };

    const Group group(schedule.group);
    const int own = threadIdx.x / group.size, skipped = job.is_unit;
    int stored = greater(schedule.first - behind, 0), loaded = schedule.first == 0 ? 0 : lesser(n - ahead, schedule.first) + ahead;
    if (is_staged) schedule.each(1, stored, loaded, [&](int s, int, int j) { entries[s](0, j) = column(job.x, s)(0, j); });
    for (int first = schedule.first, end; first < schedule.end; first = end) {
        end = first + lesser(schedule.run, schedule.end - first);
        const int needed = lesser(n - ahead, end) + ahead;
        schedule.each(1, loaded, needed, [&](int s, int, int j) { (is_staged ? entries[s] : column(job.x, s))(0, j) = column(job.b, s)(0, j); });
        loaded = needed;
        if (is_staged) {
            schedule.each(reach + 1, first, end, [&](int s, int r, int j) { if (r >= skipped) multipliers[s](r, j) = in_place(job.packed, member(s))(r, j); });
            if (job.pivots.start) schedule.each(1, first, end, [&](int s, int, int j) { partners[s](0, j) = partner_of(s, j); });
        }
        __syncthreads();
        if (own < schedule.present()) {
            const Window<T> x = is_staged ? entries[own] : column(job.x, own), t = is_staged ? multipliers[own] : in_place(job.packed, member(own));
            for (int j = first; j < end; ++j) {
                const int len = lesser(reach, exchanges_first ? n - 1 - j : j);
                const int partner = !job.pivots.start ? j : is_staged ? partners[own](0, j) : partner_of(own, j);
                auto scaled = [&](T entry) {
                    if (job.is_unit) return entry;
                    const T diagonal = is_adjoint ? conj(t(0, j)) : t(0, j);
                    return is_inverse ? over(entry, diagonal) : entry * diagonal;
                };
                const T old = x(0, j);
                T entry = exchanges_first ? scaled(x(0, partner)) : old, sum{};
                group.share(1, reach + 1, [&](int i) {
                    if (i > len) return;
                    const T neighbour = exchanges_first && j + i == partner ? old : x(0, j + way * i), factor = is_inverse ? -t(i, j) : t(i, j);
                    if (is_adjoint) sum = plus_product(sum, conj(factor), neighbour);
                    x(0, j + way * i) = is_adjoint ? neighbour : plus_product(neighbour, factor, entry);
                });
                if (is_adjoint) entry = entry + number<T>(group.sum(re(sum)), group.sum(im(sum)));
                if (group.lane == 0 && exchanges_first) x(0, j) = entry;
                if (group.lane == 0 && !exchanges_first) x(0, j) = x(0, partner), x(0, partner) = scaled(entry);
                group.sync();
            }
        }
        __syncthreads();
        if (!is_staged) continue;
        const int finished = end == schedule.end ? loaded : greater(end - behind, 0);
        schedule.each(1, stored, finished, [&](int s, int, int j) { column(job.x, s)(0, j) = entries[s](0, j); });
        stored = finished;
        __syncthreads();
    }
}
