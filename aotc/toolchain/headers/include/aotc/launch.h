// The first parameter of a kernel's `setup`: the host function that makes its launch.
#pragma once

namespace aotc {

struct Launch {
  int sm_count;  // of the device that will run the kernel

  dim3 grid;        // in blocks. If it has none, nothing is launched
  dim3 block;       // in threads
  dim3 cluster;     // in blocks. It starts as 1 x 1 x 1, which is no cluster
  unsigned shared;  // the bytes of dynamic shared memory, if the kernel has any
};

}  // namespace aotc
