## check-models: the Spin models

.PHONY: check-models
check-models:
	tests/models/run.sh
