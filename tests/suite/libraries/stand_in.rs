//! A stand-in for NVIDIA's libraries, to be built as a shared library. It shows one fast GPU, whose memory
//! is all taken. It cannot compute: a call of anything that is not here ends the test.
//!
//! `VERSION`, when it is built, is its release of CUDA, as 12080 for 12.8. When it runs, `CAPABILITY` is the
//! card's, as 90 for 9.0, and `FAIL` names a function that reports a fault.

use std::ffi::{CStr, c_char, c_int};
use std::mem::MaybeUninit;

type Output<'a, T> = &'a mut MaybeUninit<T>;

const OUT_OF_MEMORY: c_int = 2;
const NO_DEVICE: c_int = 100;
const ILLEGAL_ADDRESS: c_int = 700;

fn version() -> c_int {
    option_env!("VERSION").unwrap_or("13000").parse().unwrap()
}

fn absent() -> c_int {
    std::process::abort()
}

fn status(function: &str, otherwise: c_int) -> c_int {
    if std::env::var("FAIL").as_deref() == Ok(function) { ILLEGAL_ADDRESS } else { otherwise }
}

/// Defines functions that give a fixed status. C lets a callee ignore its arguments.
macro_rules! answer {
    ($status:expr => $($name:ident)+) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $name() -> c_int {
            status(stringify!($name), $status)
        }
    )+};
}

/// Defines functions that write one value, through the argument that follows those skipped.
macro_rules! give {
    ($value:expr, $type:ty, $skipped:tt => $($name:ident)+) => { $(give!(@ $value, $type, $skipped, $name);)+ };
    (@ $value:expr, $type:ty, [$($skipped:ty),*], $name:ident) => {
        #[unsafe(no_mangle)]
        extern "C" fn $name($(_: $skipped,)* output: Output<$type>) -> c_int {
            output.write($value);
            status(stringify!($name), 0)
        }
    };
}

answer!(if std::env::var("CUDA_VISIBLE_DEVICES").as_deref() == Ok("") { NO_DEVICE } else { 0 } => cuInit);
answer!(OUT_OF_MEMORY => cuMemAllocFromPoolAsync);
answer!(0 => cuCtxPushCurrent_v2 cuCtxPopCurrent_v2 cuMemPoolSetAttribute cuMemPoolTrimTo);
answer!(0 => cuStreamSynchronize cuStreamQuery cuFuncSetAttribute cuLaunchKernelEx);
give!(version(), c_int, [] => cuDriverGetVersion);
give!(1, c_int, [] => cuDeviceGetCount);
give!(0, c_int, [] => cuDeviceGet cuFuncGetAttribute);
give!(*b"Stand-in\0", [u8; 9], [] => cuDeviceGetName);
give!(0, usize, [] => cuCtxGetCurrent);
give!(1 << 30, usize, [] => cuDeviceTotalMem_v2);
give!(1, usize, [] => cuDevicePrimaryCtxRetain cuStreamCreateWithPriority cuMemPoolCreate);
give!(1, usize, [] => cuModuleLoadData cuModuleGetFunction);

#[unsafe(no_mangle)]
extern "C" fn cuDeviceGetAttribute(value: Output<c_int>, attribute: c_int) -> c_int {
    const CLOCK_RATE: c_int = 13;
    const MULTIPROCESSORS: c_int = 16;
    const MAJOR_VERSION: c_int = 75;
    const MINOR_VERSION: c_int = 76;
    let capability = std::env::var("CAPABILITY").map_or(90, |capability| capability.parse().unwrap());
    value.write(match attribute {
        CLOCK_RATE => 2_000_000,
        MULTIPROCESSORS => 1000,
        MAJOR_VERSION => capability / 10,
        MINOR_VERSION => capability % 10,
        _ => 1,
    });
    0
}

const SYMBOL: &CStr = c"kernel";

answer!(0 => nvrtcDestroyProgram nvrtcAddNameExpression nvrtcCompileProgram);
answer!(0 => nvrtcGetProgramLog nvrtcGetCUBIN nvrtcGetPTX);
give!(1, usize, [] => nvrtcCreateProgram);
give!(1, usize, [usize] => nvrtcGetProgramLogSize nvrtcGetCUBINSize nvrtcGetPTXSize);
give!(SYMBOL.as_ptr(), *const c_char, [usize, usize] => nvrtcGetLoweredName);
give!(architectures().len() as c_int, c_int, [] => nvrtcGetNumSupportedArchs);
give!(architectures(), [c_int; 6], [] => nvrtcGetSupportedArchs);

fn architectures() -> [c_int; 6] {
    match version() {
        ..12080 => [70, 75, 80, 86, 89, 90],
        12080..13000 => [70, 75, 80, 90, 100, 120],
        _ => [75, 80, 90, 100, 120, 121],
    }
}

#[unsafe(no_mangle)]
extern "C" fn nvrtcVersion(major: Output<c_int>, minor: Output<c_int>) -> c_int {
    cublasGetProperty(0, major) + cublasGetProperty(1, minor)
}

#[unsafe(no_mangle)]
extern "C" fn cublasGetProperty(property: c_int, value: Output<c_int>) -> c_int {
    value.write([version() / 1000, version() % 1000 / 10, 0][property as usize]);
    0
}

give!(1, usize, [] => cublasCreate_v2);
answer!(0 => cublasSetStream_v2 cublasSetMathMode);
answer!(absent() => cublasGemmStridedBatchedEx
    cublasSgemm_v2 cublasDgemm_v2 cublasCgemm_v2 cublasZgemm_v2
    cublasSgemmStridedBatched cublasDgemmStridedBatched cublasCgemmStridedBatched cublasZgemmStridedBatched
    cublasSsyrk_v2 cublasDsyrk_v2 cublasCsyrk_v2 cublasZsyrk_v2 cublasCherk_v2 cublasZherk_v2
    cublasSsyr2k_v2 cublasDsyr2k_v2 cublasCsyr2k_v2 cublasZsyr2k_v2 cublasCher2k_v2 cublasZher2k_v2
    cublasStrmm_v2 cublasDtrmm_v2 cublasCtrmm_v2 cublasZtrmm_v2
);
