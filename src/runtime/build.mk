# Only the guard, the pool, the address map and the counters are on a hot path.
$(patsubst %.c,$(BUILD)/%.o,$(filter-out %/guard.c %/pool.c %/address_map.c %/address_shard.c %/profile.c, \
    $(wildcard src/runtime/*.c))): FILE_FLAGS := $(FOR_SIZE)
