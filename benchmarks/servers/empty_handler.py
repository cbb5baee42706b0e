"""The floor: `grpc.aio` on uvloop, with a handler that does nothing."""

import sys

import grpc
import uvloop


async def nothing(request: bytes, context: object) -> bytes:
    return b""


async def serve(address: str) -> None:
    server = grpc.aio.server()
    methods = {"Predict": grpc.unary_unary_rpc_method_handler(nothing)}
    server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler("hedgerow.v1.Prediction", methods)])
    server.add_insecure_port(address)
    await server.start()
    await server.wait_for_termination()


if __name__ == "__main__":
    uvloop.run(serve(sys.argv[1]))
