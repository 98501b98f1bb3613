//! Tells a `tracing` subscriber how far a long call has come.

use tracing::Level;

use crate::Result;
use crate::backend::Backend;
use crate::tuning::algo::REPORTED_ORDER;

const TARGET: &str = "ndarray_accel::progress";

/// Reports progress. `done` gives the fraction of the work that is finished, and is called only if a subscriber listens.
pub(super) fn report(stage: &'static str, done: impl FnOnce() -> f64) {
    tracing::debug!(target: TARGET, stage, done = done());
}

/// Reports that this fraction of a decomposition is `done`, if its `order` makes it a long one.
pub(super) fn report_of_order(
    backend: &dyn Backend,
    order: usize,
    stage: &'static str,
    done: f64,
) -> Result<()> {
    // A subscriber would otherwise see only how long the work takes to queue.
    if order >= REPORTED_ORDER && tracing::enabled!(target: TARGET, Level::DEBUG) {
        backend.synchronize()?;
        report(stage, || done);
    }
    Ok(())
}

/// The long steps of a decomposition, each in a span of its own.
pub(super) struct Stages {
    backend: &'static dyn Backend,
    order: usize,
    count: u32,
    finished: u32,
}

impl Stages {
    /// The stages of one decomposition: its `reductions`, the values, and a back-transform of the vectors for each reduction.
    pub fn new(backend: &'static dyn Backend, order: usize, reductions: u32, with_vectors: bool) -> Self {
        Self { backend, order, count: 1 + reductions * (1 + u32::from(with_vectors)), finished: 0 }
    }

    pub fn run(&mut self, name: &'static str, work: impl FnOnce() -> Result<()>) -> Result<()> {
        let _span = tracing::debug_span!("decomposition", stage = name).entered();
        work()?;
        self.finished += 1;
        if tracing::enabled!(Level::TRACE) {
            self.backend.synchronize()?;
        }
        report_of_order(self.backend, self.order, name, f64::from(self.finished) / f64::from(self.count))
    }
}
