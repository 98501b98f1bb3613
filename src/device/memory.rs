//! The user's control over a device's memory.

use super::Device;
use crate::Result;

impl Device {
    /// Limits the memory that this crate uses on the device, for the whole process. `None` lifts the limit.
    ///
    /// Device arrays, factors, workspace and the copies of host operands count. The CUDA context and what
    /// NVIDIA's libraries take for themselves do not; nor, on the CPU, do ndarrays, factors that
    /// were [made in slabs](crate::guide::devices#matrices-larger-than-the-device), and allocations of up to 64 KiB.
    /// Past the limit, a call does what it would on a full device. A limit below what is in use
    /// frees nothing. [`auto`](Self::auto) limits its GPU, and without one does nothing.
    ///
    /// # Errors
    /// [`Error::Cuda`](crate::Error::Cuda) if the GPU has failed.
    ///
    /// ```standalone_crate
    /// # use ndarray_accel::{Error, prelude::*};
    /// let device = Device::cpu();
    /// device.set_memory_limit(Some(1 << 20))?;
    /// let refused = DeviceArray::<f64, _>::zeros((1024, 1024), &device);
    /// assert!(matches!(refused, Err(Error::OutOfMemory { bytes: 8_388_608, .. })));
    /// # Ok::<(), Error>(())
    /// ```
    pub fn set_memory_limit(&self, bytes: Option<usize>) -> Result<()> {
        if self.why_no_gpu().is_none() {
            let bytes = bytes.unwrap_or(usize::MAX);
            self.backend().limit_pool(bytes)?;
            self.backend().budget().set_limit(bytes);
        }
        Ok(())
    }

    /// The bytes that count against the [limit](Self::set_memory_limit) now.
    ///
    /// ```standalone_crate
    /// # use ndarray_accel::prelude::*;
    /// let device = Device::auto();
    /// let array = DeviceArray::<f32, _>::zeros((512, 512), &device)?;
    /// assert_eq!(device.memory_in_use(), 1 << 20);
    /// drop(array);
    /// assert_eq!(device.memory_in_use(), 0);
    /// # Ok::<(), ndarray_accel::Error>(())
    /// ```
    pub fn memory_in_use(&self) -> usize {
        self.backend().budget().spent()
    }

    /// Waits for queued work, and gives the GPU memory that is kept for reuse back to the driver, for
    /// other processes to use. The CPU keeps none.
    ///
    /// # Errors
    /// [`Error::Cuda`](crate::Error::Cuda) if queued work has failed.
    ///
    /// ```
    /// # use ndarray_accel::prelude::*;
    /// let device = Device::current()?;
    /// drop(DeviceArray::<f32, _>::zeros((512, 512), &device)?);
    /// device.release_idle_memory()?;
    /// # Ok::<(), ndarray_accel::Error>(())
    /// ```
    pub fn release_idle_memory(&self) -> Result<()> {
        self.backend().empty_pool()
    }
}
