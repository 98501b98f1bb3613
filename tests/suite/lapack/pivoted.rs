//! Pivoted QR reveals rank as well as `geqp3` does.

use super::binding::*;
use crate::pivoted::{check_qr, kahan};
use crate::support::*;

/// The moduli of LAPACK's pivots.
fn geqp3<A: Scalar>(a: &Dense) -> Vec<f64> {
    let ((m, n), mut a) = (a.dim(), Fortran::<A>::new(a));
    // The zeros of `order` leave every column free to move.
    let [mut order, mut tau, mut work, mut reals] = [1, 1, 70, 2].map(|cols| Fortran::<A>::zeros(n, cols));
    let [m, n] = [m, n].map(|len| len as i32);
    // The real routines have no `rwork`, so they take it for `info`.
    fortran!(
        A,
        [sgeqp3_, dgeqp3_, cgeqp3_, zgeqp3_](
            m,
            n,
            a.data(),
            m,
            order.data(),
            tau.data(),
            work.data(),
            70 * n,
            reals.data(),
            0
        )
    );
    a.dense().diag().iter().map(|pivot| pivot.norm()).collect()
}

fn pivots<A: Scalar>() {
    let mut source = Source::<A>::new(337);
    let graded = Source::<A>::spectrum([150, 100], A::ROUNDOFF.recip());
    let graded = source.unitary(150).dot(&graded).dot(&source.unitary(100));
    let (pivoted_kahan, kernel) = (kahan(90, 1e3 * A::ROUNDOFF), gaussian_kernel([120, 120], 0.05, 0.0));
    for (k, a) in [graded, kernel, kahan(90, 0.0), pivoted_kahan].iter().map(rounded::<A>).enumerate() {
        let (ours, theirs) = (check_qr(&mut source, &a, k), geqp3::<A>(&a));
        for (step, (own, other)) in ours.iter().zip(&theirs).enumerate() {
            let noise = 100.0 * A::ROUNDOFF * theirs[0];
            assert!(*own <= 10.0 * other + noise, "{own} against {other} at step {step} of matrix {k}");
        }
    }
}
in_four_precisions!(pivots, [#[ignore = "needs OpenBLAS"]], { pivots::<A>() });
