//! Embeds the CUDA sources in the crate.

use crate::backend::cuda::jit::nvrtc::File;

/// The `&'static Source` for a `.cu` file in the caller's folder.
macro_rules! source {
    ($file:literal) => {
        &$crate::backend::cuda::jit::kernel::Source {
            file: ($file, include_str!($file)),
            headers: $crate::backend::cuda::ops::source::HEADERS,
        }
    };
}
pub(super) use source;

/// Defines a function that names each kernel's instance for an element type.
macro_rules! kernels {
    ($($name:ident($job:ty) in $file:literal;)+) => {$(
        pub(crate) fn $name(dtype: $crate::types::element::DType) -> $crate::backend::cuda::jit::kernel::Kernel<$job> {
            use $crate::backend::cuda::jit::kernel::{Argument::Type, Kernel};
            Kernel::new(source!($file), concat!(stringify!($name), "<{}>"), [Type(dtype)])
        }
    )+};
}
pub(super) use kernels;

macro_rules! headers {
    ($($file:literal),+ $(,)?) => { &[$(($file, include_str!($file))),+] };
}

pub(super) const HEADERS: &[File] = headers![
    "common.cuh",
    "formats.cuh",
    "band/jobs.cuh",
    "eigen/reflection.cuh",
    "eigen/rotation.cuh",
    "eigen/team.cuh",
    "elementwise/loop_nest.cuh",
    "fused/primitives.cuh",
    "fused/walk.cuh",
    "integer/arithmetic.cuh",
    "matrix.cuh",
    "panel/panel.cuh",
    "panel/register_tile.cuh",
    "messages.cuh",
    "panel/cluster.cuh",
    "panel/streamed.cuh",
    "panel/pivoting.cuh",
    "panel/householder.cuh",
    "reflector/reflector.cuh",
    "schur/balance.cuh",
    "schur/blocks.cuh",
    "schur/bulge.cuh",
    "group.cuh",
    "schur/similarity.cuh",
    "sorting/keys.cuh",
];
