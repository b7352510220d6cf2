// A store with one file for each key, which only the job's user can read.

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdio>
#include <system_error>
#include <utility>

#include "cluster/job/polling.hpp"
#include "cluster/job/secret.hpp"
#include "core/descriptor.hpp"
#include "core/fail.hpp"
#include "rondo/store.hpp"

namespace rondo {
namespace {

// No key's name starts with a dot, so none is a draft's or leads out of the folder.
std::string file_name_of(const std::string& key) {
  if (key.empty()) refuse("a store's key cannot be empty");
  std::string name;
  for (const char letter : key) {
    const bool is_plain = (letter >= 'a' && letter <= 'z') || (letter >= '0' && letter <= '9') ||
                          letter == '_' || letter == '-';
    name += is_plain ? std::string(1, letter)
                     : fmt::format("%{:02x}", static_cast<unsigned char>(letter));
  }
  return name;
}

class FolderStore final : public Store {
 public:
  explicit FolderStore(const std::filesystem::path& folder) {
    if (folder.empty()) refuse("the path of a store's folder is empty");
    folder_ = std::filesystem::absolute(folder);
    if (!folder_.has_filename()) folder_ = folder_.parent_path();
    std::error_code left_to_mkdir;
    std::filesystem::create_directories(folder_.parent_path(), left_to_mkdir);
    if (mkdir(folder_.c_str(), S_IRWXU) != 0 && errno != EEXIST) fail_with(errno);
    // A file server may know this user by another number.
    const Draft probe(*this);
    user_ = status_of(probe.file).st_uid;
  }

  // The value appears whole, and never over another.
  void set(const std::string& key, const std::string& value) override {
    const std::filesystem::path path = folder_ / file_name_of(key);
    const Draft draft(*this);
    for (std::size_t done = 0; done < value.size();) {
      const ssize_t count = write(draft.file.number(), &value[done], value.size() - done);
      if (count < 0 && errno != EINTR) fail_with(errno);
      done += static_cast<std::size_t>(std::max<ssize_t>(count, 0));
    }
    // Closing any copy of it sends the bytes to a file server.
    if (close(dup(draft.file.number())) != 0) fail_with(errno);
    if (link(draft.path.c_str(), path.c_str()) == 0 || errno == EEXIST) return;
    // Some file systems have no links.
    if (renameat2(AT_FDCWD, draft.path.c_str(), AT_FDCWD, path.c_str(), RENAME_NOREPLACE) != 0 &&
        errno != EEXIST) {
      fail_with(errno);
    }
  }

  std::optional<std::string> get(const std::string& key,
                                 std::chrono::duration<double> timeout) override {
    const std::string name = file_name_of(key);
    Polling polling(timeout.count());
    std::optional<std::string> value = read_file(name);
    while (!value && polling.pause()) value = read_file(name);
    return value;
  }

 private:
  struct Draft {
    explicit Draft(const FolderStore& store)
        : path(store.folder_ / ('.' + draw_token())),
          file(open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR | S_IWUSR)) {
      if (!file.is_open()) store.fail_with(errno);
    }
    Draft(const Draft&) = delete;
    Draft& operator=(const Draft&) = delete;
    ~Draft() { unlink(path.c_str()); }

    std::filesystem::path path;
    Descriptor file;
  };

  [[nodiscard]] std::optional<std::string> read_file(const std::string& name) const {
    // Opening the folder makes an NFS client forget which files it has found missing.
    const Descriptor folder(open(folder_.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
    if (!folder.is_open()) fail_with(errno);
    const Descriptor file(
        openat(folder.number(), name.c_str(), O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC));
    if (!file.is_open() && errno == ENOENT) return std::nullopt;
    if (!file.is_open()) fail_with(errno);
    if (const struct stat status = status_of(file);
        status.st_uid != user_ || !S_ISREG(status.st_mode)) {
      fail(Code::failed_precondition,
           "\"{}\" is not a file of this user's; give the job a folder of its own",
           (folder_ / name).string());
    }
    std::string value;
    std::array<char, 4096> block{};
    while (const ssize_t count = read(file.number(), block.data(), block.size())) {
      if (count < 0 && errno != EINTR) fail_with(errno);
      value.append(block.data(), static_cast<std::size_t>(std::max<ssize_t>(count, 0)));
    }
    return value;
  }

  [[nodiscard]] struct stat status_of(const Descriptor& file) const {
    struct stat status = {};
    if (fstat(file.number(), &status) != 0) fail_with(errno);
    return status;
  }

  [[noreturn]] void fail_with(int number) const {
    fail(number == ENOSPC || number == EDQUOT ? Code::resource_exhausted : Code::unavailable,
         "cannot use \"{}\" as a store: {}", folder_.string(),
         std::generic_category().message(number));
  }

  std::filesystem::path folder_;
  uid_t user_ = 0;
};

}  // namespace

std::shared_ptr<Store> folder_store(const std::filesystem::path& folder) {
  return std::make_shared<FolderStore>(folder);
}

}  // namespace rondo
