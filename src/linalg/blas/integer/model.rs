//! Estimates of the time of products on integers, from a device's nominal rates, and the choices that follow from them.

use super::verdicts::Verdicts;
use crate::backend::integer::{IntegerProducts, MOST_DEPTH, Moduli};
use crate::backend::{Access, Backend, Matrix, Rates};
use crate::linalg::cost::Cost;
use crate::tuning::integer::*;
use crate::types::element::{DType, Format};

/// The estimates for one element type, on a device that has integer products. A product's sizes are `[m, n, k]`.
#[derive(Clone, Copy)]
pub(crate) struct Model {
    pub(super) kernels: &'static dyn IntegerProducts,
    rates: Rates,
    /// The int8 operations per second.
    integer: f64,
    dtype: DType,
    /// Whether each entry must be certified.
    pub(super) certifies: bool,
    /// The share of a whole product that the native alternative computes.
    native_share: f64,
}

/// The ways to compute the triangle of a rank update.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Update {
    Native,
    /// The whole square is computed on integers, and half of it dropped.
    Square,
    /// The quarter under the diagonal is a product on integers.
    Quarters,
}

/// How many times faster than the native product one of these `sizes` is expected to be.
pub(crate) fn speedup(backend: &'static dyn Backend, dtype: DType, sizes: [usize; 3]) -> f64 {
    Model::new(backend, dtype).map_or(1.0, |model| model.speedup(sizes))
}

impl Model {
    pub fn new(backend: &'static dyn Backend, dtype: DType) -> Option<Self> {
        let (kernels, rates) = (backend.integer_products()?, backend.rates());
        let is_float = matches!(dtype.format(), Some(Format::F32 | Format::F64));
        Some(Self { kernels, rates, integer: rates.integer?, dtype, certifies: true, native_share: 1.0 })
            .filter(|_| is_float)
    }

    /// The model for products that are written to `c`. Each member of a batch is a product by itself.
    pub fn of(c: &Matrix<impl Access>) -> Option<Self> {
        let is_few = |model: &Self| !model.kernels.is_forced() || c.batch_size() <= MOST_FORCED_MEMBERS;
        let model = Self::new(c.backend(), c.dtype())
            .filter(|model| !c.product_precision().is_f16() && is_few(model))?;
        Some(Self { certifies: !c.is_normwise(), ..model })
    }

    /// The model for a product of which only a triangle is wanted.
    pub(super) fn against_triangle(self) -> Self {
        Self { native_share: 0.5, ..self }
    }

    pub fn takes(self, sizes: [usize; 3]) -> bool {
        self.seconds(sizes).is_some()
    }

    /// Whether a product gains enough to be worth reshaping an algorithm for.
    pub fn gains_much(self, sizes: [usize; 3]) -> bool {
        self.kernels.is_forced() || self.speedup(sizes) >= LARGE_SPEEDUP
    }

    fn speedup(self, sizes: [usize; 3]) -> f64 {
        self.seconds(sizes).map_or(1.0, |seconds| (self.native(sizes) / seconds).max(1.0))
    }

    fn native(self, sizes: [usize; 3]) -> f64 {
        self.rates.seconds_for(self.dtype, sizes.map(|len| len as f64).iter().product())
    }

    fn seconds(self, sizes: [usize; 3]) -> Option<f64> {
        self.seconds_in_blocks(sizes, [sizes[0], sizes[1]])
    }

    /// The time of a product, if it is worth trying.
    pub(super) fn seconds_in_blocks(self, sizes: [usize; 3], block: [usize; 2]) -> Option<f64> {
        let (native, parts) = (self.native_share * self.native(sizes), sizes[2].div_ceil(MOST_DEPTH).max(1));
        let sizes = [sizes[0], sizes[1], sizes[2] / parts];
        let summaries = ((sizes[0] + sizes[1]) * sizes[2] * self.dtype.size()) as f64 / self.rates.memory;
        let certificate = summaries
            + if self.certifies {
                self.planes(1, sizes, block) + CERTIFICATE_STEPS * self.rates.latency
            } else {
                0.0
            };
        let certificate = parts as f64 * certificate;
        let total =
            certificate + parts as f64 * self.planes(Moduli::fewest(self.dtype).planes(), sizes, block);
        let is_worth_it = match self.kernels.is_forced() {
            true => sizes.iter().all(|&len| len >= LEAST_FORCED_SIDE),
            false => certificate <= MOST_CERTIFICATE_SHARE * native && total <= MOST_TIME_SHARE * native,
        };
        is_worth_it.then_some(total)
    }

    /// The time to round both factors to this `count` of planes, to multiply those, and to read the sums.
    fn planes(self, count: usize, sizes: [usize; 3], block: [usize; 2]) -> f64 {
        let ([m, n, k], count, size) = (sizes.map(|len| len as f64), count as f64, self.dtype.size() as f64);
        let [down, across] = [0, 1].map(|axis| sizes[axis].div_ceil(block[axis].max(1)) as f64);
        let rounding = (m + down * n) * k * (size + count);
        let results = m * n * (8.0 * count + if count > 1.0 { 2.0 * size } else { 0.0 });
        let arithmetic = 2.0 * k * (m * n * count).max(down * across * FILLING_ENTRIES) / self.integer;
        let products = arithmetic.max((across * m + down * n) * k * count / self.rates.memory);
        products + (rounding + results) / self.rates.memory + down * across * BLOCK_STEPS * self.rates.latency
    }

    /// The moduli with which a product is fastest, given its `verdicts`, unless the native product is faster.
    pub(super) fn choose(self, sizes @ [m, n, k]: [usize; 3], verdicts: &Verdicts) -> Option<Moduli> {
        let seconds = |moduli: Moduli| {
            let areas = verdicts.failures(moduli).into_iter().map(|[rows, cols]| rows.len() * cols.len());
            match self.kernels.is_forced() {
                true => areas.map(|area| self.native([area, 1, k])).sum(),
                false => {
                    let failures = areas
                        .map(|area| self.native([area.max(LEAST_NATIVE_ENTRIES), 1, k]) + self.rates.latency);
                    self.planes(moduli.planes(), sizes, [m, n]) + failures.sum::<f64>()
                }
            }
        };
        let (moduli, least) = Moduli::choices(self.dtype)
            .map(|moduli| (moduli, seconds(moduli)))
            .min_by(|a, b| a.1.total_cmp(&b.1))?;
        (least < NEARLY_ALL * self.native_share * self.native(sizes)).then_some(moduli)
    }

    /// The fastest way to a rank update of this `order` and `depth`, and its time.
    pub fn update(self, order: usize, depth: usize) -> (Update, f64) {
        let native =
            if self.kernels.is_forced() { f64::INFINITY } else { self.native([order, order, depth]) / 2.0 };
        let square =
            self.against_triangle().seconds([order, order, depth]).map(|seconds| (Update::Square, seconds));
        let half = order / 2;
        let quarters = self
            .seconds([half, half, depth])
            .map(|below| (Update::Quarters, below + 2.0 * self.update(half, depth).1));
        square
            .into_iter()
            .chain(quarters)
            .fold((Update::Native, native), |best, other| if other.1 < best.1 { other } else { best })
    }

    /// The width of the supertiles in which work of this `order` and `cost` is fastest, if that is more than a `tile`.
    pub fn supertile_width(self, order: usize, tile: usize, cost: Cost) -> Option<usize> {
        match self.kernels.is_forced() {
            true => Some(tile.max(FORCED_SUPERTILE)).filter(|&width| width < order),
            false => Some(self.fastest_supertiles(order, tile, cost).0).filter(|&width| width > tile),
        }
    }

    /// The fastest width of supertiles, which may be the `tile`, and its speedup over native products. Wider supertiles make deeper updates, but
    /// leave more of the work inside them, and their panels do not overlap with the updates.
    pub fn fastest_supertiles(self, order: usize, tile: usize, cost: Cost) -> (usize, f64) {
        let inside = |width: usize| (SUPERTILE_SHARE * width as f64 / order as f64).min(1.0);
        let slowness = |width: usize| self.speedup([order / 2, order / 2, width]).recip();
        let share = |width: usize| {
            inside(tile)
                + (inside(width) - inside(tile)) * slowness(tile)
                + (1.0 - inside(width)) * slowness(width)
        };
        let panels = cost.chain * cost.column_seconds / self.rates.seconds_for(self.dtype, cost.products);
        let widths = std::iter::successors(Some(2 * tile), |width| Some(2 * width))
            .take_while(|width| 4 * width <= order + order / 4);
        let best = widths.map(|width| (width, share(width) + panels)).min_by(|a, b| a.1.total_cmp(&b.1));
        let (width, share) =
            best.filter(|best| best.1 < NEARLY_ALL * share(tile)).unwrap_or((tile, share(tile)));
        (width, share.recip())
    }

    /// The width of the panels of a left-looking Cholesky factorization of this `order`, if that is the faster method.
    pub fn cholesky_panel(self, order: usize) -> Option<usize> {
        match (self.kernels.is_forced(), self.fastest_panels(order)) {
            (true, _) => (order > FORCED_PANEL).then_some(FORCED_PANEL),
            (false, (width, speedup)) => (speedup > 1.0 && order > width).then_some(width),
        }
    }

    /// The fastest width of those panels, and its speedup over native products.
    pub fn fastest_panels(self, order: usize) -> (usize, f64) {
        let (n, count) = (order as f64, Moduli::fewest(self.dtype).planes() as f64);
        let (products, memory) = (n.powi(3) / 6.0, self.rates.memory);
        let native = self.rates.seconds_for(self.dtype, products);
        let seconds = |width: f64| {
            let updates = products * count * (2.0 / self.integer).max(1.0 / width / memory);
            let passes = n * n / 2.0 * (10.0 * count + 4.0 * self.dtype.size() as f64) / memory;
            let delay = n / width * CHOLESKY_PANEL_STEPS * self.rates.latency + n * CHOLESKY_COLUMN_SECONDS;
            updates + passes + native * 3.0 * width / n + delay
        };
        let plans = CHOLESKY_PANELS.map(|width| (width, native / seconds(width as f64)));
        plans.into_iter().fold(plans[0], |best, other| if other.1 > best.1 { other } else { best })
    }

    /// The columns of a Cholesky factor of this `order` whose residues are held at once, if there is room.
    pub(super) fn gram_capacity(self, order: usize) -> usize {
        if self.kernels.is_forced() { order.min(4 * FORCED_SUPERTILE) } else { order }
    }
}
