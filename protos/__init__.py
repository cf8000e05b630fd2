"""The gRPC contract, its stubs, and the code that reads and writes its wire format."""
