//! Links the filter so that it stays loaded, since HDF5 closes plugins while our threads live.

#[path = "../tools/glibc.rs"]
mod glibc;

fn main() {
    glibc::flags().iter().for_each(|flag| println!("cargo::rustc-cdylib-link-arg={flag}"));
    println!("cargo::rustc-cdylib-link-arg=-Wl,-z,nodelete");
    println!("cargo::rustc-cdylib-link-arg=-Wl,-soname,libh5zwasm.so");
    println!("cargo::rerun-if-changed=build.rs");
}
