"""grpcio's threaded server with handlers that do nothing. Its argument is the port."""

import sys
from concurrent.futures import ThreadPoolExecutor

import grpc

THREADS = 4

if __name__ == "__main__":
    server = grpc.server(ThreadPoolExecutor(THREADS), options=[("grpc.enable_channelz", 0)])
    handlers = {
        "GetFloors": grpc.unary_unary_rpc_method_handler(lambda request, context: b""),
        "StreamFloors": grpc.stream_stream_rpc_method_handler(
            lambda rs, context: (b"" for _ in rs)
        ),
    }
    server.add_registered_method_handlers("floorcast.v1.FloorService", handlers)
    server.add_insecure_port(f"127.0.0.1:{sys.argv[1]}")
    server.start()
    server.wait_for_termination()
