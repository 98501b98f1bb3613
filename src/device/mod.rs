//! The device context: where calls on host arrays run.

mod memory;

use std::cell::Cell;
use std::ffi::c_void;
use std::fmt;
use std::str::FromStr;
use std::sync::OnceLock;

use crate::backend::{Backend, CPU, diagnostics, open_gpu, open_gpu_with_blas};
use crate::types::error::{Error, Result, require};

const ENVIRONMENT_VARIABLE: &str = "NDARRAY_ACCEL_DEVICE";

static DEFAULT: OnceLock<Device> = OnceLock::new();

thread_local! {
    static INSTALLED: Cell<Option<Choice>> = const { Cell::new(None) };
}

/// A place to compute: the CPU, a GPU, or whichever suits each call. Cheap to clone.
///
/// A call runs where its [device arrays](crate::DeviceArray) live. If it has only host arrays, it
/// runs on the [current](Self::current) device, which moves them there and back.
///
/// A device prints as, and parses from, `cpu`, `cuda:N` or `auto`; `cuda` is `cuda:0`.
///
/// ```
/// # use {ndarray::array, ndarray_accel::prelude::*};
/// let device: Device = "auto".parse()?;
/// let rounded = device.install(|| array![0.5_f32, 0.25].to_half())?;
/// assert_eq!(rounded[1].to_f32(), 0.25);
/// # Ok::<(), ndarray_accel::Error>(())
/// ```
#[derive(Clone)]
pub struct Device(Choice);

#[derive(Clone, Copy)]
enum Choice {
    Fixed(&'static dyn Backend),
    Auto,
}

impl Device {
    /// The CPU. Large calls use the caller's rayon pool, and small ones stay on its thread.
    ///
    /// ```
    /// assert_eq!(ndarray_accel::Device::cpu().to_string(), "cpu");
    /// ```
    pub fn cpu() -> Self {
        Self::of(&CPU)
    }

    /// The NVIDIA GPU with this ordinal. It never falls back to the CPU.
    ///
    /// # Errors
    /// [`Error::Unavailable`], saying what is missing and how to get it.
    ///
    /// ```
    /// match ndarray_accel::Device::cuda(0) {
    ///     Ok(gpu) => assert!(gpu.is_gpu()),
    ///     Err(missing) => println!("{missing}"),
    /// }
    /// ```
    pub fn cuda(ordinal: usize) -> Result<Self> {
        open_gpu(ordinal).map(Self::of)
    }

    /// The first GPU if there is one and it is worth using, and otherwise the CPU.
    ///
    /// Device arrays are made on the GPU. A call on host arrays goes there only if its arithmetic outweighs the transfers,
    /// which that of conversions and diagonals never does. Until something has opened the GPU, calls stay on the CPU, up to
    /// the one at which a GPU would have saved more time than opening it takes. If the GPU is full or fails, a call whose
    /// results are host arrays carries on with the CPU, unless it is a factorization that would be faster in slabs.
    ///
    /// ```
    /// # use {ndarray::array, ndarray_accel::prelude::*};
    /// let resident = array![1, 2, 3].to_device(&Device::auto())?;
    /// assert_eq!(resident.device().is_gpu(), Device::auto().why_no_gpu().is_none());
    /// # Ok::<(), ndarray_accel::Error>(())
    /// ```
    pub fn auto() -> Self {
        Self(Choice::Auto)
    }

    /// The device of the innermost [`install`](Self::install) on this thread; else the one given
    /// to [`set_default`](Self::set_default); else the one that `NDARRAY_ACCEL_DEVICE` names, read
    /// once; else the CPU.
    ///
    /// # Errors
    /// If the choice falls to the environment variable, and that names no device or one that is unavailable.
    ///
    /// ```
    /// # use ndarray_accel::Device;
    /// assert_eq!(Device::auto().install(Device::current)?, Device::auto());
    /// # Ok::<(), ndarray_accel::Error>(())
    /// ```
    pub fn current() -> Result<Self> {
        static FROM_ENVIRONMENT: OnceLock<Result<Device>> = OnceLock::new();
        if let Some(choice) = INSTALLED.get().or_else(|| Some(DEFAULT.get()?.0)) {
            return Ok(Self(choice));
        }
        let read = || match std::env::var_os(ENVIRONMENT_VARIABLE).filter(|name| !name.is_empty()) {
            Some(name) => Self::named(ENVIRONMENT_VARIABLE, &name.to_string_lossy()),
            None => Ok(Self::cpu()),
        };
        FROM_ENVIRONMENT.get_or_init(read).clone()
    }

    /// Makes this the default device of every thread, ahead of `NDARRAY_ACCEL_DEVICE`.
    ///
    /// # Errors
    /// [`Error::InvalidArgument`] if another device has been made the default.
    ///
    /// ```standalone_crate
    /// # use ndarray_accel::Device;
    /// Device::auto().set_default()?;
    /// assert_eq!(Device::current()?, Device::auto());
    /// assert!(Device::cpu().set_default().is_err());
    /// # Ok::<(), ndarray_accel::Error>(())
    /// ```
    pub fn set_default(&self) -> Result<()> {
        let default = DEFAULT.get_or_init(|| self.clone());
        require!(
            default == self,
            InvalidArgument,
            "set_default",
            "the default is set once, and is {default} already"
        );
        Ok(())
    }

    /// Runs `work` with this as the current device of this thread.
    ///
    /// Other threads, rayon's workers among them, do not inherit it: call `install` inside the
    /// parallel closure, or use [`set_default`](Self::set_default).
    ///
    /// ```
    /// # use {ndarray::array, ndarray_accel::prelude::*};
    /// let diagonal = Device::cpu().install(|| array![[1, 2], [3, 4]].diag_part())?;
    /// assert_eq!(diagonal, array![1, 4]);
    /// # Ok::<(), ndarray_accel::Error>(())
    /// ```
    pub fn install<R>(&self, work: impl FnOnce() -> R) -> R {
        struct Restore(Option<Choice>);
        impl Drop for Restore {
            fn drop(&mut self) {
                INSTALLED.set(self.0);
            }
        }
        let _outer = Restore(INSTALLED.replace(Some(self.0)));
        work()
    }

    /// Waits for all queued work. Only timing needs this: a call that returns values waits itself.
    ///
    /// # Errors
    /// [`Error::Cuda`] if queued work has failed.
    ///
    /// ```
    /// # use ndarray_accel::prelude::*;
    /// let device = Device::current()?;
    /// let started = std::time::Instant::now();
    /// DeviceArray::<f32, _>::zeros((512, 512), &device)?.to_half()?;
    /// device.synchronize()?;
    /// println!("{:?}", started.elapsed());
    /// # Ok::<(), ndarray_accel::Error>(())
    /// ```
    pub fn synchronize(&self) -> Result<()> {
        self.backend().synchronize()
    }

    /// Allows or forbids [products on integer tensor cores](crate::guide::accuracy#products-on-integer-tensor-cores), for the whole
    /// process. They are allowed by default, and used where they are faster. Forbid them to compare with the native products. The CPU
    /// has none.
    ///
    /// ```standalone_crate
    /// # use {ndarray::array, ndarray_accel::prelude::*};
    /// Device::current()?.set_integer_products(false);
    /// assert_eq!(array![[2.0]].matmul(&array![[3.0]])?, array![[6.0]]);
    /// # Ok::<(), ndarray_accel::Error>(())
    /// ```
    pub fn set_integer_products(&self, are_allowed: bool) {
        self.backend().set_integer_products(are_allowed);
    }

    /// Whether arrays made on this device live on a GPU.
    ///
    /// ```
    /// assert!(!ndarray_accel::Device::cpu().is_gpu());
    /// ```
    pub fn is_gpu(&self) -> bool {
        self.gpu_name().is_some()
    }

    /// The GPU's product name.
    ///
    /// ```
    /// println!("{}", ndarray_accel::Device::auto().gpu_name().unwrap_or("no GPU"));
    /// ```
    pub fn gpu_name(&self) -> Option<&str> {
        self.backend().gpu_info().map(|gpu| gpu.name.as_str())
    }

    /// Why [`auto`](Self::auto) has no GPU. `None` if it has one, and for other devices.
    ///
    /// ```
    /// if let Some(reason) = ndarray_accel::Device::auto().why_no_gpu() {
    ///     println!("running on the CPU: {reason}");
    /// }
    /// ```
    pub fn why_no_gpu(&self) -> Option<&Error> {
        match self.0 {
            Choice::Fixed(_) => None,
            Choice::Auto => first_gpu().as_ref().err(),
        }
    }

    /// The `CUstream` on which all of this GPU's work is queued, for launching kernels of your own
    /// on [`as_mut_ptr`](crate::DeviceArrayBase::as_mut_ptr). The GPU's primary context, to which
    /// it belongs, is made current on this thread. The stream lasts as long as the process, and
    /// must not be destroyed or captured.
    ///
    /// # Errors
    /// [`Error::InvalidArgument`] if the device is not a GPU.
    ///
    /// ```
    /// let device = ndarray_accel::Device::auto();
    /// assert_eq!(device.cuda_stream().is_ok(), device.is_gpu());
    /// ```
    pub fn cuda_stream(&self) -> Result<*mut c_void> {
        require!(self.is_gpu(), InvalidArgument, "cuda_stream", "the device {self} has no GPU");
        self.backend().stream()
    }

    /// Describes, for a bug report, each GPU, the libraries that it would use, and the kernel cache. It opens
    /// every GPU. The text is for people, and may change in any release.
    ///
    /// ```
    /// println!("{}", ndarray_accel::Device::diagnostics());
    /// ```
    pub fn diagnostics() -> String {
        let (version, threads) = (env!("CARGO_PKG_VERSION"), rayon::current_num_threads());
        let (system, processor) = (std::env::consts::OS, std::env::consts::ARCH);
        format!(
            "ndarray-accel {version} on {system}, {processor}, {threads} threads\n{}",
            diagnostics().join("\n")
        )
    }

    pub(crate) fn of(backend: &'static dyn Backend) -> Self {
        Self(Choice::Fixed(if backend.is_host_memory() { &CPU } else { backend }))
    }

    /// Where this device's arrays live.
    pub(crate) fn backend(&self) -> &'static dyn Backend {
        match self.0 {
            Choice::Fixed(backend) => backend,
            Choice::Auto => first_gpu().as_ref().copied().unwrap_or(&CPU),
        }
    }

    /// The backend that every call on host arrays runs on, or `None` if it is chosen per call.
    pub(crate) fn fixed(&self) -> Option<&'static dyn Backend> {
        match self.0 {
            Choice::Fixed(backend) => Some(backend),
            Choice::Auto => None,
        }
    }

    fn named(operation: &'static str, name: &str) -> Result<Self> {
        match (name, name.strip_prefix("cuda:").map(str::parse)) {
            ("cpu", _) => Ok(Self::cpu()),
            ("auto", _) => Ok(Self::auto()),
            ("cuda", _) => Self::cuda(0),
            (_, Some(Ok(ordinal))) => Self::cuda(ordinal),
            _ => Err(Error::InvalidArgument {
                operation,
                problem: format!("{name:?} is not a device; use cpu, cuda, cuda:N or auto"),
            }),
        }
    }
}

/// The first GPU, or why there is none. One without cuBLAS counts as none, since calls would fail on it.
pub(crate) fn first_gpu() -> &'static Result<&'static dyn Backend> {
    static GPU: OnceLock<Result<&'static dyn Backend>> = OnceLock::new();
    GPU.get_or_init(|| open_gpu_with_blas(0))
}

impl FromStr for Device {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        Self::named("Device::from_str", name)
    }
}

impl PartialEq for Device {
    fn eq(&self, other: &Self) -> bool {
        match (self.0, other.0) {
            (Choice::Fixed(this), Choice::Fixed(other)) => this == other,
            (Choice::Auto, Choice::Auto) => true,
            _ => false,
        }
    }
}

impl Eq for Device {}

impl fmt::Display for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            Choice::Fixed(backend) => f.pad(&backend.to_string()),
            Choice::Auto => f.pad("auto"),
        }
    }
}

impl fmt::Debug for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Device({self})")
    }
}
