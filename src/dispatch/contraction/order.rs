//! The order in which the operands of a contraction are paired. It is the cheapest of all for a few operands, and greedy beyond those.

use std::iter::successors;

use smallvec::{SmallVec, smallvec};

use crate::tuning::fused::{INTERMEDIATE_PRODUCTS, exactly_ordered_operands};

/// A set of indices, with a bit for each.
pub(super) type Indices = u128;

/// The making of one tensor. Tensors are numbered with the operands first, and then in the order in which they are made.
#[derive(Clone)]
pub(super) struct Step {
    /// One tensor or two. Each is a factor of only this step.
    pub factors: SmallVec<[usize; 2]>,
    pub indices: Indices,
}

#[derive(Clone)]
pub(super) struct Order<'a> {
    /// There is at least one, and the last makes the result.
    pub steps: Vec<Step>,
    /// The multiplications of all the steps.
    pub products: f64,
    lengths: &'a [usize],
    result: Indices,
    operands: usize,
    /// The number and the indices of each tensor that is not yet a factor of any step.
    unused: Vec<(usize, Indices)>,
}

impl<'a> Order<'a> {
    pub fn new(lengths: &'a [usize], operands: &[Indices], result: Indices) -> Self {
        let unused = operands.iter().copied().enumerate().collect();
        let mut order =
            Self { steps: Vec::new(), products: 0.0, lengths, result, operands: operands.len(), unused };
        // An index that no other operand has is summed away first.
        for (operand, &indices) in operands.iter().enumerate() {
            if operands.len() == 1 || order.needed_after(&[operand]) != indices {
                order.add(smallvec![operand]);
            }
        }
        if operands.len() > exactly_ordered_operands(0.0) {
            let mut greedy = order.clone();
            greedy.pair_greedily(1);
            order.pair_greedily(exactly_ordered_operands(greedy.products));
        }
        order.pair_exactly();
        order
    }

    fn size(&self, indices: Indices) -> f64 {
        let each =
            successors(Some(indices), |rest| Some(rest & rest.wrapping_sub(1))).take_while(|&rest| rest != 0);
        each.map(|rest| self.lengths[rest.trailing_zeros() as usize] as f64).product()
    }

    /// The indices of the unused tensors that are among the `factors`, or of those that are not.
    fn indices(&self, factors: &[usize], are_among: bool) -> Indices {
        self.unused
            .iter()
            .filter(|(tensor, _)| factors.contains(tensor) == are_among)
            .fold(0, |all, (_, indices)| all | indices)
    }

    /// The indices of these `factors` that the result or another tensor has.
    fn needed_after(&self, factors: &[usize]) -> Indices {
        self.indices(factors, true) & (self.indices(factors, false) | self.result)
    }

    /// Adds a step, and returns the number of its tensor.
    fn add(&mut self, factors: SmallVec<[usize; 2]>) -> usize {
        let (tensor, indices) = (self.operands + self.steps.len(), self.needed_after(&factors));
        self.products += self.size(self.indices(&factors, true));
        self.unused.retain(|(tensor, _)| !factors.contains(tensor));
        self.unused.push((tensor, indices));
        self.steps.push(Step { factors, indices });
        tensor
    }

    /// Takes the pair that frees the most memory, until this many tensors are `left`. Outer products come last.
    fn pair_greedily(&mut self, left: usize) {
        while self.unused.len() > left {
            let pairs =
                (0..self.unused.len()).flat_map(|second| (0..second).map(move |first| [first, second]));
            let scored = pairs.map(|pair| {
                let [(first, of_first), (second, of_second)] = pair.map(|place| self.unused[place]);
                let growth = self.size(self.needed_after(&[first, second]))
                    - self.size(of_first)
                    - self.size(of_second);
                (of_first & of_second == 0, growth, [first, second])
            });
            let (.., pair) =
                scored.min_by(|a, b| a.0.cmp(&b.0).then(a.1.total_cmp(&b.1))).expect("there is a pair");
            self.add(pair.into());
        }
    }

    /// Pairs all the unused tensors in the cheapest way, by dynamic programming over their subsets.
    fn pair_exactly(&mut self) {
        let tensors = self.unused.clone();
        let all = (1_usize << tensors.len()) - 1;
        let mut unions = vec![0; all + 1];
        (1..=all)
            .for_each(|set| unions[set] = unions[set & (set - 1)] | tensors[set.trailing_zeros() as usize].1);
        let kept = |set: usize| unions[set] & (unions[all ^ set] | self.result);

        // The least cost of contracting each subset, and the part of it that is the first factor of its last step.
        let mut best = vec![(0.0, 0); all + 1];
        for set in (1..=all).filter(|set| !set.is_power_of_two()) {
            let rest = set & (set - 1);
            let parts = successors(Some(rest), |part| Some((part - 1) & rest).filter(|&part| part != 0));
            let costs = parts.map(|part| {
                (best[part].0 + best[set ^ part].0 + self.size(kept(part) | kept(set ^ part)), set ^ part)
            });
            let (cost, part) = costs.min_by(|a, b| a.0.total_cmp(&b.0)).expect("the set has two tensors");
            best[set] = (cost + INTERMEDIATE_PRODUCTS * self.size(kept(set)), part);
        }
        self.add_tree(all, &best, &tensors);
    }

    fn add_tree(&mut self, set: usize, best: &[(f64, usize)], tensors: &[(usize, Indices)]) -> usize {
        if set.is_power_of_two() {
            return tensors[set.trailing_zeros() as usize].0;
        }
        let pair = [best[set].1, set ^ best[set].1].map(|part| self.add_tree(part, best, tensors));
        self.add(pair.into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The textbook's least cost of a chain of matrices with these `sides`, with intermediates counted as [`Order`] counts them.
    fn least_cost(sides: &[usize]) -> f64 {
        let (first, last) = (sides[0] as f64, sides[sides.len() - 1] as f64);
        let at = |cut: usize| {
            least_cost(&sides[..=cut])
                + least_cost(&sides[cut..])
                + first * last * (sides[cut] as f64 + INTERMEDIATE_PRODUCTS)
        };
        (1..sides.len() - 1).map(at).reduce(f64::min).unwrap_or(0.0)
    }

    fn chain(sides: &[usize]) -> Order<'_> {
        let count = sides.len() - 1;
        Order::new(sides, &Vec::from_iter((0..count).map(|matrix| 3 << matrix)), 1 | 1 << count)
    }

    #[test]
    fn a_chain_of_matrices_takes_its_cheapest_order() {
        let mut random = fastrand::Rng::with_seed(1);
        for count in (2..=8).cycle().take(70) {
            let sides = Vec::from_iter((0..=count).map(|_| random.usize(2..300)));
            let order = chain(&sides);
            let written: f64 = order.steps.iter().map(|step| order.size(step.indices)).sum();
            assert_eq!(order.products + INTERMEDIATE_PRODUCTS * written, least_cost(&sides), "{sides:?}");
        }
    }

    #[test]
    fn a_long_chain_of_low_rank_factors_builds_nothing_large() {
        let sides = Vec::from_iter((0..=32).map(|side| if side % 2 == 0 { 3 } else { 100_000 }));
        let order = chain(&sides);
        assert!(order.steps.len() == 31 && order.steps.iter().all(|step| order.size(step.indices) == 9.0));
    }
}
