// The passes of a product on integers. The int8 products between them are cuBLAS's.
//
// Eight neighbouring threads share a stretch of a row, and take its entries in turn. A warp then reads whole sectors in either
// layout. Each thread stores its entries side by side, which permutes the terms of both factors alike.

// NVRTC 12.0 declares `__dp4a`, but does not define it.
#if __CUDACC_VER_MAJOR__ < 13
unsigned dot_of_bytes(unsigned a, unsigned b, unsigned sum) {
    asm("dp4a.u32.u32 %0, %1, %2, %0;" : "+r"(sum) : "r"(a), "r"(b));
    return sum;
}
#define __dp4a dot_of_bytes
#endif

#include "integer/arithmetic.cuh"

// These mirror the constants in mod.rs.
constexpr int STRETCH = 128, WALKERS = 8, ENTRIES = STRETCH / WALKERS, CERTIFIED_COLUMNS = 16, JOINED_COLUMNS = 8;

// The rows of a factor. `spans` blocks share each of the `groups` of rows, and take its stretches in turn.
template <class T>
struct Rows {
    Matrix<T> entries;
    u32 spans, groups;
    // Whether neighbouring blocks take neighbouring rows, since those are neighbours in memory.
    u32 is_by_columns;

    i64 row() const { return i64(is_by_columns ? blockIdx.x % groups : blockIdx.x / spans) * (THREADS / WALKERS) + threadIdx.x / WALKERS; }
    int span() const { return is_by_columns ? blockIdx.x / groups : blockIdx.x % spans; }
    int stretches() const { return (entries.cols + STRETCH - 1) / STRETCH; }

    void load(T (&own)[ENTRIES], int stretch) const {
        const int first = stretch * STRETCH + threadIdx.x % WALKERS, end = row() < entries.rows ? entries.cols : 0;
#pragma unroll
        for (int k = 0; k < ENTRIES; ++k) own[k] = first + k * WALKERS < end ? entries.get(row(), first + k * WALKERS) : T{};
    }

    // Stores this thread's share of a stretch, given the byte for each of its entries.
    template <class Byte>
    void store(Matrix<u8> plane, int stretch, Byte byte) const {
        Vector<u32, ENTRIES / 4> words = {};
#pragma unroll
        for (int k = 0; k < ENTRIES; ++k) words.lane[k / 4] += byte(k) << k % 4 * 8;
        ::store(reinterpret_cast<decltype(words)*>(plane.start + row() * plane.col_stride + stretch * STRETCH)[threadIdx.x % WALKERS], words);
    }
};

template <class T>
struct Summarize {
    Rows<T> x;
    // The summaries of all rows over one span, and then those over the next.
    Summary* summaries;
    const Summary* earlier;
};

template <class T>
__global__ __launch_bounds__(THREADS) void summarize(const Summarize<T> job) {
    Summary own;
    for (int stretch = job.x.span(); stretch < job.x.stretches(); stretch += job.x.spans) {
        T entries[ENTRIES];
        job.x.load(entries, stretch);
        own = own + Summary::of(entries);
    }
#pragma unroll
    for (int distance = WALKERS / 2; distance > 0; distance /= 2) {
        auto beside = [&](auto value) { return __shfl_xor_sync(WHOLE_WARP, value, distance); };
        own = own + Summary{beside(own.exponent), beside(own.lowest_bit), beside(own.nonzeros), beside(own.sum), beside(own.squares)};
    }
    const i64 i = job.x.row(), rows = job.x.entries.rows;
    if (i < rows && threadIdx.x % WALKERS == 0) job.summaries[job.x.span() * rows + i] = job.earlier ? own + job.earlier[i] : own;
}

struct JoinSpans {
    Summary* summaries;
    const Summary* parts;
    i64 rows, spans;
};

__global__ __launch_bounds__(THREADS) void join_spans(const JoinSpans job) {
    const i64 i = i64(blockIdx.x) * THREADS + threadIdx.x;
    if (i >= job.rows) return;
    Summary total;
    for (int span = 0; span < job.spans; ++span) total = total + job.parts[span * job.rows + i];
    job.summaries[i] = total;
}

template <class T>
struct BoundBelow {
    Rows<T> x;
    const Summary* summaries;
    Matrix<u8> plane;
};

template <class T>
__global__ __launch_bounds__(THREADS) void bound_below(const BoundBelow<T> job) {
    if (job.x.row() >= job.x.entries.rows) return;
    const Summary row = job.summaries[job.x.row()];
    T entries[ENTRIES];
    job.x.load(entries, job.x.span());
    job.x.store(job.plane, job.x.span(), [&](int k) { return level_of(entries[k], row); });
}

template <class T>
struct TakeResidues {
    Rows<T> x;
    const Summary *summaries, *earlier;
    Matrix<u8> planes;
    Tables tables;
};

// The blocks begin with the last stretches, which are the new ones. A row whose scale has changed goes on through all the others.
template <class T>
__global__ __launch_bounds__(THREADS) void take_residues(const __grid_constant__ TakeResidues<T> job) {
    const i64 i = job.x.row();
    if (i >= job.x.entries.rows) return;
    const int quantum = job.summaries[i].quantum(job.tables.scale);
    const bool is_stale = job.earlier && job.earlier[i].quantum(job.tables.scale) != quantum;
    for (int stretch = job.x.stretches() - job.x.spans + job.x.span(); stretch >= 0; stretch -= job.x.spans) {
        T entries[ENTRIES];
        Word<T> wholes[ENTRIES][PARTS<T>];
        job.x.load(entries, stretch);
#pragma unroll
        for (int k = 0; k < ENTRIES * PARTS<T>; ++k) wholes[k / PARTS<T>][k % PARTS<T>] = part_of(entries[k / PARTS<T>], k % PARTS<T>).rounded(quantum);
#pragma unroll 1
        for (int l = 0; l < job.tables.count * PARTS<T>; ++l) {
            const Plane plane = job.tables.planes[l];
            job.x.store(job.planes.member(l), stretch, [&](int k) { return plane.residue(wholes[k]); });
        }
        if (!is_stale) break;
    }
}

// The int8 products for a block of a result. A block of threads takes a few columns of one tile, with a thread for each row.
struct Sums {
    Matrix<int> planes;
    const Summary *left, *right;

    u32 tiles_down() const { return (planes.rows + THREADS - 1) / THREADS; }
    i64 row() const { return i64(blockIdx.x % tiles_down()) * THREADS + threadIdx.x; }
    i64 first_column(int columns) const { return i64(blockIdx.x / tiles_down()) * columns; }
    const int* at(i64 j) const { return planes.start + row() + j * planes.col_stride; }
    u32& verdict(Matrix<u32> verdicts, i64 j) const { return verdicts.start[row() / THREADS + j / THREADS * verdicts.col_stride]; }
};

struct Certify {
    Sums sums;
    Matrix<u32> verdicts;
    // The scale of each choice of moduli.
    float scales[3];
    u32 choices;
    int depth;
    float tolerance;
};

template <class T>
__global__ __launch_bounds__(THREADS) void certify(const __grid_constant__ Certify job) {
    const i64 first = job.sums.first_column(CERTIFIED_COLUMNS);
    // A tile that has failed already need not be looked at again.
    if (__all_sync(WHOLE_WARP, __ldcg(&job.sums.verdict(job.verdicts, first)) == job.choices)) return;
    const int columns = job.sums.row() < job.sums.planes.rows ? lesser<i64>(job.sums.planes.cols - first, CERTIFIED_COLUMNS) : 0;
    const Summary x = columns > 0 ? job.sums.left[job.sums.row()] : Summary{};
    int levels[CERTIFIED_COLUMNS];
#pragma unroll
    for (int k = 0; k < CERTIFIED_COLUMNS; ++k) levels[k] = k < columns ? *job.sums.at(first + k) : 0;
    u32 choice = 0;
    for (; choice < job.choices; ++choice) {
        bool holds = true;
#pragma unroll
        for (int k = 0; k < CERTIFIED_COLUMNS; ++k)
            if (k < columns) holds &= is_certified<T>(x, job.sums.right[first + k], levels[k], job.depth, job.tolerance, job.scales[choice]);
        if (holds) break;
    }
    choice = largest_word(choice);
    if (choice > 0 && threadIdx.x % WARP == 0) atomicMax(&job.sums.verdict(job.verdicts, first), choice);
}

template <class T>
struct Reconstruct {
    Sums sums;
    Matrix<T> c;
    Matrix<u32> verdicts;
    Coefficient alpha, beta;
    // The diagonals of c that are written.
    i64 lowest, highest;
    u32 choice;
    Tables tables;
};

// The products pass through shared memory, so that c may be row- or column-major.
template <class T>
__global__ __launch_bounds__(THREADS) void reconstruct(const __grid_constant__ Reconstruct<T> job) {
    __shared__ T products[JOINED_COLUMNS][THREADS + 4];
    const i64 top = job.sums.row() - threadIdx.x, left = job.sums.first_column(JOINED_COLUMNS);
    if (job.verdicts.start && job.sums.verdict(job.verdicts, left) > job.choice) return;
    const int rows = lesser<i64>(job.c.rows - top, THREADS), cols = lesser<i64>(job.c.cols - left, JOINED_COLUMNS);
    auto nearby = [&](i64 diagonal) { return int(lesser<i64>(greater<i64>(diagonal + top - left, -THREADS), THREADS)); };
    const int lowest = nearby(job.lowest), highest = nearby(job.highest);
    auto is_written = [&](int i, int j) { return i < rows && j < cols && lowest <= j - i && j - i <= highest; };

    const Summary x = threadIdx.x < rows ? job.sums.left[job.sums.row()] : Summary{};
#pragma unroll 1
    for (int j = 0; j < cols; ++j) {
        if (!is_written(threadIdx.x, j)) continue;
        products[j][threadIdx.x] = reconstructed<T>(job.tables, job.sums.at(left + j), job.sums.planes.batch_stride, x, job.sums.right[left + j]);
    }
    __syncthreads();

    const bool across = job.c.runs_along_rows(), reads = !job.beta.is(0);
    auto for_each_entry = [&](auto visit) {
#pragma unroll
        for (int k = 0; k < JOINED_COLUMNS; ++k) {
            const int i = across ? (k * THREADS + threadIdx.x) / JOINED_COLUMNS : threadIdx.x, j = across ? threadIdx.x % JOINED_COLUMNS : k;
            if (is_written(i, j)) visit(k, i, j);
        }
    };
    T old[JOINED_COLUMNS];
    if (reads) for_each_entry([&](int k, int i, int j) { old[k] = job.c.get(top + i, left + j); });
    for_each_entry([&](int k, int i, int j) {
        const T term = job.alpha.times(products[j][i]);
        job.c.set(top + i, left + j, reads ? term + job.beta.times(old[k]) : term);
    });
}
