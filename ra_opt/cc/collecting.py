"""`cc --collect`: a stock build, whose functions are stored just as the plugin reports them.

Reading them into the IR takes longer than compiling them, so that is left to the batch.
"""

import hashlib
import os
from pathlib import Path

from ra_ir.errors import InputError
from ra_ir.llvm import plugin
from ra_opt.cc.command import Command
from ra_opt.cc.compiler import Compiler, print_output
from ra_opt.driver.files import draft_of
from ra_opt.options import SUFFIXES


def collect(compiler: Compiler, folder: Path, source_lines: bool = True) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"cannot be made a folder: {error.strerror}", str(folder)) from None
    path = folder / _file_name(compiler.command)
    path.unlink(missing_ok=True)
    answers = compiler.survey() if source_lines else {}
    compilation = compiler.run()
    print_output(compilation)
    if compilation.records:
        with draft_of(path) as draft:
            draft.write_bytes(plugin.dump([each.with_survey(answers) for each in compilation.records]))


def _file_name(command: Command) -> str:
    """Making the same output again replaces its file. One source may go into several outputs."""
    paths = map(os.path.abspath, [*command.sources, *command.steps[-1].values("-o")])
    digest = hashlib.sha256(b"\0".join(map(os.fsencode, paths))).hexdigest()
    stem = Path(command.sources[0]).name[-60:].lstrip(".-") or "stdin"
    return f"{stem}-{digest[:12]}{SUFFIXES['collected'][0]}"
