.PHONY: check-planted
check-planted: ## Plant a bug for each kind of check, in a copy of the sources, and see it caught
	+@tests/planted/plant.sh $(BUILD)/planted $(PLANTED)
