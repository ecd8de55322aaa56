// Prints, as JSON, what LLVM knows of one target and MIR does not say. See __main__.py.
//
//     dump TRIPLE FEATURES ABI ZERO_REGISTER [FUNCTION_ATTRIBUTE]

#include "../plugin/cpp/Commuting.h"
#include "../plugin/cpp/Tables.h"
#include "llvm/CodeGen/MachineFrameInfo.h"
#include "llvm/CodeGen/MachineInstrBuilder.h"
#include "llvm/CodeGen/MachineModuleInfo.h"
#include "llvm/CodeGen/MachineRegisterInfo.h"
#include "llvm/IR/Module.h"
#include "llvm/MC/TargetRegistry.h"
#include "llvm/Support/JSON.h"
#include "llvm/Support/TargetSelect.h"
#include "llvm/Target/TargetMachine.h"

using namespace llvm;
using json::Array;
using json::Object;

// A form that is the same for all of these is taken not to depend on its immediates.
static const int Immediates[] = {0, 1, 2, 5, 255};

struct Dumper : raopt::Tables {
  std::string ZeroName;

  Object masks() {
    Object All;
    for (auto [Name, Mask] : zip(TRI.getRegMaskNames(), TRI.getRegMasks()))
      All[StringRef(Name).lower()] = preservedBy(Mask);
    return All;
  }

  // What LLVM's spiller makes of an instruction whose operands `Spilled` are one value on the stack: the
  // new opcode, its operands, and the slot's bits. A number stands for that operand of the original.
  // The last operand is the register `Last`, if that is one.
  json::Value fold(const MCInstrDesc &Desc, ArrayRef<unsigned> Spilled, int Immediate, Register Last = {}) {
    MachineBasicBlock &Block = MF.front();
    Block.clear();
    MachineInstrBuilder Built = BuildMI(&Block, DebugLoc(), Desc);
    std::vector<Register> Regs;
    for (unsigned Index = 0; Index < Desc.getNumOperands(); ++Index) {
      const TargetRegisterClass *Class = TII.getRegClass(Desc, Index, &TRI, MF);
      int Same = Desc.getOperandConstraint(Index, MCOI::TIED_TO);
      if (Index != Spilled.front() && is_contained(Spilled, Index))
        Same = Spilled.front();
      Regs.push_back(!Class ? Register() : Same >= 0 ? Regs[Same] : MF.getRegInfo().createVirtualRegister(Class));
      if (Last && Index + 1 == Desc.getNumOperands())
        Regs.back() = Last;
      if (Class)
        Built.addReg(Regs.back(), getDefRegState(Index < Desc.getNumDefs()));
      else
        Built.addImm(Immediate);
    }
    unsigned Bytes = TRI.getSpillSize(*TII.getRegClass(Desc, Spilled.front(), &TRI, MF));
    int Slot = MF.getFrameInfo().CreateSpillStackObject(Bytes, Align(std::min(bit_ceil(Bytes), 16u)));
    MachineInstr *Folded = TII.foldMemoryOperand(*Built, Spilled, Slot);
    if (!Folded)
      return nullptr;
    Array Operands;
    for (const MachineOperand &Operand : Folded->explicit_operands()) {
      if (Operand.isFI())
        Operands.push_back("{slot}");
      else if (Operand.isImm())
        Operands.push_back(std::to_string(Operand.getImm()));
      else if (!Operand.getReg())
        Operands.push_back("$noreg");
      else {
        // Of two tied operands, the def comes first.
        auto Use = find(reverse(Regs), Operand.getReg());
        Operands.push_back(Operand.isDef() ? find(Regs, Operand.getReg()) - Regs.begin() : Regs.rend() - Use - 1);
      }
    }
    return Array{TII.getName(Folded->getOpcode()), std::move(Operands), Bytes * 8};
  }

  Array folds(const MCInstrDesc &Desc) {
    Array All;
    if (Desc.isVariadic() || Desc.mayLoad() || Desc.mayStore() || !isTargetSpecificOpcode(Desc.getOpcode()))
      return All;
    if (any_of(Desc.operands(), [](auto &Each) { return Each.OperandType == MCOI::OPERAND_MEMORY; }))
      return All;
    std::vector<std::vector<unsigned>> Sets;
    for (unsigned Index = 0; Index < Desc.getNumOperands(); ++Index)
      if (TII.getRegClass(Desc, Index, &TRI, MF) && Desc.getOperandConstraint(Index, MCOI::TIED_TO) < 0)
        Sets.push_back({Index});
    if (Desc.getNumOperands() == 2 && Desc.getNumDefs() == 0 && Sets.size() == 2)
      Sets.push_back({0, 1}); // A register tested against itself.
    for (auto &Spilled : Sets) {
      Object Results;
      for (int Immediate : Immediates)
        Results[std::to_string(Immediate)] = fold(Desc, Spilled, Immediate);
      json::Value WithZero = nullptr;
      unsigned Last = Desc.getNumOperands() - 1;
      if (auto *Class = TII.getRegClass(Desc, Last, &TRI, MF); Class && !is_contained(Spilled, Last))
        for (MCPhysReg Reg : *Class)
          if (name(Reg) == ZeroName)
            WithZero = fold(Desc, Spilled, 0, Reg);
      All.push_back(Object{{"operands", Array(Spilled)}, {"results", std::move(Results)}, {"with_zero", WithZero}});
    }
    return All;
  }

  // Each pair of uses that can change places, and the new opcode. Only for opcodes with registers alone.
  Array commutes(const MCInstrDesc &Desc) {
    Array All;
    auto ClassOf = [&](unsigned Index) { return TII.getRegClass(Desc, Index, &TRI, MF); };
    if (!Desc.isCommutable() || Desc.isVariadic() || !all_of(seq(0u, Desc.getNumOperands()), ClassOf))
      return All;
    for (auto [First, Second] : raopt::tiedPairs(Desc)) {
      MF.front().clear();
      MachineInstrBuilder Built = BuildMI(&MF.front(), DebugLoc(), Desc);
      for (unsigned Index = 0; Index < Desc.getNumOperands(); ++Index)
        Built.addReg(MF.getRegInfo().createVirtualRegister(ClassOf(Index)), getDefRegState(Index < Desc.getNumDefs()));
      if (raopt::commute(TII, *Built, First, Second))
        All.push_back(Array{First, Second, TII.getName(Built->getOpcode())});
    }
    return All;
  }

  Object opcodes() {
    Object All;
    for (unsigned Opcode = 0; Opcode < TII.getNumOpcodes(); ++Opcode) {
      const MCInstrDesc &Desc = TII.get(Opcode);
      if (Desc.isPreISelOpcode())
        continue;
      Object Described = opcode(Desc);
      Described["folds"] = folds(Desc);
      Described["commutes"] = commutes(Desc);
      All[TII.getName(Opcode)] = std::move(Described);
    }
    return All;
  }

  Object all() {
    Array Saved;
    for (const MCPhysReg *Reg = TRI.getCalleeSavedRegs(&MF); *Reg; ++Reg)
      Saved.push_back(name(*Reg));
    return Object{{"registers", registers()}, {"classes", classes()}, {"masks", masks()},
                  {"callee_saved", std::move(Saved)}, {"opcodes", opcodes()}};
  }
};

int main(int Count, char **Arguments) {
  InitializeAllTargetInfos();
  InitializeAllTargets();
  InitializeAllTargetMCs();
  std::string Error;
  TargetOptions Options;
  Options.MCOptions.ABIName = Arguments[3];
  auto *Machine = static_cast<LLVMTargetMachine *>(
      TargetRegistry::lookupTarget(Arguments[1], Error)
          ->createTargetMachine(Arguments[1], "", Arguments[2], Options, Reloc::PIC_));
  LLVMContext Context;
  Module Empty("empty", Context);
  Empty.setDataLayout(Machine->createDataLayout());
  auto *Type = FunctionType::get(Type::getVoidTy(Context), false);
  MachineModuleInfo Info(Machine);
  Function *F = Function::Create(Type, Function::ExternalLinkage, "f", Empty);
  if (Count > 5)
    F->addFnAttr(Attribute::getAttrKindFromName(Arguments[5]));
  MachineFunction &MF = Info.getOrCreateMachineFunction(*F);
  MF.push_back(MF.CreateMachineBasicBlock());
  outs() << json::Value(Dumper{raopt::Tables(MF), Arguments[4]}.all());
}
