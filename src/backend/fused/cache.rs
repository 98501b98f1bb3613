//! Keeps each thread's recent passes, since working one out takes longer than running it on a thousand elements.
//!
//! A pass is found by all that it depends on except its addresses and scalars, which are filled in for each run.

use std::cell::RefCell;
use std::hash::{Hash, Hasher};
use std::iter::zip;
use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::{Input, Pass, Program, Recipe, Shape};
use crate::Result;
use crate::backend::ViewMut;
use crate::backend::view::nest::PerOperand;
use crate::tuning::fused::CACHED_KEY_BYTES;

thread_local! {
    static CACHE: RefCell<Cache> = RefCell::default();
}

#[derive(Default)]
struct Cache {
    passes: FxHashMap<Box<[u8]>, Rc<RefCell<Cached>>>,
    key_bytes: usize,
    /// The key of the pass that is being looked up.
    key: Key,
}

struct Cached {
    pass: Pass,
    /// The distance from each operand's first element to where the loops of the pass start.
    offsets: PerOperand<usize>,
}

/// All the bytes that a hasher would be given. Unlike their hash, they are equal only for equal values.
#[derive(Default)]
struct Key(Vec<u8>);

impl Hasher for Key {
    #[inline(always)]
    fn write(&mut self, bytes: &[u8]) {
        self.0.extend_from_slice(bytes);
    }

    fn finish(&self) -> u64 {
        unreachable!("a key is compared whole")
    }
}

/// Runs the pass that `describe` gives: its recipe, its shape, and its inputs. Those begin with the `inputs`, broadcast.
///
/// The description must depend only on the program of the `elements`, the `variant`, and the types and layouts of the operands.
pub(super) fn evaluate<'a>(
    elements: &Program,
    variant: impl Hash,
    outputs: &mut [ViewMut],
    inputs: &[Input<'a>],
    describe: impl FnOnce() -> (Recipe, Shape, Vec<Input<'a>>),
) -> Result<()> {
    if outputs[0].is_empty() {
        return Ok(());
    }
    let backend = super::common_backend(outputs, inputs);
    let firsts = || outputs.iter().map(ViewMut::start).chain(inputs.iter().map(|input| input.addressing().0));
    let prepare = || {
        let (recipe, shape, all) = describe();
        assert!(zip(&all, inputs).all(|(own, given)| own.addressing().0 == given.addressing().0));
        assert!(all.iter().skip(inputs.len()).all(|input| input.array().is_none()));
        let pass = Pass::new(recipe, &shape, outputs, &all);
        let offsets =
            zip(&pass.nest.starts, firsts()).map(|(start, first)| start.addr().wrapping_sub(first.addr()));
        Rc::new(RefCell::new(Cached { offsets: offsets.collect(), pass }))
    };
    let cached = CACHE.with_borrow_mut(|Cache { passes, key_bytes, key }| {
        key.0.clear();
        (variant, elements.nodes(), elements.results(), outputs.len()).hash(key);
        outputs.iter().for_each(|output| (output.dtype(), output.layout()).hash(key));
        inputs.iter().for_each(|input| (input.array().map(|array| array.dtype()), input.layout()).hash(key));
        // A thread that waits within a pass may take a job that runs the same one.
        if let Some(idle) = passes.get(&key.0[..]).filter(|cached| Rc::strong_count(cached) == 1) {
            return Rc::clone(idle);
        }
        if *key_bytes > CACHED_KEY_BYTES {
            (*passes, *key_bytes) = Default::default();
        }
        let new = prepare();
        *key_bytes += key.0.len();
        passes.insert(key.0[..].into(), Rc::clone(&new));
        new
    });

    let Cached { pass, offsets } = &mut *cached.borrow_mut();
    for ((start, &offset), first) in zip(zip(&mut pass.nest.starts, &*offsets), firsts()) {
        *start = first.wrapping_add(offset);
    }
    zip(&mut pass.recipe.body.scalars, elements.scalars()).for_each(|(own, given)| own.word = given.word);
    backend.evaluate(pass)
}
