// Makes a function what ra-opt's plan says: its blocks in their order, and each instruction of each.
// `ra_ir.llvm.plugin.plan` describes a plan.

#pragma once

#include "Channel.h"
#include "Probes.h"
#include "Variables.h"
#include "llvm/MC/MCContext.h"

namespace raopt {

// A subtarget's registers, opcodes and classes, by name.
struct Names {
  StringMap<Register> Registers;
  StringMap<unsigned> Opcodes;
  StringMap<const TargetRegisterClass *> Classes;

  explicit Names(const Listing &Input) {
    for (unsigned Reg = 0; Reg < Input.TRI.getNumRegs(); ++Reg)
      Registers[Input.spell(Register(Reg))] = Reg;
    for (unsigned Opcode = 0; Opcode < Input.TII.getNumOpcodes(); ++Opcode)
      Opcodes[Input.TII.getName(Opcode)] = Opcode;
    for (const TargetRegisterClass *Class : Input.TRI.regclasses())
      Classes[Input.name(Class)] = Class;
  }
};

template <class T> const T &named(const StringMap<T> &Known, StringRef Name) {
  auto Found = Known.find(Name);
  if (Found == Known.end())
    fail("does not know " + Name);
  return Found->second;
}

class Rewriter {
  Listing &Input;
  Variables &Debug;
  const Names &Known;
  MachineFunction &MF = Input.MF;
  DenseSet<MachineInstr *> Kept;
  DenseMap<MCSymbol *, MCSymbol *> LatestLabel; // For the label of a pc-relative pair, that of its last copy.

public:
  Rewriter(Listing &Input, Variables &Debug, const Names &Known) : Input(Input), Debug(Debug), Known(Known) {}

  void run(const json::Object &Plan) {
    for (const json::Value &Line : *Plan.getArray("kept"))
      Kept.insert(Input.Lines[number(Line)]);
    std::vector<MachineInstr *> Old;
    for (MachineBasicBlock &Block : MF) {
      Input.Operands.try_emplace("%bb." + itostr(Block.getNumber()), MachineOperand::CreateMBB(&Block));
      for (MachineInstr &MI : Block)
        if (!Kept.contains(&MI) && !MI.isEHLabel())
          Old.push_back(&MI);
    }
    addSlots(Plan);
    for (const json::Value &Block : *Plan.getArray("blocks"))
      place(*Block.getAsObject());
    for (const json::Value &Block : *Plan.getArray("blocks"))
      fill(*Block.getAsObject());
    for (MachineInstr *MI : Old) // Only now, as constants and debug instructions are copied from these.
      MI->eraseFromParent();
    for (auto [Index, Table] : enumerate(*Plan.getArray("jump_tables")))
      for (auto [At, Target] : enumerate(list(Table)))
        MF.getJumpTableInfo()->ReplaceMBBInJumpTable(
            Index, MF.getJumpTableInfo()->getJumpTables()[Index].MBBs[At], block(Target));
    moveLandingPads();
  }

private:
  MachineBasicBlock *block(const json::Value &Name) { return named(Input.Operands, word(Name)).getMBB(); }

  void addSlots(const json::Object &Plan) {
    MachineFrameInfo &Frame = MF.getFrameInfo();
    for (const json::Value &Each : *Plan.getArray("slots")) {
      int Slot = Frame.CreateSpillStackObject(number(list(Each)[1]), Align(number(list(Each)[2])));
      Input.Operands.insert_or_assign(word(list(Each)[0]), MachineOperand::CreateFI(Slot));
    }
    // A target may note what it has spilled, as PowerPC does to keep a slot for its register scavenger.
    MachineBasicBlock *Scratch = MF.CreateMachineBasicBlock();
    MF.push_back(Scratch);
    for (const json::Value &Name : *Plan.getArray("spilled_classes")) {
      const TargetRegisterClass *Class = named(Known.Classes, word(Name));
      int Slot = Frame.CreateSpillStackObject(Input.TRI.getSpillSize(*Class), Align(1));
      spillAndReload(*Scratch, Class, Slot);
      Frame.RemoveStackObject(Slot);
    }
    Scratch->clear();
    MF.erase(Scratch);
  }

  void place(const json::Object &Wanted) {
    if (StringRef Name = *Wanted.getString("name"); !Input.Operands.contains(Name)) {
      MachineBasicBlock *New = MF.CreateMachineBasicBlock();
      MF.push_back(New);
      Input.Operands.try_emplace(Name, MachineOperand::CreateMBB(New));
      Name.drop_front(strlen("%bb.")).getAsInteger(10, Input.BlockNumbers[New]);
    }
    MF.splice(MF.end(), block(*Wanted.get("name")));
  }

  void fill(const json::Object &Wanted) {
    MachineBasicBlock &Block = *block(*Wanted.get("name"));
    Block.setIsEHPad(*Wanted.getBoolean("is_landing_pad"));
    if (*Wanted.getBoolean("is_asm_target") && !Block.isInlineAsmBrIndirectTarget()) {
      Block.setIsInlineAsmBrIndirectTarget();
      Block.setMachineBlockAddressTaken();
      Block.setLabelMustBeEmitted();
    }
    while (!Block.succ_empty())
      Block.removeSuccessor(std::prev(Block.succ_end()));
    for (const json::Value &Edge : *Wanted.getArray("successors"))
      Block.addSuccessor(block(list(Edge)[0]), BranchProbability::getRaw(number(list(Edge)[1])));
    if (Input.BlockNumbers.contains(&Block) && Block.succ_size() == 1)
      Block.setCallFrameSize((*Block.succ_begin())->getCallFrameSize());
    Block.clearLiveIns();
    for (const json::Value &Name : *Wanted.getArray("live_ins"))
      Block.addLiveIn(named(Known.Registers, word(Name)).asMCReg());
    Block.sortUniqueLiveIns();
    for (const json::Value &Each : *Wanted.getArray("code"))
      append(Block, list(Each));
  }

  MachineOperand operand(const json::Value &Wanted) {
    if (std::optional<StringRef> Text = Wanted.getAsString()) {
      if (int64_t Immediate; !Text->getAsInteger(10, Immediate))
        return MachineOperand::CreateImm(Immediate);
      return *Text == "$noreg" ? MachineOperand::CreateReg(Register(), false) : named(Input.Operands, *Text);
    }
    const json::Array &Reg = list(Wanted);
    auto Is = [&](StringRef Flag) {
      return any_of(list(Reg[2]), [&](auto &Each) { return word(Each) == Flag; });
    };
    return MachineOperand::CreateReg(named(Known.Registers, word(Reg[0])), *Reg[1].getAsBoolean(),
                                     Is("implicit"), Is("killed"), Is("dead"), Is("undef"),
                                     Is("early-clobber"), 0, false, false, Is("renamable"));
  }

  // An instruction of the input keeps all that its listing leaves out, and so does a copy of a constant.
  void append(MachineBasicBlock &Block, const json::Array &Wanted) {
    SmallVector<MachineOperand> Operands;
    for (const json::Value &Each : list(Wanted[1]))
      Operands.push_back(operand(Each));
    if (word(Wanted[0]) == "DBG_VALUE")
      return Debug.append(Block, number(Wanted[2]), Operands, Kept);
    const MCInstrDesc &Desc = Input.TII.get(named(Known.Opcodes, word(Wanted[0])));
    MachineInstr *MI = Input.Lines[number(Wanted[2])];
    if (Kept.contains(MI))
      Block.splice(Block.end(), MI->getParent(), MI);
    else {
      Block.push_back(MI = MI ? MF.CloneMachineInstr(MI) : MF.CreateMachineInstr(Desc, DebugLoc()));
      MI->setDebugLoc(DebugLoc());
      relabel(*MI, Operands);
    }
    bool IsFolded = MI->getOpcode() != Desc.getOpcode();
    while (MI->getNumOperands())
      MI->removeOperand(MI->getNumOperands() - 1);
    MI->setDesc(Desc);
    for (auto [Index, Operand] : enumerate(Operands)) {
      MI->addOperand(Operand);
      if (const json::Array *Reg = list(Wanted[1])[Index].getAsArray(); Reg && Reg->back().getAsInteger())
        MI->tieOperands(number(Reg->back()), Index);
    }
    addImplicitOperands(*MI);
    if (!list(Wanted[3]).empty())
      addAccesses(*MI, list(Wanted[3]));
    if (unsigned Number = MI->peekDebugInstrNum(); Number && IsFolded) {
      MI->dropDebugNumber();
      unsigned Result = MI->getOperand(0).isFI() ? MachineFunction::DebugOperandMemNumber : 0;
      if (Desc.getNumDefs() || Desc.mayStore())
        MF.makeDebugValueSubstitution({Number, 0}, {MI->getDebugInstrNum(), Result});
    }
  }

  void relabel(MachineInstr &Copy, MutableArrayRef<MachineOperand> Operands) {
    if (MCSymbol *Old = Copy.getPreInstrSymbol())
      Copy.setPreInstrSymbol(MF, LatestLabel[Old] = MF.getContext().createNamedTempSymbol("pcrel_hi"));
    for (MachineOperand &Each : Operands)
      if (MCSymbol *New = Each.isMCSymbol() ? LatestLabel.lookup(Each.getMCSymbol()) : nullptr)
        Each = MachineOperand::CreateMCSymbol(New, Each.getTargetFlags());
  }

  // Those that a spill or a fold needs and the plan leaves out. They are never registers that ra-opt
  // allocates.
  void addImplicitOperands(MachineInstr &MI) {
    if (none_of(MI.operands(), [](const MachineOperand &Each) { return Each.isFI(); }))
      return;
    for (bool IsDef : {true, false})
      for (MCPhysReg Reg : IsDef ? MI.getDesc().implicit_defs() : MI.getDesc().implicit_uses())
        if (!(IsDef ? MI.modifiesRegister(Reg, &Input.TRI) : MI.readsRegister(Reg, &Input.TRI)))
          MI.addOperand(MachineOperand::CreateReg(Reg, IsDef, true));
  }

  // They are all of one slot. LLVM follows a variable through an instruction only if they are one operand.
  void addAccesses(MachineInstr &MI, const json::Array &Accesses) {
    MachineMemOperand::Flags Kind = MachineMemOperand::MONone;
    for (const json::Value &Each : Accesses)
      Kind |= word(list(Each)[0]) == "store" ? MachineMemOperand::MOStore : MachineMemOperand::MOLoad;
    const json::Array &Access = list(Accesses[0]);
    int Slot = operand(Access[2]).getIndex();
    MI.addMemOperand(MF, MF.getMachineMemOperand(MachinePointerInfo::getFixedStack(MF, Slot), Kind,
                                                 LocationSize::precise(number(Access[1]) / 8),
                                                 MF.getFrameInfo().getObjectAlign(Slot)));
  }

  // Where the edges into a landing pad have edits, new pads have taken its place, and jump to it.
  void moveLandingPads() {
    DenseMap<MCSymbol *, MachineInstr *> Labels;
    for (MachineBasicBlock &Block : MF)
      for (MachineInstr &MI : Block)
        if (MI.isEHLabel())
          Labels[MI.getOperand(0).getMCSymbol()] = &MI;
    for (const LandingPadInfo &Old : std::vector<LandingPadInfo>(MF.getLandingPads())) {
      MachineInstr *Label = Labels.lookup(Old.LandingPadLabel);
      if (!Label || Label->getParent()->isEHPad())
        continue;
      Label->eraseFromParent();
      LandingPadInfo &Former = MF.getOrCreateLandingPadInfo(Old.LandingPadBlock);
      Former.BeginLabels.clear();
      Former.EndLabels.clear();
      for (auto [Begin, End] : zip(Old.BeginLabels, Old.EndLabels)) {
        if (!Labels.contains(End))
          continue; // The invoke could not be reached.
        MachineBasicBlock *Pad =
            *find_if(Labels[End]->getParent()->successors(), std::mem_fn(&MachineBasicBlock::isEHPad));
        MF.addInvoke(Pad, Begin, End);
        if (LandingPadInfo &New = MF.getOrCreateLandingPadInfo(Pad); !New.LandingPadLabel) {
          New.TypeIds = Old.TypeIds;
          New.LandingPadLabel = MF.getContext().createTempSymbol();
          BuildMI(*Pad, Pad->begin(), DebugLoc(), Input.TII.get(TargetOpcode::EH_LABEL))
              .addSym(New.LandingPadLabel);
        }
      }
    }
  }
};

} // namespace raopt
