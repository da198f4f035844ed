extern "C" __device__ int op(int);

// Says which image of its fatbin the driver chose: the architecture, and its suffix or a space.
extern "C" __global__ void which_image(int* out) {
  out[0] = __CUDA_ARCH__ / 10;
#if defined(__CUDA_ARCH_SPECIFIC__)
  out[1] = 'a';
#elif defined(__CUDA_ARCH_FAMILY_SPECIFIC__)
  out[1] = 'f';
#else
  out[1] = ' ';
#endif
#ifdef NEEDS_A_LINK
  out[2] = op(0);
#endif
}
