PYTHON ?= python3
UV := .venv-uv/bin/uv
# AG2 1.x needs openai 3, the classic frameworks openai 2, and the other stacks pin their own, so there are three environments.
NEW := .venv/bin
CLASSIC := .venv-classic/bin
STACKS := .venv-stacks/bin
ENVIRONMENTS := .venv/installed .venv-classic/installed .venv-stacks/installed
# The adapters whose libraries only the third environment has.
STACKS_ADAPTERS := http google_adk langchain langgraph openai_agents pydantic_ai stores strands
PACKAGED := pyproject.toml examples/demo/team.py bundles/demo/failure.symrepl
# What runs in the classic environment too: the older SDKs send through httpx, and MCP is at version 1.
CLASSIC_TESTS := tests/adapters/classic tests/engine/test_sdks.py tests/analyst \
  tests/mcp_server/test_session.py::test_reading_goes_by_pages_and_forks_keep_the_servers_limits
# A file's tests share warm processes. Two files at a time fill the waits for browsers and servers.
PYTEST := pytest -q --durations=15 -n 2 --dist loadfile

.PHONY: demo test test-quick lint check-install docs reference bench model lock system-packages

demo: .venv-demo/installed  ## Replay a real model's failure and the trials that repaired it
	.venv-demo/bin/symrepl demo

test: $(ENVIRONMENTS) system-packages  ## Run the main environment's tests beside those of the two smaller ones
	scripts/side_by_side.sh "$(NEW)/$(PYTEST)" \
	  "status=0; $(CLASSIC)/$(PYTEST) -p no:cacheprovider $(CLASSIC_TESTS) || status=1; \
	   $(STACKS)/$(PYTEST) -p no:cacheprovider tests/adapters/stacks && exit \$$status"

test-quick: .venv/installed  ## The engine, bundles, providers and formats: no framework, browser or container
	$(NEW)/$(PYTEST) tests/engine tests/bundle tests/providers tests/formats tests/trace

lint: $(ENVIRONMENTS)  ## ruff, mypy --strict and import-linter
	$(NEW)/ruff check .
	$(NEW)/ruff format --check .
	$(NEW)/lint-imports --no-cache --no-logo
	scripts/side_by_side.sh \
	  "$(NEW)/mypy -p symrepl -m symrepl_adapters.ag2 -p converters -m suite.ag2_team" \
	  "$(CLASSIC)/mypy --cache-dir .mypy_classic_cache -p symrepl_adapters -m suite.crewai_team -m suite.magentic_one_team --exclude '/ag2\.py' $(STACKS_ADAPTERS:%=--exclude symrepl_adapters/%)"
	$(STACKS)/mypy --cache-dir .mypy_stacks_cache $(STACKS_ADAPTERS:%=-p symrepl_adapters.%)

check-install: | $(UV)  ## Install from the wheel and from a git URL, and run the demo
	scripts/check_install.sh $(UV) $(PYTHON)

docs: .venv/installed  ## Build the manual into dist/site; a broken link or anchor fails it
	$(NEW)/mkdocs build

reference: .venv/installed  ## Pin new public names, and write the manual's generated pages
	$(NEW)/python tests/release/test_surface.py
	$(NEW)/python scripts/reference.py

bench: .venv/installed .venv-stacks/installed  ## Time recording and replay beside the bare SDK and vcrpy
	$(NEW)/python benchmarks/all.py --large-rounds 3
	$(STACKS)/python benchmarks/http_clients.py

model:  ## Serve SmolLM3-3B on 127.0.0.1:8080 (MODEL_STORE, MODEL_PORT, MODEL_THREADS)
	scripts/local_model/serve.sh

lock: $(UV)  ## Pin the test environments afresh
	for name in new classic stacks; do \
	  $(UV) pip compile -q --upgrade --universal --python-version 3.11 --no-header --no-annotate \
	    pyproject.toml tests/environments/$$name.in -o tests/environments/$$name.txt; \
	done

system-packages:
	scripts/system_packages.sh

$(UV):
	$(PYTHON) -m venv .venv-uv
	.venv-uv/bin/pip install -q uv

# Tests write no bytecode, so it is made here, but for large parts that nothing imports. A few vendored files do not compile.
NEVER_IMPORTED := /(tests|mypyc?|fontTools|textual|lexers|onnxruntime/(transformers|quantization|tools)|ray/(rllib|data|serve|train|tune|llm))/
# $(call environment,FOLDER,WHAT TO INSTALL)
define environment
	$(UV) venv -q --allow-existing --python $(PYTHON) $(1)
	$(UV) pip install -q --python $(1) --reinstall-package symrepl $(2)
	$(1)/bin/python -m compileall -qq -j 2 -x '$(NEVER_IMPORTED)' $(1)/lib harness adapters || true
	touch $(1)/installed
endef

.venv-demo/installed: $(PACKAGED) | $(UV)
	$(call environment,.venv-demo,-c tests/environments/new.txt -e .)

.venv/installed: $(PACKAGED) tests/environments/new.txt | $(UV)
	$(call environment,.venv,-r tests/environments/new.txt -e .)

.venv-classic/installed: $(PACKAGED) tests/environments/classic.txt | $(UV)
	$(call environment,.venv-classic,-r tests/environments/classic.txt -e .)

.venv-stacks/installed: $(PACKAGED) tests/environments/stacks.txt | $(UV)
	$(call environment,.venv-stacks,-r tests/environments/stacks.txt -e .)
