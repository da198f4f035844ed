// What a form's PTX finds around it. A kernel runs the form with the given number, by default in blocks
// of a warp.
#pragma once

#include <cuda.h>

#define PTX(text, ...) asm volatile(text : __VA_ARGS__ : "memory")
#define FORM(number, text) case number: PTX("{" text ";}", :); break;

// Each source and each result has a register of each width, such as a1, a16, a32 and a64.
#define REGISTERS(r) ".reg .pred " #r "1; .reg .b16 " #r "16; .reg .b32 " #r "32; .reg .b64 " #r "64;"
#define SOURCE(r, value) \
  PTX(REGISTERS(r) "mov.b64 " #r "64, %0; cvt.u32.u64 " #r "32, %0; cvt.u16.u64 " #r "16, %0; setp.ne.b64 " #r "1, %0, 0;", : "l"(value))
#define RESULT(r) \
  PTX(REGISTERS(r) "mov.b64 " #r "64, 0; mov.b32 " #r "32, 0; mov.b16 " #r "16, 0; setp.ne.b16 " #r "1, " #r "16, 0;", :)
#define KEEP(r, place) \
  PTX("{.reg .b64 part; selp.b64 %0, 1, " #r "64, " #r "1; cvt.u64.u32 part, " #r "32; or.b64 %0, %0, part;" \
      "cvt.u64.u16 part, " #r "16; or.b64 %0, %0, part;}", "=l"(place) :)
#define ADDRESS(name, value) PTX(".reg .b64 " #name "; mov.b64 " #name ", %0;", : "l"(value))

// Each thread has the sources a, b, c and d, and the results w, x, y and z. It also has 16 bytes of
// each memory, at `global` and `shared`, and by generic addresses at `any_global` and `any_shared`.
#define LANES(name, forms) \
  extern "C" __global__ void name(int form, const unsigned long long* in, unsigned long long* out) { \
    __shared__ uint4 own[32]; \
    in += 4 * (32 * blockIdx.x + threadIdx.x), out += 6 * (32 * blockIdx.x + threadIdx.x); \
    SOURCE(a, in[0]); SOURCE(b, in[1]); SOURCE(c, in[2]); SOURCE(d, in[3]); \
    RESULT(w); RESULT(x); RESULT(y); RESULT(z); \
    ADDRESS(any_global, out + 4); ADDRESS(global, __cvta_generic_to_global(out + 4)); \
    ADDRESS(any_shared, own + threadIdx.x); ADDRESS(shared, __cvta_generic_to_shared(own + threadIdx.x)); \
    switch (form) { forms } \
    KEEP(w, out[0]); KEEP(x, out[1]); KEEP(y, out[2]); KEEP(z, out[3]); \
  }

// Each warp has four tiles of 2,048 bytes, at `global` or `any_global`, and a copy of them at `shared`
// or `any_shared`. The last tile is for results. `lane` is 64 times the lane's number.
#define TILES(name, forms) \
  extern "C" __global__ void name(int form, const unsigned* in, unsigned* out) { \
    __shared__ __align__(32) unsigned copy[2048]; \
    in += 2048 * blockIdx.x, out += 4096 * blockIdx.x; \
    _Pragma("unroll 1") for (int at = threadIdx.x; at < 2048; at += 32) copy[at] = out[at] = in[at]; \
    __syncwarp(); \
    ADDRESS(any_global, out); ADDRESS(global, __cvta_generic_to_global(out)); \
    ADDRESS(any_shared, copy); ADDRESS(shared, __cvta_generic_to_shared(copy)); \
    ADDRESS(lane, 64ull * threadIdx.x); \
    switch (form) { forms } \
    __syncwarp(); \
    _Pragma("unroll 1") for (int at = threadIdx.x; at < 2048; at += 32) out[2048 + at] = copy[at]; \
  }

// A block is one warpgroup. It has 40 KiB at `shared`, aligned to 1,024 bytes, and `start` is that address as
// a descriptor has it. Each thread has 528 bytes of registers at `given`, and gives its own at `results`.
#define WARPGROUP(name, forms) \
  extern "C" __global__ void __launch_bounds__(128) name(int form, const uint4* in, uint4* out) { \
    __shared__ __align__(1024) uint4 copy[2560]; \
    in += (2560 + 128 * 33) * blockIdx.x, out += 32 * (128 * blockIdx.x + threadIdx.x); \
    _Pragma("unroll 1") for (int at = threadIdx.x; at < 2560; at += 128) copy[at] = in[at]; \
    PTX("fence.proxy.async;", :); \
    __syncthreads(); \
    ADDRESS(start, __cvta_generic_to_shared(copy) % (1 << 18) / 16); \
    ADDRESS(given, __cvta_generic_to_global(in + 2560 + 33 * threadIdx.x)); \
    ADDRESS(results, __cvta_generic_to_global(out)); \
    switch (form) { forms } \
  }

// A cluster is two blocks of a warp. Each has a tile of 4,096 bytes at `shared` and an mbarrier that expects one
// arrival at `barrier`; the other's are at `peer` and `peer_barrier`. `map` is of the array at `global`, and
// `scratch` is 128 bytes of global memory. `each` is true in one thread of each block, and `leader` in block 0's.
#define CLUSTER(name, forms) \
  extern "C" __global__ void __cluster_dims__(2) name(int form, const __grid_constant__ CUtensorMap map, void* array, \
                                                      const uint4* in, uint4* out) { \
    __shared__ __align__(1024) uint4 tile[256]; \
    __shared__ unsigned long long barrier; \
    in += 256 * blockIdx.x, out += 264 * blockIdx.x; \
    _Pragma("unroll 1") for (int at = threadIdx.x; at < 256; at += 32) tile[at] = in[at]; \
    ADDRESS(map, &map); ADDRESS(global, __cvta_generic_to_global(array)); ADDRESS(scratch, out + 256); \
    ADDRESS(any_shared, tile); \
    PTX(".reg .b32 shared, barrier, peer, peer_barrier, other; .reg .pred each, leader;" \
        "mov.b32 shared, %0; mov.b32 barrier, %1; mov.b32 other, %2;" \
        "mapa.shared::cluster.u32 peer, shared, other; mapa.shared::cluster.u32 peer_barrier, barrier, other;" \
        "setp.eq.u32 each, %3, 0; setp.eq.and.u32 leader, other, 1, each;" \
        "@each mbarrier.init.shared.b64 [barrier], 1; fence.proxy.async;" \
        "barrier.cluster.arrive; barrier.cluster.wait;", \
        : "r"((unsigned)__cvta_generic_to_shared(tile)), "r"((unsigned)__cvta_generic_to_shared(&barrier)), \
          "r"(blockIdx.x ^ 1), "r"(threadIdx.x)); \
    switch (form) { forms } \
    PTX("barrier.cluster.arrive; barrier.cluster.wait;", :); \
    _Pragma("unroll 1") for (int at = threadIdx.x; at < 256; at += 32) out[at] = tile[at]; \
  }
