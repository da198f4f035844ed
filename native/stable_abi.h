// The part of CPython's stable ABI, version 3.10, that the inline cache uses.
//
// With these declarations the extension cross-compiles, and builds where Python's headers are not
// installed. The tests also compile it after Python.h, which then checks every prototype.
#pragma once

#include <stddef.h>
#include <stdint.h>

#ifndef Py_PYTHON_H

typedef intptr_t Py_ssize_t;
typedef struct _typeobject PyTypeObject;

typedef struct {
  Py_ssize_t ob_refcnt;
  PyTypeObject* ob_type;
} PyObject;

typedef struct {
  PyObject ob_base;
  Py_ssize_t ob_size;
} PyVarObject;

typedef struct {
  const char* name;
  PyObject* (*function)(PyObject*, PyObject*);
  int flags;
  const char* doc;
} PyMethodDef;

typedef struct {
  const char* name;
  PyObject* (*get)(PyObject*, void*);
  int (*set)(PyObject*, PyObject*, void*);
  const char* doc;
  void* closure;
} PyGetSetDef;

typedef struct {
  int slot;
  void* value;
} PyType_Slot, PyModuleDef_Slot;

typedef struct {
  const char* name;
  int basicsize, itemsize;
  unsigned flags;
  PyType_Slot* slots;
} PyType_Spec;

typedef struct {
  struct {
    PyObject ob_base;
    PyObject* (*init)(void);
    Py_ssize_t index;
    PyObject* copy;
  } m_base;
  const char *m_name, *m_doc;
  Py_ssize_t m_size;
  PyMethodDef* m_methods;
  PyModuleDef_Slot* m_slots;
  void *m_traverse, *m_clear, *m_free;
} PyModuleDef;

typedef struct _ts PyThreadState;
typedef int (*visitproc)(PyObject*, void*);
typedef PyObject* (*descrgetfunc)(PyObject*, PyObject*, PyObject*);

enum { Py_tp_call = 50, Py_tp_clear = 51, Py_tp_dealloc = 52, Py_tp_descr_get = 54 };
enum { Py_tp_methods = 64, Py_tp_traverse = 71, Py_tp_getset = 73, Py_mod_exec = 2 };
enum { METH_O = 8, Py_EQ = 2, Py_TPFLAGS_BASETYPE = 1 << 10, Py_TPFLAGS_HAVE_GC = 1 << 14 };

#define PyModuleDef_HEAD_INIT {{1, NULL}, NULL, 0, NULL}
#define Py_None (&_Py_NoneStruct)
#define Py_TYPE(object) ((object)->ob_type)
#define Py_SIZE(object) (((PyVarObject*)(object))->ob_size)

#endif

#ifdef _WIN32
#define PYTHON_EXPORT __declspec(dllexport)
#define PYTHON_DATA extern __declspec(dllimport)
#else
#define PYTHON_EXPORT __attribute__((visibility("default")))
#define PYTHON_DATA extern
#endif

// hatch_build.py makes the import library for python3.dll from these lines, each of one name.
PYTHON_DATA PyObject _Py_NoneStruct;
PYTHON_DATA PyObject* PyExc_AttributeError;
PYTHON_DATA PyObject* PyExc_Exception;
PYTHON_DATA PyObject* PyExc_RecursionError;

void Py_IncRef(PyObject*);
void Py_DecRef(PyObject*);
char* PyBytes_AsString(PyObject*);
Py_ssize_t PyBytes_Size(PyObject*);
PyObject* PyDict_GetItemWithError(PyObject*, PyObject*);
PyObject* PyDict_New(void);
int PyDict_Next(PyObject*, Py_ssize_t*, PyObject**, PyObject**);
void PyErr_Clear(void);
int PyErr_ExceptionMatches(PyObject*);
void PyErr_Fetch(PyObject**, PyObject**, PyObject**);
PyObject* PyErr_Occurred(void);
void PyErr_Restore(PyObject*, PyObject*, PyObject*);
void PyEval_RestoreThread(PyThreadState*);
PyThreadState* PyEval_SaveThread(void);
double PyFloat_AsDouble(PyObject*);
long long PyLong_AsLongLongAndOverflow(PyObject*, int*);
unsigned long long PyLong_AsUnsignedLongLong(PyObject*);
PyObject* PyLong_FromLongLong(long long);
PyObject* PyLong_FromUnsignedLongLong(unsigned long long);
int PyModule_AddIntConstant(PyObject*, const char*, long);
int PyModule_AddObjectRef(PyObject*, const char*, PyObject*);
int PyModule_AddStringConstant(PyObject*, const char*, const char*);
PyObject* PyModuleDef_Init(PyModuleDef*);
PyObject* PyObject_CallFunction(PyObject*, const char*, ...);
PyObject* PyObject_CallFunctionObjArgs(PyObject*, ...);
PyObject* PyObject_CallMethodObjArgs(PyObject*, PyObject*, ...);
void PyObject_GC_Del(void*);
void PyObject_GC_UnTrack(void*);
PyObject* PyObject_GetAttr(PyObject*, PyObject*);
int PyObject_RichCompareBool(PyObject*, PyObject*, int);
Py_ssize_t PyObject_Size(PyObject*);
PyObject* PySequence_GetItem(PyObject*, Py_ssize_t);
PyObject* PyTuple_GetItem(PyObject*, Py_ssize_t);
PyObject* PyTuple_New(Py_ssize_t);
int PyTuple_SetItem(PyObject*, Py_ssize_t, PyObject*);
PyObject* PyType_FromSpec(PyType_Spec*);
void* PyType_GetSlot(PyTypeObject*, int);
PyObject* PyUnicode_InternFromString(const char*);
