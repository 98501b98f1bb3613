//! What the tests share: places and layouts for operands, test matrices, and LAPACK's ratios.

mod double_double;
mod exact;
mod gallery;
mod matrices;
mod placed;

use std::process::Command;

pub use double_double::*;
pub use exact::*;
pub use gallery::*;
pub use matrices::*;
pub use ndarray::{Array, Array1, Array2, Array3, ArrayD, Axis, Ix2, IxDyn, ShapeBuilder, arr0, array, s};
pub use ndarray_accel::prelude::*;
pub use ndarray_accel::{Element, Error, bf16, f16};
pub use num_complex::{Complex, Complex32, Complex64, c64};
pub use placed::*;

/// The device under test. If `NDARRAY_ACCEL_DEVICE` names a GPU that is not there, tests fail.
pub fn device() -> Device {
    Device::current().unwrap()
}

/// The `values`, on the device under test.
pub fn resident<A: Element, D: ndarray::Dimension>(values: Array<A, D>) -> DeviceArray<A, D> {
    values.to_device(&device()).unwrap()
}

/// Runs the calling test again in a process of its own, and only there runs its `body`.
pub fn in_own_process(prepare: impl FnOnce(&mut Command), body: impl FnOnce()) {
    const MARK: &str = "NDARRAY_ACCEL_TEST_IS_ALONE";
    if std::env::var_os(MARK).is_some() {
        return body();
    }
    let mut process = Command::new(std::env::current_exe().unwrap());
    process
        .args([std::thread::current().name().unwrap(), "--exact", "--include-ignored", "--show-output"])
        .env(MARK, "1");
    prepare(&mut process);
    let output = process.output().unwrap();
    let [report, errors] = [output.stdout, output.stderr].map(|text| String::from_utf8(text).unwrap());
    assert!(report.contains("ok. 1 passed"), "{report}{errors}");
    print!("{report}");
}

pub fn properties(cases: u32) -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(2026);
    proptest::test_runner::Config { cases, rng_seed, failure_persistence: None, ..Default::default() }
}

/// Makes a module of four tests, one for each [`Scalar`], which is called `A` in their `calls`.
macro_rules! in_four_precisions {
    ($body:ident, $attributes:tt, $calls:tt) => {
        mod $body {
            use super::*;
            in_four_precisions!(@ single f32, $attributes, $calls);
            in_four_precisions!(@ double f64, $attributes, $calls);
            in_four_precisions!(@ complex_single Complex32, $attributes, $calls);
            in_four_precisions!(@ complex_double Complex64, $attributes, $calls);
        }
    };
    (@ $name:ident $scalar:ty, [$(#[$attribute:meta])*], { $($call:expr),+ }) => {
        #[test]
        $(#[$attribute])*
        fn $name() {
            type A = $scalar;
            $($call;)+
        }
    };
}
pub(crate) use in_four_precisions;

/// Makes tests of functions that are generic in a [`Site`] and a [`Scalar`], for each pair of them. A list of attributes may
/// come first.
macro_rules! for_every_site_and_scalar {
    ($($body:ident),+ $(,)?) => { for_every_site_and_scalar!([] $($body),+); };
    ($attributes:tt $($body:ident),+) => {
        $(in_four_precisions!($body, $attributes, { $body::<Host, A>(), $body::<Resident, A>() });)+
    };
}
pub(crate) use for_every_site_and_scalar;

/// Makes tests of functions that are generic in a [`Scalar`].
macro_rules! for_every_scalar {
    ($($body:ident),+ $(,)?) => { $(in_four_precisions!($body, [], { $body::<A>() });)+ };
}
pub(crate) use for_every_scalar;

/// Makes tests of a function generic in a [`Site`].
macro_rules! for_every_site {
    ($($body:ident),+ $(,)?) => {$(
        mod $body {
            use super::*;

            #[test]
            fn host() {
                $body::<Host>();
            }

            #[test]
            fn resident() {
                $body::<Resident>();
            }
        }
    )+};
}
pub(crate) use for_every_site;
