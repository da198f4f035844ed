// Runs a program of tests/sanitizer/programs.py. Under the sanitizer the clock counts its readings,
// so `times` gives the order in which the steps ran.
struct Step {
  int operation, block, thread, place;
};

#define LOAD(text) asm volatile(text " %0, [%1];" : "=r"(value) : "l"(place) : "memory")
#define STORE(text) asm volatile(text " [%0], %1;" ::"l"(place), "r"(step + 1) : "memory")
#define PUT(text, value) asm volatile(text " [%0], " #value ";" ::"l"(place) : "memory")
#define ADD(text) asm volatile(text ".add.u32 %0, [%1], 1;" : "=r"(value) : "l"(place) : "memory")
#define REDUCE(text) asm volatile(text ".add.u32 [%0], 1;" ::"l"(place) : "memory")
#define PLAIN(text) asm volatile(text ::: "memory")

// Without FINE, only whole blocks and whole warps synchronise, and the sanitizer keeps less.
template <bool FINE>
__global__ void interpret(const Step* steps, int count, char* memory, long long* times, int* sink) {
  __shared__ __align__(8) char shared[16];
  if (threadIdx.x < 16) shared[threadIdx.x] = 0;
  __syncthreads();
  int self = blockIdx.x * 64 + threadIdx.x;
  int total = 0;
  for (int step = 0; step < count; ++step) {
    Step s = steps[step];
    char* place = s.place < 16 ? memory + s.place : shared + s.place - 16;
    unsigned lanes = s.place;
    int value = 0;
    bool is_in_warp = s.thread / 32 == threadIdx.x / 32;
    if (s.block != blockIdx.x) continue;
    if (s.operation == 0) __syncthreads();
    else if (s.operation == 1 && is_in_warp) __syncwarp();
    else if (FINE && s.operation == 2 && is_in_warp && lanes >> threadIdx.x % 32 & 1) __syncwarp(lanes);
    else if (FINE && s.operation == 3 && is_in_warp) PLAIN("barrier.arrive 1, 64;");
    else if (FINE && s.operation == 3) PLAIN("barrier.sync 1, 64;");
    if (s.operation < 4 || s.thread != threadIdx.x) continue;
    switch (s.operation) {
      case 4: LOAD("ld.u32"); break;
      case 5: STORE("st.u32"); break;
      case 6: LOAD("ld.u8"); break;
      case 7: STORE("st.u8"); break;
      case 8: asm volatile("st.u64 [%0], %1;" ::"l"(place), "l"((step + 1) * 0x0101010101010101) : "memory"); break;
      case 9: REDUCE("red.cta"); break;
      case 10: REDUCE("red.gpu"); break;
      case 11: ADD("atom.cta"); break;
      case 12: ADD("atom.gpu"); break;
      case 13: LOAD("ld.relaxed.gpu.u32"); break;
      case 14: STORE("st.relaxed.cta.u32"); break;
      case 15: STORE("st.relaxed.gpu.u32"); break;
      case 24: PUT("st.u32", 0xA0A0A0A0); break;
      case 25: PUT("st.u8", 0xA0); break;
      case 26: PUT("st.u64", 0xA0A0A0A0A0A0A0A0); break;
      case 27: PUT("st.u32", 0xB0B0B0B0); break;
    }
    if (FINE) switch (s.operation) {
      case 16: LOAD("ld.acquire.cta.u32"); break;
      case 17: LOAD("ld.acquire.gpu.u32"); break;
      case 18: STORE("st.release.cta.u32"); break;
      case 19: STORE("st.release.gpu.u32"); break;
      case 20: ADD("atom.acq_rel.cta"); break;
      case 21: ADD("atom.acq_rel.gpu"); break;
      case 22: PLAIN("fence.acq_rel.cta;"); break;
      case 23: PLAIN("fence.acq_rel.gpu;"); break;
    }
    total += value;
    times[step] = clock64();
  }
  sink[self] = total;
}
