// A process's vote for an instance: all that the others need to check its members against theirs,
// and the members' elements too if they are few. So a small collective takes only that one vote.
//
// An offer *lists* members, each with its signature, and then has *terms*: a member's elements, or
// the partial sum of a subtree of the pairwise order. It is *uniform* if all its members have one
// signature. It then lists only the first of them, which is the one that a mismatch would name.
// Uniform offers that are alike combine into one, whose terms are added up as far as they can be.
#pragma once

#include <deque>
#include <span>
#include <string>
#include <vector>

#include "cluster/votes.hpp"
#include "cluster/wire.hpp"
#include "collective/arrangement.hpp"
#include "collective/member.hpp"

namespace rondo {

/// `members` is by participant. Gives whether the elements go with it, for which they must be on
/// the host.
bool write_offer(std::string& offer, std::uint64_t name, const Span& span,
                 std::span<Member* const> members, const CollectiveTuning& tuning);
/// See `Voter::combine`.
[[nodiscard]] bool combine_offers(std::span<const VoteRange> offers, const Span& span,
                                  const CollectiveTuning& tuning, std::string& combined);

/// Elements in an offer: those of one participant, or the partial sum of `ranks` participants from
/// that one on.
struct OfferedTerm {
  std::size_t participant = 0;
  std::size_t ranks = 1;
  std::span<const std::byte> data;
};

/// An instance's members, from all its offers. It points into itself, and into the votes, which
/// steps may write to.
class Participants {
 public:
  /// `local` is by participant. A sender that has gone on is not in it.
  void read(const Span& span, const Votes& offers, std::span<Member* const> local,
            const CollectiveTuning& tuning);
  /// Lets go of the tensors.
  void clear() noexcept;

  /// What the process with the first participant calls the instance.
  [[nodiscard]] std::uint64_t name() const noexcept { return name_; }
  [[nodiscard]] bool has_elements() const noexcept { return has_elements_; }
  /// Whether every member's result is just the `terms`, combined in the pairwise order.
  [[nodiscard]] bool has_common_result() const noexcept { return has_common_result_; }
  /// By participant, unless there is a common result: it then has only those that are here or are
  /// listed, in the order of participants. Those of other processes are proxies, whose inputs have
  /// elements only if the offers do and there is no common result.
  [[nodiscard]] std::span<Member* const> members() const noexcept { return members_; }
  /// For a common result, in the order of participants.
  [[nodiscard]] std::span<const OfferedTerm> terms() const noexcept { return terms_; }

  /// A member as an offer lists it.
  struct Listing {
    std::size_t participant = 0;
    std::string_view signature;
    std::string_view label;
    std::string_view site;
  };

 private:
  struct Borrowed final : Buffer {
    Borrowed() noexcept : Buffer(true) {}
    void recycle() noexcept override {}
    Tensor typed(const TensorType& type, std::byte* data = nullptr) noexcept {
      return adopt(data != nullptr ? data : reinterpret_cast<std::byte*>(this), type);
    }
  };
  struct Proxy {
    Borrowed input;
    Borrowed destination;
    CollectiveCall call;
    std::vector<Member::Piece> pieces;
    TensorType type;
    Member member;
  };

  Member& add_proxy(const Span& span, const Listing& listing, const std::byte* elements);
  void gather_listed(const Span& span, const Votes& offers, std::span<Member* const> local);
  void gather_all(const Span& span, const Votes& offers, std::span<Member* const> local);

  /// As many as this object has ever needed. The first `used_proxies_` are in use.
  std::deque<Proxy> proxies_;
  std::size_t used_proxies_ = 0;
  std::vector<Member*> members_;
  /// In the order of participants.
  std::vector<Listing> listings_;
  /// By offer, the first that it has.
  std::vector<Listing> first_listings_;
  std::vector<OfferedTerm> terms_;
  std::uint64_t name_ = 0;
  bool has_elements_ = false;
  bool has_common_result_ = false;
};

}  // namespace rondo
