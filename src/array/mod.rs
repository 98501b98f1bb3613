//! The arrays that methods take and return: ndarrays, and device arrays with their views.

mod axes;
mod build;
mod compare;
mod constructors;
mod device_array;
mod dimension;
mod dlpack;
mod foreign;
mod format;
mod kind;
mod not_lazy;
mod operand;
mod random;
mod spaced;
mod unversioned;
mod views;

pub(crate) use build::{Build, build, build_uninit, host_values};
pub use device_array::{DeviceArray, DeviceArrayBase, DeviceCow, DeviceView, DeviceViewMut};
pub use dimension::MatrixDim;
pub(crate) use dimension::PerMatrix;
pub use dlpack::DlpackTensor;
pub use kind::{Kind, OnDevice, OnHost};
pub(crate) use operand::{IntoView, Read, Write};
pub use operand::{MatrixOperand, Operand, OperandMut};
