#pragma once

#include <memory>
#include <string>
#include <string_view>

#include <absl/status/statusor.h>
#include <zlib.h>

namespace reel::internal {

// A file or standard input, gzipped or not, as pieces of UTF-8.
//
// `encoding` is one of iconv's, or "auto": UTF-16 if the file starts as that does, and otherwise
// UTF-8, in which any stray byte is read as Latin-1 with Windows' additions.
class TextStream {
 public:
  TextStream(std::string path, std::string encoding);

  // The next piece, which lasts until the next call. It is empty at the end. A fault of the
  // contents has the code DataLoss and no place, which the caller knows better.
  absl::StatusOr<std::string_view> Read();

  // As far as the file has been read.
  const std::string& encoding() const { return encoding_; }
  bool gzipped() const { return gzipped_; }

  static constexpr const char* kGuessedLatin1 = "Latin-1";

 private:
  struct Close {
    void operator()(gzFile_s* file) const;
    void operator()(void* converter) const;
  };
  using Converter = std::unique_ptr<void, Close>;

  static Converter ToUtf8From(const char* encoding);

  absl::Status Open();
  // Appends to bytes_.
  absl::Status Fetch();
  // Moves what it can of bytes_ to text_. False if it stopped at bytes that are no character.
  bool Decode();

  std::string path_;
  std::string encoding_;
  std::unique_ptr<gzFile_s, Close> file_;
  Converter converter_;
  // Set where the encoding was guessed to be UTF-8.
  Converter for_stray_bytes_;
  std::string bytes_;
  std::string text_;
  bool is_utf8_ = false;
  bool gzipped_ = false;
  bool ended_ = false;
};

}  // namespace reel::internal
