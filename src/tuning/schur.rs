//! The Schur form.

use crate::backend::SchurSizes;
use crate::types::element::DType;

pub fn knob(name: &'static str, default: usize) -> usize {
    thread_local!(static K: std::cell::RefCell<Vec<(&'static str, Option<usize>)>> = Default::default());
    K.with_borrow_mut(|k| {
        if let Some(found) = k.iter().find(|e| e.0.as_ptr() == name.as_ptr()) {
            return found.1.unwrap_or(default);
        }
        k.push((name, std::env::var(name).ok().map(|v| v.parse().unwrap())));
        k.last().unwrap().1.unwrap_or(default)
    })
}

/// The seconds that a GPU takes for each column of a matrix that is too small to fill it.
pub const COLUMN_SECONDS: f64 = 150e-6;
/// The largest block that early deflation solves whole. Sweeps gain nothing on so few rows.
pub const WHOLE_WINDOW: usize = 60;

/// Whether so much of a `window` has `converged` that another deflation is a better use of time than a sweep.
pub fn skips_sweep(converged: usize, window: usize) -> bool {
    100 * converged > knob("NIBBLE", 20) * window
}

/// The rows in a run that fail to deflate, after which the rest of a `window` is not tried.
pub fn deflation_patience(window: usize) -> usize {
    window * knob("PATIENCE", 100) / 100
}

pub fn on_cpu(_dtype: DType, order: usize) -> SchurSizes {
    let deflation = knob("WIN", 200) * order.isqrt() / 100;
    let bulges = (deflation * knob("SHIFTS", 33) / 100).max(2);
    SchurSizes {
        is_small: order <= knob("SMALL", 100),
        panel: knob("PANEL", 32),
        deflation,
        bulges,
        window: knob("CHASE", 72),
        strip: knob("STRIP", 240),
        tile: 48,
    }
}

#[cfg(feature = "cuda")]
pub fn on_gpu(order: usize, members: usize, window: usize, has_time_limit: bool) -> SchurSizes {
    let deflation = knob("WIN", 130) * order.isqrt() / 100;
    let bulges = (deflation * knob("SHIFTS", 33) / 100).max(2);
    let largest = if has_time_limit { 128 } else { 512 };
    let is_small = order <= knob("SMALL", 48).max((48 * members).min(largest));
    SchurSizes {
        is_small,
        panel: knob("PANEL", 32),
        deflation,
        bulges,
        window: window.min(knob("CHASE", 100)),
        strip: usize::MAX,
        tile: 64,
    }
}

/// The threads that share a small matrix on a GPU.
#[cfg(feature = "cuda")]
pub fn group_threads(order: usize) -> usize {
    knob(
        "GROUP",
        match order {
            ..=4 => 1,
            5..=32 => order.next_power_of_two() / 2,
            _ => order.next_multiple_of(32).min(256),
        },
    )
}

/// The small matrices that a multiprocessor takes in one launch under a watchdog. In f64 on a GeForce, they take a fraction of its two seconds.
#[cfg(feature = "cuda")]
pub fn watched_members(order: usize) -> usize {
    ((1 << 15) / (order * order)).max(1)
}
