//! Compiles the C source in the zstd-sys crate with the settings in `c/prelude.h`.

use std::error::Error;

fn main() -> Result<(), Box<dyn Error>> {
    let metadata =
        cargo_metadata::MetadataCommand::new().other_options(["--locked".into()]).exec()?;
    let package = metadata.packages.iter().find(|package| *package.name == "zstd-sys");
    let library = package.ok_or("zstd-sys is missing")?.manifest_path.with_file_name("zstd/lib");

    let mut sources = Vec::new();
    for folder in ["common", "compress", "decompress"] {
        for entry in library.join(folder).read_dir()? {
            sources.push(entry?.path());
        }
    }
    sources.retain(|path| path.extension().is_some_and(|extension| extension == "c"));
    sources.sort();
    cc::Build::new()
        .files(sources)
        .file("c/wrapper.c")
        .include(&library)
        .include("c")
        .flags(["-include", "c/prelude.h", "-msimd128", "-ffunction-sections", "-fdata-sections"])
        .warnings(false)
        .compile("zstd");

    println!("cargo::rerun-if-changed=c");
    println!("cargo::rerun-if-changed=../../Cargo.lock");
    Ok(())
}
