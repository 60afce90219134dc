#pragma once

#include <cstdio>
#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <absl/status/status.h>
#include <absl/status/statusor.h>

namespace reel::internal {

// "path: cannot `action`: the system's words for `error_number`".
absl::Status FileError(const std::filesystem::path& path, std::string_view action,
                       int error_number);

// The whole of a file of at most `most_bytes`.
absl::StatusOr<std::string> ReadFile(const std::filesystem::path& path,
                                     size_t most_bytes = std::string::npos);

// False too if there is no telling.
bool Exists(const std::filesystem::path& path);

// Sorted. There are none if it cannot be listed.
std::vector<std::string> NamesIn(const std::filesystem::path& directory);

// It is no error if there is no such file.
absl::Status RemoveFile(const std::filesystem::path& path);

// Replaces `to` at one stroke, in a way that outlasts a power cut.
absl::Status RenameDurably(const std::filesystem::path& from, const std::filesystem::path& to);

// A file that is written under another name, and takes its own only once it is whole.
class DraftFile {
 public:
  static absl::StatusOr<DraftFile> Of(const std::filesystem::path& path);

  absl::Status Write(std::string_view bytes);
  // It must be the last call. Without it, the draft is removed.
  absl::Status Commit();

 private:
  struct Discard {
    void operator()(std::FILE* file) const;

    // Empty once it has been renamed.
    std::string draft;
  };

  std::filesystem::path path_;
  std::unique_ptr<std::FILE, Discard> file_ = {nullptr, Discard()};
};

// Writes `pieces` end to end. Whatever happens, `path` holds either all of them or what it held
// before.
absl::Status WriteFileAtomically(const std::filesystem::path& path,
                                 std::span<const std::string_view> pieces);
absl::Status WriteFileAtomically(const std::filesystem::path& path, std::string_view contents);

// If `name` is like that of the draft which a killed DraftFile leaves, the name of the
// file that it was to become. Otherwise it is empty.
std::string_view DraftedName(std::string_view name);

// Creates the file if need be, and returns once `contents` are on the disk.
absl::Status AppendDurably(const std::filesystem::path& path, std::string_view contents);

}  // namespace reel::internal
