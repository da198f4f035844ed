struct Writes {
  float* to;
};
struct Reads {
  const float* from;
  const Reads* next;
};

__global__ void in_struct(Writes writes) {}
__global__ void behind_pointer(const Writes* writes) {}
__global__ void in_table(float* const* rows) {}
__global__ void only_reads(Reads reads, const Reads* more, const float* const* rows) {}
