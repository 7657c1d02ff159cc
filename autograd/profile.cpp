#include "tapegrad/autograd/profile.h"

#include <algorithm>
#include <chrono>
#include <map>
#include <ostream>
#include <utility>

#include "autograd/diagnostics.h"
#include "core/allocator.h"
#include "core/backend.h"
#include "core/check.h"

namespace tapegrad {

/// The contents of a Profile.
struct Ledger {
  using Clock = std::chrono::steady_clock;

  Ledger* outer = nullptr;
  std::map<std::string, ProfileRow, std::less<>> rows = {};
  Clock::time_point last_time = Clock::now();
  int64_t last_allocated = bytes_allocated_by_thread();
};

namespace {

thread_local Ledger* innermost = nullptr;
thread_local const ProfileScope* open_scope = nullptr;

/// Charges all that happened since the last charge, in every living Profile.
void charge(std::string_view name, ProfileCost ProfileRow::* direction, int64_t calls) {
  if (innermost == nullptr) return;
  // A GPU would otherwise do an op's work during a later one.
  if (Backend* gpu = running_backend()) gpu->synchronize();
  const auto now = Ledger::Clock::now();
  const int64_t allocated = bytes_allocated_by_thread();
  for (Ledger* ledger = innermost; ledger != nullptr; ledger = ledger->outer) {
    auto row = ledger->rows.find(name);
    if (row == ledger->rows.end()) {
      row = ledger->rows.emplace(name, ProfileRow{.name = std::string(name)}).first;
    }
    ProfileCost& cost = row->second.*direction;
    cost.calls += calls;
    cost.seconds +=
        std::chrono::duration<double>(now - std::exchange(ledger->last_time, now)).count();
    cost.allocated += allocated - std::exchange(ledger->last_allocated, allocated);
  }
}

}  // namespace

bool profiling() { return innermost != nullptr; }
void charge_op(std::string_view op) { charge(op, &ProfileRow::forward, 1); }

ProfileScope::ProfileScope(std::string_view name) : ProfileScope(name, &ProfileRow::forward) {}

ProfileScope::ProfileScope(std::string_view name, ProfileCost ProfileRow::* direction)
    : name_(name), direction_(direction), outer_(std::exchange(open_scope, this)) {
  if (outer_ != nullptr) {
    charge(outer_->name_, outer_->direction_, 0);
  } else {
    charge("(other)", &ProfileRow::forward, 0);
  }
}

ProfileScope::~ProfileScope() {
  charge(name_, direction_, 1);
  open_scope = outer_;
}

Profile::Profile() : ledger_(std::make_unique<Ledger>()) {
  ledger_->outer = std::exchange(innermost, ledger_.get());
}

Profile::~Profile() {
  Ledger** link = &innermost;
  while (*link != nullptr && *link != ledger_.get()) link = &(*link)->outer;
  if (*link != nullptr) *link = ledger_->outer;
}

std::vector<ProfileRow> Profile::rows() const {
  std::vector<ProfileRow> rows;
  rows.reserve(ledger_->rows.size());
  for (const auto& [name, row] : ledger_->rows) rows.push_back(row);
  std::ranges::sort(rows, std::greater(), &ProfileRow::seconds);
  return rows;
}

std::string Profile::table() const {
  const std::vector<ProfileRow> rows = this->rows();
  double total = 0;
  for (const ProfileRow& row : rows) total += row.seconds();
  std::string table = text("{:<32} {:>6} {:>8} {:>11} {:>11} {:>11} {:>11}\n", "op", "share",
                           "calls", "forward ms", "backward ms", "forward MB", "backward MB");
  for (const ProfileRow& row : rows) {
    table += text("{:<32} {:>5.1f}% {:>8} {:>11.3f} {:>11.3f} {:>11.2f} {:>11.2f}\n", row.name,
                  100 * row.seconds() / total, row.forward.calls, row.forward.seconds * 1e3,
                  row.backward.seconds * 1e3, static_cast<double>(row.forward.allocated) / 1e6,
                  static_cast<double>(row.backward.allocated) / 1e6);
  }
  return table;
}

std::ostream& operator<<(std::ostream& stream, const Profile& profile) {
  return stream << profile.table();
}

}  // namespace tapegrad
