// Shows the table of progress on standard output: redrawn in place on a terminal, and now and then
// as plain lines elsewhere. It returns the text to write, and changes no lasting terminal setting.
// Not thread-safe.

#ifndef PROFCTL_CLIENT_WATCH_SCREEN_H_
#define PROFCTL_CLIENT_WATCH_SCREEN_H_

#include <cstddef>
#include <cstdint>
#include <string>

#include "client/watch/reading.h"

namespace profctl::client::watch {

class Screen {
 public:
  Screen();

  // Empty if it is too soon for more plain lines.
  std::string Draw(Readings readings, int64_t now_ns);

  // Must come before anything else is written to the terminal.
  std::string Erase();

 private:
  const bool terminal_;
  size_t lines_ = 0;  // The height of the table, which is above the cursor.
  int64_t next_plain_ns_ = 0;
};

}  // namespace profctl::client::watch

#endif  // PROFCTL_CLIENT_WATCH_SCREEN_H_
