//! A GPU's properties and capabilities.

use std::ffi::{CStr, c_char};
use std::fmt;

use cudarc::driver::sys::{self, CUdevice_attribute as Attribute};

use super::driver::{Driver, Version, cu, output, unavailable};
use crate::Result;
use crate::backend::Rates;
use crate::tuning::gpu::{LATENCY, SUSTAINED};

/// Makes a large card take a smaller one's code paths, for the tests. See CONTRIBUTING.md.
const IMITATION_VARIABLE: &str = "NDARRAY_ACCEL_IMITATE";
/// Sends even small products to the integer tensor cores, for the tests.
const FORCING_VARIABLE: &str = "NDARRAY_ACCEL_FORCE_INTEGERS";

#[derive(Clone)]
pub(crate) struct Card {
    pub device: sys::CUdevice,
    pub ordinal: usize,
    pub name: String,
    /// The newest CUDA that its driver supports.
    pub driver: Version,
    /// The compute capability, as 90 for 9.0.
    pub architecture: usize,
    pub multiprocessors: usize,
    /// The most shared memory that a block can ask for.
    pub shared_bytes: usize,
    pub memory_bytes: usize,
    pub has_pools: bool,
    pub has_clusters: bool,
    /// Whether a watchdog ends kernels that run for seconds, as on a card that drives a display.
    pub has_time_limit: bool,
    /// Whether the fields above describe an imitated older card, rather than the real one.
    pub imitated: bool,
    pub forces_integers: bool,
    hertz: f64,
    /// How many times slower f64 is than f32, outside the tensor cores.
    double_slowdown: f64,
    bandwidth: f64,
}

impl Card {
    pub fn find(ordinal: usize) -> Result<Self> {
        let Driver { version, cards } = Driver::get()?;
        if ordinal >= cards {
            return unavailable(format!(
                "there is no GPU {ordinal}: the driver sees {cards}, numbered from 0"
            ));
        }
        let mut name = [0 as c_char; 256];
        // SAFETY: the driver has started, and writes the name with its terminator within the stated length.
        let (device, name, memory_bytes) = unsafe {
            let device = output(|device| cu!(cuDeviceGet(device, ordinal as i32)))?;
            cu!(cuDeviceGetName(name.as_mut_ptr(), name.len() as i32, device))?;
            let bytes = output(|bytes| cu!(cuDeviceTotalMem_v2(bytes, device)))?;
            (device, CStr::from_ptr(name.as_ptr()).to_string_lossy().into_owned(), bytes)
        };
        let get = |attribute: Attribute| {
            // SAFETY: the device is valid, and the call writes its one output.
            unsafe { output(|value| cu!(cuDeviceGetAttribute(value, attribute, device))) }
                .map(|value| value as usize)
        };
        let hertz = |clock: Attribute| get(clock).map(|kilohertz| 1e3 * kilohertz as f64);
        let architecture = 10 * get(Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?
            + get(Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?;
        let bus_bytes = get(Attribute::CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH)? as f64 / 8.0;
        let card = Self {
            device,
            ordinal,
            name,
            driver: version,
            architecture,
            multiprocessors: get(Attribute::CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)?,
            shared_bytes: get(Attribute::CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN)?,
            memory_bytes,
            has_pools: get(Attribute::CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED)? != 0,
            has_clusters: architecture >= 90 && get(Attribute::CU_DEVICE_ATTRIBUTE_CLUSTER_LAUNCH)? != 0,
            has_time_limit: get(Attribute::CU_DEVICE_ATTRIBUTE_KERNEL_EXEC_TIMEOUT)? != 0,
            imitated: false,
            forces_integers: std::env::var_os(FORCING_VARIABLE).is_some(),
            hertz: hertz(Attribute::CU_DEVICE_ATTRIBUTE_CLOCK_RATE)?,
            double_slowdown: get(Attribute::CU_DEVICE_ATTRIBUTE_SINGLE_TO_DOUBLE_PRECISION_PERF_RATIO)?
                as f64,
            bandwidth: 2.0 * bus_bytes * hertz(Attribute::CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE)?,
        };
        match std::env::var(IMITATION_VARIABLE) {
            _ if architecture < 70 => {
                unavailable(format!("{card} is too old: compute capability 7.0 is needed"))
            }
            Ok(model) => card.imitating(&model),
            Err(_) => Ok(card),
        }
    }

    fn imitating(self, model: &str) -> Result<Self> {
        let (name, architecture, multiprocessors, shared_kib, has_pools, double_slowdown, gib, bandwidth) =
            match model {
                "t4" => ("Tesla T4", 75, 40, 64, false, 32.0, 16, 320e9),
                "4090" => ("GeForce RTX 4090", 89, 128, 99, true, 64.0, 24, 1008e9),
                _ => return unavailable(format!("{IMITATION_VARIABLE} is {model:?}; use t4 or 4090")),
            };
        Ok(Self {
            name: format!("{} as a {name}", self.name),
            architecture: self.architecture.min(architecture),
            multiprocessors: self.multiprocessors.min(multiprocessors),
            shared_bytes: self.shared_bytes.min(shared_kib << 10),
            memory_bytes: self.memory_bytes.min(gib << 30),
            has_pools: self.has_pools && has_pools,
            has_clusters: false,
            has_time_limit: true,
            imitated: true,
            double_slowdown,
            bandwidth,
            ..self
        })
    }

    /// The newest major version of CUDA whose libraries can run here. CUDA 13 has dropped Volta.
    pub fn newest_cuda(&self) -> i32 {
        if self.architecture < 75 { 12 } else { self.driver.0 }
    }

    pub fn rates(&self) -> Rates {
        let cores = if self.architecture > 80 { 128.0 } else { 64.0 } * self.multiprocessors as f64;
        let single = SUSTAINED * 2.0 * cores * self.hertz;
        // The data sheets' dense f16 rate with f32 sums, over their f32 rate. A GeForce sums in f32 at half speed.
        let geforce = if self.name.contains("GeForce") { 0.5 } else { 1.0 };
        let half_speedup = match self.architecture {
            _ if self.name.contains("GTX") => None,
            ..80 => Some(8.0 * geforce),
            80 | 90 => Some(12.0),
            100..120 => Some(24.0),
            _ => Some(4.0 * geforce),
        };
        // The data sheets' dense int8 rate over their f32 rate. Some Turing cards have no tensor cores, and the B300 has few for
        // integers. Four products then still take one instruction.
        let integer_speedup = match self.architecture {
            ..75 => None,
            75 if self.name.contains("RTX") || self.name.ends_with("T4") => Some(16.0),
            75 => Some(4.0),
            80 | 90 => Some(30.0),
            100 => Some(60.0),
            103 => Some(2.0),
            _ => Some(8.0),
        };
        // The A100 and the H100 multiply f64 on tensor cores, as fast as f32 without them.
        let double_slowdown = match (self.double_slowdown, self.architecture) {
            (..=2.0, 80..100) => 1.0,
            (slowdown, _) => slowdown,
        };
        Rates {
            half: half_speedup.map(|speedup| speedup * single),
            integer: integer_speedup.map(|speedup| speedup * single),
            single,
            double: single / double_slowdown,
            memory: SUSTAINED * self.bandwidth,
            latency: LATENCY,
            slow_subnormals: false,
        }
    }
}

impl fmt::Display for Card {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { ordinal, name, architecture, driver, .. } = self;
        let (major, minor) = (architecture / 10, architecture % 10);
        write!(f, "GPU {ordinal} ({name}, compute capability {major}.{minor}, driver for CUDA {driver})")
    }
}
