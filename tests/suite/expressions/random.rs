//! Random arrays: the stream, its distributions, and the same bits everywhere.

use ndarray::Ix1;
use ndarray_accel::FloatElement;

use super::*;

#[test]
fn the_stream_is_philox() {
    // The first block for a key of zero, as Salmon and others published it.
    let words = array![0xE169_C58D_6627_E8D5_u64, 0x9B00_DBD8_BC57_AC4C];
    assert_eq!(
        host(DeviceArray::<f64, _>::random_uniform(2, 0, &device())),
        words.mapv(|word| (word >> 11) as f64 / 2_f64.powi(53))
    );

    let uniform = host(DeviceArray::<f64, _>::random_uniform((5000, 2), 9, &device()));
    let middle = |u: f64| (u * 2_f64.powi(52)).floor() / 2_f64.powi(52) + 2_f64.powi(-53);
    let box_muller = |u: f64, v: f64| (-2.0 * u.ln()).sqrt() * ((v - 0.5) * std::f64::consts::PI).sin();
    let expected = uniform.map_axis(Axis(1), |pair| box_muller(middle(pair[0]), middle(pair[1])));
    approx::assert_relative_eq!(
        host(DeviceArray::<f64, _>::random_normal(5000, 9, &device())),
        expected,
        max_relative = 1e-15
    );
}

/// A seed must give the same numbers in every release.
#[test]
fn normal_numbers_keep_their_bits() {
    let expected = array![-0.730970243936794, 0.670915438172994, 2.7471327889923183, -1.5085203820399664];
    assert_eq!(host(DeviceArray::<f64, _>::random_normal(4, 7, &device())), expected);
}

#[test]
fn every_device_and_order_gives_the_same_bits() {
    fn check<A: FloatElement>() {
        let seed = u64::MAX - 5;
        let expected = [DeviceArray::<A, _>::random_uniform, DeviceArray::random_normal]
            .map(|draw| host(draw(4000, seed, &Device::cpu())));
        let got = [DeviceArray::<A, _>::random_uniform, DeviceArray::random_normal]
            .map(|draw| host(draw((50, 70).f(), seed, &device())));
        for (got, expected) in got.iter().zip(&expected) {
            assert!(got.iter().zip(expected).all(|(a, b)| a == b));
        }
    }
    check::<f16>();
    check::<f32>();
    check::<f64>();
    check::<Complex64>();
}

#[test]
fn the_distributions_are_right() {
    const N: usize = 200_000;
    // Kolmogorov's statistic exceeds this bound once in a thousand samples.
    let fits = |uniform: Array1<f64>| {
        let mut sorted = uniform.to_vec();
        sorted.sort_by(f64::total_cmp);
        sorted.iter().enumerate().all(|(i, u)| (u - i as f64 / N as f64).abs() < 1.95 / (N as f64).sqrt())
    };
    let draw = |seed| DeviceArray::<Complex32, Ix1>::random_normal(N, seed, &device()).unwrap();
    let (z, w) = (draw(1), draw(2));
    for part in [z.lazy().re(), z.lazy().im()] {
        assert!(fits(host(((part.cast::<f64>().erf() + 1.0) / 2.0).eval())));
    }
    assert!(fits(host(DeviceArray::random_uniform(N, 3, &device()))));
    // Neither the parts of a number nor the streams of two seeds are correlated.
    for products in [z.lazy() * &z, z.lazy().conj() * &w] {
        assert!(products.mean().unwrap().norm() < 4.0 / (N as f32).sqrt());
    }
    let halves = DeviceArray::<bf16, _>::random_uniform(N, 4, &device()).unwrap();
    assert_eq!(
        (halves.lazy().min(), halves.lazy().max()),
        (Ok(bf16::ZERO), Ok(bf16::from_f32(255.0 / 256.0)))
    );
}
