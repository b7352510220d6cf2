#include "cluster/job/secret.hpp"

#include <boost/uuid/name_generator_sha1.hpp>
#include <boost/uuid/random_generator.hpp>

#include "core/fail.hpp"

namespace rondo {
namespace {

using Uuid = boost::uuids::uuid;

std::string digits_of(const Uuid& number) {
  std::string digits;
  for (const unsigned byte : number) digits += fmt::format("{:02x}", byte);
  return digits;
}

// A named UUID is SHA-1 of sixteen bytes and a text, cut to 122 bits.
Uuid hash_after(const Uuid& key, std::string_view text) {
  return boost::uuids::name_generator_sha1(key)(text.data(), text.size());
}

}  // namespace

std::string draw_token() { return digits_of(boost::uuids::random_generator()()); }

// As in HMAC, the second hash keeps a proof from being extended to a longer text.
std::string proof_of(std::string_view secret, std::string_view text) {
  const Uuid key = hash_after(Uuid{}, secret);
  return digits_of(hash_after(key, digits_of(hash_after(key, text))));
}

}  // namespace rondo
