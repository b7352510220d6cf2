#include "replicas/moves.hpp"

#include <algorithm>

namespace rondo::stress {
namespace {

using Kind = Move::Kind;

class Choreographer {
 public:
  Choreographer(Step& step, Random& random, bool is_threaded)
      : step_(step), random_(random), is_threaded_(is_threaded) {}

  void choose() && {
    for (std::size_t index = 0; index < step_.collectives.size(); ++index) {
      if (spoils_step(step_.fault) && step_.is_essential(index)) continue;
      for (const Part& part : step_.collectives[index].parts) add_moves(index, part.device);
    }
    while (!due_.empty()) {
      const auto next = due_.begin() + static_cast<std::ptrdiff_t>(random_.below(due_.size()));
      if (!may_make(*next)) continue;
      make(*next);
      due_.erase(next);
    }
    if (spoils_step(step_.fault)) spoil();
  }

 private:
  void add_moves(std::size_t collective, int device) {
    const bool is_guilty = collective == step_.victim && device == step_.culprit;
    due_.push_back({Kind::start, device, collective});
    if (is_guilty && (step_.fault == Fault::drop || step_.fault == Fault::cancel))
      due_.push_back({Kind::offend, device, collective});
    if (!is_guilty || step_.fault != Fault::drop) due_.push_back({Kind::wait, device, collective});
  }

  [[nodiscard]] bool is_due(Kind kind, std::size_t collective, int device) const {
    return std::ranges::any_of(due_, [&](const Move& move) {
      return move.kind == kind && move.collective == collective && move.device == device;
    });
  }

  [[nodiscard]] bool will_end(std::size_t collective) const {
    return std::ranges::all_of(step_.collectives[collective].parts, [&](const Part& part) {
      return !is_due(Kind::start, collective, part.device) &&
             !is_due(Kind::offend, collective, part.device) &&
             (!part.after || will_end(*part.after));
    });
  }

  [[nodiscard]] bool may_start(std::size_t index, int device) const {
    if (index == step_.victim && device == step_.straggler &&
        (is_due(Kind::start, index, step_.culprit) || is_due(Kind::offend, index, step_.culprit)))
      return false;
    const Collective& collective = step_.collectives[index];
    const Part& part = collective.parts[*collective.participant_of(device)];
    for (std::size_t earlier = 0; earlier < index; ++earlier) {
      const bool precedes =
          earlier == part.after || step_.collectives[earlier].key == collective.key;
      if (precedes && is_due(Kind::start, earlier, device)) return false;
    }
    return true;
  }

  [[nodiscard]] bool may_make(const Move& move) {
    if (move.kind == Kind::start) return may_start(*move.collective, move.device);
    if (move.kind == Kind::offend) return !is_due(Kind::start, *move.collective, move.device);
    return random_.one_in(reluctance_) && will_end(*move.collective);
  }

  void make(const Move& move) {
    std::vector<Move>& moves = step_.moves;
    const auto moment = [&] { return Microseconds(1 + random_.below(60)); };
    // A pause needs the runtime's clock.
    if (step_.fault != Fault::shutdown && random_.one_in(moves_a_pause_))
      moves.push_back({Kind::pause, move.device, {}, moment()});
    if (is_threaded_ && random_.one_in(16)) moves.push_back({Kind::yield, move.device});
    if (is_threaded_ && move.kind == Kind::wait && random_.one_in(16))
      moves.push_back({Kind::poll, move.device, move.collective, moment()});
    if (move.kind == Kind::start && move.collective == step_.victim &&
        move.device == step_.straggler)
      moves.push_back({Kind::linger, move.device});
    moves.push_back(move);
  }

  static void meet(std::vector<Move>& moves, std::size_t collective, int device) {
    moves.push_back({Kind::start, device, collective});
    moves.push_back({Kind::wait, device, collective});
  }

  // The culprit takes two collectives in one order, and the others in the other.
  [[nodiscard]] std::vector<Move> crossing() const {
    std::vector<Move> moves;
    for (const Part& part : step_.collectives[*step_.victim].parts) {
      const std::size_t swap = part.device == step_.culprit ? 1 : 0;
      meet(moves, *step_.victim + swap, part.device);
      meet(moves, *step_.victim + 1 - swap, part.device);
    }
    return moves;
  }

  void spoil() {
    std::vector<Move>& moves = step_.moves;
    const auto place = static_cast<std::ptrdiff_t>(random_.below(moves.size() + 1));
    if (step_.fault == Fault::raise || step_.fault == Fault::early_return) {
      const auto is_culprits = [&](const Move& move) { return move.device == step_.culprit; };
      moves.erase(std::remove_if(moves.begin() + place, moves.end(), is_culprits), moves.end());
    }
    const std::vector<Move> offence = step_.fault == Fault::deadlock
                                          ? crossing()
                                          : std::vector<Move>{{Kind::offend, step_.culprit}};
    moves.insert(moves.begin() + place, offence.begin(), offence.end());
    if (step_.abort_barrier) start_afresh();
  }

  // Some start afresh while others have yet to hear.
  void start_afresh() {
    std::vector<Part> parts = step_.collectives[*step_.abort_barrier].parts;
    random_.shuffle(parts);
    for (const Part& part : parts) {
      if (step_.fault != Fault::raise || part.device != step_.culprit)
        meet(step_.moves, *step_.abort_barrier, part.device);
      step_.moves.push_back({Kind::detach, part.device});
      step_.moves.push_back({Kind::start, part.device, step_.fresh_start});
    }
    for (const Part& part : parts)
      step_.moves.push_back({Kind::wait, part.device, step_.fresh_start});
  }

  Step& step_;
  Random& random_;
  bool is_threaded_;
  /// The greater, the more calls are in flight at once.
  std::size_t reluctance_ = random_.pick<std::size_t>({1, 1, 8});
  std::size_t moves_a_pause_ = random_.pick<std::size_t>({4, 16, 1000});
  std::vector<Move> due_;
};

}  // namespace

void choose_moves(Step& step, Random& random, bool is_threaded) {
  Choreographer(step, random, is_threaded).choose();
}

}  // namespace rondo::stress
