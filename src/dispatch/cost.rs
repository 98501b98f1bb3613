//! [`Device::auto`](crate::Device::auto)'s choice between the CPU and the GPU for host arrays.

use std::sync::{Mutex, PoisonError};

use super::batch_shape;
use super::shapes::shape_of;
use crate::Op;
use crate::backend::{Backend, CPU, Rates, View, is_gpu_open};
use crate::device::first_gpu;
use crate::tuning::auto::{
    COLUMN_SECONDS, OPENING_SECONDS, PANEL_SLOWDOWN, ROUND_TRIP, SERIAL_COLUMNS, TRANSFER_RATE, WAKING,
};
use crate::types::element::{DType, Format};

/// The arithmetic of a call. A plain number stands for that many products, with no chain.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Arithmetic {
    /// Multiplications of two elements, each with its addition.
    pub products: f64,
    /// The columns that a factorization must finish one after another.
    pub chain: f64,
    /// What a GPU waits on each of them.
    pub column_seconds: f64,
}

impl From<f64> for Arithmetic {
    fn from(products: f64) -> Self {
        Self { products, ..Self::default() }
    }
}

/// The kinds of factorization, as far as their costs differ.
#[derive(Clone, Copy)]
pub(crate) enum Factoring {
    Cholesky,
    Lu,
    Qr,
    Eigh,
    Svd,
}

impl Factoring {
    pub fn of(self, shape: [usize; 2]) -> Arithmetic {
        let [m, n] = shape.map(|len| len as f64);
        let (share, column_seconds) = match self {
            Self::Cholesky => (1.0 / 6.0, COLUMN_SECONDS[0]),
            Self::Lu => (1.0 / 3.0, COLUMN_SECONDS[1]),
            Self::Qr => (2.0 / 3.0, COLUMN_SECONDS[2]),
            Self::Eigh => (4.0, COLUMN_SECONDS[3]),
            Self::Svd => (2.0 + 12.0 * m.min(n) / m.max(n).max(1.0), 2.0 * COLUMN_SECONDS[3]),
        };
        Arithmetic { products: share * m * n * m.min(n), chain: m.min(n), column_seconds }
    }

    /// The cost of factoring the matrices of `a`.
    pub fn work(self, a: &View) -> Work {
        let each = self.of(shape_of(a, Op::NoTrans));
        let arithmetic = match batch_shape(a).iter().product::<usize>() {
            1 => each,
            // The matrices of a batch wait for their columns side by side, so that wait does not count.
            count => (count as f64 * each.products).into(),
        };
        Work { dtype: a.dtype(), arithmetic, bytes: a.bytes() as f64 }
    }
}

/// What a call costs.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Work {
    pub dtype: DType,
    pub arithmetic: Arithmetic,
    /// What would cross the bus, both ways together.
    pub bytes: f64,
}

impl Work {
    /// The seconds that it would take as one large product.
    fn at_full_rate(self, rates: Rates) -> f64 {
        let rate = if self.dtype.format() == Some(Format::F32) { rates.single } else { rates.double };
        self.arithmetic.products * if self.dtype.is_complex() { 8.0 } else { 2.0 } / rate
    }

    /// The seconds that a GPU has for the products, if it is to finish before this `cpu` would.
    fn time_to_spare(self, cpu: Rates, threads: usize) -> f64 {
        let Arithmetic { chain, column_seconds, .. } = self.arithmetic;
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

pub(super) fn is_faster_on(gpu: &dyn Backend, work: Work) -> bool {
    work.at_full_rate(gpu.rates()) < work.time_to_spare(CPU.rates(), rayon::current_num_threads())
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
