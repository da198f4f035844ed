// The instruction set of a trace, which the runtime's fast_path/program.py encodes.
//
// The machine has two files of registers, for 64-bit integers and for Python objects. An
// instruction that fails is a failed guard. Python is trusted: nothing checks a register's number
// or an operand's type.
#pragma once

#include "stable_abi.h"

// In these comments, `o` is the object in register `left`. `a` is the integer in register `left`,
// and `b` the one in register `right` plus the operand. Where a comment names `right` itself, it is
// a plain number.
// clang-format off
#define OPCODES(X)                                                                      \
  /* Guards with no result. */                                                          \
  X(ARE_EMPTY)         /* each of the operand's `right` lists is empty */               \
  X(HAS_ENTRY)         /* the operand is a dict, a key, and what `get` gives for it */  \
  X(HAS_CLASS)         /* type(o) is the operand */                                     \
  X(EQUALS)            /* o has the operand's type and value */                         \
  /* Objects. */                                                                        \
  X(CONSTANT)          /* the operand */                                                \
  X(ATTRIBUTE)         /* getattr(o, operand, None) */                                  \
  X(SLOT)              /* operand.__get__(o) */                                         \
  X(ITEM)              /* o[operand], of a sequence */                                  \
  X(VALUE)             /* o[operand], of a dict */                                      \
  X(VALUE_OR_NONE)     /* o.get(operand) */                                             \
  X(CALL)              /* operand(o) */                                                 \
  X(APPLY)             /* operand(o, the object in register `right`) */                 \
  X(BOX)               /* a, as an int */                                               \
  X(INTEGER_TUPLE)     /* of the `right` registers that the operand lists */            \
  X(OBJECT_TUPLE)      /* likewise */                                                   \
  /* Integers. Each must lie from `min` to `max`. */                                    \
  X(LENGTH)            /* len(o) */                                                     \
  X(INTEGER)           /* operator.index(o) */                                          \
  X(UNSIGNED_BITS)     /* the bits of o, as a uint64_t */                               \
  X(FLOAT64_BITS)      /* the bits of float(o) */                                       \
  X(FLOAT32_BITS)      /* likewise, rounded to a float */                               \
  X(NARROW_BITS)       /* likewise, rounded to the operand's NarrowFloat */             \
  X(ADD)               /* a + b */                                                      \
  X(SUBTRACT)          /* a - b */                                                      \
  X(MULTIPLY)          /* a * b */                                                      \
  X(FLOOR_DIVIDE)      /* a // b */                                                     \
  X(MODULO)            /* a % b */                                                      \
  X(SHIFT_LEFT)        /* a << b */                                                     \
  X(SHIFT_RIGHT)       /* a >> b */                                                     \
  X(AND)               /* a & b */                                                      \
  X(OR)                /* a | b */                                                      \
  X(XOR)               /* a ^ b */                                                      \
  /* Integers from the Torch or the Driver that is the operand. */                      \
  X(TENSOR)            /* fills a TensorFields, of which the result is the first */     \
  X(TORCH_STREAM)      /* PyTorch's current stream on GPU `right` */                    \
  X(CONTEXT)           /* the id of context a */                                        \
  X(STREAM_CONTEXT)    /* the context of stream a */                                    \
  X(CAPTURE_STATUS)    /* of stream a */                                                \
  X(POINTER_ATTRIBUTE) /* attribute number `right` of address a */                      \
  /* The launch. */                                                                     \
  X(BEGIN)             /* copies the image of the Launch that is the operand */         \
  X(STORE)             /* puts `right` bytes of a in the image, at offset `operand` */  \
  X(STORE_BYTES)       /* likewise, of the bytes object o */                            \
  X(SETUP)             /* runs the Setup that is the operand on the image */            \
  X(MARK_WRITTEN)      /* bumps the version of tensor o, through the operand's Torch */ \
  X(RESULT)            /* the call will return o */                                     \
  X(LAUNCH)            /* ends the trace. The operand raises the error for a CUresult */
// clang-format on

typedef struct {
  uint16_t opcode;  // an index in OPCODES
  uint16_t result;
  uint16_t left;
  uint16_t right;
  uint32_t otherwise;  // where another trace branches off in place of this instruction, or 0
  int64_t min;
  int64_t max;
  union {  // what it points to is borrowed from the program
    int64_t integer;
    PyObject* object;
    PyObject* const* objects;
    const void* memory;
  } operand;
} Instruction;

// The integer registers that are set before the first instruction.
enum { ZERO_REGISTER, POSITIONAL_COUNT_REGISTER, KEYWORD_COUNT_REGISTER };

// program.py holds every trace to these.
enum { MAX_INSTRUCTIONS = 1024, MAX_INTEGERS = 1024, MAX_OBJECTS = 512, MAX_IMAGE_BYTES = 8192 };
