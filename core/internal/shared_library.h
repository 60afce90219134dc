#pragma once

#include <string>

#include <dlfcn.h>

namespace reel::internal {

// A library that is loaded at run time, and stays until the process ends.
class SharedLibrary {
 public:
  // From wherever the system finds `name`, or else from the `folder` that had it in the build.
  SharedLibrary(const std::string& name, const std::string& folder)
      : handle_(dlopen(name.c_str(), RTLD_NOW)) {
    if (handle_ == nullptr) handle_ = dlopen((folder + "/" + name).c_str(), RTLD_NOW);
  }

  bool loaded() const { return handle_ != nullptr; }
  // Whether it has had every function that was asked for.
  bool whole() const { return loaded() && whole_; }

  template <typename Function>
  void Find(const char* name, Function*& function) {
    function = loaded() ? reinterpret_cast<Function*>(dlsym(handle_, name)) : nullptr;
    whole_ = whole_ && function != nullptr;
  }

 private:
  void* handle_;
  bool whole_ = true;
};

}  // namespace reel::internal
