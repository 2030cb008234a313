//! Links against the old glibc, so that the packages' copies load on older systems.

#[path = "../tools/glibc.rs"]
mod glibc;

fn main() {
    glibc::flags().iter().for_each(|flag| println!("cargo::rustc-cdylib-link-arg={flag}"));
}
