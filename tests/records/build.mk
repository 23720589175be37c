test-records: $(PROGRAMS)/interrupted_changes
$(PROGRAMS)/interrupted_changes: $(PLAIN_LIBRARY)

BENCHMARKS += records
$(PROGRAMS)/records: $(MEASURE) $(LIBRARY)
flags.records := -DNDEBUG $(call if_installed,mimalloc.h,-lmimalloc) \
    $(call if_installed,absl/container/flat_hash_map.h,-labsl_raw_hash_set -labsl_hash)
bench-records: $(PROGRAMS)/records
	@$<
