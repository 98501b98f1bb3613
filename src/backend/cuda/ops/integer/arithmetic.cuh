// The arithmetic of a product on integers: a row's summary, its rounding, its residues, the certificate, and the Chinese
// remainder theorem. Only the last step, which makes a result, has f64 instructions.
//
// Nothing here involves threads, so the tests also compile it for the host.
#pragma once
#include "matrix.cuh"

// These mirror the constants in tables.rs.
constexpr int MOST_MODULI = 17;
// The factor that covers the rounding errors of the f32 sums in a summary, and of the certificate itself.
constexpr float SLACK = 1 + 0x1p-7f;

template <class T> constexpr int PARTS = sizeof(T) / sizeof(Real<T>);
template <class T> constexpr int WIDTH = Format<Real<T>>::WIDTH;
template <class T> constexpr int MOST_EXPONENT = int(Format<Real<T>>::INFINITE >> Format<Real<T>>::FRACTION) / 2;
template <class T> using Word = typename Format<Real<T>>::Bits;

// 2ᵏ, but no less than 2⁻⁶⁰, whose square is still a normal number.
float power_of_two(int k) { return bit_cast<float>(u32(greater(k, -60) + 127) << 23); }

// A real number as ± digits · 2^(exponent + 1 − WIDTH). The exponent of one that is not finite is past MOST_EXPONENT.
template <class R>
struct Unpacked {
    Word<R> digits;
    int exponent;
    bool is_negative;

    explicit Unpacked(R x) {
        const Word<R> bits = bits_of(x);
        const int biased = (bits & Format<R>::MAGNITUDE) >> Format<R>::FRACTION;
        digits = bits << (WIDTH<R> - Format<R>::FRACTION) >> 1 | Word<R>(biased > 0) << (WIDTH<R> - 1);
        exponent = greater(biased, 1) - MOST_EXPONENT<R>;
        is_negative = bits >> (WIDTH<R> - 1);
    }

    // The modulus, in units of 2^unit.
    float size(int unit) const { return float(u32(digits >> (WIDTH<R> - 24))) * 0x1p-23f * power_of_two(exponent - unit); }

    // The nearest multiple of 2^quantum, as a whole number plus 2^(WIDTH − 1), so that it is never negative.
    Word<R> rounded(int quantum) const {
        const u32 shift = quantum - exponent + WIDTH<R> - 2;
        const Word<R> whole = shift < WIDTH<R> ? ((digits >> shift) + 1) >> 1 : 0;
        return (is_negative ? -whole : whole) ^ Word<R>(1) << (WIDTH<R> - 1);
    }
};

template <class T> Unpacked<Real<T>> part_of(T x, int part) { return Unpacked<Real<T>>(part == 0 ? re(x) : im(x)); }

template <class T>
float size_of(T x, int unit) {
    const float real = part_of(x, 0).size(unit), imaginary = part_of(x, 1).size(unit);
    const float square = real * real + imaginary * imaginary;
    return PARTS<T> == 1 ? real : square * rsqrtf(greater(square, 0x1p-126f));
}

// What rounding and the certificate need to know of a row. The norms are in units of 2^exponent, so they never overflow.
struct Summary {
    // The exponent of the largest entry, and that of the lowest bit that any entry has set.
    int exponent = -4096, lowest_bit = 4096;
    int nonzeros = 0;
    float sum = 0, squares = 0;

    template <class T, int COUNT>
    static Summary of(const T (&entries)[COUNT]) {
        Summary own;
#pragma unroll
        for (const T entry : entries) {
            bool is_nonzero = false;
#pragma unroll
            for (int p = 0; p < PARTS<T>; ++p) {
                const auto part = part_of(entry, p);
                const int last = WIDTH<T> == 32 ? __ffs(part.digits) : __ffsll(part.digits);
                own.exponent = greater(own.exponent, part.exponent);
                if (part.digits) own.lowest_bit = lesser(own.lowest_bit, part.exponent + last - WIDTH<T>), is_nonzero = true;
            }
            own.nonzeros += is_nonzero;
        }
#pragma unroll
        for (const T entry : entries) {
            const float size = size_of(entry, own.exponent);
            own.sum += size, own.squares += size * size;
        }
        // The sizes of subnormal numbers have lost digits, so the least normal number stands for them.
        if (own.nonzeros > 0) own.sum = greater(own.sum, 1.f), own.squares = greater(own.squares, 1.f);
        return own;
    }

    Summary operator+(Summary other) const {
        const int unit = greater(exponent, other.exponent);
        const float p = power_of_two(exponent - unit), q = power_of_two(other.exponent - unit);
        return {unit, lesser(lowest_bit, other.lowest_bit), nonzeros + other.nonzeros, p * sum + q * other.sum,
                p * p * squares + q * q * other.squares};
    }

    // The exponent of the least power of two δ for which ‖row / δ‖₂² · scale < 1.
    int quantum(float scale) const { return exponent + ((int(bits_of(squares * scale) >> 23) - 125) >> 1); }

    // The unit of the lower bounds. It goes by the mean entry, so that one large entry does not make the others count as zero.
    float step() const { return __fdividef(greater(sum, 1.f), 32.f * greater(nonzeros, 1)); }
};

constexpr int TOP_LEVEL = 127;

// A lower bound on the modulus of an entry, in steps of its row.
template <class T>
u32 level_of(T entry, Summary row) { return u32(lesser(__fdividef(size_of(entry, row.exponent), row.step()), float(TOP_LEVEL))); }

// A bound on Σ |eₖ| |yₖ|, where e is the error of rounding x. It is in the units of both rows.
template <class T>
float rounding_error(Summary x, Summary y, float scale) {
    constexpr float DIAGONAL = PARTS<T> == 1 ? 1 : 1.4143f;
    const int quantum = x.quantum(scale);
    // Zeros are not rounded, and no entry of y reaches twice the DIAGONAL. Half a quantum may be below 2⁻⁶⁰, so it has two factors.
    const float reach = lesser(y.sum, 2 * DIAGONAL * x.nonzeros), half = power_of_two(quantum - x.exponent + 30) * 0x1p-31f;
    return quantum <= x.lowest_bit ? 0 : DIAGONAL * half * reach;
}

// Whether rounding two rows changes their product by less than the native product may err. `levels` is the product of their lower
// bounds. docs/accuracy.md has the argument.
template <class T>
bool is_certified(Summary x, Summary y, int levels, int depth, float tolerance, float scale) {
    if (greater(x.exponent, y.exponent) > MOST_EXPONENT<T>) return false;
    if (x.nonzeros == 0 || y.nonzeros == 0) return true;
    // Within this range no term and no sum overflows, and no result is subnormal.
    const int exponent = x.exponent + y.exponent;
    if (exponent < 2 * WIDTH<T> - MOST_EXPONENT<T> || exponent > MOST_EXPONENT<T> - 20) return false;
    // A native sum of n nonzero terms errs by up to n roundoffs. One of those is spent on rounding the result.
    const int terms = greater(x.nonzeros + y.nonzeros - depth, levels / (TOP_LEVEL * TOP_LEVEL));
    const float roundoffs = lesser(tolerance, float(greater(terms, 1))) - 1;
    const float allowed = roundoffs * power_of_two(-1 - Format<Real<T>>::FRACTION) * (float(levels) * x.step() * y.step());
    return (rounding_error<T>(x, y, scale) + rounding_error<T>(y, x, scale)) * (SLACK * SLACK) <= allowed;
}

// The map from a whole number to its residue in one plane. A complex a + b i goes to a + b j, where j² ≡ −1.
struct Plane {
    // The residue of the place value of each byte, for each part. Four are packed in a word.
    u32 place_values[2][2];
    u32 offset, modulus, reciprocal;

    // The residue, between −128 and 127, as the byte that has its bits. The parts are as `rounded` gives them.
    template <class W, int COUNT>
    u32 residue(const W (&parts)[COUNT]) const {
        u32 sum = offset;
#pragma unroll
        for (int p = 0; p < COUNT; ++p) {
#pragma unroll
            for (int w = 0; w < int(sizeof(W) / 4); ++w) sum = __dp4a(u32(u64(parts[p]) >> 32 * w), place_values[p][w], sum);
        }
        return (sum - __umulhi(sum, reciprocal) * modulus) ^ 128;
    }
};

// The multiple of P / m that a residue modulo m is weighted by, where P is the product of the moduli.
struct Weight {
    u32 limbs[4];
    // The weight over P, in units of 2⁻³².
    u32 fraction;
};

struct Modulus {
    u32 value, reciprocal;
    // A multiple of the modulus that makes every sum positive.
    u32 offset;
    Weight weights[2];
};

// The constants for one number of moduli. tables.rs computes them.
struct Tables {
    Plane planes[2 * MOST_MODULI];
    Modulus moduli[MOST_MODULI];
    u32 minus_product[4];
    int count;
    // The reciprocal of the largest squared norm of a rounded row, which is below P / 2.
    float scale;
};

// A two's-complement integer of two or four words, rounded once, times 2^exponent.
float to_real(const u32 (&words)[2], int exponent) { return ldexpf(float(i64(u64(words[1]) << 32 | words[0])), exponent); }

double to_real(const u32 (&words)[4], int exponent) {
    u64 low = u64(words[1]) << 32 | words[0], high = u64(words[3]) << 32 | words[2];
    const u64 sign = high & 1ull << 63;
    if (sign) high = ~high + (low == 0), low = -low;
    // The bits that are shifted out leave a sticky bit.
    const int shift = 64 - __clzll(high);
    if (high) low = high << (64 - shift) | low >> shift | (low << (64 - shift) != 0);
    return bit_cast<double>(bits_of(ldexp(double(low), exponent + shift)) | sign);
}

// The product of two rounded rows, from the sums of their planes, which are `stride` apart. By Cauchy–Schwarz it is below P / 2, so
// it is Σ rᵢ wᵢ − q P for the nearest q. That is computed exactly, in wrapping arithmetic.
template <class T>
T reconstructed(const Tables& tables, const int* sums, i64 stride, Summary x, Summary y) {
    constexpr int LIMBS = WIDTH<T> / 16, MOST = WIDTH<T> == 32 ? 8 : 15 + PARTS<T>, FEWEST = WIDTH<T> == 32 ? 7 : MOST - 2;
    int loaded[MOST][PARTS<T>] = {};
#pragma unroll
    for (int l = 0; l < MOST; ++l) {
#pragma unroll
        for (int p = 0; p < PARTS<T>; ++p)
            if (l < FEWEST || l < tables.count) loaded[l][p] = sums[(l + p * tables.count) * stride];
    }
    Real<T> parts[2] = {};
#pragma unroll
    for (int p = 0; p < PARTS<T>; ++p) {
        u64 columns[LIMBS] = {}, quotient = 1ull << 31;
#pragma unroll
        for (int l = 0; l < MOST; ++l) {
            if (l >= FEWEST && l >= tables.count) break;
            const Modulus& m = tables.moduli[l];
            // The two planes of a complex product hold a + b j and a − b j.
            const u32 sum = m.offset + loaded[l][0] + (PARTS<T> == 1 ? 0 : (1 - 2 * p) * loaded[l][PARTS<T> - 1]);
            const u32 residue = sum - __umulhi(sum, m.reciprocal) * m.value;
            quotient += u64(residue) * m.weights[p].fraction;
#pragma unroll
            for (int w = 0; w < LIMBS; ++w) columns[w] += u64(residue) * m.weights[p].limbs[w];
        }
        u32 words[LIMBS];
        u64 carry = 0;
#pragma unroll
        for (int w = 0; w < LIMBS; ++w) {
            carry = (carry >> 32) + columns[w] + u64(u32(quotient >> 32)) * tables.minus_product[w];
            words[w] = u32(carry);
        }
        const bool is_finite = greater(x.exponent, y.exponent) <= MOST_EXPONENT<T>;
        parts[p] = is_finite ? to_real(words, x.quantum(tables.scale) + y.quantum(tables.scale)) : not_a_number<Real<T>>();
    }
    return number<T>(parts[0], parts[1]);
}
