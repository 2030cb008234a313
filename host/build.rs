//! Compiles the host's own CUDA kernels.

fn main() {
    h5zwasm_nvrtc::build("src/capabilities/cuda/kernels.cu");
}
