//! Each row of "ndarray-linalg" in docs/coming-from.md, both ways, with both crates' names in scope.

use anyhow::Result;
use ndarray::{Array, Array1, Array2, Axis, Dimension, Ix1, Ix2, arr0, array, s};
use ndarray_accel::prelude::*;
use ndarray_linalg::diagonal::AsDiagonal;
use ndarray_linalg::*;

#[link(name = "openblas")]
unsafe extern "C" {}

#[track_caller]
fn same<D: Dimension>(theirs: &Array<f64, D>, ours: &Array<f64, D>) {
    approx::assert_relative_eq!(theirs, ours, epsilon = 1e-12, max_relative = 1e-11);
}

#[track_caller]
fn same_numbers<const N: usize>(theirs: [f64; N], ours: [f64; N]) {
    same(&Array1::from_iter(theirs), &Array1::from_iter(ours));
}

/// A square matrix, a tall one, a positive definite one, and a right-hand side.
fn operands() -> Result<([Array2<f64>; 3], Array1<f64>)> {
    let draw = |rows: usize, seed| {
        DeviceArray::<f64, Ix2>::random_normal((rows, 5), seed, &Device::cpu())?.to_host()
    };
    let tall = draw(8, 2)?;
    Ok(([draw(5, 1)?, tall.clone(), tall.t().dot(&tall)], array![1.0, -2.0, 0.5, 3.0, 4.0]))
}

#[test]
fn general_systems() -> Result<()> {
    let ([a, _, _], b) = operands()?;
    let f = a.lu_factor()?;
    same(&a.solve(&b)?, &f.solve(&b)?);
    same(&a.factorize()?.solve_h(&b)?, &f.solve_adjoint(&b)?);
    same(&a.clone().factorize_into()?.solve_t(&b)?, &a.t().to_owned().into_lu_factor()?.solve(&b)?);
    same(&a.inv()?, &f.inverse()?);
    same_numbers([a.det()?], [f.det()?]);
    same_numbers::<2>(a.sln_det()?.into(), f.ln_det()?.into());
    // LAPACK's is an estimate from above, and ours is exact at this order.
    assert!((0.999..3.0).contains(&(a.rcond()? / f.rcond()?)));
    Ok(())
}

#[test]
fn hermitian_systems() -> Result<()> {
    let ([a, _, h], b) = operands()?;
    let f = h.cholesky_factor()?;
    same(&h.cholesky(UPLO::Lower)?, &f.l()?);
    same(&h.clone().cholesky_into(UPLO::Upper)?, &f.l()?.to_transposed(Op::ConjTrans)?);
    let (mut theirs, mut ours) = (h.clone(), h.clone());
    ours.potrf(Triangle::Lower)?;
    theirs.cholesky_inplace(UPLO::Lower)?;
    same(&theirs, &ours.to_triangle(Triangle::Lower)?);
    same(&h.factorizec(UPLO::Lower)?.solvec(&b)?, &f.solve(&b)?);
    same(&h.invc()?, &f.inverse()?);
    same_numbers([h.detc()?, h.ln_detc()?], [f.det()?, f.ln_det()?]);

    let indefinite = &a + &a.t();
    let f = indefinite.ldl_factor()?;
    same(&indefinite.factorizeh()?.solveh(&b)?, &f.solve(&b)?);
    // In ndarray-linalg 0.18, only `invh_into` of a column-major matrix is right off the diagonal.
    same(&indefinite.as_standard_layout().into_owned().reversed_axes().invh_into()?, &f.inverse()?);
    same(&indefinite.inv()?, &f.inverse()?);
    same_numbers([indefinite.deth()?], [f.det()?]);
    same_numbers::<2>(indefinite.sln_deth()?.into(), f.ln_det()?.into());
    Ok(())
}

#[test]
fn triangular_and_tridiagonal_systems() -> Result<()> {
    let ([a, _, h], b) = operands()?;
    same(
        &h.solve_triangular(UPLO::Upper, Diag::NonUnit, &a)?,
        &h.triangular_solve(Triangle::Upper, Op::NoTrans, UnitDiag::No, &a)?,
    );
    let (mut theirs, mut ours) = (a.clone(), a.clone());
    ours.trsm(Side::Left, UPLO::Lower.into(), Transpose::No.into(), Diag::NonUnit.into(), 1.0, &h)?;
    h.solve_triangular_inplace(UPLO::Lower, Diag::NonUnit, &mut theirs)?;
    same(&theirs, &ours);
    same(&a.clone().into_triangular(UPLO::Lower), &a.to_triangle(Triangle::Lower)?);

    let (theirs, [below, main, above]) =
        (a.extract_tridiagonal()?, [-1, 0, 1].map(|k| a.diag_part_at(k).unwrap()));
    assert_eq!([&theirs.dl, &theirs.d, &theirs.du], [&below.to_vec(), &main.to_vec(), &above.to_vec()]);
    let f = main.tridiagonal_factor(&below, &above)?;
    same(&theirs.factorize_tridiagonal()?.solve_tridiagonal(&b)?, &f.solve(&b)?);
    same(&a.solve_t_tridiagonal(&b)?, &main.tridiagonal_factor(&above, &below)?.solve(&b)?);
    same_numbers([a.det_tridiagonal()?], [f.det()?]);
    assert!((0.999..3.0).contains(&(a.rcond_tridiagonal()? / f.rcond()?)));
    Ok(())
}

#[test]
fn qr_and_least_squares() -> Result<()> {
    let ([a, tall, _], _) = operands()?;
    let (y, (q, r), f) = (Array1::linspace(0.0, 1.0, 8), tall.qr()?, tall.qr_factor()?);
    same(&q, &f.thin_q()?);
    same(&r, &f.r()?);
    same(&a.qr_square()?.1, &a.qr_factor()?.r()?);
    let (theirs, ours) = (tall.least_squares(&y)?, tall.lstsq_with_cutoff(&y, None)?);
    same(&theirs.solution, &tall.lstsq(&y)?);
    same(&theirs.residual_sum_of_squares.unwrap(), &arr0(ours.residual_norms[0].powi(2)));
    assert_eq!(theirs.rank as usize, ours.rank);
    Ok(())
}

/// Vectors agree up to their signs or phases.
#[test]
fn eigenvalues_and_singular_values() -> Result<()> {
    let ([a, tall, h], _) = operands()?;
    let ((values, vectors), (our_values, our_vectors)) = (a.eig()?, a.eig_factor()?.into_parts()?);
    for (value, vector) in values.iter().zip(vectors.columns()) {
        let column = our_values.iter().position(|ours| (ours - value).norm() < 1e-12).unwrap();
        same(&vector.mapv(|z| z.norm()), &our_vectors.column(column).mapv(|z| z.norm()));
    }
    same(&a.eigvals()?.mapv(|z| z.re).lazy().sort_axis(Axis(0))?, &a.eigenvalues()?.mapv(|z| z.re));

    let (symmetric, (values, vectors), e) = (&a + &a.t(), h.eigh(UPLO::Lower)?, h.eigh_factor()?);
    same(&values, &e.values()?);
    same(&vectors.abs(), &e.vectors()?.abs());
    same(&h.eigvalsh(UPLO::Lower)?, &h.hermitian_eigenvalues()?);
    same(
        &(symmetric.clone(), h.clone()).eigh(UPLO::Lower)?.0,
        &symmetric.generalized_eigh_factor(&h)?.values()?,
    );
    same(&h.ssqrt(UPLO::Lower)?, &h.matrix_sqrt()?);
    let largest = TruncatedEig::new(h.clone(), TruncatedOrder::Largest).precision(1e-12).decompose(1);
    let (lobpcg::LobpcgResult::Ok(largest, ..) | lobpcg::LobpcgResult::Err(largest, ..)) = largest else {
        panic!("no result")
    };
    approx::assert_relative_eq!(
        largest,
        h.partial_eigh_factor(Spectrum::Largest(1))?.values()?,
        max_relative = 1e-4
    );

    let ((u, values, vh), f) = (tall.svddc(JobSvd::Some)?, tall.svd_factor()?);
    same(&values, &f.values()?);
    same(&u.unwrap().abs(), &f.u()?.abs());
    same(&vh.unwrap().abs(), &f.vh()?.abs());
    same(&tall.svd(false, false)?.1, &tall.singular_values()?);
    let null = |u: Array2<f64>| u.slice(s![.., 5..]).dot(&u.slice(s![.., 5..]).t());
    same(&null(tall.svd(true, true)?.0.unwrap()), &null(f.full_u()?));
    let largest =
        TruncatedSvd::new(tall.clone(), TruncatedOrder::Largest).precision(1e-6).decompose(1)?.values();
    approx::assert_relative_eq!(largest, tall.truncated_svd_factor(1)?.values()?, max_relative = 1e-4);
    Ok(())
}

#[test]
fn norms_and_products() -> Result<()> {
    let ([a, _, _], b) = operands()?;
    let e = a.lazy();
    same_numbers(
        [a.norm_l1(), a.norm_l2(), a.norm_max(), a.trace()?],
        [e.abs().sum()?, e.norm_l2()?, e.abs().max()?, a.matrix_trace()?],
    );
    same_numbers(
        [a.opnorm_one()?, a.opnorm_inf()?, a.opnorm_fro()?],
        [MatrixNorm::One, MatrixNorm::Infinity, MatrixNorm::Frobenius]
            .map(|norm| a.matrix_norm(norm).unwrap()),
    );
    let (z, w) = (b.mapv(|x| c64::new(x, 1.0)), b.mapv(|x| c64::new(2.0, x)));
    assert_eq!(z.inner(&w), z.vecdot(&w)?[()]);
    same(&a.apply(&b), &a.matmul(&b)?);
    same(&b.as_diagonal().apply(&b), &(b.lazy() * &b).eval()?);
    let lengths: Array<f64, Ix1> = e.norm_l2_axis(Axis(0))?;
    same(&normalize(a.clone(), NormalizeAxis::Column).0, &(&e / &lengths).eval()?);
    Ok(())
}

#[test]
fn options_convert() {
    assert_eq!([UPLO::Upper, UPLO::Lower].map(Triangle::from), [Triangle::Upper, Triangle::Lower]);
    assert_eq!([Diag::Unit, Diag::NonUnit].map(UnitDiag::from), [UnitDiag::Yes, UnitDiag::No]);
    assert_eq!(
        [Transpose::No, Transpose::Transpose, Transpose::Hermite].map(Op::from),
        [Op::NoTrans, Op::Trans, Op::ConjTrans]
    );
}
