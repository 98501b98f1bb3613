//! The interpolation of a quantile.

use super::Value;
use crate::backend::fused::Var;

/// The f64 that is this `fraction` of the way from the `lower` order statistic to the `upper`, or NaN if the `last` is.
pub(crate) fn quantile<'b>(statistics: [Value<'b>; 3], fraction: Var<'b>) -> Value<'b> {
    let [lower, upper, last] = statistics.map(|value| value.widened().re);
    let (gap, rest) = (upper - lower, -fraction + 1.0);
    // Starting from the nearer end keeps the result between the two. If the gap is infinite or NaN, a weighted mean has the right limit.
    let from_nearer = fraction.lt(0.5).select(lower + gap * fraction, upper - gap * rest);
    let between = gap.lt(f64::INFINITY).select(from_nearer, lower * rest + upper * fraction);
    // Adding zero turns −0 into +0, since selection does not keep them apart.
    last.is_nan().select(last, fraction.eq(0.0).select(lower, between) + 0.0).into()
}
