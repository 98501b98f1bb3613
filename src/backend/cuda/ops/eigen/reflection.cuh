// Householder reflectors for a matrix whose largest entry is about one.
#pragma once
#include "matrix.cuh"

constexpr int BANDWIDTH = WARP;

// A sum of squares below this may have lost digits to underflow, and its root is far below rounding.
template <class R>
constexpr R NEGLIGIBLE_SQUARES = sizeof(R) == 4 ? R(0x1p-100) : R(0x1p-900);

// I − τ v vᴴ, whose adjoint takes (α, x) to (β, 0). Its vector is (1, factor · x).
template <class T>
struct ScaledReflection {
    using R = Real<T>;
    T tau, factor;
    R beta;

    static ScaledReflection of(T alpha, R squares_of_x) {
        const R squares = squared(alpha) + squares_of_x;
        if (squares < NEGLIGIBLE_SQUARES<R> || (squares_of_x == 0 && im(alpha) == 0)) return {T{}, T{}, re(alpha)};
        const R beta = -copysign(sqrt(squares), re(alpha));
        const T gap = alpha - number<T>(beta);
        return {-gap / beta, conj(gap) / squared(gap), beta};
    }
};
