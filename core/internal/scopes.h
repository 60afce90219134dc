#pragma once

namespace reel::internal {

// Takes a scope out of its thread's chain. It need not be the innermost, as when a pointer to a
// tape is given a new one.
template <typename Scope>
void Unlink(Scope* scope, Scope*& innermost, Scope* Scope::* outer) {
  Scope** link = &innermost;
  while (*link != nullptr && *link != scope) link = &((*link)->*outer);
  if (*link != nullptr) *link = scope->*outer;
}

}  // namespace reel::internal
