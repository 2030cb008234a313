//! Links against the old glibc, so that the packages' copies load on older systems.

#[path = "../tools/link.rs"]
mod link;

fn main() {
    link::portable().iter().for_each(|flag| println!("cargo::rustc-cdylib-link-arg={flag}"));
}
