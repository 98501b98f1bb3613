//! The functions of cuBLAS that we call, and the forms in which they take arguments.

use std::ffi::{c_int, c_void};
use std::ptr::NonNull;

use cudarc::driver::sys::CUstream;

use super::card::Card;
use super::driver::output;
use super::faults::Faults;
use super::library::{Function, Library, Objection, Package, function};
use crate::backend::{Coefficient, ZERO};
use crate::types::element::{DType, Format};
use crate::{Error, Result};

const PACKAGE: Package = Package {
    title: "cuBLAS",
    wheel: "nvidia-cublas",
    files: [&["libcublas.so.13", "libcublas.so.12", "libcublas.so"], &["cublas64_13.dll", "cublas64_12.dll"]],
    versions_behind: 0,
    // SAFETY: that is the function's signature.
    version: |library| unsafe { library.version_by_property("cublasGetProperty") },
};

/// Calls a function of cuBLAS or cuSOLVER, and turns its status into a `Result`.
macro_rules! call {
    ($function:expr, $($argument:expr),+ $(,)?) => {{
        let function = $function;
        $crate::backend::cuda::runtime::cublas::check(function.name, (function.pointer)($($argument),+))
    }};
}
pub(crate) use call;

/// The status of the error for `CUBLAS_STATUS_NOT_SUPPORTED`.
pub(crate) const NOT_SUPPORTED: &str = "status 15";

pub(crate) fn check(call: &'static str, status: c_int) -> Result<()> {
    let out_of_memory = status == if call.starts_with("cublas") { 3 } else { 2 };
    match status {
        0 => Ok(()),
        _ if out_of_memory => Err(Error::Cuda { call, status: "ALLOC_FAILED".into(), out_of_memory }),
        _ => Err(Error::Cuda { call, status: format!("status {status}"), out_of_memory }),
    }
}

/// `cublasHandle_t` or `cusolverDnHandle_t`. It lasts as long as its GPU's context.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub(crate) struct Handle(NonNull<c_void>);

/// `cublasOperation_t`.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(C)]
pub(crate) enum Operation {
    N,
    T,
    C,
}

/// `cublasFillMode_t`.
#[derive(Clone, Copy)]
#[repr(C)]
pub(crate) enum Fill {
    Lower,
    Upper,
}

/// `cublasDiagType_t`.
#[repr(C)]
pub(crate) enum Diag {
    NonUnit,
    Unit,
}

/// `cublasSideMode_t`.
#[repr(C)]
pub(crate) enum Side {
    Left,
    Right,
}

/// `cudaDataType`.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub(crate) struct DataType(c_int);

impl From<DType> for DataType {
    fn from(dtype: DType) -> Self {
        Self(match dtype {
            DType::Real(Format::F32) => 0,
            DType::Real(Format::F64) => 1,
            DType::Real(Format::F16) => 2,
            DType::Signed(1) => 3,
            DType::Complex(Format::F32) => 4,
            DType::Complex(Format::F64) => 5,
            DType::Signed(4) => 10,
            DType::Real(Format::Bf16) => 14,
            _ => unreachable!("{dtype:?} does not multiply"),
        })
    }
}

/// Values of `cublasComputeType_t`.
pub(crate) const COMPUTE_32F: c_int = 68;
pub(crate) const COMPUTE_32I: c_int = 72;
/// A `cublasGemmAlgo_t`.
pub(crate) const GEMM_DEFAULT: c_int = -1;

/// A function for each of f32, f64, c32 and c64.
pub(crate) struct Family<F>([F; 4]);

impl<F: Copy> Family<Function<F>> {
    /// # Safety
    /// `F` is the type of the functions with these names.
    unsafe fn read(library: &Library, names: [&'static str; 4]) -> Result<Self, Objection> {
        // SAFETY: the caller's promise.
        let [s, d, c, z] = names.map(|name| unsafe { library.function(name) });
        Ok(Self([s?, d?, c?, z?]))
    }

    pub fn of(&self, dtype: DType) -> Function<F> {
        assert!(matches!(dtype.format(), Some(Format::F32 | Format::F64)));
        self.0[2 * usize::from(dtype.is_complex()) + usize::from(dtype.format() == Some(Format::F64))]
    }
}

type Int = c_int;
/// An address on the device.
type Data = *mut u8;

#[rustfmt::skip]
#[expect(clippy::type_complexity, reason = "these are the signatures of BLAS")]
pub(crate) struct Cublas {
    pub library: Library,
    pub faults: Faults,
    create: function!(*mut Handle),
    set_stream: function!(Handle, CUstream),
    set_math_mode: function!(Handle, Int),
    pub gemm: Family<function!(Handle, Operation, Operation, Int, Int, Int, &Scalar, Data, Int, Data, Int, &Scalar, Data, Int)>,
    pub batched_gemm: Family<function!(
        Handle, Operation, Operation, Int, Int, Int, &Scalar, Data, Int, i64, Data, Int, i64, &Scalar, Data, Int, i64, Int,
    )>,
    pub mixed_gemm: function!(
        Handle, Operation, Operation, Int, Int, Int, &Scalar, Data, DataType, Int, i64, Data, DataType, Int, i64,
        &Scalar, Data, DataType, Int, i64, Int, Int, Int,
    ),
    /// syrk, then herk.
    pub rank_k: [Family<function!(Handle, Fill, Operation, Int, Int, &Scalar, Data, Int, &Scalar, Data, Int)>; 2],
    /// syr2k, then her2k.
    pub rank_2k: [Family<function!(Handle, Fill, Operation, Int, Int, &Scalar, Data, Int, Data, Int, &Scalar, Data, Int)>; 2],
    pub trmm: Family<function!(Handle, Side, Fill, Operation, Diag, Int, Int, &Scalar, Data, Int, Data, Int, Data, Int)>,
}

impl Cublas {
    pub fn find(card: &Card) -> Result<Self> {
        // SAFETY: the fields have the signatures of cublas_api.h, but for the types that pointers point to.
        PACKAGE.find(card, |library| unsafe {
            Ok(Self {
                library: *library,
                faults: Faults::of(card, library.version),
                create: library.function("cublasCreate_v2")?,
                set_stream: library.function("cublasSetStream_v2")?,
                set_math_mode: library.function("cublasSetMathMode")?,
                gemm: Family::read(
                    library,
                    ["cublasSgemm_v2", "cublasDgemm_v2", "cublasCgemm_v2", "cublasZgemm_v2"],
                )?,
                batched_gemm: Family::read(
                    library,
                    [
                        "cublasSgemmStridedBatched",
                        "cublasDgemmStridedBatched",
                        "cublasCgemmStridedBatched",
                        "cublasZgemmStridedBatched",
                    ],
                )?,
                mixed_gemm: library.function("cublasGemmStridedBatchedEx")?,
                rank_k: [
                    Family::read(
                        library,
                        ["cublasSsyrk_v2", "cublasDsyrk_v2", "cublasCsyrk_v2", "cublasZsyrk_v2"],
                    )?,
                    Family::read(
                        library,
                        ["cublasSsyrk_v2", "cublasDsyrk_v2", "cublasCherk_v2", "cublasZherk_v2"],
                    )?,
                ],
                rank_2k: [
                    Family::read(
                        library,
                        ["cublasSsyr2k_v2", "cublasDsyr2k_v2", "cublasCsyr2k_v2", "cublasZsyr2k_v2"],
                    )?,
                    Family::read(
                        library,
                        ["cublasSsyr2k_v2", "cublasDsyr2k_v2", "cublasCher2k_v2", "cublasZher2k_v2"],
                    )?,
                ],
                trmm: Family::read(
                    library,
                    ["cublasStrmm_v2", "cublasDtrmm_v2", "cublasCtrmm_v2", "cublasZtrmm_v2"],
                )?,
            })
        })
    }

    /// # Safety
    /// The stream's context is current, and the stream is never destroyed.
    pub unsafe fn create(&self, stream: CUstream) -> Result<BlasHandle> {
        // SAFETY: the caller's promise, and the first call writes the handle.
        unsafe {
            let handle = output(|handle| call!(self.create, handle))?;
            call!(self.set_stream, handle, stream).map(|()| BlasHandle { handle, pedantic: false })
        }
    }
}

pub(crate) struct BlasHandle {
    handle: Handle,
    pedantic: bool,
}

impl BlasHandle {
    /// The handle, in the math mode for these `factors`. f32 gets the pedantic mode, since the default rounds it to TF32 under
    /// `NVIDIA_TF32_OVERRIDE=1`. Other formats keep the default, since the pedantic mode would cost them their tensor cores.
    pub fn for_factors(&mut self, cublas: &Cublas, factors: DType) -> Result<Handle> {
        const DEFAULT_MATH: c_int = 0;
        const PEDANTIC_MATH: c_int = 2;
        let pedantic = factors.format() == Some(Format::F32);
        if pedantic != self.pedantic {
            // SAFETY: the handle is borrowed uniquely.
            unsafe {
                call!(cublas.set_math_mode, self.handle, if pedantic { PEDANTIC_MATH } else { DEFAULT_MATH })
            }?;
            self.pedantic = pedantic;
        }
        Ok(self.handle)
    }
}

/// A coefficient in the precision of a call, aligned as cuBLAS wants a complex one. Its real part
/// comes first, so it serves as a real coefficient too.
#[repr(C, align(16))]
pub(crate) union Scalar {
    single: [f32; 2],
    double: [f64; 2],
    whole: i32,
}

impl Scalar {
    /// A coefficient of an integer product.
    pub fn whole(value: i32) -> Self {
        Self { whole: value }
    }

    pub fn new(dtype: DType, value: Coefficient) -> Self {
        // cuBLAS tests a complex β for zero by its bits, so −0 would make it read the result.
        let value = value + ZERO;
        match dtype.format() {
            Some(Format::F32) => Self { single: [value.re as f32, value.im as f32] },
            _ => Self { double: [value.re, value.im] },
        }
    }
}

/// A size or leading dimension, which cuBLAS takes in 32 bits.
pub(crate) fn int(size: usize) -> Result<i32> {
    i32::try_from(size).map_err(|_| Error::TooLarge {
        operation: "cuBLAS",
        problem: format!("{size} is past its limit of {}", i32::MAX),
    })
}
