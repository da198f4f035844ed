// Stream capture and graphs, by the rules of cuda.h and the CUDA Programming Guide. A graph is a
// list of work in the order of its capture, which is one order that its dependencies allow.
#include <algorithm>
#include <thread>

#include "driver.h"

struct CUuserObject_st {
  void* data;
  CUhostFn destructor;
  unsigned callers_references;
  unsigned graphs_references = 0;
};

struct CUgraph_st {
  std::vector<Work> nodes;
  std::multiset<CUuserObject> objects;
};

struct CUgraphExec_st {
  std::vector<Work> nodes;
  std::multiset<CUuserObject> objects;
};

namespace {

struct Capture {
  unsigned long long id;
  CUstream origin;
  CUstreamCaptureMode mode;
  std::thread::id thread = std::this_thread::get_id();
  CUgraph graph = new CUgraph_st;
  bool is_valid = true;
  std::map<CUstream, CapturePoint> members{};  // the origin and the streams that have joined

  bool is_own() const { return thread == std::this_thread::get_id(); }
};

std::map<unsigned long long, Capture> captures;  // those under way, by id
unsigned long long last_id;
std::set<CUgraph> graphs;
std::set<CUgraphExec> executables;
std::set<CUuserObject> user_objects;  // those whose destructor has not run
thread_local CUstreamCaptureMode thread_mode = CU_STREAM_CAPTURE_MODE_GLOBAL;

Capture* capture_of(CUstream stream) {
  for (auto& [id, capture] : captures) {
    if (capture.members.count(stream)) {
      return &capture;
    }
  }
  return nullptr;
}

// A capture of a stream that the context's legacy stream would wait for.
Capture* blocking_capture(CUcontext context) {
  for (auto& [id, capture] : captures) {
    for (auto& [stream, point] : capture.members) {
      bool is_blocking = stream == CU_STREAM_PER_THREAD || stream->blocking;
      if (is_blocking && context_of(stream) == context) {
        return &capture;
      }
    }
  }
  return nullptr;
}

// A call that conflicts with a capture fails, and spoils that capture too.
[[noreturn]] void invalidate(Capture& capture, CUresult code, const char* why) {
  capture.is_valid = false;
  throw Refusal{code, why};
}

void require_valid(const Capture& capture) {
  require(capture.is_valid, CUDA_ERROR_STREAM_CAPTURE_INVALIDATED,
          "an earlier error spoiled the capture");
}

bool has_all_joined(const Capture& capture) {
  auto at_origin = capture.members.at(capture.origin).nodes_before;
  for (auto& [stream, point] : capture.members) {
    if (point.nodes_before.count(stream) && at_origin[stream] < point.nodes_before.at(stream)) {
      return false;
    }
  }
  return true;
}

CUgraph created(CUgraph graph) {
  require(graphs.count(graph), CUDA_ERROR_INVALID_VALUE, "not a graph");
  return graph;
}

CUgraphExec created(CUgraphExec executable) {
  require(executables.count(executable), CUDA_ERROR_INVALID_VALUE, "not an executable graph");
  return executable;
}

CUuserObject created(CUuserObject object) {
  require(user_objects.count(object), CUDA_ERROR_INVALID_VALUE, "not a user object");
  return object;
}

void release(const std::multiset<CUuserObject>& objects) {
  for (CUuserObject object : objects) {
    --object->graphs_references;
  }
}

void destroy(CUgraph graph) {
  release(graph->objects);
  graphs.erase(graph);
  delete graph;
}

void submit(CUstream stream, const Work& work, bool is_replayed) {
  Capture* capture = capture_of(stream);
  if (capture) {
    require_valid(*capture);
    capture->graph->nodes.push_back(work);
    ++capture->members[stream].nodes_before[stream];
  } else {
    work.perform(stream);
  }
  Event event(work.call);
  event.add("stream", (uintptr_t)stream)
      .add("captured", capture != nullptr)
      .add("replayed", is_replayed);
  work.describe(event);
}

}  // namespace

bool is_capturing(CUstream stream) { return capture_of(stream); }

void submit(CUstream stream, const Work& work) { submit(stream, work, false); }

CapturePoint capture_point(CUstream stream) {
  Capture* capture = capture_of(stream);
  return capture ? capture->members[stream] : CapturePoint{};
}

// A stream that waits for a captured event joins that capture.
void wait_in_capture(CUstream stream, const CapturePoint& point) {
  Capture* own = capture_of(stream);
  if (!point.capture_id) {
    if (own) {
      invalidate(*own, CUDA_ERROR_STREAM_CAPTURE_ISOLATION, "a capture waits for work outside it");
    }
    return;
  }
  require(captures.count(point.capture_id), CUDA_ERROR_INVALID_VALUE,
          "the event's capture has ended");
  Capture& capture = captures.at(point.capture_id);
  require_valid(capture);
  if (own && own != &capture) {
    own->is_valid = false;
    invalidate(capture, CUDA_ERROR_STREAM_CAPTURE_MERGE, "a capture waits for another");
  }
  if (!stream || stream == CU_STREAM_LEGACY) {
    invalidate(capture, CUDA_ERROR_STREAM_CAPTURE_IMPLICIT,
               "the legacy stream cannot join a capture");
  }
  CapturePoint& next = capture.members[stream];
  next.capture_id = capture.id;
  for (auto& [other, count] : point.nodes_before) {
    next.nodes_before[other] = std::max(next.nodes_before[other], count);
  }
}

// The rule of cuThreadExchangeStreamCaptureMode, for allocations, and for the host's waits and
// queries.
void forbid_unsafe_call() {
  if (thread_mode == CU_STREAM_CAPTURE_MODE_RELAXED) {
    return;
  }
  for (auto& [id, capture] : captures) {
    if (capture.is_own() && capture.mode != CU_STREAM_CAPTURE_MODE_RELAXED) {
      invalidate(capture, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, "this thread is capturing");
    }
    if (capture.mode == CU_STREAM_CAPTURE_MODE_GLOBAL &&
        thread_mode == CU_STREAM_CAPTURE_MODE_GLOBAL) {
      invalidate(capture, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED,
                 "another thread is capturing in global mode");
    }
  }
}

void forbid_legacy_stream(CUcontext context) {
  if (Capture* capture = blocking_capture(context)) {
    invalidate(*capture, CUDA_ERROR_STREAM_CAPTURE_IMPLICIT,
               "the legacy stream, while a blocking one captures");
  }
}

void forbid_waiting_for(CUstream stream) {
  if (Capture* capture = capture_of(stream)) {
    invalidate(*capture, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, "the stream is capturing");
  }
  forbid_unsafe_call();
}

void forbid_waiting_for(CUcontext context) {
  for (auto& [id, capture] : captures) {
    if (capture.origin->context == context) {
      invalidate(capture, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED,
                 "a stream of the context is capturing");
    }
  }
  forbid_unsafe_call();
}

void forbid_waiting_for(const CapturePoint& point) {
  if (captures.count(point.capture_id)) {
    invalidate(captures.at(point.capture_id), CUDA_ERROR_CAPTURED_EVENT, "the event was captured");
  }
  require(!point.capture_id, CUDA_ERROR_CAPTURED_EVENT, "the event was captured");
}

// In real drivers, this one works even if cuInit has failed.
CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode* mode) {
  if (!was_init_called()) {
    return CUDA_ERROR_NOT_INITIALIZED;
  }
  std::swap(*mode, thread_mode);
  return CUDA_SUCCESS;
}

CUresult cuStreamBeginCapture(CUstream stream, CUstreamCaptureMode mode) {
  API({
    require(stream && stream != CU_STREAM_LEGACY, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED,
            "the legacy stream");
    require(stream != CU_STREAM_PER_THREAD, CUDA_ERROR_NOT_SUPPORTED,
            "the test driver captures no default stream");
    context_of(stream);
    require(!is_capturing(stream), CUDA_ERROR_ILLEGAL_STATE, "it is capturing already");
    Capture capture{++last_id, stream, mode};
    capture.members[stream].capture_id = capture.id;
    graphs.insert(capture.graph);
    captures.emplace(capture.id, capture);
  });
}

CUresult cuStreamEndCapture(CUstream stream, CUgraph* graph) {
  *graph = nullptr;
  CUresult status = api(__func__, [&] {
    require(is_capturing(stream), CUDA_ERROR_ILLEGAL_STATE, "it is not capturing");
    Capture capture = *capture_of(stream);
    require(capture.origin == stream, CUDA_ERROR_STREAM_CAPTURE_UNMATCHED,
            "the capture began on another stream");
    require(capture.is_own() || capture.mode == CU_STREAM_CAPTURE_MODE_RELAXED,
            CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD, "the capture began on another thread");
    captures.erase(capture.id);
    if (capture.is_valid) {
      require(has_all_joined(capture), CUDA_ERROR_STREAM_CAPTURE_UNJOINED,
              "the origin has not waited for all work");
      *graph = capture.graph;
    } else {
      destroy(capture.graph);
    }
  });
  // The call that spoiled the capture is in the record already.
  return status || *graph ? status : CUDA_ERROR_STREAM_CAPTURE_INVALIDATED;
}

// It reports no dependencies, which only a caller that adds nodes by hand would need.
CUresult cuStreamGetCaptureInfo_v3(CUstream stream, CUstreamCaptureStatus* status, cuuint64_t* id,
                                   CUgraph* graph, const CUgraphNode**, const CUgraphEdgeData**,
                                   size_t* dependencies) {
  bool is_unusable = false;
  CUresult result = api("cuStreamIsCapturing", [&] {
    CUcontext context = context_of(stream);
    is_unusable = is_legacy(stream) && blocking_capture(context);
    Capture* capture = capture_of(stream);
    if (!capture) {
      *status = CU_STREAM_CAPTURE_STATUS_NONE;
      return;
    }
    *status =
        capture->is_valid ? CU_STREAM_CAPTURE_STATUS_ACTIVE : CU_STREAM_CAPTURE_STATUS_INVALIDATED;
    if (id) {
      *id = capture->id;
    }
    if (graph) {
      *graph = capture->graph;
    }
    if (dependencies) {
      *dependencies = 0;
    }
  });
  // This is an answer, and cuda.h says that it leaves the capture valid.
  return is_unusable ? CUDA_ERROR_STREAM_CAPTURE_IMPLICIT : result;
}

extern "C" CUresult cuStreamGetCaptureInfo_v2(CUstream stream, CUstreamCaptureStatus* status,
                                              cuuint64_t* id, CUgraph* graph,
                                              const CUgraphNode** nodes, size_t* dependencies) {
  return cuStreamGetCaptureInfo_v3(stream, status, id, graph, nodes, nullptr, dependencies);
}

CUresult cuStreamIsCapturing(CUstream stream, CUstreamCaptureStatus* status) {
  if (idle) {
    *status = CU_STREAM_CAPTURE_STATUS_NONE;
    return CUDA_SUCCESS;
  }
  return cuStreamGetCaptureInfo_v3(stream, status, nullptr, nullptr, nullptr, nullptr, nullptr);
}

CUresult cuGraphGetNodes(CUgraph graph, CUgraphNode* nodes, size_t* count) {
  API({
    require(!nodes, CUDA_ERROR_NOT_SUPPORTED, "the test driver only counts nodes");
    *count = created(graph)->nodes.size();
  });
}

CUresult cuGraphDestroy(CUgraph graph) {
  API({ destroy(created(graph)); });
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec* executable, CUgraph graph, unsigned long long) {
  API({
    *executable = new CUgraphExec_st{created(graph)->nodes, graph->objects};
    executables.insert(*executable);
    for (CUuserObject object : graph->objects) {
      ++object->graphs_references;
    }
  });
}

CUresult cuGraphInstantiateWithParams(CUgraphExec* executable, CUgraph graph,
                                      CUDA_GRAPH_INSTANTIATE_PARAMS* options) {
  CUresult status = cuGraphInstantiateWithFlags(executable, graph, options->flags);
  options->result_out = status ? CUDA_GRAPH_INSTANTIATE_ERROR : CUDA_GRAPH_INSTANTIATE_SUCCESS;
  return status;
}

CUresult cuUserObjectCreate(CUuserObject* object, void* data, CUhostFn destructor, unsigned count,
                            unsigned flags) {
  API({
    require(destructor && count > 0, CUDA_ERROR_INVALID_VALUE, "no destructor, or no reference");
    require(flags == CU_USER_OBJECT_NO_DESTRUCTOR_SYNC, CUDA_ERROR_INVALID_VALUE, "its flags");
    *object = new CUuserObject_st{data, destructor, count};
    user_objects.insert(*object);
  });
}

CUresult cuGraphRetainUserObject(CUgraph graph, CUuserObject object, unsigned count,
                                 unsigned flags) {
  API({
    created(graph);
    created(object);
    if (flags & CU_GRAPH_USER_OBJECT_MOVE) {
      require(count <= object->callers_references, CUDA_ERROR_INVALID_VALUE,
              "the caller does not own so many references");
      object->callers_references -= count;
    }
    object->graphs_references += count;
    for (unsigned i = 0; i < count; ++i) {
      graph->objects.insert(object);
    }
  });
}

CUresult cuGraphReleaseUserObject(CUgraph graph, CUuserObject object, unsigned count) {
  API({
    require(count <= created(graph)->objects.count(object), CUDA_ERROR_INVALID_VALUE,
            "the graph does not own so many references");
    object->graphs_references -= count;
    for (unsigned i = 0; i < count; ++i) {
      graph->objects.erase(graph->objects.find(object));
    }
  });
}

// cuda.h says that destructors run on a thread of the driver, and not when. Here a test says when.
extern "C" void testDriverRunDestructors() {
  std::vector<CUuserObject> unused;
  {
    std::lock_guard guard(lock);
    for (CUuserObject object : user_objects) {
      if (object->callers_references + object->graphs_references == 0) {
        unused.push_back(object);
      }
    }
    for (CUuserObject object : unused) {
      user_objects.erase(object);
    }
  }
  for (CUuserObject object : unused) {
    std::thread(object->destructor, object->data).join();
    delete object;
  }
}

CUresult cuGraphExecDestroy(CUgraphExec executable) {
  API({
    release(created(executable)->objects);
    executables.erase(executable);
    delete executable;
  });
}

CUresult cuGraphLaunch(CUgraphExec executable, CUstream stream) {
  API({
    check_stream(stream, current_context());
    for (const Work& work : created(executable)->nodes) {
      submit(stream, work, true);
    }
  });
}
