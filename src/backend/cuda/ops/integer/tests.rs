//! The kernels' arithmetic, compiled for the host, against exact arithmetic.

use std::process::Command;
use std::sync::LazyLock;

use libloading::Library;
use num_complex::{Complex32, Complex64, c64};
use num_rational::BigRational;
use num_traits::{ToPrimitive, Zero};

use super::Tables;
use crate::backend::integer::{MOST_DEPTH, Moduli};
use crate::types::element::{DType, HasDType, Widen};

static ON_HOST: LazyLock<Library> = LazyLock::new(|| {
    let (ops, folder) =
        (concat!(env!("CARGO_MANIFEST_DIR"), "/src/backend/cuda/ops"), tempfile::tempdir().unwrap());
    let file = folder.path().join("on_host.so");
    let flags =
        ["-std=c++17", "-O1", "-shared", "-fPIC", "-fpermissive", "-w", "-I.", "integer/on_host.cpp", "-o"];
    assert!(Command::new("g++").current_dir(ops).args(flags).arg(&file).status().unwrap().success());
    // SAFETY: the library runs no code when it is loaded.
    unsafe { Library::new(&file) }.unwrap()
});

/// A few entries, aligned as the kernels align complex numbers.
#[derive(Clone, Copy, Default)]
#[repr(C, align(16))]
struct Aligned<A>([A; 4]);

/// The product of two rows with these moduli, and whether it is certified.
fn product<A: Widen + HasDType + Default + Copy>(
    rows: &[Vec<Complex64>; 2],
    moduli: Moduli,
) -> (Complex64, bool) {
    type Product<A> = unsafe extern "C" fn(
        *mut Aligned<A>,
        *const Aligned<A>,
        *const Aligned<A>,
        i32,
        f32,
        &Tables,
    ) -> bool;
    let aligned = |chunk: &[Complex64]| {
        Aligned(std::array::from_fn(|k| chunk.get(k).map_or(A::default(), |&z| A::from_complex64(z))))
    };
    let ([x, y], depth) =
        (rows.each_ref().map(|row| Vec::from_iter(row.chunks(4).map(aligned))), rows[0].len());
    let (name, mut result) = (
        format!("{}_{}", if A::DTYPE.is_complex() { "complex" } else { "real" }, size_of::<A>()),
        Aligned::default(),
    );
    // SAFETY: the symbol is a pointer to a function of this type, which reads `depth` entries of each row.
    let is_certified = unsafe {
        let product = **ON_HOST.get::<*const Product<A>>(name.as_str()).unwrap();
        product(
            &raw mut result,
            x.as_ptr(),
            y.as_ptr(),
            depth as i32,
            tolerance(depth) as f32,
            Tables::of(moduli),
        )
    };
    (result.0[0].to_complex64(), is_certified)
}

fn tolerance(depth: usize) -> f64 {
    2.0 * (depth as f64).sqrt()
}

/// The exact error of a product, in units of the bound that a certificate promises.
fn error_over_bound(found: Complex64, [x, y]: &[Vec<Complex64>; 2], dtype: DType) -> f64 {
    // Every f64 is a whole multiple of the `unit`, and whole numbers add up much faster than fractions.
    let exact = |value: f64| BigRational::from_float(value).unwrap();
    let unit = exact(f64::from_bits(1));
    let whole = |value: f64| (exact(value) / &unit).to_integer();
    let [mut re, mut im] = [found.re, found.im].map(|part| whole(part) * whole(1.0));
    for (x, y) in x.iter().zip(y).filter(|(x, y)| !x.is_zero() && !y.is_zero()) {
        let [a, b, c, d] = [x.re, x.im, y.re, y.im].map(whole);
        (re, im) = (re - &a * &c + &b * &d, im - a * d - b * c);
    }
    let [re, im] = [re, im].map(|error| (BigRational::from(error) * &unit * &unit).to_f64().unwrap());
    let moduli = Vec::from_iter(x.iter().zip(y).map(|(x, y)| x.norm() * y.norm()).filter(|&term| term > 0.0));
    let bound =
        tolerance(x.len()).min(moduli.len() as f64) * dtype.epsilon() / 2.0 * moduli.iter().sum::<f64>();
    if re.hypot(im) == 0.0 { 0.0 } else { re.hypot(im) / bound }
}

/// Two rows of type `A`, whose parts are drawn by `part` from the row and the place.
fn rows<A: Widen>(depth: usize, mut part: impl FnMut(usize, usize) -> f64) -> [Vec<Complex64>; 2] {
    [0, 1].map(|row| {
        (0..depth).map(|k| A::from_complex64(c64(part(row, k), part(row, k))).to_complex64()).collect()
    })
}

fn holds_its_bound<A: Widen + HasDType + Default + Copy>() {
    let (mut rng, most_exponent) = (fastrand::Rng::with_seed(30), -A::DTYPE.least_normal().log2() as i32);
    let mut certified = [0; 2];
    for case in 0..400 {
        let (depth, spread, density) = (
            rng.usize(1..100),
            rng.choice([0, 0, 2, 6, 12, 40]).unwrap(),
            rng.choice([1.0, 1.0, 0.5, 0.05]).unwrap(),
        );
        let (offset, is_constant) = (rng.choice([-0.5, 0.0, 100.0]).unwrap(), case % 7 == 0);
        let scales = [(); 2].map(|()| {
            2_f64.powi(if case % 3 == 0 { rng.i32(-most_exponent - 20..most_exponent - 8) } else { 0 })
        });
        let constant = rng.f64();
        let rows = rows::<A>(depth, |row, _| {
            let value = if is_constant {
                constant
            } else {
                (rng.f64() + offset) / 3.0 * 0.5_f64.powi(rng.i32(0..=spread))
            };
            if rng.f64() < density { value * scales[row] } else { 0.0 }
        });
        for moduli in Moduli::choices(A::DTYPE) {
            let (found, is_certified) = product::<A>(&rows, moduli);
            assert!(
                !is_certified || error_over_bound(found, &rows, A::DTYPE) <= 1.0,
                "case {case}, {moduli:?}"
            );
            certified[usize::from(is_certified)] += 1;
        }
    }
    assert!(certified.iter().all(|&count| count > 150), "{certified:?}");
}

fn takes_what_it_should<A: Widen + HasDType + Default + Copy>() {
    let (mut rng, fewest) = (fastrand::Rng::with_seed(31), Moduli::fewest(A::DTYPE));
    let dense = rows::<A>(1000, |_, _| (rng.f64() - 0.5) / 3.0);
    let (found, is_certified) = product::<A>(&dense, fewest);
    assert!(is_certified && error_over_bound(found, &dense, A::DTYPE) < 0.05);

    // Small integers are exact, even if the sum is zero.
    let mut integers = rows::<A>(301, |_, _| f64::from(rng.i8(..)));
    let sum = |[x, y]: &[Vec<Complex64>; 2]| x.iter().zip(y).map(|(x, y)| x * y).sum::<Complex64>();
    assert_eq!(product::<A>(&integers, fewest), (sum(&integers), true));
    integers[0][0] = Complex64::ZERO;
    [integers[0][0], integers[1][0]] = [-sum(&integers), Complex64::ONE];
    assert_eq!(product::<A>(&integers, fewest), (Complex64::ZERO, true));

    // Equal rows make Cauchy–Schwarz tight. Their norms go through a whole binade, so that one comes close to wrapping around.
    for (step, moduli) in
        (256..512).flat_map(|step| Moduli::choices(A::DTYPE).map(move |moduli| (step, moduli)))
    {
        for (depth, sign) in
            [(1, 1.0), (3, -1.0)].into_iter().chain((step == 511).then_some((MOST_DEPTH, 1.0)))
        {
            let equal = rows::<A>(depth, |row, _| f64::from(step) * if row == 0 { sign } else { 1.0 });
            assert_eq!(product::<A>(&equal, moduli), (A::from_complex64(sum(&equal)).to_complex64(), true));
        }
    }

    for bad in [f64::NAN, f64::INFINITY] {
        let (found, is_certified) =
            product::<A>(&rows::<A>(40, |row, k| if (row, k) == (1, 17) { bad } else { 0.0 }), fewest);
        assert!(found.is_nan() && !is_certified);
    }
}

#[test]
#[ignore = "needs g++"]
fn a_certified_product_is_within_its_bound() {
    holds_its_bound::<f32>();
    holds_its_bound::<f64>();
    holds_its_bound::<Complex32>();
    holds_its_bound::<Complex64>();
}

#[test]
#[ignore = "needs g++"]
fn dense_rows_are_certified_and_integers_are_exact() {
    takes_what_it_should::<f32>();
    takes_what_it_should::<f64>();
    takes_what_it_should::<Complex32>();
    takes_what_it_should::<Complex64>();
}
