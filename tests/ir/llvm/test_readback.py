"""From allocated MIR to an allocation."""

import re

import pytest

import ra_opt
from ra_ir.check.checker import check
from ra_ir.cost import Prices, cost
from ra_ir.errors import IllegalAllocation
from ra_ir.function import ONCE
from ra_ir.llvm import open_module
from ra_ir.machine import on_stack

SUBTRACT = """
bb.0:
  liveins: $edi, $esi
  %0:gr32 = COPY $edi
  %1:gr32 = COPY $esi
  %0:gr32 = SUB32rr %0, %1, implicit-def dead $eflags
  $eax = COPY %0
  RET 0, $eax
"""
FOLDED = """
bb.0:
  liveins: $edi, $esi
  MOV32mr %stack.0, 1, $noreg, 0, $noreg, $esi
  $eax = COPY $edi
  $eax = SUB32rm $eax, %stack.0, 1, $noreg, 0, $noreg, implicit-def dead $eflags
  RET 0, $eax
"""
SLOT = "stack:\n  - { id: 0, type: spill-slot, size: 4, alignment: 4 }\n"


@pytest.fixture
def read_back(mir):
    def read(allocated):
        module = open_module(mir(SUBTRACT), "x86_64")
        return module.functions[0], module.read_allocated(mir(allocated, SLOT, "allocated.mir"))["f"]

    return read


def test_a_folded_slot_costs_a_reload_but_for_its_instruction(read_back):
    function, allocation = read_back(FOLDED)
    check(function, allocation)
    assert cost(Prices(function), allocation) == (5 + 1 + 19) * ONCE


@pytest.mark.parametrize(
    ("old", "new"), [("$noreg, $esi", "$noreg, $edi"), ("$eax = COPY $edi", "$ax = COPY $di")]
)
def test_nothing_is_repaired(read_back, old, new):
    with pytest.raises(IllegalAllocation, match="SUB32rr"):
        check(*read_back(FOLDED.replace(old, new)))


@pytest.mark.parametrize(
    ("old", "new", "reason"),
    [
        ("SUB32rm", "ADD32rm", "line 11: found `$eax = ADD32rm"),
        ("$eax = COPY $edi", "%4:gr32 = COPY $edi", "line 10: %4 has no register"),
        ("MOV32mr %stack.0", "MOV32mr %stack.0 x", "line 9: found `MOV32mr"),
        ("RET 0", "RET 8", "does not end as it does in the input"),
    ],
)
def test_other_code_is_no_allocation(read_back, old, new, reason):
    assert reason in read_back(FOLDED.replace(old, new))[1]


def test_subreg_to_reg_loses_no_bits(mir):
    """The upper half of `x0` is zero by promise, so the loop may read all of `x1` on its first trip."""
    body = """
    bb.0:
      liveins: $x0
      {head}
      {x} = SUBREG_TO_REG 0, {w}, %subreg.sub_32
    bb.1:
      {live}
      {x} = SUBXri {x}, 1, 0
      CBNZX {x}, %bb.1
    bb.2:
      RET_ReallyLR
    """
    virtual = body.format(head="%0:gpr64 = COPY $x0", x="%1:gpr64common", w="%0.sub_32", live="")
    module = open_module(mir(virtual), "aarch64")
    physical = body.format(head="", x="$x1", w="$w0", live="liveins: $x1")
    found = module.read_allocated(mir(physical, name="allocated.mir"))["f"]
    check(module.functions[0], found)
    assert cost(Prices(module.functions[0]), found) == ONCE


@pytest.mark.parametrize("baseline", ["greedy", "basic", "pbqp"])
def test_llvm_allocates_the_examples_legally(llvm, examples, baseline):
    for path in examples.glob("*.mir"):
        module = open_module(path)
        [function] = module.functions
        check(function, module.baseline(baseline)[function.name])


def test_a_call_through_a_slot_keeps_its_mask(mir, tmp_path):
    """Without the mask, later passes would take every register to survive the call."""
    tail = "csr_64, implicit $rsp\n RET 0"
    slot = "%stack.0, 1, $noreg, 0, $noreg"
    module = open_module(mir(f"bb.0:\n liveins: $rdi\n %0:gr64 = COPY $rdi\n CALL64r %0, {tail}"), "x86_64")
    folded = f"bb.0:\n liveins: $rdi\n MOV64mr {slot}, $rdi\n CALL64m {slot}, {tail}"
    allocations = module.read_allocated(mir(folded, SLOT.replace("4", "8"), "allocated.mir"))
    module.write(allocations, tmp_path / "out.mir")
    assert f"CALL64m {slot}, csr_64, implicit $rsp" in (tmp_path / "out.mir").read_text()


@pytest.mark.parametrize(("addend", "folds"), [("$x0", True), ("$x2", False)])
def test_only_an_add_of_zero_becomes_a_word_load(mir, addend, folds):
    start, end = "bb.0:\n liveins: $x10\n", "\n PseudoRET implicit $x10"
    body = f"%0:gpr = COPY $x10\n %1:gpr = ADD_UW %0, {addend}\n $x10 = COPY %1"
    module = open_module(mir(start + body + end), "riscv64")
    folded = start + "SD $x10, %stack.0, 0\n $x10 = LWU %stack.0, 0" + end
    found = module.read_allocated(mir(folded, SLOT.replace("4", "8"), "allocated.mir"))["f"]
    if folds:
        check(module.functions[0], found)
    else:
        assert "expected a move or `ADD_UW`" in found


@pytest.mark.parametrize(("level", "folds"), [("-Os", True), ("-Oz", True), ("-O2", False)])
def test_some_slots_are_folded_only_for_size(from_c, level, folds):
    [function] = from_c("double f(float x) { return x; }", "x86_64", level).functions
    [convert] = (each for each in function.blocks[0].instructions if each.opcode == "CVTSS2SDrr")
    assert bool(convert.stack_sets) == folds


def test_greedy_spills_the_stack_pointer_itself(from_c, tmp_path):
    source = """
    void fill(long *, long, long, long, long, long);
    long rounds(long n, long a, long b, long c, long d, long e) {
        long total = 0;
        for (long i = 0; i < n; i++) {
            long row[i + 1];
            fill(row, a, b, c, d, e);
            total += row[i];
        }
        return total;
    }
    """
    module = from_c(source, "x86_64")
    [function], greedy = module.functions, module.baseline("greedy")
    best = ra_opt.allocate(function, time_limit=0.3, deterministic=True, z3="off")
    assert cost(Prices(function), greedy["rounds"]) >= best.lower_bound * ONCE > 0
    module.write(greedy, tmp_path / "out.s")
    assert re.search(r"movq\s+%rsp, -\d+\(%rbp\)", (tmp_path / "out.s").read_text())


@pytest.mark.parametrize("also", ["", "$x0 = COPY $xzr"])
def test_a_stored_zero_is_of_the_bank_that_reloads_it(mir, also):
    end = f"\n {also}\n RET_ReallyLR implicit $d0{also and ', implicit $x0'}"
    module = open_module(mir("bb.0:\n undef %4.ssub:fpr64 = COPY $wzr\n $d0 = FNEGDr %4" + end), "aarch64")
    body = "bb.0:\n STRXui $xzr, %stack.0, 0\n $d0 = LDRDui %stack.0, 0\n $d0 = FNEGDr $d0" + end
    found = module.read_allocated(mir(body, SLOT.replace("4", "8"), "allocated.mir"))["f"]
    check(module.functions[0], found)
    adjustment = 2
    assert cost(Prices(module.functions[0]), found) == (1 + 5 + 20 + adjustment + bool(also)) * ONCE


@pytest.mark.parametrize(
    ("load", "source", "folded", "is_same"),
    [
        ("VBROADCASTSSZ128rm", "VPADDDZ128rr", "VPADDDZ128rmb", True),
        ("VPBROADCASTDZ128rm", "VPANDQZ128rr", "VPANDDZ128rmb", True),
        ("VPBROADCASTDZ128rm", "VPADDQZ128rr", "VPADDQZ128rmb", False),
        ("VPBROADCASTDZ128rm", "VPADDDZ128rr", "VPADDDZ128rm", False),
        ("VMOVAPSZ128rm", "VPADDDZ128rr", "VPADDDZ128rm", True),
        ("VMOVAPSZ128rm", "VPADDDZ128rr", "VPADDDZ128rmb", False),
    ],
)
def test_a_broadcast_is_folded_as_one(mir, load, source, folded, is_same):
    start, end = "bb.0:\n liveins: $xmm0\n", "\n RET 0, $xmm0"
    pool = "$rip, 1, $noreg, %const.0, $noreg :: (load (s32) from constant-pool)"
    body = f"%0:vr128x = {load} {pool}\n $xmm0 = {source} $xmm0, %0"
    module = open_module(mir(start + body + end), "x86_64")
    allocated = mir(f"{start}$xmm0 = {folded} $xmm0, {pool}{end}", name="allocated.mir")
    found = module.read_allocated(allocated)["f"]
    assert isinstance(found, str) != is_same
    if is_same:
        check(module.functions[0], found)


CHANGED_IMMEDIATES = [
    *(("vr128", "vr128", "VINSERTPSrr %1, %0", each) for each in (16, 97, -80, 240)),
    *(
        ("vr128", "vr128", f"{each}rri %0, %1", 2)
        for each in ("VBLENDPD", "VBLENDPS", "VPBLENDD", "VPBLENDW")
    ),
    *(
        ("vr256", "vr256", f"{each}Yrri %0, %1", 6)
        for each in ("VBLENDPD", "VBLENDPS", "VPBLENDD", "VPBLENDW")
    ),
    *(("vr128x", "vk4", "VPCMPUDZ128rri %0, %1", each) for each in range(8)),
    *(("vr128x", "vk4", "VCMPPSZ128rri %0, %1", each) for each in range(32)),
    *(("vr128", "vr128", "VCMPPSrri %0, %1", each) for each in (0, 3, 4, 28)),
]


def test_greedy_s_folds_that_change_an_immediate(llvm, tmp_path):
    """%0 outlives a call, so greedy folds its slot. Only the immediate that LLVM gives is read back."""
    features = '"target-features"="+avx512f,+avx512vl,+avx512bw,+avx512dq"'
    ir = "".join(
        f"  define void @f{at}() {features} {{ ret void }}\n" for at in range(len(CHANGED_IMMEDIATES))
    )
    text = f"--- |\n{ir}...\n"
    for at, (cls, result, operation, immediate) in enumerate(CHANGED_IMMEDIATES):
        register = "$ymm0" if cls == "vr256" else "$xmm0"
        out, rounding = "$k1" if result == "vk4" else register, ", implicit $mxcsr" * ("VCMP" in operation)
        body = f"""bb.0:
            liveins: {register}
            %0:{cls} = COPY {register}
            CALL64pcrel32 &g, csr_64, implicit $rsp, implicit $ssp, implicit-def {register}
            %1:{cls} = COPY {register}
            %2:{result} = {operation}, {immediate}{rounding}
            {out} = COPY %2
            RET 0, {out}"""
        text += f"---\nname: f{at}\ntracksRegLiveness: true\nbody: |\n  {body}\n...\n"
    (tmp_path / "f.mir").write_text(text)
    module = open_module(tmp_path / "f.mir", "x86_64")
    greedy = module.baseline("greedy")
    for function in module.functions:
        allocation = greedy[function.name]
        check(function, allocation)
        assert any(map(on_stack, allocation.blocks[0].operands[2])), function.name
    module.write(greedy, tmp_path / "ours.s")
    module.write_baseline("greedy", tmp_path / "greedy.s")
    ours, theirs = (
        re.findall(r"v(?:insert|p?blend|p?cmp)\w+\s+(?:\$-?\d+)?", (tmp_path / name).read_text())
        for name in ("ours.s", "greedy.s")
    )
    assert ours == theirs and len(ours) > len(CHANGED_IMMEDIATES) / 2


TWO_STEPS = """
    bb.0:
    liveins: $x10
    %0:gpr = LUI 5
    %1:gpr = ADDI %0, 7
    %2:gpr = LUI 5
    %3:gpr = ADD %1, %2
    $x10 = ADD $x10, %3
    PseudoRET implicit $x10
"""


@pytest.mark.parametrize(
    ("made", "price"),
    [
        ("$x5 = LUI 5; $x5 = ADDI killed $x5, 7; $x6 = LUI 5", 3),
        ("$x7 = LUI 5; $x6 = LUI 5; $x5 = ADDI killed $x7, 7", 3),
        ("$x7 = LUI 5; $x11 = COPY killed $x7; $x5 = ADDI killed $x11, 7; $x6 = LUI 5", 4),
        ("$x6 = LUI 5; $x5 = ADDI $x6, 7", 3),
        ("$x5 = LUI 6; $x5 = ADDI killed $x5, 7; $x6 = LUI 5", None),
        ("$x6 = LUI 5; $x5 = ADDI killed $x6, 7", None),
        ("$x5 = LUI 5; $x6 = LUI 5; $x5 = COPY $x10; $x5 = ADDI killed $x5, 7", None),
    ],
)
def test_a_constant_of_two_steps_is_paid_for_once(mir, made, price):
    module = open_module(mir(TWO_STEPS), "riscv64")
    rest = "$x5 = ADD killed $x5, killed $x6; $x10 = ADD $x10, killed $x5; PseudoRET implicit $x10"
    allocated = mir(f"bb.0:; liveins: $x10; {made}; {rest}".replace(";", "\n"), name="allocated.mir")
    [function], found = module.functions, module.read_allocated(allocated)["f"]
    if price is None:
        assert isinstance(found, str)
    else:
        check(function, found)
        assert cost(Prices(function), found) == price * 1000
