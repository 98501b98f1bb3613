//! Functions of a matrix and matrix equations. Each is run as a factorization whose one factor is the result.

use smallvec::smallvec;

use super::Plan;
use super::factorization::{Factorization, Storage};
use crate::array::Build;
use crate::backend::{MatMut, MatRef, View, common_shape};
use crate::dispatch::shapes::{last_two_axes, products, square};
use crate::dispatch::{batch_shape, over_batch};
use crate::linalg::cost::{Cost, Sizer};
use crate::linalg::functions::{Time, logarithm, power, solve_equation, square_root};
use crate::linalg::schur;
use crate::types::element::HasDType;
use crate::types::error::{Result, require};

#[derive(Clone, Copy)]
pub(crate) enum Function {
    SquareRoot,
    Logarithm,
    Power(i32),
    /// The solution of an equation, as a function of its right-hand side. `A`, and `B` if it is not `Aᴴ`, are the further inputs.
    Solution(Time),
}

impl Function {
    /// This function of each matrix of `a`.
    pub fn of<T: Build>(self, operation: &'static str, a: View) -> Result<T> {
        square(operation, &a)?;
        let result = Plan::new(operation, self).of_copy(a)?;
        result.view().check().and_then(|()| result.view().first_array(operation))
    }

    /// Solves Sylvester's equation or, without a `b`, Lyapunov's.
    pub fn solve<T: Build>(
        operation: &'static str,
        time: Time,
        a: View,
        b: Option<View>,
        c: View,
    ) -> Result<T> {
        let orders = [square(operation, &a)?, square(operation, b.as_ref().unwrap_or(&a))?];
        require!(
            last_two_axes(operation, &c)? == orders,
            Shape,
            operation,
            "the right-hand side has shape {:?}, but must hold matrices of shape {orders:?}",
            c.shape()
        );
        let batch = common_shape(
            &common_shape(batch_shape(&a), batch_shape(&c)),
            b.as_ref().map_or(&[], batch_shape),
        );
        let mut inputs = vec![over_batch(operation, "the receiver", &a, &batch)?];
        inputs.extend(b.map(|b| over_batch(operation, "b", &b, &batch)).transpose()?);
        let (plan, c) = (
            Plan::new(operation, Self::Solution(time)),
            over_batch(operation, "the right-hand side", &c, &batch)?,
        );
        inputs.insert(0, c);
        let result =
            plan.with_backend(&inputs, |backend| plan.factor_copy(backend, inputs[0].view(), &inputs[1..]))?;
        result.view().check().and_then(|()| result.view().first_array(operation))
    }
}

impl Factorization for Function {
    type Factors<'a> = ();

    const NEEDS_SQUARE: bool = false;
    const WRITES_STATUSES: bool = true;

    fn cost(self, _: Sizer, [m, n]: [usize; 2]) -> Cost {
        match self {
            Self::Power(exponent) => {
                (products(n, n, n) * f64::from(exponent.unsigned_abs().max(2).ilog2())).into()
            }
            _ => schur::cost(m.max(n), true),
        }
    }

    fn storage(self, _: Sizer, shape: [usize; 2]) -> Storage {
        smallvec![(usize::DTYPE, [usize::from(!shape.contains(&0)), 1])]
    }

    fn factor(self, a: MatMut, status: &mut [MatMut], inputs: &[MatRef]) -> Result<()> {
        let status = status[0].view_mut();
        match self {
            Self::SquareRoot => square_root(a, status),
            Self::Logarithm => logarithm(a, status),
            Self::Power(exponent) => power(a, status, exponent),
            Self::Solution(time) => solve_equation(a, status, time, inputs[0], inputs.get(1).copied()),
        }
    }

    fn factors(self, _: &[MatRef]) {}
}
