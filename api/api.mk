# Packing a pp_page's words into vector registers puts a few cycles between each pin and its release.
$(BUILD)/api/%.o: ALL_CFLAGS += -fno-tree-slp-vectorize
