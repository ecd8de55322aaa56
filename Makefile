# Each target does its own set-up, in .venv. Python 3.11 or later is all that it needs.
PYTHON ?= python3
BIN := .venv/bin
PLUGIN := ir/ra_ir/llvm/plugin/cpp
# pip compiles no bytecode for an editable install, and `ra-opt cc` starts once for each file of a build.
COMPILE := $(BIN)/python -m compileall -q ra_opt ir heuristic reports

.PHONY: demo test lint lint-plugin fuzz benchmark clean

demo: .venv/installed
	@mkdir -p build
	@$(BIN)/ra-opt allocate examples/rare_call.mir --allocator irc -o build/irc.ra >/dev/null
	@printf 'examples/rare_call.c keeps eight values alive across a call that is seldom made.\n'
	@printf 'The row "given" is the allocation by the heuristic irc. It saves eight registers on every entry.\n'
	@printf 'The optimum spills only around the call. Each cost is for one call of the function.\n\n'
	@$(BIN)/ra-opt check examples/rare_call.mir build/irc.ra

test: .venv/installed-test
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist worksteal

lint: .venv/installed-lint
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

# This one needs clang-format-19, and LLVM 19 and 22 with their headers.
lint-plugin:
	clang-format-19 --dry-run -Werror $(PLUGIN)/*.cpp $(PLUGIN)/*.h
	for version in 19 22; do \
	    clang++-$$version -fsyntax-only -std=c++17 -Wall -Wextra -Werror \
	        -isystem "$$(llvm-config-$$version --includedir)" $(PLUGIN)/*.cpp || exit; \
	done

fuzz: .venv/installed-test
	cd tests && ../$(BIN)/python -m support.fuzz --seconds 600

benchmark: .venv/installed-benchmark
	$(BIN)/python -m benchmarks proofs
	$(BIN)/python -m benchmarks final
	$(BIN)/python -m benchmarks corpus
	$(BIN)/python -m benchmarks tables

clean:
	rm -rf .venv

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable .
	$(COMPILE)
	touch $@

.venv/installed-%: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable '.[dask,$*]'
	$(COMPILE)
	[ $* = lint ] || $(BIN)/python -c 'from ra_opt.split.assign.annealing import entry; entry.build()'
	touch $@
