#include "cluster/gathering.hpp"

#include <utility>

namespace rondo {

std::shared_ptr<Gathering> Gathering::join(Assembly& assembly, TopicId id, Processes processes,
                                           std::function<void(const Status&)> on_trouble,
                                           std::optional<HostCall> call) {
  auto made = std::make_shared<Gathering>(assembly);
  made->self_ = made;
  made->call_ = std::move(call);
  const auto cancel = [weak = std::weak_ptr(made)] {
    const auto self = weak.lock();
    if (!self || self->future_->ready()) return;
    self->assembly_.mailbox().call([self] {
      if (self->topic_ != nullptr)
        self->assembly_.request_abort(*self->topic_, {Code::cancelled, "it was cancelled"});
    });
  };
  made->promise_ = Promise<std::vector<Vote>>(cancel, assembly.scheduler());
  made->future_ = made->promise_.future();
  made->on_trouble_ = std::move(on_trouble);
  assembly.mailbox().call([made, id, processes = std::move(processes)] {
    made->topic_ = &made->assembly_.join(id, processes, *made);
    made->assembly_.review(*made->topic_);
  });
  return made;
}

Future<std::vector<Vote>> Gathering::vote(Vote own, bool is_for_first) {
  assembly_.mailbox().call(
      [self = shared_from_this(), own = std::move(own), is_for_first]() mutable {
        if (self->topic_ == nullptr || self->topic_->has_voted) return;
        self->topic_->is_for_first = is_for_first;
        self->topic_->payload = std::move(own.payload);
        self->assembly_.vote(*self->topic_, own.status);
      });
  return *future_;
}

void Gathering::on_trouble(Topic& topic) noexcept {
  if (const auto tell = std::exchange(on_trouble_, nullptr)) tell(Status(topic.trouble));
}

// The future's callbacks must not run in a handler.
void Gathering::on_decided(Topic& topic) noexcept {
  topic_ = nullptr;
  votes_ = topic.votes.take_by_process(topic.processes, assembly_.spread().processes());
  assembly_.scheduler()->spawn(*this, [](Task& task) noexcept {
    const std::shared_ptr<Gathering> self = std::move(static_cast<Gathering&>(task).self_);
    self->promise_.set_value(std::move(self->votes_));
  });
}

}  // namespace rondo
