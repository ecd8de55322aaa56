// Prints a function as MIR, and remembers what each word and line stands for.
//
// LLVM's own printer numbers the whole module again for each function, and its text names the IR's values
// and metadata. This text is the same wherever the function is the same, with or without debug information.

#pragma once

#include "Tables.h"
#include "llvm/CodeGen/MachineConstantPool.h"
#include "llvm/CodeGen/MachineFrameInfo.h"
#include "llvm/CodeGen/MachineJumpTableInfo.h"
#include "llvm/CodeGen/MachineRegisterInfo.h"
#include "llvm/CodeGen/PseudoSourceValue.h"
#include "llvm/IR/Constants.h"
#include "llvm/IR/GlobalValue.h"

namespace raopt {

class Listing : public Tables {
public:
  StringMap<MachineOperand> Operands; // All but the registers, by their spelling.
  std::vector<MachineInstr *> Lines;  // Counted from 1. A line without an instruction is null.
  DenseMap<const MachineBasicBlock *, int> BlockNumbers; // For the blocks that ra-opt has added.

  static constexpr unsigned HeadLines = 3; // A block begins with its label, successors and live-ins.

  using Tables::Tables;

  json::Object print() {
    Lines.assign(1, nullptr);
    std::string Body;
    raw_string_ostream OS(Body);
    for (MachineBasicBlock &Block : MF)
      printBlock(OS, Block);
    BitVector Reserved = TRI.getReservedRegs(MF);
    return json::Object{{"body", std::move(Body)},
                        {"sections", sections()},
                        {"opcodes", std::exchange(Opcodes, {})},
                        {"masks", std::exchange(Masks, {})},
                        {"reserved", registersWhere([&](MCRegister Reg) { return Reserved[Reg.id()]; })}};
  }

  // Its name. The next listing will describe it.
  StringRef mention(const MCInstrDesc &Desc) {
    StringRef Name = TII.getName(Desc.getOpcode());
    if (!Opcodes.get(Name))
      Opcodes[Name] = opcode(Desc);
    return Name;
  }

  std::string mention(const uint32_t *Mask) {
    size_t Index = find(TRI.getRegMasks(), Mask) - TRI.getRegMasks().begin();
    std::string Name = Index < TRI.getRegMasks().size() ? StringRef(TRI.getRegMaskNames()[Index]).lower()
                                                        : "csr_custom" + utostr(serial(Mask));
    if (!Masks.get(Name))
      Masks[Name] = preservedBy(Mask);
    Operands.try_emplace(Name, MachineOperand::CreateRegMask(Mask));
    return Name;
  }

  std::string spell(Register Reg, unsigned Part = 0) const {
    std::string Name = !Reg              ? "$noreg"
                       : Reg.isVirtual() ? "%" + utostr(Reg.id() & ~(1u << 31))
                                         : "$" + name(Reg.asMCReg());
    return Part ? Name + "." + TRI.getSubRegIndexName(Part) : Name;
  }

  std::string spell(const MachineOperand &Operand) {
    if (Operand.isReg())
      return spell(Operand.getReg(), Operand.getSubReg());
    std::string Text;
    raw_string_ostream OS(Text);
    printOperand(OS, Operand);
    Operands.try_emplace(Text, Operand);
    return Text;
  }

private:
  const MachineFrameInfo &Frame = MF.getFrameInfo();
  const int FirstSlot = Frame.getObjectIndexEnd();
  json::Object Opcodes, Masks;
  DenseMap<const void *, unsigned> Serials;

  // What has no name that holds outside its module is numbered in the order of appearance.
  unsigned serial(const void *Thing) { return Serials.try_emplace(Thing, Serials.size()).first->second; }

  std::string spell(const MachineBasicBlock *Block) const {
    return "bb." + itostr(BlockNumbers.count(Block) ? BlockNumbers.lookup(Block) : Block->getNumber());
  }

  static std::string spellObject(int Index) {
    return Index < 0 ? "%fixed-stack." + itostr(~Index) : "%stack." + itostr(Index);
  }

  void printBlock(raw_ostream &OS, MachineBasicBlock &Block) {
    OS << spell(&Block);
    for (auto [Attribute, Holds] : {std::pair{"landing-pad", Block.isEHPad()},
                                    {"inlineasm-br-indirect-target", Block.isInlineAsmBrIndirectTarget()},
                                    {"ir-block-address-taken", Block.isIRBlockAddressTaken()}})
      if (Holds)
        OS << " (" << Attribute << ")";
    OS << ":\n  successors:";
    for (auto Each = Block.succ_begin(); Each != Block.succ_end(); ++Each)
      OS << " %" << spell(*Each) << "(" << Block.getSuccProbability(Each).getNumerator() << "),";
    OS << "\n  liveins:";
    for (const auto &LiveIn : Block.liveins())
      OS << " $" << name(LiveIn.PhysReg) << ",";
    OS << "\n";
    Lines.resize(Lines.size() + HeadLines);
    for (MachineInstr &MI : Block)
      if (!MI.isDebugInstr()) {
        printInstruction(OS << "  ", MI);
        Lines.push_back(&MI);
      }
  }

  void printInstruction(raw_ostream &OS, const MachineInstr &MI) {
    unsigned Left = 0;
    for (const MachineOperand &Operand : MI.operands()) {
      if (!Operand.isReg() || !Operand.isDef() || Operand.isImplicit() || !Operand.getReg())
        break;
      printRegister(OS << (Left++ ? ", " : ""), Operand, "");
    }
    OS << (Left ? " = " : "") << mention(MI.isBundled() ? TII.get(TargetOpcode::BUNDLE) : MI.getDesc());
    const char *Gap = " ";
    for (const MachineOperand &Operand : drop_begin(MI.operands(), Left)) {
      OS << std::exchange(Gap, ", ");
      if (Operand.isReg() && Operand.getReg())
        printRegister(OS, Operand, "def ");
      else
        OS << spell(Operand);
    }
    if (MI.getPreInstrSymbol())
      OS << Gap << "pre-instr-symbol label." << serial(MI.getPreInstrSymbol());
    else if (MI.getPostInstrSymbol())
      OS << Gap << "post-instr-symbol <mcsymbol>";
    Gap = " :: ";
    for (const MachineMemOperand *Access : MI.memoperands())
      printAccess(OS << std::exchange(Gap, ", "), *Access);
    OS << "\n";
  }

  void printRegister(raw_ostream &OS, const MachineOperand &Operand, StringRef ExplicitDef) {
    Register Reg = Operand.getReg();
    if (Operand.isImplicit())
      OS << (Operand.isDef() ? "implicit-def " : "implicit ");
    else if (Operand.isDef())
      OS << ExplicitDef;
    for (auto [Flag, Holds] : {std::pair{"dead ", Operand.isDead()},
                               {"killed ", Operand.isKill()},
                               {"undef ", Operand.isUndef()},
                               {"early-clobber ", Operand.isEarlyClobber()},
                               {"renamable ", Reg.isPhysical() && Operand.isRenamable()}})
      if (Holds)
        OS << Flag;
    OS << spell(Operand);
    if (Reg.isVirtual() && (Operand.isDef() || Operand.isUndef()))
      OS << ":" << name(MF.getRegInfo().getRegClass(Reg));
    const MachineInstr &MI = *Operand.getParent();
    unsigned Index = Operand.getOperandNo();
    if (Operand.isUse() && Operand.isTied() && MI.getDesc().getOperandConstraint(Index, MCOI::TIED_TO) < 0)
      OS << "(tied-def " << MI.findTiedOperandIdx(Index) << ")";
  }

  void printOperand(raw_ostream &OS, const MachineOperand &Operand) {
    auto Numbered = [&](StringRef Stem, const void *Thing) {
      MachineOperand::printTargetFlags(OS, Operand);
      OS << Stem << serial(Thing);
      MachineOperand::printOperandOffset(OS, Operand.getOffset());
    };
    if (Operand.isMBB())
      OS << "%" << spell(Operand.getMBB());
    else if (Operand.isFI())
      OS << spellObject(Operand.getIndex());
    else if (Operand.isRegMask())
      OS << mention(Operand.getRegMask());
    else if (Operand.isCFIIndex())
      OS << "cfi." << Operand.getCFIIndex();
    else if (Operand.isMetadata())
      OS << "!" << serial(Operand.getMetadata());
    else if (Operand.isMCSymbol())
      Numbered("label.", Operand.getMCSymbol());
    else if (Operand.isBlockAddress())
      Numbered("blockaddress.", Operand.getBlockAddress());
    else if (Operand.isGlobal() &&
             (Operand.getGlobal()->hasPrivateLinkage() || !Operand.getGlobal()->hasName()))
      Numbered("@", Operand.getGlobal());
    else
      Operand.print(OS, &TRI);
    if (const MachineInstr *MI = Operand.getParent(); Operand.isImm() && MI->isInlineAsm())
      if (auto Meaning = TII.createMIROperandComment(*MI, Operand, Operand.getOperandNo(), &TRI);
          !Meaning.empty())
        OS << " /* " << Meaning << " */";
  }

  static void printAccess(raw_ostream &OS, const MachineMemOperand &Access) {
    OS << "(" << (Access.isVolatile() ? "volatile " : "")
       << (Access.isDereferenceable() && Access.isInvariant() ? "dereferenceable invariant " : "")
       << (Access.isStore() ? "store" : "load");
    if (const PseudoSourceValue *Place = Access.getPseudoValue()) {
      OS << (Access.isStore() ? " into " : " from ");
      if (const auto *Object = dyn_cast<FixedStackPseudoSourceValue>(Place))
        OS << spellObject(Object->getFrameIndex());
      else
        OS << (Place->isGOT()            ? "got"
               : Place->isConstantPool() ? "constant-pool"
               : Place->isJumpTable()    ? "jump-table"
                                         : "stack");
    }
    OS << ")";
  }

  // The other keys of a MIR function, with each scalar as text.
  json::Object sections() const {
    json::Array Fixed, Objects, Constants, JumpTables;
    for (int Index = Frame.getObjectIndexBegin(); Index < Frame.getObjectIndexEnd(); ++Index) {
      if (Frame.isDeadObjectIndex(Index))
        continue;
      json::Object Object{{"id", itostr(Index < 0 ? ~Index : Index)},
                          {"size", itostr(Frame.getObjectSize(Index))},
                          {"alignment", utostr(Frame.getObjectAlign(Index).value())}};
      if (Frame.getStackID(Index))
        Object["stack-id"] = utostr(Frame.getStackID(Index));
      if (Frame.isSpillSlotObjectIndex(Index) && (Index >= FirstSlot || Frame.getStackID(Index)))
        Object["type"] = "spill-slot";
      if (Index < 0) {
        Object["offset"] = itostr(Frame.getObjectOffset(Index));
        Object["isImmutable"] = toStringRef(Frame.isImmutableObjectIndex(Index));
      }
      (Index < 0 ? Fixed : Objects).push_back(std::move(Object));
    }
    for (const MachineConstantPoolEntry &Entry : MF.getConstantPool()->getConstants()) {
      std::string Value;
      raw_string_ostream OS(Value);
      if (!Entry.isMachineConstantPoolEntry() && !Entry.needsRelocation())
        Entry.Val.ConstVal->printAsOperand(OS);
      Constants.push_back(json::Object{{"id", utostr(Constants.size())}, {"value", std::move(Value)}});
    }
    if (const MachineJumpTableInfo *Info = MF.getJumpTableInfo())
      for (const MachineJumpTableEntry &Table : Info->getJumpTables()) {
        json::Array Blocks;
        for (const MachineBasicBlock *Block : Table.MBBs)
          Blocks.push_back("%" + spell(Block));
        JumpTables.push_back(json::Object{{"blocks", std::move(Blocks)}});
      }
    return json::Object{
        {"tracksRegLiveness", "true"},       {"exposesReturnsTwice", toStringRef(MF.exposesReturnsTwice())},
        {"fixedStack", std::move(Fixed)},    {"stack", std::move(Objects)},
        {"constants", std::move(Constants)}, {"jumpTable", json::Object{{"entries", std::move(JumpTables)}}}};
  }
};

} // namespace raopt
