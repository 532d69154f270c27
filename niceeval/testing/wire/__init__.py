"""One module for each model API: it reads a request and writes a reply, whole or streamed."""
