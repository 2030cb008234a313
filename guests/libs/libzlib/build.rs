//! Compiles the C source in the libdeflate-sys crate with the settings in `c/prelude.h`.

use std::error::Error;

use cargo_metadata::MetadataCommand;

fn main() -> Result<(), Box<dyn Error>> {
    let packages = MetadataCommand::new().other_options(["--locked".into()]).exec()?.packages;
    let package = packages.iter().find(|package| *package.name == "libdeflate-sys");
    let manifest = &package.ok_or("libdeflate-sys is missing")?.manifest_path;
    let source = |name| manifest.with_file_name("libdeflate/lib").join(name);
    cc::Build::new()
        .files(["deflate_compress.c", "deflate_decompress.c", "utils.c"].map(source))
        .flags(["-include", "c/prelude.h", "-msimd128", "-ffreestanding"])
        .warnings(false)
        .compile("deflate");
    println!("cargo::rerun-if-changed=c\ncargo::rerun-if-changed=../../Cargo.lock");
    Ok(())
}
