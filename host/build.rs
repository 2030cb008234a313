//! Compiles the host's own CUDA kernels, and tells the code its target.

fn main() {
    h5zwasm_nvrtc::build("src/capabilities/cuda/kernels.cu");
    println!("cargo::rustc-env=TARGET={}", std::env::var("TARGET").expect("cargo sets it"));
}
