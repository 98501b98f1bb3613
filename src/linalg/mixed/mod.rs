//! Solves to f64 accuracy with a factor of lower precision, moving to a higher one if it must.
//!
//! A precision is tried only if its failure would keep the total cost of failures within a fixed fraction of the f64
//! solve's. So small problems, and those with many right-hand sides, go straight to f64.

mod costs;
mod double;
mod factors;
mod krylov;
mod low_precision;
mod refine;
mod scaling;
mod system;

use super::Method;
use costs::Costs;
use double::Double;
use low_precision::{Attempt, LowPrecision};
use refine::{Outcome, StepLimits, refine};
use system::{System, column_sums, largest};

use super::pieces;
use crate::MixedPrecision::{self, Half, Single, SplitHalf};
use crate::backend::{MatMut, MatRef};
use crate::tuning::mixed::{FAILURE_BUDGET, FORECAST_TRUST, GROUP, LEAST_STEP_LIMIT, TRIAL_STEPS};
use crate::{Error, MixedReport, Result};

enum Factor {
    LowPrecision(Box<LowPrecision>),
    Double(Box<Double>),
}

/// The state of a mixed-precision solver. The matrix itself is passed to each call.
pub(crate) struct Refinement {
    operation: &'static str,
    method: Method,
    /// The precision that the caller has asked to start at, whatever it costs.
    start: Option<MixedPrecision>,
    /// The matrix's column sums, and the low precisions that are left, lowest first.
    analysis: Option<(Vec<f64>, &'static [MixedPrecision])>,
    factor: Option<Factor>,
    /// The precision of a factor that was dropped to free memory, by a call that then ran out of memory anyway.
    dropped: Option<MixedPrecision>,
}

impl Refinement {
    pub fn new(operation: &'static str, method: Method) -> Self {
        Self { operation, method, start: None, analysis: None, factor: None, dropped: None }
    }

    pub fn start_at(&mut self, precision: MixedPrecision) {
        self.start = Some(precision);
        self.restart();
    }

    pub fn restart(&mut self) {
        (self.analysis, self.factor, self.dropped) = (None, None, None);
    }

    /// `x ← a⁻¹ b`. If memory runs out, the next call starts from the precision that this one did.
    pub fn solve(&mut self, a: MatRef, x: MatMut, b: MatRef) -> Result<MixedReport> {
        let (level, untried) =
            (self.level().or(self.dropped), self.analysis.as_ref().map(|&(_, untried)| untried));
        let outcome = self.solve_and_escalate(a, x, b);
        if outcome.as_ref().is_err_and(Error::is_out_of_memory) {
            self.analysis = self.analysis.take().zip(untried).map(|((sums, _), untried)| (sums, untried));
            if self.level() != level {
                (self.factor, self.dropped) = (None, level);
            }
        }
        outcome
    }

    fn level(&self) -> Option<MixedPrecision> {
        self.factor.as_ref().map(|factor| match factor {
            Factor::LowPrecision(approximate) => approximate.precision,
            Factor::Double(_) => MixedPrecision::Double,
        })
    }

    fn solve_and_escalate(&mut self, a: MatRef, mut x: MatMut, b: MatRef) -> Result<MixedReport> {
        if a.is_empty() {
            return Ok(MixedReport { precision: MixedPrecision::Double, steps: 0, backward_error: 0.0 });
        }
        let (sums, untried) = match &mut self.analysis {
            Some(known) => known,
            unknown => {
                let sums = column_sums(a, self.method)?;
                let levels = levels(System { a, method: self.method, sums: &sums }, self.start)?;
                unknown.insert((sums, levels))
            }
        };
        let system = System { a, method: self.method, sums };
        // A factorization repeats bit for bit, so this is the very factor that was dropped.
        if let Some(level) = self.dropped.take()
            && let Attempt::Factored(approximate) = LowPrecision::attempt(system, level)?
        {
            self.factor = Some(Factor::LowPrecision(approximate));
        }
        let costs = Costs::new(system, b.cols());
        let (plain, forced) = (costs.factor(MixedPrecision::Double), self.start.is_some());
        let affordable = |level: MixedPrecision, budget: f64| {
            forced || costs.factor(level) + TRIAL_STEPS as f64 * costs.step() <= budget
        };

        let mut budget = FAILURE_BUDGET * plain;
        loop {
            let next = untried.first().copied().filter(|&level| affordable(level, budget));
            match (&self.factor, next) {
                (Some(Factor::Double(double)), _) => return double.solve(system, x, b),
                (Some(Factor::LowPrecision(approximate)), _) => {
                    let instead = next.map_or(plain, |level| costs.factor(level));
                    let limits = StepLimits {
                        least: if forced && next.is_none() { LEAST_STEP_LIMIT } else { TRIAL_STEPS },
                        most_remaining: LEAST_STEP_LIMIT
                            .max((FORECAST_TRUST * instead / costs.step()) as usize),
                    };
                    match by_groups(system, approximate, limits, x.view_mut(), b)? {
                        Outcome::Solved(report) => return Ok(report),
                        Outcome::GaveUp(steps) => budget -= steps as f64 * costs.step(),
                    }
                    self.factor = None;
                }
                (None, Some(level)) => {
                    let attempt = LowPrecision::attempt(system, level)?;
                    *untried = &untried[1..];
                    match attempt {
                        Attempt::Factored(approximate) => {
                            budget -= costs.factor(level);
                            self.factor = Some(Factor::LowPrecision(approximate));
                        }
                        Attempt::BrokeDown(share) => budget -= share * costs.factor(level),
                    }
                }
                (None, None) => {
                    self.factor = Some(Factor::Double(Box::new(Double::new(self.operation, system)?)))
                }
            }
        }
    }
}

/// The low precisions that suit a matrix and its device.
fn levels(system: System, start: Option<MixedPrecision>) -> Result<&'static [MixedPrecision]> {
    // Without a strong diagonal LU's entries grow, and plain f16 is seldom accurate enough. Trying it costs nearly as
    // much as the split form does, because the panels dominate the time.
    let suits_half = || -> Result<bool> {
        let dominant = |(entry, sum): (f64, &f64)| entry >= 0.45 * sum;
        Ok(system.is_hermitian() || system.diagonal_moduli()?.into_iter().zip(system.sums).all(dominant))
    };
    Ok(match start {
        _ if !system.norm().is_finite() => &[],
        Some(Half) => &[Half, SplitHalf],
        Some(SplitHalf) => &[SplitHalf],
        Some(Single) => &[Single],
        Some(MixedPrecision::Double) => &[],
        None if system.a.backend().rates().half.is_none() => &[Single],
        None => match (suits_half()?, Costs::new(system, 1).splitting_pays()) {
            (true, true) => &[Half, SplitHalf],
            (true, false) => &[Half, Single],
            (false, true) => &[SplitHalf],
            (false, false) => &[Single],
        },
    })
}

/// Solves a few right-hand sides at a time, which bounds the memory for their Krylov directions.
fn by_groups(
    system: System,
    approximate: &LowPrecision,
    limits: StepLimits,
    mut x: MatMut,
    b: MatRef,
) -> Result<Outcome> {
    let mut whole = MixedReport { precision: approximate.precision, steps: 0, backward_error: 0.0 };
    for group in pieces(0..b.cols(), GROUP) {
        match refine(system, approximate, limits, x.view_mut().col_range(group.clone()), b.col_range(group))?
        {
            Outcome::Solved(part) => {
                whole.steps = whole.steps.max(part.steps);
                whole.backward_error = largest([whole.backward_error, part.backward_error]);
            }
            gave_up @ Outcome::GaveUp(_) => return Ok(gave_up),
        }
    }
    Ok(Outcome::Solved(whole))
}
