// From version 22, LLVM's allocator may compute a value again from registers that are still live. ra-opt has
// no such move, and so cannot read that code back. For such a function, the allocator runs a second time,
// without that move, in a child process that was forked beforehand.

#pragma once

#include "Listing.h"
#include "llvm/MC/MCContext.h"
#include "llvm/Support/Errno.h"
#include <csignal>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

namespace raopt {

class SecondRun : MachineFunction::Delegate {
  Listing &Code;
  MachineFunction &MF = Code.MF;
  SmallPtrSet<MachineInstr *, 16> Candidates;
  bool HasRecomputed = false;
  pid_t Child = -1;
  int Socket = -1;

public:
  // Just before the allocator. The child waits in here until it is needed.
  explicit SecondRun(Listing &Code) : Code(Code) {
    for (MachineBasicBlock &Block : MF)
      for (MachineInstr &MI : Block)
        if (isRecomputable(MI))
          Candidates.insert(&MI);
    int Ends[2];
    if (Candidates.empty() || socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, Ends))
      return;
    Child = fork();
    Socket = Ends[!Child];
    close(Ends[!!Child]);
    Child ? MF.setDelegate(this) : becomeChild();
  }

  // Just after it. Gives the child's listing as JSON, or nothing if it was not needed or has failed.
  std::string finish() {
    if (!Child) {
      raw_fd_ostream(Socket, true) << json::Value(Code.print());
      _exit(0);
    }
    std::string Text;
    if (Socket < 0)
      return Text;
    MF.resetDelegate(this);
    if (char Buffer[1 << 16]; HasRecomputed && send(Socket, "!", 1, MSG_NOSIGNAL) > 0)
      for (ssize_t Bytes; (Bytes = sys::RetryAfterSignal(-1, read, Socket, +Buffer, sizeof Buffer)) > 0;)
        Text.append(Buffer, Bytes);
    return Text;
  }

  ~SecondRun() override {
    if (Socket >= 0)
      close(Socket);
    if (Child > 0)
      waitpid(Child, nullptr, 0);
  }

private:
  bool isRecomputable([[maybe_unused]] const MachineInstr &MI) const {
#if LLVM_VERSION_MAJOR >= 22
    return Code.TII.isReMaterializable(MI) && !Code.TII.isTriviallyReMaterializable(MI);
#else
    return false;
#endif
  }

  void MF_HandleInsertion(MachineInstr &MI) override {
    HasRecomputed |= any_of(
        Candidates, [&](MachineInstr *Each) { return MI.isIdenticalTo(*Each, MachineInstr::IgnoreDefs); });
  }

  // A load that goes without a copy has been folded into its uses.
  void MF_HandleRemoval(MachineInstr &MI) override { HasRecomputed |= Candidates.erase(&MI) && MI.mayLoad(); }

  // It must not touch the compiler's files, not even through the handlers that delete them after a crash.
  void becomeChild() {
    for (int File = 0; File < FD_SETSIZE; ++File)
      if (File != Socket)
        close(File);
    if (char Signal; read(Socket, &Signal, 1) <= 0)
      _exit(0);
    for (int Number = 1; Number < NSIG; ++Number)
      signal(Number, SIG_DFL);
    remove_fatal_error_handler();
    install_fatal_error_handler([](void *, const char *, bool) { _exit(1); });
    for (MachineInstr *MI : Candidates) // An instruction with a label cannot be duplicated.
      MI->setPreInstrSymbol(MF, MF.getContext().createTempSymbol());
  }
};

} // namespace raopt
