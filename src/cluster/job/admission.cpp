#include "cluster/job/admission.hpp"

#include <algorithm>
#include <map>
#include <sstream>
#include <string_view>
#include <utility>

#include "cluster/job/numbered_keys.hpp"
#include "cluster/job/polling.hpp"
#include "cluster/job/secret.hpp"
#include "cluster/launch.hpp"
#include "cluster/wire.hpp"
#include "core/fail.hpp"

namespace rondo {
namespace {

std::string invitation_key(std::size_t number) { return fmt::format("rondo/{}", number); }

std::string with_proof(std::string_view secret, const std::string& round, const std::string& text) {
  return text + proof_of(secret, round + text);
}

bool is_proven(std::string_view secret, const std::string& round, const std::string& value) {
  return value.size() >= token_length &&
         with_proof(secret, round, value.substr(0, value.size() - token_length)) == value;
}

}  // namespace

// A hello's layout is the same in every build, so that builds can be told apart.
struct Admission::Hello {
  std::string token;
  std::string build;
  std::string host;
  std::size_t processes = 0;
  bool knows_secret = true;

  [[nodiscard]] std::string written() const {
    std::string bytes;
    WireWriter writer(bytes);
    for (const std::string* text : {&token, &build, &host}) writer.put_text(*text);
    writer.put(processes);
    return bytes;
  }

  static Hello read(std::string_view bytes) {
    Hello hello;
    WireReader reader(bytes);
    for (std::string* text : {&hello.token, &hello.build, &hello.host}) *text = reader.take_text();
    hello.processes = reader.take<std::size_t>();
    return hello;
  }
};

Admission::Admission(Membership membership, std::string host, double seconds)
    : own_(std::move(membership)), host_(std::move(host)), seconds_(seconds), token_(draw_token()) {
  own_.process == 0 ? invite() : answer();
}

std::string Admission::transport_secret() const { return proof_of(secret_, "transport" + round_); }

std::string Admission::key_of(std::size_t process, const std::string& name) const {
  return fmt::format("rondo/{}/{}/{}", round_, process, name);
}

bool Admission::has(const std::string& key) const {
  return own_.store->get(key, Duration::zero()).has_value();
}

void Admission::tell(const std::string& name, const std::string& value) const {
  own_.store->set(key_of(own_.process, name), value);
}

std::string Admission::ask(std::size_t process, const std::string& name) const {
  const Polling polling(seconds_);
  do {
    if (auto value = own_.store->get(key_of(process, name), polling.interval())) return *value;
    check_others();
  } while (!polling.is_over());
  fail(Code::unavailable, "process {} came, but has not connected after {} s; it is frozen or gone",
       process, seconds_);
}

void Admission::check_others() const {
  if (const auto cause = own_.store->get(key_of(0, "withdrawal"), Duration::zero()))
    throw Error(WireReader(*cause).take_status());
}

void Admission::withdraw(const Status& cause) const noexcept try {
  std::string bytes;
  WireWriter(bytes).put_status(cause.message().starts_with("process ")
                                   ? cause
                                   : with_context(fmt::format("process {}", own_.process), cause));
  own_.store->set(key_of(0, "withdrawal"), bytes);
} catch (...) {
  // The failure is ignored: the others then wait until their time is over.
}

std::string Admission::late(const std::vector<std::size_t>& missing) const {
  constexpr std::size_t most_named = 8;
  std::string names = fmt::format("process {}", missing[0]);
  for (std::size_t at = 1; at < std::min(missing.size(), most_named); ++at)
    names += fmt::format("{} process {}", at + 1 == missing.size() ? " and" : ",", missing[at]);
  if (missing.size() > most_named)
    names += fmt::format(" and {} more", missing.size() - most_named);
  return fmt::format(
      "{} {} after {} s; if {} only slow, raise --peer-timeout (in C++, peer_timeout)", names,
      missing.size() == 1 ? "has not started its runtime" : "have not started their runtimes",
      seconds_, missing.size() == 1 ? "it is" : "they are");
}

void Admission::invite() {
  round_ = token_;
  const std::string drawn = draw_token();
  secret_ = own_.secret.empty() ? drawn : own_.secret;
  own_.store->set(invitation_key(count_keys(*own_.store, invitation_key)),
                  fmt::format("{} {} {}", round_, own_.processes, drawn));

  const std::vector<std::optional<Hello>> hellos = collect_hellos();
  const Status outcome = judge(hellos);
  std::string tokens;
  std::map<std::string_view, std::uint32_t> first_of_host;
  for (std::uint32_t process = 0; process < hellos.size(); ++process) {
    if (!hellos[process]) continue;
    tokens += hellos[process]->token;
    hosts_.push_back(first_of_host.emplace(hellos[process]->host, process).first->second);
  }
  std::string verdict;
  WireWriter writer(verdict);
  writer.put_text(tokens);
  writer.put_status(outcome);
  for (const std::uint32_t first : hosts_) writer.put(first);
  tell("verdict", with_proof(secret_, round_, verdict));
  if (!outcome.ok()) throw Error(outcome);
  tell("admitted", {});
}

// Collecting goes on after a hello that is wrong, so that all who come hear why the job fails. It
// does not wait for a process that, by another's count, does not exist.
std::vector<std::optional<Admission::Hello>> Admission::collect_hellos() const {
  std::vector<std::optional<Hello>> hellos(own_.processes);
  hellos[0] = Hello{token_, build_name(), host_, own_.processes};
  const Polling polling(seconds_);
  std::size_t awaited = own_.processes;
  for (std::size_t process = 1; process < own_.processes; ++process) {
    std::optional<std::string> value;
    do {
      value = own_.store->get(key_of(process, "hello"), polling.interval());
    } while (!value && process < awaited && !polling.is_over());
    if (!value) continue;
    Hello& hello = hellos[process].emplace(Hello::read(*value));
    hello.knows_secret = is_proven(secret_, round_, *value);
    awaited = std::min(awaited, hello.processes);
  }
  return hellos;
}

Status Admission::judge(const std::vector<std::optional<Hello>>& hellos) const {
  std::vector<std::size_t> missing;
  for (std::size_t process = 1; process < hellos.size(); ++process) {
    const std::optional<Hello>& hello = hellos[process];
    std::string difference;
    if (!hello) {
      missing.push_back(process);
    } else if (!hello->knows_secret) {
      difference =
          fmt::format("process {} has another secret than process 0; give all the same", process);
    } else if (hello->processes != own_.processes) {
      difference = fmt::format("process 0 is one of {} processes, but process {} is one of {}",
                               own_.processes, process, hello->processes);
    } else if (hello->build != hellos[0]->build) {
      difference =
          fmt::format("process 0 is Rondo {}, but process {} is Rondo {}; give all the same build",
                      hellos[0]->build, process, hello->build);
    }
    if (!difference.empty()) return {Code::failed_precondition, difference};
  }
  return missing.empty() ? Status() : Status(Code::unavailable, late(missing));
}

void Admission::answer() {
  const Polling polling(seconds_);
  std::size_t seen = count_keys(*own_.store, invitation_key);
  bool has_said_hello = seen > 0 && accept(seen - 1);
  do {
    // The verdict is looked for second, since process 0 gives it before its next invitation.
    const bool has_next =
        own_.store
            ->get(invitation_key(seen), has_said_hello ? Duration::zero() : polling.interval())
            .has_value();
    if (has_said_hello) {
      const auto verdict = own_.store->get(key_of(0, "verdict"), polling.interval());
      if (verdict && verdict->find(token_) != std::string::npos) return heed(*verdict);
      has_said_hello = !verdict;
    }
    if (has_next) has_said_hello = accept(seen++);
  } while (!polling.is_over());
  give_up(has_said_hello);
}

bool Admission::accept(std::size_t invitation) {
  std::istringstream words(
      own_.store->get(invitation_key(invitation), Duration::zero()).value_or(""));
  std::string drawn;
  // A host that has crashed may have left any bytes.
  if (!(words >> round_ >> invited_ >> drawn) || round_.size() != token_length) {
    round_.clear();
    return false;
  }
  secret_ = own_.secret.empty() ? drawn : own_.secret;
  if (has(key_of(0, "verdict")) || has(key_of(own_.process, "hello"))) return false;
  const Hello hello{token_, build_name(), host_, own_.processes};
  tell("hello", with_proof(secret_, round_, hello.written()));
  return true;
}

void Admission::heed(const std::string& verdict) {
  WireReader reader(verdict);
  reader.take_text();
  if (const Status outcome = reader.take_status(); !outcome.ok()) throw Error(outcome);
  if (!is_proven(secret_, round_, verdict))
    fail(Code::failed_precondition, "process 0 has another secret than process {}", own_.process);
  while (hosts_.size() < own_.processes) hosts_.push_back(reader.take<std::uint32_t>());
}

// The latest round may be a dead job's, so what it shows is only added as a hint.
void Admission::give_up(bool has_said_hello) const {
  std::vector<std::size_t> missing;
  for (std::size_t process = 1; has_said_hello && process < own_.processes; ++process) {
    if (!has(key_of(process, "hello"))) missing.push_back(process);
  }
  std::string message = late(missing.empty() ? std::vector<std::size_t>{0} : missing);
  if (!round_.empty() && invited_ != own_.processes) {
    message += fmt::format(". The latest process 0 was one of {} processes, but this is one of {}",
                           invited_, own_.processes);
  } else if (!round_.empty() && !has_said_hello && has(key_of(own_.process, "hello")) &&
             !has(key_of(0, "admitted"))) {
    message += fmt::format(". Another process {} had come before this one", own_.process);
  }
  const Status cause(Code::unavailable, message);
  if (has_said_hello) withdraw(cause);
  throw Error(cause);
}

}  // namespace rondo
