# Each target makes its own virtual environment, at the versions in constraints.txt.
PYTHON ?= python3
# pip compiles nothing, which is quicker: Python keeps the bytecode of the few modules that are imported.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: run test lint pytest

run: .venv/installed
	.venv/bin/robot-nav train --agent instance sigmoid --gamma 0.8 0.9 0.98 --seeds 8 --out runs/demo
	@.venv/bin/robot-nav report runs/demo > /dev/null
	@echo "That report is written already: runs/demo/report/index.html"
	@echo "TensorBoard and robot-nav are in this environment: source .venv/bin/activate"

test: .venv-test/installed
	$(MAKE) --jobs 2 lint pytest

lint: .venv-test/installed
	.venv-test/bin/ruff check .
	.venv-test/bin/ruff format --check .
	.venv-test/bin/mypy

pytest: .venv-test/installed
	.venv-test/bin/pytest -n 2 --dist loadgroup --no-loadscope-reorder

.venv-test/installed: EXTRAS = [dev]
.venv/installed .venv-test/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install --quiet --no-compile --constraint constraints.txt --editable ".$(EXTRAS)"
	touch $@
