// Tridiagonal matrices, with a thread for each system, which carries its elimination in registers.
//
// A block takes up to a warp's worth of systems, a tile of steps at a time. Its first warp only eliminates. The others are movers, which pass the tiles
// through shared memory, so that their accesses are coalesced. Meanwhile they store the last tile and load the next.
#include "band/jobs.cuh"

constexpr int MOVERS = 8 * WARP;
template <class T> constexpr int STEPS = sizeof(T) > 8 ? 16 : 32;
// One array's entries for all the systems and steps of a tile. The odd length spreads the systems over the banks.
template <class T> using Tile = T[WARP][STEPS<T> + 1];

// Like `over`. Division takes a slow path for a numerator of zero, and a solution that decays is nearly all zeros.
template <class T>
T quotient(T x, T y) {
    const T result = over(is_nonzero(x) ? x : y, y);
    return !is_nonzero(x) && size(y) > 0 ? x : result;
}

// Takes `n` steps of the block's `systems`. Each has a few slots: it finds `read(system, j, slot)` in the first IN, and leaves its results in the
// first OUT, for `write(system, j, slot, value)`.
template <int IN, int OUT, class T, class Read, class Step, class Write>
void march(Tile<T>* tiles, int systems, int n, Read read, Step step, Write write) {
    constexpr int TOGETHER = MOVERS / STEPS<T>, TURNS = WARP / TOGETHER;
    const int mover = int(threadIdx.x) - WARP, offset = mover % STEPS<T>;
    auto each_slot = [&](int slots, i64 first, auto visit) {
        if (first < 0 || first + offset >= n) return;
#pragma unroll
        for (int turn = 0; turn < TURNS; ++turn) {
            const int system = turn * TOGETHER + mover / STEPS<T>;
#pragma unroll
            for (int slot = 0; slot < slots; ++slot)
                if (system < systems) visit(turn, system, slot, int(first + offset));
        }
    };
    // The two kinds of warp have loops of their own, so that neither holds the other's registers. They meet twice for each tile.
    auto meet = [] { asm volatile("barrier.sync 0;" ::: "memory"); };
    if (mover >= 0) {
        T ahead[TURNS][IN], behind[TURNS][OUT];
        for (i64 first = -STEPS<T>; first - STEPS<T> < n; first += STEPS<T>) {
            each_slot(OUT, first - STEPS<T>, [&](int turn, int system, int slot, int) { behind[turn][slot] = tiles[slot][system][offset]; });
            each_slot(IN, first, [&](int turn, int system, int slot, int) { tiles[slot][system][offset] = ahead[turn][slot]; });
            meet();
            each_slot(OUT, first - STEPS<T>, [&](int turn, int system, int slot, int j) { write(system, j, slot, behind[turn][slot]); });
            each_slot(IN, first + STEPS<T>, [&](int turn, int system, int slot, int j) { ahead[turn][slot] = read(system, j, slot); });
            meet();
        }
        return;
    }
    for (i64 first = -STEPS<T>; first - STEPS<T> < n; first += STEPS<T>) {
        meet();
        if (threadIdx.x < systems && 0 <= first && first < n) {
            const int count = lesser<i64>(STEPS<T>, n - first);
            // The slots of a step are read during the one before it. Those of the spare column are never used.
            T next[IN], slots[IN > OUT ? IN : OUT];
            for (int slot = 0; slot < IN; ++slot) next[slot] = tiles[slot][threadIdx.x][0];
#pragma unroll 4
            for (int k = 0; k < count; ++k) {
                for (int slot = 0; slot < IN; ++slot) slots[slot] = next[slot], next[slot] = tiles[slot][threadIdx.x][k + 1];
                step(slots);
                for (int slot = 0; slot < OUT; ++slot) tiles[slot][threadIdx.x][k] = slots[slot];
            }
        }
        meet();
    }
}

template <class T>
__global__ __launch_bounds__(WARP + MOVERS, 2) void factor_tridiagonal(const __grid_constant__ BandFactoring<T> job) {
    __shared__ Tile<T> tiles[5];
    const i64 first = job.schedule.system(0);
    const int n = job.packed.cols, systems = job.schedule.present(), own = lesser<int>(threadIdx.x, systems - 1);
    // Step j reads row j + 1: to the left of the diagonal, on it, and to its right.
    auto read = [&](int s, i64 j, int slot) {
        if (j + (slot == 2 ? 2 : 1) >= n) return T{};
        if (slot == 0) return job.below.member(first + s).get(0, j + job.below_by_rows);
        return slot == 1 ? job.main.member(first + s).get(0, j + 1) : job.above.member(first + s).get(0, j + 2 - job.above_by_rows);
    };
    auto write = [&](int s, i64 j, int slot, T value) {
        // The last column has no multiplier.
        if (slot < 4) job.packed.member(first + s).set(slot, j, slot + 1 == job.packed.rows && j + 1 == n ? T{} : value);
        else job.pivots.member(first + s).start[j] = j + is_nonzero(value);
    };
    T diagonal = read(own, -1, 1);
    if (!job.pivots.start) {
        return march<2, 2>(tiles, systems, n, read, [&](T* slots) {
            const Real<T> root = re(diagonal) > 0 ? sqrt(re(diagonal)) : not_a_number<Real<T>>();
            const T multiplier = slots[0] / root;
            diagonal = number<T>(re(slots[1]) - squared(multiplier)), slots[0] = number<T>(root), slots[1] = multiplier;
        }, write);
    }
    // U is stored by columns, so a pivot's row waits: its entry beside the diagonal for one step, and its fill-in for two.
    T right = read(own, -1, 2), beside{}, fill[2] = {};
    march<3, 5>(tiles, systems, n, read, [&](T* slots) {
        const bool exchanges = size(slots[0]) > size(diagonal);
        T top[3] = {diagonal, right, T{}}, bottom[3] = {slots[0], slots[1], slots[2]};
        for (int k = 0; k < 3; ++k)
            if (exchanges) exchange(top[k], bottom[k]);
        const T multiplier = quotient(bottom[0], is_nonzero(top[0]) ? top[0] : number<T>(1));
        diagonal = plus_product(bottom[1], -multiplier, top[1]), right = plus_product(bottom[2], -multiplier, top[2]);
        slots[0] = fill[0], slots[1] = beside, slots[2] = top[0], slots[3] = multiplier, slots[4] = number<T>(exchanges);
        fill[0] = fill[1], fill[1] = top[2], beside = top[1];
    }, write);
}

// Solves with a unit factor that has pivots and one diagonal beside the main one, or with one that has no pivots and up to two.
template <class T>
__global__ __launch_bounds__(WARP + MOVERS, 2) void solve_tridiagonal(const __grid_constant__ BandSweeping<T> job) {
    __shared__ Tile<T> tiles[4];
    __shared__ int members[WARP], sides[WARP];
    const i64 first = job.schedule.system(0);
    const int n = job.x.rows, systems = job.schedule.present(), own = lesser<int>(threadIdx.x, systems - 1);
    if (threadIdx.x < systems) members[own] = (first + own) / job.x.cols, sides[own] = (first + own) % job.x.cols;
    __syncthreads();
    auto given = [&](int s, i64 i) { return i < n ? job.b.member(members[s]).get(i, sides[s]) : T{}; };
    auto factor = [&](int s, i64 j, int r) { return r < job.packed.rows ? job.packed.member(members[s]).get(r, j) : T{}; };
    auto write = [&](int s, i64 j, int, T value) { job.x.member(members[s]).set(j, sides[s], value); };
    if (job.is_adjoint) {
        T last{}, earlier{};
        auto read = [&](int s, i64 j, int slot) { return slot == 0 ? given(s, j) : slot > j + 1 ? T{} : factor(s, j, slot - 1); };
        return march<4, 1>(tiles, systems, n, read, [&](T* slots) {
            slots[0] = quotient(plus_product(plus_product(slots[0], -conj(slots[3]), earlier), -conj(slots[2]), last), conj(slots[1]));
            earlier = last, last = slots[0];
        }, write);
    }
    T entry = given(own, 0);
    if (job.pivots.start) {
        auto read = [&](int s, i64 j, int slot) {
            if (slot < 2) return slot == 0 ? given(s, j + 1) : factor(s, j, 1);
            // A pivot is compared in its last word, which stands in the slot as it is, so that nothing waits for the load.
            Vector<u32, sizeof(T) / 4> words = {{u32(job.pivots.member(members[s]).get(j, 0))}};
            return bit_cast<T>(words);
        };
        u32 row = 0;
        return march<3, 1>(tiles, systems, n, read, [&](T* slots) {
            if (bit_cast<Vector<u32, sizeof(T) / 4>>(slots[2]).lane[0] == row++) exchange(entry, slots[0]);
            entry = plus_product(entry, -slots[1], slots[0]);
        }, write);
    }
    T following = given(own, 1);
    auto read = [&](int s, i64 j, int slot) { return slot == 0 ? given(s, j + 2) : factor(s, j, slot - 1); };
    march<4, 1>(tiles, systems, n, read, [&](T* slots) {
        const T solved = quotient(entry, slots[1]);
        entry = plus_product(following, -slots[2], solved), following = plus_product(slots[0], -slots[3], solved), slots[0] = solved;
    }, write);
}
