// Only the signatures matter: the benchmark's driver runs nothing.

extern "C" __global__ void four(float a, const float* x, float* y, int n) {}

extern "C" __global__ void sixteen(float a, const float* x, float* y, int n,
                                   float a1, const float* x1, float* y1, int n1,
                                   float a2, const float* x2, float* y2, int n2,
                                   float a3, const float* x3, float* y3, int n3) {}
