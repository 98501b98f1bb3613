//! Calls from the user's own rayon jobs.

use std::cell::Cell;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Barrier, Mutex};

use rayon::prelude::*;

use crate::support::*;

fn on_sixteen_threads(work: impl FnOnce() + Send) {
    rayon::ThreadPoolBuilder::new().num_threads(16).build().unwrap().install(work);
}

/// Makes a large call. There is one for each way in which work is shared among threads.
fn large_call(job: usize, a: &Array2<f64>) -> Result<(), Error> {
    match job % 7 {
        0 => a.lu_factor().map(drop),
        1 => a.matmul(a).map(drop),
        2 => a.t().to_half().map(drop),
        3 => a.view().into_shape_with_order((400, 30, 30)).unwrap().qr_factor().map(drop),
        4 => a.diag_band(Band::new(-200..=200), 0.0).map(drop),
        5 => a.matrix_norm(MatrixNorm::Frobenius).map(drop),
        _ => a.to_device(&Device::current()?)?.to_host().map(drop),
    }
}

#[test]
fn no_other_job_runs_on_a_thread_while_its_call_waits() {
    thread_local!(static CALLING: Cell<bool> = const { Cell::new(false) });
    let a = narrow::<f64>(&Source::<f64>::new(190).uniform([600, 600]));
    let outer = device();
    on_sixteen_threads(|| {
        (0..400).into_par_iter().with_max_len(1).for_each(|job| {
            assert!(!CALLING.get() && device() == outer);
            if job % 4 == 0 {
                CALLING.set(true);
                let inner = if job % 8 == 0 { Device::auto() } else { outer.clone() };
                inner.install(|| large_call(job, &a)).unwrap();
                CALLING.set(false);
            }
        });
    });
}

#[test]
fn calls_under_one_lock_end() {
    let mut source = Source::<f64>::new(191);
    let (a, b) = (narrow::<f64>(&source.uniform([4000, 200])), narrow::<f64>(&source.uniform([4000, 1])));
    let (square, factor) = (narrow::<f64>(&source.uniform([600, 600])), a.qr_factor().unwrap());
    let fit = Mutex::new(factor.stream(&b).unwrap());
    on_sixteen_threads(|| {
        (0..16).into_par_iter().with_max_len(1).for_each(|job| {
            let mut fit = fit.lock().unwrap();
            fit.add_rows(&a, &b).unwrap();
            large_call(job, &square).unwrap();
        });
    });
    approx::assert_abs_diff_eq!(
        fit.into_inner().unwrap().solve().unwrap(),
        factor.solve(&b).unwrap(),
        epsilon = 1e-14
    );
}

/// With more threads than cores, some fall behind and others take over their blocks.
#[test]
fn a_product_keeps_its_bits_whoever_helps() {
    let a = narrow::<f64>(&Source::<f64>::new(192).uniform([1101, 530]));
    let (b, on) = (a.slice(s![..771, ..]).reversed_axes(), device());
    on_sixteen_threads(|| {
        for b in [b, a.t()] {
            let (first, expected) = (on.install(|| a.matmul(&b)).unwrap(), a.dot(&b));
            approx::assert_abs_diff_eq!(first, expected, epsilon = 1e-11);
            assert!((0..5).all(|_| same_bits(&on.install(|| a.matmul(&b)).unwrap(), &first)));
        }
    });
}

/// The loop ends only when the other job has run, so a starved job fails the test by the count of calls.
#[test]
fn strips_that_stay_with_their_threads_make_the_whole_product() {
    on_sixteen_threads(|| {
        for (rows, cols) in [(511, 700), (530, 700), (1003, 90)] {
            let a = Array2::from_shape_fn((rows, cols), |(i, j)| ((5 * i + 3 * j) % 13) as f64 - 6.0);
            for a in [a.view(), a.t()].repeat(2) {
                let x = Array1::from_shape_fn(a.ncols(), |j| (j % 7) as f64 - 2.0);
                assert_eq!(a.matmul(&x).unwrap(), a.dot(&x));
            }
        }
    });
}

#[test]
fn a_loop_of_calls_starves_no_other_job() {
    let (pool, has_run) =
        (rayon::ThreadPoolBuilder::new().num_threads(2).build().unwrap(), AtomicBool::new(false));
    let mut x = Array1::linspace(0.0, 1.0, 1 << 20);
    let (started, start) = std::sync::mpsc::channel();
    pool.in_place_scope(|scope| {
        scope.spawn(|_| {
            let calls = (0..50).find(|&call| {
                Device::cpu().install(|| x.update(|x| x.sin())).unwrap();
                if call == 3 {
                    started.send(()).unwrap();
                }
                has_run.load(Ordering::SeqCst)
            });
            assert!(calls.is_some());
        });
        start.recv().unwrap();
        scope.spawn(|_| has_run.store(true, Ordering::SeqCst));
    });
}

#[test]
fn small_calls_need_no_other_thread() {
    let (a, blocked) = (Array2::<f64>::ones((200, 200)), Barrier::new(16));
    rayon::ThreadPoolBuilder::new().num_threads(16).build().unwrap().broadcast(|thread| {
        blocked.wait();
        let sums = (thread.index() == 0)
            .then(|| Device::cpu().install(|| Result::from_iter((0..64).map(|_| a.matmul(&a)))));
        blocked.wait();
        assert!(
            sums.is_none_or(|sums: Result<Vec<_>, _>| sums
                .unwrap()
                .iter()
                .flatten()
                .all(|&sum| sum == 200.0))
        );
    });
}
