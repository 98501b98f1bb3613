//! Fork and join on the caller's rayon pool, without ever running the caller's other jobs.
//!
//! A thread that waits in `rayon::join` runs whatever else the pool holds. If the user called us under a
//! lock, another of their jobs could then ask for that lock on the same thread, and never get it.
//!
//! So the jobs of a call go to a queue of its own, and threads are only borrowed from rayon to work on that queue. A thread
//! that needs a job finished runs it itself if nobody has started it. It waits only for jobs that are running, and
//! meanwhile takes other jobs of the same call. A call thus ends even if no thread can be borrowed.
//!
//! A borrowed thread runs none of the pool's other jobs either, so after `HELPING_TURN` it returns once the queue is empty.

use std::any::Any;
use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::marker::PhantomData;
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::{Arc, Condvar, Mutex, MutexGuard};
use std::time::Instant;

use super::waiting::spin_for;
use crate::Result;
use crate::tuning::cpu::{HELPING_TURN, LINGERING, LINGERING_IN_CALL, PIECES_PER_THREAD};

thread_local! {
    /// The team that this thread works for: its own, unless another has borrowed it. A team outlives its calls, so that
    /// requests to a busy pool cannot pile up.
    static TEAM: RefCell<Arc<Team>> = RefCell::default();
    /// The part that this thread took first in the last [`for_each_with_affinity`].
    static USUAL_PART: Cell<usize> = const { Cell::new(usize::MAX) };
    static ALONE: Cell<bool> = const { Cell::new(false) };
}

/// The number of threads that the current work may use.
pub(crate) fn threads() -> usize {
    if ALONE.get() { 1 } else { rayon::current_num_threads() }
}

/// Runs `work` on this thread only, with nested parallelism turned off.
pub(crate) fn alone<R>(work: impl FnOnce() -> R) -> R {
    struct Restore(bool);
    impl Drop for Restore {
        fn drop(&mut self) {
            ALONE.set(self.0);
        }
    }
    let _outer = Restore(ALONE.replace(true));
    work()
}

/// Marks a call in progress. While it lives, borrowed threads keep waiting through serial steps instead of returning to rayon.
pub(crate) struct CallInProgress(Arc<Team>);

impl CallInProgress {
    pub fn new() -> Self {
        let team = TEAM.with_borrow(Arc::clone);
        team.calls.fetch_add(1, Relaxed);
        Self(team)
    }
}

impl Drop for CallInProgress {
    fn drop(&mut self) {
        self.0.calls.fetch_sub(1, Relaxed);
    }
}

/// Runs both closures, in parallel if a thread is free.
pub(crate) fn join<A, B: Send>(first: impl FnOnce() -> A, second: impl FnOnce() -> B + Send) -> (A, B) {
    if threads() == 1 {
        return (first(), second());
    }
    let mut later = None;
    let earlier = scope(|scope| {
        scope.spawn(|_| later = Some(second()));
        first()
    });
    (earlier, later.expect("a scope ends after its jobs"))
}

/// Merges the results of `work` on consecutive parts of `range`, each at least `least` long.
pub(crate) fn map_reduce<R: Send>(
    range: Range<usize>,
    least: usize,
    work: impl Fn(Range<usize>) -> R + Sync,
    merge: impl Fn(R, R) -> R + Sync,
) -> R {
    fn bisect<R: Send>(
        range: Range<usize>,
        least: usize,
        work: &(dyn Fn(Range<usize>) -> R + Sync),
        merge: &(dyn Fn(R, R) -> R + Sync),
    ) -> R {
        if range.len() < 2 * least {
            return work(range);
        }
        let middle = range.start.midpoint(range.end);
        let (first, second) = join(
            || bisect(range.start..middle, least, work, merge),
            || bisect(middle..range.end, least, work, merge),
        );
        merge(first, second)
    }
    let least = least.max(range.len() / (2 * PIECES_PER_THREAD * threads())).max(1);
    bisect(range, least, &work, &merge)
}

/// Runs `work` on each of the `parts`, in parallel. A thread takes the same part as last time if it can, so a loop of calls finds
/// each part in the cache of the core that needs it.
pub(crate) fn for_each_with_affinity<P: Send>(
    parts: Vec<P>,
    work: impl Fn(P) -> Result<()> + Sync,
) -> Result<()> {
    let (parts, outcome) =
        (Vec::from_iter(parts.into_iter().map(|part| Mutex::new(Some(part)))), Mutex::new(Ok(())));
    // A part that is locked is being taken by another thread.
    let take = |index: usize| Some((index, parts.get(index)?.try_lock().ok()?.take()?));
    let any = || (0..parts.len()).find_map(take);
    let drain = || {
        let first = take(USUAL_PART.get()).or_else(any).inspect(|&(index, _)| USUAL_PART.set(index));
        if let Err(error) =
            first.into_iter().chain(std::iter::from_fn(any)).try_for_each(|(_, part)| work(part))
        {
            *outcome.lock().expect(UNPOISONED) = Err(error);
        }
    };
    scope(|scope| {
        (1..parts.len()).for_each(|_| scope.spawn(|_| drain()));
        drain();
    });
    outcome.into_inner().expect(UNPOISONED)
}

/// Runs `body`, and every job that is spawned in its scope. A panic in any of them is resumed here.
pub(crate) fn scope<'a, R>(body: impl FnOnce(&Scope<'a>) -> R) -> R {
    let scope = Scope {
        team: TEAM.with_borrow(Arc::clone),
        unfinished: AtomicUsize::new(0),
        panics: Mutex::default(),
        borrows: PhantomData,
    };
    let outcome = catch_unwind(AssertUnwindSafe(|| body(&scope)));
    scope.team.work_until_finished(&scope.unfinished);
    // Dropping a payload can panic too, so none is dropped until the jobs have ended.
    let panic = scope.panics.into_inner().expect(UNPOISONED).into_iter().next();
    match (outcome, panic) {
        (Ok(result), None) => result,
        (Err(panic), other) => {
            drop(other);
            resume_unwind(panic)
        }
        (Ok(_), Some(panic)) => resume_unwind(panic),
    }
}

/// A set of jobs that may borrow data for `'a`.
pub(crate) struct Scope<'a> {
    team: Arc<Team>,
    unfinished: AtomicUsize,
    panics: Mutex<Vec<Box<dyn Any + Send>>>,
    /// Invariant, so that `'a` cannot shrink to something that ends before the scope does.
    borrows: PhantomData<fn(&'a ()) -> &'a ()>,
}

impl<'a> Scope<'a> {
    pub fn spawn(&self, work: impl FnOnce(&Self) + Send + 'a) {
        let work: Box<dyn FnOnce() + Send + '_> = Box::new(move || {
            if let Err(panic) = catch_unwind(AssertUnwindSafe(|| work(self))) {
                self.panics.lock().expect(UNPOISONED).push(panic);
            }
        });
        // SAFETY: only the lifetime changes. `scope` neither returns nor unwinds until `unfinished` is zero,
        // which is after the job has run, so the scope and all that lives for 'a outlast the job.
        let work =
            unsafe { std::mem::transmute::<Box<dyn FnOnce() + Send + '_>, Box<dyn FnOnce() + Send>>(work) };
        self.unfinished.fetch_add(1, Relaxed);
        self.team.push(Job { work, unfinished: &raw const self.unfinished });
    }
}

struct Job {
    work: Box<dyn FnOnce() + Send>,
    /// The scope's count of unfinished jobs. It stays valid until this job has decremented it.
    unfinished: *const AtomicUsize,
}

// SAFETY: the work is `Send`, and the pointer leads to an atomic.
unsafe impl Send for Job {}

/// A calling thread, and the threads that it has borrowed from rayon.
struct Team {
    queue: Mutex<Queue>,
    /// The queued jobs that no thread has claimed. Idle threads watch this, so only those with a job take the lock.
    unclaimed: AtomicUsize,
    /// The calls that are under way, and so may soon have more jobs.
    calls: AtomicUsize,
    /// Signals a new job, or the end of a scope.
    changed: Condvar,
    /// Whether the calling thread is one of a pool's. Its caller may then be waiting in rayon for a borrowed thread to come
    /// back, as at the end of a parallel loop, so none lingers between calls.
    is_in_pool: bool,
}

impl Default for Team {
    fn default() -> Self {
        let (queue, unclaimed, calls, changed) = Default::default();
        Self { queue, unclaimed, calls, changed, is_in_pool: rayon::current_thread_index().is_some() }
    }
}

#[derive(Default)]
struct Queue {
    jobs: VecDeque<Job>,
    /// The number of helper threads requested from rayon that have not yet returned to it, including those yet to start.
    helpers: usize,
    sleepers: usize,
}

const UNPOISONED: &str = "no job runs under the lock";

impl Team {
    fn lock(&self) -> MutexGuard<'_, Queue> {
        self.queue.lock().expect(UNPOISONED)
    }

    fn push(self: &Arc<Self>, job: Job) {
        let most_helpers = threads() - 1;
        let mut queue = self.lock();
        queue.jobs.push_back(job);
        self.unclaimed.fetch_add(1, Relaxed);
        let (wakes, recruits) = (queue.sleepers > 0, queue.helpers < most_helpers);
        queue.helpers += usize::from(recruits);
        // Waking a thread takes long, so it is not done under the lock.
        drop(queue);
        if wakes {
            self.changed.notify_one();
        }
        if recruits {
            let team = Arc::clone(self);
            rayon::spawn(move || team.help());
        }
    }

    /// Runs a queued job if there is one, and returns whether it did. It takes the newest job of the `own` scope, whose
    /// data is in this thread's cache, or else the oldest job, which is the largest.
    fn run_one(&self, own: *const AtomicUsize) -> bool {
        if self.unclaimed.fetch_update(Relaxed, Relaxed, |count| count.checked_sub(1)).is_err() {
            return false;
        }
        let mut queue = self.lock();
        let index = queue.jobs.iter().rposition(|job| job.unfinished == own).unwrap_or(0);
        let job = queue.jobs.remove(index).expect("there is a job for each claim");
        drop(queue);
        (job.work)();
        // SAFETY: the scope waits for this very subtraction, and the count is not touched after it.
        let ends_scope = unsafe { (*job.unfinished).fetch_sub(1, Release) } == 1;
        if ends_scope && self.lock().sleepers > 0 {
            self.changed.notify_all();
        }
        true
    }

    /// Runs jobs until `is_done`, or until there has been none for a while.
    fn work(&self, own: *const AtomicUsize, is_done: impl Fn() -> bool) {
        let patience = || if self.calls.load(Relaxed) > 0 { LINGERING_IN_CALL } else { LINGERING };
        let has_run_one = || if is_done() { Some(false) } else { self.run_one(own).then_some(true) };
        while spin_for(patience, has_run_one, std::thread::yield_now) == Some(true) {}
    }

    /// The loop of a borrowed thread.
    fn help(self: Arc<Self>) {
        let (own, arrival) = (TEAM.replace(Arc::clone(&self)), Instant::now());
        let is_lull = || self.unclaimed.load(Relaxed) == 0;
        // A busy pool may get to a request long after its call has ended. Then there is nothing to wait for.
        let has_ended = || self.calls.load(Relaxed) == 0;
        let is_stale = is_lull() && has_ended();
        let may_leave = || is_stale || self.is_in_pool && has_ended() || arrival.elapsed() > HELPING_TURN;
        loop {
            self.work(std::ptr::null(), || is_lull() && may_leave());
            // A job pushed before this lock relies on this thread to run it. One pushed after it will request a new helper.
            let mut queue = self.lock();
            if is_lull() {
                queue.helpers -= 1;
                break;
            }
        }
        TEAM.set(own);
    }

    fn work_until_finished(&self, unfinished: &AtomicUsize) {
        let is_finished = || unfinished.load(Acquire) == 0;
        loop {
            self.work(unfinished, is_finished);
            if is_finished() {
                return;
            }
            let mut queue = self.lock();
            if self.unclaimed.load(Relaxed) == 0 && !is_finished() {
                queue.sleepers += 1;
                self.changed.wait(queue).expect(UNPOISONED).sleepers -= 1;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Barrier;

    use super::*;

    fn pool(threads: usize) -> rayon::ThreadPool {
        rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap()
    }

    #[test]
    fn parts_cover_the_range_in_order() {
        let concatenate = |first: Vec<usize>, second: Vec<usize>| [first, second].concat();
        for threads in [1, 2, 7] {
            pool(threads).install(|| {
                for len in 0..300 {
                    assert_eq!(map_reduce(0..len, 1, Vec::from_iter, concatenate), Vec::from_iter(0..len));
                }
            });
        }
    }

    #[test]
    fn every_thread_of_the_callers_pool_takes_part() {
        let (pool, all_here) = (pool(4), Barrier::new(4));
        let meet = |_| {
            all_here.wait();
            vec![pool.current_thread_index().unwrap()]
        };
        let mut seen = pool.install(|| map_reduce(0..4, 1, meet, |first, second| [first, second].concat()));
        seen.sort_unstable();
        assert_eq!(seen, [0, 1, 2, 3]);
    }

    #[test]
    fn a_busy_pool_neither_stops_calls_nor_collects_requests() {
        let all_here = Barrier::new(3);
        pool(3).broadcast(|_| {
            all_here.wait();
            (0..1000).for_each(|i| assert_eq!(join(|| i, || 2 * i), (i, 2 * i)));
            let helpers = TEAM.with_borrow(|team| team.lock().helpers);
            all_here.wait();
            assert_eq!(helpers, 2);
        });
    }

    #[test]
    fn a_payload_that_panics_when_dropped_cannot_end_a_scope_early() {
        struct Bomb;
        impl Drop for Bomb {
            fn drop(&mut self) {
                if !std::thread::panicking() {
                    resume_unwind(Box::new(()));
                }
            }
        }
        let ran = AtomicUsize::new(0);
        let outcome = pool(1).install(|| {
            catch_unwind(AssertUnwindSafe(|| {
                scope(|scope| {
                    (0..3).for_each(|_| scope.spawn(|_| _ = ran.fetch_add(1, Relaxed)));
                    (0..2).for_each(|_| scope.spawn(|_| resume_unwind(Box::new(Bomb))));
                })
            }))
        });
        assert_eq!(ran.into_inner(), 3);
        std::mem::forget(outcome.unwrap_err());
    }

    #[test]
    fn a_panic_waits_for_the_other_half_and_then_goes_on() {
        pool(2).install(|| {
            let (fail, mut ran) = (|| resume_unwind(Box::new(())), false);
            assert!(catch_unwind(AssertUnwindSafe(|| join(fail, || ran = true))).is_err() && ran);
            assert!(catch_unwind(|| join(|| (), fail)).is_err());
        });
    }
}
