PYTHON ?= python3

.PHONY: demo test

demo: .venv-demo/installed
	.venv-demo/bin/partwise demo

test: .venv-test/installed
	.venv-test/bin/python -m pytest -n auto

.venv-demo/installed: EXTRAS =
.venv-test/installed: EXTRAS = [test]
.venv-%/installed: pyproject.toml
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/python -m pip install --quiet --editable ".$(EXTRAS)"
	touch $@
