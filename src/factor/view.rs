//! What the factor objects are asked, with shapes checked and batches spread.

use std::array::from_fn;
use std::sync::OnceLock;

use smallvec::SmallVec;

use super::failures::find_failures;
use super::rhs::Rhs;
use super::stored::{Factorization, OwnedBuffer, Plan};
use crate::array::{Build, PerMatrix, build, host_values};
use crate::backend::{Layout, Mask, MatMut, MatRef, View, ViewMut, try_collect};
use crate::dispatch::shapes::{LeftProduct, last_two_axes, lengths_on, products, shape_of, square, under};
use crate::dispatch::{Output, batch_shape, matrices, over_batch, run_on_host, run_where_it_fits};
use crate::linalg::qr::headroom::{Depth, Headroom};
use crate::linalg::solve::{Condition, Invert, Solve, Unitary};
use crate::types::error::{Error, Result, require};
use crate::{Element, Failure, Kind, MatrixDim, Op, Side};

/// A factorization with its element and array types erased. Shapes and ops here are those of what was
/// factored, so for an LQ they are those of the adjoint.
pub(super) struct FactorView<'a, F> {
    pub matrices: View<'a>,
    pub arrays: &'a [OwnedBuffer],
    pub plan: Plan,
    pub kind: F,
    pub failures: &'a OnceLock<Vec<Failure>>,
}

impl<'a, F: Factorization> FactorView<'a, F> {
    pub fn failures(&self) -> Result<&'a [Failure]> {
        if let Some(known) = self.failures.get() {
            return Ok(known);
        }
        let found = find_failures(self.plan.operation, self.matrices.view(), F::BAD_PIVOT)?;
        Ok(self.failures.get_or_init(|| found))
    }

    pub fn shape(&self) -> [usize; 2] {
        shape_of(&self.matrices, self.plan.form)
    }

    /// The factors of a lone matrix, on their own device.
    pub fn lone_factors(&self) -> F::Factors<'_> {
        let arrays =
            SmallVec::<[_; 2]>::from_iter(self.arrays.iter().map(|array| array.0.view().into_matrix()));
        self.kind.factors(self.matrices.view().into_matrix().op(self.plan.form), &arrays)
    }

    /// Runs `work` on each matrix of `output`, with its factors and its right-hand sides if there are any.
    /// It takes about as long as a product of the factored matrix with this many `columns`.
    fn run(
        &self,
        operation: &'static str,
        columns: usize,
        output: Output,
        rhs: Option<View>,
        work: impl Fn(F::Factors<'_>, MatMut, Option<MatRef>) -> Result<()> + Sync,
    ) -> Result<()> {
        let ([m, n], form, kind, count) = (self.shape(), self.plan.form, self.kind, self.arrays.len());
        let own = self.arrays.iter().map(|array| array.0.view());
        let inputs = SmallVec::from_iter([self.matrices.view()].into_iter().chain(own).chain(rhs));
        run_broadcast(operation, products(m, n, columns), output, inputs, &|output, inputs| {
            work(kind.factors(inputs[0].op(form), &inputs[1..=count]), output, inputs.get(1 + count).copied())
        })
    }

    /// A new matrix for each factor. `fill` is given all of them, which it sees in the form that was factored.
    fn new_matrices<T: Build>(
        &self,
        operation: &'static str,
        shape: [usize; 2],
        fill: impl Fn(Output) -> Result<()>,
    ) -> Result<T> {
        let layout = Layout::row_major(&matrices(batch_shape(&self.matrices), under(self.plan.form, shape)));
        build(operation, self.matrices.location(), layout, |new| fill(Output::Overwritten(new)))
    }

    /// A new matrix for each factor, which `fill` writes from the factors.
    pub fn make<T: Build>(
        &self,
        operation: &'static str,
        shape: [usize; 2],
        fill: impl Fn(F::Factors<'_>, MatMut) -> Result<()> + Sync,
    ) -> Result<T> {
        let form = self.plan.form;
        self.new_matrices(operation, shape, |new| {
            self.run(operation, shape[1], new, None, |factors, new, _| fill(factors, new.op(form)))
        })
    }

    /// What lies under `mask` in the leading block of this shape, and zeros elsewhere.
    pub fn part<T: Build>(&self, operation: &'static str, [rows, cols]: [usize; 2], mask: Mask) -> Result<T> {
        let form = self.plan.form;
        self.new_matrices(operation, [rows, cols], |parts| {
            run_broadcast(
                operation,
                0.0,
                parts,
                SmallVec::from_iter([self.matrices.view()]),
                &|part, factored| {
                    part.op(form).assign(mask.zero_elsewhere(), factored[0].op(form).block(..rows, ..cols))
                },
            )
        })
    }

    pub fn upper<T: Build>(&self, operation: &'static str) -> Result<T> {
        let [m, n] = self.shape();
        self.part(operation, [m.min(n), n], Mask::UPPER)
    }

    pub fn q<T: Build>(&self, operation: &'static str, thin: bool) -> Result<T>
    where
        for<'f> F::Factors<'f>: Unitary,
    {
        let [m, n] = self.shape();
        self.make(operation, [m, if thin { m.min(n) } else { m }], |factors, q| factors.form_q(q))
    }

    /// A lone matrix that is singular is refused. In a batch it gets infinities or NaNs.
    fn solvable(&self, operation: &'static str) -> Result<()> {
        let failures = if self.matrices.rank() == 2 { self.failures()? } else { &[] };
        match failures.first().map(|failure| &failure.error) {
            Some(&Error::Singular { index, .. }) => Err(Error::singular(operation, index)),
            _ => Ok(()),
        }
    }

    pub fn has_square_triangle(&self, operation: &'static str) -> Result<()> {
        let ([m, n], shape) = (self.shape(), self.matrices.shape());
        require!(
            m >= n,
            Shape,
            operation,
            "the triangular factor of a matrix of shape {shape:?} is not square; use lstsq"
        );
        Ok(())
    }

    pub fn square(self, operation: &'static str) -> Result<Self> {
        square(operation, &self.matrices).map(|_| self)
    }

    pub fn solve<T: Build>(&self, operation: &'static str, op: Op, b: View) -> Result<T>
    where
        for<'f> F::Factors<'f>: Solve,
    {
        self.has_square_triangle(operation)?;
        let [equations, unknowns] = under(op, self.shape());
        let b = Rhs::new(operation, b, batch_shape(&self.matrices), equations)?;
        self.solvable(operation)?;
        b.solutions(unknowns, |x| {
            self.run(
                operation,
                b.count(),
                Output::Overwritten(x),
                Some(b.matrices.view()),
                |factors, x, b| factors.solve(x, op, b.expect("it has been given")),
            )
        })
    }

    pub fn inverse<T: Build>(&self) -> Result<T>
    where
        for<'f> F::Factors<'f>: Invert,
    {
        self.solvable("inverse")?;
        self.make("inverse", self.shape(), |factors, inverse| factors.invert(inverse))
    }

    pub fn apply_q(&self, side: Side, op: Op, c: ViewMut) -> Result<()>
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
            (LeftProduct::new(OPERATION, side, op, &c)?.under(self.plan.form), lengths_on(side, &c));
        require!(
            order == len,
            Shape,
            OPERATION,
            "c has shape {:?}, but Q, on the {side:?}, has order {len}",
            c.shape()
        );
        self.run(OPERATION, 2 * others, Output::Updated(c), None, |factors, c, _| {
            Headroom::around(from_left.target(c), Depth::ALL, |c| factors.apply_q(c, from_left.op))
        })
    }

    /// Writes a number for each matrix to `values`, which has the batch's shape. `fill` sees each as a matrix of one entry.
    fn write_values(&self, operation: &'static str, values: ViewMut, fill: impl Fill<F>) -> Result<()> {
        let axis = values.rank();
        let values = Output::Overwritten(values.with_new_axis(axis).with_new_axis(axis));
        self.run(operation, 1, values, None, |factors, value, _| fill(factors, value))
    }

    /// A number for each matrix, in an array that lives with the factor if it is a device array.
    pub fn value_array<T: Build>(&self, operation: &'static str, fill: impl Fill<F>) -> Result<T> {
        let layout = Layout::row_major(batch_shape(&self.matrices));
        build(operation, self.matrices.location(), layout, |values| {
            self.write_values(operation, values, &fill)
        })
    }

    /// A number for each matrix, on the host.
    pub fn values<A: Element>(&self, operation: &'static str, fill: impl Fill<F>) -> Result<Vec<A>> {
        host_values(operation, batch_shape(&self.matrices), |values| {
            self.run(operation, 1, values, None, |factors, value, _| fill(factors, value))
        })
    }

    /// A number on the host for one matrix, or for a batch an array of the kind `K`.
    pub fn per_matrix<D: MatrixDim, K: Kind, A: Element>(
        &self,
        operation: &'static str,
        fill: impl Fill<F>,
    ) -> Result<D::PerMatrix<K, A>> {
        let (location, batch) = (self.matrices.location(), batch_shape(&self.matrices));
        let fill = &|values: ViewMut| self.write_values(operation, values, &fill);
        D::per_matrix::<K, A>(PerMatrix { operation, location, batch, fill })
    }

    pub fn rcond<D: MatrixDim>(&self) -> Result<D::Each<f64>>
    where
        for<'f> F::Factors<'f>: Condition,
    {
        self.has_square_triangle("rcond")?;
        let values = self.values("rcond", |factors, values| factors.reciprocal_conditions(values))?;
        Ok(D::each(batch_shape(&self.matrices), values))
    }

    pub fn rcond_array<T: Build>(&self) -> Result<T>
    where
        for<'f> F::Factors<'f>: Condition,
    {
        self.has_square_triangle("rcond_array")?;
        self.value_array("rcond_array", |factors, values| factors.reciprocal_conditions(values))
    }

    pub fn each<D: MatrixDim, T>(&self, values: impl ExactSizeIterator<Item = T>) -> Result<D::Each<T>> {
        Ok(D::each(batch_shape(&self.matrices), try_collect(values)?))
    }
}

/// Writes a matrix for each member from its factors.
pub(super) trait Fill<F: Factorization>: Fn(F::Factors<'_>, MatMut) -> Result<()> + Sync {}

impl<F: Factorization, T: Fn(F::Factors<'_>, MatMut) -> Result<()> + Sync> Fill<F> for T {}

/// Work on one output matrix, or one batch of them, and the inputs that go with it.
type Work<'a> = &'a (dyn Fn(MatMut, &[MatRef]) -> Result<()> + Sync);

/// Runs `work` with the `inputs` stretched to the batch axes of the `output`. The first is the factored matrices.
fn run_broadcast(
    operation: &'static str,
    products_each: f64,
    output: Output,
    mut inputs: SmallVec<[View; 4]>,
    work: Work,
) -> Result<()> {
    fn fixed<const I: usize>(
        operation: &'static str,
        products_each: f64,
        output: Output,
        inputs: &[View],
        work: Work,
    ) -> Result<()> {
        let inputs: [View; I] = from_fn(|index| inputs[index].view());
        let work = |[output]: [MatMut; 1], inputs: [MatRef; I]| work(output, &inputs);
        // A factor on the host follows its operands to their GPU only if it fits with ease. Otherwise they come to it.
        let (there, bytes) = (output.get().backend(), inputs[0].distinct_bytes().saturating_mul(2));
        match inputs[0].backend().is_host_memory() && !there.is_host_memory() && !there.can_allocate(bytes)? {
            true => run_on_host(operation, products_each, output, inputs, work),
            false => run_where_it_fits(operation, products_each, output, inputs, work),
        }
    }
    for input in &mut inputs {
        *input = over_batch(operation, "the factor", input, batch_shape(output.get()))?;
    }
    [fixed::<1>, fixed::<2>, fixed::<3>, fixed::<4>][inputs.len() - 1](
        operation,
        products_each,
        output,
        &inputs,
        work,
    )
}
