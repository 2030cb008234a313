//! Links the filter.

#[path = "../tools/link.rs"]
mod link;

fn main() {
    let mut flags = [link::portable(), link::own_name("h5zwasm")].concat();
    // The library also holds on to itself, but only once it has been called.
    flags.extend((link::system() == link::System::Linux).then(|| "-Wl,-z,nodelete".into()));
    flags.iter().for_each(|flag| println!("cargo::rustc-cdylib-link-arg={flag}"));
    println!("cargo::rerun-if-changed=build.rs");
}
