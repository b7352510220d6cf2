#include <sys/stat.h>

#include <algorithm>
#include <filesystem>
#include <future>
#include <numeric>
#include <random>
#include <set>

#include "cluster/shared_memory/unread_flags.hpp"
#include "job.hpp"
#include "support/catch.hpp"

namespace rondo::test {
namespace {

std::span<std::byte> bytes_in(std::string& text) { return std::as_writable_bytes(std::span(text)); }

// The facts of each file of shared memory that this process has open, by inode.
std::map<ino_t, struct stat> open_shared_files() {
  std::map<ino_t, struct stat> files;
  for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd")) {
    std::error_code ignored;
    struct stat facts{};
    if (std::filesystem::read_symlink(entry, ignored).string().starts_with("/memfd:rondo") &&
        stat(entry.path().c_str(), &facts) == 0) {
      files[facts.st_ino] = facts;
    }
  }
  return files;
}

TEST_CASE("messages of any length arrive in order, though nobody polls while they are sent") {
  const auto networks = Job(3).join_all();
  std::vector<std::string> sent;
  for (const std::size_t length : {0, 1, 56, 57, 5000, 32 << 10, 3 << 20, 0, 9})
    sent.push_back(patterned(sent.size(), length));
  for (const std::string& message : sent) {
    networks[0]->send(1, message);
    networks[2]->send(1, message + "!");
  }
  Heard heard;
  poll_until(*networks[1], heard, [&] { return heard.messages[2].size() == sent.size(); });
  CHECK((heard.messages[0] == sent));
  for (std::string& message : sent) message += '!';
  CHECK((heard.messages[2] == sent));
  CHECK_FALSE(networks[0]->poll(heard));
  CHECK(networks[1]->hosts() == std::vector<std::uint32_t>(3));
}

TEST_CASE("among many peers, a burst that is too long for one poll is read by the next ones") {
  const auto networks = Job(12).join_all();
  std::map<std::size_t, std::vector<std::string>> sent;
  for (const std::size_t from : {0, 4, 6, 11}) {
    while (sent[from].size() < 1 + from * 300)
      networks[from]->send(5, sent[from].emplace_back(patterned(from + sent[from].size(), 9)));
  }
  Heard heard;
  while (!networks[5]->arm()) networks[5]->poll(heard);
  CHECK((heard.messages == sent));
}

TEST_CASE("each flag that is raised is taken once, for any number of writers") {
  std::mt19937 random(1);
  for (const std::size_t writers : {1, 63, 64, 65, 300}) {
    std::vector<std::uint64_t> words(UnreadFlags::bytes_for(writers) / 8);
    UnreadFlags flags(reinterpret_cast<std::byte*>(words.data()), writers);
    std::multiset<std::size_t> raised;
    for (std::size_t writer = 0; writer < writers; ++writer) {
      if (writer + 1 == writers || random() % 3 == 0) flags.raise(*raised.insert(writer));
    }
    CHECK(flags.is_any_raised());
    std::multiset<std::size_t> taken;
    flags.take([&](std::size_t writer) { taken.insert(writer); });
    CHECK(taken == raised);
    CHECK_FALSE(flags.is_any_raised());
  }
}

TEST_CASE("sends meet receives by tag and order, whichever comes first") {
  const auto networks = Job(2).join_all();
  struct Receipt {
    std::string expected;
    std::string copied;
    const std::byte* borrowed = nullptr;
  };
  for (unsigned seed = 0; seed < 40; ++seed) {
    CAPTURE(seed);
    std::mt19937 random(seed);
    // When the direction changes, chunks go back in the blocks that the last ones came in.
    const std::size_t from = random() % 2;
    Network& sender = *networks[from];
    Network& receiver = *networks[1 - from];
    constexpr std::size_t tags = 3;
    constexpr std::size_t each = 6;
    std::vector<Receipt> receipts(tags * each);
    for (Receipt& receipt : receipts) {
      const std::size_t length = random() % 20 == 0 ? sender.chunk_bytes() : 1 + random() % 3000;
      receipt.expected = patterned(random(), length);
    }
    // The first half of these stand for a tag's next send, and the rest for its next receive.
    std::vector<std::size_t> turns(2 * receipts.size());
    std::iota(turns.begin(), turns.end(), 0);
    std::ranges::shuffle(turns, random);
    std::vector<std::size_t> done(2 * tags);
    Heard by_sender;
    Heard by_receiver;
    for (const std::size_t turn : turns) {
      const auto tag = static_cast<std::uint32_t>(turn / each % tags);
      Receipt& receipt = receipts[tag * each + done[turn / each]++];
      if (turn < receipts.size()) {
        std::string passing = receipt.expected;
        sender.send_data(1 - from, tag, bytes_in(passing), &receipt);
      } else if (random() % 2 == 0) {
        receiver.borrow_data(from, tag, receipt.borrowed, &receipt);
      } else {
        receipt.copied.resize(receipt.expected.size());
        receiver.receive_data(from, tag, bytes_in(receipt.copied), &receipt);
      }
      if (random() % 3 == 0) receiver.poll(by_receiver);
      if (random() % 3 == 0) sender.poll(by_sender);
    }
    // No send waits for a borrowed chunk to be returned.
    poll_until(receiver, by_receiver, [&] { return by_receiver.carried.size() >= tags * each; });
    poll_until(sender, by_sender, [&] { return by_sender.carried.size() >= tags * each; });
    for (Receipt& receipt : receipts) {
      REQUIRE(std::ranges::count(by_sender.carried, &receipt) == 1);
      REQUIRE(std::ranges::count(by_receiver.carried, &receipt) == 1);
      if (receipt.borrowed != nullptr) {
        receipt.copied.assign(reinterpret_cast<const char*>(receipt.borrowed),
                              receipt.expected.size());
        receiver.return_data(from, receipt.borrowed);
      }
      REQUIRE((receipt.copied == receipt.expected));
    }
  }
}

TEST_CASE("an answer travels in the block that was borrowed, and only to that block's sender") {
  const auto networks = Job(3).join_all();
  Heard heard;
  const auto pass = [&](std::size_t from, std::size_t to, std::string data) {
    const std::byte* place = nullptr;
    networks[from]->send_data(to, 0, bytes_in(data), &data);
    networks[to]->borrow_data(from, 0, place, &data);
    poll_until(*networks[to], heard, [&] { return place != nullptr; });
    CHECK(std::string_view(reinterpret_cast<const char*>(place), data.size()) == data);
    networks[to]->return_data(from, place);
    return place;
  };
  const std::byte* const first = pass(0, 1, "question");
  pass(1, 2, "aside");
  pass(1, 0, "answer");
  CHECK(pass(0, 1, "next question") == first);
}

TEST_CASE("a sender gets only a few chunks ahead of its receiver") {
  const auto networks = Job(2).join_all();
  std::string data = patterned(0, 100);
  for (int index = 0; index < 50; ++index) networks[0]->send_data(1, 7, bytes_in(data), &data);
  Heard heard;
  for (const auto& network : {networks[1].get(), networks[0].get()}) network->poll(heard);
  CHECK_FALSE(heard.carried.empty());
  CHECK(heard.carried.size() <= 8);
}

TEST_CASE("a network that has been abandoned writes to no receive") {
  const auto networks = Job(2).join_all();
  std::string sent = "late";
  std::string room = "kept";
  networks[1]->receive_data(0, 0, bytes_in(room), &room);
  networks[1]->abandon({});
  networks[0]->send_data(1, 0, bytes_in(sent), &sent);
  Heard heard;
  networks[1]->poll(heard);
  CHECK(room == "kept");
  CHECK(heard.carried.empty());
}

TEST_CASE("a process is woken if it has armed its network, and only then") {
  const auto networks = Job(GENERATE(2, 12)).join_all();
  Network& sleeper = *networks[1];
  Heard heard;
  networks[0]->send(1, "while it polls");
  CHECK_FALSE(is_any_readable(sleeper.descriptors(), 0));
  CHECK_FALSE(sleeper.arm());
  sleeper.poll(heard);

  REQUIRE(sleeper.arm());
  CHECK_FALSE(is_any_readable(sleeper.descriptors(), 0));
  networks[0]->send(1, "while it sleeps");
  CHECK(is_any_readable(sleeper.descriptors(), 0));
  sleeper.poll(heard);

  REQUIRE(sleeper.arm());
  sleeper.disarm();
  networks[0]->send(1, "while it polls again");
  CHECK_FALSE(is_any_readable(sleeper.descriptors(), 0));
}

TEST_CASE("no wake-up is lost among more processes than cores") {
  const std::size_t processes = GENERATE(6, 12);
  constexpr std::size_t rounds = 1000;
  const Job job(processes);
  const auto take_part = [&](std::size_t own) {
    const std::unique_ptr<Network> network = job.join(own);
    const std::size_t left = (own + processes - 1) % processes;
    Heard heard;
    for (std::size_t round = 0; round < rounds; ++round) {
      network->send((own + 1) % processes, std::to_string(round));
      poll_until(*network, heard, [&] { return heard.messages[left].size() > round; });
    }
    return heard.messages[left].back();
  };
  std::vector<std::future<std::string>> lasts;
  while (lasts.size() < processes)
    lasts.push_back(std::async(std::launch::async, take_part, lasts.size()));
  for (auto& last : lasts) CHECK(last.get() == std::to_string(rounds - 1));
}

TEST_CASE("shared memory has no name, is private and modest, and goes with its networks") {
  constexpr std::size_t processes = 12;
  auto networks = Job(processes).join_all();
  Heard heard;
  for (int round = 0; round < 100; ++round) {
    for (const auto& network : networks) {
      for (std::size_t to = 0; to < processes; ++to) {
        if (to != network->process()) network->send(to, patterned(to, 1000));
      }
      network->poll(heard);
    }
  }
  const auto files = open_shared_files();
  CHECK(files.size() == processes);
  for (const auto& [inode, facts] : files) {
    CHECK(facts.st_nlink == 0);
    CHECK((facts.st_mode & 0777) == 0600);
    CHECK(facts.st_blocks * 512 < 1 << 20);
  }
  networks.clear();
  CHECK(open_shared_files().empty());
}

}  // namespace
}  // namespace rondo::test
