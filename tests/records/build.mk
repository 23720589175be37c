test-records: $(PROGRAMS)/interrupted_changes
$(PROGRAMS)/interrupted_changes: $(PLAIN_LIBRARY)

BENCHMARKS += records
$(PROGRAMS)/records: $(MEASURE) $(LIBRARY)
bench-records: $(PROGRAMS)/records
	@$<
