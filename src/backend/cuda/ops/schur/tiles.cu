// Tiles of an equation between Schur forms, with a block of threads for each tile of each member.
//
// A block of the solution depends on those under it and to its left. So a wave goes from the bottom left corner, with a thread for each row.
#include "schur/blocks.cuh"

// This mirrors the constant in mod.rs.
constexpr int MOST_TILES = 64;

enum Kind : u32 { SYLVESTER, STEIN, ROOT };

// See `Equation` in schur.rs. For a root, a and b are x.
template <class T>
struct Tiles {
    Matrix<T> x, a, b, xb;
    // The first row, the end of the rows, the first column and the end of the columns.
    int bounds[MOST_TILES][4];
    u32 count;
    Kind kind;
};

template <class T>
__global__ __launch_bounds__(THREADS) void solve_tiles(const __grid_constant__ Tiles<T> job) {
    const Group group(blockDim.x);
    const i64 member = blockIdx.x / job.count;
    const int* const bounds = job.bounds[blockIdx.x % job.count];
    const int top = bounds[0], bottom = bounds[1], left = bounds[2], right = bounds[3];
    const Columns<T> x(job.x, member), a(job.a, member), b(job.b, member), xb(job.xb, member);
    // In a diagonal tile of a root, the terms of A X and of X B are the same ones.
    const bool is_diagonal_of_root = job.kind == ROOT && top == left;
    for (int wave = 0; wave < (bottom - top) + (right - left) - 1; ++wave) {
        group.share(top, bottom, [&](int i) {
            const int last = left + wave - (bottom - 1 - i);
            if (last < left || last >= right || a.is_cut(i) || b.is_cut(last + 1)) return;
            const int rows = 1 + a.is_cut(i + 1), cols = 1 + b.is_cut(last), j = last + 1 - cols;
            if (is_diagonal_of_root && j < i + rows) return;
            const Block<T> of_a = Block<T>::of(a, i, i, rows, rows), of_b = Block<T>::of(b, j, j, cols, cols);
            Block<T> found = Block<T>::of(x, i, j, rows, cols);
            if (job.kind == STEIN) {
                Block<T> sums = Block<T>::of(xb, i, j, rows, cols);
                sums.add_product(x, i, b, j, left, j);
                found.add_product(a, i, xb, j, i + rows, bottom), found.add_product(of_a, sums);
                solve_block(found, of_a, of_b, true, 0);
                sums.add_product(found, of_b), sums.store(xb, i, j);
            } else {
                found = -found;
                found.add_product(a, i, x, j, i + rows, is_diagonal_of_root ? j : bottom);
                if (!is_diagonal_of_root) found.add_product(x, i, b, j, left, j);
                found = -found;
                solve_block(found, of_a, of_b, false, 0);
            }
            found.store(x, i, j);
        });
    }
}
