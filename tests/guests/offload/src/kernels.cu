extern "C" __global__ void add(unsigned char *bytes, unsigned count, unsigned char amount) {
    for (unsigned at = threadIdx.x; at < count; at += blockDim.x) bytes[at] += amount;
}
