//! What the factor objects are asked, with shapes checked and batches spread.

use std::fmt;

use smallvec::SmallVec;

use super::factorization::Factorization;
use super::failures::{find_failures, list_failures};
use super::rhs::Rhs;
use super::stored::{Factored, OwnedBuffer};
use crate::array::{Build, PerMatrix, build, host_values};
use crate::backend::{Backend, HOST, Layout, Mask, MatMut, MatRef, View, ViewMut, try_collect_in_parallel};
use crate::dispatch::shapes::{LeftProduct, last_two_axes, lengths_on, products, shape_of, square, under};
use crate::dispatch::{
    Algorithm, Call, Output, batch_shape, copy_on, matrices, or_on_host, over_batch, transfer,
};
use crate::linalg::cost::{Cost, Sizer};
use crate::linalg::determinant::Determinant;
use crate::linalg::qr::headroom::{Depth, Headroom};
use crate::linalg::reduce::BadPivot;
use crate::linalg::solve::{Condition, Invert, Solve, Unitary};
use crate::types::error::{Error, Result, require};
use crate::{Element, Failure, Kind, MatrixDim, Op, Side};

/// Writes a matrix for each member from its factors.
pub(super) type Fill<'a, F> = &'a (dyn Fn(<F as Factorization>::Factors<'_>, MatMut) -> Result<()> + Sync);

/// Like [`Fill`], with one more matrix for each member if the call has any.
type FillFrom<'a, F> =
    &'a (dyn Fn(<F as Factorization>::Factors<'_>, MatMut, &[MatRef]) -> Result<()> + Sync);

/// A factor with its element and array types erased. Shapes and ops here are those of what was
/// factored, so for an LQ they are those of the adjoint.
pub(crate) struct FactorView<'a, F> {
    /// The first array.
    pub(super) matrices: View<'a>,
    pub(super) others: &'a [OwnedBuffer],
    pub(super) factored: &'a Factored<F>,
}

impl<'a, F: Factorization> FactorView<'a, F> {
    pub(super) fn kind(&self) -> F {
        self.factored.plan.kind
    }

    fn arrays(&self) -> impl Iterator<Item = View<'_>> {
        [self.matrices.view()].into_iter().chain(self.others.iter().map(|array| array.0.view()))
    }

    pub(super) fn failures(&self) -> Result<&'a [Failure]> {
        let Factored { plan, failures, .. } = self.factored;
        if let Some(known) = failures.get() {
            return Ok(known);
        }
        let found = match self.others.last().filter(|_| F::WRITES_STATUSES) {
            Some(statuses) => list_failures(plan.operation, statuses.0.view(), F::BAD_PIVOT)?,
            None => find_failures(plan.operation, self.matrices.view(), F::BAD_PIVOT)?,
        };
        Ok(failures.get_or_init(|| found))
    }

    /// The failure of a lone matrix, as an error.
    pub(super) fn check(&self) -> Result<()> {
        let failures = if self.matrices.rank() == 2 { self.failures()? } else { &[] };
        failures.first().map_or(Ok(()), |failure| Err(failure.error.clone()))
    }

    pub(super) fn copy_on(&self, backend: &'static dyn Backend) -> Result<Factored<F>> {
        let copies = self.arrays().map(|array| copy_on(backend, array).map(OwnedBuffer));
        Ok(Factored::new(self.factored.plan, copies.collect::<Result<_>>()?))
    }

    /// Describes the factor without reading it, which on a GPU would mean waiting.
    pub(super) fn describe(&self, name: &str, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let backend = self.matrices.backend();
        let device = format_args!("{backend}");
        f.debug_struct(name).field("shape", &self.matrices.shape()).field("device", &device).finish()
    }

    pub(super) fn shape(&self) -> [usize; 2] {
        self.kind().problem_shape(shape_of(&self.matrices, self.kind().form()))
    }

    /// The factors, on their own device.
    pub(super) fn factors(&self) -> F::Factors<'_> {
        self.factors_in(&SmallVec::<[_; 5]>::from_iter(
            [self.matrices.as_matrix()]
                .into_iter()
                .chain(self.others.iter().map(|array| array.0.as_matrix())),
        ))
    }

    fn factors_in<'m>(&self, arrays: &[MatRef<'m>]) -> F::Factors<'m> {
        let mut arrays = SmallVec::<[_; 5]>::from_slice(arrays);
        arrays[0] = arrays[0].op(self.kind().form());
        self.kind().factors(&arrays)
    }

    /// The cost of a product of the first array with this many `columns`.
    pub(super) fn product_with(&self, columns: usize) -> Cost {
        let [rows, cols] = shape_of(&self.matrices, Op::NoTrans);
        products(rows, cols, columns).into()
    }

    /// Runs `fill` on each matrix of `output`, with its factors, and its matrix of `more` if there is one.
    fn run(
        &self,
        operation: &'static str,
        cost: Cost,
        output: Output,
        more: Option<View>,
        fill: FillFrom<F>,
    ) -> Result<()> {
        let count = 1 + self.others.len();
        run_broadcast(
            Call::new(operation, cost),
            output,
            self.arrays().chain(more).collect(),
            &|output, inputs| fill(self.factors_in(&inputs[..count]), output[0].view_mut(), &inputs[count..]),
        )
    }

    /// A new matrix for each factor. `fill` is given all of them, which it sees in the form that was factored.
    fn new_matrices<T: Build>(
        &self,
        operation: &'static str,
        shape: [usize; 2],
        fill: &dyn Fn(Output) -> Result<()>,
    ) -> Result<T> {
        let layout =
            Layout::row_major(&matrices(batch_shape(&self.matrices), under(self.kind().form(), shape)));
        build(operation, self.matrices.location(), layout, |new| fill(Output::Overwritten(new)))
    }

    /// A new matrix for each factor, which `fill` writes from the factors.
    pub(super) fn make<T: Build>(
        &self,
        operation: &'static str,
        shape: [usize; 2],
        fill: Fill<F>,
    ) -> Result<T> {
        self.make_from(operation, shape, None, &|factors, new, _| fill(factors, new))
    }

    /// Like [`make`](Self::make), with one `more` operand.
    pub(super) fn make_from<T: Build>(
        &self,
        operation: &'static str,
        shape: [usize; 2],
        more: Option<View>,
        fill: FillFrom<F>,
    ) -> Result<T> {
        let (form, cost) = (self.kind().form(), self.product_with(shape[1]));
        self.new_matrices(operation, shape, &|new| {
            self.run(operation, cost, new, more.clone(), &|factors, new, more| {
                fill(factors, new.op(form), more)
            })
        })
    }

    /// A row-major copy of the first array.
    pub(super) fn first_array<T: Build>(&self, operation: &'static str) -> Result<T> {
        self.new_matrices(operation, self.shape(), &|mut copy| transfer(copy.get_mut(), self.matrices.view()))
    }

    /// What lies under `mask` in the leading block of this shape, and zeros elsewhere.
    pub(super) fn part<T: Build>(
        &self,
        operation: &'static str,
        [rows, cols]: [usize; 2],
        mask: Mask,
    ) -> Result<T> {
        let form = self.kind().form();
        self.new_matrices(operation, [rows, cols], &|parts| {
            run_broadcast(
                Call::new(operation, 0.0),
                parts,
                [self.matrices.view()].into_iter().collect(),
                &|part, factored| {
                    part[0]
                        .view_mut()
                        .op(form)
                        .assign(mask.zero_elsewhere(), factored[0].op(form).block(..rows, ..cols))
                },
            )
        })
    }

    pub(super) fn upper<T: Build>(&self, operation: &'static str) -> Result<T> {
        let [m, n] = self.shape();
        self.part(operation, [m.min(n), n], Mask::UPPER)
    }

    pub(super) fn q<T: Build>(&self, operation: &'static str, thin: bool) -> Result<T>
    where
        for<'f> F::Factors<'f>: Unitary,
    {
        let [m, n] = self.shape();
        self.make(operation, [m, if thin { m.min(n) } else { m }], &|factors, q| factors.form_q(q))
    }

    /// A lone matrix that is singular is refused. In a batch it gets infinities or NaNs.
    fn solvable(&self, operation: &'static str) -> Result<()> {
        match self.check() {
            Err(Error::Singular { index, .. }) => Err(Error::singular(operation, index)),
            outcome => outcome,
        }
    }

    pub(super) fn has_square_triangle(&self, operation: &'static str) -> Result<()> {
        let ([m, n], shape) = (self.shape(), self.matrices.shape());
        require!(
            m >= n,
            Shape,
            operation,
            "the triangular factor of a matrix of shape {shape:?} is not square; use lstsq"
        );
        Ok(())
    }

    pub(super) fn square(self, operation: &'static str) -> Result<Self> {
        square(operation, &self.matrices).map(|_| self)
    }

    pub(super) fn solve<T: Build>(&self, operation: &'static str, op: Op, b: View) -> Result<T>
    where
        for<'f> F::Factors<'f>: Solve,
    {
        self.has_square_triangle(operation)?;
        let [equations, unknowns] = under(op, self.shape());
        let b = Rhs::new(operation, b, batch_shape(&self.matrices), equations)?;
        self.solvable(operation)?;
        b.solutions(unknowns, |x| {
            let (cost, x) = (self.product_with(b.count()), Output::Overwritten(x));
            self.run(operation, cost, x, Some(b.matrices.view()), &|factors, x, b| factors.solve(x, op, b[0]))
        })
    }

    pub(super) fn inverse<T: Build>(&self) -> Result<T>
    where
        for<'f> F::Factors<'f>: Invert,
    {
        self.solvable("inverse")?;
        self.make("inverse", self.shape(), &|factors, inverse| factors.invert(inverse))
    }

    pub(super) fn apply_q(&self, side: Side, op: Op, c: ViewMut) -> Result<()>
    where
        for<'f> F::Factors<'f>: Unitary,
    {
        const OPERATION: &str = "apply_q";
        let (rank, len) = (self.matrices.rank(), self.shape()[0]);
        let c = if c.rank() + 1 == rank {
            c.with_new_axis(rank - 1 - usize::from(side == Side::Right))
        } else {
            c
        };
        last_two_axes(OPERATION, &c)?;
        let (from_left, [order, others]) =
            (LeftProduct::new(OPERATION, side, op, &c)?.under(self.kind().form()), lengths_on(side, &c));
        require!(
            order == len,
            Shape,
            OPERATION,
            "c has shape {:?}, but Q, on the {side:?}, has order {len}",
            c.shape()
        );
        let cost = self.factors().apply_q_cost(Sizer::of(&c), others);
        self.run(OPERATION, cost, Output::Updated(c), None, &|factors, c, _| {
            Headroom::around(from_left.target(c), Depth::ALL, |c| factors.apply_q(c, from_left.op))
        })
    }

    /// Writes a number or a vector for each matrix to `columns`. `fill` sees each as a matrix of one column.
    pub(super) fn write_columns(
        &self,
        operation: &'static str,
        columns: ViewMut,
        fill: Fill<F>,
    ) -> Result<()> {
        let rank = self.matrices.rank();
        let columns = (columns.rank()..rank).fold(columns, ViewMut::with_new_axis);
        self.run(
            operation,
            self.product_with(1),
            Output::Overwritten(columns),
            None,
            &|factors, column, _| fill(factors, column),
        )
    }

    /// A number for each matrix, in an array that lives with the factor if it is a device array.
    pub(super) fn value_array<T: Build>(&self, operation: &'static str, fill: Fill<F>) -> Result<T> {
        let layout = Layout::row_major(batch_shape(&self.matrices));
        build(operation, self.matrices.location(), layout, |values| {
            self.write_columns(operation, values, fill)
        })
    }

    /// A number for each matrix, on the host.
    pub(super) fn values<A: Element>(&self, operation: &'static str, fill: Fill<F>) -> Result<Vec<A>> {
        host_values(operation, batch_shape(&self.matrices), |values| {
            self.write_columns(operation, values, fill)
        })
    }

    /// Like [`values`](Self::values), in the shape of the batch.
    pub(super) fn each<D: MatrixDim, A: Element>(
        &self,
        operation: &'static str,
        fill: Fill<F>,
    ) -> Result<D::Each<A>> {
        Ok(D::each(batch_shape(&self.matrices), self.values(operation, fill)?))
    }

    /// A number on the host for one matrix, or for a batch an array of the kind `K`.
    pub(super) fn per_matrix<D: MatrixDim, K: Kind, A: Element>(
        &self,
        operation: &'static str,
        fill: Fill<F>,
    ) -> Result<D::PerMatrix<K, A>> {
        let (location, batch) = (self.matrices.location(), batch_shape(&self.matrices));
        let fill = &|values: ViewMut| self.write_columns(operation, values, fill);
        D::per_matrix::<K, A>(PerMatrix { operation, location, batch, fill })
    }

    pub(super) fn rcond<D: MatrixDim>(&self) -> Result<D::Each<f64>>
    where
        for<'f> F::Factors<'f>: Condition,
    {
        self.has_square_triangle("rcond")?;
        self.each::<D, _>("rcond", &|factors, values| factors.reciprocal_conditions(values))
    }

    pub(super) fn rcond_array<T: Build>(&self) -> Result<T>
    where
        for<'f> F::Factors<'f>: Condition,
    {
        self.has_square_triangle("rcond_array")?;
        self.value_array("rcond_array", &|factors, values| factors.reciprocal_conditions(values))
    }
}

impl<F: Factorization> FactorView<'_, F>
where
    for<'f> F::Factors<'f>: Determinant,
{
    /// Whether the pivots are those of `L` in `A = L Lᴴ`.
    const IS_CHOLESKY: bool = matches!(F::BAD_PIVOT, BadPivot::NotPositive);

    pub(super) fn det<D: MatrixDim, K: Kind, A: Element>(&self) -> Result<D::PerMatrix<K, A>> {
        self.per_matrix::<D, K, A>("det", &|factors, values| factors.determinants(values, Self::IS_CHOLESKY))
    }

    /// The logarithm of the modulus of each determinant.
    pub(super) fn ln_det<D: MatrixDim>(&self) -> Result<D::Each<f64>> {
        self.each::<D, _>("ln_det", &|factors, logs| factors.logs(logs, Self::IS_CHOLESKY))
    }

    pub(super) fn ln_det_array<T: Build>(&self) -> Result<T> {
        self.value_array("ln_det_array", &|factors, logs| factors.logs(logs, Self::IS_CHOLESKY))
    }

    /// Like [`ln_det`](Self::ln_det), with each determinant's sign first.
    pub(super) fn signed_ln_det<D: MatrixDim, A: Element>(&self) -> Result<D::Each<(A, f64)>> {
        let signs = self.values("ln_det", &|factors, signs| factors.signs(signs))?;
        let logs = self.values("ln_det", &|factors, logs| factors.logs(logs, Self::IS_CHOLESKY))?;
        Ok(D::each(
            batch_shape(&self.matrices),
            try_collect_in_parallel(logs.len(), |matrix| (signs[matrix], logs[matrix]))?,
        ))
    }

    pub(super) fn signed_ln_det_array<S: Build, T: Build>(&self) -> Result<(S, T)> {
        Ok((self.value_array("ln_det_array", &|factors, signs| factors.signs(signs))?, self.ln_det_array()?))
    }
}

/// Runs an `algorithm` with the `inputs` stretched to the batch axes of the `output`. The first input is the factor's first array.
fn run_broadcast(
    call: Call,
    mut output: Output,
    mut inputs: SmallVec<[View; 6]>,
    algorithm: Algorithm,
) -> Result<()> {
    for input in &mut inputs {
        *input = over_batch(call.operation, "the factor", input, batch_shape(output.get()))?;
    }
    // A factor on the host follows its operands to their GPU only if it fits with ease. Otherwise they come to it.
    let (there, bytes) = (output.get().backend(), inputs[0].distinct_bytes().saturating_mul(2));
    let stays =
        inputs[0].backend().is_host_memory() && !there.is_host_memory() && !there.can_allocate(bytes)?;
    or_on_host(output.get().location().is_host(), |host| {
        let call = call.on(if stays { Some(&HOST) } else { host });
        call.on_batches(&mut [output.part(&[])], &inputs, algorithm).map_err(|failure| failure.error)
    })
}
