//! Tells the crate when it is built without optimization, as Cargo tells only build scripts, and adapts the manual to rustdoc.

use std::path::Path;
use std::{env, fs, io};

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rustc-check-cfg=cfg(unoptimized)");
    if env::var("OPT_LEVEL").is_ok_and(|level| level == "0") {
        println!("cargo::rustc-cfg=unoptimized");
        // Only `cargo doc` reads the adapted pages. An edit to one must not rebuild the tests and benchmarks, which are optimized.
        println!("cargo::rerun-if-changed=docs");
    }
    write_guide(Path::new(&env::var_os("OUT_DIR").expect("Cargo sets it")))
}

/// Each page becomes the text of a module. Its links lead to the other modules, and its pictures, which rustdoc would not
/// find, are left out.
fn write_guide(folder: &Path) -> io::Result<()> {
    let files = fs::read_dir("docs")?.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned()));
    let files = files.collect::<io::Result<Vec<_>>>()?;
    let pages = Vec::from_iter(
        files.iter().filter_map(|file| Some((file, file.strip_suffix(".md")?.replace('-', "_")))),
    );
    for (file, module) in &pages {
        let text = fs::read_to_string(Path::new("docs").join(file))?;
        let mut text = String::from_iter(text.split_inclusive('\n').filter(|line| !line.starts_with("![")));
        for (file, module) in &pages {
            text = text.replace(&format!("]({file}"), &format!("](crate::guide::{module}"));
        }
        fs::write(folder.join(format!("{module}.md")), text)?;
    }
    Ok(())
}
