// The interface between translated kernels and the cpu runtime in native/cpu.
//
// A kernel's library exports one `Program`, and is handed one `Runtime`. It includes no
// header of the system's, so any C compiler builds it. The library owns its tables, which are
// constant and live as long as the process. The runtime owns every `Block` and `Thread`.
#pragma once

#ifdef _WIN32
#define EXPORT __declspec(dllexport)
#else
#define EXPORT __attribute__((visibility("default")))
#endif

typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned u32;
typedef unsigned long long u64;
typedef signed char s8;
typedef short s16;
typedef int s32;
typedef long long s64;
typedef float f32;
typedef double f64;

enum { WARP_SIZE = 32 };

// PTX's state spaces, and its rounding modes .rn, .rz, .rm and .rp.
typedef enum { GENERIC, GLOBAL, SHARED, LOCAL, CONST, PARAM } Space;
typedef enum { NEAREST, TO_ZERO, DOWNWARD, UPWARD } Rounding;

// A line of source, in a stack of inlined calls. Site 0 is an unknown line.
typedef struct {
  const char* name;  // as "file:line"
  u32 inlined_at;    // the next site of its stack, or 0
  u32 blamed;        // the line of its stack that is nearest to the user's own, as a site by itself
  u32 in_library;    // if a blamed site is, a report names the user's call that led to it
} Site;

// ---- Memory

typedef struct {
  const char* symbol;
  const char* name;  // demangled, for reports
  u8* address;       // of a static shared variable, its offset in the block's shared memory
  u64 size;
  u32 space;
  u32 is_dynamic;  // `extern __shared__`, whose size the launch gives
} Variable;

// What an access is. A fence has the flags for its scope and its order.
typedef enum {
  READS = 1 << 0,
  WRITES = 1 << 1,
  VOLATILE = 1 << 2,
  ATOMIC = 1 << 3,       // which includes a load or a store that is relaxed, or stronger
  DEVICE_WIDE = 1 << 4,  // its scope is wider than a cluster
  ACQUIRES = 1 << 5,
  RELEASES = 1 << 6,
  OBSERVES = 1 << 7,   // a strong read whose value is used
  IN_FLIGHT = 1 << 8,  // the write of a cp.async that has only been issued
  OF_MBARRIER = 1 << 9,
  // Its part in an idiom. aotc/ptx/c/idioms.py defines these.
  IS_FLAG = 1 << 10,
  IS_GUESS = 1 << 11,
  IS_TICKET = 1 << 12,
  IS_UPDATE = 1 << 13,
  SUPPRESSED = 1 << 14,    // by the manifest. Only the sanitizer sets this
  CLUSTER_WIDE = 1 << 15,  // its scope is the cluster
  ASYNC = 1 << 16,  // of a bulk copy, st.async or wgmma, which goes on until it is waited for
  IN_ASYNC_PROXY = 1 << 17,
  IN_MAP_PROXY = 1 << 18,  // a copy's read of its tensor map

  STRONG = VOLATILE | ATOMIC,
} AccessFlag;

typedef struct {
  u32 offset;  // from the address that its check is given
  u32 site;
  u32 flags;
  u8 width;            // in bytes
  u8 is_copy;          // the write of a cp.async that lands
  u8 element;          // the bytes of one element of a vector access
  u8 unused_elements;  // a set, of those that a load gives to no instruction
} Access;

typedef enum {
  FROM_ARGUMENT,   // the pointer at `offset` in the argument at position `index`
  FROM_VARIABLE,   // number `index` of the program's `variables`
  FROM_STACK,      // a local variable
  FROM_PARAMS,     // the kernel's arguments themselves
  FROM_HEAP,       // what malloc gave
  FROM_WORKSPACE,  // a cooperative grid's barrier
} OriginKind;

// Something that the translator has found an address to be derived from.
typedef struct {
  u32 kind;
  u32 index;
  u32 offset;
} Origin;

// A bounds and alignment check, for some accesses at fixed offsets from one address.
typedef struct {
  u32 window;        // in the block's `windows`
  u32 first_access;  // in the program's `accesses`
  u32 access_count;
  u32 first_origin;  // in the program's `origins`. The address is derived from one of these
  u32 origin_count;  // 0 if it may come from anywhere
  u32 span;          // the bytes from the address to the end of the furthest access
  u16 alignment;
  u8 space;
  u8 reaches_peers;  // the address may be in the shared memory of another block of the cluster
} Check;

// A cache of the addresses that pass a check: `count` of them, from `base` in steps of the
// alignment. Translated code calls the runtime for any other address, and the runtime then refills
// the window. The sanitizer must see every access, so it leaves `count` at 0.
typedef struct {
  u64 base;
  u64 count;
  u64 sanitized_count;  // stands for `count` while the region is sanitized
  const void* region;   // the runtime's `Region`, valid only if `sanitized_count` is not 0
} Window;

// ---- Threads

// Why a thread has yielded to the scheduler.
typedef enum {
  EXITED,
  RECONVERGING,   // to go on in lockstep with the lanes of its warp that are at the same place
  SPINNING,       // in a loop that only waits for another thread
  AT_COLLECTIVE,  // until the lanes in its `mask` have come to the same `collective`
  AT_BARRIER,
  AT_CLUSTER_BARRIER,
  // The rest end an iteration of a loop that may be a wait, or may be work. The scheduler takes
  // each for RECONVERGING or for SPINNING.
  POLLING,              // on a strong load: SPINNING once the thread's saved state repeats
  POLLING_WEAKLY,       // on a weak load: the same, after ITERATIONS_PER_WEAK_POLL iterations
  POLLING_AND_STORING,  // always RECONVERGING, but its block may be waiting for another
} State;

// Most loops on a weak load only work, so they yield once in this many iterations.
enum { ITERATIONS_PER_WEAK_POLL = 64 };

// An operation of several lanes of a warp. Operands and results are in each lane's `exchange`.
typedef enum {
  SYNC_WARP,
  SHUFFLE_UP,
  SHUFFLE_DOWN,
  SHUFFLE_XOR,
  SHUFFLE_INDEX,
  BALLOT,
  MATCH,
  REDUCE_ADD,
  REDUCE_MIN,
  REDUCE_MAX,
  REDUCE_UNSIGNED_MIN,
  REDUCE_UNSIGNED_MAX,
  REDUCE_AND,
  REDUCE_OR,
  REDUCE_XOR,
  LOAD_MATRIX,        // ldmatrix
  STORE_MATRIX,       // stmatrix
  TRANSPOSE_MATRIX,   // movmatrix
  LOAD_FRAGMENT,      // wmma.load
  STORE_FRAGMENT,     // wmma.store
  MULTIPLY_MATRICES,  // mma and wmma.mma
  ISSUE_PRODUCT,      // wgmma.mma_async, which waits for the other three warps of its warpgroup too
  AWAIT_PRODUCTS,     // wgmma.wait_group
} Collective;

// The words of `exchange` in a thread that is AT_BARRIER. A count of 0 means the whole block.
enum { BARRIER_NUMBER, BARRIER_THREAD_COUNT, BARRIER_FLAGS, BARRIER_VOTE };
enum { ALIGNED = 1, ONLY_ARRIVES = 2 };

// The words of `exchange` for ISSUE_PRODUCT. They follow A's fragment, and a descriptor has two.
enum { PRODUCT_DESCRIPTORS = 4, PRODUCT_ACCUMULATES = 8 };

typedef enum { F16, BF16, TF32, F32, F64, E4M3, E5M2, S32, S8, U8, S4, U4, B1 } Format;

// The operands of d = a * b + c. `d` is laid out as `c` is.
typedef enum { MATRIX_A, MATRIX_B, MATRIX_C, MATRIX_D } Role;

// The shape and modifiers of a tensor-core instruction.
typedef struct {
  u16 m, n, k;
  // Each of these is indexed by `Role` in a product. A load or a store uses only index 0.
  u8 formats[4];
  u8 registers[4];  // 32-bit words in each lane
  u8 role;          // of a fragment that is loaded or stored
  u8 is_transposed;
  u8 saturates;
  u8 is_xor;
  u8 rounding;
  u8 step;               // how many products the GPU adds at a time
  u8 precision;          // how many bits of fraction it keeps of each
  u8 is_through_halves;  // it has no fp8 instruction, and converts to f16
  // The runtime moves fragments between registers and `exchange`, since code for that would be most
  // of a GEMM's C. For each word of `exchange`, these have an offset in the thread's `frame`, or 0.
  u32 inputs[32];
  u32 outputs[8];
  // Only for wgmma. The arrays are for A and B, and A is in shared memory if it has no registers.
  u8 transposes[2];
  u8 negates[2];
  u32 check;                // of their reads of shared memory
  const u32* accumulators;  // the offset of each in the thread's `frame`
} MatrixOperation;

typedef struct {
  u32 tid[3];
  u32 index;  // in its block. Valid only in a kernel that yields
  u8* local;  // where its local addresses start
  // A stack of saved frames. Each is a resume point, and then the registers that are live there.
  // The point's upper half is the distance in words to the callee's frame, or 0 in the last one.
  u64* saved;
  u32 state;
  u32 site;      // where it has yielded, or called the runtime
  u32 caller;    // the site of the innermost call on its stack that is in the user's own source
  u32 overhang;  // the bits of the atomic that was just checked which lie outside its array
  u32 waits_in_block;  // it is SPINNING on what only its own block can change
  u32 collective;
  u32 mask;             // the lanes of its collective; after reconverging, those that go on with it
  u32 check;            // of the address in `exchange`, for a load or store of a matrix
  u16 iterations;       // of loops and calls in device functions, for CHECK_INTERRUPT
  u16 weak_iterations;  // of loops on a weak load
  u32 cluster_arrivals;  // how often it has arrived at the cluster's barrier, and has waited there
  u32 cluster_waits;
  // Groups of bulk copies and of wgmmas are numbered from 1, in the order of their commits.
  u32 bulk_commits;
  u32 product_commits;
  u32 awaited_products;  // the last group that it has waited for
  const void* mbarrier;  // the one that it is waiting for, or null
  u64 poll_count;
  u64 earlier_hash;  // of its state at an earlier poll
  const MatrixOperation* matrix_operation;
  u8* frame;  // the saved frame of the function that has that operation
  u32 exchange[32] __attribute__((aligned(8)));
} Thread;

// As on a GPU, the upper bits of a shared address are the rank of its block in the cluster.
enum { SHARED_STRIDE = 1 << 19 };

typedef struct {
  u32 ctaid[3];
  u32 ntid[3];
  u32 nctaid[3];
  u32 cluster_ctaid[3];
  u32 cluster_nctaid[3];
  u32 cluster_ctarank;
  u32 cluster_nctarank;
  u32 is_explicit_cluster;
  u32 shared_start;         // the shared address of its own memory
  u32 cluster_shared_size;  // up to the end of the last block's
  u32 static_shared;        // its size, and so the offset of the dynamic part
  u32 dynamic_shared;
  u32 local_size;  // the bytes of each thread's `local`
  u32 saved_size;  // and of its `saved`
  u32 params_size;
  u32 is_sanitized;
  const u8* params;
  u8* shared;          // its own
  u8* cluster_shared;  // where shared addresses start
  Window* windows;
  u64 grid_workspace;  // the address of a cooperative grid's barrier, or 0
} Block;

// A call's place in a thread's two stacks.
typedef struct {
  u64* saved;
  u32 local;
  u32 io;  // the local address of its result and parameters
} Frame;

// In `io`, the result comes first if there is one, and each item starts at a multiple of this.
enum { IO_ALIGNMENT = 16 };

// A translated function. It returns 1 if the thread has yielded in it, and 0 once it has ended.
// It starts afresh if `*frame.saved` is 0, and otherwise resumes.
typedef int Function(Block* block, Thread* thread, Frame frame);

// ---- Bulk copies

// CUtensorMapDataType, without Blackwell's packed types.
typedef enum {
  TMA_U8,
  TMA_U16,
  TMA_U32,
  TMA_S32,
  TMA_U64,
  TMA_S64,
  TMA_F16,
  TMA_F32,
  TMA_F64,
  TMA_BF16,
  TMA_F32_FTZ,
  TMA_TF32,
  TMA_TF32_FTZ,
  TMA_TYPE_COUNT,
} ElementType;

// What a copy does with the value that was at its destination.
typedef enum {
  TMA_OVERWRITE,
  TMA_ADD,
  TMA_MIN,
  TMA_MAX,
  TMA_INC,
  TMA_DEC,
  TMA_AND,
  TMA_OR,
  TMA_XOR,
} Reduction;

enum { MAX_RANK = 5 };  // of a tensor map

// An address in the state space of a check, which has one access.
typedef struct {
  u32 check;
  u64 address;
} Checked;

// cp.async.bulk or cp.reduce.async.bulk, with or without a tensor map; or st.async or red.async.
typedef struct {
  Checked to;  // with a map, the side in global memory has no address
  Checked from;
  Checked map;
  Checked mbarrier;  // used if `to` is in shared memory. Otherwise the copy joins a bulk group
  u32 size;          // unless it has a map
  u32 rank;          // 0 if it has none
  s32 coordinates[MAX_RANK];
  u16 multicast;  // the ranks of the blocks that get it, if it `is_multicast`
  u8 is_multicast;
  u8 reduction;
  u8 type;       // of a reduction that has no map
  u8 has_value;  // which takes the place of `from`
  u64 value[2];
} BulkCopy;

// The fields that tensormap.replace can set, besides the address.
typedef enum {
  MAP_RANK,
  MAP_BOX_DIM,
  MAP_GLOBAL_DIM,
  MAP_GLOBAL_STRIDE,
  MAP_ELEMENT_STRIDE,
  MAP_ELEMTYPE,
  MAP_INTERLEAVE_LAYOUT,
  MAP_SWIZZLE_MODE,
  MAP_FILL_MODE,
} MapField;

// ---- Programs

typedef struct {
  u32 offset;  // in the block's `params`
  u32 size;
} Parameter;

// A pointer that is an argument of a kernel, or a field of one.
typedef struct {
  u32 offset;    // in the block's `params`
  u32 position;  // of its argument
  u32 is_written;
  // If it points to a struct with padding: the struct's size, and a boolean for each of its bytes.
  u32 item_size;
  const char* is_padding;
} PointerArgument;

typedef struct {
  const char* symbol;
  Function* run;
  const Parameter* parameters;
  const PointerArgument* pointers;
  const u32* variables;  // the indices of those that it can reach
  u32 parameter_count;
  u32 pointer_count;
  u32 variable_count;
  u32 max_threads;
  u32 static_shared;  // as on a GPU
  u32 shared_size;    // of the static part here, with the gaps between its variables
  u32 local_size;
  u32 saved_size;
  u32 yields;  // if not, one call of `run` loops over all of a block's threads
  u32 copies_asynchronously;
  u32 writes_anywhere;  // through an address of unknown origin
  u32 uses_heap;
  u32 may_need_replay;  // it has shared memory, a shuffle, or an atomic or volatile access
  u32 orders_finely;    // it synchronises by more than the barriers of whole blocks and whole warps
  u32 has_clusters;     // the GPU that is emulated has
  u32 has_cluster_barrier;
  u32 needs_cluster;        // it is declared __cluster_dims__
  u32 required_cluster[3];  // zeros if that gives no size
  u32 max_cluster;          // from __launch_bounds__, or 0
} KernelInfo;

typedef enum { ADD, MULTIPLY, DIVIDE, FUSED_MULTIPLY_ADD, SQUARE_ROOT } Arithmetic;
typedef enum { INITIALISE, ARRIVE, DROP, EXPECT_BYTES, TEST_STATE, TEST_PARITY } MbarrierOperation;

// What translated code may call. native/cpu/runtime.h describes each function. One that finds a
// fault ends the launch, and does not return.
typedef struct {
  void (*check)(Block*, Thread*, u32 check, u64 address);
  void (*fail)(Block*, Thread*, u32 site, const char* cause) __attribute__((noreturn));
  void (*fail_locally)(Block*, Thread*, u32 check, s64 offset, u64 size) __attribute__((noreturn));
  void (*check_interrupt)(Block*);
  void (*check_overhang)(Block*, Thread*, u32 site, u64 changed_bits);
  void (*fence)(Block*, Thread*, u32 flags);
  void (*copy_async)(Block*, Thread*, u32 issue_check, u32 to_check, u64 to, u32 from_check,
                     u64 from, u32 source_size);
  void (*commit_copies)(Block*, Thread*);
  void (*await_copies)(Block*, Thread*, int groups_left);
  void (*copy_bulk)(Block*, Thread*, const BulkCopy*);
  void (*await_bulk_copies)(Block*, Thread*, u32 groups_left, int only_reads);
  void (*replace_in_map)(Block*, Thread*, u32 check, u64 address, MapField, u32 index, u64 value);
  void (*move_map)(Block*, Thread*, u32 check, u64 address, u32 base_check, u64 base);
  void (*copy_map)(Block*, Thread*, u32 to_check, u64 to, u32 from_check, u64 from);
  void (*proxy_fence)(Block*, Thread*, Space);
  void (*release_maps)(Block*, Thread*);
  void (*acquire_map)(Block*, Thread*, u64 address);
  void (*land_products)(Block*, Thread*, u32 group);
  void (*use_product)(Block*, Thread*, u32 group, u32 site);
  void (*arrive_in_cluster)(Block*, Thread*, u32 site, u32 flags);
  u64 (*use_mbarrier)(Block*, Thread*, u32 check, u64 address, MbarrierOperation, u64 operand);
  // The functions of CUDA's device runtime. Each takes the host address of a call's `io`.
  void (*vprintf)(Block*, Thread*, u8* io);
  void (*assertfail)(Block*, Thread*, u8* io);
  void (*malloc)(Block*, Thread*, u8* io);
  void (*free)(Block*, Thread*, u8* io);
  u64 (*nanoseconds)(Block*);
  f64 (*rounded)(Arithmetic, Rounding, f64 a, f64 b, f64 c);
  f32 (*ex2)(f32);
  f32 (*lg2)(f32);
  f32 (*sin)(f32);
  f32 (*cos)(f32);
  f32 (*tanh)(f32);
} Runtime;

// What a library exports, as `aotc_program`.
typedef struct {
  void (*start)(const Runtime*);  // keeps the runtime, and initialises the variables
  const KernelInfo* kernels;
  const Variable* variables;
  const Check* checks;
  const Access* accesses;
  const Origin* origins;
  const Site* sites;
  u8* constants;  // where constant addresses start
  u32 kernel_count;
  u32 variable_count;
  u32 window_count;
  u32 access_count;
  u32 site_count;
  u32 needs_fma;
} Program;
