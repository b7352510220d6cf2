#include "cluster/job/join.hpp"

#include <algorithm>
#include <utility>

#include "cluster/host_identity.hpp"
#include "cluster/job/admission.hpp"
#include "cluster/job/environment.hpp"
#include "cluster/job/routed_network.hpp"
#include "cluster/peers.hpp"
#include "cluster/wire.hpp"
#include "core/fail.hpp"

namespace rondo {
namespace {

constexpr std::size_t max_processes = 1 << 16;

// A process that is alone on its host has one transport, and must still keep to the limits of both.
void agree_on_limits(Routes& routes, const Admission& admission, std::size_t own) {
  std::size_t teller = 0;
  while (routes.hosts[teller] == teller) ++teller;
  if (own == teller) {
    std::string limits;
    WireWriter writer(limits);
    writer.put(std::min(routes.local->tag_count(), routes.remote->tag_count()));
    writer.put(std::min(routes.local->chunk_bytes(), routes.remote->chunk_bytes()));
    admission.tell("limits", limits);
  }
  const std::string limits = admission.ask(teller, "limits");
  WireReader reader(limits);
  routes.tag_count = reader.take<std::uint32_t>();
  routes.chunk_bytes = reader.take<std::size_t>();
}

std::unique_ptr<Network> connect_transports(const Admission& admission, std::size_t own,
                                            double seconds) {
  Routes routes;
  routes.hosts = admission.hosts();
  Peers local{
      .process = own,
      .processes = routes.hosts.size(),
      .reached = {},
      .secret = admission.transport_secret(),
      .seconds = seconds,
      .tell = [&](const std::string& name,
                  const std::string& value) { admission.tell(name, value); },
      .ask = [&](std::size_t peer, const std::string& name) { return admission.ask(peer, name); },
      .check_others = [&] { admission.check_others(); }};
  Peers remote = local;
  std::size_t host_count = 0;
  for (std::size_t peer = 0; peer < routes.hosts.size(); ++peer) {
    host_count += routes.hosts[peer] == peer ? 1 : 0;
    if (peer != own)
      (routes.hosts[peer] == routes.hosts[own] ? local : remote).reached.push_back(peer);
  }
  if (host_count == 1) return join_shared_memory(local);
  if (host_count == routes.hosts.size()) return join_ucx(remote);
  if (!local.reached.empty()) routes.local = join_shared_memory(local);
  routes.remote = join_ucx(remote);
  agree_on_limits(routes, admission, own);
  return route_network(std::move(routes));
}

}  // namespace

Joined join_job(Membership membership, double seconds) try {
  if (membership.processes == 0 || membership.processes > max_processes)
    refuse("a job has from 1 to {} processes, not {}", max_processes, membership.processes);
  if (membership.process >= membership.processes) {
    refuse("there is no process {} among {}; they count from 0", membership.process,
           membership.processes);
  }
  if (!membership.store) refuse("the membership has no store");
  if (membership.processes == 1) return {};
  if (membership.secret.empty()) membership.secret = secret_in_environment();
  const Admission admission(membership, host_identity(), seconds);
  try {
    return {connect_transports(admission, membership.process, seconds),
            JobMember(membership, admission.round())};
  } catch (...) {
    admission.withdraw(caught_status());
    throw;
  }
} catch (const Error& error) {
  if (error.code() != Code::unavailable && error.code() != Code::deadline_exceeded) throw;
  throw Error(loss_of(error.status()));
}

}  // namespace rondo
