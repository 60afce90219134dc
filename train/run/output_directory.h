#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include <absl/status/status.h>

namespace reel::internal {

// A directory that Reel writes to, and that may hold a user's files too. Its lock and its drafts
// are all in one hidden folder, so that they are never mistaken for those. Whenever the process
// dies, each file is whole or absent, and the next Claim tidies up.
class OutputDirectory {
 public:
  explicit OutputDirectory(std::filesystem::path path) : path_(std::move(path)) {}
  // Removes the directory again if Claim created it and it is empty.
  ~OutputDirectory();
  OutputDirectory(const OutputDirectory&) = delete;
  OutputDirectory& operator=(const OutputDirectory&) = delete;

  // Creates the directory, and locks it for as long as this object or the process lasts.
  absl::Status Claim(bool must_be_empty);

  const std::filesystem::path& path() const { return path_; }
  std::filesystem::path operator/(std::string_view name) const { return path_ / name; }
  // A hidden file that outlasts the process, for its owner to write and to remove.
  std::filesystem::path Notes() const;

  // A hidden folder that does too, for a run that is to replace this one.
  std::filesystem::path Refreshes() const;

  // Where to write the next version of the file `name`.
  std::filesystem::path Draft(std::string_view name) const;
  // Puts that in its place.
  absl::Status Publish(std::string_view name) const;
  // At one stroke, puts in place those of `names` that have a draft, and removes the others. A file
  // system without links cannot do that. There the old files go, last first, before the new come.
  absl::Status PublishTogether(const std::vector<std::string>& names) const;

  // The error for a file that is in the way.
  absl::Status RefuseToReplace(std::string_view name, std::string_view why) const;

 private:
  absl::Status Lock();
  bool SwitchThroughLinks(const std::vector<std::string>& names) const;
  // Replaces those links by the files that they lead to.
  absl::Status SettleLinks() const;
  std::filesystem::path Work(std::string_view name = "") const;

  std::filesystem::path path_;
  // The levels of `path_` that Claim created, deepest first.
  std::vector<std::filesystem::path> created_;
  int lock_ = -1;
};

}  // namespace reel::internal
