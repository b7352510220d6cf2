// The seam between Rondo's logic and CUDA. The module is its one form in the product; the tests put
// a simulated card in its place. A change here raises `CudaModule::interface_version`.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "gpu/work/work.hpp"
#include "rondo/device.hpp"
#include "rondo/status.hpp"

namespace rondo {

struct Launch {
  work::Work work;
  /// In the card's memory. If it is not 0 when the work is due, that does nothing. A product has
  /// none.
  const std::uint32_t* gate = nullptr;

  bool operator==(const Launch&) const = default;
};

/// Every call is safe from any thread, and only those that say so wait for the card. What is queued
/// on one stream runs in order; between streams there is no order but that of events. A failure is
/// thrown as an Error: `unavailable` if the card has had a fault, after which it runs nothing more,
/// and otherwise with another code.
class Card {
 public:
  /// A `cudaStream_t`, a `cudaEvent_t` and a `cudaGraphExec_t`.
  using StreamHandle = void*;
  using EventHandle = void*;
  using GraphHandle = void*;
  /// A `CUcontext`, which is how CUDA knows a thread's current card.
  using ContextHandle = void*;

  virtual ~Card() = default;

  /// Makes it the calling thread's card until `leave`, for code that calls CUDA itself.
  virtual void enter() = 0;
  virtual void leave() noexcept = 0;
  [[nodiscard]] virtual ContextHandle context() noexcept = 0;
  /// Exchanges these with the calling thread's contexts, of any cards. The current one is first.
  virtual void swap_contexts(std::vector<ContextHandle>& contexts) noexcept = 0;

  /// Lets its work use the other's memory, if the hardware allows. Call it before either allocates.
  [[nodiscard]] virtual bool connect(Card& other) = 0;

  /// Whether this card's kernels may read and write memory that the host has lent on a connected
  /// card. That depends on how the host allocated it.
  [[nodiscard]] virtual bool reaches_loan(const std::byte* memory) = 0;

  [[nodiscard]] virtual StreamHandle create_stream() = 0;
  /// What is queued still runs.
  virtual void destroy_stream(StreamHandle stream) noexcept = 0;
  /// Waits for what is queued.
  virtual void synchronise(StreamHandle stream) = 0;
  /// Throws if the card has had a fault.
  virtual void poll(StreamHandle stream) = 0;

  /// Marks what is queued so far. The stream may be one of the host's, on this card.
  [[nodiscard]] virtual EventHandle record(StreamHandle stream) = 0;
  /// Holds later work back until the marked work has run. The event may be another card's.
  virtual void wait(StreamHandle stream, EventHandle event) = 0;
  /// Waits that are queued are not affected.
  virtual void release(EventHandle event) noexcept = 0;

  /// The memory exists from this point of the stream to that of `free`. Null if there is no room.
  [[nodiscard]] virtual std::byte* allocate(StreamHandle stream, std::size_t bytes) = 0;
  virtual void free(StreamHandle stream, std::byte* memory) noexcept = 0;
  /// Host memory that every card can reach, at the same address. Freeing it may wait for the cards.
  [[nodiscard]] virtual std::byte* allocate_pinned(std::size_t bytes) = 0;
  virtual void free_pinned(std::byte* memory) noexcept = 0;

  /// Each side is pinned, or on this card or a connected one. The source may also be plain host
  /// memory, in which case the call may wait.
  virtual void copy(StreamHandle stream, std::byte* to, const std::byte* from,
                    std::size_t bytes) = 0;
  virtual void zero(StreamHandle stream, std::byte* to, std::size_t bytes) = 0;
  virtual void launch(StreamHandle stream, const Launch& launch) = 0;
  /// Makes a graph of launches that have each been made on that stream, and queues nothing. Null if
  /// it cannot.
  [[nodiscard]] virtual GraphHandle capture(StreamHandle stream,
                                            std::span<const Launch> launches) noexcept = 0;
  /// Does what making those launches on the same stream would.
  virtual void replay(StreamHandle stream, GraphHandle graph) = 0;
  /// Replays that are queued are not affected.
  virtual void destroy_graph(GraphHandle graph) noexcept = 0;
  /// Calls it on some thread when the stream gets here, which after a fault is never. It must not
  /// call a card, and later work does not wait for it.
  virtual void notify(StreamHandle stream, void (*function)(void*), void* data) = 0;

  /// Copies to plain host memory, after the work on `producer` if there is one, and waits for that.
  virtual void read(std::byte* to, const std::byte* from, std::size_t bytes,
                    std::optional<StreamHandle> producer) = 0;
};

class Driver {
 public:
  virtual ~Driver() = default;

  /// Throws `unavailable` if there is no driver, or no card.
  [[nodiscard]] virtual std::vector<CardInfo> cards() = 0;
  [[nodiscard]] virtual std::shared_ptr<Card> open(int card) = 0;
};

/// What the module exports, as `rondo_cuda_module`.
struct CudaModule {
  /// The module has no Error of its own, and so is given the function that throws one.
  using Fail = void (*)(Code code, const char* message);

  /// `interface_version` and `rondo_version` stay the first two members for ever.
  std::uint32_t interface_version = 3;
  const char* rondo_version = nullptr;
  std::shared_ptr<Driver> (*make_driver)(Fail fail) = nullptr;
};

}  // namespace rondo
