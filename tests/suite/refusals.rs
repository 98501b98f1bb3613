//! A call that is refused for lack of memory changes nothing, whichever allocation fails.

use std::sync::{LazyLock, Mutex};

use ndarray_accel::{Direction, FloatElement, MixedPrecision, Overflow, Result};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::SubscriberExt;

use crate::support::*;

/// A call that writes one matrix or two.
type Update<'a, S, A> = &'a dyn Fn(&mut Pair<S, A>) -> Result<()>;
/// A test of an update, which is given its text and a way to make its operands.
type Check<'a, S, A> = &'a mut dyn FnMut(&str, Update<S, A>, &dyn Fn() -> Pair<S, A>);
type Pair<S, A> = [Placed<S, A, Ix2>; 2];

fn alone(test: impl FnOnce()) {
    in_own_process(|_| (), test);
}

/// Raises the limit until the `call` succeeds. After each refusal, `unchanged` must hold. Returns the number of refusals.
fn sweep<T, R>(
    state: &mut T,
    call: impl Fn(&mut T) -> Result<R>,
    unchanged: impl Fn(&mut T) -> bool,
) -> usize {
    let mut spare = 0;
    for refusals in 0.. {
        device().set_memory_limit(Some(device().memory_in_use() + spare)).unwrap();
        let outcome = call(state);
        device().set_memory_limit(None).unwrap();
        match outcome {
            Ok(_) => return refusals,
            Err(Error::OutOfMemory { .. }) => assert!(unchanged(state), "with {spare} bytes to spare"),
            Err(error) => panic!("{error}"),
        }
        spare += (spare / 4).max(40 << 10);
    }
    unreachable!()
}

#[test]
fn a_stream_is_as_it_was() {
    alone(|| {
        let mut source = Source::<f64>::new(200);
        let (a, b) = (narrow::<f64>(&source.uniform([1500, 500])), narrow::<f64>(&source.uniform([1500, 2])));
        let rows = |range: std::ops::Range<usize>| [&a, &b].map(|all| all.slice(s![range.clone(), ..]));
        let mut fit = rows(0..600)[0].qr_factor().unwrap().stream(&rows(0..600)[1]).unwrap();
        for [a, b] in [600..1100, 1100..1200, 1200..1500].map(rows) {
            let before = (fit.solve(), fit.residual_norms());
            assert!(
                sweep(
                    &mut fit,
                    |fit| fit.add_rows(&a, &b),
                    |fit| (fit.solve(), fit.residual_norms()) == before
                ) > 3
            );
            sweep(&mut fit, |fit| fit.solve(), |_| true);
        }
        approx::assert_abs_diff_eq!(fit.solve().unwrap(), a.lstsq(&b).unwrap(), epsilon = 1e-13);
    });
}

#[test]
fn a_mixed_solver_is_as_it_was() {
    alone(|| {
        // The solvers' bits are compared, so their products must not depend on the free memory.
        device().set_integer_products(false);
        // An f32 factor is enough for a right-hand side of zeros, but not for any other.
        let mut source = Source::<f64>::new(201);
        let a =
            source.unitary(300).dot(&Source::<f64>::spectrum([300; 2], 1e13)).dot(&source.uniform([300; 2]));
        let (a, easy, hard) =
            (narrow::<f64>(&a), Array2::zeros((300, 1)), narrow::<f64>(&source.uniform([300, 1])));
        let new = || a.mixed_lu_solver().unwrap().starting_at(MixedPrecision::Single);
        let (mut solver, mut untroubled) = (new(), new());
        assert!(sweep(&mut solver, |solver| solver.solve(&easy), |_| true) > 3);
        let before = untroubled.solve(&easy);
        assert_eq!(before.as_ref().unwrap().1.precision, MixedPrecision::Single);
        assert!(sweep(&mut solver, |solver| solver.solve(&hard), |solver| solver.solve(&easy) == before) > 3);
        assert_eq!(solver.solve(&hard), untroubled.solve(&hard));
        assert_eq!(solver.solve(&easy).unwrap().1.precision, MixedPrecision::Double);
    });
}

/// Gives each call with its text.
macro_rules! updates {
    (|$a:ident, $b:ident| $($call:expr),+ $(,)?) => {
        [$((stringify!($call), &(|[$a, $b]: &mut Pair<S, A>| {
            #[allow(unused_mut, unused_variables, reason = "not every call needs both")]
            let (mut $a, mut $b) = ($a.view_mut(), $b.view_mut());
            $call.map(drop)
        }) as Update<S, A>)),+]
    };
}

/// Gives every method that writes to a view to `check`.
fn for_each_update<S: Site, A: Scalar + FloatElement<With<<A as FloatElement>::Real> = A>>(
    n: usize,
    layout: Layout,
    check: Check<S, A>,
) {
    use {Op::*, Side::*, Triangle::*};
    let mut source = Source::<A>::new(202);
    let before = [source.positive_definite(n) * 16.0, source.uniform([n, n])].map(|a| narrow::<A>(&a));
    let placed = || before.each_ref().map(|a| place::<S, A, Ix2>(a, layout));
    let ([l, x], one, real_one) = (&before, A::narrow(ONE), A::real(1.0));

    let (qr, tree) = (x.qr_factor().unwrap(), x.tree_qr_factor(n / 2).unwrap());
    let [mut v, mut w, mut stacked_v, mut stacked_w, mut lu, mut stacked_l] = [(); 6].map(|()| x.clone());
    let (t, row_t) = (v.geqrt(n).unwrap(), w.gelqt(32).unwrap());
    let (stacked_t, stacked_row_t) =
        (l.clone().tsqrt(&mut stacked_v, n).unwrap(), l.clone().tslqt(&mut stacked_w, 32).unwrap());
    let (pivots, tile) = (x.clone().getrf().unwrap(), lu.getrf_incpiv(16).unwrap());
    let (stack, diagonal) = (lu.clone().tstrf(&mut stacked_l, 16).unwrap(), x.row(0));

    let calls = updates![
        |a, b| a.potrf(Upper),
        a.trtri(Lower, UnitDiag::No),
        a.lauum(Lower),
        a.getrf(),
        a.getrf_nopiv(),
        a.laswp(&pivots, Direction::Forward),
        a.getrf_incpiv(16),
        a.gessm(&tile, &lu),
        a.tstrf(&mut b, 16),
        a.ssssm(&mut b, &stack, &stacked_l),
        a.geqrt(32),
        a.gelqt(32),
        a.unmqrt(Left, ConjTrans, &v, &t),
        a.unmlqt(Right, NoTrans, &w, &row_t),
        a.herfb(Lower, &v, &t),
        a.tpqrt(&mut b, n / 2, 32),
        a.tsqrt(&mut b, 32),
        a.tslqt(&mut b, 32),
        a.tpmqrt(Right, NoTrans, n / 2, &mut b, &stacked_v, &stacked_t),
        a.tsmqr(Left, ConjTrans, &mut b, &stacked_v, &stacked_t),
        a.ttmqr(Left, ConjTrans, &mut b, &stacked_v, &stacked_t),
        a.tsmlq(Right, ConjTrans, &mut b, &stacked_w, &stacked_row_t),
        a.parfb(Left, ConjTrans, 0, &mut b, &BlockReflector::new(&stacked_v, &stacked_t)),
        a.apply_block_reflector(Left, ConjTrans, &BlockReflector::new(&v, &t)),
        qr.apply_q(Right, ConjTrans, &mut a),
        tree.apply_q(Left, ConjTrans, &mut a),
        a.into_cholesky_factor(),
        a.into_lu_factor(),
        a.into_qr_factor(),
        a.into_lq_factor(),
        a.into_hermitian_eigenvalues(),
        a.into_eigh_factor(),
        a.gemm(ConjTrans, NoTrans, one, x, l, one),
        a.trmm(Left, Lower, ConjTrans, UnitDiag::No, one, l),
        a.trsm(Right, Lower, NoTrans, UnitDiag::No, one + one, l),
        a.hemm(Left, Lower, one, l, x, one),
        a.symm(Right, Upper, one, l, x, one),
        a.herk(Lower, NoTrans, real_one, x, real_one),
        a.syrk(Upper, Trans, one, x, one),
        a.her2k(Upper, NoTrans, one, x, l, real_one),
        a.syr2k(Lower, Trans, one, x, l, one),
        a.geadd(Trans, one, x, one),
        a.gemerge(Lower, x),
        a.scale_by(one + one),
        a.add_multiple(one, x),
        a.convert_from(x),
        a.convert_from_checked(x, Overflow::Saturate),
        a.set_diag(&diagonal),
        a.add_diag(&diagonal),
        a.add_diag_scalar(one),
        a.set_diag_band(Band::new(-1..=1), &x.slice(s![..3, ..])),
        a.update(|a| a.t() + x),
        (x.lazy() * l).eval_into(&mut a),
    ];
    calls.into_iter().for_each(|(text, call)| check(text, call, &placed));
}

fn arrays_are_as_they_were<S: Site, A: Scalar + FloatElement<With<<A as FloatElement>::Real> = A>>(n: usize) {
    let mut refusals = 0;
    for_each_update::<S, A>(n, Layout::RowMajor, &mut |text, call, placed| {
        let (mut swept, mut expected) = (placed(), placed());
        let before = swept.each_ref().map(Placed::read);
        refusals += sweep(&mut swept, call, |now| {
            assert!(now.iter().zip(&before).all(|(now, before)| same_bits(&now.read(), before)), "{text}");
            true
        });
        call(&mut expected).unwrap();
        // The eigensolver leaves nothing of use in its matrix.
        for (got, expected) in swept.iter().zip(&expected).filter(|_| !text.contains("eig")) {
            let expected = widen(&expected.read());
            assert_ratio::<A>(&widen(&got.read()), &expected, n, norm(&expected), text);
        }
    });
    assert!(refusals > 50, "{refusals}");
}

/// The memory use of one call, as its tracing events report it.
#[derive(Default)]
struct Usage {
    stated: Option<usize>,
    /// The memory that was in use when the workspace was stated, and the most that has been since.
    base: usize,
    peak: usize,
}

static USAGE: LazyLock<Mutex<Usage>> = LazyLock::new(Mutex::default);

struct Meter;

impl<S: tracing::Subscriber> tracing_subscriber::Layer<S> for Meter {
    fn on_event(&self, event: &tracing::Event, _: tracing_subscriber::layer::Context<S>) {
        event.record(&mut |field: &tracing::field::Field, value: &dyn std::fmt::Debug| {
            let (mut usage, bytes) =
                (USAGE.lock().unwrap(), || format!("{value:?}").parse::<usize>().unwrap());
            match field.name() {
                "workspace" => {
                    *usage = Usage { stated: Some(bytes()), base: device().memory_in_use(), peak: 0 }
                }
                "in_use" => usage.peak = usage.peak.max(bytes()),
                _ => {}
            }
        });
    }
}

/// Checks that a call takes no more workspace than it states, and gives the difference if it has stated any.
#[track_caller]
fn unused_workspace(text: &str, call: impl FnOnce() -> Result<()>) -> Option<usize> {
    *USAGE.lock().unwrap() = Usage::default();
    call().unwrap();
    let Usage { stated: Some(stated), base, peak } = *USAGE.lock().unwrap() else { return None };
    let taken = peak.saturating_sub(base);
    assert!(taken <= stated, "{text} states {stated} bytes, and takes {taken}");
    Some(stated - taken)
}

#[test]
fn each_algorithm_takes_no_more_than_it_states() {
    fn squares<A: Scalar + FloatElement<With<<A as FloatElement>::Real> = A>>(n: usize, layout: Layout) {
        for_each_update::<Resident, A>(n, layout, &mut |text, call, placed| {
            let mut pair = placed();
            let has_stated = unused_workspace(text, || call(&mut pair)).is_some();
            // These take all their workspace before they write.
            let passes =
                ["laswp", "gemm", "geadd", "gemerge", "scale", "add_", "convert", "set_", "update", "eval"];
            assert!(has_stated || passes.iter().any(|name| text.contains(name)), "{text}");
        });
    }
    let on_four_threads = |process: &mut std::process::Command| _ = process.env("RAYON_NUM_THREADS", "4");
    in_own_process(on_four_threads, || {
        // A statement is of what a call needs. Products on integers take more only if it is free, and have a test of their own.
        device().set_integer_products(false);
        let only_memory = Targets::new().with_target("ndarray_accel::memory", tracing::Level::TRACE);
        tracing::subscriber::set_global_default(tracing_subscriber::registry().with(Meter).with(only_memory))
            .unwrap();
        // A GPU's tiles are larger.
        let scale = if device().is_gpu() { 3 } else { 1 };
        squares::<Complex32>(400 * scale, Layout::RowMajor);
        squares::<Complex32>(200 * scale, Layout::ColumnMajor);

        let mut source = Source::<Complex32>::new(205);
        let mut random = |shape: [usize; 2]| resident(narrow::<Complex32>(&source.uniform(shape)));
        let (tall, mut square, mut few) = (random([34_000, 70]), random([70, 70]), random([34_000, 3]));
        let (qr, batch) =
            (tall.qr_factor().unwrap(), tall.view().into_shape_with_order((34, 1000, 70)).unwrap());
        let units = &crate::small_values::units(300, 1e7)[2];
        let steep =
            narrow::<Complex32>(&(source.positive_definite(300) * units * units.view().insert_axis(Axis(1))));
        let [copy, other] = [(); 2].map(|()| tall.clone());
        let (batch, steep) = (batch.to_owned().unwrap(), resident(steep));
        unused_workspace("tall QR", || copy.into_qr_factor().map(drop)).unwrap();
        unused_workspace("tall LU", || other.into_lu_factor().map(drop)).unwrap();
        unused_workspace("batch QR", || batch.into_qr_factor().map(drop)).unwrap();
        unused_workspace("tall Q", || qr.apply_q(Side::Left, Op::ConjTrans, &mut few)).unwrap();
        unused_workspace("long herk", || square.herk(Triangle::Lower, Op::ConjTrans, 1.0, &tall, 1.0))
            .unwrap();
        unused_workspace("steep", || steep.into_hermitian_eigenvalues().map(drop)).unwrap();

        // A statement covers the worst layout and tiling, but its slack is linear in the order, and so is soon below a copy.
        let n = 4500 * scale.min(2);
        let mut eye = DeviceArray::<f32, _>::eye(n, &device()).unwrap();
        let unused = [
            unused_workspace("potrf", || eye.potrf(Triangle::Lower)),
            unused_workspace("getrf", || eye.getrf().map(drop)),
            unused_workspace("geqrt", || eye.geqrt(32).map(drop)),
        ];
        assert!(unused.iter().all(|unused| unused.unwrap() < n * n * size_of::<f32>() * 2 / 3), "{unused:?}");
    });
}

#[test]
fn host_arrays_are_as_they_were() {
    alone(|| arrays_are_as_they_were::<Host, f64>(260));
}

#[test]
fn resident_arrays_are_as_they_were() {
    alone(|| arrays_are_as_they_were::<Resident, Complex32>(530));
}

#[test]
fn what_the_cpu_could_finish_is_finished() {
    alone(|| {
        let mut source = Source::<f64>::new(203);
        let (mut a, b) =
            (narrow::<f64>(&source.uniform([900, 400])), narrow::<f64>(&source.uniform([900, 1])));
        a.column_mut(7).fill(0.0);
        for (a, b) in [(a.view(), b.view()), (a.t(), b.slice(s![..400, ..]))] {
            let shortest = a.lstsq(&b).unwrap();
            for megabytes in [2, 3, 5, 8] {
                device().set_memory_limit(Some(megabytes << 20)).unwrap();
                approx::assert_abs_diff_eq!(a.lstsq(&b).unwrap(), shortest, epsilon = 1e-13);
            }
            device().set_memory_limit(None).unwrap();
        }
    });
}

#[test]
fn a_factor_that_only_just_fits_gives_its_parts() {
    alone(|| {
        let a = narrow::<f64>(&Source::<f64>::new(204).positive_definite(500));
        let factor = a.cholesky_factor_with_jitter(1e-6, 3).unwrap();
        let (l, inverse) = (factor.l().unwrap(), factor.inverse().unwrap());
        for spare in [0, 100 << 10, 1 << 20, 3 << 20] {
            device().set_memory_limit(Some(device().memory_in_use() + spare)).unwrap();
            assert_eq!((factor.l().unwrap() == l, factor.jitter()), (true, 0.0));
            approx::assert_abs_diff_eq!(factor.inverse().unwrap(), inverse, epsilon = 1e-15);
        }
    });
}

#[test]
#[cfg(target_os = "linux")]
fn a_value_for_each_of_too_many_matrices_is_an_error() {
    alone(|| {
        let none = Array3::<f64>::zeros((2_000_000_000, 0, 0));
        let (lu, cholesky) = (none.lu_factor().unwrap(), none.cholesky_factor().unwrap());
        let cap = libc::rlimit { rlim_cur: 6 << 30, rlim_max: 6 << 30 };
        // SAFETY: the call reads the struct, and this process is the test's own.
        assert_eq!(unsafe { libc::setrlimit(libc::RLIMIT_DATA, &cap) }, 0);
        assert!(none.cholesky_factor_with_jitter(1e-6, 3).unwrap().failures().unwrap().is_empty());
        for outcome in
            [lu.pivots().map(drop), lu.ln_det().map(drop), lu.rcond().map(drop), cholesky.ln_det().map(drop)]
        {
            assert!(matches!(outcome, Err(Error::OutOfMemory { .. })), "{outcome:?}");
        }
    });
}
