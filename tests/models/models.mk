.PHONY: check-models
check-models:
	tests/models/run.sh
