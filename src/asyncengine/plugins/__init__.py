"""Provider plugins over gRPC."""
