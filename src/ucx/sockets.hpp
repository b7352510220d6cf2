// Keeping UCX's sockets out of child processes. A peer learns of this process's death from the end
// of a connection, which a child that had inherited it, such as a data loader, would keep open.
// UCX does not say which sockets are its own, so they are known by their addresses.
#pragma once

#include <set>
#include <string>

namespace rondo::ucx {

/// Each is as `10.0.0.1:4242`.
using SocketAddresses = std::set<std::string>;

/// Where this process listens for TCP.
SocketAddresses listening_addresses();

/// Sockets that are now bound or connected to one of `listeners` will be closed in every child.
void close_in_children(const SocketAddresses& listeners);

}  // namespace rondo::ucx
