// The fast path's C extension: it runs the traces that aotc/runtime/symbolic records.
//
// A trace is a straight line of instructions: loads, arithmetic and guards, and then a launch. The
// traces of one kernel form a tree. When a guard fails, the nearest branch that is still untried
// is taken; when none is left, the call is a miss, and goes to Python. Nothing here decides what is
// legal, and nothing here words an error.
//
// Every function needs the GIL. As in Python's C API, arguments are borrowed, and a result is a new
// reference, or null with an exception set, unless a comment says otherwise.
#include "../aotc/ptx/c/dll.h"
#include "arithmetic.h"
#include "instructions.h"
#include "launch.h"
#include "pending_error.h"
#include "setup.h"
#include "stable_abi.h"
#include "tensors.h"

// ---- Objects

// A call's objects: its positional arguments, each keyword's name and value, and what is loaded.
typedef struct {
  PyObject* registers[MAX_OBJECTS];
  int borrowed_count;  // the registers from here up to `count` own a reference
  int count;
  PyObject* result;  // one of them, or None; borrowed
} Objects;

// Steals the reference. A trace fills the registers in order, and another may fill them again, so
// `index` lies from `borrowed_count` to `count`.
static inline void set_object(Objects* objects, int index, PyObject* object) {
  PyObject* old = index < objects->count ? objects->registers[index] : NULL;
  objects->registers[index] = object;
  if (old) {
    Py_DecRef(old);
  } else {
    objects->count = index + 1;
  }
}

// `object` may be null.
static inline PyObject* new_reference(PyObject* object) {
  Py_IncRef(object);
  return object;
}

static inline PyObject* attribute_or_none(PyObject* object, PyObject* name) {
  PyObject* value = PyObject_GetAttr(object, name);
  if (value || !PyErr_ExceptionMatches(PyExc_AttributeError)) {
    return value;
  }
  PyErr_Clear();
  return new_reference(Py_None);
}

// `descriptor` must have a `__get__`.
static inline PyObject* read_descriptor(PyObject* descriptor, PyObject* object) {
  descrgetfunc get = (descrgetfunc)PyType_GetSlot(Py_TYPE(descriptor), Py_tp_descr_get);
  return get(descriptor, object, NULL);
}

static inline PyObject* value_or_none(PyObject* dict, PyObject* key) {
  PyObject* value = PyDict_GetItemWithError(dict, key);
  return new_reference(value || PyErr_Occurred() ? value : Py_None);
}

// A tuple of the registers that an instruction lists: of `objects`, or if that is null of
// `integers`.
static PyObject* new_tuple(const Instruction* in, const Objects* objects, const int64_t* integers) {
  const uint16_t* listed = in->operand.memory;
  PyObject* tuple = PyTuple_New(in->right);
  for (int i = 0; tuple && i < in->right; ++i) {
    PyObject* item = objects ? new_reference(objects->registers[listed[i]])
                             : PyLong_FromLongLong(integers[listed[i]]);
    if (!item || PyTuple_SetItem(tuple, i, item)) {
      Py_DecRef(tuple);
      return NULL;
    }
  }
  return tuple;
}

// ---- Guards, and reading numbers. Each may leave an exception set when it returns false.

static inline bool are_empty(PyObject* const* lists, int count) {
  Py_ssize_t sizes = 0;
  for (int i = 0; i < count; ++i) {
    sizes |= Py_SIZE(lists[i]);
  }
  return sizes == 0;
}

// `key` must be a string, whose lookup cannot fail. None stands for an absent entry too.
static inline bool has_entry(PyObject* dict, PyObject* key, PyObject* value) {
  PyObject* found = PyDict_GetItemWithError(dict, key);
  return (found ? found : Py_None) == value;
}

static inline bool equals(PyObject* a, PyObject* b) {
  return a == b || (Py_TYPE(a) == Py_TYPE(b) && PyObject_RichCompareBool(a, b, Py_EQ) > 0);
}

static inline bool read_length(PyObject* object, int64_t* result) {
  *result = PyObject_Size(object);
  return *result >= 0;
}

static inline bool read_integer(PyObject* object, int64_t* result) {
  int overflow;
  *result = PyLong_AsLongLongAndOverflow(object, &overflow);
  return *result != -1 || (!overflow && !PyErr_Occurred());
}

static inline bool read_unsigned_bits(PyObject* object, int64_t* result) {
  *result = (int64_t)PyLong_AsUnsignedLongLong(object);
  return *result != -1 || !PyErr_Occurred();
}

static inline bool read_double(PyObject* object, double* result) {
  *result = PyFloat_AsDouble(object);
  return *result != -1 || !PyErr_Occurred();
}

static inline int64_t bits_of(const void* value, size_t size) {
  int64_t bits = 0;
  __builtin_memcpy(&bits, value, size);
  return bits;
}

static inline bool read_float64_bits(PyObject* object, int64_t* result) {
  double value;
  if (!read_double(object, &value)) {
    return false;
  }
  *result = bits_of(&value, sizeof value);
  return true;
}

// Python raises for an overflow, and its releases differ on a NaN's bits, so both are left to it.
static inline bool read_float32_bits(PyObject* object, int64_t* result) {
  double value;
  if (!read_double(object, &value)) {
    return false;
  }
  float rounded = (float)value;
  *result = bits_of(&rounded, sizeof rounded);
  return __builtin_isfinite(rounded) || __builtin_isinf(value);
}

static inline bool read_narrow_bits(PyObject* object, const NarrowFloat* type, int64_t* result) {
  int64_t bits;
  return read_float64_bits(object, &bits) && narrow((uint64_t)bits, type, result);
}

// ---- The interpreter

// Stores the low 1, 2, 4 or 8 bytes. Each size has its own case so that the copy is one
// instruction.
static inline void store(char* to, int64_t value, int size) {
  if (size == 8) {
    __builtin_memcpy(to, &value, 8);
  } else if (size == 4) {
    __builtin_memcpy(to, &value, 4);
  } else if (size == 2) {
    __builtin_memcpy(to, &value, 2);
  } else {
    __builtin_memcpy(to, &value, 1);
  }
}

// A getter may call a kernel, whose trace may call a getter, and each level takes 25 KiB of stack.
// Past this many levels calls go to Python, which has a recursion limit. The GIL guards the count.
enum { MAX_NESTED_RUNS = 8 };
static int nested_runs;

typedef enum { MISSED, LAUNCHED, RAISED } Outcome;

// The current instruction's `o`, `a` and `b`, as instructions.h defines them.
#define O (objects->registers[in->left])
#define A (integers[in->left])
#define B (integers[in->right] + in->operand.integer)

// Every instruction ends in its own copy of this jump, which the processor can then predict. It is
// faster with no `if`, so it always writes an entry of `untried`, and counts only one that is set.
#define GOTO(next)                          \
  do {                                      \
    in = (next);                            \
    untried[untried_count] = in->otherwise; \
    untried_count += in->otherwise != 0;    \
    goto* labels[in->opcode];               \
  } while (0)

#define REQUIRE(condition) \
  do {                     \
    if (!(condition)) {    \
      goto failed;         \
    }                      \
  } while (0)

// The rest of these end an instruction.
#define GUARD(condition) \
  do {                   \
    REQUIRE(condition);  \
    GOTO(in + 1);        \
  } while (0)

// The result is a new reference, or null for a failure.
#define YIELD_OBJECT(expression)             \
  do {                                       \
    PyObject* loaded = (expression);         \
    REQUIRE(loaded);                         \
    set_object(objects, in->result, loaded); \
    GOTO(in + 1);                            \
  } while (0)

#define YIELD_INTEGER(expression)                    \
  do {                                               \
    int64_t integer = (expression);                  \
    integers[in->result] = integer;                  \
    GUARD(in->min <= integer && integer <= in->max); \
  } while (0)

// `call` returns whether it has succeeded, and leaves the result in `value`.
#define YIELD_VALUE_IF(call) \
  do {                       \
    int64_t value;           \
    REQUIRE(call);           \
    YIELD_INTEGER(value);    \
  } while (0)

#define AS_LABEL(name) &&name,

// Runs a program on a call, whose arguments are in `objects`. The caller keeps the program alive,
// and releases the registers afterwards. An exception is set only if the outcome is RAISED.
static Outcome run(const Instruction* code, Objects* objects, int64_t positional_count,
                   int64_t keyword_count) {
  static const void* const labels[] = {OPCODES(AS_LABEL)};
  int64_t integers[MAX_INTEGERS];
  uint32_t untried[MAX_INSTRUCTIONS + 1];  // a stack of the branches that the path has passed
  _Alignas(16) char image[MAX_IMAGE_BYTES];
  const Launch* launch = NULL;
  int untried_count = 0;
  PendingError pending = {0};
  const Instruction* retried = NULL;  // the instruction that raised `pending`
  Outcome outcome = MISSED;
  const Instruction* in;

  integers[ZERO_REGISTER] = 0;
  integers[POSITIONAL_COUNT_REGISTER] = positional_count;
  integers[KEYWORD_COUNT_REGISTER] = keyword_count;
  nested_runs++;
  GOTO(code);

ARE_EMPTY:
  GUARD(are_empty(in->operand.objects, in->right));
HAS_ENTRY:
  GUARD(has_entry(in->operand.objects[0], in->operand.objects[1], in->operand.objects[2]));
HAS_CLASS:
  GUARD((PyObject*)Py_TYPE(O) == in->operand.object);
EQUALS:
  GUARD(equals(O, in->operand.object));

CONSTANT:
  YIELD_OBJECT(new_reference(in->operand.object));
ATTRIBUTE:
  YIELD_OBJECT(attribute_or_none(O, in->operand.object));
SLOT:
  YIELD_OBJECT(read_descriptor(in->operand.object, O));
ITEM:
  YIELD_OBJECT(PySequence_GetItem(O, in->operand.integer));
VALUE:
  YIELD_OBJECT(new_reference(PyDict_GetItemWithError(O, in->operand.object)));
VALUE_OR_NONE:
  YIELD_OBJECT(value_or_none(O, in->operand.object));
CALL:
  YIELD_OBJECT(PyObject_CallFunctionObjArgs(in->operand.object, O, NULL));
APPLY:
  YIELD_OBJECT(
      PyObject_CallFunctionObjArgs(in->operand.object, O, objects->registers[in->right], NULL));
BOX:
  YIELD_OBJECT(PyLong_FromLongLong(A));
INTEGER_TUPLE:
  YIELD_OBJECT(new_tuple(in, NULL, integers));
OBJECT_TUPLE:
  YIELD_OBJECT(new_tuple(in, objects, NULL));

LENGTH:
  YIELD_VALUE_IF(read_length(O, &value));
INTEGER:
  YIELD_VALUE_IF(read_integer(O, &value));
UNSIGNED_BITS:
  YIELD_VALUE_IF(read_unsigned_bits(O, &value));
FLOAT64_BITS:
  YIELD_VALUE_IF(read_float64_bits(O, &value));
FLOAT32_BITS:
  YIELD_VALUE_IF(read_float32_bits(O, &value));
NARROW_BITS:
  YIELD_VALUE_IF(read_narrow_bits(O, in->operand.memory, &value));

ADD:
  YIELD_VALUE_IF(!__builtin_add_overflow(A, B, &value));
SUBTRACT:
  YIELD_VALUE_IF(!__builtin_sub_overflow(A, B, &value));
MULTIPLY:
  YIELD_VALUE_IF(!__builtin_mul_overflow(A, B, &value));
FLOOR_DIVIDE:
  YIELD_VALUE_IF(floor_divide(A, B, &value));
MODULO:
  YIELD_VALUE_IF(modulo(A, B, &value));
SHIFT_LEFT:
  YIELD_VALUE_IF(shift_left(A, B, &value));
SHIFT_RIGHT:
  YIELD_VALUE_IF(shift_right(A, B, &value));
AND:
  YIELD_INTEGER(A & B);
OR:
  YIELD_INTEGER(A | B);
XOR:
  YIELD_INTEGER(A ^ B);

TENSOR:
  REQUIRE(read_tensor(in->operand.memory, O, (TensorFields*)&integers[in->result]));
  YIELD_INTEGER(integers[in->result]);
TORCH_STREAM:
  YIELD_VALUE_IF(torch_stream(in->operand.memory, in->right, &value));
CONTEXT:
  YIELD_VALUE_IF(context_id(in->operand.memory, (void*)A, &value));
STREAM_CONTEXT:
  YIELD_VALUE_IF(stream_context(in->operand.memory, (void*)A, &value));
CAPTURE_STATUS:
  YIELD_VALUE_IF(capture_status(in->operand.memory, (void*)A, &value));
POINTER_ATTRIBUTE:
  YIELD_VALUE_IF(pointer_attribute(in->operand.memory, in->right, A, &value));

BEGIN:
  if (pending.type) {  // a retry has succeeded, so the exception was a signal handler's
    goto ended;
  }
  launch = in->operand.memory;
  __builtin_memcpy(image, launch->image, launch->image_size);
  GOTO(in + 1);
STORE:
  store(image + in->operand.integer, A, in->right);
  GOTO(in + 1);
STORE_BYTES:
  REQUIRE(PyBytes_Size(O) == in->right);
  __builtin_memcpy(image + in->operand.integer, PyBytes_AsString(O), in->right);
  GOTO(in + 1);
SETUP:
  REQUIRE(run_setup(in->operand.memory, launch, image));
  GOTO(in + 1);
MARK_WRITTEN:
  mark_written(in->operand.memory, O);
  GOTO(in + 1);
RESULT:
  objects->result = O;
  GOTO(in + 1);
LAUNCH:
  if (pending.type) {
    goto ended;
  }
  nested_runs--;  // other threads run during the launch
  int status = launch_kernel(launch, image);
  if (status == CUDA_SUCCESS) {
    return LAUNCHED;
  }
  Py_DecRef(PyObject_CallFunction(in->operand.object, "i", status));
  return RAISED;

failed:
  switch (judge_failure(&pending, in == retried)) {
    case RETRY: {
      retried = in;
      goto* labels[in->opcode];
    }
    case TRY_ANOTHER_TRACE:
      if (untried_count) {
        --untried_count;
        GOTO(code + untried[untried_count]);
      }
      break;
    case RAISE: outcome = RAISED; break;
  }

ended:
  nested_runs--;
  if (pending.type) {
    restore_error(&pending);
    return RAISED;
  }
  return outcome;
}

// ---- The Python type

typedef struct {
  PyObject ob_base;
  PyObject* program;  // owned, or null: the bytes of `code`, and what keeps its operands alive
  const Instruction* code;
  unsigned long long hits;
} InlineCache;

// `named` may be null. After a launch, `*result` has a new reference. It is never inlined, so that
// its registers are off the stack while a miss runs in Python.
__attribute__((noinline)) static Outcome try_cache(InlineCache* cache, PyObject* arguments,
                                                   PyObject* named, PyObject** result) {
  Py_ssize_t positional_count = Py_SIZE(arguments);
  Py_ssize_t keyword_count = named ? PyObject_Size(named) : 0;
  if (!cache->program || positional_count + 2 * keyword_count > MAX_OBJECTS) {
    return MISSED;
  }
  if (nested_runs >= MAX_NESTED_RUNS) {
    return MISSED;
  }

  Objects objects;  // with no initialiser, which would clear every register
  objects.count = (int)positional_count;
  objects.borrowed_count = objects.count;
  objects.result = Py_None;
  for (Py_ssize_t i = 0; i < positional_count; ++i) {
    objects.registers[i] = PyTuple_GetItem(arguments, i);
  }
  // A getter could change the dict, so these are owned.
  PyObject* name;
  PyObject* value;
  Py_ssize_t position = 0;
  while (keyword_count && PyDict_Next(named, &position, &name, &value)) {
    objects.registers[objects.count] = new_reference(name);
    objects.registers[objects.count + 1] = new_reference(value);
    objects.count += 2;
  }

  PyObject* program = new_reference(cache->program);  // another thread may replace it meanwhile
  Outcome outcome = run(cache->code, &objects, positional_count, keyword_count);
  if (outcome == LAUNCHED) {
    *result = new_reference(objects.result);
  }
  while (objects.count > objects.borrowed_count) {
    --objects.count;
    Py_DecRef(objects.registers[objects.count]);
  }
  Py_DecRef(program);
  return outcome;
}

static PyObject* miss_name;  // "_miss", which is never released

// `self(*arguments, **named)`. A miss goes to the subclass's `_miss(arguments, named)`.
static PyObject* call(PyObject* self, PyObject* arguments, PyObject* named) {
  InlineCache* cache = (InlineCache*)self;
  PyObject* result = NULL;
  Outcome outcome = try_cache(cache, arguments, named, &result);
  if (outcome == RAISED) {
    return NULL;
  }
  if (outcome == LAUNCHED) {
    ++cache->hits;
    return result;
  }
  PyObject* keywords = named ? new_reference(named) : PyDict_New();
  if (!keywords) {
    return NULL;
  }
  result = PyObject_CallMethodObjArgs(self, miss_name, arguments, keywords, NULL);
  Py_DecRef(keywords);
  return result;
}

// `self._install(program)`, with a tuple whose first item is the bytes of its instructions.
static PyObject* install(PyObject* self, PyObject* program) {
  InlineCache* cache = (InlineCache*)self;
  PyObject* bytes = PyTuple_GetItem(program, 0);
  const char* code = bytes ? PyBytes_AsString(bytes) : NULL;
  if (!code) {
    return NULL;
  }
  PyObject* old = cache->program;
  cache->code = (const Instruction*)code;
  cache->program = new_reference(program);
  Py_DecRef(old);  // last, since it may run any Python code
  return new_reference(Py_None);
}

static PyObject* get_hits(PyObject* self, void* closure) {
  (void)closure;
  return PyLong_FromUnsignedLongLong(((InlineCache*)self)->hits);
}

// For the garbage collector. An instance of a heap type owns a reference to its type.
static int traverse(PyObject* self, visitproc visit, void* context) {
  PyObject* program = ((InlineCache*)self)->program;
  int status = visit((PyObject*)Py_TYPE(self), context);
  if (status || !program) {
    return status;
  }
  return visit(program, context);
}

static int clear(PyObject* self) {
  PyObject* program = ((InlineCache*)self)->program;
  ((InlineCache*)self)->program = NULL;
  Py_DecRef(program);
  return 0;
}

static void deallocate(PyObject* self) {
  PyObject* type = (PyObject*)Py_TYPE(self);
  PyObject_GC_UnTrack(self);
  clear(self);
  PyObject_GC_Del(self);
  Py_DecRef(type);
}

// ---- The module

#define AS_TEXT(name) #name " "
#define ADD_CONSTANT(module, name) PyModule_AddIntConstant(module, #name, name)

// Returns 0, or -1 with an exception set.
static int initialise(PyObject* module) {
  static PyMethodDef methods[] = {
      {"_install", install, METH_O, "Run this program from now on."},
      {0},
  };
  static PyGetSetDef attributes[] = {
      {"_hits", get_hits, NULL, "The calls that it launched.", NULL},
      {0},
  };
  static PyType_Slot slots[] = {
      {Py_tp_call, call},
      {Py_tp_methods, methods},
      {Py_tp_getset, attributes},
      {Py_tp_traverse, traverse},
      {Py_tp_clear, clear},
      {Py_tp_dealloc, deallocate},
      {0},
  };
  static PyType_Spec spec = {
      .name = "aotc.InlineCache",
      .basicsize = sizeof(InlineCache),
      .flags = Py_TPFLAGS_BASETYPE | Py_TPFLAGS_HAVE_GC,
      .slots = slots,
  };
  if (!miss_name) {
    miss_name = PyUnicode_InternFromString("_miss");
  }
  if (!miss_name) {
    return -1;
  }
  PyObject* type = PyType_FromSpec(&spec);
  int status = PyModule_AddObjectRef(module, "InlineCache", type);  // fails if `type` is null
  Py_DecRef(type);
  if (status || PyModule_AddStringConstant(module, "OPCODES", OPCODES(AS_TEXT)) ||
      ADD_CONSTANT(module, MAX_INSTRUCTIONS) || ADD_CONSTANT(module, MAX_INTEGERS) ||
      ADD_CONSTANT(module, MAX_OBJECTS) || ADD_CONSTANT(module, MAX_IMAGE_BYTES)) {
    return -1;
  }
  return 0;
}

// The build names the module after its platform, so that one package can hold several.
PYTHON_EXPORT PyObject* MODULE_INIT(void) {
  static PyModuleDef_Slot slots[] = {{Py_mod_exec, initialise}, {0}};
  static PyModuleDef definition = {
      .m_base = PyModuleDef_HEAD_INIT, .m_name = "inline_cache", .m_slots = slots};
  return PyModuleDef_Init(&definition);
}
