// A Network of MPI's point-to-point calls on bytes, on a communicator of its own.
#include <mpi.h>

#include <algorithm>
#include <chrono>
#include <list>
#include <memory>
#include <utility>
#include <vector>

#include "mpi/library.hpp"
#include "mpi/start.hpp"
#include "mpi/windows.hpp"

namespace rondo::mpi {
namespace {

using Clock = std::chrono::steady_clock;

// A message goes in fragments that fit the one receive that is always posted. It ends with the
// first that is not full.
constexpr int message_tag = 0;
constexpr std::size_t fragment_bytes = std::size_t{64} << 10;
// Large enough that MPI's handshake for it costs little, and small enough to stay in the cache.
constexpr std::size_t bytes_a_chunk = std::size_t{256} << 10;
// A long message is sent this many fragments at a time, to each process.
constexpr std::size_t most_fragments = 16;

class MpiNetwork final : public Network {
 public:
  explicit MpiNetwork(const Start& start)
      : communicator_(start.communicator()), windows_(share_windows(start)) {
    const std::lock_guard lock(calls());
    int size = 0;
    int* highest_tag = nullptr;
    int is_found = 0;
    MPI_Comm_rank(communicator_, &rank_);
    MPI_Comm_size(communicator_, &size);
    MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_TAG_UB, static_cast<void*>(&highest_tag), &is_found);
    tag_count_ = static_cast<std::uint32_t>(*highest_tag);
    peers_->resize(static_cast<std::size_t>(size));
    processes_ = peers_->size();
    requests_.push_back(MPI_REQUEST_NULL);
    uses_.emplace_back();
  }

  ~MpiNetwork() override {
    std::unique_lock lock(calls());
    const auto limit = Clock::now() + std::chrono::seconds(1);
    int is_done = 0;
    const bool may_wait = !is_abandoned_ && !has_ended();
    if (may_wait && requests_[0] != MPI_REQUEST_NULL) MPI_Cancel(requests_.data());
    while (may_wait && is_done == 0 && Clock::now() < limit)
      MPI_Testall(static_cast<int>(requests_.size()), requests_.data(), &is_done,
                  MPI_STATUSES_IGNORE);
    if (is_done != 0) {
      MPI_Comm_free(&communicator_);
      return;
    }
    keep_for_ever(std::move(peers_));
    keep_for_ever(std::move(inbox_));
  }

  [[nodiscard]] std::size_t process() const noexcept override {
    return static_cast<std::size_t>(rank_);
  }
  [[nodiscard]] std::size_t processes() const noexcept override { return processes_; }
  [[nodiscard]] std::uint32_t tag_count() const noexcept override { return tag_count_; }
  [[nodiscard]] std::size_t chunk_bytes() const noexcept override { return bytes_a_chunk; }

  void send(std::size_t to, std::string_view message) override {
    const std::lock_guard lock(calls());
    if (is_abandoned_) return;
    check_running();
    Peer& peer = (*peers_)[to];
    if (peer.spares.empty()) peer.spares.emplace_back();
    peer.unsent.splice(peer.unsent.end(), peer.spares, peer.spares.begin());
    Outgoing& outgoing = peer.unsent.back();
    outgoing.bytes = message;
    outgoing.sent = 0;
    send_fragments(to);
  }

  void send_data(std::size_t to, std::uint32_t tag, std::span<const std::byte> data,
                 void* owner) override {
    post_chunk(owner, [&](MPI_Request* request) {
      check(MPI_Isend(data.data(), static_cast<int>(data.size()), MPI_BYTE, static_cast<int>(to),
                      static_cast<int>(tag) + 1, communicator_, request),
            "MPI_Isend");
    });
  }

  void receive_data(std::size_t from, std::uint32_t tag, std::span<std::byte> data,
                    void* owner) override {
    post_chunk(owner, [&](MPI_Request* request) {
      check(MPI_Irecv(data.data(), static_cast<int>(data.size()), MPI_BYTE, static_cast<int>(from),
                      static_cast<int>(tag) + 1, communicator_, request),
            "MPI_Irecv");
    });
  }

  [[nodiscard]] std::byte* window_of(std::size_t process) override {
    return windows_[process].get();
  }

  // The listener may send, so it is called outside the lock.
  bool poll(Listener& listener) override {
    bool has_news = false;
    // Copying chunks holds up whatever else this thread has to do.
    for (int turn = 0, chunks = 0; turn < 1024 && chunks < 32; ++turn) {
      std::unique_lock lock(calls());
      check_running();
      // Not before the last message has been acted on, which a peer may be waiting for.
      if (requests_[0] == MPI_REQUEST_NULL) listen();
      int index = 0;
      int is_done = 0;
      MPI_Status status;
      // Open MPI's Testany reports only at its next call what it has just completed.
      check(requests_.size() == 1 ? MPI_Test(requests_.data(), &is_done, &status)
                                  : MPI_Testany(static_cast<int>(requests_.size()),
                                                requests_.data(), &index, &is_done, &status),
            "MPI_Test");
      if (is_done == 0 || index == MPI_UNDEFINED) break;
      has_news = true;
      if (index != 0) {
        void* const owner = retire(static_cast<std::size_t>(index));
        lock.unlock();
        if (owner == nullptr) continue;
        ++chunks;
        listener.on_carried(owner);
      } else if (take_fragment(status)) {
        lock.unlock();
        listener.on_message(static_cast<std::size_t>(status.MPI_SOURCE), message_);
        // What was waiting for this message goes on first.
        if (!message_.empty() && ++burst_ % 16 != 0) break;
      }
    }
    return has_news;
  }

  void abandon(std::vector<std::shared_ptr<void>> memory) noexcept override {
    const std::lock_guard lock(calls());
    is_abandoned_ = true;
    never_end();
    for (std::shared_ptr<void>& each : memory) keep_for_ever(std::move(each));
  }

 private:
  struct Outgoing {
    std::string bytes;
    std::size_t sent = 0;
    std::size_t pending = 0;
  };
  struct Peer {
    /// Oldest first: those with fragments still to post, those with none, and those to use again.
    std::list<Outgoing> unsent;
    std::list<Outgoing> posted;
    std::list<Outgoing> spares;
    std::size_t fragments = 0;
    /// The start of a message from it.
    std::string partial;
  };
  /// What a request is for: a chunk of data, which has an owner, or else a fragment.
  struct Use {
    void* owner = nullptr;
    std::size_t peer = 0;
    std::list<Outgoing>::iterator outgoing;
  };

  void listen() {
    check(MPI_Irecv(inbox_->data(), fragment_bytes, MPI_BYTE, MPI_ANY_SOURCE, message_tag,
                    communicator_, requests_.data()),
          "MPI_Irecv");
  }

  // Gives whether it has completed a message.
  bool take_fragment(const MPI_Status& status) {
    int count = 0;
    MPI_Get_count(&status, MPI_BYTE, &count);
    std::string& partial = (*peers_)[static_cast<std::size_t>(status.MPI_SOURCE)].partial;
    partial.append(inbox_->data(), static_cast<std::size_t>(count));
    if (std::cmp_equal(count, fragment_bytes)) return false;
    message_.swap(partial);
    partial.size() > fragment_bytes ? std::string().swap(partial) : partial.clear();
    return true;
  }

  void send_fragments(std::size_t to) {
    Peer& peer = (*peers_)[to];
    while (!peer.unsent.empty()) {
      const auto outgoing = peer.unsent.begin();
      const std::size_t count = std::min(fragment_bytes, outgoing->bytes.size() - outgoing->sent);
      if (count == fragment_bytes && peer.fragments >= most_fragments) return;
      MPI_Request request = MPI_REQUEST_NULL;
      check(MPI_Isend(outgoing->bytes.data() + outgoing->sent, static_cast<int>(count), MPI_BYTE,
                      static_cast<int>(to), message_tag, communicator_, &request),
            "MPI_Isend");
      outgoing->sent += count;
      if (count < fragment_bytes) peer.posted.splice(peer.posted.end(), peer.unsent, outgoing);
      ++outgoing->pending;
      ++peer.fragments;
      requests_.push_back(request);
      uses_.push_back({.peer = to, .outgoing = outgoing});
    }
  }

  template <class Post>
  void post_chunk(void* owner, const Post& post) {
    const std::lock_guard lock(calls());
    check_running();
    MPI_Request request = MPI_REQUEST_NULL;
    post(&request);
    requests_.push_back(request);
    uses_.push_back({.owner = owner});
  }

  // Gives the owner, if it was a chunk.
  void* retire(std::size_t index) {
    const Use use = std::exchange(uses_[index], uses_.back());
    requests_[index] = requests_.back();
    requests_.pop_back();
    uses_.pop_back();
    if (use.owner != nullptr) return use.owner;
    Peer& peer = (*peers_)[use.peer];
    --peer.fragments;
    const bool is_posted = peer.unsent.empty() || &peer.unsent.front() != &*use.outgoing;
    if (--use.outgoing->pending == 0 && is_posted) {
      use.outgoing->bytes.size() > fragment_bytes
          ? void(peer.posted.erase(use.outgoing))
          : peer.spares.splice(peer.spares.begin(), peer.posted, use.outgoing);
    }
    send_fragments(use.peer);
    return nullptr;
  }

  MPI_Comm communicator_;
  /// By process.
  std::vector<Window> windows_;
  int rank_ = 0;
  std::size_t processes_ = 0;
  std::uint32_t tag_count_ = 0;
  bool is_abandoned_ = false;
  std::unique_ptr<std::vector<Peer>> peers_ = std::make_unique<std::vector<Peer>>();
  std::unique_ptr<std::string> inbox_ = std::make_unique<std::string>(fragment_bytes, '\0');
  /// The first request receives fragments.
  std::vector<MPI_Request> requests_;
  std::vector<Use> uses_;
  // Only whoever is polling touches these.
  std::string message_;
  std::size_t burst_ = 0;
};

std::unique_ptr<Network> join(const MpiModule::Request& request) {
  if (!start(request)) return nullptr;
  std::unique_lock lock(calls());
  MPI_Comm given =
      request.communicator != nullptr ? MPI_Comm_f2c(*request.communicator) : MPI_COMM_WORLD;
  int is_between_groups = 0;
  if (given == MPI_COMM_NULL || MPI_Comm_test_inter(given, &is_between_groups) != MPI_SUCCESS ||
      is_between_groups != 0) {
    fail(Code::invalid_argument, "the communicator must be an intracommunicator, and not null");
  }
  lock.unlock();
  return std::make_unique<MpiNetwork>(Start(given, request.seconds));
}

}  // namespace
}  // namespace rondo::mpi

extern "C" RONDO_API constexpr rondo::MpiModule rondo_mpi_module{.rondo_version = RONDO_VERSION,
                                                                 .join = rondo::mpi::join};
