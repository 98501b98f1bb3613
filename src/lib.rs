//! Dense solvers, eigenvalues, the SVD, einsum, sorting and fused formulas as methods on [`ndarray`] arrays. One program runs on
//! rayon and SIMD, or on a CUDA GPU.
//!
//! ```
//! use ndarray::array;
//! use ndarray_accel::prelude::*;
//!
//! let a = array![[4.0_f64, 2.0], [2.0, 10.0]];
//! let x = a.cholesky_factor()?.solve(&array![6.0, 12.0])?; // on the current device, by default the CPU
//!
//! let resident = a.to_device(&Device::auto())?; // on the GPU, if there is one
//! let fitted = resident.matmul(&x)?;
//! assert!((fitted.lazy() - &array![6.0, 12.0]).norm_l2()? < 1e-12);
//! # Ok::<(), ndarray_accel::Error>(())
//! ```
//!
//! | Every day | Where | Guide |
//! |---|---|---|
//! | Where calls run | [`Device`], [`DeviceArray`](DeviceArrayBase), [`TransferExt`] | [devices](guide::devices) |
//! | Elementwise formulas and reductions | [`ExprExt`], [`Expr`] | [expressions](guide::expressions) |
//! | Contractions, sorting and indexing | [`einsum`], [`Expr`](Expr#sorting), [`ExprExt`] | [contractions](guide::contractions), [sorting](guide::sorting) |
//! | Products, norms and scaling | [`MatrixExt`], [`VectorExt`], [`ScaleExt`] | [coming from NumPy](guide::coming_from) |
//! | Factorizations and least squares | [`FactorExt`], [`SolveExt`], [`TridiagonalExt`] | [solvers](guide::solvers) |
//! | Hermitian eigenvalues, and singular values | [`EighExt`], [`SvdExt`] | [eigenvalues](guide::eigenvalues), [singular values](guide::singular_values) |
//! | General eigenvalues, matrix equations and functions | [`SchurExt`] | [general eigenvalues](guide::general_eigenvalues), [functions](guide::matrix_functions) |
//! | f64, f32, f16 and bf16 | [`ConvertExt`] | [accuracy](guide::accuracy) |
//! | Diagonals and bands | [`DiagExt`], [`BandExt`] | |
//!
//! | Further | Where | Guide |
//! |---|---|---|
//! | One function for every precision and device | [`Operand`](Operand#generic-code), [`Number`] | |
//! | f16 factors with f64 answers | [`MixedExt`] | [mixed precision](guide::mixed_precision) |
//! | Other libraries' memory, and saved factors | [`DlpackTensor`] | [sharing](guide::sharing) |
//! | Matrices across MPI ranks | `distributed`, with the feature `mpi` | [across machines](guide::distributed) |
//!
//! | LAPACK's and Chameleon's [kernels](guide::kernels) | Where |
//! |---|---|
//! | Level 3 BLAS | [`BlasExt`], [`HermitianExt`] |
//! | Householder reflectors | [`ReflectorExt`], [`QrExt`], [`StackedQrExt`] |
//! | Cholesky and LU of tiles, and the algorithms on tiles | [`CholeskyExt`], [`LuExt`], [`TiledExt`] |
//!
//! Every method takes host and device arrays of any layout, and returns arrays of its receiver's kind, host or device. A solution
//! is of the same kind as `b`. Arguments are checked before anything is written. Besides the errors that it lists, any call can
//! return [`Error::OutOfMemory`], [`Error::TooLarge`], [`Error::DeviceMismatch`], or the failure of the GPU that it runs on.

#![cfg_attr(docsrs, feature(doc_cfg))]

mod array;
mod backend;
mod device;
mod dispatch;
#[cfg(feature = "mpi")]
pub mod distributed;
mod expr;
mod ext;
mod factor;
mod formula;
mod linalg;
mod tuning;
mod types;

pub use array::{
    DeviceArray, DeviceArrayBase, DeviceCow, DeviceView, DeviceViewMut, DlpackTensor, Kind, MatrixDim,
    MatrixOperand, OnDevice, OnHost, Operand, OperandMut,
};
pub use device::Device;
pub use expr::{Axes, Broadcast, Expr, IntoExpr, RealTerm, Term};
pub use ext::{
    BandExt, BlasExt, BlockReflector, CholeskyExt, ConvertExt, DiagExt, EighExt, ExprExt, FactorExt,
    HalfDimension, HermitianExt, LeastSquares, LuExt, MatrixExt, MixedExt, Operands, ProductDim, QrExt,
    ReflectorExt, ScaleExt, SchurExt, SolveExt, StackedQrExt, SvdExt, TiledExt, TransferExt, TridiagonalExt,
    VectorExt, einsum,
};
pub use factor::{
    BandCholeskyFactor, BandLuFactor, BandReduction, CholeskyFactor, EigFactor, EighFactor,
    HouseholderFactor, IncrementalLuFactor, LdlFactor, LqFactor, LuFactor, MixedSolver,
    PivotedCholeskyFactor, PivotedQrFactor, PolarFactor, QrFactor, SchurFactor, StreamingQr, SvdFactor,
};
pub use half::{bf16, f16};
pub use ndarray;
pub use num_complex::Complex;
pub use types::band::{Alignment, Band, MatrixSize};
pub use types::element::{Element, FloatElement, Multiplicand, Number, Numeric, Ordered, Precision};
pub use types::error::{Error, Failure, Result};
pub use types::options::{
    ConversionReport, Direction, Inertia, MatrixNorm, MixedPrecision, MixedReport, Op, Overflow, Side,
    Spectrum, Triangle, UnitDiag, Vectors,
};
pub use types::pivots::{Pivots, StackLu, TileLu};

/// The manual, which is the folder `docs` of the repository.
#[cfg(any(doc, doctest))]
pub mod guide {
    /// Rustdoc shows a page with its links adapted, and tests the examples of the page itself.
    macro_rules! pages {
        ($($page:ident $file:literal),+) => {$(
            #[cfg_attr(not(doctest), doc = include_str!(concat!(env!("OUT_DIR"), "/", stringify!($page), ".md")))]
            #[cfg_attr(doctest, doc = include_str!(concat!("../docs/", $file, ".md")))]
            pub mod $page {}
        )+};
    }
    pages!(accuracy "accuracy", architecture "architecture", coming_from "coming-from", devices "devices");
    pages!(contractions "contractions", factorizations "factorizations", general_eigenvalues "general-eigenvalues");
    pages!(eigenvalues "eigenvalues", examples "examples", expressions "expressions", kernels "kernels", least_squares "least-squares");
    pages!(matrix_functions "matrix-functions", mixed_precision "mixed-precision", performance "performance");
    pages!(sharing "sharing", singular_values "singular-values", solvers "solvers", sorting "sorting");
    #[cfg(any(feature = "mpi", not(doctest)))]
    pages!(distributed "distributed");
}

/// The first parameter of [`DeviceArrayBase`], for code that is generic over owned arrays and views.
pub mod storage {
    pub use crate::backend::{Access, Borrowed, Buffer, Cow, Shared, Unique, Writable};
}

/// The traits, the factors, and the types that calls need. No name clashes with ndarray's or ndarray-linalg's.
pub mod prelude {
    #[doc(no_inline)]
    pub use crate::{
        Alignment, Band, BandCholeskyFactor, BandExt, BandLuFactor, BandReduction, BlasExt, BlockReflector,
        CholeskyExt, CholeskyFactor, ConvertExt, Device, DeviceArray, DeviceView, DeviceViewMut, DiagExt,
        Direction, EigFactor, EighExt, EighFactor, Expr, ExprExt, FactorExt, HermitianExt,
        IncrementalLuFactor, Inertia, LdlFactor, LqFactor, LuExt, LuFactor, MatrixExt, MatrixNorm,
        MatrixOperand, MatrixSize, MixedExt, MixedSolver, Number, Op, Operand, OperandMut, Overflow,
        PivotedCholeskyFactor, PivotedQrFactor, PolarFactor, QrExt, QrFactor, ReflectorExt, ScaleExt,
        SchurExt, SchurFactor, Side, SolveExt, Spectrum, StackedQrExt, StreamingQr, SvdExt, SvdFactor,
        TiledExt, TransferExt, Triangle, TridiagonalExt, UnitDiag, VectorExt, Vectors,
    };
}

#[cfg(doctest)]
#[doc = include_str!("../README.md")]
struct Readme;
