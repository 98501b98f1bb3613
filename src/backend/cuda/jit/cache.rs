//! Keeps compiled kernels on disk, so that a program compiles each only in its first run.
//!
//! An entry is a checksum, the kernels' symbols with their terminators, and the image. The cache is disposable:
//! whatever goes wrong with it costs a compile, and is never reported as an error.

use std::ffi::CString;
use std::fs;
use std::hash::Hash;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use xxhash_rust::xxh3::Xxh3;

use super::nvrtc::{Compiled, Request};
use crate::Result;

const ENVIRONMENT_VARIABLE: &str = "NDARRAY_ACCEL_CACHE";
/// The suffix of cache files. Only such files are ever deleted, since the user may name a folder that holds others.
const SUFFIX: &str = ".ndarray-accel-kernel";
const LIMIT_BYTES: u64 = 256 << 20;

pub(crate) struct Cache {
    /// `None` if the cache is off.
    pub folder: Option<PathBuf>,
    limit_bytes: u64,
}

impl Cache {
    pub fn from_environment() -> Self {
        let folder = match std::env::var_os(ENVIRONMENT_VARIABLE).filter(|value| !value.is_empty()) {
            Some(value) => (value != "off").then(|| value.into()),
            None => dirs::cache_dir().map(|caches| caches.join("ndarray-accel")),
        };
        Self { folder, limit_bytes: LIMIT_BYTES }
    }

    /// The cached result of compiling `request` with this exact `nvrtc`. If there is no valid entry, `compile` makes one.
    pub fn get_or_compile(
        &self,
        request: &Request,
        nvrtc: impl Hash,
        compile: impl FnOnce() -> Result<Compiled>,
    ) -> Result<Compiled> {
        let Some(folder) = &self.folder else { return compile() };
        let key = digest((request, request.options(), nvrtc));
        let path = folder.join(format!("{key:032x}{SUFFIX}"));
        if let Some(compiled) =
            fs::read(&path).ok().and_then(|entry| decode(key, &entry, request.kernels.len()))
        {
            return Ok(compiled);
        }
        let compiled = compile()?;
        if let Err(error) = write(folder, &path, &encode(key, &compiled)).and_then(|()| self.evict(folder)) {
            tracing::debug!(%error, ?folder, "the kernel cache could not be written");
        }
        Ok(compiled)
    }

    /// Deletes the oldest entries that are past the limit.
    fn evict(&self, folder: &Path) -> io::Result<()> {
        let mut entries = entries(folder)?;
        entries.sort_by_key(|(_, metadata)| std::cmp::Reverse(metadata.modified().ok()));
        let mut bytes = 0;
        for (path, metadata) in entries {
            bytes += metadata.len();
            if bytes > self.limit_bytes {
                // Another process may have deleted it first.
                fs::remove_file(path).ok();
            }
        }
        Ok(())
    }
}

pub(crate) fn entries(folder: &Path) -> io::Result<Vec<(PathBuf, fs::Metadata)>> {
    let ours =
        fs::read_dir(folder)?.flatten().filter(|file| file.file_name().to_string_lossy().ends_with(SUFFIX));
    Ok(ours.filter_map(|file| Some((file.path(), file.metadata().ok()?))).collect())
}

/// Writes an entry atomically, so that a reader sees all of it or none. The temporary file has the suffix too, so that
/// one left by a killed process is eventually evicted.
fn write(folder: &Path, path: &Path, entry: &[u8]) -> io::Result<()> {
    fs::create_dir_all(folder)?;
    let mut file = tempfile::Builder::new().suffix(SUFFIX).tempfile_in(folder)?;
    file.write_all(entry)?;
    file.persist(path)?;
    Ok(())
}

pub(super) fn digest(value: impl Hash) -> u128 {
    let mut hasher = Xxh3::new();
    value.hash(&mut hasher);
    hasher.digest128()
}

/// Serializes an entry. The checksum covers the key too, so that an entry stored under the wrong name is rejected.
fn encode(key: u128, compiled: &Compiled) -> Vec<u8> {
    let symbols = compiled.symbols.iter().flat_map(|symbol| symbol.as_bytes_with_nul());
    let body: Vec<u8> = symbols.chain(&compiled.image).copied().collect();
    [&digest((key, &body[..])).to_le_bytes(), &body[..]].concat()
}

fn decode(key: u128, entry: &[u8], kernels: usize) -> Option<Compiled> {
    let (checksum, body) = entry.split_first_chunk()?;
    (u128::from_le_bytes(*checksum) == digest((key, body))).then_some(())?;
    let mut parts = body.splitn(kernels + 1, |&byte| byte == 0);
    let symbols =
        parts.by_ref().take(kernels).map(|symbol| CString::new(symbol).ok()).collect::<Option<_>>()?;
    Some(Compiled { symbols, image: parts.next()?.to_vec() })
}

#[cfg(test)]
mod tests {
    use super::super::nvrtc::Target;
    use super::*;
    use crate::backend::cuda::runtime::driver::Version;

    const NVRTC: Version = Version(13, 0, 0);

    fn request(text: &str) -> Request<'_> {
        static KERNELS: std::sync::LazyLock<[String; 2]> =
            std::sync::LazyLock::new(|| ["f".into(), "g".into()]);
        Request {
            source: ("a.cu", text),
            headers: &[],
            kernels: &*KERNELS,
            target: Target::Cubin(90),
            contracts: true,
            optimizes: true,
        }
    }

    fn cache_in(folder: &Path) -> Cache {
        Cache { folder: Some(folder.into()), limit_bytes: LIMIT_BYTES }
    }

    /// Checks what the cache gives, and says whether it had to compile.
    fn compiles(cache: &Cache, request: &Request, nvrtc: Version) -> bool {
        let image = [b"\0image\0", request.source.1.as_bytes()].concat();
        let (expected, mut compiled) = (Compiled { symbols: vec![c"_f".into(), c"_g".into()], image }, false);
        let got = cache.get_or_compile(request, nvrtc, || {
            compiled = true;
            Ok(expected.clone())
        });
        assert_eq!(got, Ok(expected));
        compiled
    }

    #[test]
    fn an_entry_serves_only_its_own_request() {
        let folder = tempfile::tempdir().unwrap();
        let cache = cache_in(&folder.path().join("not/made/yet"));
        let requests = [
            (request("x"), NVRTC),
            (request("y"), NVRTC),
            (request("x"), Version(12, 9, 0)),
            (Request { target: Target::Cubin(89), ..request("x") }, NVRTC),
            (Request { contracts: false, ..request("x") }, NVRTC),
            (Request { target: Target::Ptx(90), ..request("x") }, NVRTC),
            (Request { headers: &[("a.cuh", "")], ..request("x") }, NVRTC),
            (Request { headers: &[("a.cuh", " ")], ..request("x") }, NVRTC),
        ];
        assert!(requests.iter().all(|(request, nvrtc)| compiles(&cache, request, *nvrtc)));
        assert!(!requests.iter().any(|(request, nvrtc)| compiles(&cache, request, *nvrtc)));
    }

    #[test]
    fn a_damaged_entry_costs_one_compile() {
        let folder = tempfile::tempdir().unwrap();
        let cache = cache_in(folder.path());
        compiles(&cache, &request("x"), NVRTC);
        let path = entries(folder.path()).unwrap().remove(0).0;
        let sound = fs::read(&path).unwrap();
        for at in 0..sound.len() {
            let mut flipped = sound.clone();
            flipped[at] ^= 1;
            for damaged in [&flipped, &sound[..at]] {
                fs::write(&path, damaged).unwrap();
                assert!(compiles(&cache, &request("x"), NVRTC) && !compiles(&cache, &request("x"), NVRTC));
            }
        }
    }

    #[test]
    fn a_folder_that_cannot_be_written_costs_a_compile() {
        let file = tempfile::NamedTempFile::new().unwrap();
        for cache in [cache_in(&file.path().join("below a file")), Cache { folder: None, limit_bytes: 0 }] {
            assert!(compiles(&cache, &request("x"), NVRTC) && compiles(&cache, &request("x"), NVRTC));
        }
    }

    #[test]
    fn writers_side_by_side_keep_to_the_limit_and_to_their_own_files() {
        let folder = tempfile::tempdir().unwrap();
        let (cache, notes) =
            (Cache { limit_bytes: 1000, ..cache_in(folder.path()) }, folder.path().join("notes"));
        fs::write(&notes, [0; 2000]).unwrap();
        std::thread::scope(|scope| {
            for _ in 0..4 {
                scope.spawn(|| {
                    (0..200).filter(|text| compiles(&cache, &request(&text.to_string()), NVRTC)).count()
                });
            }
        });
        compiles(&cache, &request("last"), NVRTC);
        let bytes: u64 = entries(folder.path()).unwrap().iter().map(|(_, metadata)| metadata.len()).sum();
        assert!((1..=1000).contains(&bytes) && notes.exists());
    }
}
