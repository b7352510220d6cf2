#include "cluster/job/routed_network.hpp"

#include <utility>

namespace rondo {
namespace {

class RoutedNetwork final : public Network {
 public:
  explicit RoutedNetwork(Routes routes)
      : routes_(std::move(routes)), process_(routes_.remote->process()) {
    if (routes_.local) transports_.push_back(routes_.local.get());
    transports_.push_back(routes_.remote.get());
  }

  [[nodiscard]] std::size_t process() const noexcept override { return process_; }
  [[nodiscard]] std::size_t processes() const noexcept override { return routes_.hosts.size(); }
  [[nodiscard]] std::vector<std::uint32_t> hosts() const override { return routes_.hosts; }
  [[nodiscard]] std::uint32_t tag_count() const noexcept override { return routes_.tag_count; }
  [[nodiscard]] std::size_t chunk_bytes() const noexcept override { return routes_.chunk_bytes; }

  void send(std::size_t to, std::string_view message) override { way_to(to).send(to, message); }
  void send_data(std::size_t to, std::uint32_t tag, std::span<const std::byte> data,
                 void* owner) override {
    way_to(to).send_data(to, tag, data, owner);
  }
  void receive_data(std::size_t from, std::uint32_t tag, std::span<std::byte> data,
                    void* owner) override {
    way_to(from).receive_data(from, tag, data, owner);
  }

  [[nodiscard]] bool shares_memory(std::size_t process) const noexcept override {
    return way_to(process).shares_memory(process);
  }
  void borrow_data(std::size_t from, std::uint32_t tag, const std::byte*& place,
                   void* owner) override {
    way_to(from).borrow_data(from, tag, place, owner);
  }
  void return_data(std::size_t from, const std::byte* place) noexcept override {
    way_to(from).return_data(from, place);
  }

  [[nodiscard]] std::byte* window_of(std::size_t process) override {
    return way_to(process).window_of(process);
  }

  bool poll(Listener& listener) override {
    bool has_news = false;
    for (Network* transport : transports_) has_news = transport->poll(listener) || has_news;
    return has_news;
  }

  [[nodiscard]] std::vector<int> descriptors() const override {
    std::vector<int> all;
    for (const Network* transport : transports_) {
      for (const int descriptor : transport->descriptors()) all.push_back(descriptor);
    }
    return all;
  }
  bool arm() override {
    bool is_armed = true;
    for (Network* transport : transports_) is_armed = is_armed && transport->arm();
    if (!is_armed) disarm();
    return is_armed;
  }
  void disarm() noexcept override {
    for (Network* transport : transports_) transport->disarm();
  }

  [[nodiscard]] bool has_exited(std::size_t process) const noexcept override {
    return way_to(process).has_exited(process);
  }

  void abandon(std::vector<std::shared_ptr<void>> memory) noexcept override {
    if (routes_.local) routes_.local->abandon(memory);
    routes_.remote->abandon(std::move(memory));
  }

 private:
  [[nodiscard]] Network& way_to(std::size_t peer) const noexcept {
    const bool is_local = routes_.local && routes_.hosts[peer] == routes_.hosts[process_];
    return is_local ? *routes_.local : *routes_.remote;
  }

  Routes routes_;
  std::size_t process_;
  std::vector<Network*> transports_;
};

}  // namespace

std::unique_ptr<Network> route_network(Routes routes) {
  return std::make_unique<RoutedNetwork>(std::move(routes));
}

}  // namespace rondo
