// Memory in which the members of a group meet with no lock, whether they are threads or processes.
//
// Each member *posts* a fingerprint and its elements, counts itself in, and looks for the others a
// bounded number of times. The last to count itself in completes the *round*, and all may then read
// every post. A member that tires of looking counts itself out again, unless the round is complete.
// So a round has all the members or none, and nobody depends on a member that is slow or dead.
//
// Rounds take turns between two *sides*. A side is written again only after a round on the other,
// to which every member came when it had finished reading.
#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

namespace rondo {

/// Safe from any thread.
class Board {
 public:
  static constexpr std::size_t most_participants = 64;

  /// Two of them share a cache line with the count, so a scalar between two members moves one line.
  struct Post {
    std::uint64_t fingerprint;
    /// The low halves of the member's addresses, for finding overlap.
    std::uint32_t input;
    std::uint32_t output;
    /// The elements, if they fit.
    std::array<std::byte, 8> elements;
  };
  /// What the members share. It starts as zeros, though the elements need not.
  struct Memory {
    struct alignas(128) Side {
      /// The high half counts the members that have come, over all rounds. The low half is that of
      /// the ticket of the last member to count itself out.
      std::uint64_t state;
      std::array<Post, most_participants> posts;
    };
    std::array<Side, 2> sides;
    std::array<std::array<std::byte, std::size_t{32} << 10>, 2> elements;
  };

  /// One member's claim on its place on the board, which is nobody else's meanwhile.
  class Visit {
   public:
    Visit(Board& board, std::size_t participant) noexcept;
    Visit(const Visit&) = delete;
    Visit& operator=(const Visit&) = delete;
    ~Visit();

    /// False if another thread has claimed the place. Nothing else may then be called.
    [[nodiscard]] bool has_claim() const noexcept { return has_claim_; }

    /// Posts, and gives whether all the members have come. It stops looking after `polls` times, or
    /// as soon as another member with that ticket has. `elements` go in the post if they fit there.
    [[nodiscard]] bool meet(Post own, std::span<const std::byte> elements, std::uint64_t ticket,
                            std::size_t polls) noexcept;

    /// `post` and `elements` are for after `meet` has given true.
    [[nodiscard]] const Post& post(std::size_t participant) const noexcept {
      return posts_[participant];
    }
    [[nodiscard]] const std::byte* elements(std::size_t participant,
                                            std::size_t bytes) const noexcept {
      return bytes <= sizeof(Post::elements) ? posts_[participant].elements.data()
                                             : room_of(participant, side_);
    }

   private:
    [[nodiscard]] std::byte* room_of(std::size_t participant, std::size_t side) const noexcept {
      return board_.memory_.elements[side].data() + participant * board_.capacity_;
    }

    Board& board_;
    std::size_t participant_;
    bool has_claim_;
    std::size_t side_ = 0;
    /// A copy, since a member that is still looking takes the posts' cache line away.
    std::array<Post, most_participants> posts_;
  };

  /// `owners` has the process of each participant. With no `shared` memory, the board makes its
  /// own.
  Board(std::vector<std::uint32_t> owners, Memory* shared);

  [[nodiscard]] std::size_t participants() const noexcept { return owners_.size(); }
  /// The most bytes that a member can post.
  [[nodiscard]] std::size_t capacity() const noexcept { return capacity_; }
  [[nodiscard]] bool are_in_one_process(std::size_t participant, std::size_t other) const noexcept {
    return owners_[participant] == owners_[other];
  }
  [[nodiscard]] bool is_shared() const noexcept { return !own_memory_; }
  /// How many rounds that participant has completed from this process.
  [[nodiscard]] std::uint64_t rounds(std::size_t participant) const noexcept {
    // Relaxed: it is only a count.
    return participants_[participant].rounds.load(std::memory_order_relaxed);
  }

 private:
  struct alignas(128) Participant {
    std::atomic<bool> is_taken = false;
    /// Only whoever has claimed the place writes it.
    std::atomic<std::uint64_t> rounds = 0;
  };

  std::vector<std::uint32_t> owners_;
  std::size_t capacity_;
  std::unique_ptr<Memory> own_memory_;
  Memory& memory_;
  std::vector<Participant> participants_;
};

}  // namespace rondo
