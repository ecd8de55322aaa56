// Debug instructions: lists them for ra-opt, and makes each again with the places that ra-opt gives.

#pragma once

#include "Source.h"
#include "llvm/BinaryFormat/Dwarf.h"
#include "llvm/CodeGen/LiveDebugVariables.h"
#include "llvm/CodeGen/MachineInstrBuilder.h"
#include "llvm/CodeGen/VirtRegMap.h"
#include "llvm/IR/DebugInfoMetadata.h"

namespace raopt {

class Variables {
  // LiveDebugVariables has taken the debug instructions out of the function, and gives them back only for
  // allocated registers. So each virtual register is given a slot that does not exist, from this index on.
  static constexpr int FirstMarker = 1 << 28;

  struct Entry {
    MachineInstr *Debug;
    MachineInstr *Numbered; // For a DBG_PHI that is needed only if this instruction goes.
  };
  Listing &Input;
  MachineFunction &MF = Input.MF;
  std::vector<Entry> Entries;
  DenseMap<std::pair<const void *, const void *>, unsigned> Serials;

public:
  explicit Variables(Listing &Input) : Input(Input) {}

  // Puts the debug instructions back, and describes each. `ra_ir.llvm.plugin.variables` says how.
  json::Array recover(LiveDebugVariables &Held, VirtRegMap &Map) {
    for (unsigned Index = 0; Index < MF.getRegInfo().getNumVirtRegs(); ++Index)
      Map.assignVirt2StackSlot(Register::index2VirtReg(Index), FirstMarker + Index);
    Held.emitDebugValues(&Map);
    json::Array All;
    unsigned Line = 0;
    for (MachineBasicBlock &Block : MF) {
      Line += Listing::HeadLines;
      for (MachineInstr &MI : make_early_inc_range(Block)) {
        Line += !MI.isDebugInstr();
        Entry Next = MI.isDebugInstr() ? Entry{&MI, nullptr} : Entry{phiAfter(MI), &MI};
        if (!Next.Debug)
          continue;
        All.push_back(describe(*Next.Debug, Line));
        Entries.push_back(Next);
      }
    }
    return All;
  }

  // For each that was recovered and gives a variable's plain value, its name and how deeply it is inlined.
  json::Array names() const {
    json::Array All;
    for (const Entry &Each : Entries) {
      const MachineInstr &MI = *Each.Debug;
      if (!MI.isNonListDebugValue() || MI.isIndirectDebugValue() || MI.getDebugExpression()->isComplex() ||
          MI.getDebugVariable()->getName().empty()) {
        All.push_back(nullptr);
        continue;
      }
      unsigned Depth = 0;
      for (const DILocation *At = MI.getDebugLoc()->getInlinedAt(); At; At = At->getInlinedAt())
        ++Depth;
      All.push_back(json::Array{text(MI.getDebugVariable()->getName()), Depth});
    }
    return All;
  }

  // Ends a block with a debug instruction. A place that is no register and no slot leaves its operand alone.
  // After the places comes a number of bits, which a DBG_PHI needs for a slot.
  void append(MachineBasicBlock &Block, unsigned Index, ArrayRef<MachineOperand> Places,
              const DenseSet<MachineInstr *> &Kept) {
    auto [Debug, Numbered] = Entries[Index];
    if (Kept.contains(Numbered) || (Debug->isDebugPHI() && Places[0].isReg() && !Places[0].getReg()))
      return;
    MachineInstr *MI = MF.CloneMachineInstr(Debug);
    Block.push_back(MI);
    for (unsigned At = 0; At < size(places(*MI)); ++At) {
      MachineOperand &Operand = places(*MI).begin()[At];
      const MachineOperand &Place = Places[At];
      if (!Operand.isReg() || Place.isImm())
        continue;
      Operand.setSubReg(0);
      if (Place.isReg())
        Operand.setReg(Place.getReg());
      else if (!MI->isDebugPHI())
        updateDbgValueForSpill(*MI, Place.getIndex(), Operand.getReg());
      else {
        Operand.ChangeToFrameIndex(Place.getIndex());
        MI->addOperand(Places.back());
      }
    }
  }

private:
  json::Array describe(MachineInstr &MI, unsigned Line) {
    std::optional<uint64_t> Bits;
    if (MI.isDebugPHI() && MI.getNumOperands() > 2)
      Bits = MI.getOperand(2).getImm();
    json::Array Registers;
    for (MachineOperand &Operand : places(MI)) {
      if (Operand.isFI() && Operand.getIndex() >= FirstMarker)
        unspill(Operand);
      Registers.push_back(Operand.isReg() ? Input.spell(Operand) : "");
    }
    if (!MI.isDebugValueLike())
      return json::Array{Line, std::move(Registers), Bits.value_or(0)};
    const DIExpression *Expression = MI.getDebugExpression();
    auto Fragment = Expression->getFragmentInfo();
    if (!Expression->isComplex() && !MI.isIndirectDebugValue())
      Bits = Fragment ? Fragment->SizeInBits : MI.getDebugVariable()->getSizeInBits();
    if (MF.useDebugInstrRef())
      return json::Array{Line, std::move(Registers), Bits.value_or(0)};
    auto Serial = [&](const void *One, const void *Other) {
      return Serials.try_emplace({One, Other}, Serials.size()).first->second;
    };
    return json::Array{Line,
                       std::move(Registers),
                       Bits.value_or(0),
                       Serial(MI.getDebugVariable(), MI.getDebugLoc()->getInlinedAt()),
                       Fragment ? Fragment->startInBits() : 0,
                       Fragment ? Fragment->endInBits() : UINT32_MAX,
                       Serial(Expression, MI.isIndirectDebugValue() ? Expression : nullptr)};
  }

  static iterator_range<MachineOperand *> places(MachineInstr &MI) {
    if (MI.isDebugValue() && !MI.isDebugEntryValue())
      return MI.debug_operands();
    return {MI.operands_begin(), MI.operands_begin() + MI.isDebugPHI()};
  }

  // Debug instructions may refer to a copy or a constant by its number, and ra-opt makes those afresh.
  MachineInstr *phiAfter(MachineInstr &MI) {
    if (!MI.peekDebugInstrNum() || !(MI.isCopyLike() || MI.getDesc().isRematerializable()) ||
        !MI.getOperand(0).isReg())
      return nullptr;
    MachineInstr *Phi = BuildMI(MF, DebugLoc(), Input.TII.get(TargetOpcode::DBG_PHI));
    Phi->addOperand(MF, MachineOperand::CreateReg(MI.getOperand(0).getReg(), false));
    Phi->addOperand(MF, MachineOperand::CreateImm(MI.peekDebugInstrNum()));
    return Phi;
  }

  // Turns a marker back into its register.
  static void unspill(MachineOperand &Operand) {
    MachineInstr &MI = *Operand.getParent();
    Operand.ChangeToRegister(Register::index2VirtReg(Operand.getIndex() - FirstMarker), false);
    if (MI.isDebugPHI())
      return MI.removeOperand(2);
    if (MI.isNonListDebugValue())
      return MI.getDebugOffset().ChangeToRegister(Register(), false);
    SmallVector<uint64_t> Kept;
    bool FollowsArgument = false;
    for (auto Step : MI.getDebugExpression()->expr_ops()) {
      if (!FollowsArgument || Step.getOp() != dwarf::DW_OP_deref)
        Step.appendToVector(Kept);
      FollowsArgument =
          Step.getOp() == dwarf::DW_OP_LLVM_arg && Step.getArg(0) == MI.getDebugOperandIndex(&Operand);
    }
    MI.getDebugExpressionOp().setMetadata(DIExpression::get(MI.getDebugExpression()->getContext(), Kept));
  }
};

} // namespace raopt
