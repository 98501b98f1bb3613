//! Compiles CUDA C++ with NVRTC.

use std::ffi::{CStr, CString, c_char, c_int, c_void};

use crate::backend::cuda::runtime::card::Card;
use crate::backend::cuda::runtime::driver::{Version, output};
use crate::backend::cuda::runtime::library::{Library, Objection, Package, function};
use crate::{Error, Result};

const PACKAGE: Package = Package {
    title: "NVRTC",
    wheel: "nvidia-cuda-nvrtc",
    files: [
        &["libnvrtc.so.13", "libnvrtc.so.12", "libnvrtc.so"],
        &["nvrtc64_130_0.dll", "nvrtc64_120_0.dll"],
    ],
    versions_behind: 0,
    version: |library| {
        let mut version = Version(0, 0, 0);
        // SAFETY: that is the function's signature.
        unsafe {
            let get: function!(&mut c_int, &mut c_int) = library.function("nvrtcVersion")?;
            (get.pointer)(&mut version.0, &mut version.1);
        }
        Ok(version)
    },
};

macro_rules! nvrtc {
    ($function:expr, $($argument:expr),+) => {
        match ($function.pointer)($($argument),+) {
            0 => Ok(()),
            status => Err(Error::Cuda { call: $function.name, status: format!("status {status}"), out_of_memory: false }),
        }
    };
}

/// A file's name and text.
pub(crate) type File<'a> = (&'a str, &'a str);

/// What to compile for, by compute capability.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Target {
    /// Machine code, which also runs on later cards of the same major capability.
    Cubin(usize),
    /// Assembly, which the driver compiles for any later card.
    Ptx(usize),
}

impl Target {
    fn choose(card: &Card, nvrtc: Version, supported: &[usize]) -> Result<Self, Objection> {
        let same_family = [card.architecture, card.architecture / 10 * 10];
        let cubin = same_family.into_iter().find(|architecture| supported.contains(architecture));
        let ptx = supported.iter().filter(|&&architecture| architecture <= card.architecture).max();
        match (cubin, ptx) {
            (Some(architecture), _) if !card.imitated => Ok(Self::Cubin(architecture)),
            // A driver cannot read the PTX of a later release than its own.
            (_, Some(&architecture)) if nvrtc <= card.driver => Ok(Self::Ptx(architecture)),
            _ => Err("cannot compile for this card".into()),
        }
    }
}

/// Everything that determines NVRTC's output, apart from NVRTC's own version.
#[derive(Hash)]
pub(crate) struct Request<'a> {
    pub source: File<'a>,
    pub headers: &'a [File<'a>],
    /// The C++ names of the kernels that are wanted, with their template arguments.
    pub kernels: &'a [String],
    pub target: Target,
    /// Whether a product and a sum may become one fused multiply-add.
    pub contracts: bool,
    /// False for a compile that only looks for errors, which takes a quarter of the time.
    pub optimizes: bool,
}

impl Request<'_> {
    pub fn options(&self) -> Vec<String> {
        let architecture = match self.target {
            Target::Cubin(architecture) => format!("--gpu-architecture=sm_{architecture}"),
            Target::Ptx(architecture) => format!("--gpu-architecture=compute_{architecture}"),
        };
        let mut options = vec![
            architecture,
            format!("--fmad={}", self.contracts),
            "--std=c++17".into(),
            "--device-as-default-execution-space".into(),
        ];
        options.extend((!self.optimizes).then(|| "--device-debug".into()));
        options
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Compiled {
    /// The linker's name for each kernel.
    pub symbols: Vec<CString>,
    /// A cubin, or PTX with its terminator.
    pub image: Vec<u8>,
}

type Program = *mut c_void;
type Text = *const c_char;

/// The two functions by which NVRTC gives one of its outputs.
struct Getter {
    size: function!(Program, *mut usize),
    bytes: function!(Program, *mut u8),
}

pub(crate) struct Nvrtc {
    pub library: Library,
    /// The version and file stamp that identify this compiler in the kernel cache.
    pub identity: (Version, Option<(u64, std::time::SystemTime)>),
    create: function!(*mut Program, Text, Text, c_int, *const Text, *const Text),
    destroy: function!(&mut Program),
    add_name: function!(Program, Text),
    compile: function!(Program, c_int, *const Text),
    lowered_name: function!(Program, Text, *mut Text),
    log: Getter,
    cubin: Getter,
    ptx: Getter,
}

impl Nvrtc {
    /// The first installed NVRTC whose output the card can run, and what it must compile for.
    pub fn find(card: &Card) -> Result<(Self, Target)> {
        PACKAGE.find(card, |library| {
            let target = Target::choose(card, library.version, &supported_architectures(library)?)?;
            Ok((Self::read(library)?, target))
        })
    }

    fn read(library: &Library) -> Result<Self, Objection> {
        // SAFETY: the fields have the signatures of nvrtc.h.
        unsafe {
            let getter = |size: &'static str, bytes: &'static str| {
                Ok::<_, Objection>(Getter { size: library.function(size)?, bytes: library.function(bytes)? })
            };
            Ok(Self {
                library: *library,
                identity: (library.version, library.file_stamp("nvrtcVersion")),
                create: library.function("nvrtcCreateProgram")?,
                destroy: library.function("nvrtcDestroyProgram")?,
                add_name: library.function("nvrtcAddNameExpression")?,
                compile: library.function("nvrtcCompileProgram")?,
                lowered_name: library.function("nvrtcGetLoweredName")?,
                log: getter("nvrtcGetProgramLogSize", "nvrtcGetProgramLog")?,
                cubin: getter("nvrtcGetCUBINSize", "nvrtcGetCUBIN")?,
                ptx: getter("nvrtcGetPTXSize", "nvrtcGetPTX")?,
            })
        }
    }

    pub fn compile(&self, request: &Request) -> Result<Compiled> {
        let _span = tracing::debug_span!("compile", kernels = ?request.kernels).entered();
        let source = CStrings::new([request.source.1, request.source.0]);
        let names = CStrings::new(request.headers.iter().map(|header| header.0));
        let texts = CStrings::new(request.headers.iter().map(|header| header.1));
        let (text, file, headers) = (source.pointers[0], source.pointers[1], request.headers.len() as c_int);
        // SAFETY: NVRTC copies the strings and writes the program, which is not used once it is destroyed.
        unsafe {
            let mut program = output(|program| {
                nvrtc!(
                    self.create,
                    program,
                    text,
                    file,
                    headers,
                    texts.pointers.as_ptr(),
                    names.pointers.as_ptr()
                )
            })?;
            let compiled = self.build(program, request);
            nvrtc!(self.destroy, &mut program).and(compiled)
        }
    }

    /// # Safety
    /// `program` is live, and has not been compiled.
    unsafe fn build(&self, program: Program, request: &Request) -> Result<Compiled> {
        let (kernels, options) = (CStrings::new(request.kernels), CStrings::new(request.options()));
        // SAFETY: the strings outlive the calls, and each buffer has the size that NVRTC asked for.
        unsafe {
            let get = |getter: &Getter| {
                let mut bytes = vec![0_u8; output(|size| nvrtc!(getter.size, program, size))?];
                nvrtc!(getter.bytes, program, bytes.as_mut_ptr()).map(|()| bytes)
            };
            kernels.pointers.iter().try_for_each(|&kernel| nvrtc!(self.add_name, program, kernel))?;
            if nvrtc!(self.compile, program, options.pointers.len() as c_int, options.pointers.as_ptr())
                .is_err()
            {
                let log = String::from_utf8_lossy(&get(&self.log)?).replace('\0', "");
                let status = format!("{} for {:?}: {log}", request.source.0, request.target);
                return Err(Error::Cuda { call: self.compile.name, status, out_of_memory: false });
            }
            let symbols = kernels.pointers.iter().map(|&kernel| {
                let symbol = output(|symbol| nvrtc!(self.lowered_name, program, kernel, symbol))?;
                Ok(CStr::from_ptr(symbol).to_owned())
            });
            let image = get(if matches!(request.target, Target::Ptx(_)) { &self.ptx } else { &self.cubin })?;
            Ok(Compiled { symbols: symbols.collect::<Result<_>>()?, image })
        }
    }
}

fn supported_architectures(library: &Library) -> Result<Vec<usize>, Objection> {
    // SAFETY: both functions write through a pointer to `int`, the second as many as the first has counted.
    unsafe {
        let count: function!(*mut c_int) = library.function("nvrtcGetNumSupportedArchs")?;
        let list: function!(*mut c_int) = library.function("nvrtcGetSupportedArchs")?;
        let mut len = 0;
        (count.pointer)(&raw mut len);
        let mut architectures = vec![0; len as usize];
        (list.pointer)(architectures.as_mut_ptr());
        Ok(architectures.into_iter().map(|architecture| architecture as usize).collect())
    }
}

/// Strings in the form of C's `const char **`.
struct CStrings {
    pointers: Vec<Text>,
    _owners: Vec<CString>,
}

impl CStrings {
    fn new(strings: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        let terminate = |string: &str| CString::new(string).expect("source text holds no NUL");
        let owners: Vec<CString> = strings.into_iter().map(|string| terminate(string.as_ref())).collect();
        Self { pointers: owners.iter().map(|string| string.as_ptr()).collect(), _owners: owners }
    }
}

#[cfg(test)]
impl Nvrtc {
    /// The first installed NVRTC. The machine need not have a GPU.
    pub fn any() -> Self {
        let library = PACKAGE.installed().next().expect("NVRTC is on the library path");
        Self::read(&library).unwrap()
    }
}
