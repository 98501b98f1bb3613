// A panel of a Hermitian factorization with pivots. See `HermitianPanel` in pivoted.rs.
//
// Each thread keeps its own rows of W = L D. One block takes a member of a batch, and several share a single matrix. They meet once for each
// column that is searched, to agree on its largest entry.
#include "group.cuh"
#include "messages.cuh"

// The largest key so far. The first row wins a tie.
struct Best {
    double key;
    // What remains of its diagonal entry, if that may be a pivot.
    double rest;
    i64 row;

    void join(Best other) {
        if (other.key > key || (other.key == key && other.row < row)) *this = other;
    }
};

// What a thread knows of each of its rows: the criteria, what remains of the diagonal entry, and its place among the pivots, or −1.
struct Row {
    double weight, floor, bound, rest;
    i64 place;
};

// One column of W, and how its column of L follows: (own · w − cross · w′) / divisor, where w′ is its partner in a 2×2 pivot.
template <class T>
struct alignas(16) Pivot {
    T cross, below;
    Real<T> diagonal, own, divisor;
    int row, column, partner;
};

// One term of the update of a column: a weight, and the offset of the column of W that it multiplies. One load fetches both.
template <class T>
struct alignas(16) Term {
    T weight;
    i64 offset;
};

// How a panel has moved its rows, which are counted from its `first`: the source of each pivot, and the destination of the row that was in its place.
struct Moves {
    int first, count, sources[2 * WARP], destinations[2 * WARP];

    // Makes them all in one column, by a warp.
    template <class V>
    void make_in(V* column) const {
        V chosen[2], displaced[2];
        for (int half = 0, k = threadIdx.x % WARP; half < 2; ++half, k += WARP)
            if (k < count) chosen[half] = column[sources[k]], displaced[half] = column[k];
        __syncwarp();
        for (int half = 0, k = threadIdx.x % WARP; half < 2; ++half, k += WARP) {
            if (k < count) column[k] = chosen[half];
            if (k < count && destinations[k] >= count) column[destinations[k]] = displaced[half];
        }
    }
};

template <class T>
struct HermitianPanel {
    Matrix<T> a, l, w, x, y, below;
    Matrix<u64> order, rank;
    Matrix<double> criteria;
    Matrix<double> rows;
    Matrix<int> moves;
    // Two rounds of messages, with one from each block.
    Tagged<Best>* mail;
    int first, end;
    u32 blocks, keeps_rows, moves_a, is_rook;
};

template <class T>
struct Elimination {
    using R = Real<T>;
    const HermitianPanel<T>& job;
    const i64 member;
    const int part;
    int first, len, taken = 0;
    u32 round = 0;
    Matrix<T> a;
    // `w` is for reading other threads' rows, and `own` for this one's. That and `rows` are in shared memory if they fit.
    Columns<T> w, own;
    Row* rows;
    // These are in shared memory. `destinations` has the new place of each of the first rows, or −1.
    Pivot<T>* pivots;
    Term<T>* terms;
    int* destinations;

    explicit Elimination(const HermitianPanel<T>& job) : job(job), member(blockIdx.x / job.blocks), part(blockIdx.x % job.blocks), w(job.w, member), own(w) {
        first = job.first + (job.is_rook && job.first > 0 && is_nonzero(job.below.member(member).get(job.first - 1, 0)));
        len = job.l.rows - first, a = job.a.member(member), a.start += first * (a.row_stride + a.col_stride);
        const int width = job.end - job.first + 1;
        const int kept = !job.keeps_rows ? 0 : (job.blocks == 1 ? w.rows : blockDim.x) | 1, skipped = part * blockDim.x;
        pivots = dynamic_shared<Pivot<T>>(), terms = reinterpret_cast<Term<T>*>(pivots + width);
        T* const room = reinterpret_cast<T*>(terms + width);
        destinations = reinterpret_cast<int*>(room + kept * w.cols);
        rows = reinterpret_cast<Row*>(job.rows.member(member).start);
        if (kept > 0) {
            own.start = room - skipped, own.stride = kept;
            rows = reinterpret_cast<Row*>((reinterpret_cast<u64>(destinations + width) + 7) / 8 * 8) - skipped;
            if (job.blocks == 1) w = own;
        }
        for (int k = threadIdx.x; k < width; k += blockDim.x) destinations[k] = -1;
        each_row([&](int i) { rows[i].place = -1; });
        __syncthreads();
    }

    template <class Visit>
    void each_row(Visit visit) const {
        for (int i = part * blockDim.x + threadIdx.x; i < len; i += job.blocks * blockDim.x) visit(i);
    }

    T entry(int i, int j) const { return i < j ? conj(a.get(j, i)) : a.get(i, j); }

    static T multiplier(const Columns<T>& w, int i, const Pivot<T>& pivot) {
        return (pivot.partner == pivot.column ? w(i, pivot.column) : w(i, pivot.column) * pivot.own - w(i, pivot.partner) * pivot.cross) / pivot.divisor;
    }

    static Best over_block(Best best) {
        __shared__ Best of_warps[THREADS / WARP];
        // Numbers that are not negative are in the order of their bits.
        const u64 bits = best.key < 0 ? 0 : bit_cast<u64>(best.key) + 1;
        const u32 high = largest_word(u32(bits >> 32)), low = largest_word(bits >> 32 == high ? u32(bits) : 0);
        const u32 own = bits == (u64(high) << 32 | low) ? ~u32(best.row) : 0, first = largest_word(own);
        const int winner = __ffs(__ballot_sync(WHOLE_WARP, own == first)) - 1;
        best = {from_lane(best.key, winner), from_lane(best.rest, winner), ~first};
        __syncthreads();
        if (blockDim.x == WARP) return best;
        if (threadIdx.x % WARP == 0) of_warps[threadIdx.x / WARP] = best;
        __syncthreads();
        for (int warp = 0; warp < blockDim.x / WARP; ++warp) best.join(of_warps[warp]);
        return best;
    }

    // The best of all threads. It is also a barrier, after which each sees what the others have written.
    Best agree(Best best) {
        best = over_block(best);
        if (job.blocks == 1) return best;
        Tagged<Best>* const mail = job.mail + ++round % 2 * job.blocks;
        // This is weaker than `__threadfence`, and faster.
        auto fence = [] { asm volatile("fence.acq_rel.gpu;" ::: "memory"); };
        if (threadIdx.x == 0) fence(), mail[part].send(best, round);
        if (threadIdx.x < job.blocks) best = mail[threadIdx.x].receive(round), fence();
        return over_block(best);
    }

    // Brings column c of A up to date in a `column` of W, and visits its entries in the other rows that are left.
    template <class Visit>
    void fetch(int c, int column, Visit visit) {
        // The loads of the first row's entry and of the weights are in flight together.
        const int mine = part * blockDim.x + threadIdx.x;
        const T ahead = mine < len ? entry(mine, c) : T{};
        for (int k = threadIdx.x; k < taken; k += blockDim.x) terms[k] = {-conj(multiplier(w, c, pivots[k])), pivots[k].column * own.stride};
        __syncthreads();
        each_row([&](int i) {
            const bool is_left = rows[i].place < 0;
            T sum = i == mine ? ahead : entry(i, c), other{};
            const T* const row = &own(i, 0);
#pragma unroll 4
            for (int k = 0; k < taken; ++k) {
                const Term<T> term = terms[k];
                other = plus_product(other, row[term.offset], term.weight);
            }
            w(i, column) = own(i, column) = sum = is_left ? sum + other : T{};
            if (is_left && i != c) visit(i, sum);
        });
    }

    void take(Pivot<T> pivot) {
        if (threadIdx.x == 0) {
            pivots[taken] = pivot;
            if (pivot.row <= job.end - job.first) destinations[pivot.row] = taken;
        }
        each_row([&](int i) { if (i == pivot.row) rows[i].place = taken; });
        ++taken;
        __syncthreads();
    }

    void take(int row, int column, R diagonal) { take({T{}, T{}, diagonal, 1, diagonal == 0 ? 1 : diagonal, row, column, column}); }

    struct Candidate {
        int row, column, next;
        R diagonal, largest;
    };

    Candidate search(int c, int column) {
        Best best = {0, 0, c};
        fetch(c, column, [&](int i, T entry) { if (size(entry) > best.key) best = {size(entry), 0, i}; });
        best = agree(best);
        return {c, column, int(best.row), re(w(c, column)), R(best.key)};
    }

    // Two columns of W are free at any time. A search writes to the one that was not read last, so a slow block can still read that.
    void take_by_rook() {
        constexpr R ALPHA = 0.6403882032022076;
        for (int row = 0, free = 0, spare = 1, unused = 2; first + taken < job.end;) {
            while (destinations[row] >= 0) ++row;
            for (Candidate one = search(row, free);;) {
                if (!(fabs(one.diagonal) < ALPHA * one.largest)) {
                    take(one.row, one.column, one.diagonal);
                    free = spare, spare = unused++;
                    break;
                }
                const Candidate other = search(one.next, spare);
                // The entry that joins the two has been computed twice, so it may seem to be a little larger the second time.
                if (fabs(other.diagonal) < ALPHA * other.largest && other.largest <= one.largest * R(other.next == one.row ? 1.05 : 1)) {
                    const T below = w(other.row, one.column);
                    const R size = modulus(below), divisor = size * (one.diagonal / size * (other.diagonal / size) - 1);
                    take({below / size, below, one.diagonal, other.diagonal / size, divisor, one.row, one.column, other.column});
                    take({conj(below) / size, T{}, other.diagonal, one.diagonal / size, divisor, other.row, other.column, one.column});
                    free = unused++, spare = unused++;
                    break;
                }
                spare = one.column, one = other;
            }
        }
    }

    void take_from_diagonal() {
        const Matrix<double> criteria = job.criteria.member(member);
        const u64* const order = job.order.member(member).start + first;
        Best best = {-1};
        auto offer = [&](int i, R rest) {
            Row& row = rows[i];
            row.rest = rest;
            best.join(rest > row.floor ? Best{rest * row.weight, rest, i} : Best{row.bound, 0, i});
        };
        each_row([&](int i) {
            const i64 row = first == 0 ? i : lesser<u64>(order[i], criteria.rows - 1);
            rows[i] = {criteria.get(row, 0), criteria.get(row, 1), criteria.get(row, 2), 0, -1};
            offer(i, re(a.get(i, i)));
        });
        while (first + taken < job.end) {
            const Best chosen = agree(best);
            if (!(chosen.rest > 0)) break;
            const R pivot = chosen.rest, scale = 1 / sqrt(pivot);
            best = {-1};
            fetch(chosen.row, taken, [&](int i, T entry) { offer(i, R(rows[i].rest) - squared(entry * scale)); });
            take(chosen.row, taken, pivot);
        }
    }

    int destination(int i) const { return i < taken ? destinations[i] : rows[i].place < 0 ? i : rows[i].place; }

    void finish() {
        __syncthreads();
        if (threadIdx.x == 0 && taken < len) {
            for (int k = 0, displaced = 0; k < taken; ++k) {
                if (pivots[k].row < taken) continue;
                while (destinations[displaced] >= 0) ++displaced;
                destinations[displaced] = pivots[k].row;
            }
        }
        agree({});
        // The displaced rows and columns are read in the panel's columns, and written in the others.
        if (job.moves_a && taken < len) {
            each_row([&](int i) {
                const int place = destination(i);
                constexpr int AHEAD = 8;
                for (int start = 0; start < taken && place >= taken; start += AHEAD) {
                    auto moves = [&](int from) { return from < taken && destinations[from] >= taken && (i >= taken || place >= destinations[from]); };
                    T entries[AHEAD];
#pragma unroll
                    for (int k = 0; k < AHEAD; ++k) entries[k] = moves(start + k) ? entry(i, start + k) : T{};
#pragma unroll
                    for (int k = 0; k < AHEAD; ++k) {
                        if (!moves(start + k)) continue;
                        const int to = destinations[start + k];
                        a.set(greater(place, to), lesser(place, to), place < to ? conj(entries[k]) : entries[k]);
                    }
                }
            });
            agree({});
        }

        const Columns<T> l(job.l, member), x(job.x, member), y(job.y, member);
        u64* const order = job.order.member(member).start;
        each_row([&](int i) {
            const int place = destination(i);
            if (first == 0) order[place] = i;
            const int before = lesser(place, taken), updated = place < taken ? 0 : lesser(taken, x.cols);
#pragma unroll 2
            for (int k = 0; k < before; ++k) {
                const Pivot<T>& pivot = pivots[k];
                const T scaled = own(i, pivot.column), entry = job.is_rook ? multiplier(own, i, pivot) : scaled / sqrt(pivot.diagonal);
                l(first + place, first + k) = place == k + 1 && is_nonzero(pivot.below) ? T{} : entry;
                if (k < updated) x(first + place, k) = entry, y(first + place, k) = job.is_rook ? scaled : entry;
            }
            if (place < taken) l(first + place, first + place) = number<T>(job.is_rook ? pivots[place].diagonal : sqrt(pivots[place].diagonal));
            for (int k = updated; k < x.cols; ++k) x(first + place, k) = y(first + place, k) = T{};
        });
        if (part > 0) return;
        for (int k = threadIdx.x; k < taken && job.is_rook; k += blockDim.x) job.below.member(member).set(first + k, 0, pivots[k].below);
        if (first == 0) return;
        Moves& moves = *reinterpret_cast<Moves*>(job.moves.member(member).start);
        for (int k = threadIdx.x; k < taken; k += blockDim.x) moves.sources[k] = pivots[k].row, moves.destinations[k] = destinations[k];
        if (threadIdx.x == 0) moves.first = first, moves.count = taken;
    }
};

template <class T>
__global__ __launch_bounds__(THREADS) void hermitian_panel(const __grid_constant__ HermitianPanel<T> job) {
    Elimination<T> elimination(job);
    u64* const rank = job.rank.member(elimination.member).start;
    const bool goes_on = !job.is_rook && (job.first == 0 || *rank == job.first);
    if (job.is_rook) elimination.take_by_rook();
    else if (goes_on) elimination.take_from_diagonal();
    elimination.finish();
    if (goes_on && elimination.part == 0 && threadIdx.x == 0) *rank = job.first + elimination.taken;
}

// Makes a panel's moves in the columns before it, and in the order, with a warp for each column and `job.blocks` for each member.
template <class T>
__global__ __launch_bounds__(THREADS) void move_earlier_rows(const __grid_constant__ HermitianPanel<T> job) {
    const i64 member = blockIdx.x / job.blocks;
    const Moves& moves = *reinterpret_cast<const Moves*>(job.moves.member(member).start);
    const int j = blockIdx.x % job.blocks * (THREADS / WARP) + threadIdx.x / WARP;
    if (j < moves.first) moves.make_in(&Columns<T>(job.l, member)(moves.first, j));
    if (j == moves.first) moves.make_in(job.order.member(member).start + moves.first);
}

struct Inversion {
    Matrix<u64> places, order;
    i64 members;
};

__global__ __launch_bounds__(THREADS) void invert_permutation(const Inversion job) {
    const i64 index = i64(blockIdx.x) * THREADS + threadIdx.x, n = job.order.rows, member = index / n;
    if (member < job.members) job.places.member(member).set(lesser<u64>(job.order.member(member).get(index % n, 0), n - 1), 0, index % n);
}
