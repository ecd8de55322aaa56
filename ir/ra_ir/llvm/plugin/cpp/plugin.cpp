// Lets ra-opt allocate registers inside a stock LLVM, of version 19 to 22. It decides nothing.
//
// Just before LLVM's allocator, it connects to ra-opt for each function, and answers its requests. The last
// request either applies a plan or declines. LLVM's allocator runs in both cases, though after a plan it
// finds nothing to do. The function is listed once more after stack slot colouring.

#include "Rewriter.h"
#include "SecondRun.h"
#include "ShrinkWrapping.h"
#include "llvm/CodeGen/LiveIntervals.h"
#include "llvm/CodeGen/MachineFunctionPass.h"
#include "llvm/CodeGen/Passes.h"
#include "llvm/CodeGen/RegAllocRegistry.h"
#include "llvm/CodeGen/TargetPassConfig.h"
#include "llvm/IR/DiagnosticHandler.h"
#include "llvm/IR/LegacyPassManagers.h"
#include "llvm/IR/Module.h"
#include "llvm/Support/CommandLine.h"
#include "llvm/Target/TargetMachine.h"
#if LLVM_VERSION_MAJOR >= 22
#include "llvm/Plugins/PassPlugin.h"
#else
#include "llvm/Passes/PassPlugin.h"
#endif

using namespace raopt;

namespace {

#if LLVM_VERSION_MAJOR >= 20
using DebugPass = LiveDebugVariablesWrapperLegacy;
using MapPass = VirtRegMapWrapperLegacy;
LiveDebugVariables &result(DebugPass &P) { return P.getLDV(); }
VirtRegMap &result(MapPass &P) { return P.getVRM(); }
#else
using DebugPass = LiveDebugVariables;
using MapPass = VirtRegMap;
template <class T> T &result(T &P) { return P; }
#endif

// What the two passes share.
struct Session {
  StringRef Allocator;
  std::optional<Channel> Connection;
  std::optional<Listing> Code;
  std::optional<SecondRun> Second;
  bool HadErrors = false; // Before this function.
};

bool &hasErrors(MachineFunction &MF) {
  return const_cast<DiagnosticHandler *>(MF.getFunction().getContext().getDiagHandlerPtr())->HasErrors;
}

// No analysis is given up, for LLVM's allocator would then decide differently for a declined function.
struct PreservingPass : MachineFunctionPass {
  using MachineFunctionPass::MachineFunctionPass;
  void getAnalysisUsage(AnalysisUsage &Usage) const override {
    Usage.setPreservesAll();
    MachineFunctionPass::getAnalysisUsage(Usage);
  }
};

class Offer : public PreservingPass {
  std::shared_ptr<Session> Shared;
  DenseMap<const TargetSubtargetInfo *, std::unique_ptr<Names>> Known;

  // All that may outlive this pass, each after those that it rests on.
  static constexpr const char *Analyses[] = {
      "machinedomtree",      "machinepostdomtree", "machine-loops",
      "machine-cycles",      "machine-block-freq", "lazy-machine-block-freq",
      "slotindexes",         "liveintervals",      "livestacks",
      "virtregmap",          "liveregmatrix",      "edge-bundles",
      "spill-code-placement"};

public:
  static inline char ID;
  explicit Offer(std::shared_ptr<Session> Shared = {}) : PreservingPass(ID), Shared(std::move(Shared)) {}

  void getAnalysisUsage(AnalysisUsage &Usage) const override {
    for (StringRef Name : {"machinedomtree", "machine-loops", "slotindexes", "liveintervals"})
      Usage.addRequiredID(lookupPassInfo(Name)->getTypeInfo());
    Usage.addRequired<DebugPass>().addRequired<MapPass>();
    PreservingPass::getAnalysisUsage(Usage);
  }

  bool runOnMachineFunction(MachineFunction &MF) override {
    Listing &Code = Shared->Code.emplace(MF);
    Channel &Connection = Shared->Connection.emplace();
    Variables Debug(Code);
    Shared->HadErrors = std::exchange(hasErrors(MF), false);
    for (Connection.write(heading(MF));;) {
      json::Object Request = Connection.read();
      StringRef Kind = *Request.getString("request");
      if (Kind == "tables")
        Connection.write(json::Object{{"registers", Code.registers()}, {"classes", Code.classes()}});
      else if (Kind == "function")
        Connection.write(describe(Code, *Request.getArray("classes")));
      else if (Kind == "variables")
        Connection.write(Debug.recover(result(getAnalysis<DebugPass>()), result(getAnalysis<MapPass>())));
      else if (Kind == "source") {
        Connection.write(survey(Code, Debug));
        Shared->Connection.reset();
        return true;
      } else if (Kind == "decline") {
        Shared->Second.emplace(Code);
        return false;
      } else {
        std::unique_ptr<Names> &Own = Known[&MF.getSubtarget()];
        if (!Own)
          Own = std::make_unique<Names>(Code);
        Rewriter(Code, Debug, *Own).run(Request);
        analyseAgain(MF);
        return true;
      }
    }
  }

private:
  json::Object heading(MachineFunction &MF) const {
    const TargetSubtargetInfo &Subtarget = MF.getSubtarget();
    json::Array Features;
    for (const SubtargetFeatureKV &Feature : Subtarget.getAllProcessorFeatures())
      if (Subtarget.hasFeature(Feature.Value))
        Features.push_back(Feature.Key);
    unsigned Size = 0;
    for (const MachineBasicBlock &Block : MF)
      Size += count_if(Block, [](const MachineInstr &MI) { return !MI.isDebugInstr(); });
    return json::Object{{"name", text(MF.getName())},
                        {"source", text(MF.getFunction().getParent()->getSourceFileName())},
                        {"size", Size},
                        {"processor", Subtarget.getCPU()},
                        {"triple", MF.getTarget().getTargetTriple().str()},
                        {"features", std::move(Features)},
                        {"version", LLVM_VERSION_STRING},
                        {"allocator", Shared->Allocator},
                        {"has_variables", MF.getFunction().getSubprogram() != nullptr}};
  }

  static json::Object describe(Listing &Code, const json::Array &Classes) {
    StringSet<> Spillable;
    for (const json::Value &Class : Classes)
      Spillable.insert(word(Class));
    BitVector Saved(Code.TRI.getNumRegs());
    for (const MCPhysReg *Reg = Code.MF.getRegInfo().getCalleeSavedRegs(); *Reg; ++Reg)
      for (MCPhysReg Part : Code.TRI.subregs_inclusive(*Reg))
        Saved.set(Part);
    const uint32_t *Unwound = Code.TRI.getCustomEHPadPreservedMask(Code.MF);
    unsigned Destroy = Code.TII.getCallFrameDestroyOpcode();
    Probes Probe(Code, Spillable);
    return json::Object{
        {"callee_saved", Code.registersWhere([&](MCRegister Reg) { return Saved[Reg.id()]; })},
        {"slot_alignment", slotAlignment(Code.MF).value()},
        {"landing_pad_mask", Unwound && !Code.MF.getLandingPads().empty() ? Code.mention(Unwound) : ""},
        {"frame_destroy", Destroy < Code.TII.getNumOpcodes() ? Code.TII.getName(Destroy) : ""},
        {"shrink_wraps", shrinkWraps(Code.MF)},
        {"stack_accesses", stackAccesses(Code.MF)},
        {"spills", Probe.spills()},
        {"commutes", Probe.commutes()},
        {"folds", Probe.folds()},
        {"listing", Code.print()}};
  }

  // It uses up the debug instructions, so it is asked for only where the output is thrown away.
  json::Object survey(Listing &Code, Variables &Debug) {
    json::Object Source = sourceLines(Code);
    Source["debug"] = Debug.recover(result(getAnalysis<DebugPass>()), result(getAnalysis<MapPass>()));
    Source["names"] = Debug.names();
    for (MachineBasicBlock &Block : Code.MF)
      for (MachineInstr &MI : make_early_inc_range(Block))
        if (MI.isDebugInstr())
          MI.eraseFromParent();
    static_cast<Pass &>(getAnalysis<DebugPass>()).releaseMemory();
    static_cast<FunctionPass &>(getAnalysis<MapPass>()).runOnFunction(Code.MF.getFunction());
    return Source;
  }

  void analyseAgain(MachineFunction &MF) {
    // Nothing needs the live ranges of physical registers. LiveIntervals would make them for each live-in,
    // take away kill flags meanwhile, and fail where a register is read in whole but was defined only in
    // part.
    std::vector<std::vector<MachineBasicBlock::RegisterMaskPair>> LiveIns(MF.size());
    for (auto [Block, Own] : zip(MF, LiveIns))
      Block.clearLiveIns(Own);
    static_cast<Pass &>(getAnalysis<DebugPass>()).releaseMemory();
    SmallVector<FunctionPass *> Stale;
    for (StringRef Name : Analyses)
      if (const PassInfo *Info = lookupPassInfo(Name))
        if (Pass *Analysis = getResolver()->getAnalysisIfAvailable(Info->getTypeInfo()))
          Stale.push_back(static_cast<FunctionPass *>(Analysis));
    for (FunctionPass *Analysis : reverse(Stale))
      Analysis->releaseMemory();
    for (FunctionPass *Analysis : Stale) {
      Analysis->getResolver()->clearAnalysisImpls(); // It may have been made from instances that are gone.
      getResolver()->getPMDataManager().initializeAnalysisImpl(Analysis);
      Analysis->runOnFunction(MF.getFunction());
      Analysis->getResolver()->clearAnalysisImpls(); // It will use those again for the next function.
    }
    for (auto [Block, Own] : zip(MF, LiveIns))
      for (const auto &LiveIn : Own)
        Block.addLiveIn(LiveIn);
  }
};

class Report : public PreservingPass {
  std::shared_ptr<Session> Shared;

public:
  static inline char ID;
  explicit Report(std::shared_ptr<Session> Shared = {}) : PreservingPass(ID), Shared(std::move(Shared)) {}

  bool runOnMachineFunction(MachineFunction &MF) override {
    if (!Shared->Connection)
      return false;
    std::string Second = Shared->Second ? Shared->Second->finish() : "";
    Shared->Second.reset();
    json::Object Allocated = Shared->Code->print();
    if (std::optional<json::Value> Parsed = expectedToOptional(json::parse(Second)))
      Allocated["second_run"] = std::move(*Parsed);
    Allocated["has_errors"] = hasErrors(MF);
    hasErrors(MF) |= Shared->HadErrors;
    Shared->Connection->write(std::move(Allocated));
    Shared->Connection.reset();
    return false;
  }
};

// LLVM asks its register allocator for one pass. This one stands in, and schedules the others.
struct Launch : PreservingPass {
  static inline char ID;
  Launch() : PreservingPass(ID) {}
  bool runOnMachineFunction(MachineFunction &) override { return false; }

  void assignPassManager(PMStack &Stack, PassManagerType Type) override {
    MachineFunctionPass::assignPassManager(Stack, Type);
    PMTopLevelManager &Manager = *Stack.top()->getTopLevelManager();
    auto &Config = *static_cast<TargetPassConfig *>(Manager.findAnalysisPass(&TargetPassConfig::ID));
    const RegisterRegAlloc &Chosen = allocator(Config.getOptimizeRegAlloc() ? "greedy" : "fast");
    if (Config.getOptimizeRegAlloc()) {
      auto Shared = std::make_shared<Session>();
      Shared->Allocator = Chosen.getName();
      Manager.schedulePass(new Offer(Shared));
      Config.insertPass(&StackSlotColoringID, new Report(Shared));
    }
    Manager.schedulePass(Chosen.getCtor()());
  }

  // The one that `-regalloc` names, or else the usual one.
  static const RegisterRegAlloc &allocator(StringRef Usual) {
    using Option = cl::opt<RegisterRegAlloc::FunctionPassCtor, false, RegisterPassParser<RegisterRegAlloc>>;
    auto Asked = static_cast<Option *>(cl::getRegisteredOptions().lookup("regalloc"))->getValue();
    const RegisterRegAlloc *Found = nullptr;
    for (const RegisterRegAlloc *Each = RegisterRegAlloc::getList(); Each; Each = Each->getNext())
      if (Each->getCtor() == Asked && Each->getName() != "default")
        return *Each;
      else if (Each->getName() == Usual)
        Found = Each;
    return *Found;
  }
};

RegisterPass<Launch> LaunchInfo("ra-opt-launch", "Schedule ra-opt's passes");
RegisterPass<Offer> OfferInfo("ra-opt-offer", "Offer the function to ra-opt");
RegisterPass<Report> ReportInfo("ra-opt-report", "Report the allocated function to ra-opt");

// Unlike `-regalloc`, this leaves the rest of the pipeline as it is, and works after the options were parsed.
struct Installation {
  Installation() {
    if (socketPath())
      RegisterRegAlloc::setDefault([]() -> FunctionPass * { return new Launch; });
  }
} Installed;

} // namespace

// lld and rustc load only a library that has this.
extern "C" PassPluginLibraryInfo llvmGetPassPluginInfo() {
  PassPluginLibraryInfo Info{};
  Info.APIVersion = LLVM_PLUGIN_API_VERSION;
  Info.PluginName = "ra-opt";
  Info.PluginVersion = "1";
  Info.RegisterPassBuilderCallbacks = [](PassBuilder &) {};
  return Info;
}
