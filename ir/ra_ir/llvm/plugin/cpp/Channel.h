// A connection to ra-opt, which lasts for one function. Each message is one line of JSON.

#pragma once

#include "llvm/Support/Errno.h"
#include "llvm/Support/ErrorHandling.h"
#include "llvm/Support/JSON.h"
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

namespace raopt {
using namespace llvm;

inline const char *socketPath() { return getenv("RA_OPT_SOCKET"); }

[[noreturn]] inline void fail(const Twine &Cause) { report_fatal_error("ra-opt's plugin " + Cause, false); }

class Channel {
  int Socket = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);

public:
  Channel() {
    sockaddr_un Address{};
    Address.sun_family = AF_UNIX;
    strncpy(Address.sun_path, socketPath(), sizeof Address.sun_path - 1);
    if (sys::RetryAfterSignal(-1, connect, Socket, reinterpret_cast<sockaddr *>(&Address), sizeof Address))
      fail(Twine("cannot connect to ") + socketPath() + ": " + sys::StrError());
  }
  Channel(const Channel &) = delete;
  ~Channel() { close(Socket); }

  void write(json::Value Message) {
    std::string Text;
    raw_string_ostream(Text) << Message << "\n";
    for (StringRef Rest = Text; !Rest.empty();)
      Rest = Rest.drop_front(
          moved(sys::RetryAfterSignal(-1, send, Socket, Rest.data(), Rest.size(), MSG_NOSIGNAL)));
  }

  // ra-opt waits for an answer to each message, so nothing follows the end of the line.
  json::Object read() {
    std::string Text;
    for (char Buffer[1 << 16]; Text.empty() || Text.back() != '\n';)
      Text.append(Buffer, moved(sys::RetryAfterSignal(-1, recv, Socket, +Buffer, sizeof Buffer, 0)));
    return std::move(*cantFail(json::parse(Text)).getAsObject());
  }

private:
  static size_t moved(ssize_t Bytes) {
    if (Bytes <= 0)
      fail("lost its connection");
    return Bytes;
  }
};

inline const json::Array &list(const json::Value &Value) { return *Value.getAsArray(); }
inline StringRef word(const json::Value &Value) { return *Value.getAsString(); }
inline int64_t number(const json::Value &Value) { return Value.getAsInteger().value(); }

} // namespace raopt
