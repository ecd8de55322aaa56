// What LLVM's tables say of a subtarget's registers and opcodes. `ra_ir.llvm.target.tables` reads it.

#pragma once

#include "llvm/ADT/StringExtras.h"
#include "llvm/CodeGen/MachineFunction.h"
#include "llvm/CodeGen/TargetInstrInfo.h"
#include "llvm/CodeGen/TargetRegisterInfo.h"
#include "llvm/CodeGen/TargetSubtargetInfo.h"
#include "llvm/Config/llvm-config.h"
#include "llvm/Support/JSON.h"

namespace raopt {
using namespace llvm;

class Tables {
public:
  MachineFunction &MF;
  const TargetRegisterInfo &TRI = *MF.getSubtarget().getRegisterInfo();
  const TargetInstrInfo &TII = *MF.getSubtarget().getInstrInfo();

  explicit Tables(MachineFunction &MF) : MF(MF) {}

  std::string name(MCRegister Reg) const { return StringRef(TRI.getName(Reg)).lower(); }
  std::string name(const TargetRegisterClass *Class) const {
    return Class ? StringRef(TRI.getRegClassName(Class)).lower() : "";
  }

  json::Array registersWhere(function_ref<bool(MCRegister)> Holds) const {
    json::Array Names;
    for (unsigned Reg = 1; Reg < TRI.getNumRegs(); ++Reg)
      if (Holds(Reg))
        Names.push_back(name(Reg));
    return Names;
  }

  json::Array preservedBy(const uint32_t *Mask) const {
    return registersWhere([&](MCRegister Reg) { return !MachineOperand::clobbersPhysReg(Mask, Reg); });
  }

  json::Object registers() const {
    json::Object All;
    for (unsigned Reg = 1; Reg < TRI.getNumRegs(); ++Reg) {
      json::Array Units;
      for (auto Unit : TRI.regunits(Reg))
        Units.push_back(static_cast<unsigned>(Unit));
      json::Object Parts;
      for (MCSubRegIndexIterator Part(Reg, &TRI); Part.isValid(); ++Part)
        Parts[TRI.getSubRegIndexName(Part.getSubRegIndex())] = name(Part.getSubReg());
      All[name(Reg)] = json::Object{{"units", std::move(Units)}, {"parts", std::move(Parts)}};
    }
    return All;
  }

  json::Object classes() const {
    json::Object All;
    for (const TargetRegisterClass *Class : TRI.regclasses()) {
      json::Array Order;
      for (MCPhysReg Reg : Class->getRawAllocationOrder(MF))
        Order.push_back(name(Reg));
      All[name(Class)] = json::Object{{"order", std::move(Order)},
                                      {"bits", TRI.getRegSizeInBits(*Class).getKnownMinValue()}};
    }
    return All;
  }

  const TargetRegisterClass *operandClass(const MCInstrDesc &Desc, unsigned Index) const {
    if (!isTargetSpecificOpcode(Desc.getOpcode()))
      return nullptr;
#if LLVM_VERSION_MAJOR >= 22
    return TII.getRegClass(Desc, Index);
#else
    return TII.getRegClass(Desc, Index, &TRI, MF);
#endif
  }

  json::Object opcode(const MCInstrDesc &Desc) const {
    json::Array Classes, Ties, Traits;
    for (unsigned Index = 0; Index < Desc.getNumOperands(); ++Index) {
      Classes.push_back(name(operandClass(Desc, Index)));
      if (int Def = Desc.getOperandConstraint(Index, MCOI::TIED_TO); Def >= 0)
        Ties.push_back(json::Array{Def, Index});
    }
    bool IsRepeatable = !Desc.mayStore() && !Desc.hasUnmodeledSideEffects() && !Desc.isNotDuplicable();
    for (auto [Trait, Holds] : {std::pair{"terminator", Desc.isTerminator()},
                                {"barrier", Desc.isBarrier()},
                                {"indirect", Desc.isIndirectBranch()},
                                {"load", Desc.mayLoad()},
                                {"remat", Desc.isRematerializable() && IsRepeatable}})
      if (Holds)
        Traits.push_back(Trait);
    return json::Object{
        {"classes", std::move(Classes)}, {"ties", std::move(Ties)}, {"traits", std::move(Traits)}};
  }
};

} // namespace raopt
