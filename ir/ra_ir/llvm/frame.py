"""What decides which registers LLVM reserves in a function: its stack frame and its attributes."""

from dataclasses import dataclass

STACK_ALIGNMENT = 16


@dataclass(frozen=True)
class Frame:
    triple: str
    attributes: frozenset[str]
    """The words of the function's attribute group in the IR, such as `"frame-pointer"="all"`."""
    features: frozenset[str]
    """The target features that are on, without their `+`."""
    alignment: int
    has_calls: bool
    has_variable_size: bool
    has_opaque_adjustment: bool
    is_address_taken: bool
    call_frame_size: int
    local_size: int

    @property
    def is_realigned(self) -> bool:
        forced = any(word.startswith(('"stackrealign"', "alignstack")) for word in self.attributes)
        return (forced or self.alignment > STACK_ALIGNMENT) and '"no-realign-stack"' not in self.attributes

    @property
    def is_for_size(self) -> bool:
        return not self.attributes.isdisjoint(("optsize", "minsize"))

    @property
    def needs_frame_pointer(self) -> bool:
        policies = ("all", "reserved", "non-leaf") if self.has_calls else ("all", "reserved")
        asked = any(f'"frame-pointer"="{policy}"' in self.attributes for policy in policies)
        return asked or self.has_variable_size or self.is_address_taken or self.is_realigned
