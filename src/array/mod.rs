//! The arrays that methods take and return: ndarrays, and device arrays with their views.

mod axes;
mod build;
mod constructors;
mod device_array;
mod dimension;
mod dlpack;
mod foreign;
mod kind;
mod operand;
mod random;
mod unversioned;
mod views;

pub(crate) use build::{Build, build, build_uninit, per_matrix};
pub use device_array::{DeviceArray, DeviceArrayBase, DeviceView, DeviceViewMut};
pub use dimension::MatrixDim;
pub use dlpack::DlpackTensor;
pub use kind::{Kind, OnDevice, OnHost};
pub(crate) use operand::{IntoView, Read, Write};
pub use operand::{MatrixOperand, Operand, OperandMut};
