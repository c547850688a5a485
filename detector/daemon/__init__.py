"""The daemon: sockets, a journal and worker processes around the engine."""
