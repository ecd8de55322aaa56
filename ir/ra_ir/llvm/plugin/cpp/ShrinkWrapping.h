// What shrink-wrapping will go by, as far as a listing does not show it.

#pragma once

#include "llvm/Analysis/ValueTracking.h"
#include "llvm/CodeGen/MachineFunction.h"
#include "llvm/CodeGen/PseudoSourceValue.h"
#include "llvm/CodeGen/TargetFrameLowering.h"
#include "llvm/CodeGen/TargetSubtargetInfo.h"
#include "llvm/Support/JSON.h"

namespace raopt {

using namespace llvm;

inline bool shrinkWraps(const MachineFunction &MF) {
  for (Attribute::AttrKind Sanitizer : {Attribute::SanitizeAddress, Attribute::SanitizeHWAddress,
                                        Attribute::SanitizeMemory, Attribute::SanitizeThread})
    if (MF.getFunction().hasFnAttribute(Sanitizer))
      return false;
  return MF.getSubtarget().getFrameLowering()->enableShrinkWrapping(MF);
}

inline bool mayBeInFrame(const MachineMemOperand *Access) {
  if (!Access->getValue())
    return !Access->getPseudoValue() || !Access->getPseudoValue()->isJumpTable();
  const Value *Object = getUnderlyingObject(Access->getValue());
  const auto *Given = dyn_cast<Argument>(Object);
  return Given ? Given->hasPassPointeeByValueCopyAttr() : !isa<GlobalValue>(Object);
}

// The numbers of the blocks that load or store through what may be a pointer into the frame.
inline json::Array stackAccesses(const MachineFunction &MF) {
  json::Array Numbers;
  for (const MachineBasicBlock &Block : MF)
    if (any_of(Block, [](const MachineInstr &MI) {
          bool IsOpaque = MI.isCall() || MI.hasUnmodeledSideEffects() || MI.memoperands_empty();
          return MI.mayLoadOrStore() && (IsOpaque || any_of(MI.memoperands(), mayBeInFrame));
        }))
      Numbers.push_back(Block.getNumber());
  return Numbers;
}

} // namespace raopt
