#include "reel/data/internal/text_stream.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cerrno>
#include <cstdint>
#include <utility>

#include <absl/strings/match.h>
#include <fcntl.h>
#include <iconv.h>
#include <unistd.h>

#include "reel/core/internal/file.h"
#include "reel/core/internal/status.h"
#include "reel/data/internal/cache_file.h"
#include "reel/data/source.h"

namespace reel::internal {
namespace {

using std::string_view_literals::operator""sv;

constexpr size_t kFetchedBytes = size_t{1} << 18;

struct Signature {
  std::string_view start;
  std::string_view advice;
};

// Files that people take for logs, and what to do with each.
constexpr std::array kOtherFormats = {
    Signature{
        "PAR1\x15",
        "this is Parquet, which Reel does not read; convert it to CSV, as with: python -c "
        "\"import pandas; pandas.read_parquet('log.parquet').to_csv('log.csv', index=False)\""},
    Signature{"PK\x03\x04", "this is a zip file or a workbook; unzip it, or save the sheet as CSV"},
    Signature{"\xd0\xcf\x11\xe0", "this is an Excel workbook; save the sheet as CSV"},
    Signature{"ARROW1\0"sv, "this is an Arrow file; convert it to CSV"},
    Signature{"SQLite format 3",
              "this is an SQLite database; export the table with sqlite3 -csv -header"},
    Signature{"\x28\xb5\x2f\xfd",
              "this is compressed with zstd; pipe it through zstdcat, and give the path as -"},
    Signature{"\xfd\x37zXZ",
              "this is compressed with xz; pipe it through xzcat, and give the path as -"},
    Signature{kCacheSignature,
              "this is the cache of a log; give the log itself, and this as data.cache"},
    Signature{"BZh91AY",
              "this is compressed with bzip2; pipe it through bzcat, and give the path as -"},
};

// From a byte order mark, or from the zero that UTF-16 puts beside a letter of ASCII.
const char* GuessEncoding(std::string_view start) {
  if (start.size() < 2) return "UTF-8";
  if (start.starts_with("\xff\xfe\0\0"sv)) return "UTF-32LE";
  if (start.starts_with("\xff\xfe") || (start[0] != 0 && start[1] == 0)) return "UTF-16LE";
  if (start.starts_with("\xfe\xff") || (start[0] == 0 && start[1] != 0)) return "UTF-16BE";
  return "UTF-8";
}

bool IsAscii(std::string_view bytes) {
  unsigned char all = 0;
  for (const char byte : bytes) all |= static_cast<unsigned char>(byte);
  return all < 0x80;
}

// The size of the character of UTF-8 that `bytes` start with, or 0 if they start with none.
size_t CharacterSize(std::string_view bytes) {
  constexpr std::array<uint32_t, 5> kLeastBySize = {0, 0, 0x80, 0x800, 0x10000};
  const auto lead = static_cast<unsigned char>(bytes[0]);
  const size_t size = std::countl_one(lead);
  if (size == 0) return 1;
  if (size == 1 || size > std::min<size_t>(bytes.size(), 4)) return 0;
  uint32_t code = lead & (0x7f >> size);
  for (const char byte : bytes.substr(1, size - 1)) {
    if ((byte & 0xc0) != 0x80) return 0;
    code = code << 6 | (byte & 0x3f);
  }
  return code >= kLeastBySize[size] && code < 0x110000 && (code & ~0x7ff) != 0xd800 ? size : 0;
}

// How much of the front of `bytes` is valid UTF-8. Asking iconv would take longer than all the rest
// of reading a log.
size_t ValidUtf8(std::string_view bytes) {
  constexpr size_t kWord = 8;
  if (IsAscii(bytes)) return bytes.size();
  std::string_view rest = bytes;
  for (size_t size = 1; size > 0 && !rest.empty(); rest.remove_prefix(size))
    size = rest.size() >= kWord && IsAscii(rest.substr(0, kWord)) ? kWord : CharacterSize(rest);
  return bytes.size() - rest.size();
}

// Converts from the front of `bytes` to the end of `text`. Returns 0, or EILSEQ at bytes that are
// no character, or EINVAL at a character that is incomplete.
int Convert(iconv_t converter, std::string_view& bytes, std::string& text) {
  std::array<char, 4096> buffer;
  int error = E2BIG;
  while (error == E2BIG) {
    char* in = const_cast<char*>(bytes.data());  // iconv only reads it
    size_t unread = bytes.size();
    char* out = buffer.data();
    size_t room = buffer.size();
    error = iconv(converter, &in, &unread, &out, &room) == static_cast<size_t>(-1) ? errno : 0;
    text.append(buffer.data(), out);
    bytes.remove_prefix(bytes.size() - unread);
  }
  return error;
}

}  // namespace

void TextStream::Close::operator()(gzFile_s* file) const { gzclose(file); }
void TextStream::Close::operator()(void* converter) const { iconv_close(converter); }

TextStream::TextStream(std::string path, std::string encoding)
    : path_(std::move(path)), encoding_(std::move(encoding)) {}

TextStream::Converter TextStream::ToUtf8From(const char* encoding) {
  iconv_t converter = iconv_open("UTF-8", encoding);
  return Converter(reinterpret_cast<intptr_t>(converter) == -1 ? nullptr : converter);
}

absl::StatusOr<std::string_view> TextStream::Read() {
  if (converter_ == nullptr) REEL_RETURN_IF_ERROR(Open());
  text_.clear();
  while (true) {
    const bool valid = Decode();
    // The text before a fault goes first, so that the fault is found on its own line.
    if (!text_.empty() || (ended_ && valid)) return std::string_view(text_);
    if (!valid) {
      return absl::DataLossError(ended_ && bytes_.size() < 4
                                     ? "the file ends inside a character"
                                     : "this is not " + encoding_ + "; set data.encoding");
    }
    REEL_RETURN_IF_ERROR(Fetch());
  }
}

absl::Status TextStream::Open() {
  const int descriptor = path_ == kStandardInput ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0)
                                                 : open(path_.c_str(), O_RDONLY | O_CLOEXEC);
  if (descriptor < 0) return FileError(path_, "open", errno);
  file_.reset(gzdopen(descriptor, "rb"));
  if (file_ == nullptr) {
    close(descriptor);
    return FileError(path_, "open", ENOMEM);
  }
  REEL_RETURN_IF_ERROR(Fetch());
  gzipped_ = gzdirect(file_.get()) == 0;
  for (const auto& [start, advice] : kOtherFormats) {
    if (bytes_.starts_with(start)) return BadInput(path_, ": ", advice);
  }
  if (encoding_ == "auto") {
    encoding_ = GuessEncoding(bytes_);
    if (encoding_ == "UTF-8") for_stray_bytes_ = ToUtf8From("WINDOWS-1252");
  }
  is_utf8_ = absl::EqualsIgnoreCase(encoding_, "UTF-8");
  converter_ = ToUtf8From(encoding_ == "latin-1" ? "latin1" : encoding_.c_str());
  if (converter_ == nullptr)
    return BadInput("data.encoding: ", Quoted(encoding_),
                    " is not among those that `iconv -l` lists");
  return absl::OkStatus();
}

absl::Status TextStream::Fetch() {
  const size_t kept = bytes_.size();
  bytes_.resize(kept + kFetchedBytes);
  const int count = gzread(file_.get(), bytes_.data() + kept, kFetchedBytes);
  const int system_error = errno;
  bytes_.resize(kept + std::max(count, 0));
  if (count > 0) return absl::OkStatus();
  int error = Z_OK;
  gzerror(file_.get(), &error);
  ended_ = error == Z_OK;
  if (ended_) return absl::OkStatus();
  if (error == Z_ERRNO) return FileError(path_, "read", system_error);
  return absl::DataLossError(error == Z_BUF_ERROR ? "the gzip file is cut short"
                                                  : "the gzip file is damaged");
}

bool TextStream::Decode() {
  if (const size_t size = is_utf8_ ? ValidUtf8(bytes_) : 0; size > 0) {
    text_.swap(bytes_);
    bytes_.assign(text_, size);
    text_.resize(size);
  }
  std::string_view rest = bytes_;
  bool valid = true;
  while (!rest.empty()) {
    const int error = Convert(converter_.get(), rest, text_);
    if (error == 0 || (error == EINVAL && !ended_)) break;
    valid = for_stray_bytes_ != nullptr;
    if (!valid) break;
    // Windows leaves five of Latin-1's control characters undefined.
    if (std::string_view stray = rest.substr(0, 1);
        Convert(for_stray_bytes_.get(), stray, text_) != 0)
      text_ += {'\xc2', rest.front()};
    rest.remove_prefix(1);
    encoding_ = kGuessedLatin1;
  }
  bytes_.erase(0, bytes_.size() - rest.size());
  return valid;
}

}  // namespace reel::internal
