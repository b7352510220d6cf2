#include "cuda/real_card.hpp"

#include <mutex>
#include <shared_mutex>
#include <unordered_map>
#include <vector>

#include "cuda/context.hpp"
#include "cuda/launch.hpp"
#include "gpu/stream.hpp"

namespace rondo::cuda {
namespace {

cudaStream_t native(Card::StreamHandle stream) { return static_cast<cudaStream_t>(stream); }

// Null if there was no room, which leaves the card sound.
std::byte* allocated(cudaError_t result, void* const& memory, const char* what) {
  if (result != cudaErrorMemoryAllocation) check(result, what);
  cudaGetLastError();
  return result == cudaSuccess ? static_cast<std::byte*>(memory) : nullptr;
}

// The host's work on the default stream neither waits for it nor holds it up.
cudaStream_t new_stream() {
  cudaStream_t stream = nullptr;
  check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), "cudaStreamCreate");
  return stream;
}

// An event that is recorded in a capture draws each stream that waits for it into that capture.
void refuse_if_capturing(cudaStream_t stream) {
  cudaStreamCaptureStatus status = cudaStreamCaptureStatusNone;
  const cudaError_t result = cudaStreamIsCapturing(stream, &status);
  // cudaErrorStreamCaptureImplicit is the legacy default stream's, while a stream that it would
  // wait for is captured.
  if (result != cudaErrorStreamCaptureImplicit) check(result, "cudaStreamIsCapturing");
  if (result == cudaSuccess && status == cudaStreamCaptureStatusNone) return;
  cudaGetLastError();
  fail(Code::failed_precondition,
       "the stream that memory was lent with is part of a capture, which Rondo's work cannot "
       "join; end the capture first, or name another stream");
}

using OwnedStream = std::unique_ptr<CUstream_st, decltype(&cudaStreamDestroy)>;

// What goes with a stream.
struct StreamState {
  Launcher launcher;
  /// A host function holds up the work behind it, so those have a stream to themselves.
  OwnedStream notices{new_stream(), cudaStreamDestroy};
};

class RealCard final : public Card {
 public:
  explicit RealCard(int index) : index_(index), context_(index) {
    const CurrentCard current(*this);
    // A pool of its own, so that the host's keeps its settings.
    cudaMemPoolProps properties{};
    properties.allocType = cudaMemAllocationTypePinned;
    properties.location = {cudaMemLocationTypeDevice, index};
    check_start(cudaMemPoolCreate(&pool_, &properties), "cudaMemPoolCreate");
  }

  ~RealCard() override {
    quietly([&] {
      for (cudaEvent_t event : spare_events_) cudaEventDestroy(event);
      // With frees still queued, it returns at once and the pool goes after them.
      cudaMemPoolDestroy(pool_);
    });
  }

  void enter() override { context_.enter(); }
  void leave() noexcept override { context_.leave(); }
  ContextHandle context() noexcept override { return context_.handle(); }
  void swap_contexts(std::vector<ContextHandle>& contexts) noexcept override {
    context_.swap_stack(contexts);
  }

  bool connect(Card& other) override {
    const auto& peer = static_cast<RealCard&>(other);
    const CurrentCard current(*this);
    int is_possible = 0;
    check(cudaDeviceCanAccessPeer(&is_possible, index_, peer.index_), "cudaDeviceCanAccessPeer");
    if (is_possible == 0) return false;
    // The first is for memory that the host lends, and has no effect on a pool.
    const cudaError_t result = cudaDeviceEnablePeerAccess(peer.index_, 0);
    const cudaMemAccessDesc access{{cudaMemLocationTypeDevice, index_},
                                   cudaMemAccessFlagsProtReadWrite};
    const bool is_connected =
        (result == cudaSuccess || result == cudaErrorPeerAccessAlreadyEnabled) &&
        cudaMemPoolSetAccess(peer.pool_, &access, 1) == cudaSuccess;
    cudaGetLastError();
    return is_connected;
  }

  bool reaches_loan(const std::byte* memory) override {
    const CurrentCard current(*this);
    return context_.may_write(memory);
  }

  StreamHandle create_stream() override {
    const CurrentCard current(*this);
    cudaStream_t stream = new_stream();
    const std::lock_guard lock(stream_states_mutex_);
    stream_states_.try_emplace(stream);
    return stream;
  }

  void destroy_stream(StreamHandle stream) noexcept override {
    quietly([&] {
      std::unique_lock lock(stream_states_mutex_);
      auto state = stream_states_.extract(stream);
      lock.unlock();
      state = {};
      cudaStreamDestroy(native(stream));
    });
  }

  void synchronise(StreamHandle stream) override {
    const CurrentCard current(*this);
    check(cudaStreamSynchronize(native(stream)), "cudaStreamSynchronize");
    check(cudaStreamSynchronize(state_of(stream).notices.get()), "cudaStreamSynchronize");
  }

  void poll(StreamHandle stream) override {
    const CurrentCard current(*this);
    const cudaError_t result = cudaStreamQuery(native(stream));
    if (result != cudaErrorNotReady) check(result, "cudaStreamQuery");
  }

  EventHandle record(StreamHandle stream) override {
    const CurrentCard current(*this);
    if (!is_own(stream)) refuse_if_capturing(native(stream));
    cudaEvent_t event = take_event();
    const cudaError_t result = cudaEventRecord(event, native(stream));
    if (result != cudaSuccess) release(event);
    check(result, "cudaEventRecord");
    return event;
  }

  void wait(StreamHandle stream, EventHandle event) override {
    const CurrentCard current(*this);
    check(cudaStreamWaitEvent(native(stream), static_cast<cudaEvent_t>(event), 0),
          "cudaStreamWaitEvent");
  }

  // A wait goes by the record before it, so the event may be recorded again at once.
  void release(EventHandle event) noexcept override {
    const std::lock_guard lock(events_mutex_);
    spare_events_.push_back(static_cast<cudaEvent_t>(event));
  }

  std::byte* allocate(StreamHandle stream, std::size_t bytes) override {
    const CurrentCard current(*this);
    void* memory = nullptr;
    return allocated(cudaMallocFromPoolAsync(&memory, bytes, pool_, native(stream)), memory,
                     "cudaMallocFromPoolAsync");
  }

  void free(StreamHandle stream, std::byte* memory) noexcept override {
    quietly([&] { cudaFreeAsync(memory, native(stream)); });
  }

  std::byte* allocate_pinned(std::size_t bytes) override {
    const CurrentCard current(*this);
    void* memory = nullptr;
    return allocated(cudaHostAlloc(&memory, bytes, cudaHostAllocPortable | cudaHostAllocMapped),
                     memory, "cudaHostAlloc");
  }

  void free_pinned(std::byte* memory) noexcept override {
    quietly([&] { cudaFreeHost(memory); });
  }

  void copy(StreamHandle stream, std::byte* to, const std::byte* from, std::size_t bytes) override {
    const CurrentCard current(*this);
    check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, native(stream)), "cudaMemcpyAsync");
  }

  void zero(StreamHandle stream, std::byte* to, std::size_t bytes) override {
    const CurrentCard current(*this);
    check(cudaMemsetAsync(to, 0, bytes, native(stream)), "cudaMemsetAsync");
  }

  void launch(StreamHandle stream, const Launch& launch) override {
    const CurrentCard current(*this);
    state_of(stream).launcher.launch(launch, native(stream));
  }

  // On a stream of its own, since other threads go on using the one that the graph is for.
  GraphHandle capture(StreamHandle stream, std::span<const Launch> launches) noexcept override {
    cudaGraphExec_t made = nullptr;
    quietly([&] {
      const OwnedStream capturing{new_stream(), cudaStreamDestroy};
      check(cudaStreamBeginCapture(capturing.get(), cudaStreamCaptureModeRelaxed),
            "cudaStreamBeginCapture");
      bool is_whole = false;
      quietly([&] {
        for (const Launch& each : launches) state_of(stream).launcher.launch(each, capturing.get());
        is_whole = true;
      });
      cudaGraph_t graph = nullptr;
      check(cudaStreamEndCapture(capturing.get(), &graph), "cudaStreamEndCapture");
      if (!is_whole || cudaGraphInstantiate(&made, graph, 0) != cudaSuccess) made = nullptr;
      cudaGraphDestroy(graph);
    });
    return made;
  }

  void replay(StreamHandle stream, GraphHandle graph) override {
    const CurrentCard current(*this);
    check(cudaGraphLaunch(static_cast<cudaGraphExec_t>(graph), native(stream)), "cudaGraphLaunch");
  }

  void destroy_graph(GraphHandle graph) noexcept override {
    quietly([&] { cudaGraphExecDestroy(static_cast<cudaGraphExec_t>(graph)); });
  }

  void notify(StreamHandle stream, void (*function)(void*), void* data) override {
    const CurrentCard current(*this);
    cudaStream_t notices = state_of(stream).notices.get();
    wait(notices, Event(*this, stream).handle());
    check(cudaLaunchHostFunc(notices, function, data), "cudaLaunchHostFunc");
  }

  // On a stream of its own, so that it waits for no other work.
  void read(std::byte* to, const std::byte* from, std::size_t bytes,
            std::optional<StreamHandle> producer) override {
    const CurrentCard current(*this);
    const OwnedStream stream{new_stream(), cudaStreamDestroy};
    if (producer) wait(stream.get(), Event(*this, *producer).handle());
    copy(stream.get(), to, from, bytes);
    check(cudaStreamSynchronize(stream.get()), "cudaStreamSynchronize");
  }

 private:
  // For what can be done without, and for clean-up, which fails only after a fault or at exit.
  template <class Calls>
  void quietly(const Calls& calls) noexcept {
    try {
      const CurrentCard current(*this);
      calls();
      cudaGetLastError();
    } catch (...) {
      // The failure is ignored.
    }
  }

  bool is_own(StreamHandle stream) {
    const std::shared_lock lock(stream_states_mutex_);
    return stream_states_.contains(stream);
  }

  StreamState& state_of(StreamHandle stream) {
    const std::shared_lock lock(stream_states_mutex_);
    return stream_states_.at(stream);
  }

  cudaEvent_t take_event() {
    cudaEvent_t event = nullptr;
    const std::lock_guard lock(events_mutex_);
    if (spare_events_.empty()) {
      check(cudaEventCreateWithFlags(&event, cudaEventDisableTiming), "cudaEventCreate");
    } else {
      event = spare_events_.back();
      spare_events_.pop_back();
    }
    return event;
  }

  int index_;
  Context context_;
  cudaMemPool_t pool_ = nullptr;
  std::shared_mutex stream_states_mutex_;
  std::unordered_map<StreamHandle, StreamState> stream_states_;
  std::mutex events_mutex_;
  std::vector<cudaEvent_t> spare_events_;
};

}  // namespace

std::shared_ptr<Card> open_card(int index) { return std::make_shared<RealCard>(index); }

}  // namespace rondo::cuda
