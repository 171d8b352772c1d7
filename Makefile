PYTHON ?= python3
VENV ?= .venv-test

.PHONY: demo test

demo: .venv-demo/installed
	.venv-demo/bin/partwise demo

test: $(VENV)/installed
	$(VENV)/bin/python -m pytest -n auto $(ARGS)

.venv-demo/installed: EXTRAS =
$(VENV)/installed: EXTRAS = [test]
.venv-%/installed: pyproject.toml
	test -d $(@D) || $(PYTHON) -m venv $(@D)
	$(@D)/bin/python -m pip install --quiet --editable ".$(EXTRAS)"
	touch $@
