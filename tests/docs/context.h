// What the code in the docs takes as given. Reel's own names are not among it: a page includes the
// headers that it needs.
#pragma once

#include <atomic>
#include <cstdint>
#include <string>
#include <vector>

struct CUstream_st;
struct DLManagedTensor;

namespace reel {
class Jagged;
class Model;
class Tensor;
}  // namespace reel

struct View {
  std::string user;
  std::string item;
  int64_t unix_seconds;
};

extern const std::vector<View> views;
extern const std::vector<reel::Jagged>& batches;
extern const reel::Model* const model;
extern std::atomic<bool> stopping;
extern CUstream_st* const my_stream;
extern float* const my_floats;
extern DLManagedTensor* const theirs;

template <typename... Values>
void Show(const Values&... values);
template <typename Status>
void Complain(const Status& status);
reel::Tensor Loss(const reel::Jagged& out);
void Step();
