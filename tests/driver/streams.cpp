// Streams, events and graph capture.
#include <unistd.h>

#include "driver.h"

struct CUevent_st {
  CUcontext context;
  bool timed, recorded = false;
  CUstream stream = nullptr;
  double milliseconds = 0;
  unsigned long long point = 0;
  bool captured = false;
};

namespace {

std::set<CUstream> streams;
std::set<CUevent> events;
std::atomic<bool> is_held;
thread_local CUstreamCaptureMode capture_mode = CU_STREAM_CAPTURE_MODE_GLOBAL;

bool is_legacy(CUstream stream) { return !stream || stream == CU_STREAM_LEGACY; }
bool is_default(CUstream stream) { return is_legacy(stream) || stream == CU_STREAM_PER_THREAD; }

CUstream created(CUstream stream) {
  require(streams.count(stream), CUDA_ERROR_INVALID_HANDLE, "not a stream");
  return stream;
}

CUevent created(CUevent event) {
  require(events.count(event), CUDA_ERROR_INVALID_HANDLE, "not an event");
  return event;
}

CUevent finished(CUevent event) {
  require(created(event)->recorded, CUDA_ERROR_INVALID_HANDLE, "the event was never recorded");
  require(!event->captured, CUDA_ERROR_CAPTURED_EVENT, "the event was captured");
  return event;
}

}  // namespace

CUcontext context_of(CUstream stream) {
  return is_default(stream) ? current_context() : created(stream)->context;
}

bool is_capturing(CUstream stream) { return !is_default(stream) && created(stream)->capturing; }

void check_stream(CUstream stream, CUcontext context) {
  require(context_of(stream) == context, CUDA_ERROR_INVALID_HANDLE, "a stream of another context");
  for (CUstream other : streams)
    require(!(is_legacy(stream) && other->capturing && other->blocking && other->context == context),
            CUDA_ERROR_STREAM_CAPTURE_IMPLICIT, "the legacy stream, while a blocking one captures");
}

void forbid_during_capture(bool relaxed_mode_allows) {
  if (relaxed_mode_allows && capture_mode == CU_STREAM_CAPTURE_MODE_RELAXED) return;
  for (CUstream stream : streams)
    require(!stream->capturing, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, "a stream is capturing");
}

CUresult cuStreamCreate(CUstream* stream, unsigned flags) {
  API({ streams.insert(*stream = new CUstream_st{current_context(), !(flags & CU_STREAM_NON_BLOCKING)}); });
}

CUresult cuStreamCreateWithPriority(CUstream* stream, unsigned flags, int) {
  return cuStreamCreate(stream, flags);
}

CUresult cuCtxGetStreamPriorityRange(int* least, int* greatest) { API({ *least = *greatest = 0; }); }

CUresult cuStreamDestroy(CUstream stream) { API({ streams.erase(created(stream)); }); }

CUresult cuStreamGetCtx(CUstream stream, CUcontext* context) {
  if (idle && !is_default(stream)) return *context = stream->context, CUDA_SUCCESS;
  API({ *context = context_of(stream); });
}

CUresult cuStreamSynchronize(CUstream stream) {
  API({
    require(!is_capturing(stream), CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, "it is capturing");
    require_open_gate(stream);
    wait_for();
  });
}

CUresult cuStreamBeginCapture(CUstream stream, CUstreamCaptureMode) {
  API({ created(stream)->capturing = true; });
}

CUresult cuStreamEndCapture(CUstream stream, CUgraph* graph) {
  API({
    created(stream)->capturing = false;
    *graph = nullptr;
  });
}

CUresult cuStreamIsCapturing(CUstream stream, CUstreamCaptureStatus* status) {
  if (idle) return *status = CU_STREAM_CAPTURE_STATUS_NONE, CUDA_SUCCESS;
  API({
    check_stream(stream, context_of(stream));
    *status = is_capturing(stream) ? CU_STREAM_CAPTURE_STATUS_ACTIVE : CU_STREAM_CAPTURE_STATUS_NONE;
  });
}

// In real drivers, this one works even if cuInit has failed.
CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode* mode) {
  if (!was_init_called()) return CUDA_ERROR_NOT_INITIALIZED;
  std::swap(*mode, capture_mode);
  return CUDA_SUCCESS;
}

CUresult cuEventCreate(CUevent* event, unsigned flags) {
  API({ events.insert(*event = new CUevent_st{current_context(), !(flags & CU_EVENT_DISABLE_TIMING)}); });
}

CUresult cuEventDestroy(CUevent event) {
  API({
    events.erase(created(event));
    delete event;
  });
}

CUresult cuEventRecord(CUevent event, CUstream stream) {
  if (idle) return CUDA_SUCCESS;
  API({
    check_stream(stream, created(event)->context);
    event->recorded = true;
    event->stream = stream;
    event->captured = is_capturing(stream);
    event->milliseconds = enqueue(stream, 0);
    event->point = next_point();
  });
}

CUresult cuEventQuery(CUevent event) {
  bool is_done = false;
  CUresult status = api(__func__, [&] { is_done = is_reached(finished(event)->point) && !is_held; });
  return status || is_done ? status : CUDA_ERROR_NOT_READY;
}

CUresult cuEventSynchronize(CUevent event) {
  while (is_held) usleep(1000);
  API({ wait_for(finished(event)->point); });
}

// The name that drivers before CUDA 12.8 know.
#undef cuEventElapsedTime
extern "C" CUresult cuEventElapsedTime(float* milliseconds, CUevent start, CUevent end) {
  API({
    require(finished(start)->timed && finished(end)->timed, CUDA_ERROR_INVALID_HANDLE, "an event is not timed");
    require(start->context == end->context, CUDA_ERROR_INVALID_HANDLE, "events of two contexts");
    require(!is_held && is_reached(std::max(start->point, end->point)), CUDA_ERROR_NOT_READY, "the work has not finished");
    *milliseconds = end->milliseconds - start->milliseconds;
  });
}

// While the GPU is held, no work finishes.
extern "C" void testDriverHold(int held) { is_held = held; }

extern "C" int testDriverLiveEvents() {
  std::lock_guard guard(lock);
  return events.size();
}

CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned) {
  API({
    check_stream(stream, context_of(stream));
    require(created(event)->recorded, CUDA_ERROR_INVALID_VALUE, "the event was never recorded");
    require(is_capturing(stream) == event->captured, CUDA_ERROR_STREAM_CAPTURE_ISOLATION,
            "the wait crosses the edge of a capture");
    Event("wait").add("stream", (uintptr_t)stream).add("on", (uintptr_t)event->stream);
  });
}

// A graph holds nothing here, since its launches were recorded when they were captured.
CUresult cuGraphInstantiateWithFlags(CUgraphExec* runnable, CUgraph, unsigned long long) {
  API({ *runnable = nullptr; });
}

CUresult cuGraphLaunch(CUgraphExec, CUstream stream) { API({ check_stream(stream, current_context()); }); }
