//! Compiles the CUDA kernels.

fn main() {
    h5zwasm_nvrtc::build("src/cuda/kernels.cu");
}
