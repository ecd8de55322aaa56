// Asks the target how it spills each class, which operands of an instruction it folds a slot into, and which
// it can exchange.
//
// These hooks add stack objects and constrain classes, so they are tried on a scratch function.

#pragma once

#include "Commuting.h"
#include "Listing.h"
#include "llvm/ADT/SetVector.h"
#include "llvm/ADT/StringSet.h"
#include "llvm/CodeGen/MachineInstrBuilder.h"
#include "llvm/CodeGen/TargetFrameLowering.h"
#include "llvm/CodeGen/TargetLowering.h"

namespace raopt {

// A larger alignment than the stack's would need a frame pointer, and so change the reserved registers.
inline Align slotAlignment(const MachineFunction &MF) {
  return std::min(Align(16), MF.getSubtarget().getFrameLowering()->getStackAlign());
}

// Ends a block with a spill and a reload of a new virtual register.
inline void spillAndReload(MachineBasicBlock &Block, const TargetRegisterClass *Class, int Slot) {
  const TargetSubtargetInfo &Subtarget = Block.getParent()->getSubtarget();
  const TargetInstrInfo &TII = *Subtarget.getInstrInfo();
  Register Reg = Block.getParent()->getRegInfo().createVirtualRegister(Class);
#if LLVM_VERSION_MAJOR >= 22
  TII.storeRegToStackSlot(Block, Block.end(), Reg, false, Slot, Class, Register());
  TII.loadRegFromStackSlot(Block, Block.end(), Reg, Slot, Class, Register());
#else
  TII.storeRegToStackSlot(Block, Block.end(), Reg, false, Slot, Class, Subtarget.getRegisterInfo(),
                          Register());
  TII.loadRegFromStackSlot(Block, Block.end(), Reg, Slot, Class, Subtarget.getRegisterInfo(), Register());
#endif
}

class Probes {
  Listing &Input;
  MachineFunction &MF = Input.MF;
  const TargetRegisterInfo &TRI = Input.TRI;
#if LLVM_VERSION_MAJOR >= 20
  MachineFunction Scratch{MF.getFunction(), MF.getTarget(), MF.getSubtarget(), MF.getContext(), 0};
#else
  MachineFunction Scratch{MF.getFunction(), MF.getTarget(), MF.getSubtarget(), 0, MF.getMMI()};
#endif
  MachineBasicBlock &Block = *Scratch.CreateMachineBasicBlock();
  const StringSet<> &Spillable; // The classes that ra-opt allocates.
  std::vector<const MachineInstr *> Commuted;

public:
  Probes(Listing &Input, const StringSet<> &Spillable) : Input(Input), Spillable(Spillable) {
    Scratch.initTargetMachineFunctionInfo(MF.getSubtarget());
    Scratch.push_back(&Block);
  }

  // For the classes of the function's registers and of the subtarget's types, as no other need be legal.
  json::Array spills() {
    SetVector<const TargetRegisterClass *> Classes;
    const TargetLowering &Lowering = *MF.getSubtarget().getTargetLowering();
    for (MVT Type : MVT::all_valuetypes())
      if (Lowering.isTypeLegal(Type))
        Classes.insert(Lowering.getRegClassFor(Type));
    for (unsigned Index = 0; Index < MF.getRegInfo().getNumVirtRegs(); ++Index)
      if (Register Reg = Register::index2VirtReg(Index); !MF.getRegInfo().reg_nodbg_empty(Reg))
        Classes.insert(MF.getRegInfo().getRegClass(Reg));
    json::Array All;
    for (const TargetRegisterClass *Class : Classes) {
      if (!Spillable.contains(Input.name(Class)))
        continue;
      unsigned Bytes = TRI.getSpillSize(*Class);
      MVT Type = *TRI.legalclasstypes_begin(*Class);
      // The frame is never realigned for a fixed object, so the first form needs no more than
      // `slotAlignment`.
      for (int Slot : {Scratch.getFrameInfo().CreateFixedSpillStackObject(Bytes, 0), slotFor(Class)}) {
        Block.clear();
        spillAndReload(Block, Class, Slot);
        if (Block.size() == 2)
          All.push_back(json::Array{Input.name(Class), Input.mention(Block.front().getDesc()),
                                    Input.mention(Block.back().getDesc()), Bytes,
                                    Type == MVT::Untyped ? 0 : Type.getFixedSizeInBits()});
      }
    }
    return All;
  }

  // For each pair of uses of which one is tied: both opcodes, the pair, the literals of the original, and
  // those that change.
  json::Array commutes() {
    json::Array All;
    StringSet<> Seen;
    for (MachineBasicBlock &Each : MF)
      for (MachineInstr &MI : Each) {
        auto IsTiedUse = [](const MachineOperand &Each) {
          return Each.isReg() && Each.isUse() && Each.isTied() && Each.getReg().isVirtual();
        };
        if (!MI.isCommutable() || MI.isVariadic() || none_of(MI.explicit_operands(), IsTiedUse))
          continue;
        auto [Key, Literals] = literals(MI);
        if (!Seen.insert(Key).second)
          continue;
        for (auto [First, Second] : tiedPairs(MI.getDesc())) {
          std::vector<Register> Regs;
          MachineInstr *Copy = copy(MI, {}, Regs);
          if (!Copy || !commute(Input.TII, *Copy, First, Second))
            continue;
          json::Array Changes;
          for (auto [Index, Operand] : enumerate(Copy->explicit_operands()))
            if (!Operand.isReg() && !Operand.isIdenticalTo(MI.getOperand(Index)))
              Changes.push_back(json::Array{Index, Input.spell(Operand)});
          All.push_back(json::Array{Input.mention(MI.getDesc()), Input.mention(Copy->getDesc()),
                                    json::Array{First, Second}, json::Array(Literals), std::move(Changes)});
          Commuted.push_back(Copy->removeFromParent());
        }
      }
    return All;
  }

  // Also of the instructions that `commutes` has made.
  json::Array folds() {
    json::Array All;
    StringSet<> Seen;
    std::vector<const MachineInstr *> Instructions;
    for (MachineBasicBlock &Each : MF)
      append_range(Instructions, make_pointer_range(Each));
    append_range(Instructions, Commuted);
    for (const MachineInstr &MI : make_pointee_range(Instructions)) {
      const MCInstrDesc &Desc = MI.getDesc();
      if (!isTargetSpecificOpcode(MI.getOpcode()) || Desc.isVariadic() || Desc.isReturn() || Desc.mayLoad())
        continue;
      auto [Key, Literals] = literals(MI);
      if (!Seen.insert(Key).second)
        continue;
      std::vector<std::vector<unsigned>> Sets;
      for (unsigned Index = 0; Index < Desc.getNumOperands(); ++Index)
        if (const TargetRegisterClass *Class = variableClass(MI, Index);
            Class && Desc.getOperandConstraint(Index, MCOI::TIED_TO) < 0 &&
            Spillable.contains(Input.name(Class)))
          Sets.push_back({Index}); // A tied def stands for its use too.
      if (Desc.getNumOperands() == 2 && Desc.getNumDefs() == 0 && Sets.size() == 2)
        Sets.push_back({0, 1}); // A register that is tested against itself.
      for (const auto &Spilled : Sets)
        if (std::optional<json::Array> Fold = fold(MI, Spilled)) {
          Fold->push_back(json::Array(Literals));
          All.push_back(std::move(*Fold));
        }
    }
    return All;
  }

private:
  int slotFor(const TargetRegisterClass *Class) {
    Align Alignment = std::min(TRI.getSpillAlign(*Class), slotAlignment(MF));
    return Scratch.getFrameInfo().CreateSpillStackObject(TRI.getSpillSize(*Class), Alignment);
  }

  // The class of an operand that is a register, unless that register is a constant.
  const TargetRegisterClass *variableClass(const MachineInstr &MI, unsigned Index) const {
    const MachineOperand &Operand = MI.getOperand(Index);
    if (!Operand.isReg() || !Operand.getReg() ||
        (Operand.getReg().isPhysical() && TRI.isConstantPhysReg(Operand.getReg())))
      return nullptr;
    return TRI.getAllocatableClass(Input.operandClass(MI.getDesc(), Index));
  }

  // A key that tells an opcode with these literals from any other, and the operands that are no variables.
  std::pair<std::string, json::Array> literals(const MachineInstr &MI) {
    json::Array Literals;
    std::string Key = utostr(MI.getOpcode());
    for (unsigned Index = 0; Index < MI.getDesc().getNumOperands(); ++Index)
      if (!variableClass(MI, Index)) {
        Literals.push_back(json::Array{Index, Input.spell(MI.getOperand(Index))});
        Key += "," + utostr(Index) + " " + Input.spell(MI.getOperand(Index));
      }
    return {Key, std::move(Literals)};
  }

  // `MI` alone in the scratch block, on new registers. The operands `Spilled` have one between them.
  MachineInstr *copy(const MachineInstr &MI, ArrayRef<unsigned> Spilled, std::vector<Register> &Regs) {
    const MCInstrDesc &Desc = MI.getDesc();
    Block.clear();
    MachineInstrBuilder Built = BuildMI(&Block, DebugLoc(), Desc);
    Regs.assign(Desc.getNumOperands(), Register());
    for (unsigned Index = 0; Index < Regs.size(); ++Index) {
      const MachineOperand &Operand = MI.getOperand(Index);
      int Same = Desc.getOperandConstraint(Index, MCOI::TIED_TO);
      if (is_contained(Spilled, Index) && Index != Spilled.front())
        Same = Spilled.front();
      if (const TargetRegisterClass *Class = variableClass(MI, Index)) {
        Regs[Index] =
            Same >= 0 && Regs[Same] ? Regs[Same] : Scratch.getRegInfo().createVirtualRegister(Class);
        Built.add(MachineOperand::CreateReg(Regs[Index], Operand.isDef()));
      } else if (Operand.isFI() || (Operand.isReg() && Operand.getReg().isVirtual()))
        return nullptr; // The scratch function has no such thing.
      else
        Built.add(Operand);
    }
    return Built;
  }

  // Both opcodes, the spilled operands, the new operands and the slot's bits. A number stands for that
  // operand of `MI`.
  std::optional<json::Array> fold(const MachineInstr &MI, ArrayRef<unsigned> Spilled) {
    const MCInstrDesc &Desc = MI.getDesc();
    std::vector<Register> Regs;
    MachineInstr *Built = copy(MI, Spilled, Regs);
    if (!Built)
      return std::nullopt;
    const TargetRegisterClass *Class = variableClass(MI, Spilled.front());
    MachineInstr *Folded = Input.TII.foldMemoryOperand(*Built, Spilled, slotFor(Class));
    if (!Folded || Block.size() != 2)
      return std::nullopt;
    json::Array Operands;
    for (const MachineOperand &Operand : Folded->explicit_operands())
      if (Operand.isFI())
        Operands.push_back("{slot}");
      else if (!Operand.isReg() || !Operand.getReg().isVirtual())
        Operands.push_back(Input.spell(Operand));
      else if (Operand.isDef()) // Of two tied operands, the def comes first.
        Operands.push_back(find(Regs, Operand.getReg()) - Regs.begin());
      else
        Operands.push_back(Regs.rend() - find(reverse(Regs), Operand.getReg()) - 1);
    return json::Array{Input.mention(Desc), Input.mention(Folded->getDesc()), json::Array(Spilled),
                       std::move(Operands), TRI.getSpillSize(*Class) * 8};
  }
};

} // namespace raopt
