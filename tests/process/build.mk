flags.plugin_loader := -ldl
flags.plugin_loader-early := -DLOADS_EARLY
$(PROGRAMS)/embedding_plugin.so: $(PLAIN_LIBRARY)
test-process: $(call programs,embedding_plugin.so plugin_loader plugin_loader-early.so)
