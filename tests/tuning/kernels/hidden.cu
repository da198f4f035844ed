// Each adds 1 to memory that its signature does not show to be written.
struct Writes {
  const float* from;
  float* to;
};

__device__ float* remembered;

__global__ void in_struct(Writes writes) { if (!threadIdx.x) *writes.to += *writes.from; }
__global__ void casts_const_away(const float* y) { if (!threadIdx.x) *const_cast<float*>(y) += 1; }
__global__ void behind_pointer(const Writes* writes) { if (!threadIdx.x) *writes->to += 1; }
__global__ void in_table(const size_t* addresses) { if (!threadIdx.x) *(float*)*addresses += 1; }
__global__ void in_integer(size_t address) { if (!threadIdx.x) *(float*)address += 1; }
__global__ void in_variable() { if (!threadIdx.x) *remembered += 1; }

// Its signature would allow it to write through the table.
__global__ void only_reads(float* const* rows, float* y) { if (!threadIdx.x) *y += **rows; }
