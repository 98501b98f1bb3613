//! The moduli of a product on integers, and the constants that the kernels need for them.

use std::array::from_fn;
use std::sync::OnceLock;

use crate::backend::cuda::jit::kernel::mirror;
use crate::backend::integer::Moduli;

/// `MOST_MODULI` and `SLACK` in arithmetic.cuh.
const MOST_MODULI: usize = 17;
const SLACK: f64 = 1.0 + 1.0 / 128.0;

/// The largest pairwise coprime numbers whose residues fit a byte.
const REAL: [u32; 16] = [256, 255, 253, 251, 247, 241, 239, 233, 229, 227, 223, 217, 211, 199, 197, 193];
/// The largest such numbers modulo which −1 has a square root `j`. Then `a + b i ↦ (a + b j, a − b j)` preserves products, so a complex
/// product takes two real ones for each modulus.
const COMPLEX: [u32; MOST_MODULI] =
    [241, 233, 229, 221, 205, 197, 193, 181, 173, 157, 149, 137, 113, 109, 101, 97, 89];

mirror! {
    /// `Plane` in arithmetic.cuh.
    #[derive(Clone, Copy, Default)]
    struct Plane {
        place_values: [[u32; 2]; 2],
        offset: u32,
        modulus: u32,
        reciprocal: u32,
    }

    /// `Weight` in arithmetic.cuh.
    #[derive(Clone, Copy, Default)]
    struct Weight {
        limbs: [u32; 4],
        fraction: u32,
    }

    /// `Modulus` in arithmetic.cuh.
    #[derive(Clone, Copy, Default)]
    struct Modulus {
        value: u32,
        reciprocal: u32,
        offset: u32,
        weights: [Weight; 2],
    }

    /// `Tables` in arithmetic.cuh.
    #[derive(Clone, Copy)]
    pub(super) struct Tables {
        planes: [Plane; 2 * MOST_MODULI],
        moduli: [Modulus; MOST_MODULI],
        minus_product: [u32; 4],
        count: u32,
        pub scale: f32,
    }
}

impl Tables {
    pub fn of(moduli: Moduli) -> &'static Self {
        static KNOWN: [[OnceLock<Tables>; 1 + MOST_MODULI]; 2] =
            [const { [const { OnceLock::new() }; _] }; _];
        KNOWN[usize::from(moduli.dtype.is_complex())][moduli.count()].get_or_init(|| Self::new(moduli))
    }

    fn new(moduli: Moduli) -> Self {
        let (is_complex, count, width) =
            (moduli.dtype.is_complex(), moduli.count(), 8 * moduli.dtype.part().size() as u32);
        let values = if is_complex { &COMPLEX[..count] } else { &REAL[..count] };
        let product: u128 = values.iter().copied().map(u128::from).product();
        // A rounded entry must also fit a signed word.
        let largest_squares = (product / 2).min(1 << (2 * width - 2));
        let mut tables = Self {
            planes: [Plane::default(); _],
            moduli: [Modulus::default(); _],
            minus_product: limbs(product.wrapping_neg()),
            count: count as u32,
            scale: (SLACK * SLACK / largest_squares as f64) as f32,
        };
        for (l, &m) in values.iter().enumerate() {
            let root = if is_complex { solve(m, |j| j * j + 1) } else { 0 };
            tables.planes[l] = Plane::new(m, root, width);
            tables.planes[count + l] = Plane::new(m, m - root, width);
            // The sum of a complex product's two planes is 2 a, and their difference is 2 b j.
            let divisors = if is_complex { [2, 2 * root] } else { [1; 2] };
            tables.moduli[l] = Modulus {
                value: m,
                reciprocal: u32::MAX / m,
                offset: (1_u32 << 30).next_multiple_of(m),
                weights: divisors.map(|divisor| Weight::new(m, product / u128::from(m), divisor)),
            };
        }
        tables
    }
}

impl Plane {
    /// The plane in which `i` is the `root`, for parts of this `width` in bits.
    fn new(m: u32, root: u32, width: u32) -> Self {
        let power = |bits: u32, factor: u32| ((u128::from(factor) << bits) % u128::from(m)) as u32;
        let packed = |factor: u32| {
            [0, 32]
                .map(|word| u32::from_le_bytes(from_fn(|byte| power(word + 8 * byte as u32, factor) as u8)))
        };
        // The offset takes away the bias of both parts, and adds the 128 that centres the residue.
        let offset = 128 + m - power(width - 1, 1 + root);
        Self { place_values: [1, root].map(packed), offset, modulus: m, reciprocal: u32::MAX / m + 1 }
    }
}

impl Weight {
    /// The multiple of the `others`' product that is `1 / divisor` modulo `m`.
    fn new(m: u32, others: u128, divisor: u32) -> Self {
        let factor = (others % u128::from(m)) as u32 * divisor;
        let inverse = solve(m, |y| y * factor + m - 1);
        Self {
            limbs: limbs(others * u128::from(inverse)),
            fraction: ((u64::from(inverse) << 32) / u64::from(m)) as u32,
        }
    }
}

/// The least `x` for which `f(x) ≡ 0` modulo `m`.
fn solve(m: u32, f: impl Fn(u32) -> u32) -> u32 {
    (0..m)
        .find(|&x| f(x).is_multiple_of(m))
        .expect("the moduli are coprime, and −1 is a square for the complex ones")
}

fn limbs(value: u128) -> [u32; 4] {
    from_fn(|limb| (value >> (32 * limb)) as u32)
}
