//! For build scripts: linking against the environment's old glibc, so that the result runs on
//! systems that are older than this one.

use std::path::Path;

/// The flags for the C compiler that links. There are none until `./dev` has set up.
pub fn flags() -> Vec<String> {
    println!("cargo::rerun-if-env-changed=H5ZWASM_SYSROOT");
    let Some(root) = std::env::var("H5ZWASM_SYSROOT").ok().filter(|it| Path::new(it).is_dir())
    else {
        return Vec::new();
    };
    vec![
        format!("--sysroot={root}"),
        format!("-B{root}/usr/lib64"),
        format!("-L{root}/usr/lib64"),
        // This system's libgcc_s needs this system's glibc, as each has its own at run time.
        "-Wl,--allow-shlib-undefined".into(),
    ]
}
