bench-heap_profiler: $(BUILD)/examples/heap_profiler.so
	@$(if $(shell command -v $(PYTHON)),$(PYTHON) tests/bench/heap_profiler.py $(abspath $<) \
	    $$(gcc -print-file-name=liblsan.so),echo 'heap_profiler: needs python3')
