// The parameters of the kernels of band matrices.
#pragma once
#include "group.cuh"

// How a launch is divided. It takes the steps from `first` to `end`, and leaves everything in global memory.
struct Schedule {
    i64 systems;
    int first, end;
    // The systems of a block, the threads of a group, the columns of a ring or else zero, and the steps of a run.
    int together, group, ring, run;

    i64 system(int local) const { return i64(blockIdx.x) * together + local; }
    int present() const { return lesser<i64>(together, systems - system(0)); }

    // Calls `visit(system, row, column)` for this thread's share of some columns of all the block's systems.
    template <class Visit>
    void each(int rows, int first_column, int end_column, Visit visit) const {
        const int lane = threadIdx.x % WARP, warp = threadIdx.x / WARP, warps = blockDim.x / WARP;
        if (together >= warps && rows <= 8) {
#pragma unroll 2
            for (int s = warp; s < present(); s += warps)
                for (int j = first_column + lane; j < end_column; j += WARP)
#pragma unroll 4
                    for (int r = 0; r < rows; ++r) visit(s, r, j);
        } else {
            for (int s = 0; s < present(); ++s)
                for (int e = threadIdx.x; e < rows * (end_column - first_column); e += blockDim.x) visit(s, e % rows, first_column + e / rows);
        }
    }
};

// See `Diagonals` and `factor_band` in banded.rs.
template <class T>
struct BandFactoring {
    Matrix<T> packed, main, above, below;
    Matrix<u64> pivots;
    Schedule schedule;
    u32 above_by_rows, below_by_rows;
};

// See `BandSweep` in banded.rs. A system is one column of x. The matrices have been turned over, so that every sweep goes forward, and the
// first row of `packed` is the main diagonal.
template <class T>
struct BandSweeping {
    Matrix<T> x, b, packed;
    Matrix<u64> pivots;
    Schedule schedule;
    u32 is_unit, is_adjoint, is_inverse, is_turned;
};
