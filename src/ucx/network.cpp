// A Network of UCX's active messages, for messages, and of its tagged sends, for data.
//
// All that one process sends another bears their *token*: a hash of the job's secret, and of a
// random number that each has put in the store. A message with another token is dropped, and data
// with another meets no receive. So a peer shows that it has the secret, but never sends it.
#include <unistd.h>

#include <algorithm>
#include <boost/uuid/name_generator_sha1.hpp>
#include <boost/uuid/nil_generator.hpp>
#include <boost/uuid/random_generator.hpp>
#include <boost/uuid/uuid_io.hpp>
#include <chrono>
#include <cstring>
#include <iterator>
#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <sstream>
#include <thread>
#include <utility>
#include <vector>

#include "cluster/peers.hpp"
#include "core/spin_lock.hpp"
#include "ucx/interfaces.hpp"
#include "ucx/sockets.hpp"
#include "ucx/worker.hpp"

namespace rondo::ucx {
namespace {

using Clock = std::chrono::steady_clock;
using Seconds = std::chrono::duration<double>;
using Token = boost::uuids::uuid;

constexpr unsigned message_handler = 0;
constexpr std::size_t bytes_a_chunk = std::size_t{256} << 10;
// How long a process that leaves waits for its last messages to arrive.
constexpr Seconds time_to_leave{1};
constexpr Seconds time_between_checks{0.05};

// What a process puts in the store.
struct Contact {
  static Contact read(const std::string& text) {
    Contact contact;
    const std::size_t end = text.find('\n');
    std::istringstream words(text.substr(0, end));
    words >> contact.nonce;
    for (std::string listener; words >> listener;) contact.listeners.insert(listener);
    contact.address = text.substr(end + 1);
    return contact;
  }
  [[nodiscard]] std::string write() const { return nonce + listed() + '\n' + address; }
  [[nodiscard]] std::string listed() const {
    std::string text;
    for (const std::string& listener : listeners) text += ' ' + listener;
    return text;
  }

  std::string nonce;
  SocketAddresses listeners;
  std::string address;
};

Token make_token(const std::string& secret, const Contact& from, const Contact& to) {
  using Hash = boost::uuids::name_generator_sha1;
  const Token key = Hash(boost::uuids::nil_uuid())(secret);
  return Hash(key)(from.nonce + to.nonce);
}

ucp_tag_t tag_with(const Token& token, std::uint32_t tag) {
  ucp_tag_t bits = 0;
  std::memcpy(&bits, &*token.begin(), sizeof bits);
  return bits ^ tag;
}

class UcxNetwork final : public Network {
 public:
  explicit UcxNetwork(const Peers& job) : process_(job.process), peers_(job.processes) {}

  ~UcxNetwork() override {
    // A forked child shares its parent's worker, and must leave it as it is.
    if (getpid() != user_) std::ignore = worker_.release();
    if (!worker_) return;
    const QuietLog quiet;
    const auto limit = Clock::now() + time_to_leave;
    const ucp_request_param_t plainly{};
    if (is_joined_ && !is_abandoned_) await(ucp_worker_flush_nbx(worker_->get(), &plainly), limit);
    // Closing an endpoint ends its sends. UCX aborts if a worker is destroyed before those end.
    const ucp_request_param_t by_force{.op_attr_mask = UCP_OP_ATTR_FIELD_FLAGS,
                                       .flags = UCP_EP_CLOSE_FLAG_FORCE};
    for (Peer& peer : peers_) {
      if (ucp_ep_h endpoint = std::exchange(peer.endpoint, nullptr))
        await(ucp_ep_close_nbx(endpoint, &by_force), limit + time_to_leave);
    }
    worker_.reset();
  }

  void join(const Peers& job) {
    const QuietLog quiet;
    devices_ = choose_devices(job);
    start_worker();
    job.tell("ucx", own_.write());
    SocketAddresses listeners = own_.listeners;
    for (const std::size_t process : job.reached) {
      Peer& peer = peers_[process];
      peer.contact = Contact::read(job.ask(process, "ucx"));
      peer.token_to = make_token(job.secret, own_, peer.contact);
      peer.token_from = make_token(job.secret, peer.contact, own_);
      listeners.insert(peer.contact.listeners.begin(), peer.contact.listeners.end());
    }
    for (const std::size_t process : job.reached) connect(process);
    await_greetings(job);
    close_in_children(listeners);
    is_joined_ = true;
  }

  [[nodiscard]] std::size_t process() const noexcept override { return process_; }
  [[nodiscard]] std::size_t processes() const noexcept override { return peers_.size(); }
  [[nodiscard]] std::uint32_t tag_count() const noexcept override { return 1U << 20; }
  [[nodiscard]] std::size_t chunk_bytes() const noexcept override { return bytes_a_chunk; }

  void send(std::size_t to, std::string_view message) override {
    post(to, nullptr, [&](Peer& peer, Request& request, ucp_request_param_t& parameters) {
      request.header = {peer.token_to, process_, peer.messages_sent++};
      request.message = message;
      parameters.op_attr_mask |= UCP_OP_ATTR_FIELD_FLAGS;
      parameters.flags = UCP_AM_SEND_FLAG_EAGER;
      return ucp_am_send_nbx(peer.endpoint, message_handler, &request.header, sizeof(Header),
                             request.message.data(), message.size(), &parameters);
    });
  }

  // A send ends only once it has met its receive. Otherwise UCX would buffer, for a receiver that
  // is behind, all that the sender has.
  void send_data(std::size_t to, std::uint32_t tag, std::span<const std::byte> data,
                 void* owner) override {
    post(to, owner, [&](Peer& peer, Request& /*request*/, ucp_request_param_t& parameters) {
      return ucp_tag_send_sync_nbx(peer.endpoint, data.data(), data.size(),
                                   tag_with(peer.token_to, tag), &parameters);
    });
  }

  void receive_data(std::size_t from, std::uint32_t tag, std::span<std::byte> data,
                    void* owner) override {
    post(from, owner, [&](Peer& peer, Request& /*request*/, ucp_request_param_t& parameters) {
      parameters.cb.recv = [](void* handle, ucs_status_t status, const ucp_tag_recv_info_t*,
                              void* request) { on_request_end(handle, status, request); };
      return ucp_tag_recv_nbx(worker_->get(), data.data(), data.size(),
                              tag_with(peer.token_from, tag), ~ucp_tag_t{0}, &parameters);
    });
  }

  // The listener may send, so it is called outside the lock.
  bool poll(Listener& listener) override {
    {
      const std::lock_guard lock(lock_);
      const QuietLog quiet;
      if (news_.empty()) ucp_worker_progress(worker_->get());
      if (has_new_loss_) queue_losses();
      being_told_.swap(news_);
    }
    for (const News& news : being_told_) {
      if (news.kind == News::Kind::message) listener.on_message(news.process, news.text);
      if (news.kind == News::Kind::carried) listener.on_carried(news.owner);
      if (news.kind == News::Kind::lost) listener.on_lost(news.process, news.text);
    }
    const bool had_news = !being_told_.empty();
    being_told_.clear();
    return had_news;
  }

  [[nodiscard]] std::vector<int> descriptors() const override { return {descriptor_}; }

  bool arm() override {
    const std::lock_guard lock(lock_);
    const QuietLog quiet;
    is_armed_ = news_.empty() && !has_new_loss_ && ucp_worker_arm(worker_->get()) == UCS_OK;
    return is_armed_;
  }

  void disarm() noexcept override {
    const std::lock_guard lock(lock_);
    is_armed_ = false;
  }

  void abandon(std::vector<std::shared_ptr<void>> memory) noexcept override {
    const std::lock_guard lock(lock_);
    is_abandoned_ = true;
    std::ranges::move(memory, std::back_inserter(kept_memory_));
  }

 private:
  struct Header {
    Token token;
    std::uint64_t from;
    /// UCX does not promise to keep active messages in order. The first is a greeting.
    std::uint64_t number;
  };
  struct Peer {
    Contact contact;
    Token token_to{};
    Token token_from{};
    ucp_ep_h endpoint = nullptr;
    std::uint64_t messages_sent = 0;
    std::uint64_t messages_received = 0;
    /// The messages that have overtaken another, by number.
    std::map<std::uint64_t, std::string> early_messages;
    bool has_other_secret = false;
    /// Why it is lost. Empty while it is not.
    std::string loss;
    bool is_loss_queued = false;
  };
  /// A send or a receive that UCX has not ended. A message has no owner.
  struct Request {
    UcxNetwork* network = nullptr;
    std::size_t process = 0;
    void* owner = nullptr;
    std::list<Request>::iterator place;
    Header header{};
    std::string message;
  };
  struct News {
    enum class Kind : std::uint8_t { message, carried, lost };
    Kind kind;
    std::size_t process;
    std::string text;
    void* owner = nullptr;
  };

  void start_worker() {
    const SocketAddresses hosts_own = listening_addresses();
    worker_ = std::make_unique<Worker>(devices_);
    own_ = {to_string(boost::uuids::random_generator()()), listening_addresses(),
            worker_->address()};
    for (const std::string& listener : hosts_own) own_.listeners.erase(listener);
    const ucp_am_handler_param_t handler{
        .field_mask = UCP_AM_HANDLER_PARAM_FIELD_ID | UCP_AM_HANDLER_PARAM_FIELD_FLAGS |
                      UCP_AM_HANDLER_PARAM_FIELD_CB | UCP_AM_HANDLER_PARAM_FIELD_ARG,
        .id = message_handler,
        .flags = UCP_AM_FLAG_WHOLE_MSG,
        .cb = on_active_message,
        .arg = this};
    check(ucp_worker_set_am_recv_handler(worker_->get(), &handler), "UCX takes no handler");
    check(ucp_worker_get_efd(worker_->get(), &descriptor_), "UCX has nothing to sleep on");
  }

  void connect(std::size_t process) {
    Peer& peer = peers_[process];
    const ucp_ep_params_t parameters{
        .field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS | UCP_EP_PARAM_FIELD_ERR_HANDLING_MODE |
                      UCP_EP_PARAM_FIELD_ERR_HANDLER,
        .address = reinterpret_cast<const ucp_address_t*>(peer.contact.address.data()),
        .err_mode = UCP_ERR_HANDLING_MODE_PEER,
        .err_handler = {on_endpoint_failure, this}};
    const ucs_status_t status = ucp_ep_create(worker_->get(), &parameters, &peer.endpoint);
    if (status != UCS_OK) fail_to_reach(process, describe(status));
    send(process, peer.contact.nonce);
  }

  // Once its own greetings have left, no peer needs this process to poll in order to join.
  void await_greetings(const Peers& job) {
    const auto limit = Clock::now() + Seconds(job.seconds);
    for (const std::size_t process : job.reached) {
      const Peer& peer = peers_[process];
      const auto has_greeted = [&] { return peer.messages_received > 0 || peer.has_other_secret; };
      const auto is_over = [&] {
        return !peer.loss.empty() ||
               (has_greeted() && std::ranges::count(requests_, process, &Request::process) == 0);
      };
      while (!progress_until(is_over, Clock::now() + time_between_checks)) {
        if (Clock::now() > limit) fail_to_reach(process, "it has not answered in time");
        job.check_others();
      }
      if (!has_greeted()) fail_to_reach(process, peer.loss);
    }
    for (const std::size_t process : job.reached) {
      if (peers_[process].messages_received > 0) continue;
      fail(Code::failed_precondition, "process " + std::to_string(process) +
                                          " has another secret than process " +
                                          std::to_string(process_) + "; give all the same one");
    }
  }

  [[noreturn]] void fail_to_reach(std::size_t process, const std::string& cause) const {
    const std::string where = peers_[process].contact.listed();
    fail(Code::unavailable,
         "process " + std::to_string(process_) + " cannot reach process " +
             std::to_string(process) + (where.empty() ? "" : " at" + where) + " through " +
             devices_ + " (" + cause +
             "); on each host, name an interface that reaches the others in UCX_NET_DEVICES");
  }

  template <class Condition, class Limit>
  bool progress_until(const Condition& is_met, Limit limit) {
    while (!is_met()) {
      if (Clock::now() > limit) return false;
      if (ucp_worker_progress(worker_->get()) == 0)
        std::this_thread::sleep_for(std::chrono::microseconds(100));
    }
    return true;
  }

  template <class Limit>
  void await(void* handle, Limit limit) {
    if (!UCS_PTR_IS_PTR(handle)) return;
    progress_until([&] { return ucp_request_check_status(handle) != UCS_INPROGRESS; }, limit);
    ucp_request_free(handle);
  }

  // What concerns a lost peer never ends, since the listener hears of the loss instead.
  template <class Call>
  void post(std::size_t process, void* owner, const Call& call) {
    const std::lock_guard lock(lock_);
    const QuietLog quiet;
    Peer& peer = peers_[process];
    if (is_abandoned_ || !peer.loss.empty()) return;
    Request& request = requests_.emplace_front(Request{this, process, owner});
    request.place = requests_.begin();
    // With the kind of memory given, UCX does not look it up, which it needs its hooks for.
    ucp_request_param_t parameters{.op_attr_mask = UCP_OP_ATTR_FIELD_CALLBACK |
                                                   UCP_OP_ATTR_FIELD_USER_DATA |
                                                   UCP_OP_ATTR_FIELD_MEMORY_TYPE,
                                   .cb = {.send = on_request_end},
                                   .user_data = &request,
                                   .memory_type = UCS_MEMORY_TYPE_HOST};
    void* const handle = call(peer, request, parameters);
    if (!UCS_PTR_IS_PTR(handle)) end(request, UCS_PTR_STATUS(handle));
    // UCX's descriptor does not tell of what this call has done or queued.
    const bool needs_polling = !news_.empty() || has_new_loss_ || UCS_PTR_IS_PTR(handle);
    if (needs_polling && std::exchange(is_armed_, false)) ucp_worker_signal(worker_->get());
  }

  void end(Request& request, ucs_status_t status) {
    if (status != UCS_OK) {
      lose(peers_[request.process], status);
    } else if (request.owner != nullptr) {
      news_.push_back({News::Kind::carried, request.process, {}, request.owner});
    }
    requests_.erase(request.place);
  }

  void lose(Peer& peer, ucs_status_t status) {
    if (!peer.loss.empty()) return;
    peer.loss = describe(status);
    has_new_loss_ = true;
  }

  // What a peer sent before it died is told of first.
  void queue_losses() {
    constexpr int most_turns = 64;
    for (int turn = 0; turn < most_turns && ucp_worker_progress(worker_->get()) != 0;) ++turn;
    has_new_loss_ = false;
    for (std::size_t process = 0; process < peers_.size(); ++process) {
      Peer& peer = peers_[process];
      if (peer.loss.empty() || std::exchange(peer.is_loss_queued, true)) continue;
      news_.push_back({News::Kind::lost, process, "has exited or is cut off (" + peer.loss + ")"});
    }
  }

  void take_message(const Header& header, std::string_view message) {
    if (header.from >= peers_.size()) return;
    Peer& peer = peers_[header.from];
    if (peer.endpoint == nullptr || peer.is_loss_queued) return;
    if (header.token != peer.token_from) {
      // A greeting repeats what is in the store, so that no stranger can make the joining fail.
      if (message == own_.nonce) peer.has_other_secret = true;
      return;
    }
    if (header.number < peer.messages_received) return;
    auto& early = peer.early_messages;
    early.emplace(header.number, message);
    while (auto next = early.extract(peer.messages_received)) {
      if (peer.messages_received++ > 0)
        news_.push_back({News::Kind::message, header.from, std::move(next.mapped())});
    }
  }

  // UCX calls these three from within the calls that are made to it, and so under the lock.
  static ucs_status_t on_active_message(void* network, const void* header, std::size_t header_bytes,
                                        void* data, std::size_t bytes,
                                        const ucp_am_recv_param_t* parameters) noexcept {
    if (header_bytes != sizeof(Header) || (parameters->recv_attr & UCP_AM_RECV_ATTR_FLAG_RNDV) != 0)
      return UCS_OK;
    Header aligned{};
    std::memcpy(&aligned, header, sizeof aligned);
    static_cast<UcxNetwork*>(network)->take_message(aligned, {static_cast<char*>(data), bytes});
    return UCS_OK;
  }

  static void on_request_end(void* handle, ucs_status_t status, void* argument) noexcept {
    auto& request = *static_cast<Request*>(argument);
    request.network->end(request, status);
    ucp_request_free(handle);
  }

  static void on_endpoint_failure(void* network, ucp_ep_h endpoint, ucs_status_t status) noexcept {
    auto& self = *static_cast<UcxNetwork*>(network);
    const auto peer = std::ranges::find(self.peers_, endpoint, &Peer::endpoint);
    if (peer != self.peers_.end()) self.lose(*peer, status);
  }

  const pid_t user_ = getpid();
  const std::size_t process_;
  std::string devices_;
  Contact own_;
  int descriptor_ = -1;
  bool is_joined_ = false;
  /// Only whoever is polling touches it.
  std::vector<News> being_told_;

  /// Guards the rest, once the network has joined.
  SpinLock lock_;
  /// By process.
  std::vector<Peer> peers_;
  std::list<Request> requests_;
  std::vector<News> news_;
  bool has_new_loss_ = false;
  bool is_armed_ = false;
  bool is_abandoned_ = false;
  /// No peer can touch it once the worker has been destroyed.
  std::vector<std::shared_ptr<void>> kept_memory_;
  std::unique_ptr<Worker> worker_;
};

std::unique_ptr<Network> join(const Peers& peers, MpiModule::Fail thrower) {
  start(thrower);
  auto network = std::make_unique<UcxNetwork>(peers);
  network->join(peers);
  return network;
}

}  // namespace
}  // namespace rondo::ucx

extern "C" RONDO_API constexpr rondo::UcxModule rondo_ucx_module{.rondo_version = RONDO_VERSION,
                                                                 .join = rondo::ucx::join};
