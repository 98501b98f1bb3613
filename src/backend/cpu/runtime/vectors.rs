//! Lets the compiler vectorize a loop for the processor at hand.

/// Runs `work` compiled for AVX2 if the processor has it: the widest vectors worth a second copy. Only inlined code gains.
#[inline(always)]
pub(crate) fn vectorized<R>(work: impl FnOnce() -> R) -> R {
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx2") {
        #[target_feature(enable = "avx2")]
        fn with_avx2<R>(work: impl FnOnce() -> R) -> R {
            work()
        }
        // SAFETY: the processor has that feature.
        return unsafe { with_avx2(work) };
    }
    work()
}

/// Marks a step of a loop whose body is already as wide as a vector. The compiler would otherwise vectorize across the steps,
/// and spend its time on shuffles.
#[inline(always)]
pub(crate) fn prevent_loop_vectorization() {
    std::hint::black_box(());
}

/// The lines that a loop reads at once. Their totals hide the latency of an addition, and a core reads several streams of memory
/// faster than one.
pub(crate) const STREAMS: usize = 4;

/// Repeats a `body` for each of the [`STREAMS`]. The compiler does not unroll so long a loop, and then keeps its totals in memory.
macro_rules! for_each_stream {
    ($stream:ident => $body:expr) => { for_each_stream!($stream in 0 1 2 3 => $body) };
    ($stream:ident in $($index:literal)+ => $body:expr) => {{
        $({
            let $stream: usize = $index;
            $body;
        })+
    }};
}
pub(crate) use for_each_stream;
