"""The /v1 routes. Each names its action, and hands its parameters to a use case in `perdure.service`."""
