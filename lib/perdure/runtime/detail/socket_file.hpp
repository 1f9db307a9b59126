// A unix socket's file outlives a process that is killed, and then blocks the next `bind`. Removing
// whatever is at the path would cut off a live server, or destroy a file after a typing mistake. So
// a file is replaced only if it is a socket to which nothing is bound.
#pragma once

#include <sys/types.h>

#include <memory>
#include <string>

#include "perdure/runtime/detail/endpoint.hpp"
#include "perdure/runtime/detail/unique_fd.hpp"

namespace perdure::detail {

/// The file that a listening unix socket is bound to. Errors are errnos.
class SocketFile {
 public:
  /// Makes the file, with mode 0600. EADDRINUSE: a live socket is there. EEXIST: something that is
  /// no socket is there.
  static tl::expected<std::unique_ptr<SocketFile>, int> bind(int socket, const Endpoint& local);

  SocketFile(UniqueFd directory, std::string name);
  SocketFile(const SocketFile&) = delete;
  SocketFile& operator=(const SocketFile&) = delete;
  /// Removes the file, unless another has taken its name. The socket must still be open.
  ~SocketFile();

  /// 0, or an errno.
  int setMode(mode_t mode) const;

 private:
  int create(int socket, const Endpoint& local);
  int replaceIfStale(int socket, const Endpoint& local);
  bool isOurs() const;

  UniqueFd directory_;  // the working directory may change
  std::string name_;
  dev_t device_ = 0;
  ino_t inode_ = 0;
};

}  // namespace perdure::detail
