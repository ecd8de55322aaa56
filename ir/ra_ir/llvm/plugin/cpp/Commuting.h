// Asks the target whether two uses of an instruction can change places.

#pragma once

#include "llvm/CodeGen/MachineInstr.h"
#include "llvm/CodeGen/TargetInstrInfo.h"

namespace raopt {
using namespace llvm;

// The pairs of uses of which one is tied. To exchange any others would change nothing for an allocator.
inline std::vector<std::pair<unsigned, unsigned>> tiedPairs(const MCInstrDesc &Desc) {
  std::vector<std::pair<unsigned, unsigned>> Pairs;
  for (unsigned Second = Desc.getNumDefs(); Second < Desc.getNumOperands(); ++Second)
    for (unsigned First = Desc.getNumDefs(); First < Second; ++First)
      if (Desc.getOperandConstraint(First, MCOI::TIED_TO) >= 0 ||
          Desc.getOperandConstraint(Second, MCOI::TIED_TO) >= 0)
        Pairs.emplace_back(First, Second);
  return Pairs;
}

// Commutes `MI` in place. False unless the two registers have changed places, and all else is as it was but
// for the opcode, the immediates and a tied def.
inline bool commute(const TargetInstrInfo &TII, MachineInstr &MI, unsigned First, unsigned Second) {
  for (unsigned Index : {First, Second})
    if (!MI.getOperand(Index).isReg() || !MI.getOperand(Index).getReg().isVirtual())
      return false;
  const MCInstrDesc &Desc = MI.getDesc();
  SmallVector<MachineOperand> Expected(MI.operands());
  std::swap(Expected[First], Expected[Second]);
  if (!TII.findCommutedOpIndices(MI, First, Second) ||
      TII.commuteInstruction(MI, false, First, Second) != &MI)
    return false;
  if (MI.getNumOperands() != Expected.size() || MI.getDesc().implicit_defs() != Desc.implicit_defs() ||
      MI.getDesc().implicit_uses() != Desc.implicit_uses())
    return false;
  return all_of(drop_begin(zip(Expected, MI.operands()), Desc.getNumDefs()), [](const auto &Both) {
    const auto &[Old, New] = Both;
    return Old.isImm() ? New.isImm() : Old.isIdenticalTo(New);
  });
}

} // namespace raopt
