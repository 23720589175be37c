test-records: $(PROGRAMS)/lone_thread
$(PROGRAMS)/lone_thread: $(PLAIN_LIBRARY)

BENCHMARKS += records
$(PROGRAMS)/records: $(MEASURE) $(LIBRARY)
bench-records: $(PROGRAMS)/records
	@$<
