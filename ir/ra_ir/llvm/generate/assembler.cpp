// Prints, as JSON, what `llvm-mc --show-inst` does not say of the instructions that it shows. See
// assembler.py.
//
//     assembler TRIPLE

#include "llvm/ADT/Sequence.h"
#include "llvm/MC/MCInstrInfo.h"
#include "llvm/MC/MCRegisterInfo.h"
#include "llvm/MC/TargetRegistry.h"
#include "llvm/Support/JSON.h"
#include "llvm/Support/TargetSelect.h"

using namespace llvm;
using json::Array;
using json::Object;

int main(int, char **Arguments) {
  InitializeAllTargetInfos();
  InitializeAllTargetMCs();
  std::string Error;
  const Target *Found = TargetRegistry::lookupTarget(Arguments[1], Error);
  const MCInstrInfo &Instructions = *Found->createMCInstrInfo();
  const MCRegisterInfo &Registers = *Found->createMCRegInfo(Arguments[1]);
  auto Named = [&](auto Numbers) {
    Array Names;
    for (unsigned Number : Numbers)
      Names.push_back(StringRef(Registers.getName(Number)).lower());
    return Names;
  };
  Object Opcodes;
  for (unsigned Opcode = 0; Opcode < Instructions.getNumOpcodes(); ++Opcode) {
    const MCInstrDesc &Desc = Instructions.get(Opcode);
    Array Early;
    for (unsigned Index = 0; Index < Desc.getNumOperands(); ++Index)
      if (Desc.getOperandConstraint(Index, MCOI::EARLY_CLOBBER) >= 0)
        Early.push_back(Index);
    if (!Desc.isPreISelOpcode())
      Opcodes[Instructions.getName(Opcode)] = Array{Desc.getNumDefs(),
                                                    std::move(Early),
                                                    Named(Desc.implicit_defs()),
                                                    Named(Desc.implicit_uses()),
                                                    Desc.isBranch() || Desc.isCall() || Desc.isReturn(),
                                                    Desc.hasUnmodeledSideEffects()};
  }
  outs() << json::Value(
      Object{{"registers", Named(seq(0u, Registers.getNumRegs()))}, {"opcodes", std::move(Opcodes)}});
}
