"""Allocation inside a running LLVM, through the plugin in `cpp/`. Start with `compilation`.

compilation    runs a compiler, and answers the plugin
record         one function, as LLVM described it
translation    from a record to a `Function`, and from allocated code to an `Allocation`
plan           from an `Allocation` to what the plugin applies
variables      where the source's variables are, for the debugger
source         source lines and names of variables, for reports
"""

from ra_ir.llvm.plugin.compilation import SURVEY_OPTION, Compilation, run, survey
from ra_ir.llvm.plugin.record import Record, dump, load

__all__ = ["SURVEY_OPTION", "Compilation", "Record", "dump", "load", "run", "survey"]
