//! [`Device::auto`](crate::Device::auto)'s choice between the CPU and the GPU for host arrays.

use std::sync::{Mutex, PoisonError};

use super::batch_shape;
use crate::backend::{Backend, CPU, Rates, View, is_gpu_open};
use crate::device::first_gpu;
use crate::linalg::blas::integer::speedup;
use crate::linalg::cost::Cost;
use crate::tuning::auto::{
    OPENING_SECONDS, PANEL_SLOWDOWN, ROUND_TRIP, SERIAL_COLUMNS, TRANSFER_RATE, WAKING,
};
use crate::types::element::DType;

/// What a call costs, wherever it runs.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Work {
    pub dtype: DType,
    pub cost: Cost,
    /// What would cross the bus, both ways together.
    pub bytes: f64,
}

impl Work {
    /// The work of factoring the matrices of `a`, at this cost for `each`.
    pub fn of_factoring(a: &View, each: Cost) -> Self {
        Self { dtype: a.dtype(), cost: each.times(batch_shape(a).iter().product()), bytes: a.bytes() as f64 }
    }

    /// The seconds that it would take as one large product.
    fn at_full_rate(self, rates: Rates) -> f64 {
        rates.seconds_for(self.dtype, self.cost.products)
    }

    /// The seconds that a GPU has for the products, if it is to finish before this `cpu` would.
    fn time_to_spare(self, cpu: Rates, threads: usize) -> f64 {
        let Cost { chain, column_seconds, .. } = self.cost;
        let serial_share = if chain > 0.0 { (SERIAL_COLUMNS / chain).min(1.0) } else { 0.0 };
        let shared = self.at_full_rate(cpu);
        let alone = shared * threads as f64;
        let on_cpu =
            serial_share * PANEL_SLOWDOWN * alone + (1.0 - serial_share) * alone.min(shared + WAKING);
        on_cpu - ROUND_TRIP - self.bytes / TRANSFER_RATE - chain * column_seconds
    }
}

/// Whether the GPU is open, or would have `saved` enough by now to be worth opening. So a short program never opens it, and
/// a long one loses at most about twice what opening costs, as in the ski-rental problem.
fn is_worth_opening(saved: f64) -> bool {
    static FORGONE_SECONDS: Mutex<f64> = Mutex::new(0.0);
    let mut forgone = FORGONE_SECONDS.lock().unwrap_or_else(PoisonError::into_inner);
    *forgone += saved;
    *forgone >= OPENING_SECONDS || is_gpu_open(0)
}

pub(super) fn is_faster_on(gpu: &'static dyn Backend, work: Work) -> bool {
    work.at_full_rate(gpu.rates()) / speedup(gpu, work.dtype, work.cost.typical_product)
        < work.time_to_spare(CPU.rates(), rayon::current_num_threads())
}

pub(crate) fn choose(work: Work) -> &'static dyn Backend {
    let time_to_spare = work.time_to_spare(CPU.rates(), rayon::current_num_threads());
    if time_to_spare > 0.0
        && is_worth_opening(time_to_spare)
        && let Ok(gpu) = *first_gpu()
        && is_faster_on(gpu, work)
        && gpu.is_alive()
        && gpu.load_linear_algebra().is_ok()
    {
        return gpu;
    }
    &CPU
}
