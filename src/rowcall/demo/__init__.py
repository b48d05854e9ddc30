"""`rowcall demo`: the example pipelines, on emulators that it starts and stops."""
