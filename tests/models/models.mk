## check-models: the Spin models; MODELS='pin_evict weak/view' picks some

.PHONY: check-models
check-models:
	tests/models/run.sh $(MODELS)
