lint:
	$(MAKE) -C ../../viewer_tools lint
