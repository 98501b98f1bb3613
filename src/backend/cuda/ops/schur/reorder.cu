// Moves chosen blocks to the top of a Schur form, with a block of threads for each member.
//
// In each round, every chosen block that stands just under one that is not changes places with it. Those swaps have no row in common.
#include "schur/similarity.cuh"

// The most swaps in a round.
constexpr int MOST_SWAPS = WARP;

template <class T>
struct Reordering {
    Matrix<T> t, q;
    Matrix<double> chosen;
    Matrix<u64> status;
    u64 staged;
};

template <class T>
__global__ __launch_bounds__(THREADS) void reorder_blocks(const Reordering<T> job) {
    __shared__ Similarity<T, IS_COMPLEX<T> ? 2 : 4> swaps[MOST_SWAPS];
    __shared__ int seams[MOST_SWAPS], count;
    const Group block(blockDim.x), warp(WARP);
    u64& status = *job.status.member(blockIdx.x).start;
    if (status != SOLVED) return;
    double* const chosen = job.chosen.member(blockIdx.x).start;
    Staging<T> staging(block, job.staged);
    const Columns<T> whole_t(job.t, blockIdx.x), whole_q(job.q, blockIdx.x), t = staging.place_for(whole_t), q = staging.place_for(whole_q);
    block.copy(t, whole_t), block.copy(q, whole_q);

    // Every swap raises a block, so the rounds end.
    bool has_failed = false;
    while (!has_failed) {
        if (threadIdx.x < WARP) {
            int found = 0;
            for (int k = threadIdx.x; k - warp.lane < t.rows; k += WARP) {
                const bool is_seam = 0 < k && k < t.rows && chosen[k] != 0 && chosen[k - 1] == 0 && !t.is_cut(k);
                const u32 votes = __ballot_sync(WHOLE_WARP, is_seam), place = found + __popc(votes & ((1u << warp.lane) - 1));
                if (is_seam && place < MOST_SWAPS) seams[place] = k;
                found += __popc(votes);
            }
            if (threadIdx.x == 0) count = lesser(found, MOST_SWAPS);
        }
        __syncthreads();
        if (count == 0) break;

        if (threadIdx.x < count) {
            auto& swap = swaps[threadIdx.x];
            const int seam = seams[threadIdx.x], upper = 1 + t.is_cut(seam - 1), lower = 1 + t.is_cut(seam + 1);
            const double flag = chosen[seam];
            swap.begin(t, seam - upper, upper + lower);
            has_failed = !swap.swap(upper);
            for (int i = 0; i < swap.order && !has_failed; ++i) chosen[swap.top + i] = i < lower ? flag : 0;
            if (has_failed) swap.order = 0;
        }
        const int active = count;
        has_failed = __syncthreads_or(has_failed);
        for (int k = threadIdx.x / WARP; k < active; k += block.size / WARP) swaps[k].apply_to_rows(warp, t, t.cols);
        __syncthreads();
        for (int k = threadIdx.x / WARP; k < active; k += block.size / WARP) swaps[k].apply_to_columns(warp, t, 0, q);
        __syncthreads();
    }
    block.copy(whole_t, t), block.copy(whole_q, q);
    if (has_failed && threadIdx.x == 0) status = UNSTABLE_SWAP;
}
