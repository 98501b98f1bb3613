// Runs the arithmetic of a product on integers on the host, for tests.rs. It is the very header that the kernels include.
#include <cmath>
#include <cstring>
#include <vector>

using std::ldexp;

// What the headers take from CUDA. The functions that only other kernels use are left undeclared.
#define asm(...)
#define __shared__
struct uint2 { unsigned x, y; };
struct uint4 { unsigned x, y, z, w; };
struct { unsigned x; } threadIdx;
int __ffs(int x) { return __builtin_ffs(x); }
int __ffsll(long long x) { return __builtin_ffsll(x); }
int __clzll(long long x) { return x ? __builtin_clzll(x) : 64; }
float __fdividef(float a, float b) { return a / b; }
float rsqrtf(float x) { return 1 / sqrtf(x); }
unsigned __umulhi(unsigned a, unsigned b) { return 1ull * a * b >> 32; }
unsigned __dp4a(unsigned a, unsigned b, unsigned sum) {
    for (int shift = 0; shift < 32; shift += 8) sum += (a >> shift & 255) * (b >> shift & 255);
    return sum;
}

#include "integer/arithmetic.cuh"

template <class T>
Summary summary_of(const T* row, int depth) {
    Summary total;
    for (int first = 0; first < depth; first += 16) {
        T entries[16] = {};
        memcpy(entries, row + first, lesser(16, depth - first) * sizeof(T));
        total = total + Summary::of(entries);
    }
    return total;
}

template <class T>
signed char residue_of(T entry, int quantum, const Plane& plane) {
    Word<T> wholes[PARTS<T>];
    for (int p = 0; p < PARTS<T>; ++p) wholes[p] = part_of(entry, p).rounded(quantum);
    return plane.residue(wholes);
}

template <class T>
bool product(T* result, const T* x, const T* y, int depth, float tolerance, const Tables* tables) {
    const Summary left = summary_of(x, depth), right = summary_of(y, depth);
    std::vector<int> sums(tables->count * PARTS<T>);
    int levels = 0;
    for (int k = 0; k < depth; ++k) {
        levels += level_of(x[k], left) * level_of(y[k], right);
        for (size_t l = 0; l < sums.size(); ++l)
            sums[l] += residue_of(x[k], left.quantum(tables->scale), tables->planes[l]) *
                       residue_of(y[k], right.quantum(tables->scale), tables->planes[l]);
    }
    *result = reconstructed<T>(*tables, sums.data(), 1, left, right);
    return is_certified<T>(left, right, levels, depth, tolerance, tables->scale);
}

// Each writes Σ xₖ yₖ, and returns whether that is certified.
extern "C" {
auto *real_4 = product<float>;
auto *real_8 = product<double>;
auto *complex_8 = product<Complex<float>>;
auto *complex_16 = product<Complex<double>>;
}
