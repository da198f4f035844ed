#include <cuComplex.h>
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_fp8.h>

#define KERNEL extern "C" __global__ void

typedef unsigned short index_t;
KERNEL integers(signed char i8, unsigned char u8, short i16, index_t u16, int i32, unsigned u32,
                long long i64, size_t u64, __int128 i128, bool flag, cudaTextureObject_t texture) {}

KERNEL reals(float f, double d, __half h) {}
KERNEL narrow(__nv_bfloat16 bf16, __nv_fp8_e4m3 e4m3, __nv_fp8_e5m2 e5m2) {}
KERNEL vectors(float4 f4, int3 i3, __half2 h2, dim3 d, cuFloatComplex z) {}

enum class Mode : unsigned char { Off, On = 200, None };
enum Sign { Minus = -1, Plus = 1 };
KERNEL enums(Mode mode, Sign sign) {}

struct Ray { int id; float4 dir; };
KERNEL trace(Ray ray) {}

struct Base { short tag; };
struct Scene : Base {
  Ray rays[2];
  const float* weights;
  Sign sign;
  double grid[2][2];
  struct { int in; };
  Scene* next;
};
KERNEL nested(char before, Scene scene) {}

struct Empty {};
struct Padded { __device__ Padded() {} int wide; char narrow; };
struct Overlaps { [[no_unique_address]] Padded padded; char inside; [[no_unique_address]] Empty empty; };
struct Triple { float items[3]; };
KERNEL overlaps(Overlaps value, Triple triple) {}

KERNEL fp8_vectors(__nv_fp8x2_e4m3 pair, const __nv_fp8x4_e5m2* quads) {}

namespace other { enum Sign { Plus = 7 }; }
KERNEL namesake(other::Sign sign) {}

union Either { int i; float f; };
struct Bits { unsigned low : 3, high : 9; };
KERNEL opaque(Either either, Bits bits) {}

struct Huge { unsigned char bytes[32760]; };
KERNEL huge(Huge value, int last) {}

struct Incomplete;
struct alignas(32) Wide { float values[8]; };
KERNEL pointers(void* any = 0, const float4* quads = 0, float** table = 0, const Ray* rays = 0,
                const char* text = 0, Incomplete* handle = 0, const Wide* wide = 0,
                const __nv_fp8_e4m3* fp8 = 0, cuFloatComplex* z = 0, bool* mask = 0) {}

KERNEL keywords(int in, int lambda, int stream, int, int self, int __hidden, int type, int launch, int O) {}

template <class... Rest> __global__ void packed(int first, Rest... rest) {}
