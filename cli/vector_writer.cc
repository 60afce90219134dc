#include "reel/cli/vector_writer.h"

#include <filesystem>
#include <iostream>
#include <utility>

#include <absl/strings/ascii.h>

#include "reel/core/internal/json_text.h"
#include "reel/core/internal/plain_text.h"
#include "reel/core/internal/status.h"

namespace reel::cli {
namespace {

// Version 1.0, padded so that the values start at a multiple of 64 bytes.
std::string NpyHeaderOf(int64_t rows, int64_t cols) {
  constexpr uint16_t kTextBytes = 118;
  std::string text =
      internal::Text("{'descr': '<f4', 'fortran_order': False, 'shape': (", rows, ", ", cols, ")}");
  text.resize(kTextBytes - 1, ' ');
  return std::string("\x93NUMPY\1\0", 8) + static_cast<char>(kTextBytes) + '\0' + text + '\n';
}

}  // namespace

absl::StatusOr<VectorWriter> VectorWriter::For(const std::string& path, std::string noun,
                                               bool raw_ids) {
  VectorWriter writer(Format::kCsv, std::move(noun));
  if (path == kStandardInput) {
    writer.id_format_ = StartCsv(raw_ids);
    return writer;
  }
  writer.id_format_ = raw_ids ? internal::CsvField : internal::CsvCell;
  std::filesystem::path file = path;
  const std::string extension = absl::AsciiStrToLower(file.extension().string());
  if (extension == ".jsonl") {
    writer.format_ = Format::kJsonLines;
  } else if (extension == ".npy") {
    writer.format_ = Format::kNpy;
  } else if (extension != ".csv") {
    return internal::BadInput(
        "-o takes a name that ends in .csv, .jsonl or .npy, or - to print CSV, "
        "got ",
        internal::Quoted(path));
  }
  REEL_ASSIGN_OR_RETURN(writer.file_, internal::DraftFile::Of(file));
  if (writer.format_ == Format::kNpy) {
    REEL_ASSIGN_OR_RETURN(writer.ids_, internal::DraftFile::Of(file.replace_extension(".ids.csv")));
  }
  return writer;
}

absl::Status VectorWriter::Start(int64_t vectors, int64_t dim) {
  if (ids_) {
    REEL_RETURN_IF_ERROR(ids_->Write(noun_ + '\n'));
    return Write(NpyHeaderOf(vectors, dim));
  }
  if (format_ == Format::kJsonLines) return absl::OkStatus();
  std::string header = noun_;
  for (int64_t element = 1; element <= dim; ++element) header += ",v" + std::to_string(element);
  return Write(header + '\n');
}

absl::Status VectorWriter::Add(std::string_view id, std::span<const float> vector) {
  if (ids_) {
    REEL_RETURN_IF_ERROR(ids_->Write(id_format_(id) + '\n'));
    return Write({reinterpret_cast<const char*>(vector.data()), vector.size_bytes()});
  }
  std::string numbers;
  for (const float value : vector) (numbers += ',') += internal::JsonNumber(value);
  if (format_ == Format::kCsv) return Write(id_format_(id) + numbers + '\n');
  return Write("{\"" + noun_ + "\":" + internal::JsonString(id) + ",\"vector\":[" +
               numbers.substr(1) + "]}\n");
}

absl::Status VectorWriter::Finish() {
  if (file_) REEL_RETURN_IF_ERROR(file_->Commit());
  return ids_ ? ids_->Commit() : absl::OkStatus();
}

absl::Status VectorWriter::Write(std::string_view bytes) {
  if (file_) return file_->Write(bytes);
  return std::cout << bytes ? absl::OkStatus() : absl::UnavailableError("cannot write to stdout");
}

}  // namespace reel::cli
