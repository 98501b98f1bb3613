//! Each row of "SciPy" in docs/coming-from.md, both ways.

use std::process::Command;

use anyhow::{Result, ensure};

use crate::support::*;

/// The operands in Python. `a` is square, `tall` has more rows, `h` is positive definite, and `band` is `h` packed with two diagonals on each side.
const SETUP: &str = "
import numpy as np, scipy.special, scipy.sparse.linalg
from scipy.linalg import *
tall = np.sin(np.arange(40.0) ** 2).reshape(8, 5)
a, h, b = tall[:5] + 2 * np.eye(5), tall.T @ tall + 4 * np.eye(5), tall[7]
band = np.array([np.pad(np.diag(h, k), (max(k, 0), max(-k, 0))) for k in range(2, -3, -1)])
";

#[test]
#[ignore = "needs Python with SciPy"]
fn each_call_agrees() -> Result<()> {
    let tall = Array2::from_shape_fn((8, 5), |(i, j)| ((5 * i + j).pow(2) as f64).sin());
    let (a, h) = (
        &tall.slice(s![..5, ..]) + 2.0 * Array2::<f64>::eye(5),
        tall.t().dot(&tall) + 4.0 * Array2::<f64>::eye(5),
    );
    let (b, band, d, e) =
        (tall.row(7), h.diag_band(Band::new(-2..=2), 0.0)?, h.diag_part()?, h.diag_part_at(1)?);
    let (lu, pivots) = a.lu_factor()?.into_parts()?;
    let (mut schur, pivoted, mut updated) =
        (a.schur_factor()?, tall.pivoted_qr_factor()?, h.cholesky_factor()?);
    let count = schur.reorder(|z| z.re < 2.0)?;
    let (invariant, null) =
        (schur.q()?.slice_move(s![.., ..count]), tall.t().svd_factor()?.full_vh()?.slice_move(s![5.., ..]));
    updated.update(&b)?;

    macro_rules! calls {
        ($($theirs:literal => $ours:expr,)+) => { [$(($theirs, Array1::from_iter($ours.iter().copied()))),+] };
    }
    let calls = calls! {
        "lu_factor(a)[0]" => lu,
        "lu_factor(a)[1]" => pivots.mapv(|pivot| pivot as f64),
        "lu_solve(lu_factor(a), b)" => LuFactor::from_parts(lu.clone(), &pivots)?.solve(&b)?,
        "cho_solve(cho_factor(h), b)" => h.cholesky_factor()?.solve(&b)?,
        "solve(a + a.T, b, assume_a='her')" => (&a + &a.t()).ldl_factor()?.solve(&b)?,
        "solve_triangular(a, b, lower=True)" => a.triangular_solve(Triangle::Lower, Op::NoTrans, UnitDiag::No, &b)?,
        "solve_banded((2, 2), band, b)" => band.band_lu_factor(Band::new(-2..=2))?.solve(&b)?,
        "solveh_banded(band[2:], b, lower=True)" => band.slice(s![2.., ..]).band_cholesky_factor(Band::new(-2..=0))?.solve(&b)?,
        "qr(tall, pivoting=True, mode='economic')[1]" => pivoted.r()?,
        "qr(tall, pivoting=True)[2]" => pivoted.permutation()?.mapv(|column| column as f64),
        "cholesky(h + np.outer(b, b), lower=True)" => updated.l()?,
        "eigh(a + a.T, h)[0]" => (&a + &a.t()).generalized_eigh_factor(&h)?.values()?,
        "abs(eigh(h, subset_by_index=[3, 4])[1])" => h.partial_eigh_factor(Spectrum::Largest(2))?.vectors()?.abs(),
        "abs(eigh_tridiagonal(np.diag(h), np.diag(h, 1))[1])" => d.tridiagonal_eigh_factor(&e)?.vectors()?.abs(),
        "(lambda t, q, k: q[:, :k] @ q[:, :k].T)(*schur(a, sort=lambda x, y: x < 2))" => invariant.dot(&invariant.t()),
        "scipy.sparse.linalg.svds(tall, 2)[1][::-1]" => tall.truncated_svd_factor(2)?.values()?,
        "(lambda n: n @ n.T)(null_space(tall.T))" => null.t().dot(&null),
        "polar(tall)[0]" => tall.polar_factor()?.unitary()?,
        "expm(a)" => a.matrix_exp()?,
        "sqrtm(a)" => a.matrix_sqrt()?,
        "logm(a)" => a.matrix_ln()?,
        "solve_sylvester(a, h, tall[3:])" => a.solve_sylvester(&h, &tall.slice(s![3.., ..]))?,
        "solve_continuous_lyapunov(a, h)" => a.solve_lyapunov(&h)?,
        "solve_discrete_lyapunov(a, h)" => a.solve_discrete_lyapunov(&h)?,
        "scipy.special.logsumexp(a, axis=1)" => a.lazy().ln_sum_exp_axis(Axis(1))?,
    };
    let script = calls.iter().fold(SETUP.to_owned(), |script, (theirs, _)| {
        format!("{script}print(*np.ravel({theirs}).tolist())\n")
    });
    let output = Command::new("python3").args(["-c", &script]).output()?;
    ensure!(output.status.success(), "{}", String::from_utf8(output.stderr)?);
    let text = String::from_utf8(output.stdout)?;
    assert!(text.lines().count() == calls.len() && (1..5).contains(&count));
    for ((call, ours), line) in calls.iter().zip(text.lines()) {
        let theirs = line.split(' ').map(str::parse).collect::<Result<Array1<f64>, _>>()?;
        assert!(
            approx::relative_eq!(&theirs, ours, epsilon = 1e-11, max_relative = 1e-10),
            "{call}: {theirs} and {ours}"
        );
    }
    Ok(())
}
